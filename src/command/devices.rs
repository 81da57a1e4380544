//! `spp devices`: the units that a placement can name here, and how to get those that are missing.

use std::thread;

use spp_executors::DeviceInfo;

pub fn listing() -> String {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let mut rows = vec![("cpu".to_owned(), format!("{threads} threads"))];
    match spp_executors::devices() {
        Ok(devices) => {
            rows.extend(
                devices.iter().enumerate().map(|(k, device)| (format!("opencl:{k}"), describe(device))),
            );
            rows.extend(
                spp_executors::unregistered_drivers().into_iter().map(|line| ("opencl".into(), line)),
            );
        }
        Err(why) => rows.push(("opencl".into(), why.to_string())),
    }
    let ranks = spp_executors::mpi_availability().map(|()| "through MPI, as in --place 2xcpu:1".to_owned());
    rows.push(("ranks".into(), ranks.unwrap_or_else(|why| why.to_string())));
    rows.iter().map(|(unit, about)| format!("{unit:<10}{about}\n")).collect()
}

fn describe(device: &DeviceInfo) -> String {
    const GIB: f64 = (1u64 << 30) as f64;
    let DeviceInfo { name, platform, compute_units, memory, .. } = device;
    let sharing = if device.is_cpu { ", on the CPU's own cores" } else { "" };
    let doubles = if device.doubles { "" } else { ", no f64" };
    format!(
        "{name} ({platform}): {compute_units} compute units, {:.1} GiB{sharing}{doubles}",
        *memory as f64 / GIB
    )
}
