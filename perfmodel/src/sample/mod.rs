//! Counts what a step does, by interpreting a small sample of its points on summaries of its columns.
//!
//! Nothing here depends on a machine or a placement, so all candidates share one [`Sampler`]. Its effort is
//! bounded, whatever the size of the problem.

mod branches;
mod checks;
mod counting;
mod density;
mod insight;
mod interpreter;
mod op_counts;
mod passes;
mod points;
mod producer;
mod recurrence;
mod relevance;
mod summary;
mod tallies;
mod tasks;
mod traffic;
mod trip_estimate;
mod unknowns;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Loop, Op};
use scl_lang::scalar::Scalar;
use spp_placement::Plan;
use spp_placement::kernel::{Rewrite, Target};
use spp_placement::plan::{Repeat, Step, StepId};
use spp_placement::walk::Value;

pub use op_counts::OpCounts;
pub use summary::{Sampled, Summary};
pub use tallies::Guess;
pub use traffic::Traffic;
pub use trip_estimate::{TripBasis, TripEstimate};

use insight::Insight;
use interpreter::{Interpreter, Purpose};
use producer::Producer;
use summary::identify;
use tallies::WHOLE;

/// The statements that finding the elements of some columns may interpret.
const ELEMENTS_FUEL: i64 = 37_500;
/// The same for counting all launches of a step on one target, and for a whole program. A launch may take a quarter of what is left.
const STEP_FUEL: i64 = 600_000;
const PROGRAM_FUEL: i64 = 2_400_000;
/// What a step may take even so.
const LEAST_FUEL: i64 = 500;
/// The elements of an index column that are read at each end of a stretch, and spread over its middle.
const INDEX_SAMPLES: usize = 16;
/// The rows whose first values show whether rows repeat.
const ROW_SAMPLES: usize = 16;

pub struct Sampler<'p> {
    plan: &'p Plan,
    /// What is left for the program, and for each step.
    fuel: FxHashMap<(Target, Option<StepId>), i64>,
    insights: FxHashMap<(StepId, Target), Rc<Insight>>,
    /// The latest counts of each pass on operands of the same lengths, and the fuel that it took.
    latest: FxHashMap<u64, (Rc<OpCounts<'p>>, i64)>,
    counted: FxHashMap<u64, Rc<OpCounts<'p>>>,
    estimates: FxHashMap<u64, Rc<TripEstimate<'p>>>,
    hulls: FxHashMap<(u64, Range<usize>), Option<Range<i64>>>,
    farms: FxHashMap<u64, Rc<[crate::operations::PerClass]>>,
}

