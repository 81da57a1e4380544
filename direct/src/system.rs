//! One matrix: its scaling, the choice of factors, and iterative refinement.

use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};

use crate::Matrix;
use crate::factors::{Cost, Factors, OutOfMemory};

const SCALING_ROUNDS: usize = 8;
const MOST_REFINEMENTS: usize = 20;
/// Backward errors: one that rounding allows no better than, and one beyond which factors without pivoting have failed.
const EXACT: f64 = 4.0 * f64::EPSILON;
const SOUND: f64 = 1e-13;
/// A matrix that leaves this much of a right-hand side is singular, as far as floats can tell.
const UNSOLVED: f64 = 1e-3;

/// SCL knows these by their numbers.
#[derive(Clone, Copy)]
pub enum Outcome {
    Solved = 0,
    Singular = 1,
    TooLarge = 2,
}

/// A matrix with its rows and columns multiplied by powers of two, so that the largest entry of each is near 1.
pub struct Scaled {
    starts: Vec<usize>,
    cols: Vec<usize>,
    vals: Vec<f64>,
    given: Vec<f64>,
    row_factors: Vec<f64>,
    col_factors: Vec<f64>,
}

/// A result depends on no earlier right-hand side: the factors without pivoting are always tried first.
pub struct System {
    unpivoted: Option<Factors>,
    general: Option<Factors>,
}

struct Attempt {
    x: Vec<f64>,
    residual: Vec<f64>,
    /// The largest element of that, or infinity.
    misfit: f64,
    /// The backward error: of the whole, and of each row whose right-hand side is not zero, where large unknowns hide no small ones.
    error: f64,
}

impl Scaled {
    /// Scales by Ruiz's method, which keeps a matrix symmetric.
    pub fn new(matrix: Matrix) -> Scaled {
        let n = matrix.lengths.len();
        let mut starts = vec![0; n + 1];
        (0..n).for_each(|i| starts[i + 1] = starts[i] + matrix.lengths[i] as usize);
        let cols: Vec<usize> = matrix.cols.iter().map(|&col| col as usize).collect();
        let (mut vals, mut row_factors, mut col_factors) = (matrix.vals.to_vec(), vec![1.0; n], vec![1.0; n]);
        let entries = || (0..n).flat_map(|i| (starts[i]..starts[i + 1]).map(move |at| (i, at)));
        for _ in 0..SCALING_ROUNDS {
            let (mut by_row, mut by_col) = (vec![0.0; n], vec![0.0; n]);
            for (i, at) in entries() {
                by_row[i] = vals[at].abs().max(by_row[i]);
                by_col[cols[at]] = vals[at].abs().max(by_col[cols[at]]);
            }
            by_row
                .iter_mut()
                .chain(&mut by_col)
                .for_each(|size| *size = 1.0 / power_below((2.0 * *size).sqrt()));
            if by_row.iter().chain(&by_col).all(|&factor| factor == 1.0) {
                break;
            }
            entries().for_each(|(i, at)| vals[at] = vals[at] * by_row[i] * by_col[cols[at]]);
            row_factors.iter_mut().zip(by_row).for_each(|(all, factor)| *all *= factor);
            col_factors.iter_mut().zip(by_col).for_each(|(all, factor)| *all *= factor);
        }
        Scaled { starts, cols, vals, given: matrix.vals.to_vec(), row_factors, col_factors }
    }

    pub fn is(&self, matrix: Matrix) -> bool {
        let lengths = self.starts.windows(2).map(|ends| (ends[1] - ends[0]) as i64);
        self.given == matrix.vals
            && self.cols.iter().map(|&col| col as i64).eq(matrix.cols.iter().copied())
            && lengths.eq(matrix.lengths.iter().copied())
    }

    fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = (usize, f64)>> {
        self.starts.windows(2).map(|ends| (ends[0]..ends[1]).map(|at| (self.cols[at], self.vals[at])))
    }

    /// Refinement makes up for what rounding has left between the two triangles.
    fn is_symmetric(&self) -> bool {
        let entry = |i: usize, j| {
            let found = self.cols[self.starts[i]..self.starts[i + 1]].binary_search(&j);
            found.map_or(0.0, |at| self.vals[self.starts[i] + at])
        };
        self.rows().enumerate().all(|(i, mut row)| row.all(|(j, val)| (val - entry(j, i)).abs() < 1e-12))
    }

