//! Where each trip of a loop updates the same row, makes several trips' updates in one sweep. An element then stays in a
//! register between them, and still takes them in order.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::Binary;

use crate::coder::Names;
use crate::kernel::Affine;
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};

const TRIPS: i64 = 4;
/// A longer body gains little by sparing one load and one store.
const MOST_STATEMENTS: usize = 24;

pub fn apply(nest: &mut Nest, _: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(repeat.kind == LoopKind::Serial && repeat.params.is_empty() && !nest.is_over_points(repeat))?;
    let Some((Stmt { op: Op::Loop(sweep), .. }, before)) = repeat.body.stmts.split_last() else {
        return Err(WhyNot::Unrelated);
    };
    let (affine, length) = (Affine::along(repeat), trips(sweep)?);
    about(sweep.kind == LoopKind::Independent && sweep.params.is_empty() && affine.is_fixed(length))?;
    let stored = sweep.body.stmts.iter().filter_map(|stmt| stmt.op.stored());
    let own: FxHashMap<Var, Atom> = stored.map(|(column, index, _)| (column, index)).collect();
    let is_plain = |stmt: &Stmt, is_inside: bool| match stmt.op {
        Op::Load { column, index } => own.get(&column).is_none_or(|&at| is_inside && at == index),
        Op::Poke { column, index, .. } => is_inside && own[&column] == index && affine.is_fixed(index),
        ref op => op.is_arithmetic() || op.is_check(),
    };
    about(!own.is_empty() && before.iter().all(|stmt| is_plain(stmt, false)))?;
    about(sweep.body.stmts.iter().all(|stmt| is_plain(stmt, true)))?;
    require(repeat.body.size() <= MOST_STATEMENTS, "its trips are long")?;

    let groups = nest.binary(Binary::Div, count, Atom::int(TRIPS));
    nest.each(LoopKind::Serial, groups, |nest, group| {
        let mut copies: Vec<Names> = Vec::new();
        for k in 0..TRIPS {
            let mut names = Names::of([(repeat.counter, nest.offset(group, Atom::int(TRIPS), Atom::int(k)))]);
            nest.splice(before, &mut names);
            copies.push(names);
        }
        nest.each(LoopKind::Independent, copies[0].get(length), |nest, counter| {
            sweep_once(nest, sweep, counter, &mut copies, &affine)
        });
    });
    let done = nest.mul(groups, Atom::int(TRIPS));
    let rest = nest.sub(count, done);
    nest.stretch_of(repeat, repeat.kind, [done, rest]);
    Ok(())
}

/// One trip of `sweep` for each of `copies`.
fn sweep_once(nest: &mut Nest, sweep: &Loop, counter: Var, copies: &mut [Names], affine: &Affine) {
    let mut latest: Vec<(Var, Atom, Atom)> = Vec::new();
    copies.iter_mut().for_each(|names| names.bind(&[sweep.counter], [counter]));
    for k in 0..copies.len() {
        for stmt in &sweep.body.stmts {
            let held =
                stmt.op.loaded().and_then(|(read, _)| latest.iter().find(|(column, ..)| *column == read));
            if let Some((column, index, value)) = stmt.op.stored() {
                latest.retain(|(other, ..)| *other != column);
                latest.push((column, copies[k].get(index), copies[k].get(value)));
            } else if let Some(&(.., value)) = held {
                copies[k].bind(&stmt.results, [value]);
            } else if k > 0 && stmt.op.loaded().is_none() && affine.reads_fixed(stmt) {
                let same = copies[0].all(&stmt.results);
                copies[k].bind(&stmt.results, same);
            } else {
                nest.splice([stmt], &mut copies[k]);
            }
        }
    }
    latest.into_iter().for_each(|(column, index, value)| nest.poke(column, index, value));
}
