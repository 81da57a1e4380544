//! What every calibration needs, whether its probes run in processes of their own or in this one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use rustix::fs::{Advice, fadvise};
use spp_executors::Scratch;
use spp_perfmodel::Profile;
use spp_perfmodel::calibrate::{Inventory, Survey};

use crate::{Error, Runner};

/// `ranks` says why there are none, if so.
pub fn inventory(runner: &Runner, ranks: Result<(), String>) -> Inventory {
    // While this process held a driver open, the probes would start it sooner than a run does.
    let devices = super::devices::DEVICES.facts.clone();
    let disk_gb_per_s = runner.home().ok().and_then(|home| disk_speed(&home).ok());
    Inventory { host: super::host(), devices, ranks, disk_gb_per_s }
}

/// The GB a second at which a file in `folder` is read, once the system has dropped its copy.
fn disk_speed(folder: &Path) -> io::Result<f64> {
    let (scratch, mut bytes) = (Scratch::within(folder)?, vec![0; 16 << 20]);
    // A file system might compress anything but noise.
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    let file = File::create_new(scratch.path().join("noise"))?;
    file.write_all_at(&bytes, 0).and_then(|()| file.sync_data())?;
    fadvise(&file, 0, None, Advice::DontNeed)?;
    let since = Instant::now();
    file.read_exact_at(&mut bytes, 0).map(|()| bytes.len() as f64 / 1e9 / since.elapsed().as_secs_f64())
}

/// The profile at `path`, which is fitted to a `survey` unless another process gets there first.
pub fn once(
    runner: &Runner,
    path: &Path,
    survey: impl FnOnce() -> Result<Survey, Error>,
) -> Result<Profile, Error> {
    let _turn = take_turn(runner)?;
    if let Ok(profile) = Profile::load(path) {
        return Ok(profile);
    }
    survey()?.fit().map_err(Error::machine)?.profile.save(path).map_err(Error::machine)?;
    Profile::load(path).map_err(Error::machine)
}

/// Waits until no other process calibrates, as each would slow the other. The turn ends when the file is closed.
pub fn take_turn(runner: &Runner) -> Result<File, Error> {
    let file = File::create(runner.home()?.join("calibration.lock"));
    let file = file.map_err(Error::system("write in the cache folder"))?;
    // Some cluster file systems have no locks, and a noisier profile is better than none.
    let _ = file.lock();
    Ok(file)
}
