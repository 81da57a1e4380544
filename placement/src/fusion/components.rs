//! Keeps the components of short arrays apart, as those of tuples are. A loop or a branch hands on a short array as scalars, and
//! a nested array of floats whose rows have one short length is a column for each place in a row.
//!
//! The whole is put together again wherever it was defined, and the simplifier removes that if nothing needs it.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Program, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::origins::Origins;
use super::rectangles::appends_floats;
use super::short_loops::{LONGEST, trips};
use crate::coder::{Coder, TRUE, ZERO, atoms, plain_pass};

/// The sums within sums that an index is followed through.
const DEEPEST: usize = 8;

/// Gives whether it found any.
pub fn carry_scalars(program: &mut Program) -> bool {
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let mut lengths = FxHashMap::default();
        body.walk(&mut |stmt| match &stmt.op {
            Op::Literal(items) if (1..=LONGEST).contains(&items.len()) => {
                lengths.insert(stmt.results[0], items.len());
            }
            // A `fill`.
            Op::Pass(pass) if pass.body.stmts.len() == pass.sinks.len() => {
                let count = trips(&stmt.op)
                    .filter(|_| pass.sinks.iter().all(|own| matches!(own.kind, SinkKind::Write)));
                lengths.extend(stmt.results.iter().filter_map(|&result| Some((result, count?))));
            }
            _ => {}
        });
        let Some(site) = body.stmts.first().map(|first| first.site).filter(|_| !lengths.is_empty()) else {
            continue;
        };
        let origins = Origins::new(body, |stmt| {
            let stored = stmt.op.stored().filter(|(_, index, _)| index.as_int().is_some());
            Vec::from_iter(stored.map(|(column, ..)| (stmt.results[0], column)))
        });
        let lengths = origins.common(&lengths);
        Coder::new(vars, site).rewrite(body, &mut |coder, stmt| {
            found |= hand_on(
                coder,
                stmt,
                |coder, var| {
                    Some((0..*lengths.get(&var)?).map(|_| coder.scalar(coder.type_of(var))).collect())
                },
                |coder, column, count| (0..count as i64).map(|k| coder.load(column, Atom::int(k))).collect(),
                |coder, whole, parts| coder.push(vec![whole], Op::Literal(atoms(parts))),
            );
        });
    }
    found
}

/// Gives whether it found any.
pub fn split_rows(program: &mut Program) -> bool {
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let (mut widths, mut formulas, mut columns) =
            (FxHashMap::default(), FxHashMap::default(), Vec::new());
        body.walk(&mut |stmt| {
            columns.extend(
                stmt.results.iter().chain(&stmt.op.binders()).filter(|&&var| vars.ty(var).is_column()),
            );
            match &stmt.op {
                &Op::Binary(op, a, b) => _ = formulas.insert(stmt.results[0], (op, a, b)),
                Op::Pass(pass) if appends_floats(stmt, vars) => {
                    for (sink, results) in pass.sinks_with(&stmt.results) {
                        widths.extend(
                            width(pass, sink)
                                .into_iter()
                                .flat_map(|k| results[1..].iter().map(move |&own| (own, k))),
                        );
                    }
                }
                _ => {}
            }
        });
        let Some(site) = body.stmts.first().map(|first| first.site).filter(|_| !widths.is_empty()) else {
            continue;
        };
        // What the program itself compares may have wrapped around, and then its terms say nothing of where it lies.
        body.walk(&mut |stmt| {
            if stmt.op.is_check() || matches!(stmt.op, Op::Binary(op, ..) if !is_linear(op)) {
                stmt.op
                    .operands()
                    .into_iter()
                    .filter_map(Atom::var)
                    .for_each(|var| _ = formulas.remove(&var));
            }
        });
        let (widths, mut coder) =
            (Origins::new(body, |_| Vec::new()).common(&widths), Coder::new(vars, site));
        // The number of rows, and then a column for each place.
        let mut parts: FxHashMap<Var, Vec<Var>> = FxHashMap::default();
        for (var, width) in columns.into_iter().filter_map(|var| Some((var, *widths.get(&var)?))) {
            parts.insert(var, [vec![coder.scalar(ScalarType::Int)], coder.twins(&vec![var; width])].concat());
        }
        coder.rewrite(body, &mut |coder, mut stmt| {
            coder.site = stmt.site;
            if let Op::Load { column, index } = stmt.op
                && let Some(own) = parts.get(&column)
                && let Some((index, place)) = divide(coder, &formulas, index, own.len() as i64 - 1, DEEPEST)
            {
                stmt.op = Op::Load { column: own[1 + place as usize], index };
            }
            match stmt.op {
                Op::Pass(_) if stmt.results.iter().any(|result| parts.contains_key(result)) => {
                    write_places(coder, stmt, &parts)
                }
                _ => {
                    _ = hand_on(
                        coder,
                        stmt,
                        |_, var| parts.get(&var).cloned(),
                        |_, var, _| atoms(&parts[&var]),
                        interleave,
                    )
                }
            }
        });
        found = true;
    }
    found
}

