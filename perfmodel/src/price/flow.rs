//! Keeps the walk short. Of a long loop it walks the first trips and a few later ones, each of which stands for
//! its neighbours; of a large recursion it walks the first calls, which then stand for the others at their depth.

use std::mem;
use std::rc::Rc;

use scl_lang::scalar::Scalar;
use spp_placement::plan::{Action, Body, LoopId, Repeat, StepId, StepKind};
use spp_placement::walk::{Args, Frame, Trip, Uncertainty, Value};

use super::account::Account;
use super::pricer::{Pricer, Values};
use super::residency::Column;
use crate::Bound;
use crate::profile::MICRO;
use crate::sample::{TripBasis, TripEstimate};

/// The first trips differ from the rest: they move data, and find the caches cold.
const FIRST_TRIPS: i64 = 2;
/// In a triangular nest so do the last, whose inner loops are too short to run as the others do.
const LAST_TRIPS: i64 = 2;
/// The later trips that are walked of an outermost loop, and of one inside it.
const LATER_TRIPS: [i64; 2] = [4, 2];
/// An outermost loop with at most this many trips is walked in full, as its sizes may change by factors.
const SHORT_LOOP: i64 = 32;
/// After this many steps, loops are walked for one trip, and calls only once at each depth.
const MOST_STEPS: usize = 400;

pub struct OpenLoop<'p> {
    id: LoopId,
    rest: StepId,
    estimate: Rc<TripEstimate<'p>>,
    trips: i64,
    /// The trips that those walked so far stand for, and the same before the one in hand.
    covered: (i64, i64),
    /// How many trips each later one stands for.
    stride: i64,
    trial: i64,
    outer_weight: f64,
}

pub struct Call<'p> {
    account: Account,
    weight: f64,
    results: Values<'p>,
}

