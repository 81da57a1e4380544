//! The loop over a window of rows in SELL-C-σ form (see [`crate::sell`]), which folds several of them at once.

use scl_lang::ir::{Atom, Loop, Op, Pass, Stmt, Var};
use scl_lang::scalar::Unary;
use scl_lang::types::ScalarType;
use spp_placement::kernel::Sell;
use spp_placement::partials::FAULT_WORDS;

use super::emitter::Emitter;
use super::scalars::element_type;

/// How the rows of a DIA block, a slice or a tail are found, in terms of `group`, `step` and `lane`.
struct Shape {
    /// The table of the groups, in the piece and the window.
    table: &'static str,
    element: &'static str,
    lanes: &'static str,
    row: &'static str,
    /// If the lanes gather their operands together, what the indices at the cursor count from.
    gathers: Option<&'static str>,
    index: &'static str,
    /// The indices that the entries use up, if any. A DIA block has none, and a start of its own in the streams.
    cursor: Option<&'static str>,
    /// Whether a lane has an entry at this step, if it may have none.
    present: Option<&'static str>,
    /// Whether the row starts here, if it may not.
    starts: Option<&'static str>,
}

const UNROLLED: &str = "SPP_UNROLLED";
const NEXT_START: &str = "entry = SPP_SLICE * (long)*starts++;";

const FAR_SLICES: Shape = Shape {
    table: "slices",
    element: "spp_slice",
    lanes: "SPP_SLICE",
    row: "group->rows[lane]",
    gathers: Some("0"),
    index: "far[lane]",
    cursor: Some("far"),
    present: None,
    starts: None,
};

const NEAR_SLICES: Shape = Shape {
    gathers: Some("window->base"),
    index: "window->base + near[lane]",
    cursor: Some("near"),
    ..FAR_SLICES
};

const FULL_BANDS: Shape = Shape {
    table: "dia_blocks",
    element: "spp_band",
    lanes: "SPP_BAND",
    gathers: None,
    row: "group->row + lane",
    index: "window_first + row + diagonal[step].delta",
    cursor: None,
    ..FAR_SLICES
};

const MASKED_BANDS: Shape = Shape { present: Some("SPP_PRESENT(diagonal[step], lane)"), ..FULL_BANDS };

const TAILS: Shape = Shape {
    table: "tails",
    element: "spp_tail",
    lanes: "1",
    gathers: None,
    row: "group->row",
    starts: Some("group->whole"),
    ..FAR_SLICES
};

/// The scope of a row's totals, and the loop over its entries.
#[derive(Clone, Copy)]
struct Fold<'a> {
    stmt: &'a Stmt,
    scope: &'a Pass,
    entries: &'a Loop,
    sell: &'a Sell,
}

/// The scope among `stmts`.
pub(super) fn scope_in(stmts: &[Stmt]) -> (&Stmt, &Pass) {
    let found = stmts
        .iter()
        .find_map(|stmt| if let Op::Pass(scope) = &stmt.op { Some((stmt, &**scope)) } else { None });
    found.expect("bug in spp: a row has no totals")
}

impl<'a> Emitter<'a> {
    /// `window` is defined.
    pub(super) fn fold_window(&mut self, rows: &'a Loop) {
        let (stmt, scope) = scope_in(&rows.body.stmts);
        let entries = scope.body.stmts[0].op.as_loop().expect("bug in spp: a row has no entries");
        let sell = self.kernel().sell.iter().find(|sell| sell.totals == stmt.results);
        let fold = Fold {
            stmt,
            scope,
            entries,
            sell: sell.expect("bug in spp: a kernel does not describe its rows"),
        };
        self.braces("", |this| {
            this.open_window(fold.sell);
            this.fold_bands(fold);
            this.line(NEXT_START);
            if fold.sell.index.is_some() {
                this.braces("if (window->base < 0)", |this| this.fold_groups(fold, &FAR_SLICES));
                this.braces("else", |this| this.fold_groups(fold, &NEAR_SLICES));
            } else {
                this.fold_groups(fold, &FAR_SLICES);
            }
            this.fold_groups(fold, &TAILS);
            this.join_long_rows(fold);
        });
    }

    /// `other` has the partial results of all shares, one share after another.
    fn join_long_rows(&mut self, fold: Fold<'a>) {
        self.braces("for (long k = 0; k < sell->long_count; k++)", |this| {
            this.line("const long row = sell->long_rows[k] - window_first;");
            this.line("if (spp_outside(row, window->last - window_first)) continue;");
            let (results, [places, values]) = (&fold.sell.totals, this.in_rows(fold.sell));
            this.define_all(&fold.sell.per_row, &values);
            this.open(fold.stmt, fold.scope);
            this.braces("for (long share = 0; share < sell->shares; share++)", |this| {
                let words = FAULT_WORDS + results.len();
                this.line(format!(
                    "const ulong *other = task->other + (share * sell->long_count + k) * {words};"
                ));
                this.put_all(fold.scope, &this.totals_in("other", results));
            });
            let totals = this.names(results);
            this.assign_all(&places, &totals);
        });
    }

