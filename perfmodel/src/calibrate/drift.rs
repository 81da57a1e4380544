//! Tells whether a profile still fits a machine, from new timings.

use super::fit::typical;
use super::probes::{Role, Subject};
use super::survey::Survey;
use crate::{Predictor, Profile};

/// A unit whose probes are off by more than this factor has changed, beyond what noise and the model explain.
const CHANGED: f64 = 1.3;

/// How one kind of work on one unit compares with a profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Drift {
    pub place: String,
    pub work: &'static str,
    /// Measured over predicted, for the median probe; `None` if the profile lacks the unit.
    pub slowdown: Option<f64>,
}

impl Drift {
    pub fn is_stale(&self) -> bool {
        self.slowdown.is_none_or(|slowdown| !(1.0 / CHANGED..=CHANGED).contains(&slowdown))
    }
}

impl Survey {
    pub fn drift_from(&self, profile: &Profile) -> Vec<Drift> {
        let mut subjects: Vec<Subject> = self.series.iter().map(|series| series.probe.subject()).collect();
        subjects.dedup();
        let mut drifts = Vec::new();
        for subject in subjects {
            let mut profile = profile.clone();
            let messages = if subject == Subject::Network { "messages between nodes" } else { "messages" };
            if subject == Subject::Ranks {
                // Its ranks shared a node, whereas the model would spread them.
                profile.ranks.iter_mut().for_each(|ranks| ranks.nodes = 1);
            }
            for (role, work) in
                [(Role::Memory, "memory"), (Role::Arithmetic, "arithmetic"), (Role::Messages, messages)]
            {
                let Some(first) = self.of(subject, role).next() else { continue };
                let slowdowns = self.of(subject, role).map(|series| {
                    let price = Predictor::new(&series.probe.plan()?, &[], &profile)
                        .predict(&series.probe.placement, None);
                    Some(series.typical(|timing| timing.phases.run) / price.ok()?.phases.run)
                });
                let slowdown = slowdowns.collect::<Option<Vec<_>>>().map(typical);
                drifts.push(Drift { place: first.probe.placement.to_string(), work, slowdown });
            }
        }
        drifts
    }
}
