//! `spp run`.

use std::time::Instant;

use spp::{Error, Host, Placement};
use spp_reports::{Candidate, SavedResult, text};

use super::arguments::Run;
use super::execution::{Order, Outputs, execute};
use super::launching::launch;
use super::saving::Destinations;
use super::steps::steps;
use super::{open, terminal};

pub fn run(host: &Host, options: &Run, started: Instant) -> Result<(), Error> {
    let script = host.together(open(host, &options.program))?;
    host.on_leader(|| Destinations::check(&script, &options.save))?;
    let mut candidates = Vec::new();
    let place = options.place.typed.clone();
    let outputs = match &options.place.placement {
        None => {
            let interpret =
                || Outputs::deliver(&script, &host.interpret(&script, script.load()?)?, &options.save);
            host.on_leader(interpret)?.unwrap_or_default()
        }
        Some(placement) => {
            let placement = host.together(with_launched_ranks(host, placement))?;
            let plan = host.together(script.plan())?;
            let order = Order { placement, repeat: options.repeat.get(), save: options.save.clone() };
            let execution = if order.placement.ranks > 1 && host.launched_ranks().is_none() {
                launch(host, &options.program, &script, order)?
            } else {
                execute(host, &script, &plan, host.together(script.load())?, &order)?
            };
            if host.leads() && !options.json {
                terminal::tell(&text::summary(&place, &execution.times));
            }
            let steps = steps(&plan, None, Some(&execution.ledger()));
            let measured = Some(execution.times);
            candidates.push(Candidate { place: place.clone(), measured, steps, ..Candidate::default() });
            execution.outputs
        }
    };
    if !host.leads() {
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
fn with_launched_ranks(host: &Host, placement: &Placement) -> Result<Placement, Error> {
    match host.launched_ranks() {
        Some(ranks) if placement.ranks != 1 && placement.ranks != ranks => Err(Error::Usage(format!(
            "{placement} needs {} ranks, but the launcher started {ranks}",
            placement.ranks
        ))),
        ranks => Ok(Placement { ranks: ranks.unwrap_or(placement.ranks), ..placement.clone() }),
    }
}
