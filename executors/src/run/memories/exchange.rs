//! Moves elements between ranks. Everything here is collective: whether it is called depends only on what all ranks
//! know alike.

use std::rc::Rc;
use std::time::{Duration, Instant};

use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;

use super::{Array, Column, Memories, Schedule};
use crate::run::error::Stop;

impl Memories<'_> {
    /// The schedule by which this rank gets `needed` of a column with this distribution, while the others get theirs.
    pub fn negotiate(&mut self, distribution: &Distribution, needed: &Ranges) -> Schedule {
        let wanted =
            distribution.wanted(self.comm.rank(), needed).enumerate().filter(|(_, set)| !set.is_empty());
        let wanted: Vec<(usize, Ranges)> = wanted.collect();
        let encode = |set: &Ranges| {
            set.runs().iter().flat_map(|run| [run.start, run.end]).flat_map(i64::to_ne_bytes).collect()
        };
        let decode = |bytes: &[u8]| {
            let ends: Vec<i64> = bytemuck::pod_collect_to_vec(bytes);
            Ranges::of(ends.chunks(2).map(|run| run[0]..run[1]).collect())
        };
        let asked = self.comm.swap_with(wanted.iter().map(|(rank, set)| (*rank, encode(set))).collect());
        self.schedule(asked.iter().map(|(rank, bytes)| (*rank, decode(bytes))).collect(), wanted)
    }

    fn schedule(&mut self, sends: Vec<(usize, Ranges)>, receives: Vec<(usize, Ranges)>) -> Schedule {
        let [sent, received] = [&sends, &receives]
            .map(|sets| Ranges::of(sets.iter().flat_map(|(_, set)| set.runs()).cloned().collect()));
        Schedule { id: self.next_serial(), sends, receives, sent, received }
    }

    /// Runs `schedule` on a column, unless its contents have been through it already.
    pub fn exchange(&mut self, array: &mut Array, schedule: &Schedule) -> Result<(), Stop> {
        if schedule.is_due(array) {
            self.bring(array, 0, &schedule.sent)?;
            let (started, host) = (Instant::now(), self.host_of(array)?);
            schedule.received.indices().for_each(|run| host.advise(run, true));
            self.buffers.exchange(self.comm.0, host, &schedule.sends, &schedule.receives);
            self.note_arrival(array, schedule, started);
        }
        Ok(())
    }

    /// Runs schedules that are due on columns of the host, in one message for each peer, and does other work while
    /// those travel. It gives the time that was not spent on that work.
    pub fn exchange_during(
        &mut self,
        exchanges: &[(Column, Rc<Schedule>)],
        mut meanwhile: impl FnMut(&mut dyn FnMut()),
    ) -> Result<Duration, Stop> {
        let (started, mut buffers, mut worked) =
            (Instant::now(), std::mem::take(&mut self.buffers), Duration::ZERO);
        for (column, schedule) in exchanges {
            buffers.pack(self.host_of(&mut column.borrow_mut())?, &schedule.sends, &schedule.receives);
        }
        buffers.swap(self.comm.0, &mut |progress| {
            let (since, mut polling) = (Instant::now(), Duration::ZERO);
            // The library copies messages, and may wait for its peer, while it is polled.
            meanwhile(&mut || {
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

    /// Each rank sends all others the elements that are listed for it. It gives the bytes that have come.
    pub fn swap_listed(&mut self, array: &mut Array, lists: &[Vec<i64>]) -> Result<usize, Stop> {
        let host = self.host_of(array)?;
        Ok(self.buffers.swap_listed(self.comm.0, host, lists))
    }

    fn note_arrival(&mut self, array: &mut Array, schedule: &Schedule, since: Instant) {
        array.held.add_to_host(&schedule.received);
        self.accounts.charge_move(
            array.is_input,
            Activity::Exchange,
            array.bytes_of(&schedule.received),
            since,
        );
    }

    /// Brings `needed` to this rank's host, while the other ranks bring what they need.
    pub fn fetch(&mut self, array: &mut Array, needed: &Ranges) -> Result<(), Stop> {
        self.fetch_to_rank(array, needed)?;
        self.bring(array, 0, needed)
    }

    /// The same, into any memory of this rank.
    pub fn fetch_to_rank(&mut self, array: &mut Array, needed: &Ranges) -> Result<(), Stop> {
        if array.distribution.is_everywhere() {
            return Ok(());
        }
        let schedule = self.negotiate(&array.distribution, needed);
        self.exchange(array, &schedule)
    }

    /// Gives every rank `needed`, in some memory. They all need the same, so none has to ask.
    pub fn share(&mut self, array: &mut Array, needed: &Ranges) -> Result<(), Stop> {
        if array.distribution.is_everywhere() {
            return Ok(());
        }
        let (me, held) = (self.comm.rank(), |rank| (rank, needed.intersection(&array.distribution.of(rank))));
        let (others, own) = ((0..self.comm.size()).filter(|&rank| rank != me), held(me).1);
        let sends = others.clone().filter(|_| !own.is_empty()).map(|rank| (rank, own.clone())).collect();
        let schedule = self.schedule(sends, others.map(held).filter(|(_, set)| !set.is_empty()).collect());
        self.exchange(array, &schedule)?;
        if *needed == array.all() {
            array.distribution = self.distributions.everywhere();
        }
        Ok(())
    }

    /// Brings a whole column to the host of every rank.
    pub fn replicate(&mut self, column: &Column) -> Result<(), Stop> {
        let array = &mut *column.borrow_mut();
        let all = array.all();
        self.share(array, &all)?;
        self.bring(array, 0, &all)
    }

    /// Brings a whole column to the host of rank 0.
    pub fn deliver(&mut self, column: &Column) -> Result<(), Stop> {
        self.unpark(column)?;
        let array = &mut *column.borrow_mut();
        let needed = if self.comm.rank() == 0 { array.all() } else { Ranges::default() };
        self.fetch(array, &needed)
    }
}
