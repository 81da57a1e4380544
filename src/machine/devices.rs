//! This machine's OpenCL devices, as part of its fingerprint. Starting a driver takes longer than many runs, so what
//! it said is kept in the cache folder for as long as nothing changes that could change its answer.

use std::fs;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use spp_executors::DeviceInfo;
use spp_perfmodel::calibrate::DeviceFacts;

use crate::cache;
use crate::formats::{read_json, write_json};

#[derive(Serialize, Deserialize)]
pub struct KnownDevices {
    /// Or why there are none.
    pub facts: Result<Vec<DeviceFacts>, String>,
    /// A line for each driver that is installed, but of no use.
    pub flaws: Vec<String>,
}

impl KnownDevices {
    pub fn descriptions(&self) -> Vec<String> {
        let describe = |DeviceFacts { name, compute_units, memory, .. }: &DeviceFacts| {
            format!("{name} with {compute_units} units and {} GiB", memory.div_ceil(1 << 30))
        };
        self.facts.iter().flatten().map(describe).collect()
    }
}

pub static DEVICES: LazyLock<KnownDevices> =
    LazyLock::new(|| {
        let path = cache::preferred().map(|home| spp_executors::device_list_path(&home));
        if let Some(known) = path.as_ref().and_then(|path| read_json(path, "a list of devices").ok()) {
            return known;
        }
        let of = |DeviceInfo { name, is_cpu, doubles, compute_units, memory, largest_buffer, .. }| {
            DeviceFacts { name, is_cpu, doubles, compute_units, memory, largest_buffer }
        };
        let facts = spp_executors::devices()
            .map(|all| all.into_iter().map(of).collect())
            .map_err(|why| why.to_string());
        let known = KnownDevices { facts, flaws: spp_executors::unusable_drivers() };
        // A list that cannot be kept is only found again.
        if let Some(path) =
            path.filter(|path| path.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok()))
        {
            _ = write_json(&path, &known);
        }
        known
    });
