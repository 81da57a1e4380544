//! The price of a pass: moving what it reads, the work of each part, and bringing the partial results together.

use std::ops::Range;
use std::rc::Rc;

use scl_lang::ir::{SinkKind, Var};
use scl_lang::tree::UnitKind;
use spp_placement::access::Rows;
use spp_placement::kernel::GROUP;
use spp_placement::ledger::Activity;
use spp_placement::partials::partial_words;
use spp_placement::team::Cut;
use spp_placement::walk::{Launch, Value};

use super::demand::{Part, Priced, Writing, index_bytes, shares_values};
use super::pricer::{Pricer, Values, sampled};
use super::residency::{Column, Derived};
use super::shares::{Share, later_stages};
use super::units::{Demand, KernelTime};
use crate::Bound;
use crate::operations::Class;
use crate::profile::MICRO;
use crate::sample::Sampled;

/// The simple operations that storing one entry of a row in SELL form takes.
const SLICING: f64 = 40.0;
/// The same for calling a kernel on one more run of points.
const RUN: f64 = 200.0;

impl<'p> Pricer<'_, 'p> {
    pub fn price_pass(&mut self, launch: Launch<Column<'p>>) -> Values<'p> {
        let shape = launch.shape();
        self.largest_pass = self.largest_pass.max(shape[0]);
        let (op_counts, results) = self.sample(&launch.args, &shape);
        let team = &self.units.team;
        let share = Share::of(&launch, team, self.rank());
        let waiting = if team.is_one_memory() { 0.0 } else { self.supply(&launch, &op_counts) };
        let (results, written) = self.outputs(&launch, results, &share);
        let last = self.counted.insert(launch.args.step.id, op_counts.clone());
        let is_repeated = last.is_some_and(|last| Rc::ptr_eq(&last, &op_counts));
        let pass = Priced { launch: &launch, op_counts: &op_counts, written, is_repeated };
        // With fewer rows than ranks, the followed one may wait for another.
        let is_idle = |share: &Share| share.parts.iter().all(Range::is_empty);
        let team = &self.units.team;
        let others = [0, team.ranks - 1].into_iter().filter(|_| is_idle(&share));
        let share =
            others.map(|rank| Share::of(&launch, team, rank)).find(|own| !is_idle(own)).unwrap_or(share);
        let mut busy = Vec::new();
        for (unit, part) in share.parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            busy.push(self.part(&pass, (unit, part), share.points(unit).runs().len() - 1));
        }
        let seconds = self.units.side_by_side(&busy);
        let slowest = busy.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds));
        self.spend(
            if slowest.is_some_and(|part| part.is_memory_bound) { Bound::Memory } else { Bound::Arithmetic },
            seconds,
        );
        self.spend(Bound::Launches, self.units.jostling(busy.len()));
        self.spend(Bound::Messages, self.units.straggling(seconds));
        self.hide(waiting.min(seconds));
        self.admit_guesses(&op_counts);
        if self.units.team.ranks > 1 && launch.has_partial() {
            let bytes = 8.0 * partial_words(launch.pass) as f64;
            let seconds =
                if launch.pass.needs_carry() { self.units.gathering(bytes) } else { self.units.collective() };
            self.spend(Bound::Messages, seconds);
            self.note(Activity::Collective, UnitKind::Cpu, bytes, seconds);
        }
        results
    }

    /// Places each column that the pass gives with the parts that write it.
    fn outputs(
        &mut self,
        launch: &Launch<Column<'p>>,
        results: Vec<Sampled<'p>>,
        share: &Share,
    ) -> (Values<'p>, Vec<(Column<'p>, Writing)>) {
        let sinks = launch.pass.sinks_with(&launch.args.step.stmt.results);
        let vars = sinks.flat_map(|(sink, vars)| vars.iter().map(move |&var| (&sink.kind, var)));
        let (mut values, mut written) = (Vec::new(), Vec::new());
        for ((kind, var), result) in vars.zip(results) {
            let (value, writing) = match (reusable(launch, var), result) {
                (Some(column), Value::Column(summary)) => {
                    let array = &mut *column.borrow_mut();
                    (array.summary, array.origin) = (summary, self.current);
                    (array.is_input, array.derived) = (false, Derived::default());
                    (Value::Column(column.clone()), Writing::InPlace)
                }
                (_, result) => {
                    let writing = match kind {
                        SinkKind::Scan(_) => Writing::Scanned,
                        SinkKind::Append(_) => Writing::Appended,
                        _ => Writing::Elsewhere,
                    };
                    (self.hold(var, result), writing)
                }
            };
            if let Some(column) = value.column() {
                let array = &mut *column.borrow_mut();
                let (len, team, distributions) =
                    (array.summary.length, &self.units.team, &mut self.memories.distributions);
                let scale = len as f64 / launch.cut.size().max(1) as f64;
                let place = |point: usize| match writing {
                    Writing::Scanned => point + 1,
                    _ => (point as f64 * scale).round() as usize,
                };
                array.distribution = match writing {
                    Writing::Scanned => Rc::new(distributions.of_pass(team, launch).shifted(1)),
                    Writing::Appended => distributions.of_cut(team, &Cut::of_array(len)),
                    _ => distributions.of_pass(team, launch),
                };
                let parts = share.parts.iter().map(|part| place(part.start)..place(part.end));
                for (unit, part) in parts.clone().enumerate() {
                    self.memories.planner.make_room(&mut array.held, len, unit, part);
                }
                array.held.written(parts);
                array.held.written(share.spread.iter().flatten().cloned());
                array.held.add_to_host(&(0..matches!(writing, Writing::Scanned).into()).into());
                array.derived.neighbours = share.neighbours;
                written.push((column.clone(), writing));
            }
            values.push(value);
        }
        (values, written)
    }

    /// Pays for launching one part, and gives the time of its work. A layout may break it into so many further `runs`.
    fn part(
        &mut self,
        pass: &Priced<'_, 'p>,
        (unit, part): (usize, &Range<usize>),
        runs: usize,
    ) -> KernelTime {
        let launch = pass.launch;
        let threads = launch
            .persistent
            .unwrap_or_else(|| launch.threads(&self.units.team, part))
            .min(part.len() / launch.cut.width)
            .max(1);
        let (step, target) = (&self.plan.steps[launch.args.step.id.0], self.units.target(unit));
        let kernel = self.plan.kernel(step.id, target);
        let rows = step.sell_rows().filter(|_| !kernel.sell.is_empty() && launch.spread.is_none());
        let rows = rows.filter(|rows| self.slices(pass, rows, (unit, part), threads));
        let threads = if unit == 0 { threads } else { 1 };
        let device = unit.checked_sub(1).map(|device| self.units.devices[device]);
        let sizes = [part.len() / threads, device.map_or(1, |device| device.lanes)];
        let variant = launch.variant(&kernel, sizes, rows.is_some());
        let values: Vec<_> = launch.args.values.iter().map(sampled).collect();
        let op_counts = &self.sampler.op_counts(step, &values, &launch.shape(), (target, variant));
        let mut demand = self.demand(pass, &Part { unit, points: part, threads, rows, op_counts });
        demand.operations[Class::Scalar] += RUN * runs as f64;
        if let Some(groups) = kernel.groups_of(variant) {
            demand.points = demand.points.max(part.len().div_ceil(groups.points) * GROUP as usize);
        }
        let fresh = self.grow(unit, threads);
        // What is done in pieces is finished in a second launch, once the pieces before each are known.
        let in_pieces = (unit > 0 || threads > 1) && launch.pass.needs_carry();
        let launches = if in_pieces { 2.0 } else { 1.0 };
        let (kind, overhead) = match (device, launch.tiles) {
            // The threads are started for their trapezoids, and again for the inverted ones between those.
            (None, Some(tiles)) => {
                (UnitKind::Cpu, 2.0 * self.units.launch(threads) / (later_stages(tiles) + 1.0))
            }
            (None, None) if demand.is_persistent => (UnitKind::Cpu, launches * self.units.meeting(threads)),
            (None, None) => (UnitKind::Cpu, launches * self.units.launch(threads)),
            (Some(device), _) => {
                // A device counts first, which takes no branch, and does it all again to store.
                demand.operations = demand.operations.times(launches);
                demand.operations[Class::Branch] /= launches;
                demand.streamed *= launches;
                let waits = match (launch.has_partial(), demand.is_persistent) {
                    (false, _) => 0.0,
                    // The host sends each piece what the pieces before it came to.
                    (true, false) if in_pieces => 2.0 * (device.read_back_us + device.link.latency_us),
                    (true, false) => device.read_back_us,
                    (true, true) => device.queued_us,
                };
                (UnitKind::OpenCl, ((launches + runs as f64) * device.launch_us + waits) * MICRO)
            }
        };
        let busy = match (device, launch.tiles) {
            (None, Some(tiles)) => self.units.in_tiles(&demand, threads, part, (tiles, self.later_trips())),
            (None, None) => match launch.chained {
                Some(chained) => self.units.in_chain(&demand, threads, chained.depth),
                None => self.units.on_cpu(&demand, threads),
            },
            (Some(device), _) => self.units.on_device(&demand, device),
        };
        self.spend(Bound::Launches, overhead);
        let stored = rows.map(|rows| {
            launch.args.column(rows.offsets).borrow().derived.slices[&view(launch, rows, unit)] as u64
        });
        let bytes = launch.bytes(
            part.len(),
            &self.plan.program.vars,
            |column| column.borrow().summary.length,
            stored,
        );
        // A device times its own kernels, which leaves out their launches.
        let timed = busy.seconds
            + fresh
            + if unit == 0 { overhead + self.page_in(bytes as f64, threads) } else { 0.0 };
        self.note(Activity::Kernel, kind, bytes as f64, timed);
        self.note_variant(kind, variant);
        self.record(launch.args.step.id, demand, threads);
        busy
    }

    /// Whether a unit reads `rows` from slices. The first launch that does pays for making them.
    fn slices(
        &mut self,
        pass: &Priced<'_, 'p>,
        rows: &Rows,
        (unit, part): (usize, &Range<usize>),
        threads: usize,
    ) -> bool {
        let device = unit.checked_sub(1).map(|device| self.units.devices[device]);
        let offsets = pass.launch.args.column(rows.offsets);
        let (exist, is_input) = (
            offsets.borrow().derived.slices.contains_key(&view(pass.launch, rows, unit)),
            offsets.borrow().is_input,
        );
        if exist || !pass.launch.sliced {
            return exist;
        }
        let entries = pass.op_counts.row_length(rows) * part.len() as f64;
        let widths = rows.streams.iter().map(|&column| pass.launch.args.column(column).borrow().width);
        let streams: f64 = widths.filter(|_| unit > 0 || !shares_values(pass.op_counts, rows)).sum();
        offsets
            .borrow_mut()
            .derived
            .slices
            .insert(view(pass.launch, rows, unit), entries * (streams + index_bytes(pass.op_counts, rows)));
        let mut demand = Demand { points: part.len(), ..Demand::default() };
        demand.operations[Class::Scalar] = entries * SLICING;
        let busy =
            device.map_or_else(|| self.units.on_cpu(&demand, threads), |d| self.units.on_device(&demand, d));
        self.once(is_input, |this| {
            this.spend(Bound::Memory, busy.seconds);
            this.grow(unit, threads);
        });
        true
    }
}

/// What the slices of these rows are kept by.
fn view(launch: &Launch<Column>, rows: &Rows, unit: usize) -> (usize, i64) {
    (unit, launch.args.scalar(rows.first).map_or(0, |first| first.to_int()))
}

/// The dying column whose memory `result` takes.
fn reusable<'a, 'p>(launch: &'a Launch<Column<'p>>, result: Var) -> Option<&'a Column<'p>> {
    let dying = launch.plan.reused(result, |atom| launch.args.scalar(atom))?;
    let column = launch.args.column(dying);
    (Rc::strong_count(column) == 1 && column.borrow().summary.length == launch.cut.size()).then_some(column)
}
