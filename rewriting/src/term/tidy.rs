//! Makes a replacement read as a person would write it: a function that is called on the spot is opened, and a
//! `let` that rewriting made goes if it serves nothing. No work is repeated and no conversion is lost on the way.

use scl_lang::check::Notes;

use super::{Literal, Shape, Substitution, Term, Var};

/// A function of at most this many nodes is copied to each of its uses.
const SMALL_FUNCTION: usize = 16;
/// Bounds the work on functions that are passed to one another.
const MOST_OPENINGS: usize = 200;

pub struct Tidier<'a> {
    notes: &'a Notes,
    /// Whether the program has an `f32`, which a float literal would follow where a variable does not.
    narrows: bool,
    openings_left: usize,
}

impl<'a> Tidier<'a> {
    pub fn new(notes: &'a Notes, narrows: bool) -> Self {
        Tidier { notes, narrows, openings_left: MOST_OPENINGS }
    }

    pub fn tidy(&mut self, term: &Term) -> Term {
        let term = term.map(|child| self.tidy(child));
        match term.shape {
            Shape::Call => self.called(&term).unwrap_or(term),
            Shape::Bindings => {
                let (result, statements) = term.body();
                self.block(statements.to_vec(), result.clone())
            }
            _ => term,
        }
    }

    /// `pattern` without its type, if that converts nothing of `value`.
    pub fn plain(&self, pattern: &Term, value: &Term) -> Term {
        let types =
            |term: &Term| term.span.map(|span| self.notes.types(span)).filter(|types| !types.is_empty());
        match (&pattern.shape, &pattern.children[..]) {
            (Shape::Typed, [plain, ty]) if types(value).is_some() && types(ty) == types(value) => {
                plain.clone()
            }
            _ => pattern.clone(),
        }
    }

    fn called(&mut self, call: &Term) -> Option<Term> {
        let (callee, args) =
            call.children.split_first().filter(|(callee, _)| callee.shape == Shape::Lambda)?;
        let (body, params) = callee.body();
        if body.jumps(false) || params.len() != args.len() {
            return None;
        }
        self.openings_left = self.openings_left.checked_sub(1)?;
        let lets = params.iter().zip(args).map(|(param, arg)| Term::binding(param.clone(), arg.clone()));
        Some(self.block(lets.collect(), body.clone()))
    }

    /// The parts are tidy already.
    fn block(&mut self, statements: Vec<Term>, result: Term) -> Term {
        let mut rest = statements_of(result);
        let statements: Vec<Term> =
            statements.into_iter().flat_map(|statement| self.split(statement)).collect();
        for statement in statements.into_iter().rev() {
            match inlinable(&statement).filter(|(var, value)| self.is_worth_inlining(var, value, &rest)) {
                Some((var, value)) => {
                    let mut substitution = Substitution::of(var, value.clone());
                    rest = rest.iter().map(|later| substitution.apply(later)).collect();
                    if value.shape == Shape::Lambda {
                        rest = rest.iter().map(|later| self.tidy(later)).collect();
                    }
                }
                None => rest.insert(0, statement),
            }
        }
        let result = rest.pop().expect("bug in spp: a block has lost its result");
        if rest.is_empty() { result } else { Term::bindings(rest, result) }
    }

    /// A `let` of a tuple's parts as one for each, and a `let` of a block as the block's statements and then a `let`.
    fn split(&self, statement: Term) -> Vec<Term> {
        let (Shape::Let, [pattern, value]) = (&statement.shape, &statement.children[..]) else {
            return vec![statement];
        };
        let pattern = self.plain(pattern, value);
        match (&pattern.shape, &value.shape) {
            (Shape::Tuple, Shape::Tuple) if pattern.children.len() == value.children.len() => {
                let parts = pattern.children.iter().zip(&value.children);
                parts
                    .flat_map(|(part, field)| self.split(Term::binding(part.clone(), field.clone())))
                    .collect()
            }
            (Shape::Ignore, _) => Vec::new(),
            (_, Shape::Bindings) => {
                let (result, before) = value.body();
                [before.to_vec(), self.split(Term::binding(pattern, result.clone()))].concat()
            }
            _ => vec![Term::binding(pattern, value.clone())],
        }
    }

    fn is_worth_inlining(&self, var: &Var, value: &Term, rest: &[Term]) -> bool {
        let is_assigned = |var: &Var| rest.iter().any(|later| later.assigns(var));
        if is_assigned(var) || value.escapes() || value.free_variables().into_iter().any(is_assigned) {
            return false;
        }
        let mut uses = Vec::new();
        rest.iter().for_each(|later| find_uses(later, var, false, &mut uses));
        let has_literal = || value.any(&|term| matches!(term.shape, Shape::Literal(Literal::Float(_))));
        match uses[..] {
            [] => true,
            _ if value.shape == Shape::Lambda => uses.len() == 1 || value.size() <= SMALL_FUNCTION,
            _ if self.narrows && has_literal() => false,
            [false] => true,
            _ => value.is_trivial(),
        }
    }
}

fn inlinable(statement: &Term) -> Option<(&Var, &Term)> {
    match (&statement.shape, &statement.children[..]) {
        (Shape::Let, [pattern, value]) => {
            if let Shape::Binder(var) = &pattern.shape {
                Some((var, value))
            } else {
                None
            }
        }
        _ => None,
    }
}

/// For each use of `var`, whether it may be evaluated more than once.
fn find_uses(term: &Term, var: &Var, repeated: bool, uses: &mut Vec<bool>) {
    uses.extend((term.var() == Some(var)).then_some(repeated));
    for (index, child) in term.children.iter().enumerate() {
        find_uses(child, var, repeated || term.repeats(index), uses);
    }
}

/// The statements and result of a block that loses nothing with its braces; of anything else, itself.
fn statements_of(term: Term) -> Vec<Term> {
    let has_comment = term.gaps.iter().any(|gap| gap.contains('/'));
    let is_block = matches!(term.shape, Shape::Block | Shape::Bindings);
    if is_block && !has_comment && term.children.last().is_some_and(Term::is_expression) {
        term.children.clone()
    } else {
        vec![term]
    }
}
