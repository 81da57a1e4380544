//! Arithmetic: identities that look through definitions and use the facts, then reuse and hoisting.

use super::facts::Formula;
use super::fold;
use super::rewrite::{Computed, Rewriter};
use crate::data::LeafType;
use crate::ir::{Atom, Axis, Op, Var};
use crate::scalar::{Binary, Scalar, Unary};
use crate::types::ScalarType;

const ZERO: Atom = Atom::int(0);

impl Rewriter<'_> {
    pub fn binary(&mut self, op: Binary, a: Atom, b: Atom) -> Atom {
        self.arithmetic(Op::Binary(op, a, b), None)
    }

    /// The value of `op`. If it has to be computed, that is in `result`, outside every loop that it can leave.
    pub fn arithmetic(&mut self, mut op: Op, result: Option<Var>) -> Atom {
        op.map_operands(&|atom| self.facts.resolve(atom));
        if let Some(value) = fold::locally(&op) {
            return value;
        }
        let formula = self.formula(&op);
        if let Some(value) = self.identity(formula) {
            return self.facts.resolve(value);
        }
        let ty = op.scalar_result(self.vars).expect("bug in spp: not arithmetic");
        let key = Computed::Formula(commuted_in_order(formula));
        let value = self.recall(&key).unwrap_or_else(|| {
            let result = result.unwrap_or_else(|| self.vars.add(LeafType::Scalar(ty), None));
            self.facts.define(result, formula);
            self.hoist(result, formula.op(), key);
            result.into()
        });
        if ty == ScalarType::Int {
            self.facts.narrow(value, self.facts.range(value));
        }
        value
    }

    /// Constants go to the right of an operator that commutes.
    fn formula(&self, op: &Op) -> Formula {
        match *op {
            Op::Unary(op, a) => Formula::Unary(op, a),
            Op::Select(condition, a, b) => Formula::Select(condition, a, b),
            Op::Binary(op, a, b) if self.is_int(a) => {
                let (a, b) = if op.commutes() && a.var().is_none() { (b, a) } else { (a, b) };
                let compares = op.result(ScalarType::Int) == ScalarType::Bool;
                if compares { Formula::Compare(op, a, b) } else { Formula::Binary(op, a, b) }
            }
            Op::Binary(op, a, b) => Formula::Binary(op, a, b),
            _ => unreachable!("bug in spp: not arithmetic"),
        }
    }

    fn is_int(&self, atom: Atom) -> bool {
        self.vars.type_of(atom).scalar() == ScalarType::Int
    }

    fn identity(&mut self, formula: Formula) -> Option<Atom> {
        match formula {
            Formula::Unary(op, a) => self.unary_identity(op, a),
            Formula::Binary(
                Binary::Pow,
                a,
                Atom::Const(Scalar::Int(2) | Scalar::F64(2.0) | Scalar::F32(2.0)),
            ) => Some(self.binary(Binary::Mul, a, a)),
            Formula::Binary(op, a, b) if self.is_int(a) => self.int_identity(op, a, b),
            Formula::Binary(..) => None,
            Formula::Compare(op, a, b) => self.decide(op, a, b).map(Atom::bool),
            Formula::Select(condition, a, b) => self.logic(condition, a, b),
        }
    }

    fn unary_identity(&mut self, op: Unary, a: Atom) -> Option<Atom> {
        match (op, self.facts.formula(a)) {
            (Unary::Convert(to), _) if to == self.vars.type_of(a).scalar() => Some(a),
            (Unary::Abs, _) if self.is_int(a) && self.facts.at_most(ZERO, a, 0) => Some(a),
            (Unary::Not | Unary::Neg, Some(Formula::Unary(inner, x))) if inner == op => Some(x),
            (Unary::Not, Some(Formula::Compare(comparison, x, y))) => Some(match comparison {
                Binary::Lt => self.binary(Binary::Le, y, x),
                Binary::Le => self.binary(Binary::Lt, y, x),
                Binary::Eq => self.binary(Binary::Ne, x, y),
                _ => self.binary(Binary::Eq, x, y),
            }),
            _ => None,
        }
    }

    fn int_identity(&mut self, op: Binary, a: Atom, b: Atom) -> Option<Atom> {
        match op {
            Binary::Add => self.sum(a, b),
            Binary::Sub => self.difference(a, b),
            Binary::Rem if self.facts.is_index(a, b) => Some(a),
            Binary::Min | Binary::Max => {
                let (low, high) = [(a, b), (b, a)].into_iter().find(|&(x, y)| self.facts.at_most(x, y, 0))?;
                Some(if op == Binary::Min { low } else { high })
            }
            _ => None,
        }
    }

    fn sum(&mut self, a: Atom, b: Atom) -> Option<Atom> {
        if let (Some(second), (base, first)) = (b.as_int(), self.facts.split_constant(a))
            && base != a
        {
            return Some(self.binary(Binary::Add, base, Atom::int(first.wrapping_add(second))));
        }
        [(a, b), (b, a)].into_iter().find_map(|(x, y)| {
            let cancelled = self.facts.operands(Binary::Sub, x).filter(|&(_, subtracted)| subtracted == y);
            cancelled.map(|(whole, _)| whole).or_else(|| self.flat_index(x, y))
        })
    }

    fn difference(&mut self, a: Atom, b: Atom) -> Option<Atom> {
        if let Some(constant) = b.as_int() {
            return Some(self.binary(Binary::Add, a, Atom::int(constant.wrapping_neg())));
        }
        let ((a_base, a_offset), (b_base, b_offset)) =
            (self.facts.split_constant(a), self.facts.split_constant(b));
        if a_base == b_base {
            return Some(Atom::int(a_offset.wrapping_sub(b_offset)));
        }
        self.other_operand(Binary::Add, a, b).or_else(|| self.row_between(a, b))
    }

    /// The width, if `end` and `start` are neighbouring multiples of it.
    fn row_between(&self, end: Atom, start: Atom) -> Option<Atom> {
        let (next, width) = self.facts.operands(Binary::Mul, end)?;
        let row = self.other_operand(Binary::Mul, start, width)?;
        let [(next, after), (row, before)] = [next, row].map(|own| self.facts.split_constant(own));
        (next == row && after.wrapping_sub(before) == 1).then_some(width)
    }

    /// The pass's own index, if `rows + last` is the row-major position of its axes.
    fn flat_index(&self, rows: Atom, last: Atom) -> Option<Atom> {
        let (flat, axes) = self.grids.get(&last.var()?)?;
        self.is_row_start(rows, axes).then_some((*flat).into())
    }

    /// Whether `atom` is the position of the point of `axes`, with its last index taken as 0.
    fn is_row_start(&self, atom: Atom, axes: &[Axis]) -> bool {
        let [outer @ .., last] = axes else { return false };
        let extent = self.facts.resolve(last.extent);
        let row =
            if extent == Atom::int(1) { Some(atom) } else { self.other_operand(Binary::Mul, atom, extent) };
        row.is_some_and(|row| match outer {
            [.., _, inner] => {
                let rows = self.other_operand(Binary::Add, row, inner.index.into());
                rows.is_some_and(|rows| self.is_row_start(rows, outer))
            }
            _ => outer.iter().any(|axis| row == axis.index.into()),
        })
    }

    /// If `atom` is `known` combined with something by `op`, which commutes, that something.
    fn other_operand(&self, op: Binary, atom: Atom, known: Atom) -> Option<Atom> {
        let (a, b) = self.facts.operands(op, atom)?;
        [(a, b), (b, a)].into_iter().find_map(|(one, other)| (one == known).then_some(other))
    }

    fn decide(&self, op: Binary, a: Atom, b: Atom) -> Option<bool> {
        let at_most = |x, y, slack| self.facts.at_most(x, y, slack);
        let (holds, fails) = match op {
            Binary::Lt => (at_most(a, b, -1), at_most(b, a, 0)),
            Binary::Le => (at_most(a, b, 0), at_most(b, a, -1)),
            _ => {
                let (same, apart) =
                    (at_most(a, b, 0) && at_most(b, a, 0), at_most(a, b, -1) || at_most(b, a, -1));
                if op == Binary::Eq { (same, apart) } else { (apart, same) }
            }
        };
        (holds || fails).then_some(holds)
    }

    /// A choice between bools, one of them constant, as `And` or `Or`.
    fn logic(&mut self, condition: Atom, a: Atom, b: Atom) -> Option<Atom> {
        let (constant, other, negated) = match (a.as_bool(), b.as_bool()) {
            (_, Some(constant)) => (constant, a, constant),
            (Some(constant), _) => (constant, b, !constant),
            _ => return None,
        };
        let condition =
            if negated { self.arithmetic(Op::Unary(Unary::Not, condition), None) } else { condition };
        Some(self.binary(if constant { Binary::Or } else { Binary::And }, condition, other))
    }
}

/// One spelling for both orders of operands. Floats' `min` and `max` favour their left zero, so they have two.
fn commuted_in_order(formula: Formula) -> Formula {
    match formula {
        Formula::Binary(op @ (Binary::Add | Binary::Mul | Binary::And | Binary::Or), a, b)
            if b.var() < a.var() =>
        {
            Formula::Binary(op, b, a)
        }
        _ => formula,
    }
}
