//! The one walker of plans. It follows the scalar control, binds sizes, and takes every decision: which units
//! share a pass, how many threads, which layout, when a loop or a call is too small to walk.
//!
//! What a step then does is up to a [`Driver`]: an executor runs it on real columns, and the pricer prices it
//! from summaries of them. On ranks, each walks the same plan and sees the same scalars.

mod arithmetic;
mod chains;
mod compiling;
mod driver;
mod effort;
mod findings;
mod frontier;
mod layouts;
mod loops;
mod persistent;
mod renumbering;
mod requests;
mod resuming;
mod scalar;
mod tasks;
mod tiles;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::{Atom, Op, Pass};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;

pub use arithmetic::{arithmetic, evaluate};
pub use chains::{Chained, Depth};
pub use driver::{Args, Driver, Launch, Trip, Uncertainty, Value};
pub use loops::COPYING;
pub use renumbering::Mesh;
pub use requests::{Brief, Dispatch, Frame, Handover, Order, Propagation, SharedLoop, Way};
pub use tiles::{Sweeps, Tiles};

use crate::access::Pattern;
use crate::course::{Course, Source, Trips};
use crate::plan::{
    self, Action, Body, LoopId, Node, Operand, PassPlan, Plan, Repeat, Routine, Step, StepId, StepKind,
};
use crate::spread::Spread;
use crate::team::{Cut, Eligible, GRAIN, Team};

/// A recursive call on fewer elements than this runs as compiled code.
const SMALL_CALL: usize = 4096;
/// So does one on no arrays at all, from this depth.
const SHALLOW: usize = 8;
/// So does any call from this depth.
const DEEP: usize = 14;
/// The work on each element of a sort, an inspector or a frontier, which threads share as they do a pass.
const REARRANGING: u64 = 32;
/// The launches that pay for storing rows in SELL form, unless prices say otherwise.
const LAUNCHES_FOR_SELL: u64 = 12;

pub struct Walker<'a, D: Driver> {
    plan: &'a Plan,
    team: &'a Team,
    driver: &'a mut D,
    frame: Frame<D::Column>,
    depth: usize,
    /// The steps so far, and the work of their passes.
    effort: (u64, u64),
    /// The most trips that the loops around this point can make together.
    repeats: u64,
    queue: Option<persistent::Queue>,
    chaining: Option<chains::Chaining>,
    /// Whether a loop around this point runs in a numbering of its own.
    is_renumbered: bool,
    /// The latest of each pass, with a hash of what decided it.
    spreads: FxHashMap<StepId, (u64, Option<Arc<Spread>>)>,
    course: Course,
    tests: findings::Tests,
    /// The loop that it is on its way to, past all that has run before.
    resuming: Option<LoopId>,
    strides: FxHashMap<LoopId, resuming::Stride>,
}

type Values<D> = Result<Vec<Value<<D as Driver>::Column>>, <D as Driver>::Error>;

impl<'a, D: Driver> Walker<'a, D> {
    pub fn new(plan: &'a Plan, team: &'a Team, driver: &'a mut D) -> Self {
        let frame = Frame(FxHashMap::default());
        Walker {
            plan,
            team,
            driver,
            frame,
            depth: 0,
            effort: (0, 0),
            repeats: 1,
            queue: None,
            chaining: None,
            is_renumbered: false,
            spreads: FxHashMap::default(),
            tests: Default::default(),
            course: Course::default(),
            resuming: None,
            strides: FxHashMap::default(),
        }
    }

    /// Walks [`Plan::prepare`] or [`Plan::run`], from the leaves of its parameters to those of its results.
    pub fn walk(&mut self, routine: &Routine, args: Vec<Value<D::Column>>) -> Values<D> {
        let caller = std::mem::replace(&mut self.frame, Frame(FxHashMap::default()));
        self.frame.bind(&routine.params, args);
        let results = self.body(&routine.body);
        self.frame = caller;
        results
    }

    pub fn into_course(self) -> Course {
        self.course
    }

    fn body(&mut self, body: &Body) -> Values<D> {
        body.section.into_iter().try_for_each(|section| self.driver.reaches(section))?;
        self.frame.drop_all(&body.unread);
        let done = self
            .resuming
            .map_or(0, |at| body.nodes.iter().take_while(|node| node.find_loop(at).is_none()).count());
        for node in &body.nodes[done..] {
            self.node(node)?;
            self.frame.drop_all(&node.dropped);
        }
        Ok(self.frame.take_all(&body.yields))
    }

    fn node(&mut self, node: &Node) -> Result<(), D::Error> {
        let results = match &node.action {
            Action::Scalar(op) => return self.scalar(op, node),
            Action::If { condition, usually, then, otherwise } => {
                let branch = Uncertainty::Branch {
                    site: node.site,
                    condition: *condition,
                    usually: *usually,
                    then,
                    otherwise,
                };
                let holds = self.known(*condition, branch).is_true();
                self.course.add_branch(*condition, holds);
                self.body(if holds { then } else { otherwise })?
            }
            Action::Loop(repeat) => self.in_best_numbering(repeat, node)?,
            Action::Call { function, args, compiled } => self.call(*function, args, *compiled)?,
            Action::Tasks(tasks) => self.tasks(tasks)?,
            Action::Step(id) => self.step(*id)?,
        };
        self.frame.bind(&node.results, results);
        Ok(())
    }

