//! Runs the trips of a loop side by side, in the order that the walker has chosen.

mod copies;
mod history;
mod inspection;
mod levels;
mod listing;
mod parts;
mod speculation;
mod total;
mod wavefront;

use std::ops::Range;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::tree::UnitKind;
use spp_placement::kernel::Rewrite;
use spp_placement::ledger::{Activity, Tally};
use spp_placement::loops::{Branch, Hybrid};
use spp_placement::team::Cut;
use spp_placement::walk::{Launch, Order, SharedLoop, Value};

pub(super) use history::History;

use super::cpu::{Batch, cuts};
use super::error::Stop;
use super::executor::{Executor, Values};
use super::memories::Column;
use super::operands::Operands;
use super::partials::Partials;
use total::Total;

/// A loop that is about to run. Its changed columns are its own.
struct Trips<'a> {
    hybrid: &'a Hybrid,
    launch: Launch<'a, Column>,
    /// Of the kernel on the CPU.
    variant: Option<Rewrite>,
}

/// The way that a loop ran, and the results of its pass.
type Ran = Result<(Branch, Vec<Value<Column>>), Stop>;

impl Trips<'_> {
    fn changed(&self, position: usize) -> &Column {
        self.launch.args.column(self.hybrid.columns[position].var)
    }

    fn all_changed(&self) -> impl Iterator<Item = &Column> + Clone {
        (0..self.hybrid.columns.len()).map(|position| self.changed(position))
    }

    fn operands(&self) -> Operands<'_> {
        let mut operands = Operands::new(self.launch.args.step, &self.launch.args);
        operands.variant = self.variant;
        operands
    }

    fn all(&self) -> Range<usize> {
        0..self.count()
    }

    fn count(&self) -> usize {
        self.launch.cut.size()
    }
}

