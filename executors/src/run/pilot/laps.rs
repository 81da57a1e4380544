//! The trips that a pilot makes of the walker's loops. The first ones move data and touch new memory, and stand for
//! themselves. The later ones stand for all the rest.

use scl_lang::ir::{Atom, Var};
use spp_placement::course::{Convergence, Source, Trips};
use spp_placement::plan::{Repeat, StepId};
use spp_placement::walk::{Driver, Frame, Handover, Trip, Value, Way};

use super::{Pilot, WHOLE};
use crate::run::error::Stop;
use crate::run::memories::Column;

const FIRST_TRIPS: i64 = 2;
/// The least later trips, of an outermost loop and of one inside it.
const LATER_TRIPS: [i64; 2] = [3, 2];
/// The later trips are timed in at most so many parts.
const PARTS: i64 = 9;
/// A `while` with at most this many trips is walked in full, as its sizes may change by factors.
const SHORT_LOOP: i64 = 32;
/// The trips, with those of inner loops, before which nothing is said about convergence.
const TELLING_TRIPS: u64 = 48;
/// A convergence that has not settled is followed for this fraction of the trips that it seems to take.
const UNSETTLED: f64 = 0.3;
/// An inner loop of at most this many trips makes them all, since the convergence of the one around it depends on that.
const WHOLE_INNER: f64 = 128.0;
/// It is judged whenever the trips have grown by this factor.
const GROWTH: f64 = 1.25;
/// Sweeps in tiles run whole, and may take this many times the share.
const TILE_OVERDRAFT: f64 = 4.0;

/// One entry of a loop.
pub struct Lap {
    rest: StepId,
    /// What each trip yields, with the parameter that it becomes.
    carried: Vec<(Atom, Var)>,
    /// The trips that it stands for.
    trips: i64,
    source: Source,
    /// Those to make, before it ends or its convergence is judged.
    quota: i64,
    made: i64,
    /// The counter of the trip in hand.
    counter: i64,
    /// Those that stand for themselves, once they are over.
    first: Option<i64>,
    /// Whether it ends as its data says, and whether its later trips are spread over all.
    converges: bool,
    jumps: bool,
    /// Whether `@expect` gave its trips.
    is_expected: bool,
    /// The trips that run together, in tiles.
    tile: i64,
    share_outside: f64,
    /// Of all loops, before this entry.
    trips_before: u64,
}

impl Lap {
    /// Whether its trips are to come from its convergence, which needs their true results.
    fn is_followed(&self) -> bool {
        self.converges && !self.is_expected
    }

    /// The trips that it may make whole.
    fn affordable(&self) -> i64 {
        (TILE_OVERDRAFT * self.share_outside * self.trips as f64) as i64
    }

    /// Rounds its quota after the `first` trips to whole tiles, and gives their trips.
    fn make_tiles(&mut self, first: i64, wanted: usize) -> i64 {
        let tile = (wanted as i64).min(self.affordable()).max(2);
        self.quota = (first + ((self.quota - FIRST_TRIPS) / tile).max(1) * tile).min(self.trips);
        tile
    }
}

impl Pilot<'_, '_> {
    pub(super) fn next_trip(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<Column>,
        frame: &Frame<Column>,
    ) -> Result<bool, Stop> {
        let would = self.executor.goes_on(repeat, trip, frame)?;
        if trip.counter == 0 {
            self.begin_lap(repeat, trip)?;
        }
        let first = FIRST_TRIPS.min(self.lap().quota - 1).max(1);
        self.count(trip.counter, first)?;
        let is_over = self.is_over(would);
        let lap = self.lap();
        if let Some(first) = lap.first.filter(|_| lap.jumps && !is_over) {
            let place = ((lap.made - first) as f64 + 0.5) / (lap.quota - first) as f64;
            trip.counter = first + (place * (lap.trips - first) as f64) as i64;
            lap.counter = trip.counter;
        }
        Ok(!is_over)
    }

