//! A crew of threads that each follow a whole loop. A thread keeps the same points on every trip, meets the others
//! after each pass, and works out the scalars for itself, so a pass costs one meeting and nothing is allocated.

use std::ops::Range;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::ir::Var;
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::Plan;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::plan::{Columns, Rotation, Step};
use spp_placement::walk::Handover;

use super::claims::Claims;
use super::scalars::{Scalars, Values, operands};
use super::{Course, Ending, Precedent};
use crate::codegen::{record_offsets, record_words};
use crate::meeting::{Meeting, Seat};
use crate::native::{BoundPass, Code, RawValue};
use crate::run::arguments::raw_on_host;
use crate::run::array::Column;
use crate::run::cpu::cuts;
use crate::run::executor::{Executor, Stop};
use crate::run::sliced::Stored;
use crate::slices::Slices;
use crate::trace::Recorder;

/// What all threads of a crew share.
struct Crew<'a> {
    plan: &'a Plan,
    code: &'a Code,
    recorder: &'a Recorder,
    rotation: &'a Rotation,
    stages: Vec<Stage<'a>>,
    columns: Vec<RawValue>,
    claims: Claims,
    most: usize,
}

/// One pass of the loop.
struct Stage<'a> {
    step: &'a Step,
    /// By thread. Those beyond the last have no points.
    cuts: Vec<Range<usize>>,
    slices: Option<&'a Slices>,
    bytes: u64,
    record_words: usize,
    /// Each reduced scalar with its word of the record.
    totals: Vec<(Var, usize)>,
}

/// One thread of a crew.
struct Hand<'a> {
    crew: &'a Crew<'a>,
    seat: Seat<'a>,
    operands: Vec<RawValue>,
    /// Its own, another thread's, and their combination.
    records: [Vec<u64>; 3],
    /// By stage, on the first thread.
    seconds: Vec<f64>,
    clock: Instant,
}

/// Why a thread stopped early: its own fault, or `None` for another's.
type Halt = Option<Fault>;

impl Executor<'_> {
    pub(super) fn run_on_crew(
        &mut self,
        course: &Course,
        handover: &Handover<Column>,
        threads: usize,
    ) -> Result<Ending, Stop> {
        let threads = threads.min(self.pool.side_by_side());
        let stages: Vec<Stage> =
            course.precedents.iter().map(|precedent| Stage::new(course, precedent, threads)).collect();
        let columns: Vec<RawValue> = course.columns.iter().map(raw_on_host).collect();
        let mut claims = Claims::new(&course.rotation, &columns, threads);
        for (position, stage) in stages.iter().enumerate() {
            if let Some(slices) = stage.slices {
                claims.add_readers(&course.rotation, (position, stage.step), &slices.layout, &stage.cuts);
            }
        }
        let crew = Crew {
            plan: course.plan,
            code: &self.code,
            recorder: self.recorder,
            rotation: &course.rotation,
            stages,
            columns,
            claims,
            most: course.most,
        };
        let words = crew.stages.iter().map(|stage| stage.record_words).max().unwrap_or(0);
        let scalars = Scalars::new(handover.repeat, handover.queued, &course.scalars, handover.trip.counter);
        let meeting = Meeting::new(threads, words, self.pool.spin());
        let ends = self.pool.map(threads, threads, |thread| {
            Hand::new(&crew, meeting.seat(thread), words).follow(scalars.clone())
        });
        if let Some(fault) = ends.iter().find_map(|end| end.as_ref().err()?.clone()) {
            return Err(fault.into());
        }
        let (ending, seconds) =
            ends.into_iter().flatten().next().expect("bug in spp: a crew stopped for no fault");
        for (stage, seconds) in crew.stages.iter().zip(seconds) {
            self.ledger.add(stage.entry(), Tally { seconds, ..Tally::default() });
        }
        Ok(ending)
    }
}

