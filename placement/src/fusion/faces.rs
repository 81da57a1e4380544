//! Reads a store, a paste or a nest of loops as assignments to lines or faces near the edges of a grid.

use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Paste, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::assignments::is_simple;
use super::facts::Facts;
use crate::coder::{Coder, Names, ONE, TRUE, ZERO, element_of, giving};
use crate::loops::{Polynomial, Symbol};

/// The lines from each edge that count as near it.
const DEPTH: i64 = 4;

/// A place on an axis. A negative one counts from the end, where the last is -1.
#[derive(Clone, Copy, PartialEq)]
pub struct Line(i64);

#[derive(Clone, Copy, PartialEq)]
pub enum Spot {
    At(Line),
    /// Those from `first` that one of the counters goes through.
    Along {
        counter: usize,
        first: i64,
    },
}

pub struct Counter {
    pub var: Var,
    pub count: Atom,
    descends: bool,
}

/// One store of a trip.
pub struct Cell {
    pub column: Var,
    /// What it makes of the column.
    pub version: Var,
    value: Atom,
    pub place: Vec<Spot>,
    /// The one place at which it reads that column, if it does, and the results of those reads.
    pub source: Option<Vec<Spot>>,
    pub reads: Vec<Var>,
}

/// No trip touches a cell that another does, so its stores may take their turns for all trips at once.
#[derive(Default)]
pub struct Assignment {
    pub counters: Vec<Counter>,
    pub cells: Vec<Cell>,
    /// The versions that the statement gives.
    pub results: Vec<Atom>,
    /// Those of the trips, for all of them.
    pub checks: Vec<Stmt>,
    /// One trip, with the points of the maps that it reads.
    trip: Vec<Stmt>,
}

impl Line {
    pub fn on(self, coder: &mut Coder, extent: Atom) -> Atom {
        if self.0 < 0 { coder.add(extent, Atom::int(self.0)) } else { Atom::int(self.0) }
    }

    /// The same, where the index of `axis` is on the line `here`.
    pub fn seen_from(self, coder: &mut Coder, here: Line, axis: Axis) -> Atom {
        let moved = coder.add(axis.index, Atom::int(self.0 - here.0));
        if (self.0 < 0) == (here.0 < 0) {
            return moved;
        }
        let raised = coder.add(moved, axis.extent);
        coder.binary(Binary::Rem, raised, axis.extent)
    }
}

impl Counter {
    /// Its value at the cell that is `step` after the first.
    pub fn at(&self, coder: &mut Coder, step: Atom) -> Atom {
        let last = coder.sub(self.count, ONE);
        if self.descends { coder.sub(last, step) } else { step }
    }
}

impl Assignment {
    /// `earlier` are statements before `stmt` whose work it may take over.
    pub fn of(
        coder: &mut Coder,
        facts: &mut Facts,
        stmt: &Stmt,
        (axes, earlier): (&[Axis], &[Stmt]),
    ) -> Option<Assignment> {
        let (mut this, mut names, mut is_read) = (Assignment::default(), Names::default(), None);
        let trip = coder.actions(|coder| {
            coder.splice(earlier.iter().filter(|own| is_simple(&own.op)), &mut names);
            is_read = this.flatten(coder, facts, stmt, (axes, earlier), &mut names);
        });
        is_read?;
        trip.walk(&mut |own| facts.indices.note(own));
        (this.trip, this.results) = (trip.stmts, names.all(&stmt.results));
        this.counters.iter().for_each(|counter| facts.assume_trips(counter.count));
        this.trip.iter().for_each(|own| facts.assume_passed(&own.op));
        this.hoist_checks(coder, earlier)?;
        for own in this.trip.iter().filter(|own| own.op.stored().is_some()) {
            let (column, index, value) = own.op.stored()?;
            for counter in this.counters.iter_mut().filter(|_| this.cells.is_empty()) {
                let (step, _) = facts.indices.get(index)?.split(Symbol::Given(counter.var));
                counter.descends = step.terms().all(|(_, factor)| factor < 0);
            }
            let place = this.place(facts, axes, index)?;
            let runs_alike = |other: &Vec<Spot>| {
                place
                    .iter()
                    .zip(other)
                    .all(|pair| matches!(pair, (Spot::At(_), Spot::At(_))) || pair.0 == pair.1)
            };
            let (mut source, mut reads) = (None, Vec::new());
            for step in giving(&this.trip, value) {
                if let Some((_, index)) = step.op.loaded().filter(|read| read.0 == column) {
                    let from = this.place(facts, axes, index).filter(runs_alike)?;
                    (*source.get_or_insert(from.clone()) == from).then(|| reads.extend(&step.results))?;
                }
            }
            let running = place.iter().filter(|spot| matches!(spot, Spot::Along { .. })).count();
            let is_alike = this.cells.iter().all(|cell| runs_alike(&cell.place));
            (running == this.counters.len() && running < axes.len() && is_alike).then_some(())?;
            this.cells.push(Cell { column, version: own.results[0], value, place, source, reads });
        }
        Some(this)
    }

