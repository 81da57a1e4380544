//! `spmd` and its collectives. All that moves data is one meeting, [`Meeting::Gather`]. Each worker then works out
//! the result by itself, in the order of the workers, so all hold the same bits.

use super::Lowerer;
use super::instance::{Callable, ExecutionContext, Worker};
use super::value::{Array, ONE, Value, ZERO};
use crate::data::LeafType;
use crate::fault::FaultKind;
use crate::ir::{Atom, Block, Collective, Meeting, Op, TaskForm, Tasks, Var};
use crate::scalar::Binary;
use crate::types::ScalarType;

impl Lowerer<'_> {
    /// Inside another `spmd`, the same workers run it, and each gets all results.
    pub fn spmd(&mut self, f: &Callable) -> Array {
        match self.context.execution {
            ExecutionContext::Team(_) => self.spmd_on_team(f),
            ExecutionContext::Spmd(worker) => {
                let own = self.invoke(f, [Value::Scalar(worker.me)]);
                self.gather("end of the `spmd`", own)
            }
            ExecutionContext::Point(_) | ExecutionContext::Alone => self.spmd_alone(f),
        }
    }

    pub fn barrier(&mut self) -> Value {
        self.gather("`barrier`", Value::UNIT);
        Value::UNIT
    }

    pub fn broadcast(&mut self, value: Value, from: Atom) -> Value {
        let ExecutionContext::Spmd(worker) = self.context.execution else {
            self.checked_index(from, ONE);
            return value;
        };
        self.checked_index(from, worker.size);
        let (ty, speaks) = (value.ty(&self.vars), self.binary(Binary::Eq, worker.me, from));
        let offered = self.either(speaks, |_| value, |this| this.blank(&ty));
        let all = self.gather("`broadcast`", Value::Fields(vec![Value::Scalar(from), offered]));
        self.fold(worker.size, Value::UNIT, |this, other, unit| {
            let named = this.nth(&all, other).into_fields()[0].scalar();
            let agrees = this.binary(Binary::Eq, named, from);
            this.check(agrees, FaultKind::TwoSpeakers, &[from, named]);
            unit
        });
        self.nth(&all, from).into_fields().swap_remove(1)
    }

    pub fn allreduce(&mut self, value: Value, op: &Callable) -> Value {
        let all = self.gather("`allreduce`", value);
        let (first, others) = (self.nth(&all, ZERO), self.sub(all.length(), ONE));
        self.fold(others, first, |this, counter, total| {
            let worker = this.add(counter, ONE);
            let next = this.nth(&all, worker);
            this.invoke(op, [total, next])
        })
    }

    pub fn split_team(&mut self, colour: Atom, f: &Callable) -> Value {
        let ExecutionContext::Spmd(_) = self.context.execution else {
            return self.invoke(f, [Value::Scalar(ZERO)]);
        };
        let ints = vec![LeafType::Scalar(ScalarType::Int); 3];
        let found = self.meet(Meeting::Split, "`split_team`", vec![colour], ints);
        let [me, size, children] = [0, 1, 2].map(|k| found[k].into());
        self.with_execution(ExecutionContext::Spmd(Worker { me, size, children, path: ZERO }), |this| {
            let value = this.invoke(f, [Value::Scalar(me)]);
            this.meet(Meeting::Rejoin, "end of the `split_team`", Vec::new(), Vec::new());
            value
        })
    }

    fn spmd_on_team(&mut self, f: &Callable) -> Array {
        let [size, children] = self.size_and_children();
        let nested = std::mem::replace(&mut self.context.nested, true);
        let stage = self.stage_of(f, |this, params| {
            let me = params[0].into();
            let execution = ExecutionContext::Spmd(Worker { me, size, children, path: ZERO });
            this.with_execution(execution, |this| this.invoke(f, [Value::Scalar(me)]))
        });
        self.context.nested = nested;
        let element = stage.element.clone();
        let tasks = Tasks {
            form: TaskForm::Spmd,
            count: size,
            items: Vec::new(),
            loads: Block::default(),
            stages: vec![stage],
            alone: self.alone(|this| this.spmd_alone(f).columns),
            sees_team: true,
        };
        Array::whole(element, self.emit_tasks(tasks), vec![size])
    }

    /// A pass of one point, so that the worker runs compiled code, as it does among others.
    fn spmd_alone(&mut self, f: &Callable) -> Array {
        self.with_execution(ExecutionContext::Alone, |this| {
            this.collect(&[ONE], |this, _| this.invoke(f, [Value::Scalar(ZERO)]))
        })
    }

    /// The `value` of every worker.
    fn gather(&mut self, name: &'static str, value: Value) -> Array {
        let own = self.wrapped(value);
        let ExecutionContext::Spmd(worker) = self.context.execution else { return own };
        let (args, types) =
            own.columns.iter().map(|&column| (Atom::from(column), self.vars.ty(column))).unzip();
        let columns = self.meet(Meeting::Gather(own.element.clone()), name, args, types);
        Array::whole(own.element, columns, vec![worker.size])
    }

    fn meet(
        &mut self,
        kind: Meeting,
        name: &'static str,
        args: Vec<Atom>,
        results: Vec<LeafType>,
    ) -> Vec<Var> {
        let site = self.context.site;
        let ExecutionContext::Spmd(Worker { path, .. }) = self.after_call(site.span) else {
            unreachable!("bug in spp: workers meet outside an spmd")
        };
        let trail = self.trail.iter().copied().chain([site.user_span()]).collect();
        self.emit(Op::Collective(Box::new(Collective { kind, name, path, trail, args })), results)
    }
}
