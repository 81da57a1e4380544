//! Where the predicted time goes: by phase, by cause, and by step.

use std::collections::BTreeMap;

use spp_placement::ledger::{Entry, Ledger, Tally};
use spp_placement::plan::StepId;

use crate::operations::PerClass;
use crate::{Bound, Phases};

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub phases: Phases,
    pub causes: BTreeMap<Bound, f64>,
    /// The part of the total that rests on guesses.
    pub guessed: f64,
    /// What the kernels of the `run` phase did on this rank.
    pub operations: BTreeMap<StepId, PerClass>,
    /// Calls, bytes and seconds. Sampled trips stand for fractions of calls.
    entries: BTreeMap<Entry, [f64; 3]>,
}

impl Account {
    pub fn note(&mut self, entry: Entry, more: [f64; 3]) {
        self.entries.entry(entry).or_default().iter_mut().zip(more).for_each(|(own, more)| *own += more);
    }

    pub fn add(&mut self, other: &Account, times: f64) {
        self.phases.prepare += times * other.phases.prepare;
        self.phases.run += times * other.phases.run;
        self.guessed += times * other.guessed;
        other
            .causes
            .iter()
            .for_each(|(&cause, seconds)| *self.causes.entry(cause).or_default() += times * seconds);
        other
            .entries
            .iter()
            .for_each(|(&entry, figures)| self.note(entry, figures.map(|figure| times * figure)));
        for (&step, operations) in &other.operations {
            self.operations.entry(step).or_default().add(operations.times(times));
        }
    }

    pub fn bound(&self) -> Bound {
        self.causes.iter().max_by(|a, b| a.1.total_cmp(b.1)).map_or(Bound::Startup, |(&cause, _)| cause)
    }

    pub fn ledger(&self) -> Ledger {
        let tally = |[calls, bytes, seconds]: [f64; 3]| Tally {
            calls: calls.round() as u64,
            bytes: bytes as u64,
            seconds,
        };
        Ledger { entries: self.entries.iter().map(|(&entry, &figures)| (entry, tally(figures))).collect() }
    }
}
