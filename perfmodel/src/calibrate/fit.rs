//! Turns noisy timings into figures: a median of the repeats removes spikes, and least squares does the rest.

use statrs::statistics::{Data, OrderStatistics};

/// Turns a median absolute deviation into the standard deviation of a normal distribution.
const DEVIATION_PER_MAD: f64 = 1.4826;
const SWEEPS: usize = 5_000;

/// The median. Of two middle values it takes the lower, since a disturbance only ever slows a run down.
pub fn typical(samples: impl IntoIterator<Item = f64>) -> f64 {
    let samples: Vec<f64> = samples.into_iter().collect();
    let middle = samples.len().div_ceil(2);
    if middle == 0 { 0.0 } else { Data::new(samples).order_statistic(middle) }
}

/// The relative standard deviation of `samples`, spikes aside.
pub fn spread(samples: &[f64]) -> f64 {
    let centre = typical(samples.iter().copied()).max(f64::MIN_POSITIVE);
    let deviations: Vec<f64> = samples.iter().map(|sample| (sample - centre).abs()).collect();
    DEVIATION_PER_MAD * Data::new(deviations).median() / centre
}

/// The costs, none negative, for which each row's counts come closest to its time, in relative terms.
pub fn costs<const N: usize>(rows: &[([f64; N], f64)]) -> [f64; N] {
    let timed = rows.iter().filter(|(_, time)| *time > 0.0);
    let rows: Vec<[f64; N]> = timed.map(|(counts, time)| counts.map(|count| count / time)).collect();
    let (mut costs, mut residuals) = ([0.0; N], vec![1.0; rows.len()]);
    // Coordinate descent: each cost in turn moves to its best value that is not negative.
    for k in (0..N).cycle().take(N * SWEEPS) {
        let norm: f64 = rows.iter().map(|row| row[k] * row[k]).sum();
        let slope: f64 = rows.iter().zip(&residuals).map(|(row, residual)| row[k] * residual).sum();
        let step = if norm > 0.0 { (slope / norm).max(-costs[k]) } else { 0.0 };
        costs[k] += step;
        residuals.iter_mut().zip(&rows).for_each(|(residual, row)| *residual -= step * row[k]);
    }
    costs
}

/// To three significant digits, which is more than a timing holds and reads well.
pub fn rounded(figure: f64) -> f64 {
    format!("{figure:.2e}").parse().unwrap_or(figure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_moves_neither_the_median_nor_the_spread() {
        let mut samples = vec![0.97, 0.98, 0.99, 1.0, 1.0, 1.0, 1.01, 1.02, 1.03];
        samples.push(50.0);
        assert_eq!(typical(samples.iter().copied()), 1.0);
        assert!((0.01..0.03).contains(&spread(&samples)));
    }

    #[test]
    fn costs_of_very_different_sizes_are_recovered() {
        let rows = [8.0, 1e3, 1e7].map(|bytes| ([1.0, bytes], 2e-6 + 1e-10 * bytes));
        assert_eq!(costs(&rows).map(rounded), [2e-6, 1e-10]);
    }

    #[test]
    fn no_cost_is_negative() {
        let [each_call, each_byte] = costs(&[([1.0, 10.0], 2.0), ([1.0, 1000.0], 1.0)]);
        assert!(each_call > 1.0 && each_byte == 0.0, "{each_call} {each_byte}");
    }
}
