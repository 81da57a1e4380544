//! What a term stands for: a variable for its value, a call for its callee's body, and `sum` for a reduction. These
//! are the edges of the dependence graph that a pattern follows.

use scl_lang::source::{FileId, Span};
use scl_lang::types::Type;

use super::Trail;
use crate::program::{Behaviour, Program, Region};
use crate::term::{Literal, Shape, Substitution, Term, Var};

/// The place to which all that is unfolded would move.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub program: &'a Program,
    pub span: Span,
}

/// A copy of a body, with new variables.
pub struct Opened {
    /// A `let` for each parameter, then the body's own `let`s and assertions.
    pub statements: Vec<Term>,
    params: usize,
    pub result: Term,
}

impl Opened {
    fn of(result: Term) -> Opened {
        Opened { statements: Vec::new(), params: 0, result }
    }

    /// Whether `var` is a parameter.
    pub fn takes(&self, var: &Var) -> bool {
        self.statements[..self.params].iter().any(|statement| statement.declared().contains(&var))
    }

    /// The expressions of the body at which a rule may apply.
    pub fn parts(&self) -> Vec<&Term> {
        let (mut parts, mut waiting) = (Vec::new(), vec![&self.result]);
        waiting.extend(self.statements[self.params..].iter().map(|statement| statement.body().0));
        while let Some(term) = waiting.pop() {
            parts.extend(term.is_expression().then_some(term));
            if term.args_of("periodic_stencil").is_none() && !matches!(term.shape, Shape::Assign(_)) {
                waiting.extend(&term.children);
            }
        }
        parts
    }
}

impl Site<'_> {
    /// One step, if `term` stands for anything else.
    pub(super) fn unfold(self, term: &Term, trail: &mut Trail) -> Option<Opened> {
        match &term.shape {
            Shape::Local(var) => self.value(var, trail).map(Opened::of),
            Shape::Block => self.open(&[], &[], term),
            Shape::Call => self.reduction(term).map(Opened::of).or_else(|| self.open_call(term, trail)),
            _ => None,
        }
    }

    /// The function that `term` names, as far as it is known.
    pub(super) fn function(self, term: &Term, trail: &mut Trail) -> Term {
        let value =
            term.var().filter(|_| self.program.types(term).is_empty()).and_then(|var| self.value(var, trail));
        value.map_or(term.clone(), |value| self.function(&value, trail))
    }

    pub(super) fn open_call(self, call: &Term, trail: &mut Trail) -> Option<Opened> {
        let (callee, args) = call.children.split_first()?;
        let callee = self.function(callee, trail);
        let function = match &callee.shape {
            Shape::Lambda => &callee,
            Shape::Global(global) => self.program.skeleton(global)?,
            _ => return None,
        };
        let (body, params) = function.body();
        let opened = self.open(params, args, body)?;
        // The longer skeletons of the prelude are forms to the user, who would not want to see their insides.
        let is_form = body.span.is_some_and(|span| span.file == FileId::PRELUDE) && body.children.len() > 1;
        (!is_form && params.len() == args.len()).then_some(opened)
    }

    /// What `var` holds at the site, if that could as well be computed there.
    fn value(self, var: &Var, trail: &mut Trail) -> Option<Term> {
        let value = var.value.as_ref()?;
        if let Some(declared) = var.declared {
            let (flow, from) = (&self.program.flow, declared.start);
            let mut read = value.free_variables().into_iter().chain([var]);
            let skips_assertion = || {
                flow.enters(Region::Guarded, from, self.span)
                    && self.program.behaviour(value).has(Behaviour::ASSERTS)
            };
            let stays = !read.all(|var| flow.is_unchanged(var, from, self.span))
                || flow.enters(Region::Periodic, from, self.span)
                || !self.program.is_pure(value)
                || skips_assertion();
            if stays {
                return None;
            }
        }
        trail.consulted.push(var.clone());
        Some(value.clone())
    }

    /// `None` unless the body is `let`s and assertions, and then a value.
    fn open(self, params: &[Term], args: &[Term], body: &Term) -> Option<Opened> {
        let (result, statements) =
            if body.shape == Shape::Block { body.children.split_last()? } else { (body, &[][..]) };
        let is_plain = |statement: &Term| match statement.shape {
            Shape::Let => !statement.body().0.escapes(),
            Shape::Discard => statement.body().0.args_of("assert").is_some() && !statement.escapes(),
            _ => false,
        };
        if !statements.iter().all(is_plain) || !result.is_expression() || result.escapes() {
            return None;
        }
        let (tidier, mut copy) = (self.program.tidier(), Substitution::default());
        let define = |copy: &mut Substitution, pattern: &Term, value: Term| {
            Term::binding(copy.define(&tidier.plain(pattern, &value), &value), value)
        };
        let mut opened: Vec<Term> =
            params.iter().zip(args).map(|(param, arg)| define(&mut copy, param, arg.clone())).collect();
        for statement in statements {
            opened.push(match &statement.children[..] {
                [pattern, value] => {
                    let value = copy.apply(value);
                    define(&mut copy, pattern, value)
                }
                _ => copy.apply(statement),
            });
        }
        Some(Opened { statements: opened, params: params.len(), result: copy.apply(result) })
    }

    /// The `reduce` that `sum`, `minimum` or `maximum` of `int`s or `f64`s is short for.
    fn reduction(self, call: &Term) -> Option<Term> {
        let (name, [array]) = call.builtin_call()? else { return None };
        let (neutral, op) = match (name, self.program.types(call)) {
            ("sum", [Type::INT]) => (Term::literal(Literal::Int(0), "0"), "add"),
            ("sum", [Type::F64]) => (Term::literal(Literal::Float(0.0), "0.0"), "add"),
            ("minimum", [Type::INT]) => (Term::builtin("INT_MAX"), "min"),
            ("minimum", [Type::F64]) => (Term::builtin("INF"), "min"),
            ("maximum", [Type::INT]) => (Term::builtin("INT_MIN"), "max"),
            ("maximum", [Type::F64]) => (Term::negated(Term::builtin("INF")), "max"),
            _ => return None,
        };
        let args = [array.clone(), neutral, Term::builtin(op).located(call.span)];
        Some(Term::call(Term::builtin("reduce"), args).located(call.span))
    }
}
