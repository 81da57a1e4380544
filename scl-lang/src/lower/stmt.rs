//! Blocks and statements.

use super::Lowerer;
use super::frame::{Flow, Jumped, Slot};
use super::survey::{self, Node};
use super::value::{Passing, TRUE, Value};
use crate::fault::FaultKind;
use crate::ir::{Atom, Intrinsic, Op};
use crate::tree::{Access, Attribute, Block, Expr, ExprKind, LocalId, Stmt, StmtKind, Subscript};
use crate::types::Type;

impl<'a> Lowerer<'a> {
    pub fn block(&mut self, block: &'a Block, ty: &Type) -> Flow<Value> {
        let code = Node::Block(block).children();
        for (position, stmt) in block.stmts.iter().enumerate() {
            self.stmt(stmt, &code[position + 1..])?;
        }
        match &block.result {
            Some(result) => self.expr(result),
            None => Ok(self.blank(ty)),
        }
    }

    /// Applies them to the context.
    pub fn attributes(&mut self, attributes: &'a [Attribute]) -> Flow<()> {
        for attribute in attributes {
            match attribute {
                Attribute::On(unit) => self.context.on = Some(*unit),
                Attribute::Expect(trips) => self.context.expect = Some(self.expr(trips)?.scalar()),
                Attribute::Async(levels) => self.context.levels = Some(self.expr(levels)?.scalar()),
                Attribute::Cost(_) => {}
                Attribute::Layout(owner) => self.set_owner(owner)?,
                Attribute::Topology(topology) => self.set_topology(topology)?,
            }
        }
        Ok(())
    }

