//! Time against the size of the problem: the predictions on the left, and the measurements on the right, on the
//! same axes and over the predictions in dashes.

use plotters::coord::ranged1d::Ranged;
use plotters::prelude::{Color, DrawingBackend};

use super::Span;
use super::axis::{Axis, is_drawable};
use super::canvas::{Canvas, Drawn, Frame, GREY, Look, Plot, label};
use crate::sweep::{Basis, Point, Sweep, by_size};
use crate::text::number;

/// The characters of tick labels that would fill the chart's width.
const CHARACTERS: f64 = 96.0;

pub fn draw<B: DrawingBackend>(canvas: &Canvas<B>, sweep: &Sweep, span: Span) -> Drawn<B> {
    let points = by_size(sweep.points.iter());
    let bases: Vec<Basis> = Basis::BOTH.into_iter().filter(|&basis| sweep.has(basis)).collect();
    let curve = |series: &str, basis| -> Vec<(f64, f64)> {
        let timed = points.iter().filter_map(|point| Some((point.size, span.of(point.time(series, basis)?))));
        timed.filter(|&(_, seconds)| is_drawable(seconds)).collect()
    };
    let all = sweep.series.iter().flat_map(|series| Basis::BOTH.map(|basis| curve(series, basis)));
    let times = Axis::times(all.flatten().map(|(_, seconds)| seconds));
    let mark = |point: &&Point| {
        (point.size, if sweep.axis.is_some() { number(point.size, 12) } else { label(&point.value) })
    };
    let sizes = Axis::marked(points.iter().map(mark).collect(), CHARACTERS / bases.len().max(1) as f64);

    let legend: Vec<_> =
        sweep.series.iter().enumerate().map(|(k, name)| (Look::of_series(k), name.as_str())).collect();
    for (panel, &basis) in canvas.panels(bases.len(), &legend)?.iter().zip(&bases) {
        let dashes = if basis == Basis::Measured && bases.len() > 1 { " (dashes: predicted)" } else { "" };
        let title = format!("{} {}{dashes}", basis.title(), span.name());
        let x = (sizes.clone(), sweep.axis.as_deref().unwrap_or(&sweep.input));
        let mut plot = panel.plot(Frame { title: &title, x, y: (times.clone(), ""), left: 64 })?;
        if span == Span::Total {
            crossovers(panel, &mut plot, sweep, basis, &times)?;
        }
        for &(look, series) in &legend {
            if basis == Basis::Measured {
                panel.dashes(&mut plot, curve(series, Basis::Predicted), look.colour.mix(0.7))?;
            }
            panel.line(&mut plot, curve(series, basis), look.colour, 2)?;
            curve(series, basis).into_iter().try_for_each(|at| panel.marker(&plot, at, look))?;
        }
    }
    Ok(())
}

fn crossovers<B: DrawingBackend>(
    panel: &Canvas<B>,
    plot: &mut Plot<B>,
    sweep: &Sweep,
    basis: Basis,
    times: &Axis,
) -> Drawn<B> {
    let (bottom, top) = (times.range().start, times.range().end);
    let sizes = sweep.crossovers.iter().filter(|found| found.basis == basis).filter_map(|found| found.size);
    for (k, size) in sizes.enumerate() {
        panel.line(plot, vec![(size, bottom), (size, top)], GREY, 1)?;
        // Neighbouring labels stand at different heights.
        let height = bottom * (top / bottom).powf(0.04 + 0.06 * (k % 3) as f64);
        panel.note(plot, (size, height), &number(size, 3))?;
    }
    Ok(())
}
