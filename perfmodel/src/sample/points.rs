//! Samples the loops over a step's own points, and so counts what a kernel does.

use std::mem;

use scl_lang::ir::{Loop, SinkKind, Var};
use scl_lang::scalar::Scalar;
use spp_placement::kernel::{Kernel, Rewrite};
use spp_placement::plan::Step;
use spp_placement::walk::Value;

use super::density::Density;
use super::insight::Looping;
use super::interpreter::Interpreter;
use super::op_counts::OpCounts;
use super::passes::RUN;
use super::relevance::counts_up;
use super::summary::Sampled;
use super::traffic::Locality;
use crate::operations::Class;

/// The points that are sampled if all are alike, if they read out of order, and if they may do different things.
const POINTS: [usize; 3] = [2 * RUN, 256, 2048];
/// The trips that are sampled of the first axis of a grid, and of the second of three.
const ROWS: [usize; 2] = [64, 2];
/// The fewest trips for which the fuel must last.
const FEWEST: usize = 8;
/// Its multiples spread evenly over 0..1, however many are taken.
const GOLDEN: f64 = 0.618_033_988_749_895;

impl<'k, 'p> Interpreter<'k, 'p> {
    /// The main function of a pass on these points. Gives what it yields.
    pub fn points(
        &mut self,
        kernel: &'k Kernel,
        [first, last]: [usize; 2],
        variant: Option<Rewrite>,
    ) -> Vec<Sampled<'p>> {
        let given = [first as i64, last as i64, variant.map_or(0, Rewrite::number)].map(Scalar::Int);
        let neutral = kernel.totals.iter().flat_map(|totals| self.all(&totals.neutral)).collect::<Vec<_>>();
        self.bind(
            &kernel.main.params,
            given.into_iter().chain([Scalar::Bool(true)]).map(Value::Scalar).chain(neutral),
        );
        self.block(&kernel.main.body)
    }

    /// `size` is that of a pass.
    pub fn op_counts(
        &mut self,
        step: &Step,
        kernel: &'k Kernel,
        size: usize,
        variant: Option<Rewrite>,
    ) -> OpCounts<'p> {
        let (mut results, mut advances) = (self.points(kernel, [0, size], variant), Vec::new());
        let points = if step.pass().is_some() { size.max(1) as f64 } else { 1.0 };
        for sink in step.pass().into_iter().flat_map(|(pass, _)| &pass.sinks) {
            let totals = sink
                .kind
                .operator()
                .map_or(matches!(sink.kind, SinkKind::Append(_)).into(), |op| op.neutral.len());
            let total = results.drain(..totals).next().and_then(|total| total.scalar()).map(Scalar::to_f64);
            if let (SinkKind::Append(columns), false) = (&sink.kind, kernel.target.is_cpu()) {
                self.count(Class::Append, total.unwrap_or(0.0) * *columns as f64);
            }
            let advances_by =
                sink.kind.operator().is_none_or(counts_up) && !matches!(sink.kind, SinkKind::Reduce(_));
            advances.push(total.filter(|_| advances_by).map(|total| total / points));
        }
        self.localities.values_mut().for_each(Locality::end_run);
        self.count_misses();
        // The columns of a pass are told by the names that they have in its step.
        let captured = |column: &Var| {
            kernel.captures.iter().position(|own| own == column).map(|slot| step.captures[slot])
        };
        let named = |column: &Var| if step.pass().is_some() { captured(column) } else { Some(*column) };
        OpCounts {
            operations: self.counts.times(1.0 / points),
            density: Density::of(&self.sampling.works.1),
            rows_repeat: false,
            traffic: self
                .localities
                .iter()
                .filter_map(|(column, seen)| Some((named(column)?, seen.per_point(points))))
                .collect(),
            copied: self.copied / points,
            advances,
            results,
            guesses: mem::take(&mut self.guesses),
        }
    }

    /// Takes as many of its `trips` as the fuel allows, spread over all of them. Those of an innermost loop come in runs
    /// of neighbours, which show how local their reads are.
    pub fn sample_points(&mut self, repeat: &'k Loop, looping: &Looping, trips: usize) {
        let (around, allowance) = (self.sampling.around, self.allowance);
        let mut count = match looping.is_innermost {
            true => (POINTS[if looping.has_control { 2 } else { looping.has_gathers.into() }]
                / around.max(1))
            .max(POINTS[0]),
            false => ROWS[usize::from(around > 0)],
        };
        count = count.min(trips);
        let visit = |this: &mut Self, count: usize, trip: usize| {
            this.sampling.around = around.max(1) * count;
            this.allowance =
                allowance / count.min(if looping.is_innermost { 2 * FEWEST } else { count }) as f64;
            this.trip(repeat, trip as i64, Vec::new());
        };
        if count > RUN && looping.has_control {
            let fuel = self.fuel;
            self.weighted(0.0, |this| visit(this, count, trips / 2));
            count = count.min(((allowance / (fuel - self.fuel) as f64) as usize).max(if around > 0 {
                RUN
            } else {
                FEWEST
            }));
        }
        let run = if looping.is_innermost && count < trips { RUN.min(count / 2).max(1) } else { 1 };
        let (runs, mut works) = (count / run, Vec::new());
        for k in 0..runs {
            self.sampling.drawn = (self.sampling.drawn + GOLDEN).fract();
            let first =
                (((k as f64 + self.sampling.drawn) / runs as f64 * trips as f64) as usize).min(trips - run);
            for trip in first..first + run {
                self.warm = trip > first || count == trips && trip % RUN > 0;
                if looping.is_innermost && !self.warm {
                    self.localities.values_mut().for_each(Locality::end_run);
                }
                let before = self.counts.instructions();
                self.weighted(trips as f64 / (runs * run) as f64, |this| visit(this, count, trip));
                works.push((trip as f64 / trips as f64, self.counts.instructions() - before));
            }
        }
        (self.sampling.around, self.allowance) = (around, allowance);
        if around == 0 && trips > self.sampling.works.0 {
            self.sampling.works = (trips, works);
        }
    }
}
