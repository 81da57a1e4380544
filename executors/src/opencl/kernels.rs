//! Compiles the passes of a plan for a device. Afterwards no launch waits for a compiler. Drivers keep their
//! own caches of compiled programs.

use std::fs;
use std::path::PathBuf;

use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::program::Program;
use scl_lang::ir::{Op, Var};
use spp_placement::Plan;
use spp_placement::kernel::Target;
use spp_placement::partials::{FAULT_WORDS, partial_words};
use spp_placement::plan::{Repeat, Step, StepId};

use super::driver::Parameter;
use super::mapping::{Records, Traits};
use super::pacing::Pace;
use super::{Device, Error, Slices};
use crate::codegen::{self, Served};

/// The local memory that a work-group may take for its records: half of the least that OpenCL promises.
const LOCAL_BYTES: usize = 16 << 10;

const ZERO: Parameter = Parameter::Word(0);
const NULL: Parameter = Parameter::Pointer(None);
/// The first parameters of a pass's own kernel, with values that give it no work.
const IDLE: [Parameter; 11] = [ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, NULL, NULL, ZERO];

/// What the host knows of a pass's kernels.
pub(super) struct Signature {
    pub(super) step: StepId,
    pub(super) traits: Traits,
    pub(super) partial_words: usize,
    /// For each capture, whether it is a column.
    pub(super) captures: Vec<bool>,
    /// The number of columns that it writes.
    pub(super) results: usize,
    /// If its rows may be in slices.
    pub(super) rows: Option<RowSignature>,
}

pub(super) struct RowSignature {
    pub(super) streams: usize,
    /// Of the fold of one row.
    pub(super) partial_words: usize,
}

pub(super) struct Kernels {
    pub(super) signature: Signature,
    /// What to add to the numbers of the faults that they report.
    pub(super) fault_shift: usize,
    pub(super) pass: Entry,
    pub(super) pace: Pace,
    /// If the device may combine the records.
    pub(super) fold: Option<Entry>,
    pub(super) long_rows: Option<Entry>,
}

/// The kernels of `codegen/support/slices.cl`.
pub(super) struct Slicer {
    pub(super) measure: Entry,
    pub(super) steps: Entry,
    pub(super) entries: Entry,
}

pub(super) struct Entry {
    pub(super) kernel: Kernel,
    pub(super) group: usize,
    pub(super) local_bytes: usize,
}

impl Signature {
    pub(super) fn of(plan: &Plan, step: &Step, target: Target) -> Signature {
        let kernel = plan.kernel(step.id, target);
        let (pass, facts) = step.pass().expect("bug in spp: a device was given a step that is no pass");
        let records = match step.has_partial() {
            _ if pass.needs_carry() => Records::Carried,
            true => Records::Folded,
            false => Records::None,
        };
        let is_column = |var: &Var| plan.program.vars.ty(*var).is_column();
        let loops = pass.body.any(&mut |stmt| matches!(stmt.op, Op::Loop(_) | Op::Pass(_)));
        Signature {
            step: step.id,
            traits: Traits { records, stride: kernel.stride, loops, uneven: facts.uneven },
            partial_words: partial_words(pass),
            captures: step.captures.iter().map(is_column).collect(),
            results: step.stmt.results.iter().filter(|var| is_column(var)).count(),
            rows: kernel.sell.as_ref().map(|rows| RowSignature {
                streams: rows.streams.len(),
                partial_words: FAULT_WORDS + rows.totals.len(),
            }),
        }
    }

    /// Of the pass's own kernel, which takes the most. Each parameter is a word.
    pub(super) fn parameter_bytes(&self) -> u64 {
        8 * (IDLE.len() + self.common().len() + self.last().len()) as u64
    }

    /// Blanks for the parameters that every kernel of the pass takes.
    fn common(&self) -> Vec<Parameter<'static>> {
        let blank = |&is_column: &bool| if is_column { vec![NULL, ZERO] } else { vec![ZERO] };
        [Parameter::Local(8), NULL].into_iter().chain(self.captures.iter().flat_map(blank)).collect()
    }

    /// Blanks for those that follow them in its own kernel.
    fn last(&self) -> Vec<Parameter<'static>> {
        let slices = self.rows.iter().flat_map(|rows| Slices::parameters(None, None, rows.streams));
        [NULL, ZERO].repeat(self.results).into_iter().chain(slices).collect()
    }
}

