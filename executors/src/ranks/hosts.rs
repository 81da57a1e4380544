//! The hosts over which `mpirun` can spread ranks, as a scheduler or the user has named them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::{env, fs};

/// The variables that name a file with a host on each line: those of Open MPI 4 and 5, MPICH, PBS, LSF and Grid
/// Engine. A file of the user's own narrows a scheduler's allocation, so it comes first.
const HOST_FILES: [&str; 6] = [
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
    "HYDRA_HOST_FILE",
    "PBS_NODEFILE",
    "LSB_DJOB_HOSTFILE",
    "PE_HOSTFILE",
];
const SLURM_NODES: &str = "SLURM_JOB_NUM_NODES";

/// How many there are; `None` if nothing names any, so that every rank runs here.
pub fn named_hosts() -> Option<usize> {
    count(|name| env::var_os(name).filter(|value| !value.is_empty()))
}

fn count(read: impl Fn(&str) -> Option<OsString>) -> Option<usize> {
    // The launcher explains a file that cannot be read.
    let listed = |path| distinct(&fs::read_to_string(path).unwrap_or_default());
    let allocated = || read(SLURM_NODES)?.to_str()?.parse().ok();
    HOST_FILES.into_iter().find_map(&read).map(listed).or_else(allocated).map(|hosts: usize| hosts.max(1))
}

/// A host may have several lines, and its slots follow a space or a colon.
fn distinct(list: &str) -> usize {
    let hosts = list.lines().filter_map(|line| line.trim().split([' ', '\t', ':', '#']).next());
    hosts.filter(|host| !host.is_empty()).collect::<BTreeSet<_>>().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_file_narrows_an_allocation() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "# ours\r\na slots=4\r\n\r\n b:2\na\n").unwrap();
        let slurm = |name: &str| (name == SLURM_NODES).then(|| "5".into());
        assert_eq!((count(|_| None), count(slurm)), (None, Some(5)));
        assert_eq!(
            count(|name| slurm(name).or((name == "PBS_NODEFILE").then(|| file.path().into()))),
            Some(2)
        );
    }
}
