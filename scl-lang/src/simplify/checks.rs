//! Checks: those that are known to hold go, and those that a whole pass can share move in front of it.

use super::facts::Formula;
use super::rewrite::{Computed, Rewriter};
use crate::fault::FaultKind;
use crate::ir::{Atom, Op, Pass, Stmt};
use crate::scalar::Binary;

const ZERO: Atom = Atom::int(0);

/// The longest sum that is searched for a pass's index.
const MOST_TERMS: usize = 4;

/// The values that a variable takes in a pass: `count` neighbours, from what `terms` do to `base`.
struct Sweep {
    count: Atom,
    base: Atom,
    terms: Vec<(Binary, Atom)>,
}

impl Rewriter<'_> {
    /// Emits the check unless it is known to hold, and learns from it.
    pub fn check(&mut self, op: Op) {
        match op {
            Op::Check { holds, .. } if holds.as_bool() != Some(true) => self.facts.assume(holds, true),
            Op::Bounds { index, length } if !self.facts.is_index(index, length) => {
                let key = Computed::Bounds(index, length);
                if self.recall(&key).is_some() {
                    return;
                }
                self.remember(key, index);
                self.facts.assume_index(index, length);
            }
            Op::SameSize(a, b) if a != b => {
                // The one that is known further out stands for both, so that more becomes invariant.
                let order = |atom: Atom| (self.level(atom), atom.var());
                let (kept, replaced) = if order(a) < order(b) { (a, b) } else { (b, a) };
                replaced.var().into_iter().for_each(|var| self.facts.assume_equal(var, kept));
            }
            _ => return,
        }
        self.push(Vec::new(), op);
    }

    /// Replaces the checks that every point makes by one each, for all points at once. The pass's body has been
    /// rewritten, and the pass is about to be emitted.
    pub fn hoist_checks(&mut self, pass: &mut Pass) {
        // A check that waited for the count would keep the pass from fusing with the one that appends.
        if self.append_counts.contains(&pass.size) {
            return;
        }
        let site = self.site;
        let mut after_effect = false;
        for stmt in std::mem::take(&mut pass.body.stmts) {
            self.site = stmt.site;
            if after_effect || !self.hoist_check(&stmt.op, pass) {
                after_effect |= stmt.any(&mut |stmt: &Stmt| stmt.op.is_effect());
                pass.body.stmts.push(stmt);
            }
        }
        self.site = site;
    }

    fn hoist_check(&mut self, op: &Op, pass: &Pass) -> bool {
        let (holds, fault, values) = match op {
            Op::Check { holds, fault, values } if self.is_visible(*holds) => {
                // If it fails anywhere, it fails at the first point.
                let sweeps = values.iter().map(|&value| self.sweep(value, pass, MOST_TERMS));
                let Some(sweeps) = sweeps.collect::<Option<Vec<_>>>() else { return false };
                (*holds, fault.clone(), sweeps.iter().map(|sweep| self.first_of(sweep)).collect())
            }
            &Op::Bounds { index, length } if self.is_visible(length) => {
                let Some(sweep) = self.sweep(index, pass, MOST_TERMS) else { return false };
                let (holds, first_failing) = self.test_sweep(sweep, length);
                (holds, FaultKind::Index, vec![first_failing, length])
            }
            &Op::SameSize(a, b) if self.is_visible(a) && self.is_visible(b) => {
                (self.binary(Binary::Eq, a, b), FaultKind::UnequalSizes, vec![a, b])
            }
            _ => return false,
        };
        let empty = self.binary(Binary::Le, pass.size, ZERO);
        let holds = self.binary(Binary::Or, empty, holds);
        self.check(Op::Check { holds, fault, values });
        true
    }

    fn sweep(&self, index: Atom, pass: &Pass, most_terms: usize) -> Option<Sweep> {
        let mut counts =
            pass.axes.iter().map(|axis| (axis.index, axis.extent)).chain([(pass.index, pass.size)]);
        if let Some((_, count)) = counts.find(|&(own, _)| index == own.into()) {
            return Some(Sweep { count, base: ZERO, terms: Vec::new() });
        }
        if self.is_visible(index) {
            return Some(Sweep { count: Atom::int(1), base: index, terms: Vec::new() });
        }
        let (op, varying, uniform) = match self.facts.formula(index)? {
            Formula::Binary(op @ (Binary::Add | Binary::Sub), a, b) if self.is_visible(b) => (op, a, b),
            Formula::Binary(Binary::Add, a, b) if self.is_visible(a) => (Binary::Add, b, a),
            _ => return None,
        };
        let mut sweep = self.sweep(varying, pass, most_terms.checked_sub(1)?)?;
        sweep.terms.push((op, uniform));
        Some(sweep)
    }

    fn first_of(&mut self, sweep: &Sweep) -> Atom {
        sweep.terms.iter().fold(sweep.base, |sum, &(op, term)| self.binary(op, sum, term))
    }

    /// Whether every index lies within `length`, and otherwise the first that does not.
    fn test_sweep(&mut self, sweep: Sweep, length: Atom) -> (Atom, Atom) {
        let first = self.first_of(&sweep);
        let latest_first = self.binary(Binary::Sub, length, sweep.count);
        let starts_within = self.binary(Binary::Le, ZERO, first);
        let ends_within = self.binary(Binary::Le, first, latest_first);
        let past_end = self.binary(Binary::Max, first, length);
        let failing = self.arithmetic(Op::Select(starts_within, past_end, first), None);
        (self.binary(Binary::And, starts_within, ends_within), failing)
    }
}
