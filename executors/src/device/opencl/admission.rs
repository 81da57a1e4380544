//! What a device can do beyond the least that OpenCL promises, and so which passes it must leave to the CPU.

use opencl3::device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
use spp_placement::Plan;
use spp_placement::plan::Step;

use super::OpenCl;
use super::kernels::Signature;
use super::parameters::pointer;
use crate::device::interface::Storage;
use crate::device::{Error, Obstacle};

const PROBE: &str = include_str!("../../codegen/support/subnormals.cl");

impl OpenCl {
    pub(super) fn admit(&self, plan: &Plan, passes: &[&Step]) -> Result<Vec<Option<Obstacle>>, Error> {
        let most = self.queue.device.max_parameter_size().map_err(Error::driver("ask a limit"))?;
        let rounds = if plan.tree.reproducible { self.rounds_exactly()? } else { [true; 2] };
        let of_floats =
            |needs_doubles: bool, [singles, doubles]: [bool; 2]| match needs_doubles && !self.info.doubles {
                true => Some(Obstacle::Doubles),
                false => (singles && !rounds[0] || doubles && !rounds[1]).then_some(Obstacle::Rounding),
            };
        let of_step = |step: &&Step| {
            let (_, pass) = step.pass()?;
            let is_too_wide =
                || Signature::of(plan, step, self.mapping.target).parameter_bytes() > most as u64;
            of_floats(pass.needs_doubles(), [pass.uses_singles, pass.uses_doubles])
                .or_else(|| is_too_wide().then_some(Obstacle::Parameters))
        };
        Ok(passes.iter().map(of_step).chain([of_floats(true, [true; 2])]).collect())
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
