//! Both transports hold one conversation. For MPI, a test launches this test program again as its ranks.

use std::sync::atomic::Ordering;
use std::thread;

use super::{Subset, Transport, in_process};

/// Of lengths from nothing to several of MPI's pieces.
fn message(from: usize, to: usize) -> Vec<u8> {
    (0..(from + 2 * to) % 4 * 70_001).map(|k| (k % 251 + 7 * from + to) as u8).collect()
}

fn converse(transport: &dyn Transport) {
    let (rank, size) = (transport.rank(), transport.size());
    assert_eq!(transport.local(), (rank, size));
    let peers = || (0..size).filter(|&peer| peer != rank);
    for round in 0..3 {
        let mut all = vec![0; 2 * size];
        transport.all_gather(&[rank as u64, round], &mut all);
        assert_eq!(all, (0..size as u64).flat_map(|rank| [rank, round]).collect::<Vec<_>>());

        let outgoing: Vec<_> = peers().map(|peer| message(rank, peer)).collect();
        let expected: Vec<_> = peers().map(|peer| message(peer, rank)).collect();
        let mut incoming: Vec<_> = expected.iter().map(|bytes| vec![0; bytes.len()]).collect();
        let sends: Vec<_> = peers().zip(outgoing.iter().map(Vec::as_slice)).collect();
        let mut receives: Vec<_> = peers().zip(incoming.iter_mut().map(Vec::as_mut_slice)).collect();
        receives.retain(|(_, bytes)| !bytes.is_empty());
        transport.exchange(&sends, &mut receives);
        assert!(incoming == expected);
    }
    let counter = &transport.shared_window().counters[0];
    let mut tickets = vec![0; size];
    transport.all_gather(&[counter.fetch_add(1, Ordering::SeqCst)], &mut tickets);
    tickets.sort_unstable();
    assert!(tickets.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{tickets:?}");
}

/// All ranks together, and then the first two apart from the rest.
fn converse_and_split(transport: &dyn Transport) {
    converse(transport);
    let edge = transport.size().min(2);
    converse(&Subset::new(transport, if transport.rank() < edge { 0..edge } else { edge..transport.size() }));
}

#[test]
fn threads_converse() {
    for size in [1, 2, 5, 9] {
        thread::scope(|scope| {
            for transport in in_process(size) {
                scope.spawn(move || converse_and_split(&transport));
            }
        });
    }
}

#[test]
fn a_thread_does_not_wait_for_one_that_has_ended() {
    let survivor = in_process(2).remove(0);
    assert!(thread::spawn(move || survivor.all_gather(&[1], &mut [0; 2])).join().is_err());
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_says_how_to_get_it() {
    assert!(super::availability().unwrap_err().to_string().contains("--features mpi"));
}

#[cfg(feature = "mpi")]
mod launched {
    use std::io::{self, Write};
    use std::{env, thread};

    use super::super::{World, launcher};

    /// Runs the calling test on `ranks` ranks, where it takes its other branch, and gives their status and output.
    fn ending_on(ranks: usize) -> (Option<i32>, String) {
        let mut command = launcher(ranks, true, "unused".as_ref(), &env::current_exe().unwrap()).unwrap();
        let output = command.args(["--exact", thread::current().name().unwrap()]).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        println!("{said}");
        (output.status.code(), said)
    }

    #[test]
    fn processes_converse() {
        let Some(world) = World::join().unwrap() else { return assert_eq!(ending_on(3).0, Some(0)) };
        assert_eq!(world.size(), 3);
        super::converse_and_split(world.transport());
        assert_eq!(world.communicator().first_failed(false), None);
        assert_eq!(world.communicator().first_failed(world.rank() > 0), Some(1));
    }

    #[test]
    fn an_abort_ends_the_ranks_that_wait() {
        let Some(world) = World::join().unwrap() else { return assert_eq!(ending_on(2).0, Some(7)) };
        if world.rank() == 1 {
            World::end(7, || ());
        }
        world.communicator().first_failed(false);
    }

    #[test]
    fn ranks_that_panic_end_those_that_wait_with_one_message() {
        let Some(world) = World::join().unwrap() else {
            let (status, said) = ending_on(3);
            return assert_eq!((status, said.matches("not the first").count()), (Some(1), 1));
        };
        World::end_on_failure(|panic| _ = io::stderr().write_all(panic.as_bytes()));
        assert_eq!(world.rank(), 0, "not the first");
        world.communicator().first_failed(false);
    }
}
