//! Sorting, grouping and joining host columns. The results do not depend on the number of threads.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use scl_lang::scalar::Scalar;
use scl_lang::types::ScalarType;

use super::{Memory, blocks};
use crate::pool::{Pool, lock};

/// The fewest elements that are worth a thread.
const GRAIN: usize = 1 << 14;
/// A piece of more elements than this gives its memory back after each such stride of the copy.
const STRIDE: usize = 1 << 20;
/// The pieces of a column of more bytes than this are not kept for reuse, which would double its memory.
const HUGE: usize = 32 << 20;

/// [`scl_lang::ir::Op::Sort`]. `None` if memory runs out.
pub fn sort(keys: &[&Memory], length: usize, direct: bool) -> Option<Memory> {
    if direct {
        return sort_values(keys[0], length);
    }
    let mut positions = Memory::dense(ScalarType::Int, length)?;
    let mut entries = Vec::new();
    entries.try_reserve_exact(length).ok()?;
    entries.extend((0..length).map(|position| (0, position)));
    sort_entries(&mut entries, keys);
    positions.ints_mut().iter_mut().zip(entries).for_each(|(slot, (_, position))| *slot = position as i64);
    Some(positions)
}

/// [`scl_lang::ir::Op::Group`]: the offsets of `groups`, from 0, and their members' positions in `keys`. The error
/// is the first key outside `groups`, or `None` if memory runs out.
pub fn group(keys: &[i64], groups: Range<i64>, pool: Option<&Pool>) -> Result<(Memory, Memory), Option<i64>> {
    let count = (groups.end - groups.start).max(0) as usize;
    let ints = |len| Memory::dense(ScalarType::Int, len).ok_or(None);
    // Each thread counts into a row of its own, and the rows together are no longer than the keys.
    let threads = pool.map_or(1, Pool::threads).min(keys.len() / count.max(GRAIN)).max(1);
    let share = |thread: usize| keys.len() * thread / threads..keys.len() * (thread + 1) / threads;
    let (mut offsets, mut members) = (ints(count + 1)?, ints(keys.len())?);
    let mut rows = (0..threads).map(|_| ints(count)).collect::<Result<Vec<_>, _>>()?;

    let tally = |thread, row: &mut Memory| {
        let row = row.ints_mut();
        row.fill(0);
        for &key in &keys[share(thread)] {
            *row.get_mut(key.wrapping_sub(groups.start) as usize).ok_or(Some(key))? += 1;
        }
        Ok(())
    };
    map_each(pool, threads, rows.iter_mut(), tally).into_iter().collect::<Result<(), Option<i64>>>()?;
    counts_to_starts(&mut rows, offsets.ints_mut());

    let slots = members.atomic_ints();
    map_each(pool, threads, rows.iter_mut(), |thread, row| {
        let next = row.ints_mut();
        for position in share(thread) {
            let slot = &mut next[(keys[position] - groups.start) as usize];
            slots[*slot as usize].store(position as i64, Relaxed);
            *slot += 1;
        }
    });
    Ok((offsets, members))
}

/// Moves each piece to its position in `to`. They do not overlap there.
pub fn concatenate(to: &mut Memory, mut pieces: Vec<(Memory, usize)>, pool: &Pool) {
    pieces.retain(|(piece, _)| piece.len() > 0);
    pieces.sort_by_key(|&(_, at)| at);
    let total: usize = pieces.iter().map(|(piece, _)| piece.len()).sum();
    let threads = pool.threads().min(total / GRAIN);
    let width = to.ty().bytes();
    let mut rest = to.bytes_mut(0..to.len());
    let mut moves = Vec::new();
    for (piece, at) in pieces.into_iter().rev() {
        let (before, from_here) = rest.split_at_mut(at * width);
        moves.push((&mut from_here[..piece.len() * width], piece));
        rest = before;
    }
    map_each(Some(pool), threads, moves.into_iter().rev(), |_, (target, mut piece)| {
        for (first, target) in (0..).step_by(STRIDE).zip(target.chunks_mut(STRIDE * width)) {
            let last = first + target.len() / width;
            target.copy_from_slice(piece.bytes(first..last));
            if piece.len() > STRIDE {
                piece.discard(last);
            }
        }
        drop(piece);
        if total * width > HUGE {
            blocks::release_spares();
        }
    });
}

/// `f` of each item and its position.
fn map_each<I: Send, T: Send>(
    pool: Option<&Pool>,
    threads: usize,
    items: impl Iterator<Item = I>,
    f: impl Fn(usize, I) -> T + Sync,
) -> Vec<T> {
    let Some(pool) = pool else { return items.enumerate().map(|(k, item)| f(k, item)).collect() };
    let items: Vec<_> = items.map(|item| Mutex::new(Some(item))).collect();
    pool.map(threads, items.len(), |k| f(k, lock(&items[k]).take().expect("bug in spp: a chunk ran twice")))
}

/// Replaces each thread's count of each group by the slot of the first member that it will place.
fn counts_to_starts(rows: &mut [Memory], offsets: &mut [i64]) {
    let mut rows: Vec<_> = rows.iter_mut().map(Memory::ints_mut).collect();
    let mut total = 0;
    offsets[0] = 0;
    for (group, end) in offsets[1..].iter_mut().enumerate() {
        for row in &mut rows {
            total += std::mem::replace(&mut row[group], total);
        }
        *end = total;
    }
}

