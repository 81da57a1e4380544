//! Predicted against measured time, for every candidate that ran. A perfect model puts them all on the diagonal.

use plotters::coord::ranged1d::Ranged;
use plotters::prelude::{Color, DrawingBackend};

use super::Span;
use super::axis::{Axis, is_drawable};
use super::canvas::{Canvas, Drawn, Frame, GREY, Look};
use crate::{Candidate, Phases, SavedResult};

/// The dashed lines mark predictions that are off by this share.
const TOLERANCE: f64 = 0.25;

pub struct Pair<'a> {
    series: usize,
    candidate: &'a Candidate,
    predicted: Phases,
    measured: Phases,
}

pub fn pairs(result: &SavedResult) -> Vec<Pair<'_>> {
    let numbered: Vec<(usize, &Candidate)> = match &result.sweep {
        None => result.candidates.iter().enumerate().collect(),
        Some(sweep) => (sweep.series.iter().enumerate())
            .flat_map(|(k, series)| {
                sweep.points.iter().filter_map(move |at| Some((k, at.candidate(series)?)))
            })
            .collect(),
    };
    let both = numbered.into_iter().filter_map(|(series, candidate)| {
        Some(Pair { series, candidate, predicted: candidate.predicted?, measured: candidate.measured? })
    });
    both.collect()
}

pub fn draw<B: DrawingBackend>(canvas: &Canvas<B>, result: &SavedResult) -> Drawn<B> {
    let pairs = pairs(result);
    let name = |pair: &Pair<'_>| result.sweep.as_ref().map(|sweep| sweep.series[pair.series].as_str());
    let mut legend: Vec<_> = pairs
        .iter()
        .map(|pair| (Look::of_series(pair.series), name(pair).unwrap_or(&pair.candidate.place)))
        .collect();
    legend.dedup();

    for (panel, span) in canvas.panels(2, &legend)?.iter().zip([Span::Run, Span::Total]) {
        let place = |pair: &Pair| (span.of(pair.measured), span.of(pair.predicted));
        let interval = |pair: &Pair| {
            if span == Span::Total { pair.candidate.interval } else { pair.candidate.run_interval }
        };
        let ends = pairs.iter().filter_map(interval).flat_map(|interval| [interval.low, interval.high]);
        let axis = Axis::times(pairs.iter().flat_map(|pair| <[f64; 2]>::from(place(pair))).chain(ends));
        let (low, high) = (axis.range().start, axis.range().end);
        let title = &format!("The {} (dashes: ±{:.0}%)", span.name(), 100.0 * TOLERANCE);
        let mut plot =
            panel.plot(Frame { title, x: (axis.clone(), "measured"), y: (axis, "predicted"), left: 80 })?;

        panel.line(&mut plot, vec![(low, low), (high, high)], GREY, 1)?;
        let (above, below) = (1.0 + TOLERANCE, 1.0 - TOLERANCE);
        panel.dashes(&mut plot, vec![(low, low * above), (high / above, high)], GREY)?;
        panel.dashes(&mut plot, vec![(low / below, low), (high, high * below)], GREY)?;
        for pair in pairs.iter().filter(|pair| is_drawable(place(pair).0) && is_drawable(place(pair).1)) {
            let (look, (measured, _)) = (Look::of_series(pair.series), place(pair));
            if let Some(interval) = interval(pair) {
                let bar = vec![(measured, interval.low), (measured, interval.high)];
                panel.line(&mut plot, bar, look.colour.mix(0.6), 1)?;
            }
            panel.marker(&plot, place(pair), look)?;
        }
    }
    Ok(())
}
