//! When a loop will end, by how fast the two sides of each comparison in its condition have closed in so far.
//!
//! A quantity that falls towards a tolerance is taken to fall by a fixed factor on each trip. One that rises towards a
//! fixed bound is taken to rise by a fixed amount.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Loop, Op, Stmt, Var, Vars};
use scl_lang::scalar::{Binary, Scalar};
use scl_lang::types::ScalarType;

use crate::plan::Repeat;

/// With this many readings of a comparison, every other one is let go.
const MOST_READINGS: usize = 512;
/// An estimate has settled if it has changed by less than this factor since half the trips.
const SETTLED: f64 = 1.1;

#[derive(Clone, Debug, Default)]
pub struct Convergence {
    /// Those made so far.
    pub trips: u64,
    limit: Option<u64>,
    /// For each of [`Repeat::tests`].
    readings: Vec<Vec<Reading>>,
    /// The least trips from one reading to the next.
    spacing: u64,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    trips: u64,
    sides: [Scalar; 2],
}

/// The two sides of each comparison of numbers on which it depends whether the loop goes on.
pub(crate) fn tests_of(repeat: &Loop, vars: &Vars) -> Vec<[Atom; 2]> {
    let mut definitions: FxHashMap<Var, &Stmt> = FxHashMap::default();
    repeat.body.walk(&mut |stmt| definitions.extend(stmt.results.iter().map(|&var| (var, stmt))));
    let is_bool = |atom: &Atom| vars.type_of(*atom).scalar() == ScalarType::Bool;
    let (mut due, mut seen, mut tests) = (vec![repeat.body.yields[0]], FxHashSet::default(), Vec::new());
    while let Some(atom) = due.pop() {
        let Some(var) = atom.var().filter(|&var| is_bool(&atom) && seen.insert(var)) else { continue };
        let Some(stmt) = definitions.get(&var) else { continue };
        match &stmt.op {
            Op::Binary(Binary::Lt | Binary::Le | Binary::Eq | Binary::Ne, a, b) if !is_bool(a) => {
                tests.push([*a, *b])
            }
            Op::If { condition, then, otherwise } => {
                let position = stmt.results.iter().position(|&result| result == var).unwrap_or(0);
                due.extend([*condition, then.yields[position], otherwise.yields[position]]);
            }
            op if op.is_arithmetic() => due.extend(op.operands()),
            _ => {}
        }
    }
    tests
}

impl Convergence {
    pub fn new(repeat: &Repeat, limit: Option<i64>) -> Convergence {
        let (readings, limit) =
            (vec![Vec::new(); repeat.tests.len()], limit.map(|limit| limit.max(0) as u64));
        Convergence { trips: 0, limit, readings, spacing: 1 }
    }

    /// Reads the `tests` after so many `trips`.
    pub fn note(&mut self, tests: &[[Atom; 2]], trips: u64, scalar: impl Fn(Atom) -> Option<Scalar>) {
        self.trips = trips;
        for (&[a, b], readings) in tests.iter().zip(&mut self.readings) {
            if readings.last().is_none_or(|last| trips >= last.trips + self.spacing) {
                readings.extend(scalar(a).zip(scalar(b)).map(|(a, b)| Reading { trips, sides: [a, b] }));
            }
        }
        if self.readings.iter().any(|readings| readings.len() >= MOST_READINGS) {
            self.readings.iter_mut().for_each(|own| *own = own.iter().step_by(2).copied().collect());
            self.spacing *= 2;
        }
    }

    /// Whether a comparison has a bound that could be closed in on.
    pub fn has_goal(&self) -> bool {
        self.readings.iter().any(|readings| gaps(readings).is_some())
    }

    /// The trips that the loop will have made at its end, if anything is closing in.
    pub fn estimate(&self) -> Option<f64> {
        self.estimate_after(self.trips)
    }

    pub fn has_settled(&self) -> bool {
        let estimates = self.estimate().zip(self.estimate_after(self.trips / 2));
        estimates.is_some_and(|(now, before)| (1.0 / SETTLED..SETTLED).contains(&(now / before)))
    }

    fn estimate_after(&self, trips: u64) -> Option<f64> {
        let of_test = |all: &Vec<Reading>| {
            closing(&narrowest(gaps(&all[..all.partition_point(|one| one.trips <= trips)])?))
        };
        let soonest = self.readings.iter().filter_map(of_test).reduce(f64::min)?;
        Some(soonest.max(trips as f64 + 1.0).min(self.limit.map_or(f64::INFINITY, |limit| limit as f64)))
    }
}

