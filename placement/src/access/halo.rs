//! How many rows from its own a point of a pass may read, for all rows at once.

use scl_lang::ir::Atom;
use scl_lang::scalar::Binary;

use super::{Accesses, Pattern, Reach, ReachId, Read};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Halo {
    pub rows: usize,
    /// Whether the first and the last row count as neighbours.
    pub wraps: bool,
}

/// At row `i` an index lies within `slope * i + low ..= slope * i + high`: modulo `slope * rows`, if it wraps.
#[derive(Clone, Copy)]
pub struct Band {
    pub slope: i64,
    pub low: i64,
    pub high: i64,
    pub wraps: bool,
}

struct Bands<'a, F> {
    formulas: &'a [Reach],
    /// Of every axis. An array has one.
    extents: &'a [usize],
    scalar: F,
    /// By formula. Operands come before their users.
    known: Vec<Option<Band>>,
}

impl Halo {
    pub fn covering(self, other: Halo) -> Halo {
        Halo { rows: self.rows.max(other.rows), wraps: self.wraps || other.wraps }
    }
}

impl Accesses {
    /// Of a read of a column that has the shape of the pass. `None` unless it keeps near the point's own row.
    pub fn halo(&self, read: &Read, extents: &[usize], scalar: impl Fn(Atom) -> Option<i64>) -> Option<Halo> {
        let width = extents[1..].iter().product::<usize>() as i64;
        self.bands(read, extents, scalar)?.into_iter().try_fold(
            Halo::default(),
            |all, Band { slope, low, high, wraps }| {
                let rows = |index: i64| index.div_euclid(width).unsigned_abs() as usize;
                (slope == width && width > 0)
                    .then(|| all.covering(Halo { rows: rows(low).max(rows(high)), wraps }))
            },
        )
    }

    /// One for each index of a read, if all have one.
    pub fn bands(
        &self,
        read: &Read,
        extents: &[usize],
        scalar: impl Fn(Atom) -> Option<i64>,
    ) -> Option<Vec<Band>> {
        let mut bands = Bands { formulas: &self.formulas, extents, scalar, known: Vec::new() };
        (0..self.formulas.len()).for_each(|id| bands.known.push(bands.of(id)));
        (read.pattern <= Pattern::Computed)
            .then(|| read.indices.iter().map(|&index| bands.known[index]).collect())?
    }
}

impl<F: Fn(Atom) -> Option<i64>> Bands<'_, F> {
    fn width(&self) -> i64 {
        self.extents[1..].iter().product::<usize>() as i64
    }

    fn of(&self, id: ReachId) -> Option<Band> {
        let plain = |slope, low, high| Some(Band::new(slope, [low, high]));
        let band = match self.formulas[id] {
            Reach::Index => plain(self.width(), 0, self.width() - 1),
            Reach::Axis(0) => plain(1, 0, 0),
            Reach::Axis(axis) => plain(0, 0, self.extents[axis] as i64 - 1),
            Reach::Uniform(atom) => (self.scalar)(atom).and_then(|value| plain(0, value, value)),
            Reach::Arithmetic(op, a, b) => self.arithmetic(op, self.known[a]?, self.known[b]?),
            Reach::Modulo(a, b) => self.modulo(self.known[a]?, self.known[b]?.constant()?),
            Reach::Either(a, b) => {
                let (a, b) = (self.known[a]?, self.known[b]?);
                let (low, high, wraps) = (a.low.min(b.low), a.high.max(b.high), a.wraps || b.wraps);
                (a.slope == b.slope).then_some(Band { low, high, wraps, ..a })
            }
            Reach::Between(start, end) => {
                let (start, end) = (self.known[start]?, self.known[end]?);
                let alike = start.slope == end.slope && !start.wraps && !end.wraps;
                plain(start.slope, start.low, end.high.checked_sub(1)?.max(start.low)).filter(|_| alike)
            }
            Reach::Load(..) | Reach::Anything => None,
        }?;
        // No value may overflow, at any row.
        band.slope.checked_mul(self.extents[0] as i64)?.checked_add(band.high).map(|_| band)
    }

    fn arithmetic(&self, op: Binary, a: Band, b: Band) -> Option<Band> {
        let (a, b) = if op.commutes() && (a.slope, a.constant().is_none()) < (b.slope, b.constant().is_none())
        {
            (b, a)
        } else {
            (a, b)
        };
        let last_row = a.slope * (self.extents[0] as i64 - 1);
        match op {
            _ if b.slope != 0 => None,
            Binary::Add => {
                Some(Band { low: a.low.checked_add(b.low)?, high: a.high.checked_add(b.high)?, ..a })
            }
            Binary::Sub => {
                Some(Band { low: a.low.checked_sub(b.high)?, high: a.high.checked_sub(b.low)?, ..a })
            }
            Binary::Mul => {
                let factor = b.constant().filter(|&factor| factor >= 0)?;
                let [slope, low, high] = [a.slope, a.low, a.high].map(|value| value.checked_mul(factor));
                Some(Band { slope: slope?, low: low?, high: high?, wraps: a.wraps && factor > 0 })
            }
            _ if a.wraps => None,
            Binary::Max => Some(Band { high: a.high.max(b.high), ..a }),
            Binary::Min => Some(Band { low: a.low.min(b.low.checked_sub(last_row)?), ..a }),
            Binary::Rem if a.low >= 0 || a.slope != 0 => self.modulo(a, b.constant()?),
            _ => None,
        }
    }

    fn modulo(&self, a: Band, period: i64) -> Option<Band> {
        if a.slope == 0 {
            return (period > 0).then(|| Band { slope: 0, low: 0, high: period - 1, wraps: false });
        }
        let turns = a.low.checked_add(period / 2)?.checked_div_euclid(period)?.checked_mul(period)?;
        let near =
            Band { low: a.low.checked_sub(turns)?, high: a.high.checked_sub(turns)?, wraps: true, ..a };
        (period == a.slope * self.extents[0] as i64).then_some(near)
    }
}

impl Band {
    pub fn new(slope: i64, [low, high]: [i64; 2]) -> Band {
        Band { slope, low, high, wraps: false }
    }

    fn constant(self) -> Option<i64> {
        (self.slope == 0 && self.low == self.high).then_some(self.low)
    }
}
