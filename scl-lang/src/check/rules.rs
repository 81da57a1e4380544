//! Checks the names in laws and rules. Their parameters match values of any type, so there are no types to check.

use super::checker::{Checker, Checking, Role};
use super::free_names::free_names;
use super::names::all_distinct;
use crate::diagnostic::Diagnostic;
use crate::syntax::ast;

impl<'a> Checker<'a> {
    pub fn check_laws_and_rules(&mut self) {
        for (item, _) in self.modules.files.values().flat_map(|module| module.items()) {
            let (outcome, _) = self.in_new_frame(|this| match item {
                ast::Item::Law(claim) => {
                    this.require_names(claim.args.iter().flat_map(names_in));
                    Ok(())
                }
                ast::Item::Rule(rule) => this.rule(rule),
                _ => Ok(()),
            });
            self.report(outcome);
        }
    }

    fn rule(&mut self, rule: &'a ast::Rule) -> Checking<()> {
        all_distinct(&rule.params)?;
        rule.params.iter().for_each(|param| self.frame.bind(param, Role::Assignable, None));
        let matched = names_in(&rule.from);
        let conditions = rule.conditions.iter().flat_map(|claim| &claim.args);
        self.require_names([&rule.from, &rule.to].into_iter().chain(conditions).flat_map(names_in));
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
}

fn names_in(expr: &ast::Expr) -> Vec<&ast::Name> {
    free_names(&[], expr)
}
