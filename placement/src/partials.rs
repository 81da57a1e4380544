//! The *partial result* of a range of a pass's points, in 64-bit words: a fault's number (0 for none) and its values,
//! then for each sink in order the scalars of a reduction, the totals of a scan or the count of an append.

use scl_lang::fault::Fault;
use scl_lang::ir::{Pass, SinkKind};

/// The most points that one should sum up, since a running total drifts even in `f64`.
pub const LONGEST_TOTAL: usize = 1 << 24;
pub const FAULT_WORDS: usize = 1 + Fault::MOST_VALUES;

pub fn partial_words(pass: &Pass) -> usize {
    FAULT_WORDS + pass.sinks.iter().map(|sink| sink_words(&sink.kind)).sum::<usize>()
}

/// Where each sink's words start.
pub fn partial_offsets(pass: &Pass) -> impl Iterator<Item = usize> {
    let words = pass.sinks.iter().map(|sink| sink_words(&sink.kind));
    words.scan(FAULT_WORDS, |next, words| Some(std::mem::replace(next, *next + words)))
}

fn sink_words(kind: &SinkKind) -> usize {
    match kind {
        SinkKind::Write => 0,
        SinkKind::Reduce(operator) | SinkKind::Scan(operator) => operator.neutral.len(),
        SinkKind::Append(_) => 1,
    }
}
