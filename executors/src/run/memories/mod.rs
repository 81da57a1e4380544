//! The memories of one rank, its host's and its devices', and the columns in them.

mod array;
mod buffers;
mod exchange;
mod moves;
mod schedule;
mod stored;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use scl_lang::tree::UnitKind;
use scl_lang::types::ScalarType;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::ranges::Ranges;
use spp_placement::residency::{Distribution, Distributions, Planner, Residency, Resident};
use spp_placement::walk::Launch;

pub(super) use array::{Array, Column, into_leaf, is_unique};
pub(super) use schedule::Schedule;
pub(super) use stored::{Key, Sliced, Stored};

use super::accounts::Accounts;
use super::error::Stop;
use crate::device::{Buffer, Device};
use crate::native::Memory;
use crate::ranks::Communicator;
use buffers::MessageBuffers;

pub(super) struct Memories<'a> {
    /// Device `d` is unit `d + 1` of the team.
    pub devices: Vec<Box<dyn Device>>,
    pub distributions: Distributions,
    comm: Communicator<'a>,
    accounts: Rc<Accounts<'a>>,
    planner: Planner,
    /// Empty between exchanges.
    buffers: MessageBuffers,
    /// By the layout of a pass, the points of this rank's units.
    spreads: RefCell<FxHashMap<u64, Rc<[Ranges]>>>,
    /// The least bytes of any rank, so that all refuse the same columns.
    pub memory: u64,
    serial: u64,
}

impl<'a> Memories<'a> {
    pub fn new(
        (memory, devices): (u64, Vec<Box<dyn Device>>),
        comm: Communicator<'a>,
        accounts: Rc<Accounts<'a>>,
    ) -> Memories<'a> {
        let (planner, buffers, distributions, spreads, serial) = Default::default();
        Memories { devices, comm, accounts, planner, buffers, distributions, spreads, memory, serial }
    }

    /// A column with no memory yet. All ranks refuse one that their shares of could not fit.
    pub fn column(
        &mut self,
        ty: ScalarType,
        len: usize,
        distribution: Rc<Distribution>,
    ) -> Result<Column, Stop> {
        if (len / self.comm.size()) as u128 * ty.bytes() as u128 > self.memory.into() {
            return Err(self.accounts.out_of_memory(len).into());
        }
        Ok(Rc::new(RefCell::new(self.array(ty, len, distribution))))
    }

    /// A column that every rank has computed or loaded whole.
    pub fn replicated(&mut self, memory: Memory) -> Column {
        let mut array = self.array(memory.ty(), memory.len(), self.distributions.everywhere());
        (array.held.on_host, array.host) = (array.all(), Some(memory));
        Rc::new(RefCell::new(array))
    }

    /// A column that the one device of the team has made.
    pub fn on_device(&mut self, buffer: Buffer) -> Column {
        let mut array = self.array(buffer.ty, buffer.window.len(), self.distributions.everywhere());
        array.held.devices[0] = Resident { valid: array.all(), window: Some(buffer.window.clone()) };
        array.buffers[0] = Some(buffer);
        Rc::new(RefCell::new(array))
    }

    /// This counts as start-up.
    pub fn load_library(&self, device: usize) -> Result<(), Stop> {
        let since = Instant::now();
        self.devices[device].load_library()?;
        self.accounts.add_startup(since.elapsed().as_secs_f64());
        Ok(())
    }

    /// Its contents are about to change.
    pub fn renew(&mut self, array: &mut Array) {
        (array.version, array.origin) = (self.next_serial(), self.accounts.current());
        (array.is_input, array.derived) = Default::default();
    }

    /// The host's copy, which it makes room for if there is none.
    pub fn host_of<'m>(&self, array: &'m mut Array) -> Result<&'m mut Memory, Stop> {
        // Scattered ghosts must not each take a huge page.
        let sparse =
            |memory: &Memory| memory.advise(0..if self.comm.size() > 1 { array.len } else { 0 }, false);
        let memory = array.host.take().or_else(|| Memory::new(array.ty, array.len).inspect(sparse));
        Ok(array.host.insert(memory.ok_or_else(|| self.accounts.no_memory(array.len))?))
    }

    /// Gives an index column its host copy back, if only a layout holds it.
    pub fn unpark(&self, column: &Column) -> Result<(), Stop> {
        let array = &mut *column.borrow_mut();
        if let Some(layout) = array.parked.take() {
            layout.restore_index(self.host_of(array)?.ints_mut());
        }
        Ok(())
    }

    /// The points of each of this rank's units in a pass, if that is spread.
    pub fn spread_points(&self, launch: &Launch<Column>) -> Option<Rc<[Ranges]>> {
        let (spread, rank) = (launch.spread.as_ref()?, self.comm.rank());
        let points = || (0..=self.devices.len()).map(|unit| spread.part(rank, unit)).collect();
        Some(self.spreads.borrow_mut().entry(spread.id).or_insert_with(points).clone())
    }

    /// Waits for the devices, and notes how long their kernels took.
    pub fn finish_devices(&self) -> Result<(), Stop> {
        for device in &self.devices {
            for (step, seconds) in device.finish()? {
                let entry = Entry { step, activity: Activity::Kernel, unit: UnitKind::OpenCl };
                self.accounts.add_beside(entry, Tally { seconds, ..Tally::default() });
            }
        }
        Ok(())
    }

    fn array(&mut self, ty: ScalarType, len: usize, distribution: Rc<Distribution>) -> Array {
        let (host, parked, derived, has_grown, is_input) = Default::default();
        let (held, buffers) =
            (Residency::nowhere(self.devices.len()), self.devices.iter().map(|_| None).collect());
        let (version, origin) = (self.next_serial(), self.accounts.current());
        Array {
            ty,
            len,
            has_grown,
            version,
            origin,
            is_input,
            distribution,
            held,
            host,
            parked,
            buffers,
            derived,
        }
    }

    /// A number that was not given before.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