    /// The value of a scalar that the walk cannot do without.
    fn known(&mut self, atom: Atom, uncertainty: Uncertainty) -> Scalar {
        self.frame.scalar(atom).unwrap_or_else(|| self.driver.guess(uncertainty))
    }

    fn repeat(&mut self, repeat: &Repeat) -> Values<D> {
        let whole = if self.resuming.is_none() { self.as_one_step(repeat) } else { None };
        // An outermost loop must pause, so it runs as compiled code only in stretches.
        let must_pause =
            |&whole: &StepId| repeat.is_outermost && repeat.stretch.is_some() && !self.is_parallel(whole);
        if let Some(whole) = whole.filter(|whole| !must_pause(whole)) {
            return self.step(whole);
        }
        let limit = repeat.limit.and_then(|limit| self.frame.scalar(limit)).map(Scalar::to_int);
        let mut trip = match self.resuming.and(self.frame.scalar(repeat.counter.into())) {
            Some(counter) => Trip { counter: counter.to_int(), limit, again: Some(true), params: Vec::new() },
            None => {
                let again = self.frame.scalar(repeat.enter).map(Scalar::is_true);
                Trip { counter: 0, limit, again, params: self.frame.take_all(&repeat.inits) }
            }
        };
        self.chaining = None;
        let (outer_repeats, before) = (self.repeats, self.effort);
        let expected = repeat.expect.and_then(|atom| self.frame.scalar(atom)).map(Scalar::to_int);
        self.open_queue(repeat, limit);
        let (mut last, mut may_hand_over) = (trip.counter - 1, true);
        let trial = repeat.trial(self.plan, self.team, limit);
        while self.driver.goes_on(repeat, &mut trip, &self.frame)? {
            // A `while` is taken to be as short as is expected, until it turns out longer.
            let few = expected
                .map(|trips| trips.max(trip.counter + 1))
                .filter(|&trips| trips < LAUNCHES_FOR_SELL as i64);
            self.repeats = outer_repeats.saturating_mul(limit.or(few).map_or(u64::MAX, |trips| trips as u64));
            self.frame.bind(&repeat.params, std::mem::take(&mut trip.params));
            self.frame.0.insert(repeat.counter, Value::Scalar(Scalar::Int(trip.counter)));
            let most = self.pause(repeat, trip.counter - std::mem::replace(&mut last, trip.counter))?;
            if whole.is_some() || trip.counter >= trial && self.is_too_fine(repeat, before) {
                if let Some(stretch) = repeat.stretch.filter(|_| most < i64::MAX) {
                    self.stretch(repeat, stretch, &mut trip, most)?;
                    continue;
                }
                trip.params = self.step(repeat.rest)?;
                self.frame.drop_all(&repeat.params);
                break;
            }
            if may_hand_over {
                self.open_chain(repeat, limit);
            }
            trip.params = self.body(&repeat.body)?;
            trip.again = trip.params.remove(0).scalar().map(Scalar::is_true);
            trip.counter += 1;
            if std::mem::take(&mut may_hand_over) {
                let leaves = if self.team.is_one_memory() && self.is_too_fine(repeat, before) {
                    trial
                } else {
                    i64::MAX
                };
                self.hand_over(repeat, &mut trip, leaves.min(last.saturating_add(most)))?;
            }
            if trip.counter - last >= most {
                self.open_queue(repeat, limit);
                may_hand_over = true;
            }
        }
        self.driver.leaves(repeat, &trip)?;
        (self.repeats, self.queue, self.chaining) = (outer_repeats, None, None);
        self.course.add_trips(repeat.id, Trips::once(trip.counter as u64, Source::Counted));
        Ok(trip.params)
    }

    /// Whether a step's compiled code, which runs on one worker, would give other results than this team.
    fn needs_team(&self, compiled: StepId) -> bool {
        self.plan.steps[compiled.0].sees_team && !self.team.is_one_worker()
    }

