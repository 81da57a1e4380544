//! The interval in which an int is known to lie. Arithmetic that might wrap can give any int.

use super::facts::{Facts, Formula};
use crate::ir::{Atom, Pass};
use crate::scalar::{Binary, Unary};

/// How many definitions are looked through, for what has been learnt of their operands since they were met.
const LOOK_BACK: u32 = 2;

/// Both ends are included. In code that is never reached, `low` may exceed `high`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    pub const ANY: Range = Range { low: i64::MIN as i128, high: i64::MAX as i128 };
    /// Of the length of an array.
    pub const LENGTH: Range = Range { low: 0, high: Pass::MOST_POINTS as i128 };

    pub fn only(value: i64) -> Range {
        Range { low: value.into(), high: value.into() }
    }

    pub fn meet(self, other: Range) -> Range {
        let clamp = |end: i128| end.clamp(Range::ANY.low, Range::ANY.high);
        Range { low: clamp(self.low.max(other.low)), high: clamp(self.high.min(other.high)) }
    }

    /// Nothing if the sum might wrap.
    pub fn plus(self, other: Range) -> Option<Range> {
        Range::around([self.low + other.low, self.high + other.high])
    }

    /// Nothing if the difference might wrap.
    pub fn minus(self, other: Range) -> Option<Range> {
        Range::around([self.low - other.high, self.high - other.low])
    }

    /// The least range that holds `values`, if they are all ints.
    fn around<const N: usize>(values: [i128; N]) -> Option<Range> {
        let range = Range { low: values.into_iter().min()?, high: values.into_iter().max()? };
        (Range::ANY.meet(range) == range).then_some(range)
    }

    /// The range of a function that is monotone in each operand.
    fn corners(self, other: Range, f: impl Fn(i128, i128) -> i128) -> Option<Range> {
        let (a, b) = (self, other);
        Range::around([f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)])
    }

    fn binary(op: Binary, a: Range, b: Range) -> Option<Range> {
        let positive = b.low.min(b.high) > 0;
        match op {
            Binary::Add => a.plus(b),
            Binary::Sub => a.minus(b),
            Binary::Mul => a.corners(b, |x, y| x * y),
            Binary::Min => a.corners(b, i128::min),
            Binary::Max => a.corners(b, i128::max),
            Binary::Div if positive => a.corners(b, |x, y| x / y),
            Binary::Rem if positive => {
                Range::around([a.low.clamp(1 - b.high, 0), a.high.clamp(0, b.high - 1)])
            }
            Binary::Shr if [b.low, b.high].iter().all(|end| (0..64).contains(end)) => {
                a.corners(b, |x, y| x >> y)
            }
            Binary::And => {
                let high = [a, b].into_iter().filter(|side| side.low >= 0).map(|side| side.high).min()?;
                Range::around([0, high])
            }
            _ => None,
        }
    }
}

impl Facts {
    /// The range of an int.
    pub fn range(&self, atom: Atom) -> Range {
        self.range_through(atom, LOOK_BACK)
    }

    fn range_through(&self, atom: Atom, definitions: u32) -> Range {
        let Atom::Var(var) = atom else { return atom.as_int().map_or(Range::ANY, Range::only) };
        let recorded = self.recorded_range(var);
        let Some(definitions) = definitions.checked_sub(1) else { return recorded };
        let of = |operand| self.range_through(operand, definitions);
        let derived = match self.formula(atom) {
            Some(Formula::Binary(op, a, b)) => Range::binary(op, of(a), of(b)),
            Some(Formula::Unary(Unary::Neg, a)) => Range::only(0).minus(of(a)),
            Some(Formula::Unary(Unary::Abs, a)) => Range::around([0, of(a).low.abs(), of(a).high.abs()]),
            Some(Formula::Select(_, a, b)) => Range::around([of(a).low, of(a).high, of(b).low, of(b).high]),
            _ => None,
        };
        derived.map_or(recorded, |derived| derived.meet(recorded))
    }
}
