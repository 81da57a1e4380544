//! Runs probes in shuffled rounds, so that a disturbance falls on one repeat of many probes, not on all repeats of
//! one. The essential probes are always run once, and all else as far as the time allows.

use std::time::{SystemTime, UNIX_EPOCH};

use scl_lang::scalar::random;
use serde::{Deserialize, Serialize};
use spp_placement::ledger::{Activity, Entry};

use super::fit::{SPIKE, spread, typical, usual};
use super::probes::{self, Role, Subject};
use super::{Bench, Error, Inventory, Probe, Timing};
use crate::profile::today;

const MOST_ROUNDS: usize = 9;
/// About what the essential probes take.
const LEAST_SECONDS: f64 = 7.0;
/// A probe that takes these seconds has its own number of runs in each later round.
const USUAL_WALL: f64 = 0.2;
/// The least and the greatest multiple of that number for any other.
const SHARES: (f64, f64) = (0.5, 3.0);
/// A process finds the caches slow for its first milliseconds. So a short probe is repeated in it for these seconds,
/// but for no more than this fraction of what its first run cost, and no more than so many times.
const SETTLING: (f64, f64, usize) = (0.06, 0.8, 25);

/// The raw timings of a calibration, from which a profile can be fitted at any time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub(super) inventory: Inventory,
    pub(super) day: u64,
    pub(super) series: Vec<Series>,
    /// The units on which a probe failed, with the message.
    pub(super) failures: Vec<(Subject, String)>,
}

/// The repeats of one probe.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub probe: Probe,
    pub timings: Vec<Timing>,
}

/// How steady the machine was.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    pub runs: usize,
    /// The runs whose cores a hypervisor gave to other machines.
    pub disturbed: usize,
    /// The others that took far longer than the rest of their probe.
    pub spikes: usize,
    /// The relative standard deviation of a probe's repeats, spikes aside: of the median probe, and of the worst.
    pub usual: f64,
    pub worst: f64,
}

