//! The walker's decisions on task forms: whether subteams pay, which does what, and the grain of a farm.

use std::ops::Range;

use scl_lang::ir::{Atom, Op, TaskForm};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;

use super::effort::{Effort, Estimator};
use super::requests::{Brief, Dispatch};
use super::{Driver, Launch, SMALL_CALL, Uncertainty, Value, Values, Walker};
use crate::course::Course;
use crate::kernel::Target;
use crate::plan::{Operand, TasksPlan};
use crate::tasks::{Assignment, Batches, Load, Pipeline, Schedule};
use crate::team::{Eligible, GRAIN, Team};

/// The results of a walk, with the trips of its loops.
type Walked<C> = (Vec<Value<C>>, Course);

/// With more parts than this for each worker, a `teamsplit` is dealt out as a farm.
const MOST_PARTS: usize = 64;
/// A pipe of at most this many items takes little time to pass them on, however small they turn out.
const FEW_ITEMS: usize = 1024;
/// The grains of work in a task that pay for launching its passes on a device, with nothing beside them.
const GRAINS_FOR_DEVICE: u64 = 64;
/// The batches of a farm for each worker: the least if its tasks are cheap, and the most if they are dear.
const BATCHES: Range<u64> = 4..256;
/// The grains of work that pay for drawing a batch.
const BATCH_GRAINS: u64 = 4;
/// Tasks with loops may be dear, whatever is counted. But a farm that may run this often is likely to be short, and
/// then gets only so many batches for each worker on that suspicion.
const FREQUENT: (u64, u64) = (64, 12);
/// A farm is dealt out across ranks if giving each all that it reads takes at most so many elements, or if each
/// of these is paid for by so many operations.
const CHEAP_TO_REPLICATE: (u64, u64) = (1 << 22, 16);

impl Brief<'_> {
    /// The stages that a task goes through.
    pub fn stages_of(&self, task: usize) -> Range<usize> {
        if self.tasks.form == TaskForm::Partition { task..task + 1 } else { 0..self.tasks.stages.len() }
    }

    /// The value of a constant or of a captured scalar, if it is known.
    pub fn scalar<C>(&self, values: &[Value<C>], atom: Atom) -> Option<Scalar> {
        match atom {
            Atom::Const(value) => Some(value),
            Atom::Var(var) => values[self.step.slot(var)].scalar(),
        }
    }

    /// The columns of the items, among the `values` of the step's captures.
    pub fn items<C: Clone>(&self, values: &[Value<C>]) -> Vec<Value<C>> {
        self.tasks.item_columns().map(|var| values[self.step.slot(var)].clone()).collect()
    }

    /// Walks one stage of a task on `team`, from the columns of its input to those of its value.
    pub fn walk<D: Driver>(
        &self,
        (team, driver): (&Team, &mut D),
        values: &[Value<D::Column>],
        (task, stage): (usize, usize),
        input: Vec<Value<D::Column>>,
    ) -> Result<Walked<D::Column>, D::Error> {
        let stage = &self.plan.stages[stage];
        let captured = stage.captures.iter().map(|&var| values[self.step.slot(var)].clone());
        let args = captured.chain([Value::Scalar(Scalar::Int(task as i64))]).chain(input).collect();
        let mut walker = Walker::new(self.whole, team, driver);
        walker.depth = self.depth;
        let routine = stage.walked.as_ref().filter(|_| !team.is_one_worker()).unwrap_or(&stage.compiled);
        Ok((walker.walk(routine, args)?, walker.into_course()))
    }
}

