//! The conversions that happen by themselves, made explicit: an int or an `f32` widens, a float literal
//! narrows to `f32`, and `[]` or a block that always jumps takes the type that its context asks for.

use super::build;
use super::checker::{Checker, Checking};
use crate::diagnostic::Diagnostic;
use crate::scalar::Unary;
use crate::source::Span;
use crate::tree::{Block, Expr, ExprKind, Form, Stmt, StmtKind};
use crate::types::{ScalarType, Type};

/// The type of what is never there: the elements of `[]`, and the result of a block that always jumps.
/// No program can write a record without fields, so it is free for this use.
pub const NEVER: Type = Type::Record(Vec::new());

/// A type as messages quote it.
pub fn describe(ty: &Type) -> String {
    format!("`{}`", ty.to_string().replace(&NEVER.to_string(), "_"))
}

pub fn type_size(ty: &Type) -> usize {
    match ty {
        Type::Array { element, .. } => 1 + type_size(element),
        _ => 1 + ty.fields().into_iter().map(type_size).sum::<usize>(),
    }
}

/// Whether it holds the type of a `[]` that still waits for a context.
pub fn is_open(ty: &Type) -> bool {
    match ty {
        Type::Array { element, .. } => **element == NEVER || is_open(element),
        _ => ty.fields().into_iter().any(is_open),
    }
}

pub fn require_known(expr: &Expr) -> Checking<()> {
    if is_open(&expr.ty) { Err(unknown_type(expr.span).into()) } else { Ok(()) }
}

pub fn unknown_type(array: Span) -> Diagnostic {
    Diagnostic::error(array, "the type of this empty array is unknown")
        .help("declare it, as in `let xs: [int] = [];`")
}

pub fn expected(wanted: &str, found: &Expr) -> Diagnostic {
    Diagnostic::error(found.span, format!("expected {wanted}, found {}", describe(&found.ty)))
}

/// The least type that both convert to.
pub fn join(a: &Type, b: &Type) -> Option<Type> {
    match (a, b) {
        _ if a == b || *b == NEVER => Some(a.clone()),
        _ if *a == NEVER => Some(b.clone()),
        (Type::Scalar(ScalarType::Bool), _) | (_, Type::Scalar(ScalarType::Bool)) => None,
        (Type::Scalar(_), Type::Scalar(_)) if *a == Type::F64 || *b == Type::F64 => Some(Type::F64),
        (Type::Scalar(_), Type::Scalar(_)) => Some(Type::F32),
        (Type::Array { rank, element }, Type::Array { rank: other_rank, element: other })
            if rank == other_rank =>
        {
            Some(build::array_of(*rank, join(element, other)?))
        }
        (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
            a.iter().zip(b).map(|(a, b)| join(a, b)).collect::<Option<_>>().map(Type::Tuple)
        }
        (Type::Record(a), Type::Record(b)) if a.len() == b.len() => {
            let field = |((name, a), (other, b)): (&(String, Type), &(String, Type))| {
                Some((name.clone(), join(a, b).filter(|_| name == other)?))
            };
            a.iter().zip(b).map(field).collect::<Option<_>>().map(Type::Record)
        }
        _ => None,
    }
}

/// The join of types that must agree. `what` names their owners, in the plural.
pub fn join_all(types: impl IntoIterator<Item = (Type, Span)>, what: &str) -> Checking<Type> {
    let (mut joined, mut first) = (NEVER, None);
    for (ty, span) in types {
        let Some(wider) = join(&joined, &ty) else {
            let error = Diagnostic::error(span, format!("{what} must have one type"));
            let error = error.label(first.unwrap_or(span), format!("this is {}", describe(&joined)));
            return Err(error.label(span, format!("this is {}", describe(&ty))).into());
        };
        if wider != joined {
            (joined, first) = (wider, Some(span));
        }
    }
    Ok(joined)
}

fn has_f32(ty: &Type) -> bool {
    match ty {
        Type::Array { element, .. } => has_f32(element),
        _ => *ty == Type::F32 || ty.fields().into_iter().any(has_f32),
    }
}

