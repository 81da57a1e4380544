//! OpenCL devices: finding them, keeping windows of columns in their memory, and running passes on them. Only
//! OpenCL 1.2 is used. A device has one in-order queue, so every command sees the effects of those before it.

mod abilities;
mod buffer;
mod discovery;
#[allow(unsafe_code)]
mod driver;
mod kernels;
mod launch;
mod mapping;
mod oclgrind;
mod pacing;
mod packing;
mod sell;
mod stopwatch;
#[allow(unsafe_code)]
mod unregistered;

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, ClError};
use rustc_hash::FxHashMap;
use scl_lang::types::ScalarType;
use spp_placement::plan::{LoopId, StepId};

pub use abilities::Abilities;
pub use buffer::Buffer;
pub use discovery::{DeviceInfo, deal_devices, device_circumstances, devices, unusable_drivers};
pub use launch::{Argument, Operands, Share, Started};
pub use oclgrind::{adopt_oclgrind, under_oclgrind};
pub use sell::{Rows, Slices};

use buffer::Pool;
use driver::Queue;
use kernels::{Entry, Kernels, Slicer};
use mapping::Mapping;
use stopwatch::Stopwatch;

use crate::codegen::Possible;
use crate::trace::Recorder;

/// What fills a new buffer if `SPP_POISON` is set, so that reading an element that was never written shows.
const POISON: u8 = 0xA5;

pub struct Device {
    info: DeviceInfo,
    /// The same for all who open this device on this node, whatever index they know it by.
    identity: u64,
    /// Whether its driver may end a launch that takes long.
    has_time_limit: bool,
    mapping: Mapping,
    kernels: FxHashMap<StepId, Kernels>,
    trip_ends: FxHashMap<LoopId, Entry>,
    /// If some pass gains from rows in slices.
    slicer: Option<Slicer>,
    /// If some pass has a layout.
    packer: Option<Entry>,
    faults: Vec<Possible>,
    stopwatch: RefCell<Stopwatch>,
    pool: Rc<RefCell<Pool>>,
    poisons: bool,
    home: PathBuf,
    queue: Queue,
}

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
    Driver { action: &'static str, cause: ClError },
}

impl Error {
    fn driver(action: &'static str) -> impl Fn(ClError) -> Error {
        // Drivers allocate lazily, so any command can find the device full.
        move |cause| match cause {
            ClError(CL_MEM_OBJECT_ALLOCATION_FAILURE) => Error::Full,
            _ => Error::Driver { action, cause },
        }
    }
}

impl Device {
    /// `index` is a position in [`devices`]. Kernels that fail to compile are kept in `home`.
    pub fn open(index: usize, home: &Path) -> Result<Device, Error> {
        let found = discovery::find()?;
        let count = found.len();
        let (device, info) = found.into_iter().nth(index).ok_or(Error::NoSuchDevice { index, count })?;
        let mapping = Mapping::of(&info)?;
        let extensions = device.extensions().unwrap_or_default();
        let with = |wanted| extensions.split_whitespace().any(|name| name == wanted).then_some(&device);
        let uuid =
            with("cl_khr_device_uuid").and_then(|device| device.uuid_khr().ok()).map(u128::from_ne_bytes);
        let time_limit =
            with("cl_nv_device_attribute_query").and_then(|d| d.compute_kernel_exec_timeout_nv().ok());
        Ok(Device {
            identity: uuid.map_or(index as u64, |uuid| (uuid ^ (uuid >> 64)) as u64),
            has_time_limit: time_limit != Some(0),
            mapping,
            kernels: FxHashMap::default(),
            trip_ends: FxHashMap::default(),
            slicer: None,
            packer: None,
            faults: Vec::new(),
            stopwatch: RefCell::default(),
            pool: Pool::new(info.memory, info.largest_buffer),
            poisons: std::env::var_os("SPP_POISON").is_some(),
            home: home.into(),
            queue: Queue::open(device, mapping.is_wide()).map_err(Error::driver("open the device"))?,
            info,
        })
    }

    /// From now on its kernels go on the track of device `index`.
    pub fn record_into(&self, recorder: &Recorder, index: usize) {
        self.stopwatch.borrow_mut().record_into(recorder, index);
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    pub fn target(&self) -> spp_placement::kernel::Target {
        self.mapping.target
    }

    pub fn identity(&self) -> u64 {
        self.identity
    }

    /// Takes only an equal part of the memory of a device that so many have opened.
    pub fn share_among(&mut self, users: usize) {
        self.pool = Pool::new(self.info.memory / users as u64, self.info.largest_buffer);
    }

    /// Room for the elements `window` of a column. Its contents are undefined.
    pub fn allocate(&self, ty: ScalarType, window: Range<usize>) -> Result<Buffer, Error> {
        let buffer = Buffer::new(&self.pool, &self.queue, ty, window)?;
        if self.poisons {
            self.queue.fill(buffer.block(), POISON).map_err(Error::driver("fill a buffer"))?;
        }
        Ok(buffer)
    }

    /// Writes the elements from `at`, which counts from the start of the whole column. It may wait for the
    /// queue.
    pub fn upload(&self, to: &Buffer, at: usize, bytes: &[u8]) -> Result<(), Error> {
        if bytes.is_empty() {
            return Ok(());
        }
        let offset = to.offset(at, bytes.len());
        self.queue.write(to.block(), offset, bytes).map_err(Error::driver("copy data to the device"))
    }

    /// The reverse of [`Device::upload`].
    pub fn download(&self, from: &Buffer, at: usize, bytes: &mut [u8]) -> Result<(), Error> {
        if bytes.is_empty() {
            return Ok(());
        }
        let offset = from.offset(at, bytes.len());
        self.queue.read(from.block(), offset, bytes).map_err(Error::driver("copy data from the device"))
    }

    /// A buffer of 64-bit words with these bytes.
    pub fn filled(&self, bytes: Vec<u8>) -> Result<Buffer, Error> {
        let buffer = self.allocate(ScalarType::Int, 0..bytes.len() / 8)?;
        self.upload(&buffer, 0, &bytes).map(|()| buffer)
    }

    /// Downloads `elements` of a buffer of 64-bit words.
    pub fn words(&self, from: &Buffer, elements: Range<usize>) -> Result<Vec<u64>, Error> {
        let mut bytes = vec![[0; 8]; elements.len()];
        self.download(from, elements.start, bytes.as_flattened_mut())?;
        Ok(bytes.into_iter().map(u64::from_ne_bytes).collect())
    }

    /// Queues a copy within the device. The two ranges must not overlap.
    pub fn copy(&self, from: &Buffer, elements: Range<usize>, to: &Buffer, at: usize) -> Result<(), Error> {
        if elements.is_empty() {
            return Ok(());
        }
        let bytes = from.bytes_of(elements.len());
        let (source, target) = (from.offset(elements.start, bytes), to.offset(at, bytes));
        self.queue
            .copy((from.block(), source), (to.block(), target), bytes)
            .map_err(Error::driver("copy data on the device"))
    }

    pub fn await_kernels(&self) -> Result<(), Error> {
        self.stopwatch.borrow().await_launches().map_err(Error::driver("run a kernel"))
    }

    /// Waits for the queue, and gives the seconds in each step's kernels since the last call.
    pub fn finish(&self) -> Result<Vec<(StepId, f64)>, Error> {
        self.queue.finish().map_err(Error::driver("run a kernel"))?;
        self.stopwatch.borrow_mut().take().map_err(Error::driver("time a kernel"))
    }
}

#[cfg(test)]
mod tests;