    /// Where `row` has its totals, and its other values.
    fn in_rows(&mut self, sell: &Sell) -> [Vec<String>; 2] {
        let (totals, values) = sell.arrays.split_at(sell.totals.len());
        [totals, values].map(|arrays| self.suffixed(arrays, "[row]"))
    }

    fn open_window(&mut self, sell: &Sell) {
        self.line("const spp_sell *sell = task->sell;");
        self.line("const long window_first = window->first, is_uncached = sell->is_uncached;");
        self.line("const spp_piece *piece = sell->pieces + window->piece;");
        self.line("const spp_diagonal *diagonals = piece->diagonals;");
        self.line("const unsigned short *near = piece->near + window->near;");
        self.line("const uint *far = piece->far + window->far;");
        self.line("const uint *starts = piece->starts + window->start;");
        self.line("long entry = 0, ahead = window_first + SPP_AHEAD;");
        for (position, &stream) in sell.streams.iter().enumerate() {
            let (ty, name) = (element_type(self.scalar(stream)), self.name(stream));
            self.line(format!("const {ty} *{name}_sell = piece->streams[{position}];"));
        }
    }

    fn fold_bands(&mut self, fold: Fold<'a>) {
        self.each_group(&FULL_BANDS, |this| {
            this.line("const long before = entry;");
            this.line(NEXT_START);
            // Blocks that share their values have them in the cache.
            this.line("const bool is_streamed = entry == before;");
            this.line("const spp_diagonal *diagonal = diagonals + group->diagonal;");
            this.fetch_ahead(fold.sell, &FULL_BANDS, &fold.sell.gathered);
            this.braces("if (group->masked)", |this| this.fold_group(fold, &MASKED_BANDS));
            this.braces("else", |this| this.fold_group(fold, &FULL_BANDS));
        });
    }

    fn fold_groups(&mut self, fold: Fold<'a>, shape: &Shape) {
        self.each_group(shape, |this| {
            if shape.starts.is_none() {
                this.fetch_ahead(fold.sell, shape, &[]);
            }
            this.fold_group(fold, shape);
        });
    }

    /// For as many rows of the next window as a group has. Memory would otherwise stand idle during the folds.
    fn fetch_ahead(&mut self, sell: &Sell, shape: &Shape, along_diagonals: &[Var]) {
        self.braces(
            format!("if (is_uncached) for (long k = 0; k < {}; k += SPP_SLICE)", shape.lanes),
            |this| {
                for &column in &sell.later {
                    let element = this.element(column, "ahead");
                    this.line(format!("__builtin_prefetch(&{element});"));
                }
                this.line("ahead += SPP_SLICE;");
                for &column in along_diagonals {
                    let leading = this.element(column, "ahead + diagonal[group->width - 1].delta");
                    this.line(format!("if (group->width) __builtin_prefetch(&{leading});"));
                }
            },
        );
    }

    fn each_group(&mut self, Shape { table, element, .. }: &Shape, inside: impl FnOnce(&mut Self)) {
        let [first, end] = [0, 1].map(|side| format!("piece->{table} + window->{table}[{side}]"));
        self.braces(
            format!("for (const {element} *group = {first}, *end = {end}; group < end; group++)"),
            inside,
        );
    }

    fn fold_group(&mut self, fold: Fold<'a>, shape: &Shape) {
        let (Sell { totals: results, per_row, .. }, [in_rows, values]) = (fold.sell, self.in_rows(fold.sell));
        let (in_lanes, totals) = (self.suffixed(results, "_lanes[lane]"), self.names(results));
        let carried = [&results[..], per_row].concat();
        let carried_in_lanes = self.suffixed(&carried, "_lanes[lane]");
        self.arrays(&carried, &format!("_lanes[{}]", shape.lanes));
        self.each_lane(shape, UNROLLED, |this| {
            this.define_all(per_row, &values);
            this.open(fold.stmt, fold.scope);
            this.assign_all(&carried_in_lanes, &[chosen(shape.starts, &totals, &in_rows), values].concat());
        });
        self.line("SPP_IN_PAIRS");
        self.braces("for (long step = 0; step < group->width; step++)", |this| {
            this.line("SPP_AS_WRITTEN");
            this.gather(fold, shape);
            let entry = |this: &mut Self, stmts| {
                this.define_all(&carried, &carried_in_lanes);
                this.fold_entry((stmts, fold.sell), shape.index, shape.gathers.is_some(), "entry + lane");
            };
            let (mut stmts, widened) =
                (&fold.entries.body.stmts[..], this.widened(fold).filter(|_| shape.starts.is_none()));
            // A compiler gives all vectors of a loop one size, so terms of `f32` get a loop apart from their total.
            if let Some((narrow, _)) = widened {
                this.line(format!(
                    "union {{ float lanes[{0}]; float8 vectors[{0} / 8]; }} terms;",
                    shape.lanes
                ));
                this.each_lane(shape, "SPP_ACROSS_LANES", |this| {
                    entry(this, &stmts[..stmts.len() - 2]);
                    let term = this.atom(narrow);
                    this.line(format!("terms.lanes[lane] = {term};"));
                });
                this.line(format!(
                    "union {{ double lanes[{0}]; double8 vectors[{0} / 8]; }} wide;",
                    shape.lanes
                ));
                this.line(format!(
                    "for (int k = 0; k < {} / 8; k++) wide.vectors[k] = SPP_WIDEN_EIGHT(terms.vectors[k]);",
                    shape.lanes
                ));
                stmts = &stmts[stmts.len() - 1..];
            }
            this.each_lane(shape, "SPP_ACROSS_LANES", |this| {
                widened.into_iter().for_each(|(_, wide)| this.define(wide, "wide.lanes[lane]"));
                // A choice that loads an operand stays a branch in Clang, and keeps the lanes out of vectors.
                let kept = shape.present.map_or(Vec::new(), |_| this.keep(results, &in_lanes));
                entry(this, stmts);
                this.assign_all(&in_lanes, &chosen(shape.present, &totals, &kept));
            });
            this.advance(fold, shape);
        });
        self.each_lane(shape, UNROLLED, |this| this.assign_all(&in_rows, &in_lanes));
    }

