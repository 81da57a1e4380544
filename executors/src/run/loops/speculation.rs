//! Speculation, for loops whose indices depend on what they compute (the LRPD test, block by block).
//!
//! Each thread runs a block of trips and marks what it writes, and what it reads without having written it. The first
//! works on the columns themselves, and the others on copies. A block is valid if it read nothing that an earlier
//! block wrote, and is then copied back. From the first that is not, the trips run again in order.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use scl_lang::fault::Fault;
use scl_lang::types::ScalarType;
use spp_placement::loops::{Branch, Speculator};

use super::{Ran, Total, Trips};
use crate::native::Memory;
use crate::pool::lock;
use crate::run::cpu::cuts;
use crate::run::error::Stop;
use crate::run::executor::Executor;
use crate::run::operands::Operands;

/// The least time between two looks at the marks of a block that is still running.
const PATIENCE: Duration = Duration::from_millis(2);

/// What one thread has for one changed column.
struct Shadow {
    /// The first thread has none.
    copy: Option<Memory>,
    written: Memory,
    exposed: Memory,
}

type Outcome = Result<Total, Fault>;

impl Executor<'_> {
    pub(super) fn speculate(&mut self, trips: &Trips) -> Ran {
        if self.loops.entry(trips.hybrid.trips).or_default().speculation_failed {
            return self.in_order(trips, Branch::FailedBefore);
        }
        let speculator = trips.hybrid.speculator.as_ref().expect("bug in spp: a loop has no speculator");
        self.cpu.have_code(&[speculator.step])?;
        self.gather_operands(trips)?;
        let threads = trips.launch.threads(&self.team, &trips.all()).min(self.cpu.pool.side_by_side());
        let (since, blocks) = (Instant::now(), cuts(&trips.all(), 1, threads, None));
        let Some((shadows, stop)) = self.shadows(trips, blocks.len()).zip(cleared(1)) else {
            return self.in_order(trips, Branch::Untested);
        };
        let mut totals = self.race(trips, speculator, &blocks, (&shadows, &stop));
        self.commit(trips, &shadows[..totals.len()])?;
        let (operands, pass) = (trips.operands(), trips.launch.pass);
        let (code, rest) = (self.cpu.code.clone(), blocks[totals.len() - 1].end..trips.all().end);
        // SAFETY: one thread runs the rest.
        let bound = unsafe { operands.bind(&code, trips.count()) };
        if totals.iter().all(Result::is_ok) {
            totals.push(Total::of(&bound, pass, rest.clone()));
        }
        self.charge_trips(trips, &trips.all(), since);
        self.loops.entry(trips.hybrid.trips).or_default().speculation_failed = !rest.is_empty();
        let results = self.results_of(
            &trips.launch,
            Vec::new(),
            Vec::new(),
            Total::joined(&bound, pass, totals)?.partial(),
        );
        Ok((if rest.is_empty() { Branch::Speculated } else { Branch::RolledBack }, results))
    }

    /// By thread and column. `None` if there is no memory for them.
    fn shadows(&self, trips: &Trips, threads: usize) -> Option<Vec<Vec<Shadow>>> {
        let arrays: Vec<_> = trips.all_changed().map(|column| column.borrow()).collect();
        let originals: Vec<&Memory> = arrays.iter().map(|array| array.memory()).collect();
        let of_thread = |thread: usize| {
            let shadow = |original: &&Memory| {
                let (len, copy) =
                    (original.len(), if thread > 0 { Some(original.copy(original.len())?) } else { None });
                Some(Shadow { copy, written: cleared(len)?, exposed: cleared(len)? })
            };
            originals.iter().map(shadow).collect::<Option<Vec<_>>>()
        };
        self.cpu.pool.map(threads, threads, of_thread).into_iter().collect()
    }

    /// The outcome of each block up to the last that is valid, or the first that has failed.
    fn race(
        &self,
        trips: &Trips,
        Speculator { step, marks }: &Speculator,
        blocks: &[Range<usize>],
        (shadows, stop): (&[Vec<Shadow>], &Memory),
    ) -> Vec<Outcome> {
        let operands =
            Operands::new(&self.common.plan.steps[step.0], &trips.launch.args).with(marks.stop, stop);
        let (code, pass, columns, recorder) =
            (&*self.cpu.code, trips.launch.pass, &trips.hybrid.columns, self.common.recorder);
        let (senders, receivers): (Vec<_>, Vec<_>) = blocks.iter().map(|_| mpsc::channel()).unzip();
        let (receivers, valid, own_step) =
            (Mutex::new(receivers), Mutex::new(Vec::new()), trips.hybrid.trips);
        self.cpu.pool.run(blocks.len(), &|thread| {
            let span = recorder.span(own_step, "speculation").item(blocks[thread].start);
            let each = columns.iter().zip(&marks.columns).zip(&shadows[thread]);
            let own = each.fold(operands.clone(), |own, ((column, &[written, exposed]), shadow)| {
                let own = own.with(written, &shadow.written).with(exposed, &shadow.exposed);
                shadow.copy.iter().fold(own, |own, copy| own.with(column.var, copy))
            });
            // SAFETY: each thread changes columns and marks of its own.
            let bound = unsafe { own.bind(code, blocks[thread].end) };
            let _ = senders[thread].send(Total::of(&bound, pass, blocks[thread].clone()));
            drop(span);
            if thread == 0 {
                *lock(&valid) = validate(shadows, &lock(&receivers));
                stop.flags()[0].store(1, Ordering::SeqCst);
            }
        });
        std::mem::take(&mut lock(&valid))
    }

    fn commit(&mut self, trips: &Trips, valid: &[Vec<Shadow>]) -> Result<(), Stop> {
        for shadows in valid {
            for (column, shadow) in trips.all_changed().zip(shadows) {
                let (Some(copy), array) = (&shadow.copy, &mut *column.borrow_mut()) else { continue };
                self.memories.host_of(array)?.take_where(copy, &shadow.written);
            }
        }
        Ok(())
    }
}

/// A block that has read stale data may never end, so its marks are also looked at while it runs.
fn validate(shadows: &[Vec<Shadow>], outcomes: &[Receiver<Outcome>]) -> Vec<Outcome> {
    let mut valid = Vec::new();
    for (thread, outcome) in outcomes.iter().enumerate() {
        let mut patience = PATIENCE;
        let outcome = loop {
            let (ended, since) = (outcome.recv_timeout(patience), Instant::now());
            let earlier = shadows[..thread].iter().flat_map(|earlier| earlier.iter().zip(&shadows[thread]));
            match ended {
                _ if earlier
                    .clone()
                    .any(|(earlier, own)| meet(earlier.written.flags(), own.exposed.flags())) =>
                {
                    return valid;
                }
                Ok(outcome) => break outcome,
                Err(RecvTimeoutError::Timeout) => patience = patience.max(since.elapsed()),
                Err(RecvTimeoutError::Disconnected) => return valid,
            }
        };
        let failed = outcome.is_err();
        valid.push(outcome);
        if failed {
            break;
        }
    }
    valid
}

fn meet(a: &[AtomicU8], b: &[AtomicU8]) -> bool {
    a.iter().zip(b).fold(0, |both, (a, b)| both | a.load(Ordering::Relaxed) & b.load(Ordering::Relaxed)) != 0
}

fn cleared(len: usize) -> Option<Memory> {
    Memory::zeros(ScalarType::Bool, len)
}
