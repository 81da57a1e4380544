//! What the operating system says about this machine. It costs a few file reads, and opens no library.

use std::{env, fs, thread};

use serde::{Deserialize, Serialize};

/// Assumed where the system does not say.
const USUAL_MEMORY_KIB: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub processor: String,
    /// Those that this process may use.
    pub cores: usize,
    pub caches_kib: Vec<u64>,
    pub memory_kib: u64,
    /// What a container or a batch job leaves this process of that.
    #[serde(default)]
    pub limit_kib: Option<u64>,
    /// A description of each OpenCL device.
    #[serde(default)]
    pub devices: Vec<String>,
    /// How many like it a launcher can reach, itself among them, if any were named.
    #[serde(default)]
    pub nodes: Option<usize>,
}

impl Host {
    /// Without its limit, devices and nodes, which only the executors can find.
    pub fn detect() -> Host {
        let memory = field("/proc/meminfo", "MemTotal").and_then(|text| leading_number(&text));
        Host {
            processor: field("/proc/cpuinfo", "model name").unwrap_or_else(|| env::consts::ARCH.into()),
            cores: thread::available_parallelism().map_or(1, usize::from),
            caches_kib: (0..8).filter_map(data_cache).collect(),
            memory_kib: memory.unwrap_or(USUAL_MEMORY_KIB),
            limit_kib: None,
            devices: Vec::new(),
            nodes: None,
        }
    }

    /// Differs on another machine, once a device or MPI has come or gone, and for a build that runs at another speed.
    pub fn fingerprint(&self, has_mpi: bool) -> String {
        let Host { processor, cores, memory_kib, devices, .. } = self;
        let (memory, devices) = (memory_kib.div_ceil(1 << 20), devices.join(", "));
        let mpi = match self.nodes {
            Some(nodes @ 2..) if has_mpi => &format!("MPI on {nodes} nodes"),
            _ if has_mpi => "MPI",
            _ => "no MPI",
        };
        let (version, build) =
            (env!("CARGO_PKG_VERSION"), if cfg!(debug_assertions) { " (debug)" } else { "" });
        format!("{processor}; {cores} cores; {memory} GiB; OpenCL [{devices}]; {mpi}; spp {version}{build}")
    }
}

/// The value on the first line of the form `key: value`.
fn field(path: &str, key: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| name.trim() == key)?;
    Some(value.trim().to_owned())
}

fn leading_number(text: &str) -> Option<u64> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn data_cache(index: usize) -> Option<u64> {
    let read =
        |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok();
    leading_number(&read("size")?).filter(|_| read("type").is_some_and(|kind| kind.trim() != "Instruction"))
}
