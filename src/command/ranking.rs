//! The candidates of one command: ranked by their predictions, and joined with their runs into a saved result.

use std::time::Instant;

use scl_lang::data::Data;
use spp_perfmodel::{Basis, Observation, Prediction, Predictor, Profile};
use spp_placement::search::{self, Cost};
use spp_reports::{Candidate, Interval, Phases, SavedResult};

use super::arguments::Place;
use super::execution::Execution;
use super::reasons;
use super::steps::steps;
use crate::{Error, Placement, Plan, Runner, machine};

/// The load of the machine is looked at for a job that is predicted to take longer than this.
const NOTICEABLE_SECONDS: f64 = 0.1;
/// The seconds below which a run gains less from huge pages than it may wait for them.
const BRIEF: f64 = 2.0;

/// The first candidate is the chosen one. There is always one.
pub struct Ranking<'a> {
    plan: &'a Plan,
    pub model: Option<Model<'a>>,
    pub contenders: Vec<Contender>,
    /// Those that other processes keep busy.
    pub busy_cores: f64,
    /// By contender, the start-up of each pilot, which leaves its kernels to the run.
    pub pilots: Vec<(String, f64)>,
    /// What else there is to say about the choice, as sentences.
    remarks: Vec<String>,
}

pub struct Model<'a> {
    pub predictor: Predictor<'a>,
    profile: &'a Profile,
    runner: &'a Runner,
    /// Whether the profile is this machine's own.
    pub is_here: bool,
    /// Whether the user has named the candidates.
    is_given: bool,
}

