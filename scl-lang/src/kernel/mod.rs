//! Rhai kernels.
