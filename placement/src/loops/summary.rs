//! Summarises the reads and writes of a loop's changed columns: each index as a polynomial, under its guards.
//!
//! Ints wrap, so a polynomial equals its index only modulo 2^64. Whoever evaluates one checks that it stays small.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Pass, Var, Vars};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

use super::congruences::Congruence;
use super::polynomial::{Polynomial, Symbol};

/// How deep a condition is taken apart, and how many of the innermost guards an access keeps.
const DEEPEST_CONDITION: usize = 6;
const MOST_GUARDS: usize = 24;
/// The same for an index whose remainder is sought.
const DEEPEST_SUM: usize = 6;

#[derive(Debug, Default)]
pub struct Summary {
    pub(super) accesses: Vec<Access>,
    pub(super) guards: Vec<Guard>,
    /// By the number of their symbol.
    pub(super) bounds: Vec<Bounds>,
    /// Those of the axes, if there are two.
    pub(super) extents: Vec<Polynomial>,
}

#[derive(Debug)]
pub(super) struct Access {
    pub column: usize,
    pub writes: bool,
    pub index: Option<Polynomial>,
    /// The positions of those that hold whenever it happens.
    pub guards: Vec<usize>,
    /// Its index, and what is zero whenever it happens, where their remainders tell something.
    pub congruences: [Option<Polynomial>; 2],
}

/// A comparison: `Lt`, `Le` or `Ne`.
#[derive(Debug, PartialEq)]
pub(super) struct Guard(pub Binary, pub Polynomial, pub Polynomial);

/// From 0 to `most`.
#[derive(Debug)]
pub(super) struct Bounds {
    pub most: Polynomial,
    /// Whether it is the counter of an inner loop, rather than an index that has passed a check.
    is_counter: bool,
}

impl Summary {
    pub(super) fn of(pass: &Pass, columns: &[Changed], vars: &Vars) -> Summary {
        let mut local: FxHashSet<Var> = pass.axes.iter().map(|axis| axis.index).chain([pass.index]).collect();
        let mut ops = FxHashMap::default();
        pass.body.walk(&mut |stmt| {
            local.extend(stmt.results.iter().copied().chain(stmt.op.binders()));
            ops.extend(stmt.results.iter().map(|&result| (result, &stmt.op)));
        });
        let (known, guards, zero, found) = Default::default();
        let mut reader = Reader { columns, vars, local, ops, known, guards, zero, found };
        let [first, second] = [0, 1].map(|axis| Polynomial::symbol(Symbol::Axis(axis)));
        let index = match &pass.axes[..] {
            [rows, across] => {
                reader.found.extents =
                    [rows, across].iter().filter_map(|axis| reader.value(axis.extent)).collect();
                reader.known.extend([(rows.index, first.clone()), (across.index, second.clone())]);
                first.times(&reader.found.extents[1]).and_then(|start| start.plus(&second))
            }
            _ => Some(first),
        };
        reader.known.extend(index.map(|index| (pass.index, index)));
        reader.block(&pass.body);
        reader.found
    }

    /// Whether every index of a column is known, and each that is written moves with the outer counter.
    pub(super) fn follows_trips(&self, column: usize) -> bool {
        let follows = |access: &Access, index: &Polynomial| {
            !access.writes || index.symbols().any(|symbol| symbol == Symbol::Axis(0))
        };
        self.of_column(column).all(|access| access.index.as_ref().is_some_and(|index| follows(access, index)))
    }

    /// Whether an inner counter moves some write to a column as the outer one does, so that neighbouring trips meet.
    pub(super) fn slides(&self, column: usize) -> bool {
        let is_inner = |symbol: &Symbol| match *symbol {
            Symbol::Bounded(k) => self.bounds[k].is_counter,
            other => other == Symbol::Axis(1),
        };
        let mut written =
            self.of_column(column).filter(|access| access.writes).flat_map(|access| &access.index);
        written.any(|index| {
            index
                .symbols()
                .filter(is_inner)
                .any(|inner| index.split(inner).0 == index.split(Symbol::Axis(0)).0)
        })
    }

    /// Whether some write to a column goes to the same places on every trip.
    pub(super) fn stays_put(&self, column: usize) -> bool {
        let moves = |symbol| match symbol {
            Symbol::Given(_) => false,
            Symbol::Free(_) => true,
            Symbol::Axis(axis) => axis == 0,
            Symbol::Bounded(k) => !self.bounds[k].is_counter,
        };
        let mut written =
            self.of_column(column).filter(|access| access.writes).flat_map(|access| &access.index);
        written.any(|index| !index.symbols().any(moves))
    }

    pub(super) fn forget(&mut self, column: usize) {
        self.accesses.retain(|access| access.column != column);
    }

