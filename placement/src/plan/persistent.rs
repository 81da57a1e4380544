//! Finds the loops that one unit can run without the walker. A device keeps their scalars, so that the host queues
//! trips without waiting for the reductions in them. Threads each follow the whole loop.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Loop, Op, SinkKind, Stmt, Var, Vars};
use scl_lang::tree::UnitKind;

use super::{Action, Body, Plan, Repeat, Step, StepId};

/// A loop whose trips are all alike: passes of fixed sizes that write and reduce, and arithmetic between them.
#[derive(Debug)]
pub struct PersistentLoop {
    /// One for each node of the loop's body.
    pub items: Vec<Item>,
    /// The scalars that a trip starts from: the loop's own, then those from outside it.
    pub scalars: Vec<Var>,
    /// The columns from outside the loop.
    pub columns: Vec<Var>,
    /// Whether the host would wait for any of the passes, if it launched them on a device one by one.
    pub waits: bool,
    /// Whether only its counter ends it, and its passes only write, from the same places on every trip.
    pub only_sweeps: bool,
}

#[derive(Debug)]
pub enum Item {
    Scalar(Stmt),
    Pass(StepId),
}

impl PersistentLoop {
    pub(super) fn of(repeat: &Loop, body: &Body, steps: &[Step], vars: &Vars) -> Option<PersistentLoop> {
        let mut varying: FxHashSet<Var> = repeat.params.iter().copied().chain([repeat.counter]).collect();
        let mut items = Vec::new();
        for (stmt, node) in repeat.body.stmts.iter().zip(&body.nodes) {
            let is_pass = match node.action {
                Action::Step(id) if is_steady(&steps[id.0], &varying) => Some(id),
                _ if is_scalar(stmt, vars) => None,
                _ => return None,
            };
            if is_pass.is_some() || stmt.free_vars().iter().any(|var| varying.contains(var)) {
                varying.extend(&stmt.results);
            }
            items.push(is_pass.map_or_else(|| Item::Scalar(stmt.clone()), Item::Pass));
        }
        let sweeps = |item: &Item| !matches!(item, Item::Pass(id) if !is_sweep(&steps[id.0], &varying));
        let only_sweeps = repeat.body.yields[0] == Atom::bool(true) && items.iter().all(sweeps);
        let outside = repeat.body.free_vars().into_iter();
        let outside = outside.filter(|var| !repeat.params.contains(var) && *var != repeat.counter);
        let (columns, scalars): (_, Vec<Var>) = outside.partition(|&var| vars.ty(var).is_column());
        let own = repeat.params.iter().copied().filter(|&var| !vars.ty(var).is_column());
        let waits = items.iter().any(|item| matches!(item, Item::Pass(id) if steps[id.0].has_partial()));
        Some(PersistentLoop { items, scalars: own.chain(scalars).collect(), columns, waits, only_sweeps })
    }

    pub fn passes(&self) -> impl Iterator<Item = StepId> {
        self.items.iter().filter_map(|item| match item {
            Item::Pass(id) => Some(*id),
            Item::Scalar(_) => None,
        })
    }
}

impl Plan {
    /// Those that a device gains from running by itself.
    pub fn persistent_loops(&self) -> Vec<&Repeat> {
        let waits = |repeat: &&Repeat| repeat.persistent.as_ref().is_some_and(|persistent| persistent.waits);
        self.steady_loops().into_iter().filter(waits).collect()
    }

    /// All that can run without the walker.
    pub fn steady_loops(&self) -> Vec<&Repeat> {
        let routines = [&self.prepare, &self.run].into_iter().chain(self.functions.iter().flatten());
        let (mut bodies, mut found): (Vec<&Body>, _) =
            (routines.map(|routine| &routine.body).collect(), Vec::new());
        while let Some(body) = bodies.pop() {
            for node in &body.nodes {
                match &node.action {
                    Action::Loop(repeat) if repeat.persistent.is_some() => found.push(&**repeat),
                    Action::Loop(repeat) => bodies.push(&repeat.body),
                    Action::If { then, otherwise, .. } => bodies.extend([then, otherwise]),
                    _ => {}
                }
            }
        }
        found
    }
}

impl Repeat {
    /// Whether it can be queued, and `step` is one of its passes.
    pub fn queues(&self, step: StepId) -> bool {
        self.persistent.iter().flat_map(PersistentLoop::passes).any(|id| id == step)
    }
}

/// Whether `step` is a pass that any unit can run alike on every trip.
fn is_steady(step: &Step, varying: &FxHashSet<Var>) -> bool {
    let Some((pass, plan)) = step.pass() else { return false };
    let limits = plan.rows.iter().flat_map(|rows| rows.limits.iter().copied());
    let mut sizes = pass.axes.iter().map(|axis| axis.extent).chain([pass.size]).chain(limits);
    plan.cpu_only.is_none()
        && pass.on != Some(UnitKind::Cpu)
        && pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Write | SinkKind::Reduce(_)))
        && sizes.all(|size: Atom| size.var().is_none_or(|var| !varying.contains(&var)))
}

fn is_sweep(step: &Step, varying: &FxHashSet<Var>) -> bool {
    step.pass().is_some_and(|(pass, plan)| {
        let mut deciding = plan.accesses.reads.iter().flat_map(|read| &read.depends_on);
        pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Write))
            && !deciding.any(|var| varying.contains(var))
    })
}

fn is_scalar(stmt: &Stmt, vars: &Vars) -> bool {
    !stmt.any(&mut |inner| {
        let plain = inner.op.is_arithmetic() || inner.op.is_check() || matches!(inner.op, Op::If { .. });
        !plain || inner.results.iter().any(|&var| vars.ty(var).is_column())
    })
}
