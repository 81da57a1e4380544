//! The scalar test: with its sizes known, how far apart the trips of a loop are that touch the same element.

use std::ops::Range;

use scl_lang::ir::Var;
use scl_lang::scalar::Binary;

use super::congruences::Congruence;
use super::polynomial::{Polynomial, Symbol};
use super::summary::{Access, Guard, Summary};
use crate::access::Band;
use crate::ranges::Ranges;

/// No index or factor beyond this is trusted, so nothing here overflows and nothing in the loop has wrapped.
const LARGEST: i128 = 1 << 61;
/// The most distances along one axis at which a pair of accesses may meet.
const MOST_DISTANCES: i128 = 16;

#[derive(Clone, Debug)]
pub struct Findings {
    /// Whether no trip touches what another writes.
    pub points_apart: bool,
    /// The same of the trips of the outer loop.
    pub rows_apart: bool,
    /// If every dependence has a bounded distance.
    pub wave: Option<Wave>,
    /// The one trip of the outer loop, if there is one, without which the others are apart.
    pub pivot: Option<usize>,
    writes: Vec<(usize, Reach)>,
}

/// Trip `(i, j)` comes after all that it depends on if `i` and `j + skew * i` never decrease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wave {
    pub skew: usize,
    /// The most rows that a dependence reaches across.
    pub depth: usize,
}

/// From the first to the second, both included.
type Span = [i128; 2];

/// `constant + factors · (i, j)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Line {
    constant: i128,
    factors: [i128; 2],
}

/// The trips that may make an access, and the least and greatest index that each may use.
#[derive(Clone, Copy, Debug)]
struct Reach {
    trips: [Span; 2],
    ends: [Line; 2],
    /// Each index is a multiple of this above the least. It is 0 where the two ends are the same.
    period: i128,
}

/// A guard on one counter: the trips that pass it, or else the one that does not.
struct Limit {
    axis: usize,
    solutions: Span,
    are_left_out: bool,
}

impl Summary {
    /// `extents` are the trip counts, the second 1 for a single loop. `None` if an index is not linear in the
    /// counters, or `value` does not know a scalar.
    pub fn test(&self, extents: [usize; 2], value: &dyn Fn(Var) -> Option<i64>) -> Option<Findings> {
        let sizes = Sizes { summary: self, value, all: extents.map(|extent| [0, extent as i128 - 1]) };
        let limits: Vec<_> = self.guards.iter().map(|guard| sizes.limit(guard)).collect();
        let reaches =
            self.accesses.iter().map(|access| sizes.reach(access, &limits)).collect::<Option<Vec<_>>>()?;
        let congruences =
            |access: &Access| access.congruences.each_ref().map(|own| Congruence::of(own.as_ref()?, value));
        let congruences: Vec<_> = self.accesses.iter().map(congruences).collect();
        let between = |(w, x): (usize, usize)| {
            let mut found = distances(&reaches[w], &reaches[x])?;
            for (own, other) in congruences[w].iter().zip(&congruences[x]).filter_map(|(a, b)| a.zip(*b)) {
                found.retain(|&distance| own.may_meet(&other, distance));
            }
            Some(found)
        };
        let distances: Vec<_> = self.pairs().map(between).collect();
        let crosses = |found: &Option<Vec<[Span; 2]>>| {
            found.as_ref().is_none_or(|found| found.iter().any(|distance| distance[0] != [0; 2]))
        };
        let mut pivots =
            self.pairs().zip(&distances).filter(|(_, found)| crosses(found)).map(|((w, x), _)| {
                let [first, last] = meeting(&reaches[w], &reaches[x])?.0.trips[0];
                (first == last).then_some(first as usize)
            });
        let pivot = pivots.next().flatten().filter(|&first| pivots.all(|other| other == Some(first)));
        let distances = distances.into_iter().collect::<Option<Vec<_>>>();
        let written = self.accesses.iter().zip(reaches).filter(|(access, _)| access.writes);
        let all = distances.as_ref().map(|each| each.concat());
        let apart = |axes: usize| {
            all.as_ref().is_some_and(|all| all.iter().all(|d| d[..axes] == [[0; 2]; 2][..axes]))
        };
        Some(Findings {
            points_apart: apart(2),
            rows_apart: apart(1),
            wave: all.as_deref().map(wave),
            pivot,
            writes: written.map(|(access, reach)| (access.column, reach)).collect(),
        })
    }
}

