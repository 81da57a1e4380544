//! What is known of unknown ints: which of them differ by a constant. So a loop from `c - 1` to `c + 2` has three trips, and
//! the two ends of an unknown row are those of some row.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Op, Var};
use scl_lang::scalar::{Binary, Scalar, random};

#[derive(Default)]
pub struct Unknowns {
    /// Each is another unknown plus a constant.
    sums: FxHashMap<Var, (Var, i64)>,
    /// Where in a column each is taken to point, from 0 to 1.
    draws: FxHashMap<Var, f64>,
    drawn: i64,
}

impl Unknowns {
    /// The value of `result`, if it is known although an operand of `op` is not. No sum is taken to wrap around.
    pub fn relate(&mut self, result: Var, op: &Op, known: impl Fn(Atom) -> Option<Scalar>) -> Option<Scalar> {
        self.forget(result);
        let &Op::Binary(op, a, b) = op else { return None };
        let sum = match (op, known(a), known(b)) {
            (Binary::Add, None, Some(Scalar::Int(more))) => self.plus(a, more),
            (Binary::Add, Some(Scalar::Int(more)), None) => self.plus(b, more),
            (_, None, None) => {
                let ((base, first), (other, second)) = (self.plus(a, 0)?, self.plus(b, 0)?);
                let offsets =
                    (base == other && first != second).then_some([first, second].map(Scalar::Int))?;
                match op {
                    Binary::Min | Binary::Max => Some((base, op.apply(offsets[0], offsets[1]).to_int())),
                    Binary::Sub | Binary::Lt | Binary::Le | Binary::Eq | Binary::Ne => {
                        return Some(op.apply(offsets[0], offsets[1]));
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        self.sums.extend(sum.map(|sum| (result, sum)));
        None
    }

    /// `var` has a new unknown value.
    pub fn forget(&mut self, var: Var) {
        self.sums.remove(&var);
        self.draws.remove(&var);
    }

    /// A position in a column of `length` that stands for `index`. Indices that differ by one get neighbours.
    pub fn position(&mut self, index: Atom, length: usize) -> Option<usize> {
        let (base, offset) = self.plus(index, 0)?;
        self.drawn += 1;
        let draw = *self.draws.entry(base).or_insert(random(0, self.drawn));
        ((draw * length.saturating_sub(1) as f64) as usize).checked_add_signed(offset as isize)
    }

    fn plus(&self, atom: Atom, more: i64) -> Option<(Var, i64)> {
        let var = atom.var()?;
        let (base, offset) = self.sums.get(&var).copied().unwrap_or((var, 0));
        Some((base, offset.checked_add(more)?))
    }
}
