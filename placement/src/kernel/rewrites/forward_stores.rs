//! Keeps the float that a trip has stored in a register for the next, which reads it. Through memory that takes as long
//! as the arithmetic of a Gauss-Seidel sweep, and a C compiler spares it only in the simplest loops.
//!
//! The load compares its index with that of the last store, so it is right whichever element that was.

use scl_lang::ir::{Atom, Block, Loop, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar};

use crate::coder::{TRUE, atoms};
use crate::kernel::Affine;
use crate::kernel::nest::{Nest, WhyNot, about, require};

/// More would take too many registers.
const MOST_COLUMNS: usize = 4;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    about(repeat.kind.width() == 1 && repeat.body.any(&mut |inner| inner.op.stored().is_some()))?;
    let mut forwarded = Affine::along(repeat).forwarded(repeat);
    forwarded.retain(|&(load, _)| nest.type_of(load).is_float());
    about(!forwarded.is_empty())?;
    let (mut stores, mut loads, mut is_plain) = (Vec::new(), Vec::new(), true);
    repeat.body.walk(&mut |inner| match &inner.op {
        op @ (Op::Store { column, .. } | Op::Poke { column, .. }) => stores.push((*column, op)),
        &Op::Load { column, .. } if forwarded.iter().any(|&(load, _)| inner.results == [load]) => {
            loads.push((inner.results[0], column))
        }
        Op::Pass(scope) => is_plain &= !scope.body.any(&mut |own| own.op.stored().is_some()),
        op => {
            is_plain &= op.is_arithmetic()
                || op.is_check()
                || matches!(op, Op::Load { .. } | Op::If { .. } | Op::Put { .. })
        }
    });
    let is_stored_once =
        |column: Var| match stores.iter().filter(|store| store.0 == column).collect::<Vec<_>>()[..] {
            [(_, Op::Poke { .. })] => true,
            [_] => {
                let position = repeat.params.iter().position(|&param| param == column);
                position.is_some_and(|k| is_version(&repeat.body, repeat.body.yields[k + 1], column))
            }
            _ => false,
        };
    loads.retain(|&(_, column)| is_plain && is_stored_once(column));
    loads.sort_by_key(|&(_, column)| column);
    loads.dedup_by_key(|&mut (_, column)| column);
    require(!loads.is_empty(), "its trips do more to that array than one store")?;
    let (mut repeat, mut results) = (repeat.clone(), stmt.results.clone());
    for load in loads.into_iter().take(MOST_COLUMNS) {
        results.extend(forward(nest, &mut repeat, load));
    }
    nest.push(results, Op::Loop(Box::new(repeat)));
    Ok(())
}

/// Has the loop carry the index and the value of its store to `changed`, and gives its further results.
fn forward(nest: &mut Nest, repeat: &mut Loop, (load, changed): (Var, Var)) -> Vec<Var> {
    let inits = vec![Atom::int(-1), Atom::Const(Scalar::zero(nest.type_of(load)))];
    let params = nest.twins(&inits);
    let mut visit = |nest: &mut Nest, own: Stmt, last: &mut Vec<Atom>| {
        if let Some((column, index)) = own.op.loaded().filter(|_| own.results == [load]) {
            let is_kept = nest.binary(Binary::Eq, index, params[0]);
            let is_kept = nest.usually(is_kept, TRUE);
            // A `Poke` earlier in this trip has changed the very column that the load reads.
            let is_kept = if *last == atoms(&params) { is_kept } else { Atom::bool(false) };
            return nest.branch(is_kept, &[load], |nest, kept| {
                vec![if kept { params[1].into() } else { nest.load(column, index) }]
            });
        }
        if let Some((_, index, value)) = own.op.stored().filter(|store| store.0 == changed) {
            *last = vec![index, value];
        }
        nest.stmts.push(own);
    };
    repeat.body = nest.nest(|nest| {
        let mut last = atoms(&params);
        nest.thread(repeat.body.stmts.clone(), &mut last, &mut visit);
        [repeat.body.yields.clone(), last].concat()
    });
    repeat.params.extend(params);
    repeat.inits.extend(&inits);
    nest.twins(&inits)
}

/// Whether `atom`, which `block` sees, is `column` as it was or as the one store has left it.
fn is_version(block: &Block, atom: Atom, column: Var) -> bool {
    let defines = |stmt: &Stmt| {
        let position = stmt.results.iter().position(|&result| atom == result.into());
        position.is_some_and(|k| match &stmt.op {
            Op::If { then, otherwise, .. } => {
                [then, otherwise].iter().all(|arm| is_version(block, arm.yields[k], column))
            }
            op => matches!(*op, Op::Store { column: own, .. } if own == column),
        })
    };
    atom == column.into() || block.any(&mut |stmt| defines(stmt))
}
