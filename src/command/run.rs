//! `spp run`.

use std::time::Instant;

use spp::{Error, Placement, Runner};
use spp_reports::{Candidate, SavedResult, text};

use super::arguments::Run;
use super::execution::{Order, Outputs, execute};
use super::launching::launch;
use super::saving::Destinations;
use super::steps::steps;
use super::{open, terminal};

pub fn run(runner: &Runner, options: &Run, started: Instant) -> Result<(), Error> {
    let script = runner.together(open(runner, &options.program))?;
    runner.on_leader(|| Destinations::check(&script, &options.save))?;
    let mut candidates = Vec::new();
    let place = options.place.typed.clone();
    let outputs = match &options.place.placement {
        None => {
            let interpret =
                || Outputs::deliver(&script, &runner.interpret(&script, script.load()?)?, &options.save);
            runner.on_leader(interpret)?.unwrap_or_default()
        }
        Some(placement) => {
            let placement = runner.together(with_launched_ranks(runner, placement))?;
            let plan = runner.together(script.plan())?;
            let order = Order { placement, repeat: options.repeat.get(), save: options.save.clone() };
            let execution = if order.placement.ranks > 1 && runner.launched_ranks().is_none() {
                launch(runner, &options.program, &script, order)?
            } else {
                execute(runner, &script, &plan, runner.together(script.load())?, &order)?
            };
            if runner.leads() && !options.json {
                terminal::tell(&text::summary(&place, &execution.times));
            }
            let steps = steps(&plan, None, Some(&execution.ledger()));
            let measured = Some(execution.times);
            candidates.push(Candidate { place: place.clone(), measured, steps, ..Candidate::default() });
            execution.outputs
        }
    };
    if !runner.leads() {
        return Ok(());
    }
    if !options.json {
        return terminal::show(&outputs.text);
    }
    let result = SavedResult {
        format: SavedResult::FORMAT,
        outputs: outputs.json,
        chosen: place,
        wall: started.elapsed().as_secs_f64(),
        candidates,
        assumptions: Vec::new(),
    };
    terminal::show(&format!("{}\n", serde_json::json!(result)))
}

/// Under a launcher, a placement without ranks says what each of the launcher's ranks uses.
fn with_launched_ranks(runner: &Runner, placement: &Placement) -> Result<Placement, Error> {
    match runner.launched_ranks() {
        Some(ranks) if placement.ranks != 1 && placement.ranks != ranks => Err(Error::Usage(format!(
            "{placement} needs {} ranks, but the launcher started {ranks}",
            placement.ranks
        ))),
        ranks => Ok(Placement { ranks: ranks.unwrap_or(placement.ranks), ..placement.clone() }),
    }
}
