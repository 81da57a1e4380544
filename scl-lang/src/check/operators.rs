//! Checks operators. On arrays they become maps, and on tuples an operation per field.

use super::build;
use super::checker::Checker;
use super::convert::{describe, expected, join};
use super::failure::Checking;
use crate::diagnostic::Diagnostic;
use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::syntax::ast::{self, Operator};
use crate::tree::{Expr, ExprKind};
use crate::types::{ScalarType, Type};

impl<'a> Checker<'a> {
    pub fn binary(
        &mut self,
        op: Operator,
        left: &'a ast::Expr,
        right: &'a ast::Expr,
        span: Span,
    ) -> Checking<Expr> {
        let assignments = self.frame.assignments;
        let mut operands = self.each([left, right], Self::expr)?;
        let mut before = Vec::new();
        // Operands may be swapped or split up below, which must not reorder their assignments.
        if self.frame.assignments > assignments && !matches!(op, Operator::And | Operator::Or) {
            operands =
                operands.into_iter().map(|operand| self.frame.snapshot(operand, &mut before)).collect();
        }
        let result = self.operate(op, operands.remove(0), operands.remove(0), span)?;
        Ok(build::after(before, result))
    }

    pub fn operate(&mut self, op: Operator, left: Expr, right: Expr, span: Span) -> Checking<Expr> {
        if !accepts(op, &left.ty, &right.ty) {
            return Err(inapplicable(op, &left, &right, span).into());
        }
        let is_array = [&left, &right].iter().any(|side| matches!(side.ty, Type::Array { .. }));
        let scalar = match op {
            Operator::Eq | Operator::Ne if !is_array && (!is_scalar(&left.ty) || !is_scalar(&right.ty)) => {
                return self.compare_fields(op, left, right, span);
            }
            _ if !is_single(&left.ty) || !is_single(&right.ty) => {
                let each = |this: &mut Self, mut parts: Vec<Expr>| {
                    this.operate(op, parts.remove(0), parts.remove(0), span)
                };
                let operands = self.narrow_literals(left, right)?;
                return self.element_wise(operands, span, each);
            }
            _ if !is_scalar(&left.ty) || !is_scalar(&right.ty) => {
                return self.complex_operation(op, left, right, span);
            }
            Operator::And => {
                return Ok(build::conditional(left, right, build::constant(Scalar::Bool(false), span), span));
            }
            Operator::Or => {
                return Ok(build::conditional(left, build::constant(Scalar::Bool(true), span), right, span));
            }
            Operator::Gt => return self.scalar_binary(Binary::Lt, right, left, span),
            Operator::Ge => return self.scalar_binary(Binary::Le, right, left, span),
            Operator::Eq => Binary::Eq,
            Operator::Ne => Binary::Ne,
            Operator::Lt => Binary::Lt,
            Operator::Le => Binary::Le,
            Operator::BitOr => Binary::Or,
            Operator::BitXor => Binary::Xor,
            Operator::BitAnd => Binary::And,
            Operator::Shl => Binary::Shl,
            Operator::Shr => Binary::Shr,
            Operator::Add => Binary::Add,
            Operator::Sub => Binary::Sub,
            Operator::Mul => Binary::Mul,
            Operator::Div => Binary::Div,
            Operator::Rem => Binary::Rem,
            Operator::Pow => Binary::Pow,
        };
        self.scalar_binary(scalar, left, right, span)
    }

    /// The operands, with an array of float literals turned to `f32` if it meets an array of those.
    fn narrow_literals(&mut self, left: Expr, right: Expr) -> Checking<Vec<Expr>> {
        let narrows = join(&left.ty, &right.ty).is_some_and(|widest| {
            self.common_type(&[&left, &right], "the operands").is_ok_and(|ty| ty != widest)
        });
        Ok(if narrows { self.unify(vec![left, right], "the operands")?.0 } else { vec![left, right] })
    }

