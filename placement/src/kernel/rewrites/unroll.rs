//! Writes out the trips of a loop that the source makes short, so that the loop around it can be vectorised.

use scl_lang::ir::{Loop, LoopKind, Op, Stmt};

use super::vectorise::is_lane_by_lane;
use crate::kernel::Affine;
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};

pub const MOST_TRIPS: i64 = 16;
const MOST_STATEMENTS: usize = 256;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?.as_int().filter(|&count| count <= MOST_TRIPS).ok_or(WhyNot::Unrelated)?;
    about(matches!(repeat.kind, LoopKind::Serial | LoopKind::Independent))?;
    about(repeat.params.iter().all(|&param| !nest.vars.ty(param).is_column()))?;
    let has_loops = repeat.body.any(&mut |inner| matches!(inner.op, Op::Loop(_) | Op::Call { .. }));
    // The cell of a grid lies side by side, and fills vectors better than the loop around it would.
    let (is_cell, affine) = (nest.is_over_points(repeat), Affine::along(repeat));
    let is_slow = |own: &Stmt| own.op.loaded().is_some() && is_lane_by_lane(own, &affine, nest.vars);
    let fills = count * 8 >= nest.context.kernel.target.vector_bytes.min(32).into();
    about(!is_cell || !fills || repeat.body.any(&mut |own| is_slow(own)))?;
    let most = MOST_STATEMENTS * if is_cell { 4 } else { 1 };
    require(!has_loops && count.max(0) as usize * repeat.body.size() <= most, "its trips are long")?;
    let last = nest.unrolled(repeat, count);
    nest.copy_to(&stmt.results, &last);
    Ok(())
}
