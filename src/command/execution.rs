//! One run of a script, reduced to what the command shows of it, so that it can come from another process.

use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, setrlimit};
use scl_lang::data::{Data, Leaf};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use spp_executors::{Checkpoints, Manner, Sampling};
use spp_perfmodel::{Forecast, Observation, Phases, Predictor, Profile};
use spp_placement::course::Course;
use spp_placement::ledger::Ledger;
use spp_reports::timeline::Timeline;

use super::progress::Watch;
use super::saving::Destinations;
use super::tracing;
use crate::{Error, Placement, Plan, Runner, Script, machine, outputs};

/// An output of this name, which no user would choose, is the residual of a solve after each iteration.
const HISTORY: &str = "_history_of_solve";
/// Its points that a result keeps.
const MOST_HISTORY: usize = 500;

/// How to run a script.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub placement: Placement,
    pub repeat: usize,
    /// The outputs to save. Without a list, the program's own `save`s write nothing either.
    pub save: Option<Vec<(String, PathBuf)>>,
    pub trace: bool,
    /// Whether its ranks may lie on several hosts.
    pub spread: bool,
    pub watch: Watch,
    /// For a pilot in place of a run.
    pub sampling: Option<Sampling>,
    pub checkpoints: Option<Checkpoints>,
    /// Whether it is predicted to take no more than a few seconds.
    pub is_brief: bool,
}

/// It is complete only on the leading rank.
#[derive(Default, Serialize, Deserialize)]
pub struct Execution {
    pub outputs: Outputs,
    pub phases: Phases,
    pub ledger: Ledger,
    pub course: Course,
    pub is_whole: bool,
    /// Of each rank, if it was traced.
    pub timelines: Vec<Timeline>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outputs {
    pub json: Map<String, Value>,
    /// A line each.
    pub text: String,
    pub history: Vec<[f64; 2]>,
}

/// Runs in this process, beside any ranks that it has joined.
pub fn execute(
    runner: &Runner,
    script: &Script,
    plan: &Arc<Plan>,
    loaded: Vec<Data>,
    order: &Order,
) -> Result<Execution, Error> {
    require_same_script(runner, script)?;
    let recorder = if order.trace { tracing::recorder(runner)? } else { Default::default() };
    if order.sampling.is_some() {
        // A pilot that crashes must leave no file.
        _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    }
    spp_executors::expect_brief_run(order.is_brief);
    let mut manner =
        Manner { repeat: order.repeat, recorder, sampling: order.sampling.clone(), ..Manner::default() };
    manner.checkpoints = order.checkpoints.clone();
    super::ending::await_checkpoint(order.checkpoints.is_some());
    manner.save = order.save.as_ref().map(|_| crate::formats::save_frame as _);
    let is_whole = |name| name == HISTORY || order.save.iter().flatten().any(|(own, _)| own == name);
    let types: Vec<_> = script.outputs().map(|(name, ty)| (ty.clone(), is_whole(name))).collect();
    manner.wanted = Some(Box::new(move |scalars| outputs::wanted(&types, scalars)));
    let (watch, home) = (if runner.leads() { &order.watch } else { &Watch::default() }, runner.home().ok());
    // Any profile tells well enough how the steps compare.
    let forecast = || {
        let profile = machine::kept(home, order.placement.uses_opencl()).unwrap_or_else(Profile::example);
        Predictor::new(plan, &loaded, &profile)
            .predict(&order.placement, None)
            .ok()
            .as_ref()
            .map(Forecast::of)
    };
    let outcome = watch.over(plan, forecast, |progress| {
        manner.progress = progress;
        runner.run(plan, loaded.clone(), &order.placement, &manner)
    })?;
    let timelines =
        if order.trace { runner.collect(tracing::timeline(plan, &manner.recorder)) } else { Vec::new() };
    let outputs = runner.on_leader(|| {
        Outputs::deliver(script, &outcome.outputs, order.save.as_deref().unwrap_or_default())
    })?;
    Ok(Execution {
        outputs: outputs.unwrap_or_default(),
        phases: Phases { startup: outcome.startup, prepare: outcome.prepare, run: outcome.run },
        ledger: outcome.ledger,
        course: outcome.course,
        is_whole: outcome.is_whole,
        timelines,
    })
}

/// Ranks that read different files would wait for messages that never come.
fn require_same_script(runner: &Runner, script: &Script) -> Result<(), Error> {
    let (digest, what) = (script.digest(), "read another program or other input files than rank 0");
    let odd = || {
        Error::Machine(format!("rank {} has {what}; give every node the same files", runner.rank()).into())
    };
    runner.together(if runner.share(digest) == digest { Ok(()) } else { Err(odd()) })
}

impl Order {
    /// It saves and traces nothing.
    pub fn new(placement: Placement, repeat: usize) -> Order {
        let (save, watch) = Default::default();
        Order {
            placement,
            repeat,
            save,
            trace: false,
            spread: true,
            watch,
            sampling: None,
            checkpoints: None,
            is_brief: false,
        }
    }
}

impl Execution {
    pub fn observation(&self, placement: &Placement, busy_cores: f64) -> Observation {
        let (ledger, course, placement) = (self.ledger.clone(), self.course.clone(), placement.clone());
        Observation { placement, phases: self.phases, ledger, course, is_whole: self.is_whole, busy_cores }
    }
}

impl Outputs {
    /// Saves those that `save` names, and renders all.
    pub fn deliver(script: &Script, values: &[Data], save: &[(String, PathBuf)]) -> Result<Outputs, Error> {
        Destinations::check(script, save)?.save(values)?;
        let mut rendered = Outputs::default();
        for ((name, _), value) in script.outputs().zip(values) {
            if let (HISTORY, [.., Leaf::Column(residuals)]) = (name, &value.leaves[..]) {
                let some = (0..residuals.len()).rev().step_by(residuals.len() / MOST_HISTORY + 1).rev();
                let points = some.map(|iteration| [iteration as f64, residuals.get(iteration).to_f64()]);
                rendered.history = points.filter(|[_, residual]| residual.is_finite()).collect();
                continue;
            }
            rendered.json.insert(name.to_owned(), outputs::to_json(value));
            rendered.text += &format!("{name} = {}\n", outputs::to_text(value));
        }
        Ok(rendered)
    }
}
