//! The figures of a validation. Times are seconds, and errors are fractions of the measured time.

use std::ops::Range;

use serde::Serialize;
use spp_perfmodel::calibrate::{Timing, spread};
use spp_perfmodel::{Phases, Prediction};
use statrs::statistics::{Data, OrderStatistics};

use super::cases::Case;

/// A case whose `run` phase is shorter is listed, but enters no figure except that of the choice.
pub const SHORTEST: f64 = 0.05;

#[derive(Serialize)]
pub struct Report {
    pub cases: Vec<Comparison>,
    /// Of each group, of each placement, and of all; and of the unsifted timings, if those are others.
    pub figures: Vec<Figures>,
    /// From the text of a program to its ranking: for the slowest of these, and for `poisson3d(2000)` on the cluster.
    pub slowest_prediction: f64,
    pub what_if_prediction: f64,
}

#[derive(Clone, Serialize)]
pub struct Comparison {
    pub group: &'static str,
    pub program: String,
    pub scale: u64,
    pub trips: u64,
    pub place: String,
    pub predicted: Phases,
    pub run_interval: Range<f64>,
    pub interval: Range<f64>,
    /// Without the timings that were disturbed.
    pub measured: Vec<Phases>,
    /// As many, as they came.
    pub unsifted: Vec<Phases>,
}

/// A figure is `None` if no case gives it.
#[derive(Serialize)]
pub struct Figures {
    pub of: String,
    pub cases: usize,
    /// Of the `run` phase, against the median of its timings.
    pub median_error: Option<f64>,
    pub error_at_90: Option<f64>,
    /// The relative standard deviation of a case's timings, for the median case and at the 90th percentile.
    pub spread: Option<f64>,
    pub spread_at_90: Option<f64>,
    /// The fraction of all timings that lay within their interval, and its median relative half-width.
    pub run_covered: Option<f64>,
    pub run_half_width: Option<f64>,
    /// The same three for the total.
    pub total_error: Option<f64>,
    pub total_covered: Option<f64>,
    pub total_half_width: Option<f64>,
    /// By how much the placement with the least predicted total was slower than the fastest, on average.
    pub choice_loss: Option<f64>,
}

impl Comparison {
    pub fn new(group: &'static str, case: &Case, price: &Prediction) -> Comparison {
        let measured: Vec<_> = Timing::calmest(&case.timings).map(|timing| timing.phases).collect();
        Comparison {
            group,
            program: case.program.clone(),
            scale: case.scale,
            trips: case.trips,
            place: case.placement.to_string(),
            predicted: price.phases,
            run_interval: price.run_interval.clone(),
            interval: price.interval.clone(),
            unsifted: case.timings.iter().take(measured.len()).map(|timing| timing.phases).collect(),
            measured,
        }
    }

    pub fn median(&self, phase: fn(&Phases) -> f64) -> f64 {
        quantile(self.measured.iter().map(phase), 0.5).unwrap_or(0.0)
    }

    /// Positive if the prediction was too long.
    pub fn error(&self, phase: fn(&Phases) -> f64) -> f64 {
        phase(&self.predicted) / self.median(phase) - 1.0
    }

    pub fn spread(&self) -> Option<f64> {
        spread(&self.measured.iter().map(run).collect::<Vec<_>>())
    }
}

pub fn run(phases: &Phases) -> f64 {
    phases.run
}

impl Report {
    /// The cases of one problem follow each other.
    pub fn new(cases: Vec<Comparison>, slowest_prediction: f64, what_if_prediction: f64) -> Report {
        let mut figures: Vec<Figures> = Vec::new();
        let keys: [fn(&Comparison) -> &str; 3] = [|case| case.group, |case| &case.place, |_| "all"];
        for (key, name) in keys.iter().flat_map(|key| cases.iter().map(move |case| (key, key(case)))) {
            if figures.iter().all(|known| known.of != name) {
                figures.push(Figures::of(
                    name,
                    &cases.iter().filter(|case| key(case) == name).collect::<Vec<_>>(),
                ));
            }
        }
        if cases.iter().any(|case| case.unsifted != case.measured) {
            let unsifted = |case: &Comparison| Comparison { measured: case.unsifted.clone(), ..case.clone() };
            let unsifted: Vec<_> = cases.iter().map(unsifted).collect();
            figures.push(Figures::of("all, disturbed or not", &unsifted.iter().collect::<Vec<_>>()));
        }
        Report { cases, figures, slowest_prediction, what_if_prediction }
    }
}

