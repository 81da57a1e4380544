//! Prices a plan: the walker that would drive an executor drives a pricer, on summaries of the columns.
//!
//! The pricer follows one rank, from the middle of the team, and takes the others to be like it.

mod account;
mod compiling;
mod correcting;
mod demand;
mod farms;
mod flow;
mod kernel;
mod loops;
mod moves;
mod paging;
mod passes;
mod pipes;
mod pricer;
mod renumbering;
mod residency;
mod sensitivity;
mod shares;
mod steps;
mod tasks;
mod units;

use std::collections::BTreeMap;

use scl_lang::data::Data;
use spp_placement::choices::{self, Choices};
use spp_placement::course::Course;
use spp_placement::plan::StepId;
use spp_placement::search::{self, Candidate, Cost};
use spp_placement::team::{Team, Unit, whole_groups};
use spp_placement::tuning::Tuning;
use spp_placement::{Placement, Plan, UnitChoice, UnitName};

pub use compiling::Uncompiled;
pub(crate) use kernel::Demand;
pub use sensitivity::{Flip, Sensitivity};

use crate::evidence::Evidence;
use crate::sample::{Sampled, Sampler, Summary};
use crate::teamwork::Teamwork;
use crate::{Prediction, Profile};
use pricer::Pricer;
use units::Units;

/// The walker's own rules hold unless a [`Tuning`] is predicted to gain this fraction, which is beyond the model's uncertainty.
const TUNING_MARGIN: f64 = 0.08;

/// Predicts one plan on one set of inputs and one machine. Its samples of the data serve every placement.
pub struct Predictor<'p> {
    plan: &'p Plan,
    profile: &'p Profile,
    loaded: Vec<Sampled<'p>>,
    sampler: Sampler<'p>,
    uncompiled: Uncompiled,
    evidence: Evidence,
}

/// The placement names a unit that the profile lacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the profile has no OpenCL device {0}")]
    Device(usize),
    #[error("the profile has no ranks")]
    Ranks,
}

impl<'p> Predictor<'p> {
    /// `loaded` are the loaded inputs, in the order of their declarations.
    pub fn new(plan: &'p Plan, loaded: &[Data], profile: &'p Profile) -> Self {
        let loaded = loaded.iter().flat_map(|data| &data.leaves).map(Summary::of_leaf).collect();
        let (uncompiled, mut evidence) = (Uncompiled::default(), Evidence::default());
        evidence.errors = profile.errors.clone();
        Predictor { plan, profile, loaded, sampler: Sampler::new(plan), uncompiled, evidence }
    }

    /// Adds the compiling of these steps to the start-up. Otherwise all are taken to be compiled.
    pub fn compiling(&mut self, uncompiled: Uncompiled) -> &mut Self {
        self.uncompiled = uncompiled;
        self
    }

    /// The best placement of each strategy that the machine allows, best first.
    pub fn candidates(&mut self) -> Vec<Candidate<Prediction>> {
        let found = search::search(&self.profile.machine(), |placement| self.found(placement));
        self.all_tuned(found)
    }

    /// The same where the number of ranks is fixed, by the strategies for a rank's own share of a node.
    pub fn candidates_on(&mut self, ranks: usize) -> Vec<Candidate<Prediction>> {
        let share = self.profile.machine().share_of_rank(ranks);
        let found = search::search(&share, |own| self.found(Placement { ranks, ..own }));
        self.all_tuned(found)
    }

    /// Gives `placement` the fastest alternative of each `choose`, and the fastest [`Tuning`].
    pub fn decide(&mut self, placement: Placement) -> Result<Candidate<Prediction>, Unavailable> {
        let chosen = self.choose(placement)?;
        Ok(self.tuned(chosen))
    }

    /// `course` is that of a real run, in place of what earlier ones and pilots have shown.
    pub fn predict(
        &mut self,
        placement: &Placement,
        course: Option<&Course>,
    ) -> Result<Prediction, Unavailable> {
        let course = course.unwrap_or(&self.evidence.course).clone();
        let (busy_cores, pricer) = (self.evidence.busy_cores, self.walk(placement, &course)?);
        let (slowdown, price) = (pricer.units.slowdown(busy_cores), pricer.prediction());
        Ok(self.corrected(price, placement, slowdown))
    }

    /// How the task forms fare on a placement.
    pub fn teamwork(&mut self, placement: &Placement) -> Result<Teamwork, Unavailable> {
        Ok(self.walk(placement, &Course::default())?.teamwork)
    }