    fn call(&mut self, function: usize, args: &[Operand], compiled: StepId) -> Values<D> {
        let columns = args.iter().filter_map(|arg| self.frame.0.get(&arg.atom.var()?)?.column());
        let elements = columns.map(|column| self.driver.length(column)).max();
        // Views share their column, so deep calls count as small whatever they are given.
        let small = self.depth >= DEEP || elements.map_or(self.depth >= SHALLOW, |count| count < SMALL_CALL);
        let step = &self.plan.steps[compiled.0];
        // A task was given its subteam for its size, which the length of a column does not show.
        let walks = match step.in_task {
            _ if self.needs_team(compiled) => true,
            true => self.team.workers() > 1 || self.team.has_device() && !small,
            false => !small || self.depth == 0,
        };
        let too_deep = self.depth >= self.driver.deepest_call();
        if too_deep {
            self.driver.fault(Fault { site: step.site(), kind: FaultKind::TooDeep, values: Vec::new() })?;
        }
        match &self.plan.functions[function] {
            Some(routine) if walks && !too_deep => {
                let args = self.frame.take_all(args);
                if let Some(results) = self.driver.enters(function, self.depth)? {
                    return Ok(results);
                }
                (self.depth, self.chaining) = (self.depth + 1, None);
                let results = self.walk(routine, args);
                self.depth -= 1;
                results.inspect(|results| self.driver.returns(function, self.depth, results))
            }
            _ => self.step(compiled),
        }
    }

    fn step(&mut self, id: StepId) -> Values<D> {
        let step = &self.plan.steps[id.0];
        if matches!(step.stmt.op, Op::Sort { .. } | Op::Group { .. } | Op::Propagate(_)) {
            self.add_work(REARRANGING, self.longest(step));
        }
        match (&step.kind, &step.hybrid) {
            (StepKind::Pass(_), _) => {
                let mut launch = self.launch(id);
                self.join_queue(&mut launch);
                self.join_chain(&mut launch, None);
                self.driver.pass(launch)
            }
            (StepKind::Propagate(frontier), _) => self.propagate(step, frontier),
            (_, Some(hybrid)) => self.hybrid_loop(step, hybrid),
            _ => self.plain_step(id),
        }
    }

    fn plain_step(&mut self, id: StepId) -> Values<D> {
        let args = self.args(id);
        self.driver.step(args)
    }

    fn args(&mut self, id: StepId) -> Args<'a, D::Column> {
        let step = &self.plan.steps[id.0];
        let captures = step.captures.iter().zip(&step.dying);
        let values =
            captures.map(|(&var, &moved)| self.frame.take(Operand { atom: var.into(), moved })).collect();
        self.effort.0 += 1;
        Args { step, values }
    }

    fn launch(&mut self, id: StepId) -> Launch<'a, D::Column> {
        let step = &self.plan.steps[id.0];
        let (pass, plan) = step.pass().expect("bug in spp: a step that is launched is no pass");
        let (cut, extents) = self.shape(step, pass, plan);
        let args = self.args(id);
        let rows = plan.accesses.reads.iter().filter(|read| read.pattern == Pattern::Row);
        let entries = rows.map(|read| self.driver.length(args.column(read.column))).max();
        let row_length = entries.map(|entries| entries.div_ceil(cut.size().max(1)) as u64);
        let counted = plan::point_work(pass, &|atom| self.frame.scalar(atom).map(Scalar::to_int), row_length);
        let work = if plan.uneven { counted.max(GRAIN / 64) } else { counted };
        let work = if pass.uneven { work.max(GRAIN) } else { work };
        self.add_work(compiling::weighed(work, plan), cut.size() as u64);
        let pays = self.team.choices.tuning.slices.unwrap_or(self.repeats >= LAUNCHES_FOR_SELL);
        let sliced = plan.rows_may_recur && pays;
        let mut launch = Launch {
            is_triangular: plan.is_triangular
                && work.saturating_mul(cut.size() as u64) >= self.team.grain.saturating_pow(2) / 8,
            args,
            pass,
            plan,
            cut,
            extents,
            work,
            sliced,
            repeats: self.repeats,
            persistent: None,
            batches: None,
            spread: None,
            tiles: None,
            chained: None,
            is_recorded: false,
            thinned: None,
            are_apart: false,
        };
        launch.spread = self.spread(&launch);
        launch.cut.eligible = self.eligible(&launch);
        launch.batches = self.batches(&launch, counted);
        launch
    }

    /// How a pass is cut, and the extents of its axes.
    fn shape(&mut self, step: &Step, pass: &Pass, plan: &PassPlan) -> (Cut, Vec<usize>) {
        let mut size = |atom| self.known(atom, Uncertainty::Size(step)).to_int().max(0) as usize;
        let extents: Vec<usize> = pass.axes.iter().map(|axis| size(axis.extent)).collect();
        let (rows, width) = match extents.split_first() {
            Some((&rows, rest)) => (rows, rest.iter().fold(1, |width: usize, &n| width.saturating_mul(n))),
            None => (size(pass.size), 1),
        };
        let eligible = match pass.on {
            _ if plan.cpu_only.is_some() || self.driver.devices_refuse(step) => Eligible::Only(UnitKind::Cpu),
            Some(UnitKind::Cpu) if self.team.cpu_is_named => Eligible::Only(UnitKind::Cpu),
            Some(UnitKind::OpenCl) if self.team.has_device() => Eligible::Only(UnitKind::OpenCl),
            _ => Eligible::All,
        };
        (Cut { rows, width, eligible }, extents)
    }
}
