//! How the CPUs that this process may use lie in cores and sockets, as Linux reports it. Where it reports nothing,
//! each CPU is a core of the one socket.

use std::fs;

/// A hardware thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    pub id: usize,
    pub socket: usize,
    /// Its number within the socket.
    pub core: usize,
}

/// Those that this thread may use, socket by socket.
pub fn cpus() -> Vec<Cpu> {
    let describe = |id: usize| {
        let read = |name: &str| {
            let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{id}/topology/{name}"));
            text.ok()?.trim().parse().ok()
        };
        Cpu { id, socket: read("physical_package_id").unwrap_or(0), core: read("core_id").unwrap_or(id) }
    };
    let allowed = core_affinity::get_core_ids().into_iter().flatten();
    let mut cpus: Vec<Cpu> = allowed.map(|core| describe(core.id)).collect();
    cpus.sort_by_key(|cpu| cpu.socket);
    cpus
}

/// Into how many runs of equal values `places` falls, if they are equally long, and otherwise 1.
pub fn equal_runs(places: &[usize]) -> usize {
    let lengths: Vec<usize> = places.chunk_by(usize::eq).map(<[usize]>::len).collect();
    if lengths.windows(2).all(|pair| pair[0] == pair[1]) { lengths.len().max(1) } else { 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_runs_make_a_level() {
        let cases: [&[usize]; 4] = [&[], &[0, 0, 0], &[0, 0, 2, 2, 4, 4], &[0, 0, 1]];
        assert_eq!(cases.map(equal_runs), [1, 1, 3, 1]);
    }
}
