//! Folders for unfinished files. They go when they are dropped, and also when the process is ended early.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, mem};

use crate::pool::lock;

pub(crate) const PREFIX: &str = ".spp-scratch-";

static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub struct Scratch(PathBuf);

impl Scratch {
    /// A new, hidden folder. Its files can be renamed into `parent`, which is on the same file system.
    pub fn within(parent: &Path) -> io::Result<Scratch> {
        let mut live = lock(&LIVE);
        let made = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent);
        let path = made.map_err(|error| io::Error::from(error.kind()))?.keep();
        live.push(path.clone());
        Ok(Scratch(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// For a process that is about to end. From now on, a thread that makes or drops one waits for that end, so it
    /// cannot report that its files have gone.
    pub fn remove_all() {
        static REMOVED: std::sync::Once = std::sync::Once::new();
        REMOVED.call_once(|| {
            let live = lock(&LIVE);
            // Whoever works in one may add a file while it is emptied.
            live.iter().for_each(|path| _ = fs::remove_dir_all(path).or_else(|_| fs::remove_dir_all(path)));
            mem::forget(live);
        });
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut live = lock(&LIVE);
        _ = fs::remove_dir_all(&self.0);
        live.retain(|path| *path != self.0);
    }
}
