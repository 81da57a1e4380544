//! The names that are built in, and their parameters.

use super::failure::Checking;
use super::suggest::counted;
use crate::diagnostic::Diagnostic;
use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::types::ScalarType;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Builtin {
    Scalar(ScalarFunction),
    Where,
    Add,
    Mul,
    Form(FormName),
    Pipe,
    Assert,
    Print,
    Save,
    Range,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ScalarFunction {
    Unary(Unary),
    Binary(Binary),
    /// On real numbers, by this skeleton.
    Prelude(&'static str),
    Complex,
    Re,
    Im,
    Conj,
    Arg,
}

const fn unary(op: Unary) -> Builtin {
    Builtin::Scalar(ScalarFunction::Unary(op))
}

const fn binary(op: Binary) -> Builtin {
    Builtin::Scalar(ScalarFunction::Binary(op))
}

/// Each name, its meaning, and its parameters as messages show them. A `…` stands for any number more.
const BUILTINS: &[(&str, Builtin, &str)] = &[
    ("abs", unary(Unary::Abs), "x"),
    ("sqrt", unary(Unary::Sqrt), "x"),
    ("exp", unary(Unary::Exp), "x"),
    ("ln", unary(Unary::Ln), "x"),
    ("log10", unary(Unary::Log10), "x"),
    ("sin", unary(Unary::Sin), "x"),
    ("cos", unary(Unary::Cos), "x"),
    ("tan", unary(Unary::Tan), "x"),
    ("asin", unary(Unary::Asin), "x"),
    ("acos", unary(Unary::Acos), "x"),
    ("tanh", unary(Unary::Tanh), "x"),
    ("atan", unary(Unary::Atan), "x"),
    ("sinh", unary(Unary::Sinh), "x"),
    ("cosh", unary(Unary::Cosh), "x"),
    ("log2", unary(Unary::Log2), "x"),
    ("log1p", unary(Unary::Log1p), "x"),
    ("expm1", unary(Unary::Expm1), "x"),
    ("round", unary(Unary::Round), "x"),
    ("erf", unary(Unary::Erf), "x"),
    ("floor", unary(Unary::Floor), "x"),
    ("ceil", unary(Unary::Ceil), "x"),
    ("is_finite", unary(Unary::IsFinite), "x"),
    ("to_float", unary(Unary::Convert(ScalarType::F64)), "x"),
    ("to_f32", unary(Unary::Convert(ScalarType::F32)), "x"),
    ("to_int", unary(Unary::Convert(ScalarType::Int)), "x"),
    ("min", binary(Binary::Min), "a, b"),
    ("max", binary(Binary::Max), "a, b"),
    ("atan2", binary(Binary::Atan2), "y, x"),
    ("random", binary(Binary::Random), "seed, i"),
    ("hypot", binary(Binary::Hypot), "x, y"),
    ("sign", Builtin::Scalar(ScalarFunction::Prelude("_sign")), "x"),
    ("mod", Builtin::Scalar(ScalarFunction::Prelude("_mod")), "a, b"),
    ("complex", Builtin::Scalar(ScalarFunction::Complex), "re, im"),
    ("re", Builtin::Scalar(ScalarFunction::Re), "z"),
    ("im", Builtin::Scalar(ScalarFunction::Im), "z"),
    ("conj", Builtin::Scalar(ScalarFunction::Conj), "z"),
    ("arg", Builtin::Scalar(ScalarFunction::Arg), "z"),
    ("where", Builtin::Where, "condition, a, b"),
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
    ("_by_rank", Builtin::Form(FormName::ByRank), "a, f, …"),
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
    ("assert", Builtin::Assert, "condition, \"message\", …"),
    ("save", Builtin::Save, "\"path\", …, value"),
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

pub fn params(name: &str) -> &'static str {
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
        "sum" | "minimum" | "maximum" if given == 2 => {
            error.help("`sum_along` and `reduce_along` take an axis").into()
        }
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
    /// For the library: a value, given to the first function if it is no array, to the second if it has one axis, and so on.
    ByRank,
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
