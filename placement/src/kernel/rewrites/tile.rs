//! Tiles a generalised matrix product: a nest in which every point folds over one range of steps, and all that a step reads
//! depends on the point's row or on its column, but not on both.
//!
//! A *block* of whole rows first runs its folds, and then the rest of its points in order. For a stretch of steps, what
//! each row and each column gives to a fold is packed into *panels*, from which a *tile* of points folds in registers.
//! Each point takes its steps in order, but for a sum of `f32`: that adds up short runs of steps in `f32`, at twice the
//! speed, and those in `f64`.
//!
//! Packing runs the checks and reads of real points, so it neither misses nor invents an error. Where a tile reaches past
//! the block, it repeats the last row or column.

use LoopKind::{Independent, Serial};
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar, Unary};
use scl_lang::types::ScalarType;

use super::vectorise::in_lanes;
use crate::coder::{Names, TRUE, ZERO, atoms};
use crate::kernel::nest::{Nest, WhyNot, about, perfectly_nested, require, trips};
use crate::kernel::product::{FEWEST_STEPS, Fold, folds};
use crate::kernel::{Guard, Size};

/// Six rows of two vectors leave four of sixteen registers for the operands.
const TILE_ROWS: usize = 6;
const TILE_VECTORS: u8 = 2;
/// The statements that a step of a tile may come to: more would only slow the C compiler.
const MOST_UNROLLED: usize = 96;
/// The rows of one tile stay in the first cache for this many steps, and a panel of this many columns in the second.
const PANEL_STEPS: Atom = Atom::int(256);
const PANEL_COLUMNS: Atom = Atom::int(128);
/// Rows a power of two apart would share their cache sets.
const PANEL_PITCH: Atom = Atom::int(256 + 8);
/// A sum of this many `f32` is off by less than 1e-5.
const SINGLE_STEPS: Atom = Atom::int(128);
/// The more rows a block has, the less often the columns are packed.
const BLOCK_ROWS: Atom = Atom::int(512);
const BLOCK_POINTS: Atom = Atom::int(1 << 20);
/// A device cannot allocate, so there a block has so many rows and one panel of columns, and its arrays lie on the stack.
const DEVICE_ROWS: i64 = 192;
const DEVICE_ARRAYS: usize = 6;
/// The rows, the columns and the steps of all points that pay for packing.
const FEWEST_LINES: i64 = 4;
const LEAST_WORK: i64 = 1 << 14;
/// Columns that lie side by side run in vectors as they are. That loses as they outgrow the first cache, and again as each sum
/// becomes a long chain: from so many columns times steps squared.
const LEAST_SIDE_BY_SIDE: i64 = 1 << 16;

