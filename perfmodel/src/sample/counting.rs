//! Turns what the interpreter meets into counts of operations, by what the compiler makes of it.

use std::f64::consts::FRAC_PI_2;
use std::mem;

use scl_lang::ir::{Atom, Block, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};
use spp_placement::interior::SHORTEST_RUN;

use super::branches::Outcomes;
use super::compiled::{Classes, Compiled, Looping};
use super::interpreter::Interpreter;
use crate::operations::{Class, PerClass};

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
/// What a `sin` or `cos` takes of its usual time if one call gives both.
const PAIRED: f64 = 0.5;
/// `erf` takes another path in each stretch of this length, and is quick in the first.
const ERF_STRETCH: f64 = 1.25;
/// The simple operations of the edge tests at a point outside the interior.
const EDGE_TESTS: f64 = 12.0;
/// The same for finding room for a value, and adding its condition to the count.
const COUNTING: f64 = 2.0;
/// The totals that a sum of floats keeps, and the simple operations that starting and joining them takes.
const LANES: f64 = 16.0;
const TOTALS: f64 = 60.0;

/// The operations of the same work as C, and as a device's kernel.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub cpu: PerClass,
    pub device: PerClass,
}

impl Counts {
    pub fn add(&mut self, other: Counts, times: f64) {
        self.cpu.add(other.cpu.times(times));
        self.device.add(other.device.times(times));
    }
}

impl Looping {
    /// What it comes to on runs of this many points.
    pub fn on_runs_of(mut self, points: usize, shortest: usize) -> Looping {
        if points < shortest || self.has_interior && points < SHORTEST_RUN as usize {
            self = Looping {
                classes: Classes::default(),
                multi_accumulator: false,
                has_interior: false,
                ..self
            };
        }
        self
    }
}

