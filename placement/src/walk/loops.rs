//! Decides how a loop that assigns elements runs: by the cheapest test that settles it, if that can pay.

use scl_lang::ir::{Block, Op, Pass, Var};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;

use super::compiling::FINE_TRIAL;
use super::requests::{Order, SharedLoop};
use super::{Driver, Value, Values, Walker};
use crate::loops::{Branch, Findings, Hybrid, Inspector, Proof, Tiling, Wave};
use crate::plan::{self, Repeat, Step, StepId};
use crate::team::{Eligible, GRAIN};

/// A trip with this many grains of work has inner steps that are worth a team by themselves.
const COARSE_TRIP: u64 = 4;
/// But CPUs do better to share independent trips of fewer grains than this, if there are so many for each. A nest with longer
/// ones is not inspected as a whole, since a test of scalars may settle the loops inside it.
const SHORT_TRIP: u64 = 512;
const TRIPS_PER_WORKER: u64 = 8;
/// The work assumed of a trip that holds a `while` or a call.
const UNEVEN_TRIP: u64 = GRAIN / 16;
/// What an inspection costs, in multiples of its pass: to find the loop independent, and to find its levels.
const INSPECTING: u64 = 3;
const SCHEDULING: u64 = 8;
/// An inspection may cost one part in this many of the work that it serves, which is all that a dependent loop loses.
const WORK_PER_TEST: u64 = 6;
/// The most runs of a loop over which an inspection is taken to be spread.
const MOST_REUSES: u64 = 64;
/// The simple operations that each element of a worker's own copy takes, to make and to merge.
pub const COPYING: u64 = 4;
/// The fewest work-items that have a copy each.
const LEAST_ITEMS: usize = 64;
/// What a wavefront loses by waiting and by passing rows between caches, as a fraction of its trips.
const WAVE_FILLING: f64 = 0.2;
/// The steepest wavefront that is tried.
const MOST_SKEW: usize = 8;

/// What is known of a loop on entry.
struct Extent {
    trips: [usize; 2],
    /// Of one point.
    work: u64,
    /// Of the longest column that it touches.
    elements: u64,
}

impl Extent {
    fn points(&self) -> u64 {
        (self.trips[0] as u64).saturating_mul(self.trips[1] as u64)
    }

    fn total(&self) -> u64 {
        self.work.saturating_mul(self.points())
    }
}

