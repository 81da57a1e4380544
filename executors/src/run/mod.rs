//! Runs a plan on a placement: the executor that the walker drives, and the three timed phases around it.

mod arguments;
mod array;
mod balancing;
mod binding;
mod buffers;
mod builtin;
mod coherence;
mod cpu;
mod exchange;
mod executor;
mod frontier;
mod group;
mod loops;
mod needs;
mod operands;
mod overlap;
mod pass;
mod queued;
mod records;
mod sell;
mod sort;
mod startup;
mod tasks;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use scl_lang::data::{Data, Leaf};
use scl_lang::fault::Fault;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::{Activity, Entry, Ledger, Tally, TripCounts, add_trips};
use spp_placement::loops::Branch;
use spp_placement::plan::StepId;
use spp_placement::walk::{Value, Walker};
use spp_placement::{Placement, Plan};

use self::array::Column;
use self::executor::{Executor, Stop};
pub use self::tasks::GiveUp;
use crate::native::{self, Memory};
use crate::opencl;
use crate::ranks::{self, Transport, World};
use crate::trace::Recorder;

pub struct Job<'a> {
    pub plan: Arc<Plan>,
    pub placement: &'a Placement,
    /// The loaded inputs, in the order of their declarations.
    pub loaded: Vec<Data>,
    /// How often to run the `run` phase.
    pub repeat: usize,
    /// The folder for compiled kernels.
    pub home: &'a Path,
    /// The ranks, if a launcher started this process.
    pub world: Option<&'a World>,
    /// Takes each line that the program prints.
    pub print: fn(&str),
    /// For a rank that cannot go on with the others, and for when a task has failed and others run on for seconds.
    /// Without it, such a rank ends them in silence, and the run waits for such tasks.
    pub give_up: Option<GiveUp>,
    pub recorder: &'a Recorder,
}

