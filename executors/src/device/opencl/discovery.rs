//! Lists the devices that can compile and run kernels, or says why there are none.

use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};
use spp_placement::{Placement, UnitName};

use super::unregistered;
use crate::device::{DeviceInfo, Error};

/// Parts of the names of the variables by which loaders, drivers and schedulers select devices or limit them.
const SETTINGS: [&str; 9] = ["OCL_", "OPENCL", "CUDA_", "NVIDIA_", "GPU", "ROCR_", "HIP_", "ZE_", "RUSTICL_"];

/// GPUs first, and never none.
pub fn devices() -> Result<Vec<DeviceInfo>, Error> {
    Ok(find()?.into_iter().map(|(_, info)| info).collect())
}

/// If a placement's one device has no index, the ranks of a node take in turn the devices that are like the first.
/// `local` is this rank's position on its node.
pub fn deal_devices(placement: &mut Placement, local: usize) {
    let mut indices = placement.units.iter_mut().filter_map(|choice| match &mut choice.unit {
        UnitName::OpenCl { index } => Some(index),
        UnitName::Cpu { .. } => None,
    });
    if let (Some(index @ None), None, 1..) = (indices.next(), indices.next(), local) {
        // Opening the device reports that there is none.
        let all = devices().unwrap_or_default();
        let twins: Vec<usize> = (0..all.len()).filter(|&k| all[k].name == all[0].name).collect();
        *index = local.checked_rem(twins.len()).map(|turn| twins[turn]);
    }
}

/// A line for each GPU driver that is installed, but of no use.
pub fn unusable_drivers() -> Vec<String> {
    unregistered::OPENED.iter().filter_map(|opened| opened.clone().err()).collect()
}

/// While this text stays the same, so do the [`devices`]. It takes no driver, which may need a second to start.
pub fn device_circumstances() -> String {
    let is_setting = |name: &String| SETTINGS.iter().any(|part| name.contains(part));
    let settings = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let settings = settings.filter(|(name, _)| is_setting(name)).map(|setting| format!("{setting:?}"));
    let nodes = ["/dev", "/dev/dri"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let nodes = nodes.filter_map(|node| node.file_name().into_string().ok());
    let nodes = nodes.filter(|name| ["nvidia", "kfd", "render"].iter().any(|kind| name.starts_with(kind)));
    let mut parts: Vec<String> = settings.chain(nodes).collect();
    parts.sort();
    // Hardware changes only between two boots.
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let (registered, others) = (unregistered::registered(), unregistered::libraries());
    // A device that is the CPU has the memory that the process may have.
    let (search_path, limit) = (env::var_os("LD_LIBRARY_PATH"), scl_lang::stack::address_limit());
    format!("{parts:?} {boot} {registered} {others:?} {search_path:?} {limit:?}")
}

pub(super) fn find() -> Result<Vec<(Device, DeviceInfo)>, Error> {
    // While one thread initialises PoCL, it tells the others that it has no devices.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

    let platforms = get_platforms();
    // A broken driver must not hide the devices of the others.
    let all = platforms.iter().chain(unregistered::OPENED.iter().flatten()).flatten();
    let mut found: Vec<_> = all.filter_map(|platform| usable(platform).ok()).flatten().collect();
    found.sort_by_key(|(_, info)| info.is_cpu);
    if found.is_empty() {
        return Err(Error::NoDevice(why_none(&platforms)));
    }
    Ok(found)
}

fn usable(platform: &Platform) -> Result<Vec<(Device, DeviceInfo)>, ClError> {
    let mut found = Vec::new();
    for device in platform.get_devices(CL_DEVICE_TYPE_ALL)?.into_iter().map(Device::new) {
        if !device.available()? || !device.compiler_available()? {
            continue;
        }
        let info = DeviceInfo {
            name: device.name()?.trim().into(),
            platform: platform.name()?.trim().into(),
            is_cpu: device.dev_type()? & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) == CL_DEVICE_TYPE_CPU,
            doubles: device.extensions()?.split_whitespace().any(|name| name == "cl_khr_fp64"),
            compute_units: device.max_compute_units()?.max(1) as usize,
            memory: device.global_mem_size()?,
            largest_buffer: device.max_mem_alloc_size()?,
        };
        found.push((device, info));
    }
    Ok(found)
}

fn why_none(platforms: &Result<Vec<Platform>, ClError>) -> String {
    const GET_DRIVER: &str = "install your GPU's OpenCL driver, or pocl-opencl-icd to use the CPU";
    match (platforms, unusable_drivers().into_iter().next()) {
        (Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)), _) => {
            format!("libOpenCL.so.1 is missing (on Debian: ocl-icd-libopencl1); also {GET_DRIVER}")
        }
        (_, Some(unusable)) => unusable,
        (Ok(platforms), None) if !platforms.is_empty() => {
            format!("the installed drivers offer none that can compile kernels; {GET_DRIVER}")
        }
        (_, None) => format!("no driver is registered; {GET_DRIVER}"),
    }
}
