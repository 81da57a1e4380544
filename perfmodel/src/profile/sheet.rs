//! A data sheet: the dozen figures that a maker publishes, and the profile that follows from them. What a sheet does not
//! say is that of a usual core, in cycles, or of a usual GPU.

use std::iter::successors;

use serde::Deserialize;

use super::file::{counted, not_negative, positive};
use super::{Class, Cpu, Curve, Device, GIGA, Link, Origin, PerClass, Profile, Ranks, Rates, Shared, Writes};

const KIB: f64 = 1024.0;
const GIB: f64 = KIB * KIB * KIB;
const L1_KIB: f64 = 32.0;
/// The bytes that a core streams in a cycle from its first, second and third cache. Memory gives it no more than that.
const BYTES_PER_CYCLE: [f64; 3] = [48.0, 24.0, 6.0];
/// What a read out of order costs extra in each of those, in cycles, and in memory, in nanoseconds.
const SCATTERED: ([f64; 3], f64) = ([0.8, 1.0, 3.5], 8.0);
/// The same where each waits for the one before.
const CHASED: ([f64; 3], f64) = ([4.5, 15.0, 60.0], 110.0);

/// The cycles of each operation, as calibration finds them on a core that makes this many `f64` operations in one. Those
/// of the second list take longer in proportion on a core that makes fewer.
const USUAL_FLOPS: f64 = 32.0;
#[rustfmt::skip]
const CYCLES: [&[(Class, f64)]; 2] = {
    use Class::*;
    [
        &[
            (Scalar, 0.25), (Chained, 0.27), (ScalarProduct, 0.45), (Row, 6.0), (Edge, 30.0), (Branch, 30.0),
            (Latency, 3.0), (Append, 3.0), (Divide, 8.0), (ScalarRoot, 6.5), (Function, 13.0), (Trigonometric, 40.0),
            (Power, 55.0), (Special, 50.0), (Sort, 11.0), (DirectSort, 9.0), (Group, 11.0),
        ],
        &[
            (Vector, 0.06), (Sliced, 0.125), (Banded, 0.075), (Tiled, 0.045), (Product, 0.06), (Neighbour, 0.12),
            (Extreme, 0.2), (Root, 0.8), (Random, 0.8),
        ],
    ]
};

/// Each operation of a GPU, in fused multiply-adds of `f64`. These are estimates.
#[rustfmt::skip]
const GPU_OPERATIONS: &[(Class, f64)] = {
    use Class::*;
    &[
        (Product, 1.0), (ScalarProduct, 1.0), (Latency, 1.0), (Extreme, 2.0), (Root, 10.0), (ScalarRoot, 10.0),
        (Function, 25.0), (Trigonometric, 35.0), (Power, 60.0), (Special, 60.0),
    ]
};
/// Those that need not be on `f64`, in nanoseconds on one compute unit.
#[rustfmt::skip]
const UNIT_NS: &[(Class, f64)] = {
    use Class::*;
    &[
        (Vector, 0.016), (Masked, 0.02), (Scalar, 0.02), (Chained, 0.02), (Sliced, 0.02), (Banded, 0.02), (Row, 0.1),
        (Branch, 0.1), (Apart, 0.3), (Append, 1.0), (Divide, 0.8), (Random, 0.3),
    ]
};
/// The work-items that keep one compute unit of a GPU busy.
pub(crate) const LANES_PER_UNIT: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sheet {
    name: Option<String>,
    nodes: Option<usize>,
    cpu: Processors,
    gpu: Option<Gpus>,
    network: Option<Network>,
}

/// Of a node, but `cores` and `l3_mib` are of a socket, and `l2_kib` of a core.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Processors {
    sockets: Option<usize>,
    cores: usize,
    ghz: f64,
    gflops: f64,
    memory_gb_s: f64,
    memory_gib: f64,
    l2_kib: f64,
    #[serde(default)]
    l3_mib: f64,
    disk_gb_s: Option<f64>,
}

/// Each of the `count` in a node.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Gpus {
    count: Option<usize>,
    units: usize,
    gflops: f64,
    memory_gb_s: f64,
    memory_gib: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Network {
    latency_us: f64,
    gb_s: f64,
}

