//! The loops for a generalised matrix product (see [`spp_placement::tiles`]); `support/tiles.h` has their sizes.
//!
//! A *block* of whole rows first runs its folds, and then the rest of the pass's body, point by point in order.
//! For a stretch of steps, what each row and each column gives to a fold is packed into *panels*, from which a
//! *tile* of points folds in registers. Each point takes its steps in order, but for a sum of `f32`: that adds up
//! short runs of steps in `f32`, at twice the speed, and those in `f64`.
//!
//! Packing runs the checks and reads of real points, in their own order, so it neither misses nor invents an
//! error. Where a tile reaches past the block, it repeats the last row or column.

use scl_lang::ir::{Atom, Op, Pass, Stmt, Var};
use scl_lang::source::Site;
use scl_lang::types::ScalarType;
use spp_placement::tiles::{FEWEST_STEPS, TiledFold, tiled_folds};

use super::emitter::{Dialect, Emitter};
use super::scalars::element_type;

/// Six rows of two vectors leave four of sixteen registers for the operands.
const TILE_ROWS: usize = 6;
/// The statements that a step of a tile may unroll to: more would only slow the C compiler.
const MOST_UNROLLED: usize = 96;

impl<'a> Emitter<'a> {
    /// Runs the points `first..last` with the pass's sinks open, in tiles where that is possible and pays.
    pub(super) fn consecutive_points(&mut self, pass: &'a Pass, first: &str, last: &str) {
        let folds = if self.dialect == Dialect::C { tiled_folds(pass, self.vars) } else { Vec::new() };
        let ([.., rows, columns], [leading, ..]) = (&pass.axes[..], &folds[..]) else {
            return self.points(pass, first, last, "1");
        };
        let (height, width) = (self.atom(rows.extent), self.atom(columns.extent));
        let steps = self.atom(leading.steps);
        let pays = format!(
            "{steps} >= {FEWEST_STEPS} && spp_tiles_pay({first}, {last}, {height}, {width}, {steps})"
        );
        self.braces(format!("if ({pays})"), |this| {
            this.tile_shape(&folds);
            this.line(format!("const long height = {height}, width = {width}, bottom = {last} / width;"));
            this.line("const long pitch = spp_round_up(width, tile_columns) + tile_columns;");
            this.braces(
                format!("for (long top = {first} / width, rows; top < bottom; top += rows)"),
                |this| {
                    this.line("rows = spp_block_rows(top, bottom, height, width, tile_rows);");
                    this.line("const long padded_rows = spp_round_up(rows, tile_rows);");
                    this.block_of_rows(pass, &folds);
                },
            );
        });
        self.braces("else", |this| this.points(pass, first, last, "1"));
    }

    /// Whether `stmt` is a fold that its block has already run.
    pub(super) fn is_tiled(&self, stmt: &Stmt) -> bool {
        stmt.results.first().is_some_and(|result| self.tiled.contains_key(result))
    }

    /// Stands in for such a fold.
    pub(super) fn fetch_tiled(&mut self, stmt: &Stmt) {
        stmt.results.iter().for_each(|result| self.define(*result, self.tiled[result].clone()));
    }

    fn tile_shape(&mut self, folds: &[TiledFold]) {
        let fitting = |fold: &TiledFold| {
            (TILE_ROWS / fold.stmt.results.len()).min(MOST_UNROLLED / fold.own.len().max(1)).max(1)
        };
        let rows = folds.iter().map(fitting).fold(TILE_ROWS, usize::min);
        let in_full = folds.iter().filter(|fold| self.single_terms(fold).is_none());
        let values = in_full
            .flat_map(|fold| &fold.stmt.results)
            .chain(folds.iter().flat_map(|fold| &fold.from_column));
        let is_wide =
            values.map(|&var| self.scalar(var)).any(|ty| matches!(ty, ScalarType::Int | ScalarType::F64));
        let widest = if is_wide { "double" } else { "float" };
        self.line(format!(
            "enum {{ tile_rows = {rows}, tile_columns = SPP_TILE_BYTES / sizeof({widest}) }};"
        ));
    }

