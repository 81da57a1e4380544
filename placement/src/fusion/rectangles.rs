//! Where all rows of a nested array of floats have one length, makes it as a grid is made, and finds its rows without their offsets.
//! So `[[f64]]` is tiled, vectorised and shared out as `grid2<f64>` is. Rows that hold ints are left for the SELL form.

use rustc_hash::FxHashMap;
use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Program, Sink, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::origins::Origins;
use super::short_loops::LONGEST;
use crate::coder::{Coder, Names, ONE, ZERO, plain_pass};

/// Gives whether it changed anything. The simplifier may then find more rows to be of one length.
pub fn find(program: &mut Program) -> bool {
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let Some(site) = body.stmts.first().map(|first| first.site) else { continue };
        let (mut coder, mut rectangles) = (Coder::new(vars, site), Rectangles::default());
        rectangles.block(&mut coder, body);
        found |= !rectangles.widths.is_empty();
        body.walk(&mut |stmt| rectangles.widths.extend(short_rows(stmt, coder.vars)));
        found |= !rectangles.widths.is_empty() && rectangles.compute_offsets(&mut coder, body);
    }
    found
}

#[derive(Default)]
struct Rectangles {
    /// The length of the rows, by their column of offsets.
    widths: FxHashMap<Var, Atom>,
}

impl Rectangles {
    fn block(&mut self, coder: &mut Coder, block: &mut Block) {
        let stmts = std::mem::take(&mut block.stmts);
        let write = |coder: &mut Coder| {
            for mut stmt in stmts {
                let mut grids = Vec::new();
                if matches!(stmt.op, Op::If { .. } | Op::Loop(_)) {
                    stmt.op.blocks_mut().into_iter().for_each(|inner| self.block(coder, inner));
                }
                coder.site = stmt.site;
                while let Some(grid) = self.take_cells(coder, &mut stmt) {
                    grids.extend(grid.stmts);
                }
                coder.stmts.push(stmt);
                coder.stmts.extend(grids);
            }
        };
        block.stmts = coder.actions(write).stmts;
    }

    /// Takes an inner pass of one size for all points out of `stmt`, and gives what does its work over a grid.
    fn take_cells(&mut self, coder: &mut Coder, stmt: &mut Stmt) -> Option<Block> {
        // Any other check may be that of the width.
        let is_simple = |op: &Op| match op {
            Op::Check { fault, .. } => *fault == FaultKind::View,
            _ => op.is_arithmetic() || op.is_check() || op.loaded().is_some(),
        };
        let Op::Pass(pass) = &stmt.op else { return None };
        (pass.axes.is_empty() && !pass.uneven && !pass.piecewise && pass.layout.is_none()).then_some(())?;
        let at = pass
            .body
            .stmts
            .iter()
            .position(|own| !is_simple(&own.op) && !matches!(own.op, Op::Put { .. }))?;
        let Op::Pass(row) = &pass.body.stmts[at].op else { return None };
        (row.sinks.is_empty() && row.axes.is_empty() && !stmt.any(&mut |own| own.op.is_effect()))
            .then_some(())?;
        row.size.var().is_none_or(|width| stmt.free_vars().contains(&width)).then_some(())?;

        let (mut sinks, mut results, mut counts, mut writes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut kept_sinks, mut kept_results) = (Vec::new(), Vec::new());
        let widths: Vec<_> = offsets(stmt, pass).filter(|&(_, width)| width == row.size).collect();
        for (sink, own) in pass.sinks_with(&stmt.results) {
            match (&sink.kind, row.body.puts(sink.name)) {
                (_, 0) => {
                    kept_sinks.push(sink.clone());
                    kept_results.extend(own);
                }
                (_, count) if count < pass.body.puts(sink.name) => return None,
                (SinkKind::Append(_), 1)
                    if own[1..].iter().all(|&column| coder.type_of(column).is_float()) =>
                {
                    let names: Vec<Var> = own[1..].iter().map(|_| coder.scalar(ScalarType::Int)).collect();
                    row.written(sink.name)?;
                    sinks.extend(names.iter().map(|&name| Sink { name, kind: SinkKind::Write }));
                    results.extend(&own[1..]);
                    counts.push(own[0]);
                    writes.push((sink.name, names));
                }
                (SinkKind::Reduce(_), _) => {
                    sinks.push(sink.clone());
                    results.extend(own);
                }
                _ => return None,
            }
        }
        (!counts.is_empty() && !widths.is_empty()).then_some(())?;

        let axes = vec![
            Axis { index: coder.twin(pass.index), extent: pass.size },
            Axis { index: coder.twin(row.index), extent: row.size },
        ];
        let body = coder.actions(|coder| {
            let mut names =
                Names::of([(pass.index, axes[0].index.into()), (row.index, axes[1].index.into())]);
            coder.splice(pass.body.stmts[..at].iter().filter(|own| is_simple(&own.op)), &mut names);
            for own in &row.body.stmts {
                let Some((values, sinks)) =
                    writes.iter().find_map(|(name, sinks)| Some((own.op.put_to(*name)?, sinks)))
                else {
                    coder.splice([own], &mut names);
                    continue;
                };
                for (&sink, &value) in sinks.iter().zip(values) {
                    coder.push(Vec::new(), Op::Put { sink, values: vec![names.get(value)] });
                }
            }
        });
        let grid = coder.actions(|coder| {
            counts
                .iter()
                .for_each(|&count| coder.push(vec![count], Op::Binary(Binary::Mul, pass.size, row.size)));
            let cells = plain_pass(counts[0], coder.scalar(ScalarType::Int), sinks, body);
            coder.push(
                results,
                Op::Pass(Box::new(Pass { axes, on: pass.on, fused: pass.fused.clone(), ..cells })),
            );
        });
        self.widths.extend(widths);
        let Op::Pass(pass) = &mut stmt.op else { return None };
        pass.body.stmts.remove(at);
        (pass.sinks, stmt.results) = (kept_sinks, kept_results);
        Some(grid)
    }

