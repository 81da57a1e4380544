//! Runs a pass on a device. [`Device::start`] does not wait, so the host and other devices work meanwhile.

use std::ops::Range;

use scl_lang::fault::Fault;
use scl_lang::scalar::Scalar;
use scl_lang::types::ScalarType;
use spp_placement::kernel::Rewrite;
use spp_placement::plan::{LoopId, StepId};
use spp_placement::ranges::Ranges;

use super::driver::Parameter;
use super::kernels::{Entry, Kernels};
use super::mapping::{LaunchGeometry, Records};
use super::pacing::Turns;
use super::{Buffer, Device, Error, Slices, stopwatch};
use crate::codegen;

/// The host combines this many records sooner than a wide device runs one more kernel.
const MOST_READ_BACK: usize = 64;

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Scalar(Scalar),
    Column(&'a Buffer),
}

/// The points of a pass that a device is to run.
#[derive(Clone)]
pub struct Share {
    pub step: StepId,
    pub points: Range<usize>,
    /// The operations of each point.
    pub work: u64,
    pub variant: Option<Rewrite>,
}

/// What a pass reads and writes.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub captures: &'a [Argument<'a>],
    /// Its outputs and then its appended columns, which may be empty until [`Device::complete`].
    pub columns: &'a [&'a Buffer],
    pub slices: Option<&'a Slices>,
    /// In a queued trip, where the scalars are taken from.
    pub registers: Option<&'a Buffer>,
}

/// A pass whose first kernel is queued.
pub struct Started {
    share: Share,
    geometry: LaunchGeometry,
    records: Option<Buffer>,
    /// If its points are spread, where those of each group of lanes start and end.
    runs: Option<Buffer>,
}

#[derive(Clone, Copy)]
enum Mode {
    /// Writes the records, and the columns unless they depend on carries.
    Summarise = 0,
    /// Reads the carries from the records, and writes the columns.
    Store = 1,
}

impl Device {
    /// If a layout has `spread` only some of its points to the device, it runs those alone.
    pub fn start(&self, share: Share, spread: Option<&Ranges>, operands: Operands) -> Result<Started, Error> {
        let kernels = self.kernels_of(share.step);
        let mut started = self.summarise(share, spread, None, operands)?;
        let many =
            |records: &mut Buffer| records.window().len() > MOST_READ_BACK * kernels.signature.partial_words;
        let folds = self.mapping.is_wide() && kernels.fold.is_some();
        if let Some(records) = started.records.take_if(|records| folds && many(records)) {
            let total = self.allocate(ScalarType::Int, 0..kernels.signature.partial_words)?;
            self.fold(kernels, &records, (&total, 0), operands)?;
            started.records = Some(total);
        }
        self.queue.flush().map_err(Error::driver("start a kernel"))?;
        Ok(started)
    }

    /// Waits for the pass's records, if it writes any, and gives them in order, or else the first fault in
    /// them. A pass that scans or appends has one per work-item.
    pub fn records(&self, started: &Started) -> Result<Result<Vec<u64>, Fault>, Error> {
        let Some(records) = &started.records else { return Ok(Ok(Vec::new())) };
        let words = self.words(records, records.window())?;
        let Kernels { signature, fault_shift, .. } = self.kernels_of(started.share.step);
        let faults = &self.faults[*fault_shift..];
        let fault =
            words.chunks(signature.partial_words).find_map(|record| codegen::fault_of(record, faults));
        Ok(fault.map_or(Ok(words), Err))
    }

    /// The fault that ended a queued loop. Its passes share their kernels with no other.
    pub fn fault_of(&self, registers: &[u64]) -> Option<Fault> {
        codegen::fault_of(registers, &self.faults)
    }

    /// Queues the stores of a pass that scans or appends. `carries` holds, in place of each of its records,
    /// the combination of all the records before it, those of other parts included.
    pub fn complete(&self, started: Started, carries: &[u64], operands: Operands) -> Result<(), Error> {
        let records = started.records.as_ref().filter(|records| records.window().len() == carries.len());
        let bytes: Vec<_> = carries.iter().map(|word| word.to_ne_bytes()).collect();
        self.upload(records.expect("bug in spp: each record needs one carry"), 0, bytes.as_flattened())?;
        self.launch_pass(Mode::Store, &started, None, operands)?;
        self.queue.flush().map_err(Error::driver("start a kernel"))
    }

    /// Queues a pass of a queued trip, which leaves its record among the registers from `record`.
    pub fn queue_pass(&self, share: Share, operands: Operands, record: Option<usize>) -> Result<(), Error> {
        let kernels = self.kernels_of(share.step);
        let total = operands.registers.zip(record);
        let started = self.summarise(share, None, total, operands)?;
        let Some((records, to)) = started.records.as_ref().zip(total) else { return Ok(()) };
        self.fold(kernels, records, to, operands)
    }

    /// Queues the end of a trip, which moves the registers on to the next. Its time counts for the pass `last`.
    pub fn end_trip(&self, repeat: LoopId, last: StepId, registers: &Buffer) -> Result<(), Error> {
        self.launch(last, &self.trip_ends[&repeat], &[pointer(Some(registers))], 1)?;
        self.queue.flush().map_err(Error::driver("start a kernel"))
    }

    fn kernels_of(&self, step: StepId) -> &Kernels {
        self.kernels.get(&step).expect("bug in spp: a step was not built for the device that runs it")
    }

