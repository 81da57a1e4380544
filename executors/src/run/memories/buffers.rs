//! The messages of an exchange, as bytes. A large buffer costs more in page faults than its message does, so buffers
//! are kept, and one run of a column needs none.

use std::collections::BTreeMap;

use spp_placement::ranges::Ranges;

use crate::native::{Memory, prefer_huge_pages};
use crate::ranks::{Meanwhile, Transport};

/// The elements of a column for each of some ranks.
pub(super) type Sets = [(usize, Ranges)];

/// The bytes for each peer, and the room for those from each.
#[derive(Default)]
pub(super) struct MessageBuffers {
    outgoing: BTreeMap<usize, Vec<u8>>,
    incoming: BTreeMap<usize, Vec<u8>>,
}

impl MessageBuffers {
    /// Adds the elements of one more column to the messages.
    pub fn pack(&mut self, column: &Memory, sends: &Sets, receives: &Sets) {
        let bytes = |set: &Ranges| set.count() * column.ty().bytes();
        for (rank, set) in sends {
            let message = with_room(self.outgoing.entry(*rank).or_default(), bytes(set));
            set.indices().for_each(|run| message.extend_from_slice(column.bytes(run)));
        }
        for (rank, set) in receives {
            let room = with_room(self.incoming.entry(*rank).or_default(), bytes(set));
            room.resize(room.len() + bytes(set), 0);
        }
    }

    /// Sends and receives the messages that are not empty.
    pub fn swap(&mut self, transport: &dyn Transport, meanwhile: Meanwhile) {
        let sends = self.outgoing.iter().filter(|(_, bytes)| !bytes.is_empty());
        let receives = self.incoming.iter_mut().filter(|(_, bytes)| !bytes.is_empty());
        let sends: Vec<_> = sends.map(|(rank, bytes)| (*rank, &bytes[..])).collect();
        let mut receives: Vec<_> = receives.map(|(rank, bytes)| (*rank, &mut bytes[..])).collect();
        transport.exchange_during(&sends, &mut receives, meanwhile);
        self.outgoing.values_mut().for_each(Vec::clear);
    }

    /// Takes out what has come for the column that was packed last.
    pub fn unpack(&mut self, column: &mut Memory, receives: &Sets) {
        for (rank, set) in receives {
            let message = self.incoming.entry(*rank).or_default();
            for run in set.indices().rev() {
                let target = column.bytes_mut(run);
                let rest = message.len() - target.len();
                target.copy_from_slice(&message[rest..]);
                message.truncate(rest);
            }
        }
    }

    /// Packs, swaps and unpacks one column, or else lets the transport use its memory.
    pub fn exchange(
        &mut self,
        transport: &dyn Transport,
        column: &mut Memory,
        sends: &Sets,
        receives: &Sets,
    ) {
        if in_place(transport, column, sends, receives).is_none() {
            self.pack(column, sends, receives);
            self.swap(transport, &mut |_| ());
            self.unpack(column, receives);
        }
    }

    /// Each rank sends all others the elements that are listed for it. It gives the bytes that have come.
    pub fn swap_listed(
        &mut self,
        transport: &dyn Transport,
        column: &mut Memory,
        lists: &[Vec<i64>],
    ) -> usize {
        match column.ty().bytes() {
            8 => self.swap_words::<8>(transport, column, lists),
            4 => self.swap_words::<4>(transport, column, lists),
            _ => self.swap_words::<1>(transport, column, lists),
        }
    }

    fn swap_words<const WIDTH: usize>(
        &mut self,
        transport: &dyn Transport,
        column: &mut Memory,
        lists: &[Vec<i64>],
    ) -> usize {
        let (me, elements) = (transport.rank(), column.bytes_mut(0..column.len()).as_chunks_mut::<WIDTH>().0);
        let others = || lists.iter().enumerate().filter(|&(rank, _)| rank != me);
        for (rank, list) in others() {
            let message = with_room(self.outgoing.entry(rank).or_default(), WIDTH * lists[me].len());
            message.extend(lists[me].iter().flat_map(|&at| elements[at as usize]));
            let room = self.incoming.entry(rank).or_default();
            with_room(room, WIDTH * list.len()).resize(WIDTH * list.len(), 0);
        }
        self.swap(transport, &mut |_| ());
        for (rank, list) in others() {
            let message = self.incoming.entry(rank).or_default();
            list.iter().zip(message.as_chunks().0).for_each(|(&at, word)| elements[at as usize] = *word);
            message.clear();
        }
        others().map(|(_, list)| WIDTH * list.len()).sum()
    }
}

