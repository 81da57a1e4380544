//! Evaluates expressions, from left to right.

use std::sync::Arc;

use super::{Array, Machine, Outcome, Value, fault_on, size};
use crate::scalar::{Binary, Unary};
use crate::source::Span;
use crate::tree::{Expr, ExprKind};

impl Machine<'_> {
    pub(super) fn eval(&mut self, expr: &Expr) -> Outcome {
        match &expr.kind {
            ExprKind::Const(scalar) => Ok(Value::Scalar(*scalar)),
            ExprKind::Local(local) => Ok(self.stack[self.frame + local.0].clone()),
            ExprKind::Unary(op, a) => self.unary(*op, a, expr.span),
            ExprKind::Binary(op, a, b) => self.binary(*op, a, b, expr.span),
            ExprKind::Fields(fields) => self.eval_all(fields).map(Value::tuple),
            ExprKind::Array(elements) => self.eval_all(elements).map(Value::list),
            ExprKind::Access(whole, access) => self.read(whole, access),
            ExprKind::If(condition, then, otherwise) => {
                let branch = if self.holds(condition)? { then } else { otherwise };
                self.block(branch)
            }
            ExprKind::Block(block) => self.block(block),
            ExprKind::Call(function, args) => {
                let args = self.eval_all(args)?;
                self.call(*function, args, expr.span)
            }
            ExprKind::Form(form) => self.form(form, expr.span),
        }
    }

    pub(super) fn eval_all(&mut self, exprs: &[Expr]) -> Outcome<Vec<Value>> {
        exprs.iter().map(|expr| self.eval(expr)).collect()
    }

    pub(super) fn holds(&mut self, condition: &Expr) -> Outcome<bool> {
        Ok(self.eval(condition)?.scalar().is_true())
    }

    pub(super) fn int(&mut self, expr: &Expr) -> Outcome<i64> {
        Ok(self.eval(expr)?.scalar().to_int())
    }

    pub(super) fn array(&mut self, expr: &Expr) -> Outcome<Arc<Array>> {
        Ok(self.eval(expr)?.array().clone())
    }

    pub(super) fn extents(&mut self, extents: &[Expr], span: Span) -> Outcome<Vec<usize>> {
        extents.iter().map(|extent| size(self.int(extent)?, span)).collect()
    }

    fn unary(&mut self, op: Unary, a: &Expr, span: Span) -> Outcome {
        let a = self.eval(a)?.scalar();
        match op.fault(a) {
            Some(kind) => Err(fault_on(span, kind, vec![a])),
            None => Ok(Value::Scalar(op.apply(a))),
        }
    }

    fn binary(&mut self, op: Binary, a: &Expr, b: &Expr, span: Span) -> Outcome {
        let (a, b) = (self.eval(a)?.scalar(), self.eval(b)?.scalar());
        match op.fault(b) {
            Some(kind) => Err(fault_on(span, kind, vec![a, b])),
            None => Ok(Value::Scalar(op.apply(a, b))),
        }
    }
}
