//! What the ranks of a team tell each other besides the elements of columns. Every rank makes each call.

use std::ops::{Deref, Range};

use bytemuck::{cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Transport;

const NOT_JSON: &str = "bug in spp: a value that ranks exchange has no JSON form";

#[derive(Clone, Copy)]
pub struct Communicator<'a>(pub &'a dyn Transport);

impl<'a> Deref for Communicator<'a> {
    type Target = dyn Transport + 'a;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl Communicator<'_> {
    /// The words of every rank, in order.
    pub fn gather(&self, mine: &[u64]) -> Vec<u64> {
        let mut all = vec![0; mine.len() * self.size()];
        self.all_gather(mine, &mut all);
        all
    }

    /// Joins the words of all ranks in their order, by recursive doubling, so that each rank gets the same bits. `join`
    /// also gets the first of the ranks that it joins, which makes the same call.
    pub fn all_reduce(&self, mut own: Vec<u64>, mut join: impl FnMut(usize, &mut [u64], &[u64])) -> Vec<u64> {
        let (me, leaders, mut other) = (self.rank(), 1 << self.size().ilog2(), own.clone());
        // So many of the first leaders stand for the rank after them too.
        let pairs = self.size() - leaders;
        let rank_of = |leader: usize| leader + leader.min(pairs);
        if me < 2 * pairs && me % 2 == 1 {
            self.exchange(&[(me - 1, cast_slice(&own))], &mut [(me - 1, cast_slice_mut(&mut other))]);
            return other;
        }
        if me < 2 * pairs {
            self.exchange(&[], &mut [(me + 1, cast_slice_mut(&mut other))]);
            join(me, &mut own, &other);
        }
        let leader = me - (me / 2).min(pairs);
        for span in (0..leaders.ilog2()).map(|round| 1 << round) {
            let peer = rank_of(leader ^ span);
            self.exchange(&[(peer, cast_slice(&own))], &mut [(peer, cast_slice_mut(&mut other))]);
            if peer < me {
                std::mem::swap(&mut own, &mut other);
            }
            join(rank_of(leader & !(2 * span - 1)), &mut own, &other);
        }
        if me < 2 * pairs {
            self.exchange(&[(me + 1, cast_slice(&own))], &mut []);
        }
        own
    }

    /// Sends `outgoing[r]` to each rank `r`, and gives what each sent here.
    pub fn all_to_all(&self, outgoing: Vec<Vec<i64>>) -> Vec<Vec<i64>> {
        let encode = |words: Vec<i64>| words.into_iter().flat_map(i64::to_le_bytes).collect();
        let decode = |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
        self.swap_bytes(outgoing.into_iter().map(encode).collect()).into_iter().map(decode).collect()
    }

    /// The words of every rank, of which each may have any number.
    pub fn tell_all(&self, mine: Vec<i64>) -> Vec<Vec<i64>> {
        if self.size() == 1 { vec![mine] } else { self.all_to_all(vec![mine; self.size()]) }
    }

    /// The run of each rank, if they lay their `count`s of elements end to end.
    pub fn shares(&self, count: usize) -> Vec<Range<usize>> {
        let next = |end: &mut usize, count: u64| Some(std::mem::replace(end, *end + count as usize)..*end);
        self.gather(&[count as u64]).into_iter().scan(0, next).collect()
    }

    /// The same as [`Self::all_to_all`] for bytes.
    pub fn swap_bytes(&self, outgoing: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let mut incoming = vec![Vec::new(); self.size()];
        for (from, bytes) in self.swap_with(outgoing.into_iter().enumerate().collect()) {
            incoming[from] = bytes;
        }
        incoming
    }

    /// Sends each message to the rank that it names, and gives those that come, with their senders in order. Empty ones are left out.
    pub fn swap_with(&self, mut outgoing: Vec<(usize, Vec<u8>)>) -> Vec<(usize, Vec<u8>)> {
        let me = self.rank();
        outgoing.retain(|(_, bytes)| !bytes.is_empty());
        let own: Vec<_> = outgoing.extract_if(.., |(to, _)| *to == me).collect();
        let notes = self.route(outgoing.iter().map(|(to, bytes)| [*to, me, bytes.len()]).collect());
        let mut incoming: Vec<_> =
            notes.into_iter().map(|[_, from, length]| (from, vec![0; length])).collect();
        let sends: Vec<_> = outgoing.iter().map(|(to, bytes)| (*to, &bytes[..])).collect();
        let mut receives: Vec<_> = incoming.iter_mut().map(|(from, bytes)| (*from, &mut bytes[..])).collect();
        self.exchange(&sends, &mut receives);
        incoming.extend(own);
        incoming.sort_by_key(|(from, _)| *from);
        incoming
    }

    /// Brings each note to the rank that its first word names, in log P rounds: each moves it on by one bit of the distance.
    /// So no rank handles a word for every other, unless it has something for them.
    fn route(&self, mut notes: Vec<[usize; 3]>) -> Vec<[usize; 3]> {
        let (me, ranks) = (self.rank(), self.size());
        for span in spans(ranks) {
            let (to, from, mut count) = ((me + span) % ranks, (me + ranks - span) % ranks, [0usize]);
            let leaving: Vec<_> =
                notes.extract_if(.., |note| ((note[0] + ranks - me) % ranks) & span != 0).collect();
            self.exchange(&[(to, cast_slice(&[leaving.len()]))], &mut [(from, cast_slice_mut(&mut count))]);
            let mut arrived = vec![[0; 3]; count[0]];
            self.exchange(&[(to, cast_slice(&leaving))], &mut [(from, cast_slice_mut(&mut arrived))]);
            notes.extend(arrived);
        }
        notes
    }

    /// The greatest of each word over all ranks.
    pub fn greatest<const N: usize>(&self, own: [u64; N]) -> [u64; N] {
        let join =
            |_, left: &mut [u64], right: &[u64]| left.iter_mut().zip(right).for_each(|(a, b)| *a = *b.max(a));
        let all = self.all_reduce(own.into(), join);
        std::array::from_fn(|k| all[k])
    }

    /// The lowest rank that has `failed`.
    pub fn first_failed(&self, failed: bool) -> Option<usize> {
        let [from_last] = self.greatest([if failed { (self.size() - self.rank()) as u64 } else { 0 }]);
        (from_last > 0).then(|| self.size() - from_last as usize)
    }

    /// The `value` of rank `from`, which reaches the others along a binomial tree.
    pub fn share<T: Serialize + DeserializeOwned>(&self, from: usize, mut value: T) -> T {
        let (ranks, me) = (self.size(), (self.rank() + self.size() - from) % self.size());
        for span in spans(ranks) {
            if me < span && me + span < ranks {
                self.send((from + me + span) % ranks, &value);
            } else if (span..2 * span).contains(&me) {
                value = self.receive((from + me - span) % ranks);
            }
        }
        value
    }

    /// Joins the values of all ranks in their order, along such a tree. Only the first gets the result.
    pub fn reduce<T: Serialize + DeserializeOwned>(&self, mut own: T, join: impl Fn(&mut T, T)) -> Option<T> {
        let me = self.rank();
        for span in spans(self.size()) {
            if me & span != 0 {
                self.send(me - span, &own);
                return None;
            } else if me + span < self.size() {
                join(&mut own, self.receive(me + span));
            }
        }
        Some(own)
    }

    fn send(&self, to: usize, value: &impl Serialize) {
        let json = serde_json::to_vec(value).expect(NOT_JSON);
        self.exchange(&[(to, cast_slice(&[json.len()]))], &mut []);
        self.exchange(&[(to, &json)], &mut []);
    }

    fn receive<T: DeserializeOwned>(&self, from: usize) -> T {
        let mut length = [0usize];
        self.exchange(&[], &mut [(from, cast_slice_mut(&mut length))]);
        let mut json = vec![0; length[0]];
        self.exchange(&[], &mut [(from, &mut json)]);
        serde_json::from_slice(&json).expect(NOT_JSON)
    }

    pub fn slowest<const N: usize>(&self, seconds: [f64; N]) -> [f64; N] {
        // Floats that are not negative order as their bits do.
        self.greatest(seconds.map(|own| own.max(0.0).abs().to_bits())).map(f64::from_bits)
    }
}

/// The powers of two below `ranks`.
fn spans(ranks: usize) -> impl Iterator<Item = usize> {
    (0..).map(|round| 1 << round).take_while(move |&span| span < ranks)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    /// It counts the messages and the bytes that a rank sends.
    struct Counting<'a>(&'a dyn Transport, std::cell::Cell<[usize; 2]>);

