//! Turns the operation counts of a step into what one part of it demands of its unit.

use std::ops::Range;

use scl_lang::ir::SinkKind;
use scl_lang::scalar::Scalar;
use spp_placement::access::{Pattern, Read, Rows};
use spp_placement::walk::Launch;

use super::kernel::{Demand, LINE};
use super::pricer::Pricer;
use super::residency::Column;
use crate::operations::Class;
use crate::sample::{OpCounts, Traffic};

/// Rows are banded if this fraction of their reads follow on from the row before.
const BANDED: f64 = 0.9;
/// A stream is alone if it has this fraction of the bytes.
const LONE: f64 = 0.8;
/// Indices that spread over fewer elements than this are stored in two bytes, and others in four.
const NARROW_SPAN: f64 = 32_768.0;
/// A point that reads fewer bytes of a column than this finds them in the nearest cache when it reads them again.
const NEAR_BYTES: f64 = 1024.0;
/// A stretch of so many bytes is too long for a processor to see that reads within it move along.
const FETCHED_AHEAD: f64 = 32_768.0;

/// A pass with its sample and its results.
pub struct Priced<'a, 'p> {
    pub launch: &'a Launch<'a, Column<'p>>,
    pub op_counts: &'a OpCounts<'p>,
    /// Each result that is a column, and how it is written.
    pub written: Vec<(Column<'p>, Writing)>,
    /// Whether its last launch had the same sample.
    pub is_repeated: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    InPlace,
    Elsewhere,
    /// Several threads each fill a piece, which is then corrected where it lies.
    Scanned,
    /// The same, but it is then copied into one column.
    Appended,
}

/// One part of a pass on its unit.
pub struct Part<'a, 'p> {
    pub unit: usize,
    pub points: &'a Range<usize>,
    pub threads: usize,
    /// If they are read from slices.
    pub rows: Option<&'a Rows>,
    /// Of the variant of the kernel that it runs.
    pub op_counts: &'a OpCounts<'p>,
}

impl Demand {
    /// Adds the accesses of `points` points to a column, of which they reach `reached` bytes. Gives the bytes that
    /// they bring into the caches.
    pub fn read(&mut self, traffic: &Traffic, points: f64, reached: f64, width: f64) -> f64 {
        let all = traffic.accesses * points;
        let (chased, strided) = (traffic.chased * points, traffic.strided * points);
        let jumps = (all - strided).max(0.0) * traffic.scattered;
        let span = (traffic.span * width).min(reached);
        self.chased.push((chased.min(jumps), span));
        self.scattered.push(((jumps - chased).max(0.0), span));
        // Where scattered accesses range over all of it, those next to them share their lines. Where they keep
        // within a stretch that moves along, the whole passes through the caches as a stream does.
        let sharing = if span > reached / 4.0 { (4.0 * jumps / all.max(1.0)).min(1.0) } else { 0.0 };
        let in_order = reached.min(all * width) * (1.0 - sharing);
        self.streamed += in_order;
        if sharing == 0.0 && jumps > all / 4.0 {
            // But they come to its new lines in no order, so few are fetched ahead, unless it is short.
            let unforeseen = (span / FETCHED_AHEAD).powi(2).min(1.0);
            self.scattered.push((unforeseen * jumps.min(in_order / LINE), reached));
        }
        // A stride leaves most of each line for later points.
        let each_point = traffic.strided * LINE + (traffic.accesses - traffic.strided) * width;
        let between = traffic.stride_lines * LINE + (traffic.accesses - traffic.strided) * width;
        if traffic.stride_lines * LINE > FETCHED_AHEAD
            && traffic.length * width > 2.0 * traffic.stride_lines * LINE
        {
            // Nothing fetches ahead along it either, if it skips lines.
            self.scattered.push((strided, (traffic.stride_lines * LINE).min(reached)));
        }
        if all * width > 2.0 * reached && between > NEAR_BYTES && jumps < all / 4.0 {
            self.reread = (self.reread.0 + each_point * points, self.reread.1 + between.min(reached));
        }
        reached.min(in_order + jumps * LINE)
    }

    /// A stencil reads `again` bytes for the rows within its halo. Between two reads of a row it goes through one row of
    /// everything else, which is `touched` bytes over all `rows`.
    fn read_layers(&mut self, again: f64, touched: f64, rows: f64) {
        if again > 0.0 {
            self.reread = (self.reread.0 + again, self.reread.1 + (again + touched) / rows);
        }
    }

