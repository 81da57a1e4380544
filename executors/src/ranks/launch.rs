//! Starts ranks with the `mpirun` of the MPI library that is linked: Open MPI's, or the Hydra of MPICH and its
//! relatives. Most options are environment variables, and one that the user has set is left as it is.

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use super::{Error, named_hosts};

/// Names another launcher, with any options of its own.
const LAUNCHER: &str = "SPP_MPIRUN";

/// `OMPI_MCA_*` is read by Open MPI 4, and `PRTE_MCA_*` by the launcher of Open MPI 5.
const SETTINGS: [(&str, &str); 11] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    // A rank bound to one core would squeeze all its threads onto it.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    // A rank that fails has said why, and otherwise `spp` does.
    ("OMPI_MCA_orte_execute_quiet", "1"),
    ("OMPI_MCA_opal_signal", ""),
    ("MPIR_CVAR_SUPPRESS_ABORT_MESSAGE", "1"),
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

/// The variables that ranks on other hosts need, beside those that start with `SPP_`. Hydra passes on all.
const PASSED_ON: [&str; 4] = ["CC", "FC", "LD_LIBRARY_PATH", "HWLOC_COMPONENTS"];

/// Whether [`launcher`] has what it needs.
pub fn availability() -> Result<(), Error> {
    mpirun().map(drop)
}

/// What runs `program` on `ranks` ranks, in equal runs over the named hosts or else on the first of them. The ranks
/// keep their kernels in `home`.
pub fn launcher(ranks: usize, spread: bool, home: &Path, program: &Path) -> Result<Command, Error> {
    let (mut command, hosts) = (mpirun()?, named_hosts());
    let local = if hosts.is_some() { &[][..] } else { &ONE_MACHINE };
    command.envs(SETTINGS.iter().chain(local).copied().filter(|(name, _)| env::var_os(name).is_none()));
    command.env("SPP_HOME", home);
    if let Some(hosts) = hosts {
        let each = if spread { ranks.div_ceil(hosts) } else { ranks };
        if is_open_mpi() {
            let own = command.get_envs().map(|(name, _)| name.to_owned());
            let names =
                env::vars_os().map(|(name, _)| name).chain(own).filter_map(|name| name.into_string().ok());
            let names: Vec<_> =
                names.filter(|name| name.starts_with("SPP_") || PASSED_ON.contains(&&**name)).collect();
            command.args(names.iter().flat_map(|name| ["-x", name]));
            command.args(["--map-by", &format!("ppr:{each}:node:oversubscribe")]);
        } else {
            command.args(["-ppn", &each.to_string()]);
        }
    }
    command.arg("-n").arg(ranks.to_string()).arg(program);
    Ok(command)
}

/// The signal that ended a rank, if that is what a launcher's `status` means. Open MPI and Slurm add 128 to its number.
/// MPICH gives the number alone, as it does the code of an error, so only the usual ones count there.
pub fn killing_signal(status: ExitStatus) -> Option<i32> {
    const USUAL: [i32; 5] = [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGKILL, libc::SIGSEGV];
    status.signal().or(status.code().and_then(|code| match code {
        129..160 => Some(code - 128),
        _ => (USUAL.contains(&code) && !is_open_mpi()).then_some(code),
    }))
}

fn mpirun() -> Result<Command, Error> {
    if !cfg!(feature = "mpi") {
        return Err(Error::NotBuilt);
    }
    let chosen = env::var(LAUNCHER).unwrap_or_default();
    let mut words = chosen.split_whitespace();
    let mut command =
        Command::new(words.next().map(PathBuf::from).or_else(installed).ok_or(Error::NoLauncher)?);
    command.args(words);
    Ok(command)
}

/// Debian installs both launchers side by side, and gives the plain name to one of them.
fn installed() -> Option<PathBuf> {
    let own = if is_open_mpi() { "mpirun.openmpi" } else { "mpirun.mpich" };
    let Ok(plain) = which::which("mpirun") else { return which::which(own).ok() };
    Some(which::which(plain.with_file_name(own)).unwrap_or(plain))
}

/// MPI tells its maker before it is started.
fn is_open_mpi() -> bool {
    #[cfg(feature = "mpi")]
    return mpi::environment::library_version().is_ok_and(|version| version.starts_with("Open MPI"));
    #[cfg(not(feature = "mpi"))]
    false
}
