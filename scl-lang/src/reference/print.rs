//! The line that `print` writes, the same on every placement.

use super::leaves::split_leaves;
use super::value::{Pick, Value};
use crate::data::Leaf;
use crate::types::Type;

/// Elements shown along each axis of an array.
const SHOWN: usize = 8;

/// `leaves` are those of a tuple of `types`.
pub fn format_print(label: &str, types: &[Type], leaves: &[Leaf]) -> String {
    line(label, split_leaves(types, leaves).map(|(ty, own)| (ty, Value::from_leaves(ty, own))))
}

pub(super) fn line<'a>(label: &str, values: impl Iterator<Item = (&'a Type, Value)>) -> String {
    let label = (!label.is_empty()).then(|| label.to_owned());
    label.into_iter().chain(values.map(|(ty, value)| show(&value, ty))).collect::<Vec<_>>().join(" ")
}

fn show(value: &Value, ty: &Type) -> String {
    match ty {
        Type::Scalar(_) => value.scalar().to_string(),
        Type::Tuple(types) => {
            format!("({})", list(value.fields().iter().zip(types).map(|(field, ty)| show(field, ty))))
        }
        Type::Record(types) => {
            let fields = value.fields().iter().zip(types);
            format!(
                "#{{ {} }}",
                list(fields.map(|(field, (name, ty))| format!("{name}: {}", show(field, ty))))
            )
        }
        Type::Array { element, .. } => show_array(value, element),
    }
}

/// A grid shows as an array of its rows.
fn show_array(value: &Value, element: &Type) -> String {
    let array = value.array();
    let length = array.extents()[0];
    let mut picks: Vec<_> = array.extents().iter().map(|&extent| Pick::Range(0, extent)).collect();
    let items = (0..length.min(SHOWN)).map(|index| {
        picks[0] = Pick::At(index);
        let item = array.select(&picks);
        if picks.len() > 1 { show_array(&item, element) } else { show(&item, element) }
    });
    format!("[{}]", list(items.chain((length > SHOWN).then(|| format!("... {} more", length - SHOWN)))))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
