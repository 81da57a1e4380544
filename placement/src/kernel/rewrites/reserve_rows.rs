//! Where each trip of an inner loop appends one costly value, makes room for them all beforehand. A trip then knows its place from its
//! counter, and so may run in the lanes of a vector.

use scl_lang::ir::{Intrinsic, Loop, LoopKind, Op, Stmt};
use scl_lang::scalar::Binary;

use super::vectorise::vector_function;
use crate::coder::ONE;
use crate::kernel::nest::{Nest, WhyNot, about, trips};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let (count, stmts) = (trips(repeat)?, &repeat.body.stmts);
    about(repeat.kind == LoopKind::Independent && !nest.is_over_points(repeat))?;
    about(repeat.body.any(&mut |own| own.op.as_loop().is_some() || vector_function(&own.op).is_some()))?;
    let at = stmts
        .iter()
        .position(|own| matches!(own.op, Op::Intrinsic(Intrinsic::Reserve, _)))
        .ok_or(WhyNot::Unrelated)?;
    let [.., Stmt { op: Op::Put { sink, values }, .. }, place] = &stmts[..at] else {
        return Err(WhyNot::Unrelated);
    };
    let appends = |own: &&Stmt| own.any(&mut |own| own.op.put_to(*sink).is_some());
    about(*values == [ONE] && stmts.iter().filter(appends).count() == 1)?;

    let end = nest.twin(place.results[0]);
    nest.push(vec![end], Op::Put { sink: *sink, values: vec![count] });
    let (first, last, mut reserve) = (nest.sub(end, count), nest.sub(end, ONE), stmts[at].clone());
    reserve.rename(&|atom| if atom == place.results[0].into() { last } else { atom });
    nest.stmts.push(reserve);
    let mut own = repeat.clone();
    own.body.stmts.splice(
        at - 2..=at,
        [Stmt { op: Op::Binary(Binary::Add, first, repeat.counter.into()), ..place.clone() }],
    );
    nest.keep(stmt, own);
    Ok(())
}
