//! What a match has found, and what it opened on the way.

use scl_lang::source::Span;

use crate::rulebook::Rule;
use crate::term::{Term, Var};

/// A rule that fits, before its replacement is put into the text.
pub(super) struct Fit<'r> {
    pub(super) rule: &'r Rule,
    pub(super) replacement: Term,
    pub(super) trail: Trail,
}

/// The way that a match took.
#[derive(Clone, Default)]
pub(super) struct Trail {
    pub(super) spans: Vec<Span>,
    /// The variables whose values it looked at.
    pub(super) consulted: Vec<Var>,
}
