//! Cuts a long program down to the statements that one rewrite concerns, so that checking and pricing the rewrite
//! do not take time in proportion to the whole. An excerpt is given as the edits that remove the rest.

use rustc_hash::FxHashMap;
use scl_lang::source::{FileId, Span};

use super::{Program, words};
use crate::edit::Edit;
use crate::term::{Shape, Term, Var};

/// Between the statements of the top level, by their numbers.
pub struct Dependences<'p> {
    program: &'p Program,
    needs: Vec<Vec<usize>>,
    users: Vec<Vec<usize>>,
    /// Every excerpt holds these: the imports, types and inputs, and the routines that `--set` names.
    fixtures: Vec<usize>,
}

impl<'p> Dependences<'p> {
    pub fn new(program: &'p Program) -> Self {
        let statements = &program.main.children;
        let routines = statements.iter().zip(0..).filter_map(|(statement, number)| {
            match &statement.unattributed().shape {
                Shape::Routine(name) => Some((name.as_str(), number)),
                _ => None,
            }
        });
        let routines: FxHashMap<&str, usize> = routines.collect();
        let named_in = |text| words(text).filter_map(|word| routines.get(word).copied());
        let mut last_writers: FxHashMap<&Var, usize> = FxHashMap::default();
        let (mut needs, mut users) = (Vec::new(), vec![Vec::new(); statements.len()]);
        for (number, statement) in statements.iter().enumerate() {
            let free = statement.free_variables();
            let mut needed: Vec<usize> =
                free.iter().filter_map(|var| last_writers.get(var).copied()).collect();
            if statement.shape != Shape::Claim {
                needed.extend(named_in(program.sources().text(span(statement))));
            }
            needed.iter().for_each(|&other| users[other].push(number));
            needs.push(needed);
            let written = free.into_iter().filter(|var| statement.assigns(var)).chain(statement.declared());
            last_writers.extend(written.map(|var| (var, number)));
        }
        let is_fixture = |&number: &usize| {
            matches!(statements[number].unattributed().shape, Shape::Declaration | Shape::Input)
        };
        let set = program.request.sets.iter().flat_map(|(_, expression)| named_in(expression));
        Dependences {
            program,
            needs,
            users,
            fixtures: (0..statements.len()).filter(is_fixture).chain(set).collect(),
        }
    }

    /// Keeps all that depends on the statements at `touched`, and all that this needs. What is removed takes the
    /// same time before and after a rewrite there, except where passes fuse across it.
    pub fn for_pricing(&self, touched: &[Span]) -> Vec<Edit> {
        let affected = self.reach(self.statements_at(touched), &self.users, |_| true);
        let kept = self.reach(self.with_fixtures(&affected), &self.needs, |_| true);
        self.edits(|number| (!kept[number]).then(String::new))
    }

    /// Keeps the statements at `touched`, and the calls that give their functions types. Of the variables that they
    /// read, only the types are left.
    pub fn for_checking(&self, touched: &[Span]) -> Vec<Edit> {
        let affected =
            self.reach(self.statements_at(touched), &self.users, |number| self.defines_function(number));
        let stand_in = |number: usize| self.stand_in(number).filter(|_| !affected[number]);
        let kept =
            self.reach(self.with_fixtures(&affected), &self.needs, |number| stand_in(number).is_none());
        self.edits(|number| if kept[number] { stand_in(number) } else { Some(String::new()) })
    }

    fn statements_at(&self, spans: &[Span]) -> Vec<usize> {
        let statements = &self.program.main.children;
        let own = spans.iter().filter(|touched| touched.file == FileId::MAIN);
        own.map(|touched| statements.partition_point(|statement| span(statement).end <= touched.start))
            .collect()
    }

    fn with_fixtures(&self, chosen: &[bool]) -> Vec<usize> {
        (0..chosen.len()).filter(|&number| chosen[number]).chain(self.fixtures.iter().copied()).collect()
    }

    /// Marks what `edges` lead to from `waiting`, going on only from the statements that `passes`.
    fn reach(
        &self,
        mut waiting: Vec<usize>,
        edges: &[Vec<usize>],
        passes: impl Fn(usize) -> bool,
    ) -> Vec<bool> {
        let mut reached = vec![false; edges.len()];
        while let Some(number) = waiting.pop() {
            if !std::mem::replace(&mut reached[number], true) && passes(number) {
                waiting.extend(&edges[number]);
            }
        }
        reached
    }

    fn defines_function(&self, number: usize) -> bool {
        let statement = self.program.main.children[number].unattributed();
        match statement.shape {
            Shape::Routine(_) => true,
            Shape::Let => self.program.types(statement.body().0).is_empty(),
            _ => false,
        }
    }

    /// A `let` of the same variable and type that needs nothing: a failed assertion has any type.
    fn stand_in(&self, number: usize) -> Option<String> {
        let statement = &self.program.main.children[number];
        let [var] = statement.declared()[..] else { return None };
        let [ty] = self.program.types(var.value.as_ref()?) else { return None };
        Some(format!("let {}: {ty} = assert(false);", var.name))
    }

    fn edits(&self, replacement: impl Fn(usize) -> Option<String>) -> Vec<Edit> {
        let statements = self.program.main.children.iter().enumerate();
        statements
            .filter_map(|(number, statement)| Some(Edit::new(span(statement), replacement(number)?)))
            .collect()
    }
}

fn span(statement: &Term) -> Span {
    statement.span.expect("bug in spp: a statement of the program has no place")
}
