//! What is known about variables at one place in the program: definitions, equalities and orderings.
//!
//! What a check or a condition proves holds to the end of its block, and is then rolled back.

use rustc_hash::FxHashMap;

use super::ranges::Range;
use crate::ir::{Atom, Op, Var};
use crate::scalar::{Binary, Unary};

/// How many orderings one proof may chain.
const PROOF_DEPTH: u32 = 3;
/// How many of a variable's latest upper bounds a proof tries.
const PROOF_WIDTH: usize = 4;

/// An arithmetic operation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Formula {
    Unary(Unary, Atom),
    Binary(Binary, Atom, Atom),
    /// A comparison of ints, which unlike floats are totally ordered.
    Compare(Binary, Atom, Atom),
    Select(Atom, Atom, Atom),
}

#[derive(Default)]
pub struct Facts {
    equals: FxHashMap<Var, Atom>,
    formulas: FxHashMap<Var, Formula>,
    ranges: FxHashMap<Var, Range>,
    /// `(bound, slack)` says that the variable is at most `bound + slack`, without wrapping.
    uppers: FxHashMap<Var, Vec<(Var, i128)>>,
    journal: Vec<Undo>,
}

enum Undo {
    Equal(Var),
    Range(Var, Range),
    Upper(Var),
}

impl Formula {
    pub fn op(self) -> Op {
        match self {
            Formula::Unary(op, a) => Op::Unary(op, a),
            Formula::Binary(op, a, b) | Formula::Compare(op, a, b) => Op::Binary(op, a, b),
            Formula::Select(condition, a, b) => Op::Select(condition, a, b),
        }
    }
}

impl Facts {
    pub fn new(equals: FxHashMap<Var, Atom>) -> Facts {
        Facts { equals, ..Facts::default() }
    }

    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    pub fn roll_back(&mut self, mark: usize) {
        for undo in self.journal.drain(mark..).rev() {
            match undo {
                Undo::Equal(var) => drop(self.equals.remove(&var)),
                Undo::Range(var, old) => drop(self.ranges.insert(var, old)),
                Undo::Upper(var) => drop(self.uppers.get_mut(&var).and_then(Vec::pop)),
            }
        }
    }

    /// The one atom that stands for all that are known to equal this one.
    pub fn resolve(&self, mut atom: Atom) -> Atom {
        while let Some(&equal) = atom.var().and_then(|var| self.equals.get(&var)) {
            atom = equal;
        }
        atom
    }

    /// Makes `value` stand for `var` wherever that is in scope.
    pub fn replace(&mut self, var: Var, value: Atom) {
        self.equals.insert(var, value);
    }

    pub fn define(&mut self, var: Var, formula: Formula) {
        self.formulas.insert(var, formula);
    }

    pub fn formula(&self, atom: Atom) -> Option<Formula> {
        let current = |atom| self.resolve(atom);
        Some(match *self.formulas.get(&atom.var()?)? {
            Formula::Unary(op, a) => Formula::Unary(op, current(a)),
            Formula::Binary(op, a, b) => Formula::Binary(op, current(a), current(b)),
            Formula::Compare(op, a, b) => Formula::Compare(op, current(a), current(b)),
            Formula::Select(condition, a, b) => Formula::Select(current(condition), current(a), current(b)),
        })
    }

    /// The operands, if `atom` is the result of `op`.
    pub fn operands(&self, op: Binary, atom: Atom) -> Option<(Atom, Atom)> {
        match self.formula(atom)? {
            Formula::Binary(found, a, b) if found == op => Some((a, b)),
            _ => None,
        }
    }

    /// `atom` as a base plus a constant, in wrapping arithmetic.
    pub fn split_constant(&self, atom: Atom) -> (Atom, i64) {
        let sum = self.operands(Binary::Add, atom).and_then(|(base, offset)| Some((base, offset.as_int()?)));
        sum.unwrap_or((atom, 0))
    }

