//! Where the cells of a grid work out what depends on only some of their axes, as in `a[i, j] / sum(a[.., j])`, has a smaller pass
//! do so once for each place along those.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Axis, Op, Pass, Program, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::in_each_body;
use super::invariants::is_plain;
use crate::coder::{Coder, Names, ONE, ZERO, needed, plain_pass};

/// A loop of no more trips than this is written out.
const SHORT: i64 = 16;
/// Sets of axes, a bit for each. The smaller come first, so that the larger read their margins.
const SETS: [u8; 6] = [0b001, 0b010, 0b100, 0b011, 0b101, 0b110];

/// Gives whether it found any.
pub fn tabulate(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| {
        let mut found = false;
        coder.rewrite(body, &mut |coder, mut stmt| {
            coder.site = stmt.site;
            if let Op::Pass(pass) = &mut stmt.op {
                let all = (1 << pass.axes.len()) - 1;
                for set in SETS.into_iter().filter(|&set| set < all) {
                    found |= take_margin(coder, pass, set).is_some();
                }
            }
            coder.stmts.push(stmt);
        });
        found
    })
}

fn is_long(stmt: &Stmt) -> bool {
    stmt.any(&mut |own| match &own.op {
        Op::Pass(pass) => pass.size.as_int().is_none_or(|size| size > SHORT),
        Op::Loop(repeat) => repeat.trips().and_then(Atom::as_int).is_none_or(|trips| trips > SHORT),
        _ => false,
    })
}

/// Where in the body of `pass` the long statements stand that depend on just the axes of `set`, and those that follow from them alone.
fn marginal(pass: &Pass, set: u8) -> Vec<usize> {
    let mut axes: FxHashMap<Var, u8> = (0..).zip(&pass.axes).map(|(k, axis)| (axis.index, 1 << k)).collect();
    axes.insert(pass.index, u8::MAX);
    let (mut places, mut results) = (Vec::new(), FxHashSet::default());
    let only_puts = |stmt: &Stmt| matches!(stmt.op, Op::Put { .. }) && stmt.results.is_empty();
    for (at, stmt) in pass.body.stmts.iter().enumerate().filter(|(_, stmt)| !only_puts(stmt)) {
        if !is_plain(stmt) {
            break;
        }
        let free = stmt.free_vars();
        let own = free.iter().filter_map(|var| axes.get(var)).fold(0, |all, own| all | own);
        axes.extend(stmt.results.iter().map(|&var| (var, own)));
        if own == set && (is_long(stmt) || free.iter().any(|var| results.contains(var))) {
            places.push(at);
            results.extend(stmt.results.iter().copied());
        }
    }
    places
}

/// Writes the pass over the axes of `set`, and has `pass` read its results.
fn take_margin(coder: &mut Coder, pass: &mut Pass, set: u8) -> Option<()> {
    let (places, stmts) = (marginal(pass, set), &pass.body.stmts);
    let last = *places.last()?;
    let others = stmts.iter().enumerate().filter(|(at, _)| !places.contains(at));
    let used: FxHashSet<Var> = others.flat_map(|(_, stmt)| stmt.free_vars()).collect();
    let results = places.iter().flat_map(|&at| stmts[at].results.iter().copied());
    let values: Vec<Var> = results.filter(|var| used.contains(var)).collect();
    if values.is_empty() || values.iter().any(|&var| coder.vars.ty(var).is_column()) {
        return None;
    }

    // Each point does what the first cell of its line would. That includes the checks, on which later reads may rely.
    let is_kept = |stmt: &Stmt| stmt.op.is_check() || places.iter().any(|&at| std::ptr::eq(&stmts[at], stmt));
    let steps = needed(&stmts[..=last], &mut FxHashSet::default(), is_kept);
    let kept: Vec<Axis> =
        (0..).zip(&pass.axes).filter(|(k, _)| set >> k & 1 == 1).map(|(_, axis)| *axis).collect();
    let mut axes: Vec<Axis> =
        kept.iter().map(|&axis| Axis { index: coder.twin(axis.index), ..axis }).collect();
    let has_cells = coder.binary(Binary::Lt, ZERO, pass.size);
    axes[0].extent = coder.select(has_cells, axes[0].extent, ZERO);
    let mut sinks = Vec::new();
    let body = coder.actions(|coder| {
        let mut names = Names::of(pass.axes.iter().map(|axis| (axis.index, ZERO)));
        names.0.extend(kept.iter().zip(&axes).map(|(old, new)| (old.index, new.index.into())));
        let cell = position(coder, &pass.axes, &names);
        names.0.insert(pass.index, cell);
        coder.splice(steps, &mut names);
        sinks = coder.write_all(names.all(&values));
    });
    let size = axes.iter().fold(ONE, |size, axis| coder.mul(size, axis.extent));
    let index = if axes.len() == 1 { axes.remove(0).index } else { coder.scalar(ScalarType::Int) };
    let margins: Vec<Var> = values.iter().map(|&var| coder.column(coder.type_of(var))).collect();
    let margin = Pass { axes, on: pass.on, uneven: pass.uneven, ..plain_pass(size, index, sinks, body) };
    coder.push(margins.clone(), Op::Pass(Box::new(margin)));

    let stmts = std::mem::take(&mut pass.body.stmts);
    let read = |coder: &mut Coder| {
        let index = position(coder, &kept, &Names::default());
        values
            .iter()
            .zip(margins)
            .for_each(|(&var, column)| coder.push(vec![var], Op::Load { column, index }));
        coder.stmts.extend((0..).zip(stmts).filter(|(at, _)| !places.contains(at)).map(|(_, stmt)| stmt));
    };
    pass.body.stmts = coder.actions(read).stmts;
    Some(())
}

/// Of a point in a grid with these `axes`, row after row.
fn position(coder: &mut Coder, axes: &[Axis], names: &Names) -> Atom {
    axes.iter().fold(ZERO, |before, axis| coder.offset(before, axis.extent, names.get(axis.index)))
}
