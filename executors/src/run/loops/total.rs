//! The partial result of some trips, which grows as more of them run.

use std::ops::Range;

use scl_lang::fault::Fault;
use scl_lang::ir::Pass;
use spp_placement::partials::{FAULT_WORDS, partial_words};

use crate::native::BoundPass;

#[derive(Clone)]
pub(super) struct Total {
    /// The partial result, and then room for another.
    words: Vec<u64>,
}

impl Total {
    /// Of no trips.
    pub fn new(bound: &BoundPass, pass: &Pass) -> Total {
        let mut words = vec![0; 2 * partial_words(pass)];
        bound.neutral(&mut words);
        Total { words }
    }

    /// Runs `points`.
    pub fn of(bound: &BoundPass, pass: &Pass, points: Range<usize>) -> Result<Total, Fault> {
        let mut total = Total::new(bound, pass);
        total.run(bound, points).map(|()| total)
    }

    /// Of the trips of each, in turn.
    pub fn joined(
        bound: &BoundPass,
        pass: &Pass,
        each: impl IntoIterator<Item = Result<Total, Fault>>,
    ) -> Result<Total, Fault> {
        let mut total = Total::new(bound, pass);
        each.into_iter()
            .try_for_each(|later| bound.combine(&mut total.words, later?.partial()))
            .map(|()| total)
    }

    /// Runs `points`, which come after its own.
    pub fn run(&mut self, bound: &BoundPass, points: Range<usize>) -> Result<(), Fault> {
        let half = self.words.len() / 2;
        let (own, later) = self.words.split_at_mut(half);
        if points.is_empty() {
            return Ok(());
        }
        bound.run(points, None, later)?;
        if half > FAULT_WORDS { bound.combine(own, later) } else { Ok(()) }
    }

    pub fn partial(&self) -> &[u64] {
        &self.words[..self.words.len() / 2]
    }
}
