//! The walker's own arithmetic and checks. An unknown operand gives an unknown result, and passes any check.

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::{Atom, Op};
use scl_lang::scalar::{Binary, Scalar};

use super::{Driver, Value, Walker};
use crate::plan::Node;

impl<D: Driver> Walker<'_, D> {
    pub(super) fn scalar(&mut self, op: &Op, node: &Node) -> Result<(), D::Error> {
        let value = |atom: &Atom| self.frame.scalar(*atom);
        let ints = |a, b| Some((value(a)?.to_int(), value(b)?.to_int()));
        let result = match op {
            op if op.is_arithmetic() => arithmetic(op, value),
            Op::Choice(count) => Some(Scalar::Int(self.driver.choice(node.site, *count) as i64)),
            Op::Team => {
                let (size, children) = self.team.size_and_children();
                let sharing = if self.team.is_one_memory() { size } else { 0 };
                let values = [size, children, sharing].map(|count| Value::Scalar(Scalar::Int(count as i64)));
                self.frame.bind(&node.results, values.into());
                return Ok(());
            }
            Op::Check { holds, fault, values } if value(holds) == Some(Scalar::Bool(false)) => {
                return self.fail(node, fault.clone(), values);
            }
            Op::Bounds { index, length } if ints(index, length).is_some_and(|(i, n)| i < 0 || i >= n) => {
                return self.fail(node, FaultKind::Index, &[*index, *length]);
            }
            Op::SameSize(a, b) if ints(a, b).is_some_and(|(a, b)| a != b) => {
                return self.fail(node, FaultKind::UnequalSizes, &[*a, *b]);
            }
            _ => return Ok(()),
        };
        self.frame.0.insert(node.results[0], result.into());
        Ok(())
    }

    fn fail(&mut self, node: &Node, kind: FaultKind, values: &[Atom]) -> Result<(), D::Error> {
        let values = values.iter().filter_map(|&atom| self.frame.scalar(atom)).collect();
        self.driver.fault(Fault { site: node.site, kind, values })
    }
}

/// The result of `op`, if it is arithmetic and the scalars that `value` knows settle it.
pub fn arithmetic(op: &Op, value: impl Fn(&Atom) -> Option<Scalar>) -> Option<Scalar> {
    match op {
        Op::Unary(op, a) => value(a).map(|a| op.apply(a)),
        Op::Binary(op, a, b) => binary(*op, value(a), value(b)),
        Op::Select(condition, a, b) => match value(condition) {
            Some(condition) => value(if condition.is_true() { a } else { b }),
            None => value(a).filter(|_| value(a) == value(b)),
        },
        Op::Opaque(a) => value(a),
        _ => None,
    }
}

/// One known operand can settle `&&` and `||`, which lets a loop's counter end it.
fn binary(op: Binary, a: Option<Scalar>, b: Option<Scalar>) -> Option<Scalar> {
    match (op, a, b) {
        (_, Some(a), Some(b)) => Some(op.apply(a, b)),
        (Binary::And, ..) => a.or(b).filter(|&known| known == Scalar::Bool(false)),
        (Binary::Or, ..) => a.or(b).filter(|known| known.is_true()),
        _ => None,
    }
}
