//! The cost formulas: how long the units of one rank take for a given demand, while the node's other ranks do the same.

use spp_placement::team::Team;

use crate::operations::PerClass;
use crate::profile::{Device, GIGA, Link, MICRO, NANO, Profile, Rates};

pub struct Units<'p> {
    pub profile: &'p Profile,
    pub team: Team,
    /// Device `d` is unit `d + 1` of the team.
    pub devices: Vec<&'p Device>,
    /// The ranks that share a node.
    pub local_ranks: usize,
}

/// What one part has to do.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// The pieces into which it can be divided.
    pub points: usize,
    pub operations: PerClass,
    /// The bytes that it reads or writes in order.
    pub streamed: f64,
    /// The bytes that the unit has touched since it last touched these.
    pub working_set: f64,
    /// Accesses out of order, with the bytes over which they spread.
    pub scattered: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Busy {
    pub seconds: f64,
    pub is_memory_bound: bool,
    /// The fraction of the node's cores that it takes, on all ranks of the node.
    pub load: f64,
}

impl Demand {
    /// Arithmetic and streaming overlap, while a scattered access stalls both.
    fn time(&self, rates: &Rates, speed: f64, gb_per_s: f64, load: f64) -> Busy {
        let arithmetic = self.operations.dot(&rates.operation_ns) * NANO / speed;
        let streaming = self.streamed / (gb_per_s * GIGA);
        let stall = |&(count, span): &(f64, f64)| count * rates.scattered_ns.at(span) * NANO / speed;
        let stalls: f64 = self.scattered.iter().map(stall).sum();
        Busy {
            seconds: arithmetic.max(streaming) + stalls,
            is_memory_bound: streaming + stalls > arithmetic,
            load,
        }
    }
}

impl Units<'_> {
    pub fn on_cpu(&self, demand: &Demand, threads: usize) -> Busy {
        let cpu = &self.profile.cpu;
        let (ranks, workers) = (self.local_ranks as f64, threads * self.local_ranks);
        let points = demand.points.max(1);
        let balance = points as f64 / (points.div_ceil(threads) * threads) as f64;
        let alone = cpu.rates.stream_gb_per_s.at(demand.working_set * ranks);
        let together = cpu.shared_stream_gb_per_s.at(demand.working_set * ranks);
        let gb_per_s = match workers {
            1 => alone,
            _ if workers >= cpu.cores => together,
            _ => together.min(alone * workers as f64),
        };
        let load = (workers as f64 / cpu.cores as f64).min(1.0);
        demand.time(&cpu.rates, self.speed(workers) * balance / ranks, gb_per_s / ranks, load)
    }

    pub fn on_device(&self, demand: &Demand, device: &Device) -> Busy {
        let ranks = self.local_ranks as f64;
        let filled = (demand.points.max(1) as f64 * ranks / device.lanes as f64).min(1.0);
        let gb_per_s = device.rates.stream_gb_per_s.at(demand.working_set * ranks);
        demand.time(&device.rates, filled / ranks, gb_per_s / ranks, if device.is_cpu { filled } else { 0.0 })
    }

    /// The time until all of `parts` are done. Those that run on the same cores add up.
    pub fn side_by_side(parts: &[Busy]) -> f64 {
        let on_cores: f64 = parts.iter().map(|part| part.seconds * part.load).sum();
        parts.iter().map(|part| part.seconds).fold(on_cores, f64::max)
    }

    /// Starting and joining `threads` threads.
    pub fn launch(&self, threads: usize) -> f64 {
        let cpu = &self.profile.cpu;
        MICRO
            * match threads {
                1 => cpu.launch_us,
                _ if self.is_crowded() => cpu.crowded_launch_us,
                _ => cpu.shared_launch_us,
            }
    }

    /// The first touch of `bytes` by one unit.
    pub fn fresh(&self, unit: usize, bytes: f64, threads: usize) -> f64 {
        let (cpu, ranks) = (&self.profile.cpu, self.local_ranks);
        let gb_per_s = match unit {
            0 => cpu.rates.fresh_gb_per_s * self.speed(threads * ranks),
            _ => self.devices[unit - 1].rates.fresh_gb_per_s,
        };
        bytes * ranks as f64 / (gb_per_s * GIGA)
    }

    /// Between the host and a device, which the ranks of a node share.
    pub fn transfer(&self, unit: usize, pieces: usize, bytes: f64) -> f64 {
        self.devices[unit - 1].link.seconds(pieces as f64, bytes * self.local_ranks as f64)
    }

    pub fn exchange(&self, peers: usize, bytes: f64) -> f64 {
        let Some(ranks) = self.profile.ranks else { return 0.0 };
        // Beyond its two neighbours, a rank competes with the others of its node for the network.
        let sharers = if peers > 2 && self.network().is_some() { self.local_ranks } else { 1 };
        self.network().unwrap_or(ranks.link).seconds(peers as f64, bytes * sharers as f64) + self.turn()
    }

    /// A tree within each node, and then one across the nodes.
    pub fn collective(&self) -> f64 {
        let Some(ranks) = self.profile.ranks else { return 0.0 };
        let levels = |count: usize| (count as f64).log2().ceil();
        let across = self.network().map_or(ranks.collective_us, |network| network.latency_us);
        let nodes = self.team.ranks.min(ranks.nodes);
        (levels(self.local_ranks) * ranks.collective_us + levels(nodes) * across) * MICRO + self.turn()
    }

    pub fn startup(&self) -> f64 {
        let ranks = self.profile.ranks.filter(|_| self.team.ranks > 1).map_or(0.0, |ranks| ranks.startup_s);
        self.profile.cpu.startup_s + ranks + self.devices.iter().map(|device| device.startup_s).sum::<f64>()
    }

    /// How many times faster than one thread `workers` threads do arithmetic.
    fn speed(&self, workers: usize) -> f64 {
        if workers == 1 { 1.0 } else { (workers as f64).min(self.profile.cpu.speedup) }
    }

    fn network(&self) -> Option<Link> {
        self.profile.ranks.filter(|ranks| ranks.nodes > 1)?.network
    }

    /// Whether some workers must sleep while they wait.
    fn is_crowded(&self) -> bool {
        let workers = self.team.threads() * self.local_ranks;
        workers > self.profile.cpu.cores || self.devices.iter().any(|device| device.is_cpu)
    }

    /// The wait for a peer to get a core.
    fn turn(&self) -> f64 {
        if self.is_crowded() { self.profile.cpu.crowded_launch_us * MICRO } else { 0.0 }
    }
}
