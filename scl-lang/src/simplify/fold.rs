//! Identities that need nothing but the operation itself. Float arithmetic folds only where no result can
//! change, NaN and the sign of zero included.

use crate::ir::{Atom, Op};
use crate::operators::identity;
use crate::scalar::{Binary, Scalar};

/// The atom that `op` always gives, if that is plain from its operands.
pub fn locally(op: &Op) -> Option<Atom> {
    match *op {
        Op::Unary(op, Atom::Const(a)) => Some(Atom::Const(op.apply(a))),
        Op::Binary(op, Atom::Const(a), Atom::Const(b)) => Some(Atom::Const(op.apply(a, b))),
        Op::Binary(op, a, Atom::Const(b)) => with_constant(op, a, b),
        Op::Binary(op, Atom::Const(a), b) if op.commutes() => with_constant(op, b, a),
        Op::Binary(Binary::And | Binary::Or | Binary::Min | Binary::Max, a, b) if a == b => Some(a),
        Op::Select(Atom::Const(known), a, b) => Some(if known.is_true() { a } else { b }),
        Op::Select(condition, a, b) if (a.as_bool(), b.as_bool()) == (Some(true), Some(false)) => {
            Some(condition)
        }
        Op::Select(_, a, b) if a == b => Some(a),
        _ => None,
    }
}

fn with_constant(op: Binary, a: Atom, b: Scalar) -> Option<Atom> {
    use Binary::*;
    match (op, b) {
        (Add | Sub | Or | Xor | Shl | Shr, Scalar::Int(0))
        | (Mul | Div | Pow, Scalar::Int(1) | Scalar::F64(1.0) | Scalar::F32(1.0))
        | (And | Eq, Scalar::Bool(true))
        | (Or | Xor | Ne, Scalar::Bool(false)) => Some(a),
        (Mul | And, Scalar::Int(0)) | (And, Scalar::Bool(false)) | (Or, Scalar::Bool(true)) => {
            Some(Atom::Const(b))
        }
        (Rem, Scalar::Int(1)) => Some(Atom::int(0)),
        (Add | Min | Max | And, _) if b == identity(op, b.ty()) => Some(a),
        _ => None,
    }
}
