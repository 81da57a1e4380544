//! Wording that several messages share, and guesses at what was meant.

use crate::source::FileId;
use crate::syntax::{self, ast};

/// The candidate that a slip of the finger would have turned into `name`.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lower = name.to_lowercase();
    let allowed = name.chars().count() / 3;
    let plausible =
        candidates.into_iter().filter(|other| *other != name && other.len().abs_diff(name.len()) <= 3);
    let scored = plausible.map(|other| (strsim::osa_distance(&lower, &other.to_lowercase()), other));
    scored.min().filter(|(distance, _)| *distance <= allowed).map(|(_, other)| other)
}

pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(name, candidates).map(|other| format!("did you mean `{other}`?"))
}

/// Advice for a name that another language has, or that a library module holds.
pub fn elsewhere(name: &str) -> Option<String> {
    let ours = match name {
        "float" | "double" | "real" => "`f64`, and `to_float` to convert",
        "i64" | "i32" | "u64" | "u32" | "usize" | "long" | "integer" | "int" => {
            "`int`, and `to_int` to convert"
        }
        "f64" => "`to_float` to convert",
        "f32" => "`to_f32` to convert",
        "boolean" => "`bool`",
        "True" | "False" => "`true` and `false`",
        "log" => "`ln`, `log2` and `log10`",
        "imag" => "`im`",
        "angle" => "`arg`",
        "pow" | "powf" | "powi" => "`x ** y`",
        "length" | "size" => "`len`",
        "mean" | "average" => "`sum(xs) / to_float(len(xs))`",
        "outer" => "`tabulate((len(xs), len(ys)), |i, j| xs[i] * ys[j])`",
        "reverse" | "flip" => "`xs[range(len(xs) - 1, -1, -1)]`",
        "roll" | "cshift" => "`rotate`",
        "matmul" => "`gemm` and `gemv`, after `use linalg;`",
        "fold" => "`reduce`",
        "println" | "printf" => "`print`",
        "zeros" | "ones" => "`fill(n, value)`",
        "range" => "`range` only after `for … in` and as a subscript; `iota(n)` makes an array",
        "Vec" | "list" | "array" => "`[T]` for an array of `T`",
        _ => return module_with(name).map(|module| format!("it is in the library; add `use {module};`")),
    };
    Some(format!("SCL has {ours}"))
}

fn module_with(wanted: &str) -> Option<&'static str> {
    let declares = |stmt: &ast::Stmt| {
        matches!(&stmt.kind,
            ast::StmtKind::Item(ast::Item::Alias(name, ..) | ast::Item::Routine(ast::Routine { name, .. }))
            if name.text == wanted)
    };
    let holds = |text: &str| {
        text.contains(wanted)
            && syntax::parse_file(FileId::MAIN, text).is_ok_and(|stmts| stmts.iter().any(declares))
    };
    app_skeletons::MODULES.iter().find(|(_, text)| holds(text)).map(|(module, _)| *module)
}

pub fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// "1 argument", "2 arguments".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
