//! Sorts a few elements at each point of a pass by a sorting network, which needs no memory and takes no branch.

use scl_lang::ir::{Atom, Op, Program, Stmt};
use scl_lang::scalar::{Binary, Unary};

use super::in_each_body;
use crate::coder::Coder;

/// Only neighbours are exchanged, which keeps the sort stable, and so the network grows with the square.
const LONGEST: i64 = 16;

/// Gives whether it found any.
pub fn write_out(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| {
        let mut found = false;
        coder.rewrite(body, &mut |coder, mut stmt| {
            if let Op::Pass(pass) = &mut stmt.op {
                coder.rewrite(&mut pass.body, &mut |coder, mut own| {
                    if let Some(sorted) = network(coder, &own) {
                        (own.op, found) = (Op::Literal(sorted), true);
                    }
                    coder.stmts.push(own);
                });
            }
            coder.stmts.push(stmt);
        });
        found
    })
}

/// Writes what gives the elements of the result of `stmt`, if that is a short sort by one key.
fn network(coder: &mut Coder, stmt: &Stmt) -> Option<Vec<Atom>> {
    let Op::Sort { length, ref keys, direct } = stmt.op else { return None };
    let length = length.as_int().filter(|length| (1..=LONGEST).contains(length) && keys.len() == 1)?;
    coder.site = stmt.site;
    let mut items: Vec<[Atom; 2]> =
        (0..length).map(Atom::int).map(|at| [coder.load(keys[0], at), at]).collect();
    for round in 0..items.len() {
        for pair in items[round % 2..].chunks_exact_mut(2) {
            let (first, second) = (pair[0], pair[1]);
            // NaN comes last.
            let ascends = coder.binary(Binary::Le, first[0], second[0]);
            let (descends, is_number) = (
                coder.compute(Op::Unary(Unary::Not, ascends)),
                coder.binary(Binary::Eq, second[0], second[0]),
            );
            let swaps = coder.binary(Binary::And, descends, is_number);
            pair[0] = [0, 1].map(|k| coder.select(swaps, second[k], first[k]));
            pair[1] = [0, 1].map(|k| coder.select(swaps, first[k], second[k]));
        }
    }
    Some(items.into_iter().map(|item| item[usize::from(!direct)]).collect())
}
