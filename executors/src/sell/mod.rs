//! A copy of the rows of a nested array, laid out so that a kernel can fold several rows at once.
//!
//! Neighbouring rows form a *window*. In it, sixteen neighbours whose indices mostly keep the same distances from
//! their rows form a *DIA block*, which stores no index per entry and reads its operand contiguously. The other rows
//! are sorted by length into *slices* of eight, stored column-wise as far as the shortest reaches, and what is left
//! of a row is its *tail*. Every row keeps the order of its entries, so any operator can fold it.
//!
//! DIA blocks with the very same values share one copy of them, so a matrix of few coefficients streams almost nothing.
//!
//! A row so *long* that it would keep one thread busy after the others have finished is left out. Every thread folds
//! an equal share of it beforehand, from the program's own columns.
//!
//! The layout depends only on the data and the number of threads. `codegen/support/sell.h` declares it for C.

mod piece;
mod streams;
#[cfg(test)]
#[allow(unsafe_code)]
mod tests;
mod window;

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use scl_lang::fault::Fault;
use spp_placement::host::Host;

use crate::native::{BoundPass, Memory};
use crate::pool::Pool;
use piece::{Piece, RawPiece};
use streams::Streams;
use window::{LANES, Rows, Window, address, hull};

/// A row is long if it has more than this fraction of one thread's entries.
const LONG_FRACTION: usize = 4;
/// What a loop around a fold is taken to keep for each row in other columns.
const BYTES_BESIDE_A_ROW: u64 = 48;

/// Where each entry of some rows goes. It holds all that their index column does, in far fewer bytes.
pub struct Layout {
    windows: Vec<Window>,
    pieces: Vec<Piece>,
    /// The work of all windows before each, and lastly of all.
    work_before: Vec<usize>,
    /// The least and the greatest index in each window.
    extremes: Vec<Option<(i64, i64)>>,
    rows: Range<usize>,
    long_rows: Vec<usize>,
    index_range: Range<i64>,
}

/// A layout with the rows' other columns copied into it.
pub struct SellRows {
    pub layout: Arc<Layout>,
    head: Box<Head>,
    /// By piece.
    streams: Vec<Streams>,
    /// What `head` points to.
    _raw_pieces: Vec<RawPiece>,
}

/// `spp_slices`.
#[repr(C)]
struct Head {
    windows: usize,
    window_count: usize,
    pieces: usize,
    long_rows: usize,
    long_count: usize,
    shares: usize,
    /// Whether the rows and the columns beside them outgrow the caches. Only then does fetching those columns ahead pay.
    is_uncached: usize,
}

impl Layout {
    /// Lays out `rows`, whose entries lie between `offsets` in `index`. `None` if they have no entries, or if a row
    /// or an index does not fit in 31 bits. A row of at most `grain` entries is never long.
    pub fn of(
        offsets: &[i64],
        index: Option<&[i64]>,
        rows: Range<usize>,
        pool: &Pool,
        grain: usize,
    ) -> Option<Layout> {
        let mut source = Rows { offsets, index, index_range: 0..0, longest: usize::MAX };
        if rows.is_empty() || source.entries(rows.clone()).is_empty() || i32::try_from(rows.end).is_err() {
            return None;
        }
        if pool.threads() > 1 {
            source.longest = grain.max(source.entries(rows.clone()).len() / pool.threads() / LONG_FRACTION);
        }
        let long_rows =
            rows.clone().filter(|&row| source.entries(row..row + 1).len() > source.longest).collect();
        let (cuts, shares) = windows_in_shares(&source, rows.clone(), pool.threads());
        let threads = shares.len();
        let extremes =
            |cut: &Range<usize>| index?[source.entries(cut.clone())].iter().map(|&at| (at, at)).reduce(hull);
        let of_share = |share: usize| cuts[shares[share].clone()].iter().map(extremes).collect::<Vec<_>>();
        let extremes = pool.map(threads, threads, of_share).concat();
        if index.is_some() {
            let (least, greatest) = extremes.iter().flatten().copied().reduce(hull)?;
            source.index_range = (least >= 0 && greatest < i32::MAX.into()).then(|| least..greatest + 1)?;
        }
        let build = |share: usize| Piece::build(share, &source, &cuts, shares[share].clone());
        let (pieces, windows): (Vec<Piece>, Vec<_>) = pool.map(threads, threads, build).into_iter().unzip();
        let windows: Vec<Window> = windows.concat();
        let work_before =
            running_totals(windows.iter().map(|window| pieces[window.piece].tables.work(window)));
        Some(Layout {
            windows,
            pieces,
            work_before,
            extremes,
            rows,
            long_rows,
            index_range: source.index_range,
        })
    }

    pub fn has_long_rows(&self) -> bool {
        !self.long_rows.is_empty()
    }

    /// If no row is long, writes the indices of the rows' entries, one row after another.
    pub fn restore_index(&self, mut index: &mut [i64]) {
        for window in &self.windows {
            let mut entries = Vec::new();
            self.pieces[window.piece].visit(window, |placed| entries.push((placed.row, placed.index)));
            entries.sort_by_key(|&(row, _)| row);
            let own = index.split_off_mut(..entries.len()).expect("bug in spp: a layout outgrew its index");
            own.iter_mut().zip(entries).for_each(|(slot, (_, at))| *slot = at);
        }
    }

    /// From the least index to just past the greatest. A kernel may load any element in this range, though it uses
    /// only those that a row names.
    pub fn index_range(&self) -> Range<i64> {
        self.index_range.clone()
    }

