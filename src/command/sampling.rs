//! Decides which placements a pilot times, and how much of the program it runs.

use std::collections::BTreeMap;

use spp_executors::Sampling;
use spp_perfmodel::{Bound, Kind, Prediction, TripBasis};
use spp_placement::plan::StepId;

use super::ranking::Contender;
use crate::Plan;

/// A pilot runs this share of the work by default, if that takes between these seconds.
const SHARE: f64 = 0.04;
const BUDGET: [f64; 2] = [0.003, 2.0];
/// It is ended after this many times its greatest budget.
const OVERRUN: f64 = 2.5;
/// Starting it, loading its files and preparing its inputs may take this share of the run.
const OVERHEAD: f64 = 0.2;
/// Whoever asks only for a prediction waits this many seconds for that in any case.
pub const PATIENCE: f64 = 0.5;
/// A placement might win if it is predicted to take less than this many times as long as the best.
const CLOSE: f64 = 1.3;
/// Times that were carried from another size, which may have fitted a nearer cache, are worth a pilot if this many times as much would be.
const SCALED: f64 = 1.5;
/// A share of the time that is worth finding out about.
const NOTABLE: f64 = 0.1;

/// What pilots may take.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// The seconds that are left, if the user has set them.
    pub seconds: Option<f64>,
    /// Those that each spends on loading its files again.
    pub loading: f64,
    /// Whether anyone sees the predictions. If not, only an open choice is worth a pilot.
    pub is_shown: bool,
    /// The seconds of overhead that even a short run is worth.
    pub patience: f64,
}

impl Allowance {
    /// The next of `contenders`, best first, to time, and how. Each of `tried` has had its pilot.
    pub fn next(
        &self,
        plan: &Plan,
        contenders: &[Contender],
        tried: &[(String, f64)],
    ) -> Option<(usize, Sampling)> {
        let best = contenders[0].prediction.as_ref().filter(|_| contenders[0].fits())?;
        // The model carries a time to any placement on the same kind of unit.
        let might_win = |other: &Contender| {
            let is_close = |own: &Prediction| {
                own.phases.total() < CLOSE * best.phases.total()
                    || best.share(&[Kind::GuessedTrips]) > NOTABLE && CLOSE * own.phases.run < best.phases.run
            };
            let is_unlike = other.placement.uses_opencl() != contenders[0].placement.uses_opencl();
            is_unlike && other.fits() && other.prediction.as_ref().is_some_and(is_close)
        };
        let rival = contenders.iter().position(might_win);
        let due = [0]
            .into_iter()
            .chain(rival)
            .filter(|_| self.is_shown || self.seconds.is_some() || rival.is_some());
        due.filter(|&k| tried.iter().all(|(name, _)| *name != contenders[k].name))
            .find_map(|k| Some((k, self.sampling(plan, contenders[k].prediction.as_ref()?, k == 0)?)))
    }

    /// The run keeps what the pilot of the best placement compiles, so there that costs nothing.
    pub fn sampling(&self, plan: &Plan, price: &Prediction, is_best: bool) -> Option<Sampling> {
        let is_guess = price.share(&[Kind::GuessedTrips, Kind::Uncounted]) > NOTABLE;
        if price.share(&[Kind::Remembered, Kind::Sampled]) > 1.0 - NOTABLE && !is_guess {
            return None;
        }
        let compiling = price.causes.get(&Bound::Compiling).filter(|_| is_best).unwrap_or(&0.0);
        let overhead = self.loading + price.phases.prepare + price.phases.startup - compiling;
        let run = price.phases.run;
        let longest = match () {
            () if is_guess => price.run_interval.end,
            () if price.share(&[Kind::Scaled]) > NOTABLE => SCALED * run,
            () => run,
        };
        // Without a pilot a guess stays one, and inputs that are slow to load are slow to work on.
        let is_worth_starting = is_guess || overhead < (OVERHEAD * run).clamp(self.patience, BUDGET[1]);
        let (share, limit) = match self.seconds {
            Some(seconds) if overhead < seconds => ((seconds / OVERRUN / run).min(1.0), seconds),
            None if SHARE * longest > BUDGET[0] && is_worth_starting => {
                (SHARE.min(BUDGET[1] / run), OVERRUN * BUDGET[1])
            }
            _ => return None,
        };
        let mut legs: BTreeMap<StepId, [f64; 2]> = BTreeMap::new();
        for leg in &price.legs {
            let [seconds, calls] = legs.entry(leg.step).or_default();
            (*seconds, *calls) = (*seconds + leg.seconds, *calls + leg.calls);
        }
        let is_open = |basis| basis != TripBasis::Counted;
        let calls =
            legs.into_iter().map(|(step, [seconds, calls])| (step, seconds / calls.max(1.0))).collect();
        let loops = price.loops.iter().map(|(&id, &(trips, basis))| (id, (trips, is_open(basis)))).collect();
        let is_exact = price.open_trips().any(|(id, _)| price.within(plan, id) > NOTABLE * run);
        let fresh = price.steps.iter().map(|(&step, price)| (step, price.fresh)).collect();
        // Work that was guessed may be far more, and the pilot has to get as far as that.
        let is_uncounted = price.share(&[Kind::Uncounted]) > NOTABLE;
        let budget = if is_uncounted { (share * longest).min(limit / OVERRUN) } else { share * run };
        Some(Sampling { share, budget, limit, calls, fresh, loops, is_exact })
    }
}