    /// The `choose` forms are settled in turn, from the first.
    fn choose(&mut self, placement: Placement) -> Result<Candidate<Prediction>, Unavailable> {
        let mut best = Candidate { price: self.predict(&placement, None)?, placement };
        for choice in choices::of(self.plan) {
            for alternative in 1..choice.alternatives {
                self.try_out(&mut best, 0.0, |choices| choices.set(choice, alternative));
            }
        }
        Ok(best)
    }

    fn tuned(&mut self, mut best: Candidate<Prediction>) -> Candidate<Prediction> {
        for adjust in Tuning::adjustments(self.plan, best.placement.ranks) {
            self.try_out(&mut best, TUNING_MARGIN, |choices| adjust(&mut choices.tuning));
        }
        best
    }

    fn all_tuned(&mut self, found: Vec<Candidate<Prediction>>) -> Vec<Candidate<Prediction>> {
        let mut found: Vec<_> = found.into_iter().map(|candidate| self.tuned(candidate)).collect();
        search::rank(&mut found);
        found
    }

    /// Makes a `change` to `best` if that saves more than the fraction `margin` of its `run` phase.
    fn try_out(&mut self, best: &mut Candidate<Prediction>, margin: f64, change: impl FnOnce(&mut Choices)) {
        let mut placement = best.placement.clone();
        change(&mut placement.choices);
        let bar = best.price.cost() - margin * best.price.phases.run;
        if let Some(price) = self.predict(&placement, None).ok().filter(|price| price.cost() < bar) {
            *best = Candidate { placement, price };
        }
    }

    fn found(&mut self, placement: Placement) -> Candidate<Prediction> {
        self.choose(placement).expect("bug in spp: the search tried a unit that the machine lacks")
    }

    fn walk<'a>(
        &'a mut self,
        placement: &Placement,
        course: &'a Course,
    ) -> Result<Pricer<'a, 'p>, Unavailable> {
        let profile = self.profile;
        if placement.ranks > 1 && profile.ranks.is_none() {
            return Err(Unavailable::Ranks);
        }
        let is_dealt = placement.units.iter().any(|choice| choice.unit == UnitName::OpenCl { index: None });
        let twins = if is_dealt { profile.machine().twins } else { 1 };
        let room = |choice: &UnitChoice| match choice.unit {
            UnitName::Cpu { threads } => threads.map_or(twins, |threads| profile.cpu.cores / threads.max(1)),
            UnitName::OpenCl { .. } => twins,
        };
        let room = placement
            .units
            .iter()
            .map(room)
            .min()
            .filter(|_| profile.ranks.as_ref().is_some_and(|ranks| ranks.fills_nodes));
        let local_ranks =
            placement.ranks.div_ceil(profile.machine().nodes).max(placement.ranks.min(room.unwrap_or(1)));
        let (cores, mut team) = (profile.cpu.cores, Team::new(placement, profile.cpu.cores / local_ranks));
        team.nodes = whole_groups(&(0..placement.ranks), local_ranks);
        if team.is_pinned(local_ranks, cores) {
            team.sockets =
                whole_groups(&(0..team.threads()), cores.div_ceil(profile.cpu.sockets.unwrap_or(1)));
        }
        let devices = team.units.iter().filter_map(|member| match member.unit {
            Unit::OpenCl { index } => Some(profile.devices.get(index).ok_or(Unavailable::Device(index))),
            Unit::Cpu { .. } => None,
        });
        let (devices, nodes) = (devices.collect::<Result<_, _>>()?, placement.ranks.div_ceil(local_ranks));
        let units = Units { profile, devices, team, local_ranks, nodes, twins };
        let mut pricer = Pricer::new(self.plan, units, &mut self.sampler, course);
        pricer.walk(&self.loaded, &self.uncompiled);
        Ok(pricer)
    }
}

/// What each kernel of the `run` phase demands on its last trip, and of how many threads. That depends on the units
/// of `profile`, but not on their speed.
pub(crate) fn demands(
    plan: &Plan,
    profile: &Profile,
    placement: &Placement,
) -> BTreeMap<StepId, (Demand, usize)> {
    Predictor::new(plan, &[], profile)
        .walk(placement, &Course::default())
        .map(|pricer| pricer.demands)
        .unwrap_or_default()
}