impl<'p> Sampler<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        let (fuel, insights, latest, counted, estimates, hulls, farms) = Default::default();
        Sampler { plan, fuel, insights, latest, counted, estimates, hulls, farms }
    }

    /// What a step does on a CPU with these values of its captures, and what it gives. A pass is taken as its plain nest, and `shape` is
    /// its size and then the extents of its axes.
    pub fn step(
        &mut self,
        step: &'p Step,
        values: Vec<Sampled<'p>>,
        shape: &[usize],
    ) -> (Rc<OpCounts<'p>>, Vec<Sampled<'p>>) {
        let op_counts =
            self.op_counts(step, &values, shape, (Target::cpu(), self.plan.sequential_variant(step)));
        let id = identify((step.id, shape), &values, |_| true);
        let results = match step.pass() {
            Some((pass, _)) => {
                Producer::results(self.plan, step, pass, values, shape, &op_counts.advances, id)
            }
            None => self.typed(step, &values, op_counts.results.clone()),
        };
        (op_counts, results)
    }

    /// How a loop of the walker goes on from its start, by its scalars alone. `values` are those of the
    /// captures of its [`Repeat::rest`].
    pub fn estimate(
        &mut self,
        repeat: &Repeat,
        values: &[Sampled<'p>],
        again: Option<bool>,
        limit: Option<i64>,
    ) -> Rc<TripEstimate<'p>> {
        let (plan, rest) = (self.plan, &self.plan.steps[repeat.rest.0]);
        let follow = || {
            let mut interpreter = Interpreter::new(plan, rest, Purpose::Control, values, LEAST_FUEL * 100);
            Rc::new(interpreter.follow(loop_in(rest), again, limit, WHOLE))
        };
        self.estimates
            .entry(identify((repeat.id, again, limit), values, |_| true))
            .or_insert_with(follow)
            .clone()
    }

    /// From the least to just past the greatest value that an index column seems to hold `at`.
    pub fn hull(&mut self, column: &Summary<'p>, at: Range<usize>) -> Option<Range<i64>> {
        let estimate = || {
            let few = INDEX_SAMPLES.min(at.len());
            let middle = (0..few).map(|k| at.start + at.len() / few * k);
            let indices = (at.start..at.start + few).chain(middle).chain(at.end - few..at.end);
            let mut fuel = ELEMENTS_FUEL;
            let values: Vec<i64> = indices
                .filter_map(|index| column.get(index, &mut fuel))
                .map(|value| value.to_int())
                .collect();
            Some(*values.iter().min()?..values.iter().max()?.saturating_add(1))
        };
        self.hulls.entry((column.id, at.clone())).or_insert_with(estimate).clone()
    }

    fn insight(&mut self, step: &Step, target: Target) -> Rc<Insight> {
        let study = || Rc::new(Insight::of(self.plan.kernel(step.id, target)));
        self.insights.entry((step.id, target)).or_insert_with(study).clone()
    }

    /// What one variant of a step's kernel does.
    pub fn op_counts(
        &mut self,
        step: &'p Step,
        values: &[Sampled<'p>],
        shape: &[usize],
        which @ (target, variant): (Target, Option<Rewrite>),
    ) -> Rc<OpCounts<'p>> {
        let (plan, insight) = (self.plan, self.insight(step, target));
        let is_pass = step.pass().is_some();
        let alike: Vec<_> =
            values.iter().map(|value| if is_pass { coarse(value) } else { value.clone() }).collect();
        let matters = |slot: usize| insight.relevant.contains(&insight.kernel.captures[slot]);
        let key = identify((step.id, shape, which), &alike, matters);
        if let Some(op_counts) = self.counted.get(&key) {
            return op_counts.clone();
        }
        let tanks = [((target, None), PROGRAM_FUEL), ((target, Some(step.id)), STEP_FUEL)];
        let [in_all, own] = tanks.map(|(key, full)| *self.fuel.entry(key).or_insert(full));
        let (fuel, kind) =
            ((in_all.min(own) / 4).max(LEAST_FUEL), identify((step.id, shape, which), values, |_| false));
        // A full sample of another launch says more than a starved one of this.
        let op_counts = match self.latest.get(&kind).filter(|&&(_, took)| is_pass && took > 2 * fuel) {
            Some((op_counts, _)) => op_counts.clone(),
            None => {
                let mut interpreter = Interpreter::new(plan, step, Purpose::OpCounts(&insight), values, fuel);
                let size = shape.first().copied().unwrap_or(0);
                let mut op_counts = interpreter.op_counts(step, &insight.kernel, size, variant);
                measure_rows(&mut op_counts, step, values, size);
                let op_counts = Rc::new(op_counts);
                tanks
                    .iter()
                    .for_each(|&(key, _)| *self.fuel.entry(key).or_default() -= fuel - interpreter.fuel);
                self.latest.insert(kind, (op_counts.clone(), fuel - interpreter.fuel));
                op_counts
            }
        };
        self.counted.insert(key, op_counts.clone());
        op_counts
    }

    /// Puts a column as long as the longest operand in the place of each one about which nothing is known.
    fn typed(&self, step: &Step, values: &[Sampled<'p>], results: Vec<Sampled<'p>>) -> Vec<Sampled<'p>> {
        let longest = values.iter().filter_map(Value::column).map(|column| column.length).max().unwrap_or(1);
        let typed = |(&var, value)| match value {
            Value::Unknown if self.plan.program.vars.ty(var).is_column() => Summary::unknown(longest),
            value => value,
        };
        step.stmt.results.iter().zip(results).map(typed).collect()
    }
}

fn measure_rows(op_counts: &mut OpCounts, step: &Step, values: &[Sampled], size: usize) {
    if let Some(rows) = step.pass().and_then(|(_, pass)| pass.rows.as_ref()) {
        let (offsets, mut fuel) = (values[step.slot(rows.offsets)].column(), ELEMENTS_FUEL);
        let first = rows
            .first
            .var()
            .map_or(rows.first.as_int(), |var| Some(values[step.slot(var)].scalar()?.to_int()));
        let mut offset = |row: usize| Some(offsets?.get(first? as usize + row, &mut fuel)?.to_f64());
        let entries = offset(size).zip(offset(0)).map(|(end, start)| end - start);
        entries.into_iter().for_each(|entries| op_counts.correct_rows(rows, entries / size as f64));
        let streams: Vec<_> =
            rows.streams.iter().filter_map(|&var| values[step.slot(var)].column()).collect();
        let firsts = (0..ROW_SAMPLES).map(|k| {
            let start = offsets?.get(first? as usize + size / ROW_SAMPLES * k, &mut fuel)?.to_int() as usize;
            streams.iter().map(|stream| stream.get(start, &mut fuel)).collect::<Option<Vec<_>>>()
        });
        let kinds = firsts.collect::<Option<FxHashSet<_>>>();
        op_counts.rows_repeat = kinds.is_some_and(|kinds| kinds.len() <= ROW_SAMPLES / 4);
    }
}

/// A float to some three digits, so that launches which differ by less share their counts.
fn coarse<'p>(value: &Sampled<'p>) -> Sampled<'p> {
    const DROPPED_BITS: u32 = 42;
    match value {
        Value::Scalar(Scalar::F64(float)) => {
            Value::Scalar(Scalar::Int((float.to_bits() >> DROPPED_BITS) as i64))
        }
        other => other.clone(),
    }
}

fn loop_in(rest: &Step) -> &Loop {
    let mut found = None;
    rest.stmt.walk(&mut |stmt| {
        if let Op::Loop(repeat) = &stmt.op {
            found.get_or_insert(&**repeat);
        }
    });
    found.expect("bug in spp: the rest of a loop holds no loop")
}
