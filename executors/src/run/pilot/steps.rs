//! The share that a pilot runs of each kind of step.

use std::rc::Rc;

use scl_lang::ir::{Loop, Op};
use scl_lang::scalar::Scalar;
use spp_placement::access::Pattern;
use spp_placement::ledger::Activity;
use spp_placement::plan::{StepId, StepKind};
use spp_placement::ranges::Ranges;
use spp_placement::residency::Writes;
use spp_placement::walk::{Args, Driver, Launch, Order, SharedLoop, Value};

use super::{OVERDRAFT, Pilot, WHOLE};
use crate::native::Pace;
use crate::run::error::Stop;
use crate::run::executor::Values;
use crate::run::memories::Column;

/// No step is thinned to less than this fraction of the budget, nor to fewer seconds than these.
const LEAST_OF_BUDGET: f64 = 0.1;
const LEAST_SECONDS: f64 = 0.002;

impl Pilot<'_, '_> {
    pub(super) fn thinned_pass(&mut self, mut launch: Launch<Column>) -> Values {
        // Later steps need the real offsets and counts, so the pilot can only time such a pass and then end.
        let is_last = launch.pass.needs_carry();
        let id = launch.args.step.id;
        let fits =
            self.sampling.calls.get(&id).is_none_or(|&seconds| seconds <= OVERDRAFT * self.sampling.budget);
        launch.chained.inspect(|chained| self.run_whole(chained.depth.trips));
        let can_thin = launch.spread.is_none()
            && launch.chained.is_none()
            && launch.args.step.sell_rows().is_none()
            && (!is_last || !fits && self.laps.is_empty() && self.executor.team.is_one_memory());
        let share = if can_thin { self.share_of(id) } else { 1.0 };
        self.afford(id, share)?;
        self.executor.balance(&launch)?;
        let factor = (share < 1.0).then(|| self.thin(&mut launch, share));
        let stretches = self.stretches(&launch);
        self.fill_reads(&launch, &stretches)?;
        let Some(factor) = factor else {
            let results = self.executor.pass(launch)?;
            self.gaps.forget(&results);
            return Ok(results);
        };
        launch.batches = None;
        let results = self.scaled(factor, |this| this.executor.run_launch(&mut launch))?;
        self.fresh.remove(&id).inspect(|&seconds| self.clock.add_once(id, seconds));
        if is_last {
            return self.end();
        }
        let (args, step) = (&launch.args, launch.args.step);
        for (var, column) in
            step.stmt.results.iter().zip(&results).filter_map(|(var, value)| Some((var, value.column()?)))
        {
            let in_place = args.values.iter().filter_map(Value::column).find(|own| Rc::ptr_eq(own, column));
            let carried = self
                .carried_as(*var)
                .filter(|param| step.captures.contains(param))
                .map(|param| args.column(param));
            let old = in_place.or(carried.filter(|old| old.borrow().len == column.borrow().len));
            self.note_gaps(column, &stretches, old)?;
        }
        Ok(results)
    }

    /// The trips change their columns in place, so they leave no gaps.
    pub(super) fn thinned_loop(&mut self, mut shared: SharedLoop<Column>) -> Values {
        if let Some(chained) = shared.launch.chained {
            self.fill_all(&shared.launch.args.values)?;
            self.run_whole(chained.depth.trips);
            return self.executor.shared_loop(shared);
        }
        let (launch, team) = (&mut shared.launch, &self.executor.team);
        let (id, share) = (launch.args.step.id, self.share_of(launch.args.step.id));
        let changed = shared.hybrid.columns.iter();
        let lengths = changed.clone().map(|own| launch.args.column(own.var).borrow().len);
        let is_pass = matches!(&shared.order, Order::Any(findings, _) | Order::Copies(findings)
            if Writes::of(findings, (&launch.cut, team, 0..team.ranks), lengths.clone()).is_some());
        let factor = match &shared.order {
            _ if share >= 1.0 => 1.0,
            _ if is_pass => self.thin(launch, share),
            Order::Inspected { reused: true, .. } => 1.0,
            // Ranks would take other rows than those that they hold.
            _ if team.ranks == 1 => {
                let rows = launch.cut.rows;
                launch.cut.rows = self.least_rows(launch).max((share * rows as f64) as usize).min(rows);
                rows as f64 / launch.cut.rows.max(1) as f64
            }
            _ => 1.0,
        };
        self.afford(id, 1.0 / factor)?;
        if is_pass {
            self.fill_reads(launch, &self.stretches(launch))?;
            self.fill(changed.map(|own| (launch.args.column(own.var), Ranges::anything())).collect())?;
        } else {
            self.fill_all(&launch.args.values)?;
        }
        self.scaled(factor, |this| this.executor.shared_loop(shared))
    }

