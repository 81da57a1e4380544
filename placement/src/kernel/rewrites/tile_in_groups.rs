//! Tiles a [generalised matrix product](super::tile) for a GPU. A work-group takes a square of points. For a stretch of steps it
//! packs what their rows and columns give into panels in local memory, from which each item folds a few points in registers.

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar, Unary};
use scl_lang::types::ScalarType;

use crate::coder::{Names, ZERO, atoms};
use crate::kernel::groups::{LOCAL_WORDS, tainted};
use crate::kernel::nest::{GridPoint, Nest, WhyNot, about, perfectly_nested, require};
use crate::kernel::product::{FEWEST_STEPS, Fold, folds};
use crate::kernel::{Affine, Guard, Size, Slope};

/// The items along each side of the square.
const SIDE: i64 = 16;
/// The statements that the points of an item may come to, and the totals that it may keep.
const MOST_UNROLLED: usize = 1600;
const MOST_TOTALS: usize = 32;

struct Tiler<'a> {
    loops: [&'a Loop; 2],
    extents: [Atom; 2],
    /// The first row and column of the square.
    corner: [Atom; 2],
    /// The rows that an item takes, and as many columns; and the steps of a stretch.
    each: i64,
    stretch: i64,
    /// The point's own position, at which it may read a column that other points are overwriting.
    position: Atom,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = nest.points_for_groups(repeat)?;
    let (grid, [first, ..]) = nest.context.grid.clone().zip(nest.context.range).ok_or(WhyNot::Unrelated)?;
    let width = grid.extents[grid.extents.len() - 1];
    let some = nest.binary(Binary::Max, width, Atom::int(1));
    let [height, top] = [count, first].map(|points| nest.binary(Binary::Div, points, some));
    let (rows, position) = as_nest(nest, (repeat, &grid), top, height);
    let columns = perfectly_nested(&rows, LoopKind::Independent)?;
    let folds = folds(nest, &rows, columns);
    about(!folds.is_empty())?;
    nest.unordered_sinks(repeat)?;
    let totals: usize = folds.iter().map(|fold| fold.results.len()).sum();
    let suits = |&each: &usize| {
        each * each * totals <= MOST_TOTALS && each * each * columns.body.size() <= MOST_UNROLLED
    };
    let each = [4, 2].into_iter().find(suits).unwrap_or(1) as i64;
    let panels: usize = folds.iter().map(|fold| fold.from_row.len() + fold.from_column.len()).sum();
    let fits = |&steps: &i64| steps * (each * SIDE + 1) * panels as i64 <= LOCAL_WORDS;
    let stretch = [SIDE, SIDE / 2, SIDE / 4].into_iter().find(fits).filter(|steps| steps * each >= SIDE);
    require(stretch.is_some(), "its panels do not fit in local memory")?;

    let (side, stretch) = (Atom::int(each * SIDE), stretch.unwrap_or(SIDE));
    let guards = [(Size::Of(folds[0].steps), FEWEST_STEPS), (Size::Rows, SIDE), (Size::Columns, SIDE)];
    let guards = guards.map(|(size, least)| Guard::AtLeast(vec![size], least)).into();
    let [down, across] = [height, width].map(|extent| nest.div_ceil(extent, side));
    let squares = |nest: &mut Nest| nest.mul(down, across);
    nest.in_groups((stmt, repeat), (guards, (each * SIDE).pow(2)), squares, |nest, number| {
        let corner = nest.div_rem(number, across).map(|at| nest.mul(at, side));
        let tiler =
            Tiler { loops: [&rows, columns], extents: [height, width], corner, each, stretch, position };
        let totals: Vec<_> = folds.iter().map(|fold| tiler.fold(nest, fold)).collect();
        tiler.each_point(nest, |nest, item, point, mut names| {
            for own in &columns.body.stmts {
                match folds.iter().position(|fold| fold.results == own.results) {
                    Some(k) => names.bind(&own.results, nest.load_all(&totals[k][point], item)),
                    None => nest.splice([own], &mut names),
                }
            }
        });
    });
    Ok(())
}

/// The same points as a loop over the last axis, inside one over all others. Also gives the position of a point there.
fn as_nest(nest: &mut Nest, (repeat, grid): (&Loop, &GridPoint), top: Atom, height: Atom) -> (Loop, Atom) {
    let (last, mut position) = (grid.extents.len() - 1, ZERO);
    nest.each(LoopKind::Independent, height, |nest, row| {
        nest.each(LoopKind::Independent, grid.extents[last], |nest, column| {
            let row = nest.add(row, top);
            let leading = if last == 1 { vec![row] } else { nest.div_rem(row, grid.extents[1]).into() };
            position = nest.offset(row, grid.extents[last], column);
            let given = grid.places.iter().chain([&grid.position]).filter_map(|place| place.var());
            let mut names = Names::of(given.zip(leading.into_iter().chain([column.into(), position])));
            nest.splice(&repeat.body.stmts[grid.statements..], &mut names);
        });
    });
    match nest.stmts.pop() {
        Some(Stmt { op: Op::Loop(rows), .. }) => (*rows, position),
        _ => unreachable!("bug in spp: a nest is no loop"),
    }
}

