//! Runs probes in rounds, so that a disturbance falls on one repeat of many probes, not on all repeats of one.
//! The first round is always made, and others as far as the time allows.

use spp_placement::ledger::{Activity, Entry};

use super::fit::typical;
use super::{Bench, Probe, Timing};

const MOST_ROUNDS: usize = 5;
/// The seconds after which no repeat is started: of the CPU's probes, of those of ranks, and of each device's.
const BUDGETS: [f64; 3] = [6.0, 1.5, 8.5];

#[derive(Clone, Copy)]
pub enum Stage {
    Cpu,
    Ranks,
    Device,
}

pub struct Survey<'a> {
    bench: &'a mut dyn Bench,
    progress: &'a mut dyn FnMut(f64, &str),
    /// The budgets of the stages that are over, and of all.
    budget: (f64, f64),
}

/// The repeats of one probe.
pub struct Series {
    pub probe: Probe,
    timings: Vec<Timing>,
}

impl<'a> Survey<'a> {
    pub fn new(
        bench: &'a mut dyn Bench,
        progress: &'a mut dyn FnMut(f64, &str),
        ranks: bool,
        devices: usize,
    ) -> Self {
        let stages = [1, ranks.into(), devices];
        let all = BUDGETS.iter().zip(stages).map(|(budget, count)| budget * count as f64).sum();
        Survey { bench, progress, budget: (0.0, all) }
    }

    /// Gives the series in the groups of their probes.
    pub fn measure<const N: usize>(
        &mut self,
        stage: Stage,
        unit: &str,
        groups: [Vec<Probe>; N],
    ) -> Result<[Vec<Series>; N], String> {
        let start = |probe| Series { probe, timings: Vec::new() };
        let mut groups = groups.map(|group| group.into_iter().map(start).collect::<Vec<_>>());
        let (before, budget, mut spent) = (self.budget.0, BUDGETS[stage as usize], 0.0);
        self.budget.0 += budget;
        for round in 0..MOST_ROUNDS {
            for series in groups.iter_mut().flatten() {
                if round > 0 && spent > budget {
                    break;
                }
                (self.progress)((before + budget.min(spent)) / self.budget.1, unit);
                let timing = self.bench.run(&series.probe)?;
                spent += timing.wall;
                series.timings.push(timing);
            }
        }
        (self.progress)(self.budget.0 / self.budget.1, unit);
        Ok(groups)
    }
}

impl Series {
    pub fn typical(&self, figure: impl Fn(&Timing) -> f64) -> f64 {
        typical(self.timings.iter().map(figure))
    }

    /// The `run` phase, over the trips that an input gives.
    pub fn per_trip(&self, trips: &str) -> f64 {
        self.typical(|timing| timing.phases.run) / self.probe.input(trips)
    }

    pub fn runs(&self) -> impl Iterator<Item = f64> {
        self.timings.iter().map(|timing| timing.phases.run)
    }

    /// Each entry of the ledger for `activity`, with its calls, bytes and typical seconds.
    pub fn entries(&self, activity: Activity) -> impl Iterator<Item = (Entry, [f64; 3])> {
        let entries =
            self.timings[0].ledger.entries.iter().filter(move |(entry, _)| entry.activity == activity);
        entries.map(|(entry, tally)| {
            let seconds =
                self.typical(|timing| timing.ledger.entries.get(entry).map_or(0.0, |tally| tally.seconds));
            (*entry, [tally.calls as f64, tally.bytes as f64, seconds])
        })
    }
}
