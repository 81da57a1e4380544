//! The plain nest of a step: each pass as loops over its points in order, with the stores of its sinks spelled out.

use rustc_hash::FxHashSet;
use scl_lang::ir::{
    Atom, Axis, Block, Function, Intrinsic, LoopKind, Op, Operator, Pass, Sink, SinkKind, Stmt, Var,
};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::Totals;
use super::nest::{GridPoint, Nest};
use super::rewrites::unroll::MOST_TRIPS;
use crate::coder::{Names, ONE, ZERO, atoms};
use crate::plan::private_columns;

/// The elements that an appended column has room for at first.
const FIRST_ROOM: Atom = Atom::int(16);
/// The length to expect of a row about which nothing is known.
const USUAL_ROW: Atom = Atom::int(8);

/// How the step's own pass differs from one inside it.
#[derive(Clone, Copy)]
struct Outermost {
    range: [Atom; 2],
    /// If a device runs it twice, whether this is the second time.
    stores: Option<Atom>,
}

impl Nest<'_> {
    pub(super) fn build(&mut self, is_pass: bool) {
        self.on_all_parts(Self::for_one_worker);
        if !is_pass && !self.context.rows.is_empty() {
            let params @ [_, _, variant] = self.parameters(["first", "last", "variant"]);
            (self.context.kernel.main.params, self.context.variant) = (params.into(), Some(variant.into()));
        }
        let private =
            private_columns(self.context.kernel.parts().map(|part| &part.body).collect(), self.vars);
        let own = self.context.kernel.main.body.stmts.first().and_then(|stmt| match &stmt.op {
            Op::Pass(pass) if is_pass => Some(pass.index),
            _ => None,
        });
        let mut yields = None;
        self.on_all_parts(|nest, body| {
            nest.rewrite(body, &mut |nest, mut stmt| {
                nest.site = stmt.site;
                match stmt.op {
                    Op::Pass(pass) if Some(pass.index) == own => {
                        yields = Some(nest.outermost(*pass, &stmt.results))
                    }
                    Op::Pass(pass) => nest.inner(*pass, &stmt.results, &private),
                    // Vectors would have to transpose the groups of a reproducible sum, which takes longer than adding them.
                    Op::Loop(ref mut repeat) => {
                        let is_group = |inner: &Stmt| {
                            inner.op.as_loop().is_some_and(|own| matches!(own.limit, Some(Atom::Const(_))))
                        };
                        if nest.context.is_reproducible && repeat.body.stmts.iter().any(is_group) {
                            repeat.kind = LoopKind::Scalar;
                        }
                        nest.stmts.push(stmt);
                    }
                    _ => nest.stmts.push(stmt),
                }
            })
        });
        if let Some((yields, totals)) = yields {
            (self.context.kernel.main.body.yields, self.context.kernel.totals) = (yields, Some(totals));
        }
    }

    /// Compiled code runs on one worker, which has no model to choose by.
    fn for_one_worker(&mut self, body: &mut Block) {
        let mut names = Names::default();
        self.rewrite(body, &mut |nest, stmt| {
            let alone = match stmt.op {
                Op::Tasks(tasks) => tasks.alone,
                Op::Propagate(propagate) => propagate.alone,
                Op::Team => Block { stmts: Vec::new(), yields: vec![ONE; 3] },
                Op::Choice(_) => Block { stmts: Vec::new(), yields: vec![ZERO] },
                _ => return nest.stmts.push(stmt),
            };
            nest.stmts.extend(alone.stmts);
            names.bind(&stmt.results, names.all(&alone.yields));
        });
        body.substitute(&|atom| names.get(atom));
    }

    fn inner(&mut self, pass: Pass, results: &[Var], private: &FxHashSet<Var>) {
        let size = self.usually(pass.size, USUAL_ROW);
        for (sink, columns) in pass.sinks_with(results) {
            let neutral = match &sink.kind {
                SinkKind::Write => &[][..],
                SinkKind::Scan(operator) => &operator.neutral,
                SinkKind::Reduce(_) | SinkKind::Append(_) => continue,
            };
            let length = self.add(size, Atom::int((!neutral.is_empty()).into()));
            for &column in columns {
                let kind = if private.contains(&column) { Intrinsic::Private } else { Intrinsic::Allocate };
                self.intrinsic(kind, [length], [column]);
            }
            columns.iter().zip(neutral).for_each(|(&column, &first)| self.poke(column, ZERO, first));
        }
        self.expand(Pass { size, ..pass }, results, None, &[]);
    }

    /// Gives what the main function yields.
    fn outermost(&mut self, pass: Pass, results: &[Var]) -> (Vec<Atom>, Totals) {
        let (mut stored, mut appended, mut scans) = (Vec::new(), Vec::new(), Vec::new());
        for (sink, own) in pass.sinks_with(results) {
            match sink.kind {
                SinkKind::Write | SinkKind::Scan(_) => stored.extend(own),
                SinkKind::Append(_) => appended.extend(&own[1..]),
                SinkKind::Reduce(_) => {}
            }
            scans.push(if matches!(sink.kind, SinkKind::Scan(_)) { own.to_vec() } else { Vec::new() });
        }
        let operators: Vec<_> = pass.sinks.iter().map(|sink| self.operator_of(&sink.kind)).collect();
        let neutral: Vec<Atom> = operators.iter().flatten().flat_map(|op| op.neutral.clone()).collect();
        let [first, last, variant] = self.parameters(["first", "last", "variant"]);
        let (is_cpu, mut params) = (self.context.kernel.target.is_cpu(), vec![first, last, variant]);
        let stores = (!is_cpu && pass.needs_carry()).then(|| self.scalar(ScalarType::Bool));
        let carries = stores.map(|_| self.twins(&neutral)).unwrap_or_default();
        params.extend(stores.iter().chain(&carries));
        stored.extend(appended.drain(..if is_cpu { 0 } else { appended.len() }).collect::<Vec<Var>>());
        (self.context.kernel.main.params, self.context.kernel.outputs) = (params, stored);
        (self.context.range, self.context.variant) =
            (Some([first.into(), last.into()]), Some(variant.into()));

        let outermost = Outermost { range: [first.into(), last.into()], stores: stores.map(Atom::from) };
        let totals = self.expand(pass, results, Some(outermost), &carries);
        let combine = self.combination(operators.iter().flatten(), &neutral);
        let carry = (is_cpu && scans.iter().any(|own| !own.is_empty()))
            .then(|| self.carry(&operators, &scans, &neutral));
        (atoms(&[totals, appended].concat()), Totals { neutral, combine, carry })
    }

    pub(super) fn parameters<const N: usize>(&mut self, names: [&str; N]) -> [Var; N] {
        names.map(|name| {
            let var = self.scalar(ScalarType::Int);
            self.vars.suggest_name(var, name);
            var
        })
    }

    /// That of the totals which a sink keeps. An `Append` counts.
    fn operator_of(&mut self, kind: &SinkKind) -> Option<Operator> {
        let counts = matches!(kind, SinkKind::Append(_));
        kind.operator()
            .cloned()
            .or_else(|| counts.then(|| Operator::of(Binary::Add, ZERO, self.vars, self.site)))
    }

    fn combination<'o>(
        &mut self,
        operators: impl Iterator<Item = &'o Operator>,
        neutral: &[Atom],
    ) -> Function {
        let (left, right) = (self.twins(neutral), self.twins(neutral));
        let body = self.nest(|nest| {
            operators.fold(Vec::new(), |mut totals, operator| {
                let own = totals.len()..totals.len() + operator.neutral.len();
                totals.extend(nest.combine(operator, &atoms(&left[own.clone()]), &atoms(&right[own])));
                totals
            })
        });
        Function { name: "combine".into(), site: self.site, params: [left, right].concat(), body }
    }

    /// `scans` has the columns of each sink that is one.
    fn carry(&mut self, operators: &[Option<Operator>], scans: &[Vec<Var>], neutral: &[Atom]) -> Function {
        let ([first, last], carries) = (self.parameters(["first", "last"]), self.twins(neutral));
        let body = self.actions(|nest| {
            let (count, start, mut rest) = (nest.sub(last, first), nest.add(first, ONE), &carries[..]);
            for (operator, columns) in
                operators.iter().zip(scans).filter_map(|(op, own)| Some((op.as_ref()?, own)))
            {
                let own = atoms(rest.split_off(..operator.neutral.len()).unwrap_or_default());
                if columns.is_empty() {
                    continue;
                }
                nest.each(nest.kind_for(&operator.body), count, |nest, point| {
                    let at = nest.add(point, start);
                    let prefixes: Vec<_> = columns.iter().map(|&column| nest.load(column, at)).collect();
                    let totals = nest.combine(operator, &own, &prefixes);
                    columns.iter().zip(totals).for_each(|(&column, total)| nest.poke(column, at, total));
                });
            }
        });
        Function {
            name: "carry".into(),
            site: self.site,
            params: [vec![first, last], carries].concat(),
            body,
        }
    }

    pub(super) fn kind_for(&self, body: &Block) -> LoopKind {
        let is_plain = |stmt: &Stmt| {
            let reads = stmt.op.is_arithmetic()
                || stmt.op.is_check()
                || matches!(stmt.op, Op::Load { .. } | Op::Put { .. });
            (reads || !stmt.op.blocks().is_empty())
                && stmt.results.iter().all(|&var| !self.vars.ty(var).is_column())
        };
        if body.any(&mut |stmt| !is_plain(stmt)) { LoopKind::Serial } else { LoopKind::Independent }
    }

    /// Writes the loops of a pass whose written columns exist, and gives its totals.
    fn expand(
        &mut self,
        mut pass: Pass,
        results: &[Var],
        outermost: Option<Outermost>,
        carries: &[Var],
    ) -> Vec<Var> {
        // Its vector form would have masked loads from unmapped addresses, which some processors take 50 ns for.
        let kind = if pass.piecewise { LoopKind::Scalar } else { self.kind_for(&pass.body) };
        let (axes, stores) = (pass.used_axes().to_vec(), outermost.and_then(|own| own.stores));
        let (mut sinks, mut totals, mut grown) = (Vec::new(), Vec::new(), Vec::new());
        let mut body = std::mem::take(&mut pass.body);
        for (sink, own) in pass.sinks_with(results) {
            self.spell_out(&mut body, (sink, own), pass.index, stores);
            totals.extend(match sink.kind {
                SinkKind::Write => Vec::new(),
                SinkKind::Reduce(_) => own.to_vec(),
                SinkKind::Scan(ref operator) => self.twins(&operator.neutral),
                SinkKind::Append(_) => vec![own[0]],
            });
            grown.extend((matches!(sink.kind, SinkKind::Append(_)) && stores.is_none()).then_some(own));
            sinks.extend(
                self.operator_of(&sink.kind).map(|op| Sink { name: sink.name, kind: SinkKind::Reduce(op) }),
            );
        }
        grown
            .iter()
            .flat_map(|own| &own[1..])
            .for_each(|&column| self.intrinsic(Intrinsic::Allocate, [FIRST_ROOM], [column]));
        self.scope(sinks.clone(), totals.clone(), |nest| {
            let mut rest = carries;
            for sink in &sinks {
                let (Some(stores), Some(own)) = (stores, rest.split_off(..sink.kind.result_count())) else {
                    break;
                };
                nest.when(stores, |nest| {
                    nest.push(Vec::new(), Op::Put { sink: sink.name, values: atoms(own) })
                });
            }
            let is_flat = kind == LoopKind::Independent && !body.any(&mut |own| own.op.as_loop().is_some());
            let is_short = |extent: &Atom| extent.as_int().is_some_and(|own| (2..=MOST_TRIPS).contains(&own));
            let cell = axes
                .iter()
                .skip(1)
                .map(|axis| axis.extent)
                .next_back()
                .filter(|own| is_flat && is_short(own));
            let point = |nest: &mut Self, names: Names| {
                nest.context.rows.iter_mut().for_each(|rows| *rows = rows.renamed(&names));
                body.substitute(&|atom| names.get(atom));
                nest.stmts.extend(body.stmts);
            };
            match outermost {
                Some(Outermost { range, .. }) => {
                    nest.over_range(kind, (pass.index, &axes), (range, cell), point)
                }
                None if axes.is_empty() => {
                    nest.each(kind, pass.size, |nest, at| point(nest, Names::of([(pass.index, at.into())])))
                }
                None => {
                    let whole: Vec<_> =
                        axes.iter().map(|axis| [ZERO, nest.usually(axis.extent, USUAL_ROW)]).collect();
                    nest.over_box((kind, false), (pass.index, &axes), (&whole, Vec::new()), point);
                }
            }
        });
        grown.into_iter().for_each(|own| self.intrinsic(Intrinsic::Truncate, atoms(own), []));
        totals
    }

    /// Has each `Put` into `sink` store what it must. A written column may have taken the memory of one that is read,
    /// so it is stored after every load.
    fn spell_out(
        &mut self,
        body: &mut Block,
        (sink, results): (&Sink, &[Var]),
        index: Var,
        stores: Option<Atom>,
    ) {
        let store = |nest: &mut Self, columns: &[Var], at: Atom, values: &[Atom]| {
            let all = |nest: &mut Self| {
                columns.iter().zip(values).for_each(|(&column, &value)| nest.poke(column, at, value))
            };
            match stores {
                Some(stores) => nest.when(stores, all),
                None => all(nest),
            }
        };
        let mut written = Vec::new();
        self.rewrite(body, &mut |nest, stmt| match (stmt.op, &sink.kind) {
            (Op::Put { sink: name, values }, SinkKind::Write) if name == sink.name => written = values,
            (Op::Put { sink: name, values }, SinkKind::Scan(_)) if name == sink.name => {
                let (totals, next) = (nest.twins(&values), nest.add(index, ONE));
                nest.push(totals.clone(), Op::Put { sink: name, values });
                store(nest, results, next, &atoms(&totals));
            }
            (Op::Put { sink: name, values }, SinkKind::Append(_)) if name == sink.name => {
                let count = nest.scalar(ScalarType::Int);
                nest.push(vec![count], Op::Put { sink: name, values: vec![ONE] });
                let at = nest.sub(count, ONE);
                if stores.is_none() && !values.is_empty() {
                    nest.intrinsic(Intrinsic::Reserve, [vec![at], atoms(&results[1..])].concat(), []);
                }
                store(nest, &results[1..], at, &values);
            }
            (op, _) => nest.stmts.push(Stmt { op, ..stmt }),
        });
        if !written.is_empty() {
            body.stmts.extend(self.actions(|nest| store(nest, results, index.into(), &written)).stmts);
        }
    }

    /// The points of a grid between two positions are a few boxes, each of which is a perfect nest. Work-items that
    /// take points in turn find the place of each by division instead.
    fn over_range(
        &mut self,
        kind: LoopKind,
        grid @ (index, axes): (Var, &[Axis]),
        ([first, last], cell): ([Atom; 2], Option<Atom>),
        point: impl FnOnce(&mut Self, Names),
    ) {
        let (count, mut strides) = (self.sub(last, first), vec![ONE]);
        axes.iter().skip(1).rev().for_each(|axis| strides.insert(0, self.mul(strides[0], axis.extent)));
        // The place along each axis, with the distance from the last point that lies at 0 along all later axes.
        let locate = |nest: &mut Self, mut rest: Atom| -> Vec<[Atom; 2]> {
            let place = |&stride: &Atom| {
                let own = nest.binary(Binary::Div, rest, stride);
                let start = nest.mul(own, stride);
                rest = nest.sub(rest, start);
                [own, if stride == ONE { ZERO } else { rest }]
            };
            strides[..axes.len()].iter().map(place).collect()
        };
        if axes.is_empty() || self.context.kernel.target.lanes > 1 {
            return self.each(kind, count, |nest, counter| {
                nest.context.kernel.points.insert(counter);
                let at = nest.add(counter, first);
                let places: Vec<Atom> = locate(nest, at).into_iter().map(|[own, _]| own).collect();
                let names =
                    Names::of(axes.iter().map(|axis| axis.index).zip(places.clone()).chain([(index, at)]));
                let (extents, statements) = (axes.iter().map(|axis| axis.extent).collect(), nest.stmts.len());
                nest.context.grid =
                    (axes.len() > 1).then_some(GridPoint { extents, places, position: at, statements });
                point(nest, names);
            });
        }
        let mut goes_on = ZERO;
        self.fold((LoopKind::Serial, count), vec![first], |nest, _, next| {
            let (left, places) = (nest.sub(last, next[0]), locate(nest, next[0].into()));
            let side = |((axis, &stride), [origin, rest]): ((&Axis, &Atom), [Atom; 2])| {
                let (whole, room) = (nest.binary(Binary::Div, left, stride), nest.sub(axis.extent, origin));
                let (most, is_aligned) =
                    (nest.binary(Binary::Min, whole, room), nest.binary(Binary::Eq, rest, ZERO));
                let most = nest.select(is_aligned, most, ONE);
                [origin, nest.binary(Binary::Max, most, ONE)]
            };
            let sides: Vec<_> = axes.iter().zip(&strides).zip(places).map(side).collect();
            let plain = nest.actions(|nest| nest.over_box((kind, true), grid, (&sides, Vec::new()), point));
            match cell.zip(sides.last()) {
                Some((cell, &side)) => nest.with_whole_cells(plain, side, cell),
                None => nest.stmts.extend(plain.stmts),
            }
            let taken = sides.iter().fold(ONE, |all, &[_, count]| nest.mul(all, count));
            let next = nest.add(next[0], taken);
            goes_on = nest.binary(Binary::Lt, next, last);
            vec![next]
        });
        self.end_unless(goes_on);
    }

    /// Where the source makes the last axis short, nearly every box spans it. Its loop then has a constant count.
    fn with_whole_cells(&mut self, mut plain: Block, [origin, count]: [Atom; 2], cell: Atom) {
        let known = [(origin, ZERO), (count, cell)].into_iter();
        let mut names = Names::of(known.filter_map(|(atom, value)| Some((atom.var()?, value))));
        let (condition, then) = (
            self.binary(Binary::Eq, count, cell),
            self.actions(|nest| nest.splice(&plain.stmts, &mut names)),
        );
        plain.retain(&mut |own| {
            if let Op::Loop(repeat) = &mut own.op {
                self.context.kernel.points.insert(names.var(repeat.counter));
                repeat.kind = LoopKind::Scalar;
            }
            true
        });
        self.push(Vec::new(), Op::If { condition, then, otherwise: plain });
    }

    /// `sides` has the origin and the count along each axis, and `counters` those of the loops so far. All arithmetic
    /// stands in the innermost loop, so that the nest is perfect.
    fn over_box(
        &mut self,
        how @ (kind, is_outermost): (LoopKind, bool),
        grid @ (index, axes): (Var, &[Axis]),
        (sides, mut counters): (&[[Atom; 2]], Vec<Var>),
        point: impl FnOnce(&mut Self, Names),
    ) {
        if let Some(&[_, count]) = sides.get(counters.len()) {
            return self.each(kind, count, |nest, counter| {
                nest.context.kernel.points.extend(is_outermost.then_some(counter));
                counters.push(counter);
                nest.over_box(how, grid, (sides, counters), point);
            });
        }
        let (mut names, mut at) = (Names::default(), ZERO);
        for ((axis, &[origin, _]), counter) in axes.iter().zip(sides).zip(counters) {
            let own = self.add(counter, origin);
            names.0.insert(axis.index, own);
            at = if at == ZERO { own } else { self.offset(at, axis.extent, own) };
        }
        names.0.insert(index, at);
        point(self, names);
    }
}
