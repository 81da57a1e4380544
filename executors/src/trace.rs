//! Records when each piece of work of one rank ran, and where, from any thread.
//!
//! A recorder that is off reads no clock and takes no lock. One that is on holds a bounded number of events: it
//! keeps the first ones of each label on each track, and adds up the rest, so work after a long loop still shows.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use scl_lang::source::Site;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::{Activity, Entry};
use spp_placement::plan::StepId;

use crate::pool::lock;

/// The events of one label that a track keeps.
const MOST_ALIKE: usize = 2_000;

/// Clones record into the same timeline. The default is off.
#[derive(Clone, Default)]
pub struct Recorder(Option<Arc<Mutex<Recording>>>, Kernels);

/// The track that takes the CPU's kernels.
#[derive(Clone, Copy, Default, PartialEq)]
enum Kernels {
    #[default]
    Cpu,
    CallingThread,
}

/// Work under way, which is recorded when this is dropped.
#[must_use]
pub struct Span<'a> {
    /// With the start, if the recorder is on.
    recording: Option<(&'a Mutex<Recording>, Instant)>,
    /// `None` for that of the thread that drops it.
    track: Option<Track>,
    label: Label,
    item: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    Phases,
    /// The CPU as one unit.
    Cpu,
    /// Threads count in the order of their first events, after the one that made the recorder.
    Thread(usize),
    /// By its index among the machine's devices.
    Device(usize),
    Transfers,
    Messages,
}

/// What the events that do the same work have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub source: Source,
    pub what: &'static str,
    /// Which of several, such as the stages of a pipe.
    pub number: Option<usize>,
}

/// Where in the program some work comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Program,
    Step(StepId),
    Site(Site),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub track: Track,
    pub label: Label,
    /// Since the recorder was made.
    pub time: Range<Duration>,
    pub item: Option<usize>,
    pub bytes: Option<u64>,
}

/// The events of one label on one track that were not kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Omitted {
    /// The first of them, stretched to the end of the last.
    pub extent: Event,
    pub count: u64,
    pub busy: Duration,
}

struct Recording {
    origin: Instant,
    most_events: usize,
    threads: Vec<ThreadId>,
    events: Vec<Event>,
    /// How many were kept, and those that were not.
    alike: FxHashMap<(Track, Label), (usize, Option<Omitted>)>,
}

impl Recorder {
    /// Its clock starts now.
    pub fn keeping(most_events: usize) -> Recorder {
        let (origin, threads) = (Instant::now(), vec![thread::current().id()]);
        let (events, alike) = Default::default();
        Recorder(
            Some(Arc::new(Mutex::new(Recording { origin, most_events, threads, events, alike }))),
            Kernels::Cpu,
        )
    }

