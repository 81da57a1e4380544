//! Swaps two loops of a perfect nest, if more of its accesses go along memory in the outer one.

use scl_lang::ir::{Loop, LoopKind, Stmt};

use crate::coder::Names;
use crate::kernel::nest::{Nest, WhyNot, about, perfectly_nested, trips};
use crate::kernel::{Affine, Slope};

pub fn apply(nest: &mut Nest, _: &Stmt, outer: &Loop) -> Result<(), WhyNot> {
    let inner = perfectly_nested(outer, LoopKind::Independent)?;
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
    about(outer_jumps < inner_jumps)?;
    nest.unordered_sinks(outer)?;
    let (rows, columns) = (trips(inner)?, trips(outer)?);
    nest.each_of(outer, (LoopKind::Independent, rows), |nest, row| {
        nest.each_of(inner, (LoopKind::Independent, columns), |nest, column| {
            nest.inline(
                &inner.body,
                Names::of([(inner.counter, row.into()), (outer.counter, column.into())]),
            );
        });
    });
    Ok(())
}
