//! Deals the points of a pass out to the work-items of a GPU in turn, so that their accesses coalesce.

use scl_lang::ir::{Loop, LoopKind, Stmt};

use crate::kernel::nest::{Nest, WhyNot, about};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let lanes = nest.context.kernel.target.lanes;
    about(lanes > 1 && nest.is_over_points(repeat))?;
    nest.unordered_sinks(repeat)?;
    nest.context.kernel.stride = lanes.into();
    nest.keep(stmt, Loop { kind: LoopKind::Items(lanes), ..repeat.clone() });
    Ok(())
}
