//! Units that have a memory of their own, and run passes there. A device has one in-order queue, so every command sees
//! the effects of those before it.

mod buffer;
mod error;
mod interface;
mod opencl;
#[cfg(test)]
#[allow(unsafe_code)]
pub mod recording;

use std::path::Path;

pub use buffer::{Buffer, Handle};
pub use error::Error;
pub use interface::{Argument, Device, DeviceInfo, Obstacle, Operands, Rows, Share, StoredRows};
pub use opencl::{
    adopt_oclgrind, deal_devices, device_circumstances, devices, open, under_oclgrind, unusable_drivers,
};

/// Opens the device at a position in [`devices`]. Kernels that fail to compile are kept in the folder.
pub type Open<'a> = &'a dyn Fn(usize, &Path) -> Result<Box<dyn Device>, Error>;
