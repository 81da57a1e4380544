//! Reductions and scans: from left to right, or by the tree that defines them in a reproducible program.
//!
//! The tree depends on nothing but the number of elements. They are cut into *blocks*, and a block into *groups*. A
//! group is folded from the neutral element. So are a block's whole groups, followed by the elements that are left
//! over, and so are several blocks. A scan goes through each block from left to right, starting from the fold of the
//! blocks before it. The start goes before the total of a reduction, and before the first element of a scan.
//!
//! Only where rounding is specified does this heed [the verdict on the operator](crate::operators): in a reproducible
//! program, and in a sum of `f32`.

use std::mem;
use std::ops::Range;

use super::calls::Bound;
use super::forms::build;
use super::value::cell_count;
use super::{Array, Machine, Outcome, Value};
use crate::operators::{Grouping, identity, total_type};
use crate::scalar::{Scalar, Unary};
use crate::source::Span;
use crate::tree::{Closure, Expr};

/// The elements of a block, which is what one worker takes at a time.
pub const BLOCK: usize = 2048;
/// The elements of a group. Groups do not wait for each other, which hides the latency of the operator.
pub const GROUP: usize = 8;

/// An operator with its start, and what its *totals* are.
pub(super) struct Fold {
    op: Bound,
    grouping: Grouping,
    start: Value,
}

/// `None` is the neutral element that an associative operator need not have.
type Total = Option<Value>;

impl Machine<'_> {
    pub(super) fn reduce(&mut self, array: &Expr, start: &Expr, op: &Closure, span: Span) -> Outcome {
        let (array, start) = (&*self.array(array)?, self.eval(start)?);
        let fold = &self.fold(start, op, self.program.reproducible, span)?;
        let total = match cell_count(array.extents()) {
            count if !self.folds_by_tree(fold) => {
                self.in_order(fold, array, fold.neutral(), 0..count, false)?
            }
            ..=BLOCK => self.block_total(fold, array, 0, false)?,
            count => (0..count)
                .step_by(BLOCK)
                .try_fold(fold.neutral(), |total, first| self.with_block(fold, array, total, first, false))?,
        };
        Ok(fold.result(self.join(fold, fold.first(), total)?))
    }

    pub(super) fn scan(&mut self, array: &Expr, start: &Expr, op: &Closure, span: Span) -> Outcome {
        let (array, start) = (&*self.array(array)?, self.eval(start)?);
        let fold = &self.fold(start, op, self.program.reproducible, span)?;
        let (by_tree, mut carry, mut total) = (self.folds_by_tree(fold), fold.neutral(), fold.neutral());
        build(array.extents(), span, |at| {
            if by_tree && at > 0 && at % BLOCK == 0 {
                carry = self.with_block(fold, array, carry.take(), at - BLOCK, true)?;
                total.clone_from(&carry);
            }
            total = self.in_order(fold, array, total.take(), at..at + 1, true)?;
            Ok(fold.result(total.clone()))
        })
    }

    /// `cells`, with each of `values` combined into the one that `target` gives for its position.
    pub(super) fn scatter_into(
        &mut self,
        cells: Vec<Value>,
        (values, target): (&Array, impl Fn(usize) -> Outcome<usize>),
        op: &Closure,
        span: Span,
    ) -> Outcome<Vec<Value>> {
        let fold = &self.fold(cells.first().unwrap_or(&self.unit).clone(), op, false, span)?;
        let mut totals: Vec<Total> = cells.iter().map(|cell| Some(fold.as_total(cell))).collect();
        for source in 0..cell_count(values.extents()) {
            let at = target(source)?;
            totals[at] = self.in_order(fold, values, totals[at].take(), source..source + 1, false)?;
        }
        Ok(totals.into_iter().map(|total| fold.result(total)).collect())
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

    fn fold(&mut self, start: Value, op: &Closure, is_reproducible: bool, span: Span) -> Outcome<Fold> {
        let (grouping, scalars) = (self.program.grouping(op.function, span), scalars(&start));
        let widens = matches!(grouping, Grouping::Componentwise(ops)
            if ops.iter().zip(&scalars).any(|(&op, value)| total_type(op, value.ty()) != value.ty()));
        let is_heeded = widens || is_reproducible && scalars.iter().any(|value| value.ty().is_float());
        Ok(Fold {
            op: self.bind(op, span)?,
            grouping: if is_heeded { grouping.clone() } else { Grouping::InOrder },
            start,
        })
    }

    /// What one point folds is one worker's on every placement.
    fn folds_by_tree(&self, fold: &Fold) -> bool {
        self.program.reproducible && !self.at_point && fold.grouping != Grouping::InOrder
    }

    fn with_block(
        &mut self,
        fold: &Fold,
        array: &Array,
        total: Total,
        first: usize,
        scans: bool,
    ) -> Outcome<Total> {
        let block = self.block_total(fold, array, first, scans)?;
        self.join(fold, total, block)
    }

    fn block_total(&mut self, fold: &Fold, array: &Array, first: usize, scans: bool) -> Outcome<Total> {
        let end = cell_count(array.extents()).min(first + BLOCK);
        let grouped = end - (end - first) % GROUP;
        let total = (first..grouped).step_by(GROUP).try_fold(fold.neutral(), |total, at| {
            let group = self.in_order(fold, array, fold.neutral(), at..at + GROUP, scans)?;
            self.join(fold, total, group)
        })?;
        self.in_order(fold, array, total, grouped..end, scans)
    }

    fn in_order(
        &mut self,
        fold: &Fold,
        array: &Array,
        total: Total,
        mut elements: Range<usize>,
        scans: bool,
    ) -> Outcome<Total> {
        elements.try_fold(total, |total, at| {
            let mut term = array.get(at).clone();
            if let Grouping::Componentwise(ops) = &fold.grouping {
                let identities = ops.iter().zip(scalars(&term)).map(|(&op, value)| identity(op, value.ty()));
                term = fold.as_total(&self.apply(&fold.op, [shaped(&term, &mut { identities }), term])?);
            }
            let term = self.join(fold, fold.first().filter(|_| scans && at == 0), Some(term))?;
            self.join(fold, total, term)
        })
    }

    fn join(&mut self, fold: &Fold, earlier: Total, later: Total) -> Outcome<Total> {
        Ok(match (earlier, later, &fold.grouping) {
            (Some(a), Some(b), Grouping::Componentwise(ops)) => {
                let pairs = ops.iter().zip(scalars(&a)).zip(scalars(&b));
                Some(shaped(&a, &mut pairs.map(|((op, a), b)| op.apply(a, b))))
            }
            (Some(a), Some(b), _) => Some(self.apply(&fold.op, [a, b])?),
            (a, b, _) => a.or(b),
        })
    }
}

