//! Runs the remaining trips of a loop on a device alone, in batches, with its scalars kept there.
//!
//! The host learns only after a batch that the loop has ended. The device skips the trips queued beyond that, so
//! the host keeps, for each trip of a batch, which columns held the loop's values at its end.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, SinkKind, Var};
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::Plan;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::plan::{Item, Queued, Repeat, Step};
use spp_placement::walk::{Frame, Trip, Value};

use super::arguments::with_buffers;
use super::array::{Column, is_unique};
use super::executor::{Executor, Stop};
use crate::codegen::Registers;
use crate::opencl::{Buffer, Operands, Share, Slices};

/// More trips in a batch would waste more on the skipped ones than they save in waiting.
const MOST_IN_BATCH: usize = 32;
const FIRST_BATCH: usize = 4;
/// The one device of the team.
const DEVICE: usize = 0;

/// How a pass of a queued loop was launched in the trip that the walker followed.
pub(super) struct Precedent {
    pub share: Share,
    pub slices: Option<Rc<Slices>>,
    pub bytes: u64,
}

/// The columns that the trips use.
#[derive(Default)]
struct Stock {
    /// Each with whether the loop may overwrite it.
    columns: Vec<(Column, bool)>,
    /// For each variable that is alive, its position in `columns`.
    held: FxHashMap<Var, usize>,
}

/// A loop that is being queued.
struct Course<'a> {
    plan: &'a Plan,
    repeat: &'a Repeat,
    queued: &'a Queued,
    layout: Registers,
    registers: Buffer,
    precedents: Vec<Precedent>,
    stock: Stock,
}

