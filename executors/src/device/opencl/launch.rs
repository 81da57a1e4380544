//! Runs a pass on a device.

use scl_lang::fault::Fault;
use scl_lang::types::ScalarType;
use spp_placement::kernel::Rewrite;
use spp_placement::plan::{LoopId, StepId};
use spp_placement::ranges::Ranges;

use super::driver::Parameter;
use super::kernels::{Entry, Kernels};
use super::mapping::{LaunchGeometry, PartialResults};
use super::pacing::Turns;
use super::parameters::{Layout, column, pointer, stored_rows, word};
use super::stopwatch::{self, Launch};
use super::{OpenCl, copies};
use crate::codegen;
use crate::device::interface::{Launcher, Storage};
use crate::device::{Argument, Buffer, Error, Handle, Operands, Share};

/// The host combines this many partial results sooner than a wide device runs one more kernel.
const MOST_READ_BACK: usize = 64;

/// A pass whose first kernel is queued.
struct Started {
    share: Share,
    geometry: LaunchGeometry,
    /// The items of each work-group.
    group: usize,
    partial_results: Option<Buffer>,
    /// Their combination, if the device has made it.
    total: Option<Buffer>,
    /// If its points are spread, where those of each group of lanes start and end.
    runs: Option<Buffer>,
}

#[derive(Clone, Copy)]
enum Mode {
    /// Writes the partial results, and the columns unless they depend on carries.
    Summarise = 0,
    /// Reads the carries from the partial results, and writes the columns.
    Store = 1,
}

impl Launcher for OpenCl {
    fn start(&self, share: Share, spread: Option<&Ranges>, operands: Operands) -> Result<Handle, Error> {
        let kernels = self.kernels_of(share.step);
        let mut started = self.summarise(share, spread, None, operands)?;
        let many = |partial_results: &&Buffer| {
            partial_results.window.len() > MOST_READ_BACK * kernels.signature.partial_words
        };
        let folds = self.mapping.is_wide() && kernels.fold.is_some();
        if let Some(partial_results) = started.partial_results.as_ref().filter(|own| folds && many(own)) {
            let total = self.allocate(ScalarType::Int, 0..kernels.signature.partial_words)?;
            self.join(kernels, &kernels.fold, partial_results, (&total, 0), operands)?;
            started.total = Some(total);
        }
        self.queue.flush().map_err(Error::driver("start a kernel"))?;
        Ok(Handle::new(started))
    }

    fn partials(&self, started: &Handle) -> Result<Result<Vec<u64>, Fault>, Error> {
        let started: &Started = started.get();
        let Some(partial_results) = started.total.as_ref().or(started.partial_results.as_ref()) else {
            return Ok(Ok(Vec::new()));
        };
        let words = self.words(partial_results, partial_results.window.clone())?;
        let Kernels { signature, faults, fault_shift, .. } = self.kernels_of(started.share.step);
        let faults = &faults[*fault_shift..];
        let fault =
            words.chunks(signature.partial_words).find_map(|partial| codegen::fault_of(partial, faults));
        Ok(fault.map_or(Ok(words), Err))
    }

    /// Its passes share their kernels with no other.
    fn fault_of(&self, last: StepId, registers: &[u64]) -> Option<Fault> {
        codegen::fault_of(registers, &self.kernels_of(last).faults)
    }

    fn complete(&self, started: Handle, carries: &[u64], operands: Operands) -> Result<(), Error> {
        let started: &Started = started.get();
        let (kernels, given) = (
            self.kernels_of(started.share.step),
            started.total.as_ref().or(started.partial_results.as_ref()),
        );
        let given = given.filter(|given| given.window.len() == carries.len());
        let bytes: Vec<_> = carries.iter().map(|word| word.to_ne_bytes()).collect();
        self.upload(
            given.expect("bug in spp: each partial result needs one carry"),
            0,
            bytes.as_flattened(),
        )?;
        if let Some((partial_results, start)) = started.partial_results.as_ref().zip(started.total.as_ref()) {
            self.join(kernels, &kernels.carry, partial_results, (start, 0), operands)?;
        }
        self.launch_pass(Mode::Store, started, None, operands)?;
        self.queue.flush().map_err(Error::driver("start a kernel"))
    }

    fn queue_pass(&self, share: Share, operands: Operands, partial: Option<usize>) -> Result<(), Error> {
        let kernels = self.kernels_of(share.step);
        let total = operands.registers.zip(partial);
        let started = self.summarise(share, None, total, operands)?;
        let Some((partial_results, to)) = started.partial_results.as_ref().zip(total) else { return Ok(()) };
        self.join(kernels, &kernels.fold, partial_results, to, operands)
    }

