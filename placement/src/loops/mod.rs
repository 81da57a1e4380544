//! Hybrid analysis: how the trips of a `for` can run side by side and still give the sequential result.
//!
//! The loop becomes a pass with a point for each trip, which changes its arrays in place. The cheapest test that
//! settles it then says which points may run at once: a proof, a test of scalars, an inspection of the indices, or
//! the marks of a speculative run.

mod columns;
mod congruences;
mod distances;
mod polynomial;
mod proof;
mod scalars;
mod shadows;
mod summary;
mod tiling;
mod trips;

use scl_lang::ir::{Atom, Var};
use serde::{Deserialize, Serialize};

pub(crate) use columns::change_in_place;
pub use distances::{Findings, Wave};
pub(crate) use polynomial::{Polynomial, Symbol};
pub use proof::Proof;
pub(crate) use scalars::folding;
pub use shadows::Marks;
pub(crate) use shadows::{inspector, speculator};
pub use summary::{Changed, Summary};
pub use tiling::Tiling;
pub(crate) use trips::{Trips, count_of, stores_move};

use crate::plan::StepId;

/// The ways in which a loop may run in parallel.
#[derive(Debug)]
pub struct Hybrid {
    /// The pass over its trips.
    pub trips: StepId,
    /// The variable that holds the size of that pass.
    pub size: Var,
    /// The trip count of the loop, and of the one inside it if the pass covers both.
    pub limits: Vec<Atom>,
    pub columns: Vec<Changed>,
    /// For each result of the loop, its position among the columns and then the results of the pass.
    pub results: Vec<usize>,
    /// The scalars that the trips combine or overwrite, and never otherwise read.
    pub reductions: Vec<Var>,
    /// If its indices are sums of multiples of its counters.
    pub summary: Option<Summary>,
    pub proof: Proof,
    pub inspector: Option<Inspector>,
    pub speculator: Option<Speculator>,
}

/// A pass that only computes indices. For each access to a changed column it appends the trip, and
/// `2 * (index * columns + column) + writes`.
#[derive(Debug)]
pub struct Inspector {
    pub step: StepId,
    /// Each variable for a length, with its column.
    pub lengths: Vec<(Var, Var)>,
    /// Whether a loop around this one has the same index arrays on every trip.
    pub recurs: bool,
}

/// The pass over the trips once more, leaving marks.
#[derive(Debug)]
pub struct Speculator {
    pub step: StepId,
    pub marks: Marks,
}

/// What a run did with a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Branch {
    Proven,
    Tested,
    Copies,
    Wavefront,
    Pivot,
    Inspected,
    Levels,
    Speculated,
    Small,
    OneWorker,
    OneThread,
    TestFailed,
    Untested,
    Dependent,
    RolledBack,
    FailedBefore,
}

impl Branch {
    pub const ALL: [(Branch, &str); 16] = [
        (Branch::Proven, "in parallel: proven independent"),
        (Branch::Tested, "in parallel: a scalar test found it independent"),
        (Branch::Copies, "in parallel: each worker combined into a copy"),
        (Branch::Wavefront, "in parallel: a wavefront of tiles"),
        (Branch::Pivot, "in parallel: before and after the one trip that the others depend on"),
        (Branch::Inspected, "in parallel: an inspection found it independent"),
        (Branch::Levels, "in parallel: in the levels that an inspection found"),
        (Branch::Speculated, "in parallel: speculation succeeded"),
        (Branch::Small, "in order: too little work to share"),
        (Branch::OneWorker, "in order: there is one worker"),
        (Branch::OneThread, "in order: its trips can only be shared among threads, and there is one"),
        (Branch::TestFailed, "in order: a scalar test found a possible dependence"),
        (Branch::Untested, "in order: a test would cost too much beside its work"),
        (Branch::Dependent, "in order: an inspection found too many dependences"),
        (Branch::RolledBack, "in order: speculation failed and was rolled back"),
        (Branch::FailedBefore, "in order: speculation has failed before"),
    ];

    pub fn text(self) -> &'static str {
        Branch::ALL[self as usize].1
    }

    /// Whether workers stood idle that the loop had enough work for.
    pub fn is_fallback(self) -> bool {
        self >= Branch::OneThread
    }
}
