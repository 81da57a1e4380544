//! Compares outputs, which may differ in rounding from one placement to another.

use serde_json::Value;

/// Floats agree to 1e-9 relative, and all else exactly.
pub fn same(got: &Value, wanted: &Value) -> bool {
    match (got, wanted) {
        (Value::Array(got), Value::Array(wanted)) => {
            got.len() == wanted.len() && got.iter().zip(wanted).all(|(a, b)| same(a, b))
        }
        (Value::Object(fields), Value::Object(wanted)) => {
            fields.len() == wanted.len() && wanted.iter().all(|(name, field)| same(&got[name], field))
        }
        (Value::Number(got), Value::Number(wanted)) if wanted.is_f64() => {
            let [got, wanted] = [got, wanted].map(|number| number.as_f64().unwrap());
            (got - wanted).abs() <= if wanted == 0.0 { 1e-12 } else { 1e-9 * wanted.abs() }
        }
        _ => got == wanted,
    }
}
