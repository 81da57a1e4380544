//! The CPU of one rank: its compiled code, and the threads that run its part of a pass.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use scl_lang::fault::Fault;
use spp_placement::partials::{LONGEST_TOTAL, partial_words};
use spp_placement::plan::StepId;
use spp_placement::ranges::Ranges;
use spp_placement::tasks::Batches;
use spp_placement::team::{Team, block};
use spp_placement::walk::{Launch, Value};

use super::accounts::Accounts;
use super::error::Stop;
use super::memories::Column;
use super::pilot::Stopwatch;
use crate::native::{BoundPass, Code, Memory};
use crate::paging;
use crate::pool::Pool;
use crate::sell::SellRows;

/// Batches for each thread, when they are dealt out as threads come free.
const BATCHES: usize = 32;

/// Consecutive points that one thread has run. Batches are cut before any runs and combine in order, so who
/// ran which cannot change a result.
pub(super) struct Batch {
    pub points: Range<usize>,
    pub partial: Vec<u64>,
    pub appended: Vec<Memory>,
}

pub(super) struct CpuUnit<'a> {
    pub code: Arc<Code>,
    pub pool: Pool,
    pub stopwatch: Stopwatch,
    accounts: Rc<Accounts<'a>>,
}

impl<'a> CpuUnit<'a> {
    pub fn new(code: Arc<Code>, pool: Pool, accounts: Rc<Accounts<'a>>) -> CpuUnit<'a> {
        CpuUnit { code, pool, stopwatch: Stopwatch::default(), accounts }
    }

    /// Compiles those of `steps` that were not built at the start, which counts as start-up.
    pub fn have_code(&self, steps: &[StepId]) -> Result<(), Stop> {
        if !steps.iter().all(|&step| self.code.has(step)) {
            let since = Instant::now();
            self.code.build(steps).map_err(|error| Stop::Alone(error.into()))?;
            self.accounts.add_startup(since.elapsed().as_secs_f64());
        }
        Ok(())
    }

    /// `runs` are whole rows, in order. If a layout has `spread` only some of their points here, it runs those alone.
    pub fn run(
        &self,
        (launch, team): (&Launch<Column>, &Team),
        bound: &BoundPass,
        (runs, spread): (&[Range<usize>], Option<&Ranges>),
        slices: Option<&SellRows>,
    ) -> Result<Vec<Batch>, Fault> {
        let (runs, width) = (runs.iter().filter(|run| !run.is_empty()), launch.cut.width);
        let count: usize = runs.clone().map(Range::len).sum();
        if count == 0 {
            return Ok(Vec::new());
        }
        if let Some(points) = spread {
            return self.run_spread((launch, team), bound, points);
        }
        let threads = launch.threads(team, &(0..count)).min(count / width);
        let dealt = threads > 1 && slices.is_none() && launch.is_dealt();
        let longest = if launch.args.step.has_partial() { LONGEST_TOTAL } else { count };
        let each = threads * count.div_ceil(longest.saturating_mul(threads));
        let within_limit = paging::allowance().map_or(0, |allowance| {
            let columns = launch.args.values.iter().filter_map(Value::column);
            let elements = count + columns.map(|column| column.borrow().len).sum::<usize>();
            threads * (size_of::<f64>() * elements).div_ceil(allowance)
        });
        let cut = |run: &Range<usize>| match () {
            () if launch.thinned.is_some() => vec![run.clone()],
            () if dealt => self.dealt(launch, run, threads, each.max(within_limit) / threads),
            () => cuts(run, width, each.max(within_limit), slices),
        };
        let cuts: Vec<_> = runs.flat_map(cut).collect();
        let long_rows = slices.map(|slices| slices.fold_long_rows(bound, &self.pool)).transpose()?;
        let words = partial_words(launch.pass);
        let (recorder, step) = (self.accounts.recorder, launch.args.step.id);
        let (stopwatch, is_thinned) = (&self.stopwatch, launch.thinned.is_some());
        let batch = |k: usize| {
            let _span = (threads > 1).then(|| recorder.span(step, "batch").item(cuts[k].start));
            let (points, mut partial) = (cuts[k].clone(), vec![0; words]);
            paging::make_room();
            let rows = slices.map(SellRows::raw).zip(long_rows.as_deref());
            let appended =
                stopwatch.time(is_thinned, &points, || bound.run(points.clone(), rows, &mut partial))?;
            Ok(Batch { points, partial, appended })
        };
        self.pool.map(threads.min(cuts.len()), cuts.len(), batch).into_iter().collect()
    }

    /// Batches for `threads` to take as they come free, of which each should get at `least` so many.
    pub fn dealt(
        &self,
        launch: &Launch<Column>,
        run: &Range<usize>,
        threads: usize,
        least: usize,
    ) -> Vec<Range<usize>> {
        let width = launch.cut.width.max(1);
        let group = self.code.kernel(launch.args.step.id).rows_together(width);
        let batches = Batches::new(run.len() / width, group, threads, least.max(BATCHES));
        let points = |rows: Range<usize>| run.start + rows.start * width..run.start + rows.end * width;
        (0..batches.count).map(|k| points(batches.rows_of(k))).collect()
    }

    /// Each thread takes an equal count of `points`, run by run, and combines their partial results.
    fn run_spread(
        &self,
        (launch, team): (&Launch<Column>, &Team),
        bound: &BoundPass,
        points: &Ranges,
    ) -> Result<Vec<Batch>, Fault> {
        let (count, words) = (points.count(), partial_words(launch.pass));
        let threads = launch.threads(team, &(0..count));
        let shares = cuts(&(0..count), 1, threads, None);
        let batch = |k: usize| {
            let (mut partial, mut next, mut before) = (vec![0; words], vec![0; words], 0);
            bound.neutral(&mut partial);
            for run in points.indices() {
                let [first, last] =
                    [shares[k].start, shares[k].end].map(|at| at.saturating_sub(before).min(run.len()));
                if first < last {
                    bound.run(run.start + first..run.start + last, None, &mut next)?;
                    bound.combine(&mut partial, &next)?;
                }
                before += run.len();
            }
            Ok(Batch { points: shares[k].clone(), partial, appended: Vec::new() })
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
    slices: Option<&SellRows>,
) -> Vec<Range<usize>> {
    let rows = part.start / width..part.end / width;
    let count = most.min(rows.len());
    let even =
        (0..count).map(|k| block(rows.clone(), count, k)).map(|rows| rows.start * width..rows.end * width);
    slices.map_or_else(|| even.collect(), |slices| slices.layout.split(part, most))
}
