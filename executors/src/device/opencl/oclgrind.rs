//! Makes `oclgrind spp ...` work. Oclgrind preloads its own OpenCL library, but opencl3 opens the system's by
//! name: the kernels would go unchecked to another driver, which may crash on meeting Oclgrind's LLVM.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::device::Error;

/// Names the library for opencl3 to open.
const LIBRARY: &str = "OPENCL_DYLIB_PATH";
/// Oclgrind cannot run all that its own optimiser produces, such as 65-bit ints and `llvm.abs`.
const BUILD_OPTIONS: (&str, &str) = ("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable");

/// Under Oclgrind, replaces this process with one that uses it, so call this first. A process with threads
/// cannot safely change its own environment.
pub fn adopt_oclgrind() -> Result<(), Error> {
    match preloaded() {
        Some(library) if env::var_os(LIBRARY).is_none() => {
            let mut again = Command::new(env::current_exe().map_err(Error::Restart)?);
            again.envs(env::var_os(BUILD_OPTIONS.0).is_none().then_some(BUILD_OPTIONS));
            Err(Error::Restart(again.args(env::args_os().skip(1)).env(LIBRARY, library).exec()))
        }
        _ => Ok(()),
    }
}

/// Whether the device is Oclgrind's, which is simulated, and so far too slow to calibrate.
pub fn under_oclgrind() -> bool {
    preloaded().is_some()
}

fn preloaded() -> Option<String> {
    let libraries = env::var("LD_PRELOAD").ok()?;
    libraries.split([':', ' ']).find(|library| library.contains("liboclgrind-rt")).map(String::from)
}
