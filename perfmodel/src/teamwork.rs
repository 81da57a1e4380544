//! What the model finds out about the task forms of a program, beyond their time.

use std::collections::BTreeMap;

use spp_placement::plan::StepId;
use spp_placement::tasks::{Schedule, Segment};

/// Each is of the first time that its step runs.
#[derive(Clone, Debug, Default)]
pub struct Teamwork {
    pub pipes: BTreeMap<StepId, PipeTimes>,
    pub schedules: BTreeMap<StepId, Schedule>,
    pub farms: BTreeMap<StepId, FarmBalance>,
}

#[derive(Clone, Debug)]
pub struct PipeTimes {
    /// How many copies of the pipe share the items.
    pub lanes: usize,
    /// Each with the seconds that one of its subteams spends on an item.
    pub segments: Vec<(Segment, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct FarmBalance {
    pub tasks: usize,
    pub batches: usize,
    /// By what part of the mean the last worker finishes later.
    pub imbalance: f64,
}

impl PipeTimes {
    /// The seconds that an item takes from end to end.
    pub fn latency(&self) -> f64 {
        self.segments.iter().map(|(_, seconds)| seconds).sum()
    }

    /// The segment that holds the others up, and the seconds from one of its results to the next.
    pub fn bottleneck(&self) -> (&Segment, f64) {
        let services =
            self.segments.iter().map(|(segment, seconds)| (segment, seconds / segment.replicas as f64));
        services.max_by(|a, b| a.1.total_cmp(&b.1)).expect("bug in spp: a pipe has no stages")
    }
}
