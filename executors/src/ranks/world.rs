//! Finds out whether a launcher started this process, and joins its other ranks if so. MPI is never started
//! otherwise: on its own it is slow to start, and needs `ssh`.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::ffi::OsString;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, panic, process, thread};

use super::{Error, Transport};
use crate::Scratch;
use crate::pool::lock;

/// Where Open MPI, MPICH and Slurm give the number of tasks. Slurm's comes last, since it also counts the
/// daemons that the other two start through it.
const TASK_COUNTS: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", SLURM_TASKS];
const SLURM_TASKS: &str = "SLURM_STEP_NUM_TASKS";
/// Where the same three give each task's number.
const TASK_NUMBERS: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];
/// How long a rank waits to be ended by another. Open MPI takes a second over that.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether this is a rank on another node than rank 0's.
static IS_REMOTE: AtomicBool = AtomicBool::new(false);

/// All the ranks of a launched job. Dropping it waits until every rank has done so; a rank that cannot go on
/// with the others calls [`World::end`].
pub struct World {
    transport: Box<dyn Transport>,
}

impl World {
    /// `None` if no launcher started this process. Tasks that cannot join would all report the same error, so only
    /// the launcher's first returns it, and the others end.
    pub fn join() -> Result<Option<World>, Error> {
        let joined = Launcher::detect(|name| env::var_os(name))?.map_or(Ok(None), Launcher::join);
        match &joined {
            Ok(Some(World { transport })) => {
                IS_REMOTE.store(transport.node(transport.rank()) != transport.node(0), Ordering::Relaxed);
            }
            Err(_) if TASK_NUMBERS.into_iter().find_map(env::var_os).is_some_and(|number| number != "0") => {
                thread::sleep(PATIENCE);
                process::exit(1);
            }
            _ => {}
        }
        joined
    }

    pub fn rank(&self) -> usize {
        self.transport.rank()
    }

    pub fn size(&self) -> usize {
        self.transport.size()
    }

    pub fn transport(&self) -> &dyn Transport {
        &*self.transport
    }

    /// From now on a panic ends the process as [`World::end`] does, and `say` gets its description. A thread that
    /// unwound would wait for threads and ranks that are waiting for it.
    pub fn end_on_panic(say: impl Fn(String) + Send + Sync + 'static) {
        panic::set_hook(Box::new(move |panic| {
            let trace = Backtrace::capture();
            let is_traced = trace.status() == BacktraceStatus::Captured;
            World::end(1, || say(if is_traced { format!("{panic}\n{trace}") } else { panic.to_string() }))
        }));
    }

    /// Ends this process and any other ranks, from any thread. If several threads or ranks of a node call this, only
    /// the first gets to `say` why. Other nodes than rank 0's wait a little, since it may be about to end them.
    pub fn end(status: i32, say: impl FnOnce()) -> ! {
        static FIRST: Mutex<()> = Mutex::new(());
        let _first = lock(&FIRST);
        #[cfg(feature = "mpi")]
        let is_first = super::window::claim_last_word();
        #[cfg(not(feature = "mpi"))]
        let is_first = true;
        if !is_first {
            Scratch::remove_all();
            thread::sleep(3 * PATIENCE);
        } else {
            if IS_REMOTE.load(Ordering::Relaxed) {
                thread::sleep(PATIENCE);
            }
            say();
            Scratch::remove_all();
        }
        #[cfg(feature = "mpi")]
        if mpi::environment::is_initialized() && !mpi::environment::is_finalized() {
            mpi::traits::Communicator::abort(&mpi::topology::SimpleCommunicator::world(), status);
        }
        process::exit(status)
    }
}

#[derive(Debug, PartialEq)]
struct Launcher {
    variable: &'static str,
    tasks: usize,
}

impl Launcher {
    fn detect(read: impl Fn(&str) -> Option<OsString>) -> Result<Option<Launcher>, Error> {
        let Some((variable, value)) = TASK_COUNTS.into_iter().find_map(|name| Some((name, read(name)?)))
        else {
            return Ok(None);
        };
        let value = value.to_string_lossy().into_owned();
        let tasks = value.parse().map_err(|_| Error::TaskCount { variable, value })?;
        // An interactive shell on a compute node is a Slurm step of one task.
        Ok((variable != SLURM_TASKS || tasks > 1).then_some(Launcher { variable, tasks }))
    }

    #[cfg(feature = "mpi")]
    fn join(self) -> Result<Option<World>, Error> {
        let Launcher { variable, tasks } = self;
        let transport = Box::new(super::message_passing::Mpi::start()?);
        // Under another vendor's launcher, each task believes that it is alone.
        match transport.size() {
            ranks if ranks == tasks => Ok(Some(World { transport })),
            ranks => Err(Error::Mismatch { variable, tasks, ranks }),
        }
    }

    #[cfg(not(feature = "mpi"))]
    fn join(self) -> Result<Option<World>, Error> {
        if self.tasks > 1 { Err(Error::LaunchedWithoutMpi { tasks: self.tasks }) } else { Ok(None) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(variables: &[(&str, &str)]) -> Result<Option<Launcher>, Error> {
        Launcher::detect(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()))
    }

    #[test]
    fn a_batch_script_or_an_interactive_shell_is_no_launcher() {
        assert_eq!(detect(&[("SLURM_JOB_ID", "7"), ("SLURM_NTASKS", "4")]).unwrap(), None);
        assert_eq!(detect(&[(SLURM_TASKS, "1")]).unwrap(), None);
    }

    #[test]
    fn the_innermost_launcher_gives_the_count() {
        let found = detect(&[(SLURM_TASKS, "2"), ("PMI_SIZE", "8")]).unwrap();
        assert_eq!(found, Some(Launcher { variable: "PMI_SIZE", tasks: 8 }));
    }

    #[test]
    fn a_count_that_is_no_number_is_named() {
        let message = detect(&[("PMI_SIZE", "many")]).unwrap_err().to_string();
        assert!(message.contains("PMI_SIZE is `many`"), "{message}");
    }
}
