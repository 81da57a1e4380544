//! The fixed point of offers along the edges of a graph.

use super::{Atom, Block, Var};
use crate::tree::UnitKind;

/// It gives the columns of the final values. It never stands inside a pass.
#[derive(Clone, Debug)]
pub struct Propagate {
    pub vertices: Atom,
    /// The edges of vertex `v` are at the positions from `offsets[first_row + v]` up to the next offset.
    pub offsets: Var,
    pub first_row: Atom,
    pub sources: Var,
    pub source_count: Atom,
    /// A column for each scalar of a value.
    pub values: Vec<Var>,
    /// The levels between synchronisations, if `@async` fixes them.
    pub levels: Option<Atom>,
    pub on: Option<UnitKind>,
    /// From the position of an edge and the value of its vertex to its target, which is checked, and the offer.
    pub send: Lambda,
    /// From a value and an offer to whether that changes it, and the new value.
    pub merge: Lambda,
    /// Yields the same results on one worker.
    pub alone: Block,
}

/// A function on scalars, which sees what its statement sees.
#[derive(Clone, Debug)]
pub struct Lambda {
    pub params: Vec<Var>,
    pub body: Block,
}