impl Findings {
    /// Stretches of a column that hold all that these trips write to it.
    pub fn written(&self, column: usize, trips: [Range<usize>; 2]) -> Ranges {
        let asked = trips.map(|range| [range.start as i128, range.end as i128 - 1]);
        let stretch = |(_, reach): &(usize, Reach)| {
            let trips = [0, 1].map(|axis| common(reach.trips[axis], asked[axis]));
            let [low, high] = Reach { trips, ..*reach }.beyond([0; 2])?;
            Some(low as i64..high as i64 + 1)
        };
        Ranges::of(self.writes.iter().filter(|(written, _)| *written == column).filter_map(stretch).collect())
    }

    /// Each write with its column, if the outer counter moves both of its ends alike.
    pub fn bands(&self) -> impl Iterator<Item = Option<(usize, Band)>> {
        self.writes.iter().filter_map(|(column, reach)| {
            let [slope, other] = reach.ends.map(|end| end.factors[0]);
            let span = reach.beyond([slope, 0])?.map(|index| index as i64);
            Some((slope == other).then(|| (*column, Band::new(slope as i64, span))))
        })
    }

    /// Whether each trip writes one element of each column, next to that of its neighbour in a row of `width`.
    pub fn writes_rows(&self, width: usize) -> bool {
        self.writes.iter().all(|(column, Reach { ends: [line, last], .. })| {
            let alike = |(other, reach): &(usize, Reach)| other != column || reach.ends[0] == *line;
            line == last
                && line.factors[0].abs() >= width as i128
                && line.factors[1].abs() == 1
                && self.writes.iter().all(alike)
        })
    }
}

struct Sizes<'a> {
    summary: &'a Summary,
    value: &'a dyn Fn(Var) -> Option<i64>,
    all: [Span; 2],
}

impl Sizes<'_> {
    fn reach(&self, access: &Access, limits: &[Option<Limit>]) -> Option<Reach> {
        let mut trips = self.all;
        // A second round lets `!=` trim an end that another guard has moved.
        for limit in access.guards.iter().chain(&access.guards).filter_map(|&guard| limits[guard].as_ref()) {
            trips[limit.axis] = limit.narrow(trips[limit.axis]);
        }
        let index = access.index.as_ref()?;
        let steps = index
            .terms()
            .filter(|(factors, _)| factors.iter().any(|symbol| matches!(symbol, Symbol::Bounded(_))));
        let step = |(factors, coefficient): (&[Symbol], i64)| {
            let given = factors
                .iter()
                .filter_map(|symbol| if let Symbol::Given(var) = symbol { (self.value)(*var) } else { None });
            given.fold(i128::from(coefficient), |step, value| step * i128::from(value))
        };
        let ends = self.ends(index)?;
        Some(Reach { trips, ends, period: steps.map(step).fold(0, gcd) })
    }

    /// Lines below and above a polynomial.
    fn ends(&self, polynomial: &Polynomial) -> Option<[Line; 2]> {
        let mut ends = [Line::default(); 2];
        for (factors, coefficient) in polynomial.terms() {
            let (mut scale, mut varying) = (i128::from(coefficient), None);
            for &symbol in factors {
                match symbol {
                    Symbol::Given(var) => scale = small(scale * i128::from((self.value)(var)?))?,
                    _ => varying.replace(symbol).is_none().then_some(())?,
                }
            }
            let mut term = match varying {
                Some(Symbol::Axis(axis)) => {
                    [Line { constant: 0, factors: [0, 1].map(|k| (k == axis).into()) }; 2]
                }
                Some(Symbol::Bounded(k)) => [Line::default(), self.ends(&self.summary.bounds[k].most)?[1]],
                _ => [Line { constant: 1, factors: [0; 2] }; 2],
            };
            if scale < 0 {
                term.reverse();
            }
            ends = [ends[0].plus(term[0], scale)?, ends[1].plus(term[1], scale)?];
        }
        ends.iter().all(|end| end.over(self.all).iter().all(|&value| small(value).is_some())).then_some(ends)
    }

    fn limit(&self, &Guard(op, ref left, ref right): &Guard) -> Option<Limit> {
        let exact = |side| self.ends(side).filter(|[low, high]| low == high).map(|[line, _]| line);
        let Line { constant, factors } = exact(right)?.plus(exact(left)?, -1)?;
        let axis = factors.iter().position(|&factor| factor != 0).filter(|&axis| factors[1 - axis] == 0)?;
        let solutions = match op {
            Binary::Ne => multiples(factors[axis], [-constant; 2]),
            _ => multiples(factors[axis], [i128::from(op == Binary::Lt) - constant, 4 * LARGEST]),
        };
        Some(Limit { axis, solutions, are_left_out: op == Binary::Ne })
    }
}

