//! Runs plans: generated C on a pool of threads, generated OpenCL on devices, and ranks joined by a transport.
//! Nothing here knows about prices.

mod codegen;
pub mod opencl;
pub mod ranks;

pub use opencl::{DeviceInfo, adopt_oclgrind, devices, unregistered_drivers};
pub use ranks::{World, availability as mpi_availability, launch};

mod native;
#[allow(unsafe_code)]
mod pool;

pub use native::Externs;
