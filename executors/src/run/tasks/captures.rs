//! Moves to a subteam what its tasks read: the arrays that their stages capture, and their own parts of the items.
//! After that its messages never leave it.

use std::ops::Range;
use std::rc::Rc;

use scl_lang::ir::Items;
use scl_lang::scalar::Scalar;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;
use spp_placement::team::block;
use spp_placement::walk::{Brief, Value};

use crate::native::{Memory, spans};
use crate::run::error::Stop;
use crate::run::executor::Executor;
use crate::run::memories::Column;

/// What a subteam has to do.
#[derive(Default)]
pub struct Duty {
    pub stages: Vec<usize>,
    /// Those whose items it reads.
    pub tasks: Vec<usize>,
}

/// A capture of the step, in a form that can go to another thread. It may borrow the memory of a column, which
/// stays as it is because its executor waits for the subteams.
pub enum Capture {
    Scalar(Scalar),
    Column { memory: Memory, valid: Ranges, distribution: Distribution },
}

impl Duty {
    /// All stages of these tasks.
    pub fn whole(brief: &Brief, tasks: Vec<usize>) -> Duty {
        let mut stages: Vec<usize> = tasks.iter().flat_map(|&task| brief.stages_of(task)).collect();
        stages.sort_unstable();
        stages.dedup();
        Duty { stages, tasks }
    }
}

impl Capture {
    pub fn view(&self) -> Capture {
        match self {
            Capture::Scalar(value) => Capture::Scalar(*value),
            Capture::Column { memory, .. } => Capture::viewing(memory),
        }
    }

    /// All of a view counts as valid, so that nothing is ever written to it. What was not brought is never read.
    #[allow(unsafe_code)]
    fn viewing(memory: &Memory) -> Capture {
        let valid = (0..memory.len()).into();
        // SAFETY: the step holds the column until its subteams have ended, and nothing runs on the executor that
        // could change it meanwhile. Their results are copies, or memory of their own.
        Capture::Column { memory: unsafe { memory.lend() }, valid, distribution: Distribution::default() }
    }
}

impl Executor<'_> {
    /// Brings to this rank all that `duty` reads. Every rank of the team calls this or [`Self::share_out`].
    pub(super) fn lend(
        &mut self,
        brief: &Brief,
        values: &[Value<Column>],
        duty: &Duty,
    ) -> Result<Vec<Capture>, Stop> {
        let rank = self.comm.rank();
        self.share_out(brief, values, duty, &(rank..rank + 1))
    }

    /// Gives each of `ranks`, among which is this one, a block of what `duty` reads.
    pub(super) fn share_out(
        &mut self,
        brief: &Brief,
        values: &[Value<Column>],
        duty: &Duty,
        ranks: &Range<usize>,
    ) -> Result<Vec<Capture>, Stop> {
        let wanted = self.wanted(brief, values, duty)?;
        let mut shares = Vec::new();
        for (value, wanted) in values.iter().zip(wanted) {
            let Some(column) = value.column() else { continue };
            let array = &mut *column.borrow_mut();
            let hull = wanted.hull();
            let share = |k| {
                wanted.intersection(&block(hull.start as usize..hull.end as usize, ranks.len(), k).into())
            };
            let is_spread = ranks.len() > 1 && !array.distribution.is_everywhere();
            let distribution = Distribution((0..ranks.len()).filter(|_| is_spread).map(share).collect());
            let valid = if is_spread { distribution.of(self.comm.rank() - ranks.start) } else { wanted };
            self.memories.fetch(array, &valid)?;
            shares.push((valid, distribution));
        }
        // Only now, as fetching one capture may write to another that is the same column.
        let mut shares = shares.into_iter();
        let capture =
            |value: &Value<Column>| match value.column().and_then(|column| Some((column, shares.next()?))) {
                Some((column, (valid, distribution))) => {
                    self.capture(column.borrow().memory(), valid, distribution)
                }
                None => Ok(Capture::Scalar(value.scalar().unwrap_or(Scalar::Int(0)))),
            };
        values.iter().map(capture).collect()
    }

    /// The values of the step's captures, on a subteam's executor.
    pub(super) fn adopt(&mut self, captures: impl Iterator<Item = Capture>) -> Vec<Value<Column>> {
        let adopt = |capture| match capture {
            Capture::Scalar(value) => Value::Scalar(value),
            Capture::Column { memory, valid, distribution } => {
                let column = self.memories.replicated(memory);
                let mut array = column.borrow_mut();
                (array.held.on_host, array.distribution) = (valid, Rc::new(distribution));
                drop(array);
                Value::Column(column)
            }
        };
        captures.map(adopt).collect()
    }

    /// A column that is spread over the subteam needs memory of its own, to take ghosts.
    fn capture(&self, source: &Memory, valid: Ranges, distribution: Distribution) -> Result<Capture, Stop> {
        if distribution.is_everywhere() {
            return Ok(Capture::viewing(source));
        }
        let mut memory =
            Memory::new(source.ty(), source.len()).ok_or_else(|| self.accounts.no_memory(source.len()))?;
        valid.indices().for_each(|run| memory.bytes_mut(run.clone()).copy_from_slice(source.bytes(run)));
        Ok(Capture::Column { memory, valid, distribution })
    }

    /// For each capture, the elements that `duty` reads.
    fn wanted(&mut self, brief: &Brief, values: &[Value<Column>], duty: &Duty) -> Result<Vec<Ranges>, Stop> {
        let mut wanted = vec![Vec::new(); values.len()];
        let all = |slot: usize| values[slot].column().map(|column| 0..column.borrow().len as i64);
        for slot in duty.stages.iter().flat_map(|&stage| &brief.plan.stages[stage].captures) {
            wanted[brief.step.slot(*slot)].extend(all(brief.step.slot(*slot)));
        }
        for Items { element, start, columns } in &brief.tasks.items {
            let slots: Vec<usize> = columns.iter().map(|&var| brief.step.slot(var)).collect();
            let columns: Vec<&Column> = slots.iter().filter_map(|&slot| values[slot].column()).collect();
            for (k, _) in
                element.holds_offsets().into_iter().enumerate().filter(|&(_, is_offsets)| is_offsets)
            {
                self.memories.replicate(columns[k])?;
                wanted[slots[k]].extend(all(slots[k]));
            }
            let start = brief.scalar(values, *start).map_or(0, Scalar::to_int) as usize;
            let offset = |column: usize, index: usize| columns[column].borrow().memory().ints()[index];
            for task in &duty.tasks {
                for (&slot, span) in slots.iter().zip(spans(element, start + task..start + task + 1, &offset))
                {
                    wanted[slot].push(span.start as i64..span.end as i64);
                }
            }
        }
        Ok(wanted.into_iter().map(Ranges::of).collect())
    }
}
