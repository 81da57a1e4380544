//! This machine's OpenCL devices, as part of its fingerprint. Starting a driver takes longer than many runs, so what
//! it said is kept in the cache folder for as long as nothing changes that could change its answer.

use std::fs;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use spp_executors::DeviceInfo;

use crate::cache;
use crate::formats::{read_json, write_json};

#[derive(Serialize, Deserialize)]
pub struct KnownDevices {
    pub descriptions: Vec<String>,
    /// A line for each driver that is installed, but of no use.
    pub flaws: Vec<String>,
}

pub static DEVICES: LazyLock<KnownDevices> = LazyLock::new(|| {
    let path = cache::preferred().map(|home| spp_executors::device_list_path(&home));
    if let Some(known) = path.as_ref().and_then(|path| read_json(path, "a list of devices").ok()) {
        return known;
    }
    let describe = |DeviceInfo { name, compute_units, memory, .. }| {
        format!("{name} with {compute_units} units and {} GiB", memory.div_ceil(1 << 30))
    };
    let descriptions = spp_executors::devices().into_iter().flatten().map(describe).collect();
    let known = KnownDevices { descriptions, flaws: spp_executors::unusable_drivers() };
    // A list that cannot be kept is only found again.
    if let Some(path) =
        path.filter(|path| path.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok()))
    {
        _ = write_json(&path, &known);
    }
    known
});
