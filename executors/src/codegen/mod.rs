//! From the steps of a plan to source text: one emitter, in the two dialects C and OpenCL C.
//!
//! The text of a source depends only on the steps in it, so it can serve as the key of a cache. Its arithmetic is
//! that of [`scl_lang::scalar`], except that reductions regroup and multiply-adds may fuse.
//!
//! A range of a pass's points is summarised by a *record* of 64-bit words: a fault's number (0 for none) and three
//! values, then for each sink in order the scalars of a reduction, the totals of a scan or the count of an append.

mod c;
mod columns;
mod device_rows;
mod emitter;
mod interior;
mod kept;
mod opencl;
mod points;
mod queued;
mod scalars;
mod sinks;
mod sliced;
mod statements;
mod tiled;
mod unique;

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::Stmt;
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use scl_lang::types::ScalarType;
use spp_placement::access::Rows;
use spp_placement::plan::{Plan, Step, StepId, StepKind};

pub use c::c_source;
pub use opencl::{Served, opencl_source};
pub use queued::Registers;
pub use sinks::needs_carry;
pub use spp_placement::records::{RECORD_HEAD, record_offsets, record_words};

/// The most points that one record should sum up, since a running total drifts even in `f64`.
pub const LONGEST_TOTAL: usize = 1 << 24;

/// A fault that code may report, with the types of its values.
pub type Possible = (Site, FaultKind, Vec<ScalarType>);

/// A unit to compile, and the tables that the numbers in it refer to.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub text: String,
    /// A record's first word is one more than a position here.
    pub faults: Vec<Possible>,
    /// The statements that the code asks the runtime to run.
    pub calls: Vec<Stmt>,
}

/// The fault that `record` reports, if any. `faults` is the table of the source that wrote it.
pub fn fault_of(record: &[u64], faults: &[Possible]) -> Option<Fault> {
    let (site, kind, types) = &faults[record[0].checked_sub(1)? as usize];
    let values = types.iter().zip(&record[1..]).map(|(&ty, &bits)| Scalar::from_bits(ty, bits)).collect();
    Some(Fault { site: *site, kind: kind.clone(), values })
}

/// The rows that `step` folds, if it may find them in slices.
pub fn sliced_rows(step: &Step) -> Option<&Rows> {
    step.pass().and_then(|(_, plan)| plan.rows.as_ref().filter(|_| plan.rows_may_be_sliced))
}

/// Whether a layout may spread the points of `step`.
pub fn has_layout(step: &Step) -> bool {
    step.pass().is_some_and(|(pass, _)| pass.layout.is_some())
}

/// The C of every step that has any, for people to read.
pub fn c_text(plan: &Plan) -> String {
    let compiled = plan
        .steps
        .iter()
        .filter(|step| !matches!(step.kind, StepKind::Builtin | StepKind::Tasks | StepKind::Propagate(_)));
    c_source(plan, &compiled.collect::<Vec<_>>()).text
}

/// The OpenCL of every pass that a device can run, as a GPU gets it, for people to read.
pub fn opencl_text(plan: &Plan) -> String {
    opencl_outline(plan).0
}

/// That text, and the steps that have kernels of their own in it.
pub fn opencl_outline(plan: &Plan) -> (String, Vec<StepId>) {
    let on_device = |step: &&Step| step.pass().is_some_and(|(_, pass)| pass.cpu_only.is_none());
    let passes: Vec<&Step> = plan.steps.iter().filter(on_device).collect();
    let (source, served) = opencl_source(plan, &passes, &plan.queued_loops(), false);
    let firsts = passes.iter().zip(served).enumerate().filter(|(own, (_, served))| served.number == *own);
    (source.text, firsts.map(|(_, (step, _))| step.id).collect())
}
