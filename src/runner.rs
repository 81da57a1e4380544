//! This process as a place to run scripts: its cache folder, and its fellow ranks if a launcher started it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use scl_lang::data::Data;
use scl_lang::diagnostic::Diagnostic;
use scl_lang::reference;
use serde::Serialize;
use serde::de::DeserializeOwned;
use spp_executors::{Externs, GiveUp, Job, Manner, Outcome, World};
use spp_placement::{Placement, Plan};

use crate::{Error, Script, cache};

pub struct Runner {
    world: Option<World>,
    print: fn(&str),
    /// The cache folder to take if it can be written.
    preferred: Option<PathBuf>,
    home: OnceLock<Result<PathBuf, String>>,
    last_words: Option<LastWords>,
}

pub type LastWords = Arc<dyn Fn(Error) + Send + Sync>;

impl Runner {
    /// Joins the other ranks, if there are any; so a process makes one runner. `print` gets each line that a
    /// program prints. A run that cannot be wound up gives its error to `last_words`, and ends the process.
    pub fn new(print: fn(&str), last_words: LastWords) -> Result<Runner, Error> {
        let world = World::join().map_err(Error::machine)?;
        Ok(Runner { world, last_words: Some(last_words), ..Runner::alone(print, None) })
    }

    /// A runner that leaves MPI alone, even under a launcher. `cache` replaces the user's own cache folder.
    pub fn alone(print: fn(&str), cache: Option<PathBuf>) -> Runner {
        Runner {
            world: None,
            print,
            preferred: cache.or_else(cache::preferred),
            home: OnceLock::new(),
            last_words: None,
        }
    }

    /// Where profiles and compiled kernels are written.
    pub fn home(&self) -> Result<PathBuf, Error> {
        let choose =
            || cache::writable(self.preferred.clone(), if self.leads() { self.print } else { |_| () });
        self.home.get_or_init(choose).clone().map_err(Error::Home)
    }

    /// Keeps this process within the memory that `script` may take.
    pub fn limit(&self, script: &Script) -> Result<(), Error> {
        let Some(bytes) = script.inputs().memory else { return Ok(()) };
        spp_executors::limit_memory(bytes, &self.home()?)
            .map_err(Error::system("keep data in the cache folder"))
    }

    /// How many ranks a launcher started, if one did.
    pub fn launched_ranks(&self) -> Option<usize> {
        self.world.as_ref().map(World::size)
    }

    pub fn rank(&self) -> usize {
        self.world.as_ref().map_or(0, World::rank)
    }

    /// Whether this is the process that gets the outputs.
    pub fn leads(&self) -> bool {
        self.rank() == 0
    }

    /// Succeeds only if every rank's `result` does, so every rank must call it. The lowest rank that failed keeps
    /// its error, and the others get one with no message.
    pub fn together<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        let Some(world) = &self.world else { return result };
        let Some(first) = world.communicator().first_failed(result.is_err()) else { return result };
        let speaks = first == world.rank();
        let wrong_call =
            world.communicator().first_failed(speaks && matches!(result, Err(Error::Usage(_)))).is_some();
        if speaks {
            result
        } else {
            Err(Error::Relayed { message: String::new(), status: 1 + u8::from(wrong_call) })
        }
    }

    /// Does `work` on the leading rank alone, and succeeds or fails as [`Runner::together`] does.
    pub fn on_leader<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<Option<T>, Error> {
        self.together(self.leads().then(work).transpose())
    }

    /// Gives every rank the leading rank's `value`; every rank must call it.
    pub fn share<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        let Some(world) = &self.world else { return value };
        world.communicator().share(0, value)
    }

    /// Gives the leading rank every rank's `value`, in order, and the others none; every rank must call it.
    pub fn collect<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        let Some(world) = &self.world else { return vec![value] };
        world.communicator().reduce(vec![value], |all, later| all.extend(later)).unwrap_or_default()
    }

    /// Runs `plan` on [`Script::load`]'s values. A placement with ranks needs a launcher to have
    /// started that many, and each of them calls this.
    pub fn run(
        &self,
        plan: &Arc<Plan>,
        loaded: Vec<Data>,
        placement: &Placement,
        manner: &Manner,
    ) -> Result<Outcome, Error> {
        let mut only = None;
        self.serve(plan, loaded, placement, manner, |outcome| {
            only = Some(outcome);
            None
        })?;
        Ok(only.expect("bug in spp: a run has no outcome"))
    }

    /// Runs as [`Runner::run`] does, and again on the same units for as long as `next` gives inputs for an outcome.
    pub fn serve(
        &self,
        plan: &Arc<Plan>,
        loaded: Vec<Data>,
        placement: &Placement,
        manner: &Manner,
        mut next: impl FnMut(Outcome) -> Option<Vec<Data>>,
    ) -> Result<(), Error> {
        let home = &self.together(self.home())?;
        let Runner { world, print, .. } = self;
        let job = Job {
            plan: plan.clone(),
            placement,
            loaded,
            manner,
            home,
            world: world.as_ref(),
            print: *print,
            give_up: self.give_up(plan, placement),
        };
        self.together(spp_executors::run(job, &mut next).map_err(|error| blame(error, plan, placement)))
    }

    fn give_up(&self, plan: &Arc<Plan>, placement: &Placement) -> Option<GiveUp> {
        let (say, plan, placement) = (self.last_words.clone()?, plan.clone(), placement.clone());
        Some(Arc::new(move |error| World::end(1, || say(blame(error, &plan, &placement)))))
    }

    /// Fills the cache with the kernels that [`Runner::run`] needs, on this process alone.
    pub fn compile(&self, plan: &Arc<Plan>, placement: &Placement) -> Result<(), Error> {
        let (home, manner, print) = (&self.home()?, &Manner::default(), self.print);
        let job = Job {
            plan: plan.clone(),
            placement,
            loaded: Vec::new(),
            manner,
            home,
            world: None,
            print,
            give_up: None,
        };
        spp_executors::compile(job).map_err(Error::machine)
    }

    /// Gives the outputs that the reference interpreter computes from [`Script::load`]'s values.
    pub fn interpret(&self, script: &Script, loaded: Vec<Data>) -> Result<Vec<Data>, Error> {
        let externs = Externs::build(&script.program, &self.home()?).map_err(Error::machine)?;
        let print = self.print;
        let emit = move |emission| match emission {
            reference::Emission::Line(line) => {
                print(&line);
                Ok(())
            }
            reference::Emission::File(path, data) => crate::formats::save_frame(path.as_ref(), &data),
        };
        reference::run(&script.program, &script.sources, loaded, &externs, &emit)
            .map_err(|fault| Error::at(Diagnostic::from_fault(&fault), &script.sources))
    }
}

fn blame(error: spp_executors::Error, plan: &Plan, placement: &Placement) -> Error {
    use spp_executors::Error::{Device, Fault, OtherRank};
    match error {
        Fault(fault) => Error::at(Diagnostic::from_fault(&fault), &plan.sources),
        Device(_) | OtherRank { .. } if placement.uses_opencl() => Error::Device(error.to_string()),
        other => Error::machine(other),
    }
}
