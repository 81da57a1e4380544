//! The indices of a function as polynomials, in which the position of a point on a grid is spelled out by its axes.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Var};
use scl_lang::scalar::Binary;

use crate::loops::{Polynomial, Symbol};

#[derive(Default)]
pub struct Indices(FxHashMap<Var, Polynomial>);

impl Indices {
    pub fn of(body: &Block) -> Indices {
        let mut indices = Indices::default();
        body.walk(&mut |stmt| {
            let found = match stmt.op {
                Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), a, b) => {
                    let both = indices.get(a).zip(indices.get(b));
                    let value = both.and_then(|(a, b)| match op {
                        Binary::Add => a.plus(&b),
                        Binary::Sub => a.minus(&b),
                        _ => a.times(&b),
                    });
                    value.map(|value| (stmt.results[0], value))
                }
                Op::Pass(ref pass) if !pass.axes.is_empty() => {
                    indices.position(&pass.axes).map(|at| (pass.index, at))
                }
                _ => None,
            };
            indices.0.extend(found);
        });
        indices
    }

    pub fn get(&self, atom: Atom) -> Option<Polynomial> {
        let Some(var) = atom.var() else { return atom.as_int().map(Polynomial::constant) };
        Some(self.0.get(&var).cloned().unwrap_or_else(|| Polynomial::symbol(Symbol::Given(var))))
    }

    /// Row-major, of the point that `axes` name.
    pub fn position(&self, axes: &[Axis]) -> Option<Polynomial> {
        axes.iter().try_fold(Polynomial::constant(0), |before, axis| {
            before.times(&self.get(axis.extent)?)?.plus(&self.get(axis.index.into())?)
        })
    }
}

/// Those of a grid, or the one of an array.
pub fn axes_of(pass: &Pass) -> Vec<Axis> {
    if pass.axes.is_empty() { vec![Axis { index: pass.index, extent: pass.size }] } else { pass.axes.clone() }
}