    fn block_of_rows(&mut self, pass: &'a Pass, folds: &[TiledFold<'a>]) {
        let results: Vec<Var> = folds.iter().flat_map(|fold| fold.stmt.results.clone()).collect();
        self.with_scratch(folds[0].stmt.site, &results, "_block", "padded_rows * pitch", |this| {
            for fold in folds {
                this.mark(fold.stmt.site);
                this.start_totals(pass, fold);
                this.fold_block(pass, fold);
            }
            let (index, column) = (this.name(pass.index), this.name(pass.axes[pass.axes.len() - 1].index));
            let totals = this.suffixed(&results, &format!("_block[({index}_row - top) * pitch + {column}]"));
            this.tiled.extend(results.iter().copied().zip(totals));
            this.points(pass, "top * width", "(top + rows) * width", "1");
            this.tiled.retain(|result, _| !results.contains(result));
        });
    }

    fn start_totals(&mut self, pass: &Pass, fold: &TiledFold<'a>) {
        self.braces("for (long row = 0; row < padded_rows; row++)", |this| {
            this.braces("for (long column = 0; column < pitch; column++)", |this| {
                this.enter_point(pass, fold, "row", "column");
                let initial = match &fold.stmt.op {
                    Op::Pass(reductions) => {
                        this.open_sinks(fold.stmt, reductions, false);
                        this.names(&fold.stmt.results)
                    }
                    Op::Loop(repeat) => this.atoms(&repeat.inits),
                    _ => unreachable!("bug in spp: a fold is a pass or a loop"),
                };
                let totals = this.suffixed(&fold.stmt.results, "_block[row * pitch + column]");
                this.assign_all(&totals, &initial);
            });
        });
    }

    fn fold_block(&mut self, pass: &Pass, fold: &TiledFold<'a>) {
        let (site, all) = (fold.stmt.site, self.atom(fold.steps));
        self.with_scratch(site, &fold.from_row, "_panel", "padded_rows * SPP_PANEL_PITCH", |this| {
            this.with_scratch(
                site,
                &fold.from_column,
                "_panel",
                "SPP_PANEL_COLUMNS * SPP_PANEL_STEPS",
                |this| {
                    this.braces(
                        format!("for (long done = 0; done < {all}; done += SPP_PANEL_STEPS)"),
                        |this| {
                            this.line(format!("const long steps = spp_min(SPP_PANEL_STEPS, {all} - done);"));
                            this.pack_rows(pass, fold);
                            this.fold_panels(pass, fold);
                        },
                    );
                },
            );
        });
    }

    fn pack_rows(&mut self, pass: &Pass, fold: &TiledFold<'a>) {
        self.braces("for (long row = 0; row < padded_rows; row++)", |this| {
            this.enter_point(pass, fold, "row", "0");
            this.braces(EACH_STEP, |this| this.pack_step(fold, &fold.from_row, &in_row_panel("row")));
        });
    }

    fn fold_panels(&mut self, pass: &Pass, fold: &TiledFold<'a>) {
        const EACH_TILE: &str = "for (long column = 0; column < columns; column += tile_columns)";
        self.braces("for (long left = 0; left < width; left += SPP_PANEL_COLUMNS)", |this| {
            this.line("const long columns = spp_min(SPP_PANEL_COLUMNS, width - left);");
            this.braces(format!("{EACH_TILE} {EACH_STEP} {EACH_LANE}"), |this| {
                this.enter_point(pass, fold, "0", "left + column + lane");
                this.pack_step(fold, &fold.from_column, IN_COLUMN_PANEL);
            });
            this.braces(format!("for (long row = 0; row < rows; row += tile_rows) {EACH_TILE}"), |this| {
                this.fold_tile(fold);
            });
        });
    }

    fn pack_step(&mut self, fold: &TiledFold<'a>, values: &[Var], place: &str) {
        self.define(fold.step, "done + step");
        fold.shared.iter().for_each(|stmt| self.stmt(stmt, Vec::new()));
        let (places, values) = (self.suffixed(values, place), self.names(values));
        self.assign_all(&places, &values);
    }

    fn fold_tile(&mut self, fold: &TiledFold<'a>) {
        let results = &fold.stmt.results;
        let in_tile = self.suffixed(results, "_tile[line][lane]");
        let in_block = self.suffixed(results, "_block[(row + line) * pitch + left + column + lane]");
        if let Some(terms) = self.single_terms(fold) {
            return self.sum_singles(fold, &terms, [in_tile, in_block]);
        }
        self.arrays(results, "_tile[tile_rows][tile_columns]");
        self.across_tile(|this| this.assign_all(&in_tile, &in_block));
        self.braces(EACH_STEP, |this| {
            this.line("SPP_PLAIN_LOOP");
            this.across_tile(|this| this.fold_step(fold, &in_tile));
        });
        self.across_tile(|this| this.assign_all(&in_block, &in_tile));
    }

    fn single_terms(&self, fold: &TiledFold) -> Option<Vec<Atom>> {
        fold.single_terms(self.vars).filter(|_| !self.plan.tree.reproducible)
    }

    fn sum_singles(&mut self, fold: &TiledFold<'a>, terms: &[Atom], [in_tile, in_block]: [Vec<String>; 2]) {
        let add = |this: &mut Self, to: &[String], values: &[String]| {
            to.iter().zip(values).for_each(|(total, value)| this.line(format!("{total} += {value};")))
        };
        self.braces("for (long run = 0; run < steps; run += SPP_SINGLE_STEPS)", |this| {
            let tiles = this.suffixed(&fold.stmt.results, "_tile[tile_rows][tile_columns]");
            tiles.iter().for_each(|tile| this.line(format!("float {tile};")));
            this.across_tile(|this| this.assign_all(&in_tile, &vec!["-0.0f".to_owned(); in_tile.len()]));
            this.line("const long end = spp_min(steps, run + SPP_SINGLE_STEPS);");
            this.braces("for (long step = run; step < end; step++)", |this| {
                this.line("SPP_PLAIN_LOOP");
                this.across_tile(|this| {
                    this.unpack_step(fold);
                    let arithmetic = fold.own.iter().filter(|stmt| !matches!(stmt.op, Op::Put { .. }));
                    arithmetic.for_each(|stmt| this.stmt(stmt, Vec::new()));
                    let terms = this.atoms(terms);
                    add(this, &in_tile, &terms);
                });
            });
            this.across_tile(|this| add(this, &in_block, &in_tile));
        });
    }

    fn unpack_step(&mut self, fold: &TiledFold<'a>) {
        let from_row = self.suffixed(&fold.from_row, &in_row_panel("(row + line)"));
        let from_column = self.suffixed(&fold.from_column, IN_COLUMN_PANEL);
        self.define_all(&fold.from_row, &from_row);
        self.define_all(&fold.from_column, &from_column);
    }

    fn fold_step(&mut self, fold: &TiledFold<'a>, totals: &[String]) {
        self.unpack_step(fold);
        let (state, updated) = match &fold.stmt.op {
            Op::Loop(repeat) => (&repeat.params, self.atoms(&repeat.body.yields[1..])),
            _ => (&fold.stmt.results, self.names(&fold.stmt.results)),
        };
        self.define_all(state, totals);
        fold.own.iter().for_each(|stmt| self.stmt(stmt, Vec::new()));
        self.assign_all(totals, &updated);
    }

    fn across_tile(&mut self, inside: impl FnOnce(&mut Self)) {
        self.line("SPP_UNROLLED");
        self.braces("for (long line = 0; line < tile_rows; line++)", |this| {
            this.line("SPP_ACROSS_LANES");
            this.braces(EACH_LANE, inside);
        });
    }

    /// Runs what stands before the fold, at the point of the block that is nearest to `row` and `column`.
    fn enter_point(&mut self, pass: &Pass, fold: &TiledFold<'a>, row: &str, column: &str) {
        let [planes @ .., rows, columns] = &pass.axes[..] else {
            unreachable!("bug in spp: tiles need a grid")
        };
        self.line(format!(
            "const long down = spp_min({row}, rows - 1), across = spp_min({column}, width - 1);"
        ));
        planes.iter().for_each(|plane| self.define(plane.index, "top / height"));
        self.define(rows.index, if planes.is_empty() { "top + down" } else { "top % height + down" });
        self.define(columns.index, "across");
        self.define(pass.index, "(top + down) * width + across");
        fold.before.iter().for_each(|stmt| self.stmt(stmt, Vec::new()));
    }

    /// An array of `length` for each of `vars`, which lasts as long as `inside`.
    fn with_scratch(
        &mut self,
        site: Site,
        vars: &[Var],
        suffix: &str,
        length: &str,
        inside: impl FnOnce(&mut Self),
    ) {
        let arrays = self.suffixed(vars, suffix);
        self.braces("", |this| {
            for (&var, array) in vars.iter().zip(&arrays) {
                let (ty, allocation) = (element_type(this.scalar(var)), this.allocation(site, var));
                this.line(format!("{ty} *restrict {array} = spp_block({allocation}, {length});"));
            }
            inside(this);
            arrays.iter().for_each(|array| this.line(format!("frame->runtime->free({array});")));
        });
    }
}

const EACH_STEP: &str = "for (long step = 0; step < steps; step++)";
const EACH_LANE: &str = "for (long lane = 0; lane < tile_columns; lane++)";
/// A tile finds its columns side by side, step after step.
const IN_COLUMN_PANEL: &str = "_panel[column * SPP_PANEL_STEPS + step * tile_columns + lane]";

fn in_row_panel(row: &str) -> String {
    format!("_panel[{row} * SPP_PANEL_PITCH + step]")
}