impl Executor<'_> {
    pub(super) fn run_queued(
        &mut self,
        repeat: &Repeat,
        queued: &Queued,
        trip: &mut Trip<Column>,
        frame: &Frame<Column>,
    ) -> Result<(), Stop> {
        // A pass with no points was never launched.
        let precedents: Vec<_> = queued.passes().map(|id| self.precedents.remove(&id)).collect();
        let Some(precedents) = precedents.into_iter().collect() else { return Ok(()) };
        let plan = self.plan.clone();
        let layout = Registers::of(&plan, queued);
        let registers = self.devices[DEVICE].filled(first_registers(queued, &layout, trip, frame))?;
        let stock = self.stock(repeat, queued, std::mem::take(&mut trip.params), frame)?;
        let mut course = Course { plan: &plan, repeat, queued, layout, registers, precedents, stock };

        let (first, mut batch) = (trip.counter, FIRST_BATCH);
        let (words, ending) = loop {
            let left = trip.limit.map_or(usize::MAX, |limit| (limit - trip.counter) as usize);
            let endings = (0..batch.min(left)).map(|_| self.queue_trip(&mut course));
            let mut endings = endings.collect::<Result<Vec<_>, _>>()?;
            let words = self.devices[DEVICE].words(&course.registers, course.registers.window())?;
            if let Some(fault) = self.devices[DEVICE].fault_of(&words) {
                return Err(fault.into());
            }
            let made = (words[Registers::COUNTER] as i64 - trip.counter) as usize;
            trip.counter += made as i64;
            if words[Registers::GOING] == 0 || made == left {
                break (words, endings.swap_remove(made - 1));
            }
            batch = MOST_IN_BATCH.min(FIRST_BATCH.max((trip.counter - first) as usize / 2));
        };
        self.charge_trips(&course.precedents, (trip.counter - first) as u64);
        trip.again = Some(false);
        trip.params = self.final_values(&course, &words, &ending);
        Ok(())
    }

    /// Brings every column of the loop to the device.
    fn stock(
        &mut self,
        repeat: &Repeat,
        queued: &Queued,
        params: Vec<Value<Column>>,
        frame: &Frame<Column>,
    ) -> Result<Stock, Stop> {
        let outside = queued.columns.iter().map(|&var| (var, frame.value(var).clone()));
        let mut stock = Stock::default();
        for (var, value) in repeat.params.iter().copied().zip(params).chain(outside) {
            let Value::Column(column) = value else { continue };
            let all = column.borrow().all();
            self.bring_to_device(&mut column.borrow_mut(), DEVICE, &all)?;
            stock.held.insert(var, stock.columns.len());
            let own = is_unique(&column);
            stock.columns.push((column, own));
        }
        Ok(stock)
    }

    /// Gives the positions in the stock of the loop's columns after the trip.
    fn queue_trip(&mut self, course: &mut Course) -> Result<Vec<usize>, Stop> {
        let body = &course.repeat.body;
        course.stock.release(&body.unread);
        let mut passes = 0;
        for (item, node) in course.queued.items.iter().zip(&body.nodes) {
            if let Item::Pass(id) = item {
                self.queue_pass(course, &course.plan.steps[id.0], passes)?;
                passes += 1;
            }
            course.stock.release(&node.dropped);
        }
        self.devices[DEVICE].end_trip(
            course.repeat.id,
            course.precedents[passes - 1].share.step,
            &course.registers,
        )?;

        let held = &mut course.stock.held;
        let is_column = |var: &Var| course.plan.program.vars.ty(*var).is_column();
        let yielded = body.yields.iter().filter_map(|operand| operand.atom.var()).filter(is_column);
        let ending: Vec<usize> = yielded.map(|var| held[&var]).collect();
        held.retain(|var, _| course.queued.columns.contains(var));
        held.extend(course.repeat.params.iter().copied().filter(is_column).zip(ending.iter().copied()));
        Ok(ending)
    }

    fn queue_pass(&mut self, course: &mut Course, step: &Step, position: usize) -> Result<(), Stop> {
        let (pass, plan) = step.pass().expect("bug in spp: a queued step is no pass");
        let (stock, Precedent { share, slices, .. }) = (&mut course.stock, &course.precedents[position]);
        let len = share.points.len();
        let written =
            pass.sinks_with(&step.stmt.results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Write));
        let written: Vec<Var> = written.map(|(_, results)| results[0]).collect();
        for &result in &written {
            let ty = course.plan.program.vars.ty(result).scalar();
            let dying =
                plan.in_place.iter().find(|(var, _)| *var == result).map(|(_, input)| stock.held[input]);
            let fits = |&at: &usize, holders: usize| {
                let (column, own) = &stock.columns[at];
                *own && (column.borrow().ty, column.borrow().len) == (ty, len)
                    && stock.held.values().filter(|&&other| other == at).count() == holders
            };
            let found =
                dying.filter(|at| fits(at, 1)).or_else(|| (0..stock.columns.len()).find(|at| fits(at, 0)));
            if found.is_none() {
                let column = self.column(ty, len, self.everywhere.clone())?;
                self.widen(&mut column.borrow_mut(), DEVICE, 0..len)?;
                stock.columns.push((column, true));
            }
            let at = found.unwrap_or(stock.columns.len() - 1);
            // The same holds whether or not the device skips this trip, since the column was whole there.
            let array = &mut *stock.columns[at].0.borrow_mut();
            array.renew(self.next_serial(), Some(step.id));
            array.written([0..0, 0..len]);
            stock.held.insert(result, at);
        }
        let column = |var: &Var| stock.held.get(var).map(|&at| &stock.columns[at].0);
        let values: Vec<_> = step
            .captures
            .iter()
            .map(|var| column(var).cloned().map_or(Value::Unknown, Value::Column))
            .collect();
        with_buffers(&values, written.iter().filter_map(column), DEVICE, |captures, columns| {
            let slices = slices.as_deref().filter(|_| plan.rows_recur);
            let operands = Operands { captures, columns, slices, registers: Some(&course.registers) };
            self.devices[DEVICE].queue_pass(share.clone(), operands, course.layout.record(step.id))
        })?;
        let dead = step.captures.iter().zip(&step.dying).filter(|(_, dying)| **dying);
        dead.for_each(|(var, _)| _ = stock.held.remove(var));
        Ok(())
    }

    fn charge_trips(&mut self, precedents: &[Precedent], trips: u64) {
        for Precedent { share, bytes, .. } in precedents {
            let entry = Entry { step: share.step, activity: Activity::Kernel, unit: UnitKind::OpenCl };
            self.ledger.add(entry, Tally { calls: trips, bytes: bytes * trips, seconds: 0.0 });
        }
    }

    fn final_values(&self, course: &Course, registers: &[u64], ending: &[usize]) -> Vec<Value<Column>> {
        let (mut scalars, mut columns) = (Registers::SCALARS.., ending.iter());
        let value = |&var: &Var| match self.plan.program.vars.ty(var) {
            ty if ty.is_column() => {
                columns.next().map(|&at| Value::Column(course.stock.columns[at].0.clone()))
            }
            ty => scalars.next().map(|at| Value::Scalar(Scalar::from_bits(ty.scalar(), registers[at]))),
        };
        course.repeat.params.iter().filter_map(value).collect()
    }
}

impl Stock {
    fn release(&mut self, vars: &[Var]) {
        vars.iter().for_each(|var| _ = self.held.remove(var));
    }
}

/// The bytes of the registers before `trip`.
fn first_registers(
    queued: &Queued,
    layout: &Registers,
    trip: &Trip<Column>,
    frame: &Frame<Column>,
) -> Vec<u8> {
    let own: Vec<Scalar> = trip.params.iter().filter_map(Value::scalar).collect();
    let outside = queued.scalars[own.len()..].iter().filter_map(|&var| frame.scalar(Atom::Var(var)));
    let mut words = vec![0; Registers::GOING];
    words.extend([1, trip.counter as u64]);
    words.extend(own.iter().copied().chain(outside).map(Scalar::to_bits));
    words.resize(layout.words, 0);
    words.into_iter().flat_map(u64::to_ne_bytes).collect()
}