    pub(super) fn thinned_step(&mut self, args: Args<Column>) -> Values {
        let (step, rest) = (args.step, self.take_rest(args.step.id));
        match step.stmt.op {
            Op::Load { column, index } => {
                let index = args.scalar(index).map_or(0, Scalar::to_int);
                self.fill(vec![(args.column(column), Ranges::run(index..index.saturating_add(1)))])?;
            }
            Op::Print { .. } => return Ok(Vec::new()),
            _ => self.fill_all(&args.values)?,
        }
        let is_counted = |repeat: &Loop| repeat.trips().is_some();
        let can_thin = !matches!(step.kind, StepKind::Builtin)
            && step.stmt.any(&mut |stmt| stmt.op.as_loop().is_some_and(is_counted));
        let share = match rest {
            _ if !can_thin || self.sampling.is_exact => 1.0,
            rest => rest.unwrap_or_else(|| self.share_of(step.id)),
        };
        self.afford(step.id, share)?;
        if share >= 1.0 {
            return self.executor.step(args);
        }
        self.collect()?;
        let pace = Pace::new(share, self.offset());
        self.executor.begin(&args)?;
        let results = self.executor.sequential(args, Some(&pace))?;
        let spent = self.clock.read(self.executor)?;
        let kernels = spent.ledger.entries.iter().filter(|(entry, _)| entry.activity == Activity::Kernel);
        let ran: f64 = kernels.map(|(_, tally)| tally.seconds).sum();
        self.clock.add(&spent.with_kernels(1.0 + pace.left_out() / ran.max(f64::MIN_POSITIVE), None), 1.0);
        Ok(results)
    }

    fn share_of(&self, step: StepId) -> f64 {
        let least = (LEAST_OF_BUDGET * self.sampling.budget / self.repeats()).max(LEAST_SECONDS);
        let share = self.sampling.calls.get(&step).map_or(0.0, |seconds| least / seconds).max(self.share);
        if self.sampling.is_exact || share > WHOLE { 1.0 } else { share }
    }

    /// By unit, this rank's part of a pass, and the points of it that run.
    fn stretches(&self, launch: &Launch<Column>) -> Vec<[Ranges; 2]> {
        let parts = self.parts(launch).into_iter().map(Ranges::from).enumerate();
        parts.map(|(unit, part)| [part.clone(), launch.stretches(unit).unwrap_or(part)]).collect()
    }

    fn fill_reads(&mut self, launch: &Launch<Column>, stretches: &[[Ranges; 2]]) -> Result<(), Stop> {
        let runs: Vec<_> = stretches.iter().flat_map(|[_, runs]| runs.indices()).collect();
        let mut wanted = Vec::new();
        for read in &launch.plan.accesses.reads {
            let column = launch.args.column(read.column);
            let is_formula = read.pattern <= Pattern::Computed && launch.spread.is_none();
            let needed = match is_formula && self.gaps.has(column) {
                true => Ranges::union_of(self.executor.inspect(launch, read, &runs)?),
                false => Ranges::anything(),
            };
            wanted.push((column, needed));
        }
        self.fill(wanted)
    }

    /// The kernels of `work` stand for `factor` times as much.
    fn scaled(&mut self, factor: f64, work: impl FnOnce(&mut Self) -> Values) -> Values {
        self.collect()?;
        let results = work(self)?;
        let spent = self.clock.read(self.executor)?;
        let steadily = self.executor.cpu.stopwatch.read(self.executor.team.threads());
        self.clock.add(&spent.with_kernels(factor, steadily), 1.0);
        Ok(results)
    }
}
