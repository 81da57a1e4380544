//! The compiled kernels of a pass, and what the host knows of their parameters.

use opencl3::kernel::Kernel;
use scl_lang::ir::{Op, Var};
use spp_placement::Plan;
use spp_placement::kernel::{Groups, JAMMED_TRIPS, Rewrite, Target};
use spp_placement::partials::{FAULT_WORDS, partial_words};
use spp_placement::plan::{Step, StepId};

use super::driver::Parameter;
use super::mapping::{PartialResults, Traits};
use super::pacing::Pace;
use super::parameters::stored_rows;

pub(super) const ZERO: Parameter = Parameter::Word(0);
pub(super) const NULL: Parameter = Parameter::Pointer(None);
/// The first parameters of a pass's own kernel, with values that give it no work.
pub(super) const IDLE: [Parameter; 11] = [ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, NULL, NULL, ZERO];

/// What the host knows of a pass's kernels.
pub(super) struct Signature {
    pub(super) step: StepId,
    pub(super) traits: Traits,
    pub(super) partial_words: usize,
    /// For each capture, whether it is a column.
    pub(super) captures: Vec<bool>,
    /// Those of which each work-item has a copy.
    pub(super) copied: Vec<usize>,
    /// The number of columns that it writes.
    pub(super) results: usize,
    /// If its rows may be in SELL form.
    pub(super) rows: Option<RowSignature>,
    pub(super) groups: Vec<GroupSignature>,
}

/// Of a variant for work-groups.
#[derive(Clone, Copy)]
pub(super) struct GroupSignature {
    pub(super) rewrite: Rewrite,
    pub(super) points: usize,
    pub(super) local_words: usize,
}

pub(super) struct RowSignature {
    pub(super) streams: usize,
    /// Of the fold of one row.
    pub(super) partial_words: usize,
}

pub(super) struct Kernels {
    pub(super) signature: Signature,
    /// Those of all kernels that were compiled with them.
    pub(super) faults: std::rc::Rc<[crate::codegen::Possible]>,
    /// What to add to the numbers of the faults that they report.
    pub(super) fault_shift: usize,
    pub(super) pass: Entry,
    /// Those for which the device has room.
    pub(super) in_groups: Vec<(GroupSignature, Entry)>,
    pub(super) pace: Pace,
    /// If the device may combine the partial results.
    pub(super) fold: Option<Entry>,
    pub(super) carry: Option<Entry>,
    pub(super) long_rows: Option<Entry>,
    /// For each of [`Signature::copied`].
    pub(super) copies: Vec<Entry>,
}

/// The kernels of `codegen/support/sell.cl`.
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

impl Kernels {
    pub(super) fn in_groups(&self, variant: Option<Rewrite>) -> Option<&(GroupSignature, Entry)> {
        self.in_groups.iter().find(|(groups, _)| Some(groups.rewrite) == variant)
    }
}

impl Signature {
    pub(super) fn of(plan: &Plan, step: &Step, target: Target) -> Signature {
        let kernel = plan.kernel(step.id, target);
        let (pass, facts) = step.pass().expect("bug in spp: a device was given a step that is no pass");
        let partial_results = match step.has_partial() {
            _ if pass.needs_carry() => PartialResults::Carried,
            true => PartialResults::Folded,
            false => PartialResults::None,
        };
        let is_column = |var: &Var| plan.program.vars.ty(*var).is_column();
        let loops = pass.body.any(&mut |stmt| matches!(stmt.op, Op::Loop(_) | Op::Pass(_)));
        let mut width = if loops && target.lanes == 1 { JAMMED_TRIPS } else { 1 };
        kernel.main.body.walk(&mut |stmt| match &stmt.op {
            Op::Loop(repeat) if repeat.body.any(&mut |inner| matches!(inner.op, Op::Loop(_))) => {
                width = width.max(repeat.kind.least_trips() as usize)
            }
            _ => {}
        });
        Signature {
            step: step.id,
            traits: Traits { partial_results, stride: kernel.stride, width, loops, uneven: facts.uneven },
            partial_words: partial_words(pass),
            captures: step.captures.iter().map(is_column).collect(),
            copied: facts.combined.iter().map(|&(var, _)| step.slot(var)).collect(),
            results: step.stmt.results.iter().filter(|var| is_column(var)).count(),
            groups: kernel
                .groups
                .iter()
                .map(|&Groups { rewrite, points, local_words, .. }| GroupSignature {
                    rewrite,
                    points,
                    local_words,
                })
                .collect(),
            rows: kernel.sell.first().map(|rows| RowSignature {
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
    pub(super) fn common(&self) -> Vec<Parameter<'static>> {
        let blank = |&is_column: &bool| if is_column { vec![NULL, ZERO] } else { vec![ZERO] };
        [Parameter::Local(8), NULL].into_iter().chain(self.captures.iter().flat_map(blank)).collect()
    }

    /// Blanks for those that follow them in its own kernel.
    pub(super) fn last(&self) -> Vec<Parameter<'static>> {
        let slices = self.rows.iter().flat_map(|rows| stored_rows(None, None, rows.streams));
        [NULL, ZERO].repeat(self.results).into_iter().chain(slices).collect()
    }
}