impl Interpreter<'_> {
    pub fn count(&mut self, class: Class, operations: f64) {
        self.count_apart(Classes::both(class), [operations; 2]);
    }

    /// Counts operations of the class of the loop in hand.
    pub fn count_simple(&mut self, operations: f64) {
        self.count_apart(self.classes, [operations; 2]);
    }

    pub fn count_check(&mut self, check: &Stmt) {
        let passes = self.is_inside(|compiled| compiled.passed.contains(&std::ptr::from_ref(check)));
        self.count_apart(self.classes, [f64::from(!passes), 1.0]);
    }

    /// Counts the test of a branch, and gives the classes of the arm that `outcome` takes.
    pub fn count_test(&mut self, condition: Atom, outcome: Option<bool>) -> Classes {
        let inside =
            self.compiled().zip(condition.var()).and_then(|(compiled, var)| compiled.settled.get(&var));
        let Some(&inside) = inside.filter(|_| self.classes.cpu.is_wide()) else {
            self.count_simple(1.0);
            return self.classes;
        };
        let at_edge = outcome == Some(!inside);
        let classes = Classes { cpu: if at_edge { Class::Scalar } else { self.classes.cpu }, ..self.classes };
        self.count_apart(classes, [if at_edge { EDGE_TESTS } else { 0.0 }, 1.0]);
        classes
    }

    /// Notes the outcome of a branch that may be hard to foresee. Where there is no jump, the other arm counts too.
    pub fn count_branch(&mut self, condition: Var, outcome: Option<bool>, [then, otherwise]: [&Block; 2]) {
        let Some(compiled) = self.compiled() else { return };
        let [is_selected, is_counted, is_erratic] =
            [&compiled.selected, &compiled.counted, &compiled.erratic].map(|set| set.contains(&condition));
        let taken = outcome.map_or(0.5, f64::from);
        let wasted = (1.0 - taken) * then.stmts.len() as f64 + taken * otherwise.stmts.len() as f64;
        if is_selected {
            return self.count_simple(wasted);
        } else if is_counted {
            self.count_apart(self.classes, [wasted + COUNTING, 0.0]);
        }
        if is_erratic {
            self.outcome(condition, outcome.map(usize::from));
        }
    }

    /// Counts the branches that were not foreseen, once all points are done.
    pub fn count_misses(&mut self) {
        let jumps_on_cpu = |key: &Var| self.compiled().is_none_or(|compiled| !compiled.counted.contains(key));
        let on_cpu = self.outcomes.iter().filter(|(key, _)| jumps_on_cpu(key)).chain(&self.paths);
        let on_cpu = on_cpu.map(|(_, outcomes)| outcomes.misses()).sum();
        let on_device = self.outcomes.values().map(Outcomes::misses).sum();
        self.count_apart(Classes::both(Class::Branch), [on_cpu, on_device]);
    }

    /// Gives a load that has been counted, and is not the first of its column, its own class in a CPU's vectors.
    pub fn count_neighbour(&mut self) {
        if self.classes.cpu.is_wide() {
            self.counts.cpu[self.classes.cpu] -= self.weight;
            self.counts.cpu[Class::Neighbour] += self.weight;
        }
    }

    /// Counts the start of so many runs of points: the rows of a grid, or the whole of an inner pass.
    pub fn count_runs(&mut self, looping: &Looping, runs: f64) {
        let cpu = if looping.has_interior { Class::Edge } else { Class::Row };
        self.count_apart(Classes { cpu, device: Class::Row }, [runs; 2]);
        self.count_apart(
            Classes::default(),
            [if looping.multi_accumulator { TOTALS * runs } else { 0.0 }, 0.0],
        );
    }

    fn count_apart(&mut self, classes: Classes, [on_cpu, on_device]: [f64; 2]) {
        self.counts.cpu[classes.cpu] += self.weight * on_cpu;
        self.counts.device[classes.device] += self.weight * on_device;
    }

    /// What the compiler makes of the loop with this index. Only counting cares.
    pub fn looping(&self, index: Var) -> Looping {
        self.compiled().and_then(|compiled| compiled.loops.get(&index).cloned()).unwrap_or_default()
    }

    /// Counts the loop with this index, which `run` interprets, and whose trips it gives beside its result.
    pub fn counted_loop<T>(
        &mut self,
        index: Var,
        looping: &Looping,
        run: impl FnOnce(&mut Self) -> (usize, T),
    ) -> T {
        let (outer, before) =
            (mem::replace(&mut self.classes, looping.classes), self.counts.cpu.instructions());
        let (trips, result) = run(self);
        let length = (self.counts.cpu.instructions() - before) / self.weight.max(f64::MIN_POSITIVE);
        let (long, hidden) = match looping.classes.cpu {
            Class::Chained => (length, LOOKAHEAD),
            _ => (trips as f64 * looping.recurrence.cycle.length().max(1.0), HALF_HIDDEN),
        };
        self.count_trips(looping, (trips as f64, length), long / (long + hidden));
        self.classes = outer;
        // The outcomes 0 and 1 are those of a branch.
        self.outcome(index, Some(trips.saturating_add(2)));
        result
    }

    /// Counts what so many trips of a loop take beside its body, which came to `length` instructions. The fraction
    /// `waiting` of them wait for the one before. Any trip waits for itself, as far as no later one is in view.
    pub fn count_trips(&mut self, looping: &Looping, (trips, length): (f64, f64), waiting: f64) {
        let (Looping { classes, recurrence, .. }, each) = (looping, length / trips.max(1.0));
        let narrow = [classes.cpu, classes.device].map(|class| f64::from(!class.is_wide()));
        let jumps = if looping.is_unrolled { 0.0 } else { trips };
        self.count_apart(*classes, narrow.map(|narrow| narrow * jumps));
        let (cycle, depth) = (recurrence.cycle.times(waiting), looping.depth.times(each / (each + WAITING)));
        let plain = if depth.length() > cycle.length() { depth } else { cycle }.times(trips);
        let on_cpu =
            if looping.multi_accumulator { cycle.times(trips / LANES) } else { plain.times(narrow[0]) };
        let chains = [on_cpu, plain.times(narrow[1])];
        for (k, class) in Class::WAITS.into_iter().enumerate() {
            self.count_apart(Classes::both(class), chains.map(|chain| chain.0[k]));
        }
        let trips = self.weight * trips * waiting;
        for column in &recurrence.chased {
            self.localities.get_mut(column).into_iter().for_each(|locality| locality.chased += trips);
        }
    }

    pub fn count_arithmetic(&mut self, stmt: &Stmt) {
        let Some(&result) = stmt.results.first().filter(|&&result| !self.is_free(result)) else { return };
        let [(cpu, on_cpu), (device, on_device)] =
            [self.classes.cpu, self.classes.device].map(|class| self.cost_of(&stmt.op, class));
        let is_spared = self.is_inside(|compiled| compiled.free_inside.contains(&result));
        let is_paired = self.compiled().is_some_and(|compiled| compiled.paired.contains(&result));
        let on_cpu = on_cpu * f64::from(!is_spared) * if is_paired { PAIRED } else { 1.0 };
        self.count_apart(Classes { cpu, device }, [on_cpu, on_device]);
        if self.compiled().is_some_and(|compiled| compiled.multiplied.contains(&result)) {
            let [cpu, device] = [cpu, device]
                .map(|class| if class.is_wide() { Class::Product } else { Class::ScalarProduct });
            self.count_apart(Classes { cpu, device }, [1.0; 2]);
        }
        if let Some(stretch) = (has_paths(&stmt.op) && !is_paired).then(|| self.stretch(&stmt.op)) {
            self.paths.entry(result).or_default().note(stretch, self.weight, self.warm);
        }
    }

    fn is_inside(&self, holds: impl Fn(&Compiled) -> bool) -> bool {
        self.classes.cpu.is_wide() && self.compiled().is_some_and(holds)
    }

    /// Which path a function takes. `sin` and `cos` have one around each multiple of π/2, and are quick in two.
    fn stretch(&self, op: &Op) -> Option<usize> {
        let &Op::Unary(function, argument) = op else { return None };
        let size = self.scalar(argument)?.to_f64().abs();
        Some(if function == Unary::Erf { size / ERF_STRETCH } else { (size / FRAC_PI_2).round() } as usize)
    }

    /// The class of some arithmetic in a loop of class `simple`, and how many operations of it that takes.
    fn cost_of(&self, op: &Op, simple: Class) -> (Class, f64) {
        use Unary::*;
        let is_float = |atom: Atom| self.plan.program.vars.type_of(atom).scalar().is_float();
        let root = if simple.is_wide() { Class::Root } else { Class::ScalarRoot };
        let class = match *op {
            Op::Unary(Neg | Not | Abs | Floor | Ceil | IsFinite | Convert(_), _) => simple,
            Op::Unary(Sqrt, _) => root,
            Op::Unary(Exp, _) => Class::Function,
            Op::Unary(Ln, _) => Class::Logarithm,
            Op::Unary(Sin | Cos, _) if self.stretch(op).is_some_and(|stretch| stretch < 2) => {
                Class::Trigonometric
            }
            Op::Unary(Sin | Cos, _) => Class::FarTrigonometric,
            Op::Unary(Erf, _) if self.stretch(op).is_none_or(|stretch| stretch == 0) => Class::Erf,
            Op::Unary(Erf, _) => Class::FarErf,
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
            Op::Binary(Binary::Rem, a, b) if self.wraps_once(a, b) => return (simple, CONSTANT_DIVISION),
            Op::Binary(Binary::Div | Binary::Rem | Binary::Pow, ..) => Class::Divide,
            Op::Unary(..) | Op::Binary(Binary::Atan2, ..) => Class::Special,
            Op::Binary(Binary::Random, ..) if simple.is_wide() => Class::Random,
            Op::Binary(Binary::Random, ..) => return (simple, RANDOM),
            Op::Binary(Binary::Min | Binary::Max, a, _) if is_float(a) && simple.is_wide() => Class::Extreme,
            // A NaN must win, which takes two comparisons.
            Op::Binary(Binary::Min | Binary::Max, a, _) if is_float(a) => return (simple, 3.0),
            _ => simple,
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

/// Whether `op` is a function whose path depends on the stretch in which its argument lies.
pub fn has_paths(op: &Op) -> bool {
    matches!(op, Op::Unary(Unary::Sin | Unary::Cos | Unary::Erf, _))
}
