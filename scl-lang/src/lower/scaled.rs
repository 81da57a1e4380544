//! A float as a mantissa and an exponent, whose products cannot overflow or underflow. The base is a power of two, so
//! they round as plain products do.

use super::Lowerer;
use super::value::{ONE, Value, ZERO};
use crate::ir::Atom;
use crate::scalar::{Binary, Scalar, Unary};
use crate::types::ScalarType;

/// The steps by the base that bring any float within it, and those that take any mantissa out of the range of floats.
const STEPS_IN: usize = 2;
const STEPS_OUT: i64 = 4;

impl Lowerer<'_> {
    pub fn scaled(&mut self, value: Atom) -> [Atom; 2] {
        self.rescaled([value, ZERO], STEPS_IN)
    }

    /// Moves a mantissa towards the range between the base and its inverse, by at most so many steps.
    pub fn rescaled(&mut self, [mantissa, exponent]: [Atom; 2], steps: usize) -> [Atom; 2] {
        if steps == 0 {
            return [mantissa, exponent];
        }
        let ([inverse, base], size) = (self.bases(mantissa), self.unary(Unary::Abs, mantissa));
        let (is_large, is_small) = (self.less(base, size), self.less(size, inverse));
        let step = |this: &mut Self| {
            let (factor, change) =
                (this.select(is_large, inverse, base), this.select(is_large, ONE, Atom::int(-1)));
            let moved = [this.binary(Binary::Mul, mantissa, factor), this.add(exponent, change)];
            pair(this.rescaled(moved, steps - 1))
        };
        let is_outside = self.binary(Binary::Or, is_large, is_small);
        let fields = self.either(is_outside, step, |_| pair([mantissa, exponent])).into_fields();
        [fields[0].scalar(), fields[1].scalar()]
    }

    pub fn unscaled(&mut self, [mantissa, exponent]: [Atom; 2]) -> Atom {
        let ([inverse, base], is_large) = (self.bases(mantissa), self.less(ZERO, exponent));
        let (factor, steps) = (self.select(is_large, base, inverse), self.unary(Unary::Abs, exponent));
        (0..STEPS_OUT).fold(mantissa, |value, step| {
            let (is_due, moved) =
                (self.less(Atom::int(step), steps), self.binary(Binary::Mul, value, factor));
            self.select(is_due, moved, value)
        })
    }

    /// The inverse of the base, and the base, whose square is a normal float too.
    fn bases(&self, like: Atom) -> [Atom; 2] {
        let ty = self.vars.type_of(like).scalar();
        let power = if ty == ScalarType::F32 { 56 } else { 400 };
        [-power, power].map(|power| Atom::Const(Unary::Convert(ty).apply(Scalar::F64(2f64.powi(power)))))
    }
}

fn pair(atoms: [Atom; 2]) -> Value {
    Value::Fields(atoms.map(Value::Scalar).into())
}
