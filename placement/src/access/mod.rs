//! What a pass reads, derived from its index expressions.
//!
//! Each index becomes a [`Reach`]: a formula for the set of values that it can take over a range of points.
//! Guards are ignored, so the set may be too large but never too small. Evaluating it for a part gives that
//! part's halo, ghost list or replicated operand, all by one mechanism.

mod evaluate;
mod halo;
mod rows;

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Intrinsic, Op, Pass, Stmt, Var, Vars};
use scl_lang::scalar::Binary;

pub use evaluate::{Inspect, Points, Wanted};
pub use halo::{Band, Halo};
pub use rows::Rows;

/// The columns that a pass reads from outside.
#[derive(Clone, Debug, Default)]
pub struct Accesses {
    pub reads: Vec<Read>,
    formulas: Vec<Reach>,
}

#[derive(Clone, Debug)]
pub struct Read {
    pub column: Var,
    pub pattern: Pattern,
    /// Whether a point reads it in a loop of its own.
    pub repeated: bool,
    /// The scalars and index columns that decide which elements are read.
    pub depends_on: Vec<Var>,
    indices: Vec<ReachId>,
}

/// From the cheapest to serve to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// The point's own element.
    Own,
    /// By arithmetic on the point's index: a halo, a view, a wrapped or reversed order.
    Computed,
    /// The stretch between two offsets: the point's row of a nested array.
    Row,
    /// Through an index array, which an inspector reads once.
    Indirect,
    /// Anywhere, so every part needs all of it.
    Whole,
}

type ReachId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Reach {
    Index,
    Axis(usize),
    Uniform(Atom),
    Arithmetic(Binary, ReachId, ReachId),
    /// A remainder that is never negative.
    Modulo(ReachId, ReachId),
    Either(ReachId, ReachId),
    /// From the least of the first to just before the greatest of the second.
    Between(ReachId, ReachId),
    Load(Var, ReachId),
    Anything,
}

/// The statement that defines each variable inside a pass.
#[derive(Default)]
pub(crate) struct Definitions<'a> {
    ops: FxHashMap<Var, &'a Op>,
    /// The trip count of each inner index and counter.
    counts: FxHashMap<Var, Atom>,
}

impl<'a> Definitions<'a> {
    pub(crate) fn within(stmt: &'a Stmt) -> Definitions<'a> {
        let mut found = Definitions::default();
        for block in stmt.op.blocks() {
            block.walk(&mut |inner| {
                found.ops.extend(inner.results.iter().map(|&var| (var, &inner.op)));
                match &inner.op {
                    Op::Pass(pass) => {
                        found.counts.insert(pass.index, pass.size);
                        found.counts.extend(pass.axes.iter().map(|axis| (axis.index, axis.extent)));
                    }
                    Op::Loop(repeat) => {
                        found.counts.extend(repeat.limit.map(|limit| (repeat.counter, limit)))
                    }
                    _ => {}
                }
            });
        }
        found
    }

    pub(crate) fn of(&self, atom: Atom) -> Option<&'a Op> {
        self.ops.get(&atom.var()?).copied()
    }

    /// If a selection adds the period to a remainder where that is negative, the operands of the remainder.
    fn modulo(&self, condition: Atom, raised: Atom, rest: Atom) -> Option<(Atom, Atom)> {
        let &Op::Binary(Binary::Rem, value, period) = self.of(rest)? else { return None };
        let is_negative =
            matches!(*self.of(condition)?, Op::Binary(Binary::Lt, a, b) if (a, b) == (rest, Atom::int(0)));
        (is_negative && rows::is_sum(self.of(raised)?, rest, period)).then_some((value, period))
    }

    /// If `a + b` runs through `start..end` as an inner index counts up, those two.
    fn stretch(&self, a: Atom, b: Atom) -> Option<(Atom, Atom)> {
        [(a, b), (b, a)].into_iter().find_map(|(start, step)| {
            let count = *self.counts.get(&step.var()?)?;
            let count = match self.of(count)? {
                Op::Binary(Binary::Max, a, b) if b.as_int() == Some(0) => *a,
                Op::Binary(Binary::Max, a, b) if a.as_int() == Some(0) => *b,
                _ => count,
            };
            match self.of(count)? {
                Op::Binary(Binary::Sub, end, from) if *from == start => Some((start, *end)),
                _ => None,
            }
        })
    }
}

impl Accesses {
    pub(crate) fn of(stmt: &Stmt, pass: &Pass, captures: &[Var], vars: &Vars) -> Accesses {
        let definitions = Definitions::within(stmt);
        let (known, found) = Default::default();
        let mut analysis = Analysis { pass, captures, vars, definitions, known, found };
        analysis.block(&pass.body, false);
        // Operators also run where the partial results of different parts meet.
        for operator in pass.sinks.iter().filter_map(|sink| sink.kind.operator()) {
            operator.body.free_vars().into_iter().for_each(|var| analysis.whole(var.into()));
        }
        let mut accesses = analysis.found;
        for k in 0..accesses.reads.len() {
            accesses.classify(k);
        }
        accesses
    }

    pub fn read_of(&self, column: Var) -> Option<&Read> {
        self.reads.iter().find(|read| read.column == column)
    }

