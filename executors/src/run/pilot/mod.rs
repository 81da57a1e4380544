//! A *pilot* runs a share of a plan's work, on the real placement and inputs, and tells what all of it would take.
//!
//! A loop makes some of its trips, and hands on to its steps what is left to thin out. A pass then runs some stretches
//! of its points, and a sequential step some trips of its own loops. Each time is scaled up by what it stands for.
//! The results mean nothing, and may break what a later kernel relies on. So a pilot needs a process of its own.

mod gaps;
mod laps;
mod spent;
mod steps;
mod stopwatch;
mod thinning;

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use scl_lang::scalar::Scalar;
use spp_placement::course::Course;
use spp_placement::plan::{Contents, Repeat, Step, StepId};
use spp_placement::walk::{
    Args, Dispatch, Driver, Frame, Handover, Launch, Mesh, Propagation, SharedLoop, Trip, Value, Walker,
};

use super::error::{Error, Stop};
use super::executor::{Executor, Values};
use super::memories::Column;
use super::{Job, Outcome, Sampling};
use crate::Progress;
use gaps::Gaps;
use laps::Lap;
use spent::Clock;
pub(super) use stopwatch::Stopwatch;

/// A step that cannot be thinned out may take this many times the budget. The pilot ends before a longer one.
const OVERDRAFT: f64 = 4.0;
/// A long step that needs this many times its share cuts the trips of the loops around it.
const HURRIED: f64 = 2.0;
/// Above this share a step runs whole, since filling in the points that it left out would take as long.
const WHOLE: f64 = 0.5;
/// A pilot that is stuck in a step is ended after this many times its limit.
const GRACE: f64 = 1.25;

pub(super) struct Pilot<'p, 'e> {
    executor: &'p mut Executor<'e>,
    sampling: &'p Sampling,
    /// Of the work in hand.
    share: f64,
    laps: Vec<Lap>,
    /// The trips of all loops that it has made.
    trips: u64,
    clock: Clock,
    gaps: Gaps,
    /// Those of [`Sampling::fresh`] that have not been counted. Thinned passes cannot measure them.
    fresh: BTreeMap<StepId, f64>,
    course: Course,
    /// When the outermost recursion began, and the share around it.
    recursion: Option<(Instant, f64)>,
}

impl Executor<'_> {
    /// Has the process end if the pilot overruns. Compiling does not count.
    pub(super) fn limit_pilot(&self, job: &Job, sampling: &Sampling) {
        const TICK: Duration = Duration::from_millis(10);
        let Some(give_up) = job.give_up.clone() else { return };
        let (code, limit) = (std::sync::Arc::downgrade(&self.common.code), GRACE * sampling.limit);
        let watch = move || {
            let mut used = 0.0;
            while let Some(is_compiling) = code.upgrade().map(|code| code.is_compiling()) {
                let since = Instant::now();
                thread::sleep(TICK);
                used += if is_compiling { 0.0 } else { since.elapsed().as_secs_f64() };
                if used > limit {
                    return give_up(Error::Overtime);
                }
            }
        };
        drop(thread::Builder::new().spawn(watch));
    }

    /// If the pilot ends early, the ledger has the steps that it has finished.
    pub(super) fn pilot(&mut self, sampling: &Sampling, inputs: Vec<Value<Column>>) -> Result<Outcome, Stop> {
        let (plan, team) = (self.common.plan.clone(), self.team.clone());
        self.progress = Progress::watched();
        self.comm.slowest([0.0]);
        let (clock, (laps, trips, gaps, course, recursion)) = (Clock::new(self), Default::default());
        let mut pilot = Pilot {
            executor: self,
            sampling,
            share: sampling.share,
            laps,
            trips,
            clock,
            gaps,
            fresh: sampling.fresh.clone(),
            course,
            recursion,
        };
        let mut walker = Walker::new(&plan, &team, &mut pilot);
        let results = walker.walk(&plan.run, inputs);
        let mut course = walker.into_course();
        let ended = results.and_then(|results| {
            pilot.executor.download(&results)?;
            pilot.collect()
        });
        let is_whole = match ended {
            Err(stop @ Stop::Alone(_)) => return Err(stop),
            ended => ended.is_ok(),
        };
        let Pilot { clock, course: own, .. } = pilot;
        course.loops = own.loops;
        course.add(&clock.of_tasks);
        let spent = clock.into_total();
        let ([run], [startup, prepare]) =
            (self.comm.slowest([spent.seconds]), self.comm.slowest(self.accounts.before_run()));
        let ledger = self.comm.joint_ledger(spent.ledger);
        Ok(Outcome { outputs: Vec::new(), startup, prepare, run, ledger, course, is_whole })
    }
}

