//! Moves elements between ranks. One kind of schedule serves halos, ghosts, replication and redistribution.
//!
//! Everything here is collective: whether it is called depends only on what all ranks know alike.

use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::source::{FileId, Site, Span};
use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;

use super::Error;
use super::array::{Array, Column, Distribution};
use super::buffers::MessageBuffers;
use super::executor::{Executor, Stop};
use crate::ranks::Transport;

/// Gaps of at most this many elements are sent along, since copying a run costs about as much.
pub(super) const GAP: i64 = 8;
/// The schedules that a column remembers having run.
const REMEMBERED: usize = 16;

/// What this rank sends to and receives from each peer.
pub(super) struct Schedule {
    id: u64,
    sends: Vec<(usize, Ranges)>,
    receives: Vec<(usize, Ranges)>,
    sent: Ranges,
    pub received: Ranges,
}

impl Schedule {
    /// Whether it has anything to do for these contents. It counts as done afterwards.
    pub fn is_due(&self, array: &mut Array) -> bool {
        let fetched = &mut array.derived.fetched;
        if fetched.contains(&self.id) {
            return false;
        }
        fetched.truncate(REMEMBERED - 1);
        fetched.insert(0, self.id);
        !(self.sends.is_empty() && self.receives.is_empty())
    }
}

impl Executor<'_> {
    /// The schedule by which this rank gets `needed` of a column with this distribution, while the others get theirs.
    pub(super) fn negotiate(&mut self, distribution: &Distribution, needed: &Ranges) -> Schedule {
        let needed = needed.clone().bridged(GAP);
        let wanted: Vec<Ranges> =
            (0..self.team.ranks).map(|rank| needed.intersection(&distribution.of(rank))).collect();
        let encode = |set: &Ranges| set.runs().iter().flat_map(|run| [run.start, run.end]).collect();
        let decode = |words: Vec<i64>| Ranges::of(words.chunks(2).map(|run| run[0]..run[1]).collect());
        let asked = self.all_to_all(wanted.iter().map(encode).collect());
        self.schedule(asked.into_iter().map(decode).collect(), wanted)
    }

    fn schedule(&mut self, sends: Vec<Ranges>, receives: Vec<Ranges>) -> Schedule {
        let me = self.transport.rank();
        let [sends, receives] = [sends, receives].map(|sets| {
            sets.into_iter()
                .enumerate()
                .filter(|(rank, set)| *rank != me && !set.is_empty())
                .collect::<Vec<_>>()
        });
        let [sent, received] = [&sends, &receives]
            .map(|sets| Ranges::of(sets.iter().flat_map(|(_, set)| set.runs()).cloned().collect()));
        Schedule { id: self.next_serial(), sends, receives, sent, received }
    }

    /// Runs `schedule` on a column, unless its contents have been through it already.
    pub(super) fn exchange(&mut self, array: &mut Array, schedule: &Schedule) -> Result<(), Stop> {
        if schedule.is_due(array) {
            self.bring_to_host(array, &schedule.sent)?;
            let (started, host) = (Instant::now(), self.host_of(array)?);
            self.buffers.exchange(self.transport, host, &schedule.sends, &schedule.receives);
            self.note_arrival(array, schedule, started);
        }
        Ok(())
    }

    /// Runs schedules that are due on columns of the host, in one message for each peer, and does other work while
    /// those travel. It gives the time that was not spent on that work.
    pub(super) fn exchange_during(
        &mut self,
        exchanges: &[(Column, Rc<Schedule>)],
        mut meanwhile: impl FnMut(&Self, &mut dyn FnMut()),
    ) -> Result<Duration, Stop> {
        let (started, mut buffers, mut worked) =
            (Instant::now(), std::mem::take(&mut self.buffers), Duration::ZERO);
        for (column, schedule) in exchanges {
            buffers.pack(self.host_of(&mut column.borrow_mut())?, &schedule.sends, &schedule.receives);
        }
        buffers.swap(self.transport, &mut |progress| {
            let (since, mut polling) = (Instant::now(), Duration::ZERO);
            // The library copies messages, and may wait for its peer, while it is polled.
            meanwhile(self, &mut || {
                let since = Instant::now();
                progress();
                polling += since.elapsed();
            });
            worked = since.elapsed() - polling;
        });
        let mut since = started + worked;
        for (column, schedule) in exchanges.iter().rev() {
            let array = &mut *column.borrow_mut();
            buffers.unpack(self.host_of(array)?, &schedule.receives);
            self.note_arrival(array, schedule, since);
            since = Instant::now();
        }
        self.buffers = buffers;
        Ok(started.elapsed() - worked)
    }

    fn note_arrival(&mut self, array: &mut Array, schedule: &Schedule, since: Instant) {
        array.on_host = array.on_host.union(&schedule.received);
        self.charge_move(array, Activity::Exchange, array.bytes_of(&schedule.received), since);
    }

    /// Brings `needed` to this rank's host, while the other ranks bring what they need.
    pub(super) fn fetch(&mut self, array: &mut Array, needed: &Ranges) -> Result<(), Stop> {
        self.fetch_to_rank(array, needed)?;
        self.bring_to_host(array, needed)
    }

    /// The same, into any memory of this rank.
    pub(super) fn fetch_to_rank(&mut self, array: &mut Array, needed: &Ranges) -> Result<(), Stop> {
        if array.distribution.is_everywhere() {
            return Ok(());
        }
        let schedule = self.negotiate(&array.distribution, needed);
        self.exchange(array, &schedule)
    }

    /// Gives every rank `needed`, in some memory. They all need the same, so none has to ask.
    pub(super) fn share(&mut self, array: &mut Array, needed: &Ranges) -> Result<(), Stop> {
        if array.distribution.is_everywhere() {
            return Ok(());
        }
        let held: Vec<Ranges> =
            (0..self.team.ranks).map(|rank| needed.intersection(&array.distribution.of(rank))).collect();
        let schedule = self.schedule(vec![held[self.transport.rank()].clone(); self.team.ranks], held);
        self.exchange(array, &schedule)?;
        if *needed == array.all() {
            array.distribution = self.everywhere.clone();
        }
        Ok(())
    }

    /// Brings a whole column to the host of every rank.
    pub(super) fn replicate(&mut self, column: &Column) -> Result<(), Stop> {
        let array = &mut *column.borrow_mut();
        let all = array.all();
        self.share(array, &all)?;
        self.bring_to_host(array, &all)
    }

    /// Brings a whole column to the host of rank 0.
    pub(super) fn deliver(&mut self, column: &Column) -> Result<(), Stop> {
        self.unpark(column)?;
        let array = &mut *column.borrow_mut();
        self.current = array.origin.or(self.current);
        let needed = if self.transport.rank() == 0 { array.all() } else { Ranges::default() };
        self.fetch(array, &needed)
    }

    /// The words of every rank, in order.
    pub(super) fn gather(&self, mine: &[u64]) -> Vec<u64> {
        gather(self.transport, mine)
    }

    /// Sends `outgoing[r]` to each rank `r`, and gives what each sent here.
    pub(super) fn all_to_all(&self, outgoing: Vec<Vec<i64>>) -> Vec<Vec<i64>> {
        let encode = |words: Vec<i64>| words.into_iter().flat_map(i64::to_le_bytes).collect();
        let decode = |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
        all_to_all(self.transport, outgoing.into_iter().map(encode).collect())
            .into_iter()
            .map(decode)
            .collect()
    }

    /// The words of every rank, of which each may have any number.
    pub(super) fn tell_all(&self, mine: Vec<i64>) -> Vec<Vec<i64>> {
        if self.team.ranks == 1 { vec![mine] } else { self.all_to_all(vec![mine; self.team.ranks]) }
    }

    /// The run of each rank, if they lay their `count`s of elements end to end.
    pub(super) fn shares(&self, count: usize) -> Vec<Range<usize>> {
        let next = |end: &mut usize, count: u64| Some(std::mem::replace(end, *end + count as usize)..*end);
        self.gather(&[count as u64]).into_iter().scan(0, next).collect()
    }

    /// The fault of rank `failed`, which that rank passes as `own`.
    pub(super) fn fault_of(&self, failed: usize, own: Option<Fault>) -> Fault {
        let own = own.filter(|_| failed == self.transport.rank());
        let encode = |span: Span| [span.file.0, span.start, span.end].map(u64::from);
        let spans =
            own.as_ref().map_or([[0; 3]; 2], |fault| [fault.site.span, fault.site.user_span()].map(encode));
        let all = self.gather(spans.as_flattened());
        let message = broadcast(self.transport, failed, own.as_ref().map(Fault::to_string));
        let [span, caller] = [0, 3].map(|at| {
            let words = &all[6 * failed + at..];
            Span { file: FileId(words[0] as u32), start: words[1] as u32, end: words[2] as u32 }
        });
        let site = Site { span, caller: (caller != span).then_some(caller) };
        own.unwrap_or(Fault { site, kind: FaultKind::Kernel(message), values: Vec::new() })
    }
}