    /// For subteams, which call kernels at the same time, and so cannot share the CPU's track.
    pub fn by_thread(&self) -> Recorder {
        Recorder(self.0.clone(), Kernels::CallingThread)
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Work on the track of the calling thread. Spans may nest.
    pub fn span(&self, source: impl Into<Source>, what: &'static str) -> Span<'_> {
        let recording = self.0.as_deref().map(|recording| (recording, Instant::now()));
        Span { recording, track: None, label: Label::of(source.into(), what), item: None }
    }

    pub fn phase(&self, name: &'static str) -> Span<'_> {
        let mut span = self.span(Source::Program, name);
        span.track = Some(Track::Phases);
        span
    }

    /// One call of a step that has just ended on the host. Devices record their own kernels.
    pub fn call(&self, entry: Entry, bytes: u64, seconds: f64) {
        if self.is_on() {
            let end = Instant::now();
            self.call_during(entry, bytes, end - Duration::from_secs_f64(seconds)..end);
        }
    }

    /// The same for a call that took this time.
    pub fn call_during(&self, entry: Entry, bytes: u64, time: Range<Instant>) {
        let Some(recording) = &self.0 else { return };
        let track = match (entry.activity, entry.unit) {
            (Activity::Kernel, UnitKind::OpenCl) => return,
            (Activity::Kernel, UnitKind::Cpu) if self.1 == Kernels::CallingThread => {
                lock(recording).own_thread()
            }
            (Activity::Kernel, UnitKind::Cpu) => Track::Cpu,
            (Activity::Transfer, _) => Track::Transfers,
            (Activity::Exchange | Activity::Collective, _) => Track::Messages,
        };
        let label = Label::of(entry.step.into(), entry.activity.name());
        lock(recording).add(track, label, time, None, Some(bytes).filter(|&bytes| bytes > 0));
    }

    pub fn device_kernel(&self, device: usize, step: StepId, time: Range<Instant>) {
        if let Some(recording) = &self.0 {
            let label = Label::of(step.into(), Activity::Kernel.name());
            lock(recording).add(Track::Device(device), label, time, None, None);
        }
    }

    /// Takes all that was recorded, each list in the order of its starts.
    pub fn take(&self) -> (Vec<Event>, Vec<Omitted>) {
        let Some(mut recording) = self.0.as_deref().map(lock) else { return Default::default() };
        let mut events = std::mem::take(&mut recording.events);
        let mut omitted: Vec<_> = recording.alike.drain().filter_map(|(_, (_, rest))| rest).collect();
        events.sort_by_key(|event| event.time.start);
        omitted.sort_by_key(|rest| rest.extent.time.start);
        (events, omitted)
    }
}

impl Span<'_> {
    /// Tells it from others of its kind at the same place: `stage 2`.
    pub fn numbered(mut self, number: usize) -> Self {
        self.label.number = Some(number);
        self
    }

    /// Notes the index of the task, item or first point that it works on.
    pub fn item(mut self, item: usize) -> Self {
        self.item = Some(item);
        self
    }
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        if let Some((recording, start)) = self.recording {
            let end = Instant::now();
            let mut recording = lock(recording);
            let track = self.track.unwrap_or_else(|| recording.own_thread());
            recording.add(track, self.label, start..end, self.item, None);
        }
    }
}

impl Label {
    fn of(source: Source, what: &'static str) -> Label {
        Label { source, what, number: None }
    }
}

impl From<StepId> for Source {
    fn from(step: StepId) -> Source {
        Source::Step(step)
    }
}

impl From<Site> for Source {
    fn from(site: Site) -> Source {
        Source::Site(site)
    }
}

impl Recording {
    fn own_thread(&mut self) -> Track {
        let own = thread::current().id();
        Track::Thread(self.threads.iter().position(|&known| known == own).unwrap_or_else(|| {
            self.threads.push(own);
            self.threads.len() - 1
        }))
    }

    fn add(
        &mut self,
        track: Track,
        label: Label,
        time: Range<Instant>,
        item: Option<usize>,
        bytes: Option<u64>,
    ) {
        let time = time.start.duration_since(self.origin)..time.end.duration_since(self.origin);
        let event = Event { track, label, time: time.clone(), item, bytes };
        let (kept, omitted) = self.alike.entry((track, label)).or_default();
        // The first of a label is kept even past the limit, as the program's text bounds their number.
        if *kept == 0 || *kept < MOST_ALIKE && self.events.len() < self.most_events {
            *kept += 1;
            return self.events.push(event);
        }
        let extent = Event { item: None, bytes: None, ..event };
        let omitted = omitted.get_or_insert(Omitted { extent, count: 0, busy: Duration::ZERO });
        omitted.extent.time.end = omitted.extent.time.end.max(time.end);
        omitted.count += 1;
        omitted.busy += time.end.saturating_sub(time.start);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn each_thread_has_a_track_and_their_spans_overlap() {
        let (recorder, barrier) = (Recorder::keeping(10), Barrier::new(2));
        let work = |item| {
            let _span = recorder.span(StepId(0), "task").item(item);
            barrier.wait();
        };
        thread::scope(|scope| {
            scope.spawn(|| work(1));
            work(0);
        });
        let (mut events, omitted) = recorder.take();
        events.sort_by_key(|event| event.item);
        assert_eq!([events[0].track, events[1].track], [Track::Thread(0), Track::Thread(1)]);
        assert!(events[0].time.start <= events[1].time.end && events[1].time.start <= events[0].time.end);
        assert_eq!(omitted, []);
    }

    #[test]
    fn a_long_loop_is_cut_and_what_follows_it_is_kept() {
        for (limit, kept) in [(usize::MAX, MOST_ALIKE), (10, 10)] {
            let recorder = Recorder::keeping(limit);
            (0..MOST_ALIKE + 5).for_each(|_| drop(recorder.span(StepId(0), "batch")));
            drop(recorder.span(StepId(1), "batch"));
            let (events, omitted) = recorder.take();
            assert_eq!((events.len(), events[kept].label.source), (kept + 1, Source::Step(StepId(1))));
            assert_eq!((omitted.len(), omitted[0].count as usize), (1, MOST_ALIKE + 5 - kept));
        }
    }
}
