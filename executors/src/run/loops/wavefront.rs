//! A nest whose dependences have constant distances, as a wavefront of tiles.
//!
//! Trip `(i, j)` lies at the *position* `j + skew * i` of its row. Threads take bands of rows in turn, and each goes
//! along its band no further than the one above has come. Ranks take a block of rows each and form a pipeline: after
//! each stage of positions, a rank sends the next one what its last rows wrote there.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::ir::Pass;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::loops::{Branch, Findings, Tiling};
use spp_placement::plan::StepId;
use spp_placement::ranges::Ranges;

use super::{Ran, Total, Trips};
use crate::native::BoundPass;
use crate::pool::{Pool, lock, spin_until};
use crate::run::error::Stop;
use crate::run::executor::{Executor, Values};
use crate::run::memories::Column;
use crate::trace::Recorder;

/// Some rows of the nest, on the threads of one rank.
struct Front<'a> {
    bound: &'a BoundPass<'a>,
    step: StepId,
    tiling: Tiling,
    bands: Vec<Band>,
    fault: OnceLock<Fault>,
}

#[repr(align(128))]
struct Band {
    rows: Range<usize>,
    /// Every trip of these rows and those above, before this position, has run.
    reached: AtomicUsize,
    /// One for each row, so that they can be combined in the order of the trips.
    totals: Mutex<Vec<Total>>,
}

impl Executor<'_> {
    pub(super) fn wavefront(
        &mut self,
        trips: &Trips,
        findings: &Findings,
        tiling: Tiling,
        across_ranks: bool,
    ) -> Ran {
        let results = match self.writes_of_parts(trips, findings).filter(|_| across_ranks) {
            Some(writes) => self.in_parts(trips, &writes, |this| this.pipeline(trips, findings, tiling))?,
            None => self.on_each_rank(trips, |this| {
                let operands = trips.operands();
                // SAFETY: a front runs a trip only after those that it depends on.
                let bound = unsafe { operands.bind(&this.cpu.code, trips.count()) };
                let front = Front::new(&bound, trips, 0..trips.launch.cut.rows, tiling, this.team.threads());
                front.advance(&this.cpu.pool, this.common.recorder, 0..tiling.end(trips.launch.cut.rows));
                front.total(trips.launch.pass)
            })?,
        };
        Ok((Branch::Wavefront, results))
    }

    fn pipeline(&mut self, trips: &Trips, findings: &Findings, tiling: Tiling) -> Values {
        let (cut, rank, ranks) = (trips.launch.cut, self.comm.rank(), self.team.ranks);
        let own = cut.rank(&self.team, rank);
        let rows = own.start / cut.width..own.end / cut.width;
        let (operands, code) = (trips.operands(), self.cpu.code.clone());
        // SAFETY: a front runs a trip only after those that it depends on.
        let bound = unsafe { operands.bind(&code, trips.count()) };
        let front = Front::new(&bound, trips, rows.clone(), tiling, self.team.threads());
        let (end, length) = (tiling.end(cut.rows), tiling.stage(ranks));
        let (mut since, mut is_stale) = (Instant::now(), false);
        for stage in (0..end).step_by(length).map(|start| start..start + length) {
            let edge = |below: usize| -> Vec<Ranges> {
                let of_column = |(position, column): (usize, &Column)| {
                    let of_row = |row| findings.written(position, [row..row + 1, tiling.across(row, &stage)]);
                    let written = (below - tiling.wave.depth..below)
                        .fold(Ranges::default(), |all, row| all.union(&of_row(row)));
                    written.intersection(&column.borrow().all())
                };
                trips.all_changed().enumerate().map(of_column).collect()
            };
            if rank > 0 {
                let waiting = Instant::now();
                is_stale |= self.receive_edge(trips, &edge(rows.start))?;
                since += waiting.elapsed();
            }
            if !is_stale {
                front.advance(&self.cpu.pool, self.common.recorder, stage.clone());
            }
            if rank + 1 < ranks {
                self.send_edge(trips, &edge(rows.end), is_stale || front.fault.get().is_some());
            }
        }
        self.join_ranks(trips, front.total(trips.launch.pass), since)
    }

    /// The first byte says whether a rank so far has failed, so that the elements mean nothing.
    fn send_edge(&self, trips: &Trips, edge: &[Ranges], failed: bool) {
        let mut message = vec![u8::from(failed)];
        for (column, set) in trips.all_changed().zip(edge) {
            set.indices().for_each(|run| message.extend(column.borrow().memory().bytes(run)));
        }
        self.comm.exchange(&[(self.comm.rank() + 1, &message)], &mut []);
    }

    fn receive_edge(&mut self, trips: &Trips, edge: &[Ranges]) -> Result<bool, Stop> {
        let since = Instant::now();
        let bytes: u64 =
            trips.all_changed().zip(edge).map(|(column, set)| column.borrow().bytes_of(set)).sum();
        let mut message = vec![0; 1 + bytes as usize];
        self.comm.exchange(&[], &mut [(self.comm.rank() - 1, &mut message)]);
        let mut rest = &message[1..];
        for (column, set) in trips.all_changed().zip(edge) {
            let array = &mut *column.borrow_mut();
            for run in set.indices() {
                let target = self.memories.host_of(array)?.bytes_mut(run);
                target.copy_from_slice(&rest[..target.len()]);
                rest = &rest[target.len()..];
            }
        }
        self.accounts.charge(Activity::Exchange, UnitKind::Cpu, bytes, since.elapsed().as_secs_f64());
        Ok(message[0] != 0)
    }
}

