//! Lets the trips of an innermost loop run in lockstep though they read a column that they change. Each changes one element, after
//! its reads. So trips may go together as far as none reads what an earlier one of them writes, and the loop is cut into such stretches.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::Binary;

use super::own_elements::changed_elements;
use super::vectorise::fills_vectors;
use crate::coder::{Names, ONE, TRUE, ZERO};
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};
use crate::kernel::{Affine, Slope};

/// A recurrence over fewer trips than this fills no vectors.
const SHORTEST: i64 = 16;

/// A read that may meet an earlier write.
struct Hazard {
    read: Atom,
    written: Atom,
    /// Of the write. The read moves with it, unless it `stays`.
    slope: i64,
    stays: bool,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(!repeat.body.any(&mut |own| matches!(own.op, Op::Loop(_))))?;
    let (repeat, scalars) = &nest.in_place(stmt, repeat)?;
    about(scalars.is_empty() && nest.context.kernel.target.vector_bytes > 0)?;
    let hazards = hazards(nest, repeat)?;
    let forward = Loop { kind: LoopKind::Forward, ..repeat.clone() };
    fills_vectors(nest, &forward)?;
    if hazards.is_empty() {
        nest.push(Vec::new(), Op::Loop(Box::new(forward)));
        return Ok(());
    }
    let (sums, unknown) = index_arithmetic(repeat);
    let is_known = |index: Atom| index.var().is_none_or(|var| !unknown.contains(&var));
    require(
        hazards.iter().all(|own| is_known(own.read) && is_known(own.written)),
        "its indices rest on data",
    )?;
    let mut goes_on = TRUE;
    nest.fold((LoopKind::Serial, count), vec![ZERO], |nest, _, first| {
        let (first, mut names) = (first[0].into(), Names::of([(repeat.counter, first[0].into())]));
        nest.splice(&sums, &mut names);
        let left = nest.sub(count, first);
        let length = hazards.iter().fold(left, |length, hazard| hazard.shorten(nest, &names, length));
        let length = nest.binary(Binary::Max, length, ONE);
        let length = nest.usually(length, left);
        nest.stretch_of(repeat, LoopKind::Forward, [first, length]);
        let next = nest.add(first, length);
        goes_on = nest.binary(Binary::Lt, next, count);
        vec![next]
    });
    nest.end_unless(goes_on);
    Ok(())
}

fn hazards(nest: &Nest, repeat: &Loop) -> Result<Vec<Hazard>, WhyNot> {
    let (affine, mut stmts) = (Affine::along(repeat), Vec::new());
    let changed = changed_elements(nest, repeat, &affine, Slope::is_unit)?;
    repeat.body.walk(&mut |own| stmts.push(own));
    let (mut stored, mut hazards, mut reads_others) = (FxHashSet::default(), Vec::new(), false);
    for own in stmts {
        stored.extend(own.op.stored().map(|(column, ..)| column));
        let Some((column, read)) = own.op.loaded() else { continue };
        let Some(&written) = changed.get(&column) else { continue };
        let slope = if affine.slope(written) == Slope::By(1) { 1 } else { -1 };
        let (ahead, stays) =
            (affine.distance(written, read).map(|by| by.wrapping_mul(slope)), affine.is_fixed(read));
        if ahead != Some(0) {
            about(stays || affine.slope(read) == Slope::By(slope))?;
            about(!stored.contains(&column) && ahead.is_none_or(|by| !(-SHORTEST..0).contains(&by)))?;
            reads_others = true;
            hazards.extend(ahead.is_none_or(|by| by < 0).then_some(Hazard { read, written, slope, stays }));
        }
    }
    about(reads_others).map(|()| hazards)
}

/// The sums and products in a loop that rest on nothing else in it, and its other variables.
pub(super) fn index_arithmetic(repeat: &Loop) -> (Vec<Stmt>, FxHashSet<Var>) {
    let (mut sums, mut unknown) = (Vec::new(), FxHashSet::default());
    repeat.body.walk(&mut |own| {
        let is_sum = matches!(own.op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..));
        match is_sum && own.free_vars().iter().all(|var| !unknown.contains(var)) {
            true => sums.push(own.clone()),
            false => unknown.extend(own.results.iter().copied().chain(own.op.binders())),
        }
    });
    (sums, unknown)
}

impl Hazard {
    /// Writes how many of `length` trips may go together, from the one whose indices `names` has.
    fn shorten(&self, nest: &mut Nest, names: &Names, length: Atom) -> Atom {
        let (read, written) = (names.get(self.read), names.get(self.written));
        let ahead = if self.slope > 0 { nest.sub(read, written) } else { nest.sub(written, read) };
        let (meets, room) = match self.stays {
            true => (nest.binary(Binary::Le, ZERO, ahead), nest.add(ahead, ONE)),
            false => (nest.binary(Binary::Lt, ahead, ZERO), nest.sub(ZERO, ahead)),
        };
        let shorter = nest.binary(Binary::Min, length, room);
        nest.select(meets, shorter, length)
    }
}
