//! The price of a loop whose trips run side by side, and of a `propagate`.

use std::rc::Rc;

use scl_lang::ir::Var;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::loops::{Changed, Tiling};
use spp_placement::plan::StepId;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Writes;
use spp_placement::team::{Cut, Eligible};
use spp_placement::walk::{Order, Propagation, SharedLoop, Value};

use super::kernel::{Demand, WORD};
use super::pricer::{Pricer, Values, on_host};
use super::residency::{Column, Derived};
use crate::operations::Class;
use crate::profile::MICRO;
use crate::sample::{OpCounts, Summary};
use crate::{Bound, StepPrice};

/// What a vertex takes beside its edges: to be queued, to have the offers of several workers accepted, and to have those
/// of other ranks sent and taken in.
const QUEUEING: [(Class, f64); 2] = [(Class::Branch, 1.2), (Class::Scalar, 15.0)];
const ACCEPTING: [(Class, f64); 2] = [(Class::Branch, 2.0), (Class::Append, 6.0)];
const OFFERING: [(Class, f64); 2] = [(Class::Branch, 3.0), (Class::Scalar, 300.0)];
/// What it takes to tell the other ranks of one element that an inspected loop has written.
const TELLING: [(Class, f64); 2] = [(Class::Apart, 2.0), (Class::Scalar, 16.0)];
/// The same to start on one row of a tile, whose end is seldom foreseen.
const TILE_ROW: [(Class, f64); 2] = [(Class::Branch, 1.0), (Class::Scalar, 200.0)];
/// The collectives with which ranks end a level, and the transfers that a device needs for one.
const MEETINGS: f64 = 2.0;
const LEVEL_TRANSFERS: usize = 5;
/// The most levels that are taken to be wide enough for a device.
const WIDE_LEVELS: f64 = 4.0;

const INSPECTION: &str = "an inspection is taken to find room for the trips of this loop to run side by side";
const SPECULATION: &str = "the speculation on this loop is taken to succeed";
const ONE_VISIT: &str =
    "this `propagate` is taken to reach every vertex once, in levels that are wide enough to share";

