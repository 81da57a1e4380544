//! Finds the trips of a loop independent, if each keeps to one element of every column that it changes, or if a launch has tested that.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt, Var};

use super::vectorise::{fills_vectors, vectorised};
use crate::coder::ZERO;
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Guard, Slope};

/// A variant of a longer loop takes too long to compile.
const MOST_STATEMENTS: usize = 256;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(!nest.is_whole_step(stmt))?;
    let (repeat, scalars) = &nest.in_place(stmt, repeat)?;
    about(scalars.is_empty())?;
    let (affine, independent) =
        (Affine::along(repeat), Loop { kind: LoopKind::Independent, ..repeat.clone() });
    if own_elements(nest, repeat, &affine, Slope::is_unit).is_err() {
        about(
            nest.assigns(repeat)
                && nest.context.kernel.variants.is_empty()
                && repeat.body.size() <= MOST_STATEMENTS,
        )?;
        about(
            !repeat.body.any(&mut |own| own.op.as_loop().is_some()) && affine.forwarded(repeat).is_empty(),
        )?;
        fills_vectors(nest, &independent).map_err(|_| WhyNot::Unrelated)?;
        let are_apart = nest.guard(repeat, vec![Guard::Apart], [count; 2]);
        nest.instead_of(are_apart, |nest| nest.stretch_of(repeat, independent.kind, [ZERO, count]), stmt);
        return Ok(());
    }
    // Most loops of a sequential step only stand by for when their trips cannot be shared, and are not worth peeling.
    let checks_ends = |own: &Stmt| matches!(own.op, Op::Bounds { index, .. } if !matches!(affine.slope(index), Slope::FIXED | Slope::Anyhow));
    about(
        stmt.results.is_empty()
            || !repeat.body.any(&mut |own| checks_ends(own)) && vectorised(nest, &independent).is_ok(),
    )?;
    nest.push(Vec::new(), Op::Loop(Box::new(independent)));
    Ok(())
}

/// The same as [`changed_elements`], if a trip reads no others of those columns.
pub(super) fn own_elements(
    nest: &Nest,
    repeat: &Loop,
    affine: &Affine,
    moves: fn(Slope) -> bool,
) -> Result<FxHashMap<Var, Atom>, WhyNot> {
    let changed = changed_elements(nest, repeat, affine, moves)?;
    let is_other =
        |(column, index)| changed.get(&column).is_some_and(|&at| affine.distance(at, index) != Some(0));
    about(!repeat.body.any(&mut |own| own.op.loaded().is_some_and(is_other))).map(|()| changed)
}

/// By column, the index of the element that a trip changes, if that is one, which `moves` so, and all that it does.
pub(super) fn changed_elements(
    nest: &Nest,
    repeat: &Loop,
    affine: &Affine,
    moves: fn(Slope) -> bool,
) -> Result<FxHashMap<Var, Atom>, WhyNot> {
    let mut changed = FxHashMap::default();
    repeat.body.walk(&mut |own| changed.extend(own.op.stored().map(|(column, index, _)| (column, index))));
    let is_plain = |own: &Stmt| match own.op {
        Op::Load { .. } => true,
        Op::Poke { column, index, .. } => {
            affine.distance(changed[&column], index) == Some(0) && moves(affine.slope(index))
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
