//! The unsafe calls into an OpenCL driver, behind a queue and the memory that belongs to it.
//!
//! The driver never holds a caller's pointer after a transfer returns. It checks their ranges,
//! and keeps a released block alive until the commands that use it are done.

mod staging;

use std::cell::RefCell;
use std::ptr;
use std::time::{Duration, Instant};

use opencl3::Result;
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::error_codes::{
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_SUCCESS, ClError, DLOPEN_RUNTIME_LOAD_FAILED,
};
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING, cl_event, cl_mem};
use staging::Staging;

use crate::device::Error;

/// How long the host stays awake for a result. A core that sleeps takes longer to wake than a short kernel takes to run.
const WAKEFUL: Duration = Duration::from_micros(500);

pub(super) struct Queue {
    /// If transfers go through pinned memory.
    staging: Option<RefCell<Staging>>,
    commands: CommandQueue,
    pub(super) context: Context,
    pub(super) device: Device,
}

/// An allocation on a device; never empty.
pub(super) struct Block {
    memory: RefCell<Buffer<u8>>,
    pub(super) bytes: usize,
}

/// What one parameter of a kernel gets.
#[derive(Clone, Copy)]
pub(super) enum Parameter<'a> {
    /// A `long` or a `ulong`.
    Word(u64),
    /// A `global` pointer, null if `None`.
    Pointer(Option<&'a Block>),
    /// This many bytes of `local` memory for each work-group.
    Local(usize),
}

impl Error {
    pub(super) fn driver(action: &'static str) -> impl Fn(ClError) -> Error {
        // Drivers allocate lazily, so any command can find the device full.
        move |cause| match cause {
            ClError(CL_MEM_OBJECT_ALLOCATION_FAILURE) => Error::Full,
            _ => Error::Driver { action, cause: cause.to_string() },
        }
    }
}

