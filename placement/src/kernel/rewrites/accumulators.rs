//! Gives a vector loop that sums floats several vectors of totals, since each addition waits for the one before.

use scl_lang::ir::{Atom, Loop, LoopKind, Stmt};

use crate::kernel::nest::{Nest, WhyNot, about, require};
use crate::kernel::{Affine, Slope};

/// The lanes of all vectors of one total: enough to hide the latency of an addition.
const MOST_LANES: usize = 16;
/// The registers that all totals may take.
const REGISTERS: usize = 8;
/// So many vector operations hide that latency by themselves.
const LONG_TRIP: usize = 32;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let LoopKind::Vector { lanes, vectors: 1 } = repeat.kind else { return Err(WhyNot::Unrelated) };
    let totals = nest.float_totals(&nest.unordered_sinks(repeat)?);
    about(totals > 0)?;
    let (affine, mut length) = (Affine::along(repeat), 1);
    repeat.body.walk(&mut |own| {
        length += own.results.iter().filter(|&&var| affine.slope(var) == Slope::Anyhow).count()
    });
    let most = (MOST_LANES / usize::from(lanes)).min(REGISTERS / totals).min(LONG_TRIP / length);
    // Such a loop is entered only for two groups of trips.
    let fitting = repeat
        .trips()
        .and_then(Atom::as_int)
        .map_or(usize::MAX, |count| count as usize / usize::from(2 * lanes));
    about(fitting > 1)?;
    let most = most.min(fitting);
    require(most > 1, "a trip has enough to do while it waits")?;
    nest.keep(stmt, Loop { kind: LoopKind::Vector { lanes, vectors: 1 << most.ilog2() }, ..repeat.clone() });
    Ok(())
}
