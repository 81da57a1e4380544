//! Checks laws and rules. A rule's parameters match values of any type, so only what does not depend on them has
//! a type to check.

use rustc_hash::FxHashMap;

use super::checker::{Checker, Checking, Role};
use super::free_names::free_names;
use super::names::all_distinct;
use super::suggest::counted;
use crate::diagnostic::Diagnostic;
use crate::syntax::ast::{self, Claim};

/// The one property with a fixed meaning. It relates two operators.
pub const DISTRIBUTES: &str = "distributes";

impl<'a> Checker<'a> {
    pub fn check_laws_and_rules(&mut self) {
        let mut first_claims = FxHashMap::default();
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
                    this.report(outcome);
                }
                Ok(())
            });
        }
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
