//! A figure that depends on a size.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Points `[KiB, figure]`, ascending. Between them it is linear in the logarithm of the size, and beyond them flat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Curve(Vec<(u64, f64)>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a curve is a list of points [KiB, figure], or one figure for all sizes")]
enum Written {
    Flat(f64),
    Points(Vec<(u64, f64)>),
}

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

    pub(crate) fn figures_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut f64> {
        self.0.iter_mut().map(|(_, figure)| figure)
    }

    pub(crate) fn map(&self, change: impl Fn(f64) -> f64) -> Curve {
        Curve(self.0.iter().map(|&(kib, figure)| (kib, change(figure))).collect())
    }

    /// The same curve, with a point at each of these sizes in bytes and no other; as it is if there are none.
    pub(crate) fn resampled(&self, sizes: impl Iterator<Item = f64>) -> Curve {
        let sizes: BTreeSet<u64> = sizes.map(|bytes| ((bytes / 1024.0).round() as u64).max(1)).collect();
        let points: Vec<_> = sizes.into_iter().map(|kib| (kib, self.at(kib as f64 * 1024.0))).collect();
        points.try_into().unwrap_or_else(|_| self.clone())
    }

    /// The bytes of its last point.
    pub(crate) fn reach(&self) -> f64 {
        self.0.last().map_or(0.0, |&(kib, _)| kib as f64 * 1024.0)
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

impl From<f64> for Curve {
    fn from(figure: f64) -> Curve {
        Curve(vec![(1, figure)])
    }
}

impl TryFrom<Written> for Curve {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Curve, Self::Error> {
        match written {
            Written::Flat(figure) => Ok(figure.into()),
            Written::Points(points) => points.try_into(),
        }
    }
}

impl From<Curve> for Written {
    fn from(curve: Curve) -> Written {
        if let [(1, figure)] = curve.0[..] { Written::Flat(figure) } else { Written::Points(curve.0) }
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
