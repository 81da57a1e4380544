//! The points that stand for all of a thinned pass.

use std::ops::Range;

use spp_placement::host::Host;
use spp_placement::kernel::Target;
use spp_placement::team::block;
use spp_placement::walk::Launch;

use super::Pilot;
use crate::run::memories::Column;

/// The most and the fewest stretches that stand for a part whose points differ in cost.
const STRETCHES: [usize; 2] = [8, 4];
/// The rows of a thread, below which they take longer than they do among all.
const LEAST_ROWS: usize = 16;
/// Each call of a product packs its panels, which takes as long as some 25 rows. Strips of columns need about as many.
const LEAST_PRODUCT_ROWS: usize = 192;
/// The points from which a thread runs them in vectors.
const VECTOR_POINTS: usize = 32;
/// The points that keep a GPU busy.
const GPU_POINTS: usize = 1 << 11;
/// Outside loops a thread gets up to so many batches, each so many times the least, so that a stall shows.
const BATCHES: usize = 4;

impl Pilot<'_, '_> {
    /// By unit, this rank's part of a pass.
    pub(super) fn parts(&self, launch: &Launch<Column>) -> Vec<Range<usize>> {
        let (team, rank) = (&self.executor.team, self.executor.comm.rank());
        (0..team.units.len()).map(|unit| launch.cut.part(team, rank, unit)).collect()
    }

    /// Has about `share` of each part run, and gives for how many points each of those stands.
    pub(super) fn thin(&self, launch: &mut Launch<Column>, share: f64) -> f64 {
        let parts = self.parts(launch);
        let thinned: Vec<_> =
            parts.iter().enumerate().map(|part| self.batches(launch, part, share)).collect();
        let [all, run] = [&parts, &thinned.concat()].map(|runs| runs.iter().map(Range::len).sum::<usize>());
        launch.thinned = Some(thinned);
        all.max(1) as f64 / run.max(1) as f64
    }

    /// The fewest rows whose time can stand for that of more.
    pub(super) fn least_rows(&self, launch: &Launch<Column>) -> usize {
        let of_workers = |count: usize, rows: usize| count * if launch.plan.uneven { 1 } else { rows };
        let of_device = |is_gpu| match is_gpu {
            true => GPU_POINTS.div_ceil(launch.cut.width.max(1)),
            false => of_workers(BATCHES * Host::this().cores, LEAST_ROWS),
        };
        let devices =
            self.executor.memories.devices.iter().map(|device| of_device(device.target().lanes > 1));
        devices.fold(of_workers(self.executor.team.threads(), self.batch_rows(launch)), usize::max)
    }

    fn batch_rows(&self, launch: &Launch<Column>) -> usize {
        let plan = &self.executor.common.plan;
        let has_strips = plan.kernel(launch.args.step.id, Target::cpu()).has_undergone("widen_strips");
        if launch.packs_panels(plan) || has_strips && launch.cut.width <= 1 {
            LEAST_PRODUCT_ROWS
        } else {
            LEAST_ROWS
        }
    }

    /// Trips take turns between two places, so that they find less in the caches. More places would have later trips touch
    /// new memory.
    pub(super) fn offset(&self) -> f64 {
        if self.trips.is_multiple_of(2) { 0.25 } else { 0.75 }
    }

    /// Whole groups of rows, in one stretch or, if they differ in cost, in several that are spread over `part`.
    fn batches(
        &self,
        launch: &Launch<Column>,
        (unit, part): (usize, &Range<usize>),
        share: f64,
    ) -> Vec<Range<usize>> {
        let (width, threads) = (launch.cut.width.max(1), self.executor.team.threads());
        let (first, rows, differ) = (part.start / width, part.len() / width, launch.is_dealt());
        let taken = ((share * rows as f64) as usize).max(self.least_rows(launch)).min(rows);
        let together = if unit == 0 && rows > 0 {
            self.executor.common.plan.kernel(launch.args.step.id, Target::cpu()).rows_together(width)
        } else {
            1
        };
        let together = together.max(if differ { 1 } else { VECTOR_POINTS / width });
        let group = together.min(taken.div_ceil(threads)).max(1);
        let stretches = match differ {
            true => STRETCHES[usize::from(taken < STRETCHES[0] * group.max(VECTOR_POINTS / width))],
            false => 1,
        };
        let stretches = stretches.min(taken / group).max(1);
        let groups = taken.div_ceil(stretches * group);
        let long = taken / (threads * BATCHES * self.batch_rows(launch).max(VECTOR_POINTS / width));
        let each = if launch.repeats == 1 { long.clamp(1, BATCHES) } else { 1 };
        let cuts = (each * threads).div_ceil(stretches).min(groups);
        let of_stretch = |k: usize| {
            let around = block(first..first + rows, stretches, k);
            // Turns from either end even out a trend.
            let offset = if k % 2 == 1 { 1.0 - self.offset() } else { self.offset() };
            let start = around.start + (offset * around.len().saturating_sub(groups * group) as f64) as usize;
            let point = move |at: usize| (start + at * group).min(around.end) * width;
            (0..cuts)
                .map(move |cut| block(0..groups, cuts, cut))
                .map(move |own| point(own.start)..point(own.end))
        };
        (0..stretches).flat_map(of_stretch).filter(|batch| !batch.is_empty()).collect()
    }
}
