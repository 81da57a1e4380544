//! Writes a file beside its destination and then moves it there, so that no reader sees a part of it.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{FileError, Flaw};

/// It is removed if it is dropped unfinished.
pub struct Draft(NamedTempFile);

impl Draft {
    /// Fails if [`Draft::write`] could not even start.
    pub fn check(path: &Path) -> Result<(), FileError> {
        Draft::open(path).map(drop).map_err(|flaw| flaw.in_file(path))
    }

    pub fn write(
        path: &Path,
        contents: impl FnOnce(&mut BufWriter<&mut File>) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let written = Draft::open(path).and_then(|draft| draft.finish(path, |out| Ok(contents(out)?)));
        written.map_err(|flaw| flaw.in_file(path))
    }

    pub(super) fn open(path: &Path) -> Result<Draft, Flaw> {
        if path.is_dir() {
            return Err(Flaw::new("it is a folder"));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // The umask narrows these permissions, as it does for any new file.
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        file.map(Draft).map_err(|error| {
            Flaw::new(format!("cannot write in the folder {}: {}", folder.display(), error.kind()))
        })
    }

    pub(super) fn finish(
        mut self,
        path: &Path,
        contents: impl FnOnce(&mut BufWriter<&mut File>) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let mut out = BufWriter::new(self.0.as_file_mut());
        contents(&mut out)?;
        out.flush()?;
        drop(out);
        self.0.persist(path).map_err(io::Error::from)?;
        Ok(())
    }
}
