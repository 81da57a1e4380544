//! Runs the remaining trips of a loop without the walker: queued on a device, in a parallel region whose threads each follow
//! the whole loop, or in tiles.

mod claims;
mod device;
mod region;
mod scalars;
mod tiles;

use std::ops::Range;

use scl_lang::scalar::Scalar;
use spp_placement::Plan;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::plan::{Rotation, Slot};
use spp_placement::walk::{Handover, Launch, Value, Way};

use super::error::Stop;
use super::executor::Executor;
use super::learnt::RecordedLaunch;
use super::memories::{Column, Stored, is_unique};

/// A loop that is ready to run.
struct PreparedLoop<'a> {
    plan: &'a Plan,
    recorded_launches: Vec<RecordedLaunch>,
    rotation: Rotation,
    /// One for each of the rotation's slots.
    columns: Vec<Column>,
    /// The values of `PersistentLoop::scalars`.
    scalars: Vec<Scalar>,
    /// The most trips to make.
    most: usize,
}

/// How it ended.
#[derive(Clone)]
struct Ending {
    trips: usize,
    /// The loop's condition.
    again: bool,
    /// The loop's own.
    scalars: Vec<Scalar>,
}

impl Executor<'_> {
    pub(super) fn run_persistent(&mut self, mut handover: Handover<Column>) -> Result<(), Stop> {
        let (plan, unit) = (self.common.plan.clone(), self.team.units.len() - 1);
        let Some(prepared) = self.prepared(&plan, &mut handover, unit)? else { return Ok(()) };
        let Ending { trips, again, scalars } = match handover.way {
            Way::Tiles(tiles) => self.run_in_tiles(&prepared, &handover, tiles)?,
            Way::Alone(threads) if unit == 0 => self.run_in_region(&prepared, &handover, threads)?,
            Way::Alone(_) => self.run_on_device(&prepared, &handover)?,
        };
        for RecordedLaunch { share, bytes, .. } in
            prepared.recorded_launches.iter().filter(|pass| !pass.is_idle())
        {
            let entry = Entry {
                step: share.step,
                activity: Activity::Kernel,
                unit: self.team.units[unit].unit.kind(),
            };
            self.accounts
                .add(entry, Tally { calls: trips as u64, bytes: bytes * trips as u64, ..Tally::default() });
        }
        let mut scalars = scalars.into_iter().map(Value::Scalar);
        let ending = &prepared.rotation.turn(trips - 1).ending;
        let mut columns = ending.iter().map(|&at| Value::Column(prepared.columns[at].clone()));
        let next =
            |value: &Value<Column>| if value.column().is_some() { columns.next() } else { scalars.next() };
        let trip = handover.trip;
        trip.params = trip.params.iter().filter_map(next).collect();
        (trip.counter, trip.again) = (trip.counter + trips as i64, Some(again));
        Ok(())
    }

    pub(super) fn record_launch(
        &mut self,
        launch: &Launch<Column>,
        points: &Range<usize>,
        slices: Option<Stored>,
    ) {
        let share = self.share_of(launch, (self.team.units.len() - 1, points), slices.is_some());
        let (threads, bytes) = (
            launch.threads(&self.team, points),
            self.bytes(launch, (self.team.units.len() - 1, points), slices.as_ref()),
        );
        self.recorded_launches
            .insert(share.step, RecordedLaunch { share, cut: launch.cut, threads, slices, bytes });
    }

    /// `None` if the walker is to go on, as when a reduction had no points, found slices that later trips would not, or
    /// has rows so long that launching it costs nothing beside them. Tiles need equal counts of rows on all ranks.
    fn prepared<'p>(
        &mut self,
        plan: &'p Plan,
        handover: &mut Handover<Column>,
        unit: usize,
    ) -> Result<Option<PreparedLoop<'p>>, Stop> {
        let Handover { repeat, persistent, trip, frame, until, way } = handover;
        let repeats = |RecordedLaunch { share, slices, .. }: &RecordedLaunch| {
            let rows_recur = plan.steps[share.step.0].pass().is_some_and(|(_, pass)| pass.rows_recur);
            let long_rows =
                slices.as_ref().and_then(Stored::on_host).is_some_and(|own| own.layout.has_long_rows());
            (!share.points.is_empty() || !plan.steps[share.step.0].has_partial())
                && !long_rows
                && (slices.is_none() || rows_recur)
        };
        let recorded_launches: Vec<_> =
            persistent.passes().map(|id| self.recorded_launches.remove(&id).filter(repeats)).collect();
        let in_tiles = matches!(way, Way::Tiles(_));
        let Some(recorded_launches) = recorded_launches.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if in_tiles && recorded_launches.iter().any(|recorded| recorded.cut.balance(&self.team).is_some()) {
            return Ok(None);
        }

        let own = trip.params.iter().filter_map(Value::column).map(|column| (column, is_unique(column)));
        let outside = persistent
            .columns
            .iter()
            .filter_map(|&var| frame.value(var).column())
            .map(|column| (column, false));
        let slot =
            |(column, own): (&Column, bool)| Slot { ty: column.borrow().ty, len: column.borrow().len, own };
        let (given, mut columns): (_, Vec<_>) =
            own.chain(outside).map(|given| (slot(given), given.0.clone())).unzip();
        let sizes: Vec<usize> = recorded_launches.iter().map(|recorded| recorded.cut.size()).collect();
        let Some(rotation) = Rotation::of(plan, repeat, persistent, given, &sizes) else { return Ok(None) };
        self.stock(&rotation, &recorded_launches, &mut columns, unit)?;

        let mut scalars: Vec<Scalar> = trip.params.iter().filter_map(Value::scalar).collect();
        scalars
            .extend(persistent.scalars[scalars.len()..].iter().filter_map(|&var| frame.value(var).scalar()));
        let most = (*until - trip.counter) as usize;
        Ok(Some(PreparedLoop { plan, recorded_launches, rotation, columns, scalars, most }))
    }

    /// Puts every column of the rotation on the unit. On one rank, those that it writes are then there only.
    fn stock(
        &mut self,
        rotation: &Rotation,
        recorded_launches: &[RecordedLaunch],
        columns: &mut Vec<Column>,
        unit: usize,
    ) -> Result<(), Stop> {
        for column in columns.iter().filter(|_| unit > 0) {
            let all = column.borrow().all();
            self.memories.bring(&mut column.borrow_mut(), unit, &all)?;
        }
        for column in columns.iter().filter(|_| self.team.ranks > 1) {
            self.memories.host_of(&mut column.borrow_mut())?;
        }
        let parts = |len: usize| (0..=unit).map(move |other| if other == unit { 0..len } else { 0..0 });
        for slot in &rotation.slots[columns.len()..] {
            columns.push(self.memories.column(
                slot.ty,
                slot.len,
                self.memories.distributions.everywhere(),
            )?);
        }
        let plan = self.common.plan.clone();
        for (pass, recorded) in
            rotation.turns().iter().flat_map(|turn| turn.passes.iter().zip(recorded_launches))
        {
            let step = &plan.steps[recorded.share.step.0];
            let column = |var| pass.captures[step.slot(var)].map(|at| &columns[at]);
            self.unpark_reads(step, recorded.slices.is_some(), column)?;
            for &at in &pass.written {
                self.memories.unpark(&columns[at])?;
                let array = &mut *columns[at].borrow_mut();
                self.memories.make_room(array, parts(array.len))?;
                if self.team.ranks == 1 {
                    self.memories.renew(array);
                    array.origin = Some(step.id);
                    array.held.written(parts(array.len));
                }
            }
        }
        Ok(())
    }
}
