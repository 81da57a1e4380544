//! Samples the points of passes, and collects what they give to their sinks.

use std::mem;

use scl_lang::ir::{Atom, Block, Op, Operator, Pass, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar};
use scl_lang::source::Site;
use spp_placement::access::Pattern;
use spp_placement::plan::Step;
use spp_placement::walk::Value;

use super::counting::has_paths;
use super::density::Density;
use super::interpreter::{BOOKKEEPING, Interpreter};
use super::op_counts::{Guess, Locality, OpCounts};
use super::summary::{Sampled, Summary};
use crate::operations::Class;

/// Inner passes and loops up to this size are interpreted in full.
pub const WHOLE: usize = 64;
/// Sampled points come in runs of this many neighbours, which show how local their reads are.
const RUN: usize = 4;
/// The points sampled of an outermost pass that reads out of order, and of any other whose points differ.
const POINTS: (usize, usize) = (256, 2048);
/// A shorter inner pass gains nothing from vectors, and one that needs several totals gets them from this length.
const SHORTEST_VECTOR: (usize, usize) = (8, 32);
/// The runs sampled of a long inner pass or loop.
const INNER_RUNS: usize = 6;
/// The length assumed of a row about which nothing is known.
const USUAL_ROW: usize = 8;
/// Its multiples spread evenly over 0..1, however many are taken.
const GOLDEN: f64 = 0.618_033_988_749_895;
/// So do these, and independently.
const SILVER: f64 = std::f64::consts::SQRT_2 - 1.0;

/// What one sink has taken.
#[derive(Default)]
pub struct Collected {
    /// The estimated number of `Put`s.
    pub count: f64,
    /// The weight at which a `Put` stands for one.
    unit: f64,
    /// The estimated sum of their first values, if those are known.
    total: Option<f64>,
    /// The sampled `Put`s, with what each stands for.
    puts: Vec<(f64, Vec<Option<Scalar>>)>,
}

impl Collected {
    /// One value of the `Put` at, or near, this position.
    pub fn element(&self, column: usize, position: f64) -> Option<Scalar> {
        self.puts.get((position * self.puts.len() as f64 / self.count) as usize)?.1[column]
    }

    /// By how much it raises a running sum.
    pub fn advance(&self) -> Option<f64> {
        self.total
    }

    fn is_complete(&self) -> bool {
        self.puts.iter().all(|&(times, _)| times == 1.0)
    }

    fn column<'p>(&self, column: usize) -> Sampled<'p> {
        match self.is_complete() {
            true => Summary::listed(self.puts.iter().map(|(_, values)| values[column]).collect()),
            false => Summary::unknown(self.count.round() as usize),
        }
    }
}

/// Whether an operator adds ints, from 0.
pub fn counts_up(operator: &Operator) -> bool {
    operator.neutral == [Atom::int(0)]
        && matches!(operator.body.stmts[..], [Stmt { op: Op::Binary(Binary::Add, ..), .. }])
}

/// Runs of consecutive positions that stand for all of `0..size`, each with the number that it stands for.
pub fn inner_sample(size: usize, fuel: i64) -> impl Iterator<Item = (usize, f64)> {
    let (runs, run) = match size {
        _ if fuel <= 0 => (1, size.min(1)),
        ..=WHOLE => (1, size),
        _ => (INNER_RUNS, RUN),
    };
    let first = move |k: usize| (size - run) / (2 * runs) * (2 * k + 1);
    let times = size as f64 / (runs * run) as f64;
    (0..runs).flat_map(move |k| first(k)..first(k) + run).map(move |position| (position, times))
}

fn has_control(body: &Block) -> bool {
    body.any(&mut |stmt| {
        !stmt.op.blocks().is_empty() || matches!(stmt.op, Op::Call { .. }) || has_paths(&stmt.op)
    })
}

