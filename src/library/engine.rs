//! A machine to compile for: its cache folder and its profile.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use spp_executors::Manner;
use spp_perfmodel::calibrate::{Bench, Probe, Survey, Timing};
use spp_perfmodel::{Phases, Profile};

use super::Failure;
use crate::machine::{self, calibration};
use crate::{Error, Inputs, Runner, Script};

/// Compiles programs for this machine. Its clones share its profile.
#[derive(Clone, Debug, Default)]
pub struct Engine {
    cache: Option<PathBuf>,
    profile: Arc<OnceLock<Profile>>,
}

impl Engine {
    /// It predicts with the profile of `spp calibrate`. Without one, its first prediction measures this machine for
    /// some 20 seconds, and keeps the result.
    pub fn new() -> Engine {
        Engine::default()
    }

    /// Keeps kernels and profiles in `folder`, in place of `$SPP_HOME`.
    #[must_use]
    pub fn cache(self, folder: impl Into<PathBuf>) -> Engine {
        Engine { cache: Some(folder.into()), ..self }
    }

    /// Predicts with a profile's file or a built-in one, as `--machine` does.
    pub fn machine(self, profile: impl AsRef<Path>) -> Result<Engine, Failure> {
        let profile = machine::open(profile.as_ref()).map_err(Failure)?;
        Ok(Engine { profile: Arc::new(machine::within_limit(profile).into()), ..self })
    }

    pub(super) fn runner(&self) -> Runner {
        Runner::alone(|line| eprintln!("{line}"), self.cache.clone())
    }

    pub(super) fn profile(&self, runner: &Runner) -> Result<&Profile, Error> {
        if let Some(profile) = self.profile.get() {
            return Ok(profile);
        }
        let home = runner.home()?;
        let [with_mpi, without] = [true, false].map(|has_mpi| machine::host().fingerprint(has_mpi));
        // The command has no use for a profile whose start-up times are those of a warm process.
        let paths = [&with_mpi, &without, &format!("{without}; in process")];
        let paths = paths.map(|fingerprint| home.join(machine::file_name(fingerprint)));
        let survey = || {
            let inventory = calibration::inventory(runner, Err("the library starts no ranks".into()));
            Survey::take(inventory, 0.0, &mut InProcess(runner), &mut |_| ()).map_err(Error::machine)
        };
        let kept = paths.iter().find_map(|path| Profile::load(path).ok());
        let profile = kept.map_or_else(|| calibration::once(runner, &paths[2], survey), Ok)?;
        Ok(self.profile.get_or_init(|| machine::within_limit(profile)))
    }
}

/// Runs each probe in this process, since a library has no executable of its own to start.
struct InProcess<'a>(&'a Runner);

impl Bench for InProcess<'_> {
    fn run(&mut self, probe: &Probe) -> Result<Timing, String> {
        let (started, inputs) = (Instant::now(), Inputs { set: probe.inputs.clone(), ..Inputs::default() });
        let run = || {
            let plan = Script::new(Path::new(&probe.name), probe.text.clone(), inputs)?.plan()?;
            self.0.run(
                &plan,
                Vec::new(),
                &probe.placement,
                &Manner { repeat: probe.repeat, ..Manner::default() },
            )
        };
        let outcome = run().map_err(|error| error.to_string())?;
        Ok(Timing {
            phases: Phases { startup: outcome.startup, prepare: outcome.prepare, run: outcome.run },
            tallies: outcome.ledger.entries.into_iter().collect(),
            wall: started.elapsed().as_secs_f64(),
            stolen: 0.0,
        })
    }
}
