//! Runs a counted loop of sweeps several trips at a time, so that a row is used often before it leaves the cache.
//!
//! The passes of those trips are *stages*. Each follows the one before at a distance of one halo, so it never reads
//! a row too early or overwrites one that is still needed. A thread cannot come nearer to its neighbour than one more
//! halo with each stage, so it runs a trapezoid, and the inverted ones between threads are filled in afterwards. A rank
//! instead fetches a halo for every stage at once, and repeats the edges of its neighbours' work.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use scl_lang::fault::Fault;
use spp_placement::partials::FAULT_WORDS;
use spp_placement::plan::Step;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;
use spp_placement::team::block;
use spp_placement::walk::{Handover, Sweeps, Tiles};

use super::scalars::{Scalars, operands};
use super::{Ending, PreparedLoop};
use crate::native::{BoundPass, RawValue};
use crate::run::arguments::raw_on_host;
use crate::run::error::Stop;
use crate::run::executor::Executor;
use crate::run::memories::{Column, Schedule};

/// One rank's rows. Rows before the first and after the last stand for those at the other end.
struct Shape {
    tiles: Tiles,
    /// Where each thread's rows start, and lastly where they all end.
    edges: Vec<i64>,
    ends: [End; 2],
}

/// What lies beyond one end of a rank's rows.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Nothing,
    OtherRank,
    /// Its own other end.
    Wrap,
}

impl Executor<'_> {
    pub(super) fn run_in_tiles(
        &mut self,
        prepared: &PreparedLoop,
        handover: &Handover<Column>,
        tiles: Tiles,
    ) -> Result<Ending, Stop> {
        let shape = Shape::new(tiles, self.comm.rank(), self.team.ranks, self.team.threads());
        let slots: Vec<RawValue> = prepared.columns.iter().map(raw_on_host).collect();
        let mut scalars =
            Scalars::new(handover.repeat, handover.persistent, &prepared.scalars, handover.trip.counter);
        let mut schedules = Vec::new();
        while scalars.ending.trips < prepared.most {
            let trips = scalars.ending.trips..prepared.most.min(scalars.ending.trips + tiles.trips);
            self.cpu.code.heed()?;
            let mut stages = Vec::new();
            for trip in trips.clone() {
                scalars.trip(|position, values| {
                    let (step, mut raw) =
                        (&prepared.plan.steps[prepared.recorded_launches[position].share.step.0], Vec::new());
                    operands(step, &prepared.rotation.turn(trip).passes[position], values, &slots, &mut raw);
                    stages.push((step, raw));
                    Ok::<(), Fault>(())
                })?;
            }
            self.fetch_halos(prepared, &shape, trips.start, &mut schedules)?;
            self.run_tile(prepared, &shape, &stages)?;
            let done = handover.trip.counter as u64 + trips.end as u64;
            self.progress.with(|position| position.went_on(handover.repeat, done, |_| None));
            self.mark_tile(prepared, trips);
        }
        Ok(scalars.ending)
    }

    /// For every column that the trip after `done` starts from.
    fn fetch_halos(
        &mut self,
        prepared: &PreparedLoop,
        shape: &Shape,
        done: usize,
        schedules: &mut Vec<(Rc<Distribution>, Schedule)>,
    ) -> Result<(), Stop> {
        let Sweeps { rows, width, .. } = shape.tiles.sweeps;
        for column in prepared.rotation.alive(done).map(|at| &prepared.columns[at]) {
            let distribution = column.borrow().distribution.clone();
            if distribution.is_everywhere() {
                continue;
            } else if column.borrow().len != rows * width {
                self.memories.replicate(column)?;
                continue;
            }
            let known = schedules.iter().position(|(other, _)| *other == distribution).unwrap_or_else(|| {
                let needed = shape.needed(shape.tiles.trips * prepared.recorded_launches.len());
                schedules.push((distribution.clone(), self.memories.negotiate(&distribution, &needed)));
                schedules.len() - 1
            });
            self.memories.exchange(&mut column.borrow_mut(), &schedules[known].1)?;
        }
        Ok(())
    }

    fn run_tile(
        &mut self,
        prepared: &PreparedLoop,
        shape: &Shape,
        stages: &[(&Step, Vec<RawValue>)],
    ) -> Result<(), Fault> {
        let (since, points) = (Instant::now(), prepared.recorded_launches[0].cut.size());
        let bound = stages.iter().map(|(step, raw)| {
            let (args, outputs) = raw.split_at(step.captures.len());
            #[allow(unsafe_code)]
            // SAFETY: the rotation gives the step's captures and outputs, whose memory the prepared loop keeps in place.
            // The shape keeps every thread a halo away from the rows that another writes at the same time.
            unsafe {
                self.cpu.code.pass((step.id, None, points), args, outputs)
            }
        });
        let (bound, recorder, threads) =
            (bound.collect::<Vec<_>>(), self.common.recorder, shape.edges.len() - 1);
        let phase = |run: fn(&Shape, &[BoundPass], usize) -> Result<(), Fault>| {
            let each = self.cpu.pool.map(threads, threads, |thread| {
                let _span = recorder.span(stages[0].0.id, "tile").numbered(thread);
                run(shape, &bound, thread)
            });
            each.into_iter().collect::<Result<(), Fault>>()
        };
        let ran = phase(Shape::trapezoid).and_then(|()| phase(Shape::inverted_trapezoid));
        drop(bound);

        let trips = (stages.len() / prepared.recorded_launches.len()) as u64;
        let kernels = prepared.recorded_launches.iter().map(|own| (own.share.step, trips * own.bytes));
        self.accounts.share_out(&kernels.collect::<Vec<_>>(), since);
        let can_fail = stages.iter().any(|(step, _)| step.has_partial());
        match (self.team.ranks > 1 && can_fail).then(|| self.comm.first_failed(ran.is_err())).flatten() {
            Some(rank) => Err(self.comm.fault_of(rank, ran.err())),
            None => ran,
        }
    }

    /// What the trips wrote is now right on each rank's own rows, and only there.
    fn mark_tile(&mut self, prepared: &PreparedLoop, trips: Range<usize>) {
        let cut = prepared.recorded_launches[0].cut;
        let (distribution, own) =
            (self.memories.distributions.of_cut(&self.team, &cut), cut.rank(&self.team, self.comm.rank()));
        for turn in trips.map(|trip| prepared.rotation.turn(trip)) {
            for (pass, recorded) in turn.passes.iter().zip(&prepared.recorded_launches) {
                for array in pass.written.iter().map(|&at| &prepared.columns[at]) {
                    let array = &mut *array.borrow_mut();
                    self.memories.renew(array);
                    array.origin = Some(recorded.share.step);
                    array.held.written([own.clone()]);
                    array.distribution = distribution.clone();
                }
            }
        }
    }
}