    /// The same for `rows`, which are whole windows, if they have any indices.
    pub fn reach(&self, rows: &Range<usize>) -> Option<Range<usize>> {
        let own = &self.extremes[self.windows_before(rows.start)..self.windows_before(rows.end)];
        own.iter()
            .flatten()
            .copied()
            .reduce(hull)
            .map(|(least, greatest)| least as usize..greatest as usize + 1)
    }

    /// At most `parts` ranges that a kernel can run, none of them empty, of about equal work. `rows` are whole windows.
    pub fn split(&self, rows: &Range<usize>, parts: usize) -> Vec<Range<usize>> {
        let [first, last] = [rows.start, rows.end].map(|row| self.windows_before(row));
        let shares = shares(&self.work_before[first..=last], parts).into_iter();
        shares.map(|share| self.edge(first + share.start)..self.edge(first + share.end)).collect()
    }

    /// The whole windows among `rows` that can run without the others, as none can beside long rows.
    pub fn within(&self, rows: &Range<usize>) -> Range<usize> {
        let end = self.windows.partition_point(|window| window.last <= rows.end);
        if self.has_long_rows() { 0..0 } else { self.edge(self.windows_before(rows.start))..self.edge(end) }
    }

    fn windows_before(&self, row: usize) -> usize {
        self.windows.partition_point(|window| window.first < row)
    }

    fn edge(&self, window: usize) -> usize {
        self.windows.get(window).map_or(self.rows.end, |window| window.first)
    }
}

impl SellRows {
    /// Copies `streams`, whose rows lie between `offsets`, into `layout`. `None` if memory runs out.
    pub fn fill(layout: Arc<Layout>, offsets: &[i64], streams: &[&Memory], pool: &Pool) -> Option<SellRows> {
        let Layout { windows, pieces, long_rows, .. } = &*layout;
        let copy = |piece: usize| Streams::of(&pieces[piece], windows, offsets, streams);
        let streams: Vec<Streams> =
            pool.map(pieces.len(), pieces.len(), copy).into_iter().collect::<Option<_>>()?;
        let raw: Vec<RawPiece> =
            pieces.iter().zip(&streams).map(|(piece, streams)| piece.raw(streams)).collect();
        let head = Box::new(Head {
            windows: address(windows),
            window_count: windows.len(),
            pieces: address(&raw),
            long_rows: address(long_rows),
            long_count: long_rows.len(),
            shares: pool.threads(),
            is_uncached: 0,
        });
        let mut rows = SellRows { layout, head, streams, _raw_pieces: raw };
        let bytes = rows.bytes() + BYTES_BESIDE_A_ROW * rows.layout.rows.len() as u64;
        let cache = Host::this().caches_kib.last().map_or(0, |kib| kib << 10);
        rows.head.is_uncached = usize::from(2 * bytes > cache);
        Some(rows)
    }

    /// What one sweep over all rows reads of the layout and the streams.
    pub fn bytes(&self) -> u64 {
        let pieces =
            self.layout.pieces.iter().zip(&self.streams).map(|(piece, streams)| piece.bytes(streams));
        (size_of_val(&self.layout.windows[..]) + pieces.sum::<usize>()) as u64
    }

    /// The partial results of every share of the long rows, for a pass that is about to run on these slices.
    pub fn fold_long_rows(&self, pass: &BoundPass, pool: &Pool) -> Result<Vec<u64>, Fault> {
        let Head { long_count, shares, .. } = *self.head;
        let shares = if long_count == 0 { 0 } else { shares };
        let partial_results =
            pool.map(pool.threads(), shares, |share| pass.fold_long_rows(self.raw(), long_count, share));
        Ok(partial_results.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// For `spp_task::slices`; valid while `self` lives.
    pub fn raw(&self) -> *const c_void {
        std::ptr::from_ref(&*self.head).cast()
    }
}

/// The windows of `rows`, and which of them make up each of at most `threads` equal shares. No window crosses from
/// one share to the next, or a small matrix, which has few of them, could not be shared evenly.
fn windows_in_shares(
    source: &Rows,
    rows: Range<usize>,
    threads: usize,
) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let edge = |group: usize| rows.end.min(rows.start + group * LANES);
    let groups = (0..rows.len().div_ceil(LANES)).map(|group| source.work(edge(group)..edge(group + 1)));
    let (mut windows, mut runs) = (Vec::new(), Vec::new());
    for share in shares(&running_totals(groups), threads) {
        let first = windows.len();
        windows.extend(source.windows(edge(share.start)..edge(share.end)));
        runs.push(first..windows.len());
    }
    (windows, runs)
}

/// The work before each of some items, and lastly that of all.
fn running_totals(work: impl Iterator<Item = usize>) -> Vec<usize> {
    let after = work.scan(0, |total, work| {
        *total += work;
        Some(*total)
    });
    [0].into_iter().chain(after).collect()
}

/// Cuts the items into at most `parts` runs, each at the edge nearest to an equal share of the work.
fn shares(work_before: &[usize], parts: usize) -> Vec<Range<usize>> {
    let (start, end) = (work_before[0], work_before[work_before.len() - 1]);
    let edge = |part: usize| {
        let goal = start + (end - start) * part / parts;
        let after = work_before.partition_point(|&work| work < goal);
        after - usize::from(after > 0 && goal - work_before[after - 1] < work_before[after] - goal)
    };
    (0..parts).map(|part| edge(part)..edge(part + 1)).filter(|share| !share.is_empty()).collect()
}
