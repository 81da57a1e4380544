//! Errors that a well-typed program can meet while it runs. Every placement reports them in these words.

use std::fmt;

use crate::scalar::Scalar;
use crate::source::Site;

/// Calls that may be open at once.
pub const DEPTH_LIMIT: usize = 10_100;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub site: Site,
    pub kind: FaultKind,
    /// What each kind lists, at most [`Fault::MOST_VALUES`] of them.
    pub values: Vec<Scalar>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// The index and the length.
    Index,
    /// The view's two bounds and the length.
    View,
    /// The two lengths or extents.
    UnequalSizes,
    /// The size.
    NegativeSize,
    /// The two operands, as for `Shift` and `NegativeExponent`.
    DivisionByZero,
    Shift,
    NegativeExponent,
    /// The float.
    NotAnInt,
    ZeroStep,
    /// The sum of the lengths, and the length of the array.
    SegmentLengths,
    /// The cells of the shape, and the length of the array.
    Reshape,
    /// The number of elements.
    OutOfMemory,
    TooDeep,
    /// The workers that two callers of one `broadcast` name.
    TwoSpeakers,
    /// Workers of an `spmd` that wait for each other at different places, in words that name both.
    Misaligned(String),
    /// A failed `assert`, with the texts between which its values stand.
    Assertion(Vec<String>),
    /// A `save` that could not write, and why.
    Unsaved(String),
    /// An error inside a Rhai kernel, in its own words.
    Kernel(String),
}

impl Fault {
    pub const MOST_VALUES: usize = 3;
}

/// `texts`, with one of `values` between each two.
pub fn interleaved(texts: &[String], values: impl IntoIterator<Item = String>) -> String {
    let rest = values.into_iter().zip(&texts[1..]);
    rest.fold(texts[0].clone(), |line, (value, text)| line + value.as_str() + text.as_str())
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c] = [0, 1, 2].map(|k| self.values.get(k).map(Scalar::to_string).unwrap_or_default());
        match &self.kind {
            FaultKind::Index => write!(f, "index {a} is out of range for length {b}"),
            FaultKind::View if a.starts_with('-') || b.starts_with('-') => {
                write!(
                    f,
                    "the view {a}..{b} does not lie within length {c}; no bound counts from the end, but `len(xs) - 1` does"
                )
            }
            FaultKind::View if matches!(self.values[..], [Scalar::Int(start), Scalar::Int(end), _] if start > end) =>
            {
                write!(f, "the view {a}..{b} ends before it starts")
            }
            FaultKind::View => write!(f, "the view {a}..{b} does not lie within length {c}"),
            FaultKind::UnequalSizes => write!(f, "lengths {a} and {b} must be equal"),
            FaultKind::NegativeSize => write!(f, "the size {a} is negative"),
            FaultKind::DivisionByZero => write!(f, "the int {a} is divided by zero"),
            FaultKind::Shift => write!(f, "{a} is shifted by {b}, outside 0..63"),
            FaultKind::NegativeExponent => {
                write!(f, "the int {a} is raised to the negative power {b}; make it a float")
            }
            FaultKind::NotAnInt => write!(f, "{a} cannot be converted to an int"),
            FaultKind::ZeroStep => write!(f, "the step of a range is 0"),
            FaultKind::SegmentLengths => {
                write!(f, "the segment lengths add up to {a}, not to the length {b}")
            }
            FaultKind::Reshape => write!(f, "a shape of {a} cells cannot hold an array of length {b}"),
            FaultKind::OutOfMemory => write!(f, "there is not enough memory for an array of {a} elements"),
            FaultKind::TooDeep => write!(f, "the recursion is deeper than 10,000 calls"),
            FaultKind::Assertion(texts) => write!(f, "assertion failed: {}", interleaved(texts, [a, b, c])),
            FaultKind::TwoSpeakers => {
                write!(f, "one worker expects this `broadcast` from worker {a}, and another from worker {b}")
            }
            FaultKind::Kernel(message) | FaultKind::Misaligned(message) | FaultKind::Unsaved(message) => {
                f.write_str(message)
            }
        }
    }
}
