//! A farm: a pass whose batches go to whichever CPU worker is free, on any rank.
//!
//! Workers draw batches from a counter in their node's shared memory, so none is a mere dispatcher. Between nodes,
//! batches go round in turn. They are cut beforehand and combine in order, so who ran which never shows.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::partials::partial_words;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;
use spp_placement::tasks::Batches;
use spp_placement::walk::Launch;

use crate::native::{self, BoundPass, Memory};
use crate::run::arguments::{OnHost, Output};
use crate::run::error::Stop;
use crate::run::executor::{Executor, Values};
use crate::run::memories::Column;

/// What all ranks know of the batches, in order.
struct Tally {
    owners: Vec<usize>,
    /// The combined partial result of all batches before each, and then of all.
    carries: Vec<u64>,
    words: usize,
}

/// The batches that a thread or a rank has run.
#[derive(Default)]
struct Dealt {
    /// The number of each, followed by its partial result.
    partial_results: Vec<u64>,
    appended: Vec<(usize, Vec<Memory>)>,
}

impl Tally {
    fn before(&self, batch: usize) -> &[u64] {
        &self.carries[batch * self.words..][..self.words]
    }
}

impl Executor<'_> {
    pub(in crate::run) fn run_farm(&mut self, launch: &Launch<Column>, batches: Batches) -> Values {
        for column in launch.plan.accesses.reads.iter().map(|read| launch.args.column(read.column)) {
            self.memories.unpark(column)?;
            self.memories.replicate(column)?;
        }
        let (cut, count, everything) = (launch.cut, batches.count, 0..launch.cut.size());
        let outputs = self.outputs(launch, &[everything])?;
        let points = |k: usize| {
            let rows = batches.rows_of(k);
            rows.start * cut.width..rows.end * cut.width
        };
        let (since, code, on_host) = (Instant::now(), self.cpu.code.clone(), OnHost::of(launch, &outputs));
        #[allow(unsafe_code)]
        // SAFETY: each batch is drawn once.
        let bound = unsafe { on_host.bind(&code, None) };
        let (mut own, words) =
            (self.agree(self.deal(launch, &bound, count, &points))?, partial_words(launch.pass));
        let numbers = own.partial_results.iter().step_by(1 + words).map(|&k| k as usize);
        let run = numbers.clone().map(|k| points(k).len()).sum();
        let bytes = launch.bytes(run, &self.common.plan.program.vars, |column| column.borrow().len, None);
        self.accounts.charge(Activity::Kernel, UnitKind::Cpu, bytes, since.elapsed().as_secs_f64());

        let tally = self.tally(&bound, words, count, &own.partial_results)?;
        if outputs.iter().any(|output| output.neutral.is_some()) {
            let carried =
                numbers.filter(|&k| k > 0).try_for_each(|k| bound.carry(points(k), tally.before(k)));
            self.agree(self.announce(carried.map_err(Stop::from)))?;
        }
        outputs.iter().try_for_each(|output| self.mark_dealt(output, &tally, &points))?;
        let mut appended = Vec::new();
        for (ty, word) in self.appended_types(launch) {
            let run = |k: usize| tally.before(k)[word] as usize..tally.before(k + 1)[word] as usize;
            let (distribution, on_host) = self.spread(&tally, &run);
            let column = self.memories.column(ty, run(count - 1).end, distribution)?;
            let pieces =
                own.appended.iter_mut().map(|(k, columns)| (columns.remove(0), run(*k).start)).collect();
            native::concatenate(self.memories.host_of(&mut column.borrow_mut())?, pieces, &self.cpu.pool);
            column.borrow_mut().held.on_host = on_host;
            appended.push(column);
        }
        Ok(self.results_of(launch, outputs, appended, tally.before(count)))
    }

    /// Each thread keeps its own batches, so that the counter is all that they share.
    fn deal(
        &self,
        launch: &Launch<Column>,
        bound: &BoundPass,
        count: usize,
        points: &(impl Fn(usize) -> Range<usize> + Sync),
    ) -> Result<Dealt, Stop> {
        let (ranks, shared_window) = (self.team.ranks, self.comm.shared_window());
        let neighbours =
            if shared_window.is_shared { self.comm.neighbours() } else { vec![self.comm.rank()] };
        let tickets = &shared_window.counters[0];
        if neighbours[0] == self.comm.rank() {
            tickets.store(0, Ordering::SeqCst);
        }
        self.comm.gather(&[0]);
        let draw = || {
            let ticket = tickets.fetch_add(1, Ordering::Relaxed) as usize;
            Some(ticket / neighbours.len() * ranks + neighbours[ticket % neighbours.len()])
                .filter(|&k| k < count)
        };
        let (cancellation, recorder, step, words) = (
            &*self.common.cancellation,
            self.common.recorder,
            launch.args.step.id,
            partial_words(launch.pass),
        );
        let run = |k: usize, own: &mut Dealt| {
            let (points, start) = (points(k), own.partial_results.len() + 1);
            let _span = recorder.span(step, "task").item(points.start);
            own.partial_results.push(k as u64);
            own.partial_results.resize(start + words, 0);
            let appended = bound.run(points, None, &mut own.partial_results[start..])?;
            own.appended.extend((!appended.is_empty()).then_some((k, appended)));
            Ok::<_, Fault>(())
        };
        let threads = self.team.threads().min(count);
        let each = self.cpu.pool.map(threads, threads, |_| {
            let mut own = Dealt::default();
            while let Some(k) = draw().filter(|_| !cancellation.is_requested()) {
                run(k, &mut own).unwrap_or_else(|fault| cancellation.request(Some(&fault)));
            }
            own
        });
        let mut done = Dealt::default();
        for own in each {
            done.partial_results.extend(own.partial_results);
            done.appended.extend(own.appended);
        }
        done.appended.sort_by_key(|&(k, _)| k);
        if cancellation.is_requested() { Err(self.interruption().into()) } else { Ok(done) }
    }

    fn tally(&mut self, bound: &BoundPass, words: usize, count: usize, own: &[u64]) -> Result<Tally, Stop> {
        let since = Instant::now();
        let all = self.comm.tell_all(own.iter().map(|&word| word as i64).collect());
        if self.team.ranks > 1 {
            self.accounts.charge(
                Activity::Collective,
                UnitKind::Cpu,
                size_of_val(own) as u64,
                since.elapsed().as_secs_f64(),
            );
        }
        let (mut owners, mut partial_results) = (vec![0; count], vec![0; count * words]);
        for (rank, told) in all.iter().enumerate() {
            for batch in told.chunks(1 + words) {
                let k = batch[0] as usize;
                owners[k] = rank;
                partial_results[k * words..]
                    .iter_mut()
                    .zip(&batch[1..])
                    .for_each(|(to, &word)| *to = word as u64);
            }
        }
        let mut carries = vec![0; words];
        bound.neutral(&mut carries);
        for (k, partial) in partial_results.chunks(words).enumerate() {
            carries.extend_from_within(k * words..);
            bound.combine(&mut carries[(k + 1) * words..], partial)?;
        }
        Ok(Tally { owners, carries, words })
    }

    fn mark_dealt(
        &mut self,
        output: &Output,
        tally: &Tally,
        points: &dyn Fn(usize) -> Range<usize>,
    ) -> Result<(), Stop> {
        let (distribution, on_host) = self.spread(tally, points);
        let parts = vec![0..0; self.team.units.len()];
        self.mark_written(output, &parts, &distribution)?;
        let array = &mut *output.column.borrow_mut();
        array.held.add_to_host(&on_host.shifted(output.neutral.is_some().into()));
        Ok(())
    }

    /// The distribution of a column of which each batch wrote a `run`, and what this rank holds of it.
    fn spread(&self, tally: &Tally, run: &dyn Fn(usize) -> Range<usize>) -> (Rc<Distribution>, Ranges) {
        let mut runs = vec![Vec::new(); self.team.ranks];
        for (k, &owner) in tally.owners.iter().enumerate() {
            runs[owner].push(run(k).start as i64..run(k).end as i64);
        }
        let distribution = Distribution(runs.into_iter().map(Ranges::of).collect());
        let own = distribution.of(self.comm.rank());
        (
            if self.team.ranks == 1 {
                self.memories.distributions.everywhere()
            } else {
                Rc::new(distribution)
            },
            own,
        )
    }
}