impl Tiler<'_> {
    /// Gives the totals of each point of an item.
    fn fold(&self, nest: &mut Nest, fold: &Fold) -> Vec<Vec<Var>> {
        let totals: Vec<_> = (0..self.each.pow(2)).map(|_| nest.per_item(fold.results)).collect();
        self.each_point(nest, |nest, item, point, mut names| {
            nest.splice(fold.before.iter().copied(), &mut names);
            nest.poke_all(&totals[point], item, names.all(&fold.inits));
        });
        let panels =
            [&fold.from_row, &fold.from_column].map(|given| nest.locals(given, self.stretch * self.pitch()));
        let stretches = nest.div_ceil(fold.steps, Atom::int(self.stretch));
        nest.each(LoopKind::Scalar, stretches, |nest, number| {
            let [done, steps] = nest.stretch(number, Atom::int(self.stretch), fold.steps);
            (0..2).for_each(|side| self.pack(nest, fold, (side, &panels[side]), [done, steps]));
            nest.each_item(|nest, item| self.steps(nest, fold, (item, steps), &panels, &totals.concat()));
        });
        totals
    }

    /// The steps of one line lie in different banks.
    fn pitch(&self) -> i64 {
        self.each * SIDE + 1
    }

    /// Neighbouring items take the lines or the steps, whichever lie along memory.
    fn pack(&self, nest: &mut Nest, fold: &Fold, (side, panels): (usize, &[Var]), [done, steps]: [Atom; 2]) {
        let (by_line, lines) = (Affine::along(self.loops[side]), self.each * SIDE);
        let is_along = |own: &Stmt| {
            own.op.loaded().is_some_and(|(_, at)| matches!(by_line.slope(at), Slope::By(-1 | 1)))
        };
        let is_own =
            |own: &Stmt| own.any(&mut |inner| inner.op.loaded().is_some_and(|(_, at)| at == self.position));
        let skipped = tainted(fold.before.iter().copied(), is_own);
        nest.each_slot(lines * self.stretch, |nest, slot| {
            let [step, line] = match fold.shared.iter().any(is_along) {
                true => nest.div_rem(slot, Atom::int(lines)),
                false => {
                    let [line, step] = nest.div_rem(slot, Atom::int(self.stretch));
                    [step, line]
                }
            };
            let mut point = self.corner;
            point[side] = nest.add(point[side], line);
            nest.when_below(point[side], self.extents[side], |nest| {
                nest.when_below(step, steps, |nest| {
                    let mut names = self.names(point);
                    names.0.insert(fold.step, nest.add(step, done));
                    let before = fold.before.iter().zip(&skipped).filter(|(_, skipped)| !**skipped);
                    nest.splice(before.map(|(own, _)| *own).chain(&fold.shared), &mut names);
                    let at = nest.offset(step, Atom::int(self.pitch()), line);
                    nest.poke_all(panels, at, names.all([&fold.from_row, &fold.from_column][side]));
                });
            });
        });
    }

    /// Points outside the grid fold whatever the panels hold, which cannot fail.
    fn steps(
        &self,
        nest: &mut Nest,
        fold: &Fold,
        (item, steps): (Atom, Atom),
        panels: &[Vec<Var>; 2],
        totals: &[Var],
    ) {
        let (old, firsts) = (nest.load_all(totals, item), nest.div_rem(item, Atom::int(SIDE)));
        let inits = match fold.single_terms {
            Some(_) => vec![Atom::Const(Scalar::F32(-0.0)); totals.len()],
            None => old.clone(),
        };
        let new = nest.fold((LoopKind::Scalar, steps), inits, |nest, step, running| {
            let [of_rows, of_columns] = [0, 1].map(|side| {
                let first = nest.offset(step, Atom::int(self.pitch()), firsts[side]);
                let line = |k: i64| {
                    let at = nest.add(first, Atom::int(k * SIDE));
                    nest.load_all(&panels[side], at)
                };
                (0..self.each).map(line).collect::<Vec<_>>()
            });
            let points = of_rows.iter().flat_map(|row| of_columns.iter().map(move |column| (row, column)));
            let point = |((row, column), own): ((&Vec<Atom>, &Vec<Atom>), &[Var])| {
                let mut names = Names::default();
                names.bind(&fold.from_row, row.clone());
                names.bind(&fold.from_column, column.clone());
                names.bind(&fold.params, own.iter().copied());
                nest.splice(&fold.own, &mut names);
                match &fold.single_terms {
                    Some(terms) => {
                        own.iter().zip(terms).map(|(&sum, &term)| nest.add(sum, names.get(term))).collect()
                    }
                    None => names.all(&fold.next),
                }
            };
            points.zip(running.chunks(fold.results.len())).flat_map(point).collect()
        });
        let widened = |(total, &sum): (Atom, &Var)| {
            let wide = nest.compute(Op::Unary(Unary::Convert(ScalarType::F64), sum.into()));
            nest.add(total, wide)
        };
        let new = match fold.single_terms {
            Some(_) => old.into_iter().zip(&new).map(widened).collect(),
            None => atoms(&new),
        };
        nest.poke_all(totals, item, new);
    }

    /// Hands `visit` each item with the number of each of its points that lies in the grid.
    fn each_point(&self, nest: &mut Nest, mut visit: impl FnMut(&mut Nest, Atom, usize, Names)) {
        nest.each_item(|nest, item| {
            let firsts = nest.div_rem(item, Atom::int(SIDE));
            let firsts = [0, 1].map(|side| nest.add(self.corner[side], firsts[side]));
            for number in 0..self.each.pow(2) {
                let shifts = [number / self.each, number % self.each];
                let point = [0, 1].map(|side| nest.add(firsts[side], Atom::int(shifts[side] * SIDE)));
                let [a, b] = [0, 1].map(|side| nest.binary(Binary::Lt, point[side], self.extents[side]));
                let is_inside = nest.binary(Binary::And, a, b);
                nest.when(is_inside, |nest| visit(nest, item, number as usize, self.names(point)));
            }
        });
    }

    fn names(&self, point: [Atom; 2]) -> Names {
        Names::of(self.loops.iter().map(|own| own.counter).zip(point))
    }
}
