//! What the model says about one plan on one placement. Every time is in seconds.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use scl_lang::tree::UnitKind;
use serde::{Deserialize, Serialize};
use spp_placement::ledger::Ledger;
use spp_placement::plan::LoopId;
use spp_placement::search::Cost;

/// Added to the cost of what does not fit in memory, so that it ranks last.
const UNFIT: f64 = 1e12;

#[derive(Clone, Debug)]
pub struct Prediction {
    pub phases: Phases,
    /// It holds the total nine times out of ten, if the loops make the trips that were assumed.
    pub interval: Range<f64>,
    /// The same for the `run` phase.
    pub run_interval: Range<f64>,
    /// The total, by what it is spent on.
    pub causes: BTreeMap<Bound, f64>,
    /// The trips taken for each loop whose own scalars do not tell.
    pub open_trips: BTreeMap<LoopId, i64>,
    /// The memory that is too small, if one is.
    pub shortfall: Option<Shortfall>,
    /// Of the `run` phase.
    pub ledger: Ledger,
    /// What could not be counted and what was taken in its place, as sentences.
    pub assumptions: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Phases {
    pub startup: f64,
    pub prepare: f64,
    pub run: f64,
}

/// What time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Memory,
    Arithmetic,
    Launches,
    Transfers,
    Messages,
    Startup,
    Compiling,
}

/// In bytes, on one node or one device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    pub unit: UnitKind,
    pub needed: f64,
    pub available: f64,
}

impl Phases {
    pub fn total(&self) -> f64 {
        self.startup + self.prepare + self.run
    }
}

impl Prediction {
    /// What takes most of the total.
    pub fn bound(&self) -> Bound {
        self.causes.iter().max_by(|a, b| a.1.total_cmp(b.1)).map_or(Bound::Startup, |(&cause, _)| cause)
    }

    /// The cause on which it spends most beyond what `other` does, and how much more.
    pub fn excess_over(&self, other: &Prediction) -> (Bound, f64) {
        let excess =
            |(&cause, seconds): (&Bound, &f64)| (cause, seconds - other.causes.get(&cause).unwrap_or(&0.0));
        self.causes.iter().map(excess).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((Bound::Startup, 0.0))
    }
}

impl Bound {
    /// The relative error that the model stays within on such time, nine times out of ten.
    pub(crate) fn allowance(self) -> f64 {
        match self {
            Bound::Memory | Bound::Arithmetic => 0.22,
            Bound::Startup => 0.2,
            Bound::Launches | Bound::Transfers | Bound::Messages => 0.3,
            Bound::Compiling => 0.5,
        }
    }
}

impl Cost for Prediction {
    fn cost(&self) -> f64 {
        self.phases.total() + self.shortfall.map_or(0.0, |lack| UNFIT * lack.needed / lack.available)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Bound::Memory => "memory",
            Bound::Arithmetic => "arithmetic",
            Bound::Launches => "launches",
            Bound::Transfers => "transfers",
            Bound::Messages => "messages",
            Bound::Startup => "start-up",
            Bound::Compiling => "compiling",
        })
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = if self.unit == UnitKind::Cpu { "node" } else { "device" };
        let (needed, available) = (self.needed / 1e9, self.available / 1e9);
        write!(f, "does not fit: needs {needed:.1} GB, and the {owner} allows {available:.1}")
    }
}
