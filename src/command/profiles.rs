//! Finds the profile to predict with, and says what is wrong with it.

use std::fs;
use std::path::{Path, PathBuf};

use spp_perfmodel::Profile;
use spp_perfmodel::profile::{Origin, today};

use super::arguments::Place;
use super::ranking::may_use_devices;
use super::{calibration, terminal};
use crate::machine::{self, DEVICES, fingerprint};
use crate::{Error, Runner};

/// The noise of a machine that was busy when it was measured.
const NOISY: f64 = 0.2;

/// `None` under a launcher that finds no profile: the other ranks would disturb a calibration.
/// Likewise under Oclgrind.
pub fn find(runner: &Runner, named: Option<&Path>, places: &[Place]) -> Result<Option<Profile>, Error> {
    let with_devices = may_use_devices(places.iter().flat_map(|place| &place.placement));
    let found = named.map_or_else(|| own(runner, with_devices), |named| machine::open(named).map(Some))?;
    if with_devices && found.as_ref().is_some_and(machine::is_described_by) {
        DEVICES.flaws.iter().for_each(|flaw| note(flaw));
    }
    Ok(found.map(machine::within_limit))
}

fn own(runner: &Runner, with_devices: bool) -> Result<Option<Profile>, Error> {
    if let Some(profile) = machine::kept(Some(runner.home()?), with_devices) {
        return Ok(Some(profile));
    }
    let path = cached(runner)?;
    if let (true, Err(why)) = (path.exists(), Profile::load(&path)) {
        let aside = path.with_extension("damaged");
        fs::rename(&path, &aside).map_err(Error::system("move a damaged profile aside"))?;
        let why = why.to_string();
        note(&format!("{}; it is now {}", why.lines().next().unwrap_or_default(), aside.display()));
    }
    if runner.launched_ranks().is_some() || spp_executors::under_oclgrind() {
        return Ok(None);
    }
    calibration::first(runner, &path).map(Some)
}

/// `spp machine`: the list of built-in profiles, or the text of one.
pub fn shipped(name: Option<&str>) -> Result<String, Error> {
    let Some(name) = name else {
        let named = Profile::shipped().filter_map(|(name, _)| Some((name, Profile::named(name)?)));
        return Ok(named.map(|(name, profile)| format!("{name:<12} {}\n", profile.name)).collect());
    };
    let found = Profile::shipped().find(|&(own, _)| own == name).map(|(_, text)| text.to_owned());
    found.ok_or_else(|| {
        Error::Usage(format!("there is no built-in profile `{name}`, only {}", machine::shipped_names()))
    })
}

/// A line on how to get each kind of unit that `profile` lacks, and one for each reason to distrust it.
pub fn tell_flaws(profile: &Profile) {
    if profile.origin == Origin::Invented {
        note(&format!("the profile is invented, not measured: {}", profile.name));
    } else if profile.origin == Origin::Sheet {
        note(&format!("the profile follows from a data sheet, and was not measured: {}", profile.name));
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

/// Where this machine's profile is kept.
pub fn cached(runner: &Runner) -> Result<PathBuf, Error> {
    Ok(runner.home()?.join(machine::file_name(&fingerprint())))
}

fn note(text: &str) {
    terminal::tell(&format!("Note: {text}\n"));
}