impl<'p> Interpreter<'p> {
    /// `shape` is that of a pass: its size, and then the extents of its axes.
    pub fn op_counts(&mut self, step: &'p Step, shape: &[usize]) -> OpCounts<'p> {
        let (mut advances, mut results, mut points) = (Vec::new(), Vec::new(), 1.0);
        let (mut density, mut has_plain_interior) = (Density::default(), false);
        if let Some((pass, plan)) = step.pass() {
            let out_of_order = plan.accesses.reads.iter().any(|read| read.pattern != Pattern::Own);
            let scans = pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Scan(_)));
            let looping = self.looping(pass.index);
            let row = shape[looping.axes];
            let looping = looping.on_runs_of(row, 0);
            let (count, run) = match out_of_order {
                // Few points lie at an edge, but they take long.
                true if looping.has_interior => (POINTS.1, RUN),
                true => (POINTS.0, RUN),
                false if scans || has_control(&pass.body) => (POINTS.1, 2),
                false => (1, 1),
            };
            (self.classes, has_plain_interior) =
                (looping.classes, looping.has_interior && !looping.multi_accumulator);
            self.open(pass);
            let works = self.sample_points(pass, shape, count, run);
            (points, density) = (works.len().max(1) as f64, Density::of(&works));
            self.count_trips(&looping, (points, self.counts.cpu.instructions()), 1.0);
            self.count_runs(&looping, points / row.max(1) as f64);
            let advance = |(kind, collected): (&SinkKind, Collected)| match kind {
                SinkKind::Append(_) => Some(collected.count / points),
                SinkKind::Scan(operator) if counts_up(operator) => Some(collected.total? / points),
                _ => None,
            };
            advances = pass.sinks.iter().map(|sink| &sink.kind).zip(self.close(pass)).map(advance).collect();
        } else {
            self.stmt(&step.stmt);
            self.localities.values_mut().for_each(Locality::end_run);
            results = step.stmt.results.iter().map(|&var| self.value(var.into())).collect();
        }
        self.count_misses();
        OpCounts {
            operations: self.counts.cpu.times(1.0 / points),
            on_device: self.counts.device.times(1.0 / points),
            has_plain_interior,
            density,
            rows_repeat: false,
            traffic: self.localities.iter().map(|(&column, seen)| (column, seen.per_point(points))).collect(),
            copied: self.copied / points,
            advances,
            results,
            guesses: mem::take(&mut self.guesses),
        }
    }

    /// What one point of an outermost pass gives to each sink.
    pub fn point_alone(&mut self, pass: &'p Pass, shape: &[usize], index: usize) -> Vec<Collected> {
        self.open(pass);
        self.point(pass, &shape[1..], index);
        self.close(pass)
    }

    pub fn put(&mut self, sink: Var, values: &[Atom]) {
        self.count_simple(values.len() as f64);
        let values: Vec<_> = values.iter().map(|&value| self.scalar(value)).collect();
        let Some(collected) = self.sinks.get_mut(&sink).filter(|_| self.weight > 0.0) else { return };
        let times = self.weight / collected.unit;
        let first = values.first().copied().flatten();
        collected.count += times;
        collected.total = collected.total.zip(first).map(|(total, value)| total + times * value.to_f64());
        collected.puts.push((times, values));
    }

    pub fn inner_pass(&mut self, pass: &'p Pass, site: Site) -> Vec<Sampled<'p>> {
        let known = self.size(pass.size);
        self.guesses.extend(known.is_none().then_some((site, Guess::Trips)));
        let size = known.unwrap_or(USUAL_ROW);
        let extents: Vec<_> = pass.axes.iter().map(|axis| self.size(axis.extent).unwrap_or(1)).collect();
        let looping = self.looping(pass.index);
        let row = extents[..looping.axes].last().copied().unwrap_or(size);
        let shortest = if looping.multi_accumulator { SHORTEST_VECTOR.1 } else { SHORTEST_VECTOR.0 };
        let looping = looping.on_runs_of(row, shortest);
        // A pass of a fixed size has nothing to work out at its start, unless it keeps several totals.
        let starts_free = pass.size.var().is_none() && !looping.multi_accumulator;
        self.count_runs(&looping, if starts_free { 0.0 } else { (size / row.max(1)).max(1) as f64 });
        let collected = self.counted_loop(pass.index, &looping, |this| {
            this.open(pass);
            this.sampled(size, |this, index| this.point(pass, &extents, index));
            (size, this.close(pass))
        });
        let mut results = Vec::new();
        for (sink, collected) in pass.sinks.iter().zip(collected) {
            results.extend(self.results(&sink.kind, &collected));
        }
        if known.is_some() { results } else { Vec::new() }
    }

    /// Visits a sample of `0..size`, weighted so that it counts for all.
    pub fn sampled(&mut self, size: usize, mut visit: impl FnMut(&mut Self, usize)) {
        let (warm, mut next) = (self.warm, 0);
        for (position, times) in inner_sample(size, self.fuel) {
            self.warm = warm && position == next;
            next = position + 1;
            self.weighted(times, |this| visit(this, position));
        }
        self.warm = warm;
    }

    /// Interprets up to `count` points in runs of `run`. Gives the place of each, from 0 to 1, and its operations.
    fn sample_points(
        &mut self,
        pass: &'p Pass,
        shape: &[usize],
        count: usize,
        run: usize,
    ) -> Vec<(f64, f64)> {
        let (size, mut works) = (shape[0], Vec::new());
        let run = run.clamp(1, size.max(1));
        for k in 0..count.min(size).div_ceil(run) {
            // A small pass is taken whole, in an order that may stop at any point.
            let first = if size <= count { run * scrambled(k, size.div_ceil(run)) } else { spread(k, shape) };
            for index in first..(first + run).min(size) {
                self.warm = index > first;
                let before = self.counts.cpu.instructions();
                self.point(pass, &shape[1..], index);
                works.push((index as f64 / size as f64, self.counts.cpu.instructions() - before));
                if self.fuel <= 0 {
                    break;
                }
            }
            self.localities.values_mut().for_each(Locality::end_run);
            if self.fuel <= 0 {
                break;
            }
        }
        works
    }

    fn point(&mut self, pass: &'p Pass, extents: &[usize], index: usize) {
        let int = |value: usize| Value::Scalar(Scalar::Int(value as i64));
        self.values.insert(pass.index, int(index));
        let mut rest = index;
        for (axis, &extent) in pass.axes.iter().zip(extents).rev() {
            self.values.insert(axis.index, int(rest % extent.max(1)));
            rest /= extent.max(1);
        }
        self.block(&pass.body);
    }

    fn open(&mut self, pass: &Pass) {
        let empty = || Collected { unit: self.weight, total: Some(0.0), ..Collected::default() };
        self.sinks.extend(pass.sinks.iter().map(|sink| (sink.name, empty())));
    }

    /// Also counts what the sinks do, but for the one operation that each value of a `Put` was counted as.
    fn close(&mut self, pass: &Pass) -> Vec<Collected> {
        let close = |sink: &Sink| {
            let collected = self.sinks.remove(&sink.name).unwrap_or_default();
            if let SinkKind::Append(columns) = sink.kind {
                self.count(Class::Append, collected.count * columns as f64);
            }
            if let Some(operator) = sink.kind.operator() {
                self.weighted(collected.count, |this| {
                    operator.body.walk(&mut |stmt| this.count_arithmetic(stmt));
                    this.count_simple(-(operator.neutral.len() as f64));
                });
            }
            collected
        };
        pass.sinks.iter().map(close).collect()
    }

    fn results(&mut self, kind: &'p SinkKind, collected: &Collected) -> Vec<Sampled<'p>> {
        let count = collected.count.round();
        if !matches!(kind, SinkKind::Reduce(_)) {
            self.count(Class::Scalar, BOOKKEEPING);
        }
        match kind {
            SinkKind::Write => vec![collected.column(0)],
            SinkKind::Append(columns) => {
                let columns = (0..*columns).map(|column| collected.column(column));
                [Value::Scalar(Scalar::Int(count as i64))].into_iter().chain(columns).collect()
            }
            SinkKind::Reduce(operator) => match collected.total.filter(|_| counts_up(operator)) {
                Some(total) => vec![Value::Scalar(Scalar::Int(total.round() as i64))],
                None => self.weighted(0.0, |this| this.fold(operator, collected)),
            },
            SinkKind::Scan(operator) => match collected.total.filter(|_| counts_up(operator)) {
                Some(total) => vec![Summary::ramp(count as usize, total / count.max(1.0))],
                None => vec![Summary::unknown((count as usize).saturating_add(1)); operator.neutral.len()],
            },
        }
    }

    fn fold(&mut self, operator: &'p Operator, collected: &Collected) -> Vec<Sampled<'p>> {
        if !collected.is_complete() || collected.total.is_none() {
            return vec![Value::Unknown; operator.neutral.len()];
        }
        let mut total = self.all(&operator.neutral);
        for (_, values) in &collected.puts {
            self.bind(&operator.left, total);
            self.bind(&operator.right, values.iter().map(|&value| value.into()));
            total = self.block(&operator.body);
        }
        total
    }
}

/// The `k`th of any number of points that spread evenly over a pass, and over the rows and columns of a grid.
fn spread(k: usize, shape: &[usize]) -> usize {
    let width = shape[1..].last().map_or(1, |&width| width.max(1));
    let along = |step: f64, extent: usize| ((0.5 + k as f64 * step).fract() * extent as f64) as usize;
    along(GOLDEN, shape[0] / width) * width + along(SILVER, width)
}

/// The `k`th of a permutation of `0..count` that starts in the middle and jumps about.
fn scrambled(k: usize, count: usize) -> usize {
    // A prime above every count of runs, so that no position comes twice.
    const STRIDE: usize = 7919;
    (count / 2 + k * STRIDE) % count
}
