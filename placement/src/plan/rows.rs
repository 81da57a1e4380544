//! Which rows of nested arrays are read again and again, so that a copy of them in SELL form may pay.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Function, Op, Stmt, Var};

use super::{PassPlan, Step, StepId, StepKind};
use crate::access::Rows;

/// The passes in the compiled trips of a loop that fold the same rows on every trip, and so share one copy of them.
#[derive(Debug)]
pub struct InnerRows {
    pub count: Atom,
    pub passes: Vec<Rows>,
}

impl InnerRows {
    /// Of the first such rows in `step`.
    pub(super) fn of(step: &Step) -> Option<InnerRows> {
        let mut found = Vec::new();
        step.stmt.op.blocks().into_iter().for_each(|block| folds_outside_passes(block, &mut found));
        let decided_by = |(count, rows): &(Atom, Rows)| -> Vec<Atom> {
            rows.sliced().chain([rows.offsets]).map(Atom::from).chain([rows.first, *count]).collect()
        };
        let is_given = |atom: &Atom| atom.var().is_none_or(|var| step.captures.contains(&var));
        found.retain(|own| decided_by(own).iter().chain(&own.1.limits).all(is_given));
        let copy = |own: &(Atom, Rows)| (own.1.index, decided_by(own));
        let (count, first) = found.first().map(|own| (own.0, copy(own)))?;
        let passes = found.into_iter().filter(|own| copy(own) == first).map(|(_, rows)| rows);
        Some(InnerRows { count, passes: passes.collect() })
    }
}

fn folds_outside_passes(block: &Block, found: &mut Vec<(Atom, Rows)>) {
    for stmt @ Stmt { op, .. } in &block.stmts {
        match op {
            Op::Pass(pass) => {
                found.extend(Rows::of(stmt, pass, &stmt.free_vars()).map(|rows| (pass.size, rows)))
            }
            Op::If { .. } | Op::Loop(_) => {
                op.blocks().into_iter().for_each(|own| folds_outside_passes(own, found))
            }
            _ => {}
        }
    }
}

pub(super) fn mark_sell_rows(steps: &mut [Step], functions: &[Function]) {
    let kept: FxHashSet<Var> = functions.iter().enumerate().flat_map(passed_on).collect();
    for pass in passes(steps) {
        let stays = |var| kept.contains(&var);
        pass.rows_may_recur |=
            pass.rows.as_ref().is_some_and(|rows| rows.sliced().chain([rows.offsets]).all(stays));
    }

    let columns =
        |pass: &PassPlan| pass.rows.as_ref().map(|rows| (rows.offsets, rows.index, rows.streams.clone()));
    let recurring: FxHashSet<_> =
        passes(steps).filter(|pass| pass.rows_may_recur).map(|pass| columns(pass)).collect();
    passes(steps).for_each(|pass| pass.rows_suit_sell = recurring.contains(&columns(pass)));

    // An index that the copy has replaced would have to be made again for these.
    let is_plain_reader = |step: &&Step| step.is_likely() && step.sell_rows().is_none();
    let reads =
        steps.iter().filter(is_plain_reader).flat_map(|step| step.captures.iter().map(|&var| (var, step.id)));
    let last_reads: FxHashMap<Var, StepId> = reads.collect();
    for step in steps {
        if let StepKind::Pass(pass) = &mut step.kind
            && let Some(rows) = &mut pass.rows
        {
            rows.index_is_spare =
                rows.index.and_then(|index| last_reads.get(&index)).is_none_or(|&last| last < step.id);
        }
    }
}

fn passes(steps: &mut [Step]) -> impl Iterator<Item = &mut PassPlan> {
    steps
        .iter_mut()
        .filter_map(|step| if let StepKind::Pass(pass) = &mut step.kind { Some(&mut **pass) } else { None })
}

/// The parameters that a function gives to each call of itself as they are.
fn passed_on((number, function): (usize, &Function)) -> Vec<Var> {
    let mut kept = function.params.clone();
    function.body.walk(&mut |stmt| {
        if let Op::Call { function: callee, args } = &stmt.op
            && *callee == number
        {
            kept.retain(|&var| {
                function.params.iter().zip(args).any(|(&param, arg)| param == var && arg.var() == Some(var))
            });
        }
    });
    kept
}
