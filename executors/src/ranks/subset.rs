//! The transport of a subteam: neighbouring ranks of a larger one, which talk among themselves while the others do
//! something else. Making one takes no messages.

use std::ops::Range;
use std::slice;

use super::{Meanwhile, NodeSharedWindow, Transport};

pub struct Subset<'a> {
    whole: &'a dyn Transport,
    ranks: Range<usize>,
}

impl<'a> Subset<'a> {
    /// `ranks` holds this one.
    pub fn new(whole: &'a dyn Transport, ranks: Range<usize>) -> Subset<'a> {
        Subset { whole, ranks }
    }
}

impl Transport for Subset<'_> {
    fn rank(&self) -> usize {
        self.whole.rank() - self.ranks.start
    }

    fn size(&self) -> usize {
        self.ranks.len()
    }

    fn node(&self, rank: usize) -> usize {
        self.whole.node(self.ranks.start + rank)
    }

    fn shared_window(&self) -> NodeSharedWindow<'_> {
        let shared_window = self.whole.shared_window();
        NodeSharedWindow { counters: &shared_window.counters[self.ranks.clone()], ..shared_window }
    }

    /// Bruck's algorithm: each round doubles the run of ranks, from this one on, whose words are here.
    fn all_gather(&self, mine: &[u64], all: &mut [u64]) {
        let (me, size, each) = (self.rank(), self.size(), size_of_val(mine));
        let mut bytes: Vec<u8> = mine.iter().flat_map(|word| word.to_ne_bytes()).collect();
        bytes.resize(size * each, 0);
        for known in (0..).map(|round| 1 << round).take_while(|&known| known < size) {
            let (here, room) = bytes.split_at_mut(known * each);
            let length = room.len().min(here.len());
            let send = ((me + size - known) % size, &here[..length]);
            self.exchange(slice::from_ref(&send), &mut [((me + known) % size, &mut room[..length])]);
        }
        bytes.rotate_right(me * each);
        all.iter_mut().zip(bytes.as_chunks().0).for_each(|(word, &bytes)| *word = u64::from_ne_bytes(bytes));
    }

    fn exchange_during(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: Meanwhile,
    ) {
        let first = self.ranks.start;
        let sends: Vec<_> = sends.iter().map(|&(peer, bytes)| (first + peer, bytes)).collect();
        let mut receives: Vec<_> =
            receives.iter_mut().map(|(peer, bytes)| (first + *peer, &mut **bytes)).collect();
        self.whole.exchange_during(&sends, &mut receives, meanwhile);
    }

    fn abort(&self, status: i32) -> ! {
        self.whole.abort(status)
    }
}
