//! Takes a product out of a nest of `for` loops, whatever their order and whatever else they do. A pass works out its sums for a strip of
//! rows at a time, and the nest is left with reading them. In a triangle that pass spans the widest row of the strip, and no row that is empty.

use scl_lang::ir::{Atom, Axis, Block, Loop, LoopKind, Op, Pass, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

use super::updates::counted;
use super::{Lead, Level, choose};
use crate::coder::{Coder, Names, ONE, ZERO, atoms, plain_pass};
use crate::kernel::{Affine, Slope, only_reads};
use crate::loops::stores_move;

/// A strip has up to so many sums, unless that leaves it fewer rows than this.
const STRIP_POINTS: Atom = Atom::int(1 << 22);
const STRIP_ROWS: Atom = Atom::int(64);
/// It bounds the memory of a strip, which the plain nest does without.
const MOST_COLUMNS: Atom = Atom::int(1 << 18);
/// With this many strips, a quarter more sums are worked out than a triangle has.
const TRIANGLE_STRIPS: Atom = Atom::int(4);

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

pub(super) fn write(coder: &mut Coder, stmt: &Stmt) -> Option<()> {
    counted(stmt)
        .filter(|own| own.body.stmts.iter().any(|own| counted(own).is_some()) && !is_rectangle(own))?;
    let inner = |coder: &mut Coder, level: &Level| {
        counted(level.stmt()).map_or(Vec::new(), |own| Level::all(coder, &own.body.stmts))
    };
    let copy = Names::default().copy(stmt, |var| coder.twin(var));
    for rows in Level::all(coder, &[copy]) {
        for columns in inner(coder, &rows) {
            for sum in inner(coder, &columns) {
                let levels = [rows.clone(), columns.clone(), sum];
                if let Some(product) = [0, 1].into_iter().find_map(|shift| Product::at(&levels, shift)) {
                    return product.write(coder, stmt);
                }
            }
        }
    }
    None
}

impl Product {
    fn at(levels: &[Level; 3], shift: i64) -> Option<Product> {
        let (rows, columns) = (counted(levels[0].stmt())?, counted(levels[1].stmt())?);
        let lead = Lead {
            stmts: levels.iter().flat_map(Level::before).collect(),
            unknown: [&rows.params[..], &columns.params].concat(),
        };
        let moves = [&[(rows.counter, 1), (columns.counter, -shift)][..], &[(columns.counter, 1)]];
        let (terms, needed) = lead.product(levels[2].stmt(), moves)?;
        let sizes = [rows.trips()?, columns.trips()?, terms];
        let mut sizing = lead.slice(sizes.iter().filter_map(|size| size.var()).collect(), |_, _| false)?;
        unclamp(&mut sizing, sizes[1]);
        let Slope::By(growth @ -1..=1) = Affine::of(&[(rows.counter, 1)]).through(&sizing).slope(sizes[1])
        else {
            return None;
        };
        let holds = sizing.iter().all(|own| own.op.is_arithmetic()) && (shift == 0 || growth == -1);
        holds.then(|| Product { levels: levels.clone(), growth, shift, needed, sizes, sizing })
    }

    fn write(&self, coder: &mut Coder, plain: &Stmt) -> Option<()> {
        let (rows, columns) = (counted(self.levels[0].stmt())?, counted(self.levels[1].stmt())?);
        let mut names = Names::of([(rows.counter, ZERO), (columns.counter, ZERO)]);
        coder.splice(&self.sizing, &mut names);
        let [height, first_width, terms] = self.sizes.map(|size| names.get(size));
        let last = coder.sub(height, ONE);
        let widest = if self.growth > 0 { coder.add(first_width, last) } else { first_width };
        let fits = coder.binary(Binary::Le, widest, MOST_COLUMNS);
        choose(coder, plain, fits, [height, widest, terms], |coder| {
            let mut most = coder.binary(Binary::Div, STRIP_POINTS, widest);
            if self.growth != 0 {
                let share = coder.div_ceil(height, TRIANGLE_STRIPS);
                most = coder.binary(Binary::Min, most, share);
            }
            let most = coder.binary(Binary::Max, most, STRIP_ROWS);
            let strips = coder.div_ceil(height, most);
            coder.stmts.extend_from_slice(self.levels[0].before());
            let results =
                coder.fold((LoopKind::Serial, strips), rows.inits.clone(), |coder, strip, state| {
                    let [top, count] = coder.stretch(strip, most, height);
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
        let [outer, mut middle, mut inner] = self.levels.clone();
        let sum = inner.stmts.remove(inner.at);
        let mut sinks = Vec::new();
        let body = coder.actions(|coder| {
            let [row, column] = axes.map(|axis| Atom::from(axis.index));
            let column = if self.shift == 0 { column } else { coder.sub(column, row) };
            let mut names = Names::of([(rows.counter, coder.add(row, first)), (columns.counter, column)]);
            coder.splice(self.needed.iter().chain([&sum]), &mut names);
            sinks = coder.write_all(names.all(&sum.results));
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
        middle.stmts[middle.at].op.blocks_mut()[0].stmts = inner.stmts;
        let stmts = [vec![row], middle.stmts].concat();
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