impl Limit {
    fn narrow(&self, trips @ [first, last]: Span) -> Span {
        let is_one = |trip: i128| i128::from(self.solutions == [trip; 2]);
        if self.are_left_out {
            [first + is_one(first), last - is_one(last)]
        } else {
            common(trips, self.solutions)
        }
    }
}

impl Line {
    fn plus(self, other: Line, times: i128) -> Option<Line> {
        let sum = |own: i128, more: i128| small(own + times * more);
        let factors = [sum(self.factors[0], other.factors[0])?, sum(self.factors[1], other.factors[1])?];
        Some(Line { constant: sum(self.constant, other.constant)?, factors })
    }

    /// Its least and greatest value.
    fn over(self, trips: [Span; 2]) -> Span {
        let [down, across] = [0, 1].map(|axis| scaled(trips[axis], self.factors[axis]));
        [0, 1].map(|end| self.constant + down[end] + across[end])
    }
}

impl Reach {
    /// Without the trips of the outer loop that stay outside all that `other` reaches, unless those are all.
    fn within(&self, other: &Reach) -> Option<Reach> {
        let [least, most] = other.beyond([0; 2])?;
        let rest = |end: usize| {
            Line { factors: [0, self.ends[end].factors[1]], ..self.ends[end] }.over(self.trips)[end]
        };
        let below = multiples(self.ends[0].factors[0], [-8 * LARGEST, most - rest(0)]);
        let above = multiples(self.ends[1].factors[0], [least - rest(1), 8 * LARGEST]);
        let narrowed = Reach { trips: [common(self.trips[0], common(below, above)), self.trips[1]], ..*self };
        narrowed.beyond([0; 2]).map(|_| narrowed)
    }

    /// What is left of its indices when `factors · (i, j)` is taken off. `None` if no trip makes the access.
    fn beyond(&self, factors: [i128; 2]) -> Option<Span> {
        let rest = |end: usize| {
            let Line { constant, factors: own } = self.ends[end];
            Line { constant, factors: [own[0] - factors[0], own[1] - factors[1]] }.over(self.trips)[end]
        };
        Some([rest(0), rest(1)])
            .filter(|rest| [rest].into_iter().chain(&self.trips).all(|&span| !is_empty(span)))
    }
}

/// The two without the trips that cannot meet the other's, unless those are all.
fn meeting(write: &Reach, other: &Reach) -> Option<(Reach, Reach)> {
    // A row and a column that cross have one element in common, which each round helps to find.
    (0..2).try_fold((*write, *other), |(write, other), _| {
        let other = other.within(&write)?;
        Some((write.within(&other)?, other))
    })
}

