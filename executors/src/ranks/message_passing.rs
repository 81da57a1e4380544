//! The transport between processes, over MPI. Only the thread that started it talks.

use mpi::environment::{Threading, Universe};
use mpi::request;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};

use super::window::Window;
use super::{Error, Meanwhile, NodeSharedWindow, Transport};

/// MPI counts with 32-bit ints, so a longer message travels in pieces, which MPI keeps in order.
const PIECE_BYTES: usize = if cfg!(test) { 1 << 16 } else { 1 << 30 };

pub(super) struct Mpi {
    world: SimpleCommunicator,
    /// For each rank, the first rank of its node.
    nodes: Vec<i32>,
    shared_window: Window,
    /// Dropping it finalises MPI, so it comes last.
    _universe: Universe,
}

impl Mpi {
    pub(super) fn start() -> Result<Mpi, Error> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).ok_or(Error::StartedTwice)?;
        let world = universe.world();
        super::errors::end_on_error(&world);
        let node = world.split_shared(world.rank());
        let (mut first, mut nodes) = (world.rank(), vec![0; world.size() as usize]);
        node.process_at_rank(0).broadcast_into(&mut first);
        world.all_gather_into(&first, &mut nodes[..]);
        let shared_window = Window::new(&node, 1 + nodes.len());
        drop(node);
        Ok(Mpi { world, nodes, shared_window, _universe: universe })
    }
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn size(&self) -> usize {
        self.world.size() as usize
    }

    fn node(&self, rank: usize) -> usize {
        self.nodes[rank] as usize
    }

    fn shared_window(&self) -> NodeSharedWindow<'_> {
        NodeSharedWindow {
            is_shared: self.shared_window.is_shared(),
            ..NodeSharedWindow::on(self.shared_window.words())
        }
    }

    fn all_gather(&self, mine: &[u64], all: &mut [u64]) {
        self.world.all_gather_into(mine, all);
    }

    fn exchange_during(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: Meanwhile,
    ) {
        request::scope(|scope| {
            let mut requests = Vec::with_capacity(sends.len() + receives.len());
            for (peer, bytes) in receives {
                let peer = self.world.process_at_rank(*peer as i32);
                let pieces = bytes.chunks_mut(PIECE_BYTES);
                requests.extend(pieces.map(|piece| peer.immediate_receive_into(scope, piece)));
            }
            for (peer, bytes) in sends {
                let peer = self.world.process_at_rank(*peer as i32);
                requests.extend(bytes.chunks(PIECE_BYTES).map(|piece| peer.immediate_send(scope, piece)));
            }
            meanwhile(&mut || {
                requests = requests.drain(..).filter_map(|request| request.test().err()).collect();
            });
            requests.into_iter().for_each(|request| request.wait_without_status());
        });
    }

    fn abort(&self, status: i32) -> ! {
        self.world.abort(status)
    }
}