    /// What works out the value of a store from the counters and its reads.
    pub fn value(&self, cell: &Cell) -> Block {
        let mut steps = self.trip.clone();
        steps.retain(|own| {
            own.op.stored().is_none() && !own.results.iter().any(|var| cell.reads.contains(var))
        });
        Block { stmts: giving(steps, cell.value), yields: vec![cell.value] }
    }

    /// Writes the number of a trip. One loop over a whole face gets a counter for each axis of that.
    fn count(&mut self, coder: &mut Coder, facts: &Facts, count: Atom, axes: &[Axis]) -> Atom {
        let face = axes[1..].iter().map(|axis| axis.extent);
        let cells = facts.indices.product(face.clone());
        let is_face = self.counters.is_empty() && cells.is_some() && cells == facts.indices.get(count);
        let counts = if is_face { face.collect() } else { vec![count] };
        counts.into_iter().fold(ZERO, |before, count| {
            let var = coder.scalar(ScalarType::Int);
            self.counters.push(Counter { var, count, descends: false });
            coder.offset(before, count, var)
        })
    }

    /// Writes one trip of `stmt`.
    fn flatten(
        &mut self,
        coder: &mut Coder,
        facts: &mut Facts,
        stmt: &Stmt,
        around: (&[Axis], &[Stmt]),
        names: &mut Names,
    ) -> Option<()> {
        match &stmt.op {
            Op::Loop(repeat)
                if !coder.stmts.iter().any(|own| own.op.stored().is_some() || own.op.is_check()) =>
            {
                let counter = self.count(coder, facts, names.get(repeat.trips()?), around.0);
                names.bind(&[repeat.counter], [counter]);
                names.bind(&repeat.params, names.all(&repeat.inits));
                let stmts = &repeat.body.stmts;
                stmts.iter().rev().skip(1).all(|own| own.op.as_loop().is_none()).then_some(())?;
                stmts.iter().try_for_each(|own| self.flatten(coder, facts, own, around, names))?;
                names.bind(&stmt.results, names.all(&repeat.body.yields[1..]));
            }
            &Op::Paste(Paste { column, at, source, from, count, truncate: false })
                if from == ZERO && self.counters.is_empty() =>
            {
                let index = self.count(coder, facts, count, around.0);
                let (value, index) =
                    (self.element(coder, facts, (source, index), around.1, names)?, coder.add(at, index));
                let version = coder.twin(column);
                coder.push(vec![version], Op::Store { column, index, value });
                names.bind(&stmt.results, [version]);
            }
            &Op::Load { column, index } => {
                let value =
                    self.element(coder, facts, (names.var(column), names.get(index)), around.1, names)?;
                names.bind(&stmt.results, [value]);
            }
            Op::Store { .. } => coder.splice([stmt], names),
            _ => is_pure(stmt).then(|| coder.splice([stmt], names))?,
        }
        Some(())
    }

    /// Writes a read of a column, or the point of an `earlier` map that gives that element.
    fn element(
        &self,
        coder: &mut Coder,
        facts: &mut Facts,
        (column, index): (Var, Atom),
        earlier: &[Stmt],
        names: &Names,
    ) -> Option<Atom> {
        let map = earlier.iter().find(|own| own.results.contains(&column));
        let Some((Op::Pass(pass), results)) = map.map(|map| (&map.op, &map.results)) else {
            return Some(coder.load(column, index));
        };
        let element = element_of(pass, results, column)?;
        let mut names = names.clone();
        names.bind(&[pass.index], [index]);
        if !pass.axes.is_empty() {
            coder.stmts.iter().for_each(|own| facts.indices.note(own));
            self.follows_axes(facts, pass, index)?;
            names.0.extend(
                pass.axes.iter().zip(&self.counters).map(|(axis, counter)| (axis.index, counter.var.into())),
            );
        }
        element.stmts.iter().all(is_pure).then(|| coder.inline(&element, names)[0])
    }

