//! The candidates of one command: ranked by their predictions, and joined with their runs into a saved result.

use std::time::Instant;

use crate::{Error, Placement, Plan, Runner, machine};
use scl_lang::data::Data;
use spp_perfmodel::{Prediction, Predictor, Profile};
use spp_placement::ledger::TripCounts;
use spp_placement::search::{self, Cost};
use spp_reports::{Candidate, Interval, Phases, SavedResult};

use super::arguments::Place;
use super::execution::Execution;
use super::reasons;
use super::steps::steps;

/// The first candidate is the chosen one. There is always one.
pub struct Ranking<'a> {
    plan: &'a Plan,
    predictor: Option<Predictor<'a>>,
    pub contenders: Vec<Contender>,
    /// The trip counts of a run, once the predictions have been changed to use them.
    repriced: Option<TripCounts>,
    /// What else there is to say about the choice, as sentences.
    remarks: Vec<String>,
}

pub struct Contender {
    /// As the user typed it, if they did.
    pub name: String,
    pub placement: Placement,
    pub prediction: Option<Prediction>,
    pub execution: Option<Execution>,
    /// Why it was not chosen.
    lost: Option<String>,
}

impl Contender {
    /// Under a launcher, a placement without ranks says what each of the launcher's ranks uses.
    pub fn given(runner: &Runner, place: &Place) -> Result<Contender, Error> {
        let Some(placement) = &place.placement else {
            return Err(Error::Usage(
                "`reference` has no predicted time, so it can only be run alone".into(),
            ));
        };
        let ranks = runner.launched_ranks().unwrap_or(placement.ranks);
        if placement.ranks != 1 && placement.ranks != ranks {
            let needed = placement.ranks;
            return Err(Error::Usage(format!(
                "{placement} needs {needed} ranks, but the launcher started {ranks}"
            )));
        }
        Ok(Contender {
            name: place.typed.clone(),
            ..Contender::of(Placement { ranks, ..placement.clone() }, None)
        })
    }

    pub fn of(placement: Placement, prediction: Option<Prediction>) -> Contender {
        Contender { name: placement.to_string(), placement, prediction, execution: None, lost: None }
    }

    pub fn fits(&self) -> bool {
        self.prediction.as_ref().is_none_or(|prediction| prediction.shortfall.is_none())
    }

    fn candidate(&self, plan: &Plan, with_outputs: bool) -> Candidate {
        let (prediction, execution) = (self.prediction.as_ref(), self.execution.as_ref());
        Candidate {
            place: self.name.clone(),
            predicted: prediction.map(|p| Phases {
                startup: p.phases.startup,
                prepare: p.phases.prepare,
                run: p.phases.run,
            }),
            interval: prediction.map(|p| Interval { low: p.interval.start, high: p.interval.end }),
            run_interval: prediction
                .map(|p| Interval { low: p.run_interval.start, high: p.run_interval.end }),
            lost: self.lost.clone(),
            bound: prediction.map(|p| p.shortfall.map_or(p.bound().to_string(), |lack| lack.to_string())),
            measured: execution.map(|execution| execution.times),
            steps: steps(plan, prediction.map(|p| &p.ledger), execution.map(Execution::ledger).as_ref()),
            outputs: execution.filter(|_| with_outputs).map(|execution| execution.outputs.json.clone()),
        }
    }
}

