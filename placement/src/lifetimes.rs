//! Where each column is needed for the last time. The walker and the C emitter both free, move and update
//! columns by this, so they agree on what happens in place.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Loop, Var, Vars};

/// The last uses in one block, of the columns that it defines or was given to own.
#[derive(Clone, Debug)]
pub struct Lifetimes {
    /// Owned columns that the block never reads.
    pub unread: Vec<Var>,
    /// For each statement.
    pub stmts: Vec<LastUses>,
    /// For each yield, whether it hands over the block's own reference rather than a new one.
    pub moved: Vec<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct LastUses {
    /// Columns that the statement reads and nothing after it does.
    pub operands: Vec<Var>,
    /// Columns that it defines and nothing reads.
    pub results: Vec<Var>,
}

impl Lifetimes {
    pub fn of(block: &Block, owned: &[Var], vars: &Vars) -> Lifetimes {
        let defined = block.stmts.iter().flat_map(|stmt| &stmt.results);
        let mut unseen: FxHashSet<Var> =
            owned.iter().chain(defined).copied().filter(|&var| vars.ty(var).is_column()).collect();
        let moved = last_mentions(&block.yields, |var| unseen.remove(&var));
        let mut stmts = Vec::new();
        for stmt in block.stmts.iter().rev() {
            let results = stmt.results.iter().copied().filter(|var| unseen.remove(var)).collect();
            let operands = stmt.free_vars().into_iter().filter(|var| unseen.remove(var)).collect();
            stmts.push(LastUses { operands, results });
        }
        stmts.reverse();
        Lifetimes { unread: owned.iter().copied().filter(|var| unseen.contains(var)).collect(), stmts, moved }
    }
}

/// For each of `atoms`, whether it takes over the reference of one of `dying`, which then leaves that list.
pub fn moves(atoms: &[Atom], dying: &mut Vec<Var>) -> Vec<bool> {
    last_mentions(atoms, |var| {
        dying.iter().position(|&other| other == var).map(|at| dying.remove(at)).is_some()
    })
}

/// As [`moves`] for the initial values of a loop, whose body may still read a column that dies with the loop.
pub fn initial_moves(repeat: &Loop, dying: &mut Vec<Var>) -> Vec<bool> {
    let read = repeat.body.free_vars();
    let (kept, mut free): (Vec<Var>, Vec<Var>) = dying.iter().partition(|var| read.contains(var));
    let moved = moves(&repeat.inits, &mut free);
    *dying = [kept, free].concat();
    moved
}

fn last_mentions(atoms: &[Atom], mut take: impl FnMut(Var) -> bool) -> Vec<bool> {
    let mut taken: Vec<bool> = atoms.iter().rev().map(|atom| atom.var().is_some_and(&mut take)).collect();
    taken.reverse();
    taken
}