fn is_linear(op: Binary) -> bool {
    matches!(op, Binary::Add | Binary::Sub | Binary::Mul)
}

/// Writes `stmt`, and gives whether it is a loop or a branch that now hands on the parts of some column. `parts` gives variables
/// for those, `split` what they are for a column that is handed on, and `join` defines the whole from them.
fn hand_on(
    coder: &mut Coder,
    mut stmt: Stmt,
    parts: impl Fn(&mut Coder, Var) -> Option<Vec<Var>>,
    split: impl Fn(&mut Coder, Var, usize) -> Vec<Atom>,
    join: impl Fn(&mut Coder, Var, &[Var]),
) -> bool {
    let mut wholes = Vec::new();
    let hands_on = matches!(stmt.op, Op::If { .. } | Op::Loop(_));
    coder.site = stmt.site;
    for k in (0..stmt.results.len()).rev().filter(|_| hands_on) {
        let whole = stmt.results[k];
        let Some(own) = coder.vars.ty(whole).is_column().then(|| parts(coder, whole)).flatten() else {
            continue;
        };
        let replace = |coder: &mut Coder, list: &mut Vec<Atom>, at: usize| {
            let given = list[at].var().map(|column| split(coder, column, own.len()));
            list.splice(at..=at, given.unwrap_or_default());
        };
        let end_with_parts = |coder: &mut Coder, block: &mut Block, at: usize| {
            block.stmts.extend(coder.actions(|coder| replace(coder, &mut block.yields, at)).stmts);
        };
        if let Op::Loop(repeat) = &mut stmt.op {
            let params = parts(coder, repeat.params[k]).unwrap_or_default();
            replace(coder, &mut repeat.inits, k);
            end_with_parts(coder, &mut repeat.body, k + 1);
            repeat
                .body
                .stmts
                .splice(..0, coder.actions(|coder| join(coder, repeat.params[k], &params)).stmts);
            repeat.params.splice(k..=k, params);
        } else {
            stmt.op.blocks_mut().into_iter().for_each(|arm| end_with_parts(coder, arm, k));
        }
        stmt.results.splice(k..=k, own.clone());
        wholes.push((whole, own));
    }
    coder.stmts.push(stmt);
    wholes.iter().for_each(|(whole, own)| join(coder, *whole, own));
    !wholes.is_empty()
}

/// How many values each point appends to `sink`, if that is the same few for all.
pub(super) fn width(pass: &Pass, sink: &Sink) -> Option<usize> {
    let count = pass.body.stmts.iter().filter(|own| own.op.put_to(sink.name).is_some()).count();
    let is_always = matches!(sink.kind, SinkKind::Append(_)) && pass.body.puts(sink.name) == count;
    (is_always && (1..=LONGEST).contains(&count)).then_some(count)
}