impl Queue {
    pub(super) fn open(device: Device, pins: bool) -> Result<Queue> {
        let context = Context::from_device(&device)?;
        let commands = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
        let mut queue = Queue { staging: None, commands, context, device };
        queue.staging = pins.then(|| Staging::new(&queue)).transpose()?.map(RefCell::new);
        Ok(queue)
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<Block> {
        // SAFETY: the flags ask for no host memory, so the host pointer must be null.
        let memory = unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) }?;
        Ok(Block { memory: RefCell::new(memory), bytes })
    }

    pub(super) fn fill(&self, block: &Block, byte: u8) -> Result<()> {
        let memory = &mut block.memory.borrow_mut();
        // SAFETY: the driver copies the pattern before it returns, and the range is the block's own.
        unsafe { self.commands.enqueue_fill_buffer(memory, &[byte], 0, block.bytes, &[]) }.map(drop)
    }

    pub(super) fn write(&self, block: &Block, offset: usize, bytes: &[u8]) -> Result<()> {
        if let Some(staging) = &self.staging {
            return staging.borrow_mut().write(self, block, offset, bytes);
        }
        let memory = &mut block.memory.borrow_mut();
        // SAFETY: the call blocks, so `bytes` outlives the driver's use of it.
        unsafe { self.commands.enqueue_write_buffer(memory, CL_BLOCKING, offset, bytes, &[]) }.map(drop)
    }

    pub(super) fn read(&self, block: &Block, offset: usize, bytes: &mut [u8]) -> Result<()> {
        if let Some(staging) = &self.staging {
            return staging.borrow_mut().read(self, block, offset, bytes);
        }
        read_into(&self.commands, &block.memory.borrow(), offset, bytes)
    }

    /// Each end is a block and an offset in it. They may be the same block.
    pub(super) fn copy(&self, from: (&Block, usize), to: (&Block, usize), bytes: usize) -> Result<()> {
        let (queue, source, target) = (self.commands.get(), from.0.handle(), to.0.handle());
        // SAFETY: the three handles are alive while they are borrowed, and the wait list is empty. The driver
        // refuses ranges that overlap or lie outside their blocks.
        let event = unsafe {
            opencl3::command_queue::enqueue_copy_buffer(
                queue,
                source,
                target,
                from.1,
                to.1,
                bytes,
                0,
                ptr::null(),
            )
        };
        drop(Event::new(event?));
        Ok(())
    }

    /// Queues `layers` times at least `items` work-items, in whole groups of `group`.
    pub(super) fn launch(
        &self,
        kernel: &Kernel,
        parameters: &[Parameter],
        shape: [usize; 2],
        group: usize,
    ) -> Result<()> {
        self.enqueue(kernel, parameters, (shape, group), None)
    }

    /// The same with an event, which holds its times.
    pub(super) fn launch_timed(
        &self,
        kernel: &Kernel,
        parameters: &[Parameter],
        shape: [usize; 2],
        group: usize,
    ) -> Result<Event> {
        let mut event = ptr::null_mut();
        self.enqueue(kernel, parameters, (shape, group), Some(&mut event)).map(|()| Event::new(event))
    }

    fn enqueue(
        &self,
        kernel: &Kernel,
        parameters: &[Parameter],
        ([items, layers], group): ([usize; 2], usize),
        event: Option<&mut cl_event>,
    ) -> Result<()> {
        for (index, parameter) in (0..).zip(parameters) {
            match parameter {
                // SAFETY: the driver checks the size against the parameter's, and copies the value.
                Parameter::Word(word) => unsafe { kernel.set_arg(index, word) }?,
                // SAFETY: the driver checks that the parameter is `local`, and the size against the device's.
                Parameter::Local(bytes) => unsafe { kernel.set_arg_local_buffer(index, *bytes) }?,
                Parameter::Pointer(block) => {
                    let handle = block.map_or(ptr::null_mut(), Block::handle);
                    // SAFETY: the handle is null, which OpenCL allows, or that of a live block.
                    unsafe { kernel.set_arg(index, &handle) }?;
                }
            }
        }
        let (global, local) = ([items.max(1).next_multiple_of(group), layers], [group, 1]);
        let (global, local) = (global.as_ptr(), local.as_ptr());
        let (loader, event) = (cl3::load_library().as_ref(), event.map_or(ptr::null_mut(), ptr::from_mut));
        // The loader is called directly, since opencl3 always asks for an event. It reads two values from each size. The kernel is
        // generated code, which checks its indices, and its buffers hold the windows that the plan's access analysis asks for.
        let status = loader.ok().and_then(|loader| {
            loader.clEnqueueNDRangeKernel(
                self.commands.get(),
                kernel.get(),
                2,
                ptr::null(),
                global,
                local,
                0,
                ptr::null(),
                event,
            )
        });
        match status.unwrap_or(DLOPEN_RUNTIME_LOAD_FAILED) {
            CL_SUCCESS => Ok(()),
            code => Err(ClError(code)),
        }
    }

    pub(super) fn flush(&self) -> Result<()> {
        self.commands.flush()
    }

    pub(super) fn finish(&self) -> Result<()> {
        self.commands.finish()
    }
}

fn read_into(commands: &CommandQueue, memory: &Buffer<u8>, offset: usize, bytes: &mut [u8]) -> Result<()> {
    // SAFETY: nothing returns before the wait, so `bytes` is written only while it is borrowed.
    let event = unsafe { commands.enqueue_read_buffer(memory, CL_NON_BLOCKING, offset, bytes, &[]) }?;
    let (since, has_started) = (Instant::now(), commands.flush().is_ok());
    while has_started
        && since.elapsed() < WAKEFUL
        && event.command_execution_status().is_ok_and(|status| status.0 > CL_COMPLETE)
    {
        std::thread::yield_now();
    }
    event.wait()
}

impl Drop for Queue {
    /// A driver's threads crash if the process exits under a running kernel.
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            staging.into_inner().unmap(self);
        }
        _ = self.finish();
    }
}

impl Block {
    fn handle(&self) -> cl_mem {
        self.memory.borrow().get()
    }
}
