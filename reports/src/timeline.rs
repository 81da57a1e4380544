//! When each piece of a run's work took place, and that as a file in the Trace Event format, which Perfetto opens.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// That of one rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// Their names, from the top down.
    pub tracks: Vec<String>,
    /// In the order of their starts. On one track, two are either apart or one lies within the other.
    pub slices: Vec<Slice>,
    pub cuts: Vec<Cut>,
}

/// Times are seconds from a moment that all ranks share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// An index into [`Timeline::tracks`].
    pub track: usize,
    pub name: String,
    pub category: String,
    pub start: f64,
    pub end: f64,
    pub details: Map<String, Value>,
}

/// Like slices that were too many to keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// From the start of the first to the end of the last.
    pub extent: Slice,
    pub count: u64,
    /// The sum of their lengths.
    pub busy: f64,
}

/// How many slices the `timelines` lack.
pub fn left_out(timelines: &[Timeline]) -> u64 {
    timelines.iter().flat_map(|timeline| &timeline.cuts).map(|cut| cut.count).sum()
}

/// Each timeline becomes a process of the given name, and each of its tracks a thread. An event takes one line.
pub fn write(out: &mut impl Write, timelines: &[(String, &Timeline)]) -> io::Result<()> {
    let mut separator = "";
    out.write_all(b"{\"traceEvents\":[")?;
    // A viewer takes a thread with its process's number for the main one, so all numbers differ.
    let mut process = 1;
    for (name, timeline) in timelines {
        for event in events(process, name, timeline) {
            write!(out, "{separator}\n{event}")?;
            separator = ",";
        }
        process += 1 + timeline.tracks.len() + timeline.cuts.len();
    }
    out.write_all(b"\n]}\n")
}

fn events<'a>(process: usize, name: &str, timeline: &'a Timeline) -> impl Iterator<Item = Value> + 'a {
    let thread = move |track: usize| process + 1 + track;
    let metadata = move |name: &str, tid: usize, args: Value| json!({ "ph": "M", "name": name, "pid": process, "tid": tid, "args": args });
    // Cuts overlap without nesting, so each has a track of its own.
    let cut_tracks =
        timeline.cuts.iter().map(|cut| format!("left out of {}", timeline.tracks[cut.extent.track]));
    let tracks = timeline.tracks.iter().cloned().chain(cut_tracks).enumerate().flat_map(move |(k, name)| {
        [
            metadata("thread_name", thread(k), json!({ "name": name })),
            metadata("thread_sort_index", thread(k), json!({ "sort_index": k })),
        ]
    });
    let cuts = timeline.cuts.iter().enumerate().map(move |(k, cut)| {
        let mut slice = cut.extent.clone();
        slice.name = format!("{} more of {}", cut.count, slice.name);
        slice.category = "left out".into();
        slice.details.extend([("count".into(), cut.count.into()), ("busy seconds".into(), cut.busy.into())]);
        complete(process, thread(timeline.tracks.len() + k), &slice)
    });
    let slices = timeline.slices.iter().map(move |slice| complete(process, thread(slice.track), slice));
    std::iter::once(metadata("process_name", process, json!({ "name": name })))
        .chain(tracks)
        .chain(slices)
        .chain(cuts)
}

fn complete(process: usize, thread: usize, slice: &Slice) -> Value {
    let [start, end] = [slice.start, slice.end].map(|seconds| (seconds * 1e9).round());
    json!({
        "ph": "X", "name": slice.name, "cat": slice.category, "pid": process, "tid": thread,
        "ts": microseconds(start), "dur": microseconds(end - start), "args": slice.details,
    })
}

/// A viewer gets the same whole `nanoseconds` back, whether it rounds a thousand times this or truncates it.
fn microseconds(nanoseconds: f64) -> f64 {
    let nearest = nanoseconds / 1e3;
    if nearest * 1e3 < nanoseconds { nearest.next_up() } else { nearest }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_viewer_that_truncates_gets_every_nanosecond_back() {
        for nanoseconds in (0..2_000_000).chain(1 << 45..(1 << 45) + 1000).map(|count: u64| count as f64) {
            assert_eq!((super::microseconds(nanoseconds) * 1e3).trunc(), nanoseconds);
        }
    }
}
