//! Reports an error of the MPI library in its own words. Left alone, it would end the job with the error's code as
//! the status, and a launcher that has been told to be quiet would say nothing more.

use std::ffi::{CStr, c_int};
use std::mem::{self, MaybeUninit};

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

use super::World;

type Handler = unsafe extern "C" fn(*mut ffi::MPI_Comm, *mut c_int);
type VariadicHandler = unsafe extern "C" fn(*mut ffi::MPI_Comm, *mut c_int, ...);

/// Communicators that are made from `world` inherit this.
pub(super) fn end_on_error(world: &SimpleCommunicator) {
    let mut handle = MaybeUninit::uninit();
    // SAFETY: on Linux a function may ignore the further arguments of a variadic call. Until this handler is set,
    // MPI ends the job on an error, so `handle` has been written when it is read.
    unsafe {
        let handler = mem::transmute::<Handler, VariadicHandler>(report);
        ffi::MPI_Comm_create_errhandler(Some(handler), handle.as_mut_ptr());
        ffi::MPI_Comm_set_errhandler(world.as_raw(), handle.assume_init());
        ffi::MPI_Errhandler_free(handle.as_mut_ptr());
    }
}

unsafe extern "C" fn report(_: *mut ffi::MPI_Comm, code: *mut c_int) {
    let (mut text, mut length) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: MPI passes its code, and writes no more than this constant says.
    unsafe { ffi::MPI_Error_string(*code, text.as_mut_ptr().cast(), &mut length) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    World::fail(format!("the MPI library failed: {text}"))
}
