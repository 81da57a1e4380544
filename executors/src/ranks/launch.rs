//! Starts ranks with `mpirun`. Open MPI's options are given as environment variables, which MPICH ignores and
//! does not need, so the command line suits both. A variable that the user has set is left as it is.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use super::Error;

/// `OMPI_MCA_*` is read by Open MPI 4, and `PRTE_MCA_*` by the launcher of Open MPI 5.
const SETTINGS: [(&str, &str); 9] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    // A rank bound to one core would squeeze all its threads onto it.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    // A rank that fails has said why.
    ("OMPI_MCA_orte_execute_quiet", "1"),
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    // Listing the machine's devices would load every OpenCL driver in every process.
    ("HWLOC_COMPONENTS", "-opencl,-gl"),
];

/// On one machine, ranks need no `ssh` and no network, and looking for either takes time.
const ONE_MACHINE: [(&str, &str); 5] = [
    ("OMPI_MCA_plm", "isolated"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    // Containers often forbid one process to read another's memory.
    ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
];

/// The variables through which `mpirun` learns of other machines.
const HOST_LISTS: [&str; 5] =
    ["SLURM_JOB_NODELIST", "PBS_NODEFILE", "LSB_HOSTS", "PE_HOSTFILE", "OMPI_MCA_orte_default_hostfile"];

/// Whether [`launch`] has what it needs.
pub fn availability() -> Result<(), Error> {
    launcher().map(drop)
}

/// Runs `program` on `ranks` ranks, and waits for them all. They share this process's output.
pub fn launch(ranks: usize, program: &Path, args: &[OsString]) -> Result<ExitStatus, Error> {
    command(ranks, program, args)?.status().map_err(Error::Start)
}

pub(super) fn command(ranks: usize, program: &Path, args: &[OsString]) -> Result<Command, Error> {
    let is_set = |name: &str| env::var_os(name).is_some();
    let local = if HOST_LISTS.into_iter().any(is_set) { &[][..] } else { &ONE_MACHINE };
    let mut command = Command::new(launcher()?);
    command.envs(SETTINGS.iter().chain(local).copied().filter(|(name, _)| !is_set(name)));
    command.arg("-n").arg(ranks.to_string()).arg(program).args(args).stdin(Stdio::null());
    Ok(command)
}

fn launcher() -> Result<PathBuf, Error> {
    if !cfg!(feature = "mpi") {
        return Err(Error::NotBuilt);
    }
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join("mpirun"));
    candidates.find(|path| path.is_file()).ok_or(Error::NoLauncher)
}
