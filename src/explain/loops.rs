//! The verdict on each loop that assigns elements, and how a `propagate` runs.

use scl_lang::ir::{Propagate, Var};
use scl_lang::source::Site;
use spp_placement::loops::{Hybrid, Proof};
use spp_placement::plan::{Frontier, Repeat, Step};

use super::Writer;

impl Writer<'_> {
    /// A loop that may run as one step, or trip by trip.
    pub(super) fn loop_or_trips(&mut self, site: Site, repeat: &Repeat) {
        let whole = repeat
            .whole
            .iter()
            .map(|whole| &self.plan.steps[whole.step.0])
            .find(|step| step.hybrid.is_some());
        match whole {
            Some(step) => {
                self.hybrid_loop(step);
                self.heading(
                    site,
                    "the same loop, one trip after another, if those are few or each has much work",
                );
            }
            None => {
                self.heading(
                    site,
                    "a loop, one trip after another; as one piece of compiled code if those are small",
                );
                repeat.obstacle.into_iter().for_each(|why| self.in_order(why));
            }
        }
        self.nested(&repeat.body);
    }

    pub(super) fn in_order(&mut self, why: &str) {
        self.detail(format!("verdict: in order, since {why}"));
    }

    pub(super) fn hybrid_loop(&mut self, step: &Step) {
        let Some(hybrid) = &step.hybrid else { return };
        let Some((pass, plan)) = self.plan.steps[hybrid.trips.0].pass() else { return };
        let what = if hybrid.limits.len() > 1 { "two nested loops" } else { "a loop" };
        let units = self.units(pass, plan).0;
        self.heading(step.site(), &format!("{what} whose trips may run in parallel on {units}"));
        for (position, test) in self.tests(hybrid).into_iter().enumerate() {
            self.detail(format!("{}: {test}", if position == 0 { "verdict" } else { "otherwise" }));
        }
        let combined = hybrid.columns.iter().filter(|column| column.combined.is_some());
        let combined: Vec<Var> = combined.map(|column| column.var).collect();
        if !combined.is_empty() {
            self.detail(format!("reduces into {}, of which each worker has a copy", self.names(&combined)));
        }
        if !hybrid.reductions.is_empty() {
            self.detail(format!(
                "reduces {}, so no trip waits for the one before",
                self.names(&hybrid.reductions)
            ));
        }
        if let Some(why) = plan.cpu_only {
            self.detail(format!("a device cannot run it: {why}"));
        }
        self.rewrites(&self.plan.steps[hybrid.trips.0]);
    }

    /// From the cheapest to the dearest.
    fn tests(&self, hybrid: &Hybrid) -> Vec<String> {
        let mut tests = match (hybrid.proof, &hybrid.summary) {
            (Proof::Independent, _) if hybrid.limits.len() > 1 => {
                return vec!["the trips of the outer loop are independent, by proof".into()];
            }
            (Proof::Independent, _) => return vec!["independent, by proof".into()],
            (Proof::UpTo(trips), _) => {
                vec![format!("independent if its trip count is at most {trips}, by a scalar test")]
            }
            (Proof::Lacking, Some(_)) => {
                vec![
                    "independent if no trip reaches what another writes, by a scalar test of its sizes"
                        .into(),
                ]
            }
            (Proof::Lacking, None) => Vec::new(),
        };
        if hybrid.summary.is_some() && hybrid.proof == Proof::Lacking {
            tests.push("around a pivot, if that test finds all its dependences on one trip".into());
        }
        if hybrid.summary.is_some() && hybrid.limits.len() > 1 {
            tests.push(
                "a wavefront of tiles, if that test finds its dependences at constant distances".into(),
            );
        }
        if let Some(inspector) = &hybrid.inspector {
            let mut read = self.plan.steps[inspector.step.0].captures.clone();
            read.retain(|&var| self.plan.program.vars.ty(var).is_column());
            let what = if read.is_empty() { "its indices".into() } else { self.names(&read) };
            let kept = if inspector.recurs { ", which serves every trip of the loop around it" } else { "" };
            tests
                .push(format!("independent or in levels, by an inspection of {what}{kept}, if that can pay"));
        }
        if hybrid.speculator.is_some() {
            tests.push(
                "speculation with roll-back, if that can pay, since its indices depend on its own data"
                    .into(),
            );
        }
        tests.push("in order".into());
        tests
    }

    pub(super) fn propagation(&mut self, step: &Step, propagate: &Propagate, frontier: &Frontier) {
        let Some((pass, plan)) = self.plan.steps[frontier.offer.0].pass() else { return };
        self.heading(step.site(), "a propagation, level by level from its frontier");
        self.detail(format!(
            "a wide level is shared out on {}, and a narrow one runs on one thread",
            self.units(pass, plan).0
        ));
        if let Some(why) = plan.cpu_only {
            self.detail(format!("a device cannot run it: {why}"));
        }
        if self.placement.ranks > 1 {
            self.detail(match propagate.levels.map(|levels| levels.as_int()) {
                Some(Some(levels)) => {
                    format!("the ranks meet after every {} of their own levels", levels.max(1))
                }
                Some(None) => "the ranks meet after as many of their own levels as `@async` says".into(),
                None => {
                    "the ranks meet after k of their own levels, and adapt k to the work that they repeat"
                        .into()
                }
            });
        }
    }
}
