//! Where the time of one rank has gone, step by step, and which step a fault belongs to.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::Plan;
use spp_placement::course::Course;
use spp_placement::ledger::{Activity, Entry, Ledger, Tally};
use spp_placement::loops::Branch;
use spp_placement::plan::StepId;

use super::error::{Error, Stop};
use crate::trace::Recorder;

/// All parts of an executor write to it.
pub(super) struct Accounts<'a> {
    pub recorder: &'a Recorder,
    plan: Arc<Plan>,
    /// The step that is running, to which moved data is charged.
    current: Cell<Option<StepId>>,
    book: RefCell<Book>,
}

#[derive(Default)]
pub(super) struct Book {
    ledger: Ledger,
    /// Of what subteams have walked.
    course: Course,
    /// The seconds that belong to the phases before `run`.
    startup: f64,
    prepare: f64,
}

impl<'a> Accounts<'a> {
    pub fn new(plan: Arc<Plan>, recorder: &'a Recorder, current: Option<StepId>) -> Accounts<'a> {
        Accounts { recorder, plan, current: current.into(), book: RefCell::default() }
    }

    pub fn current(&self) -> Option<StepId> {
        self.current.get()
    }

    pub fn enter(&self, step: StepId) {
        self.current.set(Some(step));
    }

    pub fn add(&self, entry: Entry, tally: Tally) {
        self.book.borrow_mut().ledger.add(entry, tally);
    }

    pub fn add_beside(&self, entry: Entry, tally: Tally) {
        self.book.borrow_mut().ledger.add_beside(entry, tally);
    }

    pub fn add_course(&self, course: &Course) {
        self.book.borrow_mut().course.add(course);
    }

    pub fn took(&self, step: StepId, branch: Branch) {
        self.book.borrow_mut().ledger.branches.insert((step, branch));
    }

    /// Notes one call of the current step.
    pub fn charge(&self, activity: Activity, unit: UnitKind, bytes: u64, seconds: f64) {
        self.note(activity, unit, Tally { calls: 1, bytes, seconds, ..Tally::default() });
    }

    /// Adds to the time of the kernel that the current step has just called.
    pub fn prolong_kernel(&self, unit: UnitKind, since: Instant) {
        self.note(
            Activity::Kernel,
            unit,
            Tally { seconds: since.elapsed().as_secs_f64(), ..Tally::default() },
        );
    }

    /// Divides the time `since` among kernels that have run in turns, by their bytes.
    pub fn share_out(&self, kernels: &[(StepId, u64)], since: Instant) {
        let all = kernels.iter().map(|&(_, bytes)| bytes).sum::<u64>().max(1);
        let (mut end, whole) = (since, since.elapsed());
        for &(step, bytes) in kernels {
            let entry = Entry { step, activity: Activity::Kernel, unit: UnitKind::Cpu };
            let time = whole.mul_f64(bytes as f64 / all as f64);
            self.add(entry, Tally { seconds: time.as_secs_f64(), ..Tally::default() });
            end += time;
            self.recorder.call_during(entry, bytes, end - time..end);
        }
    }

    /// Notes that part of a column was moved, which for an input is part of preparing it.
    pub fn charge_move(&self, is_input: bool, activity: Activity, bytes: u64, since: Instant) {
        let seconds = since.elapsed().as_secs_f64();
        let unit = if activity == Activity::Transfer { UnitKind::OpenCl } else { UnitKind::Cpu };
        if is_input {
            self.add_prepare(seconds);
            self.current()
                .inspect(|&step| self.recorder.call(Entry { step, activity, unit }, bytes, seconds));
        } else {
            self.charge(activity, unit, bytes, seconds);
        }
    }

    pub fn note(&self, activity: Activity, unit: UnitKind, tally: Tally) {
        if let Some(step) = self.current() {
            self.add(Entry { step, activity, unit }, tally);
            self.recorder.call(Entry { step, activity, unit }, tally.bytes, tally.seconds);
        }
    }

    pub fn add_startup(&self, seconds: f64) {
        self.book.borrow_mut().startup += seconds;
    }

    pub fn add_prepare(&self, seconds: f64) {
        self.book.borrow_mut().prepare += seconds;
    }

    /// The seconds of start-up and of preparing so far.
    pub fn before_run(&self) -> [f64; 2] {
        let book = self.book.borrow();
        [book.startup, book.prepare]
    }

    /// What has been noted of steps since the last call.
    pub fn take_run(&self) -> (Ledger, Course) {
        let book = &mut *self.book.borrow_mut();
        (std::mem::take(&mut book.ledger), std::mem::take(&mut book.course))
    }

    pub fn close(&self) -> Book {
        self.book.take()
    }

    /// Takes in what subteams did at the same time.
    pub fn settle(&self, books: impl IntoIterator<Item = Book>) {
        let (mut joint, mut longest) = (Ledger::default(), 0.0);
        for Book { ledger, course, startup, .. } in books {
            joint.join(ledger);
            longest = startup.max(longest);
            self.add_course(&course);
        }
        self.book.borrow_mut().ledger.branches.extend(joint.branches);
        joint.entries.into_iter().for_each(|(entry, tally)| self.add(entry, tally));
        self.add_startup(longest);
    }

    pub fn fault(&self, kind: FaultKind, values: &[i64]) -> Fault {
        let site = self.current().map_or(self.plan.program.run.site, |step| self.plan.steps[step.0].site());
        Fault { site, kind, values: values.iter().map(|&value| Scalar::Int(value)).collect() }
    }

    pub fn out_of_memory(&self, len: usize) -> Fault {
        self.fault(FaultKind::OutOfMemory, &[len as i64])
    }

    /// This rank alone could not get memory for `len` elements.
    pub fn no_memory(&self, len: usize) -> Stop {
        Stop::Alone(Error::Fault(self.out_of_memory(len)))
    }
}
