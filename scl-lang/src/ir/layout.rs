//! What `@layout` and `@topology` ask of a pass: which rank takes which of its points.

use std::sync::Arc;

use super::{Atom, Function, Var};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub rule: Arc<LayoutRule>,
    /// The values of [`LayoutRule::captured`].
    pub args: Vec<Atom>,
}

/// It stands apart from the program: its variables are defined nowhere else, whatever their numbers.
#[derive(Clone, Debug, Default)]
pub struct LayoutRule {
    /// The scalars that it takes from the program.
    pub captured: Vec<Var>,
    pub owner: Owner,
    pub topology: Topology,
    /// Whether a user's function was left out, because it does more than compute with scalars.
    pub incomplete: bool,
}

/// How the indices of one axis go to the parts along it.
#[derive(Clone, Debug, Default)]
pub enum Owner {
    #[default]
    Blocks,
    /// In turn, this many at a time.
    Cyclic(Atom),
    /// From an index, the extent and the number of parts.
    Function(Function),
}

/// How many parts lie along each axis.
#[derive(Clone, Debug, Default)]
pub enum Topology {
    #[default]
    Chosen,
    Line,
    Mesh,
    /// From the number of parts.
    Function(Function),
}

impl PartialEq for Layout {
    fn eq(&self, other: &Layout) -> bool {
        Arc::ptr_eq(&self.rule, &other.rule) && self.args == other.args
    }
}