    /// A loop that has the whole of its steps to run may leave the walker, for a few trips at a time.
    pub(super) fn hand_over(&mut self, handover: Handover<Column>) -> Result<(), Stop> {
        let Handover { repeat, persistent, trip, frame, until, way } = handover;
        let (runs_whole, lap) = (self.share >= 1.0 || self.sampling.is_exact, self.lap());
        match way {
            Way::Tiles(tiles) if lap.affordable() > FIRST_TRIPS + LATER_TRIPS[0] => {
                lap.make_tiles(FIRST_TRIPS + 1, tiles.trips);
            }
            _ if runs_whole => {}
            _ => return Ok(()),
        }
        lap.jumps = false;
        let outside = persistent.columns.iter().map(|&var| frame.value(var).clone());
        self.fill_all(&outside.chain(trip.params.iter().cloned()).collect::<Vec<Value<Column>>>())?;
        let recorded = self.executor.recorded_launches.clone();
        loop {
            let (before, lap) = (trip.counter, self.lap());
            let until = until.min(if lap.first.is_none() { FIRST_TRIPS + 1 } else { lap.quota });
            if before < until {
                self.executor.recorded_launches.clone_from(&recorded);
                self.executor.queue(Handover { repeat, persistent, trip, frame, until, way })?;
            }
            self.count(trip.counter, FIRST_TRIPS + 1)?;
            if trip.counter == before || trip.again == Some(false) || self.is_over(true) {
                return Ok(());
            }
        }
    }

    /// The innermost loop runs so many trips together, which cannot be thinned out. It makes whole such tiles if it can afford them.
    pub(super) fn run_whole(&mut self, tile: usize) {
        let Some(lap) = self.laps.last_mut().filter(|lap| lap.tile == 1 && !lap.converges) else { return };
        lap.tile = lap.make_tiles(FIRST_TRIPS, tile);
    }

    /// If `step` is the rest of the innermost loop, gives the share of it to run, and counts its trips as made.
    pub(super) fn take_rest(&mut self, step: StepId) -> Option<f64> {
        let lap = self.laps.last_mut().filter(|lap| lap.rest == step)?;
        lap.made += (lap.trips - lap.counter).max(0);
        lap.trips = lap.trips.max(lap.made);
        Some(lap.share_outside)
    }

    pub(super) fn end_lap(&mut self, repeat: &Repeat) -> Result<(), Stop> {
        self.collect()?;
        let Some(Lap { trips, source, made, first, share_outside, .. }) = self.laps.pop() else {
            return Ok(());
        };
        first.inspect(|&first| self.clock.close((trips - first) as f64 / (made - first).max(1) as f64));
        self.clock.close(1.0);
        self.course.add_trips(repeat.id, Trips::once(trips as u64, source));
        self.share = share_outside;
        Ok(())
    }

    /// The parameter of the innermost loop that `result` becomes.
    pub(super) fn carried_as(&self, result: Var) -> Option<Var> {
        self.laps
            .last()?
            .carried
            .iter()
            .find(|(yielded, _)| *yielded == result.into())
            .map(|&(_, param)| param)
    }

    /// A long step cannot be thinned out, so the loops around it make no more trips than their own shares.
    pub(super) fn hurry(&mut self) {
        for lap in self.laps.iter_mut().filter(|lap| lap.first.is_none() && !lap.converges) {
            lap.quota = lap.quota.min(((lap.share_outside * lap.trips as f64).round() as i64).max(2));
        }
    }

    /// About how often the pilot comes to the step in hand.
    pub(super) fn repeats(&self) -> f64 {
        self.laps.iter().map(|lap| lap.quota.max(1) as f64).product()
    }

    fn lap(&mut self) -> &mut Lap {
        self.laps.last_mut().expect("bug in spp: a pilot is in no loop")
    }

