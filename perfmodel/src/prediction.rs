//! What the model says about one plan on one placement. Every time is in seconds.

use std::fmt;
use std::ops::Range;

use scl_lang::tree::UnitKind;
use spp_placement::ledger::Ledger;
use spp_placement::search::Cost;

/// Added to the cost of what does not fit in memory, so that it ranks last.
const UNFIT: f64 = 1e12;

#[derive(Clone, Debug)]
pub struct Prediction {
    pub phases: Phases,
    /// Around the total, if the loops make the trips that were assumed.
    pub interval: Range<f64>,
    pub bound: Bound,
    /// The memory that is too small, if one is.
    pub shortfall: Option<Shortfall>,
    /// Of the `run` phase.
    pub ledger: Ledger,
    /// What could not be counted and what was taken in its place, as sentences.
    pub assumptions: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Phases {
    pub startup: f64,
    pub prepare: f64,
    pub run: f64,
}

/// What takes most of the total time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Memory,
    Arithmetic,
    Launches,
    Transfers,
    Messages,
    Startup,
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
