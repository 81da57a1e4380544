//! What the runs on one machine have left for later predictions. It keeps the latest, and so stays small.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use spp_placement::Plan;

use super::{Errors, Evidence, Factor, Observation, signature};
use crate::{Basis, Prediction, Profile};

const MOST_RUNS: usize = 48;
const MOST_KERNELS: usize = 512;
/// Of one job on one placement, and of one kernel there.
const MOST_ALIKE: usize = 5;
/// In the ledgers of all runs together.
const MOST_ENTRIES: usize = 8192;
/// The time of a step that took less tells more of the noise than of its kernel.
const LEAST_SECONDS: f64 = 0.005;
/// A kernel that was timed on this many times more or fewer bytes tells nothing.
const FARTHEST: f64 = 64.0;

/// The latest of each list come last.
#[derive(Debug, Serialize, Deserialize)]
pub struct Store {
    /// Always [`Store::FORMAT`].
    pub format: u32,
    /// Each with a hash of its job: the program and its inputs.
    runs: Vec<(u64, Observation)>,
    kernels: Vec<Kernel>,
    pub errors: Errors,
}

#[derive(Debug, Serialize, Deserialize)]
struct Kernel {
    signature: u64,
    /// A hash of the profile to whose price the factor applies.
    profile: u64,
    factor: Factor,
}

impl Default for Store {
    fn default() -> Store {
        Store { format: Store::FORMAT, runs: Vec::new(), kernels: Vec::new(), errors: Errors::default() }
    }
}

impl Store {
    pub const FORMAT: u32 = 1;

    pub fn add_run(&mut self, job: u64, run: &Observation) {
        let is_alike = |(own, other): &(u64, Observation)| *own == job && other.placement == run.placement;
        push(&mut self.runs, (job, run.clone()), MOST_RUNS, is_alike);
        while self.runs.iter().map(|(_, run)| run.ledger.entries.len()).sum::<usize>() > MOST_ENTRIES {
            self.runs.remove(0);
        }
    }

    /// `modelled` is the model's own price of the run's course.
    pub(crate) fn add_kernels(
        &mut self,
        plan: &Plan,
        profile: &Profile,
        run: &Observation,
        modelled: &Prediction,
    ) {
        let (profile, place) = (digest(profile), run.placement.to_string());
        for (step, by) in run.factors(modelled) {
            if by[0] * modelled.steps[&step].total() >= LEAST_SECONDS {
                let (signature, bytes) =
                    (signature(plan, &plan.steps[step.0]), Some(modelled.bytes_of(step)));
                let is_alike = |other: &Kernel| (other.signature, &other.factor.place) == (signature, &place);
                let factor = Factor { place: place.clone(), by, bytes, basis: Basis::Remembered };
                push(&mut self.kernels, Kernel { signature, profile, factor }, MOST_KERNELS, is_alike);
            }
        }
    }

    pub(crate) fn runs_of(&self, job: u64) -> impl Iterator<Item = &Observation> {
        self.runs.iter().filter(move |(own, _)| *own == job).map(|(_, run)| run)
    }

    /// Adds the factors of the kernels of `plan`, and the errors.
    pub(crate) fn recall(&self, plan: &Plan, profile: &Profile, evidence: &mut Evidence) {
        evidence.errors.add(&self.errors);
        let profile = digest(profile);
        for step in plan.steps.iter().filter(|_| !self.kernels.is_empty()) {
            let key = (signature(plan, step), profile);
            for kernel in self.kernels.iter().filter(|kernel| (kernel.signature, kernel.profile) == key) {
                evidence.factors.entry(step.id).or_default().push(kernel.factor.clone());
            }
        }
    }
}

impl Factor {
    pub(super) fn reaches(&self, bytes: f64) -> bool {
        self.bytes.is_none_or(|own| (1.0 / FARTHEST..FARTHEST).contains(&((own + 1.0) / (bytes + 1.0))))
    }
}

fn digest(profile: &Profile) -> u64 {
    FxBuildHasher.hash_one(format!("{:?}", (&profile.cpu.rates, &profile.cpu.shared, &profile.devices)))
}

fn push<T>(list: &mut Vec<T>, latest: T, most: usize, is_alike: impl Fn(&T) -> bool) {
    let alike: Vec<usize> = (0..list.len()).filter(|&k| is_alike(&list[k])).collect();
    if alike.len() >= MOST_ALIKE {
        list.remove(alike[0]);
    }
    list.push(latest);
    list.drain(..list.len().saturating_sub(most));
}

#[cfg(test)]
mod tests {
    use scl_lang::tree::UnitKind;
    use spp_placement::ledger::{Activity, Entry, Ledger};
    use spp_placement::plan::StepId;

    use super::*;

    #[test]
    fn runs_of_very_many_steps_are_kept_in_place_of_the_oldest() {
        let entry = |step| Entry { step: StepId(step), activity: Activity::Kernel, unit: UnitKind::Cpu };
        let entries = (0..MOST_ENTRIES / 2).map(|step| (entry(step), Default::default())).collect();
        let (placement, (phases, course)) = ("cpu:1".parse().unwrap(), Default::default());
        let run = Observation {
            placement,
            phases,
            ledger: Ledger { entries, ..Ledger::default() },
            course,
            is_whole: true,
            busy_cores: 0.0,
        };
        let mut store = Store::default();
        (0..3).for_each(|job| store.add_run(job, &run));
        assert_eq!([0, 1, 2].map(|job| store.runs_of(job).count()), [0, 1, 1]);
    }
}
