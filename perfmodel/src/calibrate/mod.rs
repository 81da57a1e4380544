//! Measures a machine into a [`Profile`]. Probes are small SCL programs, which a [`Bench`] runs as it would any
//! other, so the figures are those of the real code generator and executors.

mod fit;
mod probes;
mod rates;
mod survey;

use spp_placement::Placement;
use spp_placement::ledger::Ledger;

use crate::Phases;
use crate::profile::{Host, Profile};
use survey::Survey;

/// The units that a machine has. Each error is a line on why there is none, and how to get one.
#[derive(Clone, Debug)]
pub struct Inventory {
    pub host: Host,
    pub devices: Result<Vec<DeviceFacts>, String>,
    pub ranks: Result<(), String>,
}

/// What an OpenCL device says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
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
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    /// Its file name.
    pub name: &'static str,
    pub text: &'static str,
    /// Each input with an SCL expression.
    pub inputs: Vec<(String, String)>,
    pub placement: Placement,
    /// How often to run its `run` phase; the timing is that of the median.
    pub repeat: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Timing {
    pub phases: Phases,
    pub ledger: Ledger,
    /// All the seconds that the run cost, which count against the calibration's budget.
    pub wall: f64,
}

pub trait Bench {
    /// Runs a probe once. A process of its own lets it meet the costs that a user's run does: drivers that are not
    /// loaded yet, and memory that was never touched.
    fn run(&mut self, probe: &Probe) -> Result<Timing, String>;
}

/// A probe failed on the CPU, without which there is no profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot calibrate: {0}")]
pub struct Error(String);

/// Measures every unit. A device or a launcher that fails is left out, and [`Profile::missing`] says why.
/// `progress` gets the fraction that is done, and the unit in hand.
pub fn calibrate(
    inventory: &Inventory,
    bench: &mut dyn Bench,
    progress: &mut dyn FnMut(f64, &str),
) -> Result<Profile, Error> {
    let Inventory { host, devices, ranks } = inventory;
    let facts = devices.as_deref().unwrap_or_default();
    let mut survey = Survey::new(bench, progress, ranks.is_ok(), facts.len());
    let (cpu, noise) = rates::cpu(&mut survey, host).map_err(Error)?;
    let mut profile = Profile {
        format: Profile::FORMAT,
        name: host.processor.clone(),
        fingerprint: host.fingerprint(ranks.is_ok()),
        noise,
        missing: devices.as_ref().err().cloned().into_iter().collect(),
        cpu,
        devices: Vec::new(),
        ranks: None,
    };
    let left_out = |what: &str, why: String| {
        format!(
            "{what} is left out: {}; `spp calibrate` tries it again",
            why.lines().next().unwrap_or_default()
        )
    };
    match ranks
        .clone()
        .and_then(|()| rates::ranks(&mut survey, &profile.cpu).map_err(|why| left_out("MPI", why)))
    {
        Ok(ranks) => profile.ranks = Some(ranks),
        Err(why) => profile.missing.push(why),
    }
    for (index, device) in facts.iter().enumerate() {
        let twin = facts[..index].iter().position(|other| other == device);
        let measure = || rates::device(&mut survey, host, index, device);
        match twin.map_or_else(measure, |twin| Ok(profile.devices[twin].clone())) {
            Ok(device) => profile.devices.push(device),
            Err(why) => {
                // Devices go by their position, so none can follow a gap.
                profile.missing.push(left_out(&format!("opencl:{index} ({})", device.name), why));
                break;
            }
        }
    }
    Ok(profile)
}
