//! What timings say beside the model. A timed run, or a pilot, gives each of its steps a *factor*: its measured time over
//! its modelled one. The model then carries that to other sizes and placements.

mod errors;
mod signature;
mod store;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spp_placement::course::Course;
use spp_placement::ledger::{Activity, Ledger};
use spp_placement::plan::StepId;
use spp_placement::{Placement, Plan};

pub use errors::{Errors, Kind};
pub use signature::signature;
pub use store::Store;

use crate::calibrate::typical;
use crate::{Basis, Phases, Prediction};

/// A run, or a pilot's estimate of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub placement: Placement,
    pub phases: Phases,
    pub ledger: Ledger,
    pub course: Course,
    /// Otherwise the ledger has only the first steps, and `phases.run` is theirs.
    pub is_whole: bool,
    /// The cores that other processes kept busy.
    pub busy_cores: f64,
}

/// All that a prediction rests on beside the profile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    pub course: Course,
    factors: BTreeMap<StepId, Vec<Factor>>,
    /// The same for the `prepare` phase.
    preparing: Vec<Factor>,
    pub errors: Errors,
    /// The cores that other processes keep busy.
    pub busy_cores: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Factor {
    place: String,
    /// For its kernels, and for its messages and transfers.
    by: [f64; 2],
    /// Of one call, if it was timed in another job.
    bytes: Option<f64>,
    basis: Basis,
}

/// That of one call of a step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    pub bytes: f64,
    /// Whether it hangs on data that another job did not have.
    pub is_peculiar: bool,
}

/// What becomes of a modelled time.
pub(crate) struct Correction {
    pub by: [f64; 2],
    pub basis: Basis,
    /// Whether the model has carried it from another size or placement.
    pub is_scaled: bool,
}

impl Observation {
    /// Those of the steps that it has, given the model's price of the same course. They add up to its `run` phase.
    pub(crate) fn factors(&self, modelled: &Prediction) -> BTreeMap<StepId, [f64; 2]> {
        let mut measured: BTreeMap<StepId, [f64; 2]> = BTreeMap::new();
        for (entry, tally) in &self.ledger.entries {
            let [kernels, moves] = measured.entry(entry.step).or_default();
            match entry.activity {
                // Units work side by side.
                Activity::Kernel => *kernels = kernels.max(tally.seconds),
                _ => *moves += tally.seconds,
            }
        }
        for entry in modelled.ledger.entries.keys().filter(|_| self.is_whole) {
            measured.entry(entry.step).or_default();
        }
        measured.retain(|step, _| modelled.steps.get(step).is_some_and(|price| price.total() > 0.0));
        let untimed = modelled.steps.iter().filter(|(step, _)| !measured.contains_key(step));
        let untimed: f64 = untimed.map(|(_, price)| price.total()).sum();
        let timed: f64 = measured.values().flatten().sum();
        let scale = match self.is_whole && timed > 0.0 {
            true => (self.phases.run - untimed).max(timed.min(self.phases.run) / 2.0) / timed,
            false => 1.0,
        };
        let factor = |(step, own): (StepId, [f64; 2])| {
            let price = &modelled.steps[&step];
            let by = match price.seconds.contains(&0.0) || own.contains(&0.0) {
                true => [(own[0] + own[1]) / price.total(); 2],
                false => [0, 1].map(|k| own[k] / price.seconds[k]),
            };
            (step, by.map(|by| scale * by))
        };
        measured.into_iter().map(factor).collect()
    }
}

impl Evidence {
    /// `modelled` is the model's own price of the course that was observed.
    pub fn learn(&mut self, observation: &Observation, modelled: &Prediction, basis: Basis) {
        let factor = |by| Factor { place: observation.placement.to_string(), by, bytes: None, basis };
        for (step, by) in observation.factors(modelled) {
            self.factors.entry(step).or_default().push(factor(by));
        }
        let by = observation.phases.prepare / modelled.phases.prepare;
        self.preparing.extend(by.is_normal().then(|| factor([by; 2])));
        // Real trips are not given up for extrapolated ones.
        if basis == Basis::Remembered || self.course.loops.is_empty() {
            self.course = observation.course.clone();
        }
    }

    /// A step that was never timed takes the factor of another way to run its line.
    pub fn of_step(&self, plan: &Plan, step: StepId, place: &str, work: Work) -> Option<Correction> {
        let own = self.factors.get(&step).and_then(|factors| nearest(factors.iter(), place, work));
        own.or_else(|| {
            let site = plan.steps[step.0].site();
            let alike = self.factors.iter().filter(|(other, _)| plan.steps[other.0].site() == site);
            nearest(
                alike.flat_map(|(_, factors)| factors).filter(|factor| factor.place != place),
                place,
                work,
            )
        })
    }

    pub fn of_preparing(&self, place: &str) -> Option<Correction> {
        nearest(self.preparing.iter(), place, Work::default())
    }
}

/// The median of those that were timed most like this. What has just been sampled goes before what is remembered.
///
/// Placements are to be compared, so none prefers another job's timing to one of this job. Where the work is peculiar, a factor says more
/// of its job than of its placement or size, so all placements take the same ones, from a wider range of sizes.
fn nearest<'f>(
    factors: impl Iterator<Item = &'f Factor> + Clone,
    place: &str,
    Work { bytes, is_peculiar }: Work,
) -> Option<Correction> {
    // A step that one placement has not run tells nothing of another.
    let factors =
        factors.filter(|factor| (factor.place == place || factor.by[0] > 0.0) && factor.reaches(bytes));
    let distance = |factor: &Factor| {
        let step = if is_peculiar { 6.0 } else { 1.0 };
        let doublings =
            factor.bytes.map(|own| (((own + 1.0) / (bytes + 1.0)).log2().abs() / step).round() as u32);
        let other_units = factor.place.contains("opencl") != place.contains("opencl");
        let is_elsewhere = factor.place != place || is_peculiar && doublings.is_some();
        (other_units, doublings.is_some(), is_elsewhere, doublings, factor.basis)
    };
    let least = factors.clone().map(distance).min()?;
    let (_, _, is_elsewhere, doublings, basis) = least;
    let near = factors.filter(|factor| distance(factor) == least);
    let [kernels, moves] = [0, 1].map(|k| typical(near.clone().map(|factor| factor.by[k])));
    let basis = if least.0 { Basis::Modelled } else { basis };
    Some(Correction {
        by: [kernels, if is_elsewhere { 1.0 } else { moves }],
        basis,
        is_scaled: is_elsewhere || doublings.is_some(),
    })
}
