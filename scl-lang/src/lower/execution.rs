//! Who runs the code being lowered. That decides what `team()` gives, and whether a task form has workers to
//! share out.

use super::Lowerer;
use super::instance::{Callers, ExecutionContext, Worker};
use super::value::ONE;
use crate::ir::{Atom, Op, Stmt, Var};
use crate::scalar::Binary;
use crate::source::Span;
use crate::tree::FunctionId;

/// An odd number with well mixed bits, by which a path's hash is multiplied at each turn.
const MIXER: Atom = Atom::int(0x5851_F42D_4C95_7F2D);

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
