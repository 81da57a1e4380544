//! Splits a loop into its edges and a *main loop* that has no edge tests, and so can be vectorised.
//!
//! Most indices are lines: they change by a fixed slope from trip to trip. A comparison, an index check, a wrap or a
//! clamp of a line keeps its outcome over one stretch of the trips. The body's arithmetic is worked out once, at the
//! middle trip, and the main loop is where all those stretches overlap. A line inside a window, an inner loop of fixed length, must keep
//! its outcome from the first trip of that to the last.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

use super::vectorise::vectorised;
use super::vectorise_outer::in_outer_lanes;
use crate::coder::{Names, ONE, TRUE, ZERO};
use crate::kernel::nest::{Nest, WhyNot, about, trips};
use crate::kernel::{Affine, Slope};

/// A shorter loop is all edge, and so is one with this many trips fixed in the source.
const SHORTEST: i64 = 16;
const FEW: i64 = 32;
/// A comparison with a constant up to this marks the near edge, and a wrap around one is no edge at all.
const NEAR: i64 = 8;
const SHORT_PERIOD: i64 = 64;
/// No line wraps around, and no distance between two, if values, trips and slopes stay within these.
const FAR: i64 = 1 << 61;
const LONGEST: i64 = 1 << 40;
const STEEPEST: u64 = 1 << 20;

/// The main loop ends where `low + gap <= high` stops being so.
struct Limit {
    low: Atom,
    gap: i64,
    high: Atom,
    /// The outcomes of the fixed conditions under which it counts.
    under: Vec<(Atom, bool)>,
    /// The last trip of each window in which the sides close in, and by how much they do on each.
    closing: Vec<(Atom, i64)>,
}

struct Peeler<'n, 'k> {
    nest: &'n mut Nest<'k>,
    affine: Affine,
    /// The longest that recurs too often to be an edge.
    short_period: i64,
    /// What stands for a variable in the main loop.
    names: Names,
    /// The variables of the loop that have no value at the middle, since they rest on a load or an inner loop.
    unknown: FxHashSet<Var>,
    /// The outcome that a condition's use suggests.
    likely: FxHashMap<Var, bool>,
    /// The arithmetic that is worked out at the middle, and the results of it that the main loop needs.
    probes: Vec<Stmt>,
    shifts: Vec<Var>,
    limits: Vec<Limit>,
    under: Vec<(Atom, bool)>,
    /// The windows around the statement in hand, with their last trips. Probes see the first.
    windows: Vec<(Affine, Atom)>,
}

pub fn apply(nest: &mut Nest, _: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    peel(nest, repeat, vectorised)
}

/// It goes first, or the windows would have their own edges peeled.
pub fn around_windows(nest: &mut Nest, _: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    about(repeat.body.any(&mut |stmt| stmt.op.as_loop().is_some()))?;
    peel(nest, repeat, in_outer_lanes)
}

/// The main loop is worth having if it can run `in_vectors`.
fn peel(
    nest: &mut Nest,
    repeat: &Loop,
    in_vectors: fn(&mut Nest, &Loop) -> Result<Loop, WhyNot>,
) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(matches!(repeat.kind, LoopKind::Independent | LoopKind::Forward))?;
    about(count.as_int().is_none_or(|count| count > FEW))?;
    let (names, unknown, likely, probes, shifts, limits, under, windows) = Default::default();
    let mut peeler = Peeler {
        nest,
        affine: Affine::entering(repeat),
        short_period: count.as_int().map_or(SHORT_PERIOD, |count| SHORT_PERIOD.min(count - 1)),
        names,
        unknown,
        likely,
        probes,
        shifts,
        limits,
        under,
        windows,
    };
    repeat.body.walk(&mut |stmt| {
        let (conditions, outcome) = match stmt.op {
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) => (vec![a, b], op == Binary::And),
            Op::Check { holds, .. } => (vec![holds], true),
            _ => return,
        };
        peeler.likely.extend(conditions.into_iter().filter_map(Atom::var).map(|var| (var, outcome)));
    });
    let main = Loop { body: peeler.block(&repeat.body), ..repeat.clone() };
    about(peeler.limits.iter().any(|limit| peeler.slope_of(limit) != 0))?;
    in_vectors(peeler.nest, &main)?;

    let [from, to] = peeler.stretch(repeat.counter, count);
    nest.each(LoopKind::Scalar, Atom::int(2), |nest, side| {
        let is_first = nest.binary(Binary::Eq, side, ZERO);
        let (after, length) = (nest.sub(count, to), nest.sub(to, from));
        let [start, edge, inside] =
            [(ZERO, to), (from, after), (length, ZERO)].map(|(a, b)| nest.select(is_first, a, b));
        nest.stretch_of(repeat, LoopKind::Scalar, [start, edge]);
        nest.stretch_of(&main, repeat.kind, [from, inside]);
    });
    Ok(())
}

