//! Times a program in processes of its own, and keeps such timings in files.

use std::fs;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use spp_perfmodel::Phases;
use spp_perfmodel::calibrate::Timing;

use super::execution::Order;
use super::launching::{Job, launch};
use crate::formats::Draft;
use crate::{Error, Inputs, Runner};

pub fn time(
    runner: &Runner,
    (file, text): (&Path, &str),
    inputs: Inputs,
    order: Order,
) -> Result<Timing, Error> {
    let job = Job { file: file.into(), text: text.into(), inputs, reproducible: false, order, colour: false };
    let started = Instant::now();
    let execution = launch(runner, &job)?;
    let spp_reports::Phases { startup, prepare, run } = execution.times;
    let wall = started.elapsed().as_secs_f64();
    Ok(Timing { phases: Phases { startup, prepare, run }, tallies: execution.tallies, wall })
}

/// Other ranks would disturb the timings.
pub fn refuse_launcher(runner: &Runner, command: &str) -> Result<(), Error> {
    let refusal =
        |_| Err(Error::Usage(format!("`spp {command}` starts ranks itself, so run it without a launcher")));
    runner.launched_ranks().map_or(Ok(()), refusal)
}

/// `what` says what the file should be.
pub fn read_json<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T, Error> {
    let text = fs::read_to_string(path).map_err(|cause| Error::Source { path: path.into(), cause })?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|why| Error::Machine(format!("{} is not {what}: {why}", path.display()).into()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    Ok(Draft::write(path, |out| Ok(serde_json::to_writer(out, value)?))?)
}

/// Parses a budget of time.
pub fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds: &f64| seconds.is_finite() && *seconds > 0.0)
        .ok_or("it must be a number above 0")
}
