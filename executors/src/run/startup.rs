//! The start of a run on one rank: it opens the units, agrees with the other ranks on what their devices can do, and
//! builds the kernels.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use spp_placement::Plan;
use spp_placement::host::Host;
use spp_placement::plan::{Section, Step};
use spp_placement::team::{Team, Unit};

use super::binding::CpuBinding;
use super::cancellation::Cancellation;
use super::error::Stop;
use super::executor::{Common, Executor, Refusals};
use super::outlet::Outlet;
use super::{Error, Job};
use crate::cached;
use crate::device::{Device, Obstacle, Open};
use crate::native::Code;
use crate::ranks::{Communicator, Transport};

impl<'a> Executor<'a> {
    pub fn start(job: &Job<'a>, transport: &'a dyn Transport, open: Open) -> Result<Executor<'a>, Error> {
        let comm = Communicator(transport);
        let cancellation =
            Arc::new(Cancellation::new(transport.shared_window().cancellation, job.give_up.clone()));
        let binding = CpuBinding::find(transport);
        let mut team = binding.team(job.placement);
        if let Some(grain) = std::env::var("SPP_GRAIN").ok().and_then(|text| text.parse::<u64>().ok()) {
            team.grain = grain.max(1);
        }
        let outlet = Arc::new(Outlet::of(job));
        let (mut devices, refusals) = open_devices(job, &team, comm, open)?;

        // The first rank of each node fills the cache, and the others then find their kernels there.
        let mut code = None;
        for builds_first in [true, false] {
            let own_turn = builds_first == (transport.local().0 == 0);
            let built = own_turn.then(|| build(job, &team, (&mut devices, &refusals), outlet.clone()));
            code = code.or(comm.agree(built.transpose())?);
        }
        let code = Arc::new(code.expect("bug in spp: a rank had no turn to build"));
        let notes = code.externs().notes.iter().filter(|_| transport.rank() == 0);
        notes.for_each(|note| (job.print)(&format!("Note: {note}")));
        let [lacking, sharers] = comm.greatest([!Host::this().usable_bytes(), transport.local().1 as u64]);
        let memory = !lacking;
        // Every rank factorises the whole of a matrix, and all must agree on whether it fits.
        code.externs().limit_memory(memory / sharers);
        let (plan, recorder) = (job.plan.clone(), &job.manner.recorder);
        let common = Common {
            plan,
            code,
            refusals: Arc::new(refusals),
            outlet,
            cancellation,
            recorder,
            home: job.home,
            memory,
        };
        let pool = binding.pool(&team, devices.iter().any(|device| device.info().is_cpu));
        Ok(Executor::new((common, None), team, transport, (pool, devices)))
    }

    /// This counts as start-up.
    pub(super) fn build_section(&mut self, section: Section) -> Result<(), Stop> {
        if !self.sections.insert(section) {
            return Ok(());
        }
        self.memories.finish_devices()?;
        let (since, Common { plan, code, refusals, .. }) = (Instant::now(), &self.common);
        let built = build_for_devices(plan, section, (&mut self.memories.devices, refusals))
            .and_then(|()| Ok(code.build(&cached::likely(plan, section, self.team.is_one_worker()))?));
        self.comm.agree(built).map_err(Stop::Together)?;
        self.accounts.add_startup(since.elapsed().as_secs_f64());
        Ok(())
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

fn open_devices(
    job: &Job,
    team: &Team,
    comm: Communicator,
    open: Open,
) -> Result<(Vec<Box<dyn Device>>, Refusals), Error> {
    if !team.has_device() {
        return Ok(Default::default());
    }
    let passes: Vec<&Step> = for_devices(&job.plan).collect();
    let open = |index| {
        let device = open(index, job.home)?;
        Ok((device.obstacles(&job.plan, &passes)?, device))
    };
    let (obstacles, mut devices): (Vec<_>, Vec<_>) = comm.agree(device_indices(team).map(open).collect())?;
    let identities = comm.gather(&devices.iter().map(|device| device.identity()).collect::<Vec<_>>());
    let of_rank = |rank| &identities[rank * obstacles.len()..][..obstacles.len()];
    let on_node: Vec<u64> = comm.neighbours().into_iter().flat_map(of_rank).copied().collect();
    for (device, index) in devices.iter_mut().zip(device_indices(team)) {
        device.join(
            on_node.iter().filter(|&&other| other == device.identity()).count(),
            &job.manner.recorder,
            index,
        );
    }

    // The first obstacle that any device of any rank has met.
    let words = obstacles.concat().into_iter().map(|obstacle| obstacle.map_or(u64::MAX, |own| own as u64));
    let all = comm.gather(&words.collect::<Vec<_>>());
    let note = |k: usize| Obstacle::NOTES.get(*all.iter().skip(k).step_by(passes.len() + 1).min()? as usize);
    let notes: BTreeSet<_> = (0..passes.len()).filter_map(note).filter(|_| comm.rank() == 0).collect();
    notes.iter().for_each(|note| (job.print)(&format!("Note: {note}")));
    let steps = (0..passes.len()).filter(|&k| note(k).is_some()).map(|k| passes[k].id).collect();
    Ok((devices, Refusals { steps, persistent_loops: (0..=passes.len()).any(|k| note(k).is_some()) }))
}

fn build(
    job: &Job,
    team: &Team,
    devices: (&mut [Box<dyn Device>], &Refusals),
    outlet: Arc<Outlet>,
) -> Result<Code, Error> {
    let plan = &job.plan;
    build_for_devices(plan, Section::START, devices)?;
    let code = Code::new(plan.clone(), job.home, Box::new(move |emission| outlet.unless_muted(emission)))?;
    code.build(&cached::likely(plan, Section::START, team.is_one_worker()))?;
    device_indices(team).for_each(|index| cached::note_built(plan, job.home, index));
    Ok(code.heeding(job.manner.interrupt.clone()))
}

fn build_for_devices(
    plan: &Plan,
    section: Section,
    (devices, refusals): (&mut [Box<dyn Device>], &Refusals),
) -> Result<(), Error> {
    let is_due = |step: &&Step| step.section == section && !refusals.steps.contains(&step.id);
    let passes: Vec<&Step> = for_devices(plan).filter(is_due).collect();
    // Only a device that is alone queues them, but then one build serves every placement.
    let mut loops = plan.persistent_loops();
    loops.retain(|repeat| !refusals.persistent_loops && plan.steps[repeat.rest.0].section == section);
    Ok(devices.iter_mut().try_for_each(|device| device.build(plan, &passes, &loops))?)
}
