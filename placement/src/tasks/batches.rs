//! The batches that workers take as they come free.

use std::ops::Range;

use crate::team::block;

/// Runs of rows, each of whole groups except the last.
#[derive(Clone, Copy, Debug)]
pub struct Batches {
    pub count: usize,
    pub rows: usize,
    group: usize,
}

impl Batches {
    /// At most `each` for each of the `workers`. The rows of a `group` run together, and are parted only to give every worker some.
    pub fn new(rows: usize, group: usize, workers: usize, each: usize) -> Batches {
        let group = group.min(rows.div_ceil(workers)).max(1);
        Batches { count: rows.div_ceil(group).min(workers * each), rows, group }
    }

    pub fn rows_of(self, batch: usize) -> Range<usize> {
        let groups = block(0..self.rows.div_ceil(self.group), self.count, batch);
        groups.start * self.group..self.rows.min(groups.end * self.group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(batches: Batches) -> Vec<Range<usize>> {
        (0..batches.count).map(|batch| batches.rows_of(batch)).collect()
    }

    #[test]
    fn groups_stay_whole_unless_a_worker_would_idle() {
        assert_eq!(all(Batches::new(100, 32, 2, 256)), [0..32, 32..64, 64..96, 96..100]);
        assert_eq!(all(Batches::new(100, 32, 2, 1)), [0..64, 64..100]);
        assert_eq!(all(Batches::new(9, 32, 3, 256)), [0..3, 3..6, 6..9]);
    }
}
