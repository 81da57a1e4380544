//! Moves what is the same on every trip in front of its loop. A C compiler dares not move a load past a store.

use scl_lang::ir::{Block, Loop, Op, Stmt};
use scl_lang::scalar::Binary;

use crate::coder::{TRUE, ZERO, atoms};
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Slope};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let (count, mut affine, mut is_guarded) = (trips(repeat)?, Affine::entering(repeat), false);
    let is_read = |own: &Stmt| own.op.is_check() || own.op.loaded().is_some();
    let (moved, stmts): (Vec<Stmt>, Vec<Stmt>) = repeat.body.stmts.iter().cloned().partition(|own| {
        let moves = (own.op.is_arithmetic() || is_read(own) && !is_guarded) && affine.reads_fixed(own);
        if !moves {
            own.results.iter().for_each(|&result| affine.assume(result, Slope::Anyhow));
            // A check that stays may be what makes a later load safe.
            is_guarded |=
                !(own.op.is_arithmetic() || own.op.loaded().is_some() || matches!(own.op, Op::Put { .. }));
        }
        moves
    });
    about(!moved.is_empty())?;
    let rest = Loop { body: Block { stmts, yields: repeat.body.yields.clone() }, ..repeat.clone() };
    let runs = if moved.iter().any(is_read) { nest.binary(Binary::Lt, ZERO, count) } else { TRUE };
    if runs == TRUE {
        nest.stmts.extend(moved);
        nest.keep(stmt, rest);
        return Ok(());
    }
    let results = nest.twins(&stmt.results);
    let mut stmts = moved;
    stmts.push(Stmt { results: results.clone(), op: Op::Loop(Box::new(rest)), site: stmt.site });
    let (then, otherwise) =
        (Block { stmts, yields: atoms(&results) }, Block { stmts: Vec::new(), yields: repeat.inits.clone() });
    nest.push(stmt.results.clone(), Op::If { condition: runs, then, otherwise });
    Ok(())
}
