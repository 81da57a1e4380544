//! Times each batch of a thinned pass. So short a pass waits for its last thread much longer, in proportion, than the whole would.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use crate::pool::lock;

#[derive(Default)]
pub struct Stopwatch(Mutex<Vec<(Range<usize>, f64)>>);

impl Stopwatch {
    pub fn time<T>(&self, is_thinned: bool, points: &Range<usize>, batch: impl FnOnce() -> T) -> T {
        let since = is_thinned.then(Instant::now);
        let result = batch();
        since.inspect(|since| lock(&self.0).push((points.clone(), since.elapsed().as_secs_f64())));
        result
    }

    /// What the batches since the last reading take without stalls, evenly shared among `threads`.
    pub(super) fn read(&self, threads: usize) -> Option<f64> {
        let mut batches = std::mem::take(&mut *lock(&self.0));
        batches.sort_by_key(|(points, _)| points.start);
        let each: Vec<f64> = batches.iter().map(|(points, seconds)| seconds / points.len() as f64).collect();
        let steady =
            batches.iter().enumerate().map(|(k, (points, _))| points.len() as f64 * steadied(&each, k));
        (!batches.is_empty()).then(|| steady.sum::<f64>() / threads.min(batches.len()) as f64)
    }
}

/// A stall of the machine in one of `times` would count for all that it stands for. So each takes the median of three
/// neighbours, which keeps any trend.
pub(super) fn steadied(times: &[f64], k: usize) -> f64 {
    let Some(last) = times.len().checked_sub(3) else { return times[k] };
    let near = &times[k.saturating_sub(1).min(last)..];
    near[2].clamp(near[0].min(near[1]), near[0].max(near[1]))
}
