//! Keeps each launch short, since the driver of a GPU with a display ends one that takes seconds.
//!
//! The work-groups of a pass are dealt into `turns` like cards, so each turn is a fair sample of the whole. The first
//! is timed, and says how many of the others one launch may take. No result depends on that.

use std::cell::Cell;
use std::ops::Range;

use opencl3::Result;

/// The seconds that a launch should stay within.
const LONGEST: f64 = 0.2;
const MOST_TURNS: usize = 1024;

/// What is known of one pass's speed: the seconds for each operation that was counted.
#[derive(Default)]
pub(super) struct Pace(Cell<Option<f64>>);

/// One launch: the turns `taken`, out of so many.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Turns {
    pub(super) taken: Range<usize>,
    pub(super) all: usize,
}

impl Turns {
    pub(super) const WHOLE: Turns = Turns { taken: 0..1, all: 1 };
}

impl Pace {
    /// Runs a pass of `operations`, which can fill the device `waves` times. `launch` gives the seconds that it took
    /// if it is told to wait for them.
    pub(super) fn run(
        &self,
        waves: usize,
        operations: f64,
        mut launch: impl FnMut(Turns, bool) -> Result<f64>,
    ) -> Result<()> {
        let all = waves.min(MOST_TURNS);
        if all < 2 || self.0.get().is_some_and(|each| each * operations <= LONGEST) {
            return launch(Turns::WHOLE, false).map(drop);
        }
        let seconds = launch(Turns { taken: 0..1, all }, true)?;
        self.0.set(Some(seconds * all as f64 / operations));
        let at_once = ((LONGEST / seconds) as usize).clamp(1, all);
        let rest =
            (1..all).step_by(at_once).map(|first| Turns { taken: first..all.min(first + at_once), all });
        rest.into_iter().try_for_each(|turns| launch(turns, false).map(drop))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launches(pace: &Pace, operations: f64, turn_seconds: f64) -> Vec<Range<usize>> {
        let mut taken = Vec::new();
        let launch = |turns: Turns, _| {
            taken.push(turns.taken);
            Ok(turn_seconds)
        };
        pace.run(8, operations, launch).map(|()| taken).unwrap()
    }

    #[test]
    fn a_pass_is_sampled_until_it_is_known_to_be_short() {
        let pace = Pace::default();
        assert_eq!(launches(&pace, 1.0, 0.001), [0..1, 1..8]);
        assert_eq!(launches(&pace, 2.0, 0.002), [Turns::WHOLE.taken]);
        assert_eq!(launches(&pace, 60.0, 0.06), [0..1, 1..4, 4..7, 7..8]);
        assert_eq!(launches(&pace, 1000.0, 1.0).len(), 8);
    }
}
