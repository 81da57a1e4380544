//! Moves a pass that is the same on every trip of a loop, or at every point of another pass, in front of that.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Op, Program, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar};

use super::in_each_body;
use crate::coder::{Coder, Names, ZERO};

/// Gives whether any moved. A reproducible program keeps those inside a pass there, where nothing regroups them.
pub fn hoist(program: &mut Program, is_reproducible: bool) -> bool {
    in_each_body(program, |coder, body| {
        let mut found = false;
        coder.rewrite(body, &mut |coder, mut stmt| {
            coder.site = stmt.site;
            let (binders, entry) = (
                stmt.op.binders(),
                match &mut stmt.op {
                    Op::Loop(repeat) => Some((repeat.enter, repeat.limit, &mut repeat.body)),
                    Op::Pass(pass) if !is_reproducible => {
                        Some((Atom::bool(true), Some(pass.size), &mut pass.body))
                    }
                    _ => None,
                },
            );
            if let Some((enter, count, body)) = entry {
                let moved = take_invariant(body, binders, coder);
                found |= !moved.is_empty();
                write_guarded(coder, &moved, enter, count);
            }
            coder.stmts.push(stmt);
        });
        found
    })
}

/// Takes out the statements that depend on none of `varying`, up to the last that has a pass.
fn take_invariant(body: &mut Block, varying: Vec<Var>, coder: &Coder) -> Vec<Stmt> {
    let has_pass = |stmt: &Stmt| stmt.any(&mut |inner| matches!(inner.op, Op::Pass(_) | Op::Sort { .. }));
    if !body.stmts.iter().any(has_pass) {
        return Vec::new();
    }
    let (mut varying, handed_on) = (FxHashSet::from_iter(varying), handed_on(body));
    let (mut moves, mut count) = (Vec::new(), 0);
    for stmt in &body.stmts {
        // A column that a trip changes or keeps would be copied instead.
        let is_own = |var: &Var| coder.vars.ty(*var).is_column() && handed_on.contains(var);
        let is_fixed = is_plain(stmt)
            && !stmt.results.iter().any(is_own)
            && stmt.free_vars().iter().all(|var| !varying.contains(var));
        moves.push(is_fixed);
        if is_fixed {
            count = if has_pass(stmt) { moves.len() } else { count };
        } else if stmt.op.is_check()
            || stmt.any(&mut |inner| inner.op.is_effect() || matches!(inner.op, Op::Call { .. }))
        {
            // What follows may rely on it.
            break;
        } else {
            varying.extend(&stmt.results);
        }
    }
    let mut moves = moves.into_iter().take(count);
    body.stmts.extract_if(.., |_| moves.next() == Some(true)).collect()
}

/// Whether all that it does is to give its results, or to fail.
pub(super) fn is_plain(stmt: &Stmt) -> bool {
    let mut sinks = FxHashSet::default();
    !stmt.any(&mut |inner| match &inner.op {
        Op::Pass(pass) => {
            sinks.extend(pass.sinks.iter().map(|sink| sink.name));
            false
        }
        Op::Put { sink, .. } => !sinks.contains(sink),
        Op::Load { .. } | Op::Literal(_) | Op::If { .. } | Op::Sort { .. } | Op::Group { .. } => false,
        Op::Loop(repeat) => repeat.trips().is_none(),
        op => !(op.is_arithmetic() || op.is_check()),
    })
}

/// The variables with which `body` does more than to read them.
fn handed_on(body: &Block) -> FxHashSet<Var> {
    let mut atoms = body.yields.clone();
    body.walk(&mut |stmt| {
        atoms.extend(stmt.op.blocks().into_iter().flat_map(|block| block.yields.iter().copied()));
        if !matches!(stmt.op, Op::Load { .. } | Op::Sort { .. } | Op::Group { .. }) {
            atoms.extend(stmt.op.operands());
        }
    });
    atoms.into_iter().filter_map(Atom::var).collect()
}

/// `moved` runs only if `enter` holds and `count` is above 0.
fn write_guarded(coder: &mut Coder, moved: &[Stmt], enter: Atom, count: Option<Atom>) {
    if moved.is_empty() {
        return;
    }
    let has_some = count.map_or(Atom::bool(true), |count| coder.binary(Binary::Lt, ZERO, count));
    let runs = coder.binary(Binary::And, enter, has_some);
    let results: Vec<Var> = moved.iter().flat_map(|stmt| stmt.results.iter().copied()).collect();
    coder.branch(runs, &results, |coder, runs| {
        if runs {
            let mut names = Names::default();
            coder.splice(moved, &mut names);
            return names.all(&results);
        }
        let blank = |&var: &Var| match coder.vars.ty(var) {
            ty if ty.is_column() => {
                let empty = coder.twin(var);
                coder.push(vec![empty], Op::Literal(Vec::new()));
                empty.into()
            }
            ty => Atom::Const(Scalar::zero(ty.scalar())),
        };
        results.iter().map(blank).collect()
    });
}
