//! The built-in names, and the checks of those that are not forms: scalar functions, `assert` and `print`.

use std::collections::VecDeque;

use super::build;
use super::builtin_names::{Builtin, misused};
use super::checker::Checker;
use super::convert::{NEVER, expected};
use super::failure::Checking;
use super::operators::is_number;
use super::values::{Callable, Value};
use crate::diagnostic::Diagnostic;
use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::syntax::ast::{self, Operator};
use crate::tree::{Expr, ExprKind, Stmt, StmtKind};
use crate::types::{ScalarType, Type};

/// The arguments of a built-in function, taken from the left. Their number has been checked.
pub struct Arguments<'a>(pub VecDeque<Value<'a>>);

impl<'a> Arguments<'a> {
    pub fn data(&mut self) -> Checking<Expr> {
        self.next().into_data()
    }

    pub fn function(&mut self) -> Checking<Callable<'a>> {
        self.next().into_function()
    }

    fn number(&mut self) -> Checking<(Expr, ScalarType)> {
        let value = self.data()?;
        match value.ty {
            Type::Scalar(ty) if is_number(&value.ty) => Ok((value, ty)),
            Type::Array { .. } => {
                Err(expected("a number", &value).help("apply it to each element with `map`").into())
            }
            _ => Err(expected("a number", &value).into()),
        }
    }

    fn next(&mut self) -> Value<'a> {
        self.0.pop_front().expect("bug in spp: a built-in function takes more arguments than it lists")
    }
}

impl<'a> Checker<'a> {
    pub fn builtin(
        &mut self,
        name: &str,
        builtin: Builtin,
        args: Vec<Value<'a>>,
        span: Span,
    ) -> Checking<Expr> {
        let mut args = Arguments(args.into());
        let error = match builtin {
            Builtin::Unary(op) => return self.unary_function(op, args.number()?, span),
            Builtin::Binary(op) => return self.binary_function(op, args.number()?.0, args.number()?.0, span),
            Builtin::Add => return self.operate(Operator::Add, args.data()?, args.data()?, span),
            Builtin::Mul => return self.operate(Operator::Mul, args.data()?, args.data()?, span),
            Builtin::Form(form) => return self.form(form, args, span),
            Builtin::Pipe | Builtin::Assert | Builtin::Print => {
                Diagnostic::error(span, format!("`{name}` cannot be passed as a function"))
            }
            Builtin::Range => Diagnostic::error(span, "`range` stands only after `for … in`")
                .help("`iota(n)` makes an array"),
        };
        Err(error.into())
    }

    fn unary_function(&mut self, op: Unary, (operand, ty): (Expr, ScalarType), span: Span) -> Checking<Expr> {
        if ty.is_float() || matches!(op, Unary::Abs | Unary::Convert(_)) {
            return Ok(build::unary(op, ty, operand, span));
        }
        Ok(build::unary(op, ScalarType::F64, self.coerce(operand, &Type::F64)?, span))
    }

    fn binary_function(&mut self, op: Binary, left: Expr, right: Expr, span: Span) -> Checking<Expr> {
        let ty = match op {
            Binary::Random => Type::INT,
            Binary::Atan2 if left.ty == Type::INT && right.ty == Type::INT => Type::F64,
            _ => return self.scalar_binary(op, left, right, span),
        };
        let (left, right) = (self.coerce(left, &ty)?, self.coerce(right, &ty)?);
        self.scalar_binary(op, left, right, span)
    }

    pub fn assert(&mut self, args: &'a [ast::Expr], span: Span) -> Checking<Expr> {
        let (condition, message) = match args {
            [condition] => (condition, self.sources.text(condition.span)),
            [condition, ast::Expr { kind: ast::ExprKind::Text(message), .. }] => {
                (condition, message.as_str())
            }
            _ => return Err(misused("assert", span).into()),
        };
        let condition = self.expr_as(condition, &Type::BOOL)?;
        // Like a jump, `assert(false, …)` may end a branch whose siblings give a value.
        let fails = matches!(condition.kind, ExprKind::Const(Scalar::Bool(false)));
        let kind = StmtKind::Assert { condition, message: message.to_owned() };
        let effect = build::effect(vec![Stmt { kind, span }], span);
        Ok(if fails { Expr { ty: NEVER, ..effect } } else { effect })
    }

    pub fn print(&mut self, args: &'a [ast::Expr], span: Span) -> Checking<Expr> {
        let [ast::Expr { kind: ast::ExprKind::Text(label), .. }, values @ ..] = args else {
            return Err(misused("print", span).into());
        };
        let kind = StmtKind::Print { label: label.clone(), values: self.each(values, Self::expr)? };
        Ok(build::effect(vec![Stmt { kind, span }], span))
    }
}
