//! The kernel for rows that are stored in slices (see [`crate::slices`]). For each window it first folds all rows,
//! several at once, and then runs the rest of the pass's body over them.
//!
//! It leaves out the checks of the rows' indices, which the host has made once for all.

use scl_lang::ir::{Atom, Op, Pass, Stmt, Var};
use spp_placement::access::Rows;

use super::emitter::Emitter;
use super::record_words;
use super::scalars::element_type;

/// How the rows of a band, a slice or a tail are found, in terms of `group`, `step` and `lane`.
struct Shape {
    /// The table of the groups, in the piece and the window.
    table: &'static str,
    element: &'static str,
    lanes: &'static str,
    row: &'static str,
    /// If the lanes gather their operands together, what the indices at the cursor count from.
    gathers: Option<&'static str>,
    index: &'static str,
    /// The indices that the entries use up, if any. A band has none, and a start of its own in the streams.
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
    table: "bands",
    element: "spp_band",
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

#[derive(Clone, Copy)]
pub(super) struct Fold<'a> {
    pub stmt: &'a Stmt,
    pub pass: &'a Pass,
    pub rows: &'a Rows,
}

impl<'a> Fold<'a> {
    pub(super) fn of(outer: &'a Pass, rows: &'a Rows) -> Fold<'a> {
        let (stmt, pass) = rows.fold(outer);
        Fold { stmt, pass, rows }
    }
}

impl<'a> Emitter<'a> {
    /// Runs the points `first..last`, with the pass's sinks open.
    pub(super) fn sliced_points(&mut self, pass: &'a Pass, rows: &'a Rows) {
        let fold = Fold::of(pass, rows);
        self.line("const spp_slices *slices = task->slices;");
        self.braces("for (const spp_window *window = spp_window_at(slices, first);; window++)", |this| {
            this.open_window(fold);
            this.per_row_values(pass, rows);
            this.fold_bands(fold);
            this.line(NEXT_START);
            if rows.index.is_some() {
                this.braces("if (window->base < 0)", |this| this.fold_groups(fold, &FAR_SLICES));
                this.braces("else", |this| this.fold_groups(fold, &NEAR_SLICES));
            } else {
                this.fold_groups(fold, &FAR_SLICES);
            }
            this.fold_groups(fold, &TAILS);
            this.join_long_rows(fold);
            this.folded = Some((fold.pass.index, pass.index));
            this.points(pass, "window_first", "window_last", "1");
            this.folded = None;
            this.line("if (window_last >= last) break;");
        });
    }

    /// If `pass` is the fold that the window has already run, the index of the pass around it.
    pub(super) fn already_folded(&self, pass: &Pass) -> Option<Var> {
        self.folded.filter(|&(fold, _)| fold == pass.index).map(|(_, outer)| outer)
    }

    /// Stands in for the fold at the point `index`.
    pub(super) fn fetch_folded(&mut self, results: &[Var], index: Var) {
        let row = format!("_rows[{} - window_first]", self.name(index));
        let values = self.suffixed(results, &row);
        self.define_all(results, &values);
    }

    /// Folds share `first` of every long row, and writes a record for each.
    pub(super) fn share_of_long_rows(&mut self, pass: &'a Pass, rows: &'a Rows) {
        let (fold, words) = (Fold::of(pass, rows), record_words(rows.fold(pass).1));
        self.line("const spp_slices *slices = task->slices;");
        self.braces("for (long k = 0; k < slices->long_count; k++)", |this| {
            this.define(pass.index, "slices->long_rows[k]");
            this.before_fold(pass, rows);
            this.open_sinks(fold.stmt, fold.pass, false);
            let size = this.atom(fold.pass.size);
            this.line(format!("const long from = {size} * task->first / slices->shares;"));
            this.line(format!("const long to = {size} * (task->first + 1) / slices->shares;"));
            this.points(fold.pass, "from", "to", "1");
            this.line(format!("ulong *record = (ulong *)task->results + k * {words};"));
            this.save_record(fold.pass);
        });
    }

