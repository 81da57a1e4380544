//! Matrix Market, as programs really write it: any case, blank lines and comments anywhere, CRLF, and Fortran's
//! `D` exponents. A line that could be read in two ways is refused.

mod header;
mod lines;

use std::io::{self, BufReader, Read, Write};
use std::ops::Neg;

use scl_lang::data::Column;
use scl_lang::scalar::Scalar;

use super::contents::{Contents, Dense};
use super::sparse::{Entry, Sparse};
use super::{Flaw, zeros};
use header::{Field, Header, Symmetry};
use lines::{Parsed, Words};

pub fn read(file: impl Read + Send) -> Result<Contents, Flaw> {
    let mut file = BufReader::new(file);
    let header = Header::read(&mut file)?;
    if header.coordinate {
        let entries = lines::parse(file, &header, |words| entry(words, &header))?;
        return assemble(&header, &entries).map(Contents::Sparse);
    }
    let values = match header.field {
        Field::Integer => Column::Int(unpack(&header, lines::parse(file, &header, |words| words.int())?)?),
        _ => Column::F64(unpack(&header, lines::parse(file, &header, |words| words.real())?)?),
    };
    Ok(Contents::Dense(Dense { shape: vec![header.rows, header.cols], values }))
}

/// Floats are written with the fewest digits that read back as the same `f64`.
pub fn write(out: &mut impl Write, contents: &Contents) -> io::Result<()> {
    match contents {
        Contents::Sparse(sparse) => {
            writeln!(out, "%%MatrixMarket matrix coordinate real general")?;
            writeln!(out, "{} {} {}", sparse.rows(), sparse.cols, sparse.values.len())?;
            sparse
                .entries()
                .try_for_each(|(row, col, value)| writeln!(out, "{} {} {value:?}", row + 1, col + 1))
        }
        Contents::Dense(Dense { shape, values }) => {
            let [rows, cols] = [0, 1].map(|axis| shape.get(axis).copied().unwrap_or(1));
            let field = if values.ty().is_float() { "real" } else { "integer" };
            writeln!(out, "%%MatrixMarket matrix array {field} general\n{rows} {cols}")?;
            (0..values.len()).try_for_each(|k| match values.get(k % rows * cols + k / rows) {
                whole @ (Scalar::Int(_) | Scalar::Bool(_)) => writeln!(out, "{}", whole.to_int()),
                float => writeln!(out, "{:?}", float.to_f64()),
            })
        }
    }
}

#[inline(always)]
fn entry(words: &mut Words, header: &Header) -> Result<Entry, String> {
    let row = words.index("row", header.rows)?;
    let col = words.index("column", header.cols)?;
    let value = match header.field {
        Field::Real => words.real()?,
        Field::Integer => words.int()? as f64,
        Field::Pattern => 1.0,
    };
    if header.symmetry == Symmetry::Skew && row == col && value != 0.0 {
        return Err(format!("a skew-symmetric matrix has zeros on its diagonal, not {value}"));
    }
    Ok(Entry { row, col, value })
}

fn assemble(header: &Header, entries: &Parsed<Entry>) -> Result<Sparse, Flaw> {
    let stored = entries.in_order();
    if header.symmetry == Symmetry::General {
        return Sparse::assemble(header.rows, header.cols, stored);
    }
    let sign = if header.symmetry == Symmetry::Skew { -1.0 } else { 1.0 };
    let off_diagonal = stored.clone().filter(|entry| entry.row != entry.col);
    refuse_mirrored_pairs(off_diagonal.clone())?;
    let mirrored = off_diagonal.map(|e| Entry { row: e.col, col: e.row, value: sign * e.value });
    // With the usual lower triangle in order, this order leaves every row sorted.
    Sparse::assemble(header.rows, header.cols, stored.chain(mirrored))
}

/// Mirroring an entry whose mirror image is stored too would double both.
fn refuse_mirrored_pairs(entries: impl Iterator<Item = Entry> + Clone) -> Result<(), Flaw> {
    let mut upper: Vec<_> = entries.clone().filter(|e| e.row < e.col).map(|e| (e.col, e.row)).collect();
    if upper.is_empty() {
        return Ok(());
    }
    upper.sort_unstable();
    match entries.map(|e| (e.row, e.col)).find(|cell| upper.binary_search(cell).is_ok()) {
        None => Ok(()),
        Some((row, col)) => Err(Flaw::new(format!(
            "it stores both ({0}, {1}) and ({1}, {0}), so its banner should say `general`",
            row + 1,
            col + 1
        ))),
    }
}

/// Row-major cells from the columns of a matrix, or of its lower triangle.
fn unpack<T>(header: &Header, values: Parsed<T>) -> Result<Vec<T>, Flaw>
where
    T: Copy + Sync + Default + Neg<Output = T>,
{
    let Header { rows, cols, symmetry, .. } = *header;
    let mut cells = zeros(rows * cols)?;
    let first_row = |col| match symmetry {
        Symmetry::General => 0,
        Symmetry::Symmetric => col,
        Symmetry::Skew => col + 1,
    };
    let positions = (0..cols).flat_map(|col| (first_row(col)..rows).map(move |row| (row, col)));
    for (value, (row, col)) in values.in_order().zip(positions) {
        cells[row * cols + col] = value;
        match symmetry {
            Symmetry::General => {}
            Symmetry::Symmetric => cells[col * cols + row] = value,
            Symmetry::Skew => cells[col * cols + row] = -value,
        }
    }
    Ok(cells)
}
