//! Has devices list the offers of their share of a large frontier. The host then accepts them.

use std::ops::Range;

use scl_lang::fault::Fault;
use scl_lang::ir::Var;
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use scl_lang::types::ScalarType;
use spp_placement::ledger::Activity;
use spp_placement::walk::Value;

use super::{Graph, Queue};
use crate::native::Memory;
use crate::opencl::{Operands, Share, Started};
use crate::run::arguments::with_buffers;
use crate::run::array::Column;
use crate::run::executor::{Executor, Stop};
use spp_placement::partials::FAULT_WORDS;

/// The simple operations assumed of a vertex, from which a device sizes its work-items.
const VERTEX_WORK: u64 = 64;

/// A device that is counting its offers.
pub(super) struct Offering {
    device: usize,
    captures: Vec<Value<Column>>,
    /// Of the target and of each scalar of an offer.
    types: Vec<ScalarType>,
    started: Started,
}

impl Executor<'_> {
    /// `parts` are stretches of the current frontier, by unit.
    pub(super) fn start_offers(
        &mut self,
        graph: &Graph,
        queue: &mut Queue,
        parts: &[Range<usize>],
    ) -> Result<Vec<Offering>, Stop> {
        let busy = parts[1..].iter().enumerate().filter(|(_, part)| !part.is_empty());
        graph.values.iter().for_each(|column| column.borrow_mut().leave_devices());
        busy.map(|(device, part)| {
            queue.release(part.clone());
            let mut vertices =
                Memory::new(ScalarType::Int, part.len()).ok_or_else(|| self.no_memory(part.len()))?;
            vertices.ints_mut().copy_from_slice(&queue.current.ints()[part.clone()]);
            let vertices = self.replicated(vertices);
            self.start_offering(graph, device, vertices)
        })
        .collect()
    }

    fn start_offering(&mut self, graph: &Graph, device: usize, vertices: Column) -> Result<Offering, Stop> {
        let (names, step, count) = (&graph.frontier.names, graph.frontier.offer, vertices.borrow().len);
        for column in graph.values.iter().chain([&vertices]) {
            let all = column.borrow().all();
            self.bring_to_device(&mut column.borrow_mut(), device, &all)?;
        }
        for (var, needed) in &graph.reads {
            self.bring_to_device(&mut graph.args.column(*var).borrow_mut(), device, needed)?;
        }
        let capture = |&var: &Var| match names.values.iter().position(|&value| value == var) {
            Some(position) => Value::Column(graph.values[position].clone()),
            None if var == names.vertices => Value::Column(vertices.clone()),
            None if var == names.size => Value::Scalar(Scalar::Int(count as i64)),
            None => graph.args.values[graph.args.step.slot(var)].clone(),
        };
        let captures: Vec<_> = self.plan.steps[step.0].captures.iter().map(capture).collect();
        let types: Vec<_> =
            [&vertices].into_iter().chain(&graph.values).map(|column| column.borrow().ty).collect();
        let unplaced = self.room_for_offers(device, &types, 0)?;
        let share = Share { step, points: 0..count, work: VERTEX_WORK, variant: None };
        let started = with_buffers(&captures, unplaced.iter(), device, |captures, columns| {
            self.devices[device].start(
                share,
                None,
                Operands { captures, columns, slices: None, registers: None },
            )
        })?;
        // A device times its kernels under the step that they were built for.
        let propagation = self.current.replace(step);
        self.charge(Activity::Kernel, UnitKind::OpenCl, 0, 0.0);
        self.current = propagation;
        Ok(Offering { device, captures, types, started })
    }

    /// A column of targets, and one for each scalar of a value.
    pub(super) fn collect_offers(&mut self, offering: Offering) -> Result<Result<Vec<Memory>, Fault>, Stop> {
        let Offering { device, captures, types, started } = offering;
        let mut records = match self.devices[device].records(&started)? {
            Ok(records) => records,
            Err(fault) => return Ok(Err(fault)),
        };
        let counts = records.chunks_mut(FAULT_WORDS + 1).map(|record| &mut record[FAULT_WORDS]);
        let total = counts.fold(0, |before, count| before + std::mem::replace(count, before)) as usize;
        let offers = self.room_for_offers(device, &types, total)?;
        with_buffers(&captures, offers.iter(), device, |captures, columns| {
            let operands = Operands { captures, columns, slices: None, registers: None };
            self.devices[device].complete(started, &records, operands)
        })?;
        let download = |column: &Column| {
            let array = &mut *column.borrow_mut();
            array.devices[device].valid = array.all();
            self.bring_to_host(array, &array.all())?;
            array.host.take().ok_or_else(|| self.no_memory(total))
        };
        offers.iter().map(download).collect::<Result<_, _>>().map(Ok)
    }

    fn room_for_offers(
        &mut self,
        device: usize,
        types: &[ScalarType],
        count: usize,
    ) -> Result<Vec<Column>, Stop> {
        let room = |&ty: &ScalarType| {
            let column = self.column(ty, count, self.everywhere.clone())?;
            self.widen(&mut column.borrow_mut(), device, 0..count)?;
            Ok(column)
        };
        types.iter().map(room).collect()
    }
}
