//! Evaluates the formula of a read to a set of indices, by arithmetic on runs.

use std::ops::Range;

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Var};
use scl_lang::scalar::Binary;

use super::{Accesses, Pattern, Reach, ReachId, Read};
use crate::ranges::Ranges;
use crate::spread::Spread;

/// Arithmetic on two sets with more pairs of runs than this works on the hull of the smaller.
const MOST_PAIRS: usize = 4096;

/// The most members of a set that a product lists one by one.
const MOST_MULTIPLES: u64 = 1 << 22;

/// The points of one part.
#[derive(Clone, Debug)]
pub struct Points<'a> {
    /// Whole rows of the first axis.
    pub range: Range<usize>,
    /// Of every axis; none for an array.
    pub extents: &'a [usize],
    /// If the part is this holder of a spread, whose points then stand in for `range`.
    pub spread: Option<(&'a Spread, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wanted {
    Values,
    /// Any set with the right least and greatest member.
    Hull,
}

/// The arguments of a launch. Which calls are made depends on the formula alone, never on values, so
/// `values` may be collective.
pub trait Inspect {
    type Error;

    fn scalar(&self, atom: Atom) -> i64;
    fn length(&self, column: Var) -> usize;
    /// What an index column holds at these indices.
    fn values(&mut self, column: Var, at: &Ranges, wanted: Wanted) -> Result<Ranges, Self::Error>;
}

impl Accesses {
    /// The elements of `read.column` that `points` may read.
    pub fn needed<I: Inspect>(
        &self,
        read: &Read,
        points: &Points,
        inspect: &mut I,
    ) -> Result<Ranges, I::Error> {
        let all = Ranges::from(0..inspect.length(read.column));
        if read.pattern == Pattern::Whole {
            return Ok(all);
        }
        let mut evaluation =
            Evaluation { formulas: &self.formulas, points, inspect, known: Default::default() };
        let mut needed = Ranges::default();
        for &index in &read.indices {
            needed = needed.union(&evaluation.set(index, Wanted::Values)?);
        }
        Ok(if points.range.is_empty() { Ranges::default() } else { needed.intersection(&all) })
    }
}

struct Evaluation<'a, I> {
    formulas: &'a [Reach],
    points: &'a Points<'a>,
    inspect: &'a mut I,
    known: FxHashMap<(ReachId, Wanted), Ranges>,
}

impl<I: Inspect> Evaluation<'_, I> {
    fn set(&mut self, id: ReachId, wanted: Wanted) -> Result<Ranges, I::Error> {
        if let Some(known) = self.known.get(&(id, wanted)) {
            return Ok(known.clone());
        }
        let Points { range, extents, spread } = self.points;
        let set = match self.formulas[id] {
            Reach::Arithmetic(Binary::Mul, a, b) if spread.is_some_and(|(spread, _)| spread.cuts_rows()) => {
                let (a, b) = (self.set(a, wanted)?, self.set(b, wanted)?);
                multiples(&a, &b)
                    .or_else(|| multiples(&b, &a))
                    .unwrap_or_else(|| arithmetic(Binary::Mul, a, b))
            }
            Reach::Modulo(a, b) => modulo(self.set(a, Wanted::Values)?, self.set(b, Wanted::Values)?),
            Reach::Index => spread.map_or_else(|| range.clone().into(), |(spread, rank)| spread.points(rank)),
            Reach::Axis(axis) if spread.is_some() => {
                spread.map(|(spread, rank)| spread.axes(rank)[axis].clone()).unwrap_or_default()
            }
            Reach::Axis(0) => {
                let width = extents[1..].iter().product::<usize>().max(1);
                (range.start / width..range.end / width).into()
            }
            Reach::Axis(axis) => (0..extents[axis]).into(),
            Reach::Uniform(atom) => {
                let value = self.inspect.scalar(atom).into();
                fitted(vec![(value, value)])
            }
            Reach::Arithmetic(op, a, b) => arithmetic(op, self.set(a, wanted)?, self.set(b, wanted)?),
            Reach::Either(a, b) => self.set(a, wanted)?.union(&self.set(b, wanted)?),
            Reach::Between(start, end) => {
                let (start, end) = (self.set(start, Wanted::Hull)?, self.set(end, Wanted::Hull)?);
                Ranges::run(start.hull().start..end.hull().end.saturating_sub(1))
            }
            Reach::Load(column, index) => {
                let all = Ranges::from(0..self.inspect.length(column));
                let at = self.set(index, Wanted::Values)?.intersection(&all);
                let values = self.inspect.values(column, &at, wanted)?;
                if values.hull().end == i64::MAX { Ranges::anything() } else { values }
            }
            Reach::Anything => Ranges::anything(),
        };
        self.known.insert((id, wanted), set.clone());
        Ok(set)
    }
}

/// A run by its first and last member, wide enough that arithmetic on it cannot overflow.
type Closed = (i128, i128);

