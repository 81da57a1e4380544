//! Finds the trips of an innermost loop independent, if each keeps to one element of every column that it changes.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Loop, LoopKind, Op, Stmt};

use super::vectorise::vectorised;
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Slope};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    trips(repeat)?;
    about(!nest.is_whole_step(stmt))?;
    let (repeat, scalars) = &nest.inner_loop_in_place(stmt, repeat)?;
    about(scalars.is_empty())?;
    let (affine, mut changed) = (Affine::along(repeat), FxHashMap::default());
    repeat.body.walk(&mut |own| changed.extend(own.op.stored().map(|(column, index, _)| (column, index))));
    let is_own = |column, index| changed.get(&column).is_none_or(|&at| affine.distance(at, index) == Some(0));
    let keeps_apart = |own: &Stmt| match own.op {
        Op::Load { column, index } => is_own(column, index),
        Op::Poke { column, index, .. } => {
            is_own(column, index) && matches!(affine.slope(index), Slope::By(-1 | 1))
        }
        Op::Put { .. } => own.results.is_empty(),
        Op::If { .. } => own.results.iter().all(|&result| !nest.vars.ty(result).is_column()),
        ref op => op.is_arithmetic() || op.is_check(),
    };
    about(!changed.is_empty() && !repeat.body.any(&mut |own| !keeps_apart(own)))?;
    let independent = Loop { kind: LoopKind::Independent, ..repeat.clone() };
    // Most loops of a sequential step only stand by for when their trips cannot be shared, and are not worth peeling.
    about(
        stmt.results.is_empty()
            || nest.context.kernel.target.vector_bytes > 0 && vectorised(nest, &independent).is_ok(),
    )?;
    nest.push(Vec::new(), Op::Loop(Box::new(independent)));
    Ok(())
}
