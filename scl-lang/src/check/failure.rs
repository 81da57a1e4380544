//! How checking an expression fails.

use crate::diagnostic::Diagnostic;

pub type Checking<T> = Result<T, Failure>;

/// An error travels up to the enclosing statement or function, where [`Checker::report`] takes it.
pub enum Failure {
    New(Diagnostic),
    /// A consequence of an error that has been reported, which needs no message of its own.
    Reported,
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Failure {
        Failure::New(error)
    }
}

/// After this many errors the rest are dropped.
pub(super) const MOST_ERRORS: usize = 50;
