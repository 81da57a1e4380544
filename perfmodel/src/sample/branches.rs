//! How often a processor fails to foresee a branch or the end of a loop. It is taken to expect either what happened
//! the time before or what happens most, whichever serves it better.

/// The rate assumed of a branch on data that the sample does not know.
const UNKNOWN_RATE: f64 = 0.15;

/// Follows one branch, or the trips of one loop, over runs of consecutive executions.
#[derive(Default)]
pub struct Outcomes {
    executions: f64,
    unknown: f64,
    /// Of a branch, those that went each way.
    ways: [f64; 2],
    /// Those that directly followed another, and those among them that differed from it.
    judged: (f64, f64),
    last: Option<usize>,
}

impl Outcomes {
    /// `outcome` is 0 or 1 for a branch, and the trips for a loop. It is `warm` if it follows the one noted before.
    pub fn note(&mut self, outcome: Option<usize>, weight: f64, warm: bool) {
        let last = std::mem::replace(&mut self.last, outcome);
        let Some(outcome) = outcome else { return self.unknown += weight };
        self.executions += weight;
        self.ways.get_mut(outcome).into_iter().for_each(|way| *way += weight);
        if let Some(last) = last.filter(|_| warm) {
            self.judged =
                (self.judged.0 + weight, self.judged.1 + if last == outcome { 0.0 } else { weight });
        }
    }

    pub fn misses(&self) -> f64 {
        let changes = if self.judged.0 > 0.0 { self.executions * self.judged.1 / self.judged.0 } else { 0.0 };
        changes.min(self.executions - self.ways[0].max(self.ways[1])) + UNKNOWN_RATE * self.unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(outcome: impl Fn(i64) -> usize) -> f64 {
        let mut outcomes = Outcomes::default();
        (0..1000).for_each(|k| outcomes.note(Some(outcome(k)), 1.0, true));
        outcomes.misses() / 1000.0
    }

    #[test]
    fn only_an_outcome_that_keeps_changing_is_missed() {
        let coin = |k, odds| usize::from(scl_lang::scalar::random(1, k) < odds);
        assert!(rate(|k| usize::from(k < 500)) < 0.01);
        assert!((0.45..0.55).contains(&rate(|k| coin(k, 0.5))));
        assert!((0.07..0.13).contains(&rate(|k| coin(k, 0.1))));
    }
}
