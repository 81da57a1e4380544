//! A copy of the rows of a nested array, laid out so that a kernel can fold eight rows at once.
//!
//! Neighbouring rows form a *window*. In it, eight neighbours whose indices mostly keep the same distances from
//! their rows form a *band*, which stores no index per entry and reads its operand contiguously. The other rows
//! are sorted by length into *slices* of eight, stored column-wise as far as the shortest reaches, and what is left
//! of a row is its *tail*. Every row keeps the order of its entries, so any operator can fold it.
//!
//! The layout depends on the data alone. `codegen/support/slices.h` declares it for C.

mod piece;
#[cfg(test)]
#[allow(unsafe_code)]
mod tests;
mod window;

use std::ffi::c_void;
use std::ops::Range;

use crate::native::Memory;
use crate::pool::Pool;
use piece::{Piece, RawPiece};
use window::{Rows, Window};

/// What a row costs beyond its entries, in entries.
const ROW_WORK: usize = 3;

pub struct Slices {
    head: Box<Head>,
    windows: Vec<Window>,
    /// The work of all windows before each, and lastly of all.
    work_before: Vec<usize>,
    rows: Range<usize>,
    index_range: Range<i64>,
    /// What `head` and the raw pieces point to.
    _storage: (Vec<RawPiece>, Vec<Piece>),
}

/// `spp_slices`.
#[repr(C)]
struct Head {
    windows: usize,
    window_count: usize,
    pieces: usize,
}

impl Slices {
    /// Lays out `rows`, whose entries lie between `offsets` in `index` and in each of `streams`. `None` if they have
    /// no entries, if a row or an index does not fit in 31 bits, or if memory runs out.
    pub fn build(
        offsets: &[i64],
        index: Option<&[i64]>,
        streams: &[&Memory],
        rows: Range<usize>,
        pool: &Pool,
    ) -> Option<Slices> {
        let mut source = Rows { offsets, index, index_range: 0..0 };
        if rows.is_empty() || source.entries(rows.clone()).is_empty() || i32::try_from(rows.end).is_err() {
            return None;
        }
        let cuts = source.windows(rows.clone());
        let work_before: Vec<usize> = (cuts.iter().map(|cut| cut.start).chain([rows.end]))
            .map(|row| source.entries(rows.start..row).len() + ROW_WORK * (row - rows.start))
            .collect();
        let shares = shares(&work_before, pool.threads());
        let threads = shares.len();
        if let Some(index) = index {
            let extremes = pool.map(threads, threads, |share| {
                let own = cuts[shares[share].start].start..cuts[shares[share].end - 1].end;
                index[source.entries(own)].iter().map(|&at| (at, at)).reduce(hull)
            });
            let (least, greatest) = extremes.into_iter().flatten().reduce(hull)?;
            source.index_range = (least >= 0 && greatest < i32::MAX.into()).then(|| least..greatest + 1)?;
        }
        let build = |share: usize| Piece::build(share, &source, streams, &cuts[shares[share].clone()]);
        let built: Option<Vec<_>> = pool.map(threads, threads, build).into_iter().collect();
        let (pieces, windows): (Vec<Piece>, Vec<Vec<Window>>) = built?.into_iter().unzip();
        let (windows, raw): (_, Vec<RawPiece>) = (windows.concat(), pieces.iter().map(Piece::raw).collect());
        let head =
            Box::new(Head { windows: address(&windows), window_count: windows.len(), pieces: address(&raw) });
        Some(Slices {
            head,
            windows,
            work_before,
            rows,
            index_range: source.index_range,
            _storage: (raw, pieces),
        })
    }

    /// From the least index to just past the greatest. A kernel may load any element in this range, though it uses
    /// only those that a row names.
    pub fn index_range(&self) -> Range<i64> {
        self.index_range.clone()
    }

    /// At most `parts` ranges of rows that a kernel can run, none of them empty, of about equal work.
    pub fn split(&self, parts: usize) -> Vec<Range<usize>> {
        let edge = |window: usize| self.windows.get(window).map_or(self.rows.end, |window| window.first);
        shares(&self.work_before, parts).into_iter().map(|share| edge(share.start)..edge(share.end)).collect()
    }

    /// For `spp_task::slices`; valid while `self` lives.
    pub fn raw(&self) -> *const c_void {
        std::ptr::from_ref(&*self.head).cast()
    }
}

/// Cuts the windows into at most `parts` runs, each at the edge nearest to an equal share of the work.
fn shares(work_before: &[usize], parts: usize) -> Vec<Range<usize>> {
    let total = work_before[work_before.len() - 1];
    let edge = |part: usize| {
        let goal = total * part / parts;
        let after = work_before.partition_point(|&work| work < goal);
        after - usize::from(after > 0 && goal - work_before[after - 1] < work_before[after] - goal)
    };
    (0..parts).map(|part| edge(part)..edge(part + 1)).filter(|share| !share.is_empty()).collect()
}

fn hull(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}

fn address<T>(items: &[T]) -> usize {
    items.as_ptr().expose_provenance()
}
