//! Checks laws and rules. A rule's parameters match values of any type, so only what does not depend on them has
//! a type to check.

use rustc_hash::FxHashMap;

use super::checker::{Checker, Role};
use super::failure::Checking;
use super::free_names::free_names;
use super::names::all_distinct;
use super::suggest::counted;
use super::values::Code;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, Claim};

/// The one property with a fixed meaning. It relates two operators.
pub const DISTRIBUTES: &str = "distributes";

impl<'a> Checker<'a> {
    /// Gives [`Program::laws`](crate::tree::Program::laws).
    pub fn check_laws_and_rules(&mut self) -> Vec<(String, Span)> {
        let (mut first_claims, mut laws) = (FxHashMap::default(), Vec::new());
        for (item, _) in self.modules.files.values().flat_map(|module| module.items()) {
            let (rule, claims) = match item {
                ast::Item::Law(claim) => (None, std::slice::from_ref(claim)),
                ast::Item::Rule(rule) => (Some(rule), &rule.conditions[..]),
                _ => continue,
            };
            self.sketch(|this| {
                rule.map_or(Ok(()), |rule| this.rule(rule))?;
                for claim in claims {
                    let first = *first_claims.entry(&claim.property.text).or_insert(claim);
                    let outcome = this.claim(claim, first);
                    if this.report(outcome).is_some() && rule.is_none() {
                        laws.extend(this.subject(claim).map(|span| (claim.property.text.clone(), span)));
                    }
                }
                Ok(())
            });
        }
        laws
    }

    /// The span of the skeleton or kernel that is a claim's only argument.
    fn subject(&mut self, claim: &'a Claim) -> Option<Span> {
        let [only] = &claim.args[..] else { return None };
        let Code::Routine(id) = self.value(only).ok()?.into_function().ok()?.kind.code else { return None };
        Some(self.routines[id.0].ast.name.span)
    }

    /// Leaves the rule's parameters bound.
    fn rule(&mut self, rule: &'a ast::Rule) -> Checking<()> {
        all_distinct(&rule.params)?;
        rule.params.iter().for_each(|param| self.frame.bind(param, Role::Assignable, None));
        let matched = free_names(&[], &rule.from);
        self.require_names(matched.iter().copied().chain(free_names(&[], &rule.to)));
        let sides = self.each([&rule.from, &rule.to], Self::expr);
        let agreement = sides.and_then(|sides| self.unify(sides, "the two sides of a rule"));
        self.report(agreement);
        match rule.params.iter().find(|param| matched.iter().all(|name| name.text != param.text)) {
            Some(unmatched) => {
                let message = format!(
                    "`{}` does not occur on the left of `=>`, so nothing gives it a value",
                    unmatched.text
                );
                Err(Diagnostic::error(unmatched.span, message).into())
            }
            None => Ok(()),
        }
    }

    /// `first` is the earliest claim of the same property.
    fn claim(&mut self, claim: &'a Claim, first: &Claim) -> Checking<()> {
        let Claim { property, args } = claim;
        let is_fixed = property.text == DISTRIBUTES;
        let wanted = if is_fixed { 2 } else { first.args.len() };
        if args.len() != wanted {
            let (name, wanted) = (&property.text, counted(wanted, "argument"));
            let error = Diagnostic::error(
                property.span,
                format!("`{name}` takes {wanted}, but is given {}", args.len()),
            );
            return Err(
                if is_fixed { error } else { error.label(first.property.span, "as it does here") }.into()
            );
        }
        self.each(args, if is_fixed { Self::operator } else { |this, arg| this.value(arg).map(drop) })
            .map(drop)
    }

    fn operator(&mut self, arg: &'a ast::Expr) -> Checking<()> {
        let function = self.value(arg)?.into_function()?;
        self.require_argument_count(&function, 2, arg.span)
    }
}
