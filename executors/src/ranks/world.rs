//! Finds out whether a launcher started this process, and joins its other ranks if so. MPI is never started
//! otherwise: on its own it is slow to start, and needs `ssh`.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{env, fs, panic, process, thread};

use super::{Communicator, Error, Transport};
use crate::Scratch;
use crate::pool::lock;

/// Where Slurm gives the number of tasks of a step.
const SLURM_TASKS: &str = "SLURM_STEP_NUM_TASKS";
/// Where PMIx gives a task's number. It has no variable for their count.
const PMIX_NUMBER: &str = "PMIX_RANK";
/// Where Open MPI, MPICH and Slurm give each task's number.
const TASK_NUMBERS: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", PMIX_NUMBER, "SLURM_PROCID"];
/// How long a rank waits to be ended by another. Open MPI takes a second over that.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether this is a rank that shares no memory with rank 0.
static IS_REMOTE: AtomicBool = AtomicBool::new(false);
static LAST_WORDS: OnceLock<Box<dyn Fn(String) + Send + Sync>> = OnceLock::new();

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
                let is_near = transport.node(transport.rank()) == transport.node(0)
                    && transport.shared_window().is_shared;
                IS_REMOTE.store(transport.rank() > 0 && !is_near, Ordering::Relaxed);
            }
            // The first of such tasks cannot tell that there are others.
            Err(Error::Unjoined { number: 1, .. }) => {}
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

    pub fn communicator(&self) -> Communicator<'_> {
        Communicator(self.transport())
    }

    /// From now on a panic or an error of MPI ends the process as [`World::end`] does, and `say` gets its description. A
    /// thread that unwound would wait for threads and ranks that are waiting for it.
    pub fn end_on_failure(say: impl Fn(String) + Send + Sync + 'static) {
        _ = LAST_WORDS.set(Box::new(say));
        panic::set_hook(Box::new(move |panic| {
            let trace = Backtrace::capture();
            let trace = if trace.status() == BacktraceStatus::Captured {
                format!("\n{trace}")
            } else {
                String::new()
            };
            World::fail(format!("spp has a bug; please report it with your program. It {panic}{trace}"))
        }));
    }

    pub(super) fn fail(message: String) -> ! {
        World::end(1, || LAST_WORDS.get().map_or_else(|| eprintln!("{message}"), |say| say(message.clone())))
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
enum Launcher {
    Counting {
        variable: &'static str,
        tasks: usize,
    },
    /// It gives only this task's number.
    Pmix(usize),
}

impl Launcher {
    /// The innermost. Slurm comes last, since it also counts the daemons that the others start through it.
    fn detect(read: impl Fn(&str) -> Option<OsString>) -> Result<Option<Launcher>, Error> {
        let number = |variable| {
            let value = read(variable).map(|value| value.to_string_lossy().into_owned());
            value.map(|value| value.parse().map_err(|_| Error::TaskCount { variable, value })).transpose()
        };
        let counting = |variable| Ok(number(variable)?.map(|tasks| Launcher::Counting { variable, tasks }));
        // Slurm sets the variables of PMI and PMIx for an interactive shell too.
        let (in_shell, is_hydra) = (is_in_slurm_shell(&read), read("MPI_LOCALNRANKS").is_some());
        let is_slurms =
            read("PMIX_NAMESPACE").is_some_and(|name| name.to_string_lossy().starts_with("slurm."));
        let found = counting("OMPI_COMM_WORLD_SIZE")?
            .or(counting("PMI_SIZE")?.filter(|_| !in_shell || is_hydra))
            .or(number(PMIX_NUMBER)?.filter(|_| !is_slurms).map(Launcher::Pmix));
        let is_several = |step: &Launcher| !in_shell && matches!(step, Launcher::Counting { tasks: 2.., .. });
        Ok(found.or(counting(SLURM_TASKS)?.filter(is_several)))
    }

    fn join(self) -> Result<Option<World>, Error> {
        #[cfg(feature = "mpi")]
        let world = Some(World { transport: Box::new(super::message_passing::Mpi::start()?) });
        #[cfg(not(feature = "mpi"))]
        let world: Option<World> = None;
        // Under another vendor's launcher, each task believes that it is alone.
        match (self, world.as_ref().map_or(1, World::size)) {
            (Launcher::Pmix(number), ranks) if number >= ranks => {
                Err(Error::Unjoined { variable: PMIX_NUMBER, number })
            }
            (Launcher::Counting { variable, tasks }, ranks) if tasks != ranks => Err(match world {
                Some(_) => Error::Mismatch { variable, tasks, ranks },
                None => Error::LaunchedWithoutMpi { tasks },
            }),
            _ => Ok(world),
        }
    }
}

/// Whether the task of Slurm's step is the shell of `srun --pty`, and this process only a command that was typed there.
/// A further `srun` in that shell passes the port on to its tasks, but gives them no terminal.
fn is_in_slurm_shell(read: &impl Fn(&str) -> Option<OsString>) -> bool {
    let is_shell = |task: OsString| {
        let input = fs::read_link(format!("/proc/{}/fd/0", task.to_string_lossy()));
        task != *process::id().to_string() && input.is_ok_and(|input| input.starts_with("/dev/pts"))
    };
    read("SLURM_PTY_PORT").is_some()
        && read("SLURM_PROCID").is_none_or(|number| number == "0")
        && read("SLURM_TASK_PID").is_none_or(is_shell)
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
        assert_eq!(found, Some(Launcher::Counting { variable: "PMI_SIZE", tasks: 8 }));
        assert_eq!(detect(&[(SLURM_TASKS, "2"), (PMIX_NUMBER, "5")]).unwrap(), Some(Launcher::Pmix(5)));
    }

    #[test]
    fn a_shell_of_several_tasks_is_no_launcher_but_what_it_starts_is() {
        let shell = [(SLURM_TASKS, "4"), ("SLURM_PTY_PORT", "1"), ("SLURM_PROCID", "0")];
        let with = |more: &[(&str, &str)]| detect(&[&shell, more].concat()).unwrap();
        assert_eq!(with(&[("PMI_SIZE", "4")]), None);
        assert_eq!(with(&[(PMIX_NUMBER, "0"), ("PMIX_NAMESPACE", "slurm.pmix.7.0")]), None);
        assert!(with(&[("PMI_SIZE", "2"), ("MPI_LOCALNRANKS", "2")]).is_some());
        assert!(with(&[("SLURM_TASK_PID", &process::id().to_string())]).is_some());
    }

    #[test]
    fn a_count_that_is_no_number_is_named() {
        let message = detect(&[("PMI_SIZE", "many")]).unwrap_err().to_string();
        assert!(message.contains("PMI_SIZE is `many`"), "{message}");
    }
}
