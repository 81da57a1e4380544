//! Adds up the time that each step's kernels take on a device, without waiting after each one.

use std::collections::BTreeMap;
use std::mem;

use opencl3::Result;
use opencl3::event::Event;
use spp_placement::plan::StepId;

/// The host waits for the older half of the launches when it is this many ahead of the device.
const MOST_PENDING: usize = 512;

#[derive(Default)]
pub(super) struct Stopwatch {
    pending: Vec<(StepId, Event)>,
    seconds: BTreeMap<StepId, f64>,
}

impl Stopwatch {
    pub(super) fn add(&mut self, step: StepId, launch: Event) -> Result<()> {
        self.pending.push((step, launch));
        if self.pending.len() < MOST_PENDING { Ok(()) } else { self.resolve(MOST_PENDING / 2) }
    }

    /// The totals since the last call.
    pub(super) fn take(&mut self) -> Result<Vec<(StepId, f64)>> {
        self.resolve(self.pending.len())?;
        Ok(mem::take(&mut self.seconds).into_iter().collect())
    }

    fn resolve(&mut self, count: usize) -> Result<()> {
        // Latest first, so that only one wait blocks.
        for (step, launch) in self.pending.drain(..count).rev() {
            launch.wait()?;
            let nanoseconds =
                launch.profiling_command_end()?.saturating_sub(launch.profiling_command_start()?);
            *self.seconds.entry(step).or_default() += nanoseconds as f64 * 1e-9;
        }
        Ok(())
    }
}
