//! Splits a run of points into its edges and an *interior* that has no edge tests, and so can be vectorised.
//!
//! Along a run, most indices are lines: they change by a fixed slope from point to point. A comparison, an index
//! check, a wrap or a clamp of a line keeps its outcome over one stretch of the run. The body's arithmetic is worked
//! out once, at the middle of the run, and the interior is where all those stretches overlap.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Pass, Stmt, Var, Vars};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

/// A run shorter than this is all edge.
pub const SHORTEST_RUN: i64 = 16;
/// A comparison with a constant up to this marks the near edge, and a wrap around one is no edge at all.
const NEAR: i64 = 8;
const SHORT_PERIOD: i64 = 64;

/// What holds throughout the interior of a pass.
#[derive(Default)]
pub struct Interior<'a> {
    /// The arithmetic that is worked out at the middle.
    pub probes: Vec<&'a Stmt>,
    pub limits: Vec<Limit>,
    /// The conditions with one outcome.
    settled: FxHashMap<Var, bool>,
    /// The wraps and clamps that are plain lines, with their slopes.
    pub lines: Vec<(Var, i64)>,
    /// The checks that pass.
    passed: Vec<&'a Stmt>,
}

/// The interior ends where `line` stops being in this relation to `other`, which is the same all along the run.
pub struct Limit {
    pub line: Atom,
    pub slope: i64,
    pub relation: &'static str,
    pub other: Atom,
}

struct Analysis<'a, 'v> {
    vars: &'v Vars,
    found: Interior<'a>,
    /// All that the pass defines.
    inner: FxHashSet<Var>,
    /// Of those that depend on the point.
    slopes: FxHashMap<Var, i64>,
    /// Those that are the same at every point of the pass.
    uniform: FxHashSet<Var>,
    /// The outcome that a condition's use suggests for the interior.
    likely: FxHashMap<Var, bool>,
}

impl<'a> Interior<'a> {
    /// `None` if the interior would be no simpler than the rest.
    pub fn of(pass: &'a Pass, vars: &Vars) -> Option<Interior<'a>> {
        let (found, mut inner, mut slopes, uniform, mut likely): (
            _,
            FxHashSet<_>,
            FxHashMap<_, _>,
            _,
            FxHashMap<_, _>,
        ) = Default::default();
        slopes.extend(pass.axes.iter().map(|axis| (axis.index, 0)));
        slopes.extend(
            pass.axes.last().map(|axis| axis.index).into_iter().chain([pass.index]).map(|var| (var, 1)),
        );
        inner.extend(slopes.keys());
        pass.body.walk(&mut |stmt| {
            inner.extend(&stmt.results);
            let (conditions, outcome) = match stmt.op {
                Op::Binary(op @ (Binary::And | Binary::Or), a, b) => (vec![a, b], op == Binary::And),
                Op::Check { holds, .. } => (vec![holds], true),
                _ => return,
            };
            likely.extend(conditions.into_iter().filter_map(Atom::var).map(|var| (var, outcome)));
        });
        let mut analysis = Analysis { vars, found, inner, slopes, uniform, likely };
        analysis.block(&pass.body);
        Some(analysis.found).filter(|found| found.limits.iter().any(|limit| limit.slope != 0))
    }

    pub fn outcome(&self, condition: Atom) -> Option<bool> {
        condition.as_bool().or_else(|| self.settled.get(&condition.var()?).copied())
    }

    pub fn passes(&self, check: &Stmt) -> bool {
        self.passed.iter().any(|other| std::ptr::eq(*other, check))
    }
}

impl<'a> Analysis<'a, '_> {
    fn is_uniform(&self, atom: Atom) -> bool {
        atom.var().is_none_or(|var| !self.inner.contains(&var) || self.uniform.contains(&var))
    }

    fn slope(&self, atom: Atom) -> Option<i64> {
        if self.is_uniform(atom) { Some(0) } else { self.slopes.get(&atom.var()?).copied() }
    }

    fn block(&mut self, block: &'a Block) {
        for stmt in &block.stmts {
            match &stmt.op {
                Op::If { condition, then, otherwise } => {
                    let outcome = self.found.outcome(*condition);
                    let arms = [(then, true), (otherwise, false)].into_iter();
                    arms.filter(|&(_, taken)| outcome != Some(!taken)).for_each(|(arm, _)| self.block(arm));
                }
                Op::Check { holds, .. } if self.found.outcome(*holds) == Some(true) => {
                    self.found.passed.push(stmt)
                }
                &Op::Bounds { index, length }
                    if self.slope(length) == Some(0) && self.slope(index).is_some() =>
                {
                    self.limit(index, "AT_LEAST", Atom::int(0));
                    self.limit(index, "BELOW", length);
                    self.found.passed.push(stmt);
                }
                op if op.is_arithmetic() => self.arithmetic(stmt),
                _ => {}
            }
        }
    }