impl<'p> Pricer<'_, 'p> {
    pub fn next_trip(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<Column<'p>>,
        frame: &Frame<Column<'p>>,
    ) -> bool {
        // The walker has counted a trip by the time that it asks again.
        if trip.counter == 0 {
            self.open_loop(repeat, trip, frame);
        }
        let hurries = self.steps_walked > MOST_STEPS;
        let open = self
            .loops
            .last_mut()
            .filter(|open| open.id == repeat.id)
            .expect("bug in spp: a loop is not open");
        let (start, left) = (open.covered.0, open.trips - open.covered.0);
        let count = match start {
            _ if hurries => left,
            ..FIRST_TRIPS => left.min(1),
            _ => left.min(open.stride),
        };
        // The walker judges a loop at one trip, which must stand for itself alone.
        let count = if start <= open.trial { count.min((open.trial - start).max(1)) } else { count };
        let alone = if repeat.is_triangular && !hurries { LAST_TRIPS } else { 0 };
        let count = count.min((left - alone).max(1));
        let counter = start + count / 2;
        if counter != trip.counter {
            for (k, param) in trip.params.iter_mut().enumerate() {
                open.estimate
                    .extrapolated(k, counter)
                    .into_iter()
                    .for_each(|value| *param = Value::Scalar(value));
            }
        }
        (trip.counter, open.covered) = (counter, (start + count, start));
        self.weight = open.outer_weight * count as f64;
        if count > 0
            && repeat.persistent.as_ref().is_some_and(|persistent| persistent.waits)
            && self.units.team.is_device_alone()
        {
            // A small kernel ends each persistent trip.
            self.spend(Bound::Launches, self.units.devices[0].queued_us * MICRO);
        }
        count > 0
    }

    /// Those after the first, in the innermost loop.
    pub fn later_trips(&self) -> usize {
        self.loops.last().map_or(1, |open| (open.trips - 1).max(1) as usize)
    }

    pub fn end_loop(&mut self) {
        self.weight = self.loops.pop().map_or(1.0, |open| open.outer_weight);
    }

    /// If `args` are for the rest of the innermost loop, makes that step stand for all trips that are not yet paid for.
    pub fn hand_over(&mut self, args: &Args<Column<'p>>) {
        if let Some(open) = self.loops.last().filter(|open| open.rest == args.step.id) {
            let walked_to = open.covered.1 + (open.covered.0 - open.covered.1) / 2;
            let skipped = (open.trips - open.covered.1) as f64 / (open.trips - walked_to) as f64;
            self.weight = open.outer_weight * skipped;
        }
    }

    pub fn start_call(&mut self, place: (usize, usize)) -> Option<Values<'p>> {
        if let Some(call) = self.calls.get(&place).filter(|_| self.steps_walked > MOST_STEPS) {
            self.account.add(&call.account, self.weight / call.weight);
            return Some(call.results.clone());
        }
        let mut inner = Account::default();
        inner.phases.startup = self.account.phases.startup;
        self.callers.push(mem::replace(&mut self.account, inner));
        None
    }

    pub fn end_call(&mut self, place: (usize, usize), results: &[Value<Column<'p>>]) {
        let account = mem::replace(&mut self.account, self.callers.pop().unwrap_or_default());
        self.account.add(&account, 1.0);
        self.calls.insert(place, Call { account, weight: self.weight, results: results.to_vec() });
    }

    /// A branch on computed data goes the way with more steps, and a computed size is that of the largest pass.
    pub fn settle(&mut self, uncertainty: Uncertainty) -> Scalar {
        match uncertainty {
            Uncertainty::Branch { condition, .. } if self.course.held(condition).is_some() => {
                Scalar::Bool(self.course.held(condition) == Some(true))
            }
            Uncertainty::Branch { usually: Some(holds), .. } => Scalar::Bool(holds),
            Uncertainty::Branch { site, then, .. } if self.is_rare(then) => {
                self.assume(site, "this condition depends on computed data, and is seldom met".into());
                Scalar::Bool(false)
            }
            Uncertainty::Branch { site, then, otherwise, .. } => {
                let (first, second) = (then.steps(), otherwise.steps());
                if first + second > 0 {
                    self.assume(
                        site,
                        "this condition depends on computed data; the longer branch is priced".into(),
                    );
                }
                Scalar::Bool(first >= second)
            }
            Uncertainty::Size(step) => {
                let axes = step.pass().map_or(1, |(pass, _)| pass.axes.len().max(1));
                self.assume(
                    step.site(),
                    "this size depends on computed data; the largest so far is priced".into(),
                );
                Scalar::Int((self.largest_pass as f64).powf(1.0 / axes as f64).round() as i64)
            }
        }
    }

    fn is_rare(&self, body: &Body) -> bool {
        let is_rare =
            |id: StepId| matches!(self.plan.steps[id.0].kind, StepKind::Sequential { rare: true, .. });
        matches!(&body.nodes[..], [node] if matches!(node.action, Action::Step(id) if is_rare(id)))
    }

    fn open_loop(&mut self, repeat: &Repeat, trip: &Trip<Column<'p>>, frame: &Frame<Column<'p>>) {
        let value = |&var| match repeat.params.iter().position(|&param| param == var) {
            Some(k) => trip.params[k].scalar().into(),
            None if var == repeat.counter => Value::Scalar(Scalar::Int(0)),
            None => frame.scalar(var.into()).into(),
        };
        let values: Vec<_> = self.plan.steps[repeat.rest.0].captures.iter().map(value).collect();
        let estimate = self.sampler.estimate(repeat, &values, trip.again, trip.limit);
        let expected = repeat.expect.and_then(|atom| frame.scalar(atom)).map(Scalar::to_int);
        let (trips, basis) = estimate.trips(self.course.loops.get(&repeat.id).copied(), expected);
        let why = match basis {
            TripBasis::Counted => None,
            TripBasis::Measured if trips <= 1 => None,
            TripBasis::Measured => Some("as it did when it ran"),
            TripBasis::Extrapolated => Some("to judge by how its first trips converge"),
            TripBasis::Expected => Some("as `@expect` says"),
            TripBasis::Bound => Some("the most that its counter allows"),
            TripBasis::Assumed => Some("a guess that `@expect(TRIPS)` before it would replace"),
        };
        self.trips.insert(repeat.id, (trips, basis));
        if let Some(why) = why {
            self.assume(self.plan.loops[repeat.id.0].0, format!("this loop makes {trips} trips, {why}"));
        }
        let is_short = self.loops.is_empty() && trips <= SHORT_LOOP;
        let later = LATER_TRIPS[self.loops.len().min(1)];
        let stride = if is_short { 1 } else { ((trips - FIRST_TRIPS + later - 1) / later).max(1) };
        let (id, rest, outer_weight) = (repeat.id, repeat.rest, self.weight);
        let trial = repeat.trial(self.plan, &self.units.team, trip.limit);
        self.loops.push(OpenLoop { id, rest, estimate, trips, covered: (0, 0), stride, trial, outer_weight });
    }
}