    /// The position of each write with that of each access to its column, itself included.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let all = || self.accesses.iter().enumerate();
        all().filter(|(_, access)| access.writes).flat_map(move |(w, write)| {
            all().filter(|(_, other)| other.column == write.column).map(move |(x, _)| (w, x))
        })
    }

    fn of_column(&self, column: usize) -> impl Iterator<Item = &Access> {
        self.accesses.iter().filter(move |access| access.column == column)
    }
}

struct Reader<'a> {
    columns: &'a [Changed],
    vars: &'a Vars,
    /// The variables that the pass defines.
    local: FxHashSet<Var>,
    ops: FxHashMap<Var, &'a Op>,
    known: FxHashMap<Var, Polynomial>,
    guards: Vec<usize>,
    /// The difference of the sides of the innermost equation of a remainder that holds here.
    zero: Option<Polynomial>,
    found: Summary,
}

impl Reader<'_> {
    fn value(&self, atom: Atom) -> Option<Polynomial> {
        match atom.var() {
            _ if self.vars.type_of(atom).scalar() != ScalarType::Int => None,
            Some(var) if self.local.contains(&var) => self.known.get(&var).cloned(),
            Some(var) => Some(Polynomial::symbol(Symbol::Given(var))),
            None => atom.as_int().map(Polynomial::constant),
        }
    }

    /// With a free symbol for whatever [`Reader::value`] only bounds, or does not know.
    fn loosely(&self, atom: Atom, depth: usize) -> Option<Polynomial> {
        let is_exact =
            |value: &Polynomial| !value.symbols().any(|symbol| matches!(symbol, Symbol::Bounded(_)));
        if let Some(exact) = self.value(atom).filter(is_exact) {
            return Some(exact);
        }
        let free = Polynomial::symbol(Symbol::Free(
            atom.var().filter(|&var| self.vars.ty(var).scalar() == ScalarType::Int)?,
        ));
        let Some(&Op::Binary(op, a, b)) = self.op(atom).filter(|_| depth > 0) else { return Some(free) };
        let side = |atom| self.loosely(atom, depth - 1);
        match (op, b.as_int()) {
            (Binary::Add, _) => side(a)?.plus(&side(b)?),
            (Binary::Sub, _) => side(a)?.minus(&side(b)?),
            (Binary::Mul, _) => side(a)?.times(&side(b)?),
            (Binary::Rem, Some(modulus @ 2..)) => side(a)?.plus(&free.times(&Polynomial::constant(modulus))?),
            (Binary::And, Some(1)) => side(a)?.plus(&free.times(&Polynomial::constant(2))?),
            _ => Some(free),
        }
    }

    /// Whether it is near an index that has passed a check against the same `length`, and so is better bounded by its own.
    fn is_beside_checked(&self, index: &Polynomial, length: Atom) -> bool {
        let last = self.value(length).and_then(|length| length.minus(&Polynomial::constant(1)));
        let is_checked = |symbol| matches!(symbol, Symbol::Bounded(k) if !self.found.bounds[k].is_counter && Some(&self.found.bounds[k].most) == last.as_ref());
        index.symbols().next().is_some() && index.symbols().all(is_checked)
    }

    fn op(&self, atom: Atom) -> Option<&Op> {
        self.ops.get(&atom.var()?).copied()
    }

    fn block(&mut self, block: &Block) {
        let (guards, mut checked) = (self.guards.len(), Vec::new());
        for stmt in &block.stmts {
            match &stmt.op {
                &Op::Load { column, index } => self.access(column, index, false),
                &Op::Poke { column, index, .. } => self.access(column, index, true),
                &Op::Bounds { index, length }
                    if self.value(index).is_some_and(|own| !self.is_beside_checked(&own, length)) =>
                {
                    self.compare(Binary::Le, Atom::int(0), index);
                    self.compare(Binary::Lt, index, length);
                }
                &Op::Bounds { index: Atom::Var(index), length } => {
                    self.bound(index, self.value(length), false);
                    checked.push(index);
                }
                Op::If { condition, then, otherwise } => {
                    for (arm, truth) in [(then, true), (otherwise, false)] {
                        let (outer, zero) = (self.guards.len(), self.zero.clone());
                        self.assume(*condition, truth, DEEPEST_CONDITION);
                        self.block(arm);
                        self.guards.truncate(outer);
                        self.zero = zero;
                    }
                }
                Op::Loop(inner) => {
                    self.bound(inner.counter, inner.limit.and_then(|limit| self.count(limit)), true);
                    self.block(&inner.body);
                }
                Op::Pass(inner) => {
                    let axes = inner.axes.iter().map(|axis| (axis.index, axis.extent));
                    for (index, extent) in axes.chain([(inner.index, inner.size)]) {
                        self.bound(index, self.count(extent), true);
                    }
                    self.block(&inner.body);
                }
                op => self.known.extend(self.arithmetic(op).map(|value| (stmt.results[0], value))),
            }
        }
        self.guards.truncate(guards);
        checked.iter().for_each(|index| drop(self.known.remove(index)));
    }

    fn arithmetic(&self, op: &Op) -> Option<Polynomial> {
        match *op {
            Op::Unary(Unary::Neg, a) => Polynomial::default().minus(&self.value(a)?),
            Op::Binary(Binary::Add, a, b) => self.value(a)?.plus(&self.value(b)?),
            Op::Binary(Binary::Sub, a, b) => self.value(a)?.minus(&self.value(b)?),
            Op::Binary(Binary::Mul, a, b) => self.value(a)?.times(&self.value(b)?),
            _ => None,
        }
    }

    /// A trip count, wherever it is positive. That of `start..end` is `max(end, start) - start`, or `INT_MAX` if
    /// that is negative.
    fn count(&self, limit: Atom) -> Option<Polynomial> {
        self.value(limit).or_else(|| match *self.op(limit)? {
            Op::Select(wraps, _, distance) => {
                let is_sign = |op: &Op| matches!(*op, Op::Binary(Binary::Lt, a, b) if (a, b) == (distance, Atom::int(0)));
                self.count(distance).filter(|_| self.op(wraps).is_some_and(is_sign))
            }
            Op::Binary(Binary::Sub, high, start) => self.excess(high, start),
            _ => self.excess(limit, Atom::int(0)),
        })
    }

    /// `end - start`, if `high` is the greater of the two.
    fn excess(&self, high: Atom, start: Atom) -> Option<Polynomial> {
        let Op::Binary(Binary::Max, a, b) = *self.op(high)? else { return None };
        let end = if a == start { b } else { Some(a).filter(|_| b == start)? };
        self.value(end)?.minus(&self.value(start)?)
    }

    fn bound(&mut self, var: Var, count: Option<Polynomial>, is_counter: bool) {
        if let Some(most) = count.and_then(|count| count.minus(&Polynomial::constant(1))) {
            self.known.insert(var, Polynomial::symbol(Symbol::Bounded(self.found.bounds.len())));
            self.found.bounds.push(Bounds { most, is_counter });
        }
    }

    fn access(&mut self, column: Var, index: Atom, writes: bool) {
        if let Some(column) = self.columns.iter().position(|changed| changed.var == column) {
            let guards = self.guards[self.guards.len().saturating_sub(MOST_GUARDS)..].to_vec();
            let congruences = [self.loosely(index, DEEPEST_SUM).filter(Congruence::tells), self.zero.clone()];
            self.found.accesses.push(Access {
                column,
                writes,
                index: self.value(index),
                guards,
                congruences,
            });
        }
    }

    fn assume(&mut self, condition: Atom, truth: bool, depth: usize) {
        use Binary::{And, Eq, Le, Lt, Ne, Or};
        match (self.op(condition).filter(|_| depth > 0), truth) {
            (Some(&Op::Unary(Unary::Not, a)), _) => self.assume(a, !truth, depth - 1),
            (Some(&Op::Binary(And, a, b)), true) | (Some(&Op::Binary(Or, a, b)), false) => {
                [a, b].into_iter().for_each(|part| self.assume(part, truth, depth - 1));
            }
            (Some(&Op::Binary(op @ (Lt | Le), a, b)), true) => self.compare(op, a, b),
            (Some(&Op::Binary(op @ (Lt | Le), a, b)), false) => {
                self.compare(if op == Lt { Le } else { Lt }, b, a)
            }
            (Some(&Op::Binary(op @ (Eq | Ne), a, b)), _) if (op == Ne) == truth => self.compare(Ne, a, b),
            (Some(&Op::Binary(Eq | Ne, a, b)), _) => {
                let sides = self.loosely(a, DEEPEST_SUM).zip(self.loosely(b, DEEPEST_SUM));
                self.zero =
                    sides.and_then(|(a, b)| a.minus(&b)).filter(Congruence::tells).or(self.zero.take());
                [(a, b), (b, a)].into_iter().for_each(|(a, b)| self.compare(Le, a, b))
            }
            _ => {}
        }
    }

    fn compare(&mut self, op: Binary, a: Atom, b: Atom) {
        let Some(guard) = self.value(a).zip(self.value(b)).map(|(a, b)| Guard(op, a, b)) else { return };
        let all = &mut self.found.guards;
        let known = (all.len().saturating_sub(MOST_GUARDS)..all.len()).find(|&k| all[k] == guard);
        self.guards.push(known.unwrap_or(all.len()));
        all.extend(known.is_none().then_some(guard));
    }
}

/// A column that the trips change in place.
#[derive(Clone, Copy, Debug)]
pub struct Changed {
    /// What the passes call it.
    pub var: Var,
    pub init: Var,
    /// If the trips only combine values into it, at indices that may repeat, so that each worker fills a copy.
    pub combined: Option<Binary>,
}
