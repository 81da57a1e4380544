//! Finds out whether a launcher started this process, and joins its other ranks if so. MPI is never started
//! otherwise: on its own it is slow to start, and needs `ssh`.

use std::env;
use std::ffi::OsString;

use super::{Error, Transport};

/// Where Open MPI, MPICH and Slurm give the number of tasks. Slurm's comes last, since it also counts the
/// daemons that the other two start through it.
const TASK_COUNTS: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", SLURM_TASKS];
const SLURM_TASKS: &str = "SLURM_STEP_NUM_TASKS";

/// All the ranks of a launched job. Dropping it waits until every rank has done so; a rank that cannot go on
/// with the others calls [`World::abort`], as a panic does.
pub struct World {
    transport: Box<dyn Transport>,
}

impl World {
    /// `None` if no launcher started this process.
    pub fn join() -> Result<Option<World>, Error> {
        Launcher::detect(|name| env::var_os(name))?.map_or(Ok(None), Launcher::join)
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

    pub fn abort(&self, status: i32) -> ! {
        self.transport.abort(status)
    }

    /// Every rank says whether it is well, and all learn the lowest rank that is not.
    pub fn all_ok(&self, ok: bool) -> Option<usize> {
        let mut all = vec![0; self.size()];
        self.transport.all_gather(&[ok.into()], &mut all);
        all.iter().position(|&ok| ok == 0)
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
