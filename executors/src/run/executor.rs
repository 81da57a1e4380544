//! The state of one rank while it runs a plan.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use rustc_hash::FxHashMap;
use scl_lang::fault::{Fault, FaultKind};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use scl_lang::types::ScalarType;
use spp_placement::Plan;
use spp_placement::ledger::{Activity, Entry, Ledger, Tally, TripCounts};
use spp_placement::loops::Branch;
use spp_placement::plan::{Step, StepId, StepKind};
use spp_placement::ranges::Ranges;
use spp_placement::team::{Cut, Team};
use spp_placement::walk::{Args, Dispatch, Driver, Handover, Launch, Propagation, SharedLoop, Value};

use super::Error;
use super::array::{Array, Column, Distribution};
use super::buffers::MessageBuffers;
use super::loops::History;
use super::needs::Needs;
use super::queued::RecordedLaunch;
use super::startup::Refusals;
use super::tasks::Cancellation;
use crate::native::{Code, Memory};
use crate::opencl::{self, Device};
use crate::pool::Pool;
use crate::ranks::Transport;
use crate::trace::Recorder;

pub(super) struct Executor<'a> {
    pub plan: Arc<Plan>,
    pub team: Team,
    pub transport: &'a dyn Transport,
    pub code: Arc<Code>,
    pub pool: Pool,
    /// Device `d` is unit `d + 1` of the team.
    pub devices: Vec<Device>,
    refusals: Arc<Refusals>,
    pub print: fn(&str),
    /// Set while this rank repeats what rank 0 does, so that it is printed once.
    pub muted: Arc<AtomicBool>,
    pub cancellation: Arc<Cancellation<'a>>,
    /// Of the loops that its subteams have walked.
    pub task_trips: TripCounts,
    /// The step that is running, to which moved data is charged.
    pub current: Option<StepId>,
    pub ledger: Ledger,
    pub recorder: &'a Recorder,
    pub outside: Outside,
    /// By step and read.
    pub needs: FxHashMap<(StepId, usize), Needs>,
    /// Empty between exchanges.
    pub buffers: MessageBuffers,
    /// By device and length: the widest window that a column has needed, which the next one gets at once.
    pub windows: FxHashMap<(usize, usize), Range<usize>>,
    /// For the passes of loops that are about to be queued.
    pub recorded_launches: FxHashMap<StepId, RecordedLaunch>,
    /// By the pass over the trips of a loop.
    pub loops: FxHashMap<StepId, History>,
    pub everywhere: Rc<Distribution>,
    distributions: FxHashMap<(usize, usize, usize), Rc<Distribution>>,
    /// Each with the points of this rank's units.
    spread_distributions: FxHashMap<u64, (Rc<Distribution>, Rc<[Ranges]>)>,
    /// The least of any rank, so that all refuse the same columns.
    memory: u64,
    serial: u64,
}

/// What the executor of a subteam has in common with that of its team.
#[derive(Clone)]
pub(super) struct Common<'a> {
    pub plan: Arc<Plan>,
    pub code: Arc<Code>,
    pub refusals: Arc<Refusals>,
    pub print: fn(&str),
    pub muted: Arc<AtomicBool>,
    pub cancellation: Arc<Cancellation<'a>>,
    pub current: Option<StepId>,
    pub recorder: &'a Recorder,
    pub memory: u64,
}

/// Seconds that belong to the phases before `run`.
#[derive(Clone, Copy, Default)]
pub(super) struct Outside {
    pub startup: f64,
    pub prepare: f64,
}

pub(super) enum Stop {
    /// Every rank has met this error, or has been told of it.
    Together(Error),
    Alone(Error),
}

pub(super) type Values = Result<Vec<Value<Column>>, Stop>;

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        Stop::Together(Error::Fault(fault))
    }
}

impl From<opencl::Error> for Stop {
    fn from(error: opencl::Error) -> Stop {
        Stop::Alone(error.into())
    }
}

impl Outside {
    pub fn total(self) -> f64 {
        self.startup + self.prepare
    }
}

