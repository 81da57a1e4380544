//! Reductions into arrays: each worker combines into a copy of its own, and the copies are merged in order.

use std::time::Instant;

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::operators::identity;
use scl_lang::scalar::{Binary, Scalar};
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::loops::{Branch, Findings};
use spp_placement::ranges::Ranges;
use spp_placement::team::{Eligible, GRAIN};

use super::{Ran, Total, Trips};
use crate::native::Memory;
use crate::run::error::Stop;
use crate::run::executor::Executor;
use crate::run::memories::Column;

impl Trips<'_> {
    /// The position of each column that is only combined into, with the operation.
    fn combined(&self) -> impl Iterator<Item = (usize, Binary)> {
        self.hybrid
            .columns
            .iter()
            .enumerate()
            .filter_map(|(position, column)| Some((position, column.combined?)))
    }
}

impl Executor<'_> {
    pub(super) fn with_copies(&mut self, trips: &Trips, findings: &Findings) -> Ran {
        let Some(writes) = self.writes_of_parts(trips, findings) else {
            return self.in_order(trips, Branch::TestFailed);
        };
        if trips.launch.cut.eligible == Eligible::Only(UnitKind::OpenCl) {
            for mut array in trips.combined().map(|(position, _)| trips.changed(position).borrow_mut()) {
                let all = array.all();
                self.memories.bring(&mut array, 1, &all)?;
                array.held.written([Ranges::default(), all]);
            }
            return Ok((Branch::Copies, self.in_parts(trips, &writes, |this| this.run_pass(&trips.launch))?));
        }
        for (position, op) in trips.combined() {
            self.memories.replicate(trips.changed(position))?;
            let array = &mut *trips.changed(position).borrow_mut();
            array.held.leave_devices();
            if self.comm.rank() > 0 {
                let neutral = identity(op, array.ty);
                self.memories.host_of(array)?.fill(neutral);
            }
        }
        let results = self.in_parts(trips, &writes, |this| {
            let since = Instant::now();
            let own = this.on_threads_with_copies(trips)?;
            this.join_ranks(trips, own, since)
        })?;
        if self.team.ranks > 1 {
            trips.combined().try_for_each(|(position, op)| self.merge_ranks(trips.changed(position), op))?;
        }
        Ok((Branch::Copies, results))
    }

    /// The first thread works on the columns themselves. Blocks are dealt in turn, so that sums are the same on every run.
    fn on_threads_with_copies(&mut self, trips: &Trips) -> Result<Result<Total, Fault>, Stop> {
        let launch = &trips.launch;
        let points = launch.cut.rank(&self.team, self.comm.rank());
        let threads = launch.threads(&self.team, &points);
        let blocks = launch
            .thinned
            .as_ref()
            .map_or_else(|| self.blocks_of(trips, &points, threads), |own| own[0].clone());
        let (stopwatch, is_thinned) = (&self.cpu.stopwatch, launch.thinned.is_some());
        let threads = threads.min(blocks.len());
        let shape = |(position, op): (usize, Binary)| {
            let array = trips.changed(position).borrow();
            (trips.hybrid.columns[position].var, array.ty, array.len, op)
        };
        let shapes: Vec<_> = trips.combined().map(shape).collect();
        let (operands, code, pass, size) = (trips.operands(), &*self.cpu.code, launch.pass, trips.count());
        let too_large =
            self.accounts.fault(FaultKind::OutOfMemory, &[shapes.iter().map(|shape| shape.2 as i64).sum()]);
        let share = |k: usize| {
            let mut copies = Vec::new();
            for &(var, ty, len, op) in shapes.iter().filter(|_| k > 0) {
                let mut copy = Memory::new(ty, len).ok_or_else(|| too_large.clone())?;
                copy.fill(identity(op, ty));
                copies.push((var, copy));
            }
            let own = copies.iter().fold(operands.clone(), |own, (var, copy)| own.with(*var, copy));
            // SAFETY: each thread combines into columns of its own, and the trips are independent in the others.
            let bound = unsafe { own.bind(code, size) };
            let totals = blocks[k..]
                .iter()
                .step_by(threads)
                .map(|block| stopwatch.time(is_thinned, block, || Total::of(&bound, pass, block.clone())));
            Ok((totals.collect::<Vec<_>>().into_iter(), copies))
        };
        let done: Result<Vec<_>, Fault> = self.cpu.pool.map(threads, threads, share).into_iter().collect();
        let mut done = match done {
            Ok(done) => done,
            Err(fault) => return Ok(Err(fault)),
        };
        for (k, (position, op)) in trips.combined().enumerate() {
            let later: Vec<&Memory> = done.iter().filter_map(|(_, copies)| Some(&copies.get(k)?.1)).collect();
            let array = &mut *trips.changed(position).borrow_mut();
            let threads = (array.len * later.len() / GRAIN as usize).clamp(1, self.team.threads());
            self.memories.host_of(array)?.combine(op, &later, (&self.cpu.pool, threads));
        }
        let totals = (0..blocks.len()).filter_map(|k| done[k % threads].0.next());
        // SAFETY: it runs no trips.
        Ok(Total::joined(&unsafe { operands.bind(code, 0) }, pass, totals))
    }

    fn merge_ranks(&mut self, column: &Column, op: Binary) -> Result<(), Stop> {
        let (since, array) = (Instant::now(), &mut *column.borrow_mut());
        let (ty, len, memory) = (array.ty, array.len, self.memories.host_of(array)?);
        let own = (0..len).map(|index| memory.get(index).to_bits()).collect();
        let join = |a: u64, b: u64| op.apply(Scalar::from_bits(ty, a), Scalar::from_bits(ty, b)).to_bits();
        let all = self.comm.all_reduce(own, |_, earlier, later| {
            earlier.iter_mut().zip(later).for_each(|(a, &b)| *a = join(*a, b))
        });
        (0..).zip(all).for_each(|(index, bits)| memory.set(index, Scalar::from_bits(ty, bits)));
        self.accounts.charge(
            Activity::Collective,
            UnitKind::Cpu,
            8 * len as u64,
            since.elapsed().as_secs_f64(),
        );
        Ok(())
    }
}
