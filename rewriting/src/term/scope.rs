//! Which variables a term binds, reads and assigns; copying it; and comparing two up to their bound variables.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Shape, Term, Var};

/// Makes copies in which every bound variable is a new one, so that copies can nest.
#[derive(Default)]
pub struct Substitution(FxHashMap<Var, Term>);

impl Term {
    /// The variables that a pattern or a statement declares for the terms after it.
    pub fn declared(&self) -> Vec<&Var> {
        match &self.shape {
            Shape::Binder(var) => vec![var],
            Shape::Tuple => self.children.iter().flat_map(Term::declared).collect(),
            Shape::Typed | Shape::Let | Shape::Input | Shape::Output => self.children[0].declared(),
            Shape::Attributed => self.unattributed().declared(),
            _ => Vec::new(),
        }
    }

    /// Whether what a child declares lasts to the end of this term.
    pub fn is_scope(&self) -> bool {
        matches!(self.shape, Shape::Lambda | Shape::Block | Shape::Bindings | Shape::For)
    }

    /// In the order of their first use.
    pub fn free_variables(&self) -> Vec<&Var> {
        let (mut seen, mut free) = (FxHashSet::default(), Vec::new());
        self.each(&mut |term| match &term.shape {
            Shape::Binder(var) => drop(seen.insert(var)),
            Shape::Local(var) if seen.insert(var) => free.push(var),
            _ => {}
        });
        free
    }

    pub fn mentions(&self, var: &Var) -> bool {
        self.any(&|term| term.var() == Some(var))
    }

    /// The variables that it changes, wholly or in part, if it is an assignment.
    pub fn assigned(&self) -> Vec<&Var> {
        if matches!(self.shape, Shape::Assign(_)) { self.children[0].roots() } else { Vec::new() }
    }

    fn roots(&self) -> Vec<&Var> {
        match &self.shape {
            Shape::Local(var) => vec![var],
            Shape::Tuple => self.children.iter().flat_map(Term::roots).collect(),
            Shape::Field(_) | Shape::Index(_) => self.children[0].roots(),
            _ => Vec::new(),
        }
    }

    pub fn assigns(&self, var: &Var) -> bool {
        self.any(&|term| term.assigned().contains(&var))
    }

    /// Whether it jumps out of itself or assigns a variable from outside, and so cannot be moved.
    pub fn escapes(&self) -> bool {
        self.jumps(false) || self.free_variables().into_iter().any(|var| self.assigns(var))
    }

    /// Whether it holds a `return`, or a `break` or `continue` without its loop.
    pub fn jumps(&self, in_loop: bool) -> bool {
        match self.shape {
            Shape::Lambda => false,
            Shape::Return => true,
            Shape::Break | Shape::Continue => !in_loop,
            _ => {
                let is_body = |index| index > 0 && self.repeats(index);
                self.children.iter().enumerate().any(|(index, child)| child.jumps(in_loop || is_body(index)))
            }
        }
    }

    /// Whether both are one term, apart from layout and the names of bound variables.
    pub fn same(&self, other: &Term) -> bool {
        self.same_under(other, &mut Vec::new())
    }

    fn same_under(&self, other: &Term, pairs: &mut Vec<(Var, Var)>) -> bool {
        match (&self.shape, &other.shape) {
            (Shape::Binder(own), Shape::Binder(theirs)) => {
                pairs.push((own.clone(), theirs.clone()));
                true
            }
            (Shape::Local(own), Shape::Local(theirs)) => {
                pairs.iter().rfind(|(bound, _)| bound == own).map_or(own, |(_, paired)| paired) == theirs
            }
            (own, theirs) => {
                own == theirs
                    && self.children.len() == other.children.len()
                    && self
                        .children
                        .iter()
                        .zip(&other.children)
                        .all(|(own, theirs)| own.same_under(theirs, pairs))
            }
        }
    }

    pub fn copied(&self) -> Term {
        Substitution::default().apply(self)
    }
}

impl Substitution {
    pub fn of(var: &Var, value: Term) -> Substitution {
        let mut substitution = Substitution::default();
        substitution.put(var, value);
        substitution
    }

    pub fn put(&mut self, var: &Var, value: Term) {
        self.0.insert(var.clone(), value);
    }

    pub fn apply(&mut self, term: &Term) -> Term {
        match &term.shape {
            Shape::Binder(var) => self.rebind(term, var, None),
            Shape::Local(var) => match self.0.get(var) {
                // A variable keeps the place of its use, where its types are noted.
                Some(value) if value.var().is_some() && value.span.is_none() => value.located(term.span),
                Some(value) => value.copied(),
                None => term.clone(),
            },
            _ => term.map(|child| self.apply(child)),
        }
    }

    /// A copy of `pattern`. If it is one name, the new variable is known to hold `value`.
    pub fn define(&mut self, pattern: &Term, value: &Term) -> Term {
        match &pattern.shape {
            Shape::Binder(var) => self.rebind(pattern, var, Some(value.clone())),
            _ => self.apply(pattern),
        }
    }

    fn rebind(&mut self, binder: &Term, var: &Var, value: Option<Term>) -> Term {
        let fresh = Var::fresh(&var.name, value);
        self.put(var, Term::local(&fresh));
        binder.reshaped(Shape::Binder(fresh))
    }
}
