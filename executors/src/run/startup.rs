//! The start of a run on one rank: it opens the units, agrees with the other ranks on what their devices can do, and
//! builds the kernels.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashSet;
use spp_placement::Plan;
use spp_placement::host::Host;
use spp_placement::plan::{Step, StepId};
use spp_placement::team::{Team, Unit};

use super::binding::CpuBinding;
use super::exchange::{agree, gather};
use super::executor::{Common, Executor};
use super::tasks::Cancellation;
use super::{Error, Job};
use crate::cached;
use crate::native::Code;
use crate::opencl::{Abilities, Device};
use crate::ranks::Transport;

/// What the devices leave to the CPU. It is the same on all ranks, since they must cut each pass alike.
pub(super) struct Refusals {
    pub steps: FxHashSet<StepId>,
    /// Whether they take over the trips of loops.
    pub queues: bool,
}

impl<'a> Executor<'a> {
    pub fn start(job: &Job<'a>, transport: &'a dyn Transport) -> Result<Executor<'a>, Error> {
        let cancellation =
            Arc::new(Cancellation::new(transport.shared_window().cancellation, job.give_up.clone()));
        let binding = CpuBinding::find(transport);
        let mut team = binding.team(job.placement);
        if let Some(grain) = std::env::var("SPP_GRAIN").ok().and_then(|text| text.parse::<u64>().ok()) {
            team.grain = grain.max(1);
        }
        let muted = Arc::new(AtomicBool::new(false));
        let (mut devices, abilities) = open_devices(job, &team, transport)?;
        let refusals = Arc::new(Refusals::of(job, abilities, transport.rank() == 0));

        // The first rank of each node fills the cache, and the others then find their kernels there.
        let mut code = None;
        for builds_first in [true, false] {
            let own_turn = builds_first == (transport.local().0 == 0);
            let built = own_turn.then(|| build(job, &team, (&mut devices, &refusals), muted.clone()));
            code = code.or(agree(transport, built.transpose())?);
        }
        let code = Arc::new(code.expect("bug in spp: a rank had no turn to build"));
        let notes = code.externs().notes.iter().filter(|_| transport.rank() == 0);
        notes.for_each(|note| (job.print)(&format!("Note: {note}")));
        let memory = gather(transport, &[Host::this().usable_bytes()]).into_iter().min().unwrap_or(u64::MAX);
        let (plan, print, recorder) = (job.plan.clone(), job.print, job.recorder);
        let common =
            Common { plan, code, refusals, print, muted, cancellation, current: None, recorder, memory };
        let pool = binding.pool(&team, devices.iter().any(|device| device.info().is_cpu));
        Ok(Executor::new(common, team, transport, (pool, devices)))
    }
}

impl Refusals {
    fn of(job: &Job, abilities: Abilities, tells: bool) -> Refusals {
        let (mut steps, mut reasons) = (FxHashSet::default(), BTreeSet::new());
        for step in for_devices(&job.plan).filter(|_| abilities != Abilities::ALL) {
            if let Some(reason) = abilities.obstacle(&job.plan, step) {
                steps.insert(step.id);
                reasons.insert(reason);
            }
        }
        reasons.iter().filter(|_| tells).for_each(|reason| (job.print)(&format!("Note: {reason}")));
        Refusals { queues: steps.is_empty() && abilities.keep_scalars(), steps }
    }
}

fn for_devices(plan: &Plan) -> impl Iterator<Item = &Step> {
    plan.steps.iter().filter(|step| step.pass().is_some_and(|(_, pass)| pass.cpu_only.is_none()))
}

fn device_indices(team: &Team) -> impl Iterator<Item = usize> {
    team.units.iter().filter_map(|member| match member.unit {
        Unit::OpenCl { index } => Some(index),
        Unit::Cpu { .. } => None,
    })
}

/// This rank's devices, and what those of all ranks can do.
fn open_devices(
    job: &Job,
    team: &Team,
    transport: &dyn Transport,
) -> Result<(Vec<Device>, Abilities), Error> {
    if !team.has_device() {
        return Ok((Vec::new(), Abilities::ALL));
    }
    let open = |index| {
        let device = Device::open(index, job.home)?;
        device.record_into(job.recorder, index);
        Ok((device.abilities(&job.plan)?.words(), device))
    };
    let opened: Result<(Vec<_>, Vec<_>), Error> = device_indices(team).map(open).collect();
    let (abilities, mut devices) = agree(transport, opened)?;
    let identities = gather(transport, &devices.iter().map(Device::identity).collect::<Vec<_>>());
    let of_rank = |rank| &identities[rank * abilities.len()..][..abilities.len()];
    let on_node: Vec<u64> = transport.neighbours().into_iter().flat_map(of_rank).copied().collect();
    for device in &mut devices {
        device.share_among(on_node.iter().filter(|&&other| other == device.identity()).count());
    }
    let all = gather(transport, abilities.as_flattened());
    Ok((devices, all.chunks(abilities[0].len()).fold(Abilities::ALL, Abilities::shared_with)))
}

fn build(
    job: &Job,
    team: &Team,
    (devices, refusals): (&mut [Device], &Refusals),
    muted: Arc<AtomicBool>,
) -> Result<Code, Error> {
    let plan = &job.plan;
    let passes: Vec<&Step> = for_devices(plan).filter(|step| !refusals.steps.contains(&step.id)).collect();
    // Only a device that is alone queues them, but then one build serves every placement.
    let loops = if refusals.queues { plan.queued_loops() } else { Vec::new() };
    devices.iter_mut().try_for_each(|device| device.build(plan, &passes, &loops))?;

    let print = job.print;
    let unless_muted = move |line: &str| {
        if !muted.load(Ordering::Relaxed) {
            print(line);
        }
    };
    let code = Code::new(plan.clone(), job.home, Box::new(unless_muted))?;
    code.build(&cached::likely(plan, team.is_one_worker()))?;
    device_indices(team).for_each(|index| cached::note_built(plan, job.home, index));
    Ok(code)
}
