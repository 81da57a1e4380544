//! What the summary of a loop shows before any size is known.

use super::polynomial::{Polynomial, Symbol};
use super::summary::Summary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// No trip of the outer loop touches what another writes.
    Independent,
    /// The same, if there are at most this many.
    UpTo(u64),
    Lacking,
}

impl Proof {
    pub(super) fn of(summary: &Summary) -> Proof {
        let footprints: Vec<_> =
            summary.accesses.iter().map(|access| footprint(summary, access.index.as_ref()?)).collect();
        let limit = |(w, x): (usize, usize)| most_trips(footprints[w].as_ref()?, footprints[x].as_ref()?);
        match summary.pairs().map(limit).try_fold(u64::MAX, |most, limit| Some(most.min(limit?))) {
            Some(u64::MAX) => Proof::Independent,
            Some(trips) => Proof::UpTo(trips),
            None => Proof::Lacking,
        }
    }
}

/// Trip `i` touches `stride * i + low` up to `stride * i + high`.
struct Footprint {
    stride: Polynomial,
    low: Polynomial,
    high: Polynomial,
}

fn footprint(summary: &Summary, index: &Polynomial) -> Option<Footprint> {
    let (stride, low) = index.split(Symbol::Axis(0));
    let mut ends = [low.clone(), low];
    let one = Polynomial::constant(1);
    let inner =
        summary.bounds.iter().enumerate().rev().map(|(k, bounds)| (Symbol::Bounded(k), bounds.most.clone()));
    let across = summary.extents.get(1).and_then(|extent| Some((Symbol::Axis(1), extent.minus(&one)?)));
    for (symbol, most) in inner.chain(across) {
        for (end, is_high) in ends.iter_mut().zip([false, true]) {
            let (factor, rest) = end.split(symbol);
            *end =
                if (factor.as_constant()? > 0) == is_high { rest.plus(&factor.times(&most)?)? } else { rest };
        }
    }
    let is_fixed = |part: &Polynomial| part.symbols().all(|symbol| matches!(symbol, Symbol::Given(_)));
    let [low, high] = ends;
    (is_fixed(&stride) && is_fixed(&low) && is_fixed(&high)).then_some(Footprint { stride, low, high })
}

/// The most trips among which no two meet through these accesses.
fn most_trips(write: &Footprint, other: &Footprint) -> Option<u64> {
    let stride = Some(&write.stride).filter(|&stride| *stride == other.stride)?;
    let gaps = [write.high.minus(&other.low)?, other.high.minus(&write.low)?];
    if let (Some(stride), true) = (stride.as_constant(), write.low == write.high && other.low == other.high) {
        let (gap, stride) = (gaps[0].as_constant()?.unsigned_abs(), stride.unsigned_abs());
        return Some(if gap == 0 || gap.checked_rem(stride)? != 0 { u64::MAX } else { gap / stride });
    }
    let step = stride.as_constant().and_then(i64::checked_abs).map_or(stride.clone(), Polynomial::constant);
    let clears =
        |gap: &Polynomial| step.minus(gap).and_then(|room| room.as_constant()).is_some_and(|room| room > 0);
    gaps.iter().all(clears).then_some(u64::MAX)
}
