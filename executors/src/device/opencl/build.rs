//! Compiles the passes of a plan for a device. Drivers keep their own caches of compiled programs.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::program::Program;
use spp_placement::Plan;
use spp_placement::kernel::GROUP;
use spp_placement::partials::FAULT_WORDS;
use spp_placement::plan::{Repeat, Step};

use super::driver::Parameter;
use super::kernels::{Entry, IDLE, Kernels, NULL, Signature, Slicer, ZERO};
use super::mapping::PartialResults;
use super::pacing::Pace;
use super::{OpenCl, stopwatch};
use crate::codegen::{Possible, Served, group_kernel};
use crate::device::Error;

/// The local memory that a work-group may take for its partial results: three quarters of the least that OpenCL promises.
const LOCAL_BYTES: usize = 24 << 10;

impl OpenCl {
    pub(super) fn load(
        &mut self,
        (program, faults): (&Program, Rc<[Possible]>),
        plan: &Plan,
        (steps, served): (&[&Step], &[Served]),
        loops: &[&Repeat],
    ) -> Result<(), ClError> {
        for (step, &served) in steps.iter().zip(served) {
            let persistent = loops.iter().any(|repeat| repeat.queues(step.id));
            let kernels = self.kernels(
                (program, faults.clone()),
                served,
                Signature::of(plan, step, self.mapping.target),
                persistent,
            )?;
            self.kernels.insert(step.id, kernels);
        }
        for (number, repeat) in loops.iter().enumerate() {
            let alone = self.entry(program, &format!("spp_end_trip_{number}"), &[&[NULL]], usize::MAX)?;
            self.trip_ends.insert(repeat.id, alone);
        }
        if self.slicer.is_none() && self.kernels.values().any(|kernels| kernels.long_rows.is_some()) {
            let entry = |name, rest| self.entry(program, name, &[&[ZERO, ZERO, NULL, ZERO], rest], 0);
            self.slicer = Some(Slicer {
                measure: entry("spp_measure_slices", &[NULL, ZERO, NULL])?,
                steps: entry("spp_fill_steps", &[NULL, ZERO, NULL, NULL])?,
                entries: entry("spp_fill_entries", &[NULL, NULL, ZERO, ZERO, NULL, ZERO, NULL])?,
            });
        }
        self.queue.finish()?;
        if !self.info.is_cpu {
            let Kernels { pass, signature, .. } = self.kernels_of(steps[0].id);
            let idle = [&IDLE, &signature.common()[..], &signature.last()].concat();
            let time =
                |_| stopwatch::seconds(&self.queue.launch_timed(&pass.kernel, &idle, [0, 1], pass.group)?);
            self.stopwatch.borrow_mut().idle_seconds =
                (0..4).map(time).try_fold(f64::MAX, |least, own| own.map(|own| least.min(own)))?;
        }
        Ok(())
    }

    fn kernels(
        &self,
        (program, faults): (&Program, Rc<[Possible]>),
        Served { number, fault_shift }: Served,
        signature: Signature,
        persistent: bool,
    ) -> Result<Kernels, ClError> {
        let common = signature.common();
        let entry = |name: &str, before: &[Parameter], after: &[Parameter], words| {
            self.entry(program, &format!("{name}_{number}"), &[before, &common, after], words)
        };
        let (folded, wide) =
            (signature.traits.partial_results == PartialResults::Folded, self.mapping.is_wide());
        let (words, joins) =
            (signature.partial_words, wide && signature.traits.partial_results == PartialResults::Carried);
        let joiner = |name| entry(name, &[ZERO, NULL, NULL, ZERO], &[], words);
        let fold = (joins || folded && (wide || persistent)).then(|| joiner("spp_fold"));
        let carry = joins.then(|| joiner("spp_carry"));
        let mut in_groups = Vec::new();
        for &groups in &signature.groups {
            let name = group_kernel(groups.rewrite);
            let mut own = entry(&name, &IDLE, &signature.last(), if folded { words } else { FAULT_WORDS })?;
            own.local_bytes = own.local_bytes.max(8 * groups.local_words);
            in_groups.extend((own.group == GROUP as usize).then_some((groups, own)));
        }
        let words = if folded { words } else { 0 };
        let rows = signature.rows.as_ref();
        let long_rows = rows.map(|rows| entry("spp_long_rows", &[ZERO, NULL, NULL], &[], rows.partial_words));
        let copies = |k| {
            self.entry(program, &format!("spp_copies_{k}_{number}"), &[&[ZERO, ZERO, ZERO, NULL, NULL]], 0)
        };
        Ok(Kernels {
            copies: (0..signature.copied.len()).map(copies).collect::<Result<_, _>>()?,
            pass: entry("spp_step", &IDLE, &signature.last(), words)?,
            pace: Pace::default(),
            in_groups,
            fold: fold.transpose()?,
            carry: carry.transpose()?,
            long_rows: long_rows.transpose()?,
            signature,
            faults,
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
    pub(super) fn entry(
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
