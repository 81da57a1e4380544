//! The walker's own arithmetic and checks. An unknown operand gives an unknown result, and passes any check.

use scl_lang::ir::{Atom, Op};
use scl_lang::scalar::Scalar;

use super::arithmetic::{arithmetic, failure};
use super::{Driver, Value, Walker};
use crate::plan::Node;

impl<D: Driver> Walker<'_, D> {
    pub(super) fn scalar(&mut self, op: &Op, node: &Node) -> Result<(), D::Error> {
        let value = |atom: &Atom| self.frame.scalar(*atom);
        let result = match op {
            op if op.is_arithmetic() => arithmetic(op, value),
            Op::Choice(_) => Some(Scalar::Int(self.team.choices.giving(node.results[0]) as i64)),
            Op::Team => {
                let (size, children) = self.team.size_and_children();
                let sharing = if self.team.is_one_memory() { size } else { 0 };
                let values = [size, children, sharing].map(|count| Value::Scalar(Scalar::Int(count as i64)));
                self.frame.bind(&node.results, values.into());
                return Ok(());
            }
            check => {
                return failure(check, node.site, value).map_or(Ok(()), |fault| self.driver.fault(fault));
            }
        };
        self.frame.0.insert(node.results[0], result.into());
        Ok(())
    }
}
