//! `spp calibrate`, and the quick calibration that a first prediction makes.

use std::path::{Path, PathBuf};

use clap::Args;
use spp_executors::mpi_availability;
use spp_perfmodel::Profile;
use spp_perfmodel::calibrate::{Bench, Drift, Probe, Survey, Timing};

use super::execution::Order;
use super::{profiles, terminal, timing, validation};
use crate::formats::{self, Draft};
use crate::machine::{self, calibration};
use crate::{Error, Inputs, Runner};

/// The seconds of a quick calibration, and of a full one.
const QUICK: f64 = 18.0;
const FULL: f64 = 110.0;
/// The fraction of them in which a full one tries its predictions.
const TRIALS: f64 = 0.4;

#[derive(Args)]
pub struct Calibrate {
    /// Write the profile here, not into the cache folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Measure fewer sizes, and try no predictions: some 20 seconds in place of two minutes
    #[arg(long)]
    quick: bool,
    /// Start only essential probes after this time
    #[arg(long, value_name = "SECONDS", value_parser = timing::seconds)]
    budget: Option<f64>,
    /// Also keep the raw timings in this JSON file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Measure nothing, and take the timings of this record
    #[arg(long, value_name = "FILE", conflicts_with_all = ["quick", "budget", "record"])]
    from: Option<PathBuf>,
    /// Write no profile, but say whether this machine's, or that one, still fits
    #[arg(long, value_name = "FILE|NAME", conflicts_with = "out")]
    check: Option<Option<PathBuf>>,
}

pub fn calibrate(runner: &Runner, options: &Calibrate) -> Result<(), Error> {
    timing::refuse_launcher(runner, "calibrate")?;
    if let Some(named) = &options.check {
        let profile = machine::open(&named.clone().map_or_else(|| profiles::cached(runner), Ok)?)?;
        profiles::tell_if_foreign(&profile, &machine::fingerprint());
        return check(&survey(runner, options, options.budget.unwrap_or(QUICK))?.drift_from(&profile));
    }
    if options.from.is_some() && options.out.is_none() {
        return Err(Error::Usage(
            "`--from` needs `--out`, since its timings may be of another machine".into(),
        ));
    }
    let path = options.out.clone().map_or_else(|| profiles::cached(runner), Ok)?;
    let seconds = options.budget.unwrap_or(if options.quick { QUICK } else { FULL });
    let for_trials = if options.quick || options.from.is_some() { 0.0 } else { TRIALS * seconds };
    let survey = survey(runner, options, seconds - for_trials)?;
    let (noise, mut fitted) = (survey.noise(), survey.fit().map_err(Error::machine)?);
    if for_trials > 0.0 {
        let _turn = calibration::take_turn(runner)?;
        fitted.profile.errors = validation::first_errors(runner, &fitted.profile, for_trials);
    }
    fitted.profile.save(&path).map_err(Error::machine)?;
    profiles::tell_flaws(&fitted.profile);
    let [usual, worst, misfit] = [noise.usual, noise.worst, fitted.misfit].map(|fraction| 100.0 * fraction);
    let spread = match worst > 0.0 {
        true => {
            format!("Repeated timings varied by {usual:.1}%, and by {worst:.0}% for the least steady probe.")
        }
        false => "No probe was repeated often enough to tell how timings vary.".into(),
    };
    terminal::show(&format!(
        "Wrote {}.\n{spread} \
         Of {} runs, {} were spikes, and {} were set aside because other machines took the cores.\nThe profile gives the times of the probes' kernels with a median error of \
         {misfit:.1}%.\n",
        path.display(),
        noise.runs,
        noise.spikes,
        noise.disturbed,
    ))
}

/// Calibrates with the essential probes alone into `path` unless another process does so first.
pub fn first(runner: &Runner, path: &Path) -> Result<Profile, Error> {
    calibration::once(runner, path, || {
        terminal::tell("Measuring this machine, once. `spp calibrate` does it more thoroughly.\n");
        measure(runner, 0.0)
    })
}

fn survey(runner: &Runner, options: &Calibrate, seconds: f64) -> Result<Survey, Error> {
    if let Some(path) = &options.from {
        return formats::read_json(path, "a record of `spp calibrate`");
    }
    Draft::check(options.record.iter().chain(&options.out))?;
    let _turn = calibration::take_turn(runner)?;
    let survey = measure(runner, seconds)?;
    options.record.iter().try_for_each(|path| formats::write_json(path, &survey))?;
    Ok(survey)
}

fn check(drifts: &[Drift]) -> Result<(), Error> {
    for Drift { place, work, slowdown } in drifts {
        let found = slowdown
            .map_or("is not in the profile".into(), |by| format!("takes {by:.2} times as long as predicted"));
        terminal::show(&format!("{work} on {place} {found}\n"))?;
    }
    match drifts.iter().any(Drift::is_stale) {
        true => {
            Err(Error::Machine("the profile is stale, or the machine is busy; run `spp calibrate`".into()))
        }
        false => terminal::show("The profile still fits this machine.\n"),
    }
}

fn measure(runner: &Runner, seconds: f64) -> Result<Survey, Error> {
    const TICKS: u64 = 1000;
    let inventory = calibration::inventory(runner, mpi_availability().map_err(|why| why.to_string()));
    let bar = terminal::progress_bar(TICKS);
    let mut progress = |done: f64| bar.set_position((done * TICKS as f64) as u64);
    Survey::take(inventory, seconds, &mut Processes(runner), &mut progress).map_err(Error::machine)
}

/// Runs each probe in processes of its own.
struct Processes<'a>(&'a Runner);

impl Bench for Processes<'_> {
    fn run(&mut self, probe: &Probe) -> Result<Timing, String> {
        let inputs = Inputs { set: probe.inputs.clone(), ..Inputs::default() };
        let order = Order { spread: probe.across_nodes, ..Order::new(probe.placement.clone(), probe.repeat) };
        let timing = timing::time(self.0, (Path::new(&probe.name), &probe.text), inputs, order);
        timing.map_err(|error| error.to_string().trim_start_matches("Error: ").trim_end().to_owned())
    }
}
