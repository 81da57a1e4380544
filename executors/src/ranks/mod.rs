//! How the ranks of a run are started, and how they talk. Rank code is written once against [`Transport`],
//! which MPI implements between processes and channels implement between threads.

mod channels;
mod communicator;
#[cfg(feature = "mpi")]
#[allow(unsafe_code)]
mod errors;
mod hosts;
mod launch;
#[cfg(feature = "mpi")]
mod message_passing;
mod subset;
#[cfg(feature = "mpi")]
#[allow(unsafe_code)]
mod window;
mod world;

use std::sync::atomic::AtomicU64;

pub use channels::in_process;
#[cfg(test)]
pub use channels::on_nodes;
pub use communicator::Communicator;
pub use hosts::named_hosts;
pub use launch::{availability, killing_signal, launcher};
pub use subset::Subset;
pub use world::World;

/// One rank's end of the connection to all ranks. Every rank makes its calls in the same order.
pub trait Transport {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// A number that the ranks of one node have in common.
    fn node(&self, rank: usize) -> usize;

    fn shared_window(&self) -> NodeSharedWindow<'_>;

    /// The ranks of this one's node, in order, itself among them.
    fn neighbours(&self) -> Vec<usize> {
        (0..self.size()).filter(|&rank| self.node(rank) == self.node(self.rank())).collect()
    }

    /// This rank's position among the ranks of its node, and their number.
    fn local(&self) -> (usize, usize) {
        let neighbours = self.neighbours();
        (neighbours.partition_point(|&rank| rank < self.rank()), neighbours.len())
    }

    /// Fills `all` with each rank's `mine`, in rank order. They are all of one length.
    fn all_gather(&self, mine: &[u64], all: &mut [u64]);

    /// Sends and receives at once, so that no order of peers can deadlock. Each list names another rank at
    /// most once. Both ends know a message's length, and either may leave out an empty one.
    fn exchange(&self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) {
        self.exchange_during(sends, receives, &mut |_| ());
    }

    /// The same, calling `meanwhile` once the messages are on their way.
    fn exchange_during(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: Meanwhile,
    );

    /// Ends every rank, without waiting for any.
    fn abort(&self, status: i32) -> !;
}

/// Work to do while messages travel, which must not use the transport. It should call what it is given now and then:
/// most MPI libraries move a long message only while they are being called.
pub type Meanwhile<'a> = &'a mut dyn FnMut(&mut dyn FnMut());

/// Words that every thread of every rank on one node can reach without a message.
#[derive(Clone, Copy)]
pub struct NodeSharedWindow<'a> {
    /// If not, MPI has no memory for them to share, and each rank has words of its own.
    pub is_shared: bool,
    /// Whether any of them has failed.
    pub cancellation: &'a AtomicU64,
    /// One for each rank, of any node. A team uses that of its first rank, which no team beside it has.
    pub counters: &'a [AtomicU64],
}

impl<'a> NodeSharedWindow<'a> {
    /// `words` are one more than the ranks.
    fn on(words: &'a [AtomicU64]) -> NodeSharedWindow<'a> {
        NodeSharedWindow { is_shared: true, cancellation: &words[0], counters: &words[1..] }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this spp was built without MPI: {GET_MPI}, then build it with `--features mpi`")]
    NotBuilt,
    #[error("there is no `mpirun` on the PATH: {GET_MPI}")]
    NoLauncher,
    #[error(
        "a launcher started {tasks} tasks, but this spp was built without MPI, so each would do all the \
         work: build it with `--features mpi`"
    )]
    LaunchedWithoutMpi { tasks: usize },
    #[error(
        "a launcher started several tasks ({variable} is {number}), but they cannot join: build spp with \
         `--features mpi`, against the MPI library of that launcher"
    )]
    Unjoined { variable: &'static str, number: usize },
    #[error(
        "the launcher started {tasks} tasks ({variable}), but the MPI library counts {ranks}: use the \
         launcher of the MPI library that spp was built with, or give `srun` an `--mpi=` that it supports"
    )]
    Mismatch { variable: &'static str, tasks: usize, ranks: usize },
    #[error("the launcher's variable {variable} is `{value}`, not a number: unset it")]
    TaskCount { variable: &'static str, value: String },
    #[error("MPI was started earlier in this process, and cannot be started twice")]
    StartedTwice,
}

const GET_MPI: &str = "install Open MPI (on Debian: openmpi-bin, libopenmpi-dev and libclang-dev)";

#[cfg(test)]
mod tests;