/// Boxes that hold every difference between a trip that makes `write` and one that touches the same element by
/// `other`. `None` if there are too many.
fn distances(write: &Reach, other: &Reach) -> Option<Vec<[Span; 2]>> {
    let Some((write, other)) = &meeting(write, other) else { return Some(Vec::new()) };
    let possible = [0, 1].map(|axis| difference(write.trips[axis], other.trips[axis]));
    if keeps_to_columns(write, other, possible, 0) {
        let factors = write.ends[0].factors;
        let gap = other.beyond(factors).zip(write.beyond(factors)).map(|(a, b)| difference(a, b));
        let across = match keeps_to_columns(write, other, possible, 1) {
            true => [0; 2],
            false => gap.map_or(possible[1], |gap| common(possible[1], multiples(factors[1], gap))),
        };
        return Some(Vec::from_iter((!is_empty(across)).then_some([[0; 2], across])));
    }
    let along = |line: Line| {
        // They meet where `factors · distance` lies in the gap.
        let (factors, mut found) = (line.factors, Vec::new());
        let gap = difference(other.beyond(factors)?, write.beyond(factors)?);
        let coarse = usize::from(factors[1].abs() > factors[0].abs());
        let solve =
            |axis: usize, rest: Span| common(possible[axis], multiples(factors[axis], difference(gap, rest)));
        let [first, last] = solve(coarse, scaled(possible[1 - coarse], factors[1 - coarse]));
        (last - first < MOST_DISTANCES).then_some(())?;
        for steps in first..=last {
            let mut distance = [[steps; 2]; 2];
            distance[1 - coarse] = solve(1 - coarse, [steps * factors[coarse]; 2]);
            found.extend((!is_empty(distance[1 - coarse])).then_some(distance));
        }
        Some(found)
    };
    let rows_crossed = |found: &Vec<[Span; 2]>| found.iter().map(|[[a, b], _]| a.abs().max(b.abs())).max();
    let in_rows = keeps_to_rows(write, other).then(|| vec![[[0; 2], possible[1]]]);
    write.ends.into_iter().filter_map(along).chain(in_rows).min_by_key(rows_crossed)
}

/// Whether only trips of one row can meet, since all that those reach lies before what the next row does.
fn keeps_to_rows(write: &Reach, other: &Reach) -> bool {
    let pitch = write.ends[0].factors[0];
    let spans = write.beyond([pitch, 0]).zip(other.beyond([pitch, 0]));
    spans.is_some_and(|(own, others)| difference(own, others).iter().all(|gap| gap.abs() < pitch.abs()))
}

/// Whether only trips with the same counter along `axis` can meet, since each keeps to its own remainder of a period, as to a column of
/// a grid. Those along an earlier axis are taken to be the same.
fn keeps_to_columns(write: &Reach, other: &Reach, possible: [Span; 2], axis: usize) -> bool {
    let (own, others) = (write.ends[0], other.ends[0]);
    let later = own.factors[axis + 1..].iter().chain(&others.factors[axis + 1..]).copied();
    let period = later.chain([other.period]).fold(write.period, gcd);
    let farthest = possible[axis][0].abs().max(possible[axis][1].abs());
    own.factors[..=axis] == others.factors[..=axis]
        && (1..period).contains(&(own.factors[axis].abs() * farthest))
        && (own.constant - others.constant) % period == 0
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

fn wave(distances: &[[Span; 2]]) -> Wave {
    let both_ways = distances.iter().flat_map(|&distance| [distance, distance.map(|span| scaled(span, -1))]);
    let forward = both_ways.filter(|[[_, farthest], _]| *farthest > 0);
    forward.fold(Wave { skew: 0, depth: 0 }, |wave, [[nearest, farthest], [leftmost, _]]| {
        let skew = -leftmost.div_euclid(nearest.max(1));
        Wave { skew: wave.skew.max(skew.max(0) as usize), depth: wave.depth.max(farthest as usize) }
    })
}

/// The ints whose product with `factor` lies in a span.
fn multiples(factor: i128, span: Span) -> Span {
    let ([low, high], size) = (scaled(span, factor.signum()), factor.abs());
    match factor {
        0 if span[0] <= 0 && 0 <= span[1] => [-LARGEST, LARGEST],
        0 => [1, 0],
        _ => [-(-low).div_euclid(size), high.div_euclid(size)],
    }
}

fn small(value: i128) -> Option<i128> {
    (value.abs() <= LARGEST).then_some(value)
}

fn scaled([low, high]: Span, factor: i128) -> Span {
    if factor < 0 { [high * factor, low * factor] } else { [low * factor, high * factor] }
}

fn difference(a: Span, b: Span) -> Span {
    [a[0] - b[1], a[1] - b[0]]
}

fn common(a: Span, b: Span) -> Span {
    [a[0].max(b[0]), a[1].min(b[1])]
}

fn is_empty([low, high]: Span) -> bool {
    low > high
}