/// Writes `stmt`, a pass, so that it writes the `parts` of what it appended.
fn write_places(coder: &mut Coder, mut stmt: Stmt, parts: &FxHashMap<Var, Vec<Var>>) {
    let Op::Pass(pass) = &mut stmt.op else { return };
    let (mut sinks, mut results, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for (sink, own) in pass.clone().sinks_with(&stmt.results) {
        if !own.get(1).is_some_and(|column| parts.contains_key(column)) {
            sinks.push(sink.clone());
            results.extend(own);
            continue;
        }
        let mut place = 0;
        coder.rewrite(&mut pass.body, &mut |coder, put| {
            let Some(values) = put.op.put_to(sink.name) else { return coder.stmts.push(put) };
            place += 1;
            for (column, &value) in own[1..].iter().zip(values) {
                let name = coder.scalar(ScalarType::Int);
                coder.push(Vec::new(), Op::Put { sink: name, values: vec![value] });
                sinks.push(Sink { name, kind: SinkKind::Write });
                results.push(parts[column][place]);
            }
        });
        let join = |coder: &mut Coder| {
            coder.push(vec![own[0]], Op::Binary(Binary::Mul, pass.size, Atom::int(place as i64)));
            for column in &own[1..] {
                coder.push(vec![parts[column][0]], Op::Select(TRUE, pass.size, pass.size));
                interleave(coder, *column, &parts[column]);
            }
        };
        rest.extend(coder.actions(join).stmts);
    }
    (pass.sinks, stmt.results) = (sinks, results);
    coder.stmts.push(stmt);
    coder.stmts.extend(rest);
}

fn interleave(coder: &mut Coder, whole: Var, parts: &[Var]) {
    let extents = [parts[0].into(), Atom::int(parts.len() as i64 - 1)];
    let [row, place] = extents.map(|extent| Axis { index: coder.scalar(ScalarType::Int), extent });
    let [index, name] = [(); 2].map(|()| coder.scalar(ScalarType::Int));
    let body = coder.actions(|coder| {
        let first = coder.load(parts[1], row.index);
        let value = (1..).zip(&parts[2..]).fold(first, |others, (k, &column)| {
            let (is_there, own) =
                (coder.binary(Binary::Eq, place.index, Atom::int(k)), coder.load(column, row.index));
            coder.select(is_there, own, others)
        });
        coder.push(Vec::new(), Op::Put { sink: name, values: vec![value] });
    });
    let cells = plain_pass(
        coder.mul(row.extent, place.extent),
        index,
        vec![Sink { name, kind: SinkKind::Write }],
        body,
    );
    coder.push(vec![whole], Op::Pass(Box::new(Pass { axes: vec![row, place], ..cells })));
}

/// The row and the place in it that `index` names, if the place is a constant.
fn divide(
    coder: &mut Coder,
    formulas: &FxHashMap<Var, (Binary, Atom, Atom)>,
    index: Atom,
    width: i64,
    depth: usize,
) -> Option<(Atom, i64)> {
    let (row, place) = match index.var().map(|var| formulas.get(&var).filter(|_| depth > 0)) {
        _ if width == 1 => (index, 0),
        None => (ZERO, index.as_int()?),
        Some(Some(&(Binary::Mul, row, by))) => {
            (coder.mul(row, Atom::int(by.as_int().filter(|by| by % width == 0)? / width)), 0)
        }
        Some(Some(&(op @ (Binary::Add | Binary::Sub), a, b))) => {
            let [a, b] = [a, b].map(|side| divide(coder, formulas, side, width, depth - 1));
            let (a, b) = (a?, b?);
            (coder.binary(op, a.0, b.0), if op == Binary::Add { a.1 + b.1 } else { a.1 - b.1 })
        }
        _ => return None,
    };
    Some((coder.add(row, Atom::int(place.div_euclid(width))), place.rem_euclid(width)))
}
