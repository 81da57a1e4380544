//! Runs a CPU part of a pass on the threads of the pool.

use std::ops::Range;

use scl_lang::fault::Fault;
use spp_placement::ranges::Ranges;
use spp_placement::team::block;
use spp_placement::walk::Launch;

use super::array::Column;
use super::executor::Executor;
use crate::native::{BoundPass, Memory};
use crate::sell::Slices;
use spp_placement::partials::{LONGEST_TOTAL, partial_words};

/// Batches for each thread, when they are dealt out as threads come free.
const BATCHES: usize = 32;

/// Consecutive points that one thread has run. Batches are cut before any runs and combine in order, so who
/// ran which cannot change a result.
pub(super) struct Batch {
    pub points: Range<usize>,
    pub record: Vec<u64>,
    pub appended: Vec<Memory>,
}

impl Executor<'_> {
    /// `runs` are whole rows, in order.
    pub(super) fn run_on_cpu(
        &self,
        launch: &Launch<Column>,
        bound: &BoundPass,
        runs: &[Range<usize>],
        slices: Option<&Slices>,
    ) -> Result<Vec<Batch>, Fault> {
        let (runs, width) = (runs.iter().filter(|run| !run.is_empty()), launch.cut.width);
        let count: usize = runs.clone().map(Range::len).sum();
        if count == 0 {
            return Ok(Vec::new());
        }
        if let Some(points) = self.spread_points(launch) {
            return self.run_spread(launch, bound, &points[0]);
        }
        let threads = launch.threads(&self.team, &(0..count)).min(count / width);
        let dealt = threads > 1 && slices.is_none() && (launch.plan.uneven || launch.is_ragged());
        let longest = if launch.args.step.has_partial() { LONGEST_TOTAL } else { count };
        let each = threads * if dealt { BATCHES } else { count.div_ceil(longest.saturating_mul(threads)) };
        let cuts: Vec<_> = runs.flat_map(|run| cuts(run, width, each, slices)).collect();
        let long_rows = slices.map(|slices| slices.fold_long_rows(bound, &self.pool)).transpose()?;
        let words = partial_words(launch.pass);
        let (recorder, step) = (self.recorder, launch.args.step.id);
        let batch = |k: usize| {
            let _span = (threads > 1).then(|| recorder.span(step, "batch").item(cuts[k].start));
            let (points, mut record) = (cuts[k].clone(), vec![0; words]);
            let appended =
                bound.run(points.clone(), slices.map(Slices::raw).zip(long_rows.as_deref()), &mut record)?;
            Ok(Batch { points, record, appended })
        };
        self.pool.map(threads.min(cuts.len()), cuts.len(), batch).into_iter().collect()
    }

    /// Each thread takes an equal count of `points`, run by run, and combines their records.
    fn run_spread(
        &self,
        launch: &Launch<Column>,
        bound: &BoundPass,
        points: &Ranges,
    ) -> Result<Vec<Batch>, Fault> {
        let (count, words) = (points.count(), partial_words(launch.pass));
        let threads = launch.threads(&self.team, &(0..count));
        let shares = cuts(&(0..count), 1, threads, None);
        let batch = |k: usize| {
            let (mut record, mut next, mut before) = (vec![0; words], vec![0; words], 0);
            bound.neutral(&mut record);
            for run in points.indices() {
                let [first, last] =
                    [shares[k].start, shares[k].end].map(|at| at.saturating_sub(before).min(run.len()));
                if first < last {
                    bound.run(run.start + first..run.start + last, None, &mut next)?;
                    bound.combine(&mut record, &next)?;
                }
                before += run.len();
            }
            Ok(Batch { points: shares[k].clone(), record, appended: Vec::new() })
        };
        self.pool.map(shares.len(), shares.len(), batch).into_iter().collect()
    }
}

/// At most `most` runs of whole rows of `width` points, none empty, that make up `part`. Slices know the work of
/// their rows, and share that out evenly.
pub(super) fn cuts(
    part: &Range<usize>,
    width: usize,
    most: usize,
    slices: Option<&Slices>,
) -> Vec<Range<usize>> {
    let rows = part.start / width..part.end / width;
    let count = most.min(rows.len());
    let even =
        (0..count).map(|k| block(rows.clone(), count, k)).map(|rows| rows.start * width..rows.end * width);
    slices.map_or_else(|| even.collect(), |slices| slices.layout.split(part, most))
}
