//! The names that are built in, and their parameters.

use super::failure::Checking;
use super::suggest::counted;
use crate::diagnostic::Diagnostic;
use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::types::ScalarType;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Builtin {
    Unary(Unary),
    Binary(Binary),
    Add,
    Mul,
    Form(FormName),
    Pipe,
    Assert,
    Print,
    Range,
}

/// Each name, its meaning, and its parameters as messages show them. A `…` stands for any number more.
const BUILTINS: &[(&str, Builtin, &str)] = &[
    ("abs", Builtin::Unary(Unary::Abs), "x"),
    ("sqrt", Builtin::Unary(Unary::Sqrt), "x"),
    ("exp", Builtin::Unary(Unary::Exp), "x"),
    ("ln", Builtin::Unary(Unary::Ln), "x"),
    ("log10", Builtin::Unary(Unary::Log10), "x"),
    ("sin", Builtin::Unary(Unary::Sin), "x"),
    ("cos", Builtin::Unary(Unary::Cos), "x"),
    ("tan", Builtin::Unary(Unary::Tan), "x"),
    ("asin", Builtin::Unary(Unary::Asin), "x"),
    ("acos", Builtin::Unary(Unary::Acos), "x"),
    ("tanh", Builtin::Unary(Unary::Tanh), "x"),
    ("erf", Builtin::Unary(Unary::Erf), "x"),
    ("floor", Builtin::Unary(Unary::Floor), "x"),
    ("ceil", Builtin::Unary(Unary::Ceil), "x"),
    ("is_finite", Builtin::Unary(Unary::IsFinite), "x"),
    ("to_float", Builtin::Unary(Unary::Convert(ScalarType::F64)), "x"),
    ("to_f32", Builtin::Unary(Unary::Convert(ScalarType::F32)), "x"),
    ("to_int", Builtin::Unary(Unary::Convert(ScalarType::Int)), "x"),
    ("min", Builtin::Binary(Binary::Min), "a, b"),
    ("max", Builtin::Binary(Binary::Max), "a, b"),
    ("atan2", Builtin::Binary(Binary::Atan2), "y, x"),
    ("random", Builtin::Binary(Binary::Random), "seed, i"),
    ("add", Builtin::Add, "a, b"),
    ("mul", Builtin::Mul, "a, b"),
    ("len", Builtin::Form(FormName::Len), "xs"),
    ("shape", Builtin::Form(FormName::Shape), "g"),
    ("tabulate", Builtin::Form(FormName::Tabulate), "size, f"),
    ("fill", Builtin::Form(FormName::Fill), "size, value"),
    ("map", Builtin::Form(FormName::Map), "xs, …, f"),
    ("imap", Builtin::Form(FormName::Imap), "xs, …, f"),
    ("farm", Builtin::Form(FormName::Farm), "tasks, …, f"),
    ("teamsplit", Builtin::Form(FormName::TeamSplit), "parts, …, f"),
    ("zip", Builtin::Form(FormName::Zip), "xs, ys, …"),
    ("reduce", Builtin::Form(FormName::Reduce), "xs, neutral, op"),
    ("scan", Builtin::Form(FormName::Scan), "xs, neutral, op"),
    ("sum", Builtin::Form(FormName::Sum), "xs"),
    ("minimum", Builtin::Form(FormName::Minimum), "xs"),
    ("maximum", Builtin::Form(FormName::Maximum), "xs"),
    ("filter", Builtin::Form(FormName::Filter), "xs, keep"),
    ("concat", Builtin::Form(FormName::Concat), "xs, …"),
    ("flatten", Builtin::Form(FormName::Flatten), "xss"),
    ("_cells", Builtin::Form(FormName::Cells), "g"),
    ("segment", Builtin::Form(FormName::Segment), "xs, lengths"),
    ("reshape", Builtin::Form(FormName::Reshape), "xs, shape"),
    ("group_by", Builtin::Form(FormName::GroupBy), "xs, groups, key"),
    ("scatter", Builtin::Form(FormName::Scatter), "xs, indices, values, op"),
    ("_propagate", Builtin::Form(FormName::Propagate), "rows, start, sources, send, merge, plain"),
    ("sort", Builtin::Form(FormName::Sort), "xs"),
    ("sort_by", Builtin::Form(FormName::SortBy), "xs, key"),
    ("stencil", Builtin::Form(FormName::Stencil), "g, radius, f"),
    ("periodic_stencil", Builtin::Form(FormName::PeriodicStencil), "g, radius, f"),
    ("partition", Builtin::Form(FormName::Partition), "f, …"),
    ("choose", Builtin::Form(FormName::Choose), "f, …"),
    ("team", Builtin::Form(FormName::Team), ""),
    ("pipe", Builtin::Pipe, "items, stage, …"),
    ("assert", Builtin::Assert, "condition, \"message\""),
    ("print", Builtin::Print, "\"label\", …"),
    ("range", Builtin::Range, "…"),
    ("spmd", Builtin::Form(FormName::Spmd), "f"),
    ("barrier", Builtin::Form(FormName::Barrier), ""),
    ("broadcast", Builtin::Form(FormName::Broadcast), "value, from"),
    ("allreduce", Builtin::Form(FormName::AllReduce), "value, op"),
    ("split_team", Builtin::Form(FormName::SplitTeam), "colour, f"),
];

