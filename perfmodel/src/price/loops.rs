//! The price of a loop whose trips run side by side, and of a `propagate`.

use scl_lang::ir::Var;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::{Activity, Entry};
use spp_placement::plan::StepId;
use spp_placement::walk::{Order, Propagation, SharedLoop, Value};

use super::kernel::{Demand, WORD};
use super::pricer::{Pricer, Values};
use super::residency::Column;
use crate::Bound;
use crate::operations::Class;
use crate::sample::Summary;

/// The factor by which the time of a `propagate` may be off.
const PROPAGATION_ERROR: f64 = 3.0;

/// What a vertex takes beside its edges: to be queued, to have the offers of several workers accepted, and to have those
/// of other ranks sent and taken in.
const QUEUEING: [(Class, f64); 2] = [(Class::Branch, 1.2), (Class::Scalar, 15.0)];
const ACCEPTING: [(Class, f64); 2] = [(Class::Branch, 0.5), (Class::Append, 3.0)];
const OFFERING: [(Class, f64); 2] = [(Class::Branch, 1.0), (Class::Scalar, 120.0)];
/// What it takes to tell the other ranks of one element that an inspected loop has written.
const TELLING: [(Class, f64); 2] = [(Class::Append, 4.0), (Class::Scalar, 120.0)];

const INSPECTION: &str = "an inspection is taken to find room for the trips of this loop to run side by side";
const SPECULATION: &str = "the speculation on this loop is taken to succeed";
const ONE_VISIT: &str =
    "this `propagate` is taken to reach every vertex once, in levels that are wide enough to share";

impl<'p> Pricer<'_, 'p> {
    /// The trips are priced as a pass, and what their order adds as a share of that.
    pub fn price_loop(
        &mut self,
        SharedLoop { hybrid, launch, order, overhead }: SharedLoop<Column<'p>>,
    ) -> Values<'p> {
        let (site, ranks) = (launch.args.step.site(), self.units.team.ranks as f64);
        let changed: Vec<_> = hybrid
            .columns
            .iter()
            .map(|column| (column.var, launch.args.column(column.var).clone()))
            .collect();
        let (assumption, on_each_rank) = match order {
            Order::Any(..) | Order::Copies(_) => (None, false),
            Order::Wavefront { across_ranks, .. } => (None, !across_ranks),
            Order::Inspected { levels, reused } => (Some(INSPECTION), levels && reused),
            Order::Speculative => (Some(SPECULATION), true),
        };
        assumption.into_iter().for_each(|text| self.assume(site, text.into()));
        let (trips, is_inspected) = (launch.cut.size(), matches!(order, Order::Inspected { .. }));
        let (step, threads) = (launch.args.step.id, launch.threads(&self.units.team, &(0..trips)));
        let (totals, seconds) = self.timing(|this| this.price_pass(launch));
        let extra = seconds * ((1.0 + overhead) * if on_each_rank { ranks } else { 1.0 } - 1.0);
        self.spend(Bound::Arithmetic, extra);
        self.prolong(extra);
        if matches!(order, Order::Inspected { .. } | Order::Speculative) {
            changed.iter().for_each(|(var, column)| self.contend(step, (*var, column), trips, threads));
        }
        if is_inspected && ranks > 1.0 {
            self.hand_to_ranks(trips * changed.len(), &TELLING);
        }
        self.doubt(assumption.map_or(0.0, |_| seconds * (self.units.team.workers() as f64).ln()));
        let renewed = |(var, old): (_, Column<'p>)| {
            let new = self.hold(var, Summary::unknown(old.borrow().summary.length));
            new.column().into_iter().for_each(|new| new.borrow_mut().copies = old.borrow().copies.clone());
            new
        };
        changed.into_iter().map(renewed).chain(totals).collect()
    }

    pub fn price_propagation(
        &mut self,
        Propagation { args, every_vertex, .. }: Propagation<Column<'p>>,
    ) -> Values<'p> {
        let (step, vertices) = (args.step, every_vertex.cut.size());
        self.assume(step.site(), ONE_VISIT.into());
        let (ranks, is_shared) =
            (self.units.team.ranks, self.units.team.threads() > 1 || self.units.team.has_device());
        let price = |this: &mut Self| {
            this.price_pass(every_vertex);
            this.on_one_thread(vertices / ranks, &QUEUEING);
            this.on_one_thread(if is_shared { vertices / ranks } else { 0 }, &ACCEPTING);
            this.hand_to_ranks(if ranks > 1 { vertices } else { 0 }, &OFFERING);
        };
        let seconds = self.timing(price).1;
        self.doubt(seconds * PROPAGATION_ERROR.ln());
        self.current = Some(step.id);
        self.note(Activity::Kernel, UnitKind::Cpu, 0.0, seconds);
        let results: Values =
            step.stmt.results.iter().map(|&var| self.hold(var, Summary::unknown(vertices))).collect();
        for column in results.iter().filter_map(Value::column) {
            column.borrow_mut().copies[0].valid = self.own_block(vertices);
        }
        results
    }

    /// Threads that write all over a column take its lines from each other's caches, as far as those hold it.
    fn contend(&mut self, step: StepId, (var, column): (Var, &Column<'p>), trips: usize, threads: usize) {
        let Some(traffic) = self.censuses.get(&step).and_then(|census| census.traffic.get(&var)) else {
            return;
        };
        let jumps = (traffic.accesses * traffic.scattered).min(1.0) * (trips / self.units.team.ranks) as f64;
        let seconds = self.units.profile.cpu.contention(jumps, traffic.span * column.borrow().width, threads);
        self.spend(Bound::Memory, seconds);
        self.prolong(seconds);
    }

    /// Every rank deals with so many elements, which travel with their indices.
    fn hand_to_ranks(&mut self, count: usize, each: &[(Class, f64)]) {
        if count > 0 {
            let ranks = self.units.team.ranks;
            self.on_one_thread(count, each);
            self.exchange(ranks - 1, 2.0 * WORD * (count - count / ranks) as f64);
        }
    }

    fn on_one_thread(&mut self, count: usize, each: &[(Class, f64)]) {
        let mut demand = Demand { points: 1, ..Demand::default() };
        each.iter().for_each(|&(class, each)| demand.operations[class] = each * count as f64);
        self.spend(Bound::Arithmetic, self.units.on_cpu(&demand, 1).seconds);
    }

    /// Adds to the time of the kernel that the current step has called.
    fn prolong(&mut self, seconds: f64) {
        if let Some(step) = self.current.filter(|_| !self.preparing) {
            let entry = Entry { step, activity: Activity::Kernel, unit: UnitKind::Cpu };
            self.account.note(entry, [0.0, 0.0, seconds * self.weight]);
        }
    }

    /// What `price` gives, and the time of one of the steps that it prices.
    fn timing<T>(&mut self, price: impl FnOnce(&mut Self) -> T) -> (T, f64) {
        let before = self.account.phases.total();
        let result = price(self);
        (result, (self.account.phases.total() - before) / self.weight.max(f64::MIN_POSITIVE))
    }
}
