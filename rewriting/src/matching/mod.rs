//! Finds where rules apply in the main file, and what each would put there.
//!
//! A match is made only if moving its parts changes nothing: they print nothing, assign nothing and jump nowhere,
//! no variable that they read is assigned on the way, and each name means at the new place what it meant at the old.
//! Types are not settled here; the checker is asked about each match later.

mod conditions;
mod pattern;
mod pipes;
mod splice;
mod trail;
mod unfold;

use std::ops::Range;

use rustc_hash::FxHashSet;
use scl_lang::source::{FileId, Span};
use scl_lang::types::Type;

pub use conditions::{CANNOT_FAIL, HAS_LOOP, Withheld};

use crate::edit::Edit;
use crate::program::Program;
use crate::rulebook::Rulebook;
use crate::term::{Shape, Slot, Term};
use pattern::Attempt;
use trail::{Fit, Trail};
use unfold::Site;

/// How many calls deep a match may lie below the call at which it is made.
const MOST_CALLS: usize = 3;

#[derive(Clone)]
pub struct Match {
    pub rule: String,
    /// The expression that is replaced.
    pub site: Span,
    /// Of each part of the main file that the pattern matched or went through, in order.
    pub spans: Vec<Span>,
    /// The first replaces the site, and the others remove the `let`s that nothing needs then.
    pub edits: Vec<Edit>,
    /// Where the new expression is in the text of the first edit.
    pub value: Range<usize>,
    /// Those of the site, which the new expression must have too.
    pub types: Vec<Type>,
}

/// What a program's rules find in it, in the order of the text.
#[derive(Default)]
pub struct Findings {
    pub matches: Vec<Match>,
    pub withheld: Vec<Withheld>,
}

struct Finder<'a> {
    program: &'a Program,
    book: &'a Rulebook,
    found: Findings,
}

pub fn find(program: &Program, book: &Rulebook) -> Findings {
    let mut finder = Finder { program, book, found: Findings::default() };
    finder.visit(&program.main, Slot::ANY);
    let mut seen = FxHashSet::default();
    finder.found.matches.retain(|found| seen.insert(found.edits.clone()));
    finder.found
}

impl<'a> Finder<'a> {
    fn visit(&mut self, term: &Term, slot: Slot) {
        if let Some(span) = term.span.filter(|_| term.is_expression() && !self.program.types(term).is_empty())
        {
            let fits = self.fits(term, Site { program: self.program, span }, 0);
            if !fits.is_empty() && self.program.is_pure(term) {
                let spliced = fits.iter().filter_map(|fit| splice::splice(self.program, term, slot, fit));
                self.found.matches.extend(spliced);
            }
        }
        // A type, the target of an assignment and the argument of an attribute are not values to compute.
        let skipped = match term.shape {
            Shape::Typed => term.children.len(),
            Shape::Assign(_) => 1,
            Shape::Attributed => term.children.len() - 1,
            _ => 0,
        };
        for (index, child) in term.children.iter().enumerate().skip(skipped) {
            self.visit(child, term.slot(index));
        }
    }

    /// `term` is the site itself, or lies `depth` calls below it.
    fn fits(&mut self, term: &Term, site: Site<'a>, depth: usize) -> Vec<Fit<'a>> {
        let mut fits = Vec::new();
        for rule in &self.book.rules {
            for (subject, template) in pipes::readings(rule, term) {
                let mut attempt = Attempt::new(site, rule);
                if attempt.matches(&rule.from, &subject)
                    && attempt.conditions_hold(self.book, &mut self.found.withheld)
                {
                    fits.push(attempt.into_fit(&template));
                }
            }
        }
        if depth < MOST_CALLS && term.shape == Shape::Call {
            fits.extend(self.fits_in_callee(term, site, depth));
        }
        fits
    }

    /// Each puts the callee's body in place of the call. What fits whatever the arguments are is left to be found
    /// in the callee's own text, unless that is a file which the user imports.
    fn fits_in_callee(&mut self, call: &Term, site: Site<'a>, depth: usize) -> Vec<Fit<'a>> {
        let mut way_in = Trail { spans: Vec::from_iter(call.span), ..Trail::default() };
        let Some(opened) = site.open_call(call, &mut way_in) else { return Vec::new() };
        let home = opened.result.span.map_or(FileId::MAIN, |span| span.file);
        let is_out_of_reach = home != FileId::MAIN && self.program.is_own(home);
        let (block, mut fits) =
            (Term::bindings(opened.statements.clone(), opened.result.clone()), Vec::new());
        for part in opened.parts() {
            for mut fit in self.fits(part, site, depth + 1) {
                let needs_caller = fit.trail.consulted.iter().any(|var| opened.takes(var));
                if (needs_caller || is_out_of_reach) && !part.escapes() {
                    fit.trail.spans.extend(&way_in.spans);
                    fit.trail.consulted.extend(way_in.consulted.iter().cloned());
                    fits.push(Fit { replacement: block.replacing(part, &fit.replacement), ..fit });
                }
            }
        }
        fits
    }
}