/// One block of rows.
struct Tiler<'a> {
    counters: [Var; 2],
    /// The rows and the columns of a tile.
    tile: [i64; 2],
    top: Atom,
    left: Atom,
    rows: Atom,
    padded_rows: Atom,
    width: Atom,
    pitch: Atom,
    fold: &'a Fold<'a>,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, outer: &Loop) -> Result<(), WhyNot> {
    let assigns = nest.assigns(outer);
    let inner = perfectly_nested(outer, if assigns { Serial } else { Independent })?;
    if !assigns
        && nest.is_over_points(inner)
        && perfectly_nested(inner, Independent).is_ok_and(|last| nest.is_over_points(last))
    {
        return across_planes(nest, stmt, outer, inner);
    }
    let (folds, target) = (folds(nest, outer, inner), nest.context.kernel.target);
    about(!folds.is_empty() && target.lanes == 1)?;
    let arrays = |fold: &Fold| fold.results.len() + fold.from_row.len() + fold.from_column.len();
    let fits = target.vector_bytes > 0 && folds.iter().map(arrays).sum::<usize>() <= DEVICE_ARRAYS;
    require(target.is_cpu() || fits, "the device has no room for the panels")?;
    let fitting =
        |fold: &Fold| (TILE_ROWS / fold.results.len()).min(MOST_UNROLLED / fold.own.len().max(1)).max(1);
    let is_wide = |fold: &Fold| {
        let own = fold.own.iter().flat_map(|own| &own.results).filter(|_| fold.single_terms.is_none());
        own.chain(&fold.from_column).any(|&var| nest.type_of(var).bytes() == 8)
    };
    let lanes = target.vector_bytes / if folds.iter().any(is_wide) { 8 } else { 4 };
    let tile =
        [folds.iter().map(fitting).fold(TILE_ROWS, usize::min) as i64, i64::from(lanes * TILE_VECTORS)];
    let (height, width, steps) = (trips(outer)?, trips(inner)?, Size::Of(folds[0].steps));
    let mut guards = vec![
        (vec![steps], FEWEST_STEPS),
        (vec![Size::Rows], FEWEST_LINES),
        (vec![Size::Columns], FEWEST_LINES),
        (vec![Size::Rows, Size::Columns, steps], LEAST_WORK),
    ];
    if folds.iter().all(|fold| fold.is_side_by_side && fold.single_terms.is_none()) {
        guards.push((vec![Size::Columns, steps, steps], LEAST_SIDE_BY_SIDE));
    }
    if !target.is_cpu() {
        nest.unordered_sinks(outer)?;
    }
    let mut outcome = Ok(());
    let tiled = nest.actions(|nest| {
        let (mut columns, mut most) = (PANEL_COLUMNS, Atom::int(DEVICE_ROWS));
        if target.is_cpu() {
            let rows = nest.binary(Binary::Div, BLOCK_POINTS, width);
            let rows = nest.binary(Binary::Min, rows, BLOCK_ROWS);
            (columns, most) = (width, nest.binary(Binary::Max, rows, Atom::int(1)));
        }
        let (padded, most) = (round_up(nest, columns, tile[1]), round_up(nest, most, tile[0]));
        let pitch = nest.add(padded, Atom::int(tile[1]));
        let mut block = |nest: &mut Nest, [top, rows, left, width]: [Atom; 4]| {
            let (padded_rows, counters) = (round_up(nest, rows, tile[0]), [outer.counter, inner.counter]);
            let room = if target.is_cpu() { padded_rows } else { most };
            let fold = |fold| {
                Tiler { counters, tile, top, left, rows, padded_rows, width, pitch, fold }.fold_block(
                    nest,
                    room,
                    &mut outcome,
                )
            };
            let totals: Vec<_> = folds.iter().map(fold).collect();
            nest.each_of(outer, (Independent, rows), |nest, row| {
                nest.each_of(inner, (Independent, width), |nest, column| {
                    let mut names =
                        Names::of(counters.into_iter().zip([nest.add(row, top), nest.add(column, left)]));
                    let at = nest.offset(row, pitch, column);
                    for own in &inner.body.stmts {
                        match folds.iter().position(|fold| fold.results == own.results) {
                            Some(k) => names.bind(&own.results, nest.load_all(&totals[k], at)),
                            None => nest.splice([own], &mut names),
                        }
                    }
                });
            });
        };
        in_stretches(nest, height, most, |nest, top, rows| match target.is_cpu() {
            true => block(nest, [top, rows, ZERO, width]),
            false => {
                in_stretches(nest, width, columns, |nest, left, own| block(nest, [top, rows, left, own]))
            }
        });
    });
    outcome?;
    let guards = guards
        .into_iter()
        .map(|(sizes, least)| Guard::AtLeast(sizes, least))
        .chain(assigns.then_some(Guard::Apart));
    let condition = nest.guard(outer, guards.collect(), [height, width]);
    let otherwise = nest.actions(|nest| nest.stmts.push(stmt.clone()));
    nest.push(Vec::new(), Op::If { condition, then: tiled, otherwise });
    Ok(())
}

/// Of three axes, the first and the last may be those of the product. The `middle` one then goes outside.
fn across_planes(nest: &mut Nest, stmt: &Stmt, first: &Loop, middle: &Loop) -> Result<(), WhyNot> {
    about(nest.unordered_sinks(first).is_ok())?;
    let (rows, mut outcome) = (Loop { body: middle.body.clone(), ..first.clone() }, Ok(()));
    let own = Stmt { op: Op::Loop(Box::new(rows.clone())), ..stmt.clone() };
    let body = nest.actions(|nest| outcome = apply(nest, &own, &rows));
    nest.keep(stmt, Loop { body: Block { yields: vec![TRUE], ..body }, ..middle.clone() });
    outcome
}

