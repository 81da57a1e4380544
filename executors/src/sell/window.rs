//! Decides the DIA blocks, slices and tails of one window, and the order in which its entries are stored.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use spp_placement::balance::ROW_WORK;
use spp_placement::kernel::DIA_ROWS;

/// `SPP_SLICE`: the rows that are folded side by side.
pub(super) const LANES: usize = spp_placement::kernel::SELL_ROWS;
/// `SPP_WINDOW`: a row's place in its window fits in a byte.
pub(super) const MOST_ROWS: usize = spp_placement::kernel::SELL_WINDOW;
/// Long rows make shorter windows, down to this, so that few of them can still be shared out evenly.
const FEWEST_ROWS: usize = 64;
const ENOUGH_ENTRIES: usize = 8192;
/// The places that a DIA block may take for every four entries. Beyond this its gaps cost more than the gathers of a slice.
const PLACES_PER_FOUR_ENTRIES: usize = 7;
/// After so many groups of rows in turn have made no DIA block, a window looks for no more.
const MOST_MISSES: usize = 3;
const BAND_STEP_WORK: usize = 10;
const TAIL_ENTRY_WORK: usize = 2;

/// The rows as the program holds them.
pub(super) struct Rows<'a> {
    pub offsets: &'a [i64],
    pub index: Option<&'a [i64]>,
    pub index_range: Range<i64>,
    /// A row with more entries counts as empty.
    pub longest: usize,
}

/// `spp_window`. Its ranges and positions refer to the arrays of its piece.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Window {
    pub first: usize,
    pub last: usize,
    pub piece: usize,
    pub dia_blocks: [usize; 2],
    pub slices: [usize; 2],
    pub tails: [usize; 2],
    /// Its first position among the starts of the streams.
    pub start: usize,
    pub near: usize,
    pub far: usize,
    /// What the 16-bit indices of its slices count from, or -1 if they have 32 bits, as those of tails do.
    pub base: i64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Band {
    pub diagonal: u32,
    pub width: u16,
    pub row: u8,
    /// Whether some lane lacks an entry.
    pub masked: bool,
}

/// One column of a DIA block: the lanes in `mask` have an entry, whose index is their row plus `delta`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub(super) struct Diagonal {
    pub delta: i32,
    pub mask: u32,
}

#[repr(C)]
pub(super) struct Slice {
    pub width: usize,
    pub rows: [u8; LANES],
}

#[repr(C)]
pub(super) struct Tail {
    pub width: usize,
    pub row: u32,
    /// Whether it is the whole row.
    pub whole: u32,
}

/// The arrays that a run of windows shares.
#[derive(Default)]
pub(super) struct Tables {
    pub dia_blocks: Vec<Band>,
    pub diagonals: Vec<Diagonal>,
    pub slices: Vec<Slice>,
    pub tails: Vec<Tail>,
    pub near: Vec<u16>,
    pub far: Vec<u32>,
}

pub(super) struct Arranger<'a> {
    source: &'a Rows<'a>,
    pub tables: Tables,
    /// The entry that each place of the latest window holds. Of the places of DIA blocks, only the number matters.
    pub order: Vec<usize>,
    /// Where each run of diagonals is stored. A regular mesh has few, which then stay in the cache.
    patterns: FxHashMap<Vec<Diagonal>, u32>,
    pattern: Vec<Diagonal>,
    /// The first row of the latest DIA block, if `pattern` is still its own.
    latest: Option<usize>,
}

impl Tables {
    /// What folding `window` takes, in entries of a slice. A place of a DIA block needs no gather, and a tail no vector.
    pub fn work(&self, window: &Window) -> usize {
        let Window { dia_blocks, slices, tails, .. } = *window;
        let is_dia: usize = self.dia_blocks[dia_blocks[0]..dia_blocks[1]]
            .iter()
            .map(|dia_block| usize::from(dia_block.width))
            .sum();
        let sliced: usize = self.slices[slices[0]..slices[1]].iter().map(|slice| slice.width).sum();
        let alone = self.tails[tails[0]..tails[1]].iter().map(|tail| ROW_WORK + TAIL_ENTRY_WORK * tail.width);
        ROW_WORK * (window.last - window.first)
            + BAND_STEP_WORK * is_dia
            + LANES * sliced
            + alone.sum::<usize>()
    }
}

