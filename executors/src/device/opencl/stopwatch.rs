//! Adds up the time that each step's kernels take on a device, without waiting after each one.
//!
//! A launch with an event costs a GPU's driver several times as much as one without. So a kernel that is known to be short is
//! timed only now and then, and counts as its latest timing in between. A trace has every launch timed.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use fastrand::Rng;
use opencl3::Result;
use opencl3::event::{CL_COMPLETE, Event};
use rustc_hash::FxHashMap;
use spp_placement::plan::StepId;

use crate::trace::Recorder;

/// The host waits for the older half of the timed launches when it is this many ahead of the device.
const MOST_PENDING: usize = 512;
/// The seconds below which a kernel is short, and its launches for each that is timed.
const SHORT: f64 = 50e-6;
const PERIOD: u32 = 16;

#[derive(Default)]
pub(super) struct Stopwatch {
    pending: VecDeque<(Launch, Event)>,
    latest: FxHashMap<(StepId, usize), Timing>,
    seconds: BTreeMap<StepId, f64>,
    /// What the events of a kernel show when it does nothing. That belongs to the cost of launching.
    pub(super) idle_seconds: f64,
    tracer: Option<Tracer>,
    /// Draws the launches to time, so that they keep in step with no cycle of the program.
    lots: Rng,
}

#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub(super) step: StepId,
    /// Tells the kernels of a step apart.
    pub(super) kernel: usize,
    /// Grows at least as fast as its time.
    pub(super) size: f64,
}

#[derive(Default)]
struct Timing {
    seconds: f64,
    size: f64,
}

/// Puts launches on the host's timeline.
struct Tracer {
    recorder: Recorder,
    device: usize,
    /// When the host had queued each pending launch.
    queued: Vec<Instant>,
    /// The end of the last launch that was recorded.
    free: Instant,
}

/// Waits for a launch, and gives the time that it took.
pub(super) fn seconds(launch: &Event) -> Result<f64> {
    launch.wait()?;
    duration(launch)
}

fn duration(ended: &Event) -> Result<f64> {
    Ok(ended.profiling_command_end()?.saturating_sub(ended.profiling_command_start()?) as f64 * 1e-9)
}

impl Timing {
    /// The seconds that a launch counts as, unless it is to be timed.
    fn stands_for(&self, size: f64, lots: &mut Rng) -> Option<f64> {
        let is_short = self.seconds * (size / self.size).max(1.0) < SHORT;
        (is_short && lots.u32(..PERIOD) != 0).then_some(self.seconds)
    }
}

impl Stopwatch {
    pub(super) fn record_into(&mut self, recorder: &Recorder, device: usize) {
        let tracer =
            || Tracer { recorder: recorder.clone(), device, queued: Vec::new(), free: Instant::now() };
        self.tracer = recorder.is_on().then(tracer);
    }

    /// Counts a launch at once, if it needs no event. Any other is to be [added](Self::add).
    pub(super) fn estimates(&mut self, Launch { step, kernel, size }: Launch) -> bool {
        let latest = self.latest.get(&(step, kernel)).filter(|_| self.tracer.is_none());
        let seconds = latest.and_then(|latest| latest.stands_for(size, &mut self.lots));
        seconds.map(|seconds| *self.seconds.entry(step).or_default() += seconds).is_some()
    }

    pub(super) fn add(&mut self, launch: Launch, event: Event) -> Result<()> {
        let has_ended = |(_, event): &&(Launch, Event)| {
            event.command_execution_status().is_ok_and(|status| status.0 == CL_COMPLETE)
        };
        match &mut self.tracer {
            Some(tracer) => tracer.queued.push(Instant::now()),
            None => self.resolve(self.pending.iter().take_while(has_ended).count())?,
        }
        self.pending.push_back((launch, event));
        if self.pending.len() < MOST_PENDING {
            return Ok(());
        }
        self.pending[MOST_PENDING / 2 - 1].1.wait()?;
        self.resolve(MOST_PENDING / 2)
    }

    /// The totals since the last call. The queue must have finished.
    pub(super) fn take(&mut self) -> Result<Vec<(StepId, f64)>> {
        self.resolve(self.pending.len())?;
        Ok(mem::take(&mut self.seconds).into_iter().collect())
    }

    /// Counts the oldest launches, which have ended.
    fn resolve(&mut self, count: usize) -> Result<()> {
        let ended: Vec<_> = self.pending.drain(..count).collect();
        for (Launch { step, kernel, size }, event) in &ended {
            let (shown, latest) = (duration(event)?, self.latest.entry((*step, *kernel)).or_default());
            (latest.seconds, latest.size) = ((shown - self.idle_seconds).max(shown / 16.0), *size);
            *self.seconds.entry(*step).or_default() += latest.seconds;
        }
        self.tracer.as_mut().map_or(Ok(()), |tracer| tracer.record(&ended))
    }
}

impl Tracer {
    /// The two clocks are matched where a launch was queued, which both of them saw. The host's reading is always
    /// the later, so the launch that puts the device's clock earliest matches them best.
    fn record(&mut self, ended: &[(Launch, Event)]) -> Result<()> {
        let Some((_, first)) = ended.first() else { return Ok(()) };
        let zero = first.profiling_command_queued()?;
        let since_zero = |ticks: u64| Duration::from_nanos(ticks.saturating_sub(zero));
        let mut origin = self.queued[0];
        for ((_, event), on_host) in ended.iter().zip(self.queued.drain(..ended.len())) {
            origin = origin
                .min(on_host.checked_sub(since_zero(event.profiling_command_queued()?)).unwrap_or(origin));
        }
        for (launch, event) in ended {
            let start = self.free.max(origin + since_zero(event.profiling_command_start()?));
            self.free = start.max(origin + since_zero(event.profiling_command_end()?));
            self.recorder.device_kernel(self.device, launch.step, start..self.free);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_kernel_is_sampled_at_every_place_in_a_cycle() {
        let (latest, mut lots) = (Timing { seconds: SHORT / 4.0, size: 100.0 }, Rng::with_seed(1));
        let timed: Vec<u32> = (0..16_000).filter(|_| latest.stands_for(300.0, &mut lots).is_none()).collect();
        assert!((900..1100).contains(&timed.len()), "{}", timed.len());
        assert!((0..PERIOD).all(|place| timed.iter().any(|launch| launch % PERIOD == place)));
    }

    #[test]
    fn a_launch_that_may_be_long_is_always_timed() {
        for (seconds, size) in [(SHORT, 1.0), (SHORT / 4.0, 500.0)] {
            let (latest, mut lots) = (Timing { seconds, size: 100.0 }, Rng::with_seed(1));
            assert!((0..100).all(|_| latest.stands_for(size, &mut lots).is_none()));
        }
    }
}
