//! Where all rows of a nested array of floats have one length, makes it as a grid is made, and finds its rows without their offsets.
//! So `[[f64]]` is tiled, vectorised and shared out as `grid2<f64>` is. Rows that hold ints are left for the SELL form.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Axis, Block, Op, Operator, Pass, Program, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use crate::coder::{Coder, Names, ZERO, plain_pass};

/// Gives whether it changed anything. The simplifier may then find more rows to be of one length.
pub fn find(program: &mut Program) -> bool {
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let Some(site) = body.stmts.first().map(|first| first.site) else { continue };
        let (mut coder, mut rectangles) = (Coder::new(vars, site), Rectangles::default());
        rectangles.block(&mut coder, body);
        if !rectangles.widths.is_empty() {
            found = true;
            rectangles.compute_offsets(&mut coder, body);
        }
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
        let (mut kept_sinks, mut kept_results, mut widths) = (Vec::new(), Vec::new(), Vec::new());
        for (sink, own) in pass.sinks_with(&stmt.results) {
            match (&sink.kind, puts(&row.body, sink.name)) {
                (kind, 0) => {
                    let is_sum = matches!(kind, SinkKind::Scan(operator) if is_plain_sum(operator));
                    let is_width = is_sum && pass.written(sink.name) == Some(row.size);
                    widths.extend(is_width.then_some((own[0], row.size)));
                    kept_sinks.push(sink.clone());
                    kept_results.extend(own);
                }
                (_, count) if count < puts(&pass.body, sink.name) => return None,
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
                    writes.iter().find_map(|(name, sinks)| Some((put_to(own, *name)?, sinks)))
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

    fn compute_offsets(&self, coder: &mut Coder, body: &mut Block) {
        let mut sources: FxHashMap<Var, [Atom; 2]> = FxHashMap::default();
        body.walk(&mut |stmt| {
            let (vars, [first, second]) = match &stmt.op {
                Op::If { then, otherwise, .. } => {
                    (stmt.results.clone(), [&then.yields[..], &otherwise.yields])
                }
                Op::Loop(repeat) => (
                    [&stmt.results[..], &repeat.params].concat(),
                    [&repeat.inits[..], &repeat.body.yields[1..]],
                ),
                _ => return,
            };
            sources.extend(vars.into_iter().zip(first.iter().zip(second).map(|(&a, &b)| [a, b]).cycle()));
        });
        coder.rewrite(body, &mut |coder, mut stmt| {
            if let Op::Load { column, index } = stmt.op
                && let Some(width) = self.width(column, &sources)
            {
                stmt.op = Op::Binary(Binary::Mul, index, width);
            }
            coder.stmts.push(stmt);
        });
    }

    /// The one that all columns have which `offsets` may be.
    fn width(&self, offsets: Var, sources: &FxHashMap<Var, [Atom; 2]>) -> Option<Atom> {
        let (mut open, mut seen, mut found) = (vec![offsets], FxHashSet::default(), None);
        while let Some(var) = open.pop() {
            match self.widths.get(&var) {
                _ if !seen.insert(var) => {}
                Some(&width) => (*found.get_or_insert(width) == width).then_some(())?,
                None => open.extend(sources.get(&var)?.iter().filter_map(|atom| atom.var())),
            }
        }
        found
    }
}

fn is_plain_sum(operator: &Operator) -> bool {
    operator.neutral == [ZERO] && operator.components().is_some_and(|ops| ops[..] == [Binary::Add])
}

fn put_to(stmt: &Stmt, name: Var) -> Option<&[Atom]> {
    match &stmt.op {
        Op::Put { sink, values } if *sink == name => Some(values),
        _ => None,
    }
}

fn puts(block: &Block, name: Var) -> usize {
    let mut count = 0;
    block.walk(&mut |stmt| count += usize::from(put_to(stmt, name).is_some()));
    count
}
