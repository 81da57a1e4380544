//! Buffers and numbers as the parameters of kernels.

use super::driver::Parameter;
use super::pool::block;
use crate::device::{Buffer, StoredRows};

/// The buffers of [`StoredRows`].
pub(super) struct Layout {
    pub heads: Buffer,
    pub steps: Buffer,
    /// Unless every slice is a DIA block.
    pub indices: Option<Buffer>,
    pub streams: Vec<Buffer>,
    pub long_rows: Option<Buffer>,
    /// The partial results that the long rows need between them.
    pub long_partials: usize,
}

pub(super) fn word<'a>(value: usize) -> Parameter<'a> {
    Parameter::Word(value as u64)
}

pub(super) fn pointer(buffer: Option<&Buffer>) -> Parameter<'_> {
    Parameter::Pointer(buffer.map(block))
}

/// A column is two parameters: its data, and the index of the first element there.
pub(super) fn column(buffer: Option<&Buffer>) -> [Parameter<'_>; 2] {
    [pointer(buffer), word(buffer.map_or(0, |buffer| buffer.window.start))]
}

/// The last parameters of a pass whose rows may be in SELL form, with `streams` other columns.
pub(super) fn stored_rows<'a>(
    rows: Option<&'a StoredRows>,
    long_totals: Option<&'a Buffer>,
    streams: usize,
) -> impl Iterator<Item = Parameter<'a>> {
    let layout = rows.map(|rows| rows.layout.get::<Layout>());
    let first = [
        pointer(layout.map(|own| &own.heads)),
        pointer(layout.map(|own| &own.steps)),
        pointer(layout.and_then(|own| own.indices.as_ref())),
        word(rows.map_or(0, |rows| rows.index_range.start as usize)),
        pointer(long_totals),
    ];
    first.into_iter().chain((0..streams).map(move |k| pointer(layout.map(|own| &own.streams[k]))))
}