impl Device {
    /// Compiles `steps`, passes that a device can run, as one program, with what it takes to queue `loops`.
    pub fn build(&mut self, plan: &Plan, steps: &[&Step], loops: &[&Repeat]) -> Result<(), Error> {
        if steps.is_empty() {
            return Ok(());
        }
        let (source, served) = codegen::opencl_source(plan, self.mapping.target, steps, loops);
        let program = self.compile(&source.text)?;
        self.faults = source.faults;
        self.load(&program, plan, (steps, &served), loops).map_err(Error::driver("load a kernel"))
    }

    fn load(
        &mut self,
        program: &Program,
        plan: &Plan,
        (steps, served): (&[&Step], &[Served]),
        loops: &[&Repeat],
    ) -> Result<(), ClError> {
        for (step, &served) in steps.iter().zip(served) {
            let queued = loops.iter().any(|repeat| repeat.queues(step.id));
            let kernels =
                self.kernels(program, served, Signature::of(plan, step, self.mapping.target), queued)?;
            self.kernels.insert(step.id, kernels);
        }
        for (number, repeat) in loops.iter().enumerate() {
            let alone = self.entry(program, &format!("spp_end_trip_{number}"), &[&[NULL]], usize::MAX)?;
            self.trip_ends.insert(repeat.id, alone);
        }
        if self.kernels.values().any(|kernels| kernels.long_rows.is_some()) {
            let entry = |name, rest| self.entry(program, name, &[&[ZERO, ZERO, NULL, ZERO], rest], 0);
            self.slicer = Some(Slicer {
                measure: entry("spp_measure_slices", &[NULL, ZERO, NULL])?,
                steps: entry("spp_fill_steps", &[NULL, ZERO, NULL, NULL])?,
                entries: entry("spp_fill_entries", &[NULL, NULL, ZERO, ZERO, NULL, ZERO, NULL])?,
            });
        }
        if plan.has_layouts() {
            self.packer =
                Some(self.entry(program, "spp_pack", &[&[ZERO; 5], &[NULL, NULL, ZERO, NULL]], 0)?);
        }
        self.queue.finish()
    }

    fn kernels(
        &self,
        program: &Program,
        Served { number, fault_shift }: Served,
        signature: Signature,
        queued: bool,
    ) -> Result<Kernels, ClError> {
        let common = signature.common();
        let entry = |name: &str, before: &[Parameter], after: &[Parameter], words| {
            self.entry(program, &format!("{name}_{number}"), &[before, &common, after], words)
        };
        let (folded, wide) = (signature.traits.records == Records::Folded, self.mapping.is_wide());
        let words = if folded { signature.partial_words } else { 0 };
        let fold =
            (folded && (wide || queued)).then(|| entry("spp_fold", &[ZERO, NULL, NULL, ZERO], &[], words));
        let rows = signature.rows.as_ref();
        let long_rows = rows.map(|rows| entry("spp_long_rows", &[ZERO, NULL, NULL], &[], rows.partial_words));
        Ok(Kernels {
            pass: entry("spp_step", &IDLE, &signature.last(), words)?,
            pace: Pace::default(),
            fold: fold.transpose()?,
            long_rows: long_rows.transpose()?,
            signature,
            fault_shift,
        })
    }

    pub(super) fn compile(&self, text: &str) -> Result<Program, Error> {
        let device = &self.queue.device;
        let mut options = format!("-cl-std=CL1.2 -w -DSPP_LANES={}", self.mapping.target.lanes);
        // Otherwise `f32` division and square roots may differ from the CPU's in the last bits.
        if self.divides_singles_exactly() {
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

    /// A kernel each of whose work-items takes `words` of local memory. It is launched with `idle` parameters,
    /// which give it no work: drivers finish compiling at the first launch.
    fn entry(
        &self,
        program: &Program,
        name: &str,
        idle: &[&[Parameter]],
        words: usize,
    ) -> Result<Entry, ClError> {
        let (kernel, device) = (Kernel::create(program, name)?, &self.queue.device);
        let limits =
            device.max_work_item_sizes()?.into_iter().take(1).chain([LOCAL_BYTES / 8 / words.max(1)]);
        let group = self.mapping.group(limits.fold(kernel.get_work_group_size(device.id())?, usize::min));
        self.queue.launch(&kernel, &idle.concat(), [0, 1], group)?;
        let local_bytes = if group > 1 { 8 * (group * words).max(1) } else { 8 };
        Ok(Entry { kernel, group, local_bytes })
    }
}
