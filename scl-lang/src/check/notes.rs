//! The types that a check finds, by their place in the text.
//!
//! Generic code has a type for each of its instances, and code that no statement reaches has none.

use rustc_hash::FxHashMap;

use crate::source::Span;
use crate::types::Type;

#[derive(Default)]
pub struct Notes {
    pub(super) types: FxHashMap<Span, Vec<Type>>,
    pub(super) operands: FxHashMap<Span, Vec<Type>>,
}

impl Notes {
    /// Of an expression before any conversion, or of a written type. A function has none.
    pub fn types(&self, span: Span) -> &[Type] {
        self.types.get(&span).map_or(&[], Vec::as_slice)
    }

    /// Of the values that a function is given where it is called or handed to a form.
    pub fn operands(&self, span: Span) -> &[Type] {
        self.operands.get(&span).map_or(&[], Vec::as_slice)
    }
}