    /// Gives whether any was read.
    fn compute_offsets(&self, coder: &mut Coder, body: &mut Block) -> bool {
        let (widths, mut found) = (Origins::new(body, copied_offsets).common(&self.widths), false);
        coder.rewrite(body, &mut |coder, mut stmt| {
            if let Op::Load { column, index } = stmt.op
                && let Some(&width) = widths.get(&column)
            {
                (stmt.op, found) = (Op::Binary(Binary::Mul, index, width), true);
            }
            coder.stmts.push(stmt);
        });
        found
    }
}

/// Whether `stmt` is a pass that appends floats and nothing else.
pub(super) fn appends_floats(stmt: &Stmt, vars: &Vars) -> bool {
    let Op::Pass(pass) = &stmt.op else { return false };
    let appends = pass.sinks_with(&stmt.results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Append(_)));
    let mut values = appends.flat_map(|(_, results)| &results[1..]).peekable();
    values.peek().is_some() && values.all(|&column| vars.ty(column).scalar().is_float())
}

/// The columns of offsets that `stmt` makes for rows of floats, if their length is a small constant, with that.
pub(super) fn short_rows(stmt: &Stmt, vars: &Vars) -> Vec<(Var, Atom)> {
    let is_short = |width: &Atom| width.as_int().is_some_and(|width| width <= LONGEST as i64);
    match &stmt.op {
        Op::Pass(pass) if appends_floats(stmt, vars) => {
            offsets(stmt, pass).filter(|own| is_short(&own.1)).collect()
        }
        _ => Vec::new(),
    }
}

/// Each result that may hold offsets, with the length that a point gives.
fn offsets<'s>(stmt: &'s Stmt, pass: &'s Pass) -> impl Iterator<Item = (Var, Atom)> {
    pass.sinks_with(&stmt.results).filter_map(|(sink, results)| {
        let SinkKind::Scan(operator) = &sink.kind else { return None };
        let is_sum = operator.neutral == [ZERO] && operator.components()? == [Binary::Add];
        is_sum.then_some((results[0], pass.written(sink.name)?))
    })
}

/// Those that `stmt` makes from the lengths of other rows, with the offsets of these.
fn copied_offsets(stmt: &Stmt) -> Vec<(Var, Var)> {
    let Op::Pass(pass) = &stmt.op else { return Vec::new() };
    let formula = |atom: Atom| {
        pass.body
            .stmts
            .iter()
            .find(|own| own.results.first().copied() == atom.var() && !own.results.is_empty())
            .map(|own| &own.op)
    };
    let source = |(result, length)| {
        let &Op::Binary(Binary::Sub, end, start) = formula(length)? else { return None };
        let ((column, next), (same, row)) = (formula(end)?.loaded()?, formula(start)?.loaded()?);
        let follows =
            matches!(*formula(next)?, Op::Binary(Binary::Add, own, step) if (own, step) == (row, ONE));
        (column == same && follows).then_some((result, column))
    };
    offsets(stmt, pass).filter_map(source).collect()
}
