//! Finds the profile to predict with, and says what is wrong with it.
//!
//! The cache folder holds one profile per fingerprint, so unlike machines can share a home folder, and a machine
//! with other devices, or that gains MPI, is measured again.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, Plan, Runner, cache};
use spp_executors::mpi_availability;
use spp_perfmodel::profile::{Origin, today};
use spp_perfmodel::{Profile, Uncompiled};
use spp_placement::host::Host;

use super::known_devices::DEVICES;
use super::{calibration, terminal};

/// The noise of a machine that was busy when it was measured.
const NOISY: f64 = 0.2;

/// `None` under a launcher that finds no profile: the other ranks would disturb a calibration.
/// Likewise under Oclgrind.
pub fn find(runner: &Runner, machine: Option<&Path>) -> Result<Option<Profile>, Error> {
    let mut found = machine.map_or_else(|| own(runner), |machine| open(machine).map(Some))?;
    let is_own =
        |profile: &&mut Profile| profile.origin == Origin::Measured && profile.fingerprint == fingerprint();
    if let Some(profile) = found.as_mut().filter(is_own) {
        // A container or a batch job may have less than the machine, and the next one another amount.
        profile.cpu.memory_gb = profile.cpu.memory_gb.min(Host::this().usable_bytes() as f64 / 1e9);
        DEVICES.flaws.iter().for_each(|flaw| note(flaw));
    }
    Ok(found)
}

fn own(runner: &Runner) -> Result<Option<Profile>, Error> {
    let path = cached(runner)?;
    // A cache folder that cannot be written still serves its profile.
    let mut kept = cache::preferred().map(|home| home.join(file_name())).into_iter().chain([path.clone()]);
    if let Some(profile) = kept.find_map(|path| Profile::load(&path).ok()) {
        return Ok(Some(profile));
    }
    if let (true, Err(why)) = (path.exists(), Profile::load(&path)) {
        let aside = path.with_extension("damaged");
        fs::rename(&path, &aside).map_err(Error::system("move a damaged profile aside"))?;
        let why = why.to_string();
        note(&format!("{}; it is now {}", why.lines().next().unwrap_or_default(), aside.display()));
    }
    if runner.launched_ranks().is_some() || spp_executors::under_oclgrind() {
        return Ok(None);
    }
    calibration::first(runner, &path)?;
    open(&path).map(Some)
}

/// A file or, if there is none of that name, a built-in profile.
pub fn open(machine: &Path) -> Result<Profile, Error> {
    let is_name = !machine.is_file() && machine.components().count() == 1 && machine.extension().is_none();
    match machine.to_str().filter(|_| is_name) {
        Some(name) => Profile::named(name).ok_or_else(|| {
            Error::Machine(
                format!("there is no file `{name}`, and the built-in profiles are {}", names()).into(),
            )
        }),
        None => Profile::load(machine).map_err(Error::machine),
    }
}

/// `spp machine`: the list of built-in profiles, or the text of one.
pub fn shipped(name: Option<&str>) -> Result<String, Error> {
    let Some(name) = name else {
        let named = Profile::shipped().filter_map(|(name, _)| Some((name, Profile::named(name)?)));
        return Ok(named
            .map(|(name, profile)| format!("{name:<12} {}  {}\n", profile.origin, profile.name))
            .collect());
    };
    let found = Profile::shipped().find(|&(own, _)| own == name).map(|(_, text)| text.to_owned());
    found.ok_or_else(|| Error::Usage(format!("there is no built-in profile `{name}`, only {}", names())))
}

/// A line on how to get each kind of unit that `profile` lacks, and one for each reason to distrust it.
pub fn tell_flaws(profile: &Profile) {
    if profile.origin == Origin::Invented {
        note(&format!("the profile is invented, not measured: {}", profile.name));
    } else if profile.fingerprint == fingerprint() {
        if profile.noise > NOISY {
            note("the machine was busy when it was measured; run `spp calibrate` when it is idle");
        }
        if let Some(days) = profile.stale_for(today()) {
            note(&format!(
                "the profile is {days} days old; `spp calibrate --check` says whether it still fits"
            ));
        }
    } else {
        return tell_if_foreign(profile, &fingerprint());
    }
    profile.missing.iter().for_each(|remedy| note(remedy));
}

/// A line if `profile` was measured on another machine than the one with this fingerprint.
pub fn tell_if_foreign(profile: &Profile, fingerprint: &str) {
    let differences =
        profile.differences(fingerprint).into_iter().map(|(own, other)| format!("{own}, not {other}"));
    let differences: Vec<_> = differences.collect();
    if !differences.is_empty() {
        note(&format!("the profile is of another machine: {}", differences.join("; ")));
    }
}

/// What a run of `plan` would have to compile. For another machine, nothing.
pub fn uncompiled(runner: &Runner, plan: &Plan, profile: &Profile) -> Uncompiled {
    let Some(home) = runner.home().ok().filter(|_| profile.fingerprint == fingerprint()) else {
        return Uncompiled::default();
    };
    let devices = (0..profile.devices.len()).map(|index| spp_executors::uncompiled(plan, &home, Some(index)));
    Uncompiled { cpu: spp_executors::uncompiled(plan, &home, None), devices: devices.collect() }
}

pub fn host() -> Host {
    Host {
        nodes: spp_executors::named_hosts(),
        devices: DEVICES.descriptions.clone(),
        ..Host::this().clone()
    }
}

pub fn fingerprint() -> String {
    host().fingerprint(mpi_availability().is_ok())
}

/// Where this machine's profile is kept.
pub fn cached(runner: &Runner) -> Result<PathBuf, Error> {
    Ok(runner.home()?.join(file_name()))
}

fn file_name() -> String {
    let hash = blake3::hash(format!("{} {}", Profile::FORMAT, fingerprint()).as_bytes());
    format!("profile-{:.12}.toml", hash.to_hex().as_str())
}

fn names() -> String {
    Profile::shipped().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
}

fn note(text: &str) {
    terminal::tell(&format!("Note: {text}\n"));
}