impl Sheet {
    pub fn profile(self) -> Result<Profile, String> {
        const MOST_GPUS: usize = 64;
        let (cpu, nodes) = (&self.cpu, self.nodes.unwrap_or(1));
        counted("nodes", nodes)?;
        counted("cpu.sockets", cpu.sockets())?;
        counted("cpu.cores", cpu.cores)?;
        counted("the cores of a node", cpu.sockets() * cpu.cores)?;
        positive("each figure in cpu", [cpu.ghz, cpu.gflops, cpu.memory_gb_s, cpu.memory_gib, cpu.l2_kib])?;
        not_negative("cpu.l3_mib", [cpu.l3_mib])?;
        let count = self.gpu.as_ref().map_or(0, |gpu| gpu.count.unwrap_or(1));
        if let Some(gpu) = &self.gpu {
            counted("gpu.units", gpu.units)?;
            positive("each figure in gpu", [gpu.gflops, gpu.memory_gb_s, gpu.memory_gib])?;
        }
        if count > MOST_GPUS {
            return Err(format!("gpu.count must be at most {MOST_GPUS}, not {count}"));
        }
        if nodes > 1 && self.network.is_none() {
            return Err("several nodes need a [network], with its latency_us and gb_s".into());
        }
        if let Some(Network { latency_us, gb_s }) = &self.network {
            positive("each figure in network", [*latency_us, *gb_s])?;
        }
        let network = self.network.map(|own| link(own.latency_us, own.gb_s));
        let link = link(1.8, BYTES_PER_CYCLE[2] / 2.0 * cpu.ghz);
        let startup_s = if nodes > 1 { 2.0 } else { 0.3 };
        Ok(Profile {
            format: Profile::FORMAT,
            name: self.name.unwrap_or_else(|| format!("{nodes} × {} cores", cpu.sockets() * cpu.cores)),
            origin: Origin::Sheet,
            measured_on_day: None,
            fingerprint: String::new(),
            noise: 0.0,
            missing: Vec::new(),
            cpu: cpu.figures(),
            devices: self.gpu.map_or(Vec::new(), |gpu| vec![gpu.figures(); count]),
            ranks: Some(Ranks {
                nodes,
                fills_nodes: true,
                startup_s,
                collective_us: 1.2,
                slowdown: 1.07,
                link,
                network,
            }),
            errors: Default::default(),
        })
    }
}

impl Processors {
    fn sockets(&self) -> usize {
        self.sockets.unwrap_or(1)
    }

    fn figures(&self) -> Cpu {
        let cores = self.sockets() * self.cores;
        let narrowness = USUAL_FLOPS * self.ghz * cores as f64 / self.gflops;
        let mut operation_ns = costs(CYCLES[0], 1.0 / self.ghz);
        operation_ns.add(costs(CYCLES[1], narrowness / self.ghz));
        let mut counts: Vec<usize> = successors(Some(2), |threads| Some(2 * threads))
            .take_while(|&threads| threads < cores)
            .chain([self.cores, cores].into_iter().filter(|&threads| threads > 1))
            .collect();
        counts.sort_unstable();
        counts.dedup();
        let caches = [L1_KIB, self.l2_kib, KIB * self.l3_mib].map(|kib| kib as u64);
        Cpu {
            cores,
            sockets: self.sockets.filter(|&sockets| sockets > 1),
            caches_kib: caches.into_iter().filter(|&kib| kib > 0).collect(),
            memory_gb: self.memory_gib * GIB / GIGA,
            disk_gb_per_s: self.disk_gb_s,
            startup_s: 0.005,
            compile_s: 0.05,
            launch_us: 0.4,
            queued_us: 0.1,
            crowded_launch_us: 60.0,
            reduce_us: 0.1,
            rates: Rates {
                stream_gb_per_s: self.streams(1),
                lone_stream: 1.0.into(),
                // A line is read before it is written.
                writes: Writes { in_place: 1.0.into(), elsewhere: 2.0.into() },
                scattered_ns: self.stalls(1, SCATTERED),
                chased_ns: self.stalls(1, CHASED),
                fresh_gb_per_s: 4.0,
                branches_learnt: 10_000.0,
                operation_ns,
            },
            shared: counts.into_iter().map(|threads| self.shared(threads)).collect(),
        }
    }

    fn shared(&self, threads: usize) -> Shared {
        let (count, levels) = (threads as f64, (threads as f64).log2());
        // Each read out of order fetches a whole line.
        let scattered = (SCATTERED.0, SCATTERED.1.max(64.0 * count / self.memory_rate(threads)));
        Shared {
            threads,
            speedup: count,
            launch_us: 1.0 + 0.5 * levels,
            queued_us: 0.4 * levels,
            append_ns: 1.0,
            bucket_ns: 1.5,
            stream_gb_per_s: self.streams(threads),
            writes: None,
            scattered_ns: Some(self.stalls(threads, scattered).map(|ns| ns / count)),
            fresh_gb_per_s: Some((4.0 * count).min(self.memory_rate(threads) / 4.0)),
        }
    }

