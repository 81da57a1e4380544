//! A bar for each candidate's predicted time, and one below it for the measured, both cut into the three phases.

use plotters::prelude::{Color, DrawingBackend, Rectangle};

use super::axis::Axis;
use super::canvas::{BLUE, Canvas, Drawn, Frame, GREY, LEGEND_HEIGHT, Look, ORANGE, label};
use crate::sweep::Basis;
use crate::text::time;
use crate::{Candidate, Phases, SavedResult};

const MOST_CANDIDATES: usize = 24;
/// Pixels for each candidate, and for each character of its name.
const ROW: u32 = 46;
const CHARACTER: u32 = 8;
const PHASES: [(Look, &str); 3] =
    [(Look::filled(GREY), "startup"), (Look::filled(ORANGE), "prepare"), (Look::filled(BLUE), "run")];

pub fn height(result: &SavedResult) -> u32 {
    90 + LEGEND_HEIGHT + ROW * shown(result).len().max(1) as u32
}

pub fn draw<B: DrawingBackend>(canvas: &Canvas<B>, result: &SavedResult) -> Drawn<B> {
    let candidates = shown(result);
    let longest = candidates.iter().flat_map(bars).map(|(_, phases)| phases.total()).fold(0.0, f64::max);
    // The axis counts upwards, and the best candidate stands at the top.
    let middle = |k: usize| -(k as f64);
    let names: Vec<_> = candidates.iter().enumerate().map(|(k, c)| (middle(k), label(&c.place))).collect();
    let left = 16 + CHARACTER * names.iter().map(|(_, name)| name.chars().count() as u32).max().unwrap_or(0);
    let rows = Axis::linear(middle(candidates.len()) + 0.5..0.5, names);

    let panel = &canvas.panels(1, &PHASES)?[0];
    let x = (Axis::durations(1.22 * longest), "");
    let plot = panel.plot(Frame { title: "Time of each placement", x, y: (rows, ""), left })?;
    for (k, candidate) in candidates.iter().enumerate() {
        let bars = bars(candidate);
        for (position, &(basis, phases)) in bars.iter().enumerate() {
            let centre = middle(k) + 0.38 * ((bars.len() - 1) as f64 / 2.0 - position as f64);
            let strength = if basis == Basis::Predicted && bars.len() > 1 { 0.5 } else { 1.0 };
            let mut start = 0.0;
            for (seconds, (look, _)) in [phases.startup, phases.prepare, phases.run].into_iter().zip(PHASES) {
                let corners = [(start, centre + 0.16), (start + seconds, centre - 0.16)];
                plot.plotting_area().draw(&Rectangle::new(corners, look.colour.mix(strength).filled()))?;
                start += seconds;
            }
            panel.note(
                &plot,
                (start, centre),
                &format!("{} {}", time(start), basis.title().to_lowercase()),
            )?;
        }
    }
    Ok(())
}

fn shown(result: &SavedResult) -> &[Candidate] {
    &result.candidates[..result.candidates.len().min(MOST_CANDIDATES)]
}

fn bars(candidate: &Candidate) -> Vec<(Basis, Phases)> {
    Basis::BOTH.into_iter().filter_map(|basis| Some((basis, basis.of(candidate)?))).collect()
}