    fn transposed(&self) -> SparseColMatRef<'_, usize, f64> {
        let n = self.row_factors.len();
        SparseColMatRef::new(
            SymbolicSparseColMatRef::new_checked(n, n, &self.starts, None, &self.cols),
            &self.vals,
        )
    }

    /// `None` if the factors do not fit.
    fn refined(&self, factors: &mut Factors, b: &[f64], room: f64) -> Result<Option<Attempt>, OutOfMemory> {
        if factors.cost.bytes > room {
            return Ok(None);
        }
        let mut best = Attempt {
            x: vec![0.0; b.len()],
            residual: b.to_vec(),
            misfit: f64::INFINITY,
            error: f64::INFINITY,
        };
        for _ in 0..MOST_REFINEMENTS {
            let mut x = best.residual.clone();
            factors.solve(self.transposed(), &mut x)?;
            x.iter_mut().zip(&best.x).for_each(|(correction, old)| *correction += old);
            let (next, before) = (self.attempt(x, b), (best.misfit, best.error));
            let gains = next.misfit < before.0 / 2.0 || next.error < before.1 / 2.0;
            if gains || next.misfit < before.0 {
                best = next;
            }
            if !gains || best.error <= EXACT {
                break;
            }
        }
        Ok(Some(best))
    }

    fn attempt(&self, x: Vec<f64>, b: &[f64]) -> Attempt {
        let (residual, errors): (Vec<f64>, Vec<f64>) = self
            .rows()
            .zip(b)
            .map(|(row, &b)| {
                let terms = row.map(|(j, val)| val * x[j]);
                let (left, size) =
                    terms.fold((b, b.abs()), |(left, size), term| (left - term, size + term.abs()));
                (left, if b.is_normal() { left / size } else { 0.0 })
            })
            .unzip();
        let misfit = largest(&residual);
        let whole = misfit / (largest(&x) + largest(b)).max(f64::MIN_POSITIVE);
        Attempt { error: largest(&[whole, largest(&errors)]), x, residual, misfit }
    }
}

impl System {
    pub fn new(matrix: &Scaled) -> Result<System, OutOfMemory> {
        let unpivoted = match matrix.is_symmetric() {
            true => Some(Factors::symmetric(matrix.transposed())?),
            false => Factors::nearly_symmetric(matrix.transposed())?,
        };
        let general = unpivoted.is_none().then(|| Factors::general(matrix.transposed())).transpose()?;
        Ok(System { unpivoted, general })
    }

    /// Of the factors that are tried first.
    pub fn cost(&self) -> Cost {
        self.unpivoted.as_ref().or(self.general.as_ref()).map(|factors| factors.cost).unwrap_or_default()
    }

    pub fn solve(
        &mut self,
        matrix: &Scaled,
        b: &[f64],
        room: f64,
    ) -> Result<(Vec<f64>, Outcome), OutOfMemory> {
        let b: Vec<f64> = b.iter().zip(&matrix.row_factors).map(|(b, factor)| b * factor).collect();
        let solves = |attempt: &Attempt| attempt.misfit <= UNSOLVED * largest(&b);
        let (mut best, mut room) = (None, room);
        if let Some(factors) = &mut self.unpivoted {
            best = matrix.refined(factors, &b, room)?;
            room -= factors.cost.bytes;
        }
        let mut fits = room >= 0.0;
        if fits && !best.as_ref().is_some_and(|best| best.error <= SOUND) {
            let factors = self.general.take().map_or_else(|| Factors::general(matrix.transposed()), Ok)?;
            let pivoted = matrix.refined(self.general.insert(factors), &b, room)?;
            fits = pivoted.is_some();
            best = best.into_iter().chain(pivoted).filter(solves).min_by(|a, b| a.error.total_cmp(&b.error));
        }
        let solved = best.filter(|best| solves(best) && (fits || best.error <= SOUND));
        Ok(match solved {
            Some(best) => (
                best.x.iter().zip(&matrix.col_factors).map(|(x, factor)| x * factor).collect(),
                Outcome::Solved,
            ),
            None => (vec![0.0; b.len()], if fits { Outcome::Singular } else { Outcome::TooLarge }),
        })
    }
}

/// It is infinite if an element is NaN.
fn largest(values: &[f64]) -> f64 {
    values.iter().map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).fold(0.0, f64::max)
}

/// The greatest power of two that is at most `size`, or 1.
fn power_below(size: f64) -> f64 {
    const EXPONENT: u64 = 0x7ff << 52;
    if size.is_normal() { f64::from_bits(size.to_bits() & EXPONENT) } else { 1.0 }
}
