//! Ends all workers when one fails, with one message.
//!
//! The first failure on a node requests a cancellation, which its threads and ranks share. They take no further task, item or
//! step, and meet at the end of the form to agree on the fault. Compiled code cannot be interrupted, so if some of it
//! is still running after a grace period, a watchdog reports the fault and ends the process.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use scl_lang::fault::Fault;

use super::error::{Error, GiveUp};
use crate::pool::lock;

const GRACE: Duration = Duration::from_secs(2);

pub struct Cancellation<'a> {
    requested: &'a AtomicU64,
    fault: Mutex<Option<Fault>>,
    give_up: Option<GiveUp>,
    /// Dropping the sender calls it off.
    watchdog: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl<'a> Cancellation<'a> {
    /// Every rank makes one, before they next meet.
    pub fn new(requested: &'a AtomicU64, give_up: Option<GiveUp>) -> Cancellation<'a> {
        requested.store(0, Ordering::SeqCst);
        Cancellation { requested, fault: Mutex::default(), give_up, watchdog: Mutex::default() }
    }

    pub fn is_requested(&self) -> bool {
        self.requested.load(Ordering::Relaxed) != 0
    }

    /// The fault for which this process requested it.
    pub fn fault(&self) -> Option<Fault> {
        lock(&self.fault).clone()
    }

    /// Only the first fault is kept, so that of a worker that the cancellation stopped never is.
    pub fn request(&self, fault: Option<&Fault>) {
        let is_first = self.requested.swap(1, Ordering::SeqCst) == 0;
        let Some(fault) = fault.filter(|_| is_first).cloned() else { return };
        *lock(&self.fault) = Some(fault.clone());
        let Some(give_up) = self.give_up.clone() else { return };
        let (call_off, called_off) = mpsc::channel();
        let watch = move || {
            if called_off.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
                give_up(Error::Fault(fault));
            }
        };
        *lock(&self.watchdog) = thread::Builder::new().spawn(watch).ok().map(|thread| (call_off, thread));
    }
}

impl Drop for Cancellation<'_> {
    /// If the watchdog has begun to report, this never returns, and so nobody reports again.
    fn drop(&mut self) {
        if let Some((call_off, thread)) = lock(&self.watchdog).take() {
            drop(call_off);
            drop(thread.join());
        }
    }
}
