//! The meetings of the workers of an `spmd`, as one rank sees them.
//!
//! A group whose workers all live on this rank meets as soon as the last arrives. For the others there are *rounds*:
//! once every worker of a rank is waiting, it sends their arrivals to the ranks that they concern. Leaving a group is
//! a meeting too, so some group is always complete, and a mismatch is found rather than waited out.

use std::sync::Arc;

use scl_lang::fault::Fault;
use scl_lang::source::{FileId, Sources, Span};

use super::alignment::{self, Position};

/// The workers that meet, in order.
pub type Group = Arc<[usize]>;

pub struct Arrival {
    pub worker: usize,
    /// How many `split_team`s it is inside.
    pub depth: usize,
    pub position: Position,
    /// What it brings.
    pub bytes: Vec<u8>,
}

/// The arrivals of a whole group.
pub type Meeting = Arc<[Arrival]>;

pub struct Hall {
    rank: usize,
    threads: usize,
    /// By worker, of all ranks.
    arrivals: Vec<Option<Arrival>>,
    /// By thread.
    seats: Vec<Seat>,
}

enum Seat {
    Working,
    Waiting { group: Group, announced: bool },
    Met(Meeting),
}

impl Hall {
    pub fn new(rank: usize, ranks: usize, threads: usize) -> Hall {
        let arrivals = (0..ranks * threads).map(|_| None).collect();
        Hall { rank, threads, arrivals, seats: (0..threads).map(|_| Seat::Working).collect() }
    }

    pub fn arrive(&mut self, arrival: Arrival, group: &Group, sources: &Sources) -> Result<(), Fault> {
        let worker = arrival.worker;
        self.seats[worker % self.threads] = Seat::Waiting { group: group.clone(), announced: false };
        self.arrivals[worker] = Some(arrival);
        if group.iter().all(|member| member / self.threads == self.rank) {
            self.meet(worker, sources)
        } else {
            Ok(())
        }
    }

    /// The meeting that a worker of this rank waits for, once it has taken place.
    pub fn leave(&mut self, worker: usize) -> Option<Meeting> {
        let seat = &mut self.seats[worker % self.threads];
        let Seat::Met(meeting) = seat else { return None };
        let meeting = meeting.clone();
        *seat = Seat::Working;
        Some(meeting)
    }

    /// If a round is due, this rank's message to each rank.
    pub fn announce(&mut self) -> Option<Vec<Vec<u8>>> {
        if !self.seats.iter().all(|seat| matches!(seat, Seat::Waiting { .. })) {
            return None;
        }
        let mut messages = vec![Vec::new(); self.arrivals.len() / self.threads];
        for (seat, arrival) in self.seats.iter_mut().zip(&self.arrivals[self.rank * self.threads..]) {
            let (Seat::Waiting { group, announced: announced @ false }, Some(arrival)) = (seat, arrival)
            else {
                continue;
            };
            *announced = true;
            let ranks =
                group.chunk_by(|a, b| a / self.threads == b / self.threads).map(|run| run[0] / self.threads);
            ranks.filter(|&rank| rank != self.rank).for_each(|rank| arrival.write(&mut messages[rank]));
        }
        Some(messages)
    }

    /// Takes in the messages of a round, and lets each group meet that is now complete.
    pub fn receive<'m>(
        &mut self,
        messages: impl Iterator<Item = &'m [u8]>,
        sources: &Sources,
    ) -> Result<(), Fault> {
        for mut message in messages {
            while !message.is_empty() {
                let arrival = Arrival::read(&mut message);
                let worker = arrival.worker;
                self.arrivals[worker] = Some(arrival);
            }
        }
        (self.rank * self.threads..).take(self.threads).try_for_each(|worker| self.meet(worker, sources))
    }

    /// Lets the group of a worker of this rank meet, if all of it has arrived. A member that waits deeper inside is
    /// at a meeting of a smaller group.
    fn meet(&mut self, worker: usize, sources: &Sources) -> Result<(), Fault> {
        let Seat::Waiting { group, .. } = &self.seats[worker % self.threads] else { return Ok(()) };
        let depth = |member: usize| self.arrivals[member].as_ref().map(|arrival| arrival.depth);
        if group.iter().any(|&member| depth(member) != depth(worker)) {
            return Ok(());
        }
        let group = group.clone();
        let meeting: Meeting = group.iter().filter_map(|&member| self.arrivals[member].take()).collect();
        alignment::check(meeting.iter().map(|arrival| (arrival.worker, &arrival.position)), sources)?;
        for member in group.iter().filter(|&member| member / self.threads == self.rank) {
            self.seats[member % self.threads] = Seat::Met(meeting.clone());
        }
        Ok(())
    }
}

impl Arrival {
    fn write(&self, message: &mut Vec<u8>) {
        let Position { name, path, trail } = &self.position;
        let spans =
            trail.iter().flat_map(|span| [span.file.0, span.start, span.end].map(|word| word as usize));
        let words = [self.worker, self.depth, *path as usize, trail.len()].into_iter().chain(spans);
        message.extend(words.flat_map(usize::to_ne_bytes));
        [name.as_bytes(), &self.bytes].into_iter().for_each(|bytes| write_bytes(message, bytes));
    }

    fn read(message: &mut &[u8]) -> Arrival {
        let [worker, depth, path, spans] = [(); 4].map(|()| read_word(message));
        let span = |_| {
            let [file, start, end] = [(); 3].map(|()| read_word(message) as u32);
            Span { file: FileId(file), start, end }
        };
        let trail = (0..spans).map(span).collect();
        let name = String::from_utf8_lossy(read_bytes(message)).into_owned();
        let position = Position { name, path: path as i64, trail };
        Arrival { worker, depth, position, bytes: read_bytes(message).to_vec() }
    }
}

/// Adds the length of `bytes`, and then them.
pub fn write_bytes(message: &mut Vec<u8>, bytes: &[u8]) {
    message.extend(bytes.len().to_ne_bytes());
    message.extend_from_slice(bytes);
}

pub fn read_bytes<'m>(message: &mut &'m [u8]) -> &'m [u8] {
    let length = read_word(message);
    message.split_off(..length).expect(CUT_SHORT)
}

fn read_word(message: &mut &[u8]) -> usize {
    let word;
    (word, *message) = message.split_first_chunk().expect(CUT_SHORT);
    usize::from_ne_bytes(*word)
}

const CUT_SHORT: &str = "bug in spp: a message between workers is cut short";
