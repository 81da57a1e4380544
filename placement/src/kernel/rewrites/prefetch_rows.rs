//! Prefetches the rows that an index array picks, as in a sparse product. A processor foresees neither where the next row lies nor
//! where this one ends, so it would wait first for each row's offset and then for its elements.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Intrinsic, Loop, Op, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::tree::UnitKind;
use scl_lang::types::ScalarType;

use crate::coder::ZERO;
use crate::kernel::nest::{Nest, WhyNot, about};
use crate::kernel::{Affine, Slope};

/// The trips by which a row is fetched early. Its offset is fetched twice as early.
const AHEAD: i64 = 6;
/// The elements of a row whose cache lines are asked for. The processor follows a longer one by itself.
const ELEMENTS: [i64; 2] = [0, 7];

/// A column that is read at the key plus a shift.
type Lookup = (Var, Atom);

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    about(nest.context.kernel.target.unit == UnitKind::Cpu && repeat.kind.width() == 1)?;
    let (affine, mut outer) = (Affine::along(repeat), stmt.free_vars());
    outer.retain(|var| !nest.context.kernel.private.contains(var));
    let picks = |(at, own): (usize, &Stmt)| match own.op {
        Op::Load { column, index } if outer.contains(&column) && affine.slope(index) == Slope::By(1) => {
            let (lookups, rows) = reached(own.results[0], repeat, &|var| outer.contains(&var));
            (!rows.is_empty()).then_some((at, column, index, lookups, rows))
        }
        _ => None,
    };
    let (at, keys, position, lookups, rows) =
        repeat.body.stmts.iter().enumerate().find_map(picks).ok_or(WhyNot::Unrelated)?;
    let hints = nest.actions(|nest| {
        let far = peek(nest, keys, position, Atom::int(2 * AHEAD));
        lookups.iter().for_each(|&(column, shift)| prefetch(nest, column, far, shift));
        let near = peek(nest, keys, position, Atom::int(AHEAD));
        for same in rows.chunk_by(|a, b| a.0 == b.0) {
            let (offsets, shift) = same[0].0;
            let start = peek(nest, offsets, near, shift);
            for &(_, elements) in same {
                ELEMENTS.into_iter().for_each(|k| prefetch(nest, elements, start, Atom::int(k)));
            }
        }
    });
    let mut hinted = repeat.clone();
    hinted.body.stmts.splice(at..at, hints.stmts);
    nest.keep(stmt, hinted);
    Ok(())
}

/// What a trip reads at `key`, and the columns that its inner loops go along from such an offset.
fn reached(key: Var, repeat: &Loop, is_outer: &dyn Fn(Var) -> bool) -> (Vec<Lookup>, Vec<(Lookup, Var)>) {
    let (mut shifts, mut offsets) = (FxHashMap::from_iter([(Atom::from(key), ZERO)]), FxHashMap::default());
    let (mut counters, mut places) = (Vec::new(), FxHashMap::default());
    let (mut lookups, mut rows) = (Vec::<Lookup>::new(), Vec::new());
    repeat.body.walk(&mut |stmt| match stmt.op {
        Op::Loop(ref inner) => counters.push(Atom::from(inner.counter)),
        Op::Binary(Binary::Add, a, b) => {
            for (a, b) in [(a, b), (b, a)] {
                let sum = Atom::from(stmt.results[0]);
                shifts.extend((a == key.into() && b.var().is_none_or(is_outer)).then_some((sum, b)));
                places.extend(offsets.get(&a).filter(|_| counters.contains(&b)).map(|&lookup| (sum, lookup)));
            }
        }
        Op::Load { column, index } if is_outer(column) => {
            if let Some(&shift) = shifts.get(&index) {
                offsets.insert(Atom::from(stmt.results[0]), (column, shift));
                lookups.extend(lookups.iter().all(|own| own.0 != column).then_some((column, shift)));
            }
            rows.extend(places.get(&index).map(|&lookup| (lookup, column)).filter(|row| !rows.contains(row)));
        }
        _ => {}
    });
    (lookups, rows)
}

fn peek(nest: &mut Nest, column: Var, index: Atom, shift: Atom) -> Atom {
    let (index, element) = (nest.add(index, shift), nest.scalar(ScalarType::Int));
    nest.intrinsic(Intrinsic::Peek, [column.into(), index], [element]);
    element.into()
}

fn prefetch(nest: &mut Nest, column: Var, index: Atom, shift: Atom) {
    let index = nest.add(index, shift);
    nest.intrinsic(Intrinsic::Prefetch, [column.into(), index], []);
}
