//! Simplification of the IR.
