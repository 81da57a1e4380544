//! The price of the steps that are not passes.

use std::rc::Rc;

use scl_lang::ir::{Op, Var};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::plan::{Step, StepKind};
use spp_placement::ranges::Ranges;
use spp_placement::team::Cut;
use spp_placement::walk::{Args, Value};

use super::kernel::WORD;
use super::pricer::{Pricer, Values, on_host};
use super::residency::Column;
use super::units::Demand;
use crate::Bound;
use crate::sample::{Census, Traffic};

impl<'p> Pricer<'_, 'p> {
    pub fn price_step(&mut self, mut args: Args<Column<'p>>) -> Values<'p> {
        let step = args.step;
        self.hand_over(&args);
        let (census, results) = self.sample(&args, &[]);
        let results: Values =
            step.stmt.results.iter().zip(results).map(|(&var, value)| self.hold(var, value)).collect();
        let made = || results.iter().filter_map(Value::column);
        let whole = |column: &Column| column.borrow().bytes(&column.borrow().all());
        let (mut copied, mut bytes) = (census.copied, 0.0);
        match step.stmt.op {
            Op::Load { column, index } => {
                let index = args.scalar(index).map_or(0, Scalar::to_int);
                self.bring(args.column(column), 0, &Ranges::run(index..index.saturating_add(1)), 1.0);
            }
            Op::Store { column, .. } => {
                made().for_each(|result| copied += self.change(&mut args, column, result))
            }
            Op::Paste(ref paste) => {
                made().for_each(|result| copied += self.change(&mut args, paste.column, result))
            }
            Op::Group { keys, .. } => {
                if !self.group(args.column(keys), made()) {
                    return results;
                }
                bytes = made().map(whole).sum();
            }
            _ => {
                args.values.iter().filter_map(Value::column).for_each(|column| self.replicate(column));
                bytes = args.values.iter().filter_map(Value::column).map(whole).sum();
                made().for_each(on_host);
            }
        }
        // A column that dies with the step is changed in place.
        drop(args);
        self.sequential(step, &census, bytes, copied);
        results
    }

    /// Sends the keys to the ranks of their groups. Gives whether they have yet to be grouped.
    fn group<'c>(&mut self, keys: &Column<'p>, results: impl Iterator<Item = &'c Column<'p>>) -> bool
    where
        'p: 'c,
    {
        for result in results {
            let array = &mut *result.borrow_mut();
            array.copies[0].valid = self.own_block(array.summary.length);
        }
        if std::mem::replace(&mut keys.borrow_mut().derived.grouped, true) {
            return false;
        }
        let own = self.own_block(keys.borrow().summary.length);
        self.bring(keys, 0, &own, f64::INFINITY);
        if self.units.team.ranks > 1 {
            self.exchange(self.units.team.ranks - 1, 2.0 * WORD * own.count() as f64);
        }
        true
    }

    pub fn own_block(&self, length: usize) -> Ranges {
        Cut::of_array(length).rank(&self.units.team, self.rank()).into()
    }

    /// A `Store` or a `Paste` leaves the elements where they are, and copies a column that is shared.
    fn change(&mut self, args: &mut Args<Column<'p>>, column: Var, result: &Column<'p>) -> f64 {
        let old = args.take(column);
        let (was, array) = (old.borrow(), &mut *result.borrow_mut());
        let (all, kept) = (array.all(), was.all());
        let added = all.without(&kept).intersection(&self.own_block(all.count()));
        array.copies = was.copies.clone();
        array.copies.iter_mut().for_each(|copy| copy.valid = copy.valid.intersection(&all));
        array.copies[0].valid = array.copies[0].valid.union(&added);
        if Rc::strong_count(&old) > 1 { all.intersection(&kept).count() as f64 } else { 0.0 }
    }

    /// One thread of each rank does all of a sequential step, but for a `Group`, which all workers share.
    fn sequential(&mut self, step: &Step, census: &Census, bytes: f64, copied: f64) {
        let groups = matches!(step.stmt.op, Op::Group { .. });
        let (threads, ranks) =
            if groups { (self.units.team.threads(), self.units.team.ranks) } else { (1, 1) };
        let operations = census.operations.times(1.0 / ranks as f64);
        let copied = WORD * copied / self.units.team.ranks as f64;
        let mut demand =
            Demand { points: threads, operations, streamed: copied, written: copied, ..Demand::default() };
        let reached = |traffic: &Traffic| WORD * traffic.span.max(traffic.accesses).min(traffic.length);
        let read: f64 =
            census.traffic.values().map(|traffic| demand.read(traffic, 1.0, reached(traffic), WORD)).sum();
        // One worker goes through all of its operands before it comes back to any.
        demand.reread.1 = demand.reread.1.min(read);
        demand.set_working_set(read + 2.0 * copied);
        let (busy, launch) = (self.units.on_cpu(&demand, threads), self.units.launch(1));
        self.spend(if busy.is_memory_bound { Bound::Memory } else { Bound::Arithmetic }, busy.seconds);
        self.spend(Bound::Launches, launch);
        self.admit(census, busy.seconds);
        let fresh = self.grow(0, threads);
        if groups || matches!(step.stmt.op, Op::Sort { .. }) || !matches!(step.kind, StepKind::Builtin) {
            self.note(Activity::Kernel, UnitKind::Cpu, bytes, busy.seconds + launch + fresh);
            self.record(step.id, demand, threads);
        }
    }
}
