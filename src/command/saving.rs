//! `--save`: destinations that are checked before the run, and written after it.

use std::path::{Path, PathBuf};

use crate::{Error, Script, formats};
use scl_lang::data::Data;

/// Each destination, with the number of its output.
pub struct Destinations<'a>(Vec<(usize, &'a Path)>);

impl<'a> Destinations<'a> {
    pub fn check(script: &Script, wanted: &'a [(String, PathBuf)]) -> Result<Destinations<'a>, Error> {
        let mut checked: Vec<(usize, &Path)> = Vec::new();
        for (name, path) in wanted {
            let Some((index, (_, ty))) = script.outputs().enumerate().find(|(_, (own, _))| own == name)
            else {
                let names: Vec<_> = script.outputs().map(|(name, _)| name).collect();
                return Err(Error::Usage(format!("the program has no output `{name}`, only {names:?}")));
            };
            formats::check_destination(path, ty)?;
            checked.push((index, path));
        }
        Ok(Destinations(checked))
    }

    pub fn save(&self, outputs: &[Data]) -> Result<(), Error> {
        Ok(self.0.iter().try_for_each(|&(index, path)| formats::save(path, &outputs[index]))?)
    }
}
