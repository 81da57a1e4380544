//! Ends all workers when one fails, with one message.
//!
//! The first failure on a node requests a cancellation, which its threads and ranks share. They take no further task, item or
//! step, and meet at the end of the form to agree on the fault. Compiled code cannot be interrupted, so if some of it
//! is still running after a grace period, a watchdog reports the fault and ends the process.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use scl_lang::fault::{Fault, FaultKind};

use crate::pool::lock;
use crate::run::Error;
use crate::run::executor::{Executor, Stop};

const GRACE: Duration = Duration::from_secs(2);

/// Reports an error and ends the process, with any other ranks.
pub type GiveUp = Arc<dyn Fn(Error) + Send + Sync>;

pub struct Cancellation<'a> {
    requested: &'a AtomicU64,
    /// If this process requested it.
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

impl Executor<'_> {
    /// What stops a worker because another has failed. The other's fault takes its place on the way out.
    pub(in crate::run) fn interruption(&self) -> Fault {
        self.fault(FaultKind::Kernel("another task has failed".into()), &[])
    }

    /// Several ranks could stop only if all saw the cancellation at the same step, so they go on.
    pub(in crate::run) fn stop_if_cancelled(&self) -> Result<(), Stop> {
        if self.team.ranks == 1 && self.cancellation.is_requested() {
            Err(self.interruption().into())
        } else {
            Ok(())
        }
    }

    /// Cancels if `outcome` is a failure.
    pub(super) fn announce<T>(&self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        outcome.inspect_err(|stop| match stop {
            Stop::Together(Error::Fault(fault)) => self.cancellation.request(Some(fault)),
            _ => self.cancellation.request(None),
        })
    }

    /// `own` if every rank's is `Ok`, and otherwise one fault for all.
    pub(super) fn agree<T>(&self, own: Result<T, Stop>) -> Result<T, Stop> {
        if matches!(own, Err(Stop::Alone(_))) {
            return own;
        }
        let known = own.as_ref().err().and_then(|_| lock(&self.cancellation.fault).clone());
        let all = self.gather(&[own.is_err().into(), known.is_some().into()]);
        match all.chunks(2).position(|rank| rank[1] != 0) {
            Some(rank) => Err(self.fault_of(rank, known).into()),
            None if all.contains(&1) => Err(self.interruption().into()),
            None => own,
        }
    }
}
