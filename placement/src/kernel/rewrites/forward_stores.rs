//! Keeps the float that a trip has stored in a register for the next, which reads it. Through memory that takes as long
//! as the arithmetic of a Gauss-Seidel sweep, and a C compiler spares it only in the simplest loops.
//!
//! The load compares its index with that of the last store, so it is right whichever element that was.

use scl_lang::ir::{Atom, Block, Loop, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar};

use crate::coder::TRUE;
use crate::kernel::Affine;
use crate::kernel::nest::{Nest, WhyNot, about, atoms, require};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    about(repeat.body.any(&mut |inner| inner.op.stored().is_some()))?;
    let forwarded = Affine::along(repeat).forwarded(repeat);
    let &(load, _) =
        forwarded.iter().find(|&&(load, _)| nest.type_of(load).is_float()).ok_or(WhyNot::Unrelated)?;
    let mut changes = Vec::new();
    repeat.body.walk(&mut |inner| {
        let op = &inner.op;
        let is_harmless = op.is_arithmetic()
            || op.is_check()
            || matches!(op, Op::Load { .. } | Op::If { .. } | Op::Put { .. });
        changes.extend((!is_harmless && !matches!(op, Op::Pass(_))).then_some(op));
    });
    let has_scopes = repeat.body.any(&mut |inner| matches!(&inner.op, Op::Pass(scope) if scope.body.any(&mut |own| own.op.stored().is_some())));
    let [change] = changes[..] else { return Err(WhyNot::Because("its trips change memory more than once")) };
    let stays = match *change {
        Op::Store { column, .. } => {
            let position = repeat.params.iter().position(|&param| param == column);
            position.is_some_and(|k| is_version(&repeat.body, repeat.body.yields[k + 1], column))
        }
        _ => true,
    };
    require(stays && !has_scopes, "the next trip may read another array")?;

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
        if let Some((_, index, value)) = own.op.stored() {
            *last = vec![index, value];
        }
        nest.stmts.push(own);
    };
    let body = nest.nest(|nest| {
        let mut last = atoms(&params);
        nest.thread(repeat.body.stmts.clone(), &mut last, &mut visit);
        [repeat.body.yields.clone(), last].concat()
    });
    let results = [stmt.results.clone(), nest.twins(&inits)].concat();
    let (params, inits) = ([repeat.params.clone(), params].concat(), [repeat.inits.clone(), inits].concat());
    nest.push(results, Op::Loop(Box::new(Loop { params, inits, body, ..repeat.clone() })));
    Ok(())
}

/// Whether `atom`, which `block` sees, is `column` as it was or as the one store has left it.
fn is_version(block: &Block, atom: Atom, column: Var) -> bool {
    let defines = |stmt: &Stmt| {
        let position = stmt.results.iter().position(|&result| atom == result.into());
        position.is_some_and(|k| match &stmt.op {
            Op::If { then, otherwise, .. } => {
                [then, otherwise].iter().all(|arm| is_version(block, arm.yields[k], column))
            }
            op => matches!(op, Op::Store { .. }),
        })
    };
    atom == column.into() || block.any(&mut |stmt| defines(stmt))
}