/// Sorts (scratch, position) pairs by the keys at their positions, and then by position.
fn sort_entries(entries: &mut [(i64, usize)], keys: &[&Memory]) {
    let Some((key, later)) = keys.split_first() else {
        return entries.sort_unstable_by_key(|&(_, position)| position);
    };
    entries.iter_mut().for_each(|(slot, position)| *slot = rank(key.get(*position)));
    entries.sort_unstable_by_key(|&(rank, _)| rank);
    let ties = entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|tie| tie.len() > 1);
    ties.for_each(|tie| sort_entries(tie, later));
}

/// Sorts the ranks alone, which is much faster than carrying positions along.
fn sort_values(values: &Memory, length: usize) -> Option<Memory> {
    let mut ranks = Memory::dense(ScalarType::Int, length)?;
    ranks.ints_mut().iter_mut().enumerate().for_each(|(index, slot)| *slot = rank(values.get(index)));
    ranks.ints_mut().sort_unstable();
    let ty = values.ty();
    if ty == ScalarType::Int {
        return Some(ranks);
    }
    // Zeros differ in sign and NaNs in their bits, so these are taken from the original, in its order.
    let originals = |wanted| (0..length).map(|index| values.get(index)).filter(move |&v| rank(v) == wanted);
    let (mut zeros, mut nans) = (originals(0), originals(NAN_RANK));
    let mut sorted = Memory::dense(ty, length)?;
    for (index, &rank) in ranks.ints().iter().enumerate() {
        let float = || f64::from_bits(rank.unsigned_abs()).copysign(rank as f64);
        let value = match (rank, ty) {
            (0, _) => zeros.next()?,
            (NAN_RANK, _) => nans.next()?,
            (_, ScalarType::F64) => Scalar::F64(float()),
            (_, ScalarType::F32) => Scalar::F32(float() as f32),
            _ => Scalar::Bool(true),
        };
        sorted.set(index, value);
    }
    Some(sorted)
}

const NAN_RANK: i64 = i64::MAX;

/// An int that orders as `value` does among its type. The bits of a float's magnitude order as the magnitude.
fn rank(value: Scalar) -> i64 {
    if !value.ty().is_float() {
        return value.to_int();
    }
    let float = value.to_f64();
    let magnitude = float.abs().to_bits() as i64;
    match float {
        _ if float.is_nan() => NAN_RANK,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use scl_lang::data::Column;

    use super::*;

    fn memory(column: Column) -> Memory {
        Memory::shared(Arc::new(column))
    }

    fn scattered(count: i64, modulus: i64) -> Vec<i64> {
        (0..count).map(|i| (i * i + 7 * i) % 1_000_003 % modulus).collect()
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
            assert_eq!(sort(&[&keys], order.len(), false).unwrap().ints(), order);
            let sorted = sort(&[&keys], order.len(), true).unwrap();
            assert!(order.iter().enumerate().all(|(to, &from)| sorted.get(to) == keys.get(from as usize)));
        }
    }

    #[test]
    fn later_keys_and_then_positions_break_ties() {
        let (first, second) = (scattered(997, 5), scattered(997, 13));
        let mut expected: Vec<i64> = (0..997).collect();
        expected.sort_by_key(|&i| (first[i as usize], second[i as usize]));
        let keys = [&memory(Column::Int(first)), &memory(Column::Int(second))];
        assert_eq!(sort(&keys, 997, false).unwrap().ints(), expected);
    }

    #[test]
    fn groups_keep_their_members_in_order_on_any_number_of_threads() {
        let pool = Pool::new(3, None, false);
        for (count, pool) in [(0, None), (101, None), (60_013, Some(&pool))] {
            let keys: Vec<_> = scattered(count, 11).iter().map(|key| key + 5).collect();
            let (offsets, members) = group(&keys, 4..17, pool).unwrap();
            let mut expected: Vec<_> = (0..count).collect();
            expected.sort_by_key(|&i| keys[i as usize]);
            assert_eq!(members.ints(), expected);
            let below = |group| keys.iter().filter(|&&key| key < group).count() as i64;
            assert_eq!(offsets.ints(), (4..=17).map(below).collect::<Vec<_>>());
        }
    }

    #[test]
    fn grouping_names_the_first_stray_key() {
        assert_eq!(group(&[1, i64::MIN, 3], 1..3, None).err(), Some(Some(i64::MIN)));
        assert_eq!(group(&[0], 0..0, None).err(), Some(Some(0)));
        assert_eq!(group(&[0], 0..i64::MAX, None).err(), Some(None));
    }

    #[test]
    fn pieces_land_at_their_positions() {
        let length = 2 * STRIDE + 9;
        let piece = |range: Range<usize>| {
            let values = memory(Column::Int(range.clone().map(|i| i as i64).collect()));
            (values.copy(range.len()).unwrap(), range.start)
        };
        let mut whole = Memory::new(ScalarType::Int, length).unwrap();
        whole.ints_mut()[0] = 0;
        concatenate(&mut whole, vec![piece(5..length), piece(5..5), piece(1..5)], &Pool::new(2, None, false));
        assert!(whole.ints().iter().copied().eq(0..length as i64));
    }
}