    pub fn recorded_range(&self, var: Var) -> Range {
        self.ranges.get(&var).copied().unwrap_or(Range::ANY)
    }

    pub fn narrow(&mut self, atom: Atom, range: Range) {
        let Some(var) = atom.var() else { return };
        let old = self.recorded_range(var);
        if old.meet(range) != old {
            self.ranges.insert(var, old.meet(range));
            self.journal.push(Undo::Range(var, old));
        }
    }

    /// Makes `kept` stand for the int `var`, to the end of the block.
    pub fn assume_equal(&mut self, var: Var, kept: Atom) {
        self.narrow(kept, self.range(var.into()));
        for (bound, slack) in self.latest_uppers(var.into()).to_vec() {
            self.assume_at_most(kept, bound.into(), slack);
        }
        self.equate(var, kept);
    }

    pub fn assume(&mut self, condition: Atom, truth: bool) {
        let Some(var) = self.resolve(condition).var() else { return };
        let formula = self.formula(var.into());
        self.equate(var, Atom::bool(truth));
        match (formula, truth) {
            (Some(Formula::Unary(Unary::Not, a)), _) => self.assume(a, !truth),
            (Some(Formula::Binary(Binary::And, a, b)), true)
            | (Some(Formula::Binary(Binary::Or, a, b)), false) => {
                self.assume(a, truth);
                self.assume(b, truth);
            }
            (Some(Formula::Compare(op, a, b)), _) => self.assume_comparison(op, a, b, truth),
            _ => {}
        }
    }

    /// Records that `0 <= index < length`.
    pub fn assume_index(&mut self, index: Atom, length: Atom) {
        self.assume_at_most(Atom::int(0), index, 0);
        self.assume_at_most(index, length, -1);
    }

    /// Records that `a <= b + slack`.
    pub fn assume_at_most(&mut self, a: Atom, b: Atom, slack: i128) {
        let (a, b, slack) = self.without_constants(a, b, slack);
        self.narrow(a, Range { high: self.range(b).high + slack, ..Range::ANY });
        self.narrow(b, Range { low: self.range(a).low - slack, ..Range::ANY });
        if let (Some(var), Some(bound)) = (a.var(), b.var()) {
            self.uppers.entry(var).or_default().push((bound, slack));
            self.journal.push(Undo::Upper(var));
        }
        // The trip count of a `for` is a maximum, and inside the loop it is known which side won.
        if let Some((end, start)) = self.operands(Binary::Max, b)
            && self.at_most(start, a, -slack - 1)
        {
            self.assume_at_most(a, end, slack);
        }
    }

    /// Whether `a <= b + slack` can be proved.
    pub fn at_most(&self, a: Atom, b: Atom, slack: i128) -> bool {
        self.prove(a, b, slack, PROOF_DEPTH)
    }

    pub fn is_index(&self, index: Atom, length: Atom) -> bool {
        self.at_most(Atom::int(0), index, 0) && self.at_most(index, length, -1)
    }

    fn equate(&mut self, var: Var, value: Atom) {
        self.equals.insert(var, value);
        self.journal.push(Undo::Equal(var));
    }

    fn assume_comparison(&mut self, op: Binary, a: Atom, b: Atom, truth: bool) {
        match (op, truth) {
            (Binary::Lt, true) => self.assume_at_most(a, b, -1),
            (Binary::Le, true) => self.assume_at_most(a, b, 0),
            (Binary::Lt, false) => self.assume_at_most(b, a, 0),
            (Binary::Le, false) => self.assume_at_most(b, a, -1),
            (Binary::Eq, true) | (Binary::Ne, false) => {
                self.assume_at_most(a, b, 0);
                self.assume_at_most(b, a, 0);
            }
            _ if self.at_most(a, b, 0) => self.assume_at_most(a, b, -1),
            _ if self.at_most(b, a, 0) => self.assume_at_most(b, a, -1),
            _ => {}
        }
    }