/// `own` if every rank's is `Ok`, and otherwise the error of the first rank that has one.
pub(super) fn agree<T>(transport: &dyn Transport, own: Result<T, Error>) -> Result<T, Error> {
    let Some(rank) = transport.first_failed(own.is_err()) else {
        return own;
    };
    let message = broadcast(transport, rank, own.as_ref().err().map(Error::to_string));
    if rank == transport.rank() { own } else { Err(Error::OtherRank { rank, message }) }
}

pub(super) fn gather(transport: &dyn Transport, mine: &[u64]) -> Vec<u64> {
    let mut all = vec![0; mine.len() * transport.size()];
    transport.all_gather(mine, &mut all);
    all
}

fn broadcast(transport: &dyn Transport, from: usize, text: Option<String>) -> String {
    let own = text.filter(|_| from == transport.rank()).unwrap_or_default().into_bytes();
    String::from_utf8_lossy(&all_to_all(transport, vec![own; transport.size()])[from]).into_owned()
}

pub(super) fn all_to_all(transport: &dyn Transport, mut outgoing: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let (me, ranks) = (transport.rank(), transport.size());
    let own = std::mem::take(&mut outgoing[me]);
    let lengths = gather(transport, &outgoing.iter().map(|bytes| bytes.len() as u64).collect::<Vec<_>>());
    let incoming = (0..ranks).map(|rank| (rank, vec![0; lengths[rank * ranks + me] as usize])).collect();
    let mut buffers = MessageBuffers { outgoing: outgoing.into_iter().enumerate().collect(), incoming };
    buffers.swap(transport, &mut |_| ());
    buffers.incoming.insert(me, own);
    buffers.incoming.into_values().collect()
}