impl<'a> Executor<'a> {
    pub fn new(
        Common { plan, code, refusals, print, muted, cancellation, current, recorder, memory }: Common<'a>,
        team: Team,
        transport: &'a dyn Transport,
        (pool, devices): (Pool, Vec<Device>),
    ) -> Executor<'a> {
        Executor {
            plan,
            pool,
            team,
            transport,
            code,
            devices,
            refusals,
            print,
            muted,
            cancellation,
            task_trips: TripCounts::new(),
            current,
            ledger: Ledger::default(),
            recorder,
            outside: Outside::default(),
            needs: FxHashMap::default(),
            buffers: MessageBuffers::default(),
            windows: FxHashMap::default(),
            recorded_launches: FxHashMap::default(),
            loops: FxHashMap::default(),
            everywhere: Rc::default(),
            distributions: FxHashMap::default(),
            spread_distributions: FxHashMap::default(),
            memory,
            serial: 0,
        }
    }

    /// With the same units and kernels, and nothing that it has learnt of any data.
    pub fn afresh(self) -> Executor<'a> {
        let common = Common { current: None, ..self.common() };
        Executor::new(common, self.team, self.transport, (self.pool, self.devices))
    }

    pub fn common(&self) -> Common<'a> {
        let Executor { print, current, recorder, memory, .. } = *self;
        let (plan, code, muted, cancellation) =
            (self.plan.clone(), self.code.clone(), self.muted.clone(), self.cancellation.clone());
        Common {
            plan,
            code,
            refusals: self.refusals.clone(),
            print,
            muted,
            cancellation,
            current,
            recorder,
            memory,
        }
    }

    /// Compiles those of `steps` that were not built at the start, which counts as start-up.
    pub fn have_code(&mut self, steps: &[StepId]) -> Result<(), Stop> {
        if !steps.iter().all(|&step| self.code.has(step)) {
            let since = Instant::now();
            self.code.build(steps).map_err(|error| Stop::Alone(error.into()))?;
            self.outside.startup += since.elapsed().as_secs_f64();
        }
        Ok(())
    }

    /// What every step that reads whole columns starts with.
    fn begin(&mut self, args: &Args<Column>) -> Result<(), Stop> {
        self.current = Some(args.step.id);
        self.stop_if_cancelled()?;
        args.values.iter().filter_map(Value::column).try_for_each(|column| self.unpark(column))
    }

    /// A number that was not given before.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// A column with no memory yet. All ranks refuse one that their shares of could not fit.
    pub fn column(
        &mut self,
        ty: ScalarType,
        len: usize,
        distribution: Rc<Distribution>,
    ) -> Result<Column, Stop> {
        if (len / self.team.ranks) as u128 * ty.bytes() as u128 > self.memory.into() {
            return Err(self.out_of_memory(len).into());
        }
        Ok(Rc::new(RefCell::new(self.array(ty, len, distribution))))
    }

    /// A column that every rank has computed or loaded whole.
    pub fn replicated(&mut self, memory: Memory) -> Column {
        let mut array = self.array(memory.ty(), memory.len(), self.everywhere.clone());
        (array.on_host, array.host) = (array.all(), Some(memory));
        Rc::new(RefCell::new(array))
    }

    fn array(&mut self, ty: ScalarType, len: usize, distribution: Rc<Distribution>) -> Array {
        let (host, parked, on_host, derived) = Default::default();
        let devices = self.devices.iter().map(|_| Default::default()).collect();
        let (version, origin) = (self.next_serial(), self.current);
        let (has_grown, is_input) = (false, false);
        Array {
            ty,
            len,
            has_grown,
            version,
            origin,
            is_input,
            distribution,
            host,
            parked,
            on_host,
            devices,
            derived,
        }
    }

    /// The distribution of a column whose elements lie with the ranks that `cut` gives them to.
    pub fn distribution_of(&mut self, cut: &Cut) -> Rc<Distribution> {
        if self.team.ranks == 1 {
            return self.everywhere.clone();
        }
        let team = &self.team;
        let distribution =
            || Rc::new(Distribution((0..team.ranks).map(|rank| cut.rank(team, rank).into()).collect()));
        self.distributions.entry((cut.rows, cut.width, cut.manner(team))).or_insert_with(distribution).clone()
    }

    /// The distribution of what a pass writes.
    pub fn distribution_for(&mut self, launch: &Launch<Column>) -> Rc<Distribution> {
        let Some(spread) = &launch.spread else { return self.distribution_of(&launch.cut) };
        let (Team { ranks, units, .. }, me) = (&self.team, self.transport.rank());
        let of_rank = |rank| (0..units.len()).map(move |unit| spread.part(rank, unit));
        let owners = (0..*ranks)
            .filter(|_| *ranks > 1)
            .map(|rank| of_rank(rank).fold(Ranges::default(), |a, b| a.union(&b)));
        let distributions = || (Rc::new(Distribution(owners.collect())), of_rank(me).collect());
        self.spread_distributions.entry(spread.id).or_insert_with(distributions).0.clone()
    }

    /// The points of each of this rank's units in a running pass, if that is spread.
    pub fn spread_points(&self, launch: &Launch<Column>) -> Option<Rc<[Ranges]>> {
        launch.spread.as_ref().map(|spread| self.spread_distributions[&spread.id].1.clone())
    }

    pub fn fault(&self, kind: FaultKind, values: &[i64]) -> Fault {
        let site = self.current.map_or(self.plan.program.run.site, |step| self.plan.steps[step.0].site());
        Fault { site, kind, values: values.iter().map(|&value| Scalar::Int(value)).collect() }
    }

    pub fn out_of_memory(&self, len: usize) -> Fault {
        self.fault(FaultKind::OutOfMemory, &[len as i64])
    }

    /// This rank alone could not get memory for `len` elements.
    pub fn no_memory(&self, len: usize) -> Stop {
        Stop::Alone(Error::Fault(self.out_of_memory(len)))
    }

    /// Notes one call of the current step.
    pub fn charge(&mut self, activity: Activity, unit: UnitKind, bytes: u64, seconds: f64) {
        if let Some(step) = self.current {
            self.ledger.add(Entry { step, activity, unit }, Tally { calls: 1, bytes, seconds, variants: 0 });
            self.recorder.call(Entry { step, activity, unit }, bytes, seconds);
        }
    }

    /// Adds to the time of the kernel that the current step has just called.
    pub fn prolong_kernel(&mut self, unit: UnitKind, since: Instant) {
        if let Some(step) = self.current {
            let entry = Entry { step, activity: Activity::Kernel, unit };
            let seconds = since.elapsed().as_secs_f64();
            self.ledger.add(entry, Tally { seconds, ..Tally::default() });
            self.recorder.call(entry, 0, seconds);
        }
    }

    /// Notes that part of `array` was moved, which for an input is part of preparing it.
    pub fn charge_move(&mut self, array: &Array, activity: Activity, bytes: u64, since: Instant) {
        let seconds = since.elapsed().as_secs_f64();
        let unit = if activity == Activity::Transfer { UnitKind::OpenCl } else { UnitKind::Cpu };
        if array.is_input {
            self.outside.prepare += seconds;
            self.current.inspect(|&step| self.recorder.call(Entry { step, activity, unit }, bytes, seconds));
        } else {
            self.charge(activity, unit, bytes, seconds);
        }
    }

    /// Waits for the devices, and notes how long their kernels took.
    pub fn finish_devices(&mut self) -> Result<(), Stop> {
        for device in &self.devices {
            for (step, seconds) in device.finish()? {
                let entry = Entry { step, activity: Activity::Kernel, unit: UnitKind::OpenCl };
                self.ledger.add_beside(entry, Tally { seconds, ..Tally::default() });
            }
        }
        Ok(())
    }
}

