//! Blocks of a device's memory. A dropped buffer's block is kept for the next of about its size, so a steady loop
//! allocates nothing. Kernels still queued on it are safe, since the queue is in order.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use scl_lang::types::ScalarType;

use super::driver::{Block, Queue};
use crate::device::{Buffer, Error, Handle};

/// Bounds the search for a spare block.
const MOST_SPARES: usize = 128;
/// The bytes that spare blocks may take even in a program that uses fewer.
const SPARE_ALLOWANCE: u64 = 64 << 20;

struct Lease {
    /// `None` only while it is dropped.
    block: Option<Block>,
    pool: Rc<RefCell<Pool>>,
}

pub(super) struct Pool {
    /// Oldest first.
    spares: VecDeque<Block>,
    in_use: u64,
    /// The bytes given back since the queue was last empty. The driver holds them until their commands have run.
    released: u64,
    peak: u64,
    memory: u64,
    largest_buffer: u64,
}

pub(super) fn block(buffer: &Buffer) -> &Block {
    buffer.memory.get::<Lease>().block.as_ref().expect("a buffer has its block until it is dropped")
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            let mut pool = self.pool.borrow_mut();
            pool.in_use -= block.bytes as u64;
            pool.spares.push_back(block);
        }
    }
}

impl Pool {
    pub(super) fn new(memory: u64, largest_buffer: u64) -> Rc<RefCell<Pool>> {
        let spares = VecDeque::new();
        Rc::new(RefCell::new(Pool { spares, in_use: 0, released: 0, peak: 0, memory, largest_buffer }))
    }

    pub(super) fn lease(
        pool: &Rc<RefCell<Pool>>,
        queue: &Queue,
        ty: ScalarType,
        window: Range<usize>,
    ) -> Result<Buffer, Error> {
        // OpenCL has no empty buffers.
        let block = pool.borrow_mut().take(queue, window.len().max(1) as u128 * ty.bytes() as u128)?;
        Ok(Buffer { ty, window, memory: Handle::new(Lease { block: Some(block), pool: pool.clone() }) })
    }

    fn take(&mut self, queue: &Queue, bytes: u128) -> Result<Block, Error> {
        if bytes > self.largest_buffer.into() {
            return Err(Error::BufferTooLarge { bytes, limit: self.largest_buffer });
        }
        let bytes = bytes as usize;
        // The latest is the likeliest to be in a cache.
        let fitting =
            self.spares.iter().rposition(|spare| (bytes..=bytes + bytes / 8).contains(&spare.bytes));
        let block = match fitting.and_then(|position| self.spares.remove(position)) {
            Some(block) => block,
            None => {
                self.make_room(queue, bytes as u64)?;
                queue.allocate(bytes).map_err(Error::driver("allocate a buffer"))?
            }
        };
        self.in_use += block.bytes as u64;
        self.peak = self.peak.max(self.in_use);
        Ok(block)
    }

    /// Drivers allocate lazily, and would report a full device from some later command, if at all.
    fn make_room(&mut self, queue: &Queue, bytes: u64) -> Result<(), Error> {
        let needed = self.in_use + bytes;
        let free = self.memory.checked_sub(needed);
        let free = free.ok_or(Error::OutOfMemory { bytes: needed, limit: self.memory })?;
        let allowed = self.peak.max(SPARE_ALLOWANCE).min(free / 2);
        let mut spare: u64 = self.spares.iter().map(|block| block.bytes as u64).sum();
        while (spare > allowed || self.spares.len() > MOST_SPARES)
            && let Some(oldest) = self.spares.pop_front()
        {
            spare -= oldest.bytes as u64;
            self.released += oldest.bytes as u64;
        }
        if self.released > SPARE_ALLOWANCE.min(free / 2) {
            queue.finish().map_err(Error::driver("run a kernel"))?;
            self.released = 0;
        }
        Ok(())
    }
}
