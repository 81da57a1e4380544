//! Lets each part of a team change its own stretch of a column in place, and keeps track of where that then lies.

use std::ops::Range;

use super::{Distribution, Residency};
use crate::loops::Findings;
use crate::ranges::Ranges;
use crate::team::{Cut, Team};

/// As a [`Distribution`] has them, and then by unit: elements that hold all that the part writes of one column.
pub struct Writes(Vec<Vec<Ranges>>);

impl Writes {
    /// For each of the columns that a loop changes, which have these lengths. `None` if two stretches overlap.
    pub fn of(
        findings: &Findings,
        (cut, team, watched): (&Cut, &Team, Range<usize>),
        lengths: impl Iterator<Item = usize>,
    ) -> Option<Vec<Writes>> {
        let of_column = |(column, len): (usize, usize)| {
            let of_points = |Range { start, end }: Range<usize>| {
                let trips = [start / cut.width..end / cut.width, 0..cut.width];
                findings.written(column, trips).intersection(&(0..len).into())
            };
            let of_rank =
                |rank| (0..team.units.len()).map(|unit| of_points(cut.part(team, rank, unit))).collect();
            let mut sets: Vec<Vec<Ranges>> = watched.clone().map(of_rank).collect();
            let all = Ranges::union_of(sets.iter().flatten());
            let are_apart = all.count() == sets.iter().flatten().map(Ranges::count).sum();
            sets.extend((watched.len() < team.ranks).then(|| vec![of_points(0..cut.size()).without(&all)]));
            are_apart.then_some(Writes(sets))
        };
        lengths.enumerate().map(of_column).collect()
    }

    /// By unit.
    pub fn of_rank(&self, position: usize) -> &[Ranges] {
        &self.0[position]
    }

    /// Notes in what one rank holds that all have been made, and gives what `before` has become.
    pub fn made(&self, (position, held): (usize, &mut Residency), before: &Distribution) -> Distribution {
        let written = Ranges::union_of(self.0.iter().flatten());
        held.each_mut()
            .zip(&self.0[position])
            .for_each(|(valid, own)| *valid = valid.without(&written).union(own));
        let owned = |(k, own)| before.of(k).without(&written).union(&Ranges::union_of(own));
        Distribution(self.0.iter().enumerate().filter(|_| self.0.len() > 1).map(owned).collect())
    }
}