    fn latest_uppers(&self, atom: Atom) -> &[(Var, i128)] {
        let all = atom.var().and_then(|var| self.uppers.get(&var)).map_or(&[][..], Vec::as_slice);
        &all[all.len().saturating_sub(PROOF_WIDTH)..]
    }

    /// What `x + y` stays below, if neither is negative and one is below `end` less the other, as in a `for`
    /// over `start..end`. The sum then cannot wrap.
    fn end_of(&self, x: Atom, y: Atom) -> Option<Atom> {
        let end = |start: Atom, counter: Atom| {
            self.latest_uppers(counter).iter().find_map(|&(count, slack)| {
                let (end, from) = self.operands(Binary::Sub, count.into())?;
                let exact = self.range(end).minus(self.range(from)).is_some();
                (from == start && slack < 0 && exact).then_some(end)
            })
        };
        end(x, y).or_else(|| end(y, x)).filter(|_| self.range(x).low >= 0 && self.range(y).low >= 0)
    }

    /// Restates `a <= b + slack` with the constants moved into `slack`, where adding them cannot wrap.
    fn without_constants(&self, a: Atom, b: Atom, slack: i128) -> (Atom, Atom, i128) {
        let [(a, a_offset), (b, b_offset)] = [a, b].map(|atom| {
            let atom = self.resolve(atom);
            let (base, offset) = self.split_constant(atom);
            let exact = offset != 0 && self.range(base).plus(Range::only(offset)).is_some();
            if exact { (base, i128::from(offset)) } else { (atom, 0) }
        });
        (a, b, slack + b_offset - a_offset)
    }

    fn prove(&self, a: Atom, b: Atom, slack: i128, depth: u32) -> bool {
        let (a, b, slack) = self.without_constants(a, b, slack);
        if a == b {
            return slack >= 0;
        }
        if self.range(a).high <= self.range(b).low + slack {
            return true;
        }
        let Some(depth) = depth.checked_sub(1) else { return false };
        let below = |x, extra: i128| self.prove(x, b, slack - extra, depth);
        let above = |x| self.prove(a, x, slack, depth);
        let at_least = |x, low| self.range(x).low >= low;
        let by_left = || match self.formula(a) {
            Some(Formula::Binary(Binary::Min, x, y)) => below(x, 0) || below(y, 0),
            Some(Formula::Binary(Binary::Max, x, y) | Formula::Select(_, x, y)) => below(x, 0) && below(y, 0),
            Some(Formula::Binary(Binary::Add, x, y)) => self.end_of(x, y).is_some_and(|end| below(end, -1)),
            Some(Formula::Binary(Binary::Rem, _, y)) => at_least(y, 1) && below(y, -1),
            Some(Formula::Binary(Binary::Div, x, y)) => at_least(x, 0) && at_least(y, 1) && below(x, 0),
            Some(Formula::Binary(Binary::Sub, x, y)) => {
                self.range(x).minus(self.range(y)).is_some() && below(x, -self.range(y).low)
            }
            _ => false,
        };
        let by_right = || match self.formula(b) {
            Some(Formula::Binary(Binary::Add, x, y)) => self.end_of(x, y).is_some() && (above(x) || above(y)),
            Some(Formula::Binary(Binary::Max, x, y)) => above(x) || above(y),
            Some(Formula::Binary(Binary::Min, x, y) | Formula::Select(_, x, y)) => above(x) && above(y),
            Some(Formula::Binary(Binary::Sub, x, y)) => {
                let exact = self.range(x).minus(self.range(y)).is_some();
                exact && self.prove(y, x, slack - self.range(a).high, depth)
            }
            _ => false,
        };
        self.latest_uppers(a).iter().any(|&(bound, extra)| below(bound.into(), extra))
            || by_left()
            || by_right()
    }
}
