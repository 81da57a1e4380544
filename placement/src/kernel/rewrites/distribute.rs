//! Loop distribution: where a loop cannot run in vectors, its calls of functions still can, for a strip of trips ahead of
//! the rest. They are total, so those under a condition are made on every trip. Calls that follow a trip's own loops go behind the rest.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};

use super::vectorise::{vector_function, vectorised};
use crate::coder::{Names, atoms, needed};
use crate::kernel::nest::{Nest, WhyNot, about, is_plain, trips};
use crate::kernel::{Affine, Slope};

const STRIP: i64 = 64;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(nest.may_call_in_lanes() && matches!(repeat.kind, LoopKind::Serial | LoopKind::Independent))?;
    about(count.as_int().is_none_or(|count| count >= STRIP))?;
    let last_loop =
        repeat.body.stmts.iter().rposition(|own| own.any(&mut |inner| matches!(inner.op, Op::Loop(_))));
    let mut flat = repeat.clone();
    if last_loop.is_none() {
        nest.rewrite(&mut flat.body, &mut Nest::without_scope);
    }
    let repeat = &flat;
    let (early, late) = match last_loop {
        Some(at) => calls_behind(nest, repeat, at + 1)?,
        None => calls_ahead(nest, repeat)?,
    };
    let is_early = |var: &Var| early.iter().any(|own| own.results.contains(var));
    let handed: Vec<Var> = late.free_vars().into_iter().filter(is_early).collect();

    let arrays: Vec<Var> = handed.iter().map(|&var| nest.column(nest.type_of(var))).collect();
    arrays.iter().for_each(|&array| nest.intrinsic(Intrinsic::Private, [Atom::int(STRIP)], [array]));
    // Rounding the count up could overflow.
    let (last, is_over_points) = (nest.sub(count, Atom::int(1)), nest.is_over_points(repeat));
    let (whole, is_empty) =
        (nest.binary(Binary::Div, last, Atom::int(STRIP)), nest.binary(Binary::Le, count, Atom::int(0)));
    let strips = nest.add(whole, Atom::int(1));
    let strips = nest.select(is_empty, Atom::int(0), strips);
    let mut outcome = Ok(());
    let results = nest.fold((LoopKind::Serial, strips), repeat.inits.clone(), |nest, strip, state| {
        nest.context.kernel.points.extend(is_over_points.then_some(strip));
        let [first, length] = nest.stretch(strip, Atom::int(STRIP), count);
        nest.each_of(repeat, (LoopKind::Independent, length), |nest, at| {
            let mut names = Names::of([(repeat.counter, nest.add(first, at))]);
            nest.splice(early.iter().copied(), &mut names);
            arrays.iter().zip(&handed).for_each(|(&array, &var)| nest.poke(array, at.into(), names.get(var)));
        });
        if last_loop.is_none() {
            outcome = vectorise_latest(nest);
        }
        let after = nest.fold((LoopKind::Scalar, length), atoms(state), |nest, at, params| {
            nest.context.kernel.points.extend(is_over_points.then_some(at));
            let mut names = Names::of([(repeat.counter, nest.add(first, at))]);
            names.bind(&repeat.params, params.iter().copied());
            names.bind(&handed, arrays.iter().map(|&array| nest.load(array, at)).collect::<Vec<_>>());
            nest.inline(&late, names).split_off(1)
        });
        if last_loop.is_some() {
            outcome = vectorise_latest(nest);
        }
        atoms(&after)
    });
    if let Some(strips) = nest.stmts.last_mut().filter(|strips| strips.results == results) {
        strips.results.clone_from(&stmt.results);
    }
    outcome.map_err(|_| WhyNot::Unrelated)
}

fn vectorise_latest(nest: &mut Nest) -> Result<(), WhyNot> {
    let stmt = nest.stmts.pop().expect("bug in spp: a loop was not written");
    let repeat = stmt.op.as_loop().ok_or(WhyNot::Unrelated)?;
    vectorised(nest, &Loop { kind: LoopKind::Independent, ..repeat.clone() })
        .map(|vector| nest.keep(&stmt, vector))
}

