//! Who runs the code being lowered. That decides what `team()` gives, and whether a task form has workers to
//! share out.

use rustc_hash::FxHashSet;

use super::Lowerer;
use super::survey;
use super::value::ONE;
use crate::ir::{Atom, Op, Stmt, Var};
use crate::scalar::Binary;
use crate::source::Span;
use crate::tree::{Form, FunctionId, Program};

/// An odd number with well mixed bits, by which a path's hash is multiplied at each turn.
const MIXER: Atom = Atom::int(0x5851_F42D_4C95_7F2D);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExecutionContext {
    /// A whole team, which took over at the start of this open block.
    Team(usize),
    /// One point of a pass of that team.
    Point(usize),
    /// One worker, who knows of no others.
    Alone,
    Spmd(Worker),
}

/// One worker of an `spmd`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Worker {
    pub me: Atom,
    pub size: Atom,
    pub children: Atom,
    /// See [`crate::ir::Collective::path`].
    pub path: Atom,
}

/// Who runs a recursive function. Each gets its own code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callers {
    Team,
    Alone,
    /// The fields of their [`Worker`] come before the arguments.
    Spmd,
}

/// The functions that hold certain forms, or call one that does.
pub struct Reaching {
    pub spmd: FxHashSet<FunctionId>,
    /// `team()`, `spmd` or a collective.
    pub team: FxHashSet<FunctionId>,
    /// The forms that make subteams.
    tasks: FxHashSet<FunctionId>,
}

impl Reaching {
    pub fn of(program: &Program) -> Reaching {
        let is_spmd = |form: &Form| matches!(form, Form::Spmd(_));
        let asks = |form: &Form| matches!(form, Form::TeamSize | Form::TeamChildren);
        Reaching {
            spmd: survey::reaching(program, is_spmd),
            team: survey::reaching(program, |form| {
                is_spmd(form) || asks(form) || form.collective().is_some()
            }),
            tasks: survey::reaching(program, Form::makes_subteams),
        }
    }
}

impl ExecutionContext {
    pub fn in_pass(self) -> ExecutionContext {
        match self {
            ExecutionContext::Team(level) => ExecutionContext::Point(level),
            other => other,
        }
    }
}

impl Lowerer<'_> {
    pub fn with_execution<T>(
        &mut self,
        execution: ExecutionContext,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.context.execution, execution);
        let result = lower(self);
        self.context.execution = outer;
        result
    }

    /// A team that takes over at the start of the open block.
    pub fn new_team(&self) -> ExecutionContext {
        ExecutionContext::Team(self.open.len() - 1)
    }

    /// The size and the children of `team()`. A team is asked where it took over, outside any loop or pass that
    /// may end up in compiled code.
    pub fn size_and_children(&mut self) -> [Atom; 2] {
        match self.context.execution {
            ExecutionContext::Team(level) | ExecutionContext::Point(level) => {
                let results = [(); 3].map(|()| self.fresh_int());
                self.open[level].push(Stmt {
                    results: results.to_vec(),
                    op: Op::Team,
                    site: self.context.site,
                });
                [results[0].into(), results[1].into()]
            }
            ExecutionContext::Alone => [ONE; 2],
            ExecutionContext::Spmd(worker) => [worker.size, worker.children],
        }
    }

    /// The context after a turn that all workers of an `spmd` must take alike to meet.
    pub fn after_turn(&mut self, turn: Atom) -> ExecutionContext {
        let ExecutionContext::Spmd(worker) = self.context.execution else { return self.context.execution };
        let spread = self.binary(Binary::Mul, worker.path, MIXER);
        ExecutionContext::Spmd(Worker { path: self.add(spread, turn), ..worker })
    }

    pub fn after_call(&mut self, span: Span) -> ExecutionContext {
        let place = (i64::from(span.file.0) << 52) ^ (i64::from(span.start) << 26) ^ i64::from(span.end);
        self.after_turn(Atom::int(place))
    }

    /// Which code of a recursive function to call, and the arguments that go before its own.
    pub fn callers_of(&self, function: FunctionId) -> (Callers, Vec<Atom>) {
        let sees_team = self.reaching.team.contains(&function);
        match self.context.execution {
            ExecutionContext::Team(_) if sees_team || self.reaching.tasks.contains(&function) => {
                (Callers::Team, Vec::new())
            }
            ExecutionContext::Spmd(Worker { me, size, children, path }) if sees_team => {
                (Callers::Spmd, vec![me, size, children, path])
            }
            _ => (Callers::Alone, Vec::new()),
        }
    }

    /// The context at the start of a recursive function, whose hidden parameters are added to `params`.
    pub fn execution_of(&mut self, callers: Callers, params: &mut Vec<Var>) -> ExecutionContext {
        match callers {
            Callers::Team => self.new_team(),
            Callers::Alone => ExecutionContext::Alone,
            Callers::Spmd => {
                let vars = [(); 4].map(|()| self.fresh_int());
                params.extend(vars);
                let [me, size, children, path] = vars.map(Atom::from);
                ExecutionContext::Spmd(Worker { me, size, children, path })
            }
        }
    }
}
