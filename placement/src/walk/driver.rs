//! What the walker asks of whoever runs or prices the steps.

use std::ops::Range;
use std::sync::Arc;

use scl_lang::fault::{DEPTH_LIMIT, Fault};
use scl_lang::ir::{Atom, Pass, SinkKind, Var, Vars};
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;

use super::{Chained, Dispatch, Frame, Handover, Mesh, Propagation, SharedLoop, Tiles};
use crate::access::{Pattern, Read};
use crate::kernel::{Circumstances, Kernel, Rewrite, Target};
use crate::loops::Branch;
use crate::partials::{FAULT_WORDS, partial_words};
use crate::plan::{Body, Contents, PassPlan, Plan, Repeat, Step, StepId};
use crate::ranges::Ranges;
use crate::spread::Spread;
use crate::tasks::Batches;
use crate::team::{Cut, Team};

/// A product with less work at each point waits for its results to be stored, rather than for its panels.
const PACKED_WORK: u64 = 128;
/// The work of a rank that pays for running its part in two launches.
const GRAINS_TO_OVERLAP: u64 = 16;
/// The work that one thread does while others wake up, as they must for a pass outside loops.
const GRAINS_TO_WAKE: u64 = 24;

#[derive(Clone, Debug)]
pub enum Value<C> {
    Scalar(Scalar),
    /// A scalar that only running the program would tell. An executor never has one.
    Unknown,
    Column(C),
}

type Values<C> = Vec<Value<C>>;

/// A step with the values of its captures. A column that dies with the step has been moved here.
#[derive(Debug)]
pub struct Args<'a, C> {
    pub step: &'a Step,
    pub values: Vec<Value<C>>,
}

/// A pass with everything decided.
#[derive(Debug)]
pub struct Launch<'a, C> {
    pub args: Args<'a, C>,
    pub pass: &'a Pass,
    pub plan: &'a PassPlan,
    pub cut: Cut,
    /// Of a grid's axes.
    pub extents: Vec<usize>,
    /// Roughly, the simple operations of one point.
    pub work: u64,
    /// Whether its points form a triangle that is large enough to deal out.
    pub is_triangular: bool,
    /// Whether storing [`PassPlan::rows`] in SELL form will pay. Slices that exist already are used either way.
    pub sliced: bool,
    /// The most trips that the loops around it make together, or the greatest number if one of them has no limit.
    pub repeats: u64,
    /// If the loop around it is handed over, the threads that share each of its passes. On a device the host then
    /// does not wait for the pass, and on a CPU it costs one meeting of the threads in place of a launch.
    pub persistent: Option<usize>,
    /// Whether the loop around it may be handed over after this trip, to be launched alike on the others.
    pub is_recorded: bool,
    /// If the loop around it runs several trips in one pass over memory.
    pub tiles: Option<Tiles>,
    /// If it may be held back, to run tile by tile with the launches after it.
    pub chained: Option<Chained>,
    /// If this, and not `cut`, says which rank takes which points.
    pub spread: Option<Arc<Spread>>,
    /// For a farm, the batches of rows that the CPU workers of all ranks take as they come free, in place of `cut`.
    pub batches: Option<Batches>,
    /// If a pilot runs only some batches of each unit's part.
    pub thinned: Option<Vec<Vec<Range<usize>>>>,
    /// For the trips of a loop, whether a test has shown that none touches what another changes.
    pub are_apart: bool,
}

/// The state of a loop before a trip.
#[derive(Debug)]
pub struct Trip<C> {
    pub counter: i64,
    /// If the loop has one and it is known.
    pub limit: Option<i64>,
    /// The loop's condition, if it is known.
    pub again: Option<bool>,
    pub params: Vec<Value<C>>,
}

/// An unknown scalar on which the walk depends.
#[derive(Clone, Copy, Debug)]
pub enum Uncertainty<'a> {
    /// A condition; the guess is a bool.
    Branch { site: Site, condition: Atom, usually: Option<bool>, then: &'a Body, otherwise: &'a Body },
    /// The size of a pass, or an extent; the guess is an int.
    Size(&'a Step),
}

