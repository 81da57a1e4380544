//! Transfers through pinned host memory, which a device reaches directly. A transfer goes in pieces through two slots in
//! turn, so the host copies one piece while the other travels, and an upload need not wait for the queue.

use std::{ptr, slice};

use opencl3::Result;
use opencl3::event::Event;
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};

use super::{Block, Queue};

const SLOT_BYTES: usize = if cfg!(test) { 16 } else { 4 << 20 };

pub(super) struct Staging {
    slots: [Slot; 2],
}

/// A buffer that the driver has allocated on the host, and that stays mapped. No kernel uses it.
struct Slot {
    buffer: Buffer<u8>,
    address: *mut u8,
    /// The transfer that may still be using it.
    busy: Option<Event>,
}

impl Staging {
    pub(super) fn new(queue: &Queue) -> Result<Staging> {
        Ok(Staging { slots: [Slot::new(queue)?, Slot::new(queue)?] })
    }

    pub(super) fn write(&mut self, queue: &Queue, block: &Block, offset: usize, bytes: &[u8]) -> Result<()> {
        for (at, piece) in (offset..).step_by(SLOT_BYTES).zip(bytes.chunks(SLOT_BYTES)) {
            let (slot, memory) = (self.next(), &mut block.memory.borrow_mut());
            let room = slot.room(piece.len())?;
            room.copy_from_slice(piece);
            // SAFETY: the slot stays mapped until the queue has finished, and is not touched before this has.
            let event =
                unsafe { queue.commands.enqueue_write_buffer(memory, CL_NON_BLOCKING, at, room, &[]) };
            slot.busy = Some(event?);
            queue.flush()?;
        }
        Ok(())
    }

    pub(super) fn read(
        &mut self,
        queue: &Queue,
        block: &Block,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        let mut travelling = None;
        for (at, piece) in (offset..).step_by(SLOT_BYTES).zip(bytes.chunks_mut(SLOT_BYTES)) {
            let (slot, memory) = (self.next(), &block.memory.borrow());
            let room = slot.room(piece.len())?;
            // SAFETY: as for `write`.
            let event = unsafe { queue.commands.enqueue_read_buffer(memory, CL_NON_BLOCKING, at, room, &[]) };
            slot.busy = Some(event?);
            queue.flush()?;
            if let Some(earlier) = travelling.replace(piece) {
                earlier.copy_from_slice(self.slots[1].room(earlier.len())?);
            }
        }
        travelling
            .map_or(Ok(()), |last| self.slots[0].room(last.len()).map(|room| last.copy_from_slice(room)))
    }

    /// The queue must finish afterwards.
    pub(super) fn unmap(self, queue: &Queue) {
        for Slot { buffer, address, .. } in self.slots {
            // SAFETY: the address is that of this mapping, and the queue is in order, so no transfer still uses it.
            _ = unsafe { queue.commands.enqueue_unmap_mem_object(buffer.get(), address.cast(), &[]) };
        }
    }

    /// The slot that was used longer ago, which becomes the first.
    fn next(&mut self) -> &mut Slot {
        self.slots.swap(0, 1);
        &mut self.slots[0]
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
