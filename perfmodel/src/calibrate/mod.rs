//! Measures a machine into a [`Profile`]. Probes are small SCL programs, which a [`Bench`] runs as it would any
//! other, so the figures are those of the real code generator and executors. [`Survey::take`] gathers the timings,
//! and [`Survey::fit`] turns them into figures.

mod drift;
mod figures;
mod fit;
mod kernels;
mod probes;
mod survey;

use serde::{Deserialize, Serialize};
use spp_placement::host::Host;
use spp_placement::ledger::{Entry, Tally};

use crate::Phases;
use crate::profile::Profile;
pub use drift::Drift;
pub(crate) use fit::rounded;
pub use fit::{spread, typical};
pub use probes::{Probe, Role};
pub use survey::{Noise, Survey};

/// The units that a machine has. Each error is a line on why there is none, and how to get one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    pub host: Host,
    pub devices: Result<Vec<DeviceFacts>, String>,
    pub ranks: Result<(), String>,
    pub disk_gb_per_s: Option<f64>,
}

/// What an OpenCL device says about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceFacts {
    pub name: String,
    pub is_cpu: bool,
    pub doubles: bool,
    pub compute_units: usize,
    /// In bytes, as is `largest_buffer`.
    pub memory: u64,
    pub largest_buffer: u64,
}

/// One run of one program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    pub phases: Phases,
    /// The entries of its ledger.
    pub tallies: Vec<(Entry, Tally)>,
    /// All the seconds that the run cost, which count against a budget.
    pub wall: f64,
    /// The fraction of its processor time that a hypervisor gave to other machines.
    #[serde(default)]
    pub stolen: f64,
}

pub trait Bench {
    /// Runs a probe once. A process of its own lets it meet the costs that a user's run does: drivers that are not
    /// loaded yet, and memory that was never touched.
    fn run(&mut self, probe: &Probe) -> Result<Timing, String>;
}

#[derive(Clone, Debug)]
pub struct Calibration {
    pub profile: Profile,
    /// The median relative error of the profile on the kernels that it was fitted to.
    pub misfit: f64,
}

/// There are no usable timings of the CPU, without which there is no profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot calibrate: {0}")]
pub struct Error(String);

impl Timing {
    /// Whether something else ran on its cores.
    pub fn is_disturbed(&self) -> bool {
        const MOST_STOLEN: f64 = 0.1;
        self.stolen > MOST_STOLEN
    }

    /// Those that were not disturbed, or all if there are none.
    pub fn calmest(timings: &[Timing]) -> impl Iterator<Item = &Timing> + Clone {
        let has_no_choice = timings.iter().all(Timing::is_disturbed);
        timings.iter().filter(move |timing| has_no_choice || !timing.is_disturbed())
    }
}
