//! Propagation across ranks, k-level asynchronous: in each *superstep* a rank runs up to `k` levels on its own
//! vertices, and then all ranks meet and hand over what they have offered each other.
//!
//! A large `k` saves meetings. But a rank that runs ahead spreads values that a later offer will beat, and then has to
//! relax those vertices again. Unless `@async` fixes `k`, it is doubled while that waste costs less than a meeting,
//! and halved when it costs more.

use std::time::{Duration, Instant};

use scl_lang::fault::Fault;
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use scl_lang::types::ScalarType;
use spp_placement::ledger::Activity;
use spp_placement::team::Cut;

use super::level::Spent;
use super::{Graph, Queue};
use crate::native::Memory;
use crate::run::error::Stop;
use crate::run::executor::Executor;

/// The vertices that a rank relaxes in the time of one meeting across a network.
const MEETING: i64 = 2048;
/// From here on it is as good as fully asynchronous.
const MOST_LEVELS: usize = 1 << 30;

/// What every message starts with. The vertices follow, each with the bits of its value.
const FAILED: usize = 0;
const BUSY: usize = 1;
const REPEATED: usize = 2;
const HEADER: usize = 3;

/// What a rank has done since the last meeting.
#[derive(Default)]
struct Superstep {
    /// The vertices of other ranks whose values it has changed.
    foreign: Vec<i64>,
    /// How many of its own it has relaxed that it had relaxed before.
    repeated: i64,
    fault: Option<Fault>,
}

impl Executor<'_> {
    pub(super) fn supersteps(&mut self, graph: &Graph, queue: &mut Queue) -> Result<(), Stop> {
        let fixed = graph.propagate.levels.map(|levels| graph.count(levels).max(1));
        let (mut levels, mut relaxed) = (fixed.unwrap_or(1), vec![false; graph.own.len()]);
        let (mut spent, mut time, mut done) = (Spent::default(), Duration::ZERO, Superstep::default());
        loop {
            let since = Instant::now();
            for _ in 0..levels {
                if queue.len() == 0 || done.fault.is_some() {
                    break;
                }
                let vertices =
                    queue.next.ints()[..queue.len()].iter().map(|&vertex| vertex as usize - graph.own.start);
                done.repeated +=
                    vertices.filter(|&vertex| std::mem::replace(&mut relaxed[vertex], true)).count() as i64;
                done.fault = self.level(graph, queue, &mut spent)?.err();
                set_foreign_aside(graph, queue, &mut done.foreign);
            }
            time += since.elapsed();
            let messages = self.meet_ranks(graph, queue, &done);
            if let Some(failed) = messages.iter().position(|message| message[FAILED] != 0) {
                return Err(self.comm.fault_of(failed, done.fault).into());
            }
            if messages.iter().all(|message| message[BUSY] == 0) {
                self.charge_levels(graph, &spent, time);
                return Ok(());
            }
            done = Superstep {
                fault: self.accept(graph, queue, &self.offers_in(graph, &messages)?).err(),
                ..Superstep::default()
            };
            levels = fixed.unwrap_or(match messages.iter().map(|message| message[REPEATED]).max() {
                Some(waste) if waste > MEETING => levels.div_ceil(2),
                Some(waste) if 2 * waste > MEETING => levels,
                _ => MOST_LEVELS.min(2 * levels),
            });
        }
    }

    /// The message of each rank to this one.
    fn meet_ranks(&mut self, graph: &Graph, queue: &mut Queue, done: &Superstep) -> Vec<Vec<i64>> {
        let since = Instant::now();
        let mut header = vec![0; HEADER];
        (header[FAILED], header[REPEATED]) = (done.fault.is_some().into(), done.repeated);
        header[BUSY] = (queue.len() > 0 || !done.foreign.is_empty()).into();
        let mut messages = vec![header; self.team.ranks];
        let ends: Vec<usize> = (0..self.team.ranks)
            .map(|rank| Cut::of_array(graph.vertices).rank(&self.team, rank).end)
            .collect();
        let values: Vec<_> = graph.values.iter().map(|column| column.borrow()).collect();
        for vertex in done.foreign.iter().map(|&vertex| vertex as usize) {
            let value = values.iter().map(|array| array.memory().get(vertex).to_bits() as i64);
            messages[ends.partition_point(|&end| end <= vertex)]
                .extend([vertex as i64].into_iter().chain(value));
            queue.waiting.set(vertex, Scalar::Bool(false));
        }
        let bytes = 8 * done.foreign.len() * (1 + values.len());
        let received = self.comm.all_to_all(messages);
        self.accounts.charge(
            Activity::Collective,
            UnitKind::Cpu,
            bytes as u64,
            since.elapsed().as_secs_f64(),
        );
        received
    }

    /// A column of targets, and one for each scalar of a value.
    fn offers_in(&self, graph: &Graph, messages: &[Vec<i64>]) -> Result<Vec<Memory>, Stop> {
        let offers = messages.iter().flat_map(|message| message[HEADER..].chunks(1 + graph.values.len()));
        let (count, types) = (offers.clone().count(), graph.values.iter().map(|column| column.borrow().ty));
        let column = |(position, ty): (usize, ScalarType)| {
            let mut column = Memory::new(ty, count).ok_or_else(|| self.accounts.no_memory(count))?;
            offers
                .clone()
                .enumerate()
                .for_each(|(k, offer)| column.set(k, Scalar::from_bits(ty, offer[position] as u64)));
            Ok(column)
        };
        [ScalarType::Int].into_iter().chain(types).enumerate().map(column).collect()
    }
}

/// Moves the vertices of other ranks out of the next frontier. They go on waiting, so each is set aside once.
fn set_foreign_aside(graph: &Graph, queue: &mut Queue, foreign: &mut Vec<i64>) {
    let (len, mut kept) = (queue.len(), 0);
    let vertices = &mut queue.next.ints_mut()[..len];
    for position in 0..len {
        let vertex = vertices[position];
        if graph.own.contains(&(vertex as usize)) {
            vertices[kept] = vertex;
            kept += 1;
        } else {
            foreign.push(vertex);
        }
    }
    queue.set_len(kept);
}
