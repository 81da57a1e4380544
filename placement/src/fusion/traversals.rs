//! Where the loops inside a pass read each cell of a new grid once, as in `sum_along(a * b, 0)`, computes the cells there.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Program, SinkKind, Stmt, Var};

use super::assignments::is_simple;
use super::in_each_body;
use super::indices::{Indices, axes_of};
use crate::coder::{Coder, Names, TRUE, ZERO, atoms, uses};

/// How many statements may lie between the two passes.
const WINDOW: usize = 200;

struct Fuser {
    indices: Indices,
    uses: FxHashMap<Var, usize>,
    /// The grids whose cells are now computed where they are read.
    moved: FxHashSet<Var>,
}

/// Gives whether it found any. The simplifier then removes the grids.
pub fn fuse(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| {
        let mut fuser = Fuser { indices: Indices::of(body), uses: uses(body), moved: FxHashSet::default() };
        fuser.block(coder, body);
        !fuser.moved.is_empty()
    })
}

impl Fuser {
    fn block(&mut self, coder: &mut Coder, block: &mut Block) {
        for at in 0..block.stmts.len() {
            let (before, [stmt, ..]) = block.stmts.split_at_mut(at) else { continue };
            stmt.op.blocks_mut().into_iter().for_each(|inner| self.block(coder, inner));
            let Op::Pass(consumer) = &mut stmt.op else { continue };
            if !consumer.body.stmts.iter().any(|own| matches!(own.op, Op::Pass(_))) {
                continue;
            }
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
            || (producer.on, &producer.layout) != (consumer.on, &consumer.layout)
            || !is_light(producer)
        {
            return;
        }
        let written =
            producer.sinks_with(&stmt.results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Write));
        let cells: FxHashMap<Var, Atom> =
            written.filter_map(|(sink, own)| Some((own[0], producer.written(sink.name)?))).collect();
        let (outer, before) = (axes_of(consumer), self.moved.len());
        coder.site = stmt.site;
        for inner in &mut consumer.body.stmts {
            let Op::Pass(inner) = &mut inner.op else { continue };
            let (axes, stmts) =
                ([outer.clone(), axes_of(inner)].concat(), std::mem::take(&mut inner.body.stmts));
            let write = |coder: &mut Coder| {
                for mut own in stmts {
                    if let Op::Load { column, index } = own.op
                        && let Some(&cell) = cells.get(&column).filter(|_| self.uses.get(&column) == Some(&1))
                        && let Some(order) = self.order(&producer.axes, &axes, index)
                    {
                        self.moved.insert(column);
                        let value = self.compute(coder, (producer, &cells), index, &order).get(cell);
                        own.op = Op::Select(TRUE, value, value);
                    }
                    coder.stmts.push(own);
                }
            };
            inner.body.stmts = coder.actions(write).stmts;
        }
        if self.moved.len() > before && stmt.results.iter().all(|result| self.moved.contains(result)) {
            // Its checks have moved too.
            producer.size = ZERO;
            producer.axes.iter_mut().for_each(|axis| axis.extent = ZERO);
            consumer.fused.push(stmt.site);
            consumer.fused.append(&mut producer.fused);
        }
    }

    /// Writes the point of `producer` at `index`. A cell that has other readers is stored in any case, and so is not computed again.
    fn compute(
        &mut self,
        coder: &mut Coder,
        (producer, cells): (&Pass, &FxHashMap<Var, Atom>),
        index: Atom,
        axes: &[Axis],
    ) -> Names {
        let mut names =
            Names::of(producer.axes.iter().zip(axes).map(|(own, axis)| (own.index, axis.index.into())));
        names.bind(&[producer.index], [index]);
        for own in producer.body.stmts.iter().filter(|own| !matches!(own.op, Op::Put { .. })) {
            let holds = |&(column, &cell): &(&Var, &Atom)| {
                atoms(&own.results) == [cell] && self.uses.get(column) > Some(&1)
            };
            match cells.iter().filter(holds).map(|(&column, _)| column).min() {
                Some(column) => names.bind(&own.results, [coder.load(column, index)]),
                None => coder.splice([own], &mut names),
            }
            own.walk(&mut |inner| {
                self.uses.extend(inner.op.loaded().map(|(column, _)| (column, usize::MAX)))
            });
        }
        names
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
    let is_pure = |op: &Op| is_simple(op) || matches!(op, Op::If { .. });
    let gives = |own: &Stmt| {
        own.results.is_empty() && pass.sinks.iter().any(|sink| own.op.put_to(sink.name).is_some())
    };
    !pass.piecewise
        && pass.body.stmts.iter().all(|own| gives(own) || !own.any(&mut |inner| !is_pure(&inner.op)))
}
