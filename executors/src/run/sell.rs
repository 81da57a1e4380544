//! Finds the SELL copy of a pass's rows. It is kept with their offsets, and built again only when a column that
//! it was made from has changed.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use scl_lang::ir::Var;
use scl_lang::scalar::Scalar;
use spp_placement::access::Rows;
use spp_placement::kernel::Rewrite;
use spp_placement::plan::{InnerRows, Step};
use spp_placement::walk::{Args, Launch};

use super::arguments::with_buffers;
use super::error::Stop;
use super::executor::Executor;
use super::memories::{Column, Key, Sliced, Stored};
use crate::device::{self, StoredRows};
use crate::sell::{Layout, SellRows};

/// An index column of this many grains is large enough to be let go of once a layout holds it.
const GRAINS_TO_PARK: u64 = 128;

/// The launches after which a copy is taken to pay, if nobody knows how many will follow.
const LAUNCHES_TO_PAY: u32 = 24;
/// The most views of one column that have copies.
const MOST_VIEWS: usize = 64;

impl Executor<'_> {
    /// The slices for each unit's part, whose operands are in its memory. `None` where the plain kernel is to run,
    /// as it must to report an index that is out of range.
    pub(super) fn slices(
        &mut self,
        launch: &Launch<Column>,
        parts: &[Range<usize>],
    ) -> Result<Vec<Option<Stored>>, Stop> {
        let (args, rows) = (&launch.args, launch.args.step.sell_rows().filter(|_| launch.spread.is_none()));
        let mut all = vec![None; parts.len()];
        for (unit, part) in parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            let Some(rows) = rows else { break };
            if self.share_of(launch, (unit, part), true).variant.is_none() {
                continue;
            }
            // A persistent loop keeps the form that its first trip has found.
            let patience = match launch.plan.rows_recur {
                true if launch.is_recorded || args.column(rows.offsets).borrow().is_input => 0,
                _ if launch.repeats == u64::MAX => LAUNCHES_TO_PAY,
                recur => u32::from(!recur),
            };
            let found = self.find_or_slice((args, rows), (unit, part), launch.sliced.then_some(patience))?;
            all[unit] = found.filter(|slices| is_within_limits(slices, args, rows));
        }
        self.unpark_reads(args.step, all[0].is_some(), |var| Some(args.column(var)))?;
        Ok(all)
    }

    /// The same for the passes inside a sequential step, which has nobody to share a long row with, and the variant that reads them.
    pub(super) fn inner_slices(&mut self, args: &Args<Column>) -> Result<Option<(Stored, Rewrite)>, Stop> {
        let variant = self.common.plan.sequential_variant(args.step);
        let Some((InnerRows { count, passes }, variant)) = args.step.inner_rows.as_ref().zip(variant) else {
            return Ok(None);
        };
        // The step has yet to check them.
        let [first, count] =
            [passes[0].first, *count].map(|atom| args.scalar(atom).map_or(-1, Scalar::to_int));
        let offsets = args.column(passes[0].offsets).borrow().len as i64;
        if first < 0 || count <= 0 || first.saturating_add(count) >= offsets {
            return Ok(None);
        }
        let found = self.find_or_slice((args, &passes[0]), (0, &(0..count as usize)), Some(0))?;
        let suits = |slices: &Stored| {
            slices.on_host().is_some_and(|own| !own.layout.has_long_rows())
                && passes.iter().all(|rows| is_within_limits(slices, args, rows))
        };
        Ok(found.filter(suits).zip(Some(variant)))
    }

    /// Gives the host copy back to every column that a pass reads there, given whether its rows are in SELL form.
    pub(super) fn unpark_reads<'c>(
        &self,
        step: &Step,
        sliced: bool,
        column: impl Fn(Var) -> Option<&'c Column>,
    ) -> Result<(), Stop> {
        let rows = step.sell_rows().filter(|rows| sliced && rows.index_only_in_fold);
        let unread = rows.and_then(|rows| rows.index);
        let reads =
            step.pass().into_iter().flat_map(|(_, pass)| &pass.accesses.reads).map(|read| read.column);
        reads
            .filter(|&var| Some(var) != unread)
            .filter_map(column)
            .try_for_each(|column| self.memories.unpark(column))
    }

    /// With any `patience` it makes a copy, once it has been asked so many more times.
    fn find_or_slice(
        &mut self,
        (args, rows): (&Args<Column>, &Rows),
        (unit, part): (usize, &Range<usize>),
        patience: Option<u32>,
    ) -> Result<Option<Stored>, Stop> {
        let step = args.step.id;
        let versions = rows.sliced().map(|column| args.column(column).borrow().version).collect();
        let first = args.scalar(rows.first).map_or(0, |first| first.to_int() as usize);
        let key = Key { unit, first, part: part.clone(), has_index: rows.index.is_some(), versions };
        let offsets = args.column(rows.offsets);
        let mut array = offsets.borrow_mut();
        let all = &mut array.derived.sliced;
        let wait = match (all.iter().find(|known| known.key == key), patience) {
            (Some(known), _) if known.wait == 0 => return Ok(known.slices.clone()),
            (_, None) => return Ok(None),
            (known, Some(patience)) => known.map_or(patience, |known| patience.min(known.wait - 1)),
        };
        let is_other_view = |old: &Key| old.first != first && old.versions == key.versions;
        all.retain(|old| {
            old.key != key && ((old.step, old.key.unit) != (step, unit) || is_other_view(&old.key))
        });
        all.drain(..all.len().saturating_sub(MOST_VIEWS));
        if wait > 0 {
            all.push(Sliced { step, key, wait, slices: None });
            return Ok(None);
        }
        drop(array);
        let since = Instant::now();
        let columns: Vec<&Column> = rows.sliced().chain([rows.offsets]).map(|var| args.column(var)).collect();
        columns.iter().try_for_each(|column| self.memories.unpark(column))?;
        let slices = match unit {
            0 => self.slice(args, rows, (first, part)).map(Rc::new).map(Stored::Host),
            _ => self
                .slice_on_device(&columns, rows, unit - 1, (first, part))?
                .map(Rc::new)
                .map(Stored::Device),
        };
        offsets.borrow_mut().derived.sliced.push(Sliced { step, key, wait, slices: slices.clone() });
        if columns.iter().all(|column| column.borrow().is_input) {
            self.accounts.add_prepare(since.elapsed().as_secs_f64());
        } else {
            self.accounts.prolong_kernel(self.team.units[unit].unit.kind(), since);
        }
        Ok(slices)
    }

    /// `columns` are the sliced ones, and then the offsets.
    fn slice_on_device(
        &self,
        columns: &[&Column],
        rows: &Rows,
        device: usize,
        (first, part): (usize, &Range<usize>),
    ) -> Result<Option<StoredRows>, device::Error> {
        with_buffers(&[], columns.iter().copied(), device, |_, buffers| {
            let (index, rest) = buffers.split_at(rows.index.is_some().into());
            let (streams, offsets) = rest.split_at(rows.streams.len());
            let (range, index) = (part.clone(), index.first().copied());
            self.memories.devices[device].store_rows(&device::Rows {
                range,
                offsets: offsets[0],
                first,
                index,
                streams,
            })
        })
    }

    fn slice(
        &self,
        args: &Args<Column>,
        rows: &Rows,
        (first, part): (usize, &Range<usize>),
    ) -> Option<SellRows> {
        let column = |var| args.column(var);
        let offsets_array = column(rows.offsets).borrow();
        let offsets = &offsets_array.memory().ints()[first..];
        // Threads would regroup a long row.
        let never_long =
            if self.common.plan.tree.reproducible { usize::MAX } else { self.team.grain as usize };
        let layout = {
            let index = rows.index.map(|index| column(index).borrow());
            Arc::new(Layout::of(
                offsets,
                index.as_ref().map(|index| index.memory().ints()),
                part.clone(),
                &self.cpu.pool,
                never_long,
            )?)
        };
        let streams: Vec<_> = rows.streams.iter().map(|&stream| column(stream).borrow()).collect();

        // The index goes before the streams are copied, so that the copies add nothing to the peak of memory.
        // It stays if it is also a stream, and so is borrowed.
        let index = rows.index.filter(|_| {
            rows.index_only_in_fold
                && rows.index_is_spare
                && self.team.is_one_memory()
                && !layout.has_long_rows()
        });
        if let Some(Ok(mut index)) = index.map(|index| column(index).try_borrow_mut())
            && (offsets[part.start], offsets[part.end]) == (0, index.len as i64)
            && index.len as u64 >= GRAINS_TO_PARK * self.team.grain
        {
            (index.host, index.parked) = (None, Some(layout.clone()));
        }
        let streams: Vec<_> = streams.iter().map(|stream| stream.memory()).collect();
        SellRows::fill(layout, offsets, &streams, &self.cpu.pool)
    }
}

fn is_within_limits(slices: &Stored, args: &Args<Column>, rows: &Rows) -> bool {
    let covers = |length: Scalar| slices.index_end() <= length.to_int();
    rows.limits.iter().all(|&limit| args.scalar(limit).is_some_and(covers))
}