/// Times are seconds, on the slowest rank.
#[derive(Debug)]
pub struct Outcome {
    /// On rank 0 only.
    pub outputs: Vec<Data>,
    pub startup: f64,
    /// It includes the upload, inspection and slicing of input columns, whenever those fell due.
    pub prepare: f64,
    /// The median of the repeats.
    pub run: f64,
    /// Of the median run, over all ranks.
    pub ledger: Ledger,
    pub trips: TripCounts,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Fault(Fault),
    #[error(transparent)]
    Native(#[from] native::Error),
    #[error(transparent)]
    OpenCl(#[from] opencl::Error),
    #[error("the placement has {wanted} ranks, but {started} were started")]
    RankCount { wanted: usize, started: usize },
    #[error("the system refuses to start {0} threads, which must all run at once: give `cpu` fewer")]
    Threads(usize),
    #[error("on rank {rank}: {message}")]
    OtherRank { rank: usize, message: String },
}

/// Takes the outcome of a run, and gives the loaded inputs of another, if there is to be one.
pub type Next<'a> = &'a mut dyn FnMut(Outcome) -> Option<Vec<Data>>;

/// Every rank calls this, and every rank gets an error if one does. Later runs find their units and kernels ready.
pub fn run(job: Job, next: Next) -> Result<(), Error> {
    match job.world {
        Some(world) => run_on(job, world.transport(), next),
        None => run_on(job, &ranks::in_process(1)[0], next),
    }
}

/// Builds the job's kernels into the cache, as its start-up would, and runs nothing. It needs no other rank.
pub fn compile(job: Job) -> Result<(), Error> {
    let placement = &Placement { ranks: 1, ..job.placement.clone() };
    Executor::start(&Job { placement, ..job }, &ranks::in_process(1)[0]).map(drop)
}

fn run_on(mut job: Job, transport: &dyn Transport, next: Next) -> Result<(), Error> {
    if job.placement.ranks != transport.size() {
        return Err(Error::RankCount { wanted: job.placement.ranks, started: transport.size() });
    }
    let started = Instant::now();
    let startup = job.recorder.phase("startup");
    let mut executor = Executor::start(&job, transport)?;
    drop(startup);
    executor.outside.startup += started.elapsed().as_secs_f64();
    let mut inputs = Some(std::mem::take(&mut job.loaded));
    while let Some(loaded) = inputs {
        let outcome = executor.phases(&job, loaded).map_err(|stop| agreed(stop, &job, transport))?;
        executor = executor.afresh();
        inputs = next(outcome);
    }
    Ok(())
}

fn agreed(stop: Stop, job: &Job, transport: &dyn Transport) -> Error {
    match stop {
        Stop::Alone(error) if transport.size() > 1 => {
            // The others may be waiting for this rank anywhere, so there is no agreeing with them.
            if let Some(give_up) = &job.give_up {
                give_up(error);
            }
            transport.abort(1)
        }
        Stop::Alone(error) | Stop::Together(error) => error,
    }
}

impl Executor<'_> {
    fn phases(&mut self, job: &Job, loaded: Vec<Data>) -> Result<Outcome, Stop> {
        let (plan, team) = (&*job.plan, self.team.clone());
        let mut leaves = Vec::new();
        for leaf in loaded.into_iter().flat_map(|data| data.leaves) {
            leaves.push(match leaf {
                Leaf::Scalar(value) => Value::Scalar(value),
                Leaf::Column(column) => Value::Column(self.replicated(Memory::shared(column))),
            });
        }
        let (mut inputs, seconds) =
            self.timed("prepare", |this| Walker::new(plan, &team, this).walk(&plan.prepare, leaves))?;
        self.outside.prepare += seconds;
        inputs.iter().filter_map(Value::column).for_each(|column| column.borrow_mut().is_input = true);

        let (mut runs, mut results, mut trips) = (Vec::new(), Vec::new(), TripCounts::new());
        for left in (0..job.repeat.max(1)).rev() {
            results.clear();
            self.ledger = Ledger::default();
            let inputs = if left == 0 { std::mem::take(&mut inputs) } else { inputs.clone() };
            let seconds;
            ((results, trips), seconds) = self.timed("run", |this| {
                let mut walker = Walker::new(plan, &team, this);
                let results = walker.walk(&plan.run, inputs)?;
                let mut trips = walker.into_trips();
                add_trips(&mut trips, &std::mem::take(&mut this.task_trips));
                results.iter().filter_map(Value::column).try_for_each(|column| this.deliver(column))?;
                Ok((results, trips))
            })?;
            runs.push((seconds, self.joint_ledger()));
        }
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (run, ledger) = runs.swap_remove(runs.len() / 2);
        let [startup, prepare] = self.slowest([self.outside.startup, self.outside.prepare]);
        let outputs = if self.transport.rank() == 0 { outputs(plan, results) } else { Vec::new() };
        Ok(Outcome { outputs, startup, prepare, run, ledger, trips })
    }

    /// The seconds that `phase` takes, less what it spent on the work of other phases.
    fn timed<T>(
        &mut self,
        name: &'static str,
        phase: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<(T, f64), Stop> {
        self.slowest([0.0]);
        let recorder = self.recorder;
        let _span = recorder.phase(name);
        let (started, before) = (Instant::now(), self.outside.total());
        let result = phase(self)?;
        self.finish_devices()?;
        let [whole, elsewhere] =
            self.slowest([started.elapsed().as_secs_f64(), self.outside.total() - before]);
        Ok((result, (whole - elsewhere).max(0.0)))
    }

    fn slowest<const N: usize>(&self, seconds: [f64; N]) -> [f64; N] {
        let all = self.gather(&seconds.map(f64::to_bits));
        std::array::from_fn(|k| all.chunks(N).map(|rank| f64::from_bits(rank[k])).fold(0.0, f64::max))
    }

    /// On rank 0, the ledgers of all ranks.
    fn joint_ledger(&self) -> Ledger {
        let mut words = vec![Vec::new(); self.team.ranks];
        for (entry, tally) in &self.ledger.entries {
            let Entry { step, activity, unit } = *entry;
            let seconds = tally.seconds.to_bits();
            let row = [
                step.0 as u64,
                activity as u64,
                unit as u64,
                tally.calls,
                tally.bytes,
                seconds,
                tally.variants.into(),
            ];
            words[0].extend(row.map(|word| word as i64));
        }
        let mut joint = Ledger::default();
        for row in self.all_to_all(words).concat().chunks(7) {
            let unit = [UnitKind::Cpu, UnitKind::OpenCl][row[2] as usize];
            let entry =
                Entry { step: StepId(row[0] as usize), activity: Activity::ALL[row[1] as usize], unit };
            let tally = Tally {
                calls: row[3] as u64,
                bytes: row[4] as u64,
                seconds: f64::from_bits(row[5] as u64),
                variants: row[6] as u32,
            };
            joint.add_beside(entry, tally);
        }
        let taken = self.ledger.branches.iter().flat_map(|&(step, branch)| [step.0 as i64, branch as i64]);
        let taken = self.tell_all(taken.collect()).concat();
        joint
            .branches
            .extend(taken.chunks(2).map(|pair| (StepId(pair[0] as usize), Branch::ALL[pair[1] as usize].0)));
        joint
    }
}

fn outputs(plan: &Plan, results: Vec<Value<Column>>) -> Vec<Data> {
    let mut leaves = results.into_iter().map(array::into_leaf);
    let outputs = plan.tree.outputs.iter().map(|output| output.ty.clone());
    outputs.map(|ty| Data { leaves: leaves.by_ref().take(ty.leaves().len()).collect(), ty }).collect()
}
