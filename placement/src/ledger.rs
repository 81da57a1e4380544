//! What a walk of a plan took, step by step. An executor fills it with measurements and the pricer with
//! predictions, under the same keys.

use std::collections::{BTreeMap, BTreeSet};

use scl_lang::tree::UnitKind;
use serde::{Deserialize, Serialize};

use crate::kernel::Rewrite;
use crate::loops::Branch;
use crate::plan::StepId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Listed", into = "Listed")]
pub struct Ledger {
    pub entries: BTreeMap<Entry, Tally>,
    /// Each way in which a step has run a loop.
    pub branches: BTreeSet<(StepId, Branch)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub step: StepId,
    pub activity: Activity,
    pub unit: UnitKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Activity {
    /// Between host and device.
    Transfer,
    /// Between ranks.
    Exchange,
    /// A pass over arrays.
    Kernel,
    Collective,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// The most that any one unit made.
    pub calls: u64,
    /// Over all calls and units.
    pub bytes: u64,
    /// On the slowest unit.
    pub seconds: f64,
    /// The [bit](Rewrite::bit) of each variant of a kernel that has run, but for the plain nest.
    #[serde(default)]
    pub variants: u64,
}

impl Tally {
    pub fn of_variant(self, variant: Option<Rewrite>) -> Tally {
        Tally { variants: variant.map_or(0, Rewrite::bit), ..self }
    }

    pub fn variant_names(self) -> impl Iterator<Item = &'static str> {
        Rewrite::all().filter(move |rewrite| self.variants & rewrite.bit() != 0).map(Rewrite::name)
    }
}

/// A ledger as JSON can hold it.
type Listed = (Vec<(Entry, Tally)>, BTreeSet<(StepId, Branch)>);

impl From<Listed> for Ledger {
    fn from((entries, branches): Listed) -> Ledger {
        Ledger { entries: entries.into_iter().collect(), branches }
    }
}

impl From<Ledger> for Listed {
    fn from(ledger: Ledger) -> Listed {
        (ledger.entries.into_iter().collect(), ledger.branches)
    }
}

impl Ledger {
    /// Adds to what one unit has done.
    pub fn add(&mut self, entry: Entry, more: Tally) {
        let tally = self.entries.entry(entry).or_default();
        tally.calls += more.calls;
        tally.bytes += more.bytes;
        tally.seconds += more.seconds;
        tally.variants |= more.variants;
    }

    /// Takes in what other units did at the same time.
    pub fn join(&mut self, other: Ledger) {
        other.entries.into_iter().for_each(|(entry, tally)| self.add_beside(entry, tally));
        self.branches.extend(other.branches);
    }

    /// The same for one entry.
    pub fn add_beside(&mut self, entry: Entry, other: Tally) {
        let tally = self.entries.entry(entry).or_default();
        tally.calls = tally.calls.max(other.calls);
        tally.bytes += other.bytes;
        tally.seconds = tally.seconds.max(other.seconds);
        tally.variants |= other.variants;
    }
}

impl Activity {
    pub fn name(self) -> &'static str {
        match self {
            Activity::Transfer => "transfer",
            Activity::Exchange => "exchange",
            Activity::Kernel => "kernel",
            Activity::Collective => "collective",
        }
    }
}
