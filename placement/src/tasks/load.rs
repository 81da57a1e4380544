//! What a task asks of a team.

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
pub(super) fn greatest(values: impl Iterator<Item = (usize, f64)>) -> Option<usize> {
    values.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(position, _)| position)
}