    /// `other` has the records of all shares, one share after another.
    fn join_long_rows(&mut self, fold: Fold<'a>) {
        self.braces("for (long k = 0; k < slices->long_count; k++)", |this| {
            this.line("const long row = slices->long_rows[k] - window_first;");
            this.line("if (spp_outside(row, window_last - window_first)) continue;");
            let values = this.suffixed(&fold.rows.per_row, "_rows[row]");
            this.define_all(&fold.rows.per_row, &values);
            this.open_sinks(fold.stmt, fold.pass, false);
            this.braces("for (long share = 0; share < slices->shares; share++)", |this| {
                let words = record_words(fold.pass);
                this.line(format!(
                    "const ulong *other = task->other + (share * slices->long_count + k) * {words};"
                ));
                this.absorb_totals(fold.pass);
            });
            let (places, totals) =
                (this.suffixed(&fold.stmt.results, "_rows[row]"), this.names(&fold.stmt.results));
            this.assign_all(&places, &totals);
        });
    }

    fn open_window(&mut self, fold: Fold) {
        self.line("const long window_first = window->first, window_last = window->last;");
        self.line("const spp_piece *piece = slices->pieces + window->piece;");
        self.line("const spp_diagonal *diagonals = piece->diagonals;");
        self.line("const unsigned short *near = piece->near + window->near;");
        self.line("const uint *far = piece->far + window->far;");
        self.line("const uint *starts = piece->starts + window->start;");
        self.line("long entry;");
        for (position, &stream) in fold.rows.streams.iter().enumerate() {
            let (ty, name) = (element_type(self.scalar(stream)), self.name(stream));
            self.line(format!("const {ty} *{name}_sliced = piece->streams[{position}];"));
        }
        self.arrays(&[&fold.stmt.results[..], &fold.rows.per_row].concat(), "_rows[SPP_WINDOW]");
    }

    /// Runs what stands before the fold, for the values that the fold takes from it.
    fn per_row_values(&mut self, pass: &'a Pass, rows: &Rows) {
        if rows.per_row.is_empty() {
            return;
        }
        self.braces("for (long row = 0; row < window_last - window_first; row++)", |this| {
            this.define(pass.index, "window_first + row");
            this.before_fold(pass, rows);
            let (places, values) = (this.suffixed(&rows.per_row, "_rows[row]"), this.names(&rows.per_row));
            this.assign_all(&places, &values);
        });
    }

    pub(super) fn before_fold(&mut self, pass: &'a Pass, rows: &Rows) {
        let before = pass.body.stmts[..rows.at].iter().filter(|stmt| !matches!(stmt.op, Op::Put { .. }));
        before.for_each(|stmt| self.stmt(stmt, Vec::new()));
    }

    fn fold_bands(&mut self, fold: Fold<'a>) {
        self.each_group(&FULL_BANDS, |this| {
            this.line(NEXT_START);
            this.line("const spp_diagonal *diagonal = diagonals + group->diagonal;");
            this.braces("if (group->masked)", |this| this.fold_group(fold, &MASKED_BANDS));
            this.braces("else", |this| this.fold_group(fold, &FULL_BANDS));
        });
    }

    fn fold_groups(&mut self, fold: Fold<'a>, shape: &Shape) {
        self.each_group(shape, |this| this.fold_group(fold, shape));
    }

    fn each_group(&mut self, Shape { table, element, .. }: &Shape, inside: impl FnOnce(&mut Self)) {
        let [first, end] = [0, 1].map(|side| format!("piece->{table} + window->{table}[{side}]"));
        self.braces(
            format!("for (const {element} *group = {first}, *end = {end}; group < end; group++)"),
            inside,
        );
    }