impl<D: Driver> Walker<'_, D> {
    /// The step that runs all of a loop, if that is better than walking its trips.
    pub(super) fn as_one_step(&self, repeat: &Repeat) -> Option<StepId> {
        let whole = repeat.whole.as_ref()?;
        let step = &self.plan.steps[whole.step.0];
        let Op::Loop(looping) = &step.stmt.op else { return None };
        let trips = repeat.limit.and_then(|limit| self.frame.scalar(limit)).map(Scalar::to_int);
        let rows = trips.map_or(1, |trips| trips.max(1) as u64);
        let work = self.estimate(&looping.body, self.longest(step) / rows);
        let is_fine = work < COARSE_TRIP * if whole.holds_passes { GRAIN } else { self.team.grain };
        let is_better = match &step.hybrid {
            _ if whole.holds_passes => {
                let in_all = |trips: i64| self.repeats.saturating_mul(trips.max(1) as u64);
                // Passes that only set up arrays for loops are no reason to walk them.
                let is_mostly_loops = || {
                    let mut loops = looping.body.clone();
                    loops.retain(&mut |stmt| !matches!(stmt.op, Op::Pass(_)));
                    self.estimate(&loops, self.longest(step) / rows) >= work - work / 8
                };
                let is_plenty = (self.team.is_one_memory() || !self.team.has_device())
                    && rows >= TRIPS_PER_WORKER * self.team.workers() as u64
                    && (work < SHORT_TRIP * GRAIN || is_mostly_loops());
                is_fine && trips.is_none_or(|trips| in_all(trips) >= FINE_TRIAL as u64)
                    || is_plenty && self.is_parallel(whole.step)
            }
            Some(hybrid) => {
                let has_order = || match self.order(hybrid, &self.extent(step, hybrid)) {
                    Ok(Order::Inspected { .. } | Order::Speculative) => {
                        hybrid.limits.len() == 1 || work < SHORT_TRIP * GRAIN
                    }
                    order => order.is_ok(),
                };
                is_fine || rows >= self.team.workers() as u64 && has_order()
            }
            None => is_fine,
        };
        is_better.then_some(whole.step)
    }

    /// Whether that step would run the trips of a loop side by side, in any order.
    pub(super) fn is_parallel(&self, whole: StepId) -> bool {
        let step = &self.plan.steps[whole.0];
        step.hybrid.as_ref().is_some_and(|hybrid| {
            matches!(
                self.order(hybrid, &self.extent(step, hybrid)),
                Ok(Order::Any(..) | Order::Copies(_) | Order::Pivot(_))
            )
        })
    }

    pub(super) fn hybrid_loop(&mut self, step: &Step, hybrid: &Hybrid) -> Values<D> {
        // Run as a step, a loop without trips would still gather its columns.
        let is_empty = self.frame.scalar(hybrid.limits[0]).is_some_and(|trips| trips.to_int() <= 0);
        if let Some(repeat) = step.stmt.op.as_loop().filter(|_| is_empty) {
            let args = self.args(step.id);
            return Ok(repeat.inits.iter().map(|&init| args.value(init)).collect());
        }
        let extent = self.extent(step, hybrid);
        let order = match self.order(hybrid, &extent) {
            Ok(order) => order,
            Err(branch) => {
                self.driver.took(step.id, branch);
                return self.plain_step(step.id);
            }
        };
        let (trips, overhead) = (&self.plan.steps[hybrid.trips.0], self.overhead(hybrid, &order, &extent));
        self.frame.0.insert(hybrid.size, Value::Scalar(Scalar::Int(extent.points() as i64)));
        for column in &hybrid.columns {
            self.frame.0.insert(column.var, self.frame.value(column.init).clone());
        }
        let dying = step.captures.iter().zip(&step.dying).filter(|(_, dying)| **dying).map(|(&var, _)| var);
        self.frame.drop_all(&dying.filter(|var| !trips.captures.contains(var)).collect::<Vec<_>>());
        let mut launch = self.launch(hybrid.trips);
        self.add_work(extent.work.saturating_sub(launch.work), extent.points());
        (launch.spread, launch.work) = (None, extent.work);
        launch.are_apart = matches!(&order, Order::Any(findings, _) if findings.points_apart);
        if matches!(order, Order::Copies(_))
            && self.team.combines_on_device()
            && launch.cut.eligible != Eligible::Only(UnitKind::Cpu)
        {
            launch.cut.eligible = Eligible::Only(UnitKind::OpenCl);
        } else if !launch.are_apart {
            launch.cut.eligible = Eligible::Only(UnitKind::Cpu);
        }
        if let Order::Any(findings, _) = &order {
            self.join_chain(&mut launch, Some((&hybrid.columns, findings)));
        }
        let given = self.driver.shared_loop(SharedLoop { hybrid, launch, order, overhead })?;
        Ok(hybrid.results.iter().map(|&position| given[position].clone()).collect())
    }

    fn extent(&self, step: &Step, hybrid: &Hybrid) -> Extent {
        let elements = self.longest(step);
        let count = |axis: usize| {
            let limit = hybrid.limits.get(axis).map(|&limit| self.frame.scalar(limit));
            limit.map_or(1, |limit| limit.map_or(0, |limit| limit.to_int().max(0) as usize))
        };
        let mut extent = Extent { trips: [count(0), count(1)], work: 0, elements };
        extent.work = self.point_work(hybrid.trips, &extent);
        let uneven = self.plan.steps[hybrid.trips.0].pass().is_some_and(|(_, plan)| plan.uneven);
        Extent { work: extent.work.max(if uneven { UNEVEN_TRIP } else { 1 }), ..extent }
    }

    /// One worker gains from independent trips too, since their kernel may run them in tiles or in lanes.
    fn order(&self, hybrid: &Hybrid, extent: &Extent) -> Result<Order, Branch> {
        match self.shared_order(hybrid, extent) {
            order if !self.team.is_one_worker() => order,
            Ok(Order::Any(findings, _)) => Ok(Order::Any(findings, Branch::OneWorker)),
            _ => Err(Branch::OneWorker),
        }
    }

    fn shared_order(&self, hybrid: &Hybrid, extent: &Extent) -> Result<Order, Branch> {
        let team = self.team;
        let value = |var: Var| self.frame.scalar(var.into()).map(Scalar::to_int);
        let is_small = extent.total() < 2 * team.grain;
        // Running in order would first gather large columns that lie apart, or break a chain.
        let stays_apart = (!team.is_one_memory() || self.chaining.is_some()) && extent.elements >= team.grain;
        if !(1..Pass::MOST_POINTS as u64).contains(&extent.points()) || is_small && !stays_apart {
            return Err(Branch::Small);
        }
        let findings = self.tests.findings(hybrid, extent.trips, value);
        let tested = findings.is_some();
        let proven = hybrid.proof == Proof::Independent;
        let combined = hybrid.columns.iter().filter(|column| column.combined.is_some());
        let copied = self.elements_of(combined.clone().map(|column| column.init));
        match findings {
            Some(findings) if findings.rows_apart && combined.count() == 0 => {
                return Ok(Order::Any(findings, if proven { Branch::Proven } else { Branch::Tested }));
            }
            _ if is_small => return Err(Branch::Small),
            Some(findings)
                if findings.points_apart
                    && team.combines_on_device()
                    && self.copies_pay(copied, LEAST_ITEMS, extent) =>
            {
                return Ok(Order::Copies(findings));
            }
            _ if team.workers() == 1 => return Err(Branch::OneThread),
            Some(findings) if findings.rows_apart && self.copies_pay(copied, team.workers(), extent) => {
                return Ok(Order::Copies(findings));
            }
            Some(Findings { pivot: Some(row), .. }) if copied == 0 && team.threads() > 1 => {
                return Ok(Order::Pivot(row));
            }
            Some(findings) if copied == 0 && extent.trips[1] > 1 => {
                if let Some(wave) = findings.wave.filter(|wave| wave.skew <= MOST_SKEW) {
                    return self.wavefront(findings, wave, extent);
                }
            }
            _ => {}
        }
        self.dynamic_order(hybrid, extent).map_err(|branch| match branch {
            Branch::Untested if tested && copied == 0 => Branch::TestFailed,
            branch => branch,
        })
    }

    fn wavefront(&self, findings: Findings, wave: Wave, extent: &Extent) -> Result<Order, Branch> {
        let ([rows, width], team) = (extent.trips, self.team);
        let least_width = (team.grain / 4 / extent.work).max(1) as usize;
        let across_ranks = team.ranks > 1 && wave.depth <= rows / team.ranks && findings.writes_rows(width);
        match () {
            () if width < 4 * least_width || rows == 1 => Err(Branch::Small),
            () if !across_ranks && team.threads() == 1 => Err(Branch::OneThread),
            () => {
                Ok(Order::Wavefront { findings, tiling: Tiling { wave, width, least_width }, across_ranks })
            }
        }
    }

    fn dynamic_order(&self, hybrid: &Hybrid, extent: &Extent) -> Result<Order, Branch> {
        if let Some(inspector) = &hybrid.inspector {
            let listing = self.scaled(self.point_work(inspector.step, extent)).saturating_mul(WORK_PER_TEST);
            let reuses = self.reuses(inspector);
            let pays =
                |cost: u64, reuses: u64| listing.saturating_mul(cost) <= extent.work.saturating_mul(reuses);
            let levels = pays(INSPECTING + SCHEDULING, reuses) && self.team.threads() > 1;
            let reused = !pays(INSPECTING + if levels { SCHEDULING } else { 0 }, 1);
            return pays(INSPECTING, reuses)
                .then_some(Order::Inspected { levels, reused })
                .ok_or(Branch::Untested);
        }
        let marking = self.marking(hybrid, extent).ok_or(Branch::Untested)?;
        let copied = self.elements_of(hybrid.columns.iter().map(|column| column.init));
        match self.team.threads() {
            1 => Err(Branch::OneThread),
            _ if self.scaled(marking) <= extent.work / 2
                && self.copies_pay(copied, self.team.workers(), extent) =>
            {
                Ok(Order::Speculative)
            }
            _ => Err(Branch::Untested),
        }
    }

    /// The runs of a loop that one inspection serves.
    fn reuses(&self, inspector: &Inspector) -> u64 {
        if inspector.recurs { self.repeats.clamp(1, MOST_REUSES) } else { 1 }
    }

    /// What speculation adds to a trip.
    fn marking(&self, hybrid: &Hybrid, extent: &Extent) -> Option<u64> {
        let marked = self.point_work(hybrid.speculator.as_ref()?.step, extent);
        Some(marked.saturating_sub(self.point_work(hybrid.trips, extent)))
    }

    fn overhead(&self, hybrid: &Hybrid, order: &Order, extent: &Extent) -> f64 {
        let (workers, work) = (self.team.workers() as f64, extent.work as f64);
        // One worker merges while the others wait, and every rank inspects all trips.
        let merging = |combined_only: bool| {
            let copied = hybrid.columns.iter().filter(|column| !combined_only || column.combined.is_some());
            let elements = self.elements_of(copied.map(|column| column.init)) as f64;
            COPYING as f64 * elements * (workers - 1.0) * workers / extent.total() as f64
        };
        match (order, &hybrid.inspector) {
            (Order::Copies(_), _) => merging(true),
            (Order::Inspected { .. }, Some(inspector)) => {
                let listing = (INSPECTING * self.point_work(inspector.step, extent)) as f64;
                listing * self.team.ranks as f64 / self.reuses(inspector) as f64 / work
            }
            (Order::Speculative, _) => {
                self.marking(hybrid, extent).unwrap_or(0) as f64 / work + merging(false)
            }
            (Order::Wavefront { .. }, _) => WAVE_FILLING,
            _ => 0.0,
        }
    }

    /// Whether merging a copy from every worker takes well under one worker's share of the trips.
    fn copies_pay(&self, elements: u64, workers: usize, extent: &Extent) -> bool {
        self.scaled(COPYING.saturating_mul(elements)).saturating_mul(workers as u64) <= extent.total() / 2
    }

    /// An overhead, which shrinks with the grain, so that tests reach every way with small loops.
    fn scaled(&self, work: u64) -> u64 {
        work.saturating_mul(self.team.grain) / GRAIN
    }

    fn point_work(&self, id: StepId, extent: &Extent) -> u64 {
        let pass = self.plan.steps[id.0].pass();
        let row_length = (extent.elements / extent.points().max(1)).max(2);
        let value = |atom| self.frame.scalar(atom).map(Scalar::to_int);
        pass.map_or(1, |(pass, _)| plan::point_work(pass, &value, Some(row_length)))
    }

    /// Inner counts that differ from trip to trip are taken to be `row_length`.
    fn estimate(&self, body: &Block, row_length: u64) -> u64 {
        plan::work(body, &|atom| self.frame.scalar(atom).map(Scalar::to_int), Some(row_length.max(2)))
    }

    pub(super) fn longest(&self, step: &Step) -> u64 {
        step.captures.iter().map(|&var| self.elements_of([var].into_iter())).max().unwrap_or(0)
    }

    fn elements_of(&self, vars: impl Iterator<Item = Var>) -> u64 {
        let columns = vars.filter_map(|var| self.frame.value(var).column());
        columns.map(|column| self.driver.length(column) as u64).fold(0, u64::saturating_add)
    }
}
