//! Draws a grid of numbers as a PNG, from dark violet at the least to yellow at the greatest.

use std::io::{self, Write};

use plotters::style::colors::colormaps::ViridisRGB;

/// A small grid gets squares of several pixels, until its longer side has about this many.
const SIDE: usize = 512;
/// For cells that are not finite.
const RED: [u8; 3] = [255, 0, 0];

/// The first row is at the top.
pub fn write(out: impl Write, rows: usize, columns: usize, cell: impl Fn(usize) -> f64) -> io::Result<()> {
    if rows == 0 || columns == 0 {
        return Err(io::Error::other("a grid with no cells cannot be drawn"));
    }
    let finite = (0..rows * columns).map(&cell).filter(|value| value.is_finite());
    let (least, most) =
        finite.fold((f64::MAX, f64::MIN), |(least, most), value| (least.min(value), most.max(value)));
    let colour = |value: f64| {
        // Halves, so that no difference overflows.
        let position = (value / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0).max(f64::MIN_POSITIVE);
        let colour = ViridisRGB::get_color(if value.is_finite() { position } else { 0.0 });
        if value.is_finite() { [colour.0, colour.1, colour.2] } else { RED }
    };
    let zoom = (SIDE / rows.max(columns)).max(1);
    let mut pixels = Vec::new();
    for row in (0..rows * zoom).map(|y| y / zoom) {
        pixels.extend((0..columns * zoom).flat_map(|x| colour(cell(row * columns + x / zoom))));
    }
    let side = |cells: usize| u32::try_from(cells * zoom).map_err(io::Error::other);
    Ok(crate::charts::encode_png(out, (side(columns)?, side(rows)?), &pixels)?)
}
