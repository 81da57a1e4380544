//! Runs a short reduction along memory in whole vectors, and moves it outside the other loops of that reduction, so that
//! its lanes are joined only once. Written out, it would be one chain of operations.

use scl_lang::ir::{Block, Loop, LoopKind, Op, Stmt};

use super::unroll::MOST_TRIPS;
use super::vectorise::in_lanes;
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Slope, is_per_lane};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    about(repeat.kind == LoopKind::Independent && nest.context.kernel.target.vector_bytes > 0)?;
    about(!nest.is_over_points(repeat))?;
    let short =
        |own: &Loop| trips(own)?.as_int().filter(|&count| count <= MOST_TRIPS).ok_or(WhyNot::Unrelated);
    if let [Stmt { op: Op::Loop(inner), results, site }] = &repeat.body.stmts[..] {
        about(inner.kind.width() > 1 && results.is_empty())?;
        short(inner)?;
        let moved = Loop { body: inner.body.clone(), kind: LoopKind::Serial, ..repeat.clone() };
        let stmts = vec![Stmt { op: Op::Loop(Box::new(moved)), results: Vec::new(), site: *site }];
        nest.keep(
            stmt,
            Loop { body: Block { stmts, yields: inner.body.yields.clone() }, ..(**inner).clone() },
        );
        return Ok(());
    }
    let (count, affine) = (short(repeat)?, Affine::along(repeat));
    let is_plain = |op: &Op| op.is_arithmetic() || matches!(op, Op::Load { .. } | Op::Put { .. });
    let is_apart = |own: &Stmt| {
        !own.results.iter().all(|&result| affine.is_fixed(result))
            && is_per_lane(&own.op, nest.vars, |atom| affine.slope(atom))
    };
    let streams = repeat
        .body
        .any(&mut |own| own.op.loaded().is_some_and(|(_, index)| affine.slope(index) == Slope::By(1)));
    about(streams && repeat.body.stmts.iter().all(|own| is_plain(&own.op) && !is_apart(own)))?;
    about(nest.unordered_sinks(repeat).is_ok_and(|sinks| !sinks.is_empty()))?;
    let vector = in_lanes(nest, repeat.clone()).map_err(|_| WhyNot::Unrelated)?;
    about(count >= 8 && count % vector.kind.width() == 0)?;
    nest.keep(stmt, vector);
    Ok(())
}