impl Rows<'_> {
    pub fn entries(&self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
    }

    fn row(&self, row: usize) -> Range<usize> {
        Some(self.entries(row..row + 1)).filter(|entries| entries.len() <= self.longest).unwrap_or_default()
    }

    /// The entries of `rows` that go into the layout.
    pub fn stored(&self, rows: Range<usize>) -> usize {
        rows.map(|row| self.row(row).len()).sum()
    }

    /// The same with the rows themselves, in entries.
    pub fn work(&self, rows: Range<usize>) -> usize {
        ROW_WORK * rows.len() + self.stored(rows)
    }

    pub fn windows(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        let mut windows = Vec::new();
        let mut first = rows.start;
        while first < rows.end {
            let most = rows.end.min(first + MOST_ROWS);
            let full = |&last: &usize| self.entries(first..last).len() >= ENOUGH_ENTRIES;
            let last = (first + FEWEST_ROWS..most).step_by(DIA_ROWS).find(full).unwrap_or(most);
            windows.push(first..last);
            first = last;
        }
        windows
    }
}

impl<'a> Arranger<'a> {
    pub fn new(source: &'a Rows<'a>) -> Arranger<'a> {
        let (tables, order, patterns, pattern) = Default::default();
        Arranger { source, tables, order, patterns, pattern, latest: None }
    }

    /// Adds a window to the tables, and leaves its places in `order`.
    pub fn arrange(&mut self, rows: Range<usize>) -> Window {
        self.order.clear();
        let Tables { dia_blocks, slices, tails, near, far, .. } = &self.tables;
        let (dia_blocks, slices, tails, near, far) =
            (dia_blocks.len(), slices.len(), tails.len(), near.len(), far.len());
        let (mut loose, mut misses) = (Vec::new(), 0);
        for start in rows.clone().step_by(DIA_ROWS) {
            if start + DIA_ROWS <= rows.end && misses < MOST_MISSES && self.add_band(rows.start, start) {
                misses = 0;
            } else {
                misses += 1;
                loose.extend(start..rows.end.min(start + DIA_ROWS));
            }
        }
        let is_dia = self.order.len();
        let sliced = self.add_slices_and_tails(rows.start, loose);
        Window {
            first: rows.start,
            last: rows.end,
            dia_blocks: [dia_blocks, self.tables.dia_blocks.len()],
            slices: [slices, self.tables.slices.len()],
            tails: [tails, self.tables.tails.len()],
            base: self.add_indices(is_dia..sliced),
            near,
            far,
            ..Window::default()
        }
    }

    fn add_band(&mut self, first: usize, start: usize) -> bool {
        let places = self.order.len();
        if self.latest.take().is_some_and(|latest| latest + DIA_ROWS == start && self.repeats(start))
            && let Some(&before) = self.tables.dia_blocks.last()
        {
            self.order.resize(places + DIA_ROWS * self.pattern.len(), 0);
            self.tables.dia_blocks.push(Band { row: (start - first) as u8, ..before });
            self.latest = Some(start);
            return true;
        }
        let Some(width) = self.merge(start) else {
            self.order.truncate(places);
            return false;
        };
        let diagonal = self.patterns.get(&self.pattern).copied().unwrap_or_else(|| {
            let at = self.tables.diagonals.len() as u32;
            self.tables.diagonals.extend(&self.pattern);
            self.patterns.insert(self.pattern.clone(), at);
            at
        });
        let masked = self.pattern.iter().any(|diagonal| diagonal.mask.count_ones() < DIA_ROWS as u32);
        self.tables.dia_blocks.push(Band { diagonal, width, row: (start - first) as u8, masked });
        self.latest = (!masked).then_some(start);
        true
    }

    /// Whether the rows from `start` are those before them, moved down the diagonal.
    fn repeats(&self, start: usize) -> bool {
        let (width, [before, own]) = (
            self.pattern.len(),
            [start - DIA_ROWS, start].map(|row| self.source.entries(row..row + DIA_ROWS)),
        );
        (start..start + DIA_ROWS).all(|row| self.source.row(row).len() == width)
            && (before.len(), own.len()) == (DIA_ROWS * width, DIA_ROWS * width)
            && self.source.index.is_none_or(|index| {
                index[before]
                    .iter()
                    .zip(&index[own])
                    .fold(true, |all, (before, own)| all & (own - before == DIA_ROWS as i64))
            })
    }

    /// Merges the rows from `start` into `pattern` and gives its width, unless it is too sparse or a masked lane
    /// would load from outside the range of the indices. Taking only the rows' next entries keeps their order.
    fn merge(&mut self, start: usize) -> Option<u16> {
        const ENDED: i64 = i64::MAX;
        let Rows { index, index_range, .. } = self.source;
        let entries = self.source.stored(start..start + DIA_ROWS);
        let most = entries * PLACES_PER_FOUR_ENTRIES / (4 * DIA_ROWS);
        let mut left: [Range<usize>; DIA_ROWS] = std::array::from_fn(|lane| self.source.row(start + lane));
        self.pattern.clear();
        loop {
            let deltas: [i64; DIA_ROWS] = std::array::from_fn(|lane| match index {
                _ if left[lane].is_empty() => ENDED,
                Some(index) => index[left[lane].start] - (start + lane) as i64,
                None => 0,
            });
            let delta = deltas.into_iter().min()?;
            if delta == ENDED {
                u32::try_from(self.tables.diagonals.len()).ok()?;
                return self.pattern.len().try_into().ok();
            }
            let reach = [0, DIA_ROWS - 1].map(|lane| (start + lane) as i64 + delta);
            if self.pattern.len() == most
                || index.is_some() && !reach.iter().all(|at| index_range.contains(at))
            {
                return None;
            }
            let mut mask = 0;
            self.order.extend([0; DIA_ROWS]);
            for (lane, left) in left.iter_mut().enumerate() {
                let present = deltas[lane] == delta;
                left.start += usize::from(present);
                mask |= u32::from(present) << lane;
            }
            self.pattern.push(Diagonal { delta: delta as i32, mask });
        }
    }

    /// Gives the place at which the tails start.
    fn add_slices_and_tails(&mut self, first: usize, mut loose: Vec<usize>) -> usize {
        let source = self.source;
        loose.sort_by_key(|&row| Reverse(source.row(row).len()));
        let (groups, unsliced) = loose.as_chunks::<LANES>();
        let mut tails: Vec<_> = unsliced.iter().map(|&row| (row, source.row(row), true)).collect();
        for group in groups {
            let entries = group.map(|row| source.row(row));
            let width = entries[LANES - 1].len();
            (0..width).for_each(|step| self.order.extend(entries.each_ref().map(|row| row.start + step)));
            self.tables.slices.push(Slice { width, rows: group.map(|row| (row - first) as u8) });
            let longer = group.iter().zip(entries).filter(|(_, entries)| entries.len() > width);
            tails.extend(longer.map(|(&row, entries)| (row, entries.start + width..entries.end, false)));
        }
        // Equal lengths in a run let the processor predict where each loop ends.
        tails.sort_by_key(|(_, entries, _)| entries.len());
        let sliced = self.order.len();
        for (row, entries, whole) in tails {
            self.tables.tails.push(Tail {
                width: entries.len(),
                row: (row - first) as u32,
                whole: whole.into(),
            });
            self.order.extend(entries);
        }
        sliced
    }

    /// Stores the index of each place in `sliced` and after, and gives the window's base.
    fn add_indices(&mut self, sliced: Range<usize>) -> i64 {
        let Some(index) = self.source.index else { return 0 };
        let indices = self.order[sliced.clone()].iter().map(|&entry| index[entry]);
        let (least, greatest) = indices.clone().map(|at| (at, at)).reduce(hull).unwrap_or_default();
        let near = u16::try_from(greatest - least).is_ok();
        if near {
            self.tables.near.extend(indices.map(|at| (at - least) as u16));
        }
        let far = &self.order[if near { sliced.end } else { sliced.start }..];
        self.tables.far.extend(far.iter().map(|&entry| index[entry] as u32));
        if near { least } else { -1 }
    }
}

pub(super) fn hull(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}

pub(super) fn address<T>(items: &[T]) -> usize {
    items.as_ptr().expose_provenance()
}
