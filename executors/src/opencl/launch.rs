//! Runs a pass on a device. [`Device::start`] does not wait, so the host and other devices work meanwhile.

use std::ops::Range;

use scl_lang::fault::Fault;
use scl_lang::scalar::Scalar;
use scl_lang::types::ScalarType;
use spp_placement::plan::{Step, StepId};

use super::driver::Parameter;
use super::kernels::{Entry, Kernels};
use super::mapping::{Deal, Records};
use super::{Buffer, Device, Error};
use crate::codegen;

/// The host combines this many records sooner than the device runs one more kernel.
const MOST_READ_BACK: usize = 256;
const RECORDS_PER_FOLD: usize = 32;

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Scalar(Scalar),
    Column(&'a Buffer),
}

/// A pass whose first kernel is queued.
pub struct Started {
    step: StepId,
    points: Range<usize>,
    deal: Deal,
    records: Option<Buffer>,
}

#[derive(Clone, Copy)]
enum Mode {
    /// Writes the records, and the columns unless they depend on carries.
    Summarise = 0,
    /// Reads the carries from the records, and writes the columns.
    Store = 1,
}

impl Device {
    /// Queues the points of a pass, of about `work` operations each. `args` are its captures. `columns` are
    /// its outputs and then its appended columns, which may be empty until [`Device::complete`].
    pub fn start(
        &self,
        step: &Step,
        points: Range<usize>,
        work: u64,
        args: &[Argument],
        columns: &[&Buffer],
    ) -> Result<Started, Error> {
        let kernels = self.kernels_of(step.id);
        let traits = kernels.signature.traits;
        let deal = self.mapping.deal(traits, points.len(), work);
        let records = (traits.records != Records::None).then(|| self.allocate_records(kernels, deal.items));
        let mut started = Started { step: step.id, points, deal, records: records.transpose()? };
        self.launch_pass(Mode::Summarise, &started, args, columns)?;
        started.records = started.records.map(|records| self.fold(kernels, records, args)).transpose()?;
        self.queue.flush().map_err(Error::driver("start a kernel"))?;
        Ok(started)
    }

    /// Waits for the pass's records, if it writes any, and gives them in order, or else the first fault in
    /// them. A pass that scans or appends has one per work-item.
    pub fn records(&self, started: &Started) -> Result<Result<Vec<u64>, Fault>, Error> {
        let Some(records) = &started.records else { return Ok(Ok(Vec::new())) };
        let mut bytes = vec![[0; 8]; records.window().len()];
        self.download(records, 0, bytes.as_flattened_mut())?;
        let words: Vec<u64> = bytes.into_iter().map(u64::from_ne_bytes).collect();
        let Kernels { signature, faults, .. } = self.kernels_of(started.step);
        let fault = words.chunks(signature.record_words).find_map(|record| codegen::fault_of(record, faults));
        Ok(fault.map_or(Ok(words), Err))
    }

    /// Queues the stores of a pass that scans or appends. `carries` holds, in place of each of its records,
    /// the combination of all the records before it, those of other parts included.
    pub fn complete(
        &self,
        started: Started,
        carries: &[u64],
        args: &[Argument],
        columns: &[&Buffer],
    ) -> Result<(), Error> {
        let records = started.records.as_ref().filter(|records| records.window().len() == carries.len());
        let bytes: Vec<_> = carries.iter().map(|word| word.to_ne_bytes()).collect();
        self.upload(records.expect("bug in spp: each record needs one carry"), 0, bytes.as_flattened())?;
        self.launch_pass(Mode::Store, &started, args, columns)?;
        self.queue.flush().map_err(Error::driver("start a kernel"))
    }

    fn kernels_of(&self, step: StepId) -> &Kernels {
        self.kernels.get(&step).expect("bug in spp: a step was not built for the device that runs it")
    }

    fn allocate_records(&self, kernels: &Kernels, count: usize) -> Result<Buffer, Error> {
        self.allocate(ScalarType::Int, 0..count * kernels.signature.record_words)
    }

    fn launch_pass(
        &self,
        mode: Mode,
        started: &Started,
        args: &[Argument],
        columns: &[&Buffer],
    ) -> Result<(), Error> {
        let Started { step, points, deal, records } = started;
        let kernels = self.kernels_of(*step);
        assert_eq!(columns.len(), kernels.signature.results, "bug in spp: each result needs one buffer");
        let mut parameters =
            [mode as usize, points.start, points.end, deal.chunk, deal.items].map(word).to_vec();
        parameters.push(Parameter::Pointer(records.as_ref().map(Buffer::block)));
        extend(&mut parameters, args.iter().copied().chain(columns.iter().copied().map(Argument::Column)));
        self.launch(*step, &kernels.pass, &parameters, deal.items)
    }

    /// Combines neighbouring records, in order, until they are few.
    fn fold(&self, kernels: &Kernels, mut records: Buffer, args: &[Argument]) -> Result<Buffer, Error> {
        let mut count = records.window().len() / kernels.signature.record_words;
        while count > MOST_READ_BACK
            && let Some(fold) = &kernels.fold
        {
            let fewer = count.div_ceil(RECORDS_PER_FOLD);
            let folded = self.allocate_records(kernels, fewer)?;
            let mut parameters = vec![word(count), word(RECORDS_PER_FOLD)];
            parameters.extend([&records, &folded].map(|buffer| Parameter::Pointer(Some(buffer.block()))));
            extend(&mut parameters, args.iter().copied());
            self.launch(kernels.signature.step, fold, &parameters, fewer)?;
            (records, count) = (folded, fewer);
        }
        Ok(records)
    }

    fn launch(
        &self,
        step: StepId,
        entry: &Entry,
        parameters: &[Parameter],
        items: usize,
    ) -> Result<(), Error> {
        let event = self.queue.launch(&entry.kernel, parameters, items, entry.group);
        event
            .and_then(|event| self.stopwatch.borrow_mut().add(step, event))
            .map_err(Error::driver("run a kernel"))
    }
}

fn word<'a>(value: usize) -> Parameter<'a> {
    Parameter::Word(value as u64)
}

/// A column is two parameters: its data, and the index of the first element there.
fn extend<'a>(parameters: &mut Vec<Parameter<'a>>, args: impl Iterator<Item = Argument<'a>>) {
    for argument in args {
        match argument {
            Argument::Scalar(value) => parameters.push(Parameter::Word(value.to_bits())),
            Argument::Column(buffer) => {
                parameters.extend([Parameter::Pointer(Some(buffer.block())), word(buffer.window().start)]);
            }
        }
    }
}
