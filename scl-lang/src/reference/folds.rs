//! Reductions and scans: from left to right, or by the tree that defines them in a reproducible program.
//!
//! The tree depends on nothing but the number of elements. They are cut into *blocks*, and a block into *groups*. A
//! group is folded from its first element. A block folds its whole groups, and then the elements that are left over,
//! from the neutral element. Several blocks are folded from the neutral element too. A scan goes through each block
//! from left to right, starting from the fold of the blocks before it.

use std::mem;
use std::ops::Range;

use super::calls::Bound;
use super::forms::build;
use super::value::cell_count;
use super::{Array, Machine, Outcome, Value};
use crate::source::Span;
use crate::tree::{Closure, Expr};

/// The elements of a block, which is what one worker takes at a time.
pub const BLOCK: usize = 2048;
/// The elements of a group. Groups do not wait for each other, which hides the latency of the operator.
pub const GROUP: usize = 8;

struct Fold<'f> {
    array: &'f Array,
    neutral: Value,
    op: Bound,
}

impl Machine<'_> {
    pub(super) fn reduce(&mut self, array: &Expr, neutral: &Expr, op: &Closure, span: Span) -> Outcome {
        let array = &*self.array(array)?;
        let fold = &Fold { array, neutral: self.eval(neutral)?, op: self.bind(op, span)? };
        match cell_count(array.extents()) {
            count if !self.folds_by_tree(fold) => self.in_order(fold, fold.neutral.clone(), 0..count),
            ..=BLOCK => self.block_total(fold, 0),
            count => (0..count)
                .step_by(BLOCK)
                .try_fold(fold.neutral.clone(), |total, first| self.with_block(fold, total, first)),
        }
    }

    pub(super) fn scan(&mut self, array: &Expr, neutral: &Expr, op: &Closure, span: Span) -> Outcome {
        let array = &*self.array(array)?;
        let fold = &Fold { array, neutral: self.eval(neutral)?, op: self.bind(op, span)? };
        let (by_tree, mut carry, mut total) =
            (self.folds_by_tree(fold), fold.neutral.clone(), fold.neutral.clone());
        build(array.extents(), span, |at| {
            if by_tree && at > 0 && at % BLOCK == 0 {
                carry = self.with_block(fold, carry.clone(), at - BLOCK)?;
                total = carry.clone();
            }
            total = self.in_order(fold, total.clone(), at..at + 1)?;
            Ok(total.clone())
        })
    }

    /// Applies the function of a form for which [`crate::tree::Form::is_pointwise`] holds, or else of another.
    pub(super) fn apply_at_point(
        &mut self,
        pointwise: bool,
        f: &Bound,
        args: impl IntoIterator<Item = Value>,
    ) -> Outcome {
        let inner = self.at_point || pointwise;
        let outer = mem::replace(&mut self.at_point, inner);
        let outcome = self.apply(f, args);
        self.at_point = outer;
        outcome
    }

    /// What one point folds, and a fold of arrays, is one worker's on every placement.
    fn folds_by_tree(&self, fold: &Fold) -> bool {
        self.program.reproducible && !self.at_point && !holds_arrays(&fold.neutral)
    }

    fn with_block(&mut self, fold: &Fold, total: Value, first: usize) -> Outcome {
        let block = self.block_total(fold, first)?;
        self.apply(&fold.op, [total, block])
    }

    fn block_total(&mut self, fold: &Fold, first: usize) -> Outcome {
        let end = cell_count(fold.array.extents()).min(first + BLOCK);
        let grouped = end - (end - first) % GROUP;
        let total = (first..grouped).step_by(GROUP).try_fold(fold.neutral.clone(), |total, at| {
            let group = self.in_order(fold, fold.array.get(at).clone(), at + 1..at + GROUP)?;
            self.apply(&fold.op, [total, group])
        })?;
        self.in_order(fold, total, grouped..end)
    }

    fn in_order(&mut self, fold: &Fold, total: Value, mut elements: Range<usize>) -> Outcome {
        elements.try_fold(total, |total, at| self.apply(&fold.op, [total, fold.array.get(at).clone()]))
    }
}

fn holds_arrays(value: &Value) -> bool {
    match value {
        Value::Scalar(_) => false,
        Value::Fields(fields) => fields.iter().any(holds_arrays),
        Value::Array(_) => true,
    }
}