impl Tiler<'_> {
    /// Gives an array for each total, with that of every point of the block. The arrays have `room` for so many rows.
    fn fold_block(&self, nest: &mut Nest, room: Atom, outcome: &mut Result<(), WhyNot>) -> Vec<Var> {
        let (fold, [tile_rows, tile_columns]) = (self.fold, self.tile.map(Atom::int));
        let totals = arrays_for(nest, fold.results, [room, self.pitch]);
        nest.each(Serial, self.padded_rows, |nest, row| {
            nest.each(Serial, self.pitch, |nest, column| {
                let (names, at) =
                    (self.enter(nest, row.into(), column.into()), nest.offset(row, self.pitch, column));
                nest.poke_all(&totals, at, names.all(&fold.inits));
            });
        });
        let of_rows = arrays_for(nest, &fold.from_row, [room, PANEL_PITCH]);
        let of_columns = arrays_for(nest, &fold.from_column, [PANEL_COLUMNS, PANEL_STEPS]);
        in_stretches(nest, fold.steps, PANEL_STEPS, |nest, done, steps| {
            let pack =
                |nest: &mut Nest, mut names: Names, step: Var, (values, panels): (&[Var], &[Var]), at| {
                    names.0.insert(fold.step, nest.add(step, done));
                    nest.splice(&fold.shared, &mut names);
                    nest.poke_all(panels, at, names.all(values));
                };
            nest.each(Serial, self.padded_rows, |nest, row| {
                let names = self.enter(nest, row.into(), ZERO);
                nest.each(Serial, steps, |nest, step| {
                    let at = nest.offset(row, PANEL_PITCH, step);
                    pack(nest, names, step, (&fold.from_row, &of_rows), at);
                });
            });
            in_stretches(nest, self.width, PANEL_COLUMNS, |nest, left, columns| {
                let each_column = |nest: &mut Nest, visit: &mut dyn FnMut(&mut Nest, Atom)| {
                    in_stretches(nest, columns, tile_columns, |nest, column, _| visit(nest, column));
                };
                nest.each(Serial, steps, |nest, step| {
                    each_column(nest, &mut |nest, column| {
                        let (first, at) = (nest.add(left, column), self.in_panel(nest, column, step.into()));
                        nest.each(LoopKind::Scalar, tile_columns, |nest, lane| {
                            let (own, at) = (nest.add(first, lane), nest.add(at, lane));
                            let names = self.enter(nest, ZERO, own);
                            pack(nest, names, step, (&fold.from_column, &of_columns), at);
                        });
                    });
                });
                in_stretches(nest, self.rows, tile_rows, |nest, row, _| {
                    each_column(nest, &mut |nest, column| {
                        let first = nest.add(left, column);
                        let corner = nest.offset(row, self.pitch, first);
                        nest.each(Independent, tile_columns, |nest, lane| {
                            let tile = Tile {
                                row,
                                column,
                                lane,
                                steps,
                                corner,
                                arrays: [&totals, &of_rows, &of_columns],
                            };
                            self.fold_tile(nest, &tile);
                        });
                        *outcome = std::mem::replace(outcome, Ok(())).and(self.in_registers(nest));
                    });
                });
            });
        });
        totals
    }

    /// Makes the loop that was just written one step of vectors.
    fn in_registers(&self, nest: &mut Nest) -> Result<(), WhyNot> {
        let Some(Stmt { op: Op::Loop(across), .. }) = nest.stmts.pop() else {
            unreachable!("bug in spp: a tile is no loop")
        };
        let kind = LoopKind::Vector { lanes: self.tile[1] as u8 / TILE_VECTORS, vectors: TILE_VECTORS };
        let vector = Loop { kind, ..in_lanes(nest, *across)? };
        nest.push(Vec::new(), Op::Loop(Box::new(vector)));
        Ok(())
    }

    /// One column of a tile, with all its rows side by side.
    fn fold_tile(&self, nest: &mut Nest, tile: &Tile) {
        let ([totals, ..], corner) = (tile.arrays, nest.add(tile.corner, tile.lane));
        let places: Vec<Atom> =
            (0..self.tile[0]).map(|line| nest.offset(Atom::int(line), self.pitch, corner)).collect();
        let load =
            |nest: &mut Nest| places.iter().flat_map(|&at| nest.load_all(totals, at)).collect::<Vec<_>>();
        let store = |nest: &mut Nest, values: Vec<Atom>| {
            places
                .iter()
                .zip(values.chunks(totals.len()))
                .for_each(|(&at, own)| nest.poke_all(totals, at, own.into()));
        };
        let Some(terms) = &self.fold.single_terms else {
            let inits = load(nest);
            let values =
                self.steps(nest, tile, [ZERO, tile.steps], inits, |_, names, _| names.all(&self.fold.next));
            return store(nest, atoms(&values));
        };
        in_stretches(nest, tile.steps, SINGLE_STEPS, |nest, first, count| {
            let zeros = vec![Atom::Const(Scalar::F32(-0.0)); places.len() * totals.len()];
            let sums = self.steps(nest, tile, [first, count], zeros, |nest, names, sums| {
                sums.iter().zip(terms).map(|(&sum, &term)| nest.add(sum, names.get(term))).collect()
            });
            let old = load(nest);
            let add = |(total, sum): (Atom, Var)| {
                let wide = nest.compute(Op::Unary(Unary::Convert(ScalarType::F64), sum.into()));
                nest.add(total, wide)
            };
            let values = old.into_iter().zip(sums).map(add).collect();
            store(nest, values);
        });
    }

    /// Carries the totals of all rows over some steps. `update` gives the new ones of a row, after its arithmetic.
    fn steps(
        &self,
        nest: &mut Nest,
        &Tile { row, column, lane, arrays: [_, of_rows, of_columns], .. }: &Tile,
        [first, count]: [Atom; 2],
        inits: Vec<Atom>,
        update: impl Fn(&mut Nest, &Names, &[Var]) -> Vec<Atom>,
    ) -> Vec<Var> {
        let (fold, start) = (self.fold, nest.offset(row, PANEL_PITCH, first));
        nest.fold((LoopKind::Scalar, count), inits, |nest, counter, totals| {
            let (step, in_row, mut names) =
                (nest.add(counter, first), nest.add(counter, start), Names::default());
            let at = self.in_panel(nest, column, step);
            let at = nest.add(at, lane);
            names.bind(&fold.from_column, nest.load_all(of_columns, at));
            let line = |(line, own): (i64, &[Var])| {
                let at = nest.offset(Atom::int(line), PANEL_PITCH, in_row);
                names.bind(&fold.from_row, nest.load_all(of_rows, at));
                names.bind(&fold.params, own.iter().copied());
                nest.splice(&fold.own, &mut names);
                update(nest, &names, own)
            };
            (0..).zip(totals.chunks(fold.results.len())).flat_map(line).collect()
        })
    }

    /// A tile finds its columns side by side, step after step.
    fn in_panel(&self, nest: &mut Nest, column: Atom, step: Atom) -> Atom {
        let start = nest.mul(column, PANEL_STEPS);
        nest.offset(step, Atom::int(self.tile[1]), start)
    }

    /// Writes what stands before the fold, at the point of the block that is nearest to `row` and `column`.
    fn enter(&self, nest: &mut Nest, row: Atom, column: Atom) -> Names {
        let [row, column] = [(row, self.rows), (column, self.width)].map(|(at, count)| {
            let last = nest.sub(count, Atom::int(1));
            if at == ZERO { at } else { nest.binary(Binary::Min, at, last) }
        });
        let mut names =
            Names::of(self.counters.into_iter().zip([nest.add(row, self.top), nest.add(column, self.left)]));
        nest.splice(self.fold.before.iter().copied(), &mut names);
        names
    }
}

