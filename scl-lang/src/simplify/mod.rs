//! Simplification of the IR.

pub(crate) mod fold;
