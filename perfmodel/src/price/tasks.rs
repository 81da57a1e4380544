//! The price of a `Tasks` step. The pricer walks a sample of each subteam's tasks as that subteam, with the node's
//! other workers contending, and the step takes as long as the slowest.

use std::mem;
use std::ops::Range;

use scl_lang::fault::Fault;
use scl_lang::ir::TaskForm;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::tasks::{Assignment, Level, Schedule, Subteam};
use spp_placement::team::Team;
use spp_placement::walk::{Brief, Dispatch, Value};

use super::account::Account;
use super::pricer::{Pricer, Values, on_host};
use super::residency::Column;
use super::units::Demand;
use crate::Bound;
use crate::sample::Summary;

/// The tasks that are walked of those that one subteam runs in turn, and the subteams of a `teamsplit`.
const SAMPLED: usize = 4;
/// The launches that making a subteam's executor and taking back its results are worth.
const SUBTEAM_LAUNCHES: f64 = 8.0;
/// The statements that may be interpreted to find one element.
pub const ELEMENT_FUEL: i64 = 20_000;
/// Calls are walked to this depth only, since a recursion on computed data may never seem to end.
pub const DEEPEST_CALL: usize = 32;

/// The columns of one task's value, and how many tasks it stands for.
pub struct Outcome<'p> {
    pub task: usize,
    pub times: f64,
    pub columns: Values<'p>,
}

pub type Outcomes<'p> = Result<Vec<Outcome<'p>>, Fault>;

/// A step in hand.
#[derive(Clone, Copy)]
pub struct Errand<'e, 'p> {
    pub brief: &'e Brief<'e>,
    pub values: &'e Values<'p>,
}

