//! Matches the left side of one rule against one term, and fills in the right side.
//!
//! A parameter matches any value or function. Where the pattern asks for more, a term that does not fit is unfolded
//! and tried again. Inside a pattern's own `|x| …`, `f(x)` matches any expression in `x`.

use super::unfold::Site;
use super::{Fit, Trail, pipes};
use crate::rulebook::Rule;
use crate::term::{Shape, Substitution, Term, Var};

/// Bounds the work on recursive skeletons.
const MOST_UNFOLDINGS: usize = 64;

pub struct Attempt<'a> {
    pub site: Site<'a>,
    pub rule: &'a Rule,
    pub(super) trail: Trail,
    state: State,
    unfoldings_left: usize,
}

#[derive(Clone, Default)]
struct State {
    values: Vec<Value>,
    /// Each variable that the pattern binds, with the one that the term binds in its place.
    pairs: Vec<(Var, Var)>,
    /// Of the bodies that were opened. They go before the replacement.
    statements: Vec<Term>,
}

#[derive(Clone)]
struct Value {
    param: Var,
    term: Term,
    /// Whether the term stood under a condition or in a function, and so must not be evaluated beforehand.
    is_guarded: bool,
}

impl<'a> Attempt<'a> {
    pub fn new(site: Site<'a>, rule: &'a Rule) -> Self {
        Attempt {
            site,
            rule,
            trail: Trail::default(),
            state: State::default(),
            unfoldings_left: MOST_UNFOLDINGS,
        }
    }

    /// The whole of `term` is unfolded only if it is short for a reduction.
    pub fn matches(&mut self, pattern: &Term, term: &Term) -> bool {
        match term.builtin_call() {
            Some(_) => self.unfolding(pattern, term),
            None => self.literally(pattern, term, false),
        }
    }

    /// `term`, which is part of the rule, with the values of the parameters in it.
    pub fn filled(&self, term: &Term) -> Term {
        let mut substitution = Substitution::default();
        self.state.values.iter().for_each(|value| substitution.put(&value.param, value.term.clone()));
        substitution.apply(term)
    }

    pub fn values(&self) -> impl Iterator<Item = &Term> {
        self.state.values.iter().map(|value| &value.term)
    }

