//! The stacks of the threads that check and run programs, whose nesting and recursion may be deep.

use rustix::process::{Resource, getrlimit};

/// Enough for the deepest nesting and recursion that SCL allows. Only what is touched takes memory.
const AMPLE: u64 = 1 << 30;
/// What a thread usually gets on Linux.
const USUAL: u64 = 8 << 20;
/// The fraction of a limit that one set of threads may take.
const SHARE: u64 = 16;

/// An interpreter that has less than this left at a call goes on in a new stretch of [`STACK_GROWTH`], so any thread can
/// recurse to the limit.
pub(crate) const STACK_MARGIN: usize = 1 << 20;
pub(crate) const STACK_GROWTH: usize = 32 << 20;

/// What `ulimit -d` and `ulimit -v` allow, if either is set. A stack counts against them in full, touched or not.
pub fn address_limit() -> Option<u64> {
    [Resource::Data, Resource::As].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

/// For each of so many threads.
pub fn bytes(threads: usize) -> usize {
    let share = |limit: u64| (limit / SHARE / threads.max(1) as u64).clamp(USUAL, AMPLE);
    address_limit().map_or(AMPLE, share) as usize
}
