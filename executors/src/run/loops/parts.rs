//! Lets each part of a team change its own stretch of a column in place.

use std::rc::Rc;

use spp_placement::loops::Findings;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Writes;

use super::Trips;
use crate::run::executor::{Executor, Values};

impl Executor<'_> {
    pub(super) fn writes_of_parts(&self, trips: &Trips, findings: &Findings) -> Option<Vec<Writes>> {
        let lengths = trips.all_changed().map(|column| column.borrow().len);
        Writes::of(findings, (&trips.launch.cut, &self.team, 0..self.team.ranks), lengths)
    }

    /// Gives each part what it reads and the old contents of its stretches, and has `run` run the trips.
    pub(super) fn in_parts(
        &mut self,
        trips: &Trips,
        writes: &[Writes],
        run: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        if self.team.is_one_memory() {
            return run(self);
        }
        let rank = self.comm.rank();
        let parts: Vec<_> =
            (0..self.team.units.len()).map(|unit| trips.launch.cut.part(&self.team, rank, unit)).collect();
        for (column, writes) in trips.all_changed().zip(writes) {
            self.memories.fetch_to_rank(&mut column.borrow_mut(), &Ranges::union_of(writes.of_rank(rank)))?;
            self.bring(column, &parts, writes.of_rank(rank))?;
        }
        self.supply(&trips.launch, &parts)?;
        let results = run(self)?;
        for (column, writes) in trips.all_changed().zip(writes) {
            let array = &mut *column.borrow_mut();
            array.distribution = Rc::new(writes.made((rank, &mut array.held), &array.distribution));
        }
        Ok(results)
    }
}
