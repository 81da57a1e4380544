//! This process as a place to run scripts: its cache folder, and its fellow ranks if a launcher started it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fs, process};

use scl_lang::data::Data;
use scl_lang::diagnostic::Diagnostic;
use scl_lang::reference;
use serde::Serialize;
use serde::de::DeserializeOwned;
use spp_executors::trace::Recorder;
use spp_executors::{Externs, GiveUp, Job, Outcome, World};
use spp_placement::{Placement, Plan};

use crate::{Error, Script};

const NOT_JSON: &str = "bug in spp: a value that ranks exchange has no JSON form";

pub struct Runner {
    world: Option<World>,
    print: fn(&str),
    last_words: Mutex<Option<LastWords>>,
}

type LastWords = Arc<dyn Fn(Error) + Send + Sync>;

impl Runner {
    /// Joins the other ranks, if there are any; so a process makes one runner. `print` gets each line that a
    /// program prints.
    pub fn new(print: fn(&str)) -> Result<Runner, Error> {
        Ok(Runner { world: World::join().map_err(Error::machine)?, ..Runner::alone(print) })
    }

    /// A runner that leaves MPI alone, even under a launcher.
    pub fn alone(print: fn(&str)) -> Runner {
        Runner { world: None, print, last_words: Mutex::default() }
    }

    /// Lets a run end the process, once `report` has the error, if a task has failed and others will not stop.
    pub fn may_exit(&self, report: impl Fn(Error) + Send + Sync + 'static) {
        *self.last_words.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(report));
    }

    /// Where profiles and compiled kernels live: `$SPP_HOME`, or `spp` in the user's cache folder.
    pub fn home(&self) -> Result<PathBuf, Error> {
        let chosen = env::var_os("SPP_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = chosen.or_else(|| Some(dirs::cache_dir()?.join("spp")));
        let home =
            home.ok_or_else(|| Error::Usage("there is no cache folder; set SPP_HOME to one".into()))?;
        let create = |home: &Path| fs::create_dir_all(home).and_then(|()| std::path::absolute(home));
        create(&home).map_err(|cause| Error::Home { path: home, cause })
    }

    /// How many ranks a launcher started, if one did.
    pub fn launched_ranks(&self) -> Option<usize> {
        self.world.as_ref().map(World::size)
    }

    /// Whether this is the process that gets the outputs.
    pub fn leads(&self) -> bool {
        self.world.as_ref().is_none_or(|world| world.rank() == 0)
    }

    /// Succeeds only if every rank's `result` does, so every rank must call it. The lowest rank that failed keeps
    /// its error, and the others get one with no message.
    pub fn together<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        let Some(world) = &self.world else { return result };
        let Some(first) = world.all_ok(result.is_ok()) else { return result };
        let speaks = first == world.rank();
        let wrong_call = world.all_ok(!(speaks && matches!(result, Err(Error::Usage(_))))).is_some();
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
        let Some(transport) = self.world.as_ref().map(World::transport) else { return value };
        let mut json = serde_json::to_vec(&value).expect(NOT_JSON);
        let mut lengths = vec![0; transport.size()];
        transport.all_gather(&[json.len() as u64], &mut lengths);
        if self.leads() {
            let sends: Vec<_> = (1..transport.size()).map(|rank| (rank, &json[..])).collect();
            transport.exchange(&sends, &mut []);
            return value;
        }
        json.resize(lengths[0] as usize, 0);
        transport.exchange(&[], &mut [(0, &mut json)]);
        serde_json::from_slice(&json).expect(NOT_JSON)
    }

    /// Gives the leading rank every rank's `value`, in order, and the others none; every rank must call it.
    pub fn collect<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        let Some(transport) = self.world.as_ref().map(World::transport) else { return vec![value] };
        let own = if self.leads() { Vec::new() } else { serde_json::to_vec(&value).expect(NOT_JSON) };
        let mut lengths = vec![0; transport.size()];
        transport.all_gather(&[own.len() as u64], &mut lengths);
        if !self.leads() {
            transport.exchange(&[(0, &own)], &mut []);
            return Vec::new();
        }
        let mut others: Vec<Vec<u8>> = lengths[1..].iter().map(|&length| vec![0; length as usize]).collect();
        transport.exchange(&[], &mut (1..).zip(others.iter_mut().map(Vec::as_mut_slice)).collect::<Vec<_>>());
        let others = others.iter().map(|json| serde_json::from_slice(json).expect(NOT_JSON));
        std::iter::once(value).chain(others).collect()
    }

    /// Runs `plan` on [`Script::load`]'s values, `repeat` times. A placement with ranks needs a launcher to have
    /// started that many, and each of them calls this.
    pub fn run(
        &self,
        plan: &Arc<Plan>,
        loaded: Vec<Data>,
        placement: &Placement,
        repeat: usize,
        recorder: &Recorder,
    ) -> Result<Outcome, Error> {
        let home = &self.together(self.home())?;
        let Runner { world, print, .. } = self;
        let job = Job {
            plan: plan.clone(),
            placement,
            loaded,
            repeat,
            home,
            world: world.as_ref(),
            print: *print,
            give_up: self.give_up(plan),
            recorder,
        };
        self.together(spp_executors::run(job).map_err(|error| match error {
            spp_executors::Error::Fault(fault) => Error::at(Diagnostic::from_fault(&fault), &plan.sources),
            other => Error::machine(other),
        }))
    }

    fn give_up(&self, plan: &Plan) -> Option<GiveUp> {
        let report = self.last_words.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        let sources = plan.sources.clone();
        Some(Arc::new(move |fault| {
            report(Error::at(Diagnostic::from_fault(fault), &sources));
            process::exit(1)
        }))
    }

    /// Fills the cache with the kernels that [`Runner::run`] needs, on this process alone.
    pub fn compile(&self, plan: &Arc<Plan>, placement: &Placement) -> Result<(), Error> {
        let (home, recorder, print) = (&self.home()?, &Recorder::default(), self.print);
        let job = Job {
            plan: plan.clone(),
            placement,
            loaded: Vec::new(),
            repeat: 0,
            home,
            world: None,
            print,
            give_up: None,
            recorder,
        };
        spp_executors::compile(job).map_err(Error::machine)
    }

    /// Gives the outputs that the reference interpreter computes from [`Script::load`]'s values.
    pub fn interpret(&self, script: &Script, loaded: Vec<Data>) -> Result<Vec<Data>, Error> {
        let externs = Externs::build(&script.program, &self.home()?).map_err(Error::machine)?;
        reference::run(&script.program, &script.sources, loaded, &externs, &self.print)
            .map_err(|fault| Error::at(Diagnostic::from_fault(&fault), &script.sources))
    }
}
