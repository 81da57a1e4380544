//! Tables for a terminal. Each is whole lines, with an arrow at the chosen candidate.

use crate::table::Align::{Left, Right};
use crate::table::render;
use crate::{Candidate, Phases, SavedResult};

/// The candidates with their predicted times, then what those times assume.
pub fn ranking(result: &SavedResult) -> String {
    let columns = [
        ("  placement", Left),
        ("predicted", Right),
        ("interval", Left),
        ("startup", Right),
        ("prepare", Right),
        ("run", Right),
        ("bound by", Left),
    ];
    let rows = result.candidates.iter().filter_map(|candidate| {
        let predicted = candidate.predicted?;
        let interval = candidate.interval.map(|range| format!("{} to {}", time(range.low), time(range.high)));
        Some([
            marked(result, candidate),
            time(predicted.total()),
            interval.unwrap_or_default(),
            time(predicted.startup),
            time(predicted.prepare),
            time(predicted.run),
            candidate.bound.clone().unwrap_or_default(),
        ])
    });
    let assumptions = result.assumptions.iter().map(|sentence| format!("{sentence}\n"));
    render(columns, rows) + &assumptions.collect::<String>()
}

/// Predicted beside measured, for the candidates that ran.
pub fn comparison(result: &SavedResult) -> String {
    let columns = [
        ("  placement", Left),
        ("run: predicted", Right),
        ("measured", Right),
        ("error", Right),
        ("  total: predicted", Right),
        ("measured", Right),
        ("error", Right),
    ];
    let rows = result.candidates.iter().filter_map(|candidate| {
        let (predicted, measured) = candidate.predicted.zip(candidate.measured)?;
        Some([
            marked(result, candidate),
            time(predicted.run),
            time(measured.run),
            error(predicted.run, measured.run),
            time(predicted.total()),
            time(measured.total()),
            error(predicted.total(), measured.total()),
        ])
    });
    render(columns, rows)
}

/// One line on where a run's time went.
pub fn summary(place: &str, measured: &Phases) -> String {
    let [total, startup, prepare, run] =
        [measured.total(), measured.startup, measured.prepare, measured.run].map(time);
    format!("Ran on {place} in {total} (startup {startup}, prepare {prepare}, run {run}).\n")
}

/// To three significant digits, in a unit that suits it.
pub fn time(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..0.9995e-3 => (seconds * 1e6, "µs"),
        ..0.9995 => (seconds * 1e3, "ms"),
        ..599.5 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    let decimals = match value {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {unit}")
}

fn marked(result: &SavedResult, candidate: &Candidate) -> String {
    format!("{} {}", if candidate.place == result.chosen { '→' } else { ' ' }, candidate.place)
}

/// Of the prediction, relative to the measurement.
fn error(predicted: f64, measured: f64) -> String {
    if measured > 0.0 { format!("{:+.0}%", 100.0 * (predicted / measured - 1.0)) } else { String::new() }
}
