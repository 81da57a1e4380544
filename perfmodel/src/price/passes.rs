//! The price of a pass: moving what it reads, the work of each part, and bringing the partial results together.

use std::ops::Range;
use std::rc::Rc;

use scl_lang::ir::{SinkKind, Var};
use scl_lang::tree::UnitKind;
use spp_placement::access::{Pattern, Rows};
use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;
use spp_placement::walk::{Launch, Value};

use super::pricer::{Pricer, Values};
use super::residency::{Column, Derived};
use super::units::{Busy, Demand, Units};
use crate::Bound;
use crate::operations::Class;
use crate::profile::MICRO;
use crate::sample::{Census, Sampled};

/// Rows are banded if this fraction of their reads follow on from the row before.
const BANDED: f64 = 0.9;
/// Indices that spread over fewer elements than this are stored in two bytes, and others in four.
const NARROW_SPAN: f64 = 32_768.0;
/// The simple operations that storing one entry of a row in slices takes.
const SLICING: f64 = 40.0;

/// A pass with its sample and its results.
struct Priced<'a, 'p> {
    launch: &'a Launch<'a, Column<'p>>,
    census: &'a Census<'p>,
    /// Each result that is a column, with how often its bytes cross the memory bus.
    written: Vec<(Column<'p>, f64)>,
}

impl<'p> Pricer<'_, 'p> {
    pub fn price_pass(&mut self, launch: Launch<Column<'p>>) -> Values<'p> {
        let shape: Vec<usize> =
            [launch.cut.size()].into_iter().chain(launch.extents.iter().copied()).collect();
        self.largest_pass = self.largest_pass.max(shape[0]);
        let (census, results) = self.sample(&launch.args, &shape);
        let team = &self.units.team;
        let parts: Vec<_> =
            (0..team.units.len()).map(|unit| launch.cut.part(team, self.rank(), unit)).collect();
        if !team.is_one_memory() {
            self.supply(&launch, &census, &parts);
        }
        let (results, written) = self.outputs(&launch, results, &parts);
        let pass = Priced { launch: &launch, census: &census, written };
        let mut busy = Vec::new();
        for (unit, part) in parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            busy.push(self.part(&pass, unit, part));
        }
        let seconds = Units::side_by_side(&busy);
        let slowest = busy.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds));
        self.spend(
            if slowest.is_some_and(|part| part.is_memory_bound) { Bound::Memory } else { Bound::Arithmetic },
            seconds,
        );
        self.admit(&census, seconds);
        if self.units.team.ranks > 1 && agrees(&launch) {
            let seconds = self.units.collective();
            self.spend(Bound::Messages, seconds);
            self.note(Activity::Collective, UnitKind::Cpu, 0.0, seconds);
        }
        results
    }

    /// Places each column that the pass gives with the parts that write it.
    fn outputs(
        &mut self,
        launch: &Launch<Column<'p>>,
        results: Vec<Sampled<'p>>,
        parts: &[Range<usize>],
    ) -> (Values<'p>, Vec<(Column<'p>, f64)>) {
        let sinks = launch.pass.sinks_with(&launch.args.step.stmt.results);
        let vars = sinks.flat_map(|(sink, vars)| vars.iter().map(move |&var| (&sink.kind, var)));
        let (mut values, mut written) = (Vec::new(), Vec::new());
        for ((kind, var), result) in vars.zip(results) {
            let (value, crossings) = match (reusable(launch, var), result) {
                (Some(column), Value::Column(summary)) => {
                    let array = &mut *column.borrow_mut();
                    (array.summary, array.origin) = (summary, self.current);
                    (array.is_input, array.derived) = (false, Derived::default());
                    (Value::Column(column.clone()), 1.0)
                }
                // A line is read before it is written. Appended elements are then copied into one column.
                (_, result) => {
                    (self.hold(var, result), if matches!(kind, SinkKind::Write) { 2.0 } else { 4.0 })
                }
            };
            if let Some(column) = value.column() {
                let array = &mut *column.borrow_mut();
                let scale = array.summary.length as f64 / launch.cut.size().max(1) as f64;
                let scaled = |point: usize| (point as f64 * scale).round() as usize;
                for (copy, part) in array.copies.iter_mut().zip(parts) {
                    copy.valid = Ranges::from(scaled(part.start)..scaled(part.end));
                }
                written.push((column.clone(), crossings));
            }
            values.push(value);
        }
        (values, written)
    }

    /// Pays for launching one part, and gives the time of its work.
    fn part(&mut self, pass: &Priced<'_, 'p>, unit: usize, part: &Range<usize>) -> Busy {
        let launch = pass.launch;
        let threads = launch.threads(&self.units.team, part).min(part.len() / launch.cut.width).max(1);
        let rows =
            launch.plan.rows.as_ref().filter(|rows| unit == 0 && self.slices(pass, rows, part, threads));
        let mut demand = self.demand(pass, unit, part, rows);
        let fresh = self.grow(unit, threads);
        let (kind, busy, overhead) = match unit.checked_sub(1).map(|device| self.units.devices[device]) {
            None => (UnitKind::Cpu, self.units.on_cpu(&demand, threads), self.units.launch(threads)),
            Some(device) => {
                // A device counts first, and stores in a second launch once it knows the positions.
                let in_order = |kind: &SinkKind| matches!(kind, SinkKind::Scan(_) | SinkKind::Append(_));
                let launches =
                    if launch.pass.sinks.iter().any(|sink| in_order(&sink.kind)) { 2.0 } else { 1.0 };
                demand.operations = demand.operations.times(launches);
                let waits = if agrees(launch) { device.read_back_us } else { 0.0 };
                (
                    UnitKind::OpenCl,
                    self.units.on_device(&demand, device),
                    (launches * device.launch_us + waits) * MICRO,
                )
            }
        };
        self.spend(Bound::Launches, overhead);
        let bytes =
            launch.bytes(part.len(), &self.plan.program.vars, |column| column.borrow().summary.length);
        // A device times its own kernels, which leaves out their launches.
        let timed = busy.seconds + fresh + if unit == 0 { overhead } else { 0.0 };
        self.note(Activity::Kernel, kind, bytes as f64, timed);
        let operations = demand.operations.times(self.weight);
        self.account.operations.entry(launch.args.step.id).or_default().add(operations);
        busy
    }

    /// `rows` are given if they are read from slices.
    fn demand(
        &mut self,
        pass: &Priced<'_, 'p>,
        unit: usize,
        part: &Range<usize>,
        rows: Option<&Rows>,
    ) -> Demand {
        let Priced { launch, census, .. } = *pass;
        let points = part.len() as f64;
        let mut demand =
            Demand { points: part.len(), operations: census.operations.times(points), ..Demand::default() };
        let mut touched = Vec::new();
        for read in &launch.plan.accesses.reads {
            let column = launch.args.column(read.column);
            let (length, mut width) = (column.borrow().summary.length as f64, column.borrow().width);
            let traffic = census.traffic.get(&read.column).copied().unwrap_or_default();
            let own_share = length * points / launch.cut.size() as f64;
            let reached =
                if read.pattern == Pattern::Whole { length } else { own_share.max(traffic.span).min(length) };
            match rows {
                Some(rows) if rows.index == Some(read.column) => width = index_bytes(census, rows),
                Some(rows) if rows.offsets == read.column => width = 0.0,
                _ => {}
            }
            let bytes = reached.min(traffic.accesses * points) * width;
            demand.streamed += bytes;
            demand.scattered.push((traffic.accesses * traffic.scattered * points, traffic.span * width));
            touched.push((column.clone(), bytes));
        }
        for (column, crossings) in &pass.written {
            let bytes = column.borrow().bytes(&column.borrow().copies[unit].valid);
            demand.streamed += crossings * bytes;
            touched.push((column.clone(), bytes));
        }
        demand.working_set = self.memories.touch(unit, &touched);
        if let Some(rows) = rows {
            let class = if index_bytes(census, rows) == 0.0 { Class::Banded } else { Class::Sliced };
            demand.operations[class] = std::mem::take(&mut demand.operations[Class::Scalar]);
            demand.operations[Class::Row] = 0.0;
        }
        demand
    }

    /// Whether the CPU reads `rows` from slices. The first launch that does pays for making them.
    fn slices(&mut self, pass: &Priced<'_, 'p>, rows: &Rows, part: &Range<usize>, threads: usize) -> bool {
        let offsets = pass.launch.args.column(rows.offsets);
        let (exist, is_input) = (offsets.borrow().derived.slices.is_some(), offsets.borrow().is_input);
        if exist || !pass.launch.sliced {
            return exist;
        }
        let entries = pass.census.row_length(rows) * part.len() as f64;
        let streams: f64 =
            rows.streams.iter().map(|&column| pass.launch.args.column(column).borrow().width).sum();
        offsets.borrow_mut().derived.slices = Some(entries * (streams + index_bytes(pass.census, rows)));
        let mut demand = Demand { points: part.len(), ..Demand::default() };
        demand.operations[Class::Scalar] = entries * SLICING;
        let seconds = self.units.on_cpu(&demand, threads).seconds;
        self.once(is_input, |this| {
            this.spend(Bound::Memory, seconds);
            this.grow(0, threads);
        });
        true
    }
}

/// Whether the parts must meet at the end of the pass.
fn agrees(launch: &Launch<Column>) -> bool {
    launch.plan.can_fail || launch.pass.sinks.iter().any(|sink| !matches!(sink.kind, SinkKind::Write))
}

/// The dying column whose memory `result` takes.
fn reusable<'a, 'p>(launch: &'a Launch<Column<'p>>, result: Var) -> Option<&'a Column<'p>> {
    let &(_, dying) = launch.plan.in_place.iter().find(|&&(written, _)| written == result)?;
    let column = launch.args.column(dying);
    (Rc::strong_count(column) == 1 && column.borrow().summary.length == launch.cut.size()).then_some(column)
}

/// What the index of an entry takes in slices.
fn index_bytes(census: &Census, rows: &Rows) -> f64 {
    match rows.gathered.iter().find_map(|column| census.traffic.get(column)) {
        Some(traffic) if traffic.banded < BANDED && traffic.span < NARROW_SPAN => 2.0,
        Some(traffic) if traffic.banded < BANDED => 4.0,
        _ => 0.0,
    }
}
