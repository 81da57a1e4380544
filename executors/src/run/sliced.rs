//! Finds the sliced copy of a pass's rows. It is kept with their offsets, and built again only when a column that
//! it was made from has changed.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use spp_placement::access::Rows;
use spp_placement::plan::StepId;
use spp_placement::walk::Launch;

use super::array::Column;
use super::executor::Executor;
use crate::slices::Slices;

/// The outcome of slicing some rows, which passes over the same rows share.
pub(super) struct Sliced {
    /// The step that asked for it. Each keeps only its latest.
    step: StepId,
    key: Key,
    slices: Option<Rc<Slices>>,
}

#[derive(PartialEq)]
struct Key {
    part: Range<usize>,
    has_index: bool,
    /// Of the index and the streams.
    versions: Vec<u64>,
}

impl Executor<'_> {
    /// The slices for the CPU's part, whose operands are on the host. `None` if the plain kernel is to run, as it
    /// must to report an index that is out of range.
    pub(super) fn slices(&mut self, launch: &Launch<Column>, part: &Range<usize>) -> Option<Rc<Slices>> {
        let rows = launch.plan.rows.as_ref().filter(|_| launch.sliced && !part.is_empty())?;
        let (args, step) = (&launch.args, launch.args.step.id);
        let versions = rows.sliced().map(|column| args.column(column).borrow().version).collect();
        let key = Key { part: part.clone(), has_index: rows.index.is_some(), versions };
        let offsets = args.column(rows.offsets);
        let known = offsets.borrow().derived.sliced.iter().find(|s| s.key == key).map(|s| s.slices.clone());
        let slices = known.unwrap_or_else(|| {
            offsets.borrow_mut().derived.sliced.retain(|stale| stale.step != step);
            let slices = self.slice(launch, rows, part).map(Rc::new);
            offsets.borrow_mut().derived.sliced.push(Sliced { step, key, slices: slices.clone() });
            slices
        })?;
        let admits = |&limit| args.scalar(limit).is_some_and(|n| slices.index_range().end <= n.to_int());
        rows.limits.iter().all(admits).then_some(slices)
    }

    fn slice(&mut self, launch: &Launch<Column>, rows: &Rows, part: &Range<usize>) -> Option<Slices> {
        let since = Instant::now();
        let columns = [rows.offsets].into_iter().chain(rows.sliced());
        let arrays: Vec<_> = columns.map(|column| launch.args.column(column).borrow()).collect();
        // Rows without entries may have brought nothing to the host.
        let memories: Vec<_> = arrays.iter().map(|array| array.host.as_ref()).collect::<Option<_>>()?;
        let (index, streams) = memories[1..].split_at(rows.index.is_some().into());
        let index = index.first().map(|index| index.ints());
        let slices = Slices::build(memories[0].ints(), index, streams, part.clone(), &self.pool);
        if arrays.iter().all(|array| array.is_input) {
            self.outside.prepare += since.elapsed().as_secs_f64();
        } else {
            self.prolong_kernel(since);
        }
        slices
    }
}
