//! `spp devices`: the units that a placement can name here, how to get those that are missing, and the tree along
//! which teams are cut.

use spp_executors::DeviceInfo;
use spp_executors::topology::{self, Cpu};
use spp_placement::host::Host;

pub fn listing() -> String {
    let threads = Host::this().cores;
    let mut rows = vec![("cpu".to_owned(), format!("{threads} threads"))];
    let devices = spp_executors::devices();
    let tree = tree(&topology::cpus(), devices.as_deref().unwrap_or_default().len());
    match devices {
        Ok(devices) => {
            rows.extend(
                devices.iter().enumerate().map(|(k, device)| (format!("opencl:{k}"), describe(device))),
            );
            rows.extend(spp_executors::unusable_drivers().into_iter().map(|line| ("opencl".into(), line)));
        }
        Err(why) => rows.push(("opencl".into(), why.to_string())),
    }
    let ranks = spp_executors::mpi_availability().map(|()| "through MPI, as in --place 2xcpu:1".to_owned());
    rows.push(("ranks".into(), ranks.unwrap_or_else(|why| why.to_string())));
    rows.iter().map(|(unit, about)| format!("{unit:<10}{about}\n")).chain([tree]).collect()
}

fn tree(cpus: &[Cpu], devices: usize) -> String {
    let sockets = cpus.chunk_by(|a, b| a.socket == b.socket).map(|cpus| {
        let mut cpus = cpus.to_vec();
        cpus.sort_by_key(|cpu| (cpu.core, cpu.id));
        let core =
            |threads: &[Cpu]| threads.iter().map(|cpu| cpu.id.to_string()).collect::<Vec<_>>().join("+");
        let cores: Vec<String> = cpus.chunk_by(|a, b| a.core == b.core).map(core).collect();
        format!("socket {}, with cores for the CPUs {}", cpus[0].socket, cores.join(" "))
    });
    let children: Vec<String> = sockets.chain((0..devices).map(|k| format!("device opencl:{k}"))).collect();
    let branch = |(k, child)| format!("{}─ {child}\n", if k + 1 == children.len() { '└' } else { '├' });
    ["\nthis node\n".to_owned()].into_iter().chain(children.iter().enumerate().map(branch)).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threads_of_a_core_stand_together_under_their_socket() {
        let cpus = [0, 1, 4, 5, 2, 3, 6, 7].map(|id| Cpu { id, socket: id % 4 / 2, core: id % 2 });
        let expected = [
            "this node",
            "├─ socket 0, with cores for the CPUs 0+4 1+5",
            "├─ socket 1, with cores for the CPUs 2+6 3+7",
            "└─ device opencl:0",
        ];
        assert!(tree(&cpus, 1).trim().lines().eq(expected));
    }
}
