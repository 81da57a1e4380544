//! What is known of the sizes of a function at one of its statements, from the checks and the loops that lead there.

use rustc_hash::FxHashMap;
use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Block, Op, Stmt, Var};
use scl_lang::scalar::Binary;

use super::indices::Indices;
use crate::coder::ZERO;
use crate::loops::{Polynomial, Symbol};

/// The latest so many are searched.
const NEAREST: usize = 128;

#[derive(Default)]
pub struct Facts {
    pub indices: Indices,
    /// Each `min`, `max`, comparison and conjunction, with its two sides.
    pub sided: FxHashMap<Var, (Binary, [Atom; 2])>,
    /// None of these is negative.
    pub holding: Vec<Polynomial>,
}

impl Facts {
    pub fn of(body: &Block) -> Facts {
        let mut facts = Facts { indices: Indices::of(body), ..Facts::default() };
        body.walk(&mut |stmt| facts.note(stmt));
        facts
    }

    pub fn note(&mut self, stmt: &Stmt) {
        self.indices.note(stmt);
        if let Op::Binary(op @ (Binary::Min | Binary::Max | Binary::Lt | Binary::Le | Binary::And), a, b) =
            stmt.op
        {
            self.sided.insert(stmt.results[0], (op, [a, b]));
        }
    }

    pub fn assume_passed(&mut self, op: &Op) {
        let steps = match op {
            &Op::Bounds { index, length } => vec![(ZERO, 0, index), (index, 1, length)],
            Op::Check { fault: FaultKind::View, values, .. } => match values[..] {
                [start, end, extent] => vec![(ZERO, 0, start), (start, 0, end), (end, 0, extent)],
                _ => return,
            },
            _ => return,
        };
        steps.into_iter().for_each(|(low, gap, high)| _ = self.assume_gap(low, gap, high));
    }

    pub fn assume(&mut self, condition: Atom) {
        match condition.var().and_then(|var| self.sided.get(&var)).copied() {
            Some((Binary::And, sides)) => sides.into_iter().for_each(|side| self.assume(side)),
            Some((op @ (Binary::Lt | Binary::Le), [a, b])) => {
                _ = self.assume_gap(a, (op == Binary::Lt).into(), b)
            }
            _ => {}
        }
    }

    fn assume_gap(&mut self, low: Atom, gap: i64, high: Atom) -> Option<()> {
        let room = self.indices.get(high)?.minus(&self.indices.get(low)?)?;
        self.holding.push(room.minus(&Polynomial::constant(gap))?);
        Some(())
    }

    /// A loop of `count` trips makes one.
    pub fn assume_trips(&mut self, count: Atom) {
        let Some(more) = self.indices.get(count).and_then(|own| own.minus(&Polynomial::constant(1))) else {
            return;
        };
        let fails = |side: &Polynomial| side.as_constant().is_some_and(|value| value < 0);
        match self.sides(&more) {
            Some((Binary::Min, sides)) => self.holding.extend(sides),
            Some((_, [own, other] | [other, own])) if fails(&other) => self.holding.push(own),
            _ => self.holding.push(more),
        }
    }

    pub fn least(&self, size: &Polynomial) -> Option<i64> {
        let latest = self.holding.iter().rev().take(NEAREST);
        size.as_constant().or(latest.filter_map(|spare| size.minus(spare)?.as_constant()).max())
    }

    /// Whether a loop of `count` trips makes no more than `room`, if it makes any.
    pub fn fits(&self, count: &Polynomial, room: &Polynomial) -> bool {
        let is_at_most =
            |bound: &Polynomial| bound.minus(count).and_then(|spare| spare.as_constant()) >= Some(0);
        is_at_most(room)
            || is_at_most(&Polynomial::default())
            || self.sides(count).is_some_and(|(op, sides)| {
                let fit = sides.map(|side| self.fits(&side, room));
                if op == Binary::Min { fit.contains(&true) } else { fit == [true; 2] }
            })
    }

    /// If `sum` is the lesser or the greater of two others.
    fn sides(&self, sum: &Polynomial) -> Option<(Binary, [Polynomial; 2])> {
        let symbol @ Symbol::Given(var) = sum.symbols().next()? else { return None };
        let (&(op, sides), (factor, rest)) = (self.sided.get(&var)?, sum.split(symbol));
        let [a, b] = sides.map(|side| self.indices.get(side)?.plus(&rest));
        (factor.as_constant()? == 1 && matches!(op, Binary::Min | Binary::Max)).then_some((op, [a?, b?]))
    }
}
