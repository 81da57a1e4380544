//! Finds the trips of a loop independent, if each keeps to one element of every column that it changes.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt, Var};

use super::vectorise::vectorised;
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Slope};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    trips(repeat)?;
    about(!nest.is_whole_step(stmt))?;
    let (repeat, scalars) = &nest.in_place(stmt, repeat)?;
    about(scalars.is_empty())?;
    let affine = Affine::along(repeat);
    let changed = changed_elements(nest, repeat, &affine)?;
    let is_other =
        |(column, index)| changed.get(&column).is_some_and(|&at| affine.distance(at, index) != Some(0));
    about(!repeat.body.any(&mut |own| own.op.loaded().is_some_and(is_other)))?;
    let independent = Loop { kind: LoopKind::Independent, ..repeat.clone() };
    // Most loops of a sequential step only stand by for when their trips cannot be shared, and are not worth peeling.
    about(
        stmt.results.is_empty()
            || nest.context.kernel.target.vector_bytes > 0 && vectorised(nest, &independent).is_ok(),
    )?;
    nest.push(Vec::new(), Op::Loop(Box::new(independent)));
    Ok(())
}

/// By column, the index of the element that a trip changes, if that is one, next to that of the trip before, and all that it does.
pub(super) fn changed_elements(
    nest: &Nest,
    repeat: &Loop,
    affine: &Affine,
) -> Result<FxHashMap<Var, Atom>, WhyNot> {
    let mut changed = FxHashMap::default();
    repeat.body.walk(&mut |own| changed.extend(own.op.stored().map(|(column, index, _)| (column, index))));
    let is_plain = |own: &Stmt| match own.op {
        Op::Load { .. } => true,
        Op::Poke { column, index, .. } => {
            affine.distance(changed[&column], index) == Some(0)
                && matches!(affine.slope(index), Slope::By(-1 | 1))
        }
        Op::Put { .. } => own.results.is_empty(),
        Op::Loop(_) if own.any(&mut |inner| inner.op.stored().is_some()) => false,
        Op::If { .. } | Op::Loop(_) | Op::Pass(_) => {
            own.results.iter().all(|&result| !nest.vars.ty(result).is_column())
        }
        ref op => op.is_arithmetic() || op.is_check(),
    };
    about(!changed.is_empty() && !repeat.body.any(&mut |own| !is_plain(own))).map(|()| changed)
}
