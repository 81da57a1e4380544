//! Transfers through pinned host memory, which a device reaches directly. A transfer goes in pieces through slots. One core
//! copies far less than the link carries, so a long transfer has a thread for each slot. An upload need not wait for the queue.

use std::sync::Mutex;
use std::{ptr, slice, thread};

use opencl3::Result;
use opencl3::event::Event;
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};

use super::{Block, Queue};
use crate::device::opencl::under_oclgrind;
use crate::pool::{self, lock};

const SLOT_BYTES: usize = if cfg!(test) { 16 } else { 2 << 20 };
/// With two, one piece is copied while another travels.
const SLOTS: (usize, usize) = (2, 8);

pub(super) struct Staging {
    slots: Vec<Slot>,
}

/// A buffer that the driver has allocated on the host, and that stays mapped. No kernel uses it.
struct Slot {
    buffer: Buffer<u8>,
    address: *mut u8,
    /// The upload that may still be using it.
    busy: Option<Event>,
}

// SAFETY: only the slot reaches its mapping, and any thread may use an OpenCL object.
unsafe impl Send for Slot {}

impl Staging {
    pub(super) fn new(queue: &Queue) -> Result<Staging> {
        // Oclgrind serves one thread.
        let count = if under_oclgrind() { 1 } else { pool::cores().clamp(SLOTS.0, SLOTS.1) };
        Ok(Staging { slots: (0..count).map(|_| Slot::new(queue)).collect::<Result<_>>()? })
    }

    pub(super) fn write(&mut self, queue: &Queue, block: &Block, offset: usize, bytes: &[u8]) -> Result<()> {
        let (commands, memory) = (&queue.commands, &mut *block.memory.borrow_mut());
        let memory = Mutex::new(memory);
        self.deal(bytes.chunks(SLOT_BYTES), |slot, at, piece| {
            let room = slot.room(piece.len())?;
            room.copy_from_slice(piece);
            // SAFETY: the slot stays mapped until the queue has finished, and is not touched before this has.
            let event = unsafe {
                commands.enqueue_write_buffer(&mut lock(&memory), CL_NON_BLOCKING, offset + at, room, &[])
            };
            slot.busy = Some(event?);
            commands.flush()
        })
    }

    pub(super) fn read(
        &mut self,
        queue: &Queue,
        block: &Block,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (commands, memory) = (&queue.commands, &*block.memory.borrow());
        self.deal(bytes.chunks_mut(SLOT_BYTES), |slot, at, piece| {
            let room = slot.room(piece.len())?;
            super::read_into(commands, memory, offset + at, room).map(|()| piece.copy_from_slice(room))
        })
    }

    /// The queue must finish afterwards.
    pub(super) fn unmap(self, queue: &Queue) {
        for Slot { buffer, address, .. } in self.slots {
            // SAFETY: the address is that of this mapping, and the queue is in order, so no transfer still uses it.
            _ = unsafe { queue.commands.enqueue_unmap_mem_object(buffer.get(), address.cast(), &[]) };
        }
    }

    /// Has each piece `carried` through some slot, given its offset. A single one takes the slot that was used longest ago.
    fn deal<P>(
        &mut self,
        pieces: impl ExactSizeIterator<Item = P> + Send,
        carry: impl Fn(&mut Slot, usize, P) -> Result<()> + Sync,
    ) -> Result<()> {
        self.slots.rotate_left(1);
        let (count, pieces) = (pieces.len(), Mutex::new(pieces.enumerate()));
        let work = |slot: &mut Slot| {
            let mut own = std::iter::from_fn(|| lock(&pieces).next());
            own.try_for_each(|(number, piece)| carry(slot, number * SLOT_BYTES, piece))
        };
        let (own, others) = self.slots.split_first_mut().expect("there is a slot");
        thread::scope(|scope| {
            // If one cannot start, the others take its pieces.
            let start = |slot| {
                thread::Builder::new()
                    .spawn_scoped(scope, || {
                        pool::unpin();
                        work(slot)
                    })
                    .ok()
            };
            let helpers: Vec<_> = others.iter_mut().take(count.saturating_sub(1)).filter_map(start).collect();
            let outcome = work(own);
            helpers.into_iter().map(|helper| helper.join().expect("bug in spp")).fold(outcome, Result::and)
        })
    }
}

impl Slot {
    fn new(queue: &Queue) -> Result<Slot> {
        let (flags, access) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the driver allocates the memory, so the host pointer must be null.
        let buffer = unsafe { Buffer::create(&queue.context, flags, SLOT_BYTES, ptr::null_mut()) }?;
        let mut address = ptr::null_mut();
        // SAFETY: the range is the buffer's own, and the call blocks until `address` is valid.
        unsafe {
            queue.commands.enqueue_map_buffer(&buffer, CL_BLOCKING, access, 0, SLOT_BYTES, &mut address, &[])
        }?;
        Ok(Slot { buffer, address: address.cast(), busy: None })
    }

    /// Its first `bytes`, once no transfer uses them.
    fn room(&mut self, bytes: usize) -> Result<&mut [u8]> {
        self.busy.take().map_or(Ok(()), |event| event.wait())?;
        // SAFETY: the mapping has `SLOT_BYTES`, lives as long as the slot, and the driver has done with it.
        Ok(unsafe { slice::from_raw_parts_mut(self.address, bytes.min(SLOT_BYTES)) })
    }
}
