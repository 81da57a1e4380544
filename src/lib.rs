//! Runs SCL programs from Rust.
//!
//! ```
//! let text = "input n: int; output total = sum(tabulate(n, |i| i * i));";
//! let outputs = spp::Program::new("squares.scl", text).set("n", "4").run("cpu:2")?;
//! assert_eq!(outputs["total"], 14);
//! # Ok::<(), spp::Failure>(())
//! ```

mod cache;
mod command;
mod error;
mod explain;
mod formats;
#[cfg(test)]
mod fuzz;
mod outputs;
mod program;
mod runner;
mod script;

use error::Error;
use explain::explain;
pub use program::{Failure, Program};
use runner::Runner;
use script::{Inputs, Script, on_large_stack};
use spp_placement::{Placement, Plan};

/// The `main` of the `spp` command. It is not part of the library's API.
#[doc(hidden)]
pub fn command_line() -> std::process::ExitCode {
    command::main()
}
