//! A sweep in words: its times as tables for a terminal, and its crossovers as sentences.

use crate::sweep::{Basis, Crossover, Point, Sweep};
use crate::table::Align::{Left, Right};
use crate::table::render;
use crate::text::{number, time};

impl Sweep {
    /// A table of total times for each basis that has any, with an arrow at the least, and then the crossovers.
    pub fn text(&self) -> String {
        let tables =
            Basis::BOTH.into_iter().filter(|&basis| self.has(basis)).map(|basis| self.table(basis) + "\n");
        tables.chain(self.verdicts().into_iter().map(|sentence| sentence + "\n")).collect()
    }

    /// What the predictions take for granted at some value, each once.
    pub fn assumptions(&self) -> Vec<&str> {
        let mut sentences = Vec::new();
        for sentence in self.points.iter().flat_map(|point| &point.result.assumptions) {
            if !sentences.contains(&sentence.as_str()) {
                sentences.push(sentence.as_str());
            }
        }
        sentences
    }

    pub(crate) fn has(&self, basis: Basis) -> bool {
        self.points.iter().any(|point| self.series.iter().any(|series| point.time(series, basis).is_some()))
    }

    /// The axis, unless its sizes would only repeat the values.
    pub(crate) fn size_heading(&self) -> Option<&str> {
        self.axis.as_deref().filter(|&axis| axis != self.input)
    }

    /// A sentence for each crossover, or one that says that there is none.
    pub(crate) fn verdicts(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for basis in Basis::BOTH.into_iter().filter(|&basis| self.compares(basis)) {
            let found: Vec<_> = self.crossovers.iter().filter(|found| found.basis == basis).collect();
            let steady =
                self.points.iter().find_map(|point| point.winner(basis)).filter(|_| found.is_empty());
            sentences.extend(found.into_iter().map(|found| self.sentence(found)));
            sentences.extend(steady.map(|series| {
                format!("{}: no crossover; {series} is the fastest at every value.", basis.title())
            }));
        }
        sentences
    }

    fn sentence(&self, Crossover { basis, from, to, between: [before, after], size }: &Crossover) -> String {
        let at =
            self.axis.as_ref().zip(*size).map(|(axis, at)| format!(" at about {axis} = {},", number(at, 3)));
        let (title, input) = (basis.title(), &self.input);
        let at = at.unwrap_or_default();
        format!("{title} crossover: {to} overtakes {from}{at} between {input} = {before} and {after}.")
    }

    fn table(&self, basis: Basis) -> String {
        let mut columns = vec![(self.input.as_str(), Left)];
        columns.extend(self.size_heading().map(|axis| (axis, Right)));
        columns.extend(self.series.iter().map(|series| (series.as_str(), Right)));
        columns.push(("best", Left));
        let row = |point: &Point| {
            let mut row = vec![point.value.clone()];
            row.extend(self.size_heading().map(|_| number(point.size, 15)));
            row.extend(self.series.iter().map(|series| cell(point, series, basis)));
            row.push(point.winner(basis).and_then(|series| point.places[series].clone()).unwrap_or_default());
            row
        };
        format!("{} total time\n{}", basis.title(), render(columns, self.points.iter().map(row)))
    }
}

fn cell(point: &Point, series: &str, basis: Basis) -> String {
    let arrow = if point.winner(basis) == Some(series) { "→ " } else { "" };
    match (point.time(series, basis), point.places.get(series)) {
        (Some(phases), _) => format!("{arrow}{}", time(phases.total())),
        (None, Some(None)) => "too large".into(),
        (None, _) => "-".into(),
    }
}
