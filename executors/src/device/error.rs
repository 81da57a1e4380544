//! What can go wrong with a device.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no OpenCL device: {0}")]
    NoDevice(String),
    #[error(
        "there is no OpenCL device {index}: this machine has {count}, numbered from 0; see `spp devices`"
    )]
    NoSuchDevice { index: usize, count: usize },
    #[error("SPP_LANES is `{0}`: set it to a number from 1 to 1024, or unset it")]
    Lanes(String),
    #[error(
        "an array needs {bytes} bytes on the OpenCL device, whose limit for one buffer is {limit} bytes: \
         give the device a smaller share, or place the program on `cpu`"
    )]
    BufferTooLarge { bytes: u128, limit: u64 },
    #[error(
        "the program needs {bytes} bytes on the OpenCL device, which has {limit} bytes for it: \
         give the device a smaller share, or place the program on `cpu`"
    )]
    OutOfMemory { bytes: u64, limit: u64 },
    #[error(
        "the memory of the OpenCL device is full, and other programs may hold some of it: \
         give the device a smaller share, or place the program on `cpu`"
    )]
    Full,
    #[error(
        "{device} cannot compile the generated kernels; place the program on `cpu`, and report this{}\n{log}",
        .kept.as_ref().map(|path| format!(" with {}", path.display())).unwrap_or_default()
    )]
    Build { device: String, kept: Option<PathBuf>, log: String },
    #[error("cannot restart under Oclgrind: {0}")]
    Restart(#[source] std::io::Error),
    #[error("the OpenCL driver failed to {action} ({cause}); `--place cpu` runs without it")]
    Driver { action: &'static str, cause: String },
}