    /// Whether the counters are the place of the point `index` of a grid.
    fn follows_axes(&self, facts: &Facts, pass: &Pass, index: Atom) -> Option<()> {
        let axes: Vec<_> = pass
            .axes
            .iter()
            .zip(&self.counters)
            .map(|(axis, counter)| Axis { index: counter.var, ..*axis })
            .collect();
        let is_within = |(axis, counter): (&Axis, &Counter)| axis.extent == counter.count;
        (axes.len() == pass.axes.len()
            && axes.iter().zip(&self.counters).skip(1).all(is_within)
            && facts.indices.position(&axes)? == facts.indices.get(index)?)
        .then_some(())
    }

    /// Takes the checks out of the trip, if they are alike for all.
    fn hoist_checks(&mut self, coder: &mut Coder, earlier: &[Stmt]) -> Option<()> {
        let is_inner = |atom: Atom| {
            let mut inner = self
                .trip
                .iter()
                .chain(earlier)
                .flat_map(|own| &own.results)
                .chain(self.counters.iter().map(|own| &own.var));
            inner.any(|&var| atom == var.into())
        };
        let bounds = |own: &Stmt| match own.op {
            Op::Bounds { index, length } if !is_inner(index) && !is_inner(length) => {
                Some(([index, length], own.site))
            }
            _ => None,
        };
        let checks = self.trip.iter().filter(|own| own.any(&mut |own| own.op.is_check()));
        let checked: Vec<_> = checks.map(bounds).collect::<Option<_>>()?;
        (!self.counters.iter().any(|counter| is_inner(counter.count))).then_some(())?;
        let hoisted = coder.actions(|coder| {
            let has_trips = self.counters.iter().fold(TRUE, |all, counter| {
                let own = coder.binary(Binary::Lt, ZERO, counter.count);
                coder.binary(Binary::And, all, own)
            });
            for &([index, length], site) in &checked {
                let (index, length) =
                    (coder.select(has_trips, index, ZERO), coder.select(has_trips, length, ONE));
                coder.stmts.push(Stmt { results: Vec::new(), op: Op::Bounds { index, length }, site });
            }
        });
        self.checks = hoisted.stmts;
        Some(())
    }

    fn place(&self, facts: &Facts, axes: &[Axis], index: Atom) -> Option<Vec<Spot>> {
        let mut index = facts.indices.get(index)?;
        for counter in self.counters.iter().filter(|counter| counter.descends) {
            let ((step, rest), own) =
                (index.split(Symbol::Given(counter.var)), Polynomial::symbol(Symbol::Given(counter.var)));
            let turned = facts.indices.get(counter.count)?.minus(&Polynomial::constant(1))?.minus(&own)?;
            index = rest.plus(&step.times(&turned)?)?;
        }
        self.spots(facts, axes, &index, &Polynomial::constant(1))
    }

    /// Those at which `index` is the position of a cell, if the later axes have `stride` cells.
    fn spots(
        &self,
        facts: &Facts,
        axes: &[Axis],
        index: &Polynomial,
        stride: &Polynomial,
    ) -> Option<Vec<Spot>> {
        let Some((axis, earlier)) = axes.split_last() else {
            return (index.as_constant() == Some(0)).then(Vec::new);
        };
        let extent = facts.indices.get(axis.extent)?;
        let along = self.counters.iter().position(|own| index.split(Symbol::Given(own.var)).0 == *stride);
        (0..DEPTH).chain(-DEPTH..0).find_map(|at| {
            let offset = Polynomial::constant(at);
            let (spot, place) = match along {
                Some(counter) => {
                    let Counter { var, count, .. } = self.counters[counter];
                    (at >= 0 && facts.fits(&facts.indices.get(count)?, &extent.minus(&offset)?))
                        .then_some(())?;
                    (
                        Spot::Along { counter, first: at },
                        offset.plus(&Polynomial::symbol(Symbol::Given(var)))?,
                    )
                }
                // In a shorter axis, that place in the column would lie in another row.
                None if !earlier.is_empty()
                    && facts.least(&extent).unwrap_or(1).max(1) <= at.max(-1 - at) =>
                {
                    return None;
                }
                None => (Spot::At(Line(at)), if at < 0 { offset.plus(&extent)? } else { offset }),
            };
            let rest = index.minus(&place.times(stride)?)?;
            Some([self.spots(facts, earlier, &rest, &stride.times(&extent)?)?, vec![spot]].concat())
        })
    }
}

fn is_pure(stmt: &Stmt) -> bool {
    !stmt.any(&mut |own| !is_simple(&own.op) && !matches!(own.op, Op::If { .. }))
}
