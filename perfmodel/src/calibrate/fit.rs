//! Turns noisy timings into figures: most spikes stand out among the repeats, and a robust fit removes the rest.

use statrs::statistics::{Data, OrderStatistics, Statistics};

/// A run that takes this many times the median of its probe is a spike. Sharing a core's hardware costs less.
pub const SPIKE: f64 = 2.5;
/// Turns a median absolute deviation into the standard deviation of a normal distribution.
const DEVIATION_PER_MAD: f64 = 1.4826;
/// A relative error beyond this counts in proportion, not squared, so that a spike pulls no harder than that.
const OUTLIER: f64 = 0.08;
/// How hard a figure is held to its first guess, beside one timing. It settles those that no timing shows.
const PRIOR: f64 = 0.03;
const MOST_STEPS: usize = 40;
/// No step changes the logarithm of a figure by more.
const LONGEST_STEP: f64 = 1.0;
/// A figure that the timings hold less than this is damped as if they did.
const LEAST_STIFFNESS: f64 = 0.02;
const SWEEPS: usize = 100;

/// The median. Of two middle values it takes the lower, since a disturbance only ever slows a run down.
pub fn typical(samples: impl IntoIterator<Item = f64>) -> f64 {
    let samples: Vec<f64> = samples.into_iter().collect();
    let middle = samples.len().div_ceil(2);
    if middle == 0 { 0.0 } else { Data::new(samples).order_statistic(middle) }
}

/// The mean, without the spikes and the slowest quarter of the rest: a short probe feels a disturbance more than a long
/// program does. A median would jump between the two speeds of a core that at times shares its hardware.
pub fn usual(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    let middle = typical(samples.iter().copied());
    samples.retain(|&sample| sample < middle * SPIKE);
    samples.sort_by(f64::total_cmp);
    let mean = samples.iter().take((3 * samples.len() + 2) / 4).mean();
    if mean.is_finite() { mean } else { middle }
}

/// For touching new memory, the geometric mean. Its slow runs are no accidents: a virtual machine gives back the pages
/// that have been free for some seconds, and takes many times as long to get them again.
pub fn usual_with_new_pages(samples: impl IntoIterator<Item = f64>) -> f64 {
    const SLOWEST: f64 = 25.0;
    let samples: Vec<f64> = samples.into_iter().collect();
    let middle = typical(samples.iter().copied());
    let mean = samples.iter().filter(|&&sample| sample < middle * SLOWEST).geometric_mean();
    if mean.is_finite() { mean } else { middle }
}

/// The relative standard deviation of `samples`, spikes aside. It takes three to tell.
pub fn spread(samples: &[f64]) -> Option<f64> {
    let centre = typical(samples.iter().copied()).max(f64::MIN_POSITIVE);
    let mut deviations: Vec<f64> = samples.iter().map(|sample| (sample - centre).abs()).collect();
    // The sample that is the centre says nothing.
    deviations.sort_by(f64::total_cmp);
    let others = deviations.get(1..).filter(|others| others.len() >= 2)?;
    Some(DEVIATION_PER_MAD * typical(others.iter().copied()) / centre)
}

/// To three significant digits, which is more than a timing holds and reads well.
pub fn rounded(figure: f64) -> f64 {
    format!("{figure:.2e}").parse().unwrap_or(figure)
}

/// Moves the `figures` of `model` from their first guesses until its `errors`, each the logarithm of a predicted time
/// over a measured one, are least. It works on their logarithms by damped Gauss-Newton steps, so they keep their signs.
pub fn adjust<M: Clone>(
    model: &mut M,
    figures: impl Fn(&mut M) -> Vec<&mut f64>,
    errors: impl Fn(&M) -> Vec<f64>,
) {
    let guess = model.clone();
    let moved = |shifts: &[f64]| {
        let mut model = guess.clone();
        figures(&mut model).into_iter().zip(shifts).for_each(|(figure, shift)| *figure *= shift.exp());
        model
    };
    let errors = |shifts: &[f64]| errors(&moved(shifts));
    let (mut shifts, mut damping) = (vec![0.0; figures(model).len()], 0.1);
    for _ in 0..MOST_STEPS {
        let (now, slopes) = (errors(&shifts), slopes(&shifts, errors));
        let before = loss(&now, &shifts);
        let dampings = std::iter::successors(Some(damping), |damping| Some(8.0 * damping)).take(6);
        let mut tries = dampings.map(|damping| (damping, step(&shifts, &now, &slopes, damping)));
        let gains = |(_, next): &(f64, Vec<f64>)| loss(&errors(next), next) < (1.0 - 1e-4) * before;
        let Some((enough, next)) = tries.find(gains) else { break };
        (damping, shifts) = (enough / 4.0, next);
    }
    *model = moved(&shifts);
    figures(model).into_iter().for_each(|figure| *figure = rounded(*figure));
}

