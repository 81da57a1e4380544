//! This machine as the model knows it: its fingerprint, and where its profile is.
//!
//! The cache folder holds one profile per fingerprint, so unlike machines can share a home folder, and a machine
//! with other devices, or that gains MPI, is measured again.

pub mod calibration;
mod devices;
pub mod load;
pub mod timings;

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use scl_lang::data::Data;
use spp_executors::{mpi_availability, topology};
use spp_perfmodel::profile::Origin;
use spp_perfmodel::{Predictor, Profile, Uncompiled};
use spp_placement::host::Host;

pub use devices::DEVICES;

use crate::{Error, Plan, Runner};

pub fn host() -> Host {
    Host {
        nodes: spp_executors::named_hosts(),
        sockets: Some(topology::equal_runs(
            &topology::cpus().iter().map(|cpu| cpu.socket).collect::<Vec<_>>(),
        )),
        devices: DEVICES.descriptions(),
        ..Host::this().clone()
    }
}

pub fn fingerprint() -> String {
    host().fingerprint(mpi_availability().is_ok())
}

/// Whether `profile` was measured here, with MPI or without, beside whatever devices.
fn shares_cpus(profile: &Profile) -> bool {
    profile.origin == Origin::Measured && [true, false].into_iter().any(|has_mpi| fits_cpus(profile, has_mpi))
}

fn fits_cpus(profile: &Profile, has_mpi: bool) -> bool {
    let own = Host { nodes: spp_executors::named_hosts(), ..Host::this().clone() }.fingerprint(has_mpi);
    let parts = |text| str::split(text, "; ").filter(|part| !part.starts_with("OpenCL ["));
    parts(&profile.fingerprint).eq(parts(&own))
}

/// The same, beside the devices that there are now.
pub fn is_described_by(profile: &Profile) -> bool {
    shares_cpus(profile)
        && [true, false].into_iter().any(|has_mpi| profile.fingerprint == host().fingerprint(has_mpi))
}

/// The name in the cache folder of the profile that has this fingerprint.
pub fn file_name(fingerprint: &str) -> String {
    let hash = blake3::hash(format!("{} {fingerprint}", Profile::FORMAT).as_bytes());
    format!("profile-{:.12}.toml", hash.to_hex().as_str())
}

/// A file or, if there is none of that name, a built-in profile.
pub fn open(machine: &Path) -> Result<Profile, Error> {
    let is_name = !machine.is_file() && machine.components().count() == 1 && machine.extension().is_none();
    let unknown =
        |name| format!("there is no file `{name}`, and the built-in profiles are {}", shipped_names());
    match machine.to_str().filter(|_| is_name) {
        Some(name) => Profile::named(name).ok_or_else(|| Error::Machine(unknown(name).into())),
        None => Profile::load(machine).map_err(Error::machine),
    }
}

pub fn shipped_names() -> String {
    Profile::shipped().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
}

/// A container or a batch job may have less memory than the machine, and the next one another amount.
pub fn within_limit(mut profile: Profile) -> Profile {
    if shares_cpus(&profile) {
        profile.cpu.memory_gb = profile.cpu.memory_gb.min(Host::this().usable_bytes() as f64 / 1e9);
    }
    profile
}

/// Its start-up includes what a run of `plan` would have to compile, unless `profile` is of another machine.
pub fn predictor<'p>(
    runner: &Runner,
    plan: &'p Plan,
    loaded: &[Data],
    profile: &'p Profile,
) -> Predictor<'p> {
    let mut predictor = Predictor::new(plan, loaded, profile);
    predictor.compiling(uncompiled(runner, plan, profile));
    predictor
}

pub fn uncompiled(runner: &Runner, plan: &Plan, profile: &Profile) -> Uncompiled {
    let Some(home) = runner.home().ok().filter(|_| shares_cpus(profile)) else {
        return Uncompiled::default();
    };
    let on = |device| spp_executors::uncompiled(plan, &home, device);
    Uncompiled { cpu: on(None), devices: (0..profile.devices.len()).map(Some).map(on).collect() }
}

/// Gives `predictor` what earlier runs on this machine have left.
pub fn recall(runner: &Runner, plan: &Plan, loaded: &[Data], predictor: &mut Predictor) {
    predictor.recall(&timings::read(runner), timings::job(plan, loaded));
}

/// Whether timings made here say anything about the machine of `profile`. A copy that was edited asks what if.
pub fn is_own(runner: &Runner, profile: &Profile, with_devices: bool) -> bool {
    let is_here = if with_devices { is_described_by(profile) } else { shares_cpus(profile) };
    is_here
        && stored(runner.home().ok(), &profile.fingerprint).is_none_or(|own| within_limit(own) == *profile)
}

/// This machine's profile, if it has been measured. Starting a driver can take longer than a prediction, so for work
/// on CPUs alone the latest profile of those serves, whatever its devices.
pub fn kept(home: Option<PathBuf>, with_devices: bool) -> Option<Profile> {
    if with_devices {
        return stored(home, &fingerprint());
    }
    let files = homes(home).flat_map(fs::read_dir).flatten().flatten();
    let mut files: Vec<_> =
        files.filter(|file| file.file_name().to_string_lossy().starts_with("profile-")).collect();
    files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|own| own.modified()).ok()));
    files.into_iter().find_map(|file| {
        let profile = Profile::load(&file.path()).ok()?;
        let is_own = file.file_name() == *file_name(&profile.fingerprint);
        (is_own && fits_cpus(&profile, mpi_availability().is_ok())).then_some(profile)
    })
}

fn stored(home: Option<PathBuf>, fingerprint: &str) -> Option<Profile> {
    homes(home).find_map(|home| Profile::load(&home.join(file_name(fingerprint))).ok())
}

/// A cache folder that cannot be written still serves its own profiles.
fn homes(home: Option<PathBuf>) -> impl Iterator<Item = PathBuf> {
    crate::cache::preferred().into_iter().chain(home)
}