/// The trips of each reading, and how far its sides are apart, in a measure that should fall evenly to zero.
fn gaps(readings: &[Reading]) -> Option<Vec<[f64; 2]>> {
    let first = readings.first()?.sides;
    let upper = usize::from(first[0].to_f64() < first[1].to_f64());
    let rises = readings.iter().all(|reading| reading.sides[upper] == first[upper]);
    // A count has fallen to zero once it is below one half.
    let least = if first[0].ty() == ScalarType::Int { 0.5 } else { 0.0 };
    let gap = |Reading { trips, sides }: &Reading| {
        let (high, low) = (sides[upper].to_f64(), sides[1 - upper].to_f64());
        let gap = if rises { high - low } else { (high / low.max(least)).ln() };
        gap.is_finite().then_some([*trips as f64, gap])
    };
    readings.iter().map(gap).collect()
}

/// From the widest on, each gap becomes the least so far. A loop ends at the first that closes, so spikes say nothing.
fn narrowest(mut gaps: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
    let widest = (0..gaps.len()).max_by(|&a, &b| gaps[a][1].total_cmp(&gaps[b][1])).unwrap_or(0);
    (widest + 1..gaps.len()).for_each(|k| gaps[k][1] = gaps[k][1].min(gaps[k - 1][1]));
    gaps
}

/// The trips at which the gap closes. Many methods close it fast at first, then slowly, and then fast again. So the
/// rate of the latest half of the trips is mixed with that of all, which weighs more as the gap shrinks.
fn closing(gaps: &[[f64; 2]]) -> Option<f64> {
    let (&[first, _], &[last, left]) = (gaps.first()?, gaps.last()?);
    let widest = gaps.iter().map(|[_, gap]| *gap).fold(0.0, f64::max);
    let latest = &gaps[gaps.partition_point(|[trips, _]| *trips < (first + last) / 2.0)..];
    let [middle, mean] = [0, 1].map(|k| latest.iter().map(|own| own[k]).sum::<f64>() / latest.len() as f64);
    let moment =
        |k: usize, centre: f64| latest.iter().map(|own| (own[0] - middle) * (own[k] - centre)).sum::<f64>();
    let (recent, overall) =
        ((-moment(1, mean) / moment(0, middle)).max(0.0), (widest - left) / (last - first));
    let weight = (1.0 - left / widest).min(0.5);
    let rate = weight * overall + (1.0 - weight) * recent;
    (latest.len() > 1 && left >= 0.0 && rate > 0.0).then(|| last + left / rate)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(trips: u64, sides: impl Fn(f64) -> [f64; 2]) -> Convergence {
        let mut convergence =
            Convergence { readings: vec![Vec::new()], spacing: 1, ..Convergence::default() };
        for trip in 1..=trips {
            let tests = [sides(trip as f64).map(|side| Atom::Const(Scalar::F64(side)))];
            convergence.note(
                &tests,
                trip,
                |atom| if let Atom::Const(value) = atom { Some(value) } else { None },
            );
        }
        convergence
    }

    #[test]
    fn a_steady_fall_and_a_steady_rise_give_their_trips() {
        let falling = after(2000, |trip| [1e-8, 10f64.powf(-trip / 5000.0)]);
        assert_eq!(falling.estimate().map(f64::round), Some(40_000.0));
        assert!(falling.has_settled() && falling.readings[0].len() < MOST_READINGS);
        assert_eq!(after(8, |trip| [0.25 * trip, 50.0]).estimate().map(f64::round), Some(200.0));
    }

    #[test]
    fn a_spike_does_not_put_off_the_end() {
        let spiked =
            after(100, |trip| [10f64.powf(-trip / 50.0) * if trip > 97.0 { 30.0 } else { 1.0 }, 1e-8]);
        assert!(spiked.estimate().is_some_and(|trips| (400.0..420.0).contains(&trips)));
    }

    #[test]
    fn a_fall_that_slows_has_not_settled_and_a_plateau_tells_nothing() {
        let slowing = after(100, |trip| [1.0 / trip, 1e-8]);
        assert!(slowing.estimate() > Some(500.0) && !slowing.has_settled());
        let plateau = after(100, |trip| [trip, 1e-8]);
        assert!(plateau.has_goal() && plateau.estimate().is_none());
        assert!(!after(100, |trip| [1.0 / trip, 0.0]).has_goal());
    }
}
