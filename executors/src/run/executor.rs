//! One rank while it runs a plan: the owners of its state, which each form of step works with.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spp_placement::Plan;
use spp_placement::plan::StepId;
use spp_placement::team::Team;
use spp_placement::walk::Value;

use super::accounts::Accounts;
use super::cancellation::Cancellation;
use super::chain::Chain;
use super::cpu::CpuUnit;
use super::error::Stop;
use super::learnt::{KnownNeeds, RecordedLaunch};
use super::loops::History;
use super::memories::{Column, Memories};
use crate::Progress;
use crate::device::Device;
use crate::native::Code;
use crate::pool::Pool;
use crate::ranks::{Communicator, Transport};
use crate::trace::Recorder;

pub(super) struct Executor<'a> {
    pub common: Common<'a>,
    pub team: Team,
    pub comm: Communicator<'a>,
    pub accounts: Rc<Accounts<'a>>,
    pub memories: Memories<'a>,
    pub cpu: CpuUnit<'a>,
    pub chain: Chain,
    /// By step and read.
    pub needs: FxHashMap<(StepId, usize), KnownNeeds>,
    /// For the passes of loops that are about to become persistent.
    pub recorded_launches: FxHashMap<StepId, RecordedLaunch>,
    /// By the pass over the trips of a loop.
    pub loops: FxHashMap<StepId, History>,
    /// Those that have been built since the start.
    pub sections: FxHashSet<spp_placement::plan::Section>,
    /// That of a subteam is not watched.
    pub progress: Progress,
    /// The seconds of start-up and of preparing when the run in hand began.
    pub before_run: f64,
    pub keeper: Option<super::checkpoint::Keeper>,
}

/// What the executor of a subteam has in common with that of its team.
#[derive(Clone)]
pub(super) struct Common<'a> {
    pub plan: Arc<Plan>,
    pub code: Arc<Code>,
    pub refusals: Arc<Refusals>,
    pub outlet: Arc<super::outlet::Outlet>,
    pub cancellation: Arc<Cancellation<'a>>,
    pub recorder: &'a Recorder,
    /// The cache folder.
    pub home: &'a std::path::Path,
    /// The least bytes of any rank.
    pub memory: u64,
}

/// What the devices leave to the CPU. It is the same on all ranks, since they must cut each pass alike.
#[derive(Default)]
pub(super) struct Refusals {
    pub steps: FxHashSet<StepId>,
    pub persistent_loops: bool,
}

pub(super) type Units = (Pool, Vec<Box<dyn Device>>);
pub(super) type Values = Result<Vec<Value<Column>>, Stop>;

impl<'a> Executor<'a> {
    /// It starts within the step `current`.
    pub fn new(
        (common, current): (Common<'a>, Option<StepId>),
        team: Team,
        transport: &'a dyn Transport,
        (pool, devices): Units,
    ) -> Executor<'a> {
        let (comm, accounts) =
            (Communicator(transport), Rc::new(Accounts::new(common.plan.clone(), common.recorder, current)));
        let memories = Memories::new((common.memory, devices), comm, accounts.clone());
        let cpu = CpuUnit::new(common.code.clone(), pool, accounts.clone());
        let (needs, recorded_launches, loops, sections, progress, before_run) = Default::default();
        Executor {
            common,
            team,
            comm,
            accounts,
            memories,
            cpu,
            chain: Chain::default(),
            needs,
            recorded_launches,
            loops,
            sections,
            progress,
            before_run,
            keeper: None,
        }
    }

    /// With the same units and kernels, and nothing that it has learnt of any data.
    pub fn afresh(self) -> Executor<'a> {
        let units = (self.cpu.pool, self.memories.devices);
        Executor {
            sections: self.sections,
            ..Executor::new((self.common, None), self.team, self.comm.0, units)
        }
    }
}