    fn end_trip(&self, repeat: LoopId, last: StepId, registers: &Buffer) -> Result<(), Error> {
        self.launch(last, &self.trip_ends[&repeat], &[pointer(Some(registers))], 1)?;
        self.queue.flush().map_err(Error::driver("start a kernel"))
    }

    fn await_kernels(&self) -> Result<(), Error> {
        self.queue.finish().map_err(Error::driver("run a kernel"))
    }

    fn finish(&self) -> Result<Vec<(StepId, f64)>, Error> {
        self.queue.finish().map_err(Error::driver("run a kernel"))?;
        self.stopwatch.borrow_mut().take().map_err(Error::driver("time a kernel"))
    }
}

impl OpenCl {
    pub(super) fn kernels_of(&self, step: StepId) -> &Kernels {
        self.kernels.get(&step).expect("bug in spp: a step was not built for the device that runs it")
    }

    /// A pass that has but one partial result writes it straight to the place for its `total`, if it is given one.
    fn summarise(
        &self,
        mut share: Share,
        mut spread: Option<&Ranges>,
        total: Option<(&Buffer, usize)>,
        operands: Operands,
    ) -> Result<Started, Error> {
        let kernels @ Kernels { signature, pass, .. } = self.kernels_of(share.step);
        let points = spread.map_or(share.points.len(), Ranges::count);
        let mut geometry = self.mapping.geometry(signature.traits, points, share.work);
        geometry.limit(
            copies::most_items(signature, operands, points as f64 * share.work as f64),
            points,
            signature.traits.stride,
        );
        let together = kernels.in_groups(share.variant);
        if let Some((groups, _)) = together {
            // No layout has spread them, but only a pilot, which may as well go on from its first stretch.
            let first = spread.take().map_or(share.points.start, |runs| runs.hull().start as usize);
            share.points = first..first + points;
            geometry = self.mapping.of_groups(signature.traits, points.div_ceil(groups.points));
        } else if signature.groups.iter().any(|groups| Some(groups.rewrite) == share.variant) {
            share.variant = None;
        }
        let runs = spread.map(|points| geometry.fit_to_runs(points, signature.traits.stride));
        let runs = runs
            .map(|edges| self.filled(edges.into_iter().flat_map(i64::to_ne_bytes).collect()))
            .transpose()?;
        let group = together.map_or_else(
            || self.mapping.group_for(pass.group, geometry.items, share.work),
            |(_, entry)| entry.group,
        );
        let count = match signature.traits.partial_results {
            PartialResults::None => None,
            PartialResults::Carried if together.is_none() => Some(geometry.items),
            _ => Some(geometry.items.div_ceil(group)),
        };
        let total = total.filter(|_| count == Some(1));
        let partial_results = count
            .filter(|_| total.is_none())
            .map(|count| self.allocate(ScalarType::Int, 0..count * signature.partial_words));
        let started = Started {
            share,
            geometry,
            group,
            partial_results: partial_results.transpose()?,
            total: None,
            runs,
        };
        let launch = |operands: Operands| self.launch_pass(Mode::Summarise, &started, total, operands);
        self.with_copies(started.share.step, geometry.items, operands, launch).map(|()| started)
    }

    fn launch_pass(
        &self,
        mode: Mode,
        started: &Started,
        total: Option<(&Buffer, usize)>,
        operands: Operands,
    ) -> Result<(), Error> {
        let Started {
            share: Share { step, points, work, variant },
            geometry,
            group,
            partial_results,
            runs,
            ..
        } = started;
        let kernels @ Kernels { signature, pass, pace, .. } = self.kernels_of(*step);
        let pass = kernels.in_groups(*variant).map_or(pass, |(_, entry)| entry);
        assert_eq!(operands.columns.len(), signature.results, "bug in spp: each result needs one buffer");
        let long_totals = self.fold_long_rows(&started.share, operands)?;
        let variant = variant.map_or(0, Rewrite::number) as usize;
        let mut parameters =
            [0, 0, mode as usize, variant, points.start, points.end, geometry.chunk, geometry.items]
                .map(word)
                .to_vec();
        let (partial_results, at) =
            total.map_or((partial_results.as_ref(), 0), |(buffer, at)| (Some(buffer), at));
        parameters.extend([pointer(runs.as_ref()), pointer(partial_results), word(at)]);
        extend(&mut parameters, pass, operands);
        parameters.extend(operands.columns.iter().flat_map(|&buffer| column(Some(buffer))));
        if let Some(rows) = &signature.rows {
            parameters.extend(stored_rows(operands.rows, long_totals.as_ref(), rows.streams));
        }
        let may_be_ended = self.has_time_limit && self.mapping.is_wide() && signature.traits.loops;
        let waves = if may_be_ended { self.mapping.waves(geometry.items) } else { 1 };
        let operations = points.len() as f64 * *work as f64;
        let launch = |Turns { taken, all }, waits: bool| {
            (parameters[0], parameters[1]) = (word(taken.start), word(all));
            let shape = [geometry.items.div_ceil(group * all) * group, taken.len()];
            let size = operations * taken.len() as f64 / all as f64;
            let seconds = self.count(*step, (pass, &parameters), (shape, *group, size), waits)?;
            // A driver may time all that it submits at once.
            if all > 1 { self.queue.flush().map(|()| seconds) } else { Ok(seconds) }
        };
        pace.run(waves, operations, launch).map_err(Error::driver("run a kernel"))
    }

