//! The reductions and scans of a reproducible program, by the tree that [`crate::reference`] defines.
//!
//! The tree is spelled out as loops inside passes whose points are its blocks. No sink is left that rounds, so however
//! a team cuts those passes, it cannot regroup anything.

use super::Lowerer;
use super::folds::Monoid;
use super::value::{Array, FALSE, ONE, Passing, Value, ZERO};
use crate::ir::{Atom, Operator, SinkKind};
use crate::reference;
use crate::scalar::{Binary, Scalar};
use crate::types::{ScalarType, Type};

const BLOCK: Atom = Atom::int(reference::BLOCK as i64);
const GROUP: Atom = Atom::int(reference::GROUP as i64);

#[derive(Clone, Copy)]
struct Fold<'f> {
    terms: &'f Array,
    kind: Terms,
    monoid: &'f Monoid<'f>,
}

#[derive(Clone, Copy)]
enum Terms {
    Reduced,
    Scanned,
    /// Those of blocks.
    Totals,
}

impl Lowerer<'_> {
    /// Whether the order in which values of this type combine must not depend on the team.
    pub fn keeps_order(&self, element: &Type) -> bool {
        self.program.reproducible && element.leaves().iter().any(|leaf| leaf.scalar().is_float())
    }

    /// What one point folds goes from left to right on every placement.
    pub fn folds_by_tree(&self, element: &Type) -> bool {
        self.keeps_order(element) && !self.context.at_point
    }

    /// A single block is folded by the last pass itself, which leaves the first one without points.
    pub fn reduce_by_tree(&mut self, array: &Array, monoid: &Monoid) -> Value {
        let terms = &self.flatten(array.clone());
        let fold = Fold { terms, kind: Terms::Reduced, monoid };
        let (several, blocks) = (self.less(BLOCK, terms.length()), self.blocks(terms));
        let (blocks, direct) =
            (self.select(several, blocks, ZERO), self.select(several, ZERO, terms.length()));
        let totals = self.block_totals(fold, blocks);
        self.on_one_worker(&totals.element, |this| {
            let total = this.stretch_total(fold, ZERO, direct);
            this.in_order(Fold { terms: &totals, kind: Terms::Totals, monoid }, total, ZERO, blocks)
        })
    }

    pub fn scan_by_tree(&mut self, array: &Array, monoid: &Monoid) -> Array {
        let terms = &self.flatten(array.clone());
        let (fold, blocks) = (Fold { terms, kind: Terms::Scanned, monoid }, self.blocks(terms));
        let totals = Fold { terms: &self.block_totals(fold, blocks), kind: Terms::Totals, monoid };
        let carries = self.running(ONE, totals, false, |_, _| (monoid.neutral.clone(), ZERO, blocks));
        let prefixes = self.running(blocks, fold, true, |this, block| {
            let (first, count) = this.span_of(terms, block);
            (this.nth(&carries, block), first, count)
        });
        Array { extents: array.extents.clone(), ..prefixes }
    }

    fn blocks(&mut self, terms: &Array) -> Atom {
        let padded = self.add(terms.length(), Atom::int(reference::BLOCK as i64 - 1));
        self.binary(Binary::Div, padded, BLOCK)
    }

    /// The first element of a block, and how many it has.
    fn span_of(&mut self, terms: &Array, block: Atom) -> (Atom, Atom) {
        let first = self.binary(Binary::Mul, block, BLOCK);
        let left = self.sub(terms.length(), first);
        (first, self.binary(Binary::Min, left, BLOCK))
    }

    fn block_totals(&mut self, fold: Fold, blocks: Atom) -> Array {
        self.collect(&[blocks], |this, block| {
            let (first, count) = this.span_of(fold.terms, block.flat);
            this.stretch_total(fold, first, count)
        })
    }

    fn stretch_total(&mut self, fold: Fold, first: Atom, count: Atom) -> Value {
        let groups = self.binary(Binary::Div, count, GROUP);
        let total = self.fold(groups, fold.monoid.neutral.clone(), |this, group, total| {
            let start = this.binary(Binary::Mul, group, GROUP);
            let start = this.add(first, start);
            let (head, second, others) = (this.term(fold, start), this.add(start, ONE), this.sub(GROUP, ONE));
            let head = this.opening(fold.monoid, head);
            let group = this.in_order(fold, head, second, others);
            this.join(fold.monoid, [total, group])
        });
        let grouped = self.binary(Binary::Mul, groups, GROUP);
        let (start, left) = (self.add(first, grouped), self.binary(Binary::Rem, count, GROUP));
        self.in_order(fold, total, start, left)
    }

    fn in_order(&mut self, fold: Fold, total: Value, first: Atom, count: Atom) -> Value {
        self.fold(count, total, |this, step, total| this.with_term(fold, total, first, step))
    }

    fn with_term(&mut self, fold: Fold, total: Value, first: Atom, step: Atom) -> Value {
        let index = self.add(first, step);
        let term = self.term(fold, index);
        self.join(fold.monoid, [total, term])
    }

    fn term(&mut self, fold: Fold, index: Atom) -> Value {
        let term = self.nth(fold.terms, index);
        match fold.kind {
            Terms::Reduced => self.lift(fold.monoid, term),
            Terms::Scanned => self.lift_at(fold.monoid, term, index),
            Terms::Totals => term,
        }
    }

    /// The totals after each term, or else before it. Each of `points` takes the stretch of terms that `stretch` gives:
    /// the total so far, the first term, and how many.
    fn running(
        &mut self,
        points: Atom,
        fold: Fold,
        inclusive: bool,
        stretch: impl FnOnce(&mut Self, Atom) -> (Value, Atom, Atom),
    ) -> Array {
        let mut appended = Vec::new();
        self.pass(&[points], |this, point, outlets| {
            let (total, first, count) = stretch(this, point.flat);
            this.fold(count, total, |this, step, before| {
                let after = this.with_term(fold, before.clone(), first, step);
                let values = this.atoms(if inclusive { &after } else { &before }, Passing::Leaves);
                appended = this.put(outlets, SinkKind::Append(values.len()), values);
                after
            });
        });
        Array::whole(fold.monoid.neutral.ty(&self.vars), appended[1..].to_vec(), fold.terms.extents.clone())
    }

    /// A pass of one point, which unlike a sequential step can stay on a device or in a parallel region. Each scalar
    /// comes out through a sink whose neutral element changes no bit of it.
    fn on_one_worker(&mut self, ty: &Type, value: impl FnOnce(&mut Self) -> Value) -> Value {
        let results = self.pass(&[ONE], |this, _, outlets| {
            let value = value(this);
            let atoms = this.atoms(&value, Passing::Leaves);
            let hand_out = |atom: Atom| {
                let (op, neutral) = match this.vars.type_of(atom).scalar() {
                    ScalarType::F64 => (Binary::Add, Atom::Const(Scalar::F64(-0.0))),
                    ScalarType::F32 => (Binary::Add, Atom::Const(Scalar::F32(-0.0))),
                    ScalarType::Int => (Binary::Add, ZERO),
                    ScalarType::Bool => (Binary::Or, FALSE),
                };
                let operator = Operator::of(op, neutral, &mut this.vars, this.context.site);
                this.put(outlets, SinkKind::Reduce(operator), vec![atom])[0]
            };
            atoms.into_iter().map(hand_out).collect::<Vec<_>>()
        });
        Passing::Leaves.value(ty, &results)
    }
}