/// The methods with a default are those that only an executor, or only a pricer, has use for.
pub trait Driver {
    type Column: Clone;
    type Error: From<Fault>;

    fn length(&self, column: &Self::Column) -> usize;
    /// Whether some device of the team lacks what a pass needs that suits devices in general.
    fn devices_refuse(&self, step: &Step) -> bool;
    /// Whether they can take over the trips of a loop.
    fn devices_queue(&self) -> bool;

    /// The steps of a section are about to be walked, perhaps not for the first time.
    fn reaches(&mut self, section: crate::plan::Section) -> Result<(), Self::Error>;
    /// Gives the results of a pass.
    fn pass(&mut self, launch: Launch<Self::Column>) -> Result<Vec<Value<Self::Column>>, Self::Error>;
    /// Has the stages of each task walked by their subteams, and gives the results of all.
    fn tasks(&mut self, dispatch: Dispatch<Self::Column>) -> Result<Vec<Value<Self::Column>>, Self::Error>;
    /// Gives the changed columns of a loop, and then the results of the pass over its trips.
    fn shared_loop(
        &mut self,
        shared: SharedLoop<Self::Column>,
    ) -> Result<Vec<Value<Self::Column>>, Self::Error>;
    /// Gives the final values.
    fn propagate(
        &mut self,
        propagation: Propagation<Self::Column>,
    ) -> Result<Vec<Value<Self::Column>>, Self::Error>;
    /// Gives the results of any other step.
    fn step(&mut self, args: Args<Self::Column>) -> Result<Vec<Value<Self::Column>>, Self::Error>;

    /// A few elements of a column, on which a decision rests.
    fn elements(
        &mut self,
        column: &Self::Column,
        at: Range<usize>,
    ) -> Result<Vec<Option<Scalar>>, Self::Error>;

    /// Some of the links or offsets of a mesh, which all ranks get alike. `None` if the mesh is to stay as it is.
    fn peek(&mut self, column: &Self::Column, at: &[usize]) -> Option<Vec<i64>>;
    /// A column in the new numbering of `mesh`, unless it has a link that leads to no point.
    fn renumbered(
        &mut self,
        mesh: &Mesh<Self::Column>,
        column: &Self::Column,
        contents: Contents<&Self::Column>,
    ) -> Result<Option<Self::Column>, Self::Error>;
    /// Values of its points, back in the old numbering.
    fn restored(
        &mut self,
        mesh: &Mesh<Self::Column>,
        column: &Self::Column,
    ) -> Result<Self::Column, Self::Error>;

    /// The depth from which a call is an error, and is not walked.
    fn deepest_call(&self) -> usize {
        DEPTH_LIMIT
    }

    /// A check on the walker's own scalars has failed. The walk goes on if this returns `Ok`.
    fn fault(&mut self, fault: Fault) -> Result<(), Self::Error> {
        Err(fault.into())
    }

    fn guess(&mut self, uncertainty: Uncertainty) -> Scalar {
        unreachable!("bug in spp: an executor does not know {uncertainty:?}")
    }

    /// Whether a loop makes another trip. A pricer or a pilot may also move `trip` ahead, over trips that it extrapolates.
    fn goes_on(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<Self::Column>,
        frame: &Frame<Self::Column>,
    ) -> Result<bool, Self::Error>;

    /// Between two trips of a resumable plan. An executor that keeps checkpoints gives the time since the last pause, over the
    /// time that it would like.
    fn pause(&mut self, _repeat: &Repeat, _frame: &Frame<Self::Column>) -> Result<Option<f64>, Self::Error> {
        Ok(None)
    }

    /// Asks for the remaining trips of a loop. The walker follows those that this does not move its trip over.
    fn queue(&mut self, _handover: Handover<Self::Column>) -> Result<(), Self::Error> {
        Ok(())
    }

