//! Lets each part of a team change its own stretch of a column in place, and keeps track of where that then lies.

use std::ops::Range;
use std::rc::Rc;

use spp_placement::loops::Findings;
use spp_placement::ranges::Ranges;

use super::Trips;
use crate::run::error::Stop;
use crate::run::executor::{Executor, Values};
use crate::run::memories::Distribution;

/// For each changed column, rank and unit: elements that hold all that the part writes.
pub(super) struct Writes(Vec<Vec<Vec<Ranges>>>);

impl Executor<'_> {
    /// `None` if the stretches of two parts overlap.
    pub(super) fn writes_of_parts(&self, trips: &Trips, findings: &Findings) -> Option<Writes> {
        let (cut, team) = (&trips.launch.cut, &self.team);
        let of_column = |column: usize| {
            let all = trips.changed(column).borrow().all();
            let of_part = |rank, unit| {
                let Range { start, end } = cut.part(team, rank, unit);
                findings
                    .written(column, [start / cut.width..end / cut.width, 0..cut.width])
                    .intersection(&all)
            };
            let of_rank = |rank| (0..team.units.len()).map(|unit| of_part(rank, unit)).collect();
            let sets: Vec<Vec<Ranges>> = (0..team.ranks).map(of_rank).collect();
            let each = || sets.iter().flatten();
            (union(each()).count() == each().map(Ranges::count).sum()).then_some(sets)
        };
        (0..trips.hybrid.columns.len()).map(of_column).collect::<Option<_>>().map(Writes)
    }

    /// Gives each part what it reads and the old contents of its stretches, and has `run` run the trips.
    pub(super) fn in_parts(
        &mut self,
        trips: &Trips,
        writes: &Writes,
        run: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        if self.team.is_one_memory() {
            return run(self);
        }
        let rank = self.comm.rank();
        let parts: Vec<_> =
            (0..self.team.units.len()).map(|unit| trips.launch.cut.part(&self.team, rank, unit)).collect();
        self.supply_stretches(trips, writes, &parts)?;
        self.supply(&trips.launch, &parts)?;
        let results = run(self)?;
        for (column, sets) in trips.all_changed().zip(&writes.0) {
            let (array, written) = (&mut *column.borrow_mut(), union(sets.iter().flatten()));
            array
                .held
                .each_mut()
                .zip(&sets[rank])
                .for_each(|(valid, own)| *valid = valid.without(&written).union(own));
            if self.team.ranks > 1 {
                let held = |(rank, own): (usize, &Vec<Ranges>)| {
                    array.distribution.of(rank).without(&written).union(&union(own.iter()))
                };
                array.distribution = Rc::new(Distribution(sets.iter().enumerate().map(held).collect()));
            }
        }
        Ok(results)
    }

    fn supply_stretches(
        &mut self,
        trips: &Trips,
        writes: &Writes,
        parts: &[Range<usize>],
    ) -> Result<(), Stop> {
        for (column, sets) in trips.all_changed().zip(&writes.0) {
            let own = &sets[self.comm.rank()];
            self.memories.fetch_to_rank(&mut column.borrow_mut(), &union(own.iter()))?;
            self.bring(column, parts, own)?;
        }
        Ok(())
    }
}

fn union<'r>(sets: impl Iterator<Item = &'r Ranges>) -> Ranges {
    Ranges::of(sets.flat_map(Ranges::runs).cloned().collect())
}
