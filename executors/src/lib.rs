//! Runs plans: generated C on a pool of threads, generated OpenCL on devices, and ranks joined by a transport.
//! Nothing here knows about prices.

mod codegen;
pub mod ranks;

pub use ranks::{World, availability as mpi_availability, launch};