impl Peeler<'_, '_> {
    /// Writes the search for the first trip of the main loop, and for that after its last.
    fn stretch(&mut self, counter: Var, count: Atom) -> [Atom; 2] {
        let slopes: Vec<i64> = self.limits.iter().map(|limit| self.slope_of(limit)).collect();
        let Peeler { nest, probes, shifts, limits, .. } = self;
        let (ends, is_long) = (nest.twins(&[count; 2]), nest.binary(Binary::Le, Atom::int(SHORTEST), count));
        nest.branch(is_long, &[&ends[..], shifts].concat(), |nest, is_long| {
            if !is_long {
                return vec![count; 2 + shifts.len()];
            }
            let middle = nest.binary(Binary::Shr, count, ONE);
            let mut names = Names::of([(counter, middle)]);
            nest.splice(&*probes, &mut names);
            // The sign of `broken` is set if a limit fails at the middle, and the top bits of `sizes` if a value is far out.
            let (mut before, mut after, mut sizes) = (middle, nest.sub(count, middle), ZERO);
            let mut broken = nest.sub(Atom::int(LONGEST), count);
            for (Limit { low, gap, high, under, closing }, slope) in limits.iter().zip(slopes.iter().copied())
            {
                for end in [low, high]
                    .into_iter()
                    .filter(|end| end.as_int().is_none_or(|end| end.unsigned_abs() > STEEPEST))
                {
                    let raised = nest.add(names.get(*end), Atom::int(FAR));
                    sizes = nest.binary(Binary::Or, sizes, raised);
                }
                let mut least = nest.add(names.get(*low), Atom::int(*gap));
                for &(last, by) in closing {
                    let spare = nest.sub(Atom::int(LONGEST >> 8), names.get(last));
                    broken = nest.binary(Binary::Or, broken, spare);
                    least = nest.offset(names.get(last), Atom::int(by), least);
                }
                let room =
                    under.iter().fold(nest.sub(names.get(*high), least), |room, &(condition, outcome)| {
                        let [a, b] = if outcome { [room, Atom::int(FAR)] } else { [Atom::int(FAR), room] };
                        nest.select(names.get(condition), a, b)
                    });
                broken = nest.binary(Binary::Or, broken, room);
                if slope != 0 {
                    let (trips, end) = (
                        nest.binary(Binary::Div, room, Atom::int(slope.abs())),
                        if slope > 0 { &mut before } else { &mut after },
                    );
                    let trips = nest.add(trips, Atom::int((slope < 0).into()));
                    *end = nest.binary(Binary::Min, *end, trips);
                }
            }
            let signs =
                [(broken, 63), (sizes, 62)].map(|(bits, by)| nest.binary(Binary::Shr, bits, Atom::int(by)));
            let failures = nest.binary(Binary::Or, signs[0], signs[1]);
            let (holds, ends) = (
                nest.binary(Binary::Eq, failures, ZERO),
                [nest.sub(middle, before), nest.add(middle, after)],
            );
            [ends.map(|end| nest.select(holds, end, count)).into(), names.all(shifts)].concat()
        });
        [nest.usually(ends[0].into(), ZERO), nest.usually(ends[1].into(), count)]
    }

    /// Of the room between its two sides.
    fn slope_of(&self, limit: &Limit) -> i64 {
        self.slope(limit.high).unwrap_or(0) - self.slope(limit.low).unwrap_or(0)
    }

