//! How the ranks on a node share its cores.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use spp_placement::Placement;
use spp_placement::host::Host;
use spp_placement::team::Team;

use crate::device;
use crate::pool::Pool;
use crate::ranks::Transport;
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
    /// The node of each rank.
    nodes: Vec<usize>,
}

impl CpuBinding {
    pub fn find(transport: &dyn Transport) -> CpuBinding {
        let cores = Host::this().cores;
        let cpus = topology::cpus();
        let mask: Vec<usize> = cpus.iter().map(|cpu| cpu.id).collect();
        let node = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let identity = BuildHasherDefault::<DefaultHasher>::default().hash_one((node, mask));
        let mut all = vec![0; 2 * transport.size()];
        transport.all_gather(&[identity, cores as u64], &mut all);
        let sharing = |ranks: &[u64], identity| ranks.chunks(2).filter(|rank| rank[0] == identity).count();
        let least_own =
            all.chunks(2).map(|rank| rank[1] as usize / sharing(&all, rank[0])).min().unwrap_or(1);
        let place = sharing(&all[..2 * transport.rank()], identity);
        let nodes = (0..transport.size()).map(|rank| transport.node(rank)).collect();
        CpuBinding {
            cores,
            sharers: sharing(&all, identity),
            place,
            least_own,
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
        Team { nodes: equal_runs(&self.nodes), sockets, ..team }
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
            CpuBinding { cores: 2, sharers: 1, place: 0, least_own: 2, cpus, local: 0, nodes: vec![0] }
                .pin(&team)
        };
        assert_eq!([2, 64].map(pin), [Some(0), None]);
    }
}
