//! Who does which task. Everything here is arithmetic on a team and on loads, so every rank, and the pricer, finds
//! the same assignment.

mod batches;
mod load;
mod pipeline;
mod schedule;

pub use batches::Batches;
pub use load::Load;
pub use pipeline::{Pipeline, Segment};
pub use schedule::{Level, Schedule, Subteam};

use load::greatest;

#[derive(Clone, Debug, PartialEq)]
pub enum Assignment {
    /// Each task goes through its stages on one subteam.
    Subteams(Schedule),
    /// Each task goes from subteam to subteam.
    Pipeline(Pipeline),
    /// Worker `k` runs task `k`.
    Workers,
}

#[cfg(test)]
mod tests;
