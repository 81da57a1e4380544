//! Adds up the time that each step's kernels take on a device, without waiting after each one.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, Instant};

use opencl3::Result;
use opencl3::event::Event;
use spp_placement::plan::StepId;

use crate::trace::Recorder;

/// The host waits for the older half of the launches when it is this many ahead of the device.
const MOST_PENDING: usize = 512;

#[derive(Default)]
pub(super) struct Stopwatch {
    pending: Vec<(StepId, Event)>,
    seconds: BTreeMap<StepId, f64>,
    tracer: Option<Tracer>,
}

/// Puts launches on the host's timeline.
struct Tracer {
    recorder: Recorder,
    device: usize,
    /// When the host had queued each pending launch.
    persistent: Vec<Instant>,
    /// The end of the last launch that was recorded.
    free: Instant,
}

/// Waits for a launch, and gives the time that it took.
pub(super) fn seconds(launch: &Event) -> Result<f64> {
    launch.wait()?;
    Ok(launch.profiling_command_end()?.saturating_sub(launch.profiling_command_start()?) as f64 * 1e-9)
}

impl Stopwatch {
    pub(super) fn record_into(&mut self, recorder: &Recorder, device: usize) {
        let tracer =
            || Tracer { recorder: recorder.clone(), device, persistent: Vec::new(), free: Instant::now() };
        self.tracer = recorder.is_on().then(tracer);
    }

    pub(super) fn add(&mut self, step: StepId, launch: Event) -> Result<()> {
        self.pending.push((step, launch));
        self.tracer.iter_mut().for_each(|tracer| tracer.persistent.push(Instant::now()));
        if self.pending.len() < MOST_PENDING { Ok(()) } else { self.resolve(MOST_PENDING / 2) }
    }

    pub(super) fn await_launches(&self) -> Result<()> {
        self.pending.last().map_or(Ok(()), |(_, launch)| launch.wait())
    }

    /// The totals since the last call.
    pub(super) fn take(&mut self) -> Result<Vec<(StepId, f64)>> {
        self.resolve(self.pending.len())?;
        Ok(mem::take(&mut self.seconds).into_iter().collect())
    }

    fn resolve(&mut self, count: usize) -> Result<()> {
        // Latest first, so that only one wait blocks.
        for (step, launch) in self.pending[..count].iter().rev() {
            *self.seconds.entry(*step).or_default() += seconds(launch)?;
        }
        let ended = self.pending.drain(..count);
        self.tracer.as_mut().map_or(Ok(()), |tracer| tracer.partial(ended.as_slice()))
    }
}

impl Tracer {
    /// The two clocks are matched where a launch was queued, which both of them saw. The host's reading is always
    /// the later, so the launch that puts the device's clock earliest matches them best.
    fn partial(&mut self, ended: &[(StepId, Event)]) -> Result<()> {
        let Some((_, first)) = ended.first() else { return Ok(()) };
        let zero = first.profiling_command_queued()?;
        let since_zero = |ticks: u64| Duration::from_nanos(ticks.saturating_sub(zero));
        let mut origin = self.persistent[0];
        for ((_, launch), on_host) in ended.iter().zip(self.persistent.drain(..ended.len())) {
            origin = origin
                .min(on_host.checked_sub(since_zero(launch.profiling_command_queued()?)).unwrap_or(origin));
        }
        for (step, launch) in ended {
            let start = self.free.max(origin + since_zero(launch.profiling_command_start()?));
            self.free = start.max(origin + since_zero(launch.profiling_command_end()?));
            self.recorder.device_kernel(self.device, *step, start..self.free);
        }
        Ok(())
    }
}
