//! The state of a source under construction: its indented lines, its names and its table of faults.

use std::fmt::{Display, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::data::LeafType;
use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::{Atom, Pass, Stmt, Var, Vars};
use scl_lang::source::Site;
use scl_lang::types::ScalarType;
use spp_placement::Plan;
use spp_placement::access::Rows;
use spp_placement::interior::Interior;
use spp_placement::plan::private_columns;

use super::Source;
use super::scalars::{literal, scalar_type};
use super::sinks::OpenSink;

/// How much of a name from the source is kept.
const LONGEST_NAME: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    C,
    OpenCl,
}

pub(super) struct Emitter<'a> {
    pub plan: &'a Plan,
    pub vars: &'a Vars,
    pub dialect: Dialect,
    /// Whether each worker takes long runs of points, and so gains from their interiors.
    pub takes_runs: bool,
    /// Whether it leaves out the user's names and lines, so that steps which do the same have the same text.
    pub is_anonymous: bool,
    pub source: Source,
    /// The program's recursive functions that this source defines, in its own order.
    pub functions: Vec<usize>,
    /// The columns that are plain arrays on the stack.
    pub private: FxHashSet<Var>,
    /// The columns that are known to hold the only reference to their memory.
    pub unique: FxHashSet<Var>,
    /// The scalars so far that an addition defines.
    pub sums: FxHashSet<Var>,
    pub sinks: FxHashMap<Var, OpenSink<'a>>,
    /// While a window of sliced rows is finished, the indices of their fold and of the pass around it.
    pub folded: Option<(Var, Var)>,
    /// While a block of tiles is finished, where the point finds each result of its folds.
    pub tiled: FxHashMap<Var, String>,
    /// While a device's kernel is emitted for a pass whose rows may be in slices, the pass and its rows.
    pub device_rows: Option<(&'a Pass, &'a Rows)>,
    /// While the interior of a pass is emitted, the pass's index and what holds there.
    pub interior: Option<(Var, Interior<'a>)>,
    /// While a loop is emitted that keeps what it has stored last, the load that takes that.
    pub kept: Option<Var>,
    /// Whether the doubles of this kernel go through `support/sums.cl`.
    pub sums_by_macro: bool,
    numbers: FxHashMap<Var, usize>,
    depth: usize,
}

impl<'a> Emitter<'a> {
    /// A source that starts with the given support code.
    pub fn new(plan: &'a Plan, dialect: Dialect, support: &[&str]) -> Emitter<'a> {
        Emitter {
            plan,
            vars: &plan.program.vars,
            dialect,
            takes_runs: dialect == Dialect::C,
            is_anonymous: false,
            source: Source { text: support.join("\n"), ..Source::default() },
            functions: Vec::new(),
            private: FxHashSet::default(),
            unique: FxHashSet::default(),
            sums: FxHashSet::default(),
            sinks: FxHashMap::default(),
            folded: None,
            tiled: FxHashMap::default(),
            device_rows: None,
            interior: None,
            kept: None,
            sums_by_macro: false,
            numbers: FxHashMap::default(),
            depth: 0,
        }
    }

    /// Starts a step or function that consists of `stmts`. Its variables are numbered afresh.
    pub fn begin(&mut self, site: Site, stmts: &[Stmt]) {
        self.numbers.clear();
        self.sums.clear();
        self.private = stmts.iter().flat_map(|stmt| private_columns(stmt, self.vars)).collect();
        self.line("");
        self.mark(site);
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

    /// The number under which a record reports this fault.
    pub fn fault_number(&mut self, site: Site, kind: FaultKind, types: Vec<ScalarType>) -> usize {
        self.source.faults.push((site, kind, types));
        self.source.faults.len()
    }

    pub fn fail_if(&mut self, condition: impl Display, site: Site, kind: FaultKind, values: &[Atom]) {
        let number = self.fault_number(site, kind, values.iter().map(|&value| self.scalar(value)).collect());
        let mut words: Vec<String> = values.iter().map(|&value| self.bits(value)).collect();
        words.resize(Fault::MOST_VALUES, "0".into());
        self.line(format!("if ({condition}) SPP_FAIL({number}, {});", words.join(", ")));
    }
}

/// A name that collides with no word of C or OpenCL, whatever the user called the thing.
pub(super) fn identifier(prefix: char, number: usize, name: Option<&str>) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let name = name.map(|name| name.chars().take(LONGEST_NAME).map(plain).collect::<String>());
    format!("{prefix}{number}{}", name.map(|name| format!("_{name}")).unwrap_or_default())
}
