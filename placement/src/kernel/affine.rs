//! The one analysis of indices in kernels: how each value in a loop moves from one trip to the next.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Intrinsic, Loop, Op, Stmt, Var};
use scl_lang::scalar::Binary;

/// The sums within sums that are looked into.
const DEEPEST_SUM: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slope {
    By(i64),
    /// By the same on every trip, but not by a constant.
    Stride,
    Anyhow,
}

/// A value inside an inner loop is compared with that on the same trip of the inner loop.
#[derive(Clone, Default)]
pub struct Affine {
    /// What is not listed is fixed.
    slopes: FxHashMap<Var, Slope>,
    sums: FxHashMap<Var, (Atom, i64, Atom)>,
    /// The columns that the loop changes where they lie.
    changed: FxHashSet<Var>,
    /// Whether a quotient counts as fixed and a remainder as its dividend, as they are on most trips.
    is_rough: bool,
}

/// Multiples of variables. The constant is under `None`.
type Terms = BTreeMap<Option<Var>, i64>;

impl Slope {
    pub const FIXED: Slope = Slope::By(0);

    pub fn is_unit(self) -> bool {
        matches!(self, Slope::By(-1 | 1))
    }

    /// Whether it skips elements, as an index does that goes down a column of a grid.
    pub fn strides(self) -> bool {
        matches!(self, Slope::Stride | Slope::By(..-1 | 2..))
    }
}

impl Affine {
    pub fn along(repeat: &Loop) -> Affine {
        Affine::entering(repeat).through(&repeat.body.stmts)
    }

    /// Where these variables move by these steps, and all else is fixed.
    pub(crate) fn of(steps: &[(Var, i64)]) -> Affine {
        Affine {
            slopes: steps.iter().map(|&(var, step)| (var, Slope::By(step))).collect(),
            ..Affine::default()
        }
    }

    /// It may be wrong where an index wraps, so it serves only to count.
    pub fn roughly_along(repeat: &Loop) -> Affine {
        Affine { is_rough: true, ..Affine::entering(repeat) }.through(&repeat.body.stmts)
    }

    /// Before the first statement of the body.
    pub fn entering(repeat: &Loop) -> Affine {
        let mut affine = Affine::default();
        affine.assume(repeat.counter, Slope::By(1));
        for (&param, &next) in repeat.params.iter().zip(&repeat.body.yields[1..]) {
            let step = repeat.body.stmts.iter().find_map(|stmt| match stmt.op {
                Op::Binary(Binary::Add, a, b) if a == param.into() && next == stmt.results[0].into() => {
                    b.as_int()
                }
                _ => None,
            });
            affine.assume(param, step.map_or(Slope::Anyhow, Slope::By));
        }
        repeat.body.walk(&mut |stmt| affine.changed.extend(stmt.op.stored().map(|(column, ..)| column)));
        affine
    }

    pub fn slope(&self, atom: impl Into<Atom>) -> Slope {
        atom.into().var().and_then(|var| self.slopes.get(&var).copied()).unwrap_or(Slope::FIXED)
    }

    pub fn is_fixed(&self, atom: impl Into<Atom>) -> bool {
        self.slope(atom) == Slope::FIXED
    }

    /// Whether all that `stmt` reads from outside itself is.
    pub fn reads_fixed(&self, stmt: &Stmt) -> bool {
        stmt.free_vars().into_iter().all(|var| self.is_fixed(var) && !self.changed.contains(&var))
    }

    /// Or a difference.
    pub fn is_sum(&self, atom: Atom) -> bool {
        atom.var().is_some_and(|var| self.sums.contains_key(&var))
    }

    /// Each load in `repeat`, by its result, that reads what the trip before has stored, with that value.
    pub fn forwarded(&self, repeat: &Loop) -> Vec<(Var, Atom)> {
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        repeat.body.walk(&mut |stmt| {
            loads.extend(stmt.op.loaded().map(|(column, index)| (stmt.results[0], column, index)));
            stores.extend(stmt.op.stored());
        });
        let source = |(result, column, index): (Var, Var, Atom)| {
            let Slope::By(step @ (..=-1 | 1..)) = self.slope(index) else { return None };
            let feeds =
                |store: &&(Var, Atom, Atom)| store.0 == column && self.distance(index, store.1) == Some(step);
            stores.iter().find(feeds).map(|store| (result, store.2))
        };
        loads.into_iter().filter_map(source).collect()
    }

