//! A run of windows that one thread lays out, with its own copy of the streams.

use std::ops::Range;

use super::address;
use super::window::{Arranger, LANES, MOST_ROWS, Rows, Tables, Window};
use crate::native::Memory;

pub(super) struct Piece {
    pub tables: Tables,
    /// Its windows, among those of all pieces.
    pub windows: Range<usize>,
    places: usize,
}

/// A piece's copy of each stream, in the order of its places.
pub(super) struct Streams {
    copies: Vec<Memory>,
    addresses: Vec<usize>,
}

/// `spp_piece`: the addresses of the tables in their order, and of the streams' addresses.
#[repr(C)]
pub(super) struct RawPiece([usize; 7]);

/// Where an entry of a row has gone.
pub(super) struct Placed {
    pub place: usize,
    /// Within its window.
    pub row: usize,
    /// Meaningless if the rows have no index.
    pub index: i64,
}

impl Piece {
    /// The piece with this number, and a window for each of `cuts[windows]`.
    pub fn build(
        number: usize,
        source: &Rows,
        cuts: &[Range<usize>],
        windows: Range<usize>,
    ) -> (Piece, Vec<Window>) {
        let (mut arranger, mut built, mut places) = (Arranger::new(source), Vec::new(), 0);
        for rows in &cuts[windows.clone()] {
            built.push(Window { piece: number, entry: places, ..arranger.arrange(rows.clone()) });
            // The next window's vectors stay aligned.
            places = (places + arranger.order.len()).next_multiple_of(LANES);
        }
        (Piece { tables: arranger.tables, windows, places }, built)
    }

    /// Visits the entries of one of its windows, those of each row in their order.
    pub fn visit(&self, window: &Window, mut visit: impl FnMut(Placed)) {
        let Tables { bands, diagonals, slices, tails, near, far } = &self.tables;
        let mut place = window.entry;
        for band in &bands[window.bands[0]..window.bands[1]] {
            for diagonal in &diagonals[band.diagonal as usize..][..band.width.into()] {
                for lane in (0..LANES).filter(|lane| diagonal.mask >> lane & 1 == 1) {
                    let row = usize::from(band.row) + lane;
                    let index = (window.first + row) as i64 + i64::from(diagonal.delta);
                    visit(Placed { place: place + lane, row, index });
                }
                place += LANES;
            }
        }
        let (mut near, mut far) = (near[window.near..].iter(), far[window.far..].iter());
        let mut stored = |row: usize, is_near: bool| {
            let index = match is_near {
                true => near.next().map(|&at| window.base + i64::from(at)),
                false => far.next().map(|&at| at.into()),
            };
            visit(Placed { place, row, index: index.unwrap_or_default() });
            place += 1;
        };
        for slice in &slices[window.slices[0]..window.slices[1]] {
            (0..slice.width).flat_map(|_| slice.rows).for_each(|row| stored(row.into(), window.base >= 0));
        }
        for tail in &tails[window.tails[0]..window.tails[1]] {
            (0..tail.width).for_each(|_| stored(tail.row as usize, false));
        }
    }

    /// Copies `streams`, whose rows lie between `offsets`, into its places. `windows` are those of all pieces.
    pub fn copy(&self, windows: &[Window], offsets: &[i64], streams: &[&Memory]) -> Option<Streams> {
        let mut copies = Vec::new();
        for stream in streams {
            let mut copy = Memory::new(stream.ty(), self.places)?;
            let (to, from) = (copy.bytes_mut(0..self.places), stream.bytes(0..stream.len()));
            match stream.ty().bytes() {
                1 => self.copy_sized::<1>(windows, offsets, from, to),
                4 => self.copy_sized::<4>(windows, offsets, from, to),
                _ => self.copy_sized::<8>(windows, offsets, from, to),
            }
            copies.push(copy);
        }
        let addresses = copies.iter().map(|copy| address(copy.bytes(0..0))).collect();
        Some(Streams { copies, addresses })
    }

    fn copy_sized<const BYTES: usize>(
        &self,
        windows: &[Window],
        offsets: &[i64],
        from: &[u8],
        to: &mut [u8],
    ) {
        let (from, to) = (from.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0);
        let own = &windows[self.windows.clone()];
        for (k, window) in own.iter().enumerate() {
            // Masked lanes are computed with and then discarded, so they must not hold slow denormals.
            to[window.entry..own.get(k + 1).map_or(self.places, |next| next.entry)].fill([0; BYTES]);
            let mut next = [0; MOST_ROWS];
            next[..window.last - window.first].copy_from_slice(&offsets[window.first..window.last]);
            self.visit(window, |Placed { place, row, .. }| {
                to[place] = from[next[row] as usize];
                next[row] += 1;
            });
        }
    }

    pub fn raw(&self, streams: &Streams) -> RawPiece {
        RawPiece(self.arrays(streams).map(|(address, _)| address))
    }

    pub fn bytes(&self, streams: &Streams) -> usize {
        let copies = streams.copies.iter().map(|copy| copy.ty().bytes() * self.places);
        self.arrays(streams).into_iter().map(|(_, bytes)| bytes).chain(copies).sum()
    }

    /// The address and bytes of each array of a [`RawPiece`].
    fn arrays(&self, streams: &Streams) -> [(usize, usize); 7] {
        fn of<T>(items: &[T]) -> (usize, usize) {
            (address(items), size_of_val(items))
        }
        let Tables { bands, diagonals, slices, tails, near, far } = &self.tables;
        [of(bands), of(diagonals), of(slices), of(tails), of(near), of(far), of(&streams.addresses)]
    }
}
