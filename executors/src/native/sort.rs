//! Sorts host columns, on the threads of a pool by sample sort: splitters from a sample cut the keys into buckets,
//! and whoever is free sorts the next bucket. The result does not depend on the number of threads.

use std::hint::select_unpredictable;
use std::mem;
use std::ops::Range;

use scl_lang::scalar::{Scalar, random};
use scl_lang::types::ScalarType;
use spp_placement::team::block;

use super::Memory;
use super::rearrange::map_each;
use crate::pool::Pool;

/// A bucket's number fits a byte.
const MOST_BUCKETS: usize = 256;
const BUCKETS_PER_THREAD: usize = 32;
const SAMPLES_PER_BUCKET: usize = 16;
/// The keys whose buckets are sought at a time.
const SEARCHES: usize = 8;
/// Between these lengths a counting sort by the leading bits goes first. Its tables then fit the second cache.
const FEWEST_COUNTED: usize = 128;
const MOST_COUNTED: usize = 1 << 16;
/// Items that share their leading bits are sorted by insertion, up to so many.
const MOST_INSERTED: usize = 12;
const NAN_ORDINAL: i64 = i64::MAX;

/// Some threads of a pool, or the caller alone.
#[derive(Clone, Copy)]
pub struct Sorters<'a> {
    pub pool: Option<&'a Pool>,
    pub threads: usize,
}

