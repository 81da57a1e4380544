//! The pricer's state, and its walk through the phases.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::Var;
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use scl_lang::tree::UnitKind;
use spp_placement::Plan;
use spp_placement::course::Course;
use spp_placement::kernel::Rewrite;
use spp_placement::ledger::{Activity, Entry};
use spp_placement::plan::{Contents, LoopId, Repeat, Routine, Step, StepId};
use spp_placement::residency::Planner;
use spp_placement::walk::{
    Args, Dispatch, Driver, Frame, Launch, Mesh, Propagation, SharedLoop, Trip, Uncertainty, Value, Walker,
};

use super::account::Account;
use super::flow::{Call, OpenLoop};
use super::residency::{Column, Memories};
use super::tasks::{DEEPEST_CALL, ELEMENT_FUEL};
use super::units::{Demand, Units};
use crate::profile::{GIGA, Origin};
use crate::sample::{Guess, OpCounts, Sampled, Sampler};
use crate::teamwork::Teamwork;
use crate::{Bound, Footprint, Leg, Prediction, Shortfall, StepPrice, TripBasis};

/// A working set this many times the largest that was measured is beyond what the profile shows.
const EXTRAPOLATION: f64 = 64.0;

pub type Values<'p> = Vec<Value<Column<'p>>>;

pub struct Pricer<'a, 'p> {
    pub plan: &'p Plan,
    pub units: Units<'p>,
    pub sampler: &'a mut Sampler<'p>,
    /// What is known of it from a run or a pilot.
    pub course: &'a Course,
    pub memories: Memories<'p>,
    pub account: Account,
    /// How many real steps the one in hand stands for.
    pub weight: f64,
    pub loops: Vec<OpenLoop<'p>>,
    /// The accounts of the callers.
    pub callers: Vec<Account>,
    /// The latest call of each function at each depth.
    pub calls: FxHashMap<(usize, usize), Call<'p>>,
    /// The latest sample of each pass.
    pub counted: FxHashMap<StepId, Rc<OpCounts<'p>>>,
    sections: BTreeSet<spp_placement::plan::Section>,
    pub steps_walked: usize,
    pub largest_pass: usize,
    pub teamwork: Teamwork,
    /// The step to which costs are charged.
    pub current: Option<StepId>,
    /// What each kernel of the `run` phase last demanded, and of how many threads.
    pub demands: BTreeMap<StepId, (Demand, usize)>,
    pub trips: BTreeMap<LoopId, (i64, TripBasis)>,
    /// `None` inside a leg.
    legs: Option<Vec<Leg>>,
    pub preparing: bool,
    /// How many ranks each do all that the team in hand does.
    pub replicas: usize,
    assumptions: BTreeSet<(Site, String, Option<StepId>)>,
}

impl<'a, 'p> Pricer<'a, 'p> {
    pub fn new(plan: &'p Plan, units: Units<'p>, sampler: &'a mut Sampler<'p>, course: &'a Course) -> Self {
        Pricer {
            plan,
            memories: Memories::new(Planner::default(), units.team.units.len()),
            units,
            sampler,
            course,
            account: Account::default(),
            weight: 1.0,
            loops: Vec::new(),
            callers: Vec::new(),
            calls: FxHashMap::default(),
            counted: FxHashMap::default(),
            sections: BTreeSet::new(),
            steps_walked: 0,
            largest_pass: 1,
            teamwork: Teamwork::default(),
            current: None,
            demands: BTreeMap::new(),
            trips: BTreeMap::new(),
            legs: Some(Vec::new()),
            preparing: true,
            replicas: 1,
            assumptions: BTreeSet::new(),
        }
    }

