//! The price of compiling the kernels that no cache holds yet.

use std::collections::BTreeSet;

use spp_placement::Plan;
use spp_placement::plan::{Section, Step, StepId};
use spp_placement::team::Unit;

use super::units::Units;

/// The statements that make a kernel take twice as long to compile as a short one.
const STATEMENTS: f64 = 40.0;
/// Starting a compiler and reading its headers, in short kernels.
const OVERHEAD: f64 = 2.0;
/// The C compilers that run side by side, if there are cores for them.
const MOST_COMPILERS: usize = 8;

/// The steps that a run would have to compile first.
#[derive(Clone, Debug, Default)]
pub struct Uncompiled {
    pub cpu: Vec<StepId>,
    /// In the order of `opencl:INDEX`.
    pub devices: Vec<Vec<StepId>>,
}

impl Uncompiled {
    /// The `sections` that a run reaches are taken to be in the cache if its start is.
    pub(super) fn seconds(&self, plan: &Plan, units: &Units, sections: &BTreeSet<Section>) -> f64 {
        let profile = units.profile;
        let effort = |start: &[StepId], takes: fn(&Step) -> bool, compilers| {
            let of_section = |&section: &Section| {
                let steps = plan.steps.iter().filter(|step| step.section == section && takes(step));
                effort(plan, &steps.map(|step| step.id).collect::<Vec<_>>(), compilers)
            };
            let later = sections.iter().filter(|_| !start.is_empty()).map(of_section);
            effort(plan, start, compilers) + later.sum::<f64>()
        };
        let on_devices = units.team.units.iter().filter_map(|member| match member.unit {
            Unit::OpenCl { index } => Some(
                profile.devices[index].compile_s * effort(self.devices.get(index)?, Step::suits_devices, 1),
            ),
            Unit::Cpu { .. } => None,
        });
        let compilers = profile.cpu.cores.min(MOST_COMPILERS);
        profile.cpu.compile_s * effort(&self.cpu, Step::is_likely, compilers) + on_devices.sum::<f64>()
    }
}

/// In short kernels, on the slowest of `compilers`.
fn effort(plan: &Plan, steps: &[StepId], compilers: usize) -> f64 {
    let size = |step: &StepId| 1.0 + plan.steps[step.0].stmt.size() as f64 / STATEMENTS;
    let Some(largest) = steps.iter().map(size).reduce(f64::max) else { return 0.0 };
    let shared = steps.iter().map(size).sum::<f64>() / compilers as f64;
    shared.max(largest) + OVERHEAD
}