pub struct Contender {
    /// As the user typed it, if they did.
    pub name: String,
    pub placement: Placement,
    pub prediction: Option<Prediction>,
    pub execution: Option<Execution>,
    repriced: Option<Phases>,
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
        Contender {
            name: placement.to_string(),
            placement,
            prediction,
            execution: None,
            repriced: None,
            lost: None,
        }
    }

    pub fn is_brief(&self) -> bool {
        self.prediction.as_ref().is_some_and(|own| own.phases.run < BRIEF)
    }

    pub fn fits(&self) -> bool {
        self.prediction.as_ref().is_none_or(|prediction| prediction.shortfall.is_none())
    }

    fn candidate(&self, plan: &Plan, with_outputs: bool, with_nodes: bool, piloted: f64) -> Candidate {
        let (prediction, execution) = (self.prediction.as_ref(), self.execution.as_ref());
        // What the pilot has compiled is part of the run's start-up, and was known before the run.
        let kept = execution.map_or(0.0, |run| (piloted - run.phases.startup).max(0.0));
        let with_kept = |own: Phases| Phases { startup: own.startup + kept, ..own };
        Candidate {
            place: self.name.clone(),
            predicted: prediction.map(|p| with_kept(phases(p.phases))),
            repriced: self.repriced.map(with_kept),
            per_trip: prediction.and_then(|p| p.per_trip(plan)),
            interval: prediction
                .map(|p| Interval { low: p.interval.start + kept, high: p.interval.end + kept }),
            run_interval: prediction
                .map(|p| Interval { low: p.run_interval.start, high: p.run_interval.end }),
            nodes: prediction.filter(|_| with_nodes).map(|p| p.footprint.nodes),
            lost: self.lost.clone(),
            bound: prediction.map(|p| p.shortfall.map_or(p.bound().to_string(), |lack| lack.to_string())),
            measured: execution.map(|execution| with_kept(phases(execution.phases))),
            steps: steps(plan, prediction, execution.map(|execution| &execution.ledger)),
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
        Ranking {
            plan,
            model: None,
            contenders: given,
            busy_cores: 0.0,
            pilots: Vec::new(),
            remarks: Vec::new(),
        }
    }

    /// The `given` candidates or, if there are none, the best of each strategy. One that names a unit which
    /// `profile` lacks has no prediction, and comes last.
    pub fn priced(
        plan: &'a Plan,
        loaded: &[Data],
        profile: &'a Profile,
        given: Vec<Contender>,
        runner: &'a Runner,
    ) -> Ranking<'a> {
        if let Some(ranks @ 2..) =
            runner.launched_ranks().filter(|_| given.is_empty() && profile.ranks.is_none())
        {
            return Ranking::unpriced(plan, given, ranks);
        }
        let predictor = machine::predictor(runner, plan, loaded, profile);
        let model = Model {
            predictor,
            profile,
            runner,
            is_here: machine::is_own(
                runner,
                profile,
                may_use_devices(given.iter().map(|own| &own.placement)),
            ),
            is_given: !given.is_empty(),
        };
        let mut ranking = Ranking {
            plan,
            model: Some(model),
            contenders: given,
            busy_cores: 0.0,
            pilots: Vec::new(),
            remarks: Vec::new(),
        };
        if plan.tree.reproducible {
            ranking.rank();
        }
        if let Some(Model { predictor, is_here: true, .. }) = &mut ranking.model {
            machine::recall(runner, plan, loaded, predictor);
        }
        ranking.update();
        let seconds = ranking.contenders[0].prediction.as_ref().map_or(0.0, |best| best.run_interval.end);
        // The other ranks of a launcher wait on their cores.
        if ranking.is_here() && runner.launched_ranks().is_none() && seconds > NOTICEABLE_SECONDS {
            ranking.busy_cores = machine::load::busy_cores(seconds);
        }
        if ranking.busy_cores > 0.0 {
            ranking.update();
        }
        ranking
    }

    pub fn is_here(&self) -> bool {
        self.model.as_ref().is_some_and(|model| model.is_here)
    }

    /// Ranks again after a pilot, which has compiled kernels whether or not it has measured any.
    pub fn learn(&mut self, sample: Option<Observation>) {
        let Some(Model { predictor, profile, runner, .. }) = &mut self.model else { return };
        sample.inspect(|sample| predictor.learn(sample, Basis::Sampled));
        predictor.compiling(machine::uncompiled(runner, self.plan, profile));
        self.update();
    }

    /// Timings change the figures of a reproducible program, and none of its choices.
    fn update(&mut self) {
        let Some(Model { predictor, .. }) = &mut self.model else { return };
        predictor.beside(self.busy_cores);
        match self.plan.tree.reproducible {
            true => self
                .contenders
                .iter_mut()
                .for_each(|own| own.prediction = predictor.predict(&own.placement, None).ok()),
            false => self.rank(),
        }
        self.explain();
    }

    fn rank(&mut self) {
        let Some(Model { predictor, runner, is_given, .. }) = &mut self.model else { return };
        let found = |candidates: Vec<search::Candidate<Prediction>>| {
            candidates.into_iter().map(|found| Contender::of(found.placement, Some(found.price))).collect()
        };
        self.contenders = match runner.launched_ranks() {
            _ if *is_given => in_order(std::mem::take(&mut self.contenders), predictor),
            Some(ranks) => found(predictor.candidates_on(ranks)),
            None => found(predictor.candidates()),
        };
    }

    fn explain(&mut self) {
        let Some(Model { profile, .. }) = &self.model else { return };
        let (winner, losers) = self.contenders.split_at_mut(1);
        winner[0].lost = None;
        for loser in losers {
            let prices = loser.prediction.as_ref().zip(winner[0].prediction.as_ref());
            loser.lost = prices.map(|(own, best)| reasons::why_lost(own, best));
        }
        self.remarks = reasons::alternatives(self.plan, &self.contenders[0]);
        let (busy, cores) = (self.busy_cores, profile.cpu.cores);
        let load = format!(
            "The machine is busy: other work would keep {busy:.1} cores going, and there are {cores}. The times allow for that."
        );
        self.remarks.extend((busy > 0.0).then_some(load));
    }

    /// Says what hangs on the trips that were assumed. That takes many predictions, so it is done last, and only if it is shown.
    pub fn add_sensitivities(&mut self) {
        let Some(Model { predictor, .. }) = &mut self.model else { return };
        self.remarks.splice(..0, reasons::sensitivities(self.plan, predictor, &self.contenders));
    }

    /// Prices each candidate again with the course of its own run, or else of the chosen one's.
    pub fn reprice(&mut self) {
        let chosen = self.contenders[0].execution.as_ref().map(|execution| execution.course.clone());
        let (Some(Model { predictor, .. }), Some(chosen)) = (&mut self.model, chosen) else { return };
        for contender in &mut self.contenders {
            let course = contender.execution.as_ref().map_or(&chosen, |execution| &execution.course);
            contender.repriced =
                predictor.predict(&contender.placement, Some(course)).ok().map(|again| phases(again.phases));
        }
    }

    /// A sentence with the real trips of the loops that had to be assumed, if there are any.
    pub fn repricing(&self) -> Option<String> {
        let Contender { prediction, execution, .. } = &self.contenders[0];
        let course = &execution.as_ref()?.course;
        let loops = prediction.as_ref()?.open_trips().filter_map(|(id, _)| {
            Some(format!(
                "{} at {}",
                course.loops.get(&id)?.trips,
                reasons::line(self.plan, self.plan.loops[id.0].0)
            ))
        });
        let loops = loops.collect::<Vec<_>>().join(", ");
        (!loops.is_empty()).then(|| format!("The repriced times are at the real trip counts: {loops}."))
    }

    /// `own_outputs` gives each candidate that ran its own outputs too.
    pub fn result(&self, started: Instant, own_outputs: bool) -> SavedResult {
        let chosen = &self.contenders[0];
        let assumed = chosen.prediction.iter().flat_map(Prediction::assumptions);
        let assumed = assumed.map(|what| format!("Assumed at {what}"));
        let with_nodes = self.contenders.iter().flat_map(|c| &c.prediction).any(|p| p.footprint.nodes > 1);
        let piloted = |own: &Contender| {
            self.pilots.iter().find(|(name, _)| *name == own.name).map_or(0.0, |pilot| pilot.1)
        };
        SavedResult {
            format: SavedResult::FORMAT,
            outputs: chosen.execution.as_ref().map(|run| run.outputs.json.clone()).unwrap_or_default(),
            history: chosen.execution.as_ref().map(|run| run.outputs.history.clone()).unwrap_or_default(),
            chosen: chosen.name.clone(),
            wall: started.elapsed().as_secs_f64(),
            candidates: self
                .contenders
                .iter()
                .map(|c| c.candidate(self.plan, own_outputs, with_nodes, piloted(c)))
                .collect(),
            assumptions: assumed.chain(self.remarks.iter().cloned()).chain(self.repricing()).collect(),
            ..SavedResult::default()
        }
    }
}

/// Whether a command may, if these placements are named.
pub fn may_use_devices<'p>(named: impl IntoIterator<Item = &'p Placement>) -> bool {
    named.into_iter().map(Placement::uses_opencl).max().unwrap_or(true)
}

pub fn phases(spp_perfmodel::Phases { startup, prepare, run }: spp_perfmodel::Phases) -> Phases {
    Phases { startup, prepare, run }
}

/// Prices each, and sorts them cheapest first.
fn in_order(mut given: Vec<Contender>, predictor: &mut Predictor) -> Vec<Contender> {
    for contender in &mut given {
        if let Ok(decided) =
            predictor.decide(Placement { choices: Default::default(), ..contender.placement.clone() })
        {
            (contender.placement, contender.prediction) = (decided.placement, Some(decided.price));
        }
    }
    let cost = |contender: &Contender| contender.prediction.as_ref().map_or(f64::INFINITY, Cost::cost);
    given.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    given
}
