//! Swaps two loops of a perfect nest, if more of its accesses go along memory in the outer one.

use scl_lang::ir::{Loop, LoopKind, Op, Stmt};

use crate::coder::{Names, TRUE};
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Guard, Slope};

pub fn apply(nest: &mut Nest, stmt: &Stmt, outer: &Loop) -> Result<(), WhyNot> {
    let [Stmt { op: Op::Loop(inner), .. }] = &outer.body.stmts[..] else { return Err(WhyNot::Unrelated) };
    let assigns =
        nest.assigns(outer) && nest.is_over_points(inner) && nest.context.kernel.variants.is_empty();
    about(assigns || [outer.kind, inner.kind] == [LoopKind::Independent; 2])?;
    about(trips(inner)? != outer.counter.into() && inner.params.is_empty())?;
    let [outer_jumps, inner_jumps] = [outer, inner].map(|along| {
        let (affine, mut jumps) = (Affine::along(along), 0);
        inner.body.walk(&mut |stmt| {
            let index =
                stmt.op.loaded().map(|(_, index)| index).or(stmt.op.stored().map(|(_, index, _)| index));
            jumps +=
                usize::from(index.is_some_and(|index| !matches!(affine.slope(index), Slope::By(-1..=1))));
        });
        jumps
    });
    about(outer_jumps < inner_jumps && Affine::along(outer).forwarded(outer).is_empty())?;
    nest.unordered_sinks(outer)?;
    let (rows, columns) = (trips(inner)?, trips(outer)?);
    let applies = if assigns { nest.guard(outer, vec![Guard::Apart], [columns, rows]) } else { TRUE };
    let swapped = |nest: &mut Nest| {
        nest.each_of(outer, (LoopKind::Independent, rows), |nest, row| {
            nest.each_of(inner, (LoopKind::Independent, columns), |nest, column| {
                nest.inline(
                    &inner.body,
                    Names::of([(inner.counter, row.into()), (outer.counter, column.into())]),
                );
            });
        })
    };
    nest.instead_of(applies, swapped, stmt);
    Ok(())
}
