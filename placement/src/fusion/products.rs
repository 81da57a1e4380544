//! Takes a matrix product out of a nest of `for` loops, whatever their order and whatever else they do. A pass over a grid works out its sums,
//! for a strip of rows at a time, and so runs in tiles. The nest is left with reading them.
//!
//! The nest may be a triangle. The grid then spans the widest row of the strip, and no row that is empty. Each read and each check in it
//! depends on the row or on the column alone, so the nest would have made it too.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Axis, Block, Loop, LoopKind, Op, Pass, Program, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

use super::in_each_body;
use super::updates::{as_reduction, counted};
use crate::coder::{Coder, Names, ONE, TRUE, ZERO, atoms, plain_pass};
use crate::kernel::{Affine, Slope, only_reads};
use crate::loops::stores_move;

const MOST_STATEMENTS: usize = 300;
const FEWEST_LINES: i64 = 16;
/// The terms of a sum, and of the widest row, that pay for storing the sums. A nest that goes along memory keeps up until what a row
/// reads outgrows the second cache.
const FEWEST_TERMS: [i64; 2] = [256, 1 << 17];
const FEWEST_STRIDED_TERMS: [i64; 2] = [64, 1 << 12];
/// A strip has up to so many sums, unless that leaves it fewer rows than this.
const STRIP_POINTS: Atom = Atom::int(1 << 22);
const STRIP_ROWS: Atom = Atom::int(64);
/// With this many strips, a quarter more sums are worked out than a triangle has.
const TRIANGLE_STRIPS: Atom = Atom::int(4);

/// Statements, and the place among them of a loop or a pass.
#[derive(Clone)]
struct Level {
    stmts: Vec<Stmt>,
    at: usize,
}

struct Product {
    /// With the loop over the rows, that over the columns, and the sum. Each stands for the body of the loop before.
    levels: [Level; 3],
    /// The columns that each row has more than the one before.
    growth: i64,
    /// By how many columns each row starts further to the right.
    shift: i64,
    /// What a sum needs of the statements before it.
    needed: Vec<Stmt>,
    /// The rows, the columns of one and the terms of a sum, and what gives them. An empty row may have fewer than no columns.
    sizes: [Atom; 3],
    sizing: Vec<Stmt>,
}

/// Gives whether it found any.
pub fn take_out(program: &mut Program) -> bool {
    in_each_body(program, in_block)
}

fn in_block(coder: &mut Coder, block: &mut Block) -> bool {
    let mut found = false;
    let rewritten = coder.actions(|coder| {
        for mut stmt in std::mem::take(&mut block.stmts) {
            coder.site = stmt.site;
            if Product::of(coder, &stmt).and_then(|product| product.write(coder, &stmt)).is_some() {
                found = true;
                continue;
            }
            // The trips of a batch of small products would no longer run on a device.
            let is_walked = |own: &Loop| own.trips().is_none() || !stores_move(own);
            if matches!(stmt.op, Op::If { .. }) || stmt.op.as_loop().is_some_and(is_walked) {
                stmt.op.blocks_mut().into_iter().for_each(|inner| found |= in_block(coder, inner));
            }
            coder.stmts.push(stmt);
        }
    });
    block.stmts = rewritten.stmts;
    found
}

impl Level {
    /// Each loop and pass among `stmts` as it is, and then each loop as a reduction.
    fn all(coder: &mut Coder, stmts: &[Stmt]) -> Vec<Level> {
        let repeats = |stmt: &Stmt| matches!(stmt.op, Op::Loop(_) | Op::Pass(_));
        let places = || (0..stmts.len()).filter(|&at| repeats(&stmts[at]));
        let reduced = places().filter_map(|at| {
            let own = as_reduction(coder, &stmts[at])?;
            Some(Level {
                stmts: [&stmts[..at], &own, &stmts[at + 1..]].concat(),
                at: at + own.iter().rposition(repeats)?,
            })
        });
        places().map(|at| Level { stmts: stmts.to_vec(), at }).chain(reduced).collect()
    }

    fn stmt(&self) -> &Stmt {
        &self.stmts[self.at]
    }