fn is_call(stmt: &Stmt) -> bool {
    vector_function(&stmt.op).is_some() || matches!(stmt.op, Op::Binary(Binary::Random, ..))
}

/// The calls, and the rest of a trip.
fn calls_ahead<'l>(nest: &Nest, repeat: &'l Loop) -> Result<(Vec<&'l Stmt>, Block), WhyNot> {
    let ahead = ahead_of_trips(repeat);
    // A branch that is hard to foresee would also wait for a root.
    let is_root = |own: &Stmt| {
        matches!(own.op, Op::Unary(Unary::Sqrt, _))
            && repeat.body.stmts.iter().any(|top| top.results == own.results)
    };
    let branches = repeat.body.stmts.iter().any(|own| matches!(own.op, Op::If { .. }));
    about(ahead.iter().any(|own| is_call(own) || branches && is_root(own)))?;
    let moved: FxHashSet<Var> =
        ahead.iter().map(|own| own.results[0]).filter(|&var| nest.type_of(var).is_float()).collect();
    let mut rest = repeat.body.clone();
    rest.retain(&mut |own| !own.results.iter().any(|var| moved.contains(var)));
    Ok((ahead, rest))
}

/// A trip's first statements, and the others with the indices that they need, which are worked out again.
fn calls_behind<'l>(nest: &Nest, repeat: &'l Loop, first: usize) -> Result<(Vec<&'l Stmt>, Block), WhyNot> {
    let ((early, late), affine) = (repeat.body.stmts.split_at(first), Affine::along(repeat));
    about(repeat.kind == LoopKind::Independent && !repeat.body.any(&mut |own| !is_plain(own, nest.vars)))?;
    about(late.iter().any(|own| own.any(&mut |inner| is_call(inner) && !affine.reads_fixed(inner))))?;
    nest.unordered_sinks(repeat).map_err(|_| WhyNot::Unrelated)?;
    let is_index = |own: &&Stmt| own.op.is_arithmetic() && affine.slope(own.results[0]) != Slope::Anyhow;
    let stmts = early.iter().filter(is_index).chain(late).cloned().collect();
    Ok((early.iter().collect(), Block { stmts, yields: repeat.body.yields.clone() }))
}

/// The dear statements that need nothing of what earlier trips do, with all that they need, in order.
fn ahead_of_trips(repeat: &Loop) -> Vec<&Stmt> {
    let (affine, mut known) = (Affine::along(repeat), Vec::new());
    let mut waiting: FxHashSet<Var> = repeat.params.iter().copied().collect();
    repeat.body.walk(&mut |stmt| waiting.extend(stmt.op.stored().map(|(column, ..)| column)));
    gather(&repeat.body, true, &mut waiting, &mut known);
    let is_dear = |stmt: &Stmt| {
        let is_long = matches!(stmt.op, Op::Binary(Binary::Random, ..) | Op::Unary(Unary::Sqrt, _));
        (is_long || vector_function(&stmt.op).is_some()) && !affine.is_fixed(stmt.results[0])
    };
    needed(known, &mut FxHashSet::default(), is_dear)
}

/// A load is safe only until something has been checked or tested.
fn gather<'b>(block: &'b Block, mut may_load: bool, waiting: &mut FxHashSet<Var>, known: &mut Vec<&'b Stmt>) {
    for stmt in &block.stmts {
        let is_total = stmt.op.is_arithmetic() || may_load && matches!(stmt.op, Op::Load { .. });
        if is_total && stmt.free_vars().iter().all(|var| !waiting.contains(var)) {
            known.push(stmt);
            continue;
        }
        if let Op::If { then, otherwise, .. } = &stmt.op {
            [then, otherwise].into_iter().for_each(|arm| gather(arm, false, waiting, known));
        }
        may_load &= stmt.op.is_arithmetic() || stmt.op.loaded().is_some() || stmt.op.stored().is_some();
        waiting.extend(&stmt.results);
    }
}
