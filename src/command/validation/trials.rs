//! The first errors of a machine's predictions, for its profile: programs are predicted on each basis, and then run.

use std::time::Instant;

use spp_perfmodel::{Basis, Errors, Predictor, Profile};

use super::cases::{SCALES, magnitude, trip_times, usual_placements};
use super::programs::{ALL, Program};
use crate::command::execution::Order;
use crate::command::launching::{Job, launch};
use crate::command::sampling::Allowance;
use crate::{Error, Placement, Runner, machine};

/// What a run is to take, so that it is worth a pilot.
const RUN_SECONDS: f64 = 0.5;
/// The step through the list of programs. It has no factor in common with their number.
const STRIDE: usize = 11;

/// Tries as many as `seconds` allow, of each size, on threads and on each other kind of placement in turn.
pub fn first_errors(runner: &Runner, profile: &Profile, seconds: f64) -> Errors {
    let (started, placements, mut errors) = (Instant::now(), usual_placements(profile), Errors::default());
    for k in (0..ALL.len()).take_while(|_| started.elapsed().as_secs_f64() < seconds) {
        let (program, scale) = (ALL[k * STRIDE % ALL.len()], SCALES[k % SCALES.len()] * magnitude(profile));
        // A trial that fails leaves the built-in errors in its place.
        _ = try_out(runner, profile, (program, scale), &placements[k % placements.len()], &mut errors);
    }
    errors
}

fn try_out(
    runner: &Runner,
    profile: &Profile,
    (program, scale): (Program, u64),
    placement: &Placement,
    errors: &mut Errors,
) -> Result<(), Error> {
    let each_trip = trip_times(program, scale, std::slice::from_ref(placement), profile)?[0];
    let script = program.script(scale, (RUN_SECONDS / each_trip).ceil() as u64)?;
    let plan = script.plan()?;
    let mut predictor = machine::predictor(runner, &plan, &[], profile);
    let decided = predictor.decide(placement.clone()).map_err(Error::machine)?;
    let (placement, modelled) = (decided.placement, decided.price);
    let observe = |sampling| {
        let order = Order { sampling, ..Order::new(placement.clone(), 1) };
        Ok::<_, Error>(launch(runner, &Job::of(&script, order))?.observation(&placement, 0.0))
    };
    let allowance = Allowance { seconds: None, loading: 0.0, is_shown: true, patience: 0.0 };
    let pilot =
        allowance.sampling(&plan, &modelled, true).map(|sampling| observe(Some(sampling))).transpose()?;
    let [mut first, second] = [observe(None)?, observe(None)?];
    // The pilot has done the compiling.
    pilot.iter().for_each(|pilot| first.phases.startup = pilot.phases.startup);
    errors.add(&predictor.errors(&modelled, &first));
    for (observation, basis) in
        pilot.map(|pilot| (pilot, Basis::Sampled)).into_iter().chain([(first, Basis::Remembered)])
    {
        let mut predictor = Predictor::new(&plan, &[], profile);
        predictor.learn(&observation, basis);
        let predicted = predictor.predict(&placement, None).map_err(Error::machine)?;
        errors.add(&predictor.errors(&predicted, &second));
    }
    Ok(())
}
