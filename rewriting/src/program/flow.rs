//! Where each variable of the main file is visible, read and assigned. This decides whether an expression means at
//! one place what it means at another.

use std::ops::Range;

use rustc_hash::FxHashMap;
use scl_lang::source::Span;

use crate::term::{Shape, Term, Var};

#[derive(Default)]
pub struct Flow {
    lives: FxHashMap<Var, Life>,
    namesakes: FxHashMap<String, Vec<Var>>,
    regions: Vec<(Range<u32>, Region)>,
}

#[derive(Default)]
struct Life {
    scope: Range<u32>,
    /// Its `let`, if that declares nothing else.
    statement: Option<Span>,
    /// Those in assignments too.
    mentions: Vec<u32>,
    /// The ends of the statements that assign it.
    writes: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    /// Its parts are not evaluated once each in the order of the text.
    Unordered,
    /// It may not be evaluated at all.
    Guarded,
    /// A read in it wraps around, or does not, by the identity of the array.
    Periodic,
    /// It sees no variable from outside.
    Routine,
}

impl Flow {
    pub fn new(main: &Term) -> Flow {
        let mut flow = Flow::default();
        main.each(&mut |term| flow.note(term));
        flow
    }

    /// Whether nothing can assign `var` after position `from`, on the way to `site`.
    pub fn is_unchanged(&self, var: &Var, from: u32, site: Span) -> bool {
        self.lives[var].writes.iter().all(|write| {
            let mut around = self.entered(Region::Unordered, from, site);
            !(from + 1..=site.start).contains(write) && !around.any(|region| region.contains(write))
        })
    }

    /// Whether `site` lies in a region of that kind, and position `from` outside it.
    pub fn enters(&self, kind: Region, from: u32, site: Span) -> bool {
        self.entered(kind, from, site).next().is_some()
    }

    /// The variable that `name` means at `site`, once the `let`s of `removed` are gone.
    pub fn lookup(&self, name: &str, site: Span, removed: &[Var]) -> Option<&Var> {
        let namesakes = self.namesakes.get(name)?.iter().filter(|var| !removed.contains(var));
        let visible = namesakes.filter(|var| {
            let scope = &self.lives[*var].scope;
            scope.contains(&site.start) && !self.enters(Region::Routine, scope.start - 1, site)
        });
        visible.max_by_key(|var| self.lives[*var].scope.start)
    }

    /// The `let` of `var`, if nothing outside `gone` mentions the variable.
    pub fn unused_let(&self, var: &Var, gone: &[Span]) -> Option<Span> {
        let life = self.lives.get(var)?;
        let is_gone = |mention: &u32| gone.iter().any(|span| (span.start..span.end).contains(mention));
        life.statement.filter(|_| life.mentions.iter().all(is_gone))
    }

    fn entered(&self, kind: Region, from: u32, site: Span) -> impl Iterator<Item = &Range<u32>> {
        let of_kind = self.regions.iter().filter(move |(_, own)| *own == kind).map(|(region, _)| region);
        of_kind.filter(move |region| region.contains(&site.start) && !region.contains(&from))
    }

    fn note(&mut self, term: &Term) {
        let whole = range(term);
        for (index, child) in term.children.iter().enumerate() {
            if term.guards(index) {
                self.regions.push((range(child), Region::Guarded));
            }
            for var in child.declared().into_iter().filter(|_| term.is_scope()) {
                let statement = child.span.filter(|_| child.shape == Shape::Let && var.value.is_some());
                self.lives.insert(
                    var.clone(),
                    Life { scope: range(child).end..whole.end, statement, ..Life::default() },
                );
                self.namesakes.entry(var.name.clone()).or_default().push(var.clone());
            }
        }
        for var in term.assigned() {
            self.lives.entry(var.clone()).or_default().writes.push(whole.end);
        }
        match &term.shape {
            Shape::Local(var) => self.lives.entry(var.clone()).or_default().mentions.push(whole.start),
            Shape::While | Shape::For | Shape::Assign(_) => self.regions.push((whole, Region::Unordered)),
            Shape::Routine(_) => self.regions.push((whole, Region::Routine)),
            Shape::Call if term.args_of("periodic_stencil").is_some() => {
                self.regions.push((whole, Region::Periodic))
            }
            _ => {}
        }
    }
}

fn range(term: &Term) -> Range<u32> {
    term.span.map_or(0..0, |span| span.start..span.end)
}