    /// If `atom` is a line, with a value at the middle.
    fn slope(&self, atom: Atom) -> Option<i64> {
        let Slope::By(slope) = self.affine.slope(atom) else { return None };
        let is_line =
            |along: &Affine| matches!(along.slope(atom), Slope::By(by) if by.unsigned_abs() <= STEEPEST);
        let is_known = atom.var().is_none_or(|var| !self.unknown.contains(&var));
        (is_known && is_line(&self.affine) && self.windows.iter().all(|(along, _)| is_line(along)))
            .then_some(slope)
    }

    /// Whether it is the same throughout the loop and its windows.
    fn is_fixed(&self, atom: Atom) -> bool {
        self.slope(atom) == Some(0) && self.windows.iter().all(|(along, _)| along.is_fixed(atom))
    }

    fn follow(&mut self, stmt: &Stmt) {
        self.affine.follow(stmt);
        self.windows.iter_mut().for_each(|(along, _)| along.follow(stmt));
    }

    fn window(&mut self, inner: &mut Loop, count: Atom) {
        let last = self.probe(Op::Binary(Binary::Sub, count, ONE));
        let last = self.probe(Op::Binary(Binary::Max, last, ZERO));
        self.probes.push(Stmt { results: vec![inner.counter], op: Op::Opaque(ZERO), site: self.nest.site });
        self.unknown.extend(&inner.params);
        self.windows.push((Affine::entering(inner), last));
        inner.body = self.block(&inner.body);
        self.windows.pop();
    }

    /// As it is in the main loop.
    fn block(&mut self, block: &Block) -> Block {
        let mut stmts = Vec::new();
        block.stmts.iter().for_each(|stmt| self.stmt(stmt.clone(), &mut stmts));
        Block { stmts, yields: self.names.all(&block.yields) }
    }

    fn stmt(&mut self, mut stmt: Stmt, main: &mut Vec<Stmt>) {
        stmt.op.map_operands(&|atom| self.names.get(atom));
        match &mut stmt.op {
            Op::If { condition: Atom::Const(outcome), then, otherwise } => {
                let arm = self.block(if outcome.is_true() { then } else { otherwise });
                self.names.bind(&stmt.results, arm.yields);
                return main.extend(arm.stmts);
            }
            Op::If { condition, then, otherwise } => {
                let depth = self.under.len();
                for (arm, outcome) in [(then, true), (otherwise, false)] {
                    self.under.extend(self.is_fixed(*condition).then_some((*condition, outcome)));
                    *arm = self.block(arm);
                    self.under.truncate(depth);
                }
            }
            Op::Pass(scope) => scope.body = self.block(&scope.body),
            Op::Loop(inner) => match inner.trips().filter(|&count| self.is_fixed(count)) {
                Some(count) => self.window(inner, count),
                None => inner.body.substitute(&|atom| self.names.get(atom)),
            },
            Op::Check { holds, .. } if *holds == TRUE => return,
            &mut Op::Check { holds, .. } if self.is_fixed(holds) => {
                return self.limit_if((holds, false), ONE, 0, ZERO);
            }
            &mut Op::Bounds { index, length } if self.slope(index).and(self.slope(length)).is_some() => {
                self.limit(ZERO, 0, index);
                return self.limit(index, 1, length);
            }
            op if op.is_arithmetic() => {
                if let Some(value) = self.simplified(&mut stmt) {
                    return self.names.bind(&stmt.results, [value]);
                }
            }
            _ => {}
        }
        if let Op::Pass(scope) = &mut stmt.op {
            let operators = scope.sinks.iter_mut().filter_map(|sink| sink.kind.operator_mut());
            operators.for_each(|operator| operator.body.substitute(&|atom| self.names.get(atom)));
        }
        self.follow(&stmt);
        let is_known = |atom: Atom| atom.var().is_none_or(|var| !self.unknown.contains(&var));
        match stmt.op.is_arithmetic() && stmt.op.operands().into_iter().all(is_known) {
            true => self.probes.push(stmt.clone()),
            false => self.unknown.extend(&stmt.results),
        }
        main.push(stmt);
    }

