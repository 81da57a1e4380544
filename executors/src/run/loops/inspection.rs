//! Lists the elements that the trips of a loop will touch, and runs the loop as that allows. What it finds is kept
//! for as long as the indices stay the same.

use std::rc::Rc;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::loops::{Branch, Inspector};
use spp_placement::ranges::Ranges;
use spp_placement::team::GRAIN;
use spp_placement::walk::Value;

use super::history::Inspection;
use super::levels::Levels;
use super::listing::Listing;
use super::{Ran, Total, Trips};
use crate::barrier::Barrier;
use crate::run::error::Stop;
use crate::run::executor::Executor;
use crate::run::operands::Operands;

/// The simple operations of the trips that are listed at a time, so that their list stays in the cache.
const SLAB_WORK: u64 = 1 << 19;
const LEAST_SLAB: u64 = 2048;
/// Where the grain is lowered, slabs shrink with it, down to this.
const SLAB_IN_TESTS: u64 = 16;
/// After this many inspections that should have served again and did not, no more are made.
const MOST_WASTED: usize = 2;

impl Executor<'_> {
    pub(super) fn inspected(&mut self, trips: &Trips, levels: bool, reused: bool) -> Ran {
        let inspector = trips.hybrid.inspector.as_ref().expect("bug in spp: a loop has no inspector");
        let key = self.inspection_key(trips, inspector);
        let history = self.loops.entry(trips.hybrid.trips).or_default();
        let known = history.inspection.clone().filter(|(known, _)| *known == key);
        history.wasted = if known.is_some() { 0 } else { history.wasted + usize::from(reused) };
        let inspection = match known {
            Some((_, inspection)) => inspection,
            None if reused && history.wasted > MOST_WASTED => return self.in_order(trips, Branch::Untested),
            None => Rc::new(self.inspect_trips(trips, inspector, levels)?),
        };
        self.loops.entry(trips.hybrid.trips).or_default().inspection = Some((key, inspection.clone()));
        match &*inspection {
            Inspection::Independent(_) if self.team.ranks == 1 => {
                self.on_own_threads(trips, Branch::Inspected)
            }
            Inspection::Independent(writers) => self.across_ranks(trips, writers),
            Inspection::Levels(levels) if self.cpu.pool.side_by_side() >= levels.threads() => {
                Ok((Branch::Levels, self.on_each_rank(trips, |this| this.in_levels(trips, levels))?))
            }
            Inspection::Levels(_) | Inspection::Dependent => self.in_order(trips, Branch::Dependent),
        }
    }

    fn inspection_key(&self, trips: &Trips, inspector: &Inspector) -> Vec<u64> {
        let args = &trips.launch.args;
        let given = self.common.plan.steps[inspector.step.0]
            .captures
            .iter()
            .filter(|var| args.step.captures.contains(var));
        let identity = |&var| match &args.values[args.step.slot(var)] {
            Value::Column(column) => column.borrow().version,
            other => other.scalar().map_or(0, Scalar::to_bits),
        };
        given.map(identity).collect()
    }

    fn inspect_trips(
        &mut self,
        trips: &Trips,
        inspector: &Inspector,
        levels: bool,
    ) -> Result<Inspection, Stop> {
        self.cpu.have_code(&[inspector.step])?;
        self.gather_operands(trips)?;
        let (since, launch, plan, code) =
            (Instant::now(), &trips.launch, self.common.plan.clone(), self.cpu.code.clone());
        let length_of = |column| launch.args.column(column).borrow().len;
        let operands = Operands::new(&plan.steps[inspector.step.0], &launch.args);
        let operands =
            inspector.lengths.iter().fold(operands, |all, &(var, of)| all.with_count(var, length_of(of)));
        let longest = trips.all_changed().map(|column| column.borrow().len).max().unwrap_or(0);
        let listing = Listing {
            // SAFETY: an inspector has all its captures now, and changes no column.
            bound: unsafe { operands.bind(&code, launch.cut.size()) },
            trips: launch.cut.size(),
            cells: longest * trips.hybrid.columns.len(),
            slab: (LEAST_SLAB.max(SLAB_WORK / launch.work) * self.team.grain)
                .div_ceil(GRAIN)
                .max(SLAB_IN_TESTS) as usize,
        };
        let own = if self.team.ranks > 1 { launch.cut.rank(&self.team, self.comm.rank()) } else { 0..0 };
        // Levels take the trips out of their order.
        let schedule = || {
            (levels && launch.pass.may_interleave()).then(|| Levels::of(&listing, launch.work, &self.team))?
        };
        let found = match listing.independent(&self.cpu.pool, own) {
            Some(cells) => Some(Inspection::Independent(self.writers(&cells, trips.hybrid.columns.len()))),
            None => schedule().map(Inspection::Levels),
        };
        self.accounts.prolong_kernel(UnitKind::Cpu, since);
        Ok(found.unwrap_or(Inspection::Dependent))
    }

    /// For each of so many columns, the elements that each rank writes. This one writes `cells`.
    fn writers(&self, cells: &[usize], columns: usize) -> Vec<Vec<Vec<i64>>> {
        let of_column = |position: usize| {
            let own = cells.iter().filter(|&cell| cell % columns == position);
            let in_order = Ranges::of_values(own.map(|cell| (cell / columns) as i64));
            self.comm.tell_all(in_order.runs().iter().cloned().flatten().collect())
        };
        (0..columns).map(of_column).collect()
    }

    /// Each rank runs its own trips, and then tells the others what it has written.
    fn across_ranks(&mut self, trips: &Trips, writers: &[Vec<Vec<i64>>]) -> Ran {
        self.gather_operands(trips)?;
        let since = Instant::now();
        let own = self.in_blocks(trips, &trips.launch.cut.rank(&self.team, self.comm.rank()));
        let results = self.join_ranks(trips, own, since)?;

        let (since, mut bytes) = (Instant::now(), 0);
        for (column, written) in trips.all_changed().zip(writers) {
            bytes += self.memories.swap_listed(&mut column.borrow_mut(), written)?;
        }
        self.accounts.charge(Activity::Exchange, UnitKind::Cpu, bytes as u64, since.elapsed().as_secs_f64());
        Ok((Branch::Inspected, results))
    }

    fn in_levels(&self, trips: &Trips, Levels(threads): &Levels) -> Result<Total, Fault> {
        let (operands, pass, step) = (trips.operands(), trips.launch.pass, trips.hybrid.trips);
        // SAFETY: the runs between two barriers do not depend on each other, as the inspection has shown.
        let (bound, recorder) =
            (unsafe { operands.bind(&self.cpu.code, trips.count()) }, self.common.recorder);
        let barrier = Barrier::new(threads.len(), 0, self.cpu.pool.spin());
        let follow = |thread: usize| {
            let _span = recorder.span(step, "levels").item(thread);
            let (mut participant, mut total) = (barrier.participant(thread), Total::new(&bound, pass));
            for runs in &threads[thread] {
                runs.iter().try_for_each(|run| total.run(&bound, run.clone()))?;
                if participant.arrive(&[]).is_none() {
                    break;
                }
            }
            Ok(total)
        };
        Total::joined(&bound, pass, self.cpu.pool.map(threads.len(), threads.len(), follow))
    }
}
