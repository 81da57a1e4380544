//! The elements that a thinned pass has not written. Before anything reads them, they are filled with copies of a stretch
//! that it has written, so that later steps meet likely values in real memory. That takes none of the measured time.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use spp_placement::ranges::Ranges;
use spp_placement::walk::Value;

use super::Pilot;
use crate::native;
use crate::run::error::Stop;
use crate::run::memories::{Array, Column};

/// The bytes that a thread fills at a time.
const PIECE: usize = 1 << 20;

/// Those on this rank's host.
#[derive(Default)]
pub struct Gaps(Vec<Gap>);

struct Gap {
    column: Weak<RefCell<Array>>,
    missing: Ranges,
    source: Range<usize>,
}

impl Gaps {
    pub fn has(&self, column: &Column) -> bool {
        self.0.iter().any(|gap| gap.is_in(column))
    }

    /// These have been written whole.
    pub fn forget(&mut self, values: &[Value<Column>]) {
        let written = || values.iter().filter_map(Value::column);
        self.0.retain(|gap| gap.column.strong_count() > 0 && !written().any(|column| gap.is_in(column)));
    }

    fn of(&mut self, column: &Column) -> Option<&mut Gap> {
        self.0.iter_mut().find(|gap| gap.is_in(column))
    }
}

impl Gap {
    fn is_in(&self, column: &Column) -> bool {
        self.column.as_ptr() == Rc::as_ptr(column)
    }
}

impl Pilot<'_, '_> {
    /// Where `column` is the next value of one that a loop carries, it keeps the `old` elements: copies of a few would
    /// make a state that the loop never has. Such gaps, and those on devices, are filled at once.
    pub(super) fn note_gaps(
        &mut self,
        column: &Column,
        stretches: &[[Ranges; 2]],
        old: Option<&Column>,
    ) -> Result<(), Stop> {
        if old.is_some_and(|old| Rc::ptr_eq(old, column)) {
            self.gaps
                .of(column)
                .into_iter()
                .for_each(|gap| gap.missing = gap.missing.without(&stretches[0][1]));
            return Ok(());
        }
        for (unit, [part, runs]) in stretches.iter().enumerate() {
            let Some(source) = runs.indices().next() else { continue };
            let (missing, array) = (part.without(runs), &mut *column.borrow_mut());
            let holds_all = |old: &&Column| missing.without(&old.borrow().held.anywhere()).is_empty();
            match old.filter(holds_all).map(|old| old.borrow_mut()) {
                Some(mut old) => {
                    self.executor.memories.bring(&mut old, unit, &missing)?;
                    missing.indices().try_for_each(|run| self.copy(&old, array, unit, run))?;
                }
                None if unit > 0 => {
                    missing
                        .indices()
                        .try_for_each(|run| self.repeat_on_device(array, unit - 1, &source, run))?;
                }
                None if self.executor.team.has_device() => self.repeat_over(array, source, &missing)?,
                None => self.gaps.0.push(Gap { column: Rc::downgrade(column), missing, source }),
            }
        }
        self.executor.comm.slowest([0.0]);
        self.clock.read(self.executor).map(drop)
    }

    pub(super) fn fill_all(&mut self, values: &[Value<Column>]) -> Result<(), Stop> {
        self.fill(
            values.iter().filter_map(Value::column).map(|column| (column, Ranges::anything())).collect(),
        )
    }

    /// Fills in what is needed of each column.
    pub(super) fn fill(&mut self, wanted: Vec<(&Column, Ranges)>) -> Result<(), Stop> {
        // Ranks meet after filling, so that none waits for it later.
        let is_due = |(column, needed): &(&Column, Ranges)| {
            self.gaps.0.iter().any(|gap| gap.is_in(column) && !gap.missing.intersection(needed).is_empty())
        };
        if self.executor.comm.slowest([wanted.iter().any(is_due).into()]) == [0.0] {
            return Ok(());
        }
        self.collect()?;
        for (column, needed) in wanted {
            let Some(gap) = self.gaps.of(column) else { continue };
            let (missing, source) = (gap.missing.intersection(&needed), gap.source.clone());
            gap.missing = gap.missing.without(&missing);
            self.repeat_over(&mut column.borrow_mut(), source, &missing)?;
        }
        self.executor.comm.slowest([0.0]);
        self.clock.read(self.executor).map(drop)
    }

    fn copy(&self, from: &Array, to: &mut Array, unit: usize, run: Range<usize>) -> Result<(), Stop> {
        let Some(device) = unit.checked_sub(1) else {
            let copy = (self.executor.memories.host_of(to)?.bytes_mut(run.clone()), from.memory().bytes(run));
            native::copy_all([copy], Some(&self.executor.cpu.pool));
            return Ok(());
        };
        let start = run.start;
        Ok(self.executor.memories.devices[device].copy(from.buffer(device), run, to.buffer(device), start)?)
    }

    /// Element `i` gets the one of `source` that lies a multiple of its length away.
    fn repeat_over(&mut self, array: &mut Array, source: Range<usize>, missing: &Ranges) -> Result<(), Stop> {
        let (memory, pool) = (self.executor.memories.host_of(array)?, &self.executor.cpu.pool);
        for run in missing.indices() {
            let period = period(&source, &run).map(|piece| memory.bytes(piece)).concat();
            let pieces = memory.bytes_mut(run).chunks_mut(PIECE.next_multiple_of(period.len()));
            native::map_each(Some(pool), pool.threads(), pieces, |_, piece| {
                piece.chunks_mut(period.len()).for_each(|own| own.copy_from_slice(&period[..own.len()]));
            });
        }
        Ok(())
    }

    /// The same without crossing the bus, which would take longer than the whole pass.
    fn repeat_on_device(
        &self,
        array: &Array,
        device: usize,
        source: &Range<usize>,
        run: Range<usize>,
    ) -> Result<(), Stop> {
        let (buffer, mut first, mut end) =
            (array.buffer(device), period(source, &run).into_iter(), run.start);
        while end < run.end {
            let piece = first.next().unwrap_or(run.start..end.min(run.start + run.end - end));
            self.executor.memories.devices[device].copy(buffer, piece.clone(), buffer, end)?;
            end += piece.len();
        }
        Ok(())
    }
}

/// The two pieces of `source` with which `run` starts, and which it then repeats.
fn period(source: &Range<usize>, run: &Range<usize>) -> [Range<usize>; 2] {
    let phase = (run.start as i64 - source.start as i64).rem_euclid(source.len() as i64) as usize;
    let (length, turn) = (run.len().min(source.len()), source.len() - phase);
    [
        source.start + phase..source.start + phase + length.min(turn),
        source.start..source.start + length.saturating_sub(turn),
    ]
}

#[cfg(test)]
mod tests {
    use super::period;

    #[test]
    fn a_gap_continues_its_source_on_either_side() {
        assert_eq!(period(&(10..14), &(14..100)), [10..14, 10..10]);
        assert_eq!(period(&(10..14), &(0..10)), [12..14, 10..12]);
        assert_eq!(period(&(10..14), &(7..9)), [11..13, 10..10]);
    }
}
