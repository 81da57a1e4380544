//! Files of numbers: Matrix Market (`.mtx`, `.mtx.gz`), NumPy's `.npy` and SciPy's sparse `.npz`. A grid can also
//! be saved as a picture, `.png`.
//!
//! A file loads as the declared type of an input, or not at all. Saved numbers read back bit for bit, and a
//! destination is either replaced whole or left as it was.

mod contents;
mod draft;
mod flaw;
mod json;
mod market;
mod npy;
mod npz;
mod sizes;
mod sparse;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use scl_lang::data::Data;
use scl_lang::types::Type;
use spp_reports::heat_map;

pub use draft::Draft;
pub use flaw::FileError;
pub use json::{read_json, write_json};

use contents::{Contents, Dense, Form};
use flaw::Flaw;
use sizes::{extent, threads, zeros};
use sparse::{Entry, Sparse};

/// Reads `path` as a value of type `ty`.
pub fn load(path: &Path, ty: &Type) -> Result<Data, FileError> {
    let read = || {
        let form = Form::of(ty)?;
        let file = File::open(path)?;
        let contents = match Format::of(path)? {
            Format::Market => market::read(file)?,
            Format::MarketGzip => market::read(MultiGzDecoder::new(file))?,
            Format::Png => return Err(Flaw::new("a picture can be saved, but not loaded")),
            Format::Npy => Contents::Dense(npy::read(BufReader::new(file))?),
            Format::Npz => Contents::Sparse(npz::read(BufReader::new(file))?),
        };
        Ok(Data { ty: ty.clone(), leaves: contents.into_leaves(form)? })
    };
    read().map_err(|flaw: Flaw| flaw.in_file(path))
}

/// A `sparse` with the row, column and value of each of `entries`, as a file of them would load.
pub fn assemble(rows: usize, cols: usize, entries: &[(usize, usize, f64)]) -> Result<Data, String> {
    let (rows, cols) = (extent(rows as u64)?, extent(cols as u64)?);
    if let Some((row, col, _)) = entries.iter().find(|&&(row, col, _)| row >= rows || col >= cols) {
        return Err(format!("the entry ({row}, {col}) lies outside the {rows} by {cols} matrix"));
    }
    let entries = entries.iter().map(|&(row, col, value)| Entry { row: row as u32, col: col as u32, value });
    let ty = contents::sparse_type(scl_lang::types::ScalarType::F64);
    let leaves = || Contents::Sparse(Sparse::assemble(rows, cols, entries)?).into_leaves(Form::of(&ty)?);
    Ok(Data { leaves: leaves().map_err(|flaw: Flaw| flaw.cause)?, ty })
}

/// Fails if [`save`] would refuse a value of type `ty`, or could not write at `path`. It leaves nothing behind.
pub fn check_destination(path: &Path, ty: &Type) -> Result<(), FileError> {
    open_destination(path, ty).map(drop).map_err(|flaw| flaw.in_file(path))
}

pub fn save(path: &Path, data: &Data) -> Result<(), FileError> {
    let write = || {
        let (format, draft) = open_destination(path, &data.ty)?;
        draft.finish(|out| {
            match (format, Contents::from_data(data)?) {
                (Format::Market, contents) => market::write(out, &contents)?,
                (Format::MarketGzip, contents) => {
                    let mut text = BufWriter::new(GzEncoder::new(out, flate2::Compression::default()));
                    market::write(&mut text, &contents)?;
                    text.into_inner().map_err(io::Error::from)?.finish()?;
                }
                (Format::Png, Contents::Dense(Dense { shape, values })) => {
                    heat_map::write(out, shape[0], shape[1], |at| values.get(at).to_f64())?;
                }
                (_, Contents::Dense(dense)) => npy::write(out, &dense)?,
                (_, Contents::Sparse(sparse)) => npz::write(out, &sparse)?,
            }
            Ok(())
        })
    };
    write().map_err(|flaw: Flaw| flaw.in_file(path))
}

/// An empty file beside `path`, which is removed unless it is renamed to `path`.
fn open_destination(path: &Path, ty: &Type) -> Result<(Format, Draft), Flaw> {
    let format = Format::of(path)?;
    format.accepts(Form::of(ty)?)?;
    Ok((format, Draft::open(path)?))
}

#[derive(Clone, Copy)]
enum Format {
    Market,
    MarketGzip,
    Npy,
    Npz,
    Png,
}

impl Format {
    fn of(path: &Path) -> Result<Format, Flaw> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        [
            (".mtx", Format::Market),
            (".mtx.gz", Format::MarketGzip),
            (".npy", Format::Npy),
            (".npz", Format::Npz),
            (".png", Format::Png),
        ]
        .into_iter()
        .find_map(|(ending, format)| name.ends_with(ending).then_some(format))
        .ok_or_else(|| Flaw::new("the name must end in .mtx, .mtx.gz, .npy or .npz, or .png for a picture"))
    }

    fn accepts(self, form: Form) -> Result<(), Flaw> {
        match (self, form) {
            (Format::Png, Form::Dense { rank: 2, .. }) => Ok(()),
            (Format::Png, _) => Err(Flaw::new("only a 2-D grid is saved as a picture")),
            (Format::Npy, Form::Sparse { .. }) => Err(Flaw::new("a sparse matrix is saved as .mtx or .npz")),
            (Format::Npz, Form::Dense { .. }) => Err(Flaw::new(".npz is for sparse matrices; use .npy")),
            (Format::Market | Format::MarketGzip, Form::Dense { rank: 3.., .. }) => {
                Err(Flaw::new("Matrix Market has two axes at most; use .npy"))
            }
            _ => Ok(()),
        }
    }
}
