//! What the model says about one plan on one placement. Every time is in seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use scl_lang::tree::UnitKind;
use serde::{Deserialize, Serialize};
use spp_placement::Plan;
use spp_placement::ledger::{Activity, Entry, Ledger};
use spp_placement::plan::{LoopId, StepId};
use spp_placement::search::Cost;

use crate::{Errors, Kind, TripBasis};

/// Added to the cost of what does not fit in memory, so that it ranks last.
const UNFIT: f64 = 1e12;

#[derive(Clone, Debug)]
pub struct Prediction {
    pub phases: Phases,
    /// It holds the total nine times out of ten.
    pub interval: Range<f64>,
    /// The same for the `run` phase.
    pub run_interval: Range<f64>,
    /// The total, by what it is spent on.
    pub causes: BTreeMap<Bound, f64>,
    /// The `run` phase, by step.
    pub steps: BTreeMap<StepId, StepPrice>,
    /// The same in the order of the run.
    pub legs: Vec<Leg>,
    /// The same by what it rests on.
    pub kinds: BTreeMap<Kind, f64>,
    /// The trips taken for each loop of the walker.
    pub loops: BTreeMap<LoopId, (i64, TripBasis)>,
    /// The memory that is too small, if one is.
    pub shortfall: Option<Shortfall>,
    pub footprint: Footprint,
    /// Of the `run` phase.
    pub ledger: Ledger,
    /// What could not be counted and what was taken in its place, as sentences. Some are about the time of one step.
    pub(crate) assumptions: Vec<(Option<StepId>, String)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StepPrice {
    /// Of its kernels with their launches, and of its messages and transfers.
    pub seconds: [f64; 2],
    /// The part of those that goes on the first touch of the host's memory.
    pub fresh: f64,
    pub basis: Basis,
    /// Whether the model had to guess some of its work.
    pub is_uncounted: bool,
}

/// Where the time of a step comes from, from the freshest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Sampled,
    Remembered,
    #[default]
    Modelled,
}

/// Calls of one step that follow each other, with all that they walk inside.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Leg {
    pub step: StepId,
    pub calls: f64,
    pub seconds: f64,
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
    Disk,
    Startup,
    Compiling,
}

/// What a run takes of a machine. All but `nodes` is of one node, and `threads` of one rank.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub nodes: usize,
    pub local_ranks: usize,
    pub threads: usize,
    pub gpus: usize,
    pub node_bytes: f64,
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

impl StepPrice {
    pub fn total(&self) -> f64 {
        self.seconds[0] + self.seconds[1]
    }
}

impl Prediction {
    pub fn assumptions(&self) -> Vec<&str> {
        let mut said = BTreeSet::new();
        self.assumptions
            .iter()
            .map(|(_, sentence)| sentence.as_str())
            .filter(|own| said.insert(*own))
            .collect()
    }

    /// The loops whose own scalars do not tell their trips, with the trips that were taken, if those are several.
    pub fn open_trips(&self) -> impl Iterator<Item = (LoopId, i64)> {
        let open = self.loops.iter().filter(|(_, (trips, basis))| *trips > 1 && *basis != TripBasis::Counted);
        open.map(|(&id, &(trips, _))| (id, trips))
    }

    /// The seconds of the steps of a loop.
    pub fn within(&self, plan: &Plan, id: LoopId) -> f64 {
        self.steps.range(plan.loops[id.0].1.clone()).map(|(_, step)| step.total()).sum()
    }

    /// The seconds of one trip of the loop that takes most of the `run` phase, if its trips are a guess.
    pub fn per_trip(&self, plan: &Plan) -> Option<f64> {
        let guessed = self.loops.iter().filter(|(_, (_, basis))| *basis == TripBasis::Assumed);
        let mut each = guessed.map(|(&id, &(trips, _))| (self.within(plan, id), trips.max(1) as f64));
        each.find(|&(seconds, _)| seconds > self.phases.run / 2.0).map(|(seconds, trips)| seconds / trips)
    }

    /// The fraction of the `run` phase that rests on one of `kinds`.
    pub fn share(&self, kinds: &[Kind]) -> f64 {
        kinds.iter().filter_map(|kind| self.kinds.get(kind)).sum::<f64>()
            / self.phases.run.max(f64::MIN_POSITIVE)
    }

    /// What one call of a step's kernel reads and writes.
    pub(crate) fn bytes_of(&self, step: StepId) -> f64 {
        let of_unit = |unit| self.ledger.entries.get(&Entry { step, activity: Activity::Kernel, unit });
        let tallies = [UnitKind::Cpu, UnitKind::OpenCl].into_iter().filter_map(of_unit);
        tallies.map(|tally| tally.bytes as f64 / tally.calls.max(1) as f64).sum()
    }

    /// Has the causes add up to its phases again, which were those `before`.
    pub(crate) fn rescale_causes(&mut self, before: Phases) {
        let work = |phases: Phases| phases.prepare + phases.run;
        for (cause, seconds) in &mut self.causes {
            let (now, then) = if *cause >= Bound::Startup {
                (self.phases.startup, before.startup)
            } else {
                (work(self.phases), work(before))
            };
            *seconds *= now / then.max(f64::MIN_POSITIVE);
        }
    }

    /// The errors of steps add up, and those of trips come on top as if they were independent of them.
    pub(crate) fn with_intervals(self, errors: &Errors) -> Prediction {
        let Phases { startup, prepare, run } = self.phases;
        let [of_steps, of_trips] = [false, true].map(|of_trips| {
            let kinds = self.kinds.iter().filter(|(kind, _)| (**kind >= Kind::ExtrapolatedTrips) == of_trips);
            kinds.map(|(&kind, seconds)| seconds * errors.bound(kind)).sum::<f64>()
                / run.max(f64::MIN_POSITIVE)
        });
        let phases = [
            (startup, errors.bound(Kind::Startup)),
            (prepare, errors.bound(Kind::Prepare)),
            (run, of_steps.hypot(of_trips)),
        ];
        let interval = |phases: &[(f64, f64)]| {
            let [low, high] = [-1.0, 1.0]
                .map(|sign| phases.iter().map(|(seconds, bound)| seconds * (sign * bound).exp()).sum());
            low..high
        };
        Prediction { interval: interval(&phases), run_interval: interval(&phases[2..]), ..self }
    }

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
            Bound::Disk => "disk",
            Bound::Startup => "start-up",
            Bound::Compiling => "compiling",
        })
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Basis::Sampled => "sampled",
            Basis::Remembered => "remembered",
            Basis::Modelled => "modelled",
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
