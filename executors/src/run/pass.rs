//! Runs a pass on all parts of the team: supplies its operands, makes room for its results, and starts the units.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::ir::SinkKind;
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::ranges::Ranges;
use spp_placement::walk::{Launch, Value};

use super::arguments::with_buffers;
use super::array::{Array, Column, Distribution, is_unique};
use super::executor::{Executor, Stop, Values};
use super::overlap::Ghosts;
use super::records::{DeviceRun, Partials};
use super::sell::Stored;
use crate::opencl::{Buffer, Operands, Share, Started};
use spp_placement::partials::partial_offsets;

type Parts = [Range<usize>];

/// A column that the points of a pass store into.
pub(super) struct Output {
    pub column: Column,
    /// For a scan, its first element; point `i` then stores element `i + 1`.
    pub neutral: Option<Scalar>,
}

impl Executor<'_> {
    pub(super) fn run_pass(&mut self, launch: &Launch<Column>) -> Values {
        self.balance(launch)?;
        let rank = self.transport.rank();
        let distribution = self.distribution_for(launch);
        // The part of a spread is the hull of its points.
        let spread = self.spread_points(launch);
        let part = |unit: usize| match spread.as_ref().map(|points| points[unit].hull()) {
            Some(hull) => hull.start as usize..hull.end as usize,
            None => launch.cut.part(&self.team, rank, unit),
        };
        let parts: Vec<_> = (0..self.team.units.len()).map(part).collect();
        let ghosts = if self.team.is_one_memory() { Ghosts::default() } else { self.supply(launch, &parts)? };
        let slices = self.slices(launch, &parts)?;
        if launch.is_recorded {
            self.record_launch(launch, &parts[parts.len() - 1], slices[parts.len() - 1].clone());
        }
        let outputs = self.outputs(launch, &parts)?;
        let partials = self.run_parts(launch, &parts, &outputs, &slices, &ghosts)?;
        let (partials, prefixes) = self.reduce(launch, partials)?;
        let appended = if launch.pass.needs_carry() {
            self.complete(launch, partials, &prefixes, &outputs)?
        } else {
            Vec::new()
        };
        outputs.iter().try_for_each(|output| match &spread {
            Some(points) => self.mark_written(output, points, &distribution),
            None => self.mark_written(output, &parts, &distribution),
        })?;
        Ok(self.results_of(launch, outputs, appended, prefixes.last().map_or(&[], Vec::as_slice)))
    }

    /// The results of a pass in order, given the record of all its points.
    pub(super) fn results_of(
        &self,
        launch: &Launch<Column>,
        outputs: Vec<Output>,
        appended: Vec<Column>,
        total: &[u64],
    ) -> Vec<Value<Column>> {
        let mut columns = outputs.into_iter().map(|output| Value::Column(output.column));
        let mut appended = appended.into_iter().map(Value::Column);
        let mut results = Vec::new();
        let sinks = launch.pass.sinks_with(&launch.args.step.stmt.results);
        for ((sink, vars), word) in sinks.zip(partial_offsets(launch.pass)) {
            let scalar = |k: usize| {
                Value::Scalar(Scalar::from_bits(self.plan.program.vars.ty(vars[k]).scalar(), total[word + k]))
            };
            match sink.kind {
                SinkKind::Write | SinkKind::Scan(_) => results.extend(columns.by_ref().take(vars.len())),
                SinkKind::Reduce(_) => results.extend((0..vars.len()).map(scalar)),
                SinkKind::Append(count) => {
                    results.extend([scalar(0)].into_iter().chain(appended.by_ref().take(count)))
                }
            }
        }
        results
    }

    /// The columns of the `Write` and `Scan` sinks, with room on every busy unit.
    pub(super) fn outputs(&mut self, launch: &Launch<Column>, parts: &Parts) -> Result<Vec<Output>, Stop> {
        let size = launch.cut.size();
        let mut outputs = Vec::new();
        for (sink, vars) in launch.pass.sinks_with(&launch.args.step.stmt.results) {
            for (k, &var) in vars.iter().enumerate() {
                let neutral = match &sink.kind {
                    SinkKind::Write => None,
                    SinkKind::Scan(operator) => launch.args.scalar(operator.neutral[k]),
                    SinkKind::Reduce(_) | SinkKind::Append(_) => continue,
                };
                let shift = usize::from(neutral.is_some());
                let dying = launch.plan.in_place.iter().find(|(result, _)| *result == var);
                let dying = dying.map(|&(_, input)| launch.args.column(input));
                let column = match dying.filter(|column| is_unique(column) && column.borrow().len == size) {
                    Some(column) => column.clone(),
                    None => self.column(
                        self.plan.program.vars.ty(var).scalar(),
                        size + shift,
                        self.everywhere.clone(),
                    )?,
                };
                self.make_room(&mut column.borrow_mut(), parts.iter().map(|part| shifted(part, shift)))?;
                outputs.push(Output { column, neutral });
            }
        }
        Ok(outputs)
    }

    pub(super) fn make_room(
        &mut self,
        array: &mut Array,
        parts: impl Iterator<Item = Range<usize>>,
    ) -> Result<(), Stop> {
        for (unit, part) in parts.enumerate() {
            match unit {
                0 if !part.is_empty() || self.devices.is_empty() => drop(self.host_of(array)?),
                0 => {}
                _ => self.widen(array, unit - 1, part)?,
            }
        }
        Ok(())
    }

    pub(super) fn mark_written(
        &mut self,
        output: &Output,
        parts: &[impl Clone + Into<Ranges>],
        distribution: &Rc<Distribution>,
    ) -> Result<(), Stop> {
        let array = &mut *output.column.borrow_mut();
        array.renew(self.next_serial(), self.current);
        array.written(parts.iter().cloned());
        array.distribution = distribution.clone();
        if let Some(neutral) = output.neutral {
            array.distribution =
                Rc::new(Distribution(distribution.0.iter().map(|set| set.shifted(1)).collect()));
            self.host_of(array)?.set(0, neutral);
            array.devices.iter_mut().for_each(|copy| copy.valid = copy.valid.shifted(1));
            array.on_host = array.on_host.shifted(1).union(&(0..1).into());
        }
        Ok(())
    }

    /// The devices start first, and work while the CPU does.
    fn run_parts(
        &mut self,
        launch: &Launch<Column>,
        parts: &Parts,
        outputs: &[Output],
        slices: &[Option<Stored>],
        ghosts: &Ghosts,
    ) -> Result<Result<Partials, Fault>, Stop> {
        let mut started = Vec::new();
        for (device, part) in parts[1..].iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            started.push((
                device,
                self.start_on_device(launch, (device, part), outputs, slices[device + 1].as_ref())?,
            ));
        }
        let since = Instant::now();
        let own = (&parts[0], slices[0].as_ref().and_then(Stored::on_host));
        let (batches, waited) = self.run_around_ghosts(launch, own, outputs, ghosts)?;
        if !parts[0].is_empty() {
            let entry = Entry { step: launch.args.step.id, activity: Activity::Kernel, unit: UnitKind::Cpu };
            let (bytes, whole) = (self.bytes(launch, (0, &parts[0]), slices[0].as_ref()), since.elapsed());
            let variant = self.share_of(launch, (0, &parts[0]), own.1.is_some()).variant;
            self.ledger.add(
                entry,
                Tally { calls: 1, bytes, seconds: (whole - waited).as_secs_f64(), variants: 0 }
                    .of_variant(variant),
            );
            self.recorder.call_during(entry, bytes, since..since + whole);
        }
        let mut partials = batches.map(|batches| Partials { batches, devices: Vec::new() });
        for (device, launched) in started {
            let records = self.devices[device].records(&launched)?;
            partials = partials.and_then(|mut partials| {
                partials.devices.push(DeviceRun { device, started: launched, records: records? });
                Ok(partials)
            });
        }
        Ok(partials)
    }

    fn start_on_device(
        &mut self,
        launch: &Launch<Column>,
        (device, part): (usize, &Range<usize>),
        outputs: &[Output],
        slices: Option<&Stored>,
    ) -> Result<Started, Stop> {
        let share = self.share_of(launch, (device + 1, part), slices.is_some());
        self.ledger.add(
            Entry { step: share.step, activity: Activity::Kernel, unit: UnitKind::OpenCl },
            Tally::default().of_variant(share.variant),
        );
        let (bytes, slices) =
            (self.bytes(launch, (device + 1, part), slices), slices.and_then(Stored::on_device));
        self.charge(Activity::Kernel, UnitKind::OpenCl, bytes, 0.0);
        let (unit, spread) = (&self.devices[device], self.spread_points(launch));
        let unplaced = self.appended_types(launch).into_iter().map(|(ty, _)| unit.allocate(ty, 0..0));
        let unplaced = unplaced.collect::<Result<Vec<_>, _>>()?;
        let stored = outputs.iter().map(|output| &output.column);
        let started = with_buffers(&launch.args.values, stored, device, |captures, columns| {
            let columns: &[&Buffer] = &columns.iter().copied().chain(&unplaced).collect::<Vec<_>>();
            let spread = spread.as_ref().map(|points| &points[device + 1]);
            unit.start(
                share,
                spread,
                Operands { captures, columns, slices: slices.map(Rc::as_ref), registers: None },
            )
        });
        Ok(started?)
    }

    pub(super) fn share_of(
        &self,
        launch: &Launch<Column>,
        (unit, part): (usize, &Range<usize>),
        is_stored: bool,
    ) -> Share {
        let step = launch.args.step.id;
        let variant = match unit {
            0 => launch.variant(
                self.code.kernel(step),
                part.len() / launch.threads(&self.team, part).max(1),
                is_stored,
            ),
            _ => launch.variant(
                &self.plan.kernel(step, self.devices[unit - 1].target()),
                part.len(),
                is_stored,
            ),
        };
        Share { step, points: part.clone(), work: launch.work, variant }
    }

    /// What a part reads and writes. Slices stand in for the columns of its rows.
    pub(super) fn bytes(
        &self,
        launch: &Launch<Column>,
        (unit, part): (usize, &Range<usize>),
        slices: Option<&Stored>,
    ) -> u64 {
        let rows = launch.plan.rows.iter().filter(|_| slices.is_some());
        let replaced =
            rows.flat_map(|rows| rows.sliced().chain([rows.offsets])).map(|var| launch.args.column(var));
        let length = |column: &Column| match replaced.clone().any(|other| Rc::ptr_eq(column, other)) {
            true => 0,
            false => column.borrow().len,
        };
        launch.bytes(
            self.spread_points(launch).map_or(part.len(), |points| points[unit].count()),
            &self.plan.program.vars,
            length,
        ) + slices.map_or(0, Stored::bytes)
    }
}

fn shifted(part: &Range<usize>, by: usize) -> Range<usize> {
    part.start + by..part.end + by
}