/// Huber's loss, and the pull of the first guesses.
fn loss(errors: &[f64], shifts: &[f64]) -> f64 {
    let huber = |error: &f64| error.abs().min(OUTLIER) * (2.0 * error.abs() - error.abs().min(OUTLIER));
    errors.iter().map(huber).chain(shifts.iter().map(|shift| (PRIOR * shift).powi(2))).sum()
}

/// For each figure, how every error moves with it.
fn slopes(shifts: &[f64], errors: impl Fn(&[f64]) -> Vec<f64>) -> Vec<Vec<f64>> {
    const NUDGE: f64 = 1e-4;
    let here = errors(shifts);
    let slope = |k: usize| {
        let mut nudged = shifts.to_vec();
        nudged[k] += NUDGE;
        errors(&nudged).iter().zip(&here).map(|(there, here)| (there - here) / NUDGE).collect()
    };
    (0..shifts.len()).map(slope).collect()
}

/// Solves the weighted linear problem by moving each figure in turn to its best value.
fn step(shifts: &[f64], errors: &[f64], slopes: &[Vec<f64>], damping: f64) -> Vec<f64> {
    let weights: Vec<f64> = errors.iter().map(|error| (OUTLIER / error.abs()).min(1.0)).collect();
    let (mut left, mut moves) = (errors.to_vec(), vec![0.0; shifts.len()]);
    // Most figures touch few timings.
    let touched = |slope: &Vec<f64>| {
        slope.iter().copied().enumerate().filter(|(_, slope)| slope.abs() > 1e-6).collect()
    };
    let slopes: Vec<Vec<(usize, f64)>> = slopes.iter().map(touched).collect();
    for (k, slope) in slopes.iter().enumerate().cycle().take(SWEEPS * shifts.len()) {
        let (mut pull, mut stiffness) = (PRIOR * PRIOR * (shifts[k] + moves[k]), PRIOR * PRIOR);
        for &(row, slope) in slope {
            pull += weights[row] * slope * left[row];
            stiffness += weights[row] * slope * slope;
        }
        // In proportion, or a figure that rests on one timing far from its guess would hardly move.
        let damping = damping * (stiffness + LEAST_STIFFNESS);
        (pull, stiffness) = (pull + damping * moves[k], stiffness + damping);
        let change = (moves[k] - pull / stiffness).clamp(-LONGEST_STEP, LONGEST_STEP) - moves[k];
        moves[k] += change;
        slope.iter().for_each(|&(row, slope)| left[row] += change * slope);
    }
    shifts.iter().zip(moves).map(|(shift, more)| shift + more).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A latency and a time per byte, from first guesses that are far off.
    fn line_through(timings: &[(f64, f64)]) -> [f64; 2] {
        let mut line = [1e-4, 1e-12];
        let error =
            |line: &[f64; 2], (bytes, seconds): (f64, f64)| ((line[0] + line[1] * bytes) / seconds).ln();
        adjust(
            &mut line,
            |line| line.iter_mut().collect(),
            |line| timings.iter().map(|&t| error(line, t)).collect(),
        );
        line
    }

    #[test]
    fn a_spike_moves_neither_the_median_nor_the_spread() {
        let mut samples = vec![0.97, 0.98, 0.99, 1.0, 1.0, 1.0, 1.01, 1.02, 1.03];
        samples.push(50.0);
        assert_eq!(typical(samples.iter().copied()), 1.0);
        assert!((0.01..0.03).contains(&spread(&samples).unwrap()));
        assert_eq!(spread(&[1.0, 2.0]), None);
    }

    #[test]
    fn the_slowest_quarter_of_the_runs_does_not_count() {
        assert_eq!(usual([1.7, 1.0, 50.0, 1.25, 0.75]), 1.0);
        assert_eq!([usual([50.0, 1.0]), usual([])], [1.0, 0.0]);
    }

    #[test]
    fn slow_pages_count_and_a_spike_does_not() {
        assert_eq!(rounded(usual_with_new_pages([1.0, 16.0, 1.0, 1.0, 50.0])), 2.0);
    }

    #[test]
    fn costs_of_very_different_sizes_are_recovered_past_a_spike() {
        let mut timings: Vec<_> =
            (0..9).map(|k| 10f64.powi(k)).map(|bytes| (bytes, 2e-6 + 1e-10 * bytes)).collect();
        timings[7].1 *= 50.0;
        let [latency, each_byte] = line_through(&timings);
        assert!(
            (latency / 2e-6 - 1.0).abs() < 0.05 && (each_byte / 1e-10 - 1.0).abs() < 0.05,
            "{latency} {each_byte}"
        );
    }

    #[test]
    fn no_cost_is_negative() {
        let [each_call, each_byte] = line_through(&[(10.0, 2.0), (1000.0, 1.0)]);
        assert!(each_call > 1.0 && each_byte > 0.0, "{each_call} {each_byte}");
    }
}
