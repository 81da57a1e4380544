//! OpenCL drivers, their compilers and METIS install handlers for signals, which a process that embeds `spp` has not asked for.

use std::{mem, ptr};

/// Does `work`, and then puts back the handler that each standard signal had.
pub fn keeping_signals<T>(work: impl FnOnce() -> T) -> T {
    let read = |signal| {
        // SAFETY: zeros are a valid action, and without a new one the call only reads the present one into it.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (libc::sigaction(signal, ptr::null(), &mut action) == 0).then_some((signal, action))
        }
    };
    let before: Vec<_> = (1..=libc::SIGSYS).filter_map(read).collect();
    let result = work();
    for (signal, action) in before {
        if read(signal).is_some_and(|(_, now)| now.sa_sigaction != action.sa_sigaction) {
            // SAFETY: the process had this very action a moment ago.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    }
    result
}
