//! Runs plans: generated C on a pool of threads, generated OpenCL on devices, and ranks joined by a transport.
//! Nothing here knows about prices.

mod barrier;
mod cached;
mod codegen;
mod device;
mod native;
#[allow(unsafe_code)]
mod paging;
#[allow(unsafe_code)]
mod pool;
mod progress;
mod ranks;
mod run;
mod scratch;
mod sell;
#[allow(unsafe_code)]
mod signals;
pub mod topology;
pub mod trace;

pub use cached::{device_list_path, evict, uncompiled};
pub use codegen::{c_text, opencl_text};
pub use device::{DeviceInfo, adopt_oclgrind, devices, under_oclgrind, unusable_drivers};
pub use native::{Externs, expect_brief_run, prefer_huge_pages};
pub use paging::{Allocator, limit_memory, mapped_column, spilling};
pub use progress::Progress;
pub use ranks::{World, availability as mpi_availability, killing_signal, launcher, named_hosts};
pub use run::{
    Checkpoints, Error, GiveUp, Identity, Job, Manner, Next, Outcome, SUSPEND, Sampling, compile, run,
};
pub use scratch::Scratch;
pub use signals::keeping_signals;
