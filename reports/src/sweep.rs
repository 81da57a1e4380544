//! The results for several values of one input, and the sizes at which another placement becomes the fastest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Candidate, Phases, SavedResult};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub input: String,
    /// What the sizes measure. Without it the values have no size, and are numbered from 1.
    pub axis: Option<String>,
    /// The placements or strategies that are followed from value to value.
    pub series: Vec<String>,
    /// In the order in which the values were given.
    pub points: Vec<Point>,
    pub crossovers: Vec<Crossover>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// As it was typed.
    pub value: String,
    pub size: f64,
    /// The candidate that stands for each series. It is `None` if that does not fit in memory.
    pub places: BTreeMap<String, Option<String>>,
    #[serde(flatten)]
    pub result: SavedResult,
}

/// The series with the least total time changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crossover {
    pub basis: Basis,
    pub from: String,
    pub to: String,
    /// The nearest values on either side whose times are known.
    pub between: [String; 2],
    /// Where the two times meet, if both are known on both sides.
    pub size: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Predicted,
    Measured,
}

impl Sweep {
    /// `probes` are further points, which serve only to narrow the crossovers down.
    pub fn new(
        input: String,
        axis: Option<String>,
        series: Vec<String>,
        points: Vec<Point>,
        probes: &[Point],
    ) -> Sweep {
        let all = || points.iter().chain(probes);
        let crossovers = Basis::BOTH.into_iter().flat_map(|basis| {
            changes(all(), basis).into_iter().filter_map(move |pair| Crossover::between(pair, basis))
        });
        let crossovers = crossovers
            .map(|found| Crossover { size: found.size.filter(|_| axis.is_some()), ..found })
            .collect();
        Sweep { input, axis, series, points, crossovers }
    }

    /// Whether several series were compared at some point.
    pub(crate) fn compares(&self, basis: Basis) -> bool {
        self.points.iter().any(|point| point.times(basis).count() > 1)
    }
}

/// The neighbours in size that have different winners, from the least size.
pub fn changes<'a>(points: impl Iterator<Item = &'a Point>, basis: Basis) -> Vec<[&'a Point; 2]> {
    let points = by_size(points.filter(|point| point.winner(basis).is_some()));
    let pairs = points.windows(2).map(|pair| [pair[0], pair[1]]);
    pairs.filter(|[before, after]| before.winner(basis) != after.winner(basis)).collect()
}

pub(crate) fn by_size<'a>(points: impl Iterator<Item = &'a Point>) -> Vec<&'a Point> {
    let mut points: Vec<_> = points.collect();
    points.sort_by(|a, b| a.size.total_cmp(&b.size));
    points
}

impl Point {
    pub(crate) fn candidate(&self, series: &str) -> Option<&Candidate> {
        let place = self.places.get(series)?.as_ref()?;
        self.result.candidates.iter().find(|candidate| candidate.place == *place)
    }

    pub(crate) fn time(&self, series: &str, basis: Basis) -> Option<Phases> {
        basis.of(self.candidate(series)?)
    }

    /// There is none unless every series has a time: one that was not run may be the fastest.
    pub(crate) fn winner(&self, basis: Basis) -> Option<&str> {
        let complete = self.times(basis).count() == self.places.values().flatten().count();
        self.times(basis).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(series, _)| series).filter(|_| complete)
    }

    fn times(&self, basis: Basis) -> impl Iterator<Item = (&str, f64)> {
        self.places
            .keys()
            .filter_map(move |series| Some((series.as_str(), self.time(series, basis)?.total())))
    }
}

impl Crossover {
    /// It takes both times to follow powers of the size between the two points.
    fn between([before, after]: [&Point; 2], basis: Basis) -> Option<Crossover> {
        let (from, to) = (before.winner(basis)?, after.winner(basis)?);
        let lead =
            |point: &Point| Some((point.time(to, basis)?.total() / point.time(from, basis)?.total()).ln());
        let size = lead(before).zip(lead(after)).map(|(first, last)| {
            let way = first / (first - last);
            match before.size > 0.0 {
                true => before.size * (after.size / before.size).powf(way),
                false => before.size + way * (after.size - before.size),
            }
        });
        let between = [before.value.clone(), after.value.clone()];
        Some(Crossover {
            basis,
            from: from.into(),
            to: to.into(),
            between,
            size: size.filter(|s| s.is_finite()),
        })
    }
}

impl Basis {
    pub const BOTH: [Basis; 2] = [Basis::Predicted, Basis::Measured];

    pub(crate) fn of(self, candidate: &Candidate) -> Option<Phases> {
        match self {
            Basis::Predicted => candidate.predicted,
            Basis::Measured => candidate.measured,
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Basis::Predicted => "Predicted",
            Basis::Measured => "Measured",
        }
    }
}
