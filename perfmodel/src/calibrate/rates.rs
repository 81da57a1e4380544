//! Chooses the probes for each kind of unit, and solves the pricer's formulas for the profile's figures.

use spp_placement::ledger::{Activity, Entry};

use super::fit::{self, rounded, typical};
use super::survey::{Series, Stage, Survey};
use super::{DeviceFacts, Probe};
use crate::operations::{Class, PerClass};
use crate::price::operations;
use crate::profile::{Cpu, Curve, Device, GIGA, Host, Link, MICRO, NANO, Ranks, Rates};

/// The points of an arithmetic probe for one core, and for one lane of a GPU.
const POINTS: (u64, u64) = (1 << 15, 256);
/// Short and long rows tell the cost of a row from that of its entries.
const WIDTHS: [u64; 2] = [3, 24];
/// The work-items that keep one compute unit of a GPU busy.
const LANES_PER_UNIT: usize = 256;
/// The least working set for which each thread has more than a grain of work.
const SHARED_KIB: u64 = 48;
/// Assumed where the system does not say.
const USUAL_CACHES_KIB: [u64; 3] = [32, 1 << 10, 16 << 10];
/// No working set is larger, so that a calibration stays short.
const LARGEST_KIB: u64 = 384 << 10;
/// The runs in each round of the probes that other processes disturb most. They also show the machine's noise.
const NOISE_RUNS: usize = 3;

/// Also gives the machine's noise.
pub fn cpu(survey: &mut Survey, host: &Host) -> Result<(Cpu, f64), String> {
    let (cores, sizes) = (host.cores as u64, working_sets(host));
    let (all, crowd) = (format!("cpu:{cores}"), format!("cpu:{}", 2 * cores));
    let shared_sizes =
        sizes.iter().filter(|&&kib| kib > 2 * SHARED_KIB * cores || Some(&kib) == sizes.last());
    let [tiny, alone, together, launches, gathers, arithmetic, parallel, alike] = survey.measure(
        Stage::Cpu,
        "the CPU",
        [
            vec![Probe::stream("cpu:1", 1)],
            sizes.iter().map(|&kib| Probe::stream("cpu:1", kib)).collect(),
            shared_sizes.map(|&kib| Probe::stream(&all, kib)).collect(),
            vec![Probe::stream(&all, SHARED_KIB * cores), Probe::stream(&crowd, 2 * SHARED_KIB * cores)],
            gather_sets(&sizes).map(|kib| Probe::gather("cpu:1", kib)).collect(),
            WIDTHS
                .iter()
                .map(|&width| Probe::arithmetic("cpu:1", POINTS.0, width))
                .chain([Probe::host()])
                .collect(),
            vec![Probe::arithmetic(&all, 2 * POINTS.0 * cores, WIDTHS[0]); NOISE_RUNS],
            vec![Probe::stream(&all, sizes[sizes.len() / 2]); NOISE_RUNS],
        ],
    )?;
    let launch = tiny[0].per_trip("streams");
    let rates = rates(&alone, &gathers, &arithmetic, launch);
    let [shared, crowded] = [0, 1].map(|k| {
        let each = streamed(&launches[k]) / cores as f64;
        (launches[k].per_trip("streams") - each / (rates.stream_gb_per_s.at(each * 2.0 / 3.0) * GIGA))
            .max(launch)
    });
    let startup = typical(alone.iter().map(startup));
    // Any other process takes a core from a probe that needs them all, and the cores are no slower together.
    let best_speedup = parallel.iter().map(|series| speedup(series, &rates, shared)).fold(1.0, f64::max);
    let alone = &rates.stream_gb_per_s;
    let plausible = |bytes, rate: f64| rate.min(cores as f64 * alone.at(0.0)).max(alone.at(bytes));
    let cpu = Cpu {
        cores: host.cores,
        caches_kib: host.caches_kib.clone(),
        memory_gb: rounded(host.memory_kib as f64 * 1024.0 / GIGA),
        speedup: rounded(best_speedup.min(cores as f64)),
        startup_s: rounded(startup),
        launch_us: rounded(launch / MICRO),
        shared_launch_us: rounded(shared / MICRO),
        crowded_launch_us: rounded(crowded.max(shared) / MICRO),
        shared_stream_gb_per_s: bandwidths(&together, shared, plausible),
        rates,
    };
    let runs: Vec<f64> = alike.iter().flat_map(Series::runs).collect();
    Ok((cpu, rounded(fit::spread(&runs))))
}

