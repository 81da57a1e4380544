//! A program that is ready to be predicted and run, any number of times.

use std::fmt;
use std::ops::{Index, Range};
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use scl_lang::data::Data;
use scl_lang::tree::InputValue;
use serde_json::Map;

use spp_executors::{Outcome, Progress};

use super::session::{Lines, Session};
use super::{Engine, Failure, Program, Value};
use crate::{Error, Placement, Plan, Script, machine, on_large_stack};

/// It keeps the threads, devices and kernels of its latest placement, so its runs take turns.
pub struct Compiled {
    pub(super) engine: Engine,
    pub(super) plan: Arc<Plan>,
    /// What the program prints, if a caller collects that.
    pub(super) lines: Option<Lines>,
    /// For each input that comes as data: that of its file, or none if it is an argument.
    files: Vec<Option<Data>>,
    session: Mutex<Option<Session>>,
}

/// A placement without ranks, such as `cpu:8` or `opencl`. One that was predicted also holds what each `choose` takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Place(pub(super) Placement);

/// The seconds of each phase.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Times {
    /// Only the first of several runs on one placement has any to speak of.
    pub startup: f64,
    pub prepare: f64,
    pub run: f64,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prediction {
    pub place: Place,
    pub times: Times,
    /// It holds the total nine times out of ten.
    pub interval: Range<f64>,
    /// Whether there is memory enough.
    pub fits: bool,
}

/// What a run gave. Indexing it by a name that is no output panics.
#[derive(Clone, Debug)]
pub struct Outputs {
    values: Vec<(String, Value)>,
    pub times: Times,
}

impl Engine {
    /// Checks and plans `program`, and reads the files that it loads.
    pub fn compile(&self, program: &Program) -> Result<Compiled, Failure> {
        on_large_stack(|| Compiled::new(self.clone(), &program.script()?)).map_err(Failure)
    }
}

impl Compiled {
    pub(super) fn new(engine: Engine, script: &Script) -> Result<Compiled, Error> {
        let (mut plan, mut loaded) = (script.plan()?, script.load()?.into_iter());
        Arc::get_mut(&mut plan).expect("bug in spp: a new plan is shared").is_kept = true;
        let is_argument = |name| script.inputs().arguments.contains(name);
        let files =
            as_data(&plan).map(|input| if is_argument(&input.name) { None } else { loaded.next() }).collect();
        Ok(Compiled { engine, plan, lines: None, files, session: Mutex::default() })
    }

    /// The best placement of each strategy for these arguments, the fastest first. There is always one.
    pub fn predict(&self, arguments: &[(&str, &Value)]) -> Result<Vec<Prediction>, Failure> {
        self.ranked(&self.engine, &self.loaded(arguments)?, false)
    }

    pub(super) fn ranked(
        &self,
        engine: &Engine,
        loaded: &[Data],
        with_ranks: bool,
    ) -> Result<Vec<Prediction>, Failure> {
        let candidates = on_large_stack(|| {
            let runner = engine.runner();
            let profile = engine.profile(&runner)?;
            let mut predictor = machine::predictor(&runner, &self.plan, loaded, profile);
            if machine::is_own(&runner, profile, true) {
                machine::recall(&runner, &self.plan, loaded, &mut predictor);
            }
            Ok(if with_ranks { predictor.candidates() } else { predictor.candidates_on(1) })
        });
        let predictions = candidates.map_err(Failure)?.into_iter().map(|found| {
            let spp_perfmodel::Phases { startup, prepare, run } = found.price.phases;
            let (place, times) = (Place(found.placement), Times { startup, prepare, run });
            Prediction { place, times, fits: found.price.shortfall.is_none(), interval: found.price.interval }
        });
        Ok(predictions.collect())
    }

    /// The placement that is predicted to be fastest.
    pub fn choose(&self, arguments: &[(&str, &Value)]) -> Result<Place, Failure> {
        Ok(self.predict(arguments)?.swap_remove(0).place)
    }

    /// No array of an argument is copied on the host, or changed. What the program prints goes to standard error.
    pub fn run(&self, Place(placement): &Place, arguments: &[(&str, &Value)]) -> Result<Outputs, Failure> {
        let outcome = self.run_watched(placement, self.loaded(arguments)?, &mut |_| true)?;
        let names = self.plan.tree.outputs.iter().map(|output| output.name.clone());
        Ok(Outputs {
            values: names.zip(outcome.outputs.into_iter().map(Value)).collect(),
            times: Times { startup: outcome.startup, prepare: outcome.prepare, run: outcome.run },
        })
    }

    /// Asks `goes_on` every few hundredths of a second, and interrupts the run if that is false.
    pub(super) fn run_watched(
        &self,
        placement: &Placement,
        loaded: Vec<Data>,
        goes_on: &mut dyn FnMut(&Progress) -> bool,
    ) -> Result<Outcome, Failure> {
        let mut kept = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let start =
            || Session::new(self.engine.clone(), self.plan.clone(), placement.clone(), self.lines.clone());
        let session = kept.take().filter(|session| session.placement == *placement).map_or_else(start, Ok);
        let (outcome, session) = session.and_then(|session| session.run(loaded, goes_on)).map_err(Failure)?;
        *kept = Some(session);
        Ok(outcome)
    }

    /// The data of each input that comes as such, in the order of their declarations.
    fn loaded(&self, arguments: &[(&str, &Value)]) -> Result<Vec<Data>, Failure> {
        let inputs = || as_data(&self.plan).zip(&self.files);
        let is_wanted = |name: &str| inputs().any(|(input, file)| input.name == name && file.is_none());
        if let Some((name, _)) = arguments.iter().find(|(name, _)| !is_wanted(name)) {
            return Err(Failure::usage(format!("`{name}` was not named by `Program::argument`")));
        }
        let data = inputs().map(|(input, file)| {
            let (name, ty) = (&input.name, &input.ty);
            let given = arguments.iter().filter(|(own, _)| own == name).map(|(_, Value(data))| data);
            match file.iter().chain(given).collect::<Vec<_>>()[..] {
                [data] if data.ty == *ty => Ok(data.clone()),
                [data] => Err(format!("the input `{name}` is `{ty}`, but its argument is `{}`", data.ty)),
                [] => Err(format!("the input `{name}` has no argument")),
                _ => Err(format!("the input `{name}` is given twice")),
            }
        });
        data.collect::<Result<_, _>>().map_err(Failure::usage)
    }
}

pub(super) fn as_data(plan: &Plan) -> impl Iterator<Item = &scl_lang::tree::Input> {
    plan.tree.inputs.iter().filter(|input| matches!(input.value, InputValue::Loaded))
}

impl FromStr for Place {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Place, Failure> {
        text.parse::<Placement>().map(Place).map_err(|error| Failure::usage(error.to_string()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Outputs {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// In the order of the program.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The `outputs` of `spp run --json`.
    pub fn to_json(&self) -> Map<String, serde_json::Value> {
        self.iter().map(|(name, value)| (name.to_owned(), value.to_json())).collect()
    }
}

impl Index<&str> for Outputs {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        self.get(name).unwrap_or_else(|| panic!("the program has no output `{name}`"))
    }
}
