//! The records that `spp` keeps for itself, as JSON files.

use std::fs;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Draft;
use crate::Error;

/// `what` says what the file should be.
pub fn read_json<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T, Error> {
    let text = fs::read_to_string(path).map_err(|cause| Error::Source { path: path.into(), cause })?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|why| Error::Machine(format!("{} is not {what}: {why}", path.display()).into()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    Ok(Draft::write(path, |out| Ok(serde_json::to_writer(out, value)?))?)
}
