//! The sinks of a pass: their running state, what a `Put` does to it, and its place in a record.

use std::fmt::Display;

use scl_lang::ir::{Atom, Block, Op, Operator, Pass, SinkKind, Stmt, Var};
use scl_lang::source::Site;
use scl_lang::types::ScalarType;
use spp_placement::branches::guarded_sink;

use super::RECORD_HEAD;
use super::emitter::{Dialect, Emitter};
use super::scalars::{from_bits, scalar_type, to_bits};

/// The elements that an appended column has room for at first.
const FIRST_ROOM: i64 = 16;

/// A sink of a pass whose body is being emitted.
#[derive(Clone)]
pub(super) struct OpenSink<'a> {
    pub kind: &'a SinkKind,
    pub results: &'a [Var],
    /// Where the running totals, or the count, are kept.
    pub state: Vec<String>,
    index: Var,
    site: Site,
    /// Whether it stores only in a device's second sweep, which knows where.
    stores_later: bool,
}

/// Whether a point must know what the points before it gave.
pub fn needs_carry(pass: &Pass) -> bool {
    pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Scan(_) | SinkKind::Append(_)))
}

/// The columns of the `Write` and `Scan` sinks, and those of the `Append` sinks.
pub(super) fn stored_columns(stmt: &Stmt, pass: &Pass) -> (Vec<Var>, Vec<Var>) {
    let (mut outputs, mut appended) = (Vec::new(), Vec::new());
    for (sink, results) in pass.sinks_with(&stmt.results) {
        match sink.kind {
            SinkKind::Write | SinkKind::Scan(_) => outputs.extend(results),
            SinkKind::Append(_) => appended.extend(&results[1..]),
            SinkKind::Reduce(_) => {}
        }
    }
    (outputs, appended)
}

impl<'a> Emitter<'a> {
    /// A pass inside a step: plain loops, into columns of its own.
    pub(super) fn nested_pass(&mut self, stmt: &'a Stmt, pass: &'a Pass) {
        if let Some(index) = self.already_folded(pass) {
            return self.fetch_folded(&stmt.results, index);
        }
        self.mark(stmt.site);
        for (sink, results) in pass.sinks_with(&stmt.results) {
            match &sink.kind {
                SinkKind::Write => self.allocate(stmt.site, results[0], pass.size, 0),
                SinkKind::Scan(operator) => {
                    for (&column, &neutral) in results.iter().zip(&operator.neutral) {
                        self.allocate(stmt.site, column, pass.size, 1);
                        let (first, neutral) = (self.element(column, "0"), self.atom(neutral));
                        self.line(format!("{first} = {neutral};"));
                    }
                }
                SinkKind::Reduce(_) | SinkKind::Append(_) => {}
            }
        }
        self.open_sinks(stmt, pass, false);
        let size = self.atom(pass.size);
        let points = |this: &mut Self| this.consecutive_points(pass, "0", &size);
        if self.fold_if_sliced(pass) { self.braces("else", points) } else { self.appending(pass, points) }
    }

    /// Defines the state of each sink as it is before the first point.
    pub(super) fn open_sinks(&mut self, stmt: &'a Stmt, pass: &'a Pass, stores_later: bool) {
        for (sink, results) in pass.sinks_with(&stmt.results) {
            let (initial, suffix) = match &sink.kind {
                SinkKind::Write => (Vec::new(), ""),
                SinkKind::Reduce(operator) => (self.atoms(&operator.neutral), ""),
                SinkKind::Scan(operator) => (self.atoms(&operator.neutral), "_total"),
                SinkKind::Append(_) => (vec!["0".into()], ""),
            };
            let mut state = Vec::new();
            for (&result, value) in results.iter().zip(initial) {
                let name = self.name(result) + suffix;
                self.line(format!("{} {name} = {value};", scalar_type(self.scalar(result))));
                state.push(name);
            }
            let (kind, index, site) = (&sink.kind, pass.index, stmt.site);
            self.sinks.insert(sink.name, OpenSink { kind, results, state, index, site, stores_later });
        }
    }

