//! Makes the executors of subteams, and takes their accounts back when they end.

use std::mem;
use std::ops::Range;

use spp_placement::team::Team;
use spp_placement::walk::Value;

use super::Done;
use super::captures::Capture;
use crate::pool::Pool;
use crate::ranks::{self, Subset};
use crate::run::accounts::Book;
use crate::run::error::{Error, Stop};
use crate::run::executor::{Common, Executor, Units};
use crate::run::memories::Column;

/// What subteam `k` does, given its executor and its values of the step's captures.
type Work<'w> = dyn Fn(usize, &mut Executor, &[Value<Column>]) -> Done + Sync + 'w;

impl Executor<'_> {
    /// Does `work` as a member of the subteam of `ranks`, with all the units of this rank.
    pub(super) fn as_ranks(
        &mut self,
        ranks: Range<usize>,
        team: &Team,
        captures: Vec<Capture>,
        work: impl FnOnce(&mut Executor, &[Value<Column>]) -> Done,
    ) -> Done {
        let transport = Subset::new(self.comm.0, ranks);
        let units = (
            mem::replace(&mut self.cpu.pool, Pool::new(1, None, false)),
            mem::take(&mut self.memories.devices),
        );
        let mut subteam =
            Executor::new((self.common.clone(), self.accounts.current()), team.clone(), &transport, units);
        let values = subteam.adopt(captures.into_iter());
        let done = work(&mut subteam, &values);
        let account;
        (account, (self.cpu.pool, self.memories.devices)) = subteam.dissolve();
        self.accounts.settle([account]);
        done
    }

    /// Has each of `teams` do its `work`, side by side, on the threads of this rank. The first runs on this thread,
    /// and so may have the devices.
    pub(super) fn as_threads(&mut self, teams: &[&Team], captures: &[Capture], work: &Work) -> Done {
        let recorder = self.common.recorder.by_thread();
        let start = (Common { recorder: &recorder, ..self.common.clone() }, self.accounts.current());
        let run = |k: usize, units| {
            let transport = ranks::in_process(1).remove(0);
            let mut subteam = Executor::new(start.clone(), teams[k].clone(), &transport, units);
            let values = subteam.adopt(captures.iter().map(Capture::view));
            let done = work(k, &mut subteam, &values);
            let done = subteam.announce(done);
            let (account, (_, devices)) = subteam.dissolve();
            ((done, account), devices)
        };
        let first = |pool| {
            let own = if teams[0].has_device() { mem::take(&mut self.memories.devices) } else { Vec::new() };
            let (outcome, devices) = run(0, (pool, own));
            self.memories.devices.extend(devices);
            outcome
        };
        let sizes: Vec<usize> = teams.iter().map(|team| team.threads()).collect();
        let outcomes = self.cpu.pool.split(&sizes, first, |k, pool| run(k, (pool, Vec::new())).0);
        let outcomes = outcomes.ok_or(Stop::Alone(Error::Threads(sizes.iter().sum())))?;
        let (mut done, accounts): (Vec<Done>, Vec<Book>) = outcomes.into_iter().unzip();
        self.accounts.settle(accounts);
        // An error that only this rank knows of comes before those that it caused.
        done.sort_by_key(|done| !matches!(done, Err(Stop::Alone(_))));
        Ok(done.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    fn dissolve(self) -> (Book, Units) {
        (self.accounts.close(), (self.cpu.pool, self.memories.devices))
    }
}
