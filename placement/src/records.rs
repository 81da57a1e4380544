//! The *record* in which a part of a pass leaves its partial result: its fault, and then the words of each sink.

use scl_lang::fault::Fault;
use scl_lang::ir::{Pass, SinkKind};

/// The words of a record that describe its fault.
pub const RECORD_HEAD: usize = 1 + Fault::MOST_VALUES;

pub fn record_words(pass: &Pass) -> usize {
    RECORD_HEAD + pass.sinks.iter().map(|sink| sink_words(&sink.kind)).sum::<usize>()
}

/// Where each sink's words start in a record.
pub fn record_offsets(pass: &Pass) -> impl Iterator<Item = usize> {
    let words = pass.sinks.iter().map(|sink| sink_words(&sink.kind));
    words.scan(RECORD_HEAD, |next, words| Some(std::mem::replace(next, *next + words)))
}

fn sink_words(kind: &SinkKind) -> usize {
    match kind {
        SinkKind::Write => 0,
        SinkKind::Reduce(operator) | SinkKind::Scan(operator) => operator.neutral.len(),
        SinkKind::Append(_) => 1,
    }
}