impl<'a> Stage<'a> {
    /// A pass too small to balance for its own sake takes the cuts of sliced rows, whose results are in the caches.
    fn new(course: &'a Course, precedent: &'a Precedent, threads: usize) -> Stage<'a> {
        let (step, points) = (&course.plan.steps[precedent.share.step.0], &precedent.share.points);
        let (pass, _) = step.pass().expect("bug in spp: a queued step is no pass");
        let sliced = |other: &'a Precedent| other.slices.as_ref().and_then(Stored::on_host);
        let follows = |other: &&Precedent| {
            precedent.threads < threads && precedent.cut.width == 1 && other.share.points == *points
        };
        let model = sliced(precedent).or_else(|| course.precedents.iter().filter(follows).find_map(sliced));
        let sinks = pass.sinks_with(&step.stmt.results).zip(record_offsets(pass));
        let reduced = sinks.filter(|((sink, _), _)| sink.kind.operator().is_some());
        Stage {
            step,
            cuts: cuts(points, precedent.cut.width.max(1), threads, model),
            slices: sliced(precedent),
            bytes: precedent.bytes,
            record_words: record_words(pass),
            totals: reduced.flat_map(|((_, results), word)| results.iter().copied().zip(word..)).collect(),
        }
    }

    fn entry(&self) -> Entry {
        Entry { step: self.step.id, activity: Activity::Kernel, unit: UnitKind::Cpu }
    }
}

impl<'a> Hand<'a> {
    fn new(crew: &'a Crew<'a>, seat: Seat<'a>, words: usize) -> Hand<'a> {
        Hand {
            crew,
            seat,
            operands: Vec::new(),
            records: [(); 3].map(|()| vec![0; words]),
            seconds: vec![0.0; crew.stages.len()],
            clock: Instant::now(),
        }
    }

    fn follow(mut self, mut scalars: Scalars) -> Result<(Ending, Vec<f64>), Halt> {
        while scalars.ending.again && scalars.ending.trips < self.crew.most {
            let turn = self.crew.rotation.turn(scalars.ending.trips);
            scalars.trip(|position, values| self.pass(position, &turn.passes[position], values))?;
        }
        Ok((scalars.ending, self.seconds))
    }

    fn pass(&mut self, position: usize, columns: &Columns, values: &mut Values) -> Result<(), Halt> {
        let (crew, stage) = (self.crew, &self.crew.stages[position]);
        if stage.cuts.is_empty() {
            return Ok(());
        }
        if let Some(points) = stage.cuts.get(self.seat.number()) {
            crew.claims.make(self.seat.number(), &columns.written, points);
        }
        operands(stage.step, columns, values, &crew.columns, &mut self.operands);
        let (args, outputs) = self.operands.split_at(stage.step.captures.len());
        #[allow(unsafe_code)]
        // SAFETY: the rotation gives the step's captures and outputs, whose memory the course keeps in place. The
        // threads have different points, and all of them finished the pass before this one when they last met.
        let bound = unsafe { crew.code.pass(stage.step.id, args, outputs) };
        let total = stage.run(&bound, &mut self.seat, &mut self.records, crew.recorder)?;
        for &(var, word) in &stage.totals {
            values.insert(var, Scalar::from_bits(crew.plan.program.vars.ty(var).scalar(), total[word]));
        }
        if self.seat.number() == 0 {
            let before = std::mem::replace(&mut self.clock, Instant::now());
            let seconds = (self.clock - before).as_secs_f64();
            self.seconds[position] += seconds;
            crew.recorder.call(stage.entry(), stage.bytes, seconds);
        }
        Ok(())
    }
}

impl Stage<'_> {
    /// Runs this thread's points, and gives the record of all points.
    fn run<'r>(
        &self,
        bound: &BoundPass,
        seat: &mut Seat,
        records: &'r mut [Vec<u64>; 3],
        recorder: &Recorder,
    ) -> Result<&'r [u64], Halt> {
        let [own, other, total] = records.each_mut().map(|record| &mut record[..self.record_words]);
        if let Some(points) = self.cuts.get(seat.number()) {
            let _span =
                (self.cuts.len() > 1).then(|| recorder.span(self.step.id, "batch").item(points.start));
            bound.run(points.clone(), self.slices.map(|slices| (slices.raw(), &[][..])), own)?;
        }
        seat.meet(if self.totals.is_empty() { &[] } else { own }).ok_or(None)?;
        if !self.totals.is_empty() {
            seat.words_of(0, total);
            for thread in 1..self.cuts.len() {
                seat.words_of(thread, other);
                bound.combine(total, other)?;
            }
        }
        Ok(total)
    }
}