impl Survey {
    /// Measures every unit, and after `seconds` starts only the first run of an essential probe. `progress`
    /// gets the fraction that is done. It fails only if a probe does on the CPU.
    pub fn take(
        inventory: Inventory,
        seconds: f64,
        bench: &mut dyn Bench,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Survey, Error> {
        let novelty = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let probes = probes::for_machine(&inventory, novelty).into_iter();
        let series = probes.map(|probe| Series { probe, timings: Vec::new() }).collect();
        let mut survey = Survey { inventory, day: today(), series, failures: Vec::new() };
        let mut spent = 0.0;
        for round in 0..MOST_ROUNDS {
            for k in survey.turns(round) {
                let Series { probe, timings } = &survey.series[k];
                let (subject, is_due) = (probe.subject(), timings.is_empty() && probe.is_essential);
                if !is_due && spent >= seconds || survey.failure(subject).is_some() {
                    continue;
                }
                progress((spent / seconds.max(LEAST_SECONDS)).min(1.0));
                match bench.run(&survey.series[k].next_probe()) {
                    Ok(timing) => {
                        spent += timing.wall;
                        survey.series[k].timings.push(timing);
                    }
                    Err(why) if matches!(subject, Subject::Threads(_)) => return Err(Error(why)),
                    Err(why) => survey.failures.push((subject, why)),
                }
            }
        }
        survey.series.retain(|series| !series.timings.is_empty());
        Ok(survey)
    }

    pub fn noise(&self) -> Noise {
        let runs = |series: &Series| {
            Timing::calmest(&series.timings).map(|timing| timing.phases.run).collect::<Vec<_>>()
        };
        let long_enough = |series: &&Series| matches!(series.probe.role, Role::Memory | Role::Arithmetic);
        let spreads: Vec<f64> =
            self.series.iter().filter(long_enough).filter_map(|s| spread(&runs(s))).collect();
        let spikes = |series: &Series| {
            let usual = series.typical(|timing| timing.phases.run);
            runs(series).into_iter().filter(|&run| run > SPIKE * usual).count()
        };
        Noise {
            runs: self.series.iter().map(|series| series.timings.len()).sum(),
            disturbed: self.series.iter().flat_map(|s| &s.timings).filter(|t| t.is_disturbed()).count(),
            spikes: self.series.iter().map(spikes).sum(),
            usual: typical(spreads.iter().copied()),
            worst: spreads.into_iter().fold(0.0, f64::max),
        }
    }

    pub(super) fn failure(&self, subject: Subject) -> Option<&str> {
        self.failures.iter().find(|(failed, _)| *failed == subject).map(|(_, why)| why.as_str())
    }

    pub(super) fn of(&self, subject: Subject, role: Role) -> impl Iterator<Item = &Series> {
        self.series
            .iter()
            .filter(move |series| series.probe.subject() == subject && series.probe.role == role)
    }

    /// The position of the probe for each run of a round. The first round starts with the essential ones, and then the others
    /// for launches and classes of operation.
    fn turns(&self, round: usize) -> Vec<usize> {
        let mut runs = Vec::new();
        for (k, series) in self.series.iter().enumerate() {
            for run in series.timings.len()..series.runs_after(round) {
                let Probe { is_essential, role, .. } = series.probe;
                let is_later = (
                    run > 0,
                    run == 0 && !is_essential,
                    run == 0
                        && !is_essential
                        && !matches!(role, Role::Arithmetic | Role::Launches | Role::Meetings),
                );
                let is_novel = series.probe.role == Role::Compiling;
                // A program is new to the C compiler before it is to a device.
                let turn = if is_novel { k as f64 - 1e9 } else { random(round as i64, runs.len() as i64) };
                runs.push((is_later, turn, k));
            }
        }
        runs.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        runs.into_iter().map(|(.., k)| k).collect()
    }
}

impl Series {
    /// The runs that it is to have had. For the time that they take, the sum of all variances is least if their
    /// numbers fall with the square root of their cost. Those that were disturbed do not count.
    fn runs_after(&self, round: usize) -> usize {
        let retakes = self.timings.iter().filter(|timing| timing.is_disturbed()).count();
        let share = (USUAL_WALL / self.typical(|timing| timing.wall)).sqrt().clamp(SHARES.0, SHARES.1);
        match self.probe.role {
            // A program is new only once.
            Role::Compiling => 1,
            _ => (self.probe.copies as f64 * (1.0 + share * round as f64)).round() as usize + retakes,
        }
    }

    /// Its probe, with as many repeats as its first run shows it to need.
    fn next_probe(&self) -> Probe {
        let mut probe = self.probe.clone();
        if let Some(first) = self.timings.first().filter(|_| probe.repeat > 1) {
            let seconds = SETTLING.0.min(SETTLING.1 * first.wall);
            probe.repeat = probe.repeat.max(((seconds / first.phases.run) as usize).min(SETTLING.2) | 1);
        }
        probe
    }

    pub fn typical(&self, figure: impl Fn(&Timing) -> f64) -> f64 {
        usual(Timing::calmest(&self.timings).map(figure))
    }

    /// Each entry of the ledger for `activity`, with its calls, and the bytes and typical seconds of one call.
    pub fn entries(&self, activity: Activity) -> impl Iterator<Item = (Entry, [f64; 3])> {
        let tallies = self.timings.iter().take(1).flat_map(|timing| &timing.tallies);
        tallies.filter(move |(entry, tally)| entry.activity == activity && tally.calls > 0).map(
            |&(entry, tally)| {
                let seconds = self.typical(|timing| {
                    timing
                        .tallies
                        .iter()
                        .find(|(own, _)| *own == entry)
                        .map_or(0.0, |(_, tally)| tally.seconds)
                });
                let calls = tally.calls as f64;
                (entry, [calls, tally.bytes as f64 / calls, seconds / calls])
            },
        )
    }
}