impl Checker<'_> {
    /// The type that all of `exprs` convert to. Float literals among them yield to an `f32`.
    pub fn common_type(&self, exprs: &[&Expr], what: &str) -> Checking<Type> {
        let widest = join_all(exprs.iter().map(|expr| (expr.ty.clone(), expr.span)), what)?;
        let narrower = exprs
            .iter()
            .map(|expr| &expr.ty)
            .find(|ty| **ty != widest && join(ty, &widest).is_some() && has_f32(ty));
        Ok(narrower.filter(|ty| exprs.iter().all(|expr| self.converts(expr, ty))).cloned().unwrap_or(widest))
    }

    pub fn converts(&self, expr: &Expr, to: &Type) -> bool {
        if expr.ty != NEVER && join(&expr.ty, to).as_ref() == Some(to) {
            return true;
        }
        let block_converts = |block: &Block| match &block.result {
            Some(result) => self.converts(result, to),
            None => expr.ty != Type::UNIT,
        };
        let gives = |function, to| {
            self.instances.sole_result(function).is_some_and(|result| self.converts(result, to))
        };
        match (&expr.kind, to) {
            (ExprKind::Const(_), _) => expr.ty == Type::F64 && *to == Type::F32,
            (ExprKind::Array(elements), Type::Array { rank: 1, element }) => {
                elements.iter().all(|each| self.converts(each, element))
            }
            (ExprKind::Fields(fields), _) => {
                join(&expr.ty, to).is_some()
                    && fields.iter().zip(to.fields()).all(|(field, ty)| self.converts(field, ty))
            }
            (ExprKind::If(_, then, otherwise), _) => block_converts(then) && block_converts(otherwise),
            (ExprKind::Block(block), _) => block_converts(block),
            (ExprKind::Call(function, _), _) => gives(*function, to),
            (ExprKind::Form(form), Type::Array { element, .. }) => match &**form {
                Form::Tabulate { f, .. } | Form::Map { f, .. } => {
                    join(&expr.ty, to).is_some() && gives(f.function, element)
                }
                _ => false,
            },
            _ => expr.ty == *to,
        }
    }

    /// `expr` as a value of type `to`.
    pub fn coerce(&mut self, expr: Expr, to: &Type) -> Checking<Expr> {
        if expr.ty != *to && !self.converts(&expr, to) {
            return Err(mismatch(&expr, to).into());
        }
        self.convert(expr, to)
    }

    /// As `coerce`, for an expression that is known to convert.
    fn convert(&mut self, mut expr: Expr, to: &Type) -> Checking<Expr> {
        if expr.ty == *to {
            return Ok(expr);
        }
        let span = expr.span;
        let kind = match (expr.kind, to) {
            (ExprKind::Const(value), Type::Scalar(to)) => ExprKind::Const(Unary::Convert(*to).apply(value)),
            (ExprKind::Array(elements), Type::Array { element, .. }) => {
                ExprKind::Array(self.coerce_all(elements, element)?)
            }
            (ExprKind::Fields(fields), _) => ExprKind::Fields(self.convert_fields(fields, to)?),
            (ExprKind::If(condition, then, otherwise), _) => {
                ExprKind::If(condition, self.coerce_block(then, to)?, self.coerce_block(otherwise, to)?)
            }
            (ExprKind::Block(block), _) => ExprKind::Block(self.coerce_block(block, to)?),
            (kind, _) => {
                expr.kind = kind;
                return self.convert_computed(expr, to);
            }
        };
        Ok(Expr { kind, ty: to.clone(), span })
    }

    pub fn coerce_all(&mut self, exprs: Vec<Expr>, to: &Type) -> Checking<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.coerce(expr, to)).collect()
    }

    /// Gives `exprs` their common type, which comes with them.
    pub fn unify(&mut self, exprs: Vec<Expr>, what: &str) -> Checking<(Vec<Expr>, Type)> {
        let ty = self.common_type(&exprs.iter().collect::<Vec<_>>(), what)?;
        Ok((self.coerce_all(exprs, &ty)?, ty))
    }

    fn convert_fields(&mut self, fields: Vec<Expr>, to: &Type) -> Checking<Vec<Expr>> {
        fields.into_iter().zip(to.fields()).map(|(field, ty)| self.convert(field, ty)).collect()
    }

    fn coerce_block(&mut self, block: Block, to: &Type) -> Checking<Block> {
        let result = block.result.map(|result| self.coerce(*result, to)).transpose()?;
        Ok(Block { stmts: block.stmts, result: result.map(Box::new) })
    }

    /// Converts a computed value, part by part.
    fn convert_computed(&mut self, expr: Expr, to: &Type) -> Checking<Expr> {
        let span = expr.span;
        match (expr.ty.clone(), to) {
            (Type::Scalar(from), Type::Scalar(to)) => Ok(build::unary(Unary::Convert(*to), from, expr, span)),
            (Type::Array { rank: 1, element }, _) if *element == NEVER => {
                let empty = Expr { kind: ExprKind::Array(Vec::new()), ty: to.clone(), span };
                Ok(build::after(vec![Stmt { kind: StmtKind::Expr(expr), span }], empty))
            }
            (_, Type::Array { element, .. }) => {
                self.map_elements("convert", vec![expr], span, |this, mut each| {
                    this.convert(each.remove(0), element)
                })
            }
            _ => {
                let mut before = Vec::new();
                let fields = self.frame.fields(expr, &mut before);
                let kind = ExprKind::Fields(self.convert_fields(fields, to)?);
                Ok(build::after(before, Expr { kind, ty: to.clone(), span }))
            }
        }
    }
}

fn mismatch(found: &Expr, to: &Type) -> Diagnostic {
    if let ExprKind::Block(Block { result: Some(result), .. }) = &found.kind {
        return mismatch(result, to);
    }
    let error = expected(&describe(to), found);
    match (&found.ty, to) {
        (Type::Scalar(from), &Type::INT) if from.is_float() => {
            error.help("nothing converts to `int` by itself; `to_int` truncates")
        }
        (&Type::F64, &Type::F32) => error.help("only a literal narrows by itself; use `to_f32`"),
        (Type::Array { element: from, .. }, Type::Array { element: to, .. })
            if **from == Type::F64 && **to == Type::F32 =>
        {
            error.help("only a literal narrows by itself; use `map(xs, to_f32)`")
        }
        (&Type::INT, &Type::BOOL) => error.help("compare it, as in `n != 0`"),
        (&Type::BOOL, Type::Scalar(_)) => error.help("write `if c { 1 } else { 0 }`"),
        (ty, _) if *ty == Type::UNIT => error
            .help("a block gives its last expression, which must have no `;`, and an `if` needs an `else`"),
        _ => error,
    }
}
