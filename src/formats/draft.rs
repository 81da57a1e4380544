//! Writes a file beside its destination and then moves it there, so that no reader sees a part of it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use spp_executors::Scratch;

use super::{FileError, Flaw};
use crate::Error;

/// It is removed if it is dropped unfinished.
pub struct Draft {
    scratch: Scratch,
    destination: PathBuf,
}

/// What two paths of one file have in common.
#[derive(PartialEq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Draft {
    /// Fails if [`Draft::write`] could not even start on one of all that a command writes, or if one would replace
    /// another or the file that standard output goes to.
    pub fn check<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Result<(), Error> {
        let identity = |path: &Path| match fs::metadata(path) {
            Ok(file) => Identity::Existing { device: file.dev(), inode: file.ino() },
            Err(_) => Identity::New(path.into()),
        };
        let mut taken = vec![(identity("/dev/stdout".as_ref()), "standard output".to_owned())];
        for path in paths {
            let path = path.as_ref();
            let own = identity(&Draft::open(path).map_err(|flaw| flaw.in_file(path))?.destination);
            if let Some((_, other)) = taken.iter().find(|(earlier, _)| *earlier == own) {
                let path = path.display();
                return Err(Error::Usage(format!(
                    "{path} would be saved twice, as it is the same file as {other}"
                )));
            }
            taken.push((own, path.display().to_string()));
        }
        Ok(())
    }

    pub fn write(
        path: &Path,
        contents: impl FnOnce(&mut BufWriter<&mut File>) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let written = Draft::open(path).and_then(|draft| draft.finish(|out| Ok(contents(out)?)));
        written.map_err(|flaw| flaw.in_file(path))
    }

    pub(super) fn open(path: &Path) -> Result<Draft, Flaw> {
        let destination = followed(path);
        if fs::metadata(&destination).is_ok_and(|found| !found.is_file()) {
            return Err(Flaw::new(if path.is_dir() { "it is a folder" } else { "it is not a regular file" }));
        }
        let folder = folder_of(&destination);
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

/// Where a program that writes in place would write: links are followed, even to a file that is not there yet.
fn followed(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |path: &PathBuf| fs::read_link(path).ok().map(|target| folder_of(path).join(target));
    let last = std::iter::successors(Some(path.into()), next).take(MOST_LINKS).last().unwrap_or_default();
    match (folder_of(&last).canonicalize(), last.file_name()) {
        (Ok(folder), Some(name)) => folder.join(name),
        _ => last,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
