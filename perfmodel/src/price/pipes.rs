//! The price of a pipe. Its first item takes the *latency*, the sum of its segments' times. Each further item takes the
//! *service time*: the most that any segment needs for an item, divided by its replicas.

use scl_lang::fault::Fault;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::tasks::{Level, Pipeline};
use spp_placement::walk::Value;

use super::account::Account;
use super::pricer::{Pricer, Values};
use super::tasks::{Errand, Outcome, Outcomes};
use crate::Bound;
use crate::teamwork::PipeTimes;

/// The items that are walked after the first.
const LATER_ITEMS: usize = 4;
/// The launches that passing an item on within a rank is worth.
const HANDOVER_LAUNCHES: f64 = 4.0;

impl<'p> Pricer<'_, 'p> {
    pub fn price_pipe(&mut self, errand: Errand<'_, 'p>, pipeline: &Pipeline) -> Outcomes<'p> {
        let (count, segments) = (errand.brief.count, &pipeline.segments);
        self.distribute(errand, self.units.team.ranks);
        // The first item also finds memory fresh and captures not yet on the device.
        let (first, columns) = self.through(errand, pipeline, 0)?;
        first.iter().for_each(|account| self.account.add(account, self.weight));
        let mut outcomes = vec![Outcome { task: 0, times: 1.0, columns }];

        let samples = LATER_ITEMS.min(count - 1);
        let mut means = if samples == 0 { first } else { vec![Account::default(); segments.len()] };
        for task in (0..samples).map(|k| 1 + (2 * k + 1) * (count - 1) / (2 * samples)) {
            let (accounts, columns) = self.through(errand, pipeline, task)?;
            means
                .iter_mut()
                .zip(&accounts)
                .for_each(|(mean, account)| mean.add(account, 1.0 / samples as f64));
            outcomes.push(Outcome { task, times: (count - 1) as f64 / samples as f64, columns });
        }
        let lanes = pipeline.lanes(&self.units.team);
        let times = segments.iter().cloned().zip(means.iter().map(|mean| mean.phases.total())).collect();
        self.teamwork.pipes.entry(errand.brief.step.id).or_insert(PipeTimes { lanes, segments: times });

        let later = |replicas: usize| (count.div_ceil(lanes * replicas) - 1) as f64;
        let accounts: Vec<_> =
            means.into_iter().zip(segments.iter().map(|segment| later(segment.replicas))).collect();
        self.pay_side_by_side(&accounts);
        Ok(outcomes)
    }

    /// What each segment spends on one item, and the item's value.
    fn through(
        &mut self,
        errand: Errand<'_, 'p>,
        pipeline: &Pipeline,
        task: usize,
    ) -> Result<(Vec<Account>, Values<'p>), Fault> {
        let threads = pipeline.segments.iter().map(|segment| segment.replicas * segment.team.threads());
        let busy = if pipeline.level == Level::Ranks { 1 } else { threads.sum() };
        let (mut accounts, mut columns) = (Vec::<Account>::new(), errand.brief.items(errand.values));
        for segment in &pipeline.segments {
            let (handover, ()) = self.aside(|this| this.hand_on(pipeline.level, &columns));
            let work = |this: &mut Self| this.stages(errand, (task, segment.stages.clone()), columns);
            let (mut account, value) = self.as_subteam(&segment.team, busy, work);
            // Both ends of a queue or a message take part.
            if let Some(before) = accounts.last_mut() {
                [before, &mut account].into_iter().for_each(|end| end.add(&handover, 1.0));
            }
            accounts.push(account);
            columns = value?;
        }
        Ok((accounts, columns))
    }

    fn hand_on(&mut self, level: Level, item: &Values<'p>) {
        self.spend(Bound::Launches, HANDOVER_LAUNCHES * self.units.launch(1));
        if level == Level::Ranks {
            let columns = || item.iter().filter_map(Value::column).map(|column| column.borrow());
            let bytes = columns().map(|array| array.bytes(&array.all())).sum();
            // An exchange both sends and receives, whereas each end here does one.
            let seconds =
                self.units.exchange(1, bytes / 2.0) + columns().count() as f64 * self.units.exchange(1, 0.0);
            self.spend(Bound::Messages, seconds);
            self.note(Activity::Exchange, UnitKind::Cpu, bytes, seconds);
        }
    }
}