    fn arithmetic(&mut self, stmt: &'a Stmt) {
        let (result, operands) = (stmt.results[0], stmt.op.operands());
        if let Some(outcome) = self.settle(result, &stmt.op) {
            self.found.settled.insert(result, outcome);
        }
        let slopes: Option<Vec<i64>> = operands.iter().map(|&atom| self.slope(atom)).collect();
        if operands.iter().all(|&atom| self.is_uniform(atom)) {
            self.uniform.insert(result);
        } else if let Some(slope) = slopes.and_then(|slopes| self.line(result, &stmt.op, &slopes)) {
            self.slopes.insert(result, slope);
        } else {
            return;
        }
        self.found.probes.push(stmt);
    }

    /// The slope of `result`, given those of the operands.
    fn line(&mut self, result: Var, op: &Op, slopes: &[i64]) -> Option<i64> {
        let (&Op::Binary(op, a, b), &[left, right]) = (op, slopes) else {
            return slopes.iter().all(|&slope| slope == 0).then_some(0);
        };
        match op {
            _ if (left, right) == (0, 0) => return Some(0),
            Binary::Add => return left.checked_add(right),
            Binary::Sub => return left.checked_sub(right),
            Binary::Mul => {
                return b.as_int().map_or_else(|| a.as_int()?.checked_mul(right), |b| b.checked_mul(left));
            }
            Binary::Rem if right == 0 && b.as_int().is_none_or(|period| period > SHORT_PERIOD) => {
                self.slopes.insert(result, left);
                self.limit(a, "AT_LEAST", Atom::int(0));
                self.limit(result.into(), "AT_LEAST", Atom::int(0));
                self.limit(result.into(), "BELOW", b);
            }
            Binary::Min | Binary::Max if left == 0 || right == 0 => {
                let (line, other) = if right == 0 { (a, b) } else { (b, a) };
                self.limit(line, if op == Binary::Min { "AT_MOST" } else { "AT_LEAST" }, other);
            }
            _ => return None,
        }
        self.found.lines.push((result, left + right));
        Some(left + right)
    }

    /// The outcome in the interior, if `op` is a condition that can be given one.
    fn settle(&mut self, result: Var, op: &Op) -> Option<bool> {
        let (op, a, b) = match *op {
            Op::Unary(Unary::Not, a) => return self.found.outcome(a).map(|outcome| !outcome),
            Op::Binary(op, a, b) => (op, a, b),
            _ => return None,
        };
        if let Binary::And | Binary::Or = op {
            let (decisive, sides) = (op == Binary::Or, [a, b].map(|side| self.found.outcome(side)));
            return if sides.contains(&Some(decisive)) { Some(decisive) } else { sides[0].and(sides[1]) };
        }
        let (left, right) = (self.slope(a)?, self.slope(b)?);
        let is_int = self.vars.type_of(a).scalar() == ScalarType::Int;
        if !is_int || left != 0 && right != 0 || self.is_uniform(a) && self.is_uniform(b) {
            return None;
        }
        let near_edge = b.as_int().is_some_and(|threshold| threshold <= NEAR);
        let alone = (left != 0 || right != 0).then_some(!near_edge);
        let outcome = match op {
            Binary::Eq | Binary::Ne => op == Binary::Ne,
            Binary::Lt | Binary::Le => self.likely.get(&result).copied().or(alone)?,
            _ => return None,
        };
        let relations = match (op, outcome) {
            (Binary::Lt, true) => ["BELOW", "ABOVE"],
            (Binary::Lt, false) => ["AT_LEAST", "AT_MOST"],
            (Binary::Le, true) => ["AT_MOST", "AT_LEAST"],
            (Binary::Le, false) => ["ABOVE", "BELOW"],
            _ => ["APART_FROM"; 2],
        };
        if right == 0 {
            self.limit(a, relations[0], b)
        } else {
            self.limit(b, relations[1], a)
        }
        Some(outcome)
    }

    fn limit(&mut self, line: Atom, relation: &'static str, other: Atom) {
        let slope = self.slope(line).expect("bug in spp: a limit on what is no line");
        self.found.limits.push(Limit { line, slope, relation, other });
    }
}