    /// The extents that axes must have for a point to read only its own element.
    pub fn extents_for_own(&self, read: &Read, axes: usize) -> Option<Vec<(usize, Atom)>> {
        let sides = |id: ReachId, wanted: Binary| match self.formulas[id] {
            Reach::Arithmetic(op, a, b) if op == wanted => vec![(a, b), (b, a)],
            _ => Vec::new(),
        };
        let mut extents = Vec::new();
        for &index in read.indices.iter().filter(|&&index| self.formulas[index] != Reach::Index) {
            let first = (1..axes).try_rfold(index, |position, axis| {
                let (rows, _) = sides(position, Binary::Add)
                    .into_iter()
                    .find(|side| self.formulas[side.1] == Reach::Axis(axis))?;
                sides(rows, Binary::Mul).into_iter().find_map(|(row, extent)| {
                    let Reach::Uniform(extent) = self.formulas[extent] else { return None };
                    extents.push((axis, extent));
                    Some(row)
                })
            })?;
            (self.formulas[first] == Reach::Axis(0)).then_some(())?;
        }
        Some(extents)
    }

    fn classify(&mut self, read: usize) {
        let (mut pattern, mut depends_on) = (Pattern::Own, Vec::new());
        let mut open: Vec<(ReachId, bool)> = self.reads[read].indices.iter().map(|&id| (id, false)).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some((id, bounding)) = open.pop() {
            if !seen.insert((id, bounding)) {
                continue;
            }
            pattern = pattern.max(match self.formulas[id] {
                Reach::Index => Pattern::Own,
                Reach::Axis(_) => Pattern::Computed,
                Reach::Uniform(atom) => {
                    depends_on.extend(atom.var());
                    Pattern::Computed
                }
                Reach::Arithmetic(_, a, b) | Reach::Modulo(a, b) | Reach::Either(a, b) => {
                    open.extend([(a, bounding), (b, bounding)]);
                    Pattern::Computed
                }
                Reach::Between(a, b) => {
                    open.extend([(a, true), (b, true)]);
                    Pattern::Computed
                }
                Reach::Load(column, index) => {
                    depends_on.push(column);
                    open.push((index, false));
                    if bounding { Pattern::Row } else { Pattern::Indirect }
                }
                Reach::Anything => Pattern::Whole,
            });
        }
        depends_on.sort();
        depends_on.dedup();
        let read = &mut self.reads[read];
        (read.pattern, read.depends_on) = (pattern, depends_on);
    }
}

struct Analysis<'a> {
    pass: &'a Pass,
    captures: &'a [Var],
    vars: &'a Vars,
    definitions: Definitions<'a>,
    known: FxHashMap<Atom, ReachId>,
    found: Accesses,
}

impl Analysis<'_> {
    fn block(&mut self, block: &Block, repeated: bool) {
        for stmt in &block.stmts {
            match &stmt.op {
                Op::Poke { .. } | Op::Intrinsic(Intrinsic::Prefetch, _) => {}
                Op::Load { column, index } => {
                    let index = self.reach(*index);
                    self.read(*column, index, repeated);
                }
                op => op.operands().into_iter().for_each(|atom| self.whole(atom)),
            }
            let repeated = repeated || matches!(stmt.op, Op::Pass(_) | Op::Loop(_));
            stmt.op.blocks().into_iter().for_each(|inner| self.block(inner, repeated));
        }
        block.yields.iter().for_each(|&atom| self.whole(atom));
    }

    fn whole(&mut self, atom: Atom) {
        if let Some(column) = atom.var().filter(|&var| self.vars.ty(var).is_column()) {
            let anything = self.add(Reach::Anything);
            self.read(column, anything, true);
        }
    }

    fn read(&mut self, column: Var, index: ReachId, repeated: bool) {
        if !self.captures.contains(&column) {
            return;
        }
        let reads = &mut self.found.reads;
        let at = reads.iter().position(|read| read.column == column).unwrap_or_else(|| {
            let (depends_on, indices) = Default::default();
            reads.push(Read { column, pattern: Pattern::Own, repeated, depends_on, indices });
            reads.len() - 1
        });
        reads[at].repeated |= repeated;
        if !reads[at].indices.contains(&index) {
            reads[at].indices.push(index);
        }
    }

    fn add(&mut self, reach: Reach) -> ReachId {
        self.found.formulas.push(reach);
        self.found.formulas.len() - 1
    }

    fn reach(&mut self, atom: Atom) -> ReachId {
        if let Some(&id) = self.known.get(&atom) {
            return id;
        }
        let reach = self.derive(atom);
        let id = self.add(reach);
        self.known.insert(atom, id);
        id
    }

    fn derive(&mut self, atom: Atom) -> Reach {
        let Some(var) = atom.var().filter(|var| !self.captures.contains(var)) else {
            return Reach::Uniform(atom);
        };
        if var == self.pass.index {
            return Reach::Index;
        }
        if let Some(axis) = self.pass.axes.iter().position(|axis| axis.index == var) {
            return Reach::Axis(axis);
        }
        if let Some(&count) = self.definitions.counts.get(&var) {
            return Reach::Between(self.reach(Atom::int(0)), self.reach(count));
        }
        use Binary::{Add, Div, Max, Min, Mul, Rem, Sub};
        match self.definitions.of(atom) {
            Some(&Op::Binary(op @ (Add | Sub | Mul | Div | Rem | Min | Max), a, b)) => {
                match self.definitions.stretch(a, b).filter(|_| op == Add) {
                    Some((start, end)) => Reach::Between(self.reach(start), self.reach(end)),
                    None => Reach::Arithmetic(op, self.reach(a), self.reach(b)),
                }
            }
            Some(&Op::Select(condition, a, b)) => match self.definitions.modulo(condition, a, b) {
                Some((value, period)) => Reach::Modulo(self.reach(value), self.reach(period)),
                None => Reach::Either(self.reach(a), self.reach(b)),
            },
            Some(&Op::Load { column, index }) if self.captures.contains(&column) => {
                Reach::Load(column, self.reach(index))
            }
            _ => Reach::Anything,
        }
    }
}
