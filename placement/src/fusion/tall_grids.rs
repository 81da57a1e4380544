//! Reduces the columns of a tall, narrow grid in two passes: over blocks of rows, and then over their totals. One point to a column
//! would give few workers any work, and have each of them read all rows.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Program, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::assignments::is_simple;
use super::in_each_body;
use super::indices::Indices;
use crate::coder::{Coder, Names, plain_pass};
use crate::loops::{Polynomial, Symbol};

const MOST_COLUMNS: i64 = 256;
const LEAST_ROWS: i64 = 4096;
/// A block has this many rows, or as many as make this many blocks.
const BLOCK_ROWS: i64 = 64;
const MOST_BLOCKS: i64 = 4096;

/// Gives whether it found any.
pub fn split(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| {
        let mut found = false;
        let indices = Indices::of(body);
        split_in(coder, body, &indices, &mut found);
        found
    })
}

fn split_in(coder: &mut Coder, block: &mut Block, indices: &Indices, found: &mut bool) {
    let stmts = std::mem::take(&mut block.stmts);
    let write = |coder: &mut Coder| {
        for mut stmt in stmts {
            coder.site = stmt.site;
            let Op::Pass(pass) = &stmt.op else {
                stmt.op.blocks_mut().into_iter().for_each(|inner| split_in(coder, inner, indices, found));
                coder.stmts.push(stmt);
                continue;
            };
            let Some((at, rows)) = column_folds(pass, indices) else {
                coder.stmts.push(stmt);
                continue;
            };
            let is_narrow = coder.binary(Binary::Le, pass.size, Atom::int(MOST_COLUMNS));
            let is_tall = coder.binary(Binary::Le, Atom::int(LEAST_ROWS), rows);
            // With few columns it does no harm, and a branch would keep the trips of a loop from being alike.
            let applies = if pass.size.var().is_none() {
                is_narrow
            } else {
                coder.binary(Binary::And, is_narrow, is_tall)
            };
            coder.branch(applies, &stmt.results, |coder, applies| {
                let (mut names, mut own) = (Names::default(), stmt.clone());
                if let (true, Op::Pass(pass)) = (applies, &mut own.op) {
                    in_blocks(coder, pass, at);
                }
                coder.splice([&own], &mut names);
                names.all(&stmt.results)
            });
            *found = true;
        }
    };
    block.stmts = coder.actions(write).stmts;
}

/// Where in its body each point of `pass` goes down a column, and over how many rows.
fn column_folds(pass: &Pass, indices: &Indices) -> Option<(usize, Atom)> {
    let at = pass.body.stmts.iter().position(|own| !is_simple(&own.op))?;
    let Op::Pass(fold) = &pass.body.stmts[at].op else { return None };
    let mut varying: FxHashSet<Var> =
        pass.body.stmts[..at].iter().flat_map(|own| own.results.clone()).collect();
    varying.insert(pass.index);
    let is_fixed = |atom: Atom| atom.var().is_none_or(|var| !varying.contains(&var));
    let is_total = |sink: &Sink| {
        let SinkKind::Reduce(op) = &sink.kind else { return false };
        // A part of a product could leave the range of floats.
        op.components().is_some_and(|ops| !ops.contains(&Binary::Mul))
            && op.neutral.iter().all(|own| own.var().is_none())
    };
    let goes_down = |own: &Stmt| {
        let index = own.op.loaded().and_then(|(_, index)| indices.get(index));
        index.is_some_and(|index| {
            let [across, down] = [pass.index, fold.index].map(|var| index.split(Symbol::Given(var)).0);
            across == Polynomial::constant(1) && down.as_constant().is_none_or(|stride| stride > 1)
        })
    };
    let is_own = |own: &Stmt| fold.sinks.iter().any(|sink| own.op.put_to(sink.name).is_some());
    let is_plain = pass.axes.is_empty()
        && fold.axes.is_empty()
        && !pass.uneven
        && !pass.piecewise
        && pass.layout.is_none();
    let may_be_tall = pass.size.as_int().is_none_or(|count| count <= MOST_COLUMNS)
        && fold.size.as_int().is_none_or(|count| count >= LEAST_ROWS)
        && fold.size != pass.size;
    let applies = is_plain
        && may_be_tall
        && is_fixed(fold.size)
        && fold.sinks.iter().all(is_total)
        && !fold.body.any(&mut |own| !(is_simple(&own.op) || is_own(own) || matches!(own.op, Op::If { .. })))
        && fold.body.any(&mut |own| goes_down(own));
    applies.then_some((at, fold.size))
}

/// Writes the pass over the blocks, and has the fold `at` that place in `pass` go over their totals.
fn in_blocks(coder: &mut Coder, pass: &mut Pass, at: usize) {
    let (before, [Stmt { op: Op::Pass(fold), results, .. }, ..]) = pass.body.stmts.split_at_mut(at) else {
        return;
    };
    let most = coder.binary(Binary::Div, fold.size, Atom::int(MOST_BLOCKS));
    let height = coder.binary(Binary::Max, most, Atom::int(BLOCK_ROWS));
    let blocks = coder.div_ceil(fold.size, height);
    let [block, column] =
        [blocks, pass.size].map(|extent| Axis { index: coder.scalar(ScalarType::Int), extent });
    let sinks: Vec<_> =
        results.iter().map(|_| Sink { name: coder.scalar(ScalarType::Int), kind: SinkKind::Write }).collect();
    let totals: Vec<Var> = results.iter().map(|&result| coder.column(coder.type_of(result))).collect();
    let body = coder.actions(|coder| {
        let mut names = Names::of([(pass.index, column.index.into())]);
        coder.splice(&*before, &mut names);
        let ([first, size], index) =
            (coder.stretch(block.index, height, fold.size), coder.scalar(ScalarType::Int));
        let shift = Stmt {
            results: vec![fold.index],
            op: Op::Binary(Binary::Add, first, index.into()),
            site: coder.site,
        };
        let body = Block { stmts: [&[shift][..], &fold.body.stmts].concat(), yields: Vec::new() };
        let part = coder.statement(results.clone(), Pass { size, index, body, ..(**fold).clone() });
        coder.splice([&part], &mut names);
        for (sink, value) in sinks.iter().zip(names.all(results)) {
            coder.push(Vec::new(), Op::Put { sink: sink.name, values: vec![value] });
        }
    });
    let (size, index) = (coder.mul(blocks, pass.size), coder.scalar(ScalarType::Int));
    let fused = pass.fused.clone();
    let cells =
        Pass { axes: vec![block, column], on: pass.on, fused, ..plain_pass(size, index, sinks, body) };
    coder.push(totals.clone(), Op::Pass(Box::new(cells)));

    fold.size = blocks;
    fold.body = coder.actions(|coder| {
        let cell = coder.offset(fold.index, pass.size, pass.index);
        for (sink, own) in fold.sinks_with(&totals) {
            let values = own.iter().map(|&total| coder.load(total, cell)).collect();
            coder.push(Vec::new(), Op::Put { sink: sink.name, values });
        }
    });
}
