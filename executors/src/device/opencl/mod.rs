//! OpenCL devices. Only OpenCL 1.2 is used.

mod admission;
mod build;
mod copies;
mod discovery;
#[allow(unsafe_code)]
mod driver;
mod kernels;
mod launch;
mod library;
mod mapping;
mod oclgrind;
mod pacing;
mod parameters;
mod pool;
mod sell;
mod stopwatch;
mod storage;
#[allow(unsafe_code)]
mod unregistered;

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use spp_placement::Plan;
use spp_placement::kernel::Target;
use spp_placement::plan::{LoopId, Repeat, Step, StepId};

pub use discovery::{deal_devices, device_circumstances, devices, unusable_drivers};
pub use oclgrind::{adopt_oclgrind, under_oclgrind};

use super::{Device, DeviceInfo, Error, Obstacle};
use crate::codegen;
use crate::trace::Recorder;
use driver::Queue;
use kernels::{Entry, Kernels, Slicer};
use mapping::Mapping;
use pool::Pool;
use stopwatch::Stopwatch;

struct OpenCl {
    info: DeviceInfo,
    identity: u64,
    /// Whether its driver may end a launch that takes long.
    has_time_limit: bool,
    mapping: Mapping,
    kernels: FxHashMap<StepId, Kernels>,
    trip_ends: FxHashMap<LoopId, Entry>,
    /// If some pass gains from rows in SELL form.
    slicer: Option<Slicer>,
    library: OnceCell<library::Library>,
    stopwatch: RefCell<Stopwatch>,
    pool: Rc<RefCell<Pool>>,
    poisons: bool,
    home: PathBuf,
    queue: Queue,
}

pub fn open(index: usize, home: &Path) -> Result<Box<dyn Device>, Error> {
    Ok(Box::new(OpenCl::open(index, home)?))
}

impl OpenCl {
    fn open(index: usize, home: &Path) -> Result<OpenCl, Error> {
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
        Ok(OpenCl {
            identity: uuid.map_or(index as u64, |uuid| (uuid ^ (uuid >> 64)) as u64),
            has_time_limit: time_limit != Some(0),
            mapping,
            kernels: FxHashMap::default(),
            trip_ends: FxHashMap::default(),
            slicer: None,
            library: OnceCell::new(),
            stopwatch: RefCell::default(),
            pool: Pool::new(info.memory, info.largest_buffer),
            poisons: std::env::var_os("SPP_POISON").is_some(),
            home: home.into(),
            queue: Queue::open(device, mapping.is_wide()).map_err(Error::driver("open the device"))?,
            info,
        })
    }
}

impl Device for OpenCl {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> Target {
        self.mapping.target
    }

    fn identity(&self) -> u64 {
        self.identity
    }

    fn join(&mut self, users: usize, recorder: &Recorder, index: usize) {
        self.pool = Pool::new(self.info.memory / users as u64, self.info.largest_buffer);
        self.stopwatch.borrow_mut().record_into(recorder, index);
    }

    fn obstacles(&self, plan: &Plan, passes: &[&Step]) -> Result<Vec<Option<Obstacle>>, Error> {
        self.admit(plan, passes)
    }

    fn build(&mut self, plan: &Plan, passes: &[&Step], loops: &[&Repeat]) -> Result<(), Error> {
        if passes.is_empty() {
            return Ok(());
        }
        let (source, served) = codegen::opencl_source(plan, self.mapping.target, passes, loops);
        let program = self.compile(&source.text)?;
        self.load((&program, source.faults.into()), plan, (passes, &served), loops)
            .map_err(Error::driver("load a kernel"))
    }
}

#[cfg(test)]
mod tests;
