//! Hands a `propagate` to the driver.

use scl_lang::ir::Op;
use scl_lang::scalar::Scalar;

use super::requests::Propagation;
use super::{Driver, Uncertainty, Value, Values, Walker};
use crate::plan::{Frontier, Step};
use crate::team::{GRAIN, Team};

/// A search that ranks share takes this many times the work of one alone, in offers that fail and in messages.
const SHARED_WORK: u64 = 3;
/// The grains of edges that one rank follows in the time of their meetings.
const MEETING_GRAINS: u64 = 128;

impl<C> Propagation<'_, C> {
    /// Whether each rank does better to follow all edges by itself. `held` gives the length of a column that all ranks have whole.
    pub fn is_replicated(&self, team: &Team, held: impl Fn(&C) -> Option<usize>) -> bool {
        let columns = self.frontier.edge_columns.iter().chain([&self.propagate.offsets]);
        let edges =
            columns.map(|&var| held(self.args.column(var))).try_fold(0, |most, len| Some(len?.max(most)));
        // Both overheads shrink with the grain, so that tests share small graphs.
        let work = 1 + (SHARED_WORK - 1) * team.grain / GRAIN;
        let pays =
            |edges: u64| edges * work / (team.ranks as u64) + MEETING_GRAINS * (team.grain - 1) < edges;
        team.ranks > 1
            && team.nodes == 1
            && self.propagate.levels.is_none()
            && edges.is_some_and(|edges| !pays(edges as u64))
    }
}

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