impl<D: Driver> Walker<'_, D> {
    pub(super) fn tasks(&mut self, plan: &TasksPlan) -> Values<D> {
        let step = &self.plan.steps[plan.step.0];
        let Op::Tasks(tasks) = &step.stmt.op else { unreachable!("bug in spp: a step has no tasks") };
        let count = self.known(tasks.count, Uncertainty::Size(step)).to_int().max(0) as usize;
        let brief = Brief { step, tasks, plan, count, whole: self.plan, depth: self.depth };
        if count == 0 || self.team.is_one_worker() {
            return self.body(&plan.alone);
        }
        let shared = step.captures.iter().map(|&var| Operand { atom: var.into(), moved: false });
        let values = self.frame.take_all(&shared.collect::<Vec<_>>());
        let Some(assignment) = self.assign(&brief, &values)? else {
            drop(values);
            return self.body(&plan.alone);
        };
        // A loop around subteams is never too fine to walk.
        self.effort = (self.effort.0 + 1, self.effort.1.wrapping_add(1 << 32));
        self.driver.tasks(Dispatch { values, brief, assignment })
    }

    /// The batches into which a farm is cut for all CPU workers to take as they come free, if it is. `work` is
    /// that of a task, as far as it can be counted.
    pub(super) fn batches(&self, launch: &Launch<D::Column>, work: u64) -> Option<Batches> {
        let Launch { args, pass, plan, cut, .. } = launch;
        let on_cpus = !self.team.has_device() || cut.eligible == Eligible::Only(UnitKind::Cpu);
        let (workers, total) = (self.team.workers() as u64, work.saturating_mul(cut.size() as u64));
        if !pass.uneven || !on_cpus || workers == 1 || cut.rows < 2 {
            return None;
        }
        let read = plan.accesses.reads.iter().map(|read| self.driver.length(args.column(read.column)) as u64);
        let (few, operations) = CHEAP_TO_REPLICATE;
        if self.team.ranks > 1 && read.fold(0, u64::saturating_add) > few.max(total / operations) {
            return None;
        }
        let has_loops = pass.body.any(&mut |stmt| !stmt.op.is_arithmetic() && !is_element_access(&stmt.op));
        let suspected = if self.repeats >= FREQUENT.0 { FREQUENT.1 } else { BATCHES.end };
        let least = if has_loops { suspected } else { BATCHES.start };
        let each = (total / (workers * BATCH_GRAINS * GRAIN)).clamp(least, BATCHES.end);
        let group = self.plan.kernel(args.step.id, Target::cpu()).rows_together(cut.width);
        Some(Batches::new(cut.rows, group, workers as usize, each as usize))
    }

    /// `None` for the plain reading.
    fn assign(&mut self, brief: &Brief, values: &[Value<D::Column>]) -> Result<Option<Assignment>, D::Error> {
        let (team, Brief { tasks, count, .. }) = (self.team, *brief);
        match tasks.form {
            TaskForm::Spmd => return Ok(Some(Assignment::Workers)),
            TaskForm::TeamSplit if count > MOST_PARTS * team.workers() => return Ok(None),
            _ => {}
        }
        let captures = brief.step.captures.iter().copied().zip(values.iter().cloned());
        let efforts = Estimator::new(self.driver, captures).stages(tasks, count)?;
        let stages = brief.plan.stages.iter().zip(&efforts);
        let stages: Vec<Load> =
            stages.map(|(stage, effort)| stage.load.weighing(effort.work as f64)).collect();
        let work = efforts.iter().map(|effort| effort.work).fold(0, u64::saturating_add);
        let certain = efforts.iter().all(|effort| effort.certain);
        let required = tasks.sees_team || team.has_device() && stages.iter().any(|load| load.pinned);
        let fills_device = work >= GRAINS_FOR_DEVICE * team.grain && stages.iter().any(|load| load.divisible);
        let pays = match tasks.form {
            _ if team.workers() == 1 => tasks.form != TaskForm::Partition && fills_device,
            TaskForm::Pipe => work >= team.grain || !certain && count <= FEW_ITEMS,
            TaskForm::Partition => work >= team.grain || !certain,
            // The task that was followed may be much smaller than another.
            _ => stages[0].divisible || count > 1 && work >= team.grain,
        };
        match tasks.form {
            _ if !required && !pays => Ok(None),
            TaskForm::Pipe => Ok(pipeline(team, stages, &efforts)),
            _ => self.schedule(
                brief,
                stages,
                !required && certain && work.saturating_mul(count as u64) < team.grain,
            ),
        }
    }

    /// Tasks `may_be_tiny` if all are like the one that was followed.
    fn schedule(
        &mut self,
        brief: &Brief,
        stages: Vec<Load>,
        may_be_tiny: bool,
    ) -> Result<Option<Assignment>, D::Error> {
        let stated = self.body(&brief.plan.loads)?;
        let mut figures = Vec::new();
        for column in stated.iter().filter_map(Value::column) {
            let elements = self.driver.elements(column, 0..brief.count)?.into_iter();
            figures.push(elements.map(|element| element.map_or(1.0, Scalar::to_f64)).collect::<Vec<_>>());
        }
        let load = |task: usize| {
            let stage = stages[brief.stages_of(task).start];
            figures.first().map_or(stage, |weights| stage.weighing(weights[task]))
        };
        let loads: Vec<Load> = (0..brief.count).map(load).collect();
        let elements = figures.get(1).map(|sizes| sizes.iter().sum::<f64>());
        let is_large = elements.is_some_and(|elements| elements >= SMALL_CALL as f64);
        if may_be_tiny && elements.is_some() && !is_large {
            return Ok(None);
        }
        let split_again = brief.plan.splits_again && !brief.tasks.sees_team && is_large;
        Ok(Some(Assignment::Subteams(Schedule::new(self.team, &loads, split_again))))
    }
}

fn pipeline(team: &Team, mut stages: Vec<Load>, efforts: &[Effort]) -> Option<Assignment> {
    // Whoever wrote `farm` around a stage whose work cannot be counted knows it to be the heavy one.
    let total: f64 = stages.iter().map(|load| load.weight).sum();
    for (load, _) in
        stages.iter_mut().zip(efforts).filter(|(load, effort)| load.replicated && !effort.certain)
    {
        *load = load.weighing(total * team.workers() as f64);
    }
    let pipeline = Pipeline::new(team, &stages);
    (!pipeline.is_farm()).then_some(Assignment::Pipeline(pipeline))
}

fn is_element_access(op: &Op) -> bool {
    op.is_check() || matches!(op, Op::Load { .. } | Op::Put { .. } | Op::If { .. })
}