    /// The loop of a step is about to run in order, for this reason.
    fn took(&mut self, _step: StepId, _branch: Branch) {}

    /// A loop has ended.
    fn leaves(&mut self, repeat: &Repeat, trip: &Trip<Self::Column>) -> Result<(), Self::Error>;

    /// A recursive call is about to be walked. A pricer may give the results of one like it instead.
    fn enters(
        &mut self,
        _function: usize,
        _depth: usize,
    ) -> Result<Option<Values<Self::Column>>, Self::Error> {
        Ok(None)
    }

    /// A call that was walked has ended.
    fn returns(&mut self, _function: usize, _depth: usize, _results: &[Value<Self::Column>]) {}
}

impl<C> Value<C> {
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Value::Scalar(value) => Some(*value),
            _ => None,
        }
    }

    pub fn column(&self) -> Option<&C> {
        match self {
            Value::Column(column) => Some(column),
            _ => None,
        }
    }
}

impl<C> From<Option<Scalar>> for Value<C> {
    fn from(scalar: Option<Scalar>) -> Self {
        scalar.map_or(Value::Unknown, Value::Scalar)
    }
}

impl<C> Args<'_, C> {
    /// The value of a constant or of a captured scalar, if it is known.
    pub fn scalar(&self, atom: Atom) -> Option<Scalar> {
        match atom {
            Atom::Const(value) => Some(value),
            Atom::Var(var) => self.values[self.step.slot(var)].scalar(),
        }
    }

    pub fn value(&self, atom: Atom) -> Value<C>
    where
        C: Clone,
    {
        atom.var().map_or_else(|| self.scalar(atom).into(), |var| self.values[self.step.slot(var)].clone())
    }

    pub fn column(&self, var: Var) -> &C {
        self.values[self.step.slot(var)].column().expect("bug in spp: a scalar is used as a column")
    }

    /// Takes a column out, so that it can be changed in place if nothing else holds it.
    pub fn take(&mut self, var: Var) -> C {
        match std::mem::replace(&mut self.values[self.step.slot(var)], Value::Unknown) {
            Value::Column(column) => column,
            _ => unreachable!("bug in spp: a column is taken twice"),
        }
    }
}