impl<'p> Pricer<'_, 'p> {
    /// The trips are priced as a pass, and what their order adds as a share of that.
    pub fn price_loop(
        &mut self,
        SharedLoop { hybrid, mut launch, order, overhead }: SharedLoop<Column<'p>>,
    ) -> Values<'p> {
        let (step, site, cut, team) =
            (launch.args.step.id, launch.args.step.site(), launch.cut, self.units.team.clone());
        let own_copy = |own: &Changed| {
            let (old, slot) = (launch.args.take(own.var), launch.args.step.slot(own.var));
            let new =
                self.memories.column(old.borrow().summary.clone(), old.borrow().width as usize, Some(step));
            new.borrow_mut().inherit(&old.borrow());
            launch.args.values[slot] = Value::Column(new.clone());
            new
        };
        let changed: Vec<_> = hybrid.columns.iter().map(own_copy).collect();
        let lengths = changed.iter().map(|column| column.borrow().summary.length);
        let is_repeated = launch.is_better_repeated(&team, |own| own.borrow().distribution.is_everywhere());
        let (writes, assumption) = match &order {
            Order::Any(..) if is_repeated => (None, None),
            Order::Any(findings, _)
            | Order::Copies(findings)
            | Order::Wavefront { findings, across_ranks: true, .. } => {
                (Writes::of(findings, (&cut, &team, self.watched()), lengths), None)
            }
            Order::Wavefront { .. } | Order::Pivot(_) => (None, None),
            Order::Inspected { .. } => (None, Some(INSPECTION)),
            Order::Speculative => (None, Some(SPECULATION)),
        };
        let is_told = matches!(order, Order::Inspected { levels, reused } if !(levels && reused));
        let threads = launch.threads(&team, &(0..cut.size()));
        let combined = hybrid.columns.iter().zip(&changed).filter(|(own, _)| own.combined.is_some());
        let combined: Vec<_> =
            combined.filter(|_| matches!(order, Order::Copies(_))).map(|(_, column)| column).collect();

        self.current = Some(step);
        assumption.into_iter().for_each(|text| self.admit(site, text));
        for column in &combined {
            if cut.eligible == Eligible::Only(UnitKind::OpenCl) {
                let all = column.borrow().all();
                self.bring(column, 1, &all, f64::INFINITY);
                column.borrow_mut().held.written([Ranges::default(), all]);
                self.spend(Bound::Launches, 2.0 * self.units.devices[0].launch_us * MICRO);
            } else {
                self.gather_operand(column, true);
            }
        }
        match &writes {
            Some(writes) => changed.iter().zip(writes).for_each(|own| self.supply_stretches(own, &cut)),
            None => launch.args.values.iter().filter_map(Value::column).for_each(|column| {
                self.gather_operand(column, changed.iter().any(|own| Rc::ptr_eq(own, column)))
            }),
        }
        let replicas = self.replicas;
        if writes.is_none() && !is_told {
            self.replicate_work();
        }
        let (totals, seconds) = self.timing(|this| this.price_pass(launch));
        if let Order::Wavefront { tiling, .. } = order {
            self.pay_for_tiles(tiling, cut.rows, changed.iter().map(|column| column.borrow().width).sum());
        }
        (self.units.team, self.replicas) = (team, replicas);

        self.spend(Bound::Arithmetic, seconds * overhead);
        self.prolong(seconds * overhead);
        for (own, column) in hybrid.columns.iter().zip(&changed).filter(|_| assumption.is_some()) {
            self.contend(step, (own.var, column), cut.size(), threads);
        }
        if self.units.team.ranks > 1 {
            let written = |(own, column): (&Changed, &Column)| {
                let traffic = self.counted.get(&step).and_then(|op_counts| op_counts.traffic.get(&own.var));
                let each = traffic.map_or(1.0, |traffic| traffic.accesses.max(1.0));
                column.borrow().summary.length.min((each * cut.size() as f64) as usize)
            };
            let told = hybrid.columns.iter().zip(&changed).filter(|_| is_told).map(written).sum();
            self.hand_to_ranks(told, &TELLING, 1.0);
            for column in combined {
                let bytes = WORD * column.borrow().summary.length as f64;
                let seconds = self.units.gathering(bytes);
                self.spend(Bound::Messages, seconds);
                self.note(Activity::Collective, UnitKind::Cpu, bytes, seconds);
            }
        }
        for (position, column) in changed.iter().enumerate() {
            let array = &mut *column.borrow_mut();
            array.derived = Derived::default();
            Summary::unknown(array.summary.length)
                .column()
                .inspect(|&summary| array.summary = summary.clone());
            if let Some(writes) = writes.as_ref().filter(|_| !self.units.team.is_one_memory()) {
                array.distribution =
                    Rc::new(writes[position].made((self.position(), &mut array.held), &array.distribution));
            }
        }
        changed.into_iter().map(Value::Column).chain(totals).collect()
    }

    /// Each rank does all of what follows, on its threads.
    fn replicate_work(&mut self) {
        let team = &mut self.units.team;
        self.replicas *= team.ranks;
        *team = team.of_ranks(0..1).of_threads(0..team.threads(), false);
    }

    /// Gives every rank a column on its host, where alone it is then valid if it `changes`.
    fn gather_operand(&mut self, column: &Column<'p>, changes: bool) {
        self.replicate(column);
        if changes {
            column.borrow_mut().held.leave_devices();
        }
    }

    /// Gives each part the old contents of what it writes.
    fn supply_stretches(&mut self, (column, writes): (&Column<'p>, &Writes), cut: &Cut) {
        let (team, needs) =
            (&self.units.team, (0..self.watched().len()).map(|k| Ranges::union_of(writes.of_rank(k))));
        let parts: Vec<_> = (0..team.units.len()).map(|unit| cut.part(team, self.rank(), unit)).collect();
        self.receive(column, &needs.collect::<Vec<_>>(), f64::INFINITY);
        self.bring_to_parts(column, &parts, writes.of_rank(self.position()));
    }

    pub fn price_propagation(&mut self, propagation: Propagation<Column<'p>>) -> Values<'p> {
        let held = |own: &Column| {
            Some(own.borrow()).filter(|own| own.distribution.is_everywhere()).map(|own| own.summary.length)
        };
        let (team, replicas) = (self.units.team.clone(), self.replicas);
        let is_replicated = propagation.is_replicated(&team, held);
        let Propagation { args, every_vertex, .. } = propagation;
        if is_replicated {
            self.replicate_work();
        }
        let (step, vertices) = (args.step, every_vertex.cut.size());
        let (ranks, is_shared) =
            (self.units.team.ranks, self.units.team.threads() > 1 || self.units.team.has_device());
        let pass = every_vertex.args.step.id;
        let is_resident = self.units.team.propagates_on_device(every_vertex.cut.eligible);
        let price = |this: &mut Self| {
            this.price_pass(every_vertex);
            this.admit(step.site(), ONE_VISIT);
            if is_resident {
                return this.pay_for_resident_levels(pass, vertices as f64);
            }
            this.pay_for_levels(pass, vertices);
            this.on_one_thread(vertices / ranks, &QUEUEING);
            this.on_one_thread(if is_shared { vertices / ranks } else { 0 }, &ACCEPTING);
            this.hand_to_ranks(if ranks > 1 { vertices } else { 0 }, &OFFERING, 2.0);
        };
        let seconds = self.timing(price).1;
        // A run times the whole of it as one step.
        if let Some(price) = self.account.steps.remove(&pass) {
            let own = self.account.steps.entry(step.id).or_default();
            *own = StepPrice { seconds: [0, 1].map(|k| own.seconds[k] + price.seconds[k]), ..price };
        }
        self.current = Some(step.id);
        self.note(Activity::Kernel, if is_resident { UnitKind::OpenCl } else { UnitKind::Cpu }, 0.0, seconds);
        let results: Values =
            step.stmt.results.iter().map(|&var| self.hold(var, Summary::unknown(vertices))).collect();
        (self.units.team, self.replicas) = (team, replicas);
        for column in results.iter().filter_map(Value::column) {
            match () {
                () if is_resident => self.lay_on_device(column),
                () if is_replicated => on_host(column),
                () => self.lay_in_blocks(column),
            }
        }
        results
    }

    /// A device sorts an offer for each vertex, and at each level makes five more launches and is waited for three times.
    fn pay_for_resident_levels(&mut self, step: StepId, vertices: f64) {
        let levels = self.counted.get(&step).map_or(1.0, |op_counts| levels(op_counts, vertices));
        let device = self.units.devices[0];
        self.radix_sort(vertices, vertices.max(2.0).log2(), levels);
        self.spend(Bound::Launches, levels * (5.0 * device.launch_us + 3.0 * device.read_back_us) * MICRO);
    }

    /// A wavefront calls its kernel for each row of each tile, and sends an edge on after each stage.
    fn pay_for_tiles(&mut self, tiling: Tiling, rows: usize, width: f64) {
        let (ranks, threads, end) = (self.units.team.ranks, self.units.team.threads(), tiling.end(rows));
        let stage = if ranks > 1 { tiling.stage(ranks) } else { end };
        let calls = rows * tiling.width.div_ceil(tiling.tile(stage, threads)) / (ranks * threads);
        self.on_one_thread(calls, &TILE_ROW);
        if ranks > 1 {
            let stages = end.div_ceil(stage) as f64;
            let seconds =
                self.units.exchange(1, WORD * (stage * tiling.wave.depth) as f64) + self.units.launch(1);
            self.spend(Bound::Messages, stages * seconds);
            let bytes = width * (tiling.width * tiling.wave.depth * (ranks - 1)) as f64;
            self.note_calls(Activity::Exchange, UnitKind::Cpu, [stages, bytes, stages * seconds]);
        }
    }

    /// At each level ranks meet, and a device is sent the values and the frontier and gives back its offers.
    fn pay_for_levels(&mut self, step: StepId, vertices: usize) {
        let levels = self.counted.get(&step).map_or(1.0, |op_counts| levels(op_counts, vertices as f64));
        if self.units.team.ranks > 1 {
            self.spend(Bound::Messages, levels * MEETINGS * self.units.collective());
        }
        // Only the wide levels go to a device.
        let wide = levels.min(WIDE_LEVELS);
        for unit in 1..=self.units.devices.len() {
            let device = self.units.devices[unit - 1];
            let moving = self.units.transfer(unit, LEVEL_TRANSFERS, WORD * vertices as f64);
            self.spend(Bound::Transfers, wide * moving);
            self.spend(Bound::Launches, wide * (2.0 * device.launch_us + device.read_back_us) * MICRO);
        }
    }

    /// Threads that write all over a column take its lines from each other's caches, as far as those hold it.
    fn contend(&mut self, step: StepId, (var, column): (Var, &Column<'p>), trips: usize, threads: usize) {
        let Some(traffic) = self.counted.get(&step).and_then(|op_counts| op_counts.traffic.get(&var)) else {
            return;
        };
        let jumps = (traffic.accesses * traffic.scattered).min(1.0) * (trips / self.units.team.ranks) as f64;
        let seconds = self.units.profile.cpu.contention(jumps, traffic.span * column.borrow().width, threads);
        self.spend(Bound::Memory, seconds);
        self.prolong(seconds);
    }

    /// Every rank deals with so many elements, each of which travels as so many `words`.
    fn hand_to_ranks(&mut self, count: usize, each: &[(Class, f64)], words: f64) {
        if count > 0 {
            let ranks = self.units.team.ranks;
            self.on_one_thread(count, each);
            let bytes = words * WORD * (count - count / ranks) as f64;
            self.exchange(ranks - 1, [bytes, bytes * ranks as f64]);
        }
    }

    fn on_one_thread(&mut self, count: usize, each: &[(Class, f64)]) {
        let mut demand = Demand { points: 1, ..Demand::default() };
        each.iter().for_each(|&(class, each)| demand.operations[class] = each * count as f64);
        self.spend(Bound::Arithmetic, self.units.on_cpu(&demand, 1).seconds);
    }

    /// Adds to the time of the kernel that the current step has called.
    fn prolong(&mut self, seconds: f64) {
        if seconds > 0.0 {
            self.note_calls(Activity::Kernel, UnitKind::Cpu, [0.0, 0.0, seconds]);
        }
    }

    /// What `price` gives, and the time of one of the steps that it prices.
    fn timing<T>(&mut self, price: impl FnOnce(&mut Self) -> T) -> (T, f64) {
        let before = self.account.phases.total();
        let result = price(self);
        (result, (self.account.phases.total() - before) / self.weight.max(f64::MIN_POSITIVE))
    }
}

/// The frontier grows by the degree until it fills the stretch that edges reach over, and then moves by half of that.
fn levels(op_counts: &OpCounts, vertices: f64) -> f64 {
    let of_edges = op_counts.traffic.values().max_by(|a, b| a.span.total_cmp(&b.span));
    let (degree, reach) = of_edges.map_or((2.0, vertices), |traffic| (traffic.accesses, traffic.span));
    let reach = reach.clamp(2.0, vertices.max(2.0));
    reach.ln() / degree.max(2.0).ln() + 2.0 * vertices / reach
}
