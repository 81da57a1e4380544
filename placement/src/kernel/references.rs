//! Spells out the counting of references to columns. Afterwards a store, a paste, a call, a loop and a yield each take
//! over the reference that they are given, and every other reference ends in a `Release`.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Intrinsic, Op, Stmt, Var};

use super::nest::Nest;
use super::unique::updated_in_place;
use crate::lifetimes::{Lifetimes, initial_moves, moves};

/// The main function `owns_captures` unless it is that of a pass, since releasing a borrowed column does nothing.
pub(super) fn count(nest: &mut Nest, owns_captures: bool) {
    let kernel = &mut nest.context.kernel;
    let mut owned: Vec<Vec<Var>> = kernel.parts_mut().map(|part| part.params.clone()).collect();
    owned[0].extend(kernel.captures.iter().filter(|_| owns_captures));
    let mut owned = owned.into_iter();
    nest.on_all_parts(|nest, body| {
        nest.count_in(body, &owned.next().unwrap_or_default(), &mut FxHashSet::default())
    });
}

impl Nest<'_> {
    /// `unique` are the columns that are known to hold the only reference to their memory.
    fn count_in(&mut self, block: &mut Block, owned: &[Var], unique: &mut FxHashSet<Var>) {
        let (lifetimes, Block { stmts, mut yields }) =
            (Lifetimes::of(block, owned, self.vars), std::mem::take(block));
        *block = self.nest(|nest| {
            nest.release(&lifetimes.unread);
            for (mut stmt, mut last) in stmts.into_iter().zip(lifetimes.stmts) {
                nest.site = stmt.site;
                nest.count_for(&mut stmt, &mut last.operands, unique);
                nest.stmts.push(stmt);
                nest.release(&[last.operands, last.results].concat());
            }
            nest.hand_over(&mut yields, &lifetimes.moved);
            yields
        });
    }

    /// Takes from `dying` the columns whose references `stmt` takes over.
    fn count_for(&mut self, stmt: &mut Stmt, dying: &mut Vec<Var>, unique: &mut FxHashSet<Var>) {
        match &mut stmt.op {
            Op::Store { column, .. } => {
                let is_moved = moves(&[(*column).into()], dying)[0];
                if !(is_moved && unique.contains(column)) {
                    let own = if is_moved { *column } else { self.derived(Intrinsic::Share, *column) };
                    *column = self.derived(Intrinsic::Unique, own);
                }
            }
            // A column that is its own source must outlive the paste.
            Op::Paste(paste) => {
                if paste.source == paste.column || !moves(&[paste.column.into()], dying)[0] {
                    paste.column = self.derived(Intrinsic::Share, paste.column);
                }
            }
            Op::Call { args, .. } | Op::Intrinsic(Intrinsic::Unique, args) => {
                let moved = moves(args, dying);
                self.hand_over(args, &moved);
            }
            Op::If { then, otherwise, .. } => {
                let owned = std::mem::take(dying);
                [then, otherwise].into_iter().for_each(|arm| self.count_in(arm, &owned, unique));
            }
            // A column that the loop updates in place is made unique once, so that no store need ask.
            Op::Loop(repeat) => {
                let moved = initial_moves(repeat, dying);
                self.hand_over(&mut repeat.inits, &moved);
                for (position, &param) in repeat.params.iter().enumerate() {
                    let is_open = self.vars.ty(param).is_column() && !unique.contains(&param);
                    let versions = is_open.then(|| updated_in_place(repeat, position)).flatten();
                    if let Some((versions, init)) = versions.zip(repeat.inits[position].var()) {
                        unique.extend(versions);
                        repeat.inits[position] = self.derived(Intrinsic::Unique, init).into();
                    }
                }
                self.count_in(&mut repeat.body, &repeat.params, unique);
            }
            op => op.blocks_mut().into_iter().for_each(|inner| self.count_in(inner, &[], unique)),
        }
    }

    fn hand_over(&mut self, atoms: &mut [Atom], moved: &[bool]) {
        for (atom, _) in atoms.iter_mut().zip(moved).filter(|(_, moved)| !**moved) {
            if let Some(column) = atom.var().filter(|&var| self.vars.ty(var).is_column()) {
                *atom = self.derived(Intrinsic::Share, column).into();
            }
        }
    }

    fn derived(&mut self, kind: Intrinsic, column: Var) -> Var {
        let result = self.twin(column);
        self.intrinsic(kind, [column.into()], [result]);
        result
    }

    fn release(&mut self, columns: &[Var]) {
        for &column in columns {
            if !self.context.kernel.private.contains(&column) {
                self.intrinsic(Intrinsic::Release, [column.into()], []);
            }
        }
    }
}
