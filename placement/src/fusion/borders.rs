//! Where a trip sets the border of an array that it has just made, as boundary conditions do, has the pass write those cells.
//! The trip is then only passes, so it can leave the walker, run in tiles, and keep its rows where they are.
//!
//! A border may take its values from one other line, as in `u[.., 0] = -u[.., 1]`. Its cells then work out that line's values in place
//! of their own, so the body is not repeated for each side.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Op, Pass, Program, SinkKind, Stmt, Var};
use scl_lang::scalar::Binary;

use super::assignments::is_simple;
use super::faces::{Assignment, Cell, Spot};
use super::facts::Facts;
use super::in_each_body;
use super::indices::axes_of;
use crate::coder::{Coder, Names, TRUE, ZERO, needed};
use crate::plan::NARROW;

/// How many statements may lie between a pass and a store.
const WINDOW: usize = 64;
const MOST_STATEMENTS: usize = 400;

/// Gives whether it found any.
pub fn write_in_passes(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| in_block(coder, &mut Facts::of(body), body, false))
}

fn in_block(coder: &mut Coder, facts: &mut Facts, block: &mut Block, is_repeated: bool) -> bool {
    let (outer, mut found, mut at) = (facts.holding.len(), false, 0);
    while at < block.stmts.len() {
        let known = facts.holding.len();
        let change = is_repeated.then(|| absorbed(coder, facts, block, at)).flatten();
        facts.holding.truncate(known);
        if let Some((first, stmts)) = change {
            let next = first + stmts.len();
            block.stmts.splice(first..=at, stmts);
            (at, found) = (next, true);
            continue;
        }
        let op = &mut block.stmts[at].op;
        facts.assume_passed(op);
        if matches!(op, Op::Loop(_) | Op::If { .. }) {
            let is_repeated = is_repeated || op.as_loop().is_some();
            op.blocks_mut().into_iter().for_each(|inner| found |= in_block(coder, facts, inner, is_repeated));
        }
        at += 1;
    }
    facts.holding.truncate(outer);
    found
}

/// What takes the place of the statement `at` and of those before it, from the pass whose results it changes.
fn absorbed(coder: &mut Coder, facts: &mut Facts, block: &Block, at: usize) -> Option<(usize, Vec<Stmt>)> {
    let (stmts, store) = (&block.stmts, &block.stmts[at]);
    let target = match &store.op {
        Op::Loop(repeat) => repeat.inits.first()?.var()?,
        Op::Paste(paste) => paste.column,
        op => op.stored()?.0,
    };
    let first = (at.saturating_sub(WINDOW)..at).rfind(|&k| stmts[k].results.contains(&target))?;
    let Op::Pass(pass) = &stmts[first].op else { return None };
    let is_plain = |own: &Stmt| is_simple(&own.op) || matches!(own.op, Op::If { .. } | Op::Put { .. });
    let is_long = pass.size.as_int().is_none_or(|size| size > NARROW);
    (is_long && pass.layout.is_none() && !pass.body.any(&mut |own| !is_plain(own))).then_some(())?;

    let (mut before, mut after) = (Vec::new(), Vec::new());
    let mut later = FxHashSet::from_iter(stmts[first].results.clone());
    for stmt in &stmts[first + 1..at] {
        if is_simple(&stmt.op) && stmt.free_vars().iter().all(|var| !later.contains(var)) {
            before.push(stmt.clone());
        } else {
            // A read of the border may rely on any check.
            (!stmt.any(&mut |own| {
                own.op.is_check() || own.op.is_effect() || matches!(own.op, Op::Call { .. })
            }))
            .then_some(())?;
            later.extend(&stmt.results);
            after.push(stmt.clone());
        }
    }
    coder.site = store.site;
    let assignment = Assignment::of(coder, facts, store, (&axes_of(pass), &after))?;
    later.extend(assignment.cells.iter().map(|cell| cell.version));
    let (mut pass, mut results) = ((**pass).clone(), stmts[first].results.clone());
    for cell in &assignment.cells {
        let value = assignment.value(cell);
        let counts = assignment.counters.iter().filter_map(|counter| counter.count.var());
        value.free_vars().into_iter().chain(counts).all(|var| !later.contains(&var)).then_some(())?;
        let sink = pass.sinks_with(&results).find(|(_, own)| own.contains(&cell.column))?.0;
        let sink = matches!(sink.kind, SinkKind::Write).then_some(sink.name)?;
        write_border(coder, &mut pass, sink, (&assignment, cell), &value)?;
        results.iter_mut().filter(|result| **result == cell.column).for_each(|result| *result = cell.version);
    }
    for (version, &result) in assignment.results.iter().zip(&store.results) {
        *results.iter_mut().find(|own| *version == (**own).into())? = result;
    }

    // Nothing may be left that reads the columns as they were.
    let mut wanted: FxHashSet<Var> = stmts[at + 1..].iter().flat_map(Stmt::free_vars).collect();
    wanted.extend(block.yields.iter().filter_map(|atom| atom.var()));
    let after = needed(after, &mut wanted, |_| false);
    stmts[first].results.iter().all(|var| results.contains(var) || !wanted.contains(var)).then_some(())?;
    let producer = Stmt { results, op: Op::Pass(Box::new(pass)), site: stmts[first].site };
    Some((first, [before, assignment.checks, vec![producer], after].concat()))
}

