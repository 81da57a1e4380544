//! Grouping and joining host columns. The results do not depend on the number of threads.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use scl_lang::types::ScalarType;

use super::{Memory, blocks};
use crate::pool::{Pool, lock};

/// The fewest elements that are worth a thread.
const GRAIN: usize = 1 << 14;
/// A piece of more elements than this gives its memory back after each such stride of the copy.
const STRIDE: usize = 1 << 20;
/// The bytes that one thread copies at a time: a few huge pages, so that two seldom wait for the same one.
const STRETCH: usize = 4 << 20;
/// The pieces of a column of more bytes than this are not kept for reuse, which would double its memory.
const HUGE: usize = 32 << 20;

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

/// Copies each source to its target. Threads share the large ones, and with them the first touch of their pages.
pub fn copy_all<'a>(copies: impl IntoIterator<Item = (&'a mut [u8], &'a [u8])>, pool: Option<&Pool>) {
    let mut stretches = Vec::new();
    for (target, source) in copies {
        if source.len() <= STRETCH {
            target.copy_from_slice(source);
        } else {
            stretches.extend(target.chunks_mut(STRETCH).zip(source.chunks(STRETCH)));
        }
    }
    let threads = pool.map_or(1, Pool::threads);
    map_each(pool, threads, stretches.into_iter(), |_, (target, source)| target.copy_from_slice(source));
}

/// `f` of each item and its position.
pub fn map_each<I: Send, T: Send>(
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