impl<'a> Front<'a> {
    fn new(
        bound: &'a BoundPass,
        trips: &Trips,
        rows: Range<usize>,
        tiling: Tiling,
        threads: usize,
    ) -> Front<'a> {
        let (launch, height) = (&trips.launch, Tiling::band(rows.len(), threads));
        let none = Total::new(bound, launch.pass);
        let band = |first: usize| {
            let rows = first..rows.end.min(first + height);
            Band { totals: Mutex::new(vec![none.clone(); rows.len()]), rows, reached: AtomicUsize::new(0) }
        };
        let (bands, fault) = (rows.clone().step_by(height).map(band).collect(), OnceLock::new());
        Front { bound, step: launch.args.step.id, tiling, bands, fault }
    }

    /// Runs the trips at `positions`, all those before which have run.
    fn advance(&self, pool: &Pool, recorder: &Recorder, positions: Range<usize>) {
        let threads = pool.threads().min(self.bands.len());
        let length = self.tiling.tile(positions.len(), threads);
        let next = AtomicUsize::new(0);
        pool.run(threads, &|_| {
            while let Some(k) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&k| k < self.bands.len()) {
                let (band, above) = (&self.bands[k], k.checked_sub(1).map(|k| &self.bands[k]));
                let _span = (threads > 1).then(|| recorder.span(self.step, "band").item(band.rows.start));
                let own = positions.start.max(self.tiling.wave.skew * band.rows.start)
                    ..positions.end.min(self.tiling.end(band.rows.end));
                for tile in own.clone().step_by(length).map(|start| start..own.end.min(start + length)) {
                    let is_ready =
                        || above.is_none_or(|above| above.reached.load(Ordering::Acquire) >= tile.end);
                    while !spin_until(pool.spin(), is_ready) {
                        thread::yield_now();
                    }
                    if self.fault.get().is_none() {
                        self.tile(band, &tile).unwrap_or_else(|fault| drop(self.fault.set(fault)));
                    }
                    band.reached.store(tile.end, Ordering::Release);
                }
                // A band that has no trips here is left out only if those above it have none either, or none below has.
                band.reached.store(positions.end, Ordering::Release);
            }
        });
    }

    fn tile(&self, band: &Band, positions: &Range<usize>) -> Result<(), Fault> {
        band.rows.clone().zip(lock(&band.totals).iter_mut()).try_for_each(|(row, total)| {
            let Range { start, end } = self.tiling.across(row, positions);
            let first = row * self.tiling.width;
            total.run(self.bound, first + start..first + end)
        })
    }

    fn total(&self, pass: &Pass) -> Result<Total, Fault> {
        let rows = self.bands.iter().flat_map(|band| std::mem::take(&mut *lock(&band.totals)));
        self.fault.get().cloned().map_or_else(|| Total::joined(self.bound, pass, rows.map(Ok)), Err)
    }
}
