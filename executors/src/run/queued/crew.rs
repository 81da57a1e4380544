//! A crew of threads that each follow a whole loop. A thread keeps the same points on every trip, meets the others
//! after each pass, and works out the scalars for itself, so a pass costs one meeting and nothing is allocated.

use std::ops::Range;
use std::time::Instant;

use rustc_hash::FxHashMap;
use scl_lang::fault::Fault;
use scl_lang::ir::{Atom, Var};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::Plan;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::plan::{Columns, Item, Queued, Repeat, Rotation, Step};
use spp_placement::walk::{Handover, evaluate};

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
    repeat: &'a Repeat,
    queued: &'a Queued,
    rotation: &'a Rotation,
    stages: Vec<Stage<'a>>,
    columns: Vec<RawValue>,
    scalars: &'a [Scalar],
    counter: i64,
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
    scalars: FxHashMap<Var, Scalar>,
    args: Vec<RawValue>,
    outputs: Vec<RawValue>,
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
    ) -> Result<Ending, Stop> {
        let threads = handover.threads.min(self.pool.side_by_side());
        let crew = Crew {
            plan: course.plan,
            code: &self.code,
            recorder: self.recorder,
            repeat: handover.repeat,
            queued: handover.queued,
            rotation: &course.rotation,
            stages: course
                .precedents
                .iter()
                .map(|precedent| Stage::new(course, precedent, threads))
                .collect(),
            columns: course.columns.iter().map(raw_on_host).collect(),
            scalars: &course.scalars,
            counter: handover.trip.counter,
            most: course.most,
        };
        let words = crew.stages.iter().map(|stage| stage.record_words).max().unwrap_or(0);
        let meeting = Meeting::new(threads, words, self.pool.spin());
        let ends =
            self.pool.map(threads, threads, |thread| Hand::new(&crew, meeting.seat(thread), words).follow());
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
            precedent.threads < threads && precedent.width == 1 && other.share.points == *points
        };
        let model = sliced(precedent).or_else(|| course.precedents.iter().filter(follows).find_map(sliced));
        let sinks = pass.sinks_with(&step.stmt.results).zip(record_offsets(pass));
        let reduced = sinks.filter(|((sink, _), _)| sink.kind.operator().is_some());
        Stage {
            step,
            cuts: cuts(points, precedent.width, threads, model),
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
            scalars: crew.queued.scalars.iter().copied().zip(crew.scalars.iter().copied()).collect(),
            args: Vec::new(),
            outputs: Vec::new(),
            records: [(); 3].map(|()| vec![0; words]),
            seconds: vec![0.0; crew.stages.len()],
            clock: Instant::now(),
        }
    }

    fn follow(mut self) -> Result<(Ending, Vec<f64>), Halt> {
        let &Crew { repeat, queued, rotation, counter, most, .. } = self.crew;
        let (mut trips, mut again, mut scalars) = (0, true, Vec::new());
        while again && trips < most {
            self.scalars.insert(repeat.counter, Scalar::Int(counter + trips as i64));
            let mut passes = rotation.turn(trips).passes.iter().enumerate();
            for item in &queued.items {
                match item {
                    Item::Scalar(stmt) => evaluate(stmt, &mut self.scalars)?,
                    Item::Pass(_) => {
                        passes.next().map_or(Ok(()), |(stage, columns)| self.pass(stage, columns))?
                    }
                }
            }
            let mut yielded = repeat.body.yields.iter().filter_map(|operand| match operand.atom {
                Atom::Const(value) => Some(value),
                Atom::Var(var) => self.scalars.get(&var).copied(),
            });
            again = yielded.next().is_some_and(Scalar::is_true);
            scalars.clear();
            scalars.extend(yielded);
            self.scalars.extend(queued.scalars.iter().copied().zip(scalars.iter().copied()));
            trips += 1;
        }
        Ok((Ending { trips, again, scalars }, self.seconds))
    }

    fn pass(&mut self, position: usize, columns: &Columns) -> Result<(), Halt> {
        let (crew, stage) = (self.crew, &self.crew.stages[position]);
        let argument = |(var, at): (&Var, &Option<usize>)| {
            at.map_or_else(|| RawValue::scalar(self.scalars[var]), |at| crew.columns[at])
        };
        self.args.clear();
        self.args.extend(stage.step.captures.iter().zip(&columns.captures).map(argument));
        self.outputs.clear();
        self.outputs.extend(columns.written.iter().map(|&at| crew.columns[at]));
        #[allow(unsafe_code)]
        // SAFETY: the rotation gives the step's captures and outputs, whose memory the course keeps in place. The
        // threads have different points, and all of them finished the pass before this one when they last met.
        let bound = unsafe { crew.code.pass(stage.step.id, &self.args, &self.outputs) };
        let total = stage.run(&bound, &mut self.seat, &mut self.records, crew.recorder)?;
        for &(var, word) in &stage.totals {
            self.scalars.insert(var, Scalar::from_bits(crew.plan.program.vars.ty(var).scalar(), total[word]));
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