const CONSTANTS: [(&str, Scalar); 4] = [
    ("PI", Scalar::F64(std::f64::consts::PI)),
    ("INF", Scalar::F64(f64::INFINITY)),
    ("INT_MAX", Scalar::Int(i64::MAX)),
    ("INT_MIN", Scalar::Int(i64::MIN)),
];

impl Builtin {
    pub fn named(name: &str) -> Option<Builtin> {
        BUILTINS.iter().find(|(known, ..)| *known == name).map(|(_, builtin, _)| *builtin)
    }
}

pub fn constant(name: &str) -> Option<Scalar> {
    CONSTANTS.into_iter().find(|(known, _)| *known == name).map(|(_, value)| value)
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    BUILTINS
        .iter()
        .map(|(name, ..)| *name)
        .filter(|name| !name.starts_with('_'))
        .chain(CONSTANTS.map(|(name, _)| name))
}

pub(super) fn params(name: &str) -> &'static str {
    BUILTINS.iter().find(|(known, ..)| *known == name).map_or("", |(.., params)| params)
}

pub fn misused(name: &str, span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("`{name}` is called as `{name}({})`", params(name)))
}

pub fn require_arity(name: &str, given: usize, span: Span) -> Checking<()> {
    let params = params(name);
    let needed = params.split_terminator(", ").filter(|param| *param != "…").count();
    if given == needed || (given > needed && params.contains('…')) {
        return Ok(());
    }
    let error = misused(name, span).label(span, format!("it is given {}", counted(given, "argument")));
    Err(match name {
        "min" | "max" if given == 1 => error.help(format!("for an array, use `{name}imum`")).into(),
        _ => error.into(),
    })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FormName {
    Len,
    Shape,
    Tabulate,
    Fill,
    Map,
    Imap,
    Farm,
    TeamSplit,
    Zip,
    Reduce,
    Scan,
    Sum,
    Minimum,
    Maximum,
    Filter,
    Concat,
    Flatten,
    /// For the prelude: a grid flattened, or an array as it is.
    Cells,
    Segment,
    Reshape,
    GroupBy,
    Scatter,
    /// For the prelude: see [`Form::Propagate`].
    Propagate,
    Sort,
    SortBy,
    Stencil,
    PeriodicStencil,
    Partition,
    Choose,
    Team,
    Spmd,
    Barrier,
    Broadcast,
    AllReduce,
    SplitTeam,
}
