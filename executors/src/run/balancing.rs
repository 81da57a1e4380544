//! Moves the edges between parts, once rows turn out to differ so much in length that equal counts are unequal work.
//!
//! Every array of that length is then cut there too, so that the vectors of a matrix stay with its rows.

use std::sync::Arc;

use scl_lang::ir::Atom;
use spp_placement::access::Rows;
use spp_placement::balance::{Balance, ROW_WORK, TOLERATED};
use spp_placement::ranges::Ranges;
use spp_placement::walk::Launch;

use super::error::Stop;
use super::executor::Executor;
use super::memories::{Array, Column};

impl Executor<'_> {
    /// Collective. The first rows of a length decide, if they recur or if no rank has to fetch them.
    pub(super) fn balance(&mut self, launch: &Launch<Column>) -> Result<(), Stop> {
        let count = launch.cut.rows;
        let undecided = |rows: &&Rows| {
            rows.first == Atom::int(0)
                && !self.team.is_one_memory()
                && !self.team.balances.contains_key(&count)
        };
        let Some(rows) = launch.plan.rows.as_ref().filter(undecided) else { return Ok(()) };
        let (offsets, edges) = (&mut *launch.args.column(rows.offsets).borrow_mut(), self.team.edges());
        let large = launch.work.saturating_mul(count as u64) >= self.team.grain * edges.len() as u64;
        let worth_a_look = launch.plan.rows_suit_sell || offsets.distribution.is_everywhere();
        if edges.len() <= 2 || offsets.len <= count || !large || !worth_a_look {
            return Ok(());
        }
        if !offsets.distribution.is_everywhere() && self.is_even(offsets, launch)? {
            self.team.balances.insert(count, None);
            return Ok(());
        }
        let samples = Balance::samples(count, edges.len() - 1).map(|row| row as i64..row as i64 + 1);
        let samples = Ranges::of(samples.collect());
        self.memories.share(offsets, &samples)?;
        self.memories.bring(offsets, 0, &samples)?;
        let balance = Balance::of(count, &edges, |row| offsets.memory().ints()[row]);
        self.team.balances.insert(count, balance.map(Arc::new));
        Ok(())
    }

    /// Whether no rank has much more than its share. Unlike the samples of a new cut, this takes only log P messages.
    fn is_even(&mut self, offsets: &mut Array, launch: &Launch<Column>) -> Result<bool, Stop> {
        let own = launch.cut.rank(&self.team, self.comm.rank());
        self.memories.fetch(offsets, &Ranges::of_values([own.start as i64, own.end as i64].into_iter()))?;
        let ends = offsets.memory().ints();
        let work = (ends[own.end] - ends[own.start]) as u64 + (ROW_WORK * own.len()) as u64;
        let join = |_, left: &mut [u64], right: &[u64]| {
            (left[0], left[1]) = (left[0].max(right[0]), left[1] + right[1])
        };
        let all = self.comm.all_reduce(vec![work; 2], join);
        Ok(all[0] as f64 <= TOLERATED * all[1] as f64 / self.team.ranks as f64)
    }
}