    pub(super) fn moving(&self) -> impl Iterator<Item = (Var, Slope)> {
        self.slopes.iter().map(|(&var, &slope)| (var, slope)).filter(|&(_, slope)| slope != Slope::FIXED)
    }

    pub(super) fn assume(&mut self, var: Var, slope: Slope) {
        self.slopes.insert(var, slope);
    }

    pub(crate) fn through<'s>(mut self, stmts: impl IntoIterator<Item = &'s Stmt>) -> Affine {
        stmts.into_iter().for_each(|stmt| self.follow(stmt));
        self
    }

    pub(super) fn follow(&mut self, stmt: &Stmt) {
        let coarse = |this: &Self| if this.reads_fixed(stmt) { Slope::FIXED } else { Slope::Anyhow };
        let slope = match &stmt.op {
            &Op::Binary(op, a, b) => self.binary(stmt.results[0], op, a, b),
            Op::Opaque(_) | Op::Intrinsic(Intrinsic::Usually, _) => self.slope(stmt.op.operands()[0]),
            Op::If { condition, then, otherwise } => {
                then.stmts.iter().chain(&otherwise.stmts).for_each(|inner| self.follow(inner));
                for (k, &result) in stmt.results.iter().enumerate() {
                    let sources = [*condition, then.yields[k], otherwise.yields[k]];
                    self.slopes.extend(
                        (!sources.iter().all(|&own| self.is_fixed(own))).then_some((result, Slope::Anyhow)),
                    );
                }
                return;
            }
            Op::Loop(_) | Op::Pass(_) => {
                let slope = coarse(self);
                stmt.op
                    .as_loop()
                    .iter()
                    .flat_map(|inner| &inner.params)
                    .for_each(|&param| self.assume(param, slope));
                stmt.op.blocks()[0].stmts.iter().for_each(|inner| self.follow(inner));
                slope
            }
            op if op.is_arithmetic() || op.loaded().is_some() => coarse(self),
            _ => Slope::Anyhow,
        };
        stmt.results.iter().for_each(|&result| self.assume(result, slope));
    }

    fn binary(&mut self, result: Var, op: Binary, a: Atom, b: Atom) -> Slope {
        use Slope::*;
        let sign = if op == Binary::Sub { -1 } else { 1 };
        if matches!(op, Binary::Add | Binary::Sub) {
            self.sums.insert(result, (a, sign, b));
        }
        let scaled = |step: i64, by: Atom| by.as_int().and_then(|by| by.checked_mul(step)).map_or(Stride, By);
        match (op, self.slope(a), self.slope(b)) {
            (_, By(0), By(0)) => Slope::FIXED,
            (_, Anyhow, _) | (_, _, Anyhow) => Anyhow,
            (Binary::Add | Binary::Sub, By(left), By(right)) => {
                right.checked_mul(sign).and_then(|right| left.checked_add(right)).map_or(Stride, By)
            }
            (Binary::Mul, By(step), By(0)) => scaled(step, b),
            (Binary::Mul, By(0), By(step)) => scaled(step, a),
            (Binary::Add | Binary::Sub, ..) | (Binary::Mul, By(0), _) | (Binary::Mul, _, By(0)) => Stride,
            (Binary::Div, By(_), By(0)) if self.is_rough => Slope::FIXED,
            (Binary::Rem | Binary::Min | Binary::Max, line, By(0)) if self.is_rough => line,
            _ => Anyhow,
        }
    }

    /// `to - from`, if that is a constant.
    pub(crate) fn distance(&self, from: Atom, to: Atom) -> Option<i64> {
        let mut terms = Terms::new();
        self.add_terms(&mut terms, to, 1, DEEPEST_SUM);
        self.add_terms(&mut terms, from, -1, DEEPEST_SUM);
        let constant = terms.remove(&None).unwrap_or(0);
        terms.values().all(|&factor| factor == 0).then_some(constant)
    }

    fn add_terms(&self, terms: &mut Terms, atom: Atom, sign: i64, depth: usize) {
        if let Some(&(a, between, b)) = atom.var().and_then(|var| self.sums.get(&var)).filter(|_| depth > 0) {
            self.add_terms(terms, a, sign, depth - 1);
            return self.add_terms(terms, b, sign * between, depth - 1);
        }
        let factor = terms.entry(atom.var()).or_default();
        *factor = factor.wrapping_add(atom.as_int().unwrap_or(1).wrapping_mul(sign));
    }
}
