//! Saved results of spp, and the tables drawn from them. Nothing here knows how a result was obtained.

mod result;
mod table;
pub mod text;
pub mod timeline;

pub use result::{Candidate, Interval, Phases, SavedResult, Step, StepKind, Unit};
