//! Sorts host columns, on the threads of a pool by sample sort: splitters from a sample cut the keys into buckets,
//! and whoever is free sorts the next bucket. The result does not depend on the number of threads.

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

    #[inline]
    pub fn at(self, index: usize) -> i64 {
        match self {
            Key::Ints(ints) => ints[index],
            Key::Doubles(bits) => ordinal(f64::from_bits(bits[index] as u64)),
            Key::Singles(bytes) => ordinal(f32::from_ne_bytes(bytes[index]).into()),
            Key::Flags(flags) => (flags[index] != 0).into(),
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
        self.sort_buckets(ordinals, |at| key.at(at), |at| key.at(at), <[i64]>::sort_unstable)?;
        let run = |of: i64| ordinals.partition_point(|&o| o < of)..ordinals.partition_point(|&o| o <= of);
        let alike = [0, NAN_ORDINAL].map(|ordinal| (ordinal, run(ordinal)));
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
        let buckets = (self.threads * BUCKETS_PER_THREAD).next_power_of_two().min(MOST_BUCKETS);
        let splitters = splitters(length, buckets, &key);
        let mut homes = Memory::dense(ScalarType::Bool, length)?;
        let homes = homes.bytes_mut(0..length);
        self.rewrite(homes, |at, home| *home = bucket_of(&splitters, key(at)) as u8);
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

/// A binary search without branches, as no branch on random keys can be predicted. The splitters number a power
/// of two.
#[inline]
fn bucket_of<K: Ord + Copy>(splitters: &[K], key: K) -> usize {
    let (mut bucket, mut step) = (0, splitters.len() / 2);
    while step > 0 {
        bucket = std::hint::select_unpredictable(splitters[bucket + step] <= key, bucket + step, bucket);
        step /= 2;
    }
    bucket
}

fn cut<T>(mut rest: &mut [T], sizes: impl Iterator<Item = usize>) -> impl Iterator<Item = &mut [T]> {
    sizes.map(move |size| {
        let run;
        (run, rest) = mem::take(&mut rest).split_at_mut(size);
        run
    })
}

/// Sorts pairs of an ordinal and a position by that ordinal, then by the `later` keys, and then by position.
fn sort_entries(entries: &mut [[i64; 2]], later: &[Key]) {
    entries.sort_unstable_by_key(|entry| entry[0]);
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
