//! A `for` that works out each element of a new array on a trip of its own is a map, and so fuses with the passes around it.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Loop, Op, Pass, Program, SinkKind, Stmt, Var};

use super::in_each_body;
use super::origins::Origins;
use super::short_loops::LONGEST;
use crate::coder::{Coder, Names, TRUE, plain_pass};

/// Gives whether it found any.
pub fn find(program: &mut Program) -> bool {
    in_each_body(program, in_block)
}

fn in_block(coder: &mut Coder, block: &mut Block) -> bool {
    let (mut lengths, mut found) = (FxHashMap::default(), false);
    for stmt in &mut block.stmts {
        coder.site = stmt.site;
        let is_new = |repeat: &&Loop| {
            let is_filled = |init| repeat.trips().is_some_and(|trips| lengths.get(init) == Some(&trips));
            // The workers may have more to share in the loops inside a few trips.
            let is_short = repeat.limit.and_then(Atom::as_int).is_some_and(|trips| trips <= LONGEST as i64);
            !repeat.in_kernel && !is_short && !repeat.inits.is_empty() && repeat.inits.iter().all(is_filled)
        };
        if let Some(pass) = stmt.op.as_loop().filter(is_new).and_then(|repeat| as_pass(coder, repeat)) {
            (stmt.op, found) = (Op::Pass(Box::new(pass)), true);
        }
        match &mut stmt.op {
            Op::Pass(pass) if pass.axes.is_empty() && pass.layout.is_none() => {
                let written =
                    pass.sinks_with(&stmt.results).filter(|own| matches!(own.0.kind, SinkKind::Write));
                lengths.extend(written.map(|(_, own)| (Atom::from(own[0]), pass.size)));
            }
            Op::If { .. } | Op::Loop(_) => {
                stmt.op.blocks_mut().into_iter().for_each(|inner| found |= in_block(coder, inner));
            }
            _ => {}
        }
    }
    found
}

/// Each version of a column that `repeat` carries becomes a scalar, which holds the element of the trip.
fn as_pass(coder: &mut Coder, repeat: &Loop) -> Option<Pass> {
    let origins = Origins::through_stores(&repeat.body);
    let versions = origins.reached(repeat.params.iter().copied().collect());
    let columns = origins.common(&repeat.params.iter().map(|&param| (param, param)).collect());
    let is_version = |column: Var| versions.contains(&column);
    let is_spoilt = repeat.body.any(&mut |stmt| {
        match stmt.op {
            Op::Load { column, index } | Op::Store { column, index, .. } => {
                is_version(column) && index != repeat.counter.into()
            }
            // Anything else may be long enough to share among the workers by itself.
            ref op => {
                !(op.is_arithmetic()
                    || op.is_check() && !op.is_effect()
                    || matches!(op, Op::If { .. } | Op::Loop(_)))
            }
        }
    });
    let ends = repeat.body.yields[1..].iter().map(|next| columns.get(&next.var()?).copied());
    let is_whole = versions.iter().all(|var| columns.contains_key(var));
    (!is_spoilt && is_whole && ends.eq(repeat.params.iter().map(|&param| Some(param)))).then_some(())?;

    let names = Names::of(versions.iter().map(|&var| (var, coder.scalar(coder.type_of(var)).into())));
    let (mut trip, mut sinks) = (repeat.body.clone(), Vec::new());
    coder.rewrite(&mut trip, &mut |coder, stmt| {
        let op = match stmt.op {
            Op::Load { column, .. } if is_version(column) => Op::Select(TRUE, column.into(), column.into()),
            Op::Store { column, value, .. } if is_version(column) => Op::Select(TRUE, value, value),
            op => op,
        };
        coder.stmts.push(Stmt { op, ..stmt });
    });
    let body = coder.actions(|coder| {
        for (&param, column) in repeat.params.iter().zip(repeat.inits.iter().filter_map(|init| init.var())) {
            coder.push(vec![names.var(param)], Op::Load { column, index: repeat.counter.into() });
        }
        trip.stmts.iter_mut().for_each(|stmt| stmt.rename(&|atom| names.get(atom)));
        coder.stmts.extend(trip.stmts);
        sinks = coder.write_all(names.all(&trip.yields[1..]));
    });
    Some(Pass { on: repeat.on, ..plain_pass(repeat.trips()?, repeat.counter, sinks, body) })
}
