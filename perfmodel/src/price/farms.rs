//! The price of a farm: that of an even pass, stretched by its *imbalance*. That is found by dealing out batches
//! whose costs come from a sample of the tasks, each to the worker that is free first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use spp_placement::tasks::Batches;
use spp_placement::walk::Launch;

use super::pricer::{Pricer, Values, sampled};
use super::residency::Column;
use crate::Bound;
use crate::teamwork::FarmBalance;

/// The launches of one thread that drawing a batch and keeping its record are worth.
const BATCH_LAUNCHES: f64 = 0.2;
/// The mean cost of a task, in the whole units that the dealing counts in.
const TICKS: f64 = 1e6;

impl<'p> Pricer<'_, 'p> {
    pub fn price_farm(&mut self, launch: Launch<Column<'p>>, batches: Batches) -> Values<'p> {
        let (step, cut, team) = (launch.args.step.id, launch.cut, self.units.team.clone());
        self.current = Some(step);
        launch.plan.accesses.reads.iter().for_each(|read| self.replicate(launch.args.column(read.column)));
        let values: Vec<_> = launch.args.values.iter().map(sampled).collect();
        let tasks = self.sampler.tasks(&self.plan.steps[step.0], &values, &launch.shape());
        let costs: Vec<f64> =
            tasks.iter().map(|task| 1.0 + task.dot(&self.units.profile.cpu.rates.operation_ns)).collect();
        let rows = makespan(&costs, batches, team.workers());
        let batches = batches.count;
        let imbalance = rows * team.workers() as f64 / cut.rows as f64 - 1.0;
        self.teamwork.farms.entry(step).or_insert(FarmBalance { tasks: cut.size(), batches, imbalance });

        let (even, results) = self.aside(|this| this.price_pass(launch));
        let even_rows = (cut.rank(&team, self.rank()).len() / cut.width).div_ceil(team.threads()).max(1);
        self.account.add(&even, self.weight * rows / even_rows as f64);
        let own_batches = batches as f64 / team.workers() as f64;
        self.spend(Bound::Launches, own_batches * BATCH_LAUNCHES * self.units.launch(1));
        self.spend(Bound::Messages, if team.ranks > 1 { 3.0 * self.units.collective() } else { 0.0 });
        results
    }
}

/// When the last worker finishes, in rows of the mean cost. `costs` are those of rows spread evenly over all.
fn makespan(costs: &[f64], dealt: Batches, workers: usize) -> f64 {
    let Batches { rows, count: batches, .. } = dealt;
    let cost_of = |batch: usize| {
        let own = dealt.rows_of(batch);
        own.len() as f64
            * costs[((own.start + own.len() / 2) as f64 / rows as f64 * costs.len() as f64) as usize]
    };
    let total: f64 = (0..batches).map(cost_of).sum();
    let mut free: BinaryHeap<Reverse<u64>> = (0..workers).map(|_| Reverse(0)).collect();
    for batch in 0..batches {
        let ticks = (cost_of(batch) / total * TICKS * batches as f64) as u64;
        free.peek_mut().into_iter().for_each(|mut first| first.0 += ticks);
    }
    let last = free.into_iter().map(|Reverse(time)| time).max().unwrap_or(0);
    (last as f64 / (TICKS * batches as f64)).max(1.0 / workers as f64) * rows as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_task_delays_the_end_only_if_it_comes_late() {
        let span =
            |costs: &[f64]| (makespan(costs, Batches::new(5, 1, 2, 3), 2) * 1.6 * 100.0).round() / 100.0;
        assert_eq!(span(&[4.0, 1.0, 1.0, 1.0, 1.0]), 4.0);
        assert_eq!(span(&[1.0, 1.0, 1.0, 1.0, 4.0]), 6.0);
    }
}
