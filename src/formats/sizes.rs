//! The limits within which files are read.

use spp_placement::host::Host;

use super::flaw::Flaw;

/// The longest axis that a file may declare.
const MOST_PER_AXIS: u64 = i32::MAX as u64;

/// A declared extent, checked before anything is allocated for it.
pub(super) fn extent(declared: u64) -> Result<usize, String> {
    if declared > MOST_PER_AXIS {
        return Err(format!("an axis of {declared} is over the limit of {MOST_PER_AXIS}"));
    }
    Ok(declared as usize)
}

/// How many threads read a file.
pub(super) fn threads() -> usize {
    const MOST: usize = 16;
    Host::this().cores.min(MOST)
}

/// `count` zeros, where `count` is a file's claim that the memory may not meet.
pub(super) fn zeros<T: Clone + Default>(count: usize) -> Result<Vec<T>, Flaw> {
    // `vec!` aborts when it fails, but only it gets zeroed pages without touching them.
    let fits = count as u128 * size_of::<T>() as u128 <= Host::this().usable_bytes().into();
    if !fits || Vec::<T>::new().try_reserve_exact(count).is_err() {
        return Err(Flaw::new(format!("there is not enough memory for {count} numbers")));
    }
    Ok(vec![T::default(); count])
}
