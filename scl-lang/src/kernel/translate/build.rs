//! Short constructors for the typed tree.

pub use crate::check::build::{after, effect, into_block};

use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::tree::{Access, Expr, ExprKind, Form, LocalId, Stmt, StmtKind, Subscript};
use crate::types::{ScalarType, Type};

pub fn constant(value: Scalar, span: Span) -> Expr {
    Expr { kind: ExprKind::Const(value), ty: Type::Scalar(value.ty()), span }
}

pub fn int(value: i64, span: Span) -> Expr {
    constant(Scalar::Int(value), span)
}

pub fn boolean(value: bool, span: Span) -> Expr {
    constant(Scalar::Bool(value), span)
}

pub fn scalar_type(expr: &Expr) -> Option<ScalarType> {
    if let Type::Scalar(ty) = expr.ty { Some(ty) } else { None }
}

fn operand_type(expr: &Expr) -> ScalarType {
    scalar_type(expr).expect("bug in spp: an operand is not a scalar")
}

/// A conversion to the type that `a` has already is left out.
pub fn unary(op: Unary, a: Expr, span: Span) -> Expr {
    if op == Unary::Convert(operand_type(&a)) {
        return a;
    }
    Expr { ty: Type::Scalar(op.result(operand_type(&a))), kind: ExprKind::Unary(op, Box::new(a)), span }
}

pub fn binary(op: Binary, a: Expr, b: Expr, span: Span) -> Expr {
    Expr {
        ty: Type::Scalar(op.result(operand_type(&a))),
        kind: ExprKind::Binary(op, Box::new(a), Box::new(b)),
        span,
    }
}

/// The branches have the type `ty`, or end in a jump.
pub fn choice(condition: Expr, then: Expr, otherwise: Expr, ty: Type) -> Expr {
    let span = condition.span;
    Expr { kind: ExprKind::If(Box::new(condition), into_block(then), into_block(otherwise)), ty, span }
}

pub fn and(a: Expr, b: Expr) -> Expr {
    let span = a.span;
    choice(a, b, boolean(false, span), Type::BOOL)
}

pub fn or(a: Expr, b: Expr) -> Expr {
    let span = a.span;
    choice(a, boolean(true, span), b, Type::BOOL)
}

pub fn form(form: Form, ty: Type, span: Span) -> Expr {
    Expr { kind: ExprKind::Form(Box::new(form)), ty, span }
}

pub fn length(array: Expr, span: Span) -> Expr {
    form(Form::Extent(array, 0), Type::INT, span)
}

pub fn concat(front: Expr, back: Expr, span: Span) -> Expr {
    let ty = front.ty.clone();
    form(Form::Concat(vec![front, back]), ty, span)
}

pub fn access(whole: Expr, access: Access, ty: Type, span: Span) -> Expr {
    Expr { kind: ExprKind::Access(Box::new(whole), Box::new(access)), ty, span }
}

/// Item `number` of an array, or field `number` of a tuple or record.
pub fn item(whole: Expr, number: usize) -> Expr {
    let span = whole.span;
    let (step, ty) = match &whole.ty {
        Type::Array { element, .. } => {
            (Access::Index(vec![Subscript::At(int(number as i64, span))], span), Type::clone(element))
        }
        other => (Access::Field(number), other.fields()[number].clone()),
    };
    access(whole, step, ty, span)
}

/// An array, tuple or record of type `ty`.
pub fn compound(items: Vec<Expr>, ty: Type, span: Span) -> Expr {
    let kind =
        if matches!(ty, Type::Array { .. }) { ExprKind::Array(items) } else { ExprKind::Fields(items) };
    Expr { kind, ty, span }
}

pub fn bind(local: LocalId, value: Expr) -> Stmt {
    Stmt { span: value.span, kind: StmtKind::Let(local, value) }
}

pub fn perform(expr: Expr) -> Stmt {
    Stmt { span: expr.span, kind: StmtKind::Expr(expr) }
}

pub(super) fn zero(ty: &Type, span: Span) -> Expr {
    match ty {
        Type::Scalar(ty) => constant(Scalar::zero(*ty), span),
        _ => compound(ty.fields().into_iter().map(|field| zero(field, span)).collect(), ty.clone(), span),
    }
}
