//! A run of windows that one thread lays out.

use std::ops::Range;

use spp_placement::kernel::DIA_ROWS;

use super::address;
use super::streams::Streams;
use super::window::{Arranger, LANES, Rows, Tables, Window};

pub(super) struct Piece {
    pub tables: Tables,
    /// Its windows, among those of all pieces.
    pub windows: Range<usize>,
    /// Of each of them, in whole vectors.
    pub places: Vec<usize>,
}

/// `spp_piece`: the addresses of the tables in their order, and of those of the streams.
#[repr(C)]
pub(super) struct RawPiece([usize; 8]);

/// Where an entry of a row has gone.
pub(super) struct Placed {
    /// This and `row` count from the start of its window.
    pub place: usize,
    pub row: usize,
    /// Its position in the row, from the end if it is negative.
    pub entry: i64,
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
        let (mut arranger, mut built, mut places) = (Arranger::new(source), Vec::new(), Vec::new());
        for rows in &cuts[windows.clone()] {
            built.push(Window {
                piece: number,
                start: arranger.tables.dia_blocks.len() + built.len(),
                ..arranger.arrange(rows.clone())
            });
            places.push(arranger.order.len().next_multiple_of(LANES));
        }
        (Piece { tables: arranger.tables, windows, places }, built)
    }

    /// Visits the entries of one of its windows, those of each row in their order.
    #[inline]
    pub fn visit(&self, window: &Window, mut visit: impl FnMut(Placed)) {
        let Tables { dia_blocks, diagonals, slices, tails, near, far } = &self.tables;
        let mut place = 0;
        for dia_block in &dia_blocks[window.dia_blocks[0]..window.dia_blocks[1]] {
            let own = &diagonals[dia_block.diagonal as usize..][..dia_block.width.into()];
            for (lane, row) in (0..DIA_ROWS).zip(usize::from(dia_block.row)..) {
                let present = own.iter().enumerate().filter(|(_, diagonal)| diagonal.mask >> lane & 1 == 1);
                for (entry, (step, diagonal)) in (0..).zip(present) {
                    let index = (window.first + row) as i64 + i64::from(diagonal.delta);
                    visit(Placed { place: place + step * DIA_ROWS + lane, row, entry, index });
                }
            }
            place += own.len() * DIA_ROWS;
        }
        let (mut near, mut far) = (near[window.near..].iter(), far[window.far..].iter());
        let mut stored = |row: usize, entry: i64, is_near: bool| {
            let index = match is_near {
                true => near.next().map(|&at| window.base + i64::from(at)),
                false => far.next().map(|&at| at.into()),
            };
            visit(Placed { place, row, entry, index: index.unwrap_or_default() });
            place += 1;
        };
        for slice in &slices[window.slices[0]..window.slices[1]] {
            for entry in 0..slice.width as i64 {
                slice.rows.iter().for_each(|&row| stored(row.into(), entry, window.base >= 0));
            }
        }
        for tail in &tails[window.tails[0]..window.tails[1]] {
            (-(tail.width as i64)..0).for_each(|entry| stored(tail.row as usize, entry, false));
        }
    }

    pub fn raw(&self, streams: &Streams) -> RawPiece {
        RawPiece(self.arrays(streams).map(|(address, _)| address))
    }

    pub fn bytes(&self, streams: &Streams) -> usize {
        self.arrays(streams).into_iter().map(|(_, bytes)| bytes).sum::<usize>() + streams.bytes()
    }

    /// The address and bytes of each array of a [`RawPiece`].
    fn arrays(&self, streams: &Streams) -> [(usize, usize); 8] {
        fn of<T>(items: &[T]) -> (usize, usize) {
            (address(items), size_of_val(items))
        }
        let Tables { dia_blocks, diagonals, slices, tails, near, far } = &self.tables;
        [
            of(dia_blocks),
            of(diagonals),
            of(slices),
            of(tails),
            of(near),
            of(far),
            of(&streams.starts),
            of(&streams.addresses),
        ]
    }
}
