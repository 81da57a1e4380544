//! The price of the steps that are not passes.

use std::rc::Rc;

use scl_lang::ir::{Atom, Op, Paste, Var};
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
use crate::operations::Class;
use crate::profile::MICRO;
use crate::sample::{OpCounts, Traffic};

/// The new copies of its keys that a rank makes in a sort across ranks: to send, to receive, to join and to place.
const SORT_COPIES: f64 = 4.0;
/// What it does to find the rank of a key, and to add the key to that rank's message.
const DEALING: [(Class, f64); 3] = [(Class::Scalar, 60.0), (Class::Branch, 0.5), (Class::Append, 2.0)];

/// The words that a pass of a device's radix sort copies for each key, and its simple operations.
const RADIX_PASS: (f64, f64) = (3.0, 24.0);

impl<'p> Pricer<'_, 'p> {
    pub fn price_step(&mut self, mut args: Args<Column<'p>>) -> Values<'p> {
        let step = args.step;
        self.hand_over(&args);
        let (op_counts, results) = self.sample(&args, &[]);
        let results: Values =
            step.stmt.results.iter().zip(results).map(|(&var, value)| self.hold(var, value)).collect();
        let made = || results.iter().filter_map(Value::column);
        let whole = |column: &Column| column.borrow().bytes(&column.borrow().all());
        let (mut copied, mut bytes) = (op_counts.copied, 0.0);
        match step.stmt.op {
            Op::Group { length, .. } | Op::Sort { length, .. }
                if self.units.team.sorts_on_device(sort_length(&args, length)) =>
            {
                self.sort_on_device(&args, sort_length(&args, length));
                made().for_each(|result| self.lay_on_device(result));
                return results;
            }
            Op::Load { column, index } => {
                let index = args.scalar(index).map_or(0, Scalar::to_int);
                let element = Ranges::run(index..index.saturating_add(1));
                self.share(args.column(column), &element);
                self.bring(args.column(column), 0, &element, f64::INFINITY);
            }
            Op::Store { column, index, .. } => {
                let index = args.scalar(index).map_or(0, Scalar::to_int);
                for result in made() {
                    copied += self.change(&mut args, column, result);
                    let (held, element) =
                        (&mut result.borrow_mut().held, Ranges::run(index..index.saturating_add(1)));
                    held.forget(&element);
                    held.add_to_host(&element);
                }
            }
            Op::Paste(ref paste) => made().for_each(|result| copied += self.paste(&mut args, paste, result)),
            Op::Group { keys, .. } => {
                if !self.group(args.column(keys), made()) {
                    return results;
                }
                bytes = 3.0 * WORD * self.own_block(args.column(keys).borrow().summary.length).count() as f64;
            }
            Op::Sort { length, .. } if self.sorts_across_ranks(&args, length) => {
                bytes =
                    args.values.iter().filter_map(Value::column).map(|keys| self.send_to_sort(keys)).sum();
                made().for_each(|result| self.lay_in_blocks(result));
            }
            _ => {
                args.values.iter().filter_map(Value::column).for_each(|column| self.replicate(column));
                bytes = args.values.iter().filter_map(Value::column).map(whole).sum();
                made().for_each(on_host);
            }
        }
        let sharers = self.sharers(&args);
        let bucketed = match step.stmt.op {
            Op::Sort { length, direct, .. } => {
                (sort_length(&args, length) * if direct { 1 } else { 2 }) as f64
            }
            _ => 0.0,
        };
        // A column that dies with the step is changed in place.
        drop(args);
        self.sequential((step, sharers), &op_counts, bytes, [copied, bucketed]);
        results
    }

    fn sort_on_device(&mut self, args: &Args<Column<'p>>, length: usize) {
        let keys = || args.values.iter().filter_map(Value::column);
        let (bits, bytes) = match args.step.stmt.op {
            Op::Group { keys, .. }
                if std::mem::replace(&mut args.column(keys).borrow_mut().derived.grouped, true) =>
            {
                return;
            }
            Op::Group { groups, .. } => ((sort_length(args, groups).max(2) as f64).log2(), 3.0 * WORD),
            // Keys are taken to differ in three quarters of their bits.
            _ => keys()
                .map(|key| key.borrow().width)
                .fold((0.0, 0.0), |(bits, bytes), width| (bits + 6.0 * width, bytes + width)),
        };
        keys().for_each(|key| self.bring(key, 1, &(0..length).into(), f64::INFINITY));
        let seconds = self.radix_sort(length as f64, bits, 1.0);
        self.note(Activity::Kernel, UnitKind::OpenCl, bytes * length as f64, seconds);
    }

    /// Pays for so many `sorts` of `count` keys in all, and gives the seconds of their kernels.
    pub fn radix_sort(&mut self, count: f64, bits: f64, sorts: f64) -> f64 {
        let device = self.units.devices[0];
        let passes = 1.0 + (bits / if device.is_cpu { 8.0 } else { 4.0 }).ceil();
        let mut demand = Demand::copying(RADIX_PASS.0 * WORD * count * passes);
        (demand.points, demand.operations[Class::Scalar]) = (count as usize, RADIX_PASS.1 * count * passes);
        let seconds = self.units.on_device(&demand, device).seconds;
        self.spend(Bound::Memory, seconds);
        self.spend(Bound::Launches, sorts * (3.0 * passes * device.launch_us + device.read_back_us) * MICRO);
        seconds
    }

    /// The one device of the team holds all of `column`.
    pub fn lay_on_device(&mut self, column: &Column<'p>) {
        let array = &mut *column.borrow_mut();
        let len = array.summary.length;
        self.memories.planner.make_room(&mut array.held, len, 1, 0..len);
        array.held.written([0..0, 0..len]);
    }

    /// Sends the keys to the ranks of their groups. Gives whether they have yet to be grouped.
    fn group<'c>(&mut self, keys: &Column<'p>, results: impl Iterator<Item = &'c Column<'p>>) -> bool
    where
        'p: 'c,
    {
        results.for_each(|result| self.lay_in_blocks(result));
        if std::mem::replace(&mut keys.borrow_mut().derived.grouped, true) {
            return false;
        }
        let (own, ranks) = (self.fetch_blocks(keys), self.units.team.ranks);
        if ranks > 1 {
            let bytes = 2.0 * WORD * own.count() as f64;
            self.exchange(ranks - 1, [bytes, bytes * ranks as f64]);
        }
        true
    }

    pub fn own_block(&self, length: usize) -> Ranges {
        Cut::of_array(length).rank(&self.units.team, self.rank()).into()
    }

    /// Each rank's host holds its own block of `column`.
    pub fn lay_in_blocks(&mut self, column: &Column<'p>) {
        let array = &mut *column.borrow_mut();
        array.distribution =
            self.memories.distributions.of_cut(&self.units.team, &Cut::of_array(array.summary.length));
        array.held.on_host = self.own_block(array.summary.length);
    }

    /// Brings each rank its block of `column`, and gives that of the followed one.
    fn fetch_blocks(&mut self, column: &Column<'p>) -> Ranges {
        let (len, team) = (column.borrow().summary.length, self.units.team.clone());
        self.fetch(column, |rank| Cut::of_array(len).rank(&team, rank).into(), f64::INFINITY);
        self.own_block(len)
    }

    /// The elements stay where they are. Gives how many are copied, as they are if the column is shared.
    fn change(&mut self, args: &mut Args<Column<'p>>, column: Var, result: &Column<'p>) -> f64 {
        let old = args.take(column);
        let (was, array) = (old.borrow(), &mut *result.borrow_mut());
        let (all, kept) = (array.all(), was.all());
        array.inherit(&was);
        array.held.forget(&kept.without(&all));
        if Rc::strong_count(&old) > 1 { all.intersection(&kept).count() as f64 } else { 0.0 }
    }

    fn paste(&mut self, args: &mut Args<Column<'p>>, paste: &Paste, result: &Column<'p>) -> f64 {
        let (source, len) = (args.column(paste.source).clone(), result.borrow().summary.length);
        let [at, from, count] = [paste.at, paste.from, paste.count]
            .map(|atom| args.scalar(atom).map(|n| n.to_int().max(0) as usize));
        let count = count.unwrap_or(source.borrow().summary.length).min(len);
        let (at, from) =
            (at.unwrap_or(len).min(len - count), from.unwrap_or(0).min(source.borrow().summary.length));
        let copied = self.change(args, paste.column, result);
        let (source, array, elements) =
            (source.borrow(), &mut *result.borrow_mut(), from..from.saturating_add(count));
        array.distribution =
            Rc::new(array.distribution.pasted(len, (&source.distribution, elements.clone()), at));
        array.held.paste((&source.held, elements), at);
        for unit in 1..=array.held.devices.len() {
            let valid = array.held.valid(unit).span();
            self.memories.planner.make_room(&mut array.held, len, unit, valid);
        }
        copied
    }

    fn sorts_across_ranks(&self, args: &Args<Column<'p>>, length: Atom) -> bool {
        self.units.team.sorts_across_ranks(sort_length(args, length))
    }

    /// Sends a rank's block of `keys` to the ranks that sort them, and gives its bytes.
    fn send_to_sort(&mut self, keys: &Column<'p>) -> f64 {
        let (own, ranks) = (self.fetch_blocks(keys), self.units.team.ranks);
        let bytes = keys.borrow().bytes(&own);
        self.exchange(ranks - 1, [bytes * (ranks - 1) as f64 / ranks as f64, bytes * ranks as f64]);
        let mut dealing = Demand::copying(SORT_COPIES * bytes);
        for (class, each) in DEALING {
            dealing.operations[class] = each * own.count() as f64;
        }
        self.spend(Bound::Memory, self.units.on_cpu(&dealing, 1).seconds + self.units.fresh(0, bytes, 1));
        bytes
    }

    /// The threads and the ranks that share a step. Mostly one thread of each rank does all of it.
    fn sharers(&self, args: &Args<Column<'p>>) -> (usize, usize) {
        let team = &self.units.team;
        match args.step.stmt.op {
            Op::Group { .. } => (team.threads(), team.ranks),
            Op::Sort { length, .. } => {
                let ranks = if self.sorts_across_ranks(args, length) { team.ranks } else { 1 };
                (team.threads_to_sort(sort_length(args, length) / ranks), ranks)
            }
            _ => (1, 1),
        }
    }

    fn sequential(
        &mut self,
        (step, (threads, ranks)): (&Step, (usize, usize)),
        op_counts: &OpCounts,
        bytes: f64,
        [copied, bucketed]: [f64; 2],
    ) {
        let operations = op_counts.operations.times(1.0 / ranks as f64);
        let copied = WORD * copied / self.units.team.ranks as f64;
        let mut demand =
            Demand { points: threads, operations, streamed: copied, written: copied, ..Demand::default() };
        demand.bucketed = bucketed / ranks as f64;
        let reached = |traffic: &Traffic| WORD * traffic.span.max(traffic.accesses).min(traffic.length);
        let read: f64 =
            op_counts.traffic.values().map(|traffic| demand.read(traffic, 1.0, reached(traffic), WORD)).sum();
        // One worker goes through all of its operands before it comes back to any.
        demand.reread.1 = demand.reread.1.min(read);
        demand.set_working_set(read + 2.0 * copied);
        let (busy, launch) = (self.units.on_cpu(&demand, threads), self.units.launch(1));
        self.spend(if busy.is_memory_bound { Bound::Memory } else { Bound::Arithmetic }, busy.seconds);
        self.spend(Bound::Launches, launch);
        self.admit_guesses(op_counts);
        let fresh = self.grow(0, threads);
        if matches!(step.stmt.op, Op::Group { .. } | Op::Sort { .. })
            || !matches!(step.kind, StepKind::Builtin)
        {
            let paging = self.page_in(bytes, threads);
            self.note(Activity::Kernel, UnitKind::Cpu, bytes, busy.seconds + launch + fresh + paging);
            self.note_variant(UnitKind::Cpu, self.plan.sequential_variant(step));
            self.record(step.id, demand, threads);
        }
    }
}

fn sort_length(args: &Args<Column>, length: Atom) -> usize {
    args.scalar(length).map_or(0, |length| length.to_int().max(0) as usize)
}
