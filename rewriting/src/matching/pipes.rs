//! Lets a rule with a fixed number of stages apply to a pipe of any length.
//!
//! A rule from a pipe to a pipe of the same items applies to any run of neighbouring stages. In any other rule the
//! stages are just functions, replicated or not, and the last one of the pattern is all that remain, composed.

use crate::rulebook::Rule;
use crate::term::{Term, Var};

/// The ways to try `rule` on `term`: what to match, and what to fill in then.
pub fn readings(rule: &Rule, term: &Term) -> Vec<(Term, Term)> {
    let (Some((old, new)), Some([items, stages @ ..])) = (stagewise(rule), term.args_of("pipe")) else {
        return vec![(term.clone(), rule.to.clone())];
    };
    let pipe = |items: &Term, stages: &[Term]| {
        Term::call(term.children[0].clone(), [items].into_iter().chain(stages).cloned())
    };
    let reading = |(start, run): (usize, &[Term])| {
        let around = [&stages[..start], new, &stages[start + run.len()..]].concat();
        (pipe(items, run).located(term.span), pipe(&rule.to.children[1], &around))
    };
    stages.windows(old.len()).enumerate().map(reading).collect()
}

/// The children of `term`, with as many stages as `pattern` has if both are pipes.
pub fn regrouped(rule: &Rule, pattern: &Term, term: &Term) -> Vec<Term> {
    let (Some([_, wanted @ ..]), Some([_, stages @ ..])) = (pattern.args_of("pipe"), term.args_of("pipe"))
    else {
        return term.children.clone();
    };
    if stagewise(rule).is_some() || wanted.is_empty() || stages.len() < wanted.len() {
        return term.children.clone();
    }
    let function = |stage: &Term| replicated(stage).unwrap_or(stage).clone();
    let matched = |(own, stage): (&Term, &Term)| {
        if replicated(own).is_some() { stage.clone() } else { function(stage) }
    };
    let mut children: Vec<Term> =
        term.children[..2].iter().cloned().chain(wanted.iter().zip(stages).map(matched)).collect();
    if stages.len() > wanted.len() {
        let item = Var::fresh("item", None);
        let composed = stages[wanted.len() - 1..]
            .iter()
            .fold(Term::local(&item), |value, stage| Term::call(function(stage), [value]));
        children[wanted.len() + 1] = Term::lambda(vec![Term::binder(&item)], composed);
    }
    children
}

/// The function of a stage that is written `farm(f)`.
pub fn replicated(stage: &Term) -> Option<&Term> {
    if let Some([function]) = stage.args_of("farm") { Some(function) } else { None }
}

/// The stages of both sides, if the rule changes nothing else.
fn stagewise(rule: &Rule) -> Option<(&[Term], &[Term])> {
    let (items, old) = rule.from.args_of("pipe")?.split_first()?;
    let (same, new) = rule.to.args_of("pipe")?.split_first()?;
    let items = rule.param(items).filter(|&items| same.var() == Some(items))?;
    let reads_items = old.iter().chain(new).any(|stage| stage.mentions(items));
    (!old.is_empty() && !reads_items).then_some((old, new))
}