    fn inner(&self, coder: &mut Coder) -> Vec<Level> {
        counted(self.stmt()).map_or(Vec::new(), |own| Level::all(coder, &own.body.stmts))
    }

    /// With `stmts` as the body of its loop.
    fn around(mut self, stmts: Vec<Stmt>) -> Level {
        self.stmts[self.at].op.blocks_mut()[0].stmts = stmts;
        self
    }
}

impl Product {
    /// It has variables of its own.
    fn of(coder: &mut Coder, stmt: &Stmt) -> Option<Product> {
        let nest = counted(stmt).filter(|own| own.body.stmts.iter().any(|own| counted(own).is_some()))?;
        (stmt.size() <= MOST_STATEMENTS
            && !stmt.any(&mut |own| own.op.is_observed() || matches!(own.op, Op::Call { .. })))
        .then_some(())?;
        (!is_rectangle(nest)).then_some(())?;
        let copy = Names::default().copy(stmt, |var| coder.twin(var));
        for rows in Level::all(coder, &[copy]) {
            for columns in rows.inner(coder) {
                for sum in columns.inner(coder) {
                    let levels = [rows.clone(), columns.clone(), sum];
                    if let Some(product) = [0, 1].into_iter().find_map(|shift| Product::at(&levels, shift)) {
                        return Some(product);
                    }
                }
            }
        }
        None
    }

