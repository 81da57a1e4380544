//! How many trips a loop makes. The first are interpreted. After them, the parameters that move by a constant
//! stride are extrapolated, and a search finds the trip at which they end the loop.

use std::mem;

use scl_lang::ir::{Atom, Loop};
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use serde::{Deserialize, Serialize};
use spp_placement::course::{Source, Trips};
use spp_placement::kernel::is_masked;
use spp_placement::walk::Value;

use super::insight::{Looping, is_counted};
use super::interpreter::Interpreter;
use super::summary::Sampled;
use super::tallies::{Guess, WHOLE};

/// The most trips that are interpreted one by one.
const FOLLOWED: i64 = 256;
/// The trips that show a stride.
const TRIAL: i64 = 2;
/// A loop that may end sooner is followed so far even without fuel, since all that comes after it may rest on its results.
const SHORT: i64 = 32;
/// A greater bound on the trips is taken for a safeguard that is not meant to be reached.
const SMALL_BOUND: i64 = 5_000;
/// The trips assumed of a loop about which nothing is known.
const ASSUMED: i64 = 100;
const FARTHEST: i64 = 1 << 44;

pub struct TripEstimate<'p> {
    /// The trips that were interpreted, and the parameters after them.
    followed: i64,
    params: Vec<Sampled<'p>>,
    strides: Vec<Option<f64>>,
    /// The loop ends after this many trips at the latest.
    bound: Option<i64>,
    /// Whether data that is unknown may end it sooner.
    uncertain: bool,
}

/// Where a number of trips comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TripBasis {
    Counted,
    Measured,
    Extrapolated,
    Expected,
    Bound,
    Assumed,
}

impl TripEstimate<'_> {
    pub fn trips(&self, seen: Option<Trips>, expected: Option<i64>) -> (i64, TripBasis) {
        let within = |trips: i64| trips.clamp(0, self.bound.unwrap_or(FARTHEST));
        let seen = seen.map(|seen| (within(seen.mean() as i64), seen.source));
        match (self.bound, seen, expected) {
            (Some(bound), ..) if !self.uncertain => (bound, TripBasis::Counted),
            (_, Some((trips, Source::Counted)), _) => (trips, TripBasis::Measured),
            (_, Some((trips, Source::Extrapolated)), _) => (trips, TripBasis::Extrapolated),
            (_, _, Some(trips)) => (within(trips), TripBasis::Expected),
            (Some(bound), ..) if bound <= SMALL_BOUND => (bound, TripBasis::Bound),
            (_, Some((trips, Source::Guessed)), _) => (trips, TripBasis::Assumed),
            _ => (within(ASSUMED.max(2 * self.followed)), TripBasis::Assumed),
        }
    }

    /// A scalar parameter before trip `counter`, if it moves by a constant stride.
    pub fn extrapolated(&self, param: usize, counter: i64) -> Option<Scalar> {
        let moved = self.strides[param]? * (counter - self.followed) as f64;
        match self.params[param].scalar()? {
            Scalar::Int(value) => Some(Scalar::Int(value.saturating_add(moved as i64))),
            Scalar::F64(value) => Some(Scalar::F64(value + moved)),
            other => (moved == 0.0).then_some(other),
        }
    }
}

impl<'p> TripEstimate<'p> {
    fn params_at(&self, counter: i64) -> Vec<Sampled<'p>> {
        let at = |(k, value): (usize, &Sampled<'p>)| match value {
            Value::Scalar(_) => self.extrapolated(k, counter).into(),
            other => other.clone(),
        };
        self.params.iter().enumerate().map(at).collect()
    }
}