impl Driver for Executor<'_> {
    type Column = Column;
    type Error = Stop;

    fn length(&self, column: &Column) -> usize {
        column.borrow().len
    }

    fn devices_refuse(&self, step: &Step) -> bool {
        self.refusals.steps.contains(&step.id)
    }

    fn devices_queue(&self) -> bool {
        self.refusals.queues
    }

    fn pass(&mut self, mut launch: Launch<Column>) -> Values {
        self.current = Some(launch.args.step.id);
        self.stop_if_cancelled()?;
        if self.code.takes_turns(launch.args.step) {
            // Further threads would only wait, and change the order of the calls.
            (launch.work, launch.batches) = (0, None);
        }
        match launch.batches {
            Some(count) => self.run_farm(&launch, count),
            None => self.run_pass(&launch),
        }
    }

    fn tasks(&mut self, dispatch: Dispatch<Column>) -> Values {
        self.current = Some(dispatch.brief.step.id);
        dispatch.values.iter().filter_map(Value::column).try_for_each(|column| self.unpark(column))?;
        self.run_tasks(dispatch)
    }

    fn elements(&mut self, column: &Column, at: Range<usize>) -> Result<Vec<Option<Scalar>>, Stop> {
        self.unpark(column)?;
        self.reveal(column, at.clone())?;
        Ok(at.map(|index| Some(column.borrow().memory().get(index))).collect())
    }

    fn queue(&mut self, handover: Handover<Column>) -> Result<(), Stop> {
        self.run_queued(handover)
    }

    fn shared_loop(&mut self, shared: SharedLoop<Column>) -> Values {
        self.begin(&shared.launch.args)?;
        self.run_loop(shared)
    }

    fn took(&mut self, step: StepId, branch: Branch) {
        self.ledger.branches.insert((step, branch));
    }

    fn propagate(&mut self, propagation: Propagation<Column>) -> Values {
        self.begin(&propagation.args)?;
        self.run_propagation(propagation)
    }

    fn step(&mut self, args: Args<Column>) -> Values {
        self.begin(&args)?;
        match args.step.kind {
            StepKind::Builtin => self.builtin(args),
            _ => self.sequential(args),
        }
    }
}