    /// `rest` is what follows in its block.
    fn stmt(&mut self, stmt: &'a Stmt, rest: &[Node<'a>]) -> Flow<()> {
        self.at(stmt.span, |this| this.stmt_kind(&stmt.kind, rest))
    }

    fn stmt_kind(&mut self, kind: &'a StmtKind, rest: &[Node<'a>]) -> Flow<()> {
        match kind {
            StmtKind::Let(local, expr) => {
                let value = self.detached(expr, |whole| survey::outlives_update(*local, whole, rest))?;
                self.bind(*local, value);
            }
            StmtKind::Assign { local, path, value } => self.assignment(*local, path, value)?,
            StmtKind::Expr(expr) => drop(self.expr(expr)?),
            StmtKind::While { condition, body } => self.while_loop(condition, body)?,
            StmtKind::For { counter, start, end, step, body } => {
                let range = [self.expr(start)?, self.expr(end)?, self.expr(step)?];
                self.for_loop(*counter, range.map(|bound| bound.scalar()), body)?;
            }
            StmtKind::ForEach { element, array, body } => {
                let array = self.detached(array, |whole| Node::Block(body).updates(whole))?;
                self.for_each(*element, &array.into_array(), body)?;
            }
            StmtKind::Continue => return self.jump(Slot::Skipping),
            StmtKind::Break => return self.jump(Slot::Leaving),
            StmtKind::Return(expr) => {
                let value = self.expr(expr)?;
                self.frame.set(Slot::Result, value);
                return self.jump(Slot::Returned);
            }
            StmtKind::Assert { condition, texts, values } => {
                let holds = self.expr(condition)?.scalar();
                let values: Vec<_> = self.exprs(values)?.iter().map(Value::scalar).collect();
                self.check(holds, FaultKind::Assertion(texts.clone()), &values);
            }
            StmtKind::Print { label, values } => {
                let tuple = Value::Fields(self.exprs(values)?);
                let leaves = self.atoms(&tuple, Passing::Leaves);
                let types = values.iter().map(|value| value.ty.clone()).collect();
                self.push(Vec::new(), Op::Print { label: label.clone(), types, leaves });
            }
            StmtKind::Output { index, value } => {
                let value = self.expr(value)?;
                self.outputs[*index] = self.atoms(&value, Passing::Leaves);
            }
            StmtKind::Attributed(attributes, stmts) => {
                self.attributes(attributes)?;
                let expects = attributes.iter().any(|own| matches!(own, Attribute::Expect(_)));
                let expected = self.context.expect.filter(|_| expects);
                stmts.iter().try_for_each(|stmt| self.stmt(stmt, rest))?;
                if let (Some(usual), [Stmt { kind: StmtKind::Let(local, expr), .. }]) = (expected, &stmts[..])
                {
                    self.expect_value(*local, &expr.ty, usual);
                }
            }
        }
        Ok(())
    }

    /// Notes the likely value of an int or a bool, for whoever cannot know the real one.
    fn expect_value(&mut self, local: LocalId, ty: &Type, usual: Atom) {
        let usual = match *ty {
            Type::INT => usual,
            Type::BOOL => Atom::bool(usual.as_int() != Some(0)),
            _ => return,
        };
        if let Some(value @ Atom::Var(_)) = self.frame.get(Slot::Local(local)).map(Value::scalar) {
            let marked = self.emit(Op::Intrinsic(Intrinsic::Usually, vec![value, usual]), ty.leaves());
            self.bind(local, Value::Scalar(marked[0].into()));
        }
    }

    fn jump(&mut self, flag: Slot) -> Flow<()> {
        self.frame.set_flags(flag, TRUE);
        Err(Jumped)
    }

    /// The value of `expr`, with a copy for each view of a variable that is `updated_meanwhile`: while the view
    /// shared its columns, each update would copy them whole.
    fn detached(&mut self, expr: &'a Expr, updated_meanwhile: impl Fn(LocalId) -> bool) -> Flow<Value> {
        Ok(self.expr(expr)?.map_arrays(&mut |array| {
            let copy = array.borrowed && self.frame.updaters_of(&array).any(&updated_meanwhile);
            if copy { self.copy(&array) } else { array }
        }))
    }

    fn assignment(&mut self, local: LocalId, path: &'a [Access], expr: &'a Expr) -> Flow<()> {
        let value = match (path, self.slack_on(local, path)) {
            ([], _) if self.frame.slack.iter().any(|place| place.0 == local) => {
                self.update_spaced(local, expr)?
            }
            ([], _) => self.replacement(local, expr)?,
            (_, Some(fields)) => {
                let path = &path[fields.len()..];
                let pieces = survey::concat_operands(expr).filter(|_| path.len() == 1);
                let pieces = self.exprs(pieces.unwrap_or(std::slice::from_ref(expr)))?;
                let steps = path.iter().map(|access| self.step(access)).collect::<Flow<Vec<_>>>()?;
                let mut whole = self.frame.local(local);
                let rows = whole.field_mut(&fields);
                *rows = self.assign_spaced(rows.clone(), &steps, pieces);
                whole
            }
            _ => {
                let value = self.expr(expr)?;
                let steps = path.iter().map(|access| self.step(access)).collect::<Flow<Vec<_>>>()?;
                self.assign(self.frame.local(local), &steps, value)
            }
        };
        self.bind(local, value);
        Ok(())
    }

    /// The new value of a variable. An array that extends or narrows its old value takes over its columns.
    fn replacement(&mut self, local: LocalId, expr: &'a Expr) -> Flow<Value> {
        let is_local = |expr: &Expr| matches!(expr.kind, ExprKind::Local(read) if read == local);
        let is_tail = |expr: &Expr| match &expr.kind {
            ExprKind::Access(whole, access) => {
                is_local(whole)
                    && matches!(&**access, Access::Index(picks, _) if matches!(picks[..], [Subscript::Range(_, None)]))
            }
            _ => false,
        };
        let grows = |all: &&[Expr]| all.first().is_some_and(|first| is_local(first) || is_tail(first));
        if let Some(operands) = survey::concat_operands(expr).filter(grows) {
            let drops_head = is_tail(&operands[0]);
            let mut arrays: Vec<_> = self.exprs(operands)?.into_iter().map(Value::into_array).collect();
            if drops_head && self.context.in_loop && !self.frame.local(local).into_array().borrowed {
                arrays[0] = self.as_queue(arrays[0].clone());
            }
            return Ok(Value::Array(self.at(expr.span, |this| this.concat(arrays, true))));
        }
        let mut value = self.expr(expr)?;
        if matches!(&expr.kind, ExprKind::Access(whole, _) if is_local(whole))
            && let (Value::Array(view), Value::Array(old)) = (&mut value, self.frame.local(local))
        {
            view.borrowed = old.borrowed || view.strides.is_some();
        }
        Ok(value)
    }
}