    /// Gives the totals of the long rows, if there are any.
    fn fold_long_rows(&self, share: &Share, operands: Operands) -> Result<Option<Buffer>, Error> {
        let Kernels { signature, long_rows: entry, .. } = self.kernels_of(share.step);
        let (Some(Layout { long_rows: Some(long_rows), long_partials, .. }), Some(entry), Some(rows)) =
            (operands.rows.map(|rows| rows.layout.get()), entry, &signature.rows)
        else {
            return Ok(None);
        };
        let totals = self.allocate(ScalarType::Int, 0..long_partials * rows.partial_words)?;
        let mut parameters = vec![word(share.points.start), pointer(Some(long_rows)), pointer(Some(&totals))];
        extend(&mut parameters, entry, operands);
        self.launch(share.step, entry, &parameters, long_rows.window.len() * entry.group)?;
        Ok(Some(totals))
    }

    /// Has one work-group go through `partial_results` in order, with a place in a buffer for their total or their start.
    fn join(
        &self,
        kernels: &Kernels,
        entry: &Option<Entry>,
        partial_results: &Buffer,
        to: (&Buffer, usize),
        operands: Operands,
    ) -> Result<(), Error> {
        let fold = entry.as_ref().expect("bug in spp: a pass has no kernel for its partial results");
        let count = partial_results.window.len() / kernels.signature.partial_words;
        let mut parameters =
            vec![word(count), pointer(Some(partial_results)), pointer(Some(to.0)), word(to.1)];
        extend(&mut parameters, fold, operands);
        self.launch(kernels.signature.step, fold, &parameters, fold.group)
    }

    pub(super) fn launch(
        &self,
        step: StepId,
        entry: &Entry,
        parameters: &[Parameter],
        items: usize,
    ) -> Result<(), Error> {
        let launched = self.count(step, (entry, parameters), ([items, 1], entry.group, items as f64), false);
        launched.map(drop).map_err(Error::driver("run a kernel"))
    }

    /// Launches a kernel on the account of `step`. If it `waits`, it gives the seconds that this took.
    fn count(
        &self,
        step: StepId,
        (Entry { kernel, .. }, parameters): (&Entry, &[Parameter]),
        (shape, group, size): ([usize; 2], usize, f64),
        waits: bool,
    ) -> opencl3::Result<f64> {
        let (launch, mut stopwatch) =
            (Launch { step, kernel: kernel.get().addr(), size }, self.stopwatch.borrow_mut());
        if !waits && stopwatch.estimates(launch) {
            return self.queue.launch(kernel, parameters, shape, group).map(|()| 0.0);
        }
        let event = self.queue.launch_timed(kernel, parameters, shape, group)?;
        let seconds = if waits { stopwatch::seconds(&event)? } else { 0.0 };
        stopwatch.add(launch, event).map(|()| seconds)
    }
}

/// Adds what every kernel of a pass takes: its group's local memory, the registers, and the captures.
fn extend<'a>(parameters: &mut Vec<Parameter<'a>>, entry: &Entry, operands: Operands<'a>) {
    parameters.extend([Parameter::Local(entry.local_bytes), pointer(operands.registers)]);
    for argument in operands.captures {
        match *argument {
            Argument::Scalar(value) => parameters.push(Parameter::Word(value.to_bits())),
            Argument::Column(buffer) => parameters.extend(column(Some(buffer))),
        }
    }
}