    fn begin_lap(&mut self, repeat: &Repeat, trip: &Trip<Column>) -> Result<(), Stop> {
        self.collect()?;
        self.clock.open();
        let counted = trip.limit.filter(|_| repeat.is_counted());
        let (expected, is_open) = self.sampling.loops.get(&repeat.id).copied().unwrap_or((SHORT_LOOP, true));
        let (trips, is_open) = counted.map_or((expected, is_open), |trips| (trips.max(0), false));
        let (converges, share) = (is_open && self.sampling.is_exact, self.share);
        let least = match counted {
            _ if !is_open && self.laps.iter().any(Lap::is_followed) => trips,
            None if trips <= SHORT_LOOP && !is_open => trips,
            _ => FIRST_TRIPS + LATER_TRIPS[self.laps.len().min(1)],
        };
        let quota = ((share * trips as f64).round() as i64).max(least);
        let quota = if converges { least } else { quota.min(trips) };
        let is_thinned = quota < trips && !converges;
        self.share = if is_thinned { (share * trips as f64 / quota as f64).min(1.0) } else { share };
        self.share = if self.share > WHOLE { 1.0 } else { self.share };
        self.laps.push(Lap {
            rest: repeat.rest,
            carried: repeat.body.yields[1..]
                .iter()
                .map(|yielded| yielded.atom)
                .zip(repeat.params.clone())
                .collect(),
            trips,
            source: if is_open { Source::Guessed } else { Source::Counted },
            quota,
            made: 0,
            counter: 0,
            first: None,
            converges,
            jumps: is_thinned && counted.is_some() && !self.sampling.is_exact,
            is_expected: repeat.expect.is_some(),
            tile: 1,
            share_outside: share,
            trips_before: self.trips,
        });
        Ok(())
    }

    /// The loop has come to `counter`. Its `first` trips get a level of their own.
    fn count(&mut self, counter: i64, first: i64) -> Result<(), Stop> {
        let lap = self.lap();
        let more = counter - std::mem::replace(&mut lap.counter, counter);
        lap.made += more;
        if lap.first.is_none() && lap.made >= first {
            lap.first = Some(lap.made);
            self.collect()?;
            self.clock.open();
        } else if let Some(first) = lap.first
            && more > 0
            && lap.made < lap.quota
            && (lap.made - first) % (((lap.quota - first) / (PARTS * lap.tile) + 1) * lap.tile) == 0
        {
            self.collect()?;
            self.clock.next_part();
        }
        self.trips += more as u64;
        Ok(())
    }

    /// `would` says whether a run would make another trip. Results that mean nothing cannot end a loop.
    fn is_over(&mut self, would: bool) -> bool {
        let (is_exact, lap) = (self.sampling.is_exact, self.lap());
        if !would && (is_exact || lap.source == Source::Counted) {
            let is_whole = !lap.jumps || lap.first.is_none();
            (lap.trips, lap.source) = (if is_whole { lap.made } else { lap.trips }, Source::Counted);
            return true;
        }
        let has_later = lap.first.is_some_and(|first| lap.made > first);
        let (is_due, converges) = (lap.made >= lap.quota, lap.converges);
        let is_late = has_later && self.is_overdue();
        if converges && (is_due || is_late) { self.has_seen_enough(is_late) } else { is_due || is_late }
    }

    /// Takes the trips that the convergence so far points to. All ranks have the same scalars, and so agree.
    fn has_seen_enough(&mut self, is_late: bool) -> bool {
        let seen =
            self.executor.progress.with(|position| position.loops.last().map(|(_, seen)| seen.clone()));
        let seen: Convergence = seen.flatten().unwrap_or_default();
        let is_inner = self.laps.iter().rev().skip(1).any(Lap::is_followed);
        let (all_trips, lap) = (self.trips, self.lap());
        let (made, share) = (lap.made as f64, lap.share_outside);
        let is_enough = match seen.estimate() {
            Some(trips) if is_inner && trips <= WHOLE_INNER => false,
            Some(trips) => made >= trips * if seen.has_settled() { share } else { share.max(UNSETTLED) },
            None => !seen.has_goal() && made >= share * lap.trips as f64,
        };
        if !(is_late || is_enough && all_trips - lap.trips_before >= TELLING_TRIPS) {
            lap.quota = (GROWTH * made) as i64 + 1;
            return false;
        }
        (lap.trips, lap.source) = match seen.estimate() {
            Some(trips) => (trips.round() as i64, Source::Extrapolated),
            None => (lap.trips.max(2 * lap.made), Source::Guessed),
        };
        // The walker asks again after a handover.
        (lap.quota, lap.converges) = (lap.made, false);
        // The loops around it would find its work unfinished, and go on for that.
        for outer in self.laps.iter_mut().filter(|outer| outer.converges && outer.is_expected) {
            outer.trips = outer.trips.max(outer.made + 1);
            (outer.quota, outer.converges) = (outer.trips.min(outer.quota), false);
        }
        true
    }
}
