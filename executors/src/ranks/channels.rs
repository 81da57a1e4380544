//! Ranks as threads of one process, with a channel for each ordered pair. A rank that ends early makes those
//! that wait for it panic, so nothing hangs.

use std::process;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{self, Receiver, Sender};

use super::{Meanwhile, NodeSharedWindow, Transport};

const PEER_GONE: &str = "bug in spp: a rank ended while another was talking to it";

/// The ends of `size` connected ranks, in rank order.
pub fn in_process(size: usize) -> Vec<impl Transport + Send> {
    on_nodes(&vec![0; size])
}

/// The same for ranks of which only those with one number in `nodes` share a window.
pub fn on_nodes(nodes: &[usize]) -> Vec<impl Transport + Send + use<>> {
    let size = nodes.len();
    let shared_window = |_| (0..=size).map(|_| AtomicU64::new(0)).collect::<Arc<[_]>>();
    let windows: Vec<_> = (0..=nodes.iter().copied().max().unwrap_or(0)).map(shared_window).collect();
    let end = |rank: usize| Channels {
        rank,
        nodes: nodes.into(),
        to: vec![],
        from: vec![],
        shared_window: windows[nodes[rank]].clone(),
    };
    let mut ends: Vec<_> = (0..size).map(end).collect();
    for source in 0..size {
        for target in 0..size {
            let (sender, receiver) = mpsc::channel();
            ends[source].to.push(sender);
            ends[target].from.push(receiver);
        }
    }
    ends
}

struct Channels {
    rank: usize,
    nodes: Vec<usize>,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
    shared_window: Arc<[AtomicU64]>,
}

impl Transport for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn node(&self, rank: usize) -> usize {
        self.nodes[rank]
    }

    fn shared_window(&self) -> NodeSharedWindow<'_> {
        NodeSharedWindow::on(&self.shared_window)
    }

    fn all_gather(&self, mine: &[u64], all: &mut [u64]) {
        let peers = (0..self.size()).filter(|&peer| peer != self.rank);
        for peer in peers.clone() {
            self.to[peer].send(mine.iter().flat_map(|word| word.to_ne_bytes()).collect()).expect(PEER_GONE);
        }
        all[self.rank * mine.len()..][..mine.len()].copy_from_slice(mine);
        for peer in peers {
            let bytes = self.from[peer].recv().expect(PEER_GONE);
            let words: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
            all[peer * mine.len()..][..mine.len()].copy_from_slice(&words);
        }
    }

    fn exchange_during(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: Meanwhile,
    ) {
        for &(peer, bytes) in sends.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            self.to[peer].send(bytes.to_vec()).expect(PEER_GONE);
        }
        meanwhile(&mut || ());
        for (peer, bytes) in receives.iter_mut().filter(|(_, bytes)| !bytes.is_empty()) {
            bytes.copy_from_slice(&self.from[*peer].recv().expect(PEER_GONE));
        }
    }

    fn abort(&self, status: i32) -> ! {
        process::exit(status)
    }
}
