//! Finds the profile to predict with, and calibrates when there is none.
//!
//! The cache folder holds one profile per fingerprint, so unlike machines can share a home folder, and a machine
//! that gains a device or MPI is measured again.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::{Error, Inputs, Runner};
use spp_executors::{DeviceInfo, mpi_availability};
use spp_perfmodel::calibrate::{self, Bench, DeviceFacts, Inventory, Probe, Timing};
use spp_perfmodel::profile::Host;
use spp_perfmodel::{Phases, Profile};

use super::execution::Order;
use super::launching::{Job, launch};
use super::terminal;

/// `None` under a launcher that finds no profile: the other ranks would disturb a calibration.
/// Likewise under Oclgrind.
pub fn find(runner: &Runner, machine: Option<&Path>) -> Result<Option<Profile>, Error> {
    let load = |path: &Path| Profile::load(path).map(Some).map_err(Error::machine);
    if let Some(path) = machine {
        return load(path);
    }
    let path = cached(runner)?;
    if !path.exists() {
        if runner.launched_ranks().is_some() || spp_executors::under_oclgrind() {
            return Ok(None);
        }
        let _turn = take_turn(runner)?;
        // Another process may have calibrated while this one waited.
        if !path.exists() {
            terminal::tell("Measuring this machine, once. `spp calibrate` does it again.\n");
            measure(runner, &path)?;
        }
    }
    load(&path)
}

/// `spp calibrate`.
pub fn calibrate(runner: &Runner, out: Option<PathBuf>) -> Result<(), Error> {
    if runner.launched_ranks().is_some() {
        return Err(Error::Usage("`spp calibrate` starts ranks itself, so run it without a launcher".into()));
    }
    let path = out.map_or_else(|| cached(runner), Ok)?;
    let _turn = take_turn(runner)?;
    let profile = measure(runner, &path)?;
    tell_flaws(&profile);
    let noise = 100.0 * profile.noise;
    terminal::show(&format!("Wrote {}. Repeated timings varied by {noise:.0}%.\n", path.display()))
}

/// A line on how to get each kind of unit that `profile` lacks, and one if it was measured on a busy machine.
pub fn tell_flaws(profile: &Profile) {
    const NOISY: f64 = 0.25;
    if profile.noise > NOISY {
        terminal::tell(
            "Note: the machine was busy when it was measured; run `spp calibrate` when it is idle\n",
        );
    }
    profile.missing.iter().for_each(|remedy| terminal::tell(&format!("Note: {remedy}\n")));
}

fn cached(runner: &Runner) -> Result<PathBuf, Error> {
    let fingerprint = Host::detect().fingerprint(mpi_availability().is_ok());
    let hash = blake3::hash(format!("{} {fingerprint}", Profile::FORMAT).as_bytes());
    Ok(runner.home()?.join(format!("profile-{:.12}.toml", hash.to_hex().as_str())))
}

/// Waits until no other process calibrates, as each would slow the other. The turn ends when the file is closed.
fn take_turn(runner: &Runner) -> Result<File, Error> {
    let file = File::create(runner.home()?.join("calibration.lock"));
    let file = file.map_err(Error::system("write in the cache folder"))?;
    // Some cluster file systems have no locks, and a noisier profile is better than none.
    let _ = file.lock();
    Ok(file)
}

fn measure(runner: &Runner, path: &Path) -> Result<Profile, Error> {
    const TICKS: u64 = 1000;
    let devices = spp_executors::devices().map_err(|why| why.to_string());
    let inventory = Inventory {
        host: Host::detect(),
        devices: devices.map(|devices| devices.into_iter().map(facts).collect()),
        ranks: mpi_availability().map_err(|why| why.to_string()),
    };
    let bar = terminal::progress_bar(TICKS);
    let mut progress = |done: f64, unit: &str| {
        bar.set_message(unit.to_owned());
        bar.set_position((done * TICKS as f64) as u64);
    };
    let profile =
        calibrate::calibrate(&inventory, &mut Processes(runner), &mut progress).map_err(Error::machine)?;
    profile.save(path).map_err(Error::machine)?;
    Ok(profile)
}

fn facts(device: DeviceInfo) -> DeviceFacts {
    let DeviceInfo { name, is_cpu, doubles, compute_units, memory, largest_buffer, .. } = device;
    DeviceFacts { name, is_cpu, doubles, compute_units, memory, largest_buffer }
}

/// Runs each probe in processes of its own.
struct Processes<'a>(&'a Runner);

impl Bench for Processes<'_> {
    fn run(&mut self, probe: &Probe) -> Result<Timing, String> {
        let job = Job {
            file: probe.name.into(),
            text: probe.text.into(),
            inputs: Inputs { set: probe.inputs.clone(), load: Vec::new() },
            order: Order::new(probe.placement.clone(), probe.repeat),
            colour: false,
        };
        let started = Instant::now();
        let execution = launch(self.0, &job).map_err(|error| error.to_string().trim_end().to_owned())?;
        let spp_reports::Phases { startup, prepare, run } = execution.times;
        let wall = started.elapsed().as_secs_f64();
        Ok(Timing { phases: Phases { startup, prepare, run }, ledger: execution.ledger(), wall })
    }
}
