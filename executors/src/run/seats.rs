//! How the ranks on a node share its cores.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use spp_placement::team::Team;

use crate::pool::Pool;
use crate::ranks::Transport;

/// The cores that this rank may use, and its place among the ranks that may use the very same ones.
pub(super) struct Seats {
    cores: usize,
    sharers: usize,
    place: usize,
    /// The fewest cores that any rank has to itself, so that `cpu` means the same on all of them.
    pub least_own: usize,
}

impl Seats {
    pub fn find(transport: &dyn Transport) -> Seats {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mask: Vec<usize> =
            core_affinity::get_core_ids().into_iter().flatten().map(|core| core.id).collect();
        let node = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let identity = BuildHasherDefault::<DefaultHasher>::default().hash_one((node, mask));
        let mut all = vec![0; 2 * transport.size()];
        transport.all_gather(&[identity, cores as u64], &mut all);
        let sharing = |ranks: &[u64], identity| ranks.chunks(2).filter(|rank| rank[0] == identity).count();
        let least_own =
            all.chunks(2).map(|rank| rank[1] as usize / sharing(&all, rank[0])).min().unwrap_or(1);
        let place = sharing(&all[..2 * transport.rank()], identity);
        Seats { cores, sharers: sharing(&all, identity), place, least_own }
    }

    /// Threads are pinned only when they fill the cores: a smaller team does better if the system moves it
    /// away from other work. They spin only when each has a core, and no device may want it.
    pub fn pool(&self, team: &Team, device_is_cpu: bool) -> Pool {
        let workers = self.sharers * team.threads();
        let pin = (workers == self.cores && !team.has_device()).then_some(self.place * team.threads());
        Pool::new(team.threads(), pin, workers <= self.cores && !device_is_cpu)
    }
}
