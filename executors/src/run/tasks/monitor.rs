//! State that threads change under a lock, and wait on. They spin briefly before they sleep, as the pool's do.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::pool::{lock, spin_until};

pub struct Monitor<T> {
    /// `None` once it is broken.
    state: Mutex<Option<T>>,
    changes: AtomicU64,
    sleepers: AtomicUsize,
    changed: Condvar,
    spin: Duration,
}

/// Some thread has failed, so what the others wait for may never come.
pub struct Broken;

/// Breaks the monitor if its thread panics.
pub struct Guard<'a, T>(&'a Monitor<T>);

impl<T> Monitor<T> {
    pub fn new(state: T, spin: Duration) -> Monitor<T> {
        let (changes, sleepers, changed) = Default::default();
        Monitor { state: Mutex::new(Some(state)), changes, sleepers, changed, spin }
    }

    /// Waits until `attempt` gives something, which is taken to have changed the state.
    pub fn when<R>(&self, mut attempt: impl FnMut(&mut T) -> Option<R>) -> Result<R, Broken> {
        let mut state = lock(&self.state);
        loop {
            if let Some(result) = attempt(state.as_mut().ok_or(Broken)?) {
                self.signal();
                return Ok(result);
            }
            let seen = self.changes.load(Ordering::Relaxed);
            let has_changed = || self.changes.load(Ordering::Relaxed) != seen;
            drop(state);
            spin_until(self.spin, has_changed);
            state = lock(&self.state);
            self.sleepers.fetch_add(1, Ordering::Relaxed);
            state =
                self.changed.wait_while(state, |_| !has_changed()).unwrap_or_else(PoisonError::into_inner);
            self.sleepers.fetch_sub(1, Ordering::Relaxed);
        }
    }

    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R, Broken> {
        let mut change = Some(change);
        self.when(|state| change.take().map(|change| change(state)))
    }

    /// Ends every wait, now and later.
    pub fn break_off(&self) {
        let mut state = lock(&self.state);
        *state = None;
        self.signal();
    }

    pub fn guard(&self) -> Guard<'_, T> {
        Guard(self)
    }

    /// The lock is held, which orders both counters.
    fn signal(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
        if self.sleepers.load(Ordering::Relaxed) > 0 {
            self.changed.notify_all();
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.break_off();
        }
    }
}
