//! Writes a file beside its destination and then moves it there, so that no reader sees a part of it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use spp_executors::Scratch;

use super::{FileError, Flaw};

/// It is removed if it is dropped unfinished.
pub struct Draft {
    scratch: Scratch,
    destination: PathBuf,
}

impl Draft {
    /// Fails if [`Draft::write`] could not even start.
    pub fn check(path: &Path) -> Result<(), FileError> {
        Draft::open(path).map(drop).map_err(|flaw| flaw.in_file(path))
    }

    pub fn write(
        path: &Path,
        contents: impl FnOnce(&mut BufWriter<&mut File>) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let written = Draft::open(path).and_then(|draft| draft.finish(|out| Ok(contents(out)?)));
        written.map_err(|flaw| flaw.in_file(path))
    }

    pub(super) fn open(path: &Path) -> Result<Draft, Flaw> {
        // A link is followed, as by any program that writes a file in place.
        let destination = path.canonicalize().unwrap_or_else(|_| path.into());
        if fs::metadata(&destination).is_ok_and(|found| !found.is_file()) {
            return Err(Flaw::new(if path.is_dir() { "it is a folder" } else { "it is not a regular file" }));
        }
        let folder =
            destination.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let scratch = Scratch::within(folder).map_err(|error| {
            Flaw::new(format!("cannot write in the folder {}: {error}", folder.display()))
        })?;
        Ok(Draft { scratch, destination })
    }

    pub(super) fn finish(
        self,
        contents: impl FnOnce(&mut BufWriter<&mut File>) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let draft = self.scratch.path().join("draft");
        let mut file = File::create(&draft)?;
        if let Ok(old) = fs::metadata(&self.destination) {
            file.set_permissions(old.permissions())?;
        }
        let mut out = BufWriter::new(&mut file);
        contents(&mut out)?;
        out.flush()?;
        // A network file system may report a full disk only now.
        out.get_ref().sync_data()?;
        Ok(fs::rename(draft, &self.destination)?)
    }
}