    pub fn walk(&mut self, loaded: &[Sampled<'p>], uncompiled: &super::Uncompiled) {
        self.start(Bound::Startup, self.units.startup());
        let walked = self.phases(loaded);
        self.start(Bound::Compiling, uncompiled.seconds(self.plan, &self.units, &self.sections));
        if let Err(fault) = walked {
            self.assume(
                fault.site,
                "an array here is too large to exist, so the prediction stops at it".into(),
            );
            self.memories.peaks[0].0 = i64::MAX as f64;
        }
    }

    fn start(&mut self, cause: Bound, seconds: f64) {
        self.account.phases.startup += seconds;
        self.account.causes.insert(cause, seconds);
    }

    /// It has no intervals yet.
    pub fn prediction(self) -> Prediction {
        let footprint = self.footprint();
        let (shortfall, ledger, sources) = (self.shortfall(), self.account.ledger(), &self.plan.sources);
        let sentence = |(site, text, step): (Site, _, _)| {
            (step, format!("{}: {text}", sources.position(site.user_span())))
        };
        Prediction {
            phases: self.account.phases,
            interval: Range::default(),
            run_interval: Range::default(),
            causes: self.account.causes,
            steps: self.account.steps,
            legs: self.legs.unwrap_or_default(),
            kinds: BTreeMap::new(),
            loops: self.trips,
            shortfall,
            footprint,
            ledger,
            assumptions: self.assumptions.into_iter().map(sentence).collect(),
        }
    }

    pub fn assume(&mut self, site: Site, text: String) {
        self.assumptions.insert((site, text, None));
    }

    /// The same for the work of the step in hand, which it could not count.
    pub fn admit(&mut self, site: Site, text: &str) {
        self.assumptions.insert((site, text.into(), self.current));
        self.step_price().into_iter().for_each(|step| step.is_uncounted = true);
    }

    fn step_price(&mut self) -> Option<&mut StepPrice> {
        Some(self.account.steps.entry(self.current.filter(|_| !self.preparing)?).or_default())
    }

    /// Notes what `price` adds to the run as one leg, unless it is part of another.
    fn leg<T>(&mut self, step: StepId, price: impl FnOnce(&mut Self) -> T) -> T {
        let (mut legs, before, calls) = (self.legs.take(), self.account.phases.run, self.weight);
        let result = price(self);
        let seconds = self.account.phases.run - before;
        legs.iter_mut().filter(|_| !self.preparing).for_each(|legs| legs.push(Leg { step, calls, seconds }));
        self.legs = legs;
        result
    }

    /// The rank that is followed.
    pub fn rank(&self) -> usize {
        self.units.team.ranks / 2
    }

    pub fn watched(&self) -> Range<usize> {
        self.memories.distributions.watched(&self.units.team)
    }

    /// That of the followed rank among those.
    pub fn position(&self) -> usize {
        self.rank() - self.watched().start
    }

    pub fn spend(&mut self, cause: Bound, seconds: f64) {
        let phases = &mut self.account.phases;
        *(if self.preparing { &mut phases.prepare } else { &mut phases.run }) += self.weight * seconds;
        *self.account.causes.entry(cause).or_default() += self.weight * seconds;
        let (of_moves, seconds) =
            (matches!(cause, Bound::Transfers | Bound::Messages), self.weight * seconds);
        self.step_price().into_iter().for_each(|step| step.seconds[usize::from(of_moves)] += seconds);
    }

    /// Keeps what a kernel demanded, and says so if that is far beyond what was measured.
    pub fn record(&mut self, step: StepId, demand: Demand, threads: usize) {
        let profile = self.units.profile;
        let measured = profile.cpu.rates.stream_gb_per_s.reach();
        if profile.origin == Origin::Measured && demand.working_set > EXTRAPOLATION * measured {
            let text = "the arrays of this program are far larger than any that were measured, and are taken to be as fast";
            self.assume(self.plan.program.run.site, text.into());
        }
        if !self.preparing {
            self.demands.insert(step, (demand, threads));
        }
    }

    /// Enters one call in the ledger. `bytes` are those of this rank.
    pub fn note(&mut self, activity: Activity, unit: UnitKind, bytes: f64, seconds: f64) {
        self.note_calls(
            activity,
            unit,
            [1.0, bytes * (self.units.team.ranks * self.replicas) as f64, seconds],
        );
    }

    /// The same for any calls, with their bytes on all ranks and their seconds.
    pub fn note_calls(&mut self, activity: Activity, unit: UnitKind, figures: [f64; 3]) {
        if let Some(step) = self.current.filter(|_| !self.preparing) {
            self.account.note(Entry { step, activity, unit }, figures.map(|figure| figure * self.weight));
        }
    }

    pub fn note_variant(&mut self, unit: UnitKind, variant: Option<Rewrite>) {
        if let Some((step, variant)) = self.current.filter(|_| !self.preparing).zip(variant) {
            *self.account.variants.entry(Entry { step, activity: Activity::Kernel, unit }).or_default() |=
                variant.bit();
        }
    }

    /// Prices `work` as done once, however many trips the one in hand stands for; for an input, ahead of the run.
    pub fn once(&mut self, for_input: bool, work: impl FnOnce(&mut Self)) {
        let outer = (self.weight, self.preparing);
        (self.weight, self.preparing) = (1.0, self.preparing || for_input);
        work(self);
        (self.weight, self.preparing) = outer;
    }

    /// Samples the step in hand.
    pub fn sample(
        &mut self,
        args: &Args<Column<'p>>,
        shape: &[usize],
    ) -> (Rc<OpCounts<'p>>, Vec<Sampled<'p>>) {
        self.current = Some(args.step.id);
        self.steps_walked += 1;
        let values = args.values.iter().map(sampled).collect();
        self.sampler.step(&self.plan.steps[args.step.id.0], values, shape)
    }

    pub fn admit_guesses(&mut self, op_counts: &OpCounts) {
        for &(site, guess) in &op_counts.guesses {
            let text = match guess {
                Guess::Trips => "the trips of this inner loop depend on computed data, and are a guess",
                Guess::Recursion => "the work of this recursion is extrapolated from its first calls",
                Guess::Kernel => {
                    "the work of this interpreted or extern kernel cannot be counted, and is a guess"
                }
            };
            self.admit(site, text);
        }
    }

    /// The value of `var`; if it is a column, it is valid nowhere yet.
    pub fn hold(&mut self, var: Var, value: Sampled<'p>) -> Value<Column<'p>> {
        let width = self.plan.program.vars.ty(var).scalar().bytes();
        match value {
            Value::Column(summary) => Value::Column(self.memories.column(summary, width, self.current)),
            other => other.scalar().into(),
        }
    }

    /// Pays for the memory that a unit touches for the first time.
    pub fn grow(&mut self, unit: usize, threads: usize) -> f64 {
        let bytes = self.memories.growth(unit);
        let seconds = self.units.fresh(unit, bytes, threads);
        self.once(false, |this| this.spend(Bound::Memory, seconds));
        self.step_price().filter(|_| unit == 0).into_iter().for_each(|step| step.fresh += seconds);
        seconds / self.weight
    }

    fn phases(&mut self, loaded: &[Sampled<'p>]) -> Result<(), Fault> {
        let plan = self.plan;
        let leaves: Values =
            plan.prepare.params.iter().zip(loaded).map(|(&var, leaf)| self.hold(var, leaf.clone())).collect();
        leaves.iter().filter_map(Value::column).for_each(on_host);
        self.memories.growth(0);
        let inputs = self.routine(&plan.prepare, leaves)?;
        inputs.iter().filter_map(Value::column).for_each(|column| column.borrow_mut().is_input = true);
        self.preparing = false;
        let outputs = self.routine(&plan.run, inputs)?;
        for output in outputs.iter().filter_map(Value::column) {
            self.current = output.borrow().origin;
            let held = output.borrow().held.anywhere();
            self.bring(output, 0, &held, f64::INFINITY);
            self.grow(0, 1);
        }
        Ok(())
    }

    fn routine(&mut self, routine: &Routine, args: Values<'p>) -> Result<Values<'p>, Fault> {
        let team = self.units.team.clone();
        Walker::new(self.plan, &team, self).walk(routine, args)
    }

    fn footprint(&self) -> Footprint {
        let Units { ref team, ref devices, local_ranks, nodes, twins, .. } = self.units;
        let on_host = [true].into_iter().chain(devices.iter().map(|device| device.is_cpu));
        let held: f64 =
            on_host.zip(&self.memories.peaks).filter(|(is_host, _)| *is_host).map(|(_, peak)| peak.0).sum();
        let held = self.plan.tree.memory_limit.map_or(held, |limit| held.min(limit as f64));
        let gpus = devices.iter().filter(|device| !device.is_cpu).count() * twins.min(local_ranks);
        Footprint { nodes, local_ranks, threads: team.threads(), gpus, node_bytes: local_ranks as f64 * held }
    }

    fn shortfall(&self) -> Option<Shortfall> {
        let host = (UnitKind::Cpu, self.footprint().node_bytes, self.units.profile.cpu.memory_gb);
        let devices = self.units.devices.iter().zip(&self.memories.peaks[1..]);
        let devices = devices.flat_map(|(device, &(held, largest))| {
            [(self.units.device_ranks() as f64 * held, device.memory_gb), (largest, device.largest_buffer_gb)]
                .map(|(a, b)| (UnitKind::OpenCl, a, b))
        });
        let limits = [host].into_iter().chain(devices);
        limits
            .map(|(unit, needed, gb)| Shortfall { unit, needed, available: gb * GIGA })
            .find(|s| s.needed > s.available)
    }
}

pub fn sampled<'p>(value: &Value<Column<'p>>) -> Sampled<'p> {
    value.column().map_or(value.scalar().into(), |column| Value::Column(column.borrow().summary.clone()))
}

pub fn on_host(column: &Column) {
    let array = &mut *column.borrow_mut();
    array.held.on_host = array.all();
}

impl<'p> Driver for Pricer<'_, 'p> {
    type Column = Column<'p>;
    type Error = Fault;

    fn length(&self, column: &Column<'p>) -> usize {
        column.borrow().summary.length
    }

    fn devices_refuse(&self, step: &Step) -> bool {
        step.pass().is_some_and(|(_, pass)| pass.needs_doubles()) && !self.devices_queue()
    }

    fn reaches(&mut self, section: spp_placement::plan::Section) -> Result<(), Fault> {
        self.sections.insert(section);
        Ok(())
    }

    fn devices_queue(&self) -> bool {
        self.units.devices.iter().all(|device| device.doubles)
    }

    fn pass(&mut self, launch: Launch<Column<'p>>) -> Result<Values<'p>, Fault> {
        Ok(self.leg(launch.args.step.id, |this| match launch.batches {
            Some(batches) => this.price_farm(launch, batches),
            None => this.price_pass(launch),
        }))
    }

    fn tasks(&mut self, dispatch: Dispatch<Column<'p>>) -> Result<Values<'p>, Fault> {
        self.leg(dispatch.brief.step.id, |this| this.price_tasks(dispatch))
    }

    fn elements(&mut self, column: &Column<'p>, at: Range<usize>) -> Result<Vec<Option<Scalar>>, Fault> {
        let mut fuel = ELEMENT_FUEL;
        Ok(at.map(|index| column.borrow().summary.get(index, &mut fuel)).collect())
    }

    fn peek(&mut self, column: &Column<'p>, at: &[usize]) -> Option<Vec<i64>> {
        let (array, mut fuel) = (column.borrow(), 16 * ELEMENT_FUEL);
        at.iter().map(|&index| Some(array.summary.get(index, &mut fuel)?.to_int())).collect()
    }

    fn renumbered(
        &mut self,
        mesh: &Mesh<Column<'p>>,
        column: &Column<'p>,
        contents: Contents<&Column<'p>>,
    ) -> Result<Option<Column<'p>>, Fault> {
        Ok(Some(self.price_renumbering(mesh, column, contents)))
    }

    fn restored(&mut self, mesh: &Mesh<Column<'p>>, column: &Column<'p>) -> Result<Column<'p>, Fault> {
        Ok(self.price_renumbering(mesh, column, Contents::Values))
    }

    fn shared_loop(&mut self, shared: SharedLoop<Column<'p>>) -> Result<Values<'p>, Fault> {
        Ok(self.leg(shared.launch.args.step.id, |this| this.price_loop(shared)))
    }

    fn propagate(&mut self, propagation: Propagation<Column<'p>>) -> Result<Values<'p>, Fault> {
        Ok(self.leg(propagation.args.step.id, |this| this.price_propagation(propagation)))
    }

    fn deepest_call(&self) -> usize {
        DEEPEST_CALL
    }

    fn step(&mut self, args: Args<Column<'p>>) -> Result<Values<'p>, Fault> {
        Ok(self.leg(args.step.id, |this| this.price_step(args)))
    }

    /// Sizes may be estimates, so a failed check means little. But no walk can go on with a size beyond counting.
    fn fault(&mut self, fault: Fault) -> Result<(), Fault> {
        if fault.kind == FaultKind::OutOfMemory { Err(fault) } else { Ok(()) }
    }

    fn guess(&mut self, uncertainty: Uncertainty) -> Scalar {
        self.settle(uncertainty)
    }

    fn goes_on(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<Column<'p>>,
        frame: &Frame<Column<'p>>,
    ) -> Result<bool, Fault> {
        Ok(self.next_trip(repeat, trip, frame))
    }

    fn leaves(&mut self, _repeat: &Repeat, _trip: &Trip<Column<'p>>) -> Result<(), Fault> {
        self.end_loop();
        Ok(())
    }

    fn enters(&mut self, function: usize, depth: usize) -> Result<Option<Values<'p>>, Fault> {
        Ok(self.start_call((function, depth)))
    }

    fn returns(&mut self, function: usize, depth: usize, results: &[Value<Column<'p>>]) {
        self.end_call((function, depth), results);
    }
}
