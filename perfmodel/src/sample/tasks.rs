//! Samples how the tasks of a farm differ in cost.

use std::rc::Rc;

use spp_placement::kernel::Target;
use spp_placement::plan::Step;

use super::Sampler;
use super::interpreter::{Interpreter, Purpose};
use super::summary::{Sampled, identify};
use crate::operations::PerClass;

const MOST_TASKS: usize = 32;
/// The statements that may be interpreted for each.
const TASK_FUEL: i64 = 4_000;
/// The farms that are sampled. The tasks of any further one are taken to be alike.
const MOST_FARMS: usize = 8;

impl<'p> Sampler<'p> {
    /// The operations of some tasks, spread evenly over all. `shape` is as for [`Sampler::step`].
    pub fn tasks(&mut self, step: &'p Step, values: &[Sampled<'p>], shape: &[usize]) -> Rc<[PerClass]> {
        let (plan, key) = (self.plan, identify((step.id, shape), values, |_| true));
        if self.farms.len() >= MOST_FARMS || self.farms.contains_key(&key) {
            return self.farms.get(&key).cloned().unwrap_or_else(|| Rc::new([PerClass::default()]));
        }
        let (insight, count) = (self.insight(step, Target::cpu()), shape[0].min(MOST_TASKS));
        let task = |k: usize| {
            let mut interpreter =
                Interpreter::new(plan, step, Purpose::OpCounts(&insight), values, TASK_FUEL);
            let task = ((k as f64 + 0.5) / count as f64 * shape[0] as f64) as usize;
            interpreter.points(&insight.kernel, [task, task + 1], None);
            interpreter.counts
        };
        self.farms.entry(key).or_insert((0..count).map(task).collect()).clone()
    }
}