/// The exact product of `set` and a single `factor`, so that the rows of a box stay apart.
fn multiples(set: &Ranges, factor: &Ranges) -> Option<Ranges> {
    let factor = only_member(factor)?;
    let members =
        set.runs().iter().fold(0u64, |count, run| count.saturating_add(run.end.abs_diff(run.start)));
    let products = set.runs().iter().cloned().flatten().map(|member| i128::from(member) * i128::from(factor));
    (members <= MOST_MULTIPLES).then(|| fitted(products.map(|product| (product, product)).collect()))
}

fn modulo(set: Ranges, period: Ranges) -> Ranges {
    match only_member(&period).filter(|&period| period > 0) {
        Some(length) => arithmetic(Binary::Rem, arithmetic(Binary::Add, set.clone(), period.clone()), period)
            .intersection(&Ranges::run(0..length))
            .union(&Ranges::run(0..if set.hull().start < -length { length } else { 0 })),
        None => Ranges::anything(),
    }
}

fn only_member(set: &Ranges) -> Option<i64> {
    let hull = set.hull();
    (hull.start.checked_add(1) == Some(hull.end) && hull.end < i64::MAX).then_some(hull.start)
}

fn arithmetic(op: Binary, a: Ranges, b: Ranges) -> Ranges {
    let coarse = |set: &Ranges, other: &Ranges| -> Vec<Closed> {
        let (own, others) = (set.runs().len(), other.runs().len());
        let hull = [set.hull()];
        let runs = if own * others > MOST_PAIRS && own <= others { &hull[..] } else { set.runs() };
        // A run that reaches the greatest int stands for one that includes it.
        let last = |run: &Range<i64>| if run.end == i64::MAX { run.end } else { run.end - 1 };
        runs.iter().map(|run| (run.start.into(), last(run).into())).collect()
    };
    let mut runs = Vec::new();
    let rights = coarse(&b, &a);
    for left in coarse(&a, &b) {
        rights.iter().for_each(|&right| combine(op, left, right, &mut runs));
    }
    fitted(runs)
}

fn combine(op: Binary, (a, b): Closed, (c, d): Closed, runs: &mut Vec<Closed>) {
    let corners = |f: fn(i128, i128) -> i128| {
        let all = [f(a, c), f(a, d), f(b, c), f(b, d)];
        all.into_iter().fold((i128::MAX, i128::MIN), |(low, high), value| (low.min(value), high.max(value)))
    };
    let largest = a.abs().max(b.abs());
    let run = match op {
        Binary::Add => (a + c, b + d),
        Binary::Sub => (a - d, b - c),
        Binary::Mul => corners(|x, y| x * y),
        Binary::Min => (a.min(c), b.min(d)),
        Binary::Max => (a.max(c), b.max(d)),
        Binary::Div if c > 0 || d < 0 => corners(|x, y| x / y),
        Binary::Rem if a >= 0 && c == d && c > 0 && b - a < c && a % c <= b % c => (a % c, b % c),
        Binary::Rem if a >= 0 && c == d && c > 0 && b - a < c => {
            runs.push((0, b % c));
            (a % c, c - 1)
        }
        Binary::Rem => {
            let most = largest.min(c.abs().max(d.abs()).max(1) - 1);
            (if a >= 0 { 0 } else { -most }, most)
        }
        _ => (-largest, largest),
    };
    runs.push(run);
}

/// The set of `runs`, or anything at all if a value would wrap.
fn fitted(runs: Vec<Closed>) -> Ranges {
    let fit = |(first, last): Closed| Some(i64::try_from(first).ok()?..i64::try_from(last + 1).ok()?);
    runs.into_iter().map(fit).collect::<Option<_>>().map_or_else(Ranges::anything, Ranges::of)
}

#[cfg(test)]
mod tests {
    use scl_lang::scalar::{Scalar, random};

    use super::*;

    #[test]
    fn arithmetic_on_sets_covers_arithmetic_on_members() {
        use Binary::*;
        for seed in 0..300 {
            let draw = |k: i64| (30.0 * random(seed, k)) as i64 - 12;
            let (a, b) = (draw(0)..draw(0) + 1 + seed % 9, draw(1)..draw(1) + 1 + seed % 2);
            for op in [Add, Sub, Mul, Div, Rem, Min, Max] {
                let set = arithmetic(op, Ranges::run(a.clone()), Ranges::run(b.clone()));
                for (x, y) in a.clone().flat_map(|x| b.clone().map(move |y| (x, y))) {
                    let value = op.apply(Scalar::Int(x), Scalar::Int(y)).to_int();
                    assert!(set.runs().iter().any(|run| run.contains(&value)), "{x} {op:?} {y} in {set:?}");
                }
            }
        }
    }

    #[test]
    fn a_wrapped_neighbour_is_two_runs() {
        let set = arithmetic(Binary::Rem, Ranges::run(99..150), Ranges::run(100..101));
        assert_eq!(set.runs(), [0..50, 99..100]);
    }

    #[test]
    fn overflow_gives_up() {
        let large = Ranges::run(i64::MAX - 9..i64::MAX - 1);
        assert_eq!(arithmetic(Binary::Add, large.clone(), large), Ranges::anything());
    }
}
