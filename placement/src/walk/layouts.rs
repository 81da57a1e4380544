//! Decides whether a pass is spread over the parts in another way than by runs of rows.

use std::sync::Arc;

use scl_lang::scalar::Scalar;

use super::{Driver, Launch, Walker};
use crate::spread::{Spread, hash, obstacle};

impl<D: Driver> Walker<'_, D> {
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
