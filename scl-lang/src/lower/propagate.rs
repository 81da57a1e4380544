//! `propagate`. Where a team reaches it, it becomes [`Op::Propagate`]; elsewhere it is the prelude's own loop.

use super::Lowerer;
use super::instance::{Callable, ExecutionContext};
use super::value::{Array, Passing, Rows, Value, holds_arrays};
use crate::ir::{Atom, Lambda, Op, Propagate, Var};
use crate::operators::Grouping;
use crate::types::Type;

impl Lowerer<'_> {
    /// The operands are those of [`Form::Propagate`](crate::tree::Form::Propagate).
    pub fn propagate(&mut self, [rows, start, sources]: [Array; 3], functions: &[Callable]) -> Value {
        let [send, merge, plain] = functions else { unreachable!("bug in spp: propagate lacks a function") };
        let ty = &start.element;
        let offers_values = *self.program.functions[send.function.0].result.fields()[1] == *ty;
        let has_team = matches!(self.context.execution, ExecutionContext::Team(_)) && !self.context.nested;
        let Type::Array { rank: 1, element: edge } = &rows.element else { return self.invoke(plain, []) };
        let is_ordered = *self.grouping(merge) == Grouping::InOrder;
        if is_ordered || !has_team || !offers_values || holds_arrays(ty) || ty.columns().is_empty() {
            return self.invoke(plain, []);
        }
        let (vertices, rows) = (start.length(), self.contiguous(rows.clone()));
        let edges = Rows::new(1, &rows.columns);
        let send = self.lambda([&Type::INT, ty], |this, [position, value]| {
            let edge = this.element(edge, edges.items, position.scalar());
            let sent = this.invoke(send, [value, edge]);
            this.checked_index(sent.parts()[0].scalar(), vertices);
            sent
        });
        let propagate = Propagate {
            vertices,
            offsets: edges.offsets,
            first_row: rows.start,
            sources: self.columns_from_zero(&sources)[0],
            source_count: sources.length(),
            values: self.columns_from_zero(&start),
            levels: self.context.levels,
            on: self.context.on,
            send,
            merge: self.lambda([ty, ty], |this, operands| this.invoke(merge, operands)),
            alone: self.alone(|this| {
                let settled = this.invoke(plain, []).into_array();
                this.columns_from_zero(&settled)
            }),
        };
        let types: Vec<_> = propagate.values.iter().map(|&column| self.vars.ty(column)).collect();
        let columns = self.emit(Op::Propagate(Box::new(propagate)), types);
        Value::Array(Array::whole(ty.clone(), columns, vec![vertices]))
    }

    fn lambda(&mut self, types: [&Type; 2], body: impl FnOnce(&mut Self, [Value; 2]) -> Value) -> Lambda {
        let mut params: Vec<Var> = Vec::new();
        let operands = types.map(|ty| self.parameter(ty, Passing::Leaves, &mut params));
        let nested = std::mem::replace(&mut self.context.nested, true);
        let body = self.nest(|this| -> Vec<Atom> {
            let result = this.with_execution(ExecutionContext::Alone, |this| body(this, operands));
            this.atoms(&result, Passing::Leaves)
        });
        self.context.nested = nested;
        Lambda { params, body }
    }
}