    impl Transport for Counting<'_> {
        fn rank(&self) -> usize {
            self.0.rank()
        }

        fn size(&self) -> usize {
            self.0.size()
        }

        fn node(&self, rank: usize) -> usize {
            self.0.node(rank)
        }

        fn shared_window(&self) -> crate::ranks::NodeSharedWindow<'_> {
            self.0.shared_window()
        }

        fn all_gather(&self, _mine: &[u64], _all: &mut [u64]) {
            panic!("a word from every rank")
        }

        fn exchange_during(
            &self,
            sends: &[(usize, &[u8])],
            receives: &mut [(usize, &mut [u8])],
            meanwhile: crate::ranks::Meanwhile,
        ) {
            let [messages, bytes] = self.1.get();
            self.1
                .set([messages + sends.len(), bytes + sends.iter().map(|(_, own)| own.len()).sum::<usize>()]);
            self.0.exchange_during(sends, receives, meanwhile);
        }

        fn abort(&self, status: i32) -> ! {
            self.0.abort(status)
        }
    }

    #[test]
    fn talking_to_neighbours_takes_a_logarithm_of_the_ranks() {
        for size in [4, 7, 16, 64] {
            let own = |transport: &dyn Transport| {
                let (counting, me) = (Counting(transport, Default::default()), transport.rank());
                let is_beside = |other: usize| other.abs_diff(me) == 1;
                let words = |pair: [usize; 2], other| {
                    if is_beside(other) { pair.map(|own| own as i64).into() } else { Vec::new() }
                };
                let arrived =
                    Communicator(&counting).all_to_all((0..size).map(|to| words([me, to], to)).collect());
                assert_eq!(arrived, (0..size).map(|from| words([from, me], from)).collect::<Vec<_>>());
                assert_eq!(Communicator(&counting).first_failed(me >= 2), Some(2));
                let ([messages, bytes], rounds) =
                    (counting.1.get(), size.next_power_of_two().ilog2() as usize);
                assert!(
                    messages <= 3 * rounds + 2 && bytes <= 48 * rounds + 56,
                    "{size}: {messages}, {bytes}"
                );
            };
            thread::scope(|scope| {
                crate::ranks::in_process(size)
                    .into_iter()
                    .for_each(|transport| _ = scope.spawn(move || own(&transport)))
            });
        }
    }

    #[test]
    fn any_number_of_ranks_join_in_their_order() {
        for size in 1..=13 {
            let own = |transport: &dyn Transport| {
                let (comm, rank) = (Communicator(transport), transport.rank() as u64);
                assert!((0..size).all(|from| comm.share(from, rank) == from as u64));
                let all = comm.reduce(vec![rank], |left, right| left.extend(right));
                assert_eq!(all, (rank == 0).then(|| (0..size as u64).collect()));
                comm.all_reduce(vec![rank, rank + 1], |first, left, right| {
                    assert_eq!([left[0], left[1]], [first as u64, right[0]]);
                    left[1] = right[1];
                })
            };
            let joined: Vec<_> = thread::scope(|scope| {
                let ranks = crate::ranks::in_process(size).into_iter();
                let ranks: Vec<_> = ranks.map(|transport| scope.spawn(move || own(&transport))).collect();
                ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
            });
            assert_eq!(joined, vec![[0, size as u64]; size]);
        }
    }
}