    /// Threads fill one socket after another, and have the memory channels and the last cache of those.
    fn memory_rate(&self, threads: usize) -> f64 {
        let channels = threads.div_ceil(self.cores) as f64 / self.sockets() as f64;
        (channels * self.memory_gb_s).min(threads as f64 * BYTES_PER_CYCLE[2] * self.ghz)
    }

    fn streams(&self, threads: usize) -> Curve {
        let [l1, l2, l3] = BYTES_PER_CYCLE.map(|bytes| 1.0 / (bytes * self.ghz * threads as f64));
        self.by_level(threads, threads, [l1, l2, l3, 1.0 / self.memory_rate(threads)]).map(f64::recip)
    }

    /// Each thread reads all over the same data, so their own caches do not add up.
    fn stalls(&self, threads: usize, (cycles, memory_ns): ([f64; 3], f64)) -> Curve {
        let [l1, l2, l3] = cycles.map(|cycles| cycles / self.ghz);
        self.by_level(1, threads.min(self.cores), [l1, l2, l3, memory_ns.max(l3)])
    }

    /// The mean of what an access costs in each cache and in memory, against the working set.
    fn by_level(&self, own_caches: usize, threads: usize, costs: [f64; 4]) -> Curve {
        let [l1, l2] = [L1_KIB, self.l2_kib].map(|kib| kib * own_caches as f64);
        let all = l2 + KIB * self.l3_mib * threads.div_ceil(self.cores) as f64;
        let point = |kib: f64| {
            let misses = [l1, l2, all].map(|size| 1.0 - hits(kib / size));
            (kib as u64, costs[0] + (0..3).map(|k| misses[k] * (costs[k + 1] - costs[k])).sum::<f64>())
        };
        let sizes = successors(Some(l1), |kib| Some(kib * 2f64.powf(0.25)));
        let points: Vec<_> =
            sizes.take_while(|&kib| kib < (8.0 * all).clamp(2.0 * l1, GIB * KIB)).map(point).collect();
        points.try_into().expect("bug in spp: the sizes of a curve do not rise")
    }
}

impl Gpus {
    fn figures(&self) -> Device {
        let mut operation_ns = costs(GPU_OPERATIONS, 2.0 / self.gflops);
        operation_ns.add(costs(UNIT_NS, 1.0 / self.units as f64));
        let curve = |cached: f64, beyond: f64| {
            Curve::try_from(vec![(4 << 10, cached), (64 << 10, beyond)]).expect("its sizes rise")
        };
        // A read out of order fetches 32 bytes.
        let (sector_ns, memory_gb) = (32.0 / self.memory_gb_s, self.memory_gib * GIB / GIGA);
        Device {
            name: "GPU".into(),
            is_cpu: false,
            sharing: 1.0,
            sharing_us: 0.0,
            doubles: true,
            lanes: LANES_PER_UNIT * self.units,
            memory_gb,
            largest_buffer_gb: memory_gb / 4.0,
            startup_s: 0.3,
            compile_s: 0.04,
            launch_us: 6.0,
            reduce_us: 8.0,
            lane_wait_ns: 100.0,
            read_back_us: 15.0,
            queued_us: 4.0,
            link: link(10.0, 20.0),
            rates: Rates {
                stream_gb_per_s: curve(2.5 * self.memory_gb_s, self.memory_gb_s),
                lone_stream: 1.0.into(),
                writes: Writes { in_place: 1.0.into(), elsewhere: 1.0.into() },
                scattered_ns: curve(sector_ns / 8.0, 2.0 * sector_ns),
                chased_ns: curve(sector_ns / 4.0, 2.0 * sector_ns),
                fresh_gb_per_s: self.memory_gb_s / 4.0,
                branches_learnt: 0.0,
                operation_ns,
            },
        }
    }
}

fn costs(table: &[(Class, f64)], ns: f64) -> PerClass {
    let mut costs = PerClass::default();
    table.iter().for_each(|&(class, cost)| costs[class] = cost * ns);
    costs
}

fn link(latency_us: f64, gb_per_s: f64) -> Link {
    Link { latency_us, gb_per_s, efficiency: None }
}

/// The fraction `h` of a repeated sweep that a cache holds, if the sweep is `fill` times its size and each miss evicts a
/// line at random. A line outlives the misses of one sweep with the probability `h = exp(-fill (1 - h))`.
fn hits(fill: f64) -> f64 {
    if fill <= 1.0 { 1.0 } else { (0..200).fold(0.0, |h: f64, _| (-fill * (1.0 - h)).exp()) }
}
