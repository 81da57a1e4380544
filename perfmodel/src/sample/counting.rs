//! Turns what the interpreter meets into counts of operations, by what the compiler makes of it.

use std::mem;

use scl_lang::ir::{Atom, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};

use super::compiled::Looping;
use super::interpreter::Interpreter;
use crate::operations::Class;

/// The simple operations of a division by a constant, which the compiler turns into a multiplication and shifts.
const CONSTANT_DIVISION: f64 = 4.0;
/// The operations that a processor looks ahead, and so overlaps with the waiting of a short loop.
/// It sees less far past the end of a `while`, which it seldom foresees.
const LOOKAHEAD: (f64, f64) = (200.0, 20.0);

impl Interpreter<'_> {
    pub fn count(&mut self, class: Class, operations: f64) {
        self.operations[class] += self.weight * operations;
        if self.laned.0 {
            self.laned.1[class] += self.weight * operations;
        }
    }

    /// What the compiler makes of the loop with this index. Only a census cares.
    pub fn looping(&self, index: Var) -> Looping {
        let known = self.compiled().and_then(|compiled| compiled.loops.get(&index).cloned());
        known.unwrap_or(Looping { class: Class::Scalar, laned: false, recurrence: Default::default() })
    }

    /// Counts the loop with this index, which `run` interprets, and whose trips it gives beside its result.
    pub fn counted_loop<T>(
        &mut self,
        index: Var,
        looping: &Looping,
        run: impl FnOnce(&mut Self) -> (usize, T),
    ) -> T {
        let outer =
            (mem::replace(&mut self.class, looping.class), mem::replace(&mut self.laned.0, looping.laned));
        let before = self.operations.sum();
        let (trips, result) = run(self);
        let is_wide = matches!(looping.class, Class::Vector | Class::Converting);
        self.count(looping.class, if is_wide { 0.0 } else { trips as f64 });
        let length = (self.operations.sum() - before) / self.weight.max(f64::MIN_POSITIVE);
        let lookahead = if looping.class == Class::Chained { LOOKAHEAD.1 } else { LOOKAHEAD.0 };
        self.wait(looping, trips as f64 * length / (length + lookahead));
        (self.class, self.laned.0) = outer;
        // The outcomes 0 and 1 are those of a branch.
        self.outcome(index, Some(trips.saturating_add(2)));
        result
    }

    /// Counts the waiting of so many trips of a loop.
    pub fn wait(&mut self, looping: &Looping, trips: f64) {
        let trips = self.weight * trips;
        let latency = trips * looping.recurrence.latency;
        match looping.class {
            _ if looping.laned => self.laned.1[Class::Latency] += latency,
            Class::Vector => {}
            _ => self.operations[Class::Latency] += latency,
        }
        for column in &looping.recurrence.chased {
            self.localities.get_mut(column).into_iter().for_each(|locality| locality.chased += trips);
        }
    }

    pub fn count_arithmetic(&mut self, stmt: &Stmt) {
        if !stmt.results.first().is_some_and(|&result| self.is_free(result)) {
            let (class, operations) = self.cost_of(&stmt.op);
            self.count(class, operations);
        }
    }

    /// The class of some arithmetic, and how many operations of it that takes.
    fn cost_of(&self, op: &Op) -> (Class, f64) {
        use Unary::*;
        let is_float = |atom: Atom| self.plan.program.vars.type_of(atom).scalar().is_float();
        let root = if self.class == Class::Vector { Class::Root } else { Class::ScalarRoot };
        let class = match *op {
            Op::Unary(Neg | Not | Abs | Floor | Ceil | IsFinite | Convert(_), _) => self.class,
            Op::Unary(Sqrt, _) => root,
            Op::Unary(Exp | Ln, _) => Class::Function,
            Op::Unary(Sin | Cos, _) => Class::Trigonometric,
            Op::Binary(Binary::Div, a, _) if is_float(a) => root,
            Op::Binary(Binary::Rem | Binary::Pow, a, _) if is_float(a) => Class::Special,
            Op::Binary(Binary::Div | Binary::Rem, _, Atom::Const(_)) => {
                return (self.class, CONSTANT_DIVISION);
            }
            Op::Binary(Binary::Rem, a, b) if self.wraps_once(a, b) => return (self.class, CONSTANT_DIVISION),
            Op::Binary(Binary::Div | Binary::Rem | Binary::Pow, ..) => Class::Divide,
            Op::Unary(..) | Op::Binary(Binary::Atan2, ..) => Class::Special,
            Op::Binary(Binary::Random, ..) => Class::Random,
            // A NaN must win, which takes two comparisons.
            Op::Binary(Binary::Min | Binary::Max, a, _) if is_float(a) => return (self.class, 4.0),
            _ => self.class,
        };
        (class, 1.0)
    }

    /// Whether `value % period` is the remainder of a sum that is not known to reach twice the period.
    fn wraps_once(&self, value: Atom, period: Atom) -> bool {
        let is_sum =
            value.var().zip(self.compiled()).is_some_and(|(var, compiled)| compiled.sums.contains(&var));
        is_sum && self.size(value).zip(self.size(period)).is_none_or(|(value, period)| value / 2 < period)
    }

    pub fn is_free(&self, var: Var) -> bool {
        self.compiled().is_none_or(|compiled| compiled.free.contains(&var))
    }

    pub fn outcome(&mut self, key: Var, outcome: Option<usize>) {
        if self.compiled().is_some() && self.weight > 0.0 {
            self.outcomes.entry(key).or_default().note(outcome, self.weight, self.warm);
        }
    }
}