impl<'p> Pricer<'_, 'p> {
    pub fn price_tasks(&mut self, dispatch: Dispatch<Column<'p>>) -> Result<Values<'p>, Fault> {
        let Dispatch { values, brief, assignment } = dispatch;
        let errand = Errand { brief: &brief, values: &values };
        self.current = Some(brief.step.id);
        let outcomes = match &assignment {
            Assignment::Subteams(schedule) => {
                self.teamwork.schedules.entry(brief.step.id).or_insert_with(|| schedule.clone());
                self.follow(errand, schedule)
            }
            Assignment::Pipeline(pipeline) => self.price_pipe(errand, pipeline),
            Assignment::Workers => self.price_workers(errand),
        }?;
        self.current = Some(brief.step.id);
        if self.units.team.ranks > 1 {
            let seconds = 3.0 * self.units.collective();
            self.spend(Bound::Messages, seconds);
            self.note(Activity::Collective, UnitKind::Cpu, 0.0, seconds);
        }
        Ok(self.results(&brief, outcomes))
    }

    /// What `work` costs when it is done once. Nothing is paid yet.
    pub fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (Account, T) {
        let outer = (mem::take(&mut self.account), mem::replace(&mut self.weight, 1.0));
        let result = work(self);
        self.weight = outer.1;
        (mem::replace(&mut self.account, outer.0), result)
    }

    /// Does `work` as `team`, while so many workers of each rank are `busy`.
    pub fn as_subteam<T>(
        &mut self,
        team: &Team,
        busy: usize,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (Account, T) {
        let has_own_device = !team.has_cpu && !self.units.has_cpu_device();
        let alike =
            if has_own_device { 1 } else { (busy as f64 / team.threads() as f64).round().max(1.0) as usize };
        let outer = (mem::replace(&mut self.units.team, team.clone()), self.units.local_ranks);
        self.units.local_ranks *= alike;
        let priced = self.aside(work);
        (self.units.team, self.units.local_ranks) = outer;
        priced
    }

    /// Pays for the slowest of `accounts`, and enters in the ledger the steps that only the others ran. Each account comes with how
    /// often it is incurred.
    pub fn pay_side_by_side(&mut self, accounts: &[(Account, f64)]) {
        let seconds = |(account, times): &(Account, f64)| account.phases.total() * times;
        let mut order: Vec<_> = accounts.iter().collect();
        order.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        let Some((slowest, times)) = order.first() else { return };
        self.account.add(slowest, self.weight * times);
        let mut entered = slowest.ledger().entries;
        for (account, times) in &order[1..] {
            for (entry, tally) in account.ledger().entries {
                let figures = match entered.insert(entry, tally) {
                    None => [tally.calls as f64, tally.bytes as f64, tally.seconds],
                    Some(_) => [0.0, tally.bytes as f64, 0.0],
                };
                self.account.note(entry, figures.map(|figure| figure * times * self.weight));
            }
        }
    }

    /// Brings the captures to the host of each subteam. Of the items it needs one part in `subteams`.
    pub fn distribute(&mut self, Errand { brief, values }: Errand<'_, 'p>, subteams: usize) {
        self.current = Some(brief.step.id);
        for (var, value) in brief.step.captures.iter().zip(values) {
            let Some(column) = value.column() else { continue };
            let is_captured = brief.plan.stages.iter().any(|stage| stage.captures.contains(var));
            let all = column.borrow().all();
            let share = if is_captured { 1.0 } else { 0.5 / subteams as f64 };
            self.fetch(column, |_| all.clone(), all.count() as f64 * share);
            column.borrow_mut().distribution = self.memories.distributions.everywhere();
            column.borrow_mut().held.leave_devices();
        }
        self.spend(Bound::Launches, SUBTEAM_LAUNCHES * self.units.launch(self.units.team.threads()));
    }

    /// Walks some stages of a task with the team in hand, which leaves its value on the host.
    pub fn stages(
        &mut self,
        Errand { brief, values }: Errand<'_, 'p>,
        (task, stages): (usize, Range<usize>),
        mut columns: Values<'p>,
    ) -> Result<Values<'p>, Fault> {
        let team = self.units.team.clone();
        for stage in stages {
            columns = brief.walk((&team, self), values, (task, stage), columns)?.0;
        }
        self.current = Some(brief.step.id);
        for column in columns.iter().filter_map(Value::column) {
            let own = self.own_block(column.borrow().summary.length);
            self.bring(column, 0, &own, f64::INFINITY);
        }
        Ok(columns)
    }

    fn follow(&mut self, errand: Errand<'_, 'p>, schedule: &Schedule) -> Outcomes<'p> {
        let (level, subteams) = match schedule {
            Schedule::InTurn(tasks) => return self.in_turn(errand, tasks),
            Schedule::Apart(level, subteams) => (*level, subteams),
        };
        self.distribute(errand, subteams.len());
        let threads = subteams.iter().map(|subteam| subteam.team.threads());
        let busy = if level == Level::Ranks { self.units.team.threads() } else { threads.sum() };
        let (mut accounts, mut outcomes) = (Vec::new(), Vec::new());
        for (Subteam { team, schedule, .. }, times) in sample(errand.brief, subteams) {
            let (account, done) = self.as_subteam(team, busy, |this| this.follow(errand, schedule));
            outcomes
                .extend(done?.into_iter().map(|outcome| Outcome { times: outcome.times * times, ..outcome }));
            accounts.push((account, 1.0));
        }
        self.pay_side_by_side(&accounts);
        Ok(outcomes)
    }

    fn in_turn(&mut self, errand: Errand<'_, 'p>, tasks: &[usize]) -> Outcomes<'p> {
        let (brief, mut outcomes) = (errand.brief, Vec::new());
        for (&task, times) in sample(brief, tasks) {
            let outer = self.weight;
            self.weight *= times;
            let columns = self.stages(errand, (task, brief.stages_of(task)), brief.items(errand.values));
            self.weight = outer;
            outcomes.push(Outcome { task, times, columns: columns? });
        }
        Ok(outcomes)
    }

    fn price_workers(&mut self, errand: Errand<'_, 'p>) -> Outcomes<'p> {
        self.distribute(errand, 1);
        let (team, workers) = (self.units.team.clone(), (0..errand.brief.count).collect::<Vec<_>>());
        let (mut accounts, mut outcomes) = (Vec::new(), Vec::new());
        for (&task, times) in sample(errand.brief, &workers) {
            let work = |this: &mut Self| this.stages(errand, (task, 0..1), Vec::new());
            let (account, columns) = self.as_subteam(&team.of_threads(0..1, false), team.threads(), work);
            outcomes.push(Outcome { task, times, columns: columns? });
            accounts.push((account, 1.0));
        }
        self.pay_side_by_side(&accounts);
        Ok(outcomes)
    }

    /// The values of a partition stay as they are; those of other tasks are copied end to end.
    fn results(&mut self, brief: &Brief, mut outcomes: Vec<Outcome<'p>>) -> Values<'p> {
        if brief.tasks.form == TaskForm::Partition {
            outcomes.sort_by_key(|outcome| outcome.task);
            let columns: Values = outcomes.into_iter().flat_map(|outcome| outcome.columns).collect();
            // The subteam that holds one is likely to be the next that reads it.
            for column in columns.iter().filter_map(Value::column) {
                column.borrow_mut().distribution = self.memories.distributions.everywhere();
                on_host(column);
            }
            return columns;
        }
        let kinds = brief.tasks.last_stages()[0].element.holds_offsets();
        let mut results = Vec::new();
        for (k, (&var, is_offsets)) in brief.step.stmt.results.iter().zip(kinds).enumerate() {
            let (mut length, mut advance) = (0.0, 0.0);
            for outcome in &outcomes {
                let Some(column) = outcome.columns[k].column() else { continue };
                let summary = &column.borrow().summary;
                let rows = summary.length.saturating_sub(is_offsets.into());
                let offset = |index| summary.get(index, &mut { ELEMENT_FUEL }).map(|offset| offset.to_f64());
                let items =
                    || outcome.columns.get(k + 1)?.column().map(|next| next.borrow().summary.length as f64);
                let rise = is_offsets.then(|| offset(rows).zip(offset(0)).map(|(a, b)| a - b).or_else(items));
                length += outcome.times * rows as f64;
                advance += outcome.times * rise.flatten().unwrap_or(0.0);
            }
            let rows = length.round() as usize;
            let summary = if is_offsets {
                Summary::ramp(rows, advance / length.max(1.0))
            } else {
                Summary::unknown(rows)
            };
            results.push(self.hold(var, summary));
        }
        drop(outcomes);
        self.copy_together(&results);
        results
    }

    fn copy_together(&mut self, columns: &Values<'p>) {
        let mut bytes = 0.0;
        for column in columns.iter().filter_map(Value::column) {
            self.lay_in_blocks(column);
            bytes += column.borrow().bytes(&column.borrow().held.on_host);
        }
        let threads = self.units.team.threads();
        let seconds = self.units.on_cpu(&Demand::copying(bytes), threads).seconds;
        self.spend(Bound::Memory, seconds);
        let fresh = self.grow(0, threads);
        self.note(Activity::Kernel, UnitKind::Cpu, 2.0 * bytes, seconds + fresh);
    }
}

/// Some of `all`, evenly spread, each with the number that it stands for. The tasks of a partition all differ.
fn sample<'s, T>(brief: &Brief, all: &'s [T]) -> impl Iterator<Item = (&'s T, f64)> + use<'s, T> {
    let count = if brief.tasks.form == TaskForm::Partition { all.len() } else { all.len().min(SAMPLED) };
    (0..count).map(move |k| (&all[(2 * k + 1) * all.len() / (2 * count)], all.len() as f64 / count as f64))
}
