//! What a device can do beyond the least that OpenCL promises, and so which passes it must leave to the CPU.

use opencl3::device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
use spp_placement::Plan;
use spp_placement::kernel::Target;
use spp_placement::plan::Step;

use super::kernels::Signature;
use super::launch::pointer;
use super::{Device, Error};

const PROBE: &str = include_str!("../codegen/support/subnormals.cl");

/// Of one device, or what several have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Abilities {
    pub doubles: bool,
    /// Whether it rounds `f32` and `f64` as the plan needs.
    rounds: [bool; 2],
    /// The most that one kernel takes.
    parameter_bytes: u64,
}

impl Abilities {
    pub const ALL: Abilities = Abilities { doubles: true, rounds: [true; 2], parameter_bytes: u64::MAX };

    /// The least of each word is what several devices have in common.
    pub fn words(self) -> [u64; 4] {
        [self.doubles.into(), self.rounds[0].into(), self.rounds[1].into(), self.parameter_bytes]
    }

    /// What these and the abilities with those [`Abilities::words`] have in common.
    pub fn shared_with(self, words: &[u64]) -> Abilities {
        let own = self.words();
        let least = |k: usize| own[k].min(words[k]);
        Abilities { doubles: least(0) > 0, rounds: [least(1) > 0, least(2) > 0], parameter_bytes: least(3) }
    }

    /// Why `step`, a pass that suits devices in general, runs on the CPU.
    pub fn obstacle(self, plan: &Plan, step: &Step) -> Option<&'static str> {
        let (_, pass) = step.pass()?;
        if pass.needs_doubles() && !self.doubles {
            Some("the device has no f64, so the steps that use it run on the CPU")
        } else if pass.uses_singles && !self.rounds[0] || pass.uses_doubles && !self.rounds[1] {
            Some("the device does not round floats as `--reproducible` needs, so those steps run on the CPU")
        } else if Signature::of(plan, step, Target::gpu()).parameter_bytes() > self.parameter_bytes {
            Some("a step has more arrays than a kernel of the device takes, so it runs on the CPU")
        } else {
            None
        }
    }

    /// Whether a loop can keep its scalars, of any type, on the device.
    pub fn keep_scalars(self) -> bool {
        self.doubles && self.rounds == [true; 2]
    }
}

impl Device {
    pub fn abilities(&self, plan: &Plan) -> Result<Abilities, Error> {
        let parameter_bytes = self.queue.device.max_parameter_size().map_err(Error::driver("ask a limit"))?;
        let rounds = if plan.tree.reproducible { self.rounds_exactly()? } else { [true; 2] };
        Ok(Abilities { doubles: self.info.doubles, rounds, parameter_bytes: parameter_bytes as u64 })
    }

    pub(super) fn divides_singles_exactly(&self) -> bool {
        let abilities = self.queue.device.single_fp_config();
        abilities.is_ok_and(|abilities| abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0)
    }

    /// Subnormals are tried and not asked about, since a driver's settings can turn off what it reports.
    fn rounds_exactly(&self) -> Result<[bool; 2], Error> {
        let program = self.compile(PROBE)?;
        let least_normal = [f32::MIN_POSITIVE.to_bits().into(), f64::MIN_POSITIVE.to_bits()];
        let words = self.filled(least_normal.map(u64::to_ne_bytes).concat())?;
        opencl3::kernel::Kernel::create(&program, "spp_halve")
            .and_then(|kernel| self.queue.launch(&kernel, &[pointer(Some(&words))], [1, 1], 1))
            .map_err(Error::driver("run a kernel"))?;
        let halves = self.words(&words, 0..2)?;
        let kept = [0, 1].map(|k| halves[k] == least_normal[k] / 2);
        Ok([kept[0] && (self.info.doubles || self.divides_singles_exactly()), kept[1]])
    }
}