    /// A pass that has but one record writes it straight to the place for its `total`, if it is given one.
    fn summarise(
        &self,
        share: Share,
        spread: Option<&Ranges>,
        total: Option<(&Buffer, usize)>,
        operands: Operands,
    ) -> Result<Started, Error> {
        let Kernels { signature, pass, .. } = self.kernels_of(share.step);
        let mut geometry = self.mapping.geometry(
            signature.traits,
            spread.map_or(share.points.len(), Ranges::count),
            share.work,
        );
        let runs = spread.map(|points| geometry.fit_to_runs(points, signature.traits.stride));
        let runs = runs
            .map(|edges| self.filled(edges.into_iter().flat_map(i64::to_ne_bytes).collect()))
            .transpose()?;
        let count = match signature.traits.records {
            Records::None => None,
            Records::Folded => Some(geometry.items.div_ceil(pass.group)),
            Records::Carried => Some(geometry.items),
        };
        let total = total.filter(|_| count == Some(1));
        let records = count
            .filter(|_| total.is_none())
            .map(|count| self.allocate(ScalarType::Int, 0..count * signature.partial_words));
        let started = Started { share, geometry, records: records.transpose()?, runs };
        self.launch_pass(Mode::Summarise, &started, total, operands).map(|()| started)
    }

    fn launch_pass(
        &self,
        mode: Mode,
        started: &Started,
        total: Option<(&Buffer, usize)>,
        operands: Operands,
    ) -> Result<(), Error> {
        let Started { share: Share { step, points, work, variant }, geometry, records, runs } = started;
        let Kernels { signature, pass, pace, .. } = self.kernels_of(*step);
        assert_eq!(operands.columns.len(), signature.results, "bug in spp: each result needs one buffer");
        let long_totals = self.fold_long_rows(&started.share, operands)?;
        let variant = variant.map_or(0, Rewrite::number) as usize;
        let mut parameters =
            [0, 0, mode as usize, variant, points.start, points.end, geometry.chunk, geometry.items]
                .map(word)
                .to_vec();
        let (records, at) = total.map_or((records.as_ref(), 0), |(buffer, at)| (Some(buffer), at));
        parameters.extend([pointer(runs.as_ref()), pointer(records), word(at)]);
        extend(&mut parameters, pass, operands);
        parameters.extend(operands.columns.iter().flat_map(|&buffer| column(Some(buffer))));
        if let Some(rows) = &signature.rows {
            parameters.extend(Slices::parameters(operands.slices, long_totals.as_ref(), rows.streams));
        }
        let may_be_ended = self.has_time_limit && signature.traits.loops;
        let waves = if may_be_ended { self.mapping.waves(geometry.items) } else { 1 };
        let launch = |Turns { taken, all }, waits: bool| {
            (parameters[0], parameters[1]) = (word(taken.start), word(all));
            let items = geometry.items.div_ceil(pass.group * all) * pass.group;
            let event = self.queue.launch(&pass.kernel, &parameters, [items, taken.len()], pass.group)?;
            let seconds = if waits { stopwatch::seconds(&event)? } else { 0.0 };
            self.stopwatch.borrow_mut().add(*step, event)?;
            // A driver may time all that it submits at once.
            if all > 1 { self.queue.flush().map(|()| seconds) } else { Ok(seconds) }
        };
        pace.run(waves, points.len() as f64 * *work as f64, launch).map_err(Error::driver("run a kernel"))
    }

    /// Gives the totals of the long rows, if there are any.
    fn fold_long_rows(&self, share: &Share, operands: Operands) -> Result<Option<Buffer>, Error> {
        let Kernels { signature, long_rows: entry, .. } = self.kernels_of(share.step);
        let (Some(slices @ Slices { long_rows: Some(long_rows), .. }), Some(entry), Some(rows)) =
            (operands.slices, entry, &signature.rows)
        else {
            return Ok(None);
        };
        let totals = self.allocate(ScalarType::Int, 0..slices.long_records * rows.partial_words)?;
        let mut parameters = vec![word(share.points.start), pointer(Some(long_rows)), pointer(Some(&totals))];
        extend(&mut parameters, entry, operands);
        self.launch(share.step, entry, &parameters, long_rows.window().len() * entry.group)?;
        Ok(Some(totals))
    }

    /// Combines `records` in order into one, which goes to a place in a buffer.
    fn fold(
        &self,
        kernels: &Kernels,
        records: &Buffer,
        to: (&Buffer, usize),
        operands: Operands,
    ) -> Result<(), Error> {
        let fold = kernels.fold.as_ref().expect("bug in spp: a pass has no kernel for its records");
        let count = records.window().len() / kernels.signature.partial_words;
        let mut parameters = vec![word(count), pointer(Some(records)), pointer(Some(to.0)), word(to.1)];
        extend(&mut parameters, fold, operands);
        self.launch(kernels.signature.step, fold, &parameters, fold.group)
    }

    fn launch(
        &self,
        step: StepId,
        entry: &Entry,
        parameters: &[Parameter],
        items: usize,
    ) -> Result<(), Error> {
        let event = self.queue.launch(&entry.kernel, parameters, [items, 1], entry.group);
        event
            .and_then(|event| self.stopwatch.borrow_mut().add(step, event))
            .map_err(Error::driver("run a kernel"))
    }
}

pub(super) fn word<'a>(value: usize) -> Parameter<'a> {
    Parameter::Word(value as u64)
}

pub(super) fn pointer(buffer: Option<&Buffer>) -> Parameter<'_> {
    Parameter::Pointer(buffer.map(Buffer::block))
}

/// A column is two parameters: its data, and the index of the first element there.
pub(super) fn column(buffer: Option<&Buffer>) -> [Parameter<'_>; 2] {
    [pointer(buffer), word(buffer.map_or(0, |buffer| buffer.window().start))]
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
