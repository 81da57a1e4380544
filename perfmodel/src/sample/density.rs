//! How the work of a pass is spread along its points, so that equal parts of it may take unequal times.

use std::ops::Range;

const BINS: usize = 16;

/// The work of a point in each stretch of the pass, relative to the mean.
#[derive(Clone, Copy, Debug)]
pub struct Density([f64; BINS]);

impl Default for Density {
    fn default() -> Density {
        Density([1.0; BINS])
    }
}

impl Density {
    /// Each sample is a place from 0 to 1, and the work there. Differences that chance explains are shrunk away.
    pub fn of(samples: &[(f64, f64)]) -> Density {
        let count = samples.len() as f64;
        let mean = samples.iter().map(|&(_, work)| work).sum::<f64>() / count;
        if samples.len() < 4 * BINS || mean <= 0.0 {
            return Density::default();
        }
        let mut bins = [(0.0, 0.0); BINS];
        for &(place, work) in samples {
            let bin = &mut bins[((place * BINS as f64) as usize).min(BINS - 1)];
            *bin = (bin.0 + 1.0, bin.1 + work / mean - 1.0);
        }
        let total: f64 = samples.iter().map(|&(_, work)| (work / mean - 1.0).powi(2)).sum();
        let between: f64 = bins.iter().map(|&(count, excess)| excess * excess / f64::max(count, 1.0)).sum();
        let by_chance = (total - between) / (count - BINS as f64) * BINS as f64;
        let trust = if between > by_chance { 1.0 - by_chance / between } else { 0.0 };
        Density(bins.map(|(count, excess)| 1.0 + trust * excess / count.max(1.0)))
    }

    /// The mean over `part` of a pass of `size` points.
    pub fn over(&self, part: &Range<usize>, size: usize) -> f64 {
        let [from, to] = [part.start, part.end].map(|point| point as f64 / size.max(1) as f64 * BINS as f64);
        let overlap = |bin: usize| (to.min(bin as f64 + 1.0) - from.max(bin as f64)).max(0.0);
        let work: f64 = self.0.iter().enumerate().map(|(bin, work)| work * overlap(bin)).sum();
        if to > from { work / (to - from) } else { 1.0 }
    }

    /// The mean over the heaviest of `pieces` equal pieces of `part`.
    pub fn heaviest(&self, part: &Range<usize>, pieces: usize, size: usize) -> f64 {
        let pieces = pieces.clamp(1, BINS);
        let piece = |k| self.over(&spp_placement::team::block(part.clone(), pieces, k), size);
        (0..pieces).map(piece).fold(0.0, f64::max)
    }
}
