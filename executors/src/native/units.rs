//! Deals steps out to units of C, which are compiled side by side.

use rustc_hash::FxHashSet;
use spp_placement::Plan;
use spp_placement::plan::{Step, StepId};

use crate::codegen::{self, Source};
use crate::pool;

/// More units than this would each spend longer starting the compiler than they save.
const MOST_UNITS: usize = 8;

type Printed<'p> = (&'p Step, Source);

pub(super) fn sources(plan: &Plan, is_wanted: impl Fn(StepId) -> bool) -> Vec<Printed<'_>> {
    let wanted = plan.steps.iter().filter(|step| is_wanted(step.id));
    wanted.map(|step| (step, codegen::c_step(plan, step, true))).collect()
}

pub(super) fn text_of(unit: &[&Printed]) -> String {
    codegen::c_unit(unit.iter().map(|(_, source)| source))
}

/// They hold the first step with each text. The inputs' steps stand apart, so that other inputs leave the rest in the cache.
pub(super) fn units<'a, 'p>(steps: impl Iterator<Item = &'a Printed<'p>>) -> Vec<Vec<&'a Printed<'p>>> {
    let mut seen = FxHashSet::default();
    let distinct = steps.filter(|(step, source)| seen.insert((step.prepares, &source.text)));
    let (preparing, running): (Vec<_>, Vec<_>) = distinct.partition(|(step, _)| step.prepares);
    [running, preparing].into_iter().flat_map(divide).collect()
}

/// A unit for each core, filled largest first, so that they take about equally long to compile.
fn divide<'a, 'p>(mut steps: Vec<&'a Printed<'p>>) -> Vec<Vec<&'a Printed<'p>>> {
    steps.sort_by_key(|(_, source)| std::cmp::Reverse(source.text.len()));
    let mut units = vec![(0, Vec::new()); pool::cores().min(MOST_UNITS).min(steps.len())];
    for step in steps {
        if let Some((total, members)) = units.iter_mut().min_by_key(|(total, _)| *total) {
            *total += step.1.text.len();
            members.push(step);
        }
    }
    units.into_iter().map(|(_, members)| members).collect()
}
