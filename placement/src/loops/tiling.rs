//! How a wavefront is cut up. The executor runs these pieces, and the pricer counts them.

use std::ops::Range;

use super::Wave;

/// Tiles along a row, and bands at least, for each thread: enough that a thread seldom waits.
const TILES: usize = 4;
const MOST_BAND_ROWS: usize = 32;
/// Stages along a row for each rank. The pipeline loses one for each rank while it fills.
const STAGES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub wave: Wave,
    /// The trips of a row, and the fewest of them in a tile.
    pub width: usize,
    pub least_width: usize,
}

impl Tiling {
    /// The rows that a thread takes at a time.
    pub fn band(rows: usize, threads: usize) -> usize {
        (rows / (TILES * threads)).clamp(1, MOST_BAND_ROWS)
    }

    /// The positions after which a rank sends its edge on.
    pub fn stage(&self, ranks: usize) -> usize {
        self.least_width.max(self.width / (STAGES * ranks))
    }

    /// The positions of a tile, where so many are to be run.
    pub fn tile(&self, positions: usize, threads: usize) -> usize {
        let tiles = if threads > 1 { TILES * threads } else { 1 };
        self.least_width.max(positions.min(self.width).div_ceil(tiles))
    }

    /// The position after the last of the rows before `row`.
    pub fn end(&self, row: usize) -> usize {
        self.width + self.wave.skew * row
    }

    /// The inner counters of a row at these positions.
    pub fn across(&self, row: usize, positions: &Range<usize>) -> Range<usize> {
        let counter = |position: usize| position.saturating_sub(self.wave.skew * row).min(self.width);
        counter(positions.start)..counter(positions.end)
    }
}
