//! The time that a pilot has measured, kept by level, since each loop's is scaled up only at its end.

use std::collections::BTreeSet;
use std::time::Instant;

use scl_lang::tree::UnitKind;
use spp_placement::course::Course;
use spp_placement::ledger::{Activity, Entry, Ledger, Tally};
use spp_placement::plan::StepId;

use super::stopwatch::steadied;
use crate::run::error::Stop;
use crate::run::executor::Executor;

#[derive(Default)]
pub struct Spent {
    pub seconds: f64,
    pub ledger: Ledger,
}

pub struct Clock {
    /// The parts of each, of which the last is in hand.
    levels: Vec<Vec<Spent>>,
    /// Of the latest reading, with the seconds of start-up and of preparing by then.
    since: (Instant, [f64; 2]),
    started: (Instant, [f64; 2]),
    /// What subteams have walked.
    pub of_tasks: Course,
}

impl Spent {
    /// Makes its kernels `factor` times as long as they were or, on the CPU, as they would `steadily` have been.
    pub fn with_kernels(mut self, factor: f64, steadily: Option<f64>) -> Spent {
        let kernels = self.ledger.entries.iter_mut().filter(|(entry, _)| entry.activity == Activity::Kernel);
        let (mut longest, mut scaled) = (0.0f64, 0.0f64);
        for (entry, tally) in kernels {
            longest = longest.max(tally.seconds);
            let own = steadily.filter(|_| entry.unit == UnitKind::Cpu).unwrap_or(tally.seconds);
            tally.seconds = factor * own.min(tally.seconds);
            scaled = scaled.max(tally.seconds);
        }
        Spent { seconds: self.seconds + scaled - longest, ..self }
    }
}

impl Clock {
    pub fn new(executor: &Executor) -> Clock {
        let now = (Instant::now(), executor.accounts.before_run());
        Clock { levels: vec![vec![Spent::default()]], since: now, started: now, of_tasks: Course::default() }
    }

    /// What the `run` phase has taken since the last reading.
    pub fn read(&mut self, executor: &Executor) -> Result<Spent, Stop> {
        executor.memories.finish_devices()?;
        let (ledger, course) = executor.accounts.take_run();
        self.of_tasks.add(&course);
        let (then, before) =
            std::mem::replace(&mut self.since, (Instant::now(), executor.accounts.before_run()));
        let elsewhere = self.since.1.iter().sum::<f64>() - before.iter().sum::<f64>();
        Ok(Spent { seconds: ((self.since.0 - then).as_secs_f64() - elsewhere).max(0.0), ledger })
    }

    /// The seconds that the pilot has really taken, with preparing and without compiling.
    pub fn used(&self, executor: &Executor) -> f64 {
        let (started, [startup, prepare]) = self.started;
        prepare + started.elapsed().as_secs_f64() - (executor.accounts.before_run()[0] - startup)
    }

    /// Adds to the innermost level.
    pub fn add(&mut self, more: &Spent, times: f64) {
        let Some(Spent { seconds, ledger }) = self.levels.last_mut().and_then(|parts| parts.last_mut())
        else {
            return;
        };
        *seconds += times * more.seconds;
        let scaled = |count: u64| (times * count as f64).round() as u64;
        for (&entry, &Tally { calls, bytes, seconds, variants }) in &more.ledger.entries {
            ledger.add(
                entry,
                Tally { calls: scaled(calls), bytes: scaled(bytes), seconds: times * seconds, variants },
            );
        }
    }

    /// Adds to the kernel of `step`, whatever loops it is in.
    pub fn add_once(&mut self, step: StepId, seconds: f64) {
        let entry = Entry { step, activity: Activity::Kernel, unit: UnitKind::Cpu };
        self.levels[0][0].seconds += seconds;
        self.levels[0][0].ledger.add(entry, Tally { seconds, ..Tally::default() });
    }

    pub fn open(&mut self) {
        self.levels.push(vec![Spent::default()]);
    }

    pub fn next_part(&mut self) {
        self.levels.last_mut().into_iter().for_each(|parts| parts.push(Spent::default()));
    }

    /// The innermost level counts so many `times` in the one around it.
    pub fn close(&mut self, times: f64) {
        let mut parts = self.levels.pop().unwrap_or_default();
        if times > 1.0 {
            smooth(&mut parts);
        }
        parts.iter().for_each(|part| self.add(part, times));
    }

    /// Without the levels that are still open.
    pub fn into_total(mut self) -> Spent {
        self.levels.swap_remove(0).swap_remove(0)
    }
}

/// Steadies the time of a call from part to part.
fn smooth(parts: &mut [Spent]) {
    let entries: BTreeSet<Entry> =
        parts.iter().flat_map(|part| part.ledger.entries.keys().copied()).collect();
    for entry in entries {
        let each = |tally: &Tally| tally.seconds / tally.calls.max(1) as f64;
        let times: Vec<f64> =
            parts.iter().filter_map(|part| part.ledger.entries.get(&entry).map(each)).collect();
        let timed = parts
            .iter_mut()
            .filter_map(|part| Some((&mut part.seconds, part.ledger.entries.get_mut(&entry)?)));
        for (k, (whole, tally)) in timed.enumerate() {
            let change = (steadied(&times, k) - times[k]) * tally.calls.max(1) as f64;
            (*whole, tally.seconds) = ((*whole + change).max(0.0), tally.seconds + change);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smoothing_takes_a_stall_out_and_keeps_a_trend() {
        let entry = Entry { step: StepId(0), activity: Activity::Kernel, unit: UnitKind::Cpu };
        let total = |times: [f64; 5]| {
            let mut parts = times.map(|seconds| {
                let mut part = Spent { seconds, ..Spent::default() };
                part.ledger.add(entry, Tally { calls: 2, seconds, ..Tally::default() });
                part
            });
            smooth(&mut parts);
            parts.iter().map(|part| part.seconds).sum::<f64>()
        };
        assert_eq!([[2.0, 2.0, 50.0, 2.0, 2.0], [5.0, 4.0, 3.0, 2.0, 1.0]].map(total), [10.0, 15.0]);
    }
}
