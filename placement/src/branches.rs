//! Finds the branches that cost less as arithmetic than a processor loses by failing to foresee them.

use scl_lang::ir::{Block, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};

/// The most operations that are done for nothing.
const MOST_WASTED: usize = 8;

/// If `stmt` is an `if` that only works out values and hands them to a sink, that sink. Where it appends, a CPU stores
/// the values in any case, and counts them if the condition holds.
pub fn guarded_sink(stmt: &Stmt) -> Option<Var> {
    let Op::If { then, otherwise, .. } = &stmt.op else { return None };
    let (Stmt { op: Op::Put { sink, .. }, .. }, before) = then.stmts.split_last()? else { return None };
    (stmt.results.is_empty() && otherwise.stmts.is_empty() && are_cheap(before)).then_some(*sink)
}

/// Whether both arms are so short that a compiler works out both, and selects.
pub fn is_selection(arms: [&Block; 2]) -> bool {
    arms.iter().all(|arm| are_cheap(&arm.stmts))
}

/// None of them can fail, whatever its operands.
fn are_cheap(stmts: &[Stmt]) -> bool {
    let is_cheap = |stmt: &Stmt| match stmt.op {
        Op::Unary(op, _) => matches!(op, Unary::Neg | Unary::Not | Unary::Abs),
        Op::Binary(Binary::Div | Binary::Rem, _, divisor) => divisor.as_int().is_some_and(|by| by > 0),
        Op::Binary(op, ..) => !matches!(op, Binary::Pow | Binary::Atan2 | Binary::Random),
        Op::Select(..) => true,
        _ => false,
    };
    stmts.len() <= MOST_WASTED && stmts.iter().all(is_cheap)
}
