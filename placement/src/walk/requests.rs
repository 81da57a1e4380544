//! The steps that the walker hands to a driver whole, with what it has decided about them.

use rustc_hash::FxHashMap;
use scl_lang::ir::{self, Atom, Propagate, Var};
use scl_lang::scalar::Scalar;

use super::driver::Value;
use super::{Args, Launch, Tiles, Trip};
use crate::loops::{Branch, Findings, Hybrid, Tiling};
use crate::plan::{Frontier, Operand, PersistentLoop, Plan, Repeat, Step, TasksPlan};
use crate::tasks::Assignment;

/// The values of the variables in scope.
#[derive(Debug)]
pub struct Frame<C>(pub(super) FxHashMap<Var, Value<C>>);

impl<C: Clone> Frame<C> {
    /// The value of a scalar, if it is defined and known.
    pub fn scalar(&self, atom: Atom) -> Option<Scalar> {
        match atom {
            Atom::Const(value) => Some(value),
            Atom::Var(var) => self.0.get(&var)?.scalar(),
        }
    }

    pub fn value(&self, var: Var) -> &Value<C> {
        self.0.get(&var).expect("bug in spp: a variable is read outside its lifetime")
    }

    pub(super) fn column(&self, var: Var) -> &C {
        self.value(var).column().expect("bug in spp: a scalar is used as a column")
    }

    pub fn in_order(&self) -> Vec<(Var, &Value<C>)> {
        let mut values: Vec<_> = self.0.iter().map(|(&var, value)| (var, value)).collect();
        values.sort_by_key(|&(var, _)| var);
        values
    }

    pub(super) fn take(&mut self, operand: Operand) -> Value<C> {
        let value = match operand.atom {
            Atom::Const(value) => return Value::Scalar(value),
            Atom::Var(var) if operand.moved => self.0.remove(&var),
            Atom::Var(var) => self.0.get(&var).cloned(),
        };
        value.expect("bug in spp: a variable is read outside its lifetime")
    }

    pub(super) fn take_all(&mut self, operands: &[Operand]) -> Vec<Value<C>> {
        operands.iter().map(|&operand| self.take(operand)).collect()
    }

    pub(super) fn bind(&mut self, vars: &[Var], values: Vec<Value<C>>) {
        self.0.extend(vars.iter().copied().zip(values));
    }

    pub(super) fn drop_all(&mut self, vars: &[Var]) {
        vars.iter().for_each(|var| drop(self.0.remove(var)));
    }
}

#[derive(Debug)]
pub struct Propagation<'a, C> {
    pub args: Args<'a, C>,
    pub propagate: &'a Propagate,
    pub frontier: &'a Frontier,
    /// Of [`Frontier::every_vertex`]. Its cut says which units may take part.
    pub every_vertex: Launch<'a, C>,
}

/// A loop whose trips are to run side by side.
#[derive(Debug)]
pub struct SharedLoop<'a, C> {
    pub hybrid: &'a Hybrid,
    /// The pass over its trips. It owns the changed columns, unless something else still needs their old values.
    pub launch: Launch<'a, C>,
    pub order: Order,
    /// What the test and the order add to the time of the trips, as a fraction of it.
    pub overhead: f64,
}

#[derive(Debug)]
pub enum Order {
    /// Each part runs its own trips.
    Any(Findings, Branch),
    /// The same on CPUs, where each worker has a copy of the columns that are only combined into.
    Copies(Findings),
    /// In tiles, and with the rows divided among the ranks or not.
    Wavefront {
        findings: Findings,
        tiling: Tiling,
        across_ranks: bool,
    },
    /// Threads share the rows before this one, and then those after it.
    Pivot(usize),
    /// As an inspection allows. `levels`: whether it is worth looking for any. `reused`: whether that is only so
    /// because later runs of the loop will have the same indices.
    Inspected {
        levels: bool,
        reused: bool,
    },
    Speculative,
}

/// A loop, one trip of which has been walked, for a driver to go on with.
#[derive(Debug)]
pub struct Handover<'a, C> {
    pub repeat: &'a Repeat,
    pub persistent: &'a PersistentLoop,
    pub trip: &'a mut Trip<C>,
    pub frame: &'a Frame<C>,
    /// The trip to stop before, at the latest.
    pub until: i64,
    pub way: Way,
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    /// On the one unit that has all the work. On a CPU, a parallel region of this many threads shares every pass.
    Alone(usize),
    /// On the CPUs of all ranks.
    Tiles(Tiles),
}

/// A `Tasks` step with everything decided.
#[derive(Debug)]
pub struct Dispatch<'a, C> {
    /// Of the step's captures.
    pub values: Vec<Value<C>>,
    pub brief: Brief<'a>,
    pub assignment: Assignment,
}

/// What any subteam needs to know to walk a task.
#[derive(Clone, Copy, Debug)]
pub struct Brief<'a> {
    pub step: &'a Step,
    pub tasks: &'a ir::Tasks,
    pub plan: &'a TasksPlan,
    pub count: usize,
    pub whole: &'a Plan,
    pub(super) depth: usize,
}
