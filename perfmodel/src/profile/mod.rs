//! The profile: what a machine has and how fast it is, as TOML that a person can read and edit. It is enough to
//! plan by, so planning opens neither OpenCL nor MPI. Every key ends in its unit.

mod age;
mod curve;
mod file;
mod sheet;
mod shipped;

use serde::{Deserialize, Serialize};
use spp_placement::search::Machine;

use crate::Errors;
pub use crate::operations::{Class, PerClass};
pub use age::today;
pub use curve::Curve;
pub use file::Error;
pub(crate) use sheet::LANES_PER_UNIT;

pub(crate) const GIGA: f64 = 1e9;
pub(crate) const MICRO: f64 = 1e-6;
pub(crate) const NANO: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// Always [`Profile::FORMAT`].
    pub format: u32,
    pub name: String,
    pub origin: Origin,
    /// When it was measured, in days since 1970.
    pub measured_on_day: Option<u64>,
    /// The [fingerprint](spp_placement::host::Host::fingerprint) of the machine that was measured; empty in a profile written by hand.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// The relative standard deviation of repeated timings.
    pub noise: f64,
    /// For each kind of unit that is missing, a line on why, and how to get it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    pub cpu: Cpu,
    /// Of one node, in the order of `opencl:INDEX`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    pub ranks: Option<Ranks>,
    /// Of the predictions that were tried when it was measured.
    #[serde(default, skip_serializing_if = "Errors::is_empty")]
    pub errors: Errors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Measured,
    /// It follows from a data sheet.
    Sheet,
    Invented,
}

/// The processors of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cpu {
    pub cores: usize,
    /// That hold equally many of them, if there are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sockets: Option<usize>,
    /// The data caches that one core sees, nearest first.
    #[serde(default)]
    pub caches_kib: Vec<u64>,
    pub memory_gb: f64,
    /// Reading a long file in the cache folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_gb_per_s: Option<f64>,
    /// Starting threads and loading compiled code.
    pub startup_s: f64,
    /// Compiling a short kernel, on a program's first run.
    pub compile_s: f64,
    /// A step on one thread.
    pub launch_us: f64,
    /// A pass in a loop that the thread follows by itself.
    pub queued_us: f64,
    /// A pass on more workers than there are cores.
    pub crowded_launch_us: f64,
    /// What a pass takes extra if it reduces.
    pub reduce_us: f64,
    /// Of one thread.
    pub rates: Rates,
    /// By rising numbers of threads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<Shared>,
}

/// How fast some threads work together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shared {
    pub threads: usize,
    /// How many times faster they do arithmetic than one.
    pub speedup: f64,
    /// Starting a pass on them, and joining them.
    pub launch_us: f64,
    /// Their meeting after a pass, in a loop that they follow by themselves.
    pub queued_us: f64,
    /// What each appended value costs extra, for growing a piece on each thread and joining the pieces.
    #[serde(default)]
    pub append_ns: f64,
    /// What each word of a sort costs extra, for dealing it out to the bucket of another thread.
    #[serde(default)]
    pub bucket_ns: f64,
    /// This and the rest are as in [`Rates`]. What is left out is that of one thread, with the `speedup`.
    pub stream_gb_per_s: Curve,
    pub writes: Option<Writes>,
    pub scattered_ns: Option<Curve>,
    pub fresh_gb_per_s: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub name: String,
    /// Whether it is the CPU itself, and so competes for its cores and memory.
    pub is_cpu: bool,
    /// If so, the factor by which both are slower for working at once.
    pub sharing: f64,
    /// And what each pass that they share takes extra, while their threads wait for a core.
    #[serde(default)]
    pub sharing_us: f64,
    pub doubles: bool,
    /// The points that it takes to keep it busy.
    pub lanes: usize,
    pub memory_gb: f64,
    pub largest_buffer_gb: f64,
    /// Opening it and loading compiled kernels.
    pub startup_s: f64,
    /// Compiling a short kernel, on a program's first run.
    pub compile_s: f64,
    pub launch_us: f64,
    /// What a pass that fills the device takes extra if it reduces.
    pub reduce_us: f64,
    /// What one lane waits for each word that it streams. It shows when there are too few points to hide it.
    pub lane_wait_ns: f64,
    /// Waiting for the result of a reduction, on top of the launch.
    pub read_back_us: f64,
    /// Each of the small kernels that stand in for that wait, where the trips of a loop are queued.
    pub queued_us: f64,
    /// To the host.
    pub link: Link,
    /// Of the whole device.
    pub rates: Rates,
}

/// How fast a unit works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    /// Reading in order, against the working set.
    pub stream_gb_per_s: Curve,
    /// What a byte costs in a pass that streams nothing else, as a multiple of that. A core fetches only so far
    /// ahead in each stream.
    #[serde(default = "one")]
    pub lone_stream: Curve,
    pub writes: Writes,
    /// What a read costs extra for being out of order, against the stretch that such reads cover.
    pub scattered_ns: Curve,
    /// The same for a read whose place comes from the read before it.
    pub chased_ns: Curve,
    /// Touching memory for the first time.
    pub fresh_gb_per_s: f64,
    /// A pass that is repeated on the same data, and would miss this many branches on a core, misses half of them.
    #[serde(default)]
    pub branches_learnt: f64,
    pub operation_ns: PerClass,
}

/// What writing a byte costs, as a multiple of reading one, against the working set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Writes {
    /// Over one that was just read.
    pub in_place: Curve,
    pub elsewhere: Curve,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ranks {
    pub nodes: usize,
    /// Whether a job gets only the nodes that its ranks fill, as from a batch system. Otherwise they spread over all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fills_nodes: bool,
    /// Starting the launcher and joining the ranks.
    pub startup_s: f64,
    /// Combining a few scalars between two ranks of one node.
    pub collective_us: f64,
    /// The factor by which a pass takes longer than on threads, since ranks wait for the slowest of them.
    #[serde(default = "one")]
    pub slowdown: f64,
    /// Between ranks of one node.
    pub link: Link,
    /// Between nodes; without it, `link` serves there too.
    pub network: Option<Link>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub latency_us: f64,
    pub gb_per_s: f64,
    /// The multiple of `gb_per_s` that a message reaches, against its size; without it, 1.
    pub efficiency: Option<Curve>,
}

fn one<T: From<f64>>() -> T {
    1.0.into()
}

impl Profile {
    pub const FORMAT: u32 = 3;

    /// The units that a search may use.
    pub fn machine(&self) -> Machine {
        Machine {
            nodes: self.ranks.as_ref().map_or(1, |ranks| ranks.nodes),
            cores: self.cpu.cores,
            devices: self.devices.len(),
            twins: self.devices.iter().filter(|device| device.name == self.devices[0].name).count().max(1),
            has_ranks: self.ranks.is_some(),
        }
    }
}

impl Link {
    pub(crate) fn seconds(&self, messages: f64, bytes: f64) -> f64 {
        let efficiency = self.efficiency.as_ref().map_or(1.0, |curve| curve.at(bytes / messages.max(1.0)));
        messages * self.latency_us * MICRO + bytes / (efficiency * self.gb_per_s * GIGA)
    }
}
