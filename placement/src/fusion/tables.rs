//! Where a trip looks a float up in a table for its passes, as in `u = u + source[t] * v`, has those look it up. The trip is
//! then only passes and arithmetic, so it can leave the walker, or run in tiles.

use scl_lang::ir::{Atom, Block, Loop, Op, Program, Stmt, Var};
use scl_lang::scalar::Binary;

use super::in_each_body;
use crate::coder::{Coder, Names};

/// Of those that follow from one element. A device works them out at each point.
const MOST_STATEMENTS: usize = 8;
/// Of a trip's statements. This keeps the search linear.
const MOST_LOOKED_AT: usize = 200;

/// Gives whether it found any.
pub fn look_up_in_passes(program: &mut Program) -> bool {
    in_each_body(program, in_block)
}

fn in_block(coder: &mut Coder, block: &mut Block) -> bool {
    let mut found = false;
    for stmt in block.stmts.iter_mut().filter(|stmt| !matches!(stmt.op, Op::Pass(_))) {
        stmt.op.blocks_mut().into_iter().for_each(|inner| found |= in_block(coder, inner));
        let Op::Loop(repeat) = &mut stmt.op else { continue };
        let has_passes = repeat.body.stmts.iter().any(|own| matches!(own.op, Op::Pass(_)));
        for at in (0..repeat.body.stmts.len()).take(if has_passes { MOST_LOOKED_AT } else { 0 }).rev() {
            let Some(moved) = lookup(coder, repeat, at) else { continue };
            for user in &mut repeat.body.stmts {
                if let Op::Pass(pass) = &mut user.op
                    && pass.body.free_vars().iter().any(|&var| defines(&moved, var.into()))
                {
                    let mut names = Names::default();
                    let copy = coder.actions(|coder| coder.splice(&moved, &mut names));
                    pass.body.substitute(&|atom| names.get(atom));
                    pass.body.stmts.splice(..0, copy.stmts);
                    found = true;
                }
            }
            repeat.body.stmts.retain(|own| !own.results.iter().any(|&result| defines(&moved, result.into())));
        }
    }
    found
}

/// If the statement `at` that place reads a table, and only the points of passes need it, it and the arithmetic that follows from it.
fn lookup(coder: &Coder, repeat: &Loop, at: usize) -> Option<Vec<Stmt>> {
    let (before, [load, after @ ..]) = repeat.body.stmts.split_at(at) else { return None };
    let Op::Load { column, .. } = load.op else { return None };
    let is_table = coder.type_of(column).is_float()
        && !repeat.params.contains(&column)
        && !defines(before, column.into());
    let mut moved = is_table.then(|| vec![load.clone()])?;
    for stmt in after {
        let uses = |vars: Vec<Var>| vars.into_iter().any(|var| defines(&moved, var.into()));
        match &stmt.op {
            Op::Pass(pass) => {
                let mut operators = pass.sinks.iter().filter_map(|sink| sink.kind.operator());
                let is_outside = stmt.op.operands().into_iter().any(|atom| defines(&moved, atom));
                (!is_outside && !operators.any(|own| uses(own.body.free_vars()))).then_some(())?;
            }
            _ if !uses(stmt.free_vars()) => {}
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div, ..) => moved.push(stmt.clone()),
            _ => return None,
        }
    }
    let is_yielded = repeat.body.yields.iter().any(|&atom| defines(&moved, atom));
    (!is_yielded && moved.len() <= MOST_STATEMENTS).then_some(moved)
}

fn defines(stmts: &[Stmt], atom: Atom) -> bool {
    atom.var().is_some_and(|var| stmts.iter().any(|stmt| stmt.results.contains(&var)))
}
