//! Compiles the passes of a plan for a device. Afterwards no launch waits for a compiler. Drivers keep their
//! own caches of compiled programs.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use opencl3::device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::program::Program;
use scl_lang::fault::FaultKind;
use scl_lang::ir::{SinkKind, Var};
use scl_lang::source::Site;
use scl_lang::types::ScalarType;
use spp_placement::Plan;
use spp_placement::plan::{Step, StepId};

use super::driver::Parameter;
use super::mapping::{Records, Traits};
use super::{Device, Error};
use crate::codegen;

/// What a record's first word counts into, from 1.
pub(super) type Faults = Vec<(Site, FaultKind, Vec<ScalarType>)>;

/// What the host knows of a pass's kernels.
pub(super) struct Signature {
    pub(super) step: StepId,
    pub(super) traits: Traits,
    pub(super) record_words: usize,
    /// For each capture, whether it is a column.
    pub(super) captures: Vec<bool>,
    /// The number of columns that it writes.
    pub(super) results: usize,
}

pub(super) struct Kernels {
    pub(super) signature: Signature,
    pub(super) pass: Entry,
    /// If the device combines the records.
    pub(super) fold: Option<Entry>,
    pub(super) faults: Rc<Faults>,
}

pub(super) struct Entry {
    pub(super) kernel: Kernel,
    pub(super) group: usize,
}

impl Signature {
    fn of(plan: &Plan, step: &Step) -> Signature {
        let (pass, facts) = step.pass().expect("bug in spp: a device was given a step that is no pass");
        let has = |test: fn(&SinkKind) -> bool| pass.sinks.iter().any(|sink| test(&sink.kind));
        let records = if codegen::needs_carry(pass) {
            Records::Carried
        } else if facts.can_fail || has(|kind| matches!(kind, SinkKind::Reduce(_))) {
            Records::Folded
        } else {
            Records::None
        };
        let is_column = |var: &Var| plan.program.vars.ty(*var).is_column();
        Signature {
            step: step.id,
            traits: Traits { records, interleaves: codegen::may_interleave(pass), uneven: facts.uneven },
            record_words: codegen::record_words(pass),
            captures: step.captures.iter().map(is_column).collect(),
            results: step.stmt.results.iter().filter(|var| is_column(var)).count(),
        }
    }
}

impl Device {
    /// Compiles `steps`, passes that a device can run, as one program.
    pub fn build(&mut self, plan: &Plan, steps: &[&Step]) -> Result<(), Error> {
        if steps.is_empty() {
            return Ok(());
        }
        let source = codegen::opencl_source(plan, steps);
        self.load(&source.text, source.faults, steps.iter().map(|step| Signature::of(plan, step)).collect())
    }

    pub(super) fn load(
        &mut self,
        text: &str,
        faults: Faults,
        signatures: Vec<Signature>,
    ) -> Result<(), Error> {
        let (program, faults) = (self.compile(text)?, Rc::new(faults));
        for (k, signature) in signatures.into_iter().enumerate() {
            let (zero, null) = (Parameter::Word(0), Parameter::Pointer(None));
            let blank = |&is_column: &bool| if is_column { vec![null, zero] } else { vec![zero] };
            let captures: Vec<_> = signature.captures.iter().flat_map(blank).collect();
            let entry = |name: &str, idle: &[&[Parameter]]| {
                self.entry(&program, &format!("{name}_{k}"), &idle.concat())
                    .map_err(Error::driver("load a kernel"))
            };
            let results = [null, zero].repeat(signature.results);
            let pass = entry("spp_step", &[&[zero; 5], &[null], &captures, &results])?;
            let folds = self.mapping.is_wide() && signature.traits.records == Records::Folded;
            let fold =
                folds.then(|| entry("spp_fold", &[&[zero, zero, null, null], &captures])).transpose()?;
            self.kernels.insert(signature.step, Kernels { signature, pass, fold, faults: faults.clone() });
        }
        self.queue.finish().map_err(Error::driver("load a kernel"))
    }

    fn compile(&self, text: &str) -> Result<Program, Error> {
        let device = &self.queue.device;
        let mut options = format!("-cl-std=CL1.2 -w -DSPP_LANES={}", self.mapping.lanes);
        // Otherwise `f32` division and square roots may differ from the CPU's in the last bits.
        if device
            .single_fp_config()
            .is_ok_and(|abilities| abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0)
        {
            options += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        let mut program = Program::create_from_source(&self.queue.context, text)
            .map_err(Error::driver("read the kernels"))?;
        match program.build(&[device.id()], &options) {
            Ok(()) => Ok(program),
            Err(cause) => Err(Error::Build {
                device: self.info.name.clone(),
                kept: self.keep(text),
                log: format!(
                    "{cause}\n{}",
                    program.get_build_log(device.id()).unwrap_or_default().trim_end()
                ),
            }),
        }
    }

    fn keep(&self, text: &str) -> Option<PathBuf> {
        let path = self.home.join("failed.cl");
        fs::create_dir_all(&self.home).and_then(|()| fs::write(&path, text)).ok().map(|()| path)
    }

    /// Launches the kernel with `idle` parameters, which give it no work: drivers finish compiling at the
    /// first launch.
    fn entry(&self, program: &Program, name: &str, idle: &[Parameter]) -> Result<Entry, ClError> {
        let (kernel, device) = (Kernel::create(program, name)?, &self.queue.device);
        let limits = device.max_work_item_sizes()?.into_iter().take(1);
        let limit = limits.fold(kernel.get_work_group_size(device.id())?, usize::min);
        let group = self.mapping.group(limit);
        self.queue.launch(&kernel, idle, 0, group)?;
        Ok(Entry { kernel, group })
    }
}
