//! Hands a `propagate` to the driver.

use scl_lang::ir::Op;
use scl_lang::scalar::Scalar;

use super::requests::Propagation;
use super::{Driver, Uncertainty, Value, Values, Walker};
use crate::plan::{Frontier, Step};

impl<D: Driver> Walker<'_, D> {
    pub(super) fn propagate(&mut self, step: &Step, frontier: &Frontier) -> Values<D> {
        let Op::Propagate(propagate) = &step.stmt.op else {
            unreachable!("bug in spp: a step does not propagate")
        };
        let vertices = self.known(propagate.vertices, Uncertainty::Size(step)).to_int();
        self.frame.0.insert(frontier.names.size, Value::Scalar(Scalar::Int(vertices)));
        for (&own, &start) in frontier.names.values.iter().zip(&propagate.values) {
            self.frame.0.insert(own, self.frame.value(start).clone());
        }
        let every_vertex = self.launch(frontier.every_vertex);
        self.frame.drop_all(&frontier.names.values);
        let args = self.args(step.id);
        self.driver.propagate(Propagation { args, propagate, frontier, every_vertex })
    }
}
