//! Deals the points of a pass out to work-items. The result depends only on the device and the pass, so
//! rounding is the same on every run.
//!
//! With `L` lanes, item `g` takes the points `(g / L) * L * chunk + g % L + t * L` for `t < chunk`. A CPU
//! gets one lane and a few long chunks. A GPU gets many items, whose neighbours read neighbouring elements.

use std::env;
use std::ops::Range;

use spp_placement::kernel::{GROUP, Target};
use spp_placement::partials::LONGEST_TOTAL;
use spp_placement::ranges::Ranges;

use crate::device::{DeviceInfo, Error};

const GPU_GROUP: usize = GROUP as usize;
const SMALL_GROUP: usize = 32;
/// The operations of a point that takes longer than a launch.
const LONG_POINT: u64 = 1 << 10;
/// The operations that make it worth an item's while to write a partial result.
const WORK_PER_PARTIAL: u64 = 32;
/// The operations beyond which a GPU's item with loops takes no further point, so that a long pass can be paced.
const WORK_PER_ITEM: u64 = 1 << 21;
/// The factor by which uneven points may well exceed the work that was counted.
const UNFORESEEN: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Mapping {
    pub(super) target: Target,
    pub(super) compute_units: usize,
}

/// What becomes of the partial result that sums up each item's points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PartialResults {
    /// The pass only writes columns, and cannot fail.
    None,
    /// Only their combination matters.
    Folded,
    /// Each becomes the item's carry, for a second launch.
    Carried,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Traits {
    pub(super) partial_results: PartialResults,
    /// The neighbouring items that take its points in turn.
    pub(super) stride: usize,
    /// The fewest points that go through their loops together, jammed or in the lanes of vectors.
    pub(super) width: usize,
    /// Whether a point has loops, and so may take any time.
    pub(super) loops: bool,
    pub(super) uneven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct LaunchGeometry {
    pub(super) chunk: usize,
    pub(super) items: usize,
}

impl Mapping {
    /// `SPP_LANES` overrides the number of lanes, so that any device can test the mapping of any other.
    pub(super) fn of(info: &DeviceInfo) -> Result<Mapping, Error> {
        let target = match env::var_os("SPP_LANES").map(|text| text.to_string_lossy().into_owned()) {
            Some(text) => {
                let lanes = text.parse().ok().filter(|lanes| (1..=1024).contains(lanes));
                Target::device(lanes.ok_or(Error::Lanes(text))?, info.doubles)
            }
            None => Target::of_device(info.is_cpu, info.doubles),
        };
        Ok(Mapping { target, compute_units: info.compute_units })
    }

    /// Whether a pass gets more items than the host should combine the partial results of.
    pub(super) fn is_wide(self) -> bool {
        self.target.lanes > 1
    }

    /// The size of every work-group of a kernel that allows `limit`. PoCL would compile again for each new
    /// size.
    pub(super) fn group(self, limit: usize) -> usize {
        if self.is_wide() { 1 << limit.clamp(1, GPU_GROUP).ilog2() } else { 1 }
    }

    /// A group runs on one unit of a GPU, so a few long points reach more units in small groups.
    pub(super) fn group_for(self, usual: usize, items: usize, work: u64) -> usize {
        let is_sparse = work >= LONG_POINT && items < self.compute_units * usual / 2;
        if is_sparse { usual.min(SMALL_GROUP) } else { usual }
    }

    /// How many times `items` keep all of a GPU busy.
    pub(super) fn waves(self, items: usize) -> usize {
        items / (self.compute_units * 8 * GPU_GROUP)
    }

    /// `work` is the number of operations per point.
    pub(super) fn geometry(self, traits: Traits, points: usize, work: u64) -> LaunchGeometry {
        let per_unit = match (self.is_wide(), traits.partial_results) {
            (false, _) if traits.uneven => 64,
            (false, _) => 4,
            (true, PartialResults::None) => 1 << 16,
            (true, PartialResults::Folded) if traits.uneven => 1 << 16,
            (true, PartialResults::Folded) => 1 << 12,
            (true, PartialResults::Carried) => 1 << 7,
        };
        let least = match traits.partial_results {
            PartialResults::Folded | PartialResults::Carried if self.is_wide() => {
                WORK_PER_PARTIAL.div_ceil(work.max(1))
            }
            _ => 1,
        };
        let feared = work.saturating_mul(if traits.uneven { UNFORESEEN } else { 1 }).max(1);
        let most =
            if traits.loops && self.is_wide() { (WORK_PER_ITEM / feared) as usize } else { LONGEST_TOTAL };
        let chunk = points.div_ceil(self.compute_units * per_unit).min(most).max(least as usize);
        let fills_vectors = points >= traits.width * self.compute_units;
        let chunk = if fills_vectors { chunk.next_multiple_of(traits.width) } else { chunk };
        LaunchGeometry { chunk, items: points.div_ceil(traits.stride * chunk) * traits.stride }
    }
}

impl Mapping {
    /// For a variant whose work-groups take so many `trips` between them.
    pub(super) fn of_groups(self, traits: Traits, trips: usize) -> LaunchGeometry {
        let per_unit = if traits.partial_results == PartialResults::Carried { 16 } else { 1 << 8 };
        LaunchGeometry { chunk: 0, items: trips.clamp(1, self.compute_units * per_unit) * GPU_GROUP }
    }
}

impl LaunchGeometry {
    /// Makes do with `most` items, or with one group of `stride`.
    pub(super) fn limit(&mut self, most: usize, points: usize, stride: usize) {
        self.chunk = self.chunk.max(points.div_ceil((most / stride).max(1) * stride));
        self.items = points.div_ceil(stride * self.chunk) * stride;
    }

    /// Adapts it to `points`, and gives the start and end of those of each group of `stride` items.
    pub(super) fn fit_to_runs(&mut self, points: &Ranges, stride: usize) -> Vec<i64> {
        let most = self.chunk * stride;
        let pieces = |run: &Range<i64>| {
            let end = run.end;
            run.clone().step_by(most).flat_map(move |start| [start, end.min(start + most as i64)])
        };
        let edges: Vec<i64> = points.runs().iter().flat_map(pieces).collect();
        self.items = edges.len() / 2 * stride;
        edges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_has_an_item_and_no_group_of_lanes_is_idle() {
        for (lanes, interleaves) in [(1, true), (64, true), (64, false), (3, true)] {
            for partial_results in [PartialResults::None, PartialResults::Folded, PartialResults::Carried] {
                for points in [0, 1, 63, 64, 257, 1_000_003, 1 << 40] {
                    let mapping = Mapping { target: Target::device(lanes, true), compute_units: 7 };
                    let lanes = if interleaves { lanes.into() } else { 1 };
                    let traits = Traits {
                        partial_results,
                        stride: lanes,
                        width: 1,
                        loops: interleaves,
                        uneven: false,
                    };
                    let LaunchGeometry { chunk, items } = mapping.geometry(traits, points, 3);
                    assert_eq!(items % lanes, 0);
                    assert!((points..points + lanes * chunk).contains(&(items * chunk)));
                }
            }
        }
    }

    #[test]
    fn long_points_fill_the_vectors_of_a_cpu_unless_cores_would_be_idle() {
        let mapping = Mapping { target: Target::device(1, true), compute_units: 4 };
        let traits = Traits {
            partial_results: PartialResults::Folded,
            stride: 1,
            width: 16,
            loops: true,
            uneven: true,
        };
        assert_eq!([640, 40].map(|points| mapping.geometry(traits, points, 1 << 30).chunk), [16, 1]);
    }

    #[test]
    fn a_group_stays_within_the_limit() {
        let groups =
            [1, 12, 224, 1024].map(|limit| Mapping { target: Target::gpu(), compute_units: 1 }.group(limit));
        assert_eq!(groups, [1, 8, 128, 256]);
    }
}