impl Fold {
    /// What every part begins with.
    fn neutral(&self) -> Total {
        matches!(self.grouping, Grouping::Seeded | Grouping::InOrder).then(|| self.start.clone())
    }

    /// What goes before all parts.
    fn first(&self) -> Total {
        (!matches!(self.grouping, Grouping::Seeded | Grouping::InOrder)).then(|| self.as_total(&self.start))
    }

    fn as_total(&self, value: &Value) -> Value {
        let Grouping::Componentwise(ops) = &self.grouping else { return value.clone() };
        let types = ops.iter().zip(scalars(value)).map(|(&op, value)| (value, total_type(op, value.ty())));
        shaped(
            value,
            &mut types
                .map(|(value, ty)| if value.ty() == ty { value } else { Unary::Convert(ty).apply(value) }),
        )
    }

    fn result(&self, total: Total) -> Value {
        let total = total.expect("bug in spp: a total lacks its start");
        let Grouping::Componentwise(_) = &self.grouping else { return total };
        let pairs = scalars(&total).into_iter().zip(scalars(&self.start));
        let narrow = |(value, like): (Scalar, Scalar)| match value.ty() == like.ty() {
            true => value,
            false => Unary::Convert(like.ty()).apply(value),
        };
        shaped(&total, &mut pairs.map(narrow))
    }
}

/// Those outside its arrays.
fn scalars(value: &Value) -> Vec<Scalar> {
    match value {
        Value::Scalar(scalar) => vec![*scalar],
        Value::Fields(fields) => fields.iter().flat_map(scalars).collect(),
        Value::Array(_) => Vec::new(),
    }
}

/// A value like `like`, with these scalars.
fn shaped(like: &Value, scalars: &mut dyn Iterator<Item = Scalar>) -> Value {
    match like {
        Value::Fields(fields) => Value::tuple(fields.iter().map(|field| shaped(field, scalars)).collect()),
        _ => scalars.next().map_or_else(|| like.clone(), Value::Scalar),
    }
}
