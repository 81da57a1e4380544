//! One run of a script, reduced to what the command shows of it, so that it can come from another process.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Error, Placement, Plan, Runner, Script, outputs};
use scl_lang::data::Data;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use spp_placement::ledger::{Entry, Ledger, Tally, TripCounts};
use spp_placement::loops::Branch;
use spp_placement::plan::StepId;
use spp_reports::Phases;
use spp_reports::timeline::Timeline;

use super::saving::Destinations;
use super::tracing;

/// How to run a script.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub placement: Placement,
    pub repeat: usize,
    pub save: Vec<(String, PathBuf)>,
    pub trace: bool,
    /// Whether its ranks may lie on several hosts.
    pub spread: bool,
}

/// It is complete only on the leading rank.
#[derive(Serialize, Deserialize)]
pub struct Execution {
    pub outputs: Outputs,
    pub times: Phases,
    /// The entries of the ledger.
    pub tallies: Vec<(Entry, Tally)>,
    pub branches: BTreeSet<(StepId, Branch)>,
    pub trips: TripCounts,
    /// Of each rank, if it was traced.
    pub timelines: Vec<Timeline>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outputs {
    pub json: Map<String, Value>,
    /// A line each.
    pub text: String,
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
    let outcome = runner.run(plan, loaded, &order.placement, order.repeat, &recorder)?;
    let timelines = if order.trace { runner.collect(tracing::timeline(plan, &recorder)) } else { Vec::new() };
    let outputs = runner.on_leader(|| Outputs::deliver(script, &outcome.outputs, &order.save))?;
    let times = Phases { startup: outcome.startup, prepare: outcome.prepare, run: outcome.run };
    let (tallies, branches) = (outcome.ledger.entries.into_iter().collect(), outcome.ledger.branches);
    Ok(Execution {
        outputs: outputs.unwrap_or_default(),
        times,
        tallies,
        branches,
        trips: outcome.trips,
        timelines,
    })
}

/// Ranks that read different files would wait for messages that never come.
fn require_same_script(runner: &Runner, script: &Script) -> Result<(), Error> {
    let digests = runner.collect(script.digest());
    let odd = digests.iter().position(|digest| *digest != digests[0]).map(|rank| {
        let what = "read another program or other input files than rank 0; give every node the same files";
        Error::Machine(format!("rank {rank} has {what}").into())
    });
    runner.together(odd.map_or(Ok(()), Err))
}

impl Order {
    /// It saves and traces nothing.
    pub fn new(placement: Placement, repeat: usize) -> Order {
        Order { placement, repeat, save: Vec::new(), trace: false, spread: true }
    }
}

impl Execution {
    pub fn ledger(&self) -> Ledger {
        Ledger { entries: self.tallies.iter().copied().collect(), branches: self.branches.clone() }
    }
}

impl Outputs {
    /// Saves those that `save` names, and renders all.
    pub fn deliver(script: &Script, values: &[Data], save: &[(String, PathBuf)]) -> Result<Outputs, Error> {
        Destinations::check(script, save)?.save(values)?;
        let mut rendered = Outputs::default();
        for ((name, _), value) in script.outputs().zip(values) {
            rendered.json.insert(name.to_owned(), outputs::to_json(value));
            rendered.text += &format!("{name} = {}\n", outputs::to_text(value));
        }
        Ok(rendered)
    }
}
