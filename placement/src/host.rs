//! What the operating system says about this machine, for the model and the executors alike. It costs a few file reads,
//! and opens no library.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;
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
    /// What a container, a batch job or the shell leaves this process of that.
    #[serde(default)]
    pub limit_kib: Option<u64>,
    /// A description of each OpenCL device.
    #[serde(default)]
    pub devices: Vec<String>,
    /// How many like it a launcher can reach, itself among them, if any were named.
    #[serde(default)]
    pub nodes: Option<usize>,
    /// That hold equally many of its cores.
    #[serde(default)]
    pub sockets: Option<usize>,
}

impl Host {
    /// As it was when this was first called, and without its devices, nodes and sockets, which only the executors can find.
    pub fn this() -> &'static Host {
        static THIS: LazyLock<Host> = LazyLock::new(Host::detect);
        &THIS
    }

    /// The bytes of memory that this process can have.
    pub fn usable_bytes(&self) -> u64 {
        self.memory_kib.min(self.limit_kib.unwrap_or(u64::MAX)) << 10
    }

    /// The bytes of the vectors that suit this processor, and whether it multiplies and adds in one instruction.
    pub fn vectors() -> (u8, bool) {
        #[cfg(target_arch = "x86_64")]
        return match is_x86_feature_detected!("avx") {
            // Earlier processors with such wide vectors lower their clock for them.
            true if is_x86_feature_detected!("avx512vbmi2") => (64, true),
            true => (32, is_x86_feature_detected!("fma")),
            false => (16, false),
        };
        #[cfg(not(target_arch = "x86_64"))]
        (16, true)
    }

    fn detect() -> Host {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits = [group_limit(Path::new("/sys/fs/cgroup"), &groups), scl_lang::stack::address_limit()];
        let memory = field("/proc/meminfo", "MemTotal").and_then(|text| leading_number(&text));
        Host {
            sockets: None,
            processor: field("/proc/cpuinfo", "model name").unwrap_or_else(|| env::consts::ARCH.into()),
            cores: thread::available_parallelism().map_or(1, usize::from),
            caches_kib: (0..8).filter_map(data_cache).collect(),
            memory_kib: memory.unwrap_or(USUAL_MEMORY_KIB),
            limit_kib: limits.into_iter().flatten().min().map(|bytes| bytes >> 10),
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
    BufReader::new(fs::File::open(path).ok()?).lines().map_while(Result::ok).find_map(|line| {
        let (name, value) = line.split_once(':')?;
        (name.trim() == key).then(|| value.trim().to_owned())
    })
}

/// The least limit of the control groups, of either version, that `groups` lists, and of those above them.
fn group_limit(root: &Path, groups: &str) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (folder, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (root.to_owned(), "memory.max", group),
            [_, "memory", group] => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(folder.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    });
    limits.min()
}

fn leading_number(text: &str) -> Option<u64> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn data_cache(index: usize) -> Option<u64> {
    let read =
        |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok();
    leading_number(&read("size")?).filter(|_| read("type").is_some_and(|kind| kind.trim() != "Instruction"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_of_a_batch_job_binds_its_steps() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("job/step")).unwrap();
        fs::write(root.path().join("job/memory.max"), "4096\n").unwrap();
        fs::write(root.path().join("job/step/memory.max"), "max\n").unwrap();
        assert_eq!(["0::/job/step", "0::/"].map(|line| group_limit(root.path(), line)), [Some(4096), None]);
    }
}
