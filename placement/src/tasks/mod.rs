//! Who does which task. Everything here is arithmetic on a team and on loads, so every rank, and the pricer, finds
//! the same assignment.

mod pipeline;
mod schedule;

pub use pipeline::{Pipeline, Segment};
pub use schedule::{Level, Schedule, Subteam};

#[derive(Clone, Debug, PartialEq)]
pub enum Assignment {
    /// Each task goes through its stages on one subteam.
    Subteams(Schedule),
    /// Each task goes from subteam to subteam.
    Pipeline(Pipeline),
    /// Worker `k` runs task `k`.
    Workers,
}

/// What a task or a stage asks of its subteam.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// In any unit that all loads of one form share. It is positive and finite.
    pub weight: f64,
    /// Whether it has passes, which more workers finish sooner.
    pub divisible: bool,
    /// Whether it asks for a device.
    pub pinned: bool,
    /// Whether it is a stage that may work on several items at once.
    pub replicated: bool,
}

impl Load {
    /// `@cost` may give any float.
    pub fn weighing(self, weight: f64) -> Load {
        Load { weight: if weight > 1e-100 { weight.min(1e100) } else { 1e-100 }, ..self }
    }
}

/// The position of the greatest of `values`, the first if several are.
fn greatest(values: impl Iterator<Item = (usize, f64)>) -> Option<usize> {
    values.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(position, _)| position)
}

#[cfg(test)]
mod tests;