impl<'a> Ranking<'a> {
    /// The `given` candidates in their own order or, if there are none, the CPUs of `ranks` ranks.
    pub fn unpriced(plan: &'a Plan, mut given: Vec<Contender>, ranks: usize) -> Ranking<'a> {
        if given.is_empty() {
            given.push(Contender::of(format!("{ranks}xcpu").parse().expect("it is a placement"), None));
        }
        Ranking { plan, predictor: None, contenders: given, repriced: None, remarks: Vec::new() }
    }

    /// The `given` candidates or, if there are none, the best of each strategy. One that names a unit which
    /// `profile` lacks has no prediction, and comes last.
    pub fn priced(
        plan: &'a Plan,
        loaded: &[Data],
        profile: &'a Profile,
        given: Vec<Contender>,
        runner: &Runner,
    ) -> Ranking<'a> {
        let mut predictor = machine::predictor(runner, plan, loaded, profile);
        let found = |candidates: Vec<search::Candidate<Prediction>>| {
            candidates.into_iter().map(|found| Contender::of(found.placement, Some(found.price))).collect()
        };
        let mut contenders: Vec<Contender> = match runner.launched_ranks() {
            _ if !given.is_empty() => in_order(given, &mut predictor),
            Some(ranks) if ranks > 1 && profile.ranks.is_none() => {
                return Ranking::unpriced(plan, given, ranks);
            }
            Some(ranks) => found(predictor.candidates_on(ranks)),
            None => found(predictor.candidates()),
        };
        let (winner, losers) = contenders.split_at_mut(1);
        for loser in losers {
            let prices = loser.prediction.as_ref().zip(winner[0].prediction.as_ref());
            loser.lost = prices.map(|(own, best)| reasons::why_lost(own, best));
        }
        let mut remarks = reasons::sensitivities(plan, &mut predictor, &contenders);
        remarks.extend(reasons::alternatives(plan, &contenders[0]));
        Ranking { plan, predictor: Some(predictor), contenders, repriced: None, remarks }
    }

    /// Predicts again with the trip counts of the chosen candidate's run, or of a candidate's own. The order stays.
    pub fn reprice(&mut self) {
        let chosen = self.contenders[0].execution.as_ref().map(|execution| execution.trips.clone());
        let (Some(predictor), Some(chosen)) = (&mut self.predictor, chosen) else { return };
        for contender in self.contenders.iter_mut().filter(|_| !chosen.is_empty()) {
            let trips = contender.execution.as_ref().map_or(&chosen, |execution| &execution.trips);
            let again = predictor.predict(&contender.placement, Some(trips)).ok();
            if again.as_ref().map(|p| p.phases) != contender.prediction.as_ref().map(|p| p.phases) {
                self.repriced = Some(chosen.clone());
            }
            contender.prediction = again;
        }
    }

    /// A sentence that says so, if [`Ranking::reprice`] changed a prediction.
    pub fn repricing(&self) -> Option<String> {
        let loops = self.repriced.as_ref()?.iter();
        let loops = loops.map(|(id, counted)| {
            format!("{} at {}", counted.trips, reasons::line(self.plan, self.plan.loops[id.0]))
        });
        Some(format!(
            "Predictions are re-priced at the real trip counts: {}.",
            loops.collect::<Vec<_>>().join(", ")
        ))
    }

    /// `own_outputs` gives each candidate that ran its own outputs too.
    pub fn result(&self, started: Instant, own_outputs: bool) -> SavedResult {
        let chosen = &self.contenders[0];
        let assumed = chosen.prediction.iter().flat_map(|prediction| &prediction.assumptions);
        let assumed = assumed.map(|what| format!("Assumed at {what}"));
        SavedResult {
            format: SavedResult::FORMAT,
            outputs: chosen.execution.as_ref().map(|run| run.outputs.json.clone()).unwrap_or_default(),
            chosen: chosen.name.clone(),
            wall: started.elapsed().as_secs_f64(),
            candidates: self.contenders.iter().map(|c| c.candidate(self.plan, own_outputs)).collect(),
            assumptions: assumed.chain(self.remarks.iter().cloned()).chain(self.repricing()).collect(),
            ..SavedResult::default()
        }
    }
}

/// Prices each, and sorts them cheapest first.
fn in_order(mut given: Vec<Contender>, predictor: &mut Predictor) -> Vec<Contender> {
    for contender in &mut given {
        if let Ok(decided) = predictor.decide(contender.placement.clone()) {
            (contender.placement, contender.prediction) = (decided.placement, Some(decided.price));
        }
    }
    let cost = |contender: &Contender| contender.prediction.as_ref().map_or(f64::INFINITY, Cost::cost);
    given.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    given
}
