//! A pipe across ranks of one worker each. Item `i` goes to replica `i % replicas` of each segment, and each rank
//! takes its items in order, so the earliest unfinished item can always move.
//!
//! After a failure, ranks go on passing word that an item is void. So nobody waits for one that will never come.

use std::time::Instant;

use scl_lang::tree::UnitKind;
use scl_lang::types::Type;
use spp_placement::ledger::Activity;
use spp_placement::tasks::Pipeline;
use spp_placement::walk::{Brief, Value};

use super::Done;
use super::captures::Duty;
use crate::native::Message;
use crate::ranks::Transport;
use crate::run::error::Stop;
use crate::run::executor::Executor;
use crate::run::memories::Column;

/// The sender waits for every this-many-th item to be taken, which bounds those that MPI may hold.
const MOST_IN_FLIGHT: usize = 16;

/// This rank's connections to the ranks of the segments before and after its own.
struct Links<'a> {
    transport: &'a dyn Transport,
    /// By rank, the items that have gone to it or come from it.
    counts: Vec<usize>,
}

impl Executor<'_> {
    pub(super) fn pipe_on_ranks(
        &mut self,
        brief: &Brief,
        values: &[Value<Column>],
        pipeline: &Pipeline,
    ) -> Done {
        let (rank, segments) = (self.comm.rank(), &pipeline.segments);
        let first_of = |k: usize| segments[..k].iter().map(|segment| segment.replicas).sum::<usize>();
        let Some(own) = (0..segments.len()).find(|&k| rank < first_of(k + 1)) else {
            return self.lend(brief, values, &Duty::default()).map(|_| Vec::new());
        };
        let segment = &segments[own];
        let tasks = (rank - first_of(own)..brief.count).step_by(segment.replicas);
        let duty = Duty {
            stages: segment.stages.clone().collect(),
            tasks: tasks.clone().filter(|_| own == 0).collect(),
        };
        let captures = self.lend(brief, values, &duty)?;
        let mut links = Links { transport: self.comm.0, counts: vec![0; self.team.ranks] };
        let rank_of = |k: usize, task: usize| first_of(k) + task % segments[k].replicas;
        let value_of = |k: usize| &brief.tasks.stages[segments[k].stages.end - 1].element;

        self.as_ranks(rank..rank + 1, &segment.team, captures, |station, values| {
            let (mut done, mut failed) = (Vec::new(), false);
            for task in tasks {
                let before =
                    own.checked_sub(1).map(|k| links.receive(station, rank_of(k, task), value_of(k)));
                let input = before.transpose()?;
                failed |= matches!(input, Some(None));
                let stages = (task, segment.stages.clone());
                let output =
                    match (!failed).then(|| station.run_stages(brief, values, stages, input.flatten())) {
                        Some(Err(stop @ Stop::Alone(_))) => return Err(stop),
                        outcome => outcome.and_then(Result::ok),
                    };
                failed |= output.is_none();
                match own + 1 {
                    next if next < segments.len() => links.send(rank_of(next, task), value_of(own), output),
                    _ => done.extend(output.map(|message| (task, message))),
                }
            }
            if failed { Err(station.interruption().into()) } else { Ok(done) }
        })
    }
}

impl Links<'_> {
    /// An item travels as a word that is 0 if it is void, the lengths of its columns, and then each column.
    fn send(&mut self, to: usize, element: &Type, item: Option<Message>) {
        let pieces = item.iter().flat_map(|message| &message.columns);
        let mut head: Vec<_> =
            [item.is_some().into()].into_iter().chain(pieces.clone().map(|p| p.memory.len())).collect();
        head.resize(1 + element.columns().len(), 0);
        let head: Vec<u8> = head.into_iter().flat_map(usize::to_ne_bytes).collect();
        for bytes in [&head[..]].into_iter().chain(pieces.map(|piece| piece.bytes())) {
            self.transport.exchange(&[(to, bytes)], &mut []);
        }
        if self.counts_one(to) {
            self.transport.exchange(&[], &mut [(to, &mut [0])]);
        }
    }

    fn receive(
        &mut self,
        station: &mut Executor,
        from: usize,
        element: &Type,
    ) -> Result<Option<Message>, Stop> {
        let mut head = vec![[0; size_of::<usize>()]; 1 + element.columns().len()];
        self.transport.exchange(&[], &mut [(from, head.as_flattened_mut())]);
        let (since, head) = (Instant::now(), head.into_iter().map(usize::from_ne_bytes).collect::<Vec<_>>());
        let blank = || Message::blank(element, head[1..].iter().copied());
        let item =
            (head[0] != 0).then(|| blank().ok_or_else(|| station.accounts.no_memory(head.iter().sum())));
        let (mut item, mut bytes) = (item.transpose()?, 0);
        for piece in item.iter_mut().flat_map(|message| &mut message.columns) {
            bytes += piece.bytes().len() as u64;
            self.transport.exchange(&[], &mut [(from, piece.bytes_mut())]);
        }
        if self.counts_one(from) {
            self.transport.exchange(&[(from, &[0])], &mut []);
        }
        station.accounts.charge(Activity::Exchange, UnitKind::Cpu, bytes, since.elapsed().as_secs_f64());
        Ok(item)
    }

    /// Counts an item, and gives whether the receiver is to confirm it.
    fn counts_one(&mut self, peer: usize) -> bool {
        self.counts[peer] += 1;
        self.counts[peer].is_multiple_of(MOST_IN_FLIGHT)
    }
}
