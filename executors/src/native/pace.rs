//! Thins out the counted loops of a sequential step, for a pilot. Generated code asks which trips to make next, and the
//! time of those stands for that of the trips around them.

use std::cell::{Cell, RefCell};
use std::time::Instant;

/// The stretches of consecutive trips that are taken of one loop.
const STRETCHES: i64 = 4;

pub struct Pace {
    /// The fraction of the work to do.
    share: f64,
    /// Where each stretch lies among the trips that it stands for, from 0 to 1. Every other counts from the end, which evens out a trend.
    offset: f64,
    /// The depth from which loops need not ask. Generated code reads it.
    pub(super) depths: Cell<i64>,
    loops: RefCell<Vec<Thinned>>,
    since: Cell<Instant>,
    left_out: Cell<f64>,
}

struct Thinned {
    stretches: i64,
    length: i64,
    taken: i64,
    /// For how many trips each one stands, with the loops around it.
    weight: f64,
    share_inside: f64,
}

/// `spp_stretch`.
#[repr(C)]
pub(super) struct Stretch {
    first: i64,
    last: i64,
}

impl Pace {
    pub fn new(share: f64, offset: f64) -> Pace {
        let (loops, left_out) = Default::default();
        Pace {
            share,
            offset,
            depths: i64::from(share < 1.0).into(),
            loops,
            since: Instant::now().into(),
            left_out,
        }
    }

    /// The seconds that the trips which were left out would have taken.
    pub fn left_out(&self) -> f64 {
        self.left_out.get()
    }

    /// The trips to make after those up to `done`, of the innermost loop or, if that is 0, of a new one. It is empty at
    /// the end.
    pub(super) extern "C" fn next(&self, done: i64, limit: i64) -> Stretch {
        let loops = &mut *self.loops.borrow_mut();
        let around =
            |loops: &[Thinned]| loops.last().map_or((1.0, self.share), |own| (own.weight, own.share_inside));
        let ((weight, share), now) = (around(loops), Instant::now());
        self.left_out.set(self.left_out() + (now - self.since.replace(now)).as_secs_f64() * (weight - 1.0));
        if done == 0 {
            let stretches = limit.clamp(0, STRETCHES);
            let length = ((share * limit as f64 / STRETCHES as f64).round() as i64)
                .clamp(1, (limit / STRETCHES).max(1));
            let each = limit as f64 / (stretches * length).max(1) as f64;
            loops.push(Thinned {
                stretches,
                length,
                taken: 0,
                weight: weight * each,
                share_inside: share * each,
            });
        }
        let next = loops.last_mut().filter(|own| own.taken < own.stretches).map(|own| {
            own.taken += 1;
            let (start, room) = (limit / own.stretches * (own.taken - 1), limit / own.stretches - own.length);
            let offset = if own.taken % 2 == 0 { 1.0 - self.offset } else { self.offset };
            let first = start + (offset * room as f64) as i64;
            Stretch { first, last: first + own.length }
        });
        if next.is_none() {
            loops.pop();
        }
        self.depths.set(loops.len() as i64 + i64::from(around(loops).1 < 1.0));
        next.unwrap_or(Stretch { first: 0, last: 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trips that a nest of these limits makes of its innermost loop, with what they stand for.
    fn nest(pace: &Pace, depth: i64, limits: &[i64]) -> [f64; 2] {
        let Some((&limit, inner)) = limits.split_first() else {
            return [1.0, pace.loops.borrow().last().map_or(1.0, |own| own.weight)];
        };
        let (mut done, mut sums) = (0, [0.0; 2]);
        loop {
            let Stretch { first, last } = if depth < pace.depths.get() {
                pace.next(done, limit)
            } else {
                Stretch { first: done, last: limit }
            };
            if first >= last {
                return sums;
            }
            assert!(done <= first && last <= limit);
            for more in (first..last).map(|_| nest(pace, depth + 1, inner)) {
                sums = [sums[0] + more[0], sums[1] + more[1]];
            }
            done = last;
        }
    }

    #[test]
    fn the_trips_that_are_made_are_the_share_and_stand_for_all() {
        for limits in [&[10_000][..], &[10, 1000], &[2, 5, 1000], &[1000, 10], &[7, 0]] {
            let all = limits.iter().product::<i64>() as f64;
            let [made, stood_for] = nest(&Pace::new(0.05, 0.99), 0, limits);
            assert!(
                (stood_for - all).abs() < 1e-6 && (made - 0.05 * all).abs() <= 0.01 * all,
                "{limits:?}: {made}"
            );
        }
    }
}