impl Figures {
    fn of(name: &str, all: &[&Comparison]) -> Figures {
        let long = || all.iter().filter(|case| case.median(run) > SHORTEST);
        let error = |phase, at| quantile(long().map(|case| case.error(phase).abs()), at);
        let covered = |phase: fn(&Phases) -> f64, interval: fn(&Comparison) -> &Range<f64>| {
            mean(long().flat_map(|case| {
                case.measured.iter().map(move |m| f64::from(interval(case).contains(&phase(m))))
            }))
        };
        let half_width = |phase: fn(&Phases) -> f64, interval: fn(&Comparison) -> &Range<f64>| {
            quantile(
                long().map(|case| (interval(case).end - interval(case).start) / 2.0 / phase(&case.predicted)),
                0.5,
            )
        };
        let problems = all.chunk_by(|a, b| (&a.program, a.scale, a.trips) == (&b.program, b.scale, b.trips));
        Figures {
            of: name.into(),
            cases: long().count(),
            median_error: error(run, 0.5),
            error_at_90: error(run, 0.9),
            spread: quantile(long().filter_map(|case| case.spread()), 0.5),
            spread_at_90: quantile(long().filter_map(|case| case.spread()), 0.9),
            run_covered: covered(run, |case| &case.run_interval),
            run_half_width: half_width(run, |case| &case.run_interval),
            total_error: error(Phases::total, 0.5),
            total_covered: covered(Phases::total, |case| &case.interval),
            total_half_width: half_width(Phases::total, |case| &case.interval),
            choice_loss: mean(problems.filter(|placements| placements.len() > 1).filter_map(choice_loss)),
        }
    }
}

fn choice_loss(placements: &[&Comparison]) -> Option<f64> {
    let chosen = placements.iter().min_by(|a, b| a.predicted.total().total_cmp(&b.predicted.total()))?;
    let best = placements.iter().map(|case| case.median(Phases::total)).reduce(f64::min)?;
    Some(chosen.median(Phases::total) / best - 1.0)
}

fn quantile(values: impl Iterator<Item = f64>, at: f64) -> Option<f64> {
    Some(Data::new(values.collect::<Vec<_>>()).quantile(at)).filter(|value| value.is_finite())
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(place: &str, predicted: f64, measured: [f64; 3]) -> Comparison {
        let phases = |run| Phases { run, ..Phases::default() };
        let interval = 0.8 * predicted..1.2 * predicted;
        Comparison {
            group: "core",
            program: "cg".into(),
            scale: 1,
            trips: 1,
            place: place.into(),
            predicted: phases(predicted),
            run_interval: interval.clone(),
            interval,
            measured: measured.map(phases).into(),
            unsifted: measured.map(phases).into(),
        }
    }

    #[test]
    fn figures_come_from_medians_and_a_wrong_choice_counts_by_what_it_loses() {
        let cases = vec![
            case("cpu:1", 1.0, [2.0, 2.0, 90.0]),
            case("cpu:2", 1.1, [1.0; 3]),
            case("opencl", 3.0, [3.0; 3]),
        ];
        let report = Report::new(cases, 0.0, 0.0);
        let names: Vec<_> = report.figures.iter().map(|figures| figures.of.as_str()).collect();
        assert_eq!(names, ["core", "cpu:1", "cpu:2", "opencl", "all"]);
        let all = &report.figures[4];
        let found = [all.median_error, all.error_at_90, all.run_covered, all.run_half_width, all.choice_loss];
        assert_eq!(found.map(|figure| (100.0 * figure.unwrap()).round()), [10.0, 50.0, 67.0, 20.0, 100.0]);
    }

    #[test]
    fn what_disturbed_timings_would_have_given_is_shown_too() {
        let unsifted = case("cpu:1", 1.0, [2.0, 2.0, 1.0]).measured;
        let report = Report::new(vec![Comparison { unsifted, ..case("cpu:1", 1.0, [1.0; 3]) }], 0.0, 0.0);
        let errors: Vec<_> = report.figures[2..].iter().map(|row| (&row.of[..], row.median_error)).collect();
        assert_eq!(errors, [("all", Some(0.0)), ("all, disturbed or not", Some(0.5))]);
    }

    #[test]
    fn a_short_run_enters_no_error() {
        let all = Figures::of("all", &[&case("cpu:1", 1.0, [0.01; 3])]);
        assert_eq!((all.cases, all.median_error, all.run_covered), (0, None, None));
    }
}
