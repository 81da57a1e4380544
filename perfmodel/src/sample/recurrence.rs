//! How long each trip of a loop waits for the one before: the longest cycle of operations that each need the result
//! of the last. Times are in float multiplications.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Var, Vars};
use scl_lang::scalar::{Binary, Unary};
use spp_placement::forwarding::{forwarded, kept};

use crate::operations::Class;

/// The trips that are followed, of which the later half is measured.
const TRIPS: usize = 4;
const CYCLE: f64 = 1.0 / 3.0;
/// What each of the waits is taken to take in finding the longest cycle.
const USUAL: Waits = [1.0, 0.9, 1.0 + CYCLE, 15.0, 1.0, 0.2];
/// Longer than any cycle without a load in it.
const FAR: f64 = 1e6;

#[derive(Clone, Debug, Default)]
pub struct Recurrence {
    pub cycle: Chain,
    /// The column of each load on a cycle.
    pub chased: Vec<Var>,
}

/// A figure for each of [`Class::WAITS`], whose ratios differ between processors and libraries.
type Waits = [f64; Class::WAITS.len()];

/// Operations that each need the result of the last. Those without a class of their own count as multiplications.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chain(pub Waits);

struct Timeline<'a> {
    vars: &'a Vars,
    /// When each value that depends on the carried ones is ready.
    ready: FxHashMap<Var, f64>,
    /// The operands of each product of floats.
    products: FxHashMap<Var, [Atom; 2]>,
    sums: FxHashSet<Var>,
    /// The load that is taken to be [`FAR`].
    slow: Option<Var>,
    waits: Waits,
    forwarded: &'a [(Var, Atom)],
    kept: Option<Var>,
}

impl Recurrence {
    /// A trip takes `carried` and runs `body`, after which they have the values `next`. With a `counter`, the
    /// elements that it stores for the next trip count too.
    pub fn of(counter: Option<Var>, carried: &[Var], body: &Block, next: &[Atom], vars: &Vars) -> Recurrence {
        let forwarded = counter.map(|counter| forwarded(counter, body)).unwrap_or_default();
        let stored = forwarded.iter().filter_map(|(_, value)| value.var());
        let carried: &[Var] = &carried.iter().copied().chain(stored.clone()).collect::<Vec<_>>();
        let next: &[Atom] = &next.iter().copied().chain(stored.map(Atom::from)).collect::<Vec<_>>();
        let kept = counter.and_then(|counter| kept(counter, body, vars));
        let cycle = |slow, waits| {
            let mut timeline =
                Timeline { forwarded: &forwarded, kept, ..Timeline::new(carried, vars, slow, waits) };
            let ends: Vec<f64> = (0..TRIPS).map(|_| timeline.trip(carried, body, next)).collect();
            (ends[TRIPS - 1] - ends[TRIPS / 2 - 1]).max(0.0) / (TRIPS / 2) as f64
        };
        let mut chased = Vec::new();
        body.walk(&mut |stmt| match stmt.op {
            Op::Load { column, .. } if cycle(Some(stmt.results[0]), USUAL) > FAR / 4.0 => chased.push(column),
            _ => {}
        });
        Recurrence { cycle: Chain::timed(|waits| cycle(None, waits)), chased }
    }
}

impl Chain {
    /// The longest within one trip of `body`, which starts from `indices`.
    pub fn through(indices: &[Var], body: &Block, vars: &Vars) -> Chain {
        Chain::timed(|waits| {
            let mut timeline = Timeline::new(indices, vars, None, waits);
            timeline.block(body);
            timeline.ready.into_values().fold(0.0, f64::max)
        })
    }

    pub fn length(self) -> f64 {
        self.0.iter().zip(USUAL).map(|(count, each)| count * each).sum()
    }

    pub fn times(self, factor: f64) -> Chain {
        Chain(self.0.map(|count| factor * count))
    }

    /// `length` gives its length from the time of each wait. How that grows with one of them tells their number.
    fn timed(length: impl Fn(Waits) -> f64) -> Chain {
        const NUDGE: f64 = 1.0 / 1024.0;
        let (whole, mut chain) = (length(USUAL), Chain::default());
        for k in 1..USUAL.len() {
            let mut waits = USUAL;
            waits[k] += NUDGE;
            chain.0[k] = (length(waits) - whole) / NUDGE;
        }
        chain.0[0] = (whole - chain.length()).max(0.0);
        chain
    }
}

