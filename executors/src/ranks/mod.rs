//! How the ranks of a run are started, and how they talk. Rank code is written once against [`Transport`],
//! which MPI implements between processes and channels implement between threads.

mod channels;
mod launch;
#[cfg(feature = "mpi")]
mod message_passing;
mod world;

use std::io;

pub use channels::in_process;
pub use launch::{availability, launch};
pub use world::World;

/// One rank's end of the connection to all ranks. Every rank makes its calls in the same order.
pub trait Transport {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// This rank's position among the ranks of its node, and their number.
    fn local(&self) -> (usize, usize);

    /// Fills `all` with each rank's `mine`, in rank order. They are all of one length.
    fn all_gather(&self, mine: &[u64], all: &mut [u64]);

    /// Sends and receives at once, so that no order of peers can deadlock. Each list names another rank at
    /// most once. Both ends know a message's length, and either may leave out an empty one.
    fn exchange(&self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]);

    /// Ends every rank, without waiting for any.
    fn abort(&self, status: i32) -> !;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this spp was built without MPI: {GET_MPI}, then build it with `--features mpi`")]
    NotBuilt,
    #[error("there is no `mpirun` on the PATH: {GET_MPI}")]
    NoLauncher,
    #[error("cannot start `mpirun`: {0}")]
    Start(#[source] io::Error),
    #[error(
        "a launcher started {tasks} tasks, but this spp was built without MPI, so each would do all the \
         work: build it with `--features mpi`"
    )]
    LaunchedWithoutMpi { tasks: usize },
    #[error(
        "the launcher started {tasks} tasks ({variable}), but the MPI library counts {ranks}: use the \
         launcher of the MPI library that spp was built with"
    )]
    Mismatch { variable: &'static str, tasks: usize, ranks: usize },
    #[error("the launcher's variable {variable} is `{value}`, not a number of tasks: unset it")]
    TaskCount { variable: &'static str, value: String },
    #[error("MPI was started earlier in this process, and cannot be started twice")]
    StartedTwice,
}

const GET_MPI: &str = "install Open MPI (on Debian: openmpi-bin, libopenmpi-dev and libclang-dev)";

#[cfg(test)]
mod tests;