    fn fold_group(&mut self, fold: Fold<'a>, shape: &Shape) {
        let (results, per_row) = (&fold.stmt.results, &fold.rows.per_row);
        let (in_lanes, in_rows) =
            (self.suffixed(results, "_lanes[lane]"), self.suffixed(results, "_rows[row]"));
        let (totals, carried) = (self.names(results), [&results[..], per_row].concat());
        let carried_in_lanes = self.suffixed(&carried, "_lanes[lane]");
        self.arrays(&carried, &format!("_lanes[{}]", shape.lanes));
        self.each_lane(shape, UNROLLED, |this| {
            let values = this.suffixed(per_row, "_rows[row]");
            this.define_all(per_row, &values);
            this.open_sinks(fold.stmt, fold.pass, false);
            this.assign_all(&carried_in_lanes, &[chosen(shape.starts, &totals, &in_rows), values].concat());
        });
        self.line("SPP_IN_PAIRS");
        self.braces("for (long step = 0; step < group->width; step++)", |this| {
            this.line("SPP_PLAIN_LOOP");
            this.gather(fold, shape);
            this.each_lane(shape, "SPP_ACROSS_LANES", |this| {
                this.define_all(&carried, &carried_in_lanes);
                this.fold_entry(fold, shape.index, shape.gathers.is_some(), "entry + lane");
                this.assign_all(&in_lanes, &chosen(shape.present, &totals, &in_lanes));
            });
            this.advance(fold, shape);
        });
        self.each_lane(shape, UNROLLED, |this| this.assign_all(&in_rows, &in_lanes));
    }

    /// Moves on to the next step, and fetches ahead in what a band or a slice streams from far away.
    fn advance(&mut self, fold: Fold, shape: &Shape) {
        let index = shape.cursor.filter(|_| fold.rows.index.is_some());
        for cursor in index.into_iter().chain(["entry"]) {
            self.line(format!("{cursor} += {};", shape.lanes));
        }
        let streams = self.suffixed(&fold.rows.streams, "_sliced + entry");
        let far = index.filter(|_| shape.cursor == FAR_SLICES.cursor).map(String::from);
        for place in streams.into_iter().chain(far).filter(|_| shape.starts.is_none()) {
            self.line(format!("__builtin_prefetch({place} + SPP_AHEAD);"));
        }
    }

    /// Loads what the lanes of a step read through their indices, so that the rest of the step is vector code.
    fn gather(&mut self, fold: Fold, shape: &Shape) {
        let Some((base, cursor)) = shape.gathers.zip(shape.cursor) else { return };
        self.arrays(&fold.rows.gathered, "_gathered[SPP_SLICE]");
        for &column in &fold.rows.gathered {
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

    /// The fold's body, with its loads from the row redirected to `place` in the slices.
    pub(super) fn fold_entry(&mut self, fold: Fold<'a>, stored_index: &str, gathered: bool, place: &str) {
        let position = fold.rows.position;
        for stmt in fold.pass.body.stmts.iter().filter(|stmt| stmt.results != [position]) {
            let value = match stmt.op {
                Op::Bounds { .. } => continue,
                Op::Load { column, index } if index == Atom::from(position) => {
                    match fold.rows.index == Some(column) {
                        true => stored_index.into(),
                        false => format!("{}_sliced[{place}]", self.name(column)),
                    }
                }
                Op::Load { column, .. } if gathered => {
                    format!("{}_gathered[lane]", self.name(column))
                }
                _ => {
                    self.stmt(stmt, Vec::new());
                    continue;
                }
            };
            self.define(stmt.results[0], value);
        }
    }

    pub(super) fn arrays(&mut self, vars: &[Var], suffix: &str) {
        for (&var, array) in vars.iter().zip(self.suffixed(vars, suffix)) {
            self.line(format!("{} {array};", element_type(self.scalar(var))));
        }
    }

    pub(super) fn suffixed(&mut self, vars: &[Var], suffix: &str) -> Vec<String> {
        vars.iter().map(|&var| self.name(var) + suffix).collect()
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