impl<'k, 'p> Interpreter<'k, 'p> {
    pub fn inner_loop(&mut self, repeat: &'k Loop, site: Site) -> Vec<Sampled<'p>> {
        let unscheduled = Looping::default();
        let looping = self.insight().map_or(&unscheduled, |insight| &insight.loops[&repeat.counter]);
        let (allowance, trips) = (self.allowance, repeat.trips().and_then(|trips| self.size(trips)));
        // Each loop of a nest takes an equal number of samples.
        let affordable = (allowance / looping.length.max(1) as f64).powf(1.0 / looping.height.max(1) as f64);
        let most = if self.insight().is_some() { (affordable as usize).clamp(2, WHOLE) } else { WHOLE };
        let results = self.counted_loop(repeat, looping, |this| match trips {
            Some(0) => (0, this.all(&repeat.inits)),
            Some(trips) if looping.is_over_points => {
                this.sample_points(repeat, looping, trips);
                (trips, Vec::new())
            }
            _ => {
                this.allowance /= trips.map_or(1, |trips| trips.min(most)) as f64;
                this.all_trips(repeat, site, most)
            }
        });
        self.allowance = allowance;
        results
    }

    /// Gives their number, and the parameters after them. At `most` so many of a counted loop are interpreted.
    fn all_trips(&mut self, repeat: &'k Loop, site: Site, most: usize) -> (usize, Vec<Sampled<'p>>) {
        let int = |atom: Option<Atom>| self.scalar(atom?).map(Scalar::to_int);
        let (limit, expected) = (int(repeat.limit), int(repeat.expect));
        let estimate = self.follow(repeat, self.scalar(repeat.enter).map(Scalar::is_true), limit, most);
        let (trips, basis) = estimate.trips(None, expected);
        // A bound in the condition is mostly a safeguard, and the geometric middle is never far off.
        // A `for` of unknown length mostly goes over a row, and such guesses multiply.
        let is_less = basis == if repeat.limit.is_none() { TripBasis::Bound } else { TripBasis::Assumed };
        let trips = if is_less { trips.isqrt().max(estimate.followed) } else { trips };
        self.guesses
            .extend(matches!(basis, TripBasis::Bound | TripBasis::Assumed).then_some((site, Guess::Trips)));
        self.sampled((trips - estimate.followed).max(0) as usize, most, |this, later| {
            let counter = estimate.followed + later as i64;
            this.trip(repeat, counter, estimate.params_at(counter));
        });
        (trips as usize, if trips == estimate.followed { estimate.params } else { estimate.params_at(trips) })
    }

    pub fn follow(
        &mut self,
        repeat: &'k Loop,
        mut again: Option<bool>,
        limit: Option<i64>,
        most: usize,
    ) -> TripEstimate<'p> {
        let params = self.all(&repeat.inits);
        let mut strides = vec![None; params.len()];
        let (bound, uncertain) = (limit.map(|limit| limit.max(0)), repeat.limit.is_some() && limit.is_none());
        let mut estimate = TripEstimate { followed: 0, params, strides: strides.clone(), bound, uncertain };
        let is_long = is_counted(repeat) && limit.is_none_or(|limit| limit > most as i64);
        while again != Some(false) && estimate.bound != Some(estimate.followed) {
            estimate.uncertain |= again.is_none();
            let trial = if is_long && repeat.params.is_empty() { 0 } else { TRIAL };
            let enough = if estimate.uncertain || is_long { trial } else { FOLLOWED };
            let without_fuel = if is_counted(repeat) { TRIAL } else { SHORT };
            if estimate.followed >= enough || self.fuel <= 0 && estimate.followed >= without_fuel {
                if !is_counted(repeat) {
                    self.weighted(0.0, |this| this.seek_last_trip(repeat, &mut estimate));
                }
                return estimate;
            }
            let (goes_on, params) = self.trip(repeat, estimate.followed, estimate.params.clone());
            for (k, (before, after)) in estimate.params.iter().zip(&params).enumerate() {
                let stride = before.scalar().zip(after.scalar()).map(|(a, b)| b.to_f64() - a.to_f64());
                let previous = mem::replace(&mut strides[k], stride);
                estimate.strides[k] =
                    stride.filter(|&a| previous.is_some_and(|b: f64| (a - b).abs() <= 1e-9 * a.abs()));
            }
            (again, estimate.params) = (goes_on, params);
            estimate.followed += 1;
        }
        TripEstimate { bound: Some(estimate.followed), ..estimate }
    }

    /// Lowers the bound to the trips after which the extrapolated parameters end the loop.
    fn seek_last_trip(&mut self, repeat: &'k Loop, estimate: &mut TripEstimate<'p>) {
        let mut goes_on = |trips: i64| self.trip(repeat, trips - 1, estimate.params_at(trips - 1)).0;
        let (mut low, mut high) = (estimate.followed, estimate.bound.unwrap_or(FARTHEST));
        let at_last = goes_on(high);
        while at_last == Some(false) && high - low > 1 {
            // Most loops are short, so the search starts from below.
            let middle = (low + (high - low) / 2).min(low.saturating_mul(4));
            *(if goes_on(middle) == Some(false) { &mut high } else { &mut low }) = middle;
        }
        // Without fuel, no trip seems to be the last.
        match at_last.filter(|_| !self.is_spent()) {
            Some(false) => estimate.bound = Some(high),
            Some(true) => {}
            None => estimate.uncertain = true,
        }
    }

    /// Whether the loop goes on after this trip, and its new parameters.
    pub fn trip(
        &mut self,
        repeat: &'k Loop,
        counter: i64,
        params: Vec<Sampled<'p>>,
    ) -> (Option<bool>, Vec<Sampled<'p>>) {
        self.bind(&repeat.params, params);
        let is_running = repeat.params.last().filter(|_| is_masked(repeat));
        self.values.extend(is_running.map(|&var| (var, Value::Scalar(Scalar::Bool(true)))));
        self.values.insert(repeat.counter, Value::Scalar(Scalar::Int(counter)));
        let mut yields = self.block(&repeat.body);
        (yields.remove(0).scalar().map(Scalar::is_true), yields)
    }
}