/// A column, read as *ordinals*: ints that order as its elements do, with NaN last.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    Ints(&'a [i64]),
    /// Their bits.
    Doubles(&'a [i64]),
    Singles(&'a [[u8; 4]]),
    Flags(&'a [u8]),
}

impl<'a> Key<'a> {
    pub fn of(column: &'a Memory) -> Key<'a> {
        match column.ty() {
            ScalarType::Int => Key::Ints(column.ints()),
            ScalarType::F64 => Key::Doubles(column.ints()),
            ScalarType::F32 => Key::Singles(column.bytes(0..column.len()).as_chunks().0),
            ScalarType::Bool => Key::Flags(column.bytes(0..column.len())),
        }
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> i64 {
        match self {
            Key::Ints(ints) => ints[index],
            Key::Doubles(bits) => ordinal(f64::from_bits(bits[index] as u64)),
            Key::Singles(bytes) => ordinal(f32::from_ne_bytes(bytes[index]).into()),
            Key::Flags(flags) => (flags[index] != 0).into(),
        }
    }

    fn has_negative_zero(self) -> bool {
        match self {
            Key::Doubles(bits) => bits.contains(&i64::MIN),
            Key::Singles(bytes) => bytes.contains(&(-0.0f32).to_ne_bytes()),
            Key::Ints(_) | Key::Flags(_) => false,
        }
    }
}

impl Sorters<'_> {
    pub const ALONE: Sorters<'static> = Sorters { pool: None, threads: 1 };

    /// [`scl_lang::ir::Op::Sort`]. `None` if memory runs out.
    pub fn sort(self, keys: &[&Memory], length: usize, direct: bool) -> Option<Memory> {
        if direct {
            return self.sort_values(keys[0], length);
        }
        let keys: Vec<Key> = keys.iter().map(|key| Key::of(key)).collect();
        let mut room = Memory::dense(ScalarType::Int, length.checked_mul(2)?)?;
        let entries = room.ints_mut().as_chunks_mut::<2>().0;
        // The second key, or the position, lets a run of equal first keys span several buckets.
        let key = |at: usize| (keys[0].at(at), keys.get(1).map_or(at as i64, |second| second.at(at)));
        let entry = |at: usize| [keys[0].at(at), at as i64];
        self.sort_buckets(entries, key, entry, |bucket| sort_entries(bucket, &keys[1..]))?;
        let mut positions = Memory::dense(ScalarType::Int, length)?;
        self.rewrite(positions.ints_mut(), |at, position| *position = entries[at][1]);
        Some(positions)
    }

    /// Sorts the ordinals alone, which is much faster than carrying positions along.
    fn sort_values(self, values: &Memory, length: usize) -> Option<Memory> {
        let (ty, key) = (values.ty(), Key::of(values));
        let mut sorted = Memory::dense(if ty == ScalarType::F64 { ty } else { ScalarType::Int }, length)?;
        let ordinals = sorted.ints_mut();
        self.sort_buckets(
            ordinals,
            |at| key.at(at),
            |at| key.at(at),
            |bucket| sort_by_ordinal(bucket, |&own| own),
        )?;
        let run = |of: i64| ordinals.partition_point(|&o| o < of)..ordinals.partition_point(|&o| o <= of);
        let zeros = Some(run(0)).filter(|zeros| !zeros.is_empty() && key.has_negative_zero());
        let alike = [(0, zeros.unwrap_or_default()), (NAN_ORDINAL, run(NAN_ORDINAL))];
        match ty {
            ScalarType::Int => return Some(sorted),
            ScalarType::F64 => self.rewrite(ordinals, |_, slot| *slot = float(*slot).to_bits() as i64),
            ScalarType::F32 | ScalarType::Bool => {
                let mut narrow = Memory::dense(ty, length)?;
                let bytes = narrow.bytes_mut(0..length);
                if ty == ScalarType::F32 {
                    let single = |at: usize| (float(ordinals[at]) as f32).to_ne_bytes();
                    self.rewrite(bytes.as_chunks_mut().0, |at, slot| *slot = single(at));
                } else {
                    self.rewrite(bytes, |at, slot| *slot = ordinals[at] as u8);
                }
                sorted = narrow;
            }
        }
        // Zeros differ in sign and NaNs in their bits, so these are taken from the original, in its order.
        for (ordinal, run) in alike {
            let originals = (0..length).filter(|&at| key.at(at) == ordinal).map(|at| values.get(at));
            run.zip(originals).for_each(|(at, value): (usize, Scalar)| sorted.set(at, value));
        }
        Some(sorted)
    }

    /// Fills `all` with the `item` of each position, in buckets by `key`, and has each bucket `finish`ed.
    fn sort_buckets<K: Ord + Copy + Sync, T: Send>(
        self,
        all: &mut [T],
        key: impl Fn(usize) -> K + Sync,
        item: impl Fn(usize) -> T + Sync,
        finish: impl Fn(&mut [T]) + Sync,
    ) -> Option<()> {
        let length = all.len();
        if self.threads == 1 || length == 0 {
            all.iter_mut().enumerate().for_each(|(at, slot)| *slot = item(at));
            finish(all);
            return Some(());
        }
        let buckets = (self.threads * BUCKETS_PER_THREAD)
            .max(4 * length / MOST_COUNTED)
            .next_power_of_two()
            .min(MOST_BUCKETS);
        let splitters = splitters(length, buckets, &key);
        let mut homes = Memory::dense(ScalarType::Bool, length)?;
        let homes = homes.bytes_mut(0..length);
        let (batches, rest) = homes.as_chunks_mut::<SEARCHES>();
        self.rewrite(batches, |k, batch| {
            let mut keys = [splitters[0]; SEARCHES];
            keys.iter_mut().zip(k * SEARCHES..).for_each(|(own, at)| *own = key(at));
            *batch = buckets_of(&splitters, keys);
        });
        rest.iter_mut()
            .rev()
            .zip((0..length).rev())
            .for_each(|(home, at)| [*home] = buckets_of(&splitters, [key(at)]));
        let shares: Vec<Range<usize>> =
            (0..self.threads).map(|k| block(0..length, self.threads, k)).collect();
        let counts = self.each(shares.iter(), |share| {
            let mut counts = vec![0; buckets];
            homes[share.clone()].iter().for_each(|&home| counts[usize::from(home)] += 1);
            counts
        });

        let mut slots: Vec<Vec<_>> = shares.iter().map(|_| Vec::new()).collect();
        let sizes = (0..buckets).flat_map(|bucket| counts.iter().map(move |counts| counts[bucket]));
        cut(all, sizes).enumerate().for_each(|(k, run)| slots[k % self.threads].push(run.iter_mut()));
        self.each(shares.iter().zip(slots), |(share, mut slots)| {
            for at in share.clone() {
                *slots[usize::from(homes[at])].next().expect("bug in spp: a bucket overflows") = item(at);
            }
        });
        let sizes = (0..buckets).map(|bucket| counts.iter().map(|counts| counts[bucket]).sum());
        self.each(cut(all, sizes), finish);
        Some(())
    }

    /// Applies `change` to each element and its position.
    fn rewrite<T: Send>(self, all: &mut [T], change: impl Fn(usize, &mut T) + Sync) {
        let each = all.len().div_ceil(self.threads).max(1);
        self.each(all.chunks_mut(each).enumerate(), |(k, share)| {
            share.iter_mut().zip(k * each..).for_each(|(slot, at)| change(at, slot));
        });
    }

    fn each<I: Send, T: Send>(self, items: impl Iterator<Item = I>, f: impl Fn(I) -> T + Sync) -> Vec<T> {
        map_each(self.pool, self.threads, items, |_, item| f(item))
    }
}

/// `count` positions in `range`, which is not empty, spread at random but the same on every run.
pub fn sample_positions(range: Range<usize>, count: usize) -> impl Iterator<Item = usize> {
    (0..count as i64).map(move |k| range.start + (random(0, k) * range.len() as f64) as usize)
}

/// The least key of each of so many buckets, as a sample tells it. The first is never read.
fn splitters<K: Ord + Copy>(length: usize, buckets: usize, key: impl Fn(usize) -> K) -> Vec<K> {
    let mut sample: Vec<K> = sample_positions(0..length, buckets * SAMPLES_PER_BUCKET).map(key).collect();
    sample.sort_unstable();
    sample.into_iter().step_by(SAMPLES_PER_BUCKET).collect()
}

/// Binary searches side by side and without branches, as no branch on random keys can be predicted. The splitters number a power
/// of two.
#[inline]
fn buckets_of<K: Ord + Copy, const N: usize>(splitters: &[K], keys: [K; N]) -> [u8; N] {
    let (mut buckets, mut step) = ([0; N], splitters.len() / 2);
    while step > 0 {
        for (bucket, key) in buckets.iter_mut().zip(keys) {
            *bucket = select_unpredictable(splitters[*bucket + step] <= key, *bucket + step, *bucket);
        }
        step /= 2;
    }
    buckets.map(|bucket| bucket as u8)
}

fn cut<T>(mut rest: &mut [T], sizes: impl Iterator<Item = usize>) -> impl Iterator<Item = &mut [T]> {
    sizes.map(move |size| {
        let run;
        (run, rest) = mem::take(&mut rest).split_at_mut(size);
        run
    })
}

/// The keys of a bucket are spread about evenly over their range, so their leading bits put most of them in place.
fn sort_by_ordinal<T: Copy>(items: &mut [T], ordinal: impl Fn(&T) -> i64) {
    if !(FEWEST_COUNTED..=MOST_COUNTED).contains(&items.len()) {
        return items.sort_unstable_by_key(ordinal);
    }
    if items.is_sorted_by_key(&ordinal) {
        return;
    }
    let (least, most) =
        items.iter().map(&ordinal).fold((i64::MAX, i64::MIN), |(a, b), own| (a.min(own), b.max(own)));
    let shift = most.abs_diff(least).ilog2().saturating_sub(items.len().ilog2() + 1);
    let slot = |ordinal: i64| (ordinal.wrapping_sub(least) as u64 >> shift) as usize;
    let (mut ends, mut crowded, mut start) = (vec![0u32; slot(most) + 1], Vec::new(), 0);
    items.iter().for_each(|item| ends[slot(ordinal(item))] += 1);
    for end in &mut ends {
        let count = mem::replace(end, start as u32) as usize;
        if count > MOST_INSERTED {
            crowded.push(start..start + count);
        }
        start += count;
    }
    for item in Vec::from(&*items) {
        let end = &mut ends[slot(ordinal(&item))];
        items[*end as usize] = item;
        *end += 1;
    }
    crowded.into_iter().for_each(|run| items[run].sort_unstable_by_key(&ordinal));
    for next in 1..items.len() {
        let (item, mut at) = (items[next], next);
        while at > 0 && ordinal(&items[at - 1]) > ordinal(&item) {
            items[at] = items[at - 1];
            at -= 1;
        }
        items[at] = item;
    }
}

/// Sorts pairs of an ordinal and a position by that ordinal, then by the `later` keys, and then by position.
fn sort_entries(entries: &mut [[i64; 2]], later: &[Key]) {
    sort_by_ordinal(entries, |entry| entry[0]);
    for tie in entries.chunk_by_mut(|a, b| a[0] == b[0]).filter(|tie| tie.len() > 1) {
        match later.split_first() {
            None => tie.sort_unstable_by_key(|entry| entry[1]),
            Some((key, later)) => {
                tie.iter_mut().for_each(|[ordinal, position]| *ordinal = key.at(*position as usize));
                sort_entries(tie, later);
            }
        }
    }
}

/// The bits of a float's magnitude order as the magnitude does.
#[inline]
fn ordinal(float: f64) -> i64 {
    let (magnitude, sign) = (float.abs().to_bits() as i64, float.to_bits() as i64 >> 63);
    if float.is_nan() { NAN_ORDINAL } else { (magnitude ^ sign) - sign }
}

#[inline]
fn float(ordinal: i64) -> f64 {
    f64::from_bits(ordinal.unsigned_abs()).copysign(ordinal as f64)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use scl_lang::data::Column;

    use super::*;

    fn memory(column: Column) -> Memory {
        Memory::shared(Arc::new(column))
    }

    fn alone_and_on_threads(check: impl Fn(Sorters)) {
        check(Sorters::ALONE);
        check(Sorters { pool: Some(&Pool::new(3, None, false)), threads: 3 });
    }

    #[test]
    fn values_sort_stably_with_nan_last() {
        let floats =
            vec![-f64::NAN, 0.0, 2.5, f64::INFINITY, -0.0, f64::NAN, -1e-30, f64::NEG_INFINITY, 0.0, -9.0];
        let cases = [
            (Column::F32(floats.iter().map(|&x| x as f32).collect()), vec![7, 6, 1, 4, 8, 2, 3, 0, 5]),
            (Column::F64(floats), vec![7, 6, 1, 4, 8, 2, 3, 0, 5]),
            (Column::Int(vec![i64::MAX, 0, i64::MIN, -1]), vec![2, 3, 1, 0]),
            (Column::Bool(vec![true, false, true, false]), vec![1, 3, 0, 2]),
            (Column::Int(Vec::new()), Vec::new()),
        ];
        for (column, order) in cases {
            let keys = memory(column);
            alone_and_on_threads(|sorters| {
                assert_eq!(sorters.sort(&[&keys], order.len(), false).unwrap().ints(), order);
                let sorted = sorters.sort(&[&keys], order.len(), true).unwrap();
                assert!(
                    order.iter().enumerate().all(|(to, &from)| sorted.get(to) == keys.get(from as usize))
                );
            });
        }
    }

    #[test]
    fn keys_sort_however_they_are_spread() {
        let spreads: [fn(f64) -> f64; 4] =
            [|u| 2e19 * (u - 0.5), |u| 5.0 * u, |u| u.powi(-9), |u| if u < 0.9 { 900.0 * u } else { 1e18 }];
        for (spread, length) in spreads.into_iter().flat_map(|spread| [(spread, 1001), (spread, 40_003)]) {
            let mut ints: Vec<i64> = (0..length).map(|k| spread(random(1, k as i64)) as i64).collect();
            let keys = memory(Column::Int(ints.clone()));
            ints.sort_unstable();
            alone_and_on_threads(|sorters| {
                assert_eq!(sorters.sort(&[&keys], length, true).unwrap().ints(), ints)
            });
        }
    }

    #[test]
    fn later_keys_and_then_positions_break_ties() {
        let scattered = |modulus: i64| (0..997).map(|i| (i * i + 7 * i) % 1_000_003 % modulus).collect();
        let columns: [Vec<i64>; 3] = [2, 5, 13].map(scattered);
        let keys = columns.clone().map(|ints| memory(Column::Int(ints)));
        for count in 1..=3 {
            let mut expected: Vec<i64> = (0..997).collect();
            expected.sort_by_key(|&i| columns[..count].iter().map(|key| key[i as usize]).collect::<Vec<_>>());
            alone_and_on_threads(|sorters| {
                assert_eq!(sorters.sort(&keys.each_ref()[..count], 997, false).unwrap().ints(), expected);
            });
        }
    }
}