fn with_room(buffer: &mut Vec<u8>, bytes: usize) -> &mut Vec<u8> {
    if buffer.capacity() - buffer.len() < bytes {
        buffer.reserve(bytes);
        prefer_huge_pages(buffer);
    }
    buffer
}

/// Does nothing unless each set is one run, and none that is received overlaps another. The peers cannot tell.
fn in_place(transport: &dyn Transport, column: &mut Memory, sends: &Sets, receives: &Sets) -> Option<()> {
    let width = column.ty().bytes();
    let runs = |sets: &Sets| -> Option<Vec<_>> {
        let run = |(rank, set): &(usize, Ranges)| match set.runs() {
            [run] => Some((*rank, width * run.start as usize..width * run.end as usize)),
            _ => None,
        };
        sets.iter().map(run).collect()
    };
    let (sends, mut receives) = (runs(sends)?, runs(receives)?);
    receives.sort_by_key(|(_, run)| run.start);
    let (all, mut rooms) = (0..column.len(), Vec::new());
    // What lies between the rooms, with where it starts.
    let mut between: Vec<(usize, &[u8])> = Vec::new();
    if receives.is_empty() {
        between.push((0, column.bytes(all)));
    } else {
        let (mut at, mut rest) = (0, column.bytes_mut(all));
        for (rank, run) in receives {
            between.push((at, rest.split_off_mut(..run.start.checked_sub(at)?)?));
            rooms.push((rank, rest.split_off_mut(..run.len())?));
            at = run.end;
        }
        between.push((at, rest));
    }
    let lent = sends.into_iter().map(|(rank, run)| {
        let &(at, bytes) = between.iter().rfind(|(at, _)| *at <= run.start)?;
        Some((rank, bytes.get(run.start - at..run.end - at)?))
    });
    transport.exchange(&lent.collect::<Option<Vec<_>>>()?, &mut rooms);
    Some(())
}

#[cfg(test)]
mod tests {
    use std::thread;

    use scl_lang::types::ScalarType;

    use super::*;
    use crate::ranks::in_process;

    fn on_ranks<T: Send>(ranks: usize, work: impl Fn(&dyn Transport) -> T + Sync) -> Vec<T> {
        let (ends, work) = (in_process(ranks).into_iter(), &work);
        thread::scope(|scope| {
            let threads: Vec<_> = ends.map(|end| scope.spawn(move || work(&end))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    #[test]
    fn a_rank_that_packs_and_one_that_does_not_understand_each_other() {
        let runs =
            [[Ranges::run(2..4), Ranges::run(5..8)], [Ranges::of(vec![0..1, 2..4]), Ranges::run(6..8)]];
        let held = on_ranks(2, |transport| {
            let (rank, mut buffers) = (transport.rank(), MessageBuffers::default());
            let mut column = Memory::zeros(ScalarType::Int, 8).unwrap();
            column.ints_mut().iter_mut().zip(10 * rank as i64..).for_each(|(element, k)| *element = k);
            let [sends, receives] = runs[rank].clone().map(|set| [(1 - rank, set)]);
            (0..2).for_each(|_| buffers.exchange(transport, &mut column, &sends, &receives));
            (column.ints().to_vec(), buffers.incoming.len())
        });
        assert_eq!(held, [(vec![0, 1, 2, 3, 4, 10, 12, 13], 0), (vec![10, 11, 12, 13, 14, 15, 2, 3], 1)]);
    }

    #[test]
    fn listed_elements_of_any_width_reach_every_rank() {
        let lists = [vec![1, 4], Vec::new(), vec![0, 2, 3]];
        for ty in [ScalarType::F64, ScalarType::F32, ScalarType::Bool] {
            let held = on_ranks(3, |transport| {
                let mut column = Memory::zeros(ty, 5).unwrap();
                column.bytes_mut(0..5).fill(transport.rank() as u8);
                MessageBuffers::default().swap_listed(transport, &mut column, &lists);
                column.bytes(0..5).to_vec()
            });
            let wanted = [2, 0, 2, 2, 0].map(|rank| vec![rank; ty.bytes()]).concat();
            assert_eq!(held, vec![wanted; 3]);
        }
    }
}
