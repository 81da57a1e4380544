//! A validation as text: a line for each case, and then the figures.

use spp_perfmodel::Phases;
use spp_reports::table::Align::{Left, Right};
use spp_reports::table::render;
use spp_reports::text::time;

use super::figures::{Comparison, Figures, Report, SHORTEST, run};

pub fn text(report: &Report) -> String {
    if report.cases.is_empty() {
        return "No case has been timed.\n".into();
    }
    let [slowest, what_if] = [report.slowest_prediction, report.what_if_prediction].map(time);
    format!(
        "{}\n{}\nErrors are those of the `run` phase against the median of its timings, where that is over {}.\n\
         Predicting took at most {slowest}, and {what_if} for poisson3d(2000) on the cluster.\n",
        cases(&report.cases),
        figures(&report.figures),
        time(SHORTEST),
    )
}

fn cases(cases: &[Comparison]) -> String {
    let columns = [
        ("program", Left),
        ("scale", Right),
        ("trips", Right),
        ("placement", Left),
        ("run: predicted", Right),
        ("measured", Right),
        ("error", Right),
        ("spread", Right),
        ("total: error", Right),
    ];
    let signed = |error: f64| format!("{:+.0}%", 100.0 * error);
    let row = |case: &Comparison| {
        [
            case.program.clone(),
            case.scale.to_string(),
            case.trips.to_string(),
            case.place.clone(),
            time(case.predicted.run),
            time(case.median(run)),
            signed(case.error(run)),
            percent(case.spread()),
            signed(case.error(Phases::total)),
        ]
    };
    render(columns, cases.iter().map(row))
}

fn figures(figures: &[Figures]) -> String {
    let columns = [
        ("", Left),
        ("cases", Right),
        ("error: median", Right),
        ("90th", Right),
        ("spread: median", Right),
        ("90th", Right),
        ("covered", Right),
        ("half-width", Right),
        ("total: error", Right),
        ("covered", Right),
        ("half-width", Right),
        ("choice loses", Right),
    ];
    let row = |figures: &Figures| {
        [
            figures.of.clone(),
            figures.cases.to_string(),
            percent(figures.median_error),
            percent(figures.error_at_90),
            percent(figures.spread),
            percent(figures.spread_at_90),
            percent(figures.run_covered),
            percent(figures.run_half_width),
            percent(figures.total_error),
            percent(figures.total_covered),
            percent(figures.total_half_width),
            percent(figures.choice_loss),
        ]
    };
    render(columns, figures.iter().map(row))
}

fn percent(fraction: Option<f64>) -> String {
    fraction.map(|fraction| format!("{:.1}%", 100.0 * fraction)).unwrap_or_default()
}
