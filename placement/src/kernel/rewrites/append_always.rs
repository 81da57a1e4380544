//! Turns `if keep { append }` into arithmetic, which costs less than a processor loses by failing to foresee the branch.
//! A device has no room for the values that it does not keep.

use scl_lang::ir::{Intrinsic, Loop, Op, Operator, Stmt};
use scl_lang::scalar::Binary;

use crate::coder::{ONE, ZERO};
use crate::kernel::nest::{Nest, WhyNot, about};

/// The most operations that are done for nothing.
const MOST_WASTED: usize = 8;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    about(repeat.body.any(&mut |inner| put_of_append(nest, inner).is_some()))?;
    let mut straight = repeat.clone();
    nest.rewrite(&mut straight.body, &mut |nest, own| match (put_of_append(nest, &own), own.op) {
        (Some(put), Op::If { condition, mut then, .. }) => {
            let kept = nest.select(condition, ONE, ZERO);
            // Each `Put` counts, and the statement after the first steps back to the value's place.
            for (at, own) in then.stmts.iter_mut().enumerate() {
                if at == put + 1 || matches!(own.op, Op::Put { .. }) {
                    own.op.map_operands(&|atom| if atom == ONE { kept } else { atom });
                }
            }
            nest.stmts.extend(then.stmts);
        }
        (_, op) => nest.stmts.push(Stmt { op, ..own }),
    });
    nest.keep(stmt, straight);
    Ok(())
}

/// If `stmt` is a branch that only works out values, appends them and counts them, where its `Put` stands.
fn put_of_append(nest: &Nest, stmt: &Stmt) -> Option<usize> {
    let Op::If { then, otherwise, .. } = &stmt.op else { return None };
    let put = then.stmts.iter().position(|own| !own.op.is_cheap()).filter(|&put| put <= MOST_WASTED)?;
    let [Op::Put { values, .. }, _, Op::Intrinsic(Intrinsic::Reserve, columns), stores @ ..] =
        &then.stmts[put..].iter().map(|own| &own.op).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let adds = |own: &Operator| matches!(own.body.stmts[..], [Stmt { op: Op::Binary(Binary::Add, ..), .. }]);
    let is_own = |op: &&Op| match op {
        Op::Put { sink, values } => *values == [ONE] && nest.context.operators.get(sink).is_some_and(adds),
        _ => op.stored().is_some_and(|(column, ..)| columns.contains(&column.into())),
    };
    let only_appends = *values == [ONE] && stores.iter().all(is_own);
    (only_appends && stmt.results.is_empty() && otherwise.stmts.is_empty()).then_some(put)
}