    fn at(levels: &[Level; 3], shift: i64) -> Option<Product> {
        let (rows, columns, stmt) =
            (counted(levels[0].stmt())?, counted(levels[1].stmt())?, levels[2].stmt());
        let Op::Pass(sum) = &stmt.op else { return None };
        (sum.axes.is_empty() && sum.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Reduce(_))))
            .then_some(())?;
        let before = || levels.iter().flat_map(|level| &level.stmts[..level.at]);
        let along = |counters: &[(Var, i64)]| Affine::of(counters).through(before().chain(&sum.body.stmts));
        let (by_row, by_column) =
            (along(&[(rows.counter, 1), (columns.counter, -shift)]), along(&[(columns.counter, 1)]));
        let (by_term, sides) = (along(&[(sum.index, 1)]), [&by_row, &by_column]);
        let sizes = [rows.trips()?, columns.trips()?, sum.size];
        let mut sizing = slice(levels, sizes.iter().filter_map(|size| size.var()).collect(), |_, _| false)?;
        unclamp(&mut sizing, sizes[1]);
        let Slope::By(growth @ -1..=1) = Affine::of(&[(rows.counter, 1)]).through(&sizing).slope(sizes[1])
        else {
            return None;
        };
        (sizing.iter().all(|own| own.op.is_arithmetic()) && (shift == 0 || growth == -1)).then_some(())?;

        let is_sided = |own: &Stmt| only_reads(own) && sides.iter().any(|side| side.reads_fixed(own));
        let is_index =
            |own: &Stmt| own.op.is_arithmetic() && sides.iter().any(|side| side.is_fixed(own.results[0]));
        let is_term =
            |own: &Stmt| own.op.is_cheap() || matches!(own.op, Op::Put { .. }) && own.results.is_empty();
        let reads = |side: &Affine| {
            let moves = |(_, index)| !side.is_fixed(index) && !by_term.is_fixed(index);
            sum.body.stmts.iter().any(|own| own.op.loaded().is_some_and(moves))
        };
        // A read may rely on any check before it, but on that of an index only if it is computed from that.
        let guards = |own: &Stmt, wanted: &FxHashSet<Var>| match own.op {
            Op::Bounds { index: Atom::Var(index), .. } if !is_sided(own) => wanted.contains(&index),
            _ => only_reads(own) && own.any(&mut |own| own.op.is_check()),
        };
        let needed = slice(levels, stmt.free_vars(), guards)?;
        let holds = sides.iter().all(|side| side.is_fixed(sum.size) && reads(side))
            && sum.body.stmts.iter().all(|own| is_sided(own) || is_index(own) || is_term(own))
            && needed.iter().all(|own| is_sided(own) || own.op.is_arithmetic());
        holds.then(|| Product { levels: levels.clone(), growth, shift, needed, sizes, sizing })
    }

    /// Writes a choice between the strips and `plain`, by the sizes.
    fn write(&self, coder: &mut Coder, plain: &Stmt) -> Option<()> {
        let (rows, columns) = (counted(self.levels[0].stmt())?, counted(self.levels[1].stmt())?);
        let mut names = Names::of([(rows.counter, ZERO), (columns.counter, ZERO)]);
        coder.splice(&self.sizing, &mut names);
        let [height, first_width, terms] = self.sizes.map(|size| names.get(size));
        let last = coder.sub(height, ONE);
        let widest = if self.growth > 0 { coder.add(first_width, last) } else { first_width };
        let [of_sum, of_row] = if plain.any(&mut strides) { FEWEST_STRIDED_TERMS } else { FEWEST_TERMS };
        let bars = [
            (FEWEST_LINES, height),
            (FEWEST_LINES, widest),
            (of_sum, terms),
            (of_row, coder.mul(widest, terms)),
        ];
        let is_large = bars.into_iter().fold(TRUE, |all, (least, size)| {
            let holds = coder.binary(Binary::Le, Atom::int(least), size);
            coder.binary(Binary::And, all, holds)
        });
        coder.branch(is_large, &plain.results, |coder, is_large| {
            if !is_large {
                return coder.inline(
                    &Block { stmts: vec![plain.clone()], yields: atoms(&plain.results) },
                    Names::default(),
                );
            }
            let mut most = coder.binary(Binary::Div, STRIP_POINTS, widest);
            if self.growth != 0 {
                let share = coder.div_ceil(height, TRIANGLE_STRIPS);
                most = coder.binary(Binary::Min, most, share);
            }
            let most = coder.binary(Binary::Max, most, STRIP_ROWS);
            let strips = coder.div_ceil(height, most);
            coder.stmts.extend_from_slice(&self.levels[0].stmts[..self.levels[0].at]);
            let results =
                coder.fold((LoopKind::Serial, strips), rows.inits.clone(), |coder, strip, state| {
                    let top = coder.mul(strip, most);
                    let rest = coder.sub(height, top);
                    let count = coder.binary(Binary::Min, rest, most);
                    self.strip(coder, [rows, columns], [top, count, first_width], state)
                });
            atoms(&results)
        });
        Some(())
    }

    /// Writes the sums of `count` rows from `top`, and then those rows. It gives what they leave.
    fn strip(
        &self,
        coder: &mut Coder,
        [rows, columns]: [&Loop; 2],
        [top, count, first_width]: [Atom; 3],
        state: &[Var],
    ) -> Vec<Atom> {
        let (mut first, mut end) = (top, coder.add(top, count));
        let mut width = first_width;
        if self.growth > 0 {
            let first_filled = coder.sub(ONE, first_width);
            first = coder.binary(Binary::Max, first, first_filled);
            width = coder.sub(end, first_filled);
        } else if self.growth < 0 {
            end = coder.binary(Binary::Min, end, first_width);
            width = coder.sub(first_width, first);
        }
        let [height, width] =
            [coder.sub(end, first), width].map(|extent| coder.binary(Binary::Max, extent, ZERO));
        let axes = [height, width].map(|extent| Axis { index: coder.scalar(ScalarType::Int), extent });
        let [outer, middle, mut inner] = self.levels.clone();
        let sum = inner.stmts.remove(inner.at);
        let sinks: Vec<_> = sum
            .results
            .iter()
            .map(|_| Sink { name: coder.scalar(ScalarType::Int), kind: SinkKind::Write })
            .collect();
        let body = coder.actions(|coder| {
            let [row, column] = axes.map(|axis| Atom::from(axis.index));
            let column = if self.shift == 0 { column } else { coder.sub(column, row) };
            let mut names = Names::of([(rows.counter, coder.add(row, first)), (columns.counter, column)]);
            coder.splice(self.needed.iter().chain([&sum]), &mut names);
            for (sink, value) in sinks.iter().zip(names.all(&sum.results)) {
                coder.push(Vec::new(), Op::Put { sink: sink.name, values: vec![value] });
            }
        });
        let grids: Vec<Var> = sum.results.iter().map(|&var| coder.column(coder.type_of(var))).collect();
        let (size, index) = (coder.mul(height, width), coder.scalar(ScalarType::Int));
        let pass = Pass { axes: axes.into(), on: rows.on, ..plain_pass(size, index, sinks, body) };
        coder.push(grids.clone(), Op::Pass(Box::new(pass)));

        let reads = coder.actions(|coder| {
            let (row, pitch) = (coder.sub(rows.counter, first), coder.add(width, Atom::int(self.shift)));
            let index = coder.offset(row, pitch, columns.counter);
            sum.results
                .iter()
                .zip(grids)
                .for_each(|(&var, column)| coder.push(vec![var], Op::Load { column, index }));
        });
        inner.stmts.splice(inner.at..inner.at, reads.stmts);
        let counter = coder.twin(rows.counter);
        let row = Stmt {
            results: vec![rows.counter],
            op: Op::Binary(Binary::Add, top, counter.into()),
            site: coder.site,
        };
        let stmts = [vec![row], middle.around(inner.stmts).stmts].concat();
        let body = Block { stmts, yields: rows.body.yields.clone() };
        let own =
            Loop { counter, limit: Some(count), inits: atoms(state), body, expect: None, ..rows.clone() };
        coder.push(outer.stmt().results.clone(), Op::Loop(Box::new(own)));
        atoms(&outer.stmt().results)
    }
}