impl Shape {
    fn new(tiles: Tiles, rank: usize, ranks: usize, threads: usize) -> Shape {
        let own = block(0..tiles.sweeps.rows, ranks, rank);
        let starts = (0..threads).map(|thread| block(own.clone(), threads, thread).start);
        let end = |outermost: bool| match tiles.sweeps.halo.wraps {
            false if outermost => End::Nothing,
            _ if ranks > 1 => End::OtherRank,
            _ => End::Wrap,
        };
        let edges = starts.chain([own.end]).map(|row| row as i64).collect();
        Shape { tiles, edges, ends: [end(rank == 0), end(rank == ranks - 1)] }
    }

    fn skew(&self, stages: usize) -> i64 {
        (stages * self.tiles.sweeps.halo.rows) as i64
    }

    /// The rows that `thread` runs by itself at `stage`, with `later` stages to come.
    fn reach(&self, thread: usize, stage: usize, later: usize) -> Range<i64> {
        let inward = |end: Option<End>| match end {
            Some(End::Nothing) => 0,
            Some(End::OtherRank) => -self.skew(later),
            Some(End::Wrap) | None => self.skew(stage),
        };
        let (first, last) =
            ((thread == 0).then_some(self.ends[0]), (thread + 2 == self.edges.len()).then_some(self.ends[1]));
        self.edges[thread] + inward(first)..self.edges[thread + 1] - inward(last)
    }

    /// The points that so many stages read.
    fn needed(&self, stages: usize) -> Ranges {
        let rows = self.reach(0, 0, stages).start..self.reach(self.edges.len() - 2, 0, stages).end;
        self.points(rows).fold(Ranges::default(), |all, points| all.union(&points.into()))
    }

    fn points(&self, rows: Range<i64>) -> impl Iterator<Item = Range<usize>> {
        let (all, width) = (self.tiles.sweeps.rows as i64, self.tiles.sweeps.width);
        let turns = [-all, 0, all].map(|shift| (rows.start + shift).max(0)..(rows.end + shift).min(all));
        turns
            .into_iter()
            .filter(|rows| !rows.is_empty())
            .map(move |rows| rows.start as usize * width..rows.end as usize * width)
    }

    fn run(&self, stage: &BoundPass, rows: Range<i64>) -> Result<(), Fault> {
        self.points(rows).try_for_each(|points| stage.run(points, None, &mut [0; FAULT_WORDS]).map(drop))
    }

    fn trapezoid(&self, stages: &[BoundPass], thread: usize) -> Result<(), Fault> {
        let (last, stride) = (stages.len() - 1, self.tiles.stride);
        let base = self.reach(thread, 0, last);
        for front in (base.start..base.end + self.skew(last)).step_by(stride) {
            for (number, stage) in stages.iter().enumerate() {
                let (own, start) = (self.reach(thread, number, last - number), front - self.skew(number));
                self.run(stage, start.max(own.start)..(start + stride as i64).min(own.end))?;
            }
        }
        Ok(())
    }

    /// Fills in the rows around the first of `thread`.
    fn inverted_trapezoid(&self, stages: &[BoundPass], thread: usize) -> Result<(), Fault> {
        let (edge, has_gap) = (self.edges[thread], thread > 0 || self.ends[0] == End::Wrap);
        let mut stages = stages.iter().enumerate().filter(|_| has_gap);
        stages.try_for_each(|(number, stage)| {
            self.run(stage, edge - self.skew(number)..edge + self.skew(number))
        })
    }
}
