//! Words that all ranks of a node share, through MPI's shared-memory window. Any thread may use them without
//! calling MPI, and no rank has to serve the others.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::{ptr, slice};

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use crate::pool::lock;

/// The word that follows those of the live window, or null. It is set once a rank has begun to end the job.
static LAST_WORD: Mutex<AtomicPtr<AtomicU64>> = Mutex::new(AtomicPtr::new(ptr::null_mut()));

/// Whether this is the first call on this node.
pub(super) fn claim_last_word() -> bool {
    let mut held = lock(&LAST_WORD);
    // SAFETY: a window takes its word away, under this lock, before it is freed.
    unsafe { held.get_mut().as_ref() }.is_none_or(|word| word.swap(1, Ordering::SeqCst) == 0)
}

pub(super) struct Window {
    handle: ffi::MPI_Win,
    first: *const AtomicU64,
    count: usize,
}

impl Window {
    /// `count` zeros. All ranks of `node` call this, and drop their windows before MPI is finalised.
    pub(super) fn new(node: &SimpleCommunicator, count: usize) -> Window {
        let (count, word) = (count + 1, size_of::<AtomicU64>());
        let own_bytes = if node.rank() == 0 { count * word } else { 0 };
        let (mut handle, mut base) = (MaybeUninit::uninit(), ptr::null_mut::<c_void>());
        let (mut bytes, mut unit, address) = (0, 0, (&raw mut base).cast());
        // SAFETY: the ranks of `node` share memory, and every pointer is to a value of the type that MPI writes
        // there. MPI ends the job on an error, so `handle` is set, and `base` is where rank 0's words lie.
        let window = unsafe {
            let (info, place) = (ffi::RSMPI_INFO_NULL, handle.as_mut_ptr());
            ffi::MPI_Win_allocate_shared(own_bytes as _, word as _, info, node.as_raw(), address, place);
            let handle = handle.assume_init();
            ffi::MPI_Win_shared_query(handle, 0, &mut bytes, &mut unit, address);
            Window { handle, first: address.cast::<*const AtomicU64>().read(), count }
        };
        assert!(window.first.is_aligned(), "bug in spp: MPI's shared window is not aligned");
        if node.rank() == 0 {
            window.all().iter().for_each(|word| word.store(0, Ordering::SeqCst));
        }
        node.barrier();
        *lock(&LAST_WORD).get_mut() = ptr::from_ref(&window.all()[count - 1]).cast_mut();
        window
    }

    pub(super) fn words(&self) -> &[AtomicU64] {
        &self.all()[..self.count - 1]
    }

    fn all(&self) -> &[AtomicU64] {
        // SAFETY: the window holds `count` aligned words while it lives, and they are only ever used as atomics.
        unsafe { slice::from_raw_parts(self.first, self.count) }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        *lock(&LAST_WORD).get_mut() = ptr::null_mut();
        // SAFETY: the handle is live, and nothing borrows the words any more.
        unsafe { ffi::MPI_Win_free(&mut self.handle) };
    }
}
