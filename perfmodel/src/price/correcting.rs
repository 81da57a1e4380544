//! Puts the evidence of timings on top of the model's price, and gives the result its intervals.

use std::collections::BTreeMap;

use spp_placement::Placement;
use spp_placement::ledger::Activity;

use super::{Predictor, Unavailable};
use crate::evidence::{Kind, Observation, Store, Work};
use crate::profile::Origin;
use crate::{Basis, Prediction, TripBasis};

/// A shorter time says too little about the error of a prediction.
const LEAST_SECONDS: f64 = 0.05;
/// An error is recorded for the kind on which this fraction of a time rests.
const MOSTLY: f64 = 0.7;

impl Predictor<'_> {
    /// Takes in what `store` holds of this job, of its kernels, and of earlier errors.
    pub fn recall(&mut self, store: &Store, job: u64) {
        store.recall(self.plan, self.profile, &mut self.evidence);
        store.runs_of(job).for_each(|run| self.learn(run, Basis::Remembered));
    }

    pub fn learn(&mut self, observation: &Observation, basis: Basis) {
        if let Ok(modelled) = self.modelled(observation) {
            self.evidence.learn(observation, &modelled, basis);
        }
    }

    /// Other processes keep so many cores busy.
    pub fn beside(&mut self, busy_cores: f64) {
        self.evidence.busy_cores = busy_cores;
    }

    /// Adds the factors of a run's kernels to `store`.
    pub fn remember(&mut self, store: &mut Store, run: &Observation) {
        if let Ok(modelled) = self.modelled(run) {
            store.add_kernels(self.plan, self.profile, run, &modelled);
        }
    }

    /// The errors of what was `predicted` for a run. That of its trips is told apart from that of its steps.
    pub fn errors(&mut self, predicted: &Prediction, run: &Observation) -> crate::Errors {
        let mut errors = crate::Errors::default();
        let Ok(repriced) = self.predict(&run.placement, Some(&run.course)) else { return errors };
        let main = |price: &Prediction, of_trips: bool| {
            let kinds =
                price.kinds.iter().filter(|(kind, _)| (**kind >= Kind::ExtrapolatedTrips) == of_trips);
            kinds
                .into_iter()
                .find(|(_, seconds)| **seconds > MOSTLY * price.phases.run)
                .map(|(&kind, _)| kind)
        };
        let is_long = run.phases.run >= LEAST_SECONDS;
        let pairs = [
            (
                Some(Kind::Startup).filter(|_| self.evidence.busy_cores == 0.0),
                predicted.phases.startup,
                run.phases.startup,
            ),
            (
                Some(Kind::Prepare).filter(|_| self.evidence.busy_cores == 0.0),
                predicted.phases.prepare,
                run.phases.prepare,
            ),
            (main(&repriced, false), repriced.phases.run, run.phases.run),
            (main(predicted, true).filter(|_| is_long), predicted.phases.run, repriced.phases.run),
        ];
        for (kind, said, took) in pairs.into_iter().filter(|(_, said, took)| said.max(*took) >= LEAST_SECONDS)
        {
            kind.inspect(|&kind| errors.record(kind, said, took));
        }
        errors
    }

    /// The model's own price of what was observed, under the same load.
    fn modelled(&mut self, observation: &Observation) -> Result<Prediction, Unavailable> {
        let pricer = self.walk(&observation.placement, &observation.course)?;
        let (slowdown, mut price) = (pricer.units.slowdown(observation.busy_cores), pricer.prediction());
        price
            .steps
            .values_mut()
            .for_each(|step| step.seconds = step.seconds.map(|seconds| slowdown * seconds));
        price.phases.prepare *= slowdown;
        Ok(price)
    }

    /// The present load makes everything take `slowdown` times as long.
    pub(super) fn corrected(
        &self,
        mut price: Prediction,
        placement: &Placement,
        slowdown: f64,
    ) -> Prediction {
        let (evidence, place) = (&self.evidence, placement.to_string());
        let (before, mut factors) = (price.phases, BTreeMap::new());
        let bytes: BTreeMap<_, _> = price.steps.keys().map(|&id| (id, price.bytes_of(id))).collect();
        let loads_arrays = self.loaded.iter().any(|leaf| leaf.column().is_some());
        for (&id, step) in &mut price.steps {
            let work = Work { bytes: bytes[&id], is_peculiar: step.is_uncounted || loads_arrays };
            let correction = evidence.of_step(self.plan, id, &place, work);
            let (mut by, modelled) = ([1.0; 2], step.total());
            correction.iter().for_each(|own| (by, step.basis) = (own.by, own.basis));
            let by = by.map(|by| by * slowdown);
            step.seconds = [0, 1].map(|k| by[k] * step.seconds[k]);
            price.phases.run += step.total() - modelled;
            factors.insert(id, (by, step.total() / modelled.max(f64::MIN_POSITIVE)));
            let kind = match step.basis {
                _ if slowdown > 1.0 => Kind::Busy,
                Basis::Modelled if step.is_uncounted => Kind::Uncounted,
                Basis::Modelled if self.profile.origin == Origin::Measured => Kind::Modelled,
                Basis::Modelled => Kind::WhatIf,
                _ if correction.is_some_and(|own| own.is_scaled) => Kind::Scaled,
                Basis::Sampled => Kind::Sampled,
                Basis::Remembered => Kind::Remembered,
            };
            let around = price.loops.iter().filter(|(own, _)| self.plan.loops[own.0].1.contains(&id));
            let of_trips = around.map(|(_, (_, basis))| *basis).filter_map(|basis| match basis {
                TripBasis::Extrapolated => Some(Kind::ExtrapolatedTrips),
                TripBasis::Assumed => Some(Kind::GuessedTrips),
                _ => None,
            });
            for kind in of_trips.max().into_iter().chain([kind]) {
                *price.kinds.entry(kind).or_default() += step.total();
            }
        }
        for (entry, tally) in &mut price.ledger.entries {
            let of_moves = usize::from(entry.activity != Activity::Kernel);
            tally.seconds *= factors.get(&entry.step).map_or(1.0, |(by, _)| by[of_moves]);
        }
        for leg in &mut price.legs {
            leg.seconds *= factors.get(&leg.step).map_or(1.0, |(_, whole)| *whole);
        }
        price.phases.prepare *= slowdown * evidence.of_preparing(&place).map_or(1.0, |own| own.by[0]);
        price.phases.startup *= slowdown;
        price.rescale_causes(before);
        // What was guessed of a step no longer matters once it has been timed.
        let is_timed = |id| price.steps.get(&id).is_some_and(|step| step.basis != Basis::Modelled);
        let open = price.assumptions.iter().filter(|(step, _)| !step.is_some_and(is_timed));
        price.assumptions = open.cloned().collect();
        price.with_intervals(&evidence.errors)
    }
}
