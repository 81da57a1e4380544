//! The state of a source under construction: its indented lines, its names and its table of faults.

use std::fmt::{Display, Write};

use rustc_hash::FxHashMap;
use scl_lang::data::LeafType;
use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::{Atom, Operator, Var, Vars};
use scl_lang::source::Site;
use scl_lang::types::ScalarType;
use spp_placement::Plan;
use spp_placement::kernel::{Groups, Kernel};
use spp_placement::partials::FAULT_WORDS;

use super::scalars::{from_bits, literal, scalar_type, to_bits};
use super::source::Source;

/// How much of a name from the source is kept.
const LONGEST_NAME: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    C,
    OpenCl,
}

/// It prints one function, whose variables it numbers afresh.
pub(super) struct Emitter<'a> {
    pub plan: &'a Plan,
    pub vars: &'a Vars,
    /// That of which the function is a part, unless it is the walker's own arithmetic.
    pub kernel: Option<&'a Kernel>,
    pub dialect: Dialect,
    /// Whether it leaves out the user's names and lines, so that steps which do the same have the same text.
    pub is_anonymous: bool,
    /// Whether its doubles go through `support/sums.cl`.
    pub sums_by_macro: bool,
    /// The variant for work-groups that it prints, which is a function of its own, and the label that a fault there goes to.
    pub in_groups: Option<&'a Groups>,
    pub barrier: Option<String>,
    pub source: &'a mut Source,
    /// The operator of each open sink, and the variables that hold its totals.
    pub sinks: FxHashMap<Var, (&'a Operator, &'a [Var])>,
    numbers: FxHashMap<Var, usize>,
    pub depth: usize,
    /// Where its text starts in the source.
    pub start: usize,
}

impl<'a> Emitter<'a> {
    pub fn new(plan: &'a Plan, kernel: Option<&'a Kernel>, dialect: Dialect, source: &'a mut Source) -> Self {
        let (vars, (sinks, numbers)) =
            (kernel.map_or(&plan.program.vars, |own| &own.vars), Default::default());
        source.text.push('\n');
        Emitter {
            plan,
            vars,
            kernel,
            dialect,
            is_anonymous: false,
            sums_by_macro: false,
            in_groups: None,
            barrier: None,
            start: source.text.len(),
            source,
            sinks,
            numbers,
            depth: 0,
        }
    }

    pub fn kernel(&self) -> &'a Kernel {
        self.kernel.expect("bug in spp: the walker's arithmetic has a schedule")
    }

    pub fn line(&mut self, text: impl Display) {
        writeln!(self.source.text, "{:indent$}{text}", "", indent = 2 * self.depth)
            .expect("writing to a string cannot fail");
    }

    /// `head`, and what `inside` emits between braces.
    pub fn braces(&mut self, head: impl Display, inside: impl FnOnce(&mut Self)) {
        self.line(format!("{head} {{").trim_start());
        self.depth += 1;
        inside(self);
        self.depth -= 1;
        self.line("}");
    }

    /// A comment with the place in the user's text.
    pub fn mark(&mut self, site: Site) {
        if self.is_anonymous {
            return;
        }
        let position = self.plan.sources.position(site.user_span());
        let file = position.file.replace(|c: char| !c.is_ascii_alphanumeric() && !" ./-".contains(c), "_");
        self.line(format!("// {file}:{}", position.line));
    }

    pub fn name(&mut self, var: Var) -> String {
        let next = self.numbers.len();
        let name = self.vars.name(var).filter(|_| !self.is_anonymous);
        identifier('v', *self.numbers.entry(var).or_insert(next), name)
    }

    pub fn names(&mut self, vars: &[Var]) -> Vec<String> {
        vars.iter().map(|&var| self.name(var)).collect()
    }

    pub fn suffixed(&mut self, vars: &[Var], suffix: &str) -> Vec<String> {
        vars.iter().map(|&var| self.name(var) + suffix).collect()
    }

    pub fn atom(&mut self, atom: Atom) -> String {
        match atom {
            Atom::Var(var) => self.name(var),
            Atom::Const(value) => literal(value),
        }
    }

    pub fn atoms(&mut self, atoms: &[Atom]) -> Vec<String> {
        atoms.iter().map(|&atom| self.atom(atom)).collect()
    }

    /// The type of a scalar, or of a column's elements.
    pub fn scalar(&self, atom: impl Into<Atom>) -> ScalarType {
        self.vars.type_of(atom.into()).scalar()
    }

    pub fn type_name(&self, atom: impl Into<Atom>) -> &'static str {
        match self.vars.type_of(atom.into()) {
            LeafType::Scalar(ty) => scalar_type(ty),
            LeafType::Column(_) => "spp_column",
        }
    }

    /// The type and the name.
    pub fn declaration(&mut self, var: Var) -> String {
        format!("{} {}", self.type_name(var), self.name(var))
    }

    pub fn define(&mut self, var: Var, value: impl Display) {
        let declaration = self.declaration(var);
        self.line(format!("{declaration} = {value};"));
    }

    pub fn declare(&mut self, vars: &[Var]) {
        for &var in vars {
            let declaration = self.declaration(var);
            self.line(format!("{declaration};"));
        }
    }

    pub fn define_all(&mut self, vars: &[Var], values: &[String]) {
        vars.iter().zip(values).for_each(|(&var, value)| self.define(var, value));
    }

    pub fn assign_all(&mut self, places: &[String], values: &[String]) {
        places.iter().zip(values).for_each(|(place, value)| self.line(format!("{place} = {value};")));
    }

    /// The values for `vars` among the totals of a partial result.
    pub fn totals_in(&self, partial: &str, vars: &[Var]) -> Vec<String> {
        let word = |(&var, at)| from_bits(self.scalar(var), &format!("{partial}[{at}]"));
        vars.iter().zip(FAULT_WORDS..).map(word).collect()
    }

    pub fn save_totals(&mut self, partial: &str, totals: &[Atom]) {
        for (&total, at) in totals.iter().zip(FAULT_WORDS..) {
            let bits = self.bits(total);
            self.line(format!("{partial}[{at}] = {bits};"));
        }
    }

    pub fn bits(&mut self, atom: Atom) -> String {
        to_bits(self.scalar(atom), &self.atom(atom))
    }

    /// The number under which a partial result reports this fault.
    pub fn fault_number(&mut self, site: Site, kind: FaultKind, types: Vec<ScalarType>) -> usize {
        self.source.faults.push((site, kind, types));
        self.source.faults.len()
    }

    pub fn fail_if(
        &mut self,
        condition: impl Display,
        site: Site,
        kind: FaultKind,
        values: &[(ScalarType, &str)],
    ) {
        let number = self.fault_number(site, kind, values.iter().map(|&(ty, _)| ty).collect());
        let mut words: Vec<String> = values.iter().map(|&(ty, text)| to_bits(ty, text)).collect();
        words.resize(Fault::MOST_VALUES, "0".into());
        let action =
            self.barrier.as_ref().map_or("SPP_FAIL(".into(), |label| format!("SPP_FAIL_TO({label}, "));
        self.line(format!("if ({condition}) {action}{number}, {});", words.join(", ")));
    }
}

/// A name that collides with no word of C or OpenCL, whatever the user called the thing.
pub(super) fn identifier(prefix: char, number: usize, name: Option<&str>) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let name = name.map(|name| name.chars().take(LONGEST_NAME).map(plain).collect::<String>());
    format!("{prefix}{number}{}", name.map(|name| format!("_{name}")).unwrap_or_default())
}
