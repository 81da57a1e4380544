//! Runs SCL programs: checks a [`Script`], plans it, and runs the plan on a placement.
//!
//! ```
//! use std::path::Path;
//!
//! use spp::{Runner, Inputs, Script};
//!
//! let text = "input n: int; output total = sum(tabulate(n, |i| i * i));";
//! let inputs = Inputs { set: vec![("n".into(), "4".into())], load: Vec::new() };
//! let outcome = spp::on_large_stack(|| {
//!     let script = Script::new(Path::new("squares.scl"), text.into(), inputs)?;
//!     let runner = Runner::new(|line| eprintln!("{line}"))?;
//!     runner.run(&script.plan()?, script.load()?, &"cpu:2".parse().unwrap(), 1)
//! })?;
//! assert_eq!(spp::outputs::to_json(&outcome.outputs[0]), 14);
//! # Ok::<(), spp::Error>(())
//! ```

mod error;
mod explain;
pub mod formats;
pub mod outputs;
mod runner;
mod script;

pub use error::Error;
pub use explain::explain;
pub use runner::Runner;
pub use script::{Inputs, Script, on_large_stack};
pub use spp_executors::Outcome;
pub use spp_placement::{Placement, Plan};
