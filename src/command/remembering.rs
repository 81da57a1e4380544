//! Leaves the times of a command's runs, and the errors of their predictions, in this machine's store.

use scl_lang::data::Data;
use spp_perfmodel::{Observation, Prediction, Predictor};

use super::ranking::{Contender, Model, Ranking};
use crate::machine::{self, timings};
use crate::{Plan, Runner};

/// A shorter run is not remembered.
const LEAST_SECONDS: f64 = 0.001;
/// One that was not predicted is priced afterwards, for the sake of its kernels, if it took this long.
const WORTH_PRICING: f64 = 0.5;

pub fn remember(runner: &Runner, (plan, loaded): (&Plan, &[Data]), ranking: &mut Ranking) {
    let seconds = |own: &Contender| own.execution.as_ref().map_or(0.0, |execution| execution.phases.run);
    let is_priced_now =
        ranking.model.is_none() && ranking.contenders.iter().any(|own| seconds(own) > WORTH_PRICING);
    let looks = is_priced_now && runner.launched_ranks().is_none();
    let busy_cores = if looks { machine::load::busy_cores(WORTH_PRICING) } else { ranking.busy_cores };
    let runs = ranking.contenders.iter().filter(|own| seconds(own) >= LEAST_SECONDS);
    let runs: Vec<(Observation, Option<&Prediction>)> = runs
        .filter_map(|own| {
            Some((own.execution.as_ref()?.observation(&own.placement, busy_cores), own.prediction.as_ref()))
        })
        .collect();
    if runs.is_empty() {
        return;
    }
    let with_devices = runs.iter().any(|(run, _)| run.placement.uses_opencl());
    let profile = is_priced_now.then(|| machine::kept(runner.home().ok(), with_devices)).flatten();
    let job = timings::job(plan, loaded);
    timings::update(runner, |store| {
        for (run, predicted) in &runs {
            store.add_run(job, run);
            if let Some(Model { predictor, is_here: true, .. }) = &mut ranking.model {
                predicted.inspect(|predicted| store.errors.add(&predictor.errors(predicted, run)));
                predictor.remember(store, run);
            }
            profile.iter().for_each(|profile| Predictor::new(plan, loaded, profile).remember(store, run));
        }
    });
}
