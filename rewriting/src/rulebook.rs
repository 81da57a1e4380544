//! The laws and rules that the main file declares or imports, as terms that serve every version of the program.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use scl_lang::check::Request;
use scl_lang::source::{FileId, Span};
use scl_lang::syntax::ast::{self, Item};
use scl_lang::types::Type;

use crate::program::Program;
use crate::term::{Reader, Term, Var};
use crate::trial::{Bench, Verdict};

pub struct Rulebook {
    /// Those of the main file come first.
    pub rules: Vec<Rule>,
    pub laws: Vec<Law>,
    /// Of each law, by its number, on each type that it has been tried on.
    verdicts: RefCell<FxHashMap<(usize, Type), Verdict>>,
}

pub struct Rule {
    pub name: String,
    /// Of its name.
    pub span: Span,
    pub params: Vec<Var>,
    pub from: Term,
    pub to: Term,
    pub conditions: Vec<Claim>,
}

pub struct Law {
    pub claim: Claim,
    /// Of its property.
    pub span: Span,
}

pub struct Claim {
    pub property: String,
    pub args: Vec<Term>,
}

impl Rulebook {
    pub fn new(program: &Program) -> Rulebook {
        let mut book = Rulebook { rules: Vec::new(), laws: Vec::new(), verdicts: RefCell::default() };
        let files = program.names.seen_from(FileId::MAIN).map(|file| &program.analysis.files[&file]);
        for (item, _) in files.flat_map(|module| module.items()) {
            let mut reader = Reader::new(&program.analysis, &program.names).without_spans();
            match item {
                Item::Law(law) => {
                    book.laws.push(Law { claim: Claim::read(law, &mut reader), span: law.property.span })
                }
                Item::Rule(rule) => book.rules.push(Rule::read(rule, &mut reader)),
                _ => {}
            }
        }
        book
    }

    /// With the `rules` module, if the program has no rule at all.
    pub fn or_shipped(self) -> Rulebook {
        if !self.rules.is_empty() {
            return self;
        }
        let importer = Program::new(Request { text: "use rules;".into(), ..Request::default() });
        let shipped = Rulebook::new(&importer.expect("bug in spp: the `rules` module has an error"));
        Rulebook { rules: shipped.rules, ..self }
    }

    /// Whether law `number`, which is one of distribution, holds for values of `ty`.
    pub fn verdict(&self, number: usize, ty: &Type, program: &Program) -> Verdict {
        let Law { claim, span } = &self.laws[number];
        let try_it = || Bench::new(program, span.file).distribution("", &claim.args, ty);
        self.verdicts.borrow_mut().entry((number, ty.clone())).or_insert_with(try_it).clone()
    }
}

impl Rule {
    fn read(rule: &ast::Rule, reader: &mut Reader) -> Rule {
        Rule {
            name: rule.name.text.clone(),
            span: rule.name.span,
            params: rule.params.iter().map(|param| reader.declare(param, None)).collect(),
            from: reader.term(&rule.from),
            to: reader.term(&rule.to),
            conditions: rule.conditions.iter().map(|claim| Claim::read(claim, reader)).collect(),
        }
    }

    /// The parameter that `term` is, if it is one.
    pub fn param<'t>(&self, term: &'t Term) -> Option<&'t Var> {
        term.var().filter(|var| self.params.contains(var))
    }
}

impl Claim {
    fn read(claim: &ast::Claim, reader: &mut Reader) -> Claim {
        Claim {
            property: claim.property.text.clone(),
            args: claim.args.iter().map(|arg| reader.term(arg)).collect(),
        }
    }

    pub fn text(&self) -> String {
        format!("{}({})", self.property, self.args.iter().map(Term::text).collect::<Vec<_>>().join(", "))
    }
}
