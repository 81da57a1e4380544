//! Proves that an operator makes `t ⊕ g(x)` of each scalar `t` of its total, where `⊕` is built in and associative,
//! and `g` reads nothing of the total. It follows what each value has of the total.

use rustc_hash::FxHashMap;

use super::reaches;
use crate::ir::{Atom, Block, Op, Program, Stmt, Var, Vars};
use crate::lower::Isolated;
use crate::scalar::Binary;
use crate::types::ScalarType;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Nothing,
    /// That scalar of the total, combined by this operation with what has nothing of the total.
    Combined(usize, Option<Binary>),
    /// Whether the first is less than the second, of which one is a scalar of the total and the other has nothing.
    Compared(Atom, Atom),
    Tangled,
}

/// The `⊕` of each scalar.
pub(super) fn prove(code: &Program, op: &Isolated) -> Option<Vec<Binary>> {
    let body = &code.functions[op.function].body;
    let totals = op.operands[0].iter().enumerate().map(|(k, &var)| (var, Part::Combined(k, None)));
    let is_sound = !reaches(code, op.function, Op::is_observed);
    let mut parts = Parts { vars: &code.vars, of: totals.collect(), is_sound };
    parts.block(body);
    let operation = |(k, &yielded): (usize, &Atom)| match parts.part(yielded) {
        Part::Combined(own, op) if own == k => {
            let is_bool = code.vars.type_of(yielded).scalar() == ScalarType::Bool;
            Some(op.unwrap_or(if is_bool { Binary::Or } else { Binary::Max }))
        }
        _ => None,
    };
    body.yields.iter().enumerate().map(operation).collect::<Option<_>>().filter(|_| parts.is_sound)
}

struct Parts<'v> {
    vars: &'v Vars,
    of: FxHashMap<Var, Part>,
    /// Whether the total decides nothing but arithmetic, so that any other total meets the same errors.
    is_sound: bool,
}

impl Parts<'_> {
    fn part(&self, atom: Atom) -> Part {
        atom.var().and_then(|var| self.of.get(&var).copied()).unwrap_or(Part::Nothing)
    }

    fn block(&mut self, block: &Block) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if stmt.free_vars().into_iter().all(|var| self.part(var.into()) == Part::Nothing) {
            return;
        }
        let parts = match &stmt.op {
            Op::Binary(op, a, b) => vec![self.binary(*op, *a, *b)],
            Op::Select(condition, a, b) => vec![self.chosen(*condition, *a, *b)],
            Op::If { condition, then, otherwise } => {
                let is_plain =
                    |arm: &Block| !arm.any(&mut |s| !s.op.is_arithmetic() && !matches!(s.op, Op::If { .. }));
                self.is_sound &=
                    self.part(*condition) == Part::Nothing || is_plain(then) && is_plain(otherwise);
                [then, otherwise].into_iter().for_each(|arm| self.block(arm));
                then.yields
                    .iter()
                    .zip(&otherwise.yields)
                    .map(|(&a, &b)| self.chosen(*condition, a, b))
                    .collect()
            }
            op => {
                self.is_sound &= op.is_arithmetic();
                vec![Part::Tangled; stmt.results.len()]
            }
        };
        self.of.extend(stmt.results.iter().copied().zip(parts));
    }

    fn binary(&self, op: Binary, a: Atom, b: Atom) -> Part {
        use Part::*;
        match (op, self.part(a), self.part(b)) {
            (Binary::Sub, total @ Combined(..), Nothing) => total.under(Binary::Add),
            (Binary::Lt | Binary::Le, Combined(_, None), Nothing)
            | (Binary::Lt | Binary::Le, Nothing, Combined(_, None)) => Compared(a, b),
            (_, total, Nothing) | (_, Nothing, total) if op.is_associative() => total.under(op),
            _ => Tangled,
        }
    }

    fn chosen(&self, condition: Atom, a: Atom, b: Atom) -> Part {
        use Part::*;
        match (self.part(condition), self.part(a), self.part(b)) {
            (Nothing, Nothing, Nothing) => Nothing,
            (Nothing, Combined(k, None), total @ Combined(own, _))
            | (Nothing, total @ Combined(own, _), Combined(k, None))
                if k == own =>
            {
                total
            }
            (Nothing, total @ Combined(..), other) if total == other => total,
            // `x || t` and `x && t`.
            (Nothing, Nothing, total) if a == Atom::bool(true) => total.under(Binary::Or),
            (Nothing, total, Nothing) if b == Atom::bool(false) => total.under(Binary::And),
            // `t || x` and `t && x`.
            (total @ Combined(..), _, Nothing) if a == Atom::bool(true) => total.under(Binary::Or),
            (total @ Combined(..), Nothing, _) if b == Atom::bool(false) => total.under(Binary::And),
            // A NaN would take the place of the total, and lose it to the next element.
            (Compared(..), _, Nothing) if self.vars.type_of(a).scalar().is_float() => Tangled,
            (Compared(less, greater), total, Nothing) | (Compared(less, greater), Nothing, total) => {
                match (a, b) {
                    chosen if chosen == (less, greater) => total.under(Binary::Min),
                    chosen if chosen == (greater, less) => total.under(Binary::Max),
                    _ => Tangled,
                }
            }
            _ => Tangled,
        }
    }
}

impl Part {
    fn under(self, op: Binary) -> Part {
        match self {
            Part::Combined(k, earlier) if earlier.is_none_or(|earlier| earlier == op) => {
                Part::Combined(k, Some(op))
            }
            _ => Part::Tangled,
        }
    }
}