    /// A value that costs something is computed once, however often `template` uses it.
    pub(super) fn into_fit(self, template: &Term) -> Fit<'a> {
        let (mut statements, mut substitution) = (self.state.statements, Substitution::default());
        for Value { param, term, is_guarded } in self.state.values {
            if !template.assigns(&param) && (is_guarded || term.is_trivial()) {
                substitution.put(&param, term);
            } else {
                statements.push(Term::binding(substitution.apply(&Term::binder(&param)), term));
            }
        }
        let replacement = Term::bindings(statements, substitution.apply(template));
        Fit { rule: self.rule, replacement, trail: self.trail }
    }

    fn part(&mut self, pattern: &Term, term: &Term, is_guarded: bool) -> bool {
        match (&term.shape, &term.children[..]) {
            (Shape::Block, [only]) if pattern.shape != Shape::Block && only.is_expression() => {
                self.part(pattern, only, is_guarded)
            }
            _ if is_guarded || self.rule.param(pattern).is_some() => {
                self.literally(pattern, term, is_guarded)
            }
            _ => self.unfolding(pattern, term),
        }
    }

    fn unfolding(&mut self, pattern: &Term, term: &Term) -> bool {
        let saved = (self.state.clone(), self.trail.clone());
        if self.literally(pattern, term, false) {
            return true;
        }
        (self.state, self.trail) = saved;
        let Some(opened) = self.site.unfold(term, &mut self.trail).filter(|_| self.unfoldings_left > 0)
        else {
            return false;
        };
        self.unfoldings_left -= 1;
        self.trail.spans.extend(term.span);
        self.state.statements.extend(opened.statements);
        self.unfolding(pattern, &opened.result)
    }

    fn literally(&mut self, pattern: &Term, term: &Term, is_guarded: bool) -> bool {
        if let Some(param) = self.rule.param(pattern) {
            return self.assign(param, term, is_guarded);
        }
        match (&pattern.shape, &term.shape) {
            (Shape::Binder(own), Shape::Binder(theirs)) => {
                self.state.pairs.push((own.clone(), theirs.clone()));
                true
            }
            (Shape::Local(own), _) => self.paired(own).is_some_and(|theirs| term.var() == Some(theirs)),
            (Shape::Call, _) if is_guarded && self.rule.param(&pattern.children[0]).is_some() => {
                self.application(pattern, term)
            }
            (own, theirs) => own == theirs && self.children(pattern, term, is_guarded),
        }
    }

    fn children(&mut self, pattern: &Term, term: &Term, is_guarded: bool) -> bool {
        self.trail.spans.extend(term.span.filter(|_| !term.children.is_empty()));
        let children = match term.shape {
            Shape::Lambda => self.without_idle_types(pattern, term),
            _ => pipes::regrouped(self.rule, pattern, term),
        };
        let mut pairs = pattern.children.iter().zip(&children).enumerate();
        pattern.children.len() == children.len()
            && pairs.all(|(index, (own, theirs))| self.part(own, theirs, is_guarded || pattern.guards(index)))
    }

    /// The children of a function, less the types that its pattern does not ask for and that convert nothing.
    fn without_idle_types(&self, pattern: &Term, function: &Term) -> Vec<Term> {
        let program = self.site.program;
        let plain = |(index, child): (usize, &Term)| match (&child.shape, &child.children[..]) {
            (Shape::Typed, [plain, ty])
                if pattern.children.get(index).is_some_and(|own| own.shape != Shape::Typed)
                    && program.operands(function) == program.types(ty) =>
            {
                plain.clone()
            }
            _ => child.clone(),
        };
        function.children.iter().enumerate().map(plain).collect()
    }

    /// `pattern` calls a parameter.
    fn application(&mut self, pattern: &Term, term: &Term) -> bool {
        let (callee, args) = (&pattern.children[0], &pattern.children[1..]);
        if term.escapes() {
            return false;
        }
        let variables: Option<Vec<Var>> = args.iter().map(|arg| self.paired(arg.var()?).cloned()).collect();
        match (variables, &term.shape, args) {
            (Some(variables), ..) if !variables.is_empty() => {
                term.var().is_none() && self.literally(callee, &abstracted(&variables, term), true)
            }
            (_, Shape::Block, [arg]) => as_application(term).is_some_and(|(function, value)| {
                self.part(arg, value, true) && self.literally(callee, &function, true)
            }),
            _ => term.shape == Shape::Call && self.children(pattern, term, true),
        }
    }

    fn paired(&self, own: &Var) -> Option<&Var> {
        self.state.pairs.iter().find(|(bound, _)| bound == own).map(|(_, theirs)| theirs)
    }

    fn assign(&mut self, param: &Var, term: &Term, is_guarded: bool) -> bool {
        if let Some(earlier) = self.state.values.iter().find(|value| value.param == *param) {
            return earlier.term.same(term);
        }
        self.state.values.push(Value { param: param.clone(), term: term.clone(), is_guarded });
        let reads_bound = self.state.pairs.iter().any(|(_, bound)| term.free_variables().contains(&bound));
        term.is_expression() && !reads_bound && !term.escapes() && pipes::replicated(term).is_none()
    }
}

/// `|variables| term`, or just the function that `term` gives them to.
fn abstracted(variables: &[Var], term: &Term) -> Term {
    let passes_on = term.shape == Shape::Call
        && term.children[1..].iter().map(Term::var).eq(variables.iter().map(Some))
        && term.children[0].is_trivial();
    if passes_on {
        return term.children[0].clone();
    }
    Term::lambda(variables.iter().map(Term::binder).collect(), term.clone()).copied()
}

/// `{ let v = value; rest }` as the function `|v| rest` and its argument.
fn as_application(block: &Term) -> Option<(Term, &Term)> {
    let (result, statements) = block.children.split_last().filter(|(result, _)| result.is_expression())?;
    let (first, others) = statements.split_first().filter(|(first, _)| first.shape == Shape::Let)?;
    let function =
        Term::lambda(vec![first.children[0].clone()], Term::bindings(others.to_vec(), result.clone()));
    Some((function.copied(), first.body().0))
}
