//! Values that a loop carries through memory: each trip loads the element that the one before has just stored.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Op, Stmt, Var, Vars};
use scl_lang::scalar::Binary;

/// A sum of multiples of variables. The constant is under `None`.
type Sum = BTreeMap<Option<Var>, i64>;

/// The result of each such load in `body`, with the value that is stored. `counter` goes up by one on each trip.
pub fn forwarded(counter: Var, body: &Block) -> Vec<(Var, Atom)> {
    let (mut sums, mut loads, mut stores) = (FxHashMap::<Var, Sum>::default(), Vec::new(), Vec::new());
    body.walk(&mut |stmt| {
        let sum = |atom: Atom| match atom.var() {
            Some(var) => sums.get(&var).cloned().unwrap_or_else(|| [(Some(var), 1)].into()),
            None => added(Sum::new(), &[(None, 1)].into(), atom.as_int().unwrap_or(0)),
        };
        let found = match stmt.op {
            Op::Binary(Binary::Add, a, b) => added(sum(a), &sum(b), 1),
            Op::Binary(Binary::Sub, a, b) => added(sum(a), &sum(b), -1),
            Op::Load { column, index } => return loads.push((column, sum(index), stmt.results[0])),
            Op::Store { column, index, value } | Op::Poke { column, index, value } => {
                return stores.push((column, sum(index), value));
            }
            _ => return,
        };
        sums.insert(stmt.results[0], found);
    });
    let source = |(column, index, result): (Var, Sum, Var)| {
        let step = *index.get(&Some(counter))?;
        let next = added(index, &[(None, 1)].into(), step);
        stores.iter().find(|store| store.0 == column && store.1 == next).map(|store| (result, store.2))
    };
    loads.into_iter().filter_map(source).collect()
}

/// The one such load that takes its value from a register: that of a float, where nothing else changes memory.
pub fn kept(counter: Var, body: &Block, vars: &Vars) -> Option<Var> {
    let is_harmless = |op: &Op| {
        op.is_arithmetic() || op.is_check() || matches!(op, Op::Load { .. } | Op::If { .. } | Op::Put { .. })
    };
    let mut changes = 0;
    body.walk(&mut |stmt: &Stmt| changes += usize::from(!is_harmless(&stmt.op)));
    let &(load, _) = (changes == 1).then(|| forwarded(counter, body))?.first()?;
    vars.ty(load).scalar().is_float().then_some(load)
}

fn added(mut sum: Sum, more: &Sum, times: i64) -> Sum {
    for (&term, factor) in more {
        let own = sum.entry(term).or_default();
        *own = own.wrapping_add(factor.wrapping_mul(times));
    }
    sum.retain(|_, factor| *factor != 0);
    sum
}
