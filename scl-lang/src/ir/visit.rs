//! What a statement reads, binds and contains.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::{Atom, Block, Op, Stmt, Var};

impl Op {
    /// What it reads directly, leaving out nested blocks and the sink of a `Put`.
    pub fn operands(&self) -> SmallVec<[Atom; 4]> {
        match self {
            Op::Unary(_, a) | Op::Opaque(a) | Op::If { condition: a, .. } => smallvec![*a],
            Op::Binary(_, a, b) | Op::SameSize(a, b) | Op::Bounds { index: a, length: b } => {
                smallvec![*a, *b]
            }
            Op::Select(a, b, c) => smallvec![*a, *b, *c],
            Op::Check { holds, values, .. } => [holds].into_iter().chain(values).copied().collect(),
            Op::Load { column, index } => smallvec![(*column).into(), *index],
            Op::Store { column, index, value } | Op::Poke { column, index, value } => {
                smallvec![(*column).into(), *index, *value]
            }
            Op::Propagate(p) => {
                let columns =
                    [p.offsets, p.sources].into_iter().chain(p.values.iter().copied()).map(Atom::from);
                [p.vertices, p.first_row, p.source_count].into_iter().chain(p.levels).chain(columns).collect()
            }
            Op::Paste(p) => smallvec![p.column.into(), p.at, p.source.into(), p.from, p.count],
            Op::Loop(l) => {
                l.limit.iter().chain([&l.enter]).chain(&l.inits).chain(&l.expect).copied().collect()
            }
            Op::Pass(pass) => {
                let extents = pass.axes.iter().map(|axis| axis.extent);
                let operators = pass.sinks.iter().filter_map(|sink| sink.kind.operator());
                let neutrals = operators.flat_map(|op| op.neutral.iter().copied());
                let layout = pass.layout.iter().flat_map(|layout| layout.args.iter().copied());
                std::iter::once(pass.size).chain(extents).chain(neutrals).chain(layout).collect()
            }
            Op::Sort { length, keys, .. } => {
                std::iter::once(*length).chain(keys.iter().map(|&key| key.into())).collect()
            }
            Op::Group { length, keys, groups } => smallvec![*length, (*keys).into(), *groups],
            Op::Tasks(tasks) => {
                let starts = tasks.items.iter().map(|items| items.start);
                starts.chain(tasks.item_columns().map(Atom::from)).chain([tasks.count]).collect()
            }
            Op::Collective(collective) => {
                [&collective.path].into_iter().chain(&collective.args).copied().collect()
            }
            Op::Literal(atoms)
            | Op::Intrinsic(_, atoms)
            | Op::Put { values: atoms, .. }
            | Op::Call { args: atoms, .. }
            | Op::Interpret { args: atoms, .. }
            | Op::Extern { args: atoms, .. }
            | Op::Print { leaves: atoms, .. } => atoms[..].into(),
            Op::Team | Op::Choice(_) => SmallVec::new(),
        }
    }

    /// The blocks directly inside it, the operators of a pass among them.
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Op::If { then, otherwise, .. } => vec![then, otherwise],
            Op::Loop(l) => vec![&l.body],
            Op::Pass(pass) => {
                let operators = pass.sinks.iter().filter_map(|sink| sink.kind.operator());
                std::iter::once(&pass.body).chain(operators.map(|op| &op.body)).collect()
            }
            Op::Tasks(tasks) => {
                [&tasks.alone, &tasks.loads].into_iter().chain(tasks.stages.iter().map(|s| &s.body)).collect()
            }
            Op::Propagate(p) => vec![&p.alone, &p.send.body, &p.merge.body],
            _ => Vec::new(),
        }
    }

    /// The variables that it defines for its own blocks.
    pub fn binders(&self) -> Vec<Var> {
        match self {
            Op::Loop(l) => [&[l.counter], &l.params[..]].concat(),
            Op::Pass(pass) => {
                let mut binders = vec![pass.index];
                binders.extend(pass.axes.iter().map(|axis| axis.index));
                for sink in &pass.sinks {
                    binders.push(sink.name);
                    binders
                        .extend(sink.kind.operator().iter().flat_map(|op| op.left.iter().chain(&op.right)));
                }
                binders
            }
            Op::Tasks(tasks) => tasks.stages.iter().flat_map(|stage| stage.params.iter().copied()).collect(),
            Op::Propagate(p) => [&p.send.params[..], &p.merge.params].concat(),
            _ => Vec::new(),
        }
    }
}

impl Stmt {
    /// Visits this statement and then, in order, every statement inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        self.op.blocks().into_iter().for_each(|block| block.walk(visit));
    }

    /// The statements that it is made of, itself included.
    pub fn size(&self) -> usize {
        1 + self.op.blocks().into_iter().map(Block::size).sum::<usize>()
    }

    /// Whether `test` holds for this statement or one inside it.
    pub fn any(&self, test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        test(self) || self.op.blocks().into_iter().any(|block| block.any(test))
    }

    /// The variables that it reads from outside itself, in order of first use.
    pub fn free_vars(&self) -> Vec<Var> {
        let mut free = FreeVars::default();
        free.stmt(self);
        free.found
    }
}

impl Block {
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        self.stmts.iter().for_each(|stmt| stmt.walk(visit));
    }

    pub fn size(&self) -> usize {
        self.stmts.iter().map(Stmt::size).sum()
    }

    pub fn any(&self, test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        self.stmts.iter().any(|stmt| stmt.any(test))
    }

    /// The variables that it reads from outside itself, in order of first use.
    pub fn free_vars(&self) -> Vec<Var> {
        let mut free = FreeVars::default();
        free.block(self);
        free.found
    }
}

#[derive(Default)]
struct FreeVars {
    seen: FxHashSet<Var>,
    found: Vec<Var>,
}

impl FreeVars {
    fn stmt(&mut self, stmt: &Stmt) {
        self.read(&stmt.op.operands());
        self.seen.extend(stmt.op.binders());
        stmt.op.blocks().into_iter().for_each(|block| self.block(block));
        self.seen.extend(&stmt.results);
    }

    fn block(&mut self, block: &Block) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.read(&block.yields);
    }

    fn read(&mut self, atoms: &[Atom]) {
        self.found.extend(atoms.iter().filter_map(|atom| atom.var()).filter(|&var| self.seen.insert(var)));
    }
}
