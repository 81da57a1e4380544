//! The profile: what a machine has and how fast it is, as TOML that a person can read and edit. It is enough to
//! plan by, so planning opens neither OpenCL nor MPI. Every key ends in its unit.

mod curve;
mod file;
mod host;

use serde::{Deserialize, Serialize};
use spp_placement::search::Machine;

pub use crate::operations::{Class, PerClass};
pub use curve::Curve;
pub use file::Error;
pub use host::Host;

pub(crate) const GIGA: f64 = 1e9;
pub(crate) const MICRO: f64 = 1e-6;
pub(crate) const NANO: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// Always [`Profile::FORMAT`].
    pub format: u32,
    pub name: String,
    /// The [`Host::fingerprint`] of the machine that was measured; empty in a profile written by hand.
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
}

/// The processors of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cpu {
    pub cores: usize,
    /// The data caches that one core sees, nearest first.
    #[serde(default)]
    pub caches_kib: Vec<u64>,
    pub memory_gb: f64,
    /// How many times faster all cores do arithmetic than one.
    pub speedup: f64,
    /// Starting threads and loading compiled code.
    pub startup_s: f64,
    /// A step on one thread.
    pub launch_us: f64,
    /// A pass on several threads.
    pub shared_launch_us: f64,
    /// The same when there are more workers than cores.
    pub crowded_launch_us: f64,
    /// As [`Rates::stream_gb_per_s`], for all cores together.
    pub shared_stream_gb_per_s: Curve,
    /// Of one thread.
    pub rates: Rates,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub name: String,
    /// Whether it is the CPU itself, and so competes for its cores and memory.
    pub is_cpu: bool,
    pub doubles: bool,
    /// The points that it takes to keep it busy.
    pub lanes: usize,
    pub memory_gb: f64,
    pub largest_buffer_gb: f64,
    /// Opening it and loading compiled kernels.
    pub startup_s: f64,
    pub launch_us: f64,
    /// Waiting for the result of a reduction, on top of the launch.
    pub read_back_us: f64,
    /// To the host.
    pub link: Link,
    /// Of the whole device.
    pub rates: Rates,
}

/// How fast a unit works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    /// Reading and writing in order, against the working set.
    pub stream_gb_per_s: Curve,
    /// What a read costs extra for being out of order, against the stretch that such reads cover.
    pub scattered_ns: Curve,
    /// Touching memory for the first time.
    pub fresh_gb_per_s: f64,
    pub operation_ns: PerClass,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ranks {
    pub nodes: usize,
    /// Starting the launcher and joining the ranks.
    pub startup_s: f64,
    /// Combining a few scalars between two ranks of one node.
    pub collective_us: f64,
    /// Between ranks of one node.
    pub link: Link,
    /// Between nodes; without it, `link` serves there too.
    pub network: Option<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub latency_us: f64,
    pub gb_per_s: f64,
}

impl Profile {
    pub const FORMAT: u32 = 1;

    /// An invented workstation, with a GPU and MPI.
    pub fn example() -> Profile {
        Profile::parse(include_str!("../../profiles/workstation.toml"))
            .expect("bug in spp: the example is no profile")
    }

    /// The units that a search may use.
    pub fn machine(&self) -> Machine {
        Machine {
            nodes: self.ranks.map_or(1, |ranks| ranks.nodes),
            cores: self.cpu.cores,
            devices: self.devices.len(),
            has_ranks: self.ranks.is_some(),
        }
    }
}

impl Link {
    pub(crate) fn seconds(&self, messages: f64, bytes: f64) -> f64 {
        messages * self.latency_us * MICRO + bytes / (self.gb_per_s * GIGA)
    }
}
