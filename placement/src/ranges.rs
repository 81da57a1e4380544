//! Sets of integers, kept as sorted runs.

use std::borrow::Borrow;
use std::ops::Range;

/// Values that lie further apart than this on average are sorted, and others are marked in a bitmap.
const SPARSE: u64 = 256;

/// The runs are non-empty, ascending, and never touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ranges(Vec<Range<i64>>);

impl Ranges {
    /// Stands for a value about which nothing is known.
    pub fn anything() -> Ranges {
        Ranges::run(i64::MIN..i64::MAX)
    }

    pub fn run(run: Range<i64>) -> Ranges {
        Ranges(if run.is_empty() { Vec::new() } else { vec![run] })
    }

    /// The set that `runs` cover, in any order.
    pub fn of(mut runs: Vec<Range<i64>>) -> Ranges {
        runs.retain(|run| !run.is_empty());
        runs.sort_by_key(|run| run.start);
        Ranges(runs).bridged(0)
    }

    /// The set of `values`.
    pub fn of_values(values: impl Iterator<Item = i64> + Clone) -> Ranges {
        let extremes =
            |(low, high, count): (i64, i64, u64), value| (low.min(value), high.max(value), count + 1);
        let (low, high, count) = values.clone().fold((i64::MAX, i64::MIN, 0), extremes);
        let spread = high.abs_diff(low);
        if count == 0 || high == i64::MAX || spread / SPARSE > count {
            return Ranges::of(values.map(|value| value..value.saturating_add(1)).collect());
        }
        // With a clear bit after the last.
        let mut marks = vec![0u64; (spread as usize + 1) / 64 + 1];
        values.map(|value| (value - low) as usize).for_each(|at| marks[at / 64] |= 1 << (at % 64));
        let (mut edges, mut before) = (Vec::new(), 0);
        for (position, word) in marks.into_iter().enumerate() {
            let mut changes = word ^ (word << 1 | before);
            before = word >> 63;
            while changes != 0 {
                edges.push(low + 64 * position as i64 + i64::from(changes.trailing_zeros()));
                changes &= changes - 1;
            }
        }
        Ranges(edges.as_chunks().0.iter().map(|&[start, end]| start..end).collect())
    }

    pub fn runs(&self) -> &[Range<i64>] {
        &self.0
    }

    /// The runs of a set of indices.
    pub fn indices(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
        self.0.iter().map(|run| run.start as usize..run.end as usize)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many indices it holds.
    pub fn count(&self) -> usize {
        self.indices().map(|run| run.len()).sum()
    }

    /// From its least member to just past its greatest.
    pub fn hull(&self) -> Range<i64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    pub fn union_of(sets: impl IntoIterator<Item = impl Borrow<Ranges>>) -> Ranges {
        Ranges::of(sets.into_iter().flat_map(|set| set.borrow().0.clone()).collect())
    }

    /// The hull, as indices.
    pub fn span(&self) -> Range<usize> {
        let hull = self.hull();
        hull.start as usize..hull.end as usize
    }

    /// The set with every gap of at most `gap` filled.
    pub fn bridged(mut self, gap: i64) -> Ranges {
        self.0.dedup_by(|next, kept| {
            let joins = next.start <= kept.end.saturating_add(gap);
            kept.end = if joins { kept.end.max(next.end) } else { kept.end };
            joins
        });
        self
    }

    pub fn union(&self, other: &Ranges) -> Ranges {
        Ranges::of([&self.0[..], &other.0[..]].concat())
    }

    pub fn intersection(&self, other: &Ranges) -> Ranges {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        Ranges(few.0.iter().flat_map(|run| many.clipped(run)).collect())
    }

    pub fn without(&self, other: &Ranges) -> Ranges {
        let mut left = Vec::new();
        for run in &self.0 {
            let mut start = run.start;
            for hole in other.clipped(run) {
                left.extend((start < hole.start).then_some(start..hole.start));
                start = hole.end;
            }
            left.extend((start < run.end).then_some(start..run.end));
        }
        Ranges(left)
    }

    pub fn shifted(&self, by: i64) -> Ranges {
        Ranges(self.0.iter().map(|run| run.start + by..run.end + by).collect())
    }

    fn clipped(&self, to: &Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let first = self.0.partition_point(|run| run.end <= to.start);
        let overlapping = self.0[first..].iter().take_while(|run| run.start < to.end);
        overlapping.map(|run| run.start.max(to.start)..run.end.min(to.end))
    }
}

impl From<Range<usize>> for Ranges {
    fn from(indices: Range<usize>) -> Ranges {
        Ranges::run(indices.start as i64..indices.end as i64)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use scl_lang::scalar::random;

    use super::*;

    fn members(set: &Ranges) -> BTreeSet<i64> {
        assert!(set.0.windows(2).all(|pair| pair[0].end < pair[1].start), "{set:?}");
        set.0.iter().cloned().flatten().collect()
    }

    #[test]
    fn operations_agree_with_plain_sets() {
        for seed in 0..200 {
            let spread = [40.0, 130.0, 40_000.0][seed as usize % 3];
            let draw = |seed: i64| (0..seed % 30).map(move |k| (spread * random(seed, k)) as i64 - 20);
            let (a, b) = (Ranges::of_values(draw(seed)), Ranges::of_values(draw(seed + 1007)));
            let (plain_a, plain_b) = (draw(seed).collect(), draw(seed + 1007).collect());
            assert_eq!(members(&a), plain_a);
            assert_eq!(members(&a.union(&b)), &plain_a | &plain_b);
            assert_eq!(members(&a.intersection(&b)), &plain_a & &plain_b);
            assert_eq!(members(&a.without(&b)), &plain_a - &plain_b);
        }
    }
}
