//! Words that all ranks of a node share, through MPI's shared-memory window. Any thread may use them without
//! calling MPI, and no rank has to serve the others. Where MPI offers no such window, each rank has its own words.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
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
    /// If every rank has one, even one that cannot be shared.
    handle: Option<ffi::MPI_Win>,
    shared: Option<NonNull<AtomicU64>>,
    own: Box<[AtomicU64]>,
}

impl Window {
    /// `count` zeros. All ranks of `node` call this, and drop their windows before MPI is finalised.
    pub(super) fn new(node: &SimpleCommunicator, count: usize) -> Window {
        let own: Box<[AtomicU64]> = (0..=count).map(|_| AtomicU64::new(0)).collect();
        let own_bytes = if node.rank() == 0 { size_of_val(&*own) } else { 0 };
        let (mut handle, mut base) = (MaybeUninit::uninit(), ptr::null_mut::<AtomicU64>());
        let (mut bytes, mut unit, address) = (0, 0, (&raw mut base).cast::<c_void>());
        let everywhere = |holds: bool| {
            let mut all = vec![false; node.size() as usize];
            node.all_gather_into(&holds, &mut all[..]);
            !all.contains(&false)
        };
        // SAFETY: the ranks of `node` share memory, and every pointer is to a value of the type that MPI writes
        // there. `handle` is read only after the call that sets it has succeeded.
        let (handle, is_shared) = unsafe {
            let (info, place, word) = (ffi::RSMPI_INFO_NULL, handle.as_mut_ptr(), size_of::<AtomicU64>());
            ffi::MPI_Comm_set_errhandler(node.as_raw(), ffi::RSMPI_ERRORS_RETURN);
            let made =
                ffi::MPI_Win_allocate_shared(own_bytes as _, word as _, info, node.as_raw(), address, place);
            let handle = everywhere(made == 0).then(|| handle.assume_init());
            let is_found = handle.is_some_and(|handle| {
                ffi::MPI_Win_set_errhandler(handle, ffi::RSMPI_ERRORS_RETURN);
                ffi::MPI_Win_shared_query(handle, 0, &mut bytes, &mut unit, address) == 0
            });
            (handle, everywhere(is_found && bytes as usize >= size_of_val(&*own) && base.is_aligned()))
        };
        let window = Window { handle, shared: NonNull::new(base).filter(|_| is_shared), own };
        if node.rank() == 0 {
            window.all().iter().for_each(|word| word.store(0, Ordering::SeqCst));
        }
        node.barrier();
        *lock(&LAST_WORD).get_mut() = ptr::from_ref(&window.all()[count]).cast_mut();
        window
    }

    pub(super) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    pub(super) fn words(&self) -> &[AtomicU64] {
        &self.all()[..self.own.len() - 1]
    }

    fn all(&self) -> &[AtomicU64] {
        // SAFETY: the window holds as many aligned words while it lives, and they are only ever used as atomics.
        self.shared
            .map_or(&self.own, |first| unsafe { slice::from_raw_parts(first.as_ptr(), self.own.len()) })
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        *lock(&LAST_WORD).get_mut() = ptr::null_mut();
        if let Some(handle) = &mut self.handle {
            // SAFETY: the handle is live, and nothing borrows the words any more.
            unsafe { ffi::MPI_Win_free(handle) };
        }
    }
}
