//! The seeded values of one round of a trial.
//!
//! A round keeps to one range, so that ties are frequent and its floats add up exactly. The first rounds are the
//! plainest, so that a counter-example is easy to read. Later ones mix in values around the operator's own constants,
//! which is where its branches turn. If one of those may be a tolerance, the last rounds have floats that far apart.

use std::cell::Cell;

use crate::ir::Var;
use crate::scalar::{Scalar, random};
use crate::types::ScalarType;

/// The ranges of whole numbers, in turn.
const RANGES: [(i64, i64); 6] = [(0, 3), (-3, 3), (0, 20), (-20, 20), (0, 1000), (-1000, 1000)];
/// The rounds that have nothing but those.
const PLAIN_ROUNDS: i64 = 60;

/// The floats of a round that tries a tolerance: `base` and the two steps above it.
#[derive(Clone, Copy)]
pub(super) struct Cluster {
    base: f64,
    step: f64,
}

/// One step is within a tolerance and two are not, whether it is absolute or relative, and for either sign.
pub(super) fn clusters(constants: &[f64]) -> impl Iterator<Item = Cluster> {
    let tolerances = constants.iter().flat_map(|c| [c.abs(), (c.abs() - 1.0).abs()]);
    tolerances.filter(|tolerance| (1e-100..0.25).contains(tolerance)).flat_map(|tolerance| {
        let step = (0.99 * tolerance).log2().floor().exp2();
        [4.0 * step, -8.0 * step, 1.0, -1.0].map(|base| Cluster { base, step })
    })
}

pub(super) struct Samples<'s> {
    round: i64,
    constants: &'s [f64],
    drawn: Cell<i64>,
    pub cluster: Option<Cluster>,
    pub allows_nan: bool,
    pub allows_negatives: bool,
}

impl<'s> Samples<'s> {
    pub fn new(round: i64, constants: &'s [f64]) -> Self {
        Samples {
            round,
            constants,
            drawn: Cell::new(0),
            cluster: None,
            allows_nan: false,
            allows_negatives: true,
        }
    }

    pub fn next(&self, ty: ScalarType) -> Scalar {
        self.drawn.set(self.drawn.get() + 1);
        self.at(ty, self.round << 32 | self.drawn.get())
    }

    pub fn below(&self, count: usize) -> usize {
        self.drawn.set(self.drawn.get() + 1);
        (random(self.round, self.drawn.get()) * count as f64) as usize
    }

    /// The same for the same index of the same column.
    pub fn element(&self, column: Var, ty: ScalarType, index: i64) -> Scalar {
        let key = random(self.round, column.0.into()).to_bits() as i64;
        self.at(ty, key.wrapping_add(index))
    }

    fn at(&self, ty: ScalarType, key: i64) -> Scalar {
        let pick = |seed: i64, count: usize, key| (random(seed, key) * count as f64) as usize;
        let (low, high) = RANGES[self.round as usize % RANGES.len()];
        let mut value = (low + pick(1, (high - low + 1) as usize, key) as i64) as f64;
        if let Some(Cluster { base, step }) = self.cluster.filter(|_| ty.is_float()) {
            value = base + step * pick(1, 3, key) as f64;
        } else if self.round >= PLAIN_ROUNDS {
            let scales =
                if ty.is_float() { [1.0, 0.25, 1.0 / 1024.0, 1048576.0] } else { [1.0, 1.0, 1.0, 1024.0] };
            value *= scales[pick(2, scales.len(), self.round)];
            let constant = self.constants.get(pick(3, self.constants.len(), key));
            if let Some(&c) = constant.filter(|_| random(4, key) < random(5, self.round)) {
                value = [c, c, c - 1.0, c + 1.0, -c, 2.0 * c, c / 2.0, c + value][pick(6, 8, key)];
            }
            if self.allows_nan && ty.is_float() && random(7, self.round) < 0.2 && random(8, key) < 0.3 {
                value = f64::NAN;
            }
        }
        let value = if self.allows_negatives { value } else { value.abs() };
        match ty {
            ScalarType::Bool => Scalar::Bool(random(9, key) < 0.5),
            ScalarType::Int => Scalar::Int(value as i64),
            ScalarType::F64 | ScalarType::F32 => Scalar::F64(value),
        }
    }
}