    /// Gives the names of copies of `values`, which `results` have before an entry is folded.
    pub(super) fn keep(&mut self, results: &[Var], values: &[String]) -> Vec<String> {
        let kept = self.suffixed(results, "_before");
        for (&result, (kept, value)) in results.iter().zip(kept.iter().zip(values)) {
            self.line(format!("const {} {kept} = {value};", self.type_name(result)));
        }
        kept
    }

    /// If all that an entry puts is one `f32` as an `f64`, those two.
    fn widened(&self, fold: Fold) -> Option<(Atom, Var)> {
        let [earlier @ .., widening, put] = &fold.entries.body.stmts[..] else { return None };
        let (&Op::Unary(Unary::Convert(ScalarType::F64), narrow), Op::Put { values, .. }) =
            (&widening.op, &put.op)
        else {
            return None;
        };
        let is_alone = *values == [widening.results[0].into()]
            && !earlier.iter().any(|own| matches!(own.op, Op::Put { .. }));
        (is_alone && self.scalar(narrow) == ScalarType::F32).then_some((narrow, widening.results[0]))
    }

    /// Moves on to the next step, and fetches ahead in what a DIA block or a slice streams from far away.
    fn advance(&mut self, fold: Fold, shape: &Shape) {
        let index = shape.cursor.filter(|_| fold.sell.index.is_some());
        for cursor in index.into_iter().chain(["entry"]) {
            self.line(format!("{cursor} += {};", shape.lanes));
        }
        if shape.starts.is_some() {
            return;
        }
        let mut places = self.suffixed(&fold.sell.streams, "_sell + entry");
        places.extend(index.filter(|_| shape.cursor == FAR_SLICES.cursor).map(String::from));
        let condition = if shape.cursor.is_some() { "" } else { "if (is_streamed) " };
        for place in places {
            self.line(format!("{condition}SPP_STREAM({place}, {}, is_uncached);", shape.lanes));
        }
    }

    /// Loads what the lanes of a step read through their indices, so that the rest of the step is vector code.
    fn gather(&mut self, fold: Fold, shape: &Shape) {
        let Some((base, cursor)) = shape.gathers.zip(shape.cursor) else { return };
        self.arrays(&fold.sell.gathered, "_gathered[SPP_SLICE]");
        for &column in &fold.sell.gathered {
            let (name, origin) = (self.name(column), self.element(column, base));
            self.line(format!("SPP_GATHER({name}_gathered, &{origin}, {cursor});"));
        }
    }

    fn each_lane(&mut self, shape: &Shape, pragma: &str, inside: impl FnOnce(&mut Self)) {
        self.line(pragma);
        self.braces(format!("for (long lane = 0; lane < {}; lane++)", shape.lanes), |this| {
            this.line(format!("const long row = {};", shape.row));
            inside(this);
        });
    }

    /// Statements of the fold's body, with their loads from the row redirected to `place` in the slices.
    pub(super) fn fold_entry(
        &mut self,
        (stmts, sell): (&'a [Stmt], &Sell),
        stored_index: &str,
        gathered: bool,
        place: &str,
    ) {
        let Sell { position, index: index_column, .. } = *sell;
        for stmt in stmts.iter().filter(|stmt| stmt.results != [position]) {
            let value = match stmt.op.loaded() {
                Some((column, index)) if index == position.into() && index_column == Some(column) => {
                    stored_index.into()
                }
                Some((column, index)) if index == position.into() => {
                    format!("{}_sell[{place}]", self.name(column))
                }
                Some((column, _)) if gathered => format!("{}_gathered[lane]", self.name(column)),
                _ => {
                    self.stmt(stmt);
                    continue;
                }
            };
            self.define(stmt.results[0], value);
        }
    }
}

/// Each of `usual`, or of `otherwise` where there is a condition and it fails.
pub(super) fn chosen(condition: Option<&str>, usual: &[String], otherwise: &[String]) -> Vec<String> {
    let Some(condition) = condition else { return usual.to_vec() };
    usual
        .iter()
        .zip(otherwise)
        .map(|(usual, otherwise)| format!("{condition} ? {usual} : {otherwise}"))
        .collect()
}
