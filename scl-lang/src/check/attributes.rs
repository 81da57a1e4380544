//! Checks attributes.

use super::checker::Checker;
use super::convert::{describe, expected};
use super::failure::{Checking, Failure};
use super::operators::is_number;
use super::suggest;
use super::values::{Callable, Value};
use crate::diagnostic::Diagnostic;
use crate::syntax::ast;
use crate::tree::{Attribute, Owner, Stmt, StmtKind, Topology, UnitKind};
use crate::types::Type;

/// Each attribute, and the words that have a meaning of their own as its argument.
const ATTRIBUTES: [(&str, &[&str]); 6] = [
    ("on", &["cpu", "opencl"]),
    ("layout", &["blocks", "cyclic"]),
    ("topology", &["line", "mesh"]),
    ("expect", &[]),
    ("cost", &[]),
    ("async", &[]),
];

/// What an attribute stands before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Statement,
    Routine,
}

pub fn is_keyword_argument(attribute: &ast::Attribute, arg: &ast::Expr) -> bool {
    arg.name().is_some_and(|word| keywords(attribute).is_some_and(|words| words.contains(&word)))
}

/// The argument of an attribute that exists.
pub fn only_argument(attribute: &ast::Attribute) -> Checking<&ast::Expr> {
    let name = &attribute.name.text;
    if keywords(attribute).is_none() {
        let known = ATTRIBUTES.map(|(name, _)| name);
        let help =
            suggest::did_you_mean(name, known).unwrap_or(format!("there are {}", suggest::quoted(known)));
        return Err(Diagnostic::error(attribute.name.span, format!("unknown attribute `@{name}`"))
            .help(help)
            .into());
    }
    match attribute.args.as_slice() {
        [arg] => Ok(arg),
        _ => Err(Diagnostic::error(attribute.span, format!("`@{name}` takes one argument")).into()),
    }
}

fn keywords(attribute: &ast::Attribute) -> Option<&'static [&'static str]> {
    ATTRIBUTES.into_iter().find(|(name, _)| *name == attribute.name.text).map(|(_, words)| words)
}

impl<'a> Checker<'a> {
    /// Puts what `check` makes of `stmt` under its attributes. A bad attribute does not stop the check.
    pub fn attributed<T>(
        &mut self,
        stmt: &'a ast::Stmt,
        out: &mut Vec<Stmt>,
        check: impl FnOnce(&mut Self, &mut Vec<Stmt>) -> Checking<T>,
    ) -> Checking<T> {
        let attributes = self.attributes(&stmt.attributes, Target::Statement).unwrap_or_default();
        if attributes.is_empty() {
            return check(self, out);
        }
        let mut inside = Vec::new();
        let outcome = check(self, &mut inside);
        out.push(Stmt { kind: StmtKind::Attributed(attributes, inside), span: stmt.span });
        outcome
    }

    /// It reports its own errors.
    pub fn attributes(
        &mut self,
        attributes: &'a [ast::Attribute],
        target: Target,
    ) -> Checking<Vec<Attribute>> {
        let checked = attributes
            .iter()
            .map(|attribute| self.attribute(attribute, target))
            .collect::<Checking<Vec<_>>>();
        self.report(checked).ok_or(Failure::Reported)
    }

    fn attribute(&mut self, attribute: &'a ast::Attribute, target: Target) -> Checking<Attribute> {
        let arg = only_argument(attribute)?;
        Ok(match (attribute.name.text.as_str(), arg.name()) {
            ("on", Some("cpu")) => Attribute::On(UnitKind::Cpu),
            ("on", Some("opencl")) => Attribute::On(UnitKind::OpenCl),
            ("on", _) => return Err(Diagnostic::error(arg.span, "`@on` takes `cpu` or `opencl`").into()),
            ("expect", _) => Attribute::Expect(self.expr_as(arg, &Type::INT)?),
            ("cost", _) if target == Target::Statement => {
                return Err(Diagnostic::error(
                    attribute.span,
                    "`@cost` stands only before a skeleton or a kernel",
                )
                .into());
            }
            ("cost", _) => match self.expr(arg)? {
                cost if is_number(&cost.ty) => Attribute::Cost(cost),
                other => return Err(expected("a number", &other).into()),
            },
            ("async", _) => Attribute::Async(self.expr_as(arg, &Type::INT)?),
            ("layout", Some("blocks")) => Attribute::Layout(Owner::Blocks),
            ("layout", Some("cyclic")) => Attribute::Layout(Owner::Cyclic(None)),
            ("layout", _) => Attribute::Layout(self.layout(arg)?),
            (_, Some("line")) => Attribute::Topology(Topology::Line),
            (_, Some("mesh")) => Attribute::Topology(Topology::Mesh),
            _ => Attribute::Topology(self.topology(arg)?),
        })
    }

    fn layout(&mut self, arg: &'a ast::Expr) -> Checking<Owner> {
        if let Some([block_length]) = arg.call_of("cyclic") {
            return self.expr_as(block_length, &Type::INT).map(|length| Owner::Cyclic(Some(length)));
        }
        let usage = "`@layout` takes `blocks`, `cyclic`, `cyclic(k)` or a function `(i, n, parts) -> int`";
        let owner = self.function_argument(arg, usage)?;
        self.closure(owner, &[Type::INT; 3], Some(&Type::INT)).map(|(owner, _)| Owner::Function(owner))
    }

    fn topology(&mut self, arg: &'a ast::Expr) -> Checking<Topology> {
        let usage =
            "`@topology` takes `line`, `mesh` or a function from the number of parts to a tuple of counts";
        let arrange = self.function_argument(arg, usage)?;
        match self.closure(arrange, &[Type::INT], None)? {
            (arrange, Type::Tuple(counts))
                if (1..=3).contains(&counts.len()) && counts.iter().all(|ty| *ty == Type::INT) =>
            {
                Ok(Topology::Function(arrange))
            }
            (_, other) => {
                Err(Diagnostic::error(arg.span, format!("this function gives {}", describe(&other)))
                    .help(usage)
                    .into())
            }
        }
    }

    fn function_argument(&mut self, arg: &'a ast::Expr, usage: &str) -> Checking<Callable<'a>> {
        self.value(arg).and_then(Value::into_function).map_err(|failure| match failure {
            Failure::New(error) => error.help(usage).into(),
            Failure::Reported => failure,
        })
    }
}