    /// A scattered read finds its line only if what was touched since the line's last use has left it in the cache.
    pub fn set_working_set(&mut self, bytes: f64) {
        self.working_set = bytes;
        for accesses in [&mut self.scattered, &mut self.chased] {
            accesses.retain(|&(count, _)| count > 0.0);
            for (count, span) in accesses {
                *span += (bytes - *span).max(0.0) * (*span / LINE / *count).min(1.0);
            }
        }
    }
}

impl<'p> Pricer<'_, 'p> {
    pub fn demand(&mut self, pass: &Priced<'_, 'p>, part: &Part) -> Demand {
        let (launch, op_counts) = (pass.launch, part.op_counts);
        let points = part.points.len() as f64;
        let reduces = launch.pass.sinks.iter().any(|sink| !matches!(sink.kind, SinkKind::Write));
        let mut demand = Demand {
            points: part.points.len(),
            reduces,
            is_persistent: launch.persistent.is_some(),
            is_repeated: pass.is_repeated,
            ..Demand::default()
        };
        let (mut touched, mut layers, mut longest) = (Vec::new(), 0.0, 0.0f64);
        for read in &launch.plan.accesses.reads {
            let column = launch.args.column(read.column);
            let (length, mut width) = (column.borrow().summary.length as f64, column.borrow().width);
            let mut traffic = op_counts.traffic.get(&read.column).copied().unwrap_or_default();
            if let Some(rows) = halo_rows(launch, read).filter(|_| traffic.strided == 0.0) {
                // What looks like a jump is the start of a row.
                traffic.scattered = 0.0;
                layers += (2.0 * rows as f64).min(traffic.accesses - 1.0).max(0.0) * width * points;
            }
            let own_share = length * points / launch.cut.size() as f64;
            let reached =
                if read.pattern == Pattern::Whole { length } else { own_share.max(traffic.span).min(length) };
            let jumps = traffic.accesses * traffic.scattered * points;
            if !column.borrow().is_input && traffic.span > length / 2.0 && jumps * LINE > length * width {
                demand.shared_anew.push(length * width);
            }
            match part.rows {
                Some(rows) if rows.index == Some(read.column) => width = index_bytes(op_counts, rows),
                Some(rows) if rows.offsets == read.column => width = 0.0,
                Some(rows)
                    if part.unit == 0
                        && rows.streams.contains(&read.column)
                        && shares_values(op_counts, rows) =>
                {
                    width = 0.0
                }
                _ => {}
            }
            let before = demand.streamed;
            touched.push((column.clone(), demand.read(&traffic, points, reached * width, width)));
            longest = longest.max(demand.streamed - before);
        }
        for (column, writing) in &pass.written {
            let bytes = column.borrow().bytes(column.borrow().held.valid(part.unit));
            write(&mut demand, bytes, *writing, part.threads > 1);
            touched.push((column.clone(), bytes));
        }
        demand.read_layers(
            layers,
            touched.iter().map(|(_, bytes)| bytes).sum(),
            points / launch.cut.width as f64,
        );
        let all = demand.streamed + demand.rewritten + demand.written;
        demand.is_lone = longest > LONE * all;
        let own = self.memories.touch(part.unit, &touched);
        // A device that is the CPU itself fills the same caches as the threads beside it.
        let parts = ((launch.cut.size() / self.units.team.ranks) as f64 / points).max(1.0);
        demand.set_working_set(if self.units.has_cpu_device() { own * parts } else { own });
        demand.operations = op_counts.operations.times(points * self.imbalance(pass, part));
        if part.rows.is_some_and(|rows| index_bytes(op_counts, rows) == 0.0) {
            demand.operations.reclassify(Class::Sliced, Class::Banded);
        }
        demand
    }

    /// How much more work than the mean the slowest worker of this part has, on the slowest rank.
    fn imbalance(&self, pass: &Priced, part: &Part) -> f64 {
        let (plan, density, size) = (pass.launch.plan, &pass.op_counts.density, pass.launch.cut.size());
        let pieces = if pass.launch.is_dealt() { 1 } else { part.threads };
        match self.units.team.ranks {
            // A farm's batches go to whoever is free, and rows are cut by their entries.
            _ if pass.launch.batches.is_some() || plan.rows.is_some() => 1.0,
            1 => density.heaviest(part.points, pieces, size),
            ranks => density.heaviest(&(0..size), ranks.saturating_mul(pieces), size),
        }
    }
}

/// The rows from its own that a point of a grid reads, if it keeps near them.
fn halo_rows(launch: &Launch<Column>, read: &Read) -> Option<usize> {
    let scalar = |atom| launch.args.scalar(atom).map(Scalar::to_int);
    let halo = (launch.extents.len() > 1).then(|| launch.plan.accesses.halo(read, &launch.extents, scalar));
    Some(halo??.rows)
}

fn write(demand: &mut Demand, bytes: f64, writing: Writing, in_pieces: bool) {
    *(if writing == Writing::InPlace { &mut demand.rewritten } else { &mut demand.written }) += bytes;
    match writing {
        Writing::Scanned if in_pieces => demand.rewritten += bytes,
        Writing::Appended if in_pieces => demand.written += bytes,
        _ => return,
    }
    demand.streamed += bytes;
}

/// What the index of an entry takes in SELL form.
pub fn index_bytes(op_counts: &OpCounts, rows: &Rows) -> f64 {
    match rows.gathered.iter().find_map(|column| op_counts.traffic.get(column)) {
        Some(traffic) if traffic.banded < BANDED && traffic.span < NARROW_SPAN => 2.0,
        Some(traffic) if traffic.banded < BANDED => 4.0,
        _ => 0.0,
    }
}

/// Whether slices on a CPU hold one copy of the values that many bands have alike.
pub fn shares_values(op_counts: &OpCounts, rows: &Rows) -> bool {
    op_counts.rows_repeat && index_bytes(op_counts, rows) == 0.0
}