impl<C> Launch<'_, C> {
    /// The threads that share `points`, the range of a CPU part.
    pub fn threads(&self, team: &Team, points: &Range<usize>) -> usize {
        let work = if self.cut.is_lone() { 0 } else { self.work.saturating_mul(points.len() as u64) };
        let is_counted = !self.plan.uneven && (!self.plan.has_loops || self.plan.rows.is_some());
        let waking = if is_counted && self.repeats == 1 { GRAINS_TO_WAKE * (team.grain - 1) } else { 0 };
        team.threads_for(points.len(), work.saturating_sub(waking))
    }

    /// The points of a `unit` that run, if it is thinned.
    pub fn stretches(&self, unit: usize) -> Option<Ranges> {
        Some(Ranges::union_of(self.thinned.as_ref()?[unit].iter().cloned().map(Ranges::from)))
    }

    /// Whether its points may differ in cost, so that threads take batches as they come free.
    pub fn is_dealt(&self) -> bool {
        self.plan.uneven || self.is_ragged()
    }

    /// Whether every rank had better run all of it, since it is small and each has all its columns. Those that it changes then
    /// stay whole.
    pub fn is_better_repeated(&self, team: &Team, is_everywhere: impl Fn(&C) -> bool) -> bool {
        team.ranks > 1
            && !team.has_device()
            && !self.plan.uneven
            && self.work.saturating_mul(self.cut.size() as u64) < team.grain
            && self.args.values.iter().filter_map(Value::column).all(is_everywhere)
    }

    /// Its size, and then the extents of its axes.
    pub fn shape(&self) -> Vec<usize> {
        [self.cut.size()].into_iter().chain(self.extents.iter().copied()).collect()
    }

    /// The sizes and scalars that decide which elements `read` needs. Ghosts are fetched anew once these change.
    pub fn figures(&self, read: &Read, team: &Team) -> impl Iterator<Item = u64> {
        let sizes = [self.cut.rows, self.cut.manner(team)].into_iter().chain(self.extents.iter().copied());
        let scalars = read.depends_on.iter().filter_map(|&var| self.args.scalar(var.into()));
        let spread = self.spread.as_ref().map(|spread| spread.id);
        sizes.map(|size| size as u64).chain(spread).chain(scalars.map(Scalar::to_bits))
    }

    /// Whether a CPU runs it as a long product in tiles. Each call of that packs the same panels, and so should get many rows.
    pub fn packs_panels(&self, plan: &Plan) -> bool {
        let variant =
            || self.variant(&plan.kernel(self.args.step.id, Target::cpu()), [self.cut.size(), 0], false);
        self.work >= PACKED_WORK && variant().is_some_and(|own| own.name() == "tile")
    }

    /// The variant of its `kernel` for workers that each take so many `points`.
    pub fn variant(&self, kernel: &Kernel, [points, lanes]: [usize; 2], is_stored: bool) -> Option<Rewrite> {
        kernel.variant(
            (points, self.work, &self.extents),
            |slot| self.args.values[slot].scalar().map(Scalar::to_int),
            Circumstances { is_stored, are_apart: self.are_apart, lanes },
        )
    }

    /// Whether the ghosts of `read` may travel while its interior runs.
    pub fn may_overlap(&self, team: &Team, read: &Read) -> bool {
        let work = self.work.saturating_mul((self.cut.size() / team.ranks) as u64);
        work >= GRAINS_TO_OVERLAP * team.grain
            && !team.has_device()
            && self.spread.is_none()
            && self.thinned.is_none()
            && !self.plan.derived
            && matches!(read.pattern, Pattern::Computed | Pattern::Indirect)
    }

    /// Whether its parts may have anything to report: a partial result, or a fault.
    pub fn has_partial(&self) -> bool {
        self.plan.can_fail || partial_words(self.pass) > FAULT_WORDS
    }

    /// Whether its points read rows, append or form a triangle, and so differ in cost.
    pub fn is_ragged(&self) -> bool {
        self.is_triangular
            || self.plan.accesses.reads.iter().any(|read| read.pattern == Pattern::Row)
            || self.pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Append(_)))
    }

    /// The bytes that `points` of the pass's points read and write, leaving out what they append. It counts
    /// each element once, and a column that is read in an inner loop as read in full by the whole pass. The bytes that
    /// are `stored` in SELL form stand in for the columns of its rows.
    pub fn bytes(
        &self,
        points: usize,
        vars: &Vars,
        length: impl Fn(&C) -> usize,
        stored: Option<u64>,
    ) -> u64 {
        let (size, rows) = (self.cut.size(), self.plan.rows.as_ref().filter(|_| stored.is_some()));
        let is_replaced =
            |var| rows.is_some_and(|rows| var == rows.offsets || rows.sliced().any(|own| own == var));
        let reads = self.plan.accesses.reads.iter().filter(|read| !is_replaced(read.column)).map(|read| {
            let length = length(self.args.column(read.column));
            (if read.repeated { length } else { length.min(size) }, read.column)
        });
        let sinks = self.pass.sinks_with(&self.args.step.stmt.results);
        let written = sinks.filter(|(sink, _)| matches!(sink.kind, SinkKind::Write | SinkKind::Scan(_)));
        let writes = written.flat_map(|(_, results)| results).map(|&column| (size, column));
        let total: f64 =
            reads.chain(writes).map(|(n, var)| n as f64 * vars.ty(var).scalar().bytes() as f64).sum();
        (total * points as f64 / size.max(1) as f64) as u64 + stored.unwrap_or(0)
    }
}
