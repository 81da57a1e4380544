//! Rewrites SCL programs by their rules: finds the matches, checks and prices what each would give, and searches for
//! the cheapest form. It works from text to text, and is handed its prices, so nothing here knows about hardware.
//!
//! It recurses as deep as a program nests, so it needs as large a stack as the checker does.

mod edit;
mod form;
mod graph;
mod matching;
mod program;
mod rewriter;
mod rulebook;
mod search;
mod term;
mod trial;
mod workers;

pub use form::{Form, Offer, Price, Step};
pub use graph::{Graph, Node};
pub use rewriter::{Layout, Pricing, Rewriter};
pub use search::{Outcome, Stop};
pub use trial::{Examination, examine};
