//! Makes the executors of subteams, and takes their accounts back when they end.

use std::mem;
use std::ops::Range;

use spp_placement::ledger::{Ledger, TripCounts, add_trips};
use spp_placement::team::Team;
use spp_placement::walk::Value;

use super::Done;
use super::captures::Capture;
use crate::opencl::Device;
use crate::pool::Pool;
use crate::ranks::{self, Subset};
use crate::run::Error;
use crate::run::array::Column;
use crate::run::executor::{Common, Executor, Outside, Stop};

/// What subteam `k` does, given its executor and its values of the step's captures.
type Work<'w> = dyn Fn(usize, &mut Executor, &[Value<Column>]) -> Done + Sync + 'w;

struct Account {
    ledger: Ledger,
    outside: Outside,
    trips: TripCounts,
}

impl Executor<'_> {
    /// Does `work` as a member of the subteam of `ranks`, with all the units of this rank.
    pub(super) fn as_ranks(
        &mut self,
        ranks: Range<usize>,
        team: &Team,
        captures: Vec<Capture>,
        work: impl FnOnce(&mut Executor, &[Value<Column>]) -> Done,
    ) -> Done {
        let transport = Subset::new(self.transport, ranks);
        let units = (mem::replace(&mut self.pool, Pool::new(1, None, false)), mem::take(&mut self.devices));
        let mut subteam = Executor::new(self.common(), team.clone(), &transport, units);
        let values = subteam.adopt(captures.into_iter());
        let done = work(&mut subteam, &values);
        let account;
        (account, (self.pool, self.devices)) = subteam.dissolve();
        self.settle_accounts([account]);
        done
    }

    /// Has each of `teams` do its `work`, side by side, on the threads of this rank. The first runs on this thread,
    /// and so may have the devices.
    pub(super) fn as_threads(&mut self, teams: &[&Team], captures: &[Capture], work: &Work) -> Done {
        let recorder = self.recorder.by_thread();
        let common = Common { recorder: &recorder, ..self.common() };
        let run = |k: usize, units| {
            let transport = ranks::in_process(1).remove(0);
            let mut subteam = Executor::new(common.clone(), teams[k].clone(), &transport, units);
            let values = subteam.adopt(captures.iter().map(Capture::view));
            let done = work(k, &mut subteam, &values);
            let done = subteam.announce(done);
            let (account, (_, devices)) = subteam.dissolve();
            ((done, account), devices)
        };
        let first = |pool| {
            let own = if teams[0].has_device() { mem::take(&mut self.devices) } else { Vec::new() };
            let (outcome, devices) = run(0, (pool, own));
            self.devices.extend(devices);
            outcome
        };
        let sizes: Vec<usize> = teams.iter().map(|team| team.threads()).collect();
        let outcomes = self.pool.split(&sizes, first, |k, pool| run(k, (pool, Vec::new())).0);
        let outcomes = outcomes.ok_or(Stop::Alone(Error::Threads(sizes.iter().sum())))?;
        let (mut done, accounts): (Vec<Done>, Vec<Account>) = outcomes.into_iter().unzip();
        self.settle_accounts(accounts);
        // An error that only this rank knows of comes before those that it caused.
        done.sort_by_key(|done| !matches!(done, Err(Stop::Alone(_))));
        Ok(done.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    fn dissolve(self) -> (Account, (Pool, Vec<Device>)) {
        let Executor { ledger, outside, task_trips, pool, devices, .. } = self;
        (Account { ledger, outside, trips: task_trips }, (pool, devices))
    }

    /// Takes in what subteams did at the same time.
    fn settle_accounts(&mut self, accounts: impl IntoIterator<Item = Account>) {
        let (mut joint, mut startup) = (Ledger::default(), 0.0);
        for Account { ledger, outside, trips } in accounts {
            ledger.entries.into_iter().for_each(|(entry, tally)| joint.add_beside(entry, tally));
            self.ledger.branches.extend(ledger.branches);
            startup = outside.startup.max(startup);
            add_trips(&mut self.task_trips, &trips);
        }
        joint.entries.into_iter().for_each(|(entry, tally)| self.ledger.add(entry, tally));
        self.outside.startup += startup;
    }
}
