//! A piece's copy of the values of its rows, in the order of their places. DIA blocks that hold the very same values share
//! them, which keeps the coefficients of a regular mesh in the first cache.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHasher};
use spp_placement::kernel::DIA_ROWS;

use super::address;
use super::piece::{Piece, Placed};
use super::window::{LANES, Window};
use crate::native::Memory;

/// Once this many more DIA blocks have been new than have been seen before, the rest are not looked for.
const PATIENCE: usize = 2048;

pub(super) struct Streams {
    copies: Vec<Memory>,
    pub addresses: Vec<usize>,
    /// For each window, the vector at which each of its DIA blocks starts, and then its other rows.
    pub starts: Vec<u32>,
    /// The places that are in use.
    length: usize,
}

/// The places of the DIA blocks so far, by a hash of their values.
#[derive(Default)]
struct Seen {
    dia_blocks: FxHashMap<u64, Range<usize>>,
    repeats: usize,
}

impl Streams {
    /// Copies `streams`, whose rows lie between `offsets`. `windows` are those of all pieces.
    pub fn of(piece: &Piece, windows: &[Window], offsets: &[i64], streams: &[&Memory]) -> Option<Streams> {
        let room = piece.places.iter().sum::<usize>();
        u32::try_from(room / LANES).ok()?;
        let copies: Vec<Memory> =
            streams.iter().map(|stream| Memory::new(stream.ty(), room)).collect::<Option<_>>()?;
        let addresses = copies.iter().map(|copy| address(copy.bytes(0..0))).collect();
        let (mut own, mut seen) =
            (Streams { copies, addresses, starts: Vec::new(), length: 0 }, Seen::default());
        for (window, &places) in windows[piece.windows.clone()].iter().zip(&piece.places) {
            let mut fresh = own.length..own.length + places;
            for (copy, stream) in own.copies.iter_mut().zip(streams) {
                let (from, to) = (stream.bytes(0..stream.len()), copy.bytes_mut(fresh.clone()));
                match stream.ty().bytes() {
                    1 => copy_window::<1>(piece, window, offsets, from, to),
                    4 => copy_window::<4>(piece, window, offsets, from, to),
                    _ => copy_window::<8>(piece, window, offsets, from, to),
                }
            }
            for dia_block in &piece.tables.dia_blocks[window.dia_blocks[0]..window.dia_blocks[1]] {
                let places = fresh.start..fresh.start + DIA_ROWS * usize::from(dia_block.width);
                fresh.start = places.end;
                own.keep_band(places, &mut seen);
            }
            own.keep(fresh);
        }
        Some(own)
    }

    pub fn bytes(&self) -> usize {
        self.copies.iter().map(|copy| copy.ty().bytes() * self.length).sum()
    }

    fn keep_band(&mut self, places: Range<usize>, seen: &mut Seen) {
        if seen.dia_blocks.len() > PATIENCE + seen.repeats {
            return self.keep(places);
        }
        let mut hasher = FxHasher::default();
        self.copies.iter().for_each(|copy| copy.bytes(places.clone()).hash(&mut hasher));
        let same = |other: &&Range<usize>| {
            self.copies.iter().all(|copy| copy.bytes((*other).clone()) == copy.bytes(places.clone()))
        };
        if let Some(other) = seen.dia_blocks.get(&hasher.finish()).filter(same) {
            seen.repeats += 1;
            self.starts.push((other.start / LANES) as u32);
        } else {
            seen.dia_blocks.insert(hasher.finish(), self.length..self.length + places.len());
            self.keep(places);
        }
    }

    /// Moves `places` down to follow those in use.
    fn keep(&mut self, places: Range<usize>) {
        for copy in self.copies.iter_mut().filter(|_| places.start > self.length) {
            let gap = (places.start - self.length) * copy.ty().bytes();
            copy.bytes_mut(self.length..places.end).copy_within(gap.., 0);
        }
        self.starts.push((self.length / LANES) as u32);
        self.length += places.len();
    }
}

fn copy_window<const BYTES: usize>(
    piece: &Piece,
    window: &Window,
    offsets: &[i64],
    from: &[u8],
    to: &mut [u8],
) {
    // Masked lanes are computed with and then discarded, so they must not hold slow denormals.
    to.fill(0);
    let (from, to) = (from.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0);
    let offsets = &offsets[window.first..=window.last];
    piece.visit(window, |Placed { place, row, entry, .. }| {
        to[place] = from[(offsets[row + usize::from(entry < 0)] + entry) as usize];
    });
}
