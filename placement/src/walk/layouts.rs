//! Decides whether a pass is spread over the parts in another way than by runs of rows, or not shared at all.

use std::sync::Arc;

use scl_lang::reference::BLOCK;
use scl_lang::scalar::Scalar;

use super::{Driver, Launch, Walker};
use crate::spread::{Spread, hash, obstacle};
use crate::team::Eligible;

/// The most work of a pass that a reproducible program does not share, in grains, and the most bytes for each of those.
const LONE_GRAINS: u64 = 16;
const LONE_BYTES_PER_OPERATION: u64 = 2;

impl<D: Driver> Walker<'_, D> {
    /// In a reproducible program one worker folds all the terms of a short reduction. Small passes of such a length
    /// then cost less on that worker than their terms would on the way there.
    pub(super) fn eligible(&self, launch: &Launch<D::Column>) -> Eligible {
        let (size, most, eligible) = (launch.cut.size(), LONE_GRAINS * self.team.grain, launch.cut.eligible);
        let bytes = || launch.bytes(size, &self.plan.program.vars, |column| self.driver.length(column), None);
        let is_small = self.plan.tree.reproducible
            && size <= BLOCK
            && launch.work.saturating_mul(size as u64) <= most
            && bytes() <= LONE_BYTES_PER_OPERATION * most;
        if !is_small || launch.plan.uneven || launch.spread.is_some() {
            return eligible;
        }
        Eligible::Lone(self.team.units[self.team.working(eligible)[0]].unit.kind())
    }

    pub(super) fn spread(&mut self, launch: &Launch<D::Column>) -> Option<Arc<Spread>> {
        let (pass, team) = (launch.pass, self.team);
        let has_choice = pass.layout.is_some() || !pass.axes.is_empty() && !team.has_device();
        if !has_choice || obstacle(pass, team).is_some() {
            return None;
        }
        let given = pass.layout.iter().flat_map(|layout| &layout.args);
        let args: Vec<Scalar> = given.map(|&atom| launch.args.scalar(atom)).collect::<Option<_>>()?;
        let extents = if pass.axes.is_empty() { &[launch.cut.rows] } else { &launch.extents[..] };
        let key = hash((&args, extents));
        let known = self.spreads.remove(&launch.args.step.id).filter(|(other, _)| *other == key);
        let (_, spread) = known.unwrap_or_else(|| {
            let rule = pass.layout.clone().unwrap_or_default().rule;
            (
                key,
                (launch.cut.size() > 0)
                    .then(|| Spread::of(&rule, &args, extents, team, launch.cut.eligible))
                    .flatten()
                    .map(Arc::new),
            )
        });
        self.spreads.insert(launch.args.step.id, (key, spread.clone()));
        spread
    }
}
