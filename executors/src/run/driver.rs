//! Hands each step that the walker comes to over to the code for its form.

use std::ops::Range;

use scl_lang::fault::Fault;
use scl_lang::scalar::Scalar;
use spp_placement::loops::Branch;
use spp_placement::plan::{Contents, Repeat, Step, StepId, StepKind};
use spp_placement::walk::{
    Args, Dispatch, Driver, Frame, Handover, Launch, Mesh, Propagation, SharedLoop, Trip, Value,
};

use super::error::Stop;
use super::executor::{Executor, Values};
use super::memories::Column;

impl Executor<'_> {
    fn enter(&self, step: StepId) {
        self.accounts.enter(step);
        self.progress.with(|position| {
            position.enter(step);
            position.elsewhere = self.accounts.before_run().iter().sum::<f64>() - self.before_run;
        });
    }

    fn join_chain(&mut self, launch: &Launch<Column>) -> Result<(), Stop> {
        if launch.chained.is_some() { Ok(()) } else { self.run_chain() }
    }

    pub(super) fn run_launch(&mut self, launch: &mut Launch<Column>) -> Values {
        self.join_chain(launch)?;
        self.enter(launch.args.step.id);
        self.stop_if_cancelled()?;
        if self.cpu.code.takes_turns(launch.args.step) {
            // Further threads would only wait, and change the order of the calls.
            (launch.work, launch.batches) = (0, None);
        }
        match launch.batches {
            Some(batches) => self.run_farm(launch, batches),
            None => self.run_pass(launch),
        }
    }

    /// What every step that reads whole columns starts with.
    pub(super) fn begin(&mut self, args: &Args<Column>) -> Result<(), Stop> {
        self.run_chain()?;
        self.unpark_all(args.step, &args.values)
    }

    fn unpark_all(&mut self, step: &Step, values: &[Value<Column>]) -> Result<(), Stop> {
        self.enter(step.id);
        self.stop_if_cancelled()?;
        values.iter().filter_map(Value::column).try_for_each(|column| self.memories.unpark(column))
    }
}

impl Driver for Executor<'_> {
    type Column = Column;
    type Error = Stop;

    fn length(&self, column: &Column) -> usize {
        column.borrow().len
    }

    fn devices_refuse(&self, step: &Step) -> bool {
        self.common.refusals.steps.contains(&step.id)
    }

    fn reaches(&mut self, section: spp_placement::plan::Section) -> Result<(), Stop> {
        self.build_section(section)
    }

    fn devices_queue(&self) -> bool {
        !self.common.refusals.persistent_loops
    }

    fn pass(&mut self, mut launch: Launch<Column>) -> Values {
        self.run_launch(&mut launch)
    }

    fn tasks(&mut self, dispatch: Dispatch<Column>) -> Values {
        self.run_chain()?;
        self.unpark_all(dispatch.brief.step, &dispatch.values)?;
        self.run_tasks(dispatch)
    }

    fn elements(&mut self, column: &Column, at: Range<usize>) -> Result<Vec<Option<Scalar>>, Stop> {
        self.run_chain()?;
        self.memories.unpark(column)?;
        self.reveal(column, at.clone())?;
        Ok(at.map(|index| Some(column.borrow().memory().get(index))).collect())
    }

    fn peek(&mut self, column: &Column, at: &[usize]) -> Option<Vec<i64>> {
        self.peek_at(column, at)
    }

    fn renumbered(
        &mut self,
        mesh: &Mesh<Column>,
        column: &Column,
        contents: Contents<&Column>,
    ) -> Result<Option<Column>, Stop> {
        self.renumber(mesh, column, contents)
    }

    fn restored(&mut self, mesh: &Mesh<Column>, column: &Column) -> Result<Column, Stop> {
        self.number_back(mesh, column)
    }

    fn fault(&mut self, fault: Fault) -> Result<(), Stop> {
        self.run_chain().and(Err(fault.into()))
    }

    fn goes_on(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<Column>,
        frame: &Frame<Column>,
    ) -> Result<bool, Stop> {
        self.progress
            .with(|position| position.walked(repeat, trip.counter, trip.limit, |atom| frame.scalar(atom)));
        Ok(trip.again == Some(true) && trip.limit.is_none_or(|limit| trip.counter < limit))
    }

    fn pause(&mut self, repeat: &Repeat, frame: &Frame<Column>) -> Result<Option<f64>, Stop> {
        self.keeper.is_some().then(|| self.run_chain().and_then(|()| self.look(repeat.id, frame))).transpose()
    }

    fn leaves(&mut self, _repeat: &Repeat, _trip: &Trip<Column>) -> Result<(), Stop> {
        self.progress.with(|position| position.loops.pop());
        self.run_chain()
    }

    fn queue(&mut self, handover: Handover<Column>) -> Result<(), Stop> {
        self.run_chain()?;
        self.run_persistent(handover)
    }

    fn shared_loop(&mut self, shared: SharedLoop<Column>) -> Values {
        self.join_chain(&shared.launch)?;
        self.unpark_all(shared.launch.args.step, &shared.launch.args.values)?;
        self.run_loop(shared)
    }

    fn took(&mut self, step: StepId, branch: Branch) {
        self.accounts.took(step, branch);
    }

    fn propagate(&mut self, propagation: Propagation<Column>) -> Values {
        self.begin(&propagation.args)?;
        self.run_propagation(propagation)
    }

    fn step(&mut self, args: Args<Column>) -> Values {
        self.begin(&args)?;
        match args.step.kind {
            StepKind::Builtin => self.builtin(args),
            _ => self.sequential(args, None),
        }
    }
}