    /// `==` or `!=` on tuples, records or complex numbers.
    fn compare_fields(&mut self, op: Operator, left: Expr, right: Expr, span: Span) -> Checking<Expr> {
        let mut before = Vec::new();
        let [left, right] = [left, right]
            .map(|side| if is_scalar(&side.ty) { self.coerce(side, &Type::Complex) } else { Ok(side) });
        let (left, right) = (left?, right?);
        let (left, right) = (self.frame.fields(left, &mut before), self.frame.fields(right, &mut before));
        let combine = if op == Operator::Eq { Binary::And } else { Binary::Or };
        let mut verdict = build::constant(Scalar::Bool(op == Operator::Eq), span);
        for (left, right) in left.into_iter().zip(right) {
            verdict =
                build::binary(combine, ScalarType::Bool, verdict, self.operate(op, left, right, span)?, span);
        }
        Ok(build::after(before, verdict))
    }

    /// `op` on two scalars, after they have been brought to one type.
    pub fn scalar_binary(&mut self, op: Binary, left: Expr, right: Expr, span: Span) -> Checking<Expr> {
        let (mut operands, ty) = self.unify(vec![left, right], "the operands")?;
        let Type::Scalar(ty) = ty else { return Err(expected("a scalar", &operands[0]).into()) };
        Ok(build::binary(op, ty, operands.remove(0), operands.remove(0), span))
    }

    pub fn negate(&mut self, operand: Expr, span: Span) -> Checking<Expr> {
        match (&operand.kind, &operand.ty) {
            _ if !is_numeric(&operand.ty) => Err(expected("numbers after `-`", &operand).into()),
            // A negated literal is still a literal, so it can become an `f32`.
            (ExprKind::Const(value), _) => Ok(build::constant(Unary::Neg.apply(*value), span)),
            (_, &Type::Scalar(ty)) => Ok(build::unary(Unary::Neg, ty, operand, span)),
            (_, Type::Complex) => self.complex_function(Unary::Neg, operand, span),
            _ => self.element_wise(vec![operand], span, |this, mut parts| this.negate(parts.remove(0), span)),
        }
    }

    pub fn not(&mut self, operand: Expr, span: Span) -> Checking<Expr> {
        if operand.ty != Type::BOOL && *operand.ty.innermost() == Type::BOOL {
            return self
                .map_elements("not", vec![operand], span, |this, mut one| this.not(one.remove(0), span));
        }
        Ok(build::unary(Unary::Not, ScalarType::Bool, self.coerce(operand, &Type::BOOL)?, span))
    }

    /// Applies `each` one level down. The operands that are not scalars have one shape.
    fn element_wise(
        &mut self,
        operands: Vec<Expr>,
        span: Span,
        each: impl Fn(&mut Self, Vec<Expr>) -> Checking<Expr>,
    ) -> Checking<Expr> {
        if operands.iter().any(|operand| matches!(operand.ty, Type::Array { .. })) {
            return self.map_elements("arithmetic", operands, span, each);
        }
        let tuples = operands.iter().filter(|operand| !is_single(&operand.ty));
        let width = tuples.map(|operand| operand.ty.fields().len()).max().unwrap_or(0);
        let mut before = Vec::new();
        let mut columns = vec![Vec::new(); width];
        for operand in operands {
            let parts = match operand.ty {
                Type::Scalar(_) | Type::Complex => vec![self.frame.share(operand, &mut before); width],
                _ => self.frame.fields(operand, &mut before),
            };
            columns.iter_mut().zip(parts).for_each(|(column, part)| column.push(part));
        }
        let fields = columns.into_iter().map(|column| each(self, column)).collect::<Checking<_>>()?;
        Ok(build::after(before, build::tuple(fields, span)))
    }