    pub(super) fn open(&self, pass: &Pass) -> Vec<OpenSink<'a>> {
        pass.sinks.iter().map(|sink| self.sinks[&sink.name].clone()).collect()
    }

    /// Defines the appended columns, lets `points` fill them, and cuts them to length.
    pub(super) fn appending(&mut self, pass: &Pass, points: impl FnOnce(&mut Self)) {
        let mut appends = self.open(pass);
        appends.retain(|sink| matches!(sink.kind, SinkKind::Append(_)));
        let columns =
            appends.iter().flat_map(|sink| sink.results[1..].iter().map(move |&column| (sink, column)));
        for (sink, column) in columns.clone() {
            self.allocate(sink.site, column, Atom::int(FIRST_ROOM), 0);
        }
        points(self);
        for (sink, column) in columns {
            let name = self.name(column);
            self.line(format!("{name}.length = {};", sink.state[0]));
        }
    }

    /// A `Write` is left to [`Self::write_outputs`].
    pub(super) fn put(&mut self, name: Var, values: &[Atom]) {
        let (sink, values) = (self.sinks[&name].clone(), self.atoms(values));
        match sink.kind {
            SinkKind::Write => {}
            SinkKind::Reduce(operator) => self.combine(operator, &sink.state, &values, &sink.state),
            SinkKind::Scan(operator) => {
                self.combine(operator, &sink.state, &values, &sink.state);
                let next = format!("{} + 1", self.name(sink.index));
                self.store_each(&sink, sink.results, &next, &sink.state);
            }
            SinkKind::Append(_) => self.append(&sink, &values, "1"),
        }
    }

    /// A device has no room for values that it does not keep.
    pub(super) fn appends_without_branch(&self, stmt: &Stmt) -> bool {
        let appends = |sink| matches!(self.sinks[&sink].kind, SinkKind::Append(_));
        self.dialect == Dialect::C && guarded_sink(stmt).is_some_and(appends)
    }

    /// `arm` is that of such an `if`.
    pub(super) fn append_if(&mut self, condition: Atom, arm: &'a Block) {
        for stmt in &arm.stmts {
            match &stmt.op {
                Op::Put { sink, values } => {
                    let (values, kept) = (self.atoms(values), self.atom(condition));
                    self.append(&self.sinks[sink].clone(), &values, &kept);
                }
                _ => self.stmt(stmt, Vec::new()),
            }
        }
    }

    fn append(&mut self, sink: &OpenSink, values: &[String], kept: &str) {
        let (count, columns) = (&sink.state[0], &sink.results[1..]);
        if let (Dialect::C, Some(&first)) = (self.dialect, columns.first()) {
            let full = format!("if (SPP_RARELY({count} == {}.length))", self.name(first));
            self.braces(full, |this| columns.iter().for_each(|&column| this.lengthen(sink, column)));
        }
        self.store_each(sink, columns, count, values);
        self.line(format!("{count} += {kept};"));
    }

    fn lengthen(&mut self, sink: &OpenSink, column: Var) {
        let (name, allocation) = (self.name(column), self.allocation(sink.site, column));
        self.line(format!("{name} = spp_lengthen({allocation}, {name});"));
    }

    /// Ends a point. An output may have taken the memory of an input, so it is stored after every load.
    pub(super) fn write_outputs(&mut self, pass: &Pass) {
        for sink in pass.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Write)) {
            let value = pass.written(sink.name).expect("bug in spp: a write lacks its put");
            let (sink, value, index) =
                (self.sinks[&sink.name].clone(), self.atom(value), self.name(pass.index));
            self.store_each(&sink, sink.results, &index, &[value]);
        }
    }

    fn store_each(&mut self, sink: &OpenSink, columns: &[Var], index: &str, values: &[String]) {
        let guard = if sink.stores_later { "if (mode == SPP_STORE) " } else { "" };
        for (&column, value) in columns.iter().zip(values) {
            let place = self.element(column, index);
            self.line(format!("{guard}{place} = {value};"));
        }
    }

    /// Assigns `left` combined with `right` to `places`.
    pub(super) fn combine(
        &mut self,
        operator: &'a Operator,
        left: &[String],
        right: &[String],
        places: &[String],
    ) {
        if let ([Stmt { op: Op::Binary(op, ..), results, .. }], [_]) = (&operator.body.stmts[..], places)
            && operator.commutes()
        {
            let total = self.arithmetic(*op, self.scalar(results[0]), &left[0], &right[0]);
            return self.assign_all(places, &[total]);
        }
        self.braces("", |this| {
            this.define_all(&operator.left, left);
            this.define_all(&operator.right, right);
            let values = this.block(&operator.body, &[]);
            this.assign_all(places, &values);
        });
    }

    /// Each sink with the type and the word of each of its values in `record`.
    fn words(&self, pass: &Pass, record: impl Display) -> Vec<(OpenSink<'a>, Vec<(ScalarType, String)>)> {
        let mut positions = RECORD_HEAD..;
        let each = self.open(pass).into_iter().map(|sink| {
            let kept = sink.results[..sink.state.len()].iter().zip(&mut positions);
            let words = kept.map(|(&result, at)| (self.scalar(result), format!("{record}[{at}]"))).collect();
            (sink, words)
        });
        each.collect()
    }

    /// Each sink with its values in `record`.
    pub(super) fn recorded(&self, pass: &Pass, record: &str) -> Vec<(OpenSink<'a>, Vec<String>)> {
        let decoded =
            |words: Vec<(ScalarType, String)>| words.iter().map(|(ty, w)| from_bits(*ty, w)).collect();
        self.words(pass, record).into_iter().map(|(sink, words)| (sink, decoded(words))).collect()
    }

    pub(super) fn load_record(&mut self, pass: &Pass) {
        for (sink, values) in self.recorded(pass, "record") {
            self.assign_all(&sink.state, &values);
        }
    }

    pub(super) fn save_record(&mut self, pass: &Pass) {
        for (sink, words) in self.words(pass, "record") {
            for ((ty, word), value) in words.into_iter().zip(&sink.state) {
                self.line(format!("{word} = {};", to_bits(ty, value)));
            }
        }
    }

    /// Extends the state by the record `other`, which stands for later points, or reports its fault.
    pub(super) fn absorb_other(&mut self, pass: &Pass) {
        self.line("if (other[0]) SPP_FAIL(other[0], other[1], other[2], other[3]);");
        self.absorb_totals(pass);
    }

    pub(super) fn absorb_totals(&mut self, pass: &Pass) {
        for (sink, values) in self.recorded(pass, "other") {
            match sink.kind.operator() {
                Some(operator) => self.combine(operator, &sink.state, &values, &sink.state),
                None => {
                    sink.state.iter().zip(values).for_each(|(n, more)| self.line(format!("{n} += {more};")))
                }
            }
        }
    }
}
