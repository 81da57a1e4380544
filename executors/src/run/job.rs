//! What a run is given, and what it gives back.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use scl_lang::data::Data;
use scl_lang::scalar::Scalar;
use serde::{Deserialize, Serialize};
use spp_placement::course::Course;
use spp_placement::ledger::Ledger;
use spp_placement::plan::{LoopId, StepId};
use spp_placement::{Placement, Plan};

use super::error::GiveUp;
use crate::Progress;
use crate::ranks::World;
use crate::trace::Recorder;

pub struct Job<'a> {
    pub plan: Arc<Plan>,
    pub placement: &'a Placement,
    /// The loaded inputs, in the order of their declarations.
    pub loaded: Vec<Data>,
    pub manner: &'a Manner,
    /// The folder for compiled kernels.
    pub home: &'a Path,
    /// The ranks, if a launcher started this process.
    pub world: Option<&'a World>,
    /// Takes each line that the program prints.
    pub print: fn(&str),
    /// For a rank that cannot go on with the others, and for when a task has failed and others run on for seconds.
    /// Without it, such a rank ends them in silence, and the run waits for such tasks.
    pub give_up: Option<GiveUp>,
}

/// The default runs a plan once, unwatched.
#[derive(Default)]
pub struct Manner {
    /// How often to run the `run` phase, if more than once.
    pub repeat: usize,
    pub recorder: Recorder,
    pub progress: Progress,
    /// For a pilot in place of a run. That may crash, so it needs a process of its own.
    pub sampling: Option<Sampling>,
    /// What a `save` calls, in the first of the repeats. Without it nothing is written.
    pub save: Option<Save>,
    /// Without it, the first rank gets all of every output.
    pub wanted: Option<Wanted>,
    /// If it is there, the lines that the program prints are added to it instead.
    pub lines: Option<Arc<Mutex<Vec<String>>>>,
    /// For a plan that is resumable.
    pub checkpoints: Option<super::Checkpoints>,
    /// Setting it ends a run without ranks, with an error, as soon as the pass in hand has.
    pub interrupt: Arc<AtomicBool>,
}

/// From the scalars among the leaves of all outputs: for each leaf, the elements that will be read, or `None` for all.
pub type Wanted = Box<dyn Fn(&[Option<Scalar>]) -> Vec<Option<Vec<usize>>> + Send + Sync>;

/// Writes a file, or says why it could not.
pub type Save = fn(&Path, &Data) -> Result<(), String>;

/// What a pilot is to do. Times are seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sampling {
    /// Of the work, and the time that this is expected to take.
    pub share: f64,
    pub budget: f64,
    /// The most time to take.
    pub limit: f64,
    /// What one call of each step is expected to take.
    pub calls: BTreeMap<StepId, f64>,
    /// What the first touch of its results is expected to take, in all its calls.
    pub fresh: BTreeMap<StepId, f64>,
    /// The trips that each loop is expected to make, and whether its data decides them.
    pub loops: BTreeMap<LoopId, (i64, bool)>,
    /// Whether every step runs whole, so that loops converge as they would in a run.
    pub is_exact: bool,
}

/// Times are seconds, on the slowest rank.
#[derive(Debug)]
pub struct Outcome {
    /// On rank 0 only.
    pub outputs: Vec<Data>,
    pub startup: f64,
    /// It includes the upload, inspection and slicing of input columns, whenever those fell due.
    pub prepare: f64,
    /// The median of the repeats.
    pub run: f64,
    /// Of the median run, over all ranks.
    pub ledger: Ledger,
    pub course: Course,
    /// Whether it came to the end, as only a pilot may not.
    pub is_whole: bool,
}
