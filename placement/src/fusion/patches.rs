//! Where a trip assigns single elements of an array that it has just made, as for a point source or a boundary value, has the pass
//! write those. The trip is then only passes and arithmetic, so it can leave the walker, or run in tiles.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Pass, Program, SinkKind, Stmt, Var};
use scl_lang::scalar::Binary;

use super::assignments::is_simple;
use super::in_each_body;
use super::indices::Indices;
use crate::coder::{Coder, Names, ZERO, uses};
use crate::plan::NARROW;

/// Each costs a comparison at every point.
const MOST_PATCHES: usize = 4;
/// How many statements may lie between a pass and a store.
const WINDOW: usize = 64;

struct Patcher {
    indices: Indices,
    uses: FxHashMap<Var, usize>,
    found: bool,
}

/// Gives whether it found any.
pub fn write_in_passes(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| {
        let mut patcher = Patcher { indices: Indices::of(body), uses: uses(body), found: false };
        patcher.block(coder, body);
        patcher.found
    })
}

impl Patcher {
    fn block(&mut self, coder: &mut Coder, block: &mut Block) {
        for stmt in block.stmts.iter_mut().filter(|stmt| !matches!(stmt.op, Op::Pass(_))) {
            stmt.op.blocks_mut().into_iter().for_each(|inner| self.block(coder, inner));
            let Op::Loop(repeat) = &mut stmt.op else { continue };
            // Any other step would keep the trip with the walker in any case.
            let is_patch = |own: &&Stmt| matches!(own.op, Op::Store { .. });
            let is_steady = repeat
                .body
                .stmts
                .iter()
                .all(|own| is_patch(&own) || is_simple(&own.op) || matches!(own.op, Op::Pass(_)));
            let count = repeat.body.stmts.iter().filter(is_patch).count();
            let mut patched =
                (is_steady && (1..=MOST_PATCHES).contains(&count)).then(|| repeat.body.stmts.clone());
            for _ in 0..count {
                patched = patched.and_then(|stmts| self.patch_first(coder, stmts));
            }
            if let Some(stmts) = patched {
                (repeat.body.stmts, self.found) = (stmts, true);
            }
        }
    }

    /// `stmts` without their first store.
    fn patch_first(&self, coder: &mut Coder, mut stmts: Vec<Stmt>) -> Option<Vec<Stmt>> {
        let at = stmts.iter().position(|own| matches!(own.op, Op::Store { .. }))?;
        let (column, index, value) = stmts[at].op.stored()?;
        let first = stmts[..at]
            .iter()
            .rposition(|own| own.results.contains(&column))
            .filter(|first| at - first <= WINDOW)?;
        let mut moved: Vec<Stmt> = stmts.drain(first..=at).collect();
        let (store, mut producer) = (moved.pop()?, moved.remove(0));

        // What rests on the old element is worked out at the point, and all else before the pass.
        let (mut inside, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new());
        let (mut own, mut later) =
            (FxHashSet::from_iter([column]), FxHashSet::from_iter(producer.results.clone()));
        for stmt in moved {
            let reads = stmt.free_vars();
            let is_guarded = stmt.op.loaded().is_some() && after.iter().any(|own: &Stmt| own.op.is_check());
            if reads.iter().any(|var| own.contains(var)) {
                let is_element = stmt.op.loaded() == Some((column, index));
                let waits = reads.iter().any(|var| !own.contains(var) && later.contains(var));
                (!waits && (is_element || is_cheap(&stmt)) && self.uses.get(&stmt.results[0]) == Some(&1))
                    .then_some(())?;
                own.extend(&stmt.results);
                inside.push(stmt);
            } else if is_simple(&stmt.op) && reads.iter().all(|var| !later.contains(var)) && !is_guarded {
                before.push(stmt);
            } else {
                later.extend(&stmt.results);
                after.push(stmt);
            }
        }
        let loads = inside.iter().filter(|stmt| stmt.op.loaded().is_some()).count();
        let is_ready = |atom: Atom| atom.var().is_none_or(|var| !later.contains(&var));
        let is_used = |stmt: &Stmt| {
            let result = stmt.results[0].into();
            result == value || inside.iter().any(|other| other.op.operands().contains(&result))
        };
        let is_alone = self.uses.get(&column) == Some(&(loads + 1)) && inside.iter().all(is_used);
        (is_alone && is_ready(index) && is_ready(value) && index.var().is_none_or(|var| !own.contains(&var)))
            .then_some(())?;

        let Op::Pass(pass) = &mut producer.op else { return None };
        let (sink, _) = pass.sinks_with(&producer.results).find(|(_, results)| results.contains(&column))?;
        let sink = matches!(sink.kind, SinkKind::Write).then_some(sink.name)?;
        pass.size.as_int().is_none_or(|size| size > NARROW).then_some(())?;
        let old = pass.written(sink)?;
        pass.body.stmts.retain(|stmt| stmt.op.put_to(sink).is_none());
        coder.site = store.site;
        let patch = coder.actions(|coder| {
            let mut names = Names::default();
            for stmt in &inside {
                match stmt.op {
                    Op::Load { .. } => names.bind(&stmt.results, [old]),
                    _ => coder.splice([stmt], &mut names),
                }
            }
            let is_there = self.is_at(coder, pass, index);
            let values = vec![coder.compute(Op::Select(is_there, names.get(value), old))];
            coder.push(Vec::new(), Op::Put { sink, values });
        });
        pass.body.stmts.extend(patch.stmts);
        producer
            .results
            .iter_mut()
            .filter(|result| **result == column)
            .for_each(|result| *result = store.results[0]);
        stmts.splice(first..first, [before, vec![producer], after].concat());
        Some(stmts)
    }

    /// A kernel runs the points beyond an equality one by one, as an edge. So one in the middle of a long row is disguised.
    fn is_at(&self, coder: &mut Coder, pass: &Pass, index: Atom) -> Atom {
        let from_end =
            self.indices.get(pass.size).zip(self.indices.get(index)).and_then(|(size, at)| size.minus(&at));
        let distance = index.as_int().or(from_end.and_then(|own| own.as_constant()));
        if !pass.axes.is_empty() || distance.is_some_and(|own| own <= NARROW) {
            return coder.binary(Binary::Eq, pass.index, index);
        }
        let difference = coder.binary(Binary::Xor, pass.index, index);
        coder.binary(Binary::Eq, difference, ZERO)
    }
}

fn is_cheap(stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Min | Binary::Max, ..))
}
