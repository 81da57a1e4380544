//! Prices a plan: the walker that would drive an executor drives a pricer, on summaries of the columns.
//!
//! The pricer follows one rank, from the middle of the team, and takes the others to be like it.

mod account;
mod farms;
mod flow;
mod moves;
mod passes;
mod pipes;
mod pricer;
mod residency;
mod steps;
mod tasks;
mod units;

use std::collections::BTreeMap;

use scl_lang::data::Data;
use spp_placement::ledger::TripCounts;
use spp_placement::plan::StepId;
use spp_placement::search::{self, Candidate};
use spp_placement::team::{Team, Unit};
use spp_placement::{Placement, Plan};

use crate::operations::PerClass;
use crate::sample::{Sampled, Sampler, Summary};
use crate::teamwork::Teamwork;
use crate::{Prediction, Profile};
use pricer::Pricer;
use units::Units;

/// Predicts one plan on one set of inputs and one machine. Its samples of the data serve every placement.
pub struct Predictor<'p> {
    plan: &'p Plan,
    profile: &'p Profile,
    loaded: Vec<Sampled<'p>>,
    sampler: Sampler<'p>,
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
        Predictor { plan, profile, loaded, sampler: Sampler::new(plan) }
    }

    /// The best placement of each strategy that the machine allows, fastest first.
    pub fn candidates(&mut self) -> Vec<Candidate<Prediction>> {
        search::search(&self.profile.machine(), |placement| {
            self.predict(placement, None).expect("bug in spp: the search tried a unit that the machine lacks")
        })
    }

    /// `trips` are those of a real run, for the loops whose trips cannot be counted beforehand.
    pub fn predict(
        &mut self,
        placement: &Placement,
        trips: Option<&TripCounts>,
    ) -> Result<Prediction, Unavailable> {
        Ok(self.walk(placement, trips)?.prediction())
    }

    /// How the task forms fare on a placement.
    pub fn teamwork(&mut self, placement: &Placement) -> Result<Teamwork, Unavailable> {
        Ok(self.walk(placement, None)?.teamwork)
    }

    fn walk<'a>(
        &'a mut self,
        placement: &Placement,
        trips: Option<&'a TripCounts>,
    ) -> Result<Pricer<'a, 'p>, Unavailable> {
        let profile = self.profile;
        if placement.ranks > 1 && profile.ranks.is_none() {
            return Err(Unavailable::Ranks);
        }
        let local_ranks = placement.ranks.div_ceil(profile.machine().nodes);
        let team = Team::new(placement, profile.cpu.cores / local_ranks);
        let devices = team.units.iter().filter_map(|member| match member.unit {
            Unit::OpenCl { index } => Some(profile.devices.get(index).ok_or(Unavailable::Device(index))),
            Unit::Cpu { .. } => None,
        });
        let units = Units { profile, devices: devices.collect::<Result<_, _>>()?, team, local_ranks };
        let mut pricer = Pricer::new(self.plan, units, &mut self.sampler, trips);
        pricer.walk(&self.loaded);
        Ok(pricer)
    }
}

/// The operations that each kernel of the `run` phase makes. They do not depend on a machine's speed.
pub(crate) fn operations(plan: &Plan, placement: &Placement) -> BTreeMap<StepId, PerClass> {
    let profile = Profile::example();
    let stand_in = if placement.uses_opencl() { "opencl" } else { "cpu:1" };
    let stand_in = stand_in.parse().expect("bug in spp: a placement does not parse");
    let mut predictor = Predictor::new(plan, &[], &profile);
    predictor.walk(&stand_in, None).map(|pricer| pricer.account.operations).unwrap_or_default()
}
