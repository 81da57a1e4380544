//! Tries laws and rules on seeded random and edge values, in the reference interpreter, and reports what refutes them.
//!
//! Each trial is a small program beside the declarations of the claim's own file. A claim that stands is not proved.

mod bench;
mod rules;
mod samples;
mod settings;

use scl_lang::check::{DISTRIBUTES, Request, analyse};
use scl_lang::diagnostic::Diagnostic;
use scl_lang::syntax::ast::Item;
use scl_lang::types::Type;

pub use bench::{Bench, Verdict};

use crate::matching::{self, Withheld};
use crate::program::Program;
use crate::rulebook::Rulebook;
use crate::term::{Shape, Term};

/// Of the laws and rules in the user's own files.
#[derive(Default)]
pub struct Examination {
    pub warnings: Vec<Diagnostic>,
    /// The rules for which no values were found that fit their parameters and conditions.
    pub untried: Vec<String>,
}

/// A program with an error has nothing to examine.
pub fn examine(request: Request) -> Examination {
    let mut examination = Examination::default();
    let analysis = analyse(&request);
    let is_claim = |(item, _)| matches!(item, &Item::Law(_) | &Item::Rule(_));
    let has_claims = analysis.files.values().flat_map(|module| module.items()).any(is_claim);
    let Some(program) = has_claims.then(|| Program::analysed(request, analysis)).flatten() else {
        return examination;
    };
    let book = Rulebook::new(&program);
    let laws = (0..book.laws.len()).filter(|&law| book.laws[law].claim.property == DISTRIBUTES);
    examination.warnings.extend(laws.filter_map(|law| false_law(&program, &book, law)));
    for rule in book.rules.iter().filter(|rule| program.is_own(rule.span.file)) {
        match rules::try_rule(&program, &book, rule) {
            Verdict::Stands => {}
            Verdict::IllTyped => examination.untried.push(rule.name.clone()),
            Verdict::Refuted(counterexample) => examination.warnings.push(
                Diagnostic::warning(
                    rule.span,
                    format!("the rule `{}` does not hold: {counterexample}", rule.name),
                )
                .help("`spp rewrite` trusts a rule; correct it, or give it a condition"),
            ),
        }
    }
    if !book.laws.is_empty() {
        let book = book.or_shipped();
        for withheld in matching::find(&program, &book).withheld {
            let span = book.laws[withheld.law].span;
            if examination.warnings.iter().all(|warning| warning.span != span) {
                examination.warnings.push(false_here(&book, withheld));
            }
        }
    }
    examination.warnings.sort_by_key(|warning| warning.span);
    examination
}

/// A warning if the law holds for none of the types that it is tried on.
fn false_law(program: &Program, book: &Rulebook, number: usize) -> Option<Diagnostic> {
    let (law, mut first) = (&book.laws[number], None);
    for ty in element_types(program, &law.claim.args) {
        match book.verdict(number, &ty, program) {
            Verdict::Stands => return None,
            Verdict::Refuted(counterexample) => drop(first.get_or_insert(counterexample)),
            Verdict::IllTyped => {}
        }
    }
    let message = format!("the law `{}` does not hold: {}", law.claim.text(), first?);
    Some(Diagnostic::warning(law.span, message).help("no rule will be applied by it"))
}

fn false_here(book: &Rulebook, withheld: Withheld) -> Diagnostic {
    let Withheld { rule, site, law, ty, counterexample } = withheld;
    let law = &book.laws[law];
    Diagnostic::warning(
        law.span,
        format!("the law `{}` does not hold for `{ty}`: {counterexample}", law.claim.text()),
    )
    .label(site, format!("so `{rule}` is not applied here"))
}

/// The types to try a claim on: those that its functions declare, and some common ones.
fn element_types<'t>(program: &Program, terms: impl IntoIterator<Item = &'t Term>) -> Vec<Type> {
    let mut types = Vec::new();
    for term in terms {
        term.each(&mut |part| {
            if let Shape::Global(global) = &part.shape {
                types.extend(program.parameter_types(global).iter().flatten().cloned());
            }
        });
    }
    types.extend([Type::F64, Type::INT, Type::Tuple(vec![Type::F64, Type::F64]), Type::BOOL]);
    let firsts = types.iter().enumerate().filter(|(index, ty)| !types[..*index].contains(ty));
    firsts.map(|(_, ty)| ty.clone()).collect()
}
