//! `--trace`: names what the executor recorded after its place in the source, and writes the timelines.

use std::collections::BTreeSet;
use std::path::Path;

use crate::formats::Draft;
use crate::{Error, Plan, Runner};
use serde_json::Map;
use spp_executors::trace::{Event, Recorder, Source, Track};
use spp_reports::timeline::{self, Cut, Slice, Timeline};

use super::terminal;

/// Over all ranks of a run. It makes a file of about 30 MB.
const MOST_EVENTS: usize = 150_000;
/// Of a line of source that an event quotes.
const MOST_CHARACTERS: usize = 100;

/// Every rank must call it: they start their clocks together.
pub fn recorder(runner: &Runner) -> Result<Recorder, Error> {
    runner.together(Ok(()))?;
    Ok(Recorder::keeping(MOST_EVENTS / runner.launched_ranks().unwrap_or(1)))
}

pub fn timeline(plan: &Plan, recorder: &Recorder) -> Timeline {
    let (events, omitted) = recorder.take();
    let tracks: Vec<Track> =
        BTreeSet::from_iter(events.iter().map(|event| event.track)).into_iter().collect();
    let slice = |event: &Event| slice(plan, event, tracks.partition_point(|&track| track < event.track));
    Timeline {
        tracks: tracks.iter().map(|&track| track_name(track)).collect(),
        slices: events.iter().map(slice).collect(),
        cuts: omitted
            .iter()
            .map(|rest| Cut { extent: slice(&rest.extent), count: rest.count, busy: rest.busy.as_secs_f64() })
            .collect(),
    }
}

/// Each run comes with its name, and has a timeline for each of its ranks.
pub fn write(path: &Path, runs: &[(String, Vec<Timeline>)]) -> Result<(), Error> {
    let mut named = Vec::new();
    for (run, ranks) in runs {
        let name = |rank| if ranks.len() > 1 { format!("{run} (rank {rank})") } else { run.clone() };
        named.extend(ranks.iter().enumerate().map(|(rank, timeline)| (name(rank), timeline)));
    }
    Draft::write(path, |out| timeline::write(out, &named))?;
    let left_out: u64 = runs.iter().map(|(_, ranks)| timeline::left_out(ranks)).sum();
    if left_out > 0 {
        terminal::tell(&format!(
            "Note: the trace is cut: it keeps the first calls of each step, and sums up {left_out} later ones\n"
        ));
    }
    Ok(())
}

fn slice(plan: &Plan, event: &Event, track: usize) -> Slice {
    let label = event.label;
    let mut name = label.number.map_or(label.what.to_owned(), |number| format!("{} {number}", label.what));
    let mut details = Map::new();
    let site = match label.source {
        Source::Program => None,
        Source::Step(step) => Some(plan.steps[step.0].site()),
        Source::Site(site) => Some(site),
    };
    if let Some(span) = site.map(|site| site.user_span()) {
        let position = plan.sources.position(span);
        let file = Path::new(position.file).file_name().map_or(position.file.into(), |f| f.to_string_lossy());
        name = format!("{file}:{} {name}", position.line);
        let first_line = plan.sources.text(span).lines().next().unwrap_or_default();
        details.insert("source".into(), first_line.chars().take(MOST_CHARACTERS).collect::<String>().into());
    }
    details.extend(event.item.map(|item| ("item".into(), item.into())));
    details.extend(event.bytes.map(|bytes| ("bytes".into(), bytes.into())));
    let [start, end] = [event.time.start, event.time.end].map(|time| time.as_secs_f64());
    let category = if event.track == Track::Phases { "phase" } else { label.what };
    Slice { track, name, category: category.into(), start, end, details }
}

fn track_name(track: Track) -> String {
    match track {
        Track::Phases => "phases".into(),
        Track::Cpu => "cpu".into(),
        Track::Thread(number) => format!("thread {number}"),
        Track::Device(index) => format!("opencl:{index}"),
        Track::Transfers => "transfers".into(),
        Track::Messages => "messages".into(),
    }
}
