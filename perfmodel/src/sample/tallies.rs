//! What a sample has gathered so far: the values put into a sink, and the work of points.

use scl_lang::scalar::Scalar;

/// Inner passes and loops up to this size are interpreted in full.
pub const WHOLE: usize = 64;

/// What one sink has taken.
#[derive(Default)]
pub struct Collected {
    /// The estimated number of `Put`s.
    pub count: f64,
    /// The weight at which a `Put` stands for one.
    pub(super) unit: f64,
    /// The estimated sum of their first values, if those are known.
    pub(super) total: Option<f64>,
    /// The sampled `Put`s, with what each stands for.
    pub(super) puts: Vec<(f64, Vec<Option<Scalar>>)>,
}

impl Collected {
    /// One value of the `Put` at, or near, this position.
    pub fn element(&self, column: usize, position: f64) -> Option<Scalar> {
        self.puts.get((position * self.puts.len() as f64 / self.count) as usize)?.1[column]
    }

    /// By how much it raises a running sum.
    pub fn advance(&self) -> Option<f64> {
        self.total
    }

    pub(super) fn is_complete(&self) -> bool {
        self.puts.iter().all(|&(times, _)| times == 1.0)
    }
}

/// How far the sampling of points has come.
#[derive(Default)]
pub struct Sampling {
    /// The samples of all the loops over points around the one in hand.
    pub(super) around: usize,
    pub(super) drawn: f64,
    /// Of the longest outermost one: its trips, and the place from 0 to 1 and the operations of each sample.
    pub(super) works: (usize, Vec<(f64, f64)>),
}

/// Work that could not be counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guess {
    /// The trips of an inner loop, or the length of a row.
    Trips,
    Recursion,
    /// An interpreted or extern kernel.
    Kernel,
}
