//! What one launch of a pass has found out for later ones.

use std::ops::Range;
use std::rc::Rc;

use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;
use spp_placement::team::Cut;

use super::memories::{Schedule, Stored};
use crate::device::Share;

/// What this rank needs for one read of one pass.
pub(super) struct Needs {
    pub key: Key,
    /// By unit of the team.
    pub units: Vec<Ranges>,
    /// With the distribution that it was made for.
    pub schedule: Option<(Rc<Distribution>, Rc<Schedule>)>,
    /// The rows that read nothing of what the schedule brings, once it has been used again.
    pub interior: Option<Range<usize>>,
}

/// All that decides which elements a read needs. It changes on all ranks or on none.
#[derive(PartialEq)]
pub(super) struct Key {
    pub points: usize,
    /// Sizes and scalars.
    pub figures: Vec<u64>,
    /// Of the index columns.
    pub versions: Vec<u64>,
}

/// Those of one read for its latest few keys, such as the levels of a hierarchy have. The latest comes last.
#[derive(Default)]
pub(super) struct KnownNeeds(Vec<Needs>);

impl KnownNeeds {
    const MOST: usize = 16;
    /// Together they are for at most so many times the points of the largest.
    const MOST_POINTS: usize = 4;

    pub fn take(&mut self, key: &Key) -> Option<Needs> {
        self.0.retain(|needs| needs.key.versions == key.versions);
        Some(self.0.remove(self.0.iter().rposition(|needs| needs.key == *key)?))
    }

    pub fn keep(&mut self, needs: Needs) {
        self.0.push(needs);
        let is_full = |all: &[Needs]| {
            let points = all.iter().map(|needs| needs.key.points);
            all.len() > Self::MOST
                || points.clone().sum::<usize>() / Self::MOST_POINTS > points.max().unwrap_or(0)
        };
        while is_full(&self.0) {
            self.0.remove(0);
        }
    }
}

/// How a pass of a persistent loop was launched in the trip that the walker followed.
#[derive(Clone)]
pub(super) struct RecordedLaunch {
    pub share: Share,
    pub cut: Cut,
    /// The threads that it keeps busy by itself.
    pub threads: usize,
    pub slices: Option<Stored>,
    pub bytes: u64,
}

impl RecordedLaunch {
    /// Whether it has no points, and so is passed over.
    pub fn is_idle(&self) -> bool {
        self.share.points.is_empty()
    }
}