pub fn device(survey: &mut Survey, host: &Host, index: usize, facts: &DeviceFacts) -> Result<Device, String> {
    if !facts.doubles {
        return Err("it has no f64, which the probes need".into());
    }
    let (place, units) = (format!("opencl:{index}"), facts.compute_units.max(1));
    let lanes = if facts.is_cpu { units } else { units * LANES_PER_UNIT };
    let points = if facts.is_cpu { 2 * POINTS.0 } else { POINTS.1 } * lanes as u64;
    let largest = working_sets(host).last().map_or(LARGEST_KIB, |&kib| kib.min(facts.largest_buffer >> 11));
    let sizes = [largest / 64, largest / 8, largest].map(|kib| kib.max(1));
    let mixed = format!("cpu:1+{place}");
    let [tiny, streams, gathers, arithmetic, transfers] = survey.measure(
        Stage::Device,
        &facts.name,
        [
            vec![Probe::stream(&place, 1), Probe::read_back(&place)],
            sizes.iter().map(|&kib| Probe::stream(&place, kib)).collect(),
            [16, sizes[1].max(32), (largest / 2).max(64)]
                .iter()
                .map(|&kib| Probe::gather(&place, kib))
                .collect(),
            WIDTHS.iter().map(|&width| Probe::arithmetic(&place, points, width)).collect(),
            vec![Probe::transfer(&mixed, 1, 50), Probe::transfer(&mixed, sizes[1], 4)],
        ],
    )?;
    let launch = tiny[0].per_trip("streams");
    let startup = typical(streams.iter().map(startup));
    Ok(Device {
        name: facts.name.clone(),
        is_cpu: facts.is_cpu,
        doubles: facts.doubles,
        lanes,
        memory_gb: rounded(facts.memory.max(1) as f64 / GIGA),
        largest_buffer_gb: rounded(facts.largest_buffer.max(1) as f64 / GIGA),
        startup_s: rounded(startup),
        launch_us: rounded(launch / MICRO),
        read_back_us: rounded((tiny[1].per_trip("gathers") - launch).max(0.0) / MICRO),
        link: link(&transfers, Activity::Transfer, 1.0),
        rates: Rates {
            stream_gb_per_s: bandwidths(&streams, launch, |_, rate| rate),
            ..rates(&streams, &gathers, &arithmetic, 0.0)
        },
    })
}

pub fn ranks(survey: &mut Survey, cpu: &Cpu) -> Result<Ranks, String> {
    let [messages] = survey.measure(Stage::Ranks, "MPI", [vec![Probe::messages(); 2]])?;
    let collectives = messages.iter().flat_map(|series| series.entries(Activity::Collective));
    let often = collectives.filter(|(_, [calls, ..])| *calls > 100.0);
    Ok(Ranks {
        nodes: 1,
        // Only the first run of all compiles the probe.
        startup_s: rounded((startup(&messages[1]) - cpu.startup_s).max(0.0)),
        collective_us: rounded(typical(often.map(|(_, [calls, _, seconds])| seconds / calls)) / MICRO),
        link: link(&messages, Activity::Exchange, 2.0),
        network: None,
    })
}

