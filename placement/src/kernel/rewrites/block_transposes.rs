//! Where a nest goes along the rows of one grid and down the columns of another, it takes both in narrow blocks. Each line of memory is
//! then used up while it is in the nearest cache, even if the length of a row maps all of a column to one set.

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt};

use crate::coder::{Names, TRUE};
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Guard};

/// The `f64` in a line.
const SIDE: i64 = 8;
/// The rows and the columns of a block. It reads long enough stretches of the other grid for those to be fetched ahead.
const BLOCK: [Atom; 2] = [Atom::int(16 * SIDE), Atom::int(SIDE)];
/// A longer trip hides the wait for its lines.
const MOST_STATEMENTS: usize = 40;

pub fn apply(nest: &mut Nest, stmt: &Stmt, outer: &Loop) -> Result<(), WhyNot> {
    let [Stmt { op: Op::Loop(inner), .. }] = &outer.body.stmts[..] else { return Err(WhyNot::Unrelated) };
    let (extents, kernel) = ([trips(outer)?, trips(inner)?], &nest.context.kernel);
    let assigns = nest.assigns(outer) && nest.is_over_points(inner) && kernel.variants.is_empty();
    about(kernel.target.lanes == 1 && (assigns || outer.kind == LoopKind::Independent))?;
    about(inner.kind == LoopKind::Independent && extents[1] != outer.counter.into())?;
    about(extents.iter().all(|extent| extent.as_int().is_none_or(|count| count > 4 * SIDE)))?;
    let is_plain = |op: &Op| {
        op.is_arithmetic()
            || op.is_check()
            || matches!(op, Op::Load { .. } | Op::Poke { .. } | Op::Put { .. })
    };
    about(inner.body.size() <= MOST_STATEMENTS && inner.body.stmts.iter().all(|own| is_plain(&own.op)))?;
    let [down, along] = [outer, inner].map(Affine::along);
    let crosses = |at: Atom| down.slope(at).is_unit() && along.slope(at).strides();
    let index = |own: &Stmt| own.op.loaded().map(|(_, at)| at).or(own.op.stored().map(|(_, at, _)| at));
    about(inner.body.stmts.iter().filter_map(index).any(crosses))?;
    nest.unordered_sinks(outer)?;

    let applies = if assigns { nest.guard(outer, vec![Guard::Apart], extents) } else { TRUE };
    let stretch = |nest: &mut Nest, axis: usize, block: Atom| nest.stretch(block, BLOCK[axis], extents[axis]);
    let blocks = |nest: &mut Nest| {
        let [rows, columns] = [0, 1].map(|axis| nest.div_ceil(extents[axis], BLOCK[axis]));
        nest.each_of(outer, (LoopKind::Scalar, rows), |nest, row| {
            let [top, height] = stretch(nest, 0, row.into());
            nest.each_of(inner, (LoopKind::Scalar, columns), |nest, column| {
                let [left, width] = stretch(nest, 1, column.into());
                nest.each_of(outer, (LoopKind::Scalar, height), |nest, i| {
                    nest.each_of(inner, (LoopKind::Scalar, width), |nest, j| {
                        let point = [(outer.counter, nest.add(top, i)), (inner.counter, nest.add(left, j))];
                        nest.inline(&inner.body, Names::of(point));
                    })
                })
            })
        })
    };
    nest.instead_of(applies, blocks, stmt);
    Ok(())
}
