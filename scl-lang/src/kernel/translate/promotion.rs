//! Variables that start as an int literal and are then given floats, as in `let s = 0; s += x;`.
//!
//! Such a variable is *promoted*: it is a float from the start. That computes what the interpreter does as long
//! as every read of it would turn an int into a float anyway.

use std::collections::HashSet;

use super::build::constant;
use super::{Attempt, Translator};
use crate::kernel::arithmetic::Operation;
use crate::scalar::Scalar;
use crate::source::Span;
use crate::tree::{Expr, ExprKind, LocalId};
use crate::types::Type;

#[derive(Default)]
pub struct Promotions {
    pub locals: HashSet<LocalId>,
    /// The reads of them that could tell an int from a float.
    telling: Vec<(LocalId, Span)>,
}

/// The first value of a variable that later uses have shown to be a `known`, if it is promoted.
pub fn promoted_literal(value: &rhai::Expr, known: Option<&Type>, span: Span) -> Option<Expr> {
    match (value, known) {
        (rhai::Expr::IntegerConstant(value, _), Some(&Type::F64)) => {
            Some(constant(Scalar::F64(*value as f64), span))
        }
        _ => None,
    }
}

impl Promotions {
    pub fn note_read(&mut self, value: &Expr) {
        self.telling.extend(self.read_by(value));
    }

    /// Notes that `value` goes where an int would become a float.
    pub fn note_conversion(&mut self, value: &Expr) {
        let read = self.read_by(value);
        self.telling.retain(|telling| Some(*telling) != read);
    }

    pub fn note_operation(&mut self, operation: &Operation, operands: &[Expr]) {
        let is_surely_float = |operand: &Expr| operand.ty == Type::F64 && self.read_by(operand).is_none();
        if operation.takes_only_floats() || operands.iter().any(is_surely_float) {
            operands.iter().for_each(|operand| self.note_conversion(operand));
        }
    }

    fn read_by(&self, value: &Expr) -> Option<(LocalId, Span)> {
        match value.kind {
            ExprKind::Local(local) if self.locals.contains(&local) => Some((local, value.span)),
            _ => None,
        }
    }
}

impl Translator<'_> {
    pub(super) fn require_promotions_unseen(&mut self) -> Attempt<()> {
        let Some(&(local, span)) = self.promotions.telling.first() else { return Ok(()) };
        let name = &self.locals[local.0].name;
        self.obstacle(span, format!("`{name}` may be an int or a float here; start it as a float"))
    }
}
