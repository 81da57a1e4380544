//! Runs SCL programs.

mod error;
pub mod formats;
pub mod outputs;
mod script;

pub use error::Error;
pub use script::{Inputs, Script, on_large_stack};
