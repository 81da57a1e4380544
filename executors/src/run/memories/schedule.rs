//! One kind of schedule serves halos, ghosts, replication and redistribution.

use spp_placement::ranges::Ranges;

use super::array::Array;

/// The schedules that a column remembers having run. One that holds all levels of a hierarchy has several for each.
const REMEMBERED: usize = 128;

/// What this rank sends to and receives from each peer.
pub struct Schedule {
    pub(super) id: u64,
    pub(super) sends: Vec<(usize, Ranges)>,
    pub(super) receives: Vec<(usize, Ranges)>,
    pub(super) sent: Ranges,
    pub received: Ranges,
}

impl Schedule {
    /// Whether it has anything to do for these contents. It counts as done afterwards.
    pub fn is_due(&self, array: &mut Array) -> bool {
        let fetched = &mut array.derived.fetched;
        if fetched.contains(&self.id) {
            return false;
        }
        fetched.truncate(REMEMBERED - 1);
        fetched.insert(0, self.id);
        !(self.sends.is_empty() && self.receives.is_empty())
    }
}