impl Executor<'_> {
    pub(super) fn run_loop(
        &mut self,
        SharedLoop { hybrid, mut launch, order, .. }: SharedLoop<Column>,
    ) -> Values {
        self.cpu.have_code(&[hybrid.trips])?;
        if !hybrid.columns.iter().all(|changed| self.chain.leaves_unique(launch.args.column(changed.var))) {
            self.run_chain()?;
        }
        self.chain.lend(&launch);
        for changed in &hybrid.columns {
            let shared = launch.args.take(changed.var);
            let len = shared.borrow().len;
            launch.args.values[launch.args.step.slot(changed.var)] =
                Value::Column(self.memories.own(shared, len, len, &self.cpu.pool)?);
        }
        self.balance(&launch)?;
        let variant = self.share_of(&launch, (0, &(0..launch.cut.size())), false).variant;
        let is_repeated =
            launch.is_better_repeated(&self.team, |own| own.borrow().distribution.is_everywhere());
        let trips = Trips { hybrid, launch, variant };
        let (branch, totals) = match order {
            Order::Any(_, branch) if trips.launch.chained.is_some() => {
                (branch, self.run_pass(&trips.launch)?)
            }
            Order::Any(_, branch) if is_repeated => {
                (branch, self.on_each_rank(&trips, |this| this.in_blocks(&trips, &trips.all()))?)
            }
            Order::Any(findings, branch) => match self.writes_of_parts(&trips, &findings) {
                Some(writes) => {
                    (branch, self.in_parts(&trips, &writes, |this| this.run_pass(&trips.launch))?)
                }
                None => self.on_own_threads(&trips, branch)?,
            },
            Order::Copies(findings) => self.with_copies(&trips, &findings)?,
            Order::Wavefront { findings, tiling, across_ranks } => {
                self.wavefront(&trips, &findings, tiling, across_ranks)?
            }
            Order::Pivot(row) => self.around_pivot(&trips, row)?,
            Order::Inspected { levels, reused } => self.inspected(&trips, levels, reused)?,
            Order::Speculative => self.speculate(&trips)?,
        };
        self.accounts.took(hybrid.trips, branch);
        for column in trips.all_changed() {
            self.memories.renew(&mut column.borrow_mut());
        }
        Ok(trips.all_changed().cloned().map(Value::Column).chain(totals).collect())
    }

    /// Gives every rank all operands on its host, where alone the changed ones are then valid.
    fn gather_operands(&mut self, trips: &Trips) -> Result<(), Stop> {
        trips
            .launch
            .args
            .values
            .iter()
            .filter_map(Value::column)
            .try_for_each(|column| self.memories.replicate(column))?;
        trips.all_changed().for_each(|column| column.borrow_mut().held.leave_devices());
        Ok(())
    }

    /// Has each rank do all of `work` on whole operands, which gives the partial result of all trips.
    fn on_each_rank(&mut self, trips: &Trips, work: impl FnOnce(&Self) -> Result<Total, Fault>) -> Values {
        self.gather_operands(trips)?;
        let since = Instant::now();
        let total = work(self);
        self.charge_trips(trips, &trips.all(), since);
        Ok(self.results_of(&trips.launch, Vec::new(), Vec::new(), total?.partial()))
    }

    fn in_order(&mut self, trips: &Trips, why: Branch) -> Ran {
        let run = |this: &Self| {
            let operands = trips.operands();
            // SAFETY: one thread runs all trips.
            Total::of(
                &unsafe { operands.bind(&this.cpu.code, trips.count()) },
                trips.launch.pass,
                trips.all(),
            )
        };
        Ok((why, self.on_each_rank(trips, run)?))
    }

    /// Runs rows of trips that are independent, on every rank alike.
    fn on_own_threads(&mut self, trips: &Trips, branch: Branch) -> Ran {
        let is_idle = self.team.threads() == 1 && !self.team.is_one_worker();
        let branch = if is_idle { Branch::OneThread } else { branch };
        Ok((branch, self.on_each_rank(trips, |this| this.in_blocks(trips, &trips.all()))?))
    }

    /// Runs the rows before `row`, that one, and the rest, on every rank alike.
    fn around_pivot(&mut self, trips: &Trips, row: usize) -> Ran {
        let Cut { rows, width, .. } = trips.launch.cut;
        let run = |this: &Self| {
            let operands = trips.operands();
            // SAFETY: it only joins totals.
            let bound = unsafe { operands.bind(&this.cpu.code, trips.count()) };
            let edges = [0, row, row + 1, rows].map(|row| row.min(rows) * width);
            let stages = edges.windows(2).map(|pair| pair[0]..pair[1]).filter(|points| !points.is_empty());
            Total::joined(&bound, trips.launch.pass, stages.map(|points| this.in_blocks(trips, &points)))
        };
        Ok((Branch::Pivot, self.on_each_rank(trips, run)?))
    }

    fn blocks_of(
        &self,
        Trips { launch, .. }: &Trips,
        points: &Range<usize>,
        threads: usize,
    ) -> Vec<Range<usize>> {
        match threads > 1 && (launch.plan.uneven || launch.is_triangular) {
            true => self.cpu.dealt(launch, points, threads, 1),
            false => cuts(points, launch.cut.width, threads, None),
        }
    }

    /// Shares independent rows of trips among the threads.
    fn in_blocks(&self, trips: &Trips, points: &Range<usize>) -> Result<Total, Fault> {
        let (launch, operands) = (&trips.launch, trips.operands());
        // SAFETY: the rows are independent, and each is in one block.
        let (bound, threads) =
            (unsafe { operands.bind(&self.cpu.code, trips.count()) }, launch.threads(&self.team, points));
        let blocks = self.blocks_of(trips, points, threads);
        let (recorder, step, pass) = (self.common.recorder, launch.args.step.id, launch.pass);
        let block = |k: usize| {
            let _span = recorder.span(step, "batch").item(blocks[k].start);
            Total::of(&bound, pass, blocks[k].clone())
        };
        Total::joined(&bound, pass, self.cpu.pool.map(threads, blocks.len(), block))
    }

    /// The results of the pass, from what each rank has made of its own trips since a time.
    fn join_ranks(&mut self, trips: &Trips, own: Result<Total, Fault>, since: Instant) -> Values {
        let points = trips.launch.cut.rank(&self.team, self.comm.rank());
        self.charge_trips(trips, &points, since);
        let batch = |total: Total| Batch { points, partial: total.partial().to_vec(), appended: Vec::new() };
        let partials = own.map(|total| Partials { batches: vec![batch(total)], devices: Vec::new() });
        let (_, prefixes) = self.reduce(&trips.launch, partials)?;
        Ok(self.results_of(&trips.launch, Vec::new(), Vec::new(), prefixes.last().map_or(&[], Vec::as_slice)))
    }

    fn charge_trips(&mut self, trips: &Trips, points: &Range<usize>, since: Instant) {
        let bytes = self.bytes(&trips.launch, (0, points), None);
        let tally = Tally { calls: 1, bytes, seconds: since.elapsed().as_secs_f64(), ..Tally::default() };
        self.accounts.note(Activity::Kernel, UnitKind::Cpu, tally.of_variant(trips.variant));
    }
}