struct Tile<'t> {
    /// Its first row in the block, and its first column in the panel.
    row: Atom,
    column: Atom,
    lane: Var,
    steps: Atom,
    /// The place of its first point among the totals.
    corner: Atom,
    /// The totals, and the panels of the rows and of the columns.
    arrays: [&'t [Var]; 3],
}

/// Goes over `0..count` in stretches of `length`. `visit` gets the start and the length of each.
fn in_stretches(nest: &mut Nest, count: Atom, length: Atom, visit: impl FnOnce(&mut Nest, Atom, Atom)) {
    let stretches = nest.div_ceil(count, length);
    nest.each(Serial, stretches, |nest, number| {
        let [start, own] = nest.stretch(number, length, count);
        visit(nest, start, own);
    });
}

fn round_up(nest: &mut Nest, count: Atom, unit: i64) -> Atom {
    let units = nest.div_ceil(count, Atom::int(unit));
    nest.mul(units, Atom::int(unit))
}

fn arrays_for(nest: &mut Nest, vars: &[Var], [rows, pitch]: [Atom; 2]) -> Vec<Var> {
    let length = nest.mul(rows, pitch);
    let array = |&var: &Var| {
        let array = nest.column(nest.type_of(var));
        let is_cpu = nest.context.kernel.target.is_cpu();
        nest.intrinsic(if is_cpu { Intrinsic::Allocate } else { Intrinsic::Private }, [length], [array]);
        array
    };
    vars.iter().map(array).collect()
}
