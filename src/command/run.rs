//! `spp run`.

use std::time::Instant;

use spp::{Error, outputs};
use spp_reports::SavedResult;

use super::arguments::Run;
use super::saving::Destinations;
use super::{open, terminal};

pub fn run(options: &Run) -> Result<(), Error> {
    let started = Instant::now();
    let script = open(&options.program)?;
    let destinations = Destinations::check(&script, &options.save)?;
    let values = script.run_reference(script.load()?, &|line| terminal::tell(&format!("{line}\n")))?;
    destinations.save(&values)?;
    let named = script.outputs().map(|(name, _)| name).zip(&values);
    if !options.json {
        return terminal::show(
            &named.map(|(name, v)| format!("{name} = {}\n", outputs::to_text(v))).collect::<String>(),
        );
    }
    let result = SavedResult {
        format: SavedResult::FORMAT,
        outputs: named.map(|(name, value)| (name.to_owned(), outputs::to_json(value))).collect(),
        chosen: options.place.clone().unwrap_or("reference".into()),
        wall: started.elapsed().as_secs_f64(),
        candidates: Vec::new(),
        assumptions: Vec::new(),
    };
    terminal::show(&format!("{}\n", serde_json::json!(result)))
}