    /// The value that arithmetic has throughout the main loop, if it needs no statement there.
    fn simplified(&mut self, stmt: &mut Stmt) -> Option<Atom> {
        let (op, a, b) = match stmt.op {
            Op::Unary(Unary::Not, a) => return a.as_bool().map(|outcome| Atom::bool(!outcome)),
            Op::Select(condition, a, b) => return condition.as_bool().map(|holds| if holds { a } else { b }),
            Op::Binary(op, Atom::Const(a), Atom::Const(b)) => return Some(Atom::Const(op.apply(a, b))),
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) => {
                let (settled, other) = if a.as_bool().is_some() { (a, b) } else { (b, a) };
                return Some(if settled.as_bool()? == (op == Binary::Or) { settled } else { other });
            }
            Op::Binary(op, a, b) if self.nest.type_of(a) == ScalarType::Int => (op, a, b),
            _ => return None,
        };
        let (left, right) = (self.slope(a)?, self.slope(b)?);
        let (line, other) =
            (left != right && left * right == 0).then_some(if right == 0 { (a, b) } else { (b, a) })?;
        match op {
            Binary::Min => self.limit(line, 0, other),
            Binary::Max => self.limit(other, 0, line),
            Binary::Eq | Binary::Ne => {
                let is_below = self.probe(Op::Binary(Binary::Lt, a, b));
                self.limit_if((is_below, true), a, 1, b);
                self.limit_if((is_below, false), b, 1, a);
                return Some(Atom::bool(op == Binary::Ne));
            }
            Binary::Lt | Binary::Le => {
                let near_edge = b.as_int().is_some_and(|threshold| threshold <= NEAR);
                let holds = self.likely.get(&stmt.results[0]).copied().unwrap_or(!near_edge);
                let gap = i64::from((op == Binary::Lt) == holds);
                if holds {
                    self.limit(a, gap, b)
                } else {
                    self.limit(b, gap, a)
                }
                return Some(Atom::bool(holds));
            }
            Binary::Rem
                if line == a
                    && self.is_fixed(b)
                    && b.as_int().is_none_or(|period| period > self.short_period) =>
            {
                let (rest, result) = (self.probe(stmt.op.clone()), stmt.results[0].into());
                let shift = self.probe(Op::Binary(Binary::Sub, a, rest));
                self.shifts.extend(shift.var());
                stmt.op = Op::Binary(Binary::Sub, a, shift);
                self.follow(stmt);
                [(ZERO, 0, a), (ZERO, 0, result), (result, 1, b)]
                    .into_iter()
                    .for_each(|(low, gap, high)| self.limit(low, gap, high));
                return None;
            }
            _ => return None,
        }
        Some(line)
    }

    /// A value at the middle, which is fixed from then on.
    fn probe(&mut self, op: Op) -> Atom {
        let value = self.nest.compute(op);
        self.probes.extend(self.nest.stmts.pop());
        value
    }

    fn limit_if(&mut self, condition: (Atom, bool), low: Atom, gap: i64, high: Atom) {
        self.under.push(condition);
        self.limit(low, gap, high);
        self.under.pop();
    }

    /// Of limits that differ by a small constant, only the tightest is kept.
    fn limit(&mut self, low: Atom, gap: i64, high: Atom) {
        let closing =
            self.windows.iter().filter_map(|(along, last)| match [low, high].map(|side| along.slope(side)) {
                [Slope::By(rise), Slope::By(fall)] if rise > fall => Some((*last, rise - fall)),
                _ => None,
            });
        let new = Limit { low, gap, high, under: self.under.clone(), closing: closing.collect() };
        let near =
            |from, to| self.affine.distance(from, to).filter(|distance| distance.unsigned_abs() <= STEEPEST);
        let slack = |old: &Limit| {
            Some(near(old.high, high)? - near(old.low, low)? + old.gap - gap)
                .filter(|_| old.under == new.under)
        };
        match self.limits.iter_mut().find_map(|old| Some((slack(old)?, old))) {
            Some((..0, old)) => *old = new,
            Some(_) => {}
            None => self.limits.push(new),
        }
    }
}