impl<'a> Timeline<'a> {
    fn new(first: &[Var], vars: &'a Vars, slow: Option<Var>, waits: Waits) -> Timeline<'a> {
        let (ready, (products, sums)) = (first.iter().map(|&var| (var, 0.0)).collect(), Default::default());
        Timeline { vars, ready, products, sums, slow, waits, forwarded: &[], kept: None }
    }

    /// Gives when the last carried value is ready.
    fn trip(&mut self, carried: &[Var], body: &Block, next: &[Atom]) -> f64 {
        self.block(body);
        let times: Vec<f64> = next.iter().map(|&atom| self.latest([atom]).unwrap_or(0.0)).collect();
        self.ready.extend(carried.iter().copied().zip(times.iter().copied()));
        times.into_iter().fold(0.0, f64::max)
    }

    fn latest(&self, atoms: impl IntoIterator<Item = Atom>) -> Option<f64> {
        atoms.into_iter().filter_map(|atom| self.ready.get(&atom.var()?).copied()).reduce(f64::max)
    }

    fn block(&mut self, block: &Block) {
        let [_, _, fused, .., join] = self.waits;
        for stmt in &block.stmts {
            if let Op::If { then, otherwise, .. } = &stmt.op {
                // A processor runs ahead of a condition.
                [then, otherwise].into_iter().for_each(|arm| self.block(arm));
                for (k, &result) in stmt.results.iter().enumerate() {
                    let ready = self.latest([then.yields[k], otherwise.yields[k]]);
                    self.ready.extend(ready.map(|time| (result, time)));
                }
            } else if let Some(ty) = stmt.op.scalar_result(self.vars) {
                let result = stmt.results[0];
                let stored =
                    self.forwarded.iter().filter(|(load, _)| *load == result).map(|&(_, value)| value);
                let stored: Vec<Atom> = stored.collect();
                let (operands, takes) = match self.fused(&stmt.op) {
                    _ if self.kept == Some(result) => (stored, 0.0),
                    _ if !stored.is_empty() => (stored, latency(&stmt.op, false, self.waits)),
                    _ if self.slow == Some(result) => (stmt.op.operands(), FAR),
                    _ if self.wraps(&stmt.op) => (stmt.op.operands(), 2.0 * CYCLE),
                    Some(operands) => (operands, fused),
                    None => (stmt.op.operands(), latency(&stmt.op, ty.is_float(), self.waits)),
                };
                if let (Op::Binary(Binary::Mul, a, b), true) = (&stmt.op, ty.is_float()) {
                    self.products.insert(result, [*a, *b]);
                }
                self.sums.extend(matches!(stmt.op, Op::Binary(Binary::Add, ..)).then_some(result));
                let takes = takes + if ty.is_float() && self.joins(&operands) { join } else { 0.0 };
                let ready = self.latest(operands);
                self.ready.extend(ready.map(|time| (result, time + takes)));
            }
        }
    }

    /// Whether two different ones of `operands` are waited for.
    fn joins(&self, operands: &[Atom]) -> bool {
        let mut awaited = operands.iter().filter(|&&atom| self.latest([atom]).is_some());
        awaited.next().is_some_and(|first| awaited.any(|other| other != first))
    }

    /// Whether `op` is the remainder of a sum by a variable, which usually takes a subtraction and no division.
    fn wraps(&self, op: &Op) -> bool {
        matches!(op, Op::Binary(Binary::Rem, Atom::Var(sum), Atom::Var(_)) if self.sums.contains(sum))
    }

    /// The operands of `op` if it adds to a product, and so fuses with that into one instruction.
    fn fused(&self, op: &Op) -> Option<Vec<Atom>> {
        let &Op::Binary(Binary::Add | Binary::Sub, a, b) = op else { return None };
        let with = |product: Atom, other| Some([&self.products.get(&product.var()?)?[..], &[other]].concat());
        with(a, b).or_else(|| with(b, a))
    }
}

fn latency(op: &Op, is_float: bool, [_, sum, _, call, extreme, _]: Waits) -> f64 {
    use Binary::*;
    match *op {
        Op::Binary(Add | Sub, ..) if is_float => sum,
        Op::Binary(Mul, ..) => 1.0,
        Op::Binary(Min | Max, ..) if is_float => extreme,
        Op::Binary(Div | Rem, _, Atom::Const(by)) if !is_float && by.to_int().count_ones() == 1 => 1.0,
        Op::Binary(Div | Rem, _, Atom::Const(_)) if !is_float => 2.0,
        Op::Binary(Div | Rem, ..) | Op::Binary(Random, ..) => 4.5,
        Op::Binary(Pow | Atan2, ..) => call,
        Op::Unary(Unary::Convert(_), _) if !is_float => 3.0,
        Op::Load { .. } | Op::Unary(Unary::Convert(_) | Unary::Floor | Unary::Ceil, _) => 1.5,
        Op::Unary(Unary::Sqrt, _) => 6.5,
        Op::Unary(Unary::Neg | Unary::Not | Unary::Abs | Unary::IsFinite, _) => CYCLE,
        Op::Unary(..) => call,
        _ => CYCLE,
    }
}
