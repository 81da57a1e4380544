//! Writes out the trips of a loop that the source makes short, so that the loop around it can be vectorised.

use scl_lang::ir::{Loop, LoopKind, Op, Stmt};

use crate::kernel::nest::{Nest, WhyNot, about, require, trips};

pub(super) const MOST_TRIPS: i64 = 16;
const MOST_STATEMENTS: usize = 256;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?.as_int().filter(|&count| count <= MOST_TRIPS).ok_or(WhyNot::Unrelated)?;
    about(matches!(repeat.kind, LoopKind::Serial | LoopKind::Independent))?;
    about(repeat.params.iter().all(|&param| !nest.vars.ty(param).is_column()))?;
    let has_loops = repeat.body.any(&mut |inner| matches!(inner.op, Op::Loop(_) | Op::Call { .. }));
    require(
        !has_loops && count.max(0) as usize * repeat.body.size() <= MOST_STATEMENTS,
        "its trips are long",
    )?;
    let last = nest.unrolled(repeat, count);
    nest.copy_to(&stmt.results, &last);
    Ok(())
}
