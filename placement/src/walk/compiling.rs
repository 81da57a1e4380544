//! Decides when the steps of a loop are too small to launch one by one, so that its remaining trips run as compiled code.

use super::{Driver, Walker};
use crate::plan::{PassPlan, Plan, Repeat};
use crate::team::{GRAIN, Team};

/// The trips after which a loop is judged, if it is likely to pay for compiling it.
pub(super) const FINE_TRIAL: i64 = 32;
/// The same if it is sure to.
const EARLY_TRIAL: i64 = 2;
/// The steps that pay for that.
const STEPS_FOR_COMPILING: i64 = 30_000;
/// The statements of a loop that takes seconds to compile, and the steps that pay for those.
const LONG: usize = 2000;
const STEPS_FOR_LONG: i64 = 1_000_000;
/// The mean work of a step below which any team does better on one thread.
const TINY: u64 = GRAIN / 8;
/// The same in grains for a CPU alone, which has nothing to gather, where the walker would launch each step.
const SMALL_GRAINS: u64 = 4;

impl Repeat {
    /// The trip from which its steps are judged.
    pub fn trial(&self, plan: &Plan, team: &Team, limit: Option<i64>) -> i64 {
        if !team.is_one_memory() {
            return if self.fine_grained { FINE_TRIAL } else { i64::MAX };
        }
        let is_long = self.statements > LONG;
        let steps = if is_long { STEPS_FOR_LONG } else { STEPS_FOR_COMPILING };
        let paying = (steps / self.steps.max(1) as i64).max(FINE_TRIAL);
        let will_pay = plan.is_kept || self.is_counted() && limit.is_some_and(|limit| limit >= paying);
        match () {
            () if will_pay && !self.is_triangular => EARLY_TRIAL,
            () if self.fine_grained && !is_long => FINE_TRIAL,
            () => paying,
        }
    }
}

/// The `work` of a point, by how long it is likely to take: vectors make it shorter, and what was not counted may be far longer.
pub(super) fn weighed(work: u64, pass: &PassPlan) -> u64 {
    match () {
        () if pass.uneven => work.max(GRAIN),
        () if !pass.has_loops => work.div_ceil(4),
        () if pass.rows.is_some() => work.div_ceil(2),
        () => work,
    }
}

impl<D: Driver> Walker<'_, D> {
    /// Notes work that a team may share.
    pub(super) fn add_work(&mut self, each: u64, points: u64) {
        self.effort.1 = self.effort.1.wrapping_add(each.saturating_mul(points).min(1 << 40));
    }

    /// Whether launching the steps of a loop costs more than sharing them gains, by the trips walked since `before`.
    pub(super) fn is_too_fine(&self, repeat: &Repeat, before: (u64, u64)) -> bool {
        let (steps, work) = (self.effort.0 - before.0, self.effort.1.wrapping_sub(before.1));
        // The first trips of a triangular nest say little of the later ones.
        let most = match self.team.is_one_memory() && !repeat.is_triangular {
            true if self.has_region() => self.team.grain / 2,
            true => SMALL_GRAINS * self.team.grain,
            false => 0,
        };
        steps > 0 && work / steps < most.max(TINY) && !self.needs_team(repeat.rest)
    }
}
