//! How the reads of a column lie, as far as a sample has seen them.

use rustc_hash::FxHashSet;

/// The elements of a cache line, if they take 8 bytes.
const LINE: i64 = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Of the column.
    pub length: f64,
    pub accesses: f64,
    /// The fraction of them that lie far from every recent one.
    pub scattered: f64,
    /// The fraction of them that lie just after one of the previous point.
    pub banded: f64,
    /// The elements over which those of a few neighbouring points spread.
    pub span: f64,
    /// The accesses that jump by a stride, and those whose place comes from an earlier one.
    pub strided: f64,
    pub chased: f64,
    /// The lines that those strides cross before they come back to the first.
    pub stride_lines: f64,
}

/// Follows the accesses to one column, over runs of consecutive points.
#[derive(Default)]
pub struct Locality {
    pub(super) length: usize,
    pub(super) accesses: f64,
    pub strided: f64,
    /// The times that those go over the same lines.
    pub sweeps: f64,
    pub chased: f64,
    /// Of the accesses that had something before them to be near: all, the scattered and the banded.
    pub(super) judged: (f64, f64, f64),
    spans: (f64, f64),
    lines: FxHashSet<i64>,
    indices: FxHashSet<i64>,
    extremes: Option<(i64, i64)>,
    /// The accesses of this run that were far from all before them.
    jumps: f64,
}

impl Locality {
    /// Counts an access, wherever it lies.
    pub fn tally(&mut self, length: usize, weight: f64) {
        (self.accesses, self.length) = (self.accesses + weight, self.length.max(length));
    }

    /// An index that is unknown may be anywhere below `length`.
    pub fn access(&mut self, index: Option<i64>, length: usize, weight: f64, warm: bool) {
        self.tally(length, weight);
        let (low, high) = index.map_or((0, length as i64), |index| (index, index));
        self.extremes =
            Some(self.extremes.map_or((low, high), |(least, most)| (least.min(low), most.max(high))));
        let line = index.map(|index| index / LINE);
        let near = line.is_some_and(|line| (line - 1..=line + 1).any(|line| self.lines.contains(&line)));
        self.jumps += if index.is_none() { f64::INFINITY } else { f64::from(!near) };
        if warm {
            let banded = index.is_some_and(|index| self.indices.contains(&index.wrapping_sub(1)));
            self.judged.0 += weight;
            self.judged.1 += if near { 0.0 } else { weight };
            self.judged.2 += if banded { weight } else { 0.0 };
        }
        self.lines.extend(line);
        self.indices.extend(index);
    }

    pub fn end_run(&mut self) {
        if let Some((low, high)) = self.extremes.take() {
            // A few places in no order leave gaps at both ends of the stretch that they are drawn from.
            let widening = 1.0 + 2.0 / (std::mem::take(&mut self.jumps) - 1.0).max(3.0);
            let is_random = self.judged.1 > self.judged.0 / 4.0;
            let span = high.abs_diff(low) as f64 * if is_random { widening } else { 1.0 };
            self.spans = (self.spans.0 + span, self.spans.1 + 1.0);
        }
        self.lines.clear();
        self.indices.clear();
    }

    pub fn per_point(&self, points: f64) -> Traffic {
        let (judged, scattered, banded) = self.judged;
        let fraction = |part: f64| if judged > 0.0 { part / judged } else { 0.0 };
        Traffic {
            length: self.length as f64,
            accesses: self.accesses / points,
            scattered: fraction(scattered),
            banded: fraction(banded),
            span: self.spans.0 / self.spans.1.max(1.0),
            strided: self.strided / points,
            chased: self.chased / points,
            stride_lines: self.strided / self.sweeps.max(points),
        }
    }
}