/// Has `pass` give what `value` yields to `sink`, on the cells of the border.
fn write_border(
    coder: &mut Coder,
    pass: &mut Pass,
    sink: Var,
    (assignment, cell): (&Assignment, &Cell),
    value: &Block,
) -> Option<()> {
    let (old, axes) = (pass.written(sink)?, axes_of(pass));
    let is_check = |stmt: &Stmt| stmt.any(&mut |own| own.op.is_check());
    let has_put = |stmt: &Stmt| stmt.any(&mut |own| matches!(own.op, Op::Put { .. }));
    let steps = needed(pass.body.stmts.clone(), &mut old.var().into_iter().collect(), is_check);
    (!steps.iter().any(has_put)).then_some(())?;
    pass.body.stmts.retain(|stmt| stmt.op.put_to(sink).is_none());
    let border = coder.actions(|coder| {
        let (mut is_there, mut names) = (TRUE, Names::default());
        for (spot, axis) in cell.place.iter().zip(&axes) {
            let tests = match *spot {
                Spot::At(line) => {
                    let line = line.on(coder, axis.extent);
                    [coder.binary(Binary::Eq, axis.index, line), TRUE]
                }
                Spot::Along { counter, first } => {
                    let (counter, step) =
                        (&assignment.counters[counter], coder.sub(axis.index, Atom::int(first)));
                    names.bind(&[counter.var], [counter.at(coder, step)]);
                    [
                        coder.binary(Binary::Le, Atom::int(first), axis.index),
                        coder.binary(Binary::Lt, step, counter.count),
                    ]
                }
            };
            is_there = tests.into_iter().fold(is_there, |all, test| coder.binary(Binary::And, all, test));
        }
        let mut read = old;
        if let Some(source) = cell.source.as_ref().filter(|source| **source != cell.place) {
            let (mut there, mut position) = (Names::default(), ZERO);
            for (k, axis) in axes.iter().enumerate() {
                let mut index = axis.index.into();
                if let (Spot::At(from), Spot::At(to)) = (source[k], cell.place[k]) {
                    // Rows are found from the point's own, so that the reads keep to a halo.
                    let line =
                        if k == 0 { from.seen_from(coder, to, *axis) } else { from.on(coder, axis.extent) };
                    index = coder.select(is_there, line, index);
                }
                there.bind(&[axis.index], [index]);
                position = coder.offset(position, axis.extent, index);
            }
            there.bind(&[pass.index], [position]);
            coder.splice(&steps, &mut there);
            read = there.get(old);
        }
        names.bind(&cell.reads, cell.reads.iter().map(|_| read));
        let result = coder.twins(&[old]);
        coder.branch(is_there, &result, |coder, is_there| {
            if is_there { coder.inline(value, names.clone()) } else { vec![read] }
        });
        coder.push(Vec::new(), Op::Put { sink, values: vec![result[0].into()] });
    });
    let stmts = [std::mem::take(&mut pass.body.stmts), border.stmts].concat();
    pass.body.stmts = needed(stmts, &mut FxHashSet::default(), |stmt| is_check(stmt) || has_put(stmt));
    (pass.body.size() <= MOST_STATEMENTS).then_some(())
}
