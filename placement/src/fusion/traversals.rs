//! Where the loops inside a pass read each cell of a new grid once, as in `sum_along(a * b, 0)`, computes the cells there.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Program, SinkKind, Stmt, Var};

use super::indices::{Indices, axes_of};
use crate::coder::{Coder, Names, TRUE, atoms, uses};

/// How many statements may lie between the two passes.
const WINDOW: usize = 200;

struct Fuser {
    indices: Indices,
    uses: FxHashMap<Var, usize>,
    found: bool,
}

/// Gives whether it found any. The simplifier then removes the grids.
pub fn fuse(program: &mut Program) -> bool {
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let Some(site) = body.stmts.first().map(|first| first.site) else { continue };
        let mut fuser = Fuser { indices: Indices::of(body), uses: uses(body), found: false };
        fuser.block(&mut Coder::new(vars, site), body);
        found |= fuser.found;
    }
    found
}

impl Fuser {
    fn block(&mut self, coder: &mut Coder, block: &mut Block) {
        for at in 0..block.stmts.len() {
            let (before, [stmt, ..]) = block.stmts.split_at_mut(at) else { continue };
            stmt.op.blocks_mut().into_iter().for_each(|inner| self.block(coder, inner));
            let Op::Pass(consumer) = &mut stmt.op else { continue };
            // Anything else may change what the producer reads, or show which of two errors comes first.
            let is_passed = |own: &&mut Stmt| {
                let is_quiet =
                    || !own.any(&mut |inner| inner.op.is_effect() || matches!(inner.op, Op::Call { .. }));
                own.op.is_arithmetic() || own.op.is_check() || matches!(own.op, Op::Pass(_)) && is_quiet()
            };
            for producer in before.iter_mut().rev().take(WINDOW).take_while(is_passed) {
                self.join(coder, producer, consumer);
            }
        }
    }

    fn join(&mut self, coder: &mut Coder, stmt: &mut Stmt, consumer: &mut Pass) {
        let Op::Pass(producer) = &mut stmt.op else { return };
        if producer.axes.is_empty()
            || producer.on != consumer.on
            || producer.layout != consumer.layout
            || !is_light(producer)
        {
            return;
        }
        let written =
            producer.sinks_with(&stmt.results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Write));
        let cells: Vec<(Var, Atom)> =
            written.filter_map(|(sink, own)| Some((own[0], producer.written(sink.name)?))).collect();
        let outer = axes_of(consumer);
        for inner in &mut consumer.body.stmts {
            let Op::Pass(inner) = &mut inner.op else { continue };
            let axes = [outer.clone(), axes_of(inner)].concat();
            let traversal = |(at, own): (usize, &Stmt)| {
                let Op::Load { column, index } = own.op else { return None };
                let &(_, value) =
                    cells.iter().find(|cell| cell.0 == column && self.uses.get(&column) == Some(&1))?;
                Some((at, column, index, value, self.order(&producer.axes, &axes, index)?))
            };
            let found: Vec<_> = inner.body.stmts.iter().enumerate().filter_map(traversal).collect();
            let Some((first, _, index, _, order)) = found.first() else { continue };
            let moved: Vec<_> = found.iter().filter(|own| own.2 == *index).collect();
            let moves_all = moved.len() == producer.sinks.len();
            let mut names =
                Names::of(producer.axes.iter().zip(order).map(|(own, axis)| (own.index, axis.index.into())));
            names.bind(&[producer.index], [*index]);
            coder.site = stmt.site;
            let formula = coder.actions(|coder| {
                let staying = || cells.iter().filter(|cell| moved.iter().all(|load| load.1 != cell.0));
                for own in &producer.body.stmts {
                    let stored = staying().find(|cell| atoms(&own.results) == [cell.1]);
                    match stored.filter(|_| own.op.loaded().is_none()) {
                        // What is stored in any case is not computed twice.
                        Some(&(column, _)) => names.bind(&own.results, [coder.load(column, *index)]),
                        None if matches!(own.op, Op::Put { .. }) || own.op.is_check() && !moves_all => {}
                        None => coder.splice([own], &mut names),
                    }
                }
            });
            for &&(at, _, _, value, _) in &moved {
                inner.body.stmts[at].op = Op::Select(TRUE, names.get(value), names.get(value));
            }
            formula
                .walk(&mut |own| self.uses.extend(own.op.loaded().map(|(column, _)| (column, usize::MAX))));
            inner.body.stmts.splice(*first..*first, formula.stmts);
            if moves_all {
                producer.size = Atom::int(0);
                producer.axes.iter_mut().for_each(|axis| axis.extent = Atom::int(0));
                consumer.fused.push(stmt.site);
                consumer.fused.append(&mut producer.fused);
            }
            self.found = true;
            return;
        }
    }

    /// The `axes` of a nest in the order of those of a `grid`, if `index` then goes over all its cells.
    fn order(&self, grid: &[Axis], axes: &[Axis], index: Atom) -> Option<Vec<Axis>> {
        const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        let index = self.indices.get(index).filter(|_| grid.len() == axes.len())?;
        let fits = |order: &Vec<Axis>| {
            grid.iter().zip(order).all(|(a, b)| a.extent == b.extent)
                && self.indices.position(order).as_ref() == Some(&index)
        };
        ORDERS.iter().map(|order| order.iter().filter_map(|&k| axes.get(k).copied()).collect()).find(fits)
    }
}

/// Whether its points have no loops, and do nothing but fail or give it values.
fn is_light(pass: &Pass) -> bool {
    let is_pure =
        |op: &Op| op.is_arithmetic() || op.is_check() || matches!(op, Op::Load { .. } | Op::If { .. });
    let gives = |own: &Stmt| {
        own.results.is_empty() && pass.sinks.iter().any(|sink| own.op.put_to(sink.name).is_some())
    };
    !pass.piecewise
        && pass.body.stmts.iter().all(|own| gives(own) || !own.any(&mut |inner| !is_pure(&inner.op)))
}
