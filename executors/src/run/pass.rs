//! Runs a pass on all parts of the team: supplies its operands, makes room for its results, and starts the units.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::ir::SinkKind;
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::partials::partial_offsets;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;
use spp_placement::walk::{Launch, Value};

use super::arguments::{Output, with_buffers};
use super::error::Stop;
use super::executor::{Executor, Values};
use super::memories::{Column, Stored, is_unique};
use super::overlap::Ghosts;
use super::partials::{DeviceRun, Partials};
use crate::device::{Buffer, Handle, Operands, Share};

type Parts = [Range<usize>];

impl Executor<'_> {
    pub(super) fn run_pass(&mut self, launch: &Launch<Column>) -> Values {
        self.balance(launch)?;
        let rank = self.comm.rank();
        let distribution = self.memories.distributions.of_pass(&self.team, launch);
        // The part of a spread is the hull of its points.
        let spread = self.memories.spread_points(launch);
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
        self.chain.lend(launch);
        let outputs = self.outputs(launch, &parts)?;
        for output in
            outputs.iter().filter(|_| launch.thinned.is_none() && spread.is_none() && !parts[0].is_empty())
        {
            let host = &mut output.column.borrow_mut().host;
            let since = host.as_mut().and_then(|memory| memory.populate(parts[0].clone(), &self.cpu.pool));
            since.inspect(|&since| self.accounts.prolong_kernel(UnitKind::Cpu, since));
        }
        if let Some(chained) = launch.chained {
            self.add_link(launch, chained, &outputs)?;
            outputs.iter().try_for_each(|output| self.mark_written(output, &parts, &distribution))?;
            return Ok(outputs.into_iter().map(|output| Value::Column(output.column)).collect());
        }
        if let Some(stretches) = launch.stretches(0) {
            // The first touch of whole huge pages, and the waking of threads, would count many times over inside a kernel.
            for run in stretches.indices() {
                for output in &outputs {
                    self.memories.host_of(&mut output.column.borrow_mut())?.touch(run.clone());
                }
            }
            self.cpu.pool.rouse();
        }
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

    /// The results of a pass in order, given the partial result of all its points.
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
                Value::Scalar(Scalar::from_bits(
                    self.common.plan.program.vars.ty(vars[k]).scalar(),
                    total[word + k],
                ))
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
                let dying = launch.plan.reused(var, |atom| launch.args.scalar(atom));
                let dying = dying.map(|input| launch.args.column(input));
                let dying = dying.filter(|column| is_unique(column) && column.borrow().len == size);
                let ty = self.common.plan.program.vars.ty(var).scalar();
                let column = match dying.cloned().or_else(|| self.chain.spare(ty, size + shift)) {
                    Some(column) => column,
                    None => {
                        self.memories.column(ty, size + shift, self.memories.distributions.everywhere())?
                    }
                };
                self.memories
                    .make_room(&mut column.borrow_mut(), parts.iter().map(|part| shifted(part, shift)))?;
                outputs.push(Output { column, neutral });
            }
        }
        Ok(outputs)
    }

    pub(super) fn mark_written(
        &mut self,
        output: &Output,
        parts: &[impl Clone + Into<Ranges>],
        distribution: &Rc<Distribution>,
    ) -> Result<(), Stop> {
        let array = &mut *output.column.borrow_mut();
        self.memories.renew(array);
        array.held.written(parts.iter().cloned());
        array.distribution = distribution.clone();
        if let Some(neutral) = output.neutral {
            array.distribution = Rc::new(distribution.shifted(1));
            self.memories.host_of(array)?.set(0, neutral);
            array.held.each_mut().for_each(|valid| *valid = valid.shifted(1));
            array.held.add_to_host(&(0..1).into());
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
            let tally =
                Tally { calls: 1, bytes, seconds: (whole - waited).as_secs_f64(), ..Tally::default() };
            self.accounts.add(entry, tally.of_variant(variant));
            self.common.recorder.call_during(entry, bytes, since..since + whole);
        }
        let mut partials = batches.map(|batches| Partials { batches, devices: Vec::new() });
        for (device, launched) in started {
            let partial_results = self.memories.devices[device].partials(&launched)?;
            partials = partials.and_then(|mut partials| {
                partials.devices.push(DeviceRun {
                    device,
                    started: launched,
                    partial_results: partial_results?,
                });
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
    ) -> Result<Handle, Stop> {
        let share = self.share_of(launch, (device + 1, part), slices.is_some());
        let (bytes, slices) =
            (self.bytes(launch, (device + 1, part), slices), slices.and_then(Stored::on_device));
        let tally = Tally { calls: 1, bytes, ..Tally::default() }.of_variant(share.variant);
        self.accounts.note(Activity::Kernel, UnitKind::OpenCl, tally);
        let (unit, spread) = (&self.memories.devices[device], self.memories.spread_points(launch));
        let unplaced = self.appended_types(launch).into_iter().map(|(ty, _)| unit.allocate(ty, 0..0));
        let unplaced = unplaced.collect::<Result<Vec<_>, _>>()?;
        let stored = outputs.iter().map(|output| &output.column);
        let started = with_buffers(&launch.args.values, stored, device, |captures, columns| {
            let columns: &[&Buffer] = &columns.iter().copied().chain(&unplaced).collect::<Vec<_>>();
            let stretches = launch.stretches(device + 1);
            let spread = spread.as_ref().map(|points| &points[device + 1]).or(stretches.as_ref());
            unit.start(share, spread, Operands { captures, columns, rows: slices, registers: None })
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
                self.cpu.code.kernel(step),
                [part.len() / launch.threads(&self.team, part).max(1), 1],
                is_stored,
            ),
            _ => {
                let device = &self.memories.devices[unit - 1];
                let lanes = device.info().compute_units * spp_placement::kernel::GROUP as usize;
                launch.variant(
                    &self.common.plan.kernel(step, device.target()),
                    [part.len(), lanes],
                    is_stored,
                )
            }
        };
        Share { step, points: part.clone(), work: launch.work, variant }
    }

    /// What a part reads and writes.
    pub(super) fn bytes(
        &self,
        launch: &Launch<Column>,
        (unit, part): (usize, &Range<usize>),
        slices: Option<&Stored>,
    ) -> u64 {
        let points = self.memories.spread_points(launch).map_or(part.len(), |points| points[unit].count());
        launch.bytes(
            points,
            &self.common.plan.program.vars,
            |column| column.borrow().len,
            slices.map(Stored::bytes),
        )
    }
}

fn shifted(part: &Range<usize>, by: usize) -> Range<usize> {
    part.start + by..part.end + by
}
