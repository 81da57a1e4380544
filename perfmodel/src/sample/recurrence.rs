//! How long each trip of a loop waits for the one before: the longest cycle of operations that each need the result
//! of the last. Times are in float multiplications.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, Op, Operator, Var, Vars};
use scl_lang::scalar::{Binary, Unary};
use spp_placement::kernel::Affine;

/// The trips that are followed, of which the later half is measured.
const TRIPS: usize = 4;
const CYCLE: f64 = 1.0 / 3.0;
/// What an operation on floats waits extra for two results, since those have competed for the same hardware.
const JOIN: f64 = 0.3;
/// A call of the mathematics library.
const CALL: f64 = 15.0;
/// Longer than any cycle without a load in it.
const FAR: f64 = 1e6;

#[derive(Clone, Debug, Default)]
pub struct Recurrence {
    pub cycle: f64,
    /// The column of each load on a cycle.
    pub chased: Vec<Var>,
}

struct Timeline<'a> {
    vars: &'a Vars,
    /// When each value that depends on the carried ones is ready.
    ready: FxHashMap<Var, f64>,
    /// The outcome of each condition that has a usual one.
    usual: FxHashMap<Atom, bool>,
    /// The load that is taken to be [`FAR`].
    slow: Option<Var>,
    forwarded: &'a [(Var, Atom)],
}

impl Recurrence {
    /// The elements that a trip stores for the next count too.
    pub fn of_loop(repeat: &Loop, affine: &Affine, vars: &Vars) -> Recurrence {
        Recurrence::of(
            &affine.forwarded(repeat),
            &repeat.params,
            &repeat.body,
            &repeat.body.yields[1..],
            vars,
        )
    }

    pub fn of_operator(operator: &Operator, vars: &Vars) -> Recurrence {
        Recurrence::of(&[], &operator.left, &operator.body, &operator.body.yields, vars)
    }

    /// A trip takes `carried` and runs `body`, after which they have the values `next`.
    fn of(
        forwarded: &[(Var, Atom)],
        carried: &[Var],
        body: &Block,
        next: &[Atom],
        vars: &Vars,
    ) -> Recurrence {
        let stored = forwarded.iter().filter_map(|(_, value)| value.var());
        let carried: &[Var] = &carried.iter().copied().chain(stored.clone()).collect::<Vec<_>>();
        let next: &[Atom] = &next.iter().copied().chain(stored.map(Atom::from)).collect::<Vec<_>>();
        if carried.is_empty() {
            return Recurrence::default();
        }
        let follow = |slow| {
            let mut timeline = Timeline { forwarded, ..Timeline::new(carried, vars, slow) };
            let ends: Vec<f64> = (0..TRIPS).map(|_| timeline.trip(carried, body, next)).collect();
            ((ends[TRIPS - 1] - ends[TRIPS / 2 - 1]).max(0.0) / (TRIPS / 2) as f64, timeline.ready)
        };
        let ((cycle, waiting), mut chased) = (follow(None), Vec::new());
        let is_on_cycle = |load: Var| waiting.contains_key(&load) && follow(Some(load)).0 > FAR / 4.0;
        body.walk(&mut |stmt| match stmt.op {
            Op::Load { column, .. } if is_on_cycle(stmt.results[0]) => chased.push(column),
            _ => {}
        });
        Recurrence { cycle, chased }
    }
}

/// The longest chain of operations within one trip of `body`, which starts from `indices`.
pub fn longest_chain(indices: &[Var], body: &Block, vars: &Vars) -> f64 {
    let mut timeline = Timeline::new(indices, vars, None);
    timeline.block(body);
    timeline.ready.into_values().fold(0.0, f64::max)
}

impl<'a> Timeline<'a> {
    fn new(first: &[Var], vars: &'a Vars, slow: Option<Var>) -> Timeline<'a> {
        let ready = first.iter().map(|&var| (var, 0.0)).collect();
        Timeline { vars, ready, usual: FxHashMap::default(), slow, forwarded: &[] }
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
        for stmt in &block.stmts {
            if let Op::If { condition, then, otherwise } = &stmt.op {
                // A processor runs ahead of a condition.
                let usual = self.usual.get(condition).copied();
                let arms =
                    [(then, false), (otherwise, true)].into_iter().filter(|&(_, other)| usual != Some(other));
                arms.clone().for_each(|(arm, _)| self.block(arm));
                for (k, &result) in stmt.results.iter().enumerate() {
                    let ready = self.latest(arms.clone().map(|(arm, _)| arm.yields[k]));
                    self.ready.extend(ready.map(|time| (result, time)));
                }
            } else if let Op::Pass(scope) = &stmt.op {
                self.block(&scope.body);
            } else if let Some(ty) = stmt.op.scalar_result(self.vars) {
                let result = stmt.results[0];
                let stored =
                    self.forwarded.iter().filter(|(load, _)| *load == result).map(|&(_, value)| value);
                let mut operands = stmt.op.operands();
                let takes = match &stmt.op {
                    op if stored.clone().next().is_some() => {
                        operands = stored.collect();
                        latency(op, false)
                    }
                    _ if self.slow == Some(result) => FAR,
                    Op::Intrinsic(Intrinsic::Usually, args) => {
                        self.usual.extend(args[1].as_bool().map(|outcome| (result.into(), outcome)));
                        operands.truncate(1);
                        0.0
                    }
                    op => latency(op, ty.is_float()),
                };
                let takes = takes + if ty.is_float() && self.joins(&operands) { JOIN } else { 0.0 };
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
}

fn latency(op: &Op, is_float: bool) -> f64 {
    use Binary::*;
    match *op {
        Op::Opaque(_) => 0.0,
        Op::Intrinsic(kind, _) if kind.is_multiply_add() => 1.0 + CYCLE,
        Op::Binary(Add | Sub, ..) if is_float => 0.8,
        Op::Binary(Mul, ..) => 1.0,
        Op::Binary(Min | Max, ..) if is_float => 1.0,
        Op::Binary(Div | Rem, _, Atom::Const(by)) if !is_float && by.to_int().count_ones() == 1 => 1.0,
        Op::Binary(Div | Rem, _, Atom::Const(_)) if !is_float => 2.0,
        Op::Binary(Div | Rem, ..) | Op::Binary(Random, ..) => 4.5,
        Op::Binary(Pow | Atan2, ..) => CALL,
        Op::Unary(Unary::Convert(_), _) if !is_float => 3.0,
        Op::Load { .. } | Op::Unary(Unary::Convert(_) | Unary::Floor | Unary::Ceil, _) => 1.5,
        Op::Unary(Unary::Sqrt, _) => 6.5,
        Op::Unary(Unary::Neg | Unary::Not | Unary::Abs | Unary::IsFinite, _) => CYCLE,
        Op::Unary(..) => CALL,
        _ => CYCLE,
    }
}
