//! Turns Rhai's right-nested `a[i].f.g(x)` into a root and a list of links.

use rhai::{ASTFlags, Expr, FnCallExpr, Position};

pub struct Chain<'a> {
    pub root: &'a Expr,
    pub links: Vec<Link<'a>>,
}

#[derive(Clone, Copy)]
pub enum Link<'a> {
    Index(&'a Expr),
    Property(&'a str, Position),
    Method(&'a FnCallExpr, Position),
}

impl<'a> Chain<'a> {
    /// Any other expression is a chain with no links. `?.` and `?[` count as `.` and `[`, which they equal on
    /// every value but `()`.
    pub fn of(expr: &'a Expr) -> Chain<'a> {
        let (Expr::Dot(first, ..) | Expr::Index(first, ..)) = expr else {
            return Chain { root: expr, links: Vec::new() };
        };
        let mut chain = Chain { root: &first.lhs, links: Vec::new() };
        let mut node = expr;
        while let Expr::Dot(pair, flags, _) | Expr::Index(pair, flags, _) = node {
            let is_index = matches!(node, Expr::Index(..));
            match &pair.rhs {
                // `BREAK` tells `a[b[i]]` from `a[b][i]`.
                Expr::Dot(next, ..) | Expr::Index(next, ..)
                    if !(is_index && flags.contains(ASTFlags::BREAK)) =>
                {
                    chain.links.push(Link::new(&next.lhs, is_index));
                    node = &pair.rhs;
                }
                last => {
                    chain.links.push(Link::new(last, is_index));
                    break;
                }
            }
        }
        chain
    }

    /// The variable that it starts from, if it does.
    pub fn variable(&self) -> Option<&'a str> {
        match self.root {
            Expr::Variable(variable, ..) if variable.2.is_empty() => Some(&variable.1),
            _ => None,
        }
    }
}

impl<'a> Link<'a> {
    fn new(operand: &'a Expr, is_index: bool) -> Link<'a> {
        match operand {
            Expr::Property(property, position) if !is_index => Link::Property(&property.2, *position),
            Expr::MethodCall(call, position) if !is_index => Link::Method(call, *position),
            index => Link::Index(index),
        }
    }

    /// Whether it is `.name` or `.name()`.
    pub fn asks(self, name: &str) -> bool {
        match self {
            Link::Property(property, _) => property == name,
            Link::Method(call, _) => call.name == name && call.args.is_empty(),
            Link::Index(_) => false,
        }
    }

    pub fn position(self) -> Position {
        match self {
            Link::Index(index) => index.start_position(),
            Link::Property(_, position) | Link::Method(_, position) => position,
        }
    }
}
