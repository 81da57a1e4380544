//! How the ranks on a node share its cores.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use spp_placement::Placement;
use spp_placement::host::Host;
use spp_placement::team::Team;

use crate::device;
use crate::pool::Pool;
use crate::ranks::{Communicator, Subset, Transport};
use crate::topology::{self, Cpu, equal_runs};

/// The cores that this rank may use, and its place among the ranks that may use the very same ones.
pub(super) struct CpuBinding {
    cores: usize,
    sharers: usize,
    place: usize,
    /// The fewest cores that any rank has to itself, so that `cpu` means the same on all of them.
    least_own: usize,
    cpus: Vec<Cpu>,
    /// Its position among the ranks of its node.
    local: usize,
    /// Their number if each holds as many ranks in a row, and otherwise 1.
    nodes: usize,
}

impl CpuBinding {
    pub fn find(transport: &dyn Transport) -> CpuBinding {
        let cores = Host::this().cores;
        let cpus = topology::cpus();
        let mask: Vec<usize> = cpus.iter().map(|cpu| cpu.id).collect();
        let node = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let identity = BuildHasherDefault::<DefaultHasher>::default().hash_one((node, mask));
        // The ranks of a node mostly follow each other, and then only they need to talk.
        let (comm, local) = (Communicator(transport), transport.neighbours());
        let run = local[0]..local[local.len() - 1] + 1;
        let are_runs = comm.first_failed(run.len() != local.len()).is_none();
        let near = Subset::new(transport, if are_runs { run } else { 0..transport.size() });
        let all = Communicator(&near).gather(&[identity]);
        let sharing = |ranks: &[u64]| ranks.iter().filter(|&&other| other == identity).count();
        let [lacking, most, least] =
            comm.greatest([!(cores / sharing(&all)), local.len(), !local.len()].map(|own| own as u64));
        let nodes = if are_runs && most == !least { transport.size() / local.len() } else { 1 };
        CpuBinding {
            cores,
            sharers: sharing(&all),
            place: sharing(&all[..near.rank()]),
            least_own: !lacking as usize,
            cpus,
            local: transport.local().0,
            nodes,
        }
    }

    /// The team of a placement, as it lies on the machine. Only pinned threads have sockets.
    pub fn team(&self, placement: &Placement) -> Team {
        let mut placement = placement.clone();
        device::deal_devices(&mut placement, self.local);
        let team = Team::new(&placement, self.least_own);
        let own =
            self.pin(&team).into_iter().flat_map(|first| self.cpus.iter().skip(first).take(team.threads()));
        let sockets = equal_runs(&own.map(|cpu| cpu.socket).collect::<Vec<_>>());
        Team { nodes: self.nodes, sockets, ..team }
    }

    /// Threads spin only when each has a core, and no device may want it.
    pub fn pool(&self, team: &Team, device_is_cpu: bool) -> Pool {
        Pool::new(
            team.threads(),
            self.pin(team),
            self.sharers * team.threads() <= self.cores && !device_is_cpu,
        )
    }

    /// The place of this rank's first thread among the CPUs.
    fn pin(&self, team: &Team) -> Option<usize> {
        // A quota gives fewer cores than there are CPUs, and others with a quota may use the same CPUs.
        (team.is_pinned(self.sharers, self.cores) && self.cores == self.cpus.len())
            .then_some(self.place * team.threads())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_pinned_only_if_they_fill_the_cpus_and_not_just_a_quota() {
        let team = Team::new(&"cpu:2".parse().unwrap(), 2);
        let pin = |cpus: usize| {
            let cpus = (0..cpus).map(|id| Cpu { id, socket: 0, core: id }).collect();
            CpuBinding { cores: 2, sharers: 1, place: 0, least_own: 2, cpus, local: 0, nodes: 1 }.pin(&team)
        };
        assert_eq!([2, 64].map(pin), [Some(0), None]);
    }
}
