//! Lists the devices that can compile and run kernels, or says why there are none.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};
use spp_placement::{Placement, UnitName};

use super::Error;

/// Each GPU vendor's name for its `.icd` file, and its driver's library.
const DRIVERS: [(&str, &str); 3] =
    [("nvidia", "libnvidia-opencl.so.1"), ("amdocl64", "libamdocl64.so"), ("intel", "libigdrcl.so")];
const LIBRARY_FOLDERS: [&str; 7] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu/intel-opencl",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/opt/rocm/lib",
];

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceInfo {
    pub name: String,
    pub platform: String,
    /// Whether it is the host's own processor, and so shares the host's cores.
    pub is_cpu: bool,
    /// Whether it computes with `f64`.
    pub doubles: bool,
    pub compute_units: usize,
    /// In bytes, as is `largest_buffer`.
    pub memory: u64,
    pub largest_buffer: u64,
}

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

/// A line for each GPU driver that is installed but hidden from OpenCL, as is usual in a container.
pub fn unregistered_drivers() -> Vec<String> {
    let vendors = env::var_os("OCL_ICD_VENDORS").map_or("/etc/OpenCL/vendors".into(), PathBuf::from);
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders: Vec<_> = env::split_paths(&search_path).chain(LIBRARY_FOLDERS.map(PathBuf::from)).collect();
    unregistered(&vendors, &folders)
}

pub(super) fn find() -> Result<Vec<(Device, DeviceInfo)>, Error> {
    // While one thread initialises PoCL, it tells the others that it has no devices.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

    let platforms = get_platforms();
    // A broken driver must not hide the devices of the others.
    let mut found: Vec<_> = platforms.iter().flatten().filter_map(|p| usable(p).ok()).flatten().collect();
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
    match (platforms, unregistered_drivers().into_iter().next()) {
        (Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)), _) => {
            format!("libOpenCL.so.1 is missing (on Debian: ocl-icd-libopencl1); also {GET_DRIVER}")
        }
        (_, Some(unregistered)) => unregistered,
        (Ok(platforms), None) if !platforms.is_empty() => {
            format!("the installed drivers offer none that can compile kernels; {GET_DRIVER}")
        }
        (_, None) => format!("no driver is registered; {GET_DRIVER}"),
    }
}

fn unregistered(vendors: &Path, folders: &[PathBuf]) -> Vec<String> {
    let files = fs::read_dir(vendors).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "icd"));
    let registered: String = files.filter_map(|path| fs::read_to_string(path).ok()).collect();
    let advice = |(vendor, library): (&str, &str)| {
        let path = folders.iter().map(|folder| folder.join(library)).find(|path| path.exists())?;
        let icd = vendors.join(vendor).with_extension("icd");
        let (path, icd) = (path.display(), icd.display());
        Some(format!("the driver {path} is installed, but no .icd file names it; write its path into {icd}"))
    };
    DRIVERS.into_iter().filter(|(_, library)| !registered.contains(library)).filter_map(advice).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_is_reported_until_an_icd_file_names_it() {
        let folder = tempfile::tempdir().unwrap();
        let advice = || unregistered(folder.path(), &[folder.path().into()]);
        assert!(advice().is_empty());

        fs::write(folder.path().join("libnvidia-opencl.so.1"), "").unwrap();
        assert!(matches!(&advice()[..], [line] if line.ends_with("nvidia.icd")), "{:?}", advice());

        fs::write(folder.path().join("any.icd"), "libnvidia-opencl.so.1\n").unwrap();
        assert!(advice().is_empty());
    }
}
