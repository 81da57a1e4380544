//! The arithmetic around checks that costs nothing while they pass.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Op, Var};
use scl_lang::scalar::Binary;

/// The results in `body` that only the message of a fault needs, and the conjunctions that are only checked. A compiler
/// moves the first behind the check, and makes a jump of each part of the second.
pub fn for_faults(body: &Block) -> Vec<Var> {
    let mut needed: FxHashSet<Var> = body.yields.iter().filter_map(|atom| atom.var()).collect();
    let (mut stmts, mut checked) = (Vec::new(), FxHashSet::default());
    body.walk(&mut |stmt| {
        stmts.push(stmt);
        needed.extend(stmt.op.blocks().iter().flat_map(|block| &block.yields).filter_map(|atom| atom.var()));
    });
    let mut free = Vec::new();
    for stmt in stmts.into_iter().rev() {
        let operands = stmt.op.operands().into_iter().filter_map(Atom::var);
        let unneeded =
            stmt.results.first().filter(|result| stmt.op.is_arithmetic() && !needed.contains(result));
        match (&stmt.op, unneeded) {
            (Op::Check { holds, .. }, _) => checked.extend(holds.var()),
            (Op::Binary(Binary::And, ..), Some(result)) if checked.contains(result) => {
                free.push(*result);
                checked.extend(operands);
            }
            (_, Some(result)) if !checked.contains(result) => free.push(*result),
            _ => needed.extend(operands),
        }
    }
    free
}
