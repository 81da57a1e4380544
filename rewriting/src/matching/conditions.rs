//! Decides the conditions after a rule's `if`: by a law that states them or, for three properties, by reading the code.
//!
//! A law names no types. One of distribution is therefore tried on the type at hand before it is believed there.

use scl_lang::check::DISTRIBUTES;
use scl_lang::operators::ASSOCIATIVE;
use scl_lang::source::Span;
use scl_lang::syntax::ast::Operator;
use scl_lang::types::Type;

use super::pattern::Attempt;
use crate::program::{Behaviour, Program};
use crate::rulebook::{Claim, Rulebook};
use crate::term::{Shape, Substitution, Term, Var};
use crate::trial::Verdict;

/// Of a function: no argument makes it fail.
pub const CANNOT_FAIL: &str = "cannot_fail";
/// Of a function: it holds a loop, a form or recursion.
pub const HAS_LOOP: &str = "has_loop";

/// How many calls of an operator are opened to compare it with another.
const MOST_OPENINGS: usize = 6;

/// A place where a rule would apply by a law, if that held for the type there.
pub struct Withheld {
    pub rule: String,
    pub site: Span,
    /// Its number in the rulebook.
    pub law: usize,
    pub ty: Type,
    pub counterexample: String,
}

impl Attempt<'_> {
    pub fn conditions_hold(&mut self, book: &Rulebook, withheld: &mut Vec<Withheld>) -> bool {
        let rule = self.rule;
        rule.conditions.iter().all(|condition| self.holds(condition, book, withheld))
    }

    fn holds(&mut self, condition: &Claim, book: &Rulebook, withheld: &mut Vec<Withheld>) -> bool {
        let program = self.site.program;
        let written: Vec<Term> = condition.args.iter().map(|arg| self.filled(arg)).collect();
        let args: Vec<Term> = written.iter().map(|arg| self.resolved(arg)).collect();
        let is_distribution = condition.property == DISTRIBUTES;
        let is_same = |(own, stated): (&Term, &Term)| {
            own.same(stated)
                || is_distribution && spelled_out(program, own).same(&spelled_out(program, stated))
        };
        let states =
            |law: &Claim| law.property == condition.property && args.iter().zip(&law.args).all(is_same);
        let mut laws = (0..book.laws.len()).filter(|&number| states(&book.laws[number].claim));
        match (condition.property.as_str(), &args[..]) {
            (CANNOT_FAIL, [function]) if !program.behaviour(function).has(Behaviour::FAILS) => true,
            (HAS_LOOP, [function]) if program.behaviour(function).has(Behaviour::LOOPS) => true,
            (ASSOCIATIVE, [_]) if program.folds_associatively(self.site.span) => true,
            (DISTRIBUTES, _) => {
                let types = self.operand_types(&written);
                laws.any(|law| {
                    !types.is_empty() && types.iter().all(|ty| self.believes(law, ty, book, withheld))
                })
            }
            _ => laws.next().is_some(),
        }
    }

    /// With each variable that names a function replaced by that function.
    fn resolved(&mut self, term: &Term) -> Term {
        let named = term.free_variables().into_iter().cloned().collect::<Vec<_>>();
        self.resolved_among(term, &named)
    }

    fn resolved_among(&mut self, term: &Term, named: &[Var]) -> Term {
        match term.var() {
            Some(var) if named.contains(var) => self.site.function(term, &mut self.trail),
            _ => term.map(|child| self.resolved_among(child, named)),
        }
    }

    /// What the operators are given. Where only a skeleton's insides know, it is taken to be the elements of the
    /// arrays that the rule matched.
    fn operand_types(&self, operators: &[Term]) -> Vec<Type> {
        let program = self.site.program;
        if let Some(types) = operators.iter().map(|op| program.operands(op)).find(|types| !types.is_empty()) {
            return types.to_vec();
        }
        let element =
            |ty: &Type| if let Type::Array { element, .. } = ty { Some((**element).clone()) } else { None };
        self.values().flat_map(|value| program.types(value)).filter_map(element).collect()
    }

    fn believes(&self, law: usize, ty: &Type, book: &Rulebook, withheld: &mut Vec<Withheld>) -> bool {
        match book.verdict(law, ty, self.site.program) {
            Verdict::Stands => true,
            Verdict::IllTyped => false,
            Verdict::Refuted(counterexample) => {
                let (rule, site, ty) = (self.rule.name.clone(), self.site.span, ty.clone());
                if withheld.iter().all(|earlier| (earlier.site, earlier.law) != (site, law)) {
                    withheld.push(Withheld { rule, site, law, ty, counterexample });
                }
                false
            }
        }
    }
}

/// An operator as `|a, b| …` with its calls opened, so that `add` and a skeleton that adds compare equal.
fn spelled_out(program: &Program, operator: &Term) -> Term {
    let operands = ["a", "b"].map(|name| Var::fresh(name, None));
    let applied = Term::call(operator.clone(), operands.iter().map(Term::local));
    let mut openings_left = MOST_OPENINGS;
    Term::lambda(operands.iter().map(Term::binder).collect(), opened(program, &applied, &mut openings_left))
}

fn opened(program: &Program, term: &Term, openings_left: &mut usize) -> Term {
    let term = term.map(|child| opened(program, child, openings_left));
    match (&term.shape, &term.children[..]) {
        (Shape::Block, [only]) if only.is_expression() => only.clone(),
        (Shape::Binary(Operator::Add), operands) => Term::call(Term::builtin("add"), operands.to_vec()),
        (Shape::Binary(Operator::Mul), operands) => Term::call(Term::builtin("mul"), operands.to_vec()),
        (Shape::Call, [callee, args @ ..]) => match body_for(program, callee, args) {
            Some(body) if *openings_left > 0 => {
                *openings_left -= 1;
                opened(program, &body, openings_left)
            }
            _ => term.clone(),
        },
        _ => term.clone(),
    }
}

fn body_for(program: &Program, callee: &Term, args: &[Term]) -> Option<Term> {
    let function = if let Shape::Global(global) = &callee.shape { program.skeleton(global)? } else { callee };
    let (body, params) = function.children.split_last().filter(|_| function.shape == Shape::Lambda)?;
    let mut substitution = Substitution::default();
    for (param, arg) in params.iter().zip(args) {
        let untyped = if param.shape == Shape::Typed { &param.children[0] } else { param };
        let Shape::Binder(var) = &untyped.shape else { return None };
        substitution.put(var, arg.clone());
    }
    (!body.escapes() && params.len() == args.len()).then(|| substitution.apply(body))
}
