//! Chooses the folder for profiles and compiled kernels. If the user's own is read-only or full, as a home folder
//! often is on a compute node, a private one among the temporary files takes its place.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use spp_executors::Scratch;

/// Room for the kernels of a few programs.
const LEAST_FREE_BYTES: u64 = 4 << 20;

/// `$SPP_HOME`, or `spp` in the user's cache folder.
pub fn preferred() -> Option<PathBuf> {
    let chosen = env::var_os("SPP_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(dirs::cache_dir()?.join("spp")))
}

/// `tell` gets a line if it is not the preferred one. The error says what is wrong with both.
pub fn writable(preferred: Option<PathBuf>, tell: fn(&str)) -> Result<PathBuf, String> {
    let flaw = match preferred.map(|home| (prepare(&home), home)) {
        Some((Ok(home), _)) => return Ok(home),
        Some((Err(cause), home)) => format!("cannot write in the cache folder {}: {cause}", home.display()),
        None => "there is no cache folder".into(),
    };
    let spare = env::temp_dir().join(format!("spp-{}", rustix::process::geteuid().as_raw()));
    let home = make_private(&spare).and_then(|()| prepare(&spare));
    let home = home.map_err(|cause| format!("{flaw}, nor in {}: {cause}", spare.display()))?;
    tell(&format!("Note: {flaw}; using {} in its place", home.display()));
    Ok(home)
}

fn prepare(home: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(home)?;
    spp_executors::evict(home);
    // Only a write meets a quota.
    fs::write(Scratch::within(home)?.path().join("trial"), "\n")?;
    let disk = rustix::fs::statvfs(home)?;
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES {
        return Err(io::ErrorKind::StorageFull.into());
    }
    path::absolute(home)
}

/// Code is loaded from it, so no other user may have made it or be able to write in it.
fn make_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    match found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0 {
        true => Ok(()),
        false => Err(io::Error::other("it is not yours alone")),
    }
}
