//! A run of windows that one thread lays out, with its own copy of the streams.

use std::ops::Range;

use super::address;
use super::window::{Arranger, LANES, PLACES_PER_TWO_ENTRIES, Rows, Tables, Window};
use crate::native::Memory;

pub(super) struct Piece {
    tables: Tables,
    addresses: Vec<usize>,
    /// What `addresses` point to.
    _streams: Vec<Memory>,
}

/// `spp_piece`: the addresses of the tables in their order, and of the streams' addresses.
#[repr(C)]
pub(super) struct RawPiece([usize; 7]);

impl Piece {
    /// The piece with this number, and a window for each of `cuts`.
    pub fn build(
        number: usize,
        source: &Rows,
        streams: &[&Memory],
        cuts: &[Range<usize>],
    ) -> Option<(Piece, Vec<Window>)> {
        // Room that stays untouched takes no physical memory.
        let entries = source.entries(cuts.first()?.start..cuts.last()?.end).len();
        let room = entries * PLACES_PER_TWO_ENTRIES / 2 + cuts.len() * LANES;
        let mut copies: Vec<Memory> =
            streams.iter().map(|stream| Memory::new(stream.ty(), room)).collect::<Option<_>>()?;
        let (mut arranger, mut windows, mut places) = (Arranger::new(source), Vec::new(), 0);
        for rows in cuts {
            windows.push(Window { piece: number, entry: places, ..arranger.arrange(rows.clone()) });
            let end = places + arranger.order.len();
            for (copy, stream) in copies.iter_mut().zip(streams) {
                gather(copy.bytes_mut(places..end), stream, &arranger.order);
            }
            // The next window's vectors stay aligned.
            places = end.next_multiple_of(LANES);
        }
        let addresses = copies.iter().map(|copy| address(copy.bytes(0..0))).collect();
        Some((Piece { tables: arranger.tables, addresses, _streams: copies }, windows))
    }

    pub fn raw(&self) -> RawPiece {
        let Tables { bands, diagonals, slices, tails, near, far } = &self.tables;
        let streams = &self.addresses;
        RawPiece([
            address(bands),
            address(diagonals),
            address(slices),
            address(tails),
            address(near),
            address(far),
            address(streams),
        ])
    }
}

fn gather(to: &mut [u8], stream: &Memory, order: &[usize]) {
    fn sized<const BYTES: usize>(to: &mut [u8], from: &[u8], order: &[usize]) {
        let (to, from) = (to.as_chunks_mut::<BYTES>().0, from.as_chunks::<BYTES>().0);
        to.iter_mut().zip(order).for_each(|(place, &entry)| *place = from[entry]);
    }
    let from = stream.bytes(0..stream.len());
    match stream.ty().bytes() {
        1 => sized::<1>(to, from, order),
        4 => sized::<4>(to, from, order),
        _ => sized::<8>(to, from, order),
    }
}
