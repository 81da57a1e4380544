//! Where the predicted time goes: by phase, by cause, and by step.

use std::collections::BTreeMap;

use spp_placement::ledger::{Entry, Ledger, Tally};
use spp_placement::plan::StepId;

use crate::{Bound, Phases, StepPrice};

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub phases: Phases,
    pub causes: BTreeMap<Bound, f64>,
    pub steps: BTreeMap<StepId, StepPrice>,
    /// Calls, bytes and seconds. Sampled trips stand for fractions of calls.
    entries: BTreeMap<Entry, [f64; 3]>,
    pub variants: BTreeMap<Entry, u64>,
}

impl Account {
    pub fn note(&mut self, entry: Entry, more: [f64; 3]) {
        self.entries.entry(entry).or_default().iter_mut().zip(more).for_each(|(own, more)| *own += more);
    }

    pub fn add(&mut self, other: &Account, times: f64) {
        other.variants.iter().for_each(|(&entry, bits)| *self.variants.entry(entry).or_default() |= bits);
        self.phases.prepare += times * other.phases.prepare;
        self.phases.run += times * other.phases.run;
        for (&id, step) in &other.steps {
            let own = self.steps.entry(id).or_default();
            own.seconds = [0, 1].map(|k| own.seconds[k] + times * step.seconds[k]);
            own.is_uncounted |= step.is_uncounted;
        }
        other
            .causes
            .iter()
            .for_each(|(&cause, seconds)| *self.causes.entry(cause).or_default() += times * seconds);
        other
            .entries
            .iter()
            .for_each(|(&entry, figures)| self.note(entry, figures.map(|figure| times * figure)));
    }

    pub fn ledger(&self) -> Ledger {
        let tally = |entry, [calls, bytes, seconds]: [f64; 3]| Tally {
            variants: self.variants.get(&entry).copied().unwrap_or(0),
            calls: calls.round() as u64,
            bytes: bytes as u64,
            seconds,
        };
        Ledger {
            entries: self.entries.iter().map(|(&entry, &figures)| (entry, tally(entry, figures))).collect(),
            ..Ledger::default()
        }
    }
}
