//! What remainders say of a loop's accesses. The cells of one colour of a chequerboard never meet those of the other, however their
//! ranges overlap. Ints wrap, so only powers of two are of use as moduli.

use scl_lang::ir::Var;

use super::polynomial::{Polynomial, Symbol};

/// `constant + factors · (i, j)`, up to multiples of 2 to the power of `bits`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Congruence {
    constant: i64,
    factors: [i64; 2],
    bits: u32,
}

impl Congruence {
    /// Whether some symbol of `polynomial` may be anything, and yet its remainder by 2 is known.
    pub fn tells(polynomial: &Polynomial) -> bool {
        let free = polynomial
            .terms()
            .filter(|(factors, _)| factors.iter().any(|own| matches!(own, Symbol::Free(_))));
        free.map(|(_, coefficient)| coefficient.trailing_zeros()).min().is_some_and(|bits| bits > 0)
    }

    pub fn of(polynomial: &Polynomial, value: &dyn Fn(Var) -> Option<i64>) -> Option<Congruence> {
        let mut all = Congruence { constant: 0, factors: [0; 2], bits: i64::BITS };
        for (factors, mut scale) in polynomial.terms() {
            let mut varying = factors.iter().filter(|symbol| !matches!(symbol, Symbol::Given(_)));
            for symbol in factors {
                scale = scale.wrapping_mul(if let Symbol::Given(var) = symbol { value(*var)? } else { 1 });
            }
            match (varying.next(), varying.next()) {
                (None, _) => all.constant = all.constant.wrapping_add(scale),
                (Some(&Symbol::Axis(axis)), None) => {
                    all.factors[axis] = all.factors[axis].wrapping_add(scale)
                }
                _ => all.bits = all.bits.min(scale.trailing_zeros()),
            }
        }
        Some(all)
    }

    /// Whether it may equal `other` on a trip that lies within `distance` before its own.
    pub fn may_meet(&self, other: &Congruence, distance: [[i128; 2]; 2]) -> bool {
        let (mut gap, mut bits) = (self.constant.wrapping_sub(other.constant), self.bits.min(other.bits));
        for ((own, others), [least, most]) in self.factors.into_iter().zip(other.factors).zip(distance) {
            gap = gap.wrapping_add(own.wrapping_mul(least as i64));
            bits = bits.min(own.wrapping_sub(others).trailing_zeros());
            bits = if least == most { bits } else { bits.min(own.trailing_zeros()) };
        }
        gap.trailing_zeros() >= bits
    }
}
