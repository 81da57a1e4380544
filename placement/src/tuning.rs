//! Decisions of the walker that prices can settle better than a rule. They are part of a placement's
//! [`Choices`](crate::choices::Choices), so a run takes those that were priced. Without prices, the rules hold.

use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::plan::Step;

/// The depths of tiling in time that are worth pricing.
const TILE_TRIPS: [usize; 5] = [1, 4, 8, 16, 32];

/// Each field overrides a rule, for the whole program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The most trips of a loop of sweeps that run in one pass over memory.
    pub tile_trips: Option<usize>,
    /// Whether rows that a loop reads on every trip are stored in SELL form.
    pub slices: Option<bool>,
    /// Whether the ranks form a mesh, for grids that have no `@topology`.
    pub mesh: Option<bool>,
}

/// Sets one field.
pub type Adjustment = Box<dyn Fn(&mut Tuning)>;

impl Tuning {
    /// What may make a difference to `plan` on so many ranks. Each is to be tried on the best tuning so far.
    pub fn adjustments(plan: &Plan, ranks: usize) -> Vec<Adjustment> {
        let passes = || plan.steps.iter().filter_map(Step::pass);
        let mut found: Vec<Adjustment> = Vec::new();
        for choice in [false, true] {
            if passes().any(|(_, facts)| facts.rows_recur) {
                found.push(Box::new(move |tuning| tuning.slices = Some(choice)));
            }
            if ranks > 1 && passes().any(|(pass, _)| !pass.axes.is_empty()) {
                found.push(Box::new(move |tuning| tuning.mesh = Some(choice)));
            }
        }
        if plan
            .steady_loops()
            .iter()
            .flat_map(|repeat| &repeat.persistent)
            .any(|persistent| persistent.only_sweeps)
        {
            for trips in TILE_TRIPS {
                found.push(Box::new(move |tuning| tuning.tile_trips = Some(trips)));
            }
        }
        found
    }
}
