//! Leaves a vector loop whole groups of trips. The rest go to a last group that overlaps those, to padded vectors, or to a scalar loop.

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt};
use scl_lang::scalar::Binary;

use super::vectorise::calls_in_lanes;
use crate::coder::{Names, ONE, ZERO};
use crate::kernel::Affine;
use crate::kernel::nest::{Nest, WhyNot, about, trips};

pub fn split(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let (count, width) = (trips(repeat)?, repeat.kind.width());
    about(matches!(repeat.kind, LoopKind::Vector { .. }))?;
    about(count.as_int().is_none_or(|count| count % width != 0))?;
    let whole = nest.binary(Binary::And, count, Atom::int(-width));
    let pays = nest.binary(Binary::Le, Atom::int(repeat.kind.least_trips()), count);
    let mut done = whole;
    if may_repeat_trips(nest, repeat) {
        let (left, last) = (nest.sub(count, whole), nest.sub(count, Atom::int(width)));
        let overlaps = nest.binary(Binary::Lt, ONE, left);
        let rounds = nest.select(overlaps, Atom::int(2), ONE);
        let rounds = nest.select(pays, rounds, ZERO);
        nest.each(LoopKind::Scalar, rounds, |nest, round| {
            let is_first = nest.binary(Binary::Eq, round, ZERO);
            let stretch = [(ZERO, last), (whole, Atom::int(width))].map(|(a, b)| nest.select(is_first, a, b));
            nest.stretch_of(repeat, repeat.kind, stretch);
        });
        done = nest.select(overlaps, count, whole);
    } else {
        nest.when(pays, |nest| nest.keep(stmt, Loop { limit: Some(whole), ..repeat.clone() }));
    }
    let done = nest.select(pays, done, ZERO);
    let rest = nest.sub(count, done);
    match repeat.kind {
        LoopKind::Vector { lanes, .. } if has_dear_trips(repeat) => padded(nest, repeat, lanes, [done, rest]),
        _ => nest.stretch_of(repeat, LoopKind::Scalar, [done, rest]),
    }
    Ok(())
}

/// Whether a trip that is made twice does the same as one that is made once.
pub(super) fn may_repeat_trips(nest: &Nest, repeat: &Loop) -> bool {
    let mut changed = nest.context.overwritten.clone();
    repeat.body.walk(&mut |stmt| changed.extend(stmt.op.stored().map(|(column, ..)| column)));
    let reads_changed = |stmt: &Stmt| stmt.op.loaded().is_some_and(|(column, _)| changed.contains(&column));
    !repeat.body.any(&mut |stmt| matches!(stmt.op, Op::Put { .. }) || reads_changed(stmt))
}

/// Whether a trip calls functions, or has loops that only compute. Padded lanes would read and write one by one.
fn has_dear_trips(repeat: &Loop) -> bool {
    let affine = Affine::along(repeat);
    let moves = |stmt: &Stmt| {
        stmt.op.stored().is_some() || stmt.op.loaded().is_some_and(|(_, index)| !affine.is_fixed(index))
    };
    let loops = repeat.body.any(&mut |stmt| stmt.op.as_loop().is_some());
    let loops_move =
        repeat.body.any(&mut |stmt| stmt.op.as_loop().is_some() && stmt.any(&mut |own| moves(own)));
    calls_in_lanes(repeat, &affine) || loops && !loops_move
}

/// `count` trips from `first`, in whole vectors. The spare lanes make the last trip again, but add nothing to any total.
fn padded(nest: &mut Nest, repeat: &Loop, lanes: u8, [first, count]: [Atom; 2]) {
    let (last, raised) = (nest.sub(count, ONE), nest.add(count, Atom::int(i64::from(lanes) - 1)));
    let whole = nest.binary(Binary::And, raised, Atom::int(-i64::from(lanes)));
    nest.each_of(repeat, (LoopKind::Vector { lanes, vectors: 1 }, whole), |nest, counter| {
        let (within, is_real) =
            (nest.binary(Binary::Min, counter, last), nest.binary(Binary::Le, counter, last));
        let names = Names::of([(repeat.counter, nest.add(first, within))]);
        let mut trip = nest.actions(|nest| _ = nest.inline(&repeat.body, names));
        nest.rewrite(&mut trip, &mut |nest, mut own| {
            if let Op::Put { sink, values } = &mut own.op {
                nest.neutral_unless(is_real, *sink, values);
            }
            nest.stmts.push(own);
        });
        nest.stmts.extend(trip.stmts);
    });
}
