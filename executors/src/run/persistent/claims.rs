//! The parts of a region's columns that one thread writes and others read through sliced rows. A store to such a part
//! waits until the other cores have given up its cache line, one line after another, so the writer first asks for all
//! of them at once.

use std::ops::Range;

use spp_placement::plan::{Rotation, Step};

use crate::native::RawValue;
use crate::sell::Layout;

/// A longer part would have left the core's own cache again before it is written.
const MOST_BYTES: usize = 2 << 20;

pub(super) struct Claims {
    /// By slot of the rotation.
    columns: Vec<Shared>,
}

struct Shared {
    column: RawValue,
    element_bytes: usize,
    /// By thread, from where those before it stop reading to where those after it start. It may run backwards.
    unshared: Vec<Range<usize>>,
}

impl Claims {
    /// With nothing to claim. `columns` are those of the slots.
    pub fn new(rotation: &Rotation, columns: &[RawValue], threads: usize) -> Claims {
        let columns = rotation.slots.iter().zip(columns).map(|(slot, &column)| Shared {
            column,
            element_bytes: slot.ty.bytes(),
            unshared: vec![0..usize::MAX; threads],
        });
        Claims { columns: columns.collect() }
    }

    /// The pass at `position` of each trip runs on `layout`, each thread on its own of `cuts`.
    pub fn add_readers(
        &mut self,
        rotation: &Rotation,
        (position, step): (usize, &Step),
        layout: &Layout,
        cuts: &[Range<usize>],
    ) {
        let Some(rows) = step.sell_rows() else { return };
        let reaches: Vec<_> = cuts.iter().map(|cut| layout.reach(cut)).collect();
        for turn in rotation.turns() {
            for slot in rows.gathered.iter().filter_map(|&var| turn.passes[position].captures[step.slot(var)])
            {
                narrow(&mut self.columns[slot].unshared, &reaches);
            }
        }
    }

    /// Before `thread` writes `points` of the columns in the slots `written`.
    pub fn make(&self, thread: usize, written: &[usize], points: &Range<usize>) {
        for Shared { column, element_bytes, unshared } in written.iter().map(|&slot| &self.columns[slot]) {
            outside(points, &unshared[thread])
                .into_iter()
                .map(|part| part.start * element_bytes..part.end * element_bytes)
                .filter(|bytes| bytes.len() <= MOST_BYTES)
                .for_each(|bytes| column.prepare_to_write(bytes));
        }
    }
}

/// Takes from each thread's range what the others reach.
fn narrow(unshared: &mut [Range<usize>], reaches: &[Option<Range<usize>>]) {
    for (reader, reach) in reaches.iter().enumerate().filter_map(|(at, reach)| Some((at, reach.as_ref()?))) {
        unshared[..reader].iter_mut().for_each(|own| own.end = own.end.min(reach.start));
        unshared[reader + 1..].iter_mut().for_each(|own| own.start = own.start.max(reach.end));
    }
}

/// The `points` before and after `inside`.
fn outside(points: &Range<usize>, inside: &Range<usize>) -> [Range<usize>; 2] {
    let from = inside.start.clamp(points.start, points.end);
    [points.start..from, inside.end.clamp(from, points.end)..points.end]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claimed(reaches: [Option<Range<usize>>; 3]) -> Vec<Vec<usize>> {
        let mut unshared = vec![0..usize::MAX; 3];
        narrow(&mut unshared, &reaches);
        let own = |(thread, inside)| outside(&(4 * thread..4 * thread + 4), inside).into_iter().flatten();
        unshared.iter().enumerate().map(|each| own(each).collect()).collect()
    }

    #[test]
    fn a_thread_claims_once_what_others_reach_of_its_points() {
        assert_eq!(claimed([Some(0..5), Some(3..9), Some(7..12)]), [vec![3], vec![4, 7], vec![8]]);
        assert_eq!(claimed([Some(0..12), None, Some(0..12)]).concat(), Vec::from_iter(0..12));
        assert!(claimed([Some(0..4), Some(4..8), None]).concat().is_empty());
    }
}
