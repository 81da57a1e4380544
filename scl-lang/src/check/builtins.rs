//! The built-in names, and the checks of those that are not forms: scalar functions, `assert` and `print`.

use std::collections::VecDeque;

use super::build;
use super::checker::{Checker, Checking};
use super::convert::{NEVER, expected};
use super::forms::FormName;
use super::operators::is_number;
use super::suggest::counted;
use super::values::{Callable, Value};
use crate::diagnostic::Diagnostic;
use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::syntax::ast::{self, Operator};
use crate::tree::{Expr, ExprKind, Stmt, StmtKind};
use crate::types::{ScalarType, Type};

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

fn params(name: &str) -> &'static str {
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

/// The arguments of a built-in function, taken from the left. Their number has been checked.
pub struct Arguments<'a>(pub VecDeque<Value<'a>>);

impl<'a> Arguments<'a> {
    pub fn data(&mut self) -> Checking<Expr> {
        self.next().into_data()
    }

    pub fn function(&mut self) -> Checking<Callable<'a>> {
        self.next().into_function()
    }

    fn number(&mut self) -> Checking<(Expr, ScalarType)> {
        let value = self.data()?;
        match value.ty {
            Type::Scalar(ty) if is_number(&value.ty) => Ok((value, ty)),
            Type::Array { .. } => {
                Err(expected("a number", &value).help("apply it to each element with `map`").into())
            }
            _ => Err(expected("a number", &value).into()),
        }
    }

    fn next(&mut self) -> Value<'a> {
        self.0.pop_front().expect("bug in spp: a built-in function takes more arguments than it lists")
    }
}

impl<'a> Checker<'a> {
    pub fn builtin(
        &mut self,
        name: &str,
        builtin: Builtin,
        args: Vec<Value<'a>>,
        span: Span,
    ) -> Checking<Expr> {
        let mut args = Arguments(args.into());
        let error = match builtin {
            Builtin::Unary(op) => return self.unary_function(op, args.number()?, span),
            Builtin::Binary(op) => return self.binary_function(op, args.number()?.0, args.number()?.0, span),
            Builtin::Add => return self.operate(Operator::Add, args.data()?, args.data()?, span),
            Builtin::Mul => return self.operate(Operator::Mul, args.data()?, args.data()?, span),
            Builtin::Form(form) => return self.form(form, args, span),
            Builtin::Pipe | Builtin::Assert | Builtin::Print => {
                Diagnostic::error(span, format!("`{name}` cannot be passed as a function"))
            }
            Builtin::Range => Diagnostic::error(span, "`range` stands only after `for … in`")
                .help("`iota(n)` makes an array"),
        };
        Err(error.into())
    }

    fn unary_function(&mut self, op: Unary, (operand, ty): (Expr, ScalarType), span: Span) -> Checking<Expr> {
        if ty.is_float() || matches!(op, Unary::Abs | Unary::Convert(_)) {
            return Ok(build::unary(op, ty, operand, span));
        }
        Ok(build::unary(op, ScalarType::F64, self.coerce(operand, &Type::F64)?, span))
    }

    fn binary_function(&mut self, op: Binary, left: Expr, right: Expr, span: Span) -> Checking<Expr> {
        let ty = match op {
            Binary::Random => Type::INT,
            Binary::Atan2 if left.ty == Type::INT && right.ty == Type::INT => Type::F64,
            _ => return self.scalar_binary(op, left, right, span),
        };
        let (left, right) = (self.coerce(left, &ty)?, self.coerce(right, &ty)?);
        self.scalar_binary(op, left, right, span)
    }

    pub fn assert(&mut self, args: &'a [ast::Expr], span: Span) -> Checking<Expr> {
        let (condition, message) = match args {
            [condition] => (condition, self.sources.text(condition.span)),
            [condition, ast::Expr { kind: ast::ExprKind::Text(message), .. }] => {
                (condition, message.as_str())
            }
            _ => return Err(misused("assert", span).into()),
        };
        let condition = self.expr_as(condition, &Type::BOOL)?;
        // Like a jump, `assert(false, …)` may end a branch whose siblings give a value.
        let fails = matches!(condition.kind, ExprKind::Const(Scalar::Bool(false)));
        let kind = StmtKind::Assert { condition, message: message.to_owned() };
        let effect = build::effect(vec![Stmt { kind, span }], span);
        Ok(if fails { Expr { ty: NEVER, ..effect } } else { effect })
    }

    pub fn print(&mut self, args: &'a [ast::Expr], span: Span) -> Checking<Expr> {
        let [ast::Expr { kind: ast::ExprKind::Text(label), .. }, values @ ..] = args else {
            return Err(misused("print", span).into());
        };
        let kind = StmtKind::Print { label: label.clone(), values: self.each(values, Self::expr)? };
        Ok(build::effect(vec![Stmt { kind, span }], span))
    }
}
