//! Finds the columns that a loop updates without ever sharing them: if one is unique before the first trip, so is
//! every later version of it.

use scl_lang::ir::{Atom, Block, Intrinsic, Loop, Op, Stmt, Var};

/// The versions that the loop's parameter at `position` goes through, if it is stored into and never shared.
pub(super) fn updated_in_place(repeat: &Loop, position: usize) -> Option<Vec<Var>> {
    let mut chain = Chain { versions: Vec::new(), stores: false };
    chain.through_loop(repeat, position)?;
    chain.stores.then_some(chain.versions)
}

struct Chain {
    versions: Vec<Var>,
    stores: bool,
}

impl Chain {
    fn through_loop(&mut self, repeat: &Loop, position: usize) -> Option<()> {
        (self.through_block(&repeat.body, repeat.params[position])? == 1 + position).then_some(())
    }

    /// Follows a column that `block` owns to the one yield that hands it on.
    fn through_block(&mut self, block: &Block, mut column: Var) -> Option<usize> {
        self.versions.push(column);
        for (at, stmt) in block.stmts.iter().enumerate() {
            if stmt.any(&mut |inner| may_share(inner, column)) {
                let is_read = |later: &Stmt| later.any(&mut |inner| names(inner, column));
                if block.yields.contains(&column.into()) || block.stmts[at + 1..].iter().any(is_read) {
                    return None;
                }
                column = stmt.results[self.through_last_use(stmt, column)?];
                self.versions.push(column);
            }
        }
        sole_position(&block.yields, column)
    }

    /// Which result of `stmt` takes over the memory of `column`.
    fn through_last_use(&mut self, stmt: &Stmt, column: Var) -> Option<usize> {
        match &stmt.op {
            Op::Store { .. } | Op::Intrinsic(Intrinsic::Unique, _) => {
                self.stores = true;
                Some(0)
            }
            Op::Paste(paste) if paste.source != column => Some(0),
            Op::If { then, otherwise, .. } => {
                let position = self.through_block(then, column)?;
                (self.through_block(otherwise, column)? == position).then_some(position)
            }
            Op::Loop(inner)
                if !inner.body.yields.contains(&column.into())
                    && !inner.body.any(&mut |own| names(own, column)) =>
            {
                let position = sole_position(&inner.inits, column)?;
                self.through_loop(inner, position).map(|()| position)
            }
            _ => None,
        }
    }
}

/// Whether `stmt` itself does more with `column` than read its elements.
fn may_share(stmt: &Stmt, column: Var) -> bool {
    match &stmt.op {
        op if op.loaded().is_some() || matches!(op, Op::Poke { .. }) => false,
        Op::Paste(paste) => paste.column == column,
        _ => names(stmt, column),
    }
}

/// Whether `stmt` itself reads `column`, or one of its blocks yields it.
fn names(stmt: &Stmt, column: Var) -> bool {
    let yielded = |block: &&Block| block.yields.contains(&column.into());
    stmt.op.operands().contains(&column.into()) || stmt.op.blocks().iter().any(yielded)
}

fn sole_position(atoms: &[Atom], column: Var) -> Option<usize> {
    let position = atoms.iter().position(|&atom| atom == column.into())?;
    (!atoms[position + 1..].contains(&column.into())).then_some(position)
}
