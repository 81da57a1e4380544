//! Turns what the interpreter meets in a kernel into counts of operations.

use std::mem;

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};
use spp_placement::kernel::vector_function;

use super::branches::Outcomes;
use super::insight::{Insight, Looping};
use super::interpreter::Interpreter;
use crate::operations::Class;

/// The simple operations of a division by a constant, which the compiler turns into a multiplication and shifts.
const CONSTANT_DIVISION: f64 = 4.0;
/// The same for a power of two.
const SHIFTING: f64 = 2.0;
/// The operations that a processor looks ahead past the end of a `while`, which it seldom foresees.
const LOOKAHEAD: f64 = 20.0;
/// The length of the chain of a counted loop, in multiplications, at which the loops after it hide half of that.
const HALF_HIDDEN: f64 = 90.0;
/// The operations that can be waiting for their operands at one time.
const WAITING: f64 = 120.0;
/// The simple operations of a `random` that is not vectorised.
const RANDOM: f64 = 10.0;
/// The calls on scalars that take as long as one on a vector.
const VECTOR_CALL: f64 = 1.6;
/// The simple operations that it takes to get a lane out of a vector or into one, and to use it.
const PER_LANE: f64 = 2.0;

impl Interpreter<'_, '_> {
    pub fn count(&mut self, class: Class, operations: f64) {
        self.counts[class] += self.weight * operations;
    }

    /// Counts operations of the class of the loop in hand.
    pub fn count_simple(&mut self, operations: f64) {
        self.count(self.pace.class, operations * self.pace.share);
    }

    /// Counts a load or a store, which in a vector loop may have a class of its own.
    pub fn count_access(&mut self, stmt: &Stmt) {
        let is_neighbour =
            |insight: &Insight| stmt.results.iter().any(|result| insight.neighbours.contains(result));
        match self.insight().filter(|_| self.pace.class.is_in_lanes()) {
            Some(insight) if insight.is_per_lane(&stmt.op) => self.count(Class::Scalar, PER_LANE),
            Some(insight) if self.pace.class.is_wide() && is_neighbour(insight) => {
                self.count(Class::Neighbour, self.pace.share)
            }
            _ => self.count_simple(1.0),
        }
    }

    /// Counts the test of a branch, and notes its outcome if that may be hard to foresee.
    pub fn count_branch(&mut self, condition: Atom, outcome: Option<bool>) {
        self.count(self.pace.class, 1.0 / self.pace.width);
        let is_erratic = |var: &Var| self.insight().is_some_and(|insight| insight.erratic.contains(var));
        if let Some(condition) =
            condition.var().filter(|var| !self.pace.class.is_in_lanes() && is_erratic(var))
        {
            self.outcome(condition, outcome.map(usize::from));
        }
    }

    /// Counts the branches that were not foreseen, once all points are done.
    pub fn count_misses(&mut self) {
        self.count(Class::Branch, self.outcomes.values().map(Outcomes::misses).sum());
    }

    /// Counts a loop, which `run` interprets, and whose trips it gives beside its result. The fraction `waiting` of
    /// them wait for the one before. Any trip waits for itself, as far as no later one is in view.
    pub fn counted_loop<T>(
        &mut self,
        repeat: &Loop,
        looping: &Looping,
        run: impl FnOnce(&mut Self) -> (usize, T),
    ) -> T {
        let (outer, before) = (mem::replace(&mut self.pace, looping.pace), self.counts.instructions());
        let (count, result) = run(self);
        let (pace, trips) = (mem::replace(&mut self.pace, outer), count as f64);
        let length = (self.counts.instructions() - before) / self.weight.max(f64::MIN_POSITIVE);
        let reduces = || repeat.body.any(&mut |stmt| matches!(stmt.op, Op::Put { .. }));
        let start = match repeat.kind {
            LoopKind::Sell => pace.class,
            LoopKind::Vector { .. } if reduces() => Class::Edge,
            _ => Class::Row,
        };
        self.count(start, trips.min(1.0) / outer.width);
        let is_narrow = pace.width == 1.0 && !pace.class.is_wide();
        self.count(pace.class, if is_narrow { trips } else { 0.0 });
        // The rows of a slice are equally long, and overlap each other's waiting, but for that on a library.
        let mut calls =
            |stmt: &Stmt| (Class::Function..=Class::Special).contains(&self.cost_of(&stmt.op, pace.class).0);
        if pace.class == Class::Sliced && !repeat.body.any(&mut calls) {
            return result;
        }
        let cycle = looping.recurrence.cycle;
        let (long, hidden) = match pace.class {
            Class::Chained => (length, LOOKAHEAD),
            _ => (trips * cycle.max(1.0), HALF_HIDDEN),
        };
        let (waiting, each) = (long / (long + hidden), length / trips.max(1.0));
        let depth = if is_narrow { looping.depth * each / (each + WAITING) } else { 0.0 };
        self.count(Class::Latency, depth.max(cycle * waiting) * trips / pace.width);
        for column in &looping.recurrence.chased {
            self.localities
                .get_mut(column)
                .into_iter()
                .for_each(|own| own.chased += self.weight * trips * waiting);
        }
        for column in &looping.revisited {
            self.localities.get_mut(column).into_iter().for_each(|own| own.sweeps += self.weight * trips);
        }
        // The outcomes 0 and 1 are those of a branch.
        if !looping.is_over_points {
            self.outcome(repeat.counter, Some((count / pace.width as usize).saturating_add(2)));
        }
        result
    }