/// Whether it is two loops and then the sum, in a rectangle. Its own kernel runs that in tiles.
fn is_rectangle(rows: &Loop) -> bool {
    let Some((last, before)) = rows.body.stmts.split_last() else { return false };
    counted(last).is_some_and(|columns| {
        let is_even = columns.trips().is_some_and(|trips| Affine::along(rows).is_fixed(trips));
        is_even && before.iter().all(only_reads) && stores_move(rows) && stores_move(columns)
    })
}

/// Whether it is a loop or a pass that itself reads down a column of a grid.
fn strides(stmt: &Stmt) -> bool {
    let (counter, body) = match &stmt.op {
        Op::Loop(own) => (own.counter, &own.body.stmts),
        Op::Pass(own) => (own.index, &own.body.stmts),
        _ => return false,
    };
    let affine = Affine::of(&[(counter, 1)]).through(body);
    let is_innermost = !body.iter().any(|own| matches!(own.op, Op::Loop(_) | Op::Pass(_)));
    is_innermost
        && body.iter().filter_map(|own| own.op.loaded()).any(|(_, index)| affine.slope(index).strides())
}

/// Where `stmts` give the `trips` of a loop as `max(end, start) - start`, has them leave out the `max`.
fn unclamp(stmts: &mut [Stmt], trips: Atom) {
    let place = |atom: Atom| stmts.iter().position(|own| atoms(&own.results) == [atom]);
    let (end, start) = match place(trips).map(|at| &stmts[at].op) {
        Some(&Op::Binary(Binary::Sub, end, start)) => (end, start),
        Some(&Op::Binary(Binary::Add, end, Atom::Const(by))) => (end, Atom::Const(Unary::Neg.apply(by))),
        _ => (trips, ZERO),
    };
    if let Some(at) = place(end)
        && let Op::Binary(Binary::Max, a, b) = stmts[at].op
        && [a, b].contains(&start)
    {
        stmts[at].op = Op::Binary(Binary::Add, if a == start { b } else { a }, ZERO);
    }
}

/// Of the statements before the sum, those that give what is `wanted` or that `guard` it. `None` if that rests on what the loops carry.
fn slice(
    levels: &[Level; 3],
    wanted: Vec<Var>,
    guard: impl Fn(&Stmt, &FxHashSet<Var>) -> bool,
) -> Option<Vec<Stmt>> {
    let (mut wanted, mut steps) = (FxHashSet::from_iter(wanted), Vec::new());
    for stmt in levels.iter().flat_map(|level| &level.stmts[..level.at]).rev() {
        if guard(stmt, &wanted) || stmt.results.iter().any(|var| wanted.contains(var)) {
            wanted.extend(stmt.free_vars());
            steps.insert(0, stmt.clone());
        }
    }
    let mut carried = levels.iter().filter_map(|level| level.stmt().op.as_loop()).flat_map(|own| &own.params);
    (!carried.any(|var| wanted.contains(var))).then_some(steps)
}
