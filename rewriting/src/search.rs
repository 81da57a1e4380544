//! Searches for the cheapest form, best first. Every form is priced on its own best placement, so rules and
//! placements are chosen together.
//!
//! A rewrite that gains nothing may prepare another, so it is followed too, but only by the rewrites that it bears on.
//! A text is never visited twice, and a run of visits without a gain ends the search, so it ends whatever the rules are.

use std::fmt;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use crate::form::{Form, Offer};
use crate::matching::Match;
use crate::rewriter::Rewriter;

/// The forms in a row that may be visited without a gain.
const PATIENCE: usize = 32;
/// What a rewrite must gain to be worth making, as a part of the `run` phase.
const LEAST_GAIN: f64 = 0.002;

pub struct Outcome {
    pub best: Form,
    /// How many different forms were priced.
    pub forms: usize,
    pub stop: Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Exhausted,
    Stalled,
    OutOfTime,
}

struct Visited {
    form: Form,
    /// The least gain of all its steps, which counts against it.
    toll: f64,
    /// All its matches, by rule and replacement.
    known: FxHashSet<(String, String)>,
    /// If its last step gained nothing: the number of the form before it, and the texts that the step matched there.
    detour: Option<(usize, Vec<String>)>,
}

struct Lead {
    /// Its number among the visited.
    parent: usize,
    offer: Offer,
    toll: f64,
    score: f64,
}

impl Rewriter<'_> {
    pub fn search(&self, start: &Form, budget: Duration) -> Outcome {
        let deadline = Instant::now().checked_add(budget);
        let mut seen = FxHashSet::from_iter([start.text().to_owned()]);
        let (mut visited, mut leads) = (vec![Visited::new(start.clone(), 0.0)], Vec::new());
        let mut best = 0;
        let stop = loop {
            let matches = self.worth_trying(&mut visited);
            let Visited { form, toll, .. } = &visited[visited.len() - 1];
            let toll = toll + LEAST_GAIN * form.price.run;
            for offer in self.offers_among(form, matches, deadline) {
                let Some(score) = offer.step.price.as_ref().map(|price| price.cost + toll) else { continue };
                if seen.insert(self.text_after(form, &offer)) {
                    leads.push(Lead { parent: visited.len() - 1, offer, toll, score });
                }
            }
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            let Some(next) = self.follow_best(&mut leads, &visited) else {
                break if is_late { Stop::OutOfTime } else { Stop::Exhausted };
            };
            if next.score() < visited[best].score() {
                best = visited.len();
            }
            visited.push(next);
            if is_late || visited.len() > best + PATIENCE {
                break if is_late { Stop::OutOfTime } else { Stop::Stalled };
            }
        };
        Outcome { best: visited.swap_remove(best).form, forms: seen.len(), stop }
    }

    /// Among the matches of the latest form. After a detour they are those that are new, or share a part with it.
    fn worth_trying(&self, visited: &mut [Visited]) -> Vec<Match> {
        let (latest, earlier) = visited.split_last_mut().expect("bug in spp: a search has no start");
        let mut matches = self.matches(&latest.form);
        let key = |found: &Match| (found.rule.clone(), found.edits[0].text.clone());
        latest.known = matches.iter().map(key).collect();
        if let Some((parent, parts)) = &latest.detour {
            let shares_part =
                |found: &Match| parts_of(&latest.form, found).iter().any(|part| parts.contains(part));
            matches.retain(|found| !earlier[*parent].known.contains(&key(found)) || shares_part(found));
        }
        matches
    }

    /// Of equal leads it takes the earliest.
    fn follow_best(&self, leads: &mut Vec<Lead>, visited: &[Visited]) -> Option<Visited> {
        loop {
            let best = (0..leads.len()).min_by(|&a, &b| leads[a].score.total_cmp(&leads[b].score))?;
            let Lead { parent, offer, toll, .. } = leads.remove(best);
            if let Some(form) = self.apply(&visited[parent].form, &offer) {
                let next = Visited::new(form, toll);
                let gains = next.score() < visited[parent].score();
                let detour = (!gains).then(|| (parent, parts_of(&visited[parent].form, &offer.found)));
                return Some(Visited { detour, ..next });
            }
        }
    }
}

fn parts_of(form: &Form, found: &Match) -> Vec<String> {
    found.spans.iter().map(|&span| form.program.sources().text(span).to_owned()).collect()
}

impl Visited {
    fn new(form: Form, toll: f64) -> Visited {
        Visited { form, toll, known: FxHashSet::default(), detour: None }
    }

    fn score(&self) -> f64 {
        self.form.price.cost + self.toll
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stop::Exhausted => f.write_str("no rewrite was left to try"),
            Stop::Stalled => {
                write!(f, "the {PATIENCE} most promising forms after the best led to no better one")
            }
            Stop::OutOfTime => f.write_str("its budget was spent"),
        }
    }
}