/// In KiB: well inside each cache, around the size of the last, and well beyond it.
fn working_sets(host: &Host) -> Vec<u64> {
    let caches = if host.caches_kib.is_empty() { &USUAL_CACHES_KIB[..] } else { &host.caches_kib };
    let last = caches.iter().copied().max().unwrap_or(0);
    let sizes = caches.iter().map(|kib| kib / 2).chain([last / 8, last, 2 * last, (6 * last).max(96 << 10)]);
    let mut sizes: Vec<u64> = sizes.map(|kib| kib.min(LARGEST_KIB).min(host.memory_kib / 8).max(8)).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// Every other size, the smallest and half of the largest among them: a gather's array has an unused twin.
fn gather_sets(sizes: &[u64]) -> impl Iterator<Item = u64> {
    let top = sizes[sizes.len() - 1] / 2;
    sizes.iter().copied().step_by(2).filter(move |&kib| kib < top).chain([top])
}

fn rates(streams: &[Series], gathers: &[Series], arithmetic: &[Series], launch: f64) -> Rates {
    let each_read = |series: &Series| series.per_trip("gathers") / series.probe.input("picks");
    let extra = |series: &Series| {
        (series.probe.input("n") * 8.0, (each_read(series) - each_read(&gathers[0])).max(0.0) / NANO)
    };
    let (stream_gb_per_s, largest) =
        (bandwidths(streams, launch, |_, rate| rate), &streams[streams.len() - 1]);
    let filled = 16.0 * largest.probe.input("n");
    let filling = 2.0 * filled / (stream_gb_per_s.at(filled) * GIGA);
    let prepare = largest.typical(|timing| timing.phases.prepare);
    let rows: Vec<_> = arithmetic
        .iter()
        .flat_map(|series| kernels(series, launch))
        .map(|(counts, time)| (counts.0, time))
        .collect();
    let mut operation_ns = PerClass(fit::costs(&rows).map(|cost| rounded(cost / NANO)));
    // Noise can shift the whole cost of a row's entries to its start, and leave scalar code free.
    operation_ns[Class::Scalar] = operation_ns[Class::Scalar].max(operation_ns[Class::Vector]);
    Rates {
        stream_gb_per_s,
        scattered_ns: curve(gathers.iter().map(extra), f64::min),
        fresh_gb_per_s: gb_per_s(filled, net(prepare, filling)),
        operation_ns,
    }
}

/// The operations and the seconds of each kernel that is there for its arithmetic.
fn kernels(series: &Series, launch: f64) -> Vec<(PerClass, f64)> {
    let counted = operations(&series.probe.plan(), &series.probe.placement);
    let kernel = |(entry, [calls, _, seconds]): (Entry, [f64; 3])| {
        let counts = *counted.get(&entry.step)?;
        let matters = calls > 1.0 || counts[Class::Sort] + counts[Class::Group] > 0.0;
        matters.then_some((counts, net(seconds, calls * launch)))
    };
    series.entries(Activity::Kernel).filter_map(kernel).collect()
}

fn speedup(parallel: &Series, rates: &Rates, launch: f64) -> f64 {
    typical(
        kernels(parallel, launch).iter().map(|(counts, time)| counts.dot(&rates.operation_ns) * NANO / time),
    )
}

/// The bytes that one trip of a stream moves.
fn streamed(series: &Series) -> f64 {
    24.0 * series.probe.input("n")
}

/// `plausible` corrects the rate at a working set.
fn bandwidths(streams: &[Series], launch: f64, plausible: impl Fn(f64, f64) -> f64) -> Curve {
    let point = |series: &Series| {
        let (bytes, seconds) = (16.0 * series.probe.input("n"), net(series.per_trip("streams"), launch));
        (bytes, plausible(bytes, gb_per_s(streamed(series), seconds)))
    };
    curve(streams.iter().map(point), f64::max)
}

/// `senders` is the number of parts whose bytes the ledger adds up.
fn link(series: &[Series], activity: Activity, senders: f64) -> Link {
    let entries =
        series.iter().flat_map(|series| series.entries(activity)).filter(|(_, [calls, ..])| *calls > 2.0);
    let rows: Vec<_> =
        entries.map(|(_, [calls, bytes, seconds])| ([calls, bytes / senders], seconds)).collect();
    let [latency, each_byte] = fit::costs(&rows);
    Link { latency_us: rounded(latency / MICRO), gb_per_s: gb_per_s(1.0, each_byte) }
}

fn startup(series: &Series) -> f64 {
    series.typical(|timing| timing.phases.startup)
}

/// `seconds` less an overhead, which noise may have made the larger of the two.
fn net(seconds: f64, overhead: f64) -> f64 {
    (seconds - overhead).max(seconds / 10.0)
}

fn gb_per_s(bytes: f64, seconds: f64) -> f64 {
    /// Stands for a time too short to measure.
    const FASTEST: f64 = 1e5;
    rounded((bytes / seconds / GIGA).min(FASTEST))
}

/// From sizes in bytes, ascending. A size is at least as fast as any larger one, so where it seems slower it was
/// disturbed, and gets the `better` of the two figures.
fn curve(points: impl Iterator<Item = (f64, f64)>, better: fn(f64, f64) -> f64) -> Curve {
    let mut points: Vec<_> = points.map(|(bytes, figure)| (bytes as u64 / 1024, rounded(figure))).collect();
    points.dedup_by_key(|&mut (kib, _)| kib);
    for k in (1..points.len()).rev() {
        points[k - 1].1 = better(points[k - 1].1, points[k].1);
    }
    points.try_into().expect("bug in spp: the sizes of a probe do not rise")
}
