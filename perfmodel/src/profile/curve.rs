//! A figure that depends on a size.

use serde::{Deserialize, Serialize};

/// Points `[KiB, figure]`, ascending. Between them it is linear in the logarithm of the size, and beyond them flat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(u64, f64)>")]
pub struct Curve(Vec<(u64, f64)>);

impl Curve {
    pub fn at(&self, bytes: f64) -> f64 {
        let kib = bytes / 1024.0;
        let after = self.0.partition_point(|&(size, _)| (size as f64) < kib);
        let (low, below) = self.0[after.saturating_sub(1)];
        match self.0.get(after) {
            Some(&(high, above)) if after > 0 => {
                below + (above - below) * (kib / low as f64).ln() / (high as f64 / low as f64).ln()
            }
            _ => below,
        }
    }

    pub(crate) fn figures(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|&(_, figure)| figure)
    }
}

impl TryFrom<Vec<(u64, f64)>> for Curve {
    type Error = &'static str;

    fn try_from(points: Vec<(u64, f64)>) -> Result<Curve, Self::Error> {
        let sound =
            points.first().is_some_and(|&(size, _)| size > 0) && points.is_sorted_by(|a, b| a.0 < b.0);
        sound
            .then_some(Curve(points))
            .ok_or("a curve needs points [KiB, figure], with sizes that rise from 1")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_is_linear_in_the_logarithm_and_flat_beyond_its_ends() {
        let curve = Curve::try_from(vec![(1, 10.0), (16, 2.0)]).unwrap();
        assert_eq!(
            [0.0, 1024.0, 4096.0, 16384.0, 1e12].map(|bytes| curve.at(bytes)),
            [10.0, 10.0, 6.0, 2.0, 2.0]
        );
    }
}
