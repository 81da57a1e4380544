//! Runs a plan on a placement: the executor that the walker drives, and the three timed phases around it.

mod accounts;
mod agreement;
mod arguments;
mod balancing;
mod binding;
mod builtin;
mod cancellation;
mod chain;
mod checkpoint;
mod cpu;
mod delivery;
mod driver;
mod error;
mod executor;
mod frontier;
mod group;
mod job;
mod learnt;
#[allow(unsafe_code)]
mod loops;
mod memories;
mod needs;
mod operands;
mod outlet;
mod overlap;
mod partials;
mod pass;
mod persistent;
mod pilot;
mod renumbering;
mod sell;
mod sort;
mod startup;
mod tasks;

use std::time::Instant;

pub use checkpoint::{Checkpoints, Identity, SUSPEND};
use error::Stop;
pub use error::{Error, GiveUp};
use executor::Executor;
pub use job::{Job, Manner, Outcome, Sampling};
use scl_lang::data::{Data, Leaf};
use spp_placement::Placement;
use spp_placement::course::{Course, Position};
use spp_placement::walk::{Value, Walker};

use crate::Progress;
use crate::device::{self, Open};
use crate::native::Memory;
use crate::ranks::{self, Transport};

/// Takes the outcome of a run, and gives the loaded inputs of another, if there is to be one.
pub type Next<'a> = &'a mut dyn FnMut(Outcome) -> Option<Vec<Data>>;

/// Every rank calls this, and every rank gets an error if one does. Later runs find their units and kernels ready.
pub fn run(job: Job, next: Next) -> Result<(), Error> {
    match job.world {
        Some(world) => run_on(job, world.transport(), &device::open, next),
        None => run_on(job, &ranks::in_process(1)[0], &device::open, next),
    }
}

/// Builds the job's kernels into the cache, as its start-up would, and runs nothing. It needs no other rank.
pub fn compile(job: Job) -> Result<(), Error> {
    let placement = &Placement { ranks: 1, ..job.placement.clone() };
    Executor::start(&Job { placement, ..job }, &ranks::in_process(1)[0], &device::open).map(drop)
}

fn run_on(mut job: Job, transport: &dyn Transport, open: Open, next: Next) -> Result<(), Error> {
    if job.placement.ranks != transport.size() {
        return Err(Error::RankCount { wanted: job.placement.ranks, started: transport.size() });
    }
    let started = Instant::now();
    let startup = job.manner.recorder.phase("startup");
    let mut executor = Executor::start(&job, transport, open)?;
    drop(startup);
    executor.accounts.add_startup(started.elapsed().as_secs_f64());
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
        job.manner.sampling.iter().for_each(|sampling| self.limit_pilot(job, sampling));
        self.progress = Progress::default();
        let mut leaves = Vec::new();
        for leaf in loaded.into_iter().flat_map(|data| data.leaves) {
            leaves.push(match leaf {
                Leaf::Scalar(value) => Value::Scalar(value),
                Leaf::Column(column) => Value::Column(self.memories.replicated(Memory::shared(column))),
            });
        }
        let (mut inputs, seconds) =
            self.timed("prepare", |this| Walker::new(plan, &team, this).walk(&plan.prepare, leaves))?;
        self.accounts.add_prepare(seconds);
        self.accounts.take_run();
        inputs.iter().filter_map(Value::column).for_each(|column| column.borrow_mut().is_input = true);
        if let Some(sampling) = &job.manner.sampling {
            return self.pilot(sampling, inputs);
        }

        self.progress = job.manner.progress.clone();
        let (mut runs, mut results, mut course) = (Vec::new(), Vec::new(), Course::default());
        for left in (0..job.manner.repeat.max(1)).rev() {
            results.clear();
            let inputs = if left == 0 { std::mem::take(&mut inputs) } else { inputs.clone() };
            self.before_run = self.accounts.before_run().iter().sum();
            self.progress.with(|position| {
                *position = Position { started: Some(Instant::now()), ..Position::default() }
            });
            let seconds;
            ((results, course), seconds) = self.timed("run", |this| {
                let state =
                    job.manner.checkpoints.as_ref().map(|settings| this.keep(settings, &inputs, job.print));
                let (state, mut walker) = (state.transpose()?.flatten(), Walker::new(plan, &team, this));
                let results = match state {
                    Some((at, values)) => walker.resume(at, values)?,
                    None => walker.walk(&plan.run, inputs)?,
                };
                let course = walker.into_course();
                this.download(&results)?;
                Ok((results, course))
            })?;
            self.progress.with(|position| position.started = None);
            self.common.outlet.repeats.store(left > 0, std::sync::atomic::Ordering::Relaxed);
            let (ledger, of_tasks) = self.accounts.take_run();
            course.add(&of_tasks);
            runs.push((seconds, self.comm.joint_ledger(ledger)));
        }
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (run, ledger) = runs.swap_remove(runs.len() / 2);
        let [startup, prepare] = self.comm.slowest(self.accounts.before_run());
        let outputs = self.deliver_outputs(results, job.manner.wanted.as_ref())?;
        Ok(Outcome { outputs, startup, prepare, run, ledger, course, is_whole: true })
    }

    /// The seconds that `phase` takes, less what it spent on the work of other phases.
    fn timed<T>(
        &mut self,
        name: &'static str,
        phase: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<(T, f64), Stop> {
        self.comm.slowest([0.0]);
        let recorder = self.common.recorder;
        let _span = recorder.phase(name);
        let outside = |this: &Self| this.accounts.before_run().iter().sum::<f64>();
        let (started, before) = (Instant::now(), outside(self));
        let result = phase(self)?;
        self.memories.finish_devices()?;
        let [whole, elsewhere] = self.comm.slowest([started.elapsed().as_secs_f64(), outside(self) - before]);
        Ok((result, (whole - elsewhere).max(0.0)))
    }
}

#[cfg(test)]
mod tests;
