//! The dependence graph of the main file: a node for each input, output, form and call, and an edge wherever one
//! reads what another made. Scalar arithmetic has no nodes, and a loop is shown as its first trip.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::source::Span;
use scl_lang::types::Type;

use crate::matching::Match;
use crate::program::{Behaviour, Program};
use crate::term::{Global, Shape, Term, Var};

/// Each node comes after those that it reads.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
}

pub struct Node {
    /// Such as `map`, `input` or a skeleton's name.
    pub operation: String,
    /// The variable that holds its value, if one does.
    pub name: Option<String>,
    pub line: usize,
    pub reads: Vec<usize>,
    /// The matches that it is part of, counted from 1.
    pub matches: Vec<usize>,
}

struct Builder<'a> {
    program: &'a Program,
    matches: &'a [&'a Match],
    sites: FxHashSet<Span>,
    graph: Graph,
    /// The nodes that made what each variable holds, and what each skeleton gives.
    variables: FxHashMap<Var, Vec<usize>>,
    skeletons: FxHashMap<Global, Vec<usize>>,
}

pub fn of(program: &Program, matches: &[&Match]) -> Graph {
    let sites = matches.iter().map(|found| found.site).collect();
    let mut builder = Builder {
        program,
        matches,
        sites,
        graph: Graph::default(),
        variables: FxHashMap::default(),
        skeletons: FxHashMap::default(),
    };
    for statement in &program.main.children {
        builder.sources(statement);
    }
    builder.graph
}

impl Builder<'_> {
    /// Adds the nodes of `term`, and gives those that its value comes from.
    fn sources(&mut self, term: &Term) -> Vec<usize> {
        let reads = match &term.shape {
            Shape::Local(var) => self.variables.get(var).cloned().unwrap_or_default(),
            Shape::Global(global) => self.skeleton(global),
            Shape::Routine(_) => Vec::new(),
            Shape::Let | Shape::Input | Shape::Output => return self.definition(term),
            Shape::Assign(_) => {
                let made = self.all_sources(&term.children);
                self.variables.extend(term.assigned().into_iter().map(|var| (var.clone(), made.clone())));
                Vec::new()
            }
            _ => self.all_sources(&term.children),
        };
        match self.operation(term) {
            Some(operation) => vec![self.add(term, operation, reads)],
            None => reads,
        }
    }

    fn all_sources(&mut self, terms: &[Term]) -> Vec<usize> {
        let mut all: Vec<usize> = terms.iter().flat_map(|term| self.sources(term)).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// A skeleton of the main file is drawn once, where it is first named.
    fn skeleton(&mut self, global: &Global) -> Vec<usize> {
        if !self.skeletons.contains_key(global) {
            self.skeletons.insert(global.clone(), Vec::new());
            let mut statements = self.program.main.children.iter().map(Term::unattributed);
            let routine = statements
                .find(|statement| matches!(&statement.shape, Shape::Routine(name) if *name == global.name));
            let result = routine.map(|routine| self.all_sources(&routine.children));
            self.skeletons.insert(global.clone(), result.unwrap_or_default());
        }
        self.skeletons[global].clone()
    }

    fn definition(&mut self, statement: &Term) -> Vec<usize> {
        let (first_new, declared) = (self.graph.nodes.len(), statement.declared());
        let mut made = self.all_sources(&statement.children);
        if statement.shape == Shape::Input {
            made = vec![self.add(statement, "input".to_owned(), made)];
        }
        let named = match statement.shape {
            Shape::Output => Some(self.add(statement, "output".to_owned(), made.clone())),
            _ => made.last().copied().filter(|&node| made.len() == 1 && node >= first_new),
        };
        if let Some(node) = named {
            self.graph.nodes[node].name = statement.children[0].text().split(':').next().map(str::to_owned);
        }
        self.variables.extend(declared.into_iter().map(|var| (var.clone(), made.clone())));
        Vec::new()
    }

    /// What its node is called, if it gets one.
    fn operation(&self, term: &Term) -> Option<String> {
        let is_site = term.span.is_some_and(|span| self.sites.contains(&span));
        let is_array = self.program.types(term).iter().any(|ty| matches!(ty, Type::Array { .. }));
        match &term.shape {
            Shape::Call => {
                let callee = &term.children[0];
                let works = is_site || self.program.behaviour(callee).has(Behaviour::LOOPS);
                works.then(|| if callee.is_trivial() { callee.text() } else { "call".to_owned() })
            }
            Shape::Binary(op) => (is_site || is_array).then(|| op.symbol().to_owned()),
            _ => is_site.then(|| "value".to_owned()),
        }
    }

    fn add(&mut self, term: &Term, operation: String, reads: Vec<usize>) -> usize {
        let span = term.span.expect("bug in spp: a term of the program has no place");
        let matches = self.matches.iter().zip(1..).filter(|(found, _)| found.spans.contains(&span));
        let matches = matches.map(|(_, number)| number).collect();
        self.graph.nodes.push(Node { operation, name: None, line: self.program.line(span), reads, matches });
        self.graph.nodes.len() - 1
    }
}
