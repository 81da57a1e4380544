//! Outer-loop vectorisation. Where each trip goes down a column of a grid, neighbouring trips go down theirs in the lanes of vectors,
//! and so use whole lines of memory. So they do through sliding windows, whose lanes then need no joining. Each sum keeps its order.

use scl_lang::ir::{Atom, Loop, LoopKind, Stmt};
use scl_lang::scalar::Binary;

use super::remainder::may_repeat_trips;
use super::unroll::MOST_TRIPS;
use super::vectorise::{calls_in_lanes, in_lanes, is_lane_by_lane};
use crate::coder::{TRUE, ZERO};
use crate::kernel::nest::{Nest, WhyNot, about, is_plain, require, trips};
use crate::kernel::{Affine, Guard, Slope};

/// Side by side, where there are trips enough.
pub(super) const VECTORS: u8 = 4;
const MOST_STATEMENTS: usize = 80;

/// `repeat` as a vector loop, if that is how it is best run.
pub(super) fn in_outer_lanes(nest: &mut Nest, repeat: &Loop) -> Result<Loop, WhyNot> {
    let (count, kernel, affine) = (trips(repeat)?, &nest.context.kernel, Affine::along(repeat));
    // Tiles leave small products to the plain nest, and loops that have traded places are known to be independent.
    let is_plain_nest = kernel.variants.iter().all(|own| match own.rewrite.name() {
        "interchange" => repeat.kind == LoopKind::Independent,
        name => name == "tile",
    });
    about(kernel.target.vector_bytes > 0 && is_plain_nest && repeat.params.is_empty())?;
    about(nest.assigns(repeat) || repeat.kind == LoopKind::Independent)?;
    let is_alike = |inner: &Loop| {
        matches!(inner.kind, LoopKind::Serial | LoopKind::Independent)
            && !nest.is_over_points(inner)
            && inner.trips().is_some_and(|trips| affine.is_fixed(trips))
    };
    about(
        !repeat.body.any(&mut |stmt| !is_plain(stmt, nest.vars) || !stmt.op.as_loop().is_none_or(is_alike)),
    )?;
    about(sweeps(repeat, Slope::strides) || sweeps(repeat, Slope::is_unit))?;
    about(count.as_int().is_none_or(|count| count >= MOST_TRIPS))?;
    nest.unordered_sinks(repeat)?;
    require(repeat.body.size() <= MOST_STATEMENTS, "its trips are long")?;
    let vector = in_lanes(nest, repeat.clone())?;
    let affine = Affine::along(&vector);
    let is_slow = |inner: &Loop| inner.body.any(&mut |stmt| is_lane_by_lane(stmt, &affine, nest.vars));
    require(
        !vector.body.any(&mut |stmt| stmt.op.as_loop().is_some_and(is_slow)),
        "its inner loops also go along rows",
    )
    .map(|()| vector)
}

pub fn apply(nest: &mut Nest, _: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let (vector, count, assigns) = (in_outer_lanes(nest, repeat)?, trips(repeat)?, nest.assigns(repeat));
    let (affine, lanes) = (Affine::along(&vector), vector.kind.width() as u8);
    let goes_down = sweeps(repeat, Slope::strides);
    let (applies, mut done) =
        (if assigns { nest.guard(repeat, vec![Guard::Apart], [count; 2]) } else { TRUE }, ZERO);
    // Half a vector serves narrow grids. A few trips do better in vectors along their own windows.
    let half = (lanes >= 8 && !calls_in_lanes(&vector, &affine)).then_some((lanes / 2, 1));
    for (own, vectors) in
        [(lanes, VECTORS), (lanes, 1)].into_iter().chain(half).take(if goes_down { 3 } else { 1 })
    {
        let kind = LoopKind::Vector { lanes: own, vectors };
        let (left, width) = (nest.sub(count, done), Atom::int(kind.width()));
        let overlaps = vectors == 1 && may_repeat_trips(nest, &vector);
        let (groups, last) = (nest.binary(Binary::Div, left, width), nest.sub(count, width));
        let groups = if overlaps {
            let (fits, covering) = (nest.binary(Binary::Le, ZERO, last), nest.div_ceil(left, width));
            nest.select(fits, covering, ZERO)
        } else {
            groups
        };
        let groups = nest.select(applies, groups, ZERO);
        nest.each_of(repeat, (LoopKind::Scalar, groups), |nest, group| {
            let first = nest.offset(group, width, done);
            let first = if overlaps { nest.binary(Binary::Min, first, last) } else { first };
            nest.stretch_of(&vector, kind, [first, width]);
        });
        done = nest.offset(groups, width, done);
        done = if overlaps { nest.binary(Binary::Min, done, count) } else { done };
    }
    let rest = nest.sub(count, done);
    nest.stretch_of(repeat, LoopKind::Scalar, [done, rest]);
    Ok(())
}

/// Whether a long inner loop moves in that way over elements that lie side by side for the trips of `outer`.
pub(super) fn sweeps(outer: &Loop, how: fn(Slope) -> bool) -> bool {
    let across = Affine::along(outer);
    let is_sweep = |inner: &Loop| {
        let along = Affine::along(inner);
        let moves = |(_, index)| across.slope(index) == Slope::By(1) && how(along.slope(index));
        inner.limit.and_then(Atom::as_int).is_none_or(|trips| trips > MOST_TRIPS)
            && inner.body.any(&mut |stmt| stmt.op.loaded().is_some_and(moves))
    };
    outer.body.any(&mut |stmt| stmt.op.as_loop().is_some_and(is_sweep))
}
