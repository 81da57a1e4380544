//! If-conversion, by which trips keep in lockstep. Where lanes would take different arms of a branch, both are worked out and the
//! results selected. Where they would leave a loop on different trips, those that have left it stand still.

use rustc_hash::FxHashMap;
use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, Op, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::Affine;
use super::nest::Nest;
use crate::coder::{ONE, TRUE, ZERO};

/// What elements hold that every lane has read, by their column and index.
type Held = FxHashMap<(Var, Atom), Atom>;

/// Whether a loop is masked, and so may make trips after it has ended. Its last parameter then says whether it goes on.
pub fn is_masked(repeat: &Loop) -> bool {
    let yields = &repeat.body.yields;
    repeat.inits.last() == Some(&repeat.enter) && yields[0].var().is_some() && yields.last() == yields.first()
}

/// The store, if `op` is a branch that holds nothing else. Lanes that part there keep in lockstep.
pub fn masked_store(op: &Op) -> Option<&Stmt> {
    let Op::If { then, otherwise, .. } = op else { return None };
    let [store] = &then.stmts[..] else { return None };
    (matches!(store.op, Op::Poke { .. }) && otherwise.stmts.is_empty() && then.yields.is_empty())
        .then_some(store)
}

impl Nest<'_> {
    pub(super) fn mask(&mut self, repeat: &mut Loop) {
        let affine = Affine::along(repeat);
        self.mask_block(&mut repeat.body, TRUE, &affine);
        // Some lane makes each trip of a masked loop, so what all would read there is safe to read.
        let affine = Affine::along(repeat);
        self.rewrite(&mut repeat.body, &mut |nest, mut stmt| {
            if let Op::Loop(inner) = &mut stmt.op
                && is_masked(inner)
            {
                let is_running = inner.params.last().map(|&var| Atom::from(var));
                for own in &mut inner.body.stmts {
                    if let Some((column, index)) =
                        own.op.loaded().filter(|&(_, index)| affine.is_fixed(index))
                        && own.op.operands().last().copied() == is_running
                    {
                        own.op = Op::Load { column, index };
                    }
                }
            }
            nest.stmts.push(stmt);
        });
    }

    fn mask_block(&mut self, block: &mut Block, mask: Atom, affine: &Affine) {
        let stmts = std::mem::take(&mut block.stmts);
        block.stmts = self.actions(|nest| nest.masked(stmts, mask, (affine, &mut Held::default()))).stmts;
    }

    /// Writes `stmts` for the lanes in which `mask` holds.
    fn masked(&mut self, stmts: Vec<Stmt>, mask: Atom, (affine, held): (&Affine, &mut Held)) {
        for mut stmt in stmts {
            match &mut stmt.op {
                op if op.is_check() && mask != TRUE => stmt.op = self.masked_check(op, mask),
                Op::If { condition, then, otherwise } if !affine.is_fixed(*condition) => {
                    for (arm, side) in [(&mut *then, *condition), (&mut *otherwise, self.not(*condition))] {
                        let mask = self.binary(Binary::And, mask, side);
                        self.masked(std::mem::take(&mut arm.stmts), mask, (affine, held));
                    }
                    for (k, &result) in stmt.results.iter().enumerate() {
                        self.push(vec![result], Op::Select(*condition, then.yields[k], otherwise.yields[k]));
                    }
                    continue;
                }
                Op::Load { column, index } if mask != TRUE => {
                    stmt.op = Op::Intrinsic(Intrinsic::LoadIf, vec![(*column).into(), *index, mask]);
                }
                Op::Load { column, index } => _ = held.insert((*column, *index), stmt.results[0].into()),
                Op::Put { sink, values } => self.neutral_unless(mask, *sink, values),
                Op::Loop(repeat)
                    if mask != TRUE || !repeat.trips().is_some_and(|trips| affine.is_fixed(trips)) =>
                {
                    self.mask_loop(repeat, mask, affine);
                    stmt.results.push(self.scalar(ScalarType::Bool));
                    held.clear();
                }
                Op::Poke { column, index, value } => {
                    let old = held.remove(&(*column, *index));
                    held.retain(|(other, _), _| other != column);
                    match old {
                        _ if mask == TRUE => {}
                        // The other lanes store what is there.
                        Some(old) => *value = self.select(mask, *value, old),
                        None => {
                            self.when(mask, |nest| nest.stmts.push(stmt));
                            continue;
                        }
                    }
                    held.insert((*column, *index), *value);
                }
                op => {
                    for block in op.blocks_mut() {
                        self.mask_block(block, mask, affine);
                        held.clear();
                    }
                }
            }
            self.stmts.push(stmt);
        }
    }

    /// Makes `values` add nothing to the totals of `sink` in the lanes where `mask` fails.
    pub(super) fn neutral_unless(&mut self, mask: Atom, sink: Var, values: &mut [Atom]) {
        for (value, neutral) in values.iter_mut().zip(self.context.operators[&sink].neutral.clone()) {
            *value = self.select(mask, *value, neutral);
        }
    }

    fn masked_check(&mut self, check: &Op, mask: Atom) -> Op {
        let (holds, fault, values) = match *check {
            Op::Check { holds, ref fault, ref values } => (holds, fault.clone(), values.clone()),
            Op::SameSize(a, b) => (self.binary(Binary::Eq, a, b), FaultKind::UnequalSizes, vec![a, b]),
            Op::Bounds { index, length } => {
                let (above, below) =
                    (self.binary(Binary::Le, ZERO, index), self.binary(Binary::Lt, index, length));
                (self.binary(Binary::And, above, below), FaultKind::Index, vec![index, length])
            }
            _ => unreachable!("bug in spp: {check:?} is no check"),
        };
        let is_idle = self.not(mask);
        Op::Check { holds: self.binary(Binary::Or, holds, is_idle), fault, values }
    }

    fn mask_loop(&mut self, repeat: &mut Loop, mask: Atom, affine: &Affine) {
        let (limit, is_running) =
            (repeat.limit.take_if(|limit| !affine.is_fixed(*limit)), self.scalar(ScalarType::Bool));
        let within = |nest: &mut Self, trips: Atom, holds: Atom| {
            let is_below = limit.map_or(TRUE, |limit| nest.binary(Binary::Lt, trips, limit));
            nest.binary(Binary::And, is_below, holds)
        };
        let enter = self.binary(Binary::And, repeat.enter, mask);
        repeat.enter = within(self, ZERO, enter);
        self.mask_block(&mut repeat.body, is_running.into(), affine);
        let end = self.nest(|nest| {
            let again = nest.binary(Binary::And, repeat.body.yields[0], is_running);
            let made = nest.add(repeat.counter, ONE);
            let again = within(nest, made, again);
            let next = repeat.body.yields[1..].iter().zip(&repeat.params);
            let next = next.map(|(&new, &old)| nest.select(is_running.into(), new, old.into()));
            [again].into_iter().chain(next).chain([again]).collect()
        });
        repeat.body.stmts.extend(end.stmts);
        repeat.body.yields = end.yields;
        repeat.params.push(is_running);
        repeat.inits.push(repeat.enter);
    }
}
