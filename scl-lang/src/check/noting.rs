//! Takes down the types of names for an editor.

use super::checker::Checker;
use super::values::Value;
use crate::source::Span;
use crate::types::Type;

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

pub(super) fn add(known: &mut Vec<Type>, ty: &Type) {
    if !known.contains(ty) {
        known.push(ty.clone());
    }
}
