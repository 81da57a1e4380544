//! The types that a check finds, by their place in the text.
//!
//! Generic code has a type for each of its instances, and code that no statement reaches has none.

use rustc_hash::FxHashMap;

use super::checker::Checker;
use super::values::Value;
use crate::source::Span;
use crate::types::Type;

#[derive(Default)]
pub struct Notes {
    types: FxHashMap<Span, Vec<Type>>,
    operands: FxHashMap<Span, Vec<Type>>,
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

impl<'a> Checker<'a> {
    pub fn note_type(&mut self, span: Span, ty: &Type) {
        if let Some(notes) = &mut self.notes {
            add(notes.types.entry(span).or_default(), ty);
        }
    }

    pub fn note_value(&mut self, span: Span, value: &Value<'a>) {
        if let Value::Data(data) = value {
            self.note_type(span, &data.ty);
        }
    }

    pub fn note_operands(&mut self, function: Span, args: &[Value<'a>]) {
        let Some(notes) = &mut self.notes else { return };
        for arg in args {
            if let Value::Data(data) = arg {
                add(notes.operands.entry(function).or_default(), &data.ty);
            }
        }
    }
}

fn add(known: &mut Vec<Type>, ty: &Type) {
    if !known.contains(ty) {
        known.push(ty.clone());
    }
}
