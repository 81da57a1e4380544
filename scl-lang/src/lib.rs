//! The SCL language: parser, types, IR and reference interpreter. Nothing here knows about hardware.

pub mod check;
pub mod data;
pub mod diagnostic;
pub mod documentation;
pub mod fault;
pub mod ir;
pub mod kernel;
pub mod lower;
pub mod operators;
pub mod reference;
pub mod scalar;
pub mod simplify;
pub mod source;
pub mod stack;
pub mod syntax;
pub mod tree;
pub mod types;
