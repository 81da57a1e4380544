//! What the earlier runs of one loop have shown.

use std::rc::Rc;

use super::levels::Levels;

#[derive(Default)]
pub struct History {
    /// The latest, with the scalars and the versions of the columns that it read.
    pub(super) inspection: Option<(Vec<u64>, Rc<Inspection>)>,
    /// The inspections in a row that were never used again.
    pub(super) wasted: usize,
    pub(super) speculation_failed: bool,
}

pub(super) enum Inspection {
    /// On ranks, with the elements that each rank writes of each changed column, in order.
    Independent(Vec<Vec<Vec<i64>>>),
    Levels(Levels),
    Dependent,
}
