//! Runs the first trips of a long vector loop one by one, until its store starts a vector of the column. A store that spans two cache
//! lines takes as long as two, and so does each load from the same place.

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use crate::coder::{Names, ZERO, giving};
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Slope, is_per_lane, vector_function};

/// With fewer groups of trips, those that run alone cost what the others gain.
const LEAST_GROUPS: i64 = 32;
/// With more operations than this to each load or store, those are not what a trip waits for.
const MOST_OPERATIONS: usize = 2;
const MOST_ACCESSES: usize = 16;

pub fn apply(nest: &mut Nest, _: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let LoopKind::Vector { lanes, .. } = repeat.kind else { return Err(WhyNot::Unrelated) };
    let (count, least) = (trips(repeat)?, LEAST_GROUPS * repeat.kind.width());
    about(count.as_int().is_none_or(|count| count >= least))?;
    let (affine, stmts) = (Affine::along(repeat), &repeat.body.stmts);
    let windows = &nest.context.kernel.sell;
    let is_in_window = |stmt: &Stmt| {
        stmt.op.loaded().is_some_and(|(column, _)| windows.iter().any(|own| own.arrays.contains(&column)))
    };
    let is_unsuited = |stmt: &Stmt| {
        let is_per_lane =
            !affine.reads_fixed(stmt) && is_per_lane(&stmt.op, nest.vars, |own| affine.slope(own));
        is_per_lane
            || is_in_window(stmt)
            || matches!(stmt.op, Op::Loop(_))
            || vector_function(&stmt.op).is_some()
    };
    about(!repeat.body.any(&mut |stmt| is_unsuited(stmt)))?;
    let (mut accesses, mut operations) = (0, 0);
    repeat.body.walk(&mut |stmt| match stmt.op.loaded().is_some() || stmt.op.stored().is_some() {
        true => accesses += 1,
        false => {
            operations += usize::from(stmt.results.iter().any(|&own| affine.slope(own) == Slope::Anyhow))
        }
    });
    about((2..=MOST_ACCESSES).contains(&accesses) && operations <= MOST_OPERATIONS * accesses)?;
    let (column, index, _) = stmts.iter().find_map(|stmt| stmt.op.stored()).ok_or(WhyNot::Unrelated)?;
    about(affine.slope(index) == Slope::By(1) && nest.type_of(column) != ScalarType::Bool)?;

    let steps = giving(stmts, index);
    about(
        steps.iter().all(|stmt| matches!(stmt.op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..))),
    )?;
    let mut names = Names::of([(repeat.counter, ZERO)]);
    nest.splice(steps, &mut names);
    let (behind, is_long) =
        (nest.sub(ZERO, names.get(index)), nest.binary(Binary::Le, Atom::int(least), count));
    let ahead = nest.binary(Binary::And, behind, Atom::int(i64::from(lanes) - 1));
    about(ahead != ZERO)?;
    let head = nest.select(is_long, ahead, ZERO);
    let rest = nest.sub(count, head);
    nest.stretch_of(repeat, LoopKind::Scalar, [ZERO, head]);
    nest.stretch_of(repeat, repeat.kind, [head, rest]);
    Ok(())
}
