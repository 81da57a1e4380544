//! An axis with ticks of its own choosing. It maps every number, even one that is not finite, into its length.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::text;

/// The room beyond the data at either end, as a share of their range.
const MARGIN: f64 = 0.05;
const MOST_TIME_TICKS: usize = 6;

#[derive(Clone)]
pub struct Axis {
    logarithmic: bool,
    /// Of the logarithms, if it is logarithmic.
    ends: Range<f64>,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Logarithmic, over at least a factor of 4.
    pub fn times(seconds: impl Iterator<Item = f64>) -> Axis {
        let logarithms = seconds.filter(|&seconds| is_drawable(seconds)).map(f64::log10);
        let mut axis = Axis { logarithmic: true, ends: around(logarithms, 4f64.log10()), ticks: Vec::new() };
        let decades = axis.ends.start.floor() as i32..=axis.ends.end.ceil() as i32;
        let multiples = |factors: &[f64]| -> Vec<f64> {
            let all = decades
                .clone()
                .flat_map(|decade| factors.iter().map(move |factor| factor * 10f64.powi(decade)));
            all.filter(|tick| axis.ends.contains(&tick.log10())).collect()
        };
        let mut choices = [&[1.0, 2.0, 5.0][..], &[1.0, 3.0]].into_iter().map(multiples);
        let ticks = choices.find(|ticks| ticks.len() <= MOST_TIME_TICKS).unwrap_or_else(|| multiples(&[1.0]));
        let stride = ticks.len().div_ceil(MOST_TIME_TICKS).max(1);
        axis.ticks = ticks.into_iter().step_by(stride).map(|tick| (tick, round_time(tick))).collect();
        axis
    }

    /// Linear, from zero to a little beyond `longest`.
    pub fn durations(longest: f64) -> Axis {
        let end = if is_drawable(longest) { longest } else { 1.0 };
        let decade = 10f64.powf((end / 6.0).log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * decade).find(|step| end / step <= 6.0);
        let ticks = (1..=6).map(|k| f64::from(k) * step.unwrap_or(10.0 * decade)).filter(|&tick| tick <= end);
        Axis::linear(
            0.0..end,
            ticks.map(|tick| (tick, round_time(tick))).chain([(0.0, "0".into())]).collect(),
        )
    }

    /// With a tick at each of the ascending `marks` that has room for its label, when `characters` fill the axis.
    /// It is logarithmic where that spreads the marks more evenly.
    pub fn marked(marks: Vec<(f64, String)>, characters: f64) -> Axis {
        let over = |logarithmic: bool| {
            let places = marks.iter().map(|&(at, _)| if logarithmic { at.log10() } else { at });
            Axis { logarithmic, ends: around(places, 0.0), ticks: Vec::new() }
        };
        let widest_gap = |axis: &Axis| {
            marks.windows(2).map(|pair| axis.share(pair[1].0) - axis.share(pair[0].0)).fold(0.0, f64::max)
        };
        let positive = marks.iter().all(|&(at, _)| at > 0.0);
        let mut axis = over(positive && widest_gap(&over(true)) <= widest_gap(&over(false)) + 1e-9);
        let mut free = f64::NEG_INFINITY;
        for (at, label) in marks {
            let half = (label.chars().count() + 1) as f64 / characters / 2.0;
            if axis.share(at) - half >= free {
                free = axis.share(at) + half;
                axis.ticks.push((at, label));
            }
        }
        axis
    }

    pub fn linear(ends: Range<f64>, ticks: Vec<(f64, String)>) -> Axis {
        Axis { logarithmic: false, ends, ticks }
    }

    /// How far along the axis `value` lies, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        let place = if self.logarithmic { value.log10() } else { value };
        let share = (place - self.ends.start) / (self.ends.end - self.ends.start);
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }
}

/// Whether a logarithmic axis has a place for it.
pub fn is_drawable(seconds: f64) -> bool {
    (1e-12..1e15).contains(&seconds)
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        first + (self.share(*value) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(at, _)| at).filter(|_| !hint.weight().allow_light_points()).collect()
    }

    fn range(&self) -> Range<f64> {
        let value = |place: f64| if self.logarithmic { 10f64.powf(place) } else { place };
        value(self.ends.start)..value(self.ends.end)
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|(at, _)| at == value).map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

/// A range that holds `places` with a margin, and is at least `least` long.
fn around(places: impl Iterator<Item = f64>, least: f64) -> Range<f64> {
    let hull = places.map(|at| (at, at)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = hull.unwrap_or_default();
    let margin = (MARGIN * (high - low)).max((least - (high - low)) / 2.0);
    let margin = if margin > 0.0 { margin } else { 1.0 };
    low - margin..high + margin
}

/// Ticks are round numbers of seconds, which would not be round in minutes or hours.
fn round_time(seconds: f64) -> String {
    let (factor, unit) = match seconds {
        ..0.9995e-3 => (1e6, "µs"),
        ..0.9995 => (1e3, "ms"),
        _ => (1.0, "s"),
    };
    format!("{} {unit}", text::number(seconds * factor, 3))
}
