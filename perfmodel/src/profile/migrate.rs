//! Opens profiles of formats 1 and 2. Every figure in one is kept. Those that it lacks are derived from its own, so
//! that a faster machine stays faster.

use serde::Deserialize;

use super::{Class, Cpu, Curve, Device, Link, Origin, PerClass, Profile, Ranks, Rates, Shared, Writes};

/// Each class that format 1 lacks, as a multiple of one that it has.
const NEW_IN_2: [(Class, f64, Class); 8] = [
    (Class::Tiled, 1.0, Class::Vector),
    (Class::Converting, 1.0, Class::Scalar),
    (Class::Branch, 2.0, Class::Row),
    (Class::Latency, 4.0, Class::Chained),
    (Class::Append, 4.0, Class::Scalar),
    (Class::ScalarRoot, 1.0, Class::Root),
    (Class::Trigonometric, 1.0, Class::Function),
    (Class::Special, 1.0, Class::Function),
];
/// The same for format 2.
const NEW_IN_3: [(Class, f64, Class); 16] = [
    (Class::Masked, 1.0, Class::Scalar),
    (Class::Extreme, 4.0, Class::Vector),
    (Class::SlicedRow, 0.25, Class::Row),
    (Class::Edge, 10.0, Class::Row),
    (Class::Neighbour, 2.5, Class::Vector),
    (Class::SumLatency, 1.0, Class::Latency),
    (Class::ExtremeLatency, 1.0, Class::Latency),
    (Class::JoinLatency, 0.2, Class::Latency),
    (Class::FusedLatency, 4.0 / 3.0, Class::Latency),
    (Class::Awaited, 15.0, Class::Latency),
    (Class::Logarithm, 1.0, Class::Function),
    (Class::FarTrigonometric, 1.0, Class::Trigonometric),
    (Class::Erf, 1.0, Class::Special),
    (Class::FarErf, 1.0, Class::Special),
    (Class::Power, 1.0, Class::Special),
    (Class::DirectSort, 1.0, Class::Sort),
];
/// The scattered reads that a processor has under way at once, where a chain of them has one.
const READS_IN_FLIGHT: f64 = 12.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Format1 {
    #[serde(rename = "format")]
    _format: u32,
    name: String,
    #[serde(default)]
    fingerprint: String,
    noise: f64,
    #[serde(default)]
    missing: Vec<String>,
    cpu: Cpu1,
    #[serde(default)]
    devices: Vec<Device1>,
    ranks: Option<Ranks>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cpu1 {
    cores: usize,
    #[serde(default)]
    caches_kib: Vec<u64>,
    memory_gb: f64,
    speedup: f64,
    startup_s: f64,
    launch_us: f64,
    shared_launch_us: f64,
    crowded_launch_us: f64,
    shared_stream_gb_per_s: Curve,
    rates: Rates1,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Device1 {
    name: String,
    is_cpu: bool,
    doubles: bool,
    lanes: usize,
    memory_gb: f64,
    largest_buffer_gb: f64,
    startup_s: f64,
    launch_us: f64,
    read_back_us: f64,
    link: Link,
    rates: Rates1,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rates1 {
    stream_gb_per_s: Curve,
    scattered_ns: Curve,
    fresh_gb_per_s: f64,
    operation_ns: PerClass,
}

pub fn from_format_2(mut profile: Profile) -> Profile {
    let devices = profile.devices.iter_mut().map(|device| &mut device.rates);
    devices.chain([&mut profile.cpu.rates]).for_each(|rates| derive(&mut rates.operation_ns, &NEW_IN_3));
    Profile { format: Profile::FORMAT, ..profile }
}

fn derive(operation_ns: &mut PerClass, new: &[(Class, f64, Class)]) {
    for &(class, times, known) in new {
        operation_ns[class] = times * operation_ns[known];
    }
}

impl From<Format1> for Profile {
    fn from(old: Format1) -> Profile {
        Profile {
            format: 2,
            name: old.name,
            origin: if old.fingerprint.is_empty() { Origin::Invented } else { Origin::Measured },
            measured_on_day: None,
            fingerprint: old.fingerprint,
            noise: old.noise,
            missing: old.missing,
            cpu: old.cpu.into(),
            devices: old.devices.into_iter().map(Device::from).collect(),
            ranks: old.ranks,
        }
    }
}

impl From<Cpu1> for Cpu {
    fn from(old: Cpu1) -> Cpu {
        let all_cores = Shared {
            threads: old.cores,
            speedup: old.speedup,
            launch_us: old.shared_launch_us,
            queued_us: old.shared_launch_us,
            append_ns: 0.0,
            bucket_ns: 0.0,
            stream_gb_per_s: old.shared_stream_gb_per_s,
            writes: None,
            scattered_ns: None,
            fresh_gb_per_s: None,
        };
        Cpu {
            cores: old.cores,
            caches_kib: old.caches_kib,
            memory_gb: old.memory_gb,
            startup_s: old.startup_s,
            compile_s: 0.0,
            launch_us: old.launch_us,
            queued_us: old.launch_us,
            crowded_launch_us: old.crowded_launch_us,
            reduce_us: 0.0,
            rates: old.rates.upgraded(READS_IN_FLIGHT),
            shared: vec![all_cores],
        }
    }
}

impl From<Device1> for Device {
    fn from(old: Device1) -> Device {
        Device {
            name: old.name,
            is_cpu: old.is_cpu,
            sharing: 1.0,
            sharing_us: 0.0,
            doubles: old.doubles,
            lanes: old.lanes,
            memory_gb: old.memory_gb,
            largest_buffer_gb: old.largest_buffer_gb,
            startup_s: old.startup_s,
            compile_s: 0.0,
            launch_us: old.launch_us,
            reduce_us: 0.0,
            lane_wait_ns: 0.0,
            read_back_us: old.read_back_us,
            queued_us: old.read_back_us / 2.0,
            link: old.link,
            // The lanes of a GPU hide each other's waiting.
            rates: old.rates.upgraded(if old.is_cpu { READS_IN_FLIGHT } else { 1.0 }),
        }
    }
}

impl Rates1 {
    fn upgraded(self, reads_in_flight: f64) -> Rates {
        let mut operation_ns = self.operation_ns;
        derive(&mut operation_ns, &NEW_IN_2);
        Rates {
            lone_stream: 1.0.into(),
            stream_gb_per_s: self.stream_gb_per_s,
            // A line is read before it is written.
            writes: Writes { in_place: 1.0.into(), elsewhere: 2.0.into() },
            chased_ns: self.scattered_ns.map(|ns| reads_in_flight * ns),
            scattered_ns: self.scattered_ns,
            fresh_gb_per_s: self.fresh_gb_per_s,
            branches_learnt: 0.0,
            operation_ns,
        }
    }
}
