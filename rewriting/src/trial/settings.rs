//! Guesses what a rule's parameters can stand for, from the places that they have in it. A guess may be ill typed.

use scl_lang::types::Type;

use super::samples::Source;
use crate::program::Program;
use crate::rulebook::Rule;
use crate::term::{Shape, Term, Var};

/// Associative. The last does not commute.
const OPERATORS: [&str; 3] = ["add", "max", "|a, b| if b == 0 { a } else { b }"];

#[derive(Clone)]
pub enum Role {
    Array,
    /// An array of arrays.
    Rows,
    Grid,
    Element,
    Count,
    Indices,
    Declared(Type),
    /// Of so many parameters.
    Function(usize),
    Predicate,
    Operator,
    /// Of this operator.
    Neutral(Term),
}

#[derive(Clone)]
pub enum Choice {
    Data(Source),
    Code(String),
}

/// A choice for some of a rule's parameters.
#[derive(Clone, Default)]
pub struct Setting(pub Vec<(Var, Choice)>);

impl Setting {
    pub fn get(&self, param: &Var) -> Option<&Choice> {
        self.0.iter().find(|(own, _)| own == param).map(|(_, choice)| choice)
    }

    pub fn with(&self, param: &Var, choice: Choice) -> Setting {
        Setting([&self.0[..], &[(param.clone(), choice)]].concat())
    }

    pub fn inputs(&self) -> Vec<(String, Source)> {
        let input = |(param, choice): &(Var, Choice)| match choice {
            Choice::Data(source) => Some((param.name.clone(), source.clone())),
            Choice::Code(_) => None,
        };
        self.0.iter().filter_map(input).collect()
    }

    /// The name and text of each function.
    pub fn functions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(param, choice)| match choice {
            Choice::Code(code) => Some((param.name.as_str(), code.as_str())),
            Choice::Data(_) => None,
        })
    }

    pub fn lets(&self) -> String {
        self.functions().map(|(name, code)| format!("let {name} = {code};\n")).collect()
    }
}

/// The first role that `param` is seen in, on the left side or else on the right.
pub fn role(program: &Program, rule: &Rule, param: &Var) -> Option<Role> {
    let mut found = None;
    for side in [&rule.from, &rule.to] {
        side.each(&mut |parent| {
            let position = parent.children.iter().position(|child| child.var() == Some(param));
            found = found.take().or_else(|| role_in(program, parent, position?));
        });
    }
    found
}

/// The choices for parameter `number` when arrays hold `element`s. A neutral element has none until its operator has.
pub fn choices(role: Option<&Role>, element: &Type, number: usize) -> Vec<Choice> {
    let data = |ty: Type| vec![Choice::Data(Source::Any(ty))];
    match role {
        Some(Role::Array) => data(Type::array(element.clone())),
        Some(Role::Rows) => data(Type::array(Type::array(element.clone()))),
        Some(Role::Grid) => data(Type::Array { rank: 2, element: Box::new(element.clone()) }),
        Some(Role::Element) => data(element.clone()),
        Some(Role::Declared(ty)) => data(ty.clone()),
        Some(Role::Count) => vec![Choice::Data(Source::Count)],
        Some(Role::Indices) => vec![Choice::Data(Source::Indices)],
        Some(Role::Function(arity)) => vec![Choice::Code(polynomial(*arity, number))],
        Some(Role::Predicate) => vec![Choice::Code(format!("|x| x > {number} - 2"))],
        Some(Role::Operator) => OPERATORS.map(|code| Choice::Code(code.to_owned())).into(),
        Some(Role::Neutral(_)) => Vec::new(),
        None => {
            let roles = [Role::Element, Role::Array, Role::Function(1), Role::Operator, Role::Count];
            roles.iter().map(|role| choices(Some(role), element, number).remove(0)).collect()
        }
    }
}

/// It is not linear, and differs with `number`, so that two functions do not commute.
fn polynomial(arity: usize, number: usize) -> String {
    let params: Vec<String> = ["x", "y", "z"]
        .into_iter()
        .map(str::to_owned)
        .chain((4..).map(|k| format!("x{k}")))
        .take(arity)
        .collect();
    let terms: String =
        params.iter().zip(1..).map(|(param, k)| format!("{param} * ({param} - {k}) + ")).collect();
    format!("|{}| {terms}{number}", params.join(", "))
}

fn role_in(program: &Program, parent: &Term, position: usize) -> Option<Role> {
    match (&parent.shape, position) {
        (Shape::Call, 0) => Some(Role::Function(parent.children.len() - 1)),
        (Shape::Index(_), 0) => Some(Role::Array),
        (Shape::Index(_), _) => Some(Role::Count),
        (Shape::If, 0) => Some(Role::Declared(Type::BOOL)),
        (Shape::Call, _) => {
            let Shape::Global(callee) = &parent.children[0].shape else { return None };
            let (index, args) = (position - 1, &parent.children[1..]);
            let is_standard = callee.home.is_none_or(|home| !program.is_own(home));
            let declared = || match program.parameter_types(callee).get(index)?.clone()? {
                Type::INT => Some(Role::Count),
                ty => Some(Role::Declared(ty)),
            };
            is_standard.then(|| role_in_form(&callee.name, index, args)).flatten().or_else(declared)
        }
        _ => None,
    }
}

fn role_in_form(form: &str, index: usize, args: &[Term]) -> Option<Role> {
    let is_last = index + 1 == args.len();
    Some(match (form, index) {
        ("farm", 0) if is_last => Role::Function(1),
        ("map" | "farm" | "teamsplit", _) if is_last => Role::Function(index),
        ("imap", _) if is_last => Role::Function(index + 1),
        ("map" | "farm" | "teamsplit" | "imap" | "zip" | "concat", _) | ("scatter", 2) => Role::Array,
        ("tabulate" | "fill", 0) | ("stencil" | "periodic_stencil" | "group_by", 1) => Role::Count,
        ("pipe" | "tabulate" | "sort_by" | "stencil" | "periodic_stencil" | "group_by", 1..) => {
            Role::Function(1)
        }
        ("fill", 1) => Role::Element,
        ("reduce" | "scan", 1) => Role::Neutral(args.get(2)?.clone()),
        ("reduce" | "scan", 2) => Role::Operator,
        ("filter", 1) => Role::Predicate,
        ("gather" | "scatter" | "segment", 1) => Role::Indices,
        ("flatten", 0) => Role::Rows,
        ("transpose" | "shape", 0) => Role::Grid,
        (
            "pipe" | "reduce" | "scan" | "filter" | "gather" | "scatter" | "segment" | "rotate" | "split",
            0,
        )
        | (
            "sum" | "minimum" | "maximum" | "argmin" | "argmax" | "any" | "all" | "len" | "sort" | "sort_by",
            0,
        )
        | ("stencil" | "periodic_stencil" | "group_by", 0) => Role::Array,
        _ => return None,
    })
}