    /// A map over those `operands` that are arrays. `each` gets an element of these, and the others whole.
    pub fn map_elements(
        &mut self,
        name: &str,
        operands: Vec<Expr>,
        span: Span,
        each: impl FnOnce(&mut Self, Vec<Expr>) -> Checking<Expr>,
    ) -> Checking<Expr> {
        let (mut arrays, mut elements, mut others, mut are_arrays) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut result_rank = 1;
        for operand in operands {
            are_arrays.push(matches!(operand.ty, Type::Array { .. }));
            if let Type::Array { rank, element } = &operand.ty {
                result_rank = *rank;
                elements.push((**element).clone());
                arrays.push(operand);
            } else {
                others.push(operand);
            }
        }
        let (f, result) =
            self.generate(name, others, &elements, span, |this, mut others, mut elements| {
                let next = |is_array| if is_array { elements.remove(0) } else { others.remove(0) };
                each(this, are_arrays.into_iter().map(next).collect())
            })?;
        Ok(build::map(arrays, f, build::array_of(result_rank, result), span))
    }
}

pub fn is_real(ty: &Type) -> bool {
    is_scalar(ty) && *ty != Type::BOOL
}

pub fn is_number(ty: &Type) -> bool {
    is_real(ty) || *ty == Type::Complex
}

pub fn has_complex(ty: &Type) -> bool {
    *ty.innermost() == Type::Complex || ty.innermost().fields().into_iter().any(has_complex)
}

/// Whether it is one number or bool.
fn is_single(ty: &Type) -> bool {
    is_scalar(ty) || *ty == Type::Complex
}

fn is_scalar(ty: &Type) -> bool {
    matches!(ty, Type::Scalar(_))
}

/// Whether it is a number, or arrays, grids and tuples of them.
fn is_numeric(ty: &Type) -> bool {
    match ty {
        Type::Array { element, .. } => is_numeric(element),
        Type::Tuple(fields) => !fields.is_empty() && fields.iter().all(is_numeric),
        _ => is_number(ty),
    }
}

/// Whether it is a scalar, or tuples and records of them.
fn has_equality(ty: &Type) -> bool {
    let fields = ty.fields();
    is_scalar(ty) || (!fields.is_empty() && fields.into_iter().all(has_equality))
}

fn accepts(op: Operator, left: &Type, right: &Type) -> bool {
    use Operator::*;
    let both = |ty: Type| *left == ty && *right == ty;
    let one_shape = is_single(left) || is_single(right) || join(left, right).is_some();
    let cells = [left, right].map(Type::innermost);
    match op {
        And | Or => both(Type::BOOL),
        Add | Sub | Mul | Div => is_numeric(left) && is_numeric(right) && one_shape,
        _ if cells != [left, right] => {
            (one_shape || cells[0] == left || cells[1] == right) && accepts(op, cells[0], cells[1])
        }
        Eq | Ne => has_equality(left) && has_equality(right) && join(left, right).is_some(),
        Lt | Le | Gt | Ge | Rem => is_real(left) && is_real(right),
        Pow => is_number(left) && is_number(right),
        BitOr | BitXor | BitAnd => both(Type::INT) || both(Type::BOOL),
        Shl | Shr => both(Type::INT),
    }
}

fn inapplicable(op: Operator, left: &Expr, right: &Expr, span: Span) -> Diagnostic {
    use Operator::*;
    let message =
        format!("`{}` does not apply to {} and {}", op.symbol(), describe(&left.ty), describe(&right.ty));
    let error = Diagnostic::error(span, message);
    let either = |test: fn(&Type) -> bool| test(&left.ty) || test(&right.ty);
    let help = match op {
        Lt | Le | Gt | Ge if either(has_complex) => return super::functions::no_order(span),
        BitXor if is_numeric(&left.ty) => "`^` is the exclusive or of ints; a power is `x ** y`",
        Add | Sub | Mul | Div if is_numeric(&left.ty) && is_numeric(&right.ty) => {
            "both sides must have one shape, or one must be a scalar; `spread` adds an axis"
        }
        Add | Sub | Mul | Div if either(|ty| *ty.innermost() == Type::BOOL) => {
            "count a bool with `if c { 1 } else { 0 }`, or an array of them with `where(c, 1, 0)`"
        }
        Add | Sub | Mul | Div => "arithmetic applies to numbers, and to arrays, grids and tuples of numbers",
        And | Or if either(|ty| matches!(ty, Type::Array { .. })) => "`&` and `|` apply element by element",
        And | Or => "both sides must be `bool`",
        _ => return error,
    };
    error.help(help)
}