impl Pilot<'_, '_> {
    fn collect(&mut self) -> Result<(), Stop> {
        self.executor.run_chain()?;
        self.clock.read(self.executor).map(|spent| self.clock.add(&spent, 1.0))
    }

    /// All ranks must ask.
    fn is_overdue(&self) -> bool {
        self.executor.comm.slowest([self.clock.used(self.executor)])[0] > self.sampling.limit
    }

    /// Ends the pilot unless there is time for this share of one call of `step`.
    fn afford(&mut self, step: StepId, share: f64) -> Result<(), Stop> {
        let Sampling { budget, limit, calls, is_exact, .. } = self.sampling;
        let most = if *is_exact { *limit } else { limit.min(OVERDRAFT * budget) };
        let seconds = share * calls.get(&step).unwrap_or(&0.0);
        if share > HURRIED * self.share && seconds > budget / 4.0 {
            self.hurry();
        }
        let is_late = match self.recursion {
            Some((since, _)) => self.executor.comm.slowest([since.elapsed().as_secs_f64()])[0] > most,
            None => self.laps.is_empty() && self.is_overdue(),
        };
        if is_late || seconds > most && !is_exact { self.end() } else { Ok(()) }
    }

    fn end<T>(&mut self) -> Result<T, Stop> {
        self.collect().and(Err(Stop::Together(Error::Overtime)))
    }
}

impl Driver for Pilot<'_, '_> {
    type Column = Column;
    type Error = Stop;

    fn length(&self, column: &Column) -> usize {
        self.executor.length(column)
    }

    fn devices_refuse(&self, step: &Step) -> bool {
        self.executor.devices_refuse(step)
    }

    fn reaches(&mut self, section: spp_placement::plan::Section) -> Result<(), Stop> {
        self.executor.reaches(section)
    }

    fn devices_queue(&self) -> bool {
        self.executor.devices_queue()
    }

    fn pass(&mut self, launch: Launch<Column>) -> Values {
        self.thinned_pass(launch)
    }

    fn shared_loop(&mut self, shared: SharedLoop<Column>) -> Values {
        self.thinned_loop(shared)
    }

    fn step(&mut self, args: Args<Column>) -> Values {
        self.thinned_step(args)
    }

    fn tasks(&mut self, dispatch: Dispatch<Column>) -> Values {
        self.afford(dispatch.brief.step.id, 1.0)?;
        self.fill_all(&dispatch.values)?;
        self.executor.tasks(dispatch)
    }

    fn propagate(&mut self, propagation: Propagation<Column>) -> Values {
        self.afford(propagation.args.step.id, 1.0)?;
        self.fill_all(&propagation.args.values)?;
        self.executor.propagate(propagation)
    }

    fn elements(&mut self, column: &Column, at: Range<usize>) -> Result<Vec<Option<Scalar>>, Stop> {
        self.fill(vec![(column, at.clone().into())])?;
        self.executor.elements(column, at)
    }

    fn peek(&mut self, column: &Column, at: &[usize]) -> Option<Vec<i64>> {
        (!self.gaps.has(column)).then(|| self.executor.peek(column, at))?
    }

    fn renumbered(
        &mut self,
        mesh: &Mesh<Column>,
        column: &Column,
        contents: Contents<&Column>,
    ) -> Result<Option<Column>, Stop> {
        self.fill_all(&[Value::Column(column.clone())])?;
        self.executor.renumbered(mesh, column, contents)
    }

    fn restored(&mut self, mesh: &Mesh<Column>, column: &Column) -> Result<Column, Stop> {
        self.fill_all(&[Value::Column(column.clone())])?;
        self.executor.restored(mesh, column)
    }

    fn goes_on(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<Column>,
        frame: &Frame<Column>,
    ) -> Result<bool, Stop> {
        self.next_trip(repeat, trip, frame)
    }

    fn queue(&mut self, handover: Handover<Column>) -> Result<(), Stop> {
        self.hand_over(handover)
    }

    fn leaves(&mut self, repeat: &Repeat, trip: &Trip<Column>) -> Result<(), Stop> {
        self.end_lap(repeat).and_then(|()| self.executor.leaves(repeat, trip))
    }

    /// The calls of a recursion differ too much for some to stand for the others.
    fn enters(&mut self, _function: usize, depth: usize) -> Result<Option<Vec<Value<Column>>>, Stop> {
        if depth == 0 {
            self.collect()?;
            self.clock.open();
            self.recursion = Some((Instant::now(), std::mem::replace(&mut self.share, 1.0)));
        }
        Ok(None)
    }

    fn returns(&mut self, _function: usize, depth: usize, _results: &[Value<Column>]) {
        if let Some((_, share)) = self.recursion.take_if(|_| depth == 0) {
            self.clock.close(1.0);
            self.share = share;
        }
    }
}
