//! Tells which steps a run would have to compile, without starting a compiler or opening a device.
//!
//! A driver keeps its own cache, which cannot be asked. So each program that a device has built leaves an empty file
//! in the cache folder, named by its hash.

use std::fs;
use std::path::{Path, PathBuf};

use spp_placement::Plan;
use spp_placement::plan::{Step, StepId, StepKind};

use crate::{codegen, native};

/// For the device with this index, which is alone or beside other units; or else for the CPU.
pub fn uncompiled(plan: &Plan, home: &Path, device: Option<(usize, bool)>) -> Vec<StepId> {
    let on_device = |step: &&Step| step.pass().is_some_and(|(_, pass)| pass.cpu_only.is_none());
    match device {
        Some(device) if mark(plan, home, device).exists() => Vec::new(),
        Some(_) => plan.steps.iter().filter(on_device).map(|step| step.id).collect(),
        // A single worker compiles fewer steps, and a run of either kind counts as the first.
        None => [true, false]
            .map(|one_worker| native::Code::lacking(plan, home, &likely(plan, one_worker)))
            .into_iter()
            .min_by_key(Vec::len)
            .unwrap_or_default(),
    }
}

/// The steps whose C is compiled before a run starts.
pub(crate) fn likely(plan: &Plan, on_one_worker: bool) -> Vec<StepId> {
    let is_likely = |step: &&Step| {
        matches!(step.kind, StepKind::Pass(_) | StepKind::Sequential { rare: false, .. })
            && !(step.in_task && on_one_worker)
    };
    plan.steps.iter().filter(is_likely).map(|step| step.id).collect()
}

/// A mark that cannot be written only makes the next prediction too long, so that is no error.
pub(crate) fn note_built(plan: &Plan, home: &Path, device: (usize, bool)) {
    let mark = mark(plan, home, device);
    let _ = mark.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&mark, []));
}

fn mark(plan: &Plan, home: &Path, (index, alone): (usize, bool)) -> PathBuf {
    let kind = if alone && !plan.queued_loops().is_empty() { "queued" } else { "plain" };
    let hash = blake3::hash(codegen::opencl_text(plan).as_bytes());
    home.join("opencl").join(format!("{index}-{kind}-{:.32}", hash.to_hex().as_str()))
}
