//! The indices of a function as polynomials.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Stmt, Var};
use scl_lang::scalar::Binary;

use crate::loops::{Polynomial, Symbol};

/// The definitions within definitions that an index is followed through.
const DEEPEST: usize = 8;

#[derive(Default)]
pub struct Indices {
    sums: FxHashMap<Var, (Binary, Atom, Atom)>,
    /// By the position of a point on them.
    grids: FxHashMap<Var, Vec<Axis>>,
}

impl Indices {
    /// It spells the position of a point on a grid out by its axes.
    pub fn of(body: &Block) -> Indices {
        let mut indices = Indices::default();
        body.walk(&mut |stmt| match &stmt.op {
            Op::Pass(pass) if !pass.axes.is_empty() => {
                _ = indices.grids.insert(pass.index, pass.axes.clone())
            }
            _ => indices.note(stmt),
        });
        indices
    }

    pub fn note(&mut self, stmt: &Stmt) {
        if let Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), a, b) = stmt.op {
            self.sums.insert(stmt.results[0], (op, a, b));
        }
    }

    pub fn get(&self, atom: Atom) -> Option<Polynomial> {
        self.followed(atom, DEEPEST)
    }

    pub fn product(&self, mut factors: impl Iterator<Item = Atom>) -> Option<Polynomial> {
        factors.try_fold(Polynomial::constant(1), |all, factor| all.times(&self.get(factor)?))
    }

    /// Row-major, of the point that `axes` name.
    pub fn position(&self, axes: &[Axis]) -> Option<Polynomial> {
        axes.iter().try_fold(Polynomial::default(), |before, axis| {
            before.times(&self.get(axis.extent)?)?.plus(&Polynomial::symbol(Symbol::Given(axis.index)))
        })
    }

    fn followed(&self, atom: Atom, depth: usize) -> Option<Polynomial> {
        let Some(var) = atom.var() else { return atom.as_int().map(Polynomial::constant) };
        if let Some(axes) = self.grids.get(&var).filter(|_| depth > 0) {
            return self.position(axes);
        }
        let Some(&(op, a, b)) = self.sums.get(&var).filter(|_| depth > 0) else {
            return Some(Polynomial::symbol(Symbol::Given(var)));
        };
        let (a, b) = (self.followed(a, depth - 1)?, self.followed(b, depth - 1)?);
        match op {
            Binary::Add => a.plus(&b),
            Binary::Sub => a.minus(&b),
            _ => a.times(&b),
        }
    }
}

/// Those of a grid, or the one of an array.
pub fn axes_of(pass: &Pass) -> Vec<Axis> {
    if pass.axes.is_empty() { vec![Axis { index: pass.index, extent: pass.size }] } else { pass.axes.clone() }
}