    pub fn count_arithmetic(&mut self, stmt: &Stmt) {
        if stmt.results.first().is_none_or(|&result| self.is_free(result)) {
            return;
        }
        let is = |test: &dyn Fn(&Insight) -> bool| self.insight().is_some_and(test);
        let is_per_lane = self.pace.width > 1.0 && is(&|insight| insight.is_per_lane(&stmt.op));
        let (simple, share) =
            if is_per_lane { (Class::Scalar, 1.0) } else { (self.pace.class, self.pace.share) };
        let (class, operations) = self.cost_of(&stmt.op, simple);
        self.count(class, operations * share);
        let fuses = matches!(stmt.op, Op::Intrinsic(kind, _) if kind.is_multiply_add());
        if fuses
            || matches!(stmt.op, Op::Binary(Binary::Mul, a, _) if self.vars.type_of(a).scalar().is_float())
        {
            match class {
                Class::Tiled => self.count(class, share * f64::from(fuses)),
                Class::Sliced => {}
                _ => self.count(if class.is_wide() { Class::Product } else { Class::ScalarProduct }, share),
            }
        }
    }

    /// The class of some arithmetic in a loop of class `simple`, and how many operations of it that takes.
    fn cost_of(&self, op: &Op, simple: Class) -> (Class, f64) {
        use Unary::*;
        let is_float = |atom: Atom| self.vars.type_of(atom).scalar().is_float();
        let is_wide = simple.is_in_lanes();
        let root = if is_wide { Class::Root } else { Class::ScalarRoot };
        let class = match *op {
            Op::Unary(Neg | Not | Abs | Floor | Ceil | Unary::Round | IsFinite | Convert(_), _) => simple,
            Op::Unary(Sqrt, _) => root,
            Op::Unary(Exp | Ln | Unary::Log2, _) => Class::Function,
            Op::Unary(Sin | Cos, _) => Class::Trigonometric,
            Op::Binary(Binary::Div, a, Atom::Const(b))
                if is_float(a) && b.to_f64().abs().log2().fract() == 0.0 =>
            {
                simple
            }
            Op::Binary(Binary::Div, a, _) if is_float(a) => root,
            Op::Binary(Binary::Pow, a, _) if is_float(a) => Class::Power,
            Op::Binary(Binary::Rem, a, _) if is_float(a) => Class::Special,
            Op::Binary(Binary::Div | Binary::Rem, _, Atom::Const(by)) => {
                return (simple, if by.to_int().count_ones() == 1 { SHIFTING } else { CONSTANT_DIVISION });
            }
            Op::Binary(Binary::Div | Binary::Rem | Binary::Pow, ..) => Class::Divide,
            Op::Unary(..) | Op::Binary(Binary::Atan2 | Binary::Hypot, ..) => Class::Special,
            Op::Binary(Binary::Random, ..) if is_wide => Class::Random,
            Op::Binary(Binary::Random, ..) => return (simple, RANDOM),
            Op::Binary(Binary::Min | Binary::Max, a, _) if is_float(a) && is_wide => Class::Extreme,
            // A NaN must win, which takes two comparisons.
            Op::Binary(Binary::Min | Binary::Max, a, _) if is_float(a) => return (simple, 3.0),
            _ => simple,
        };
        let is_call = is_wide && self.pace.width > 1.0 && vector_function(op).is_some();
        (class, if is_call { VECTOR_CALL / self.pace.width.min(8.0) } else { 1.0 })
    }

    pub fn is_free(&self, var: Var) -> bool {
        self.insight().is_none_or(|insight| insight.free.contains(&var))
    }

    fn outcome(&mut self, key: Var, outcome: Option<usize>) {
        if self.insight().is_some() && self.weight > 0.0 {
            self.outcomes.entry(key).or_default().note(outcome, self.weight, self.warm);
        }
    }
}
