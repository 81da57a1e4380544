//! Persistent CPU workers. A call hands one closure to several of them and returns when all have finished; the
//! caller is worker 0. Waiting threads spin briefly before they sleep, so calls in quick succession make no
//! system call.

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const WORKER_SPIN: Duration = Duration::from_micros(100);
/// Longer than it takes to wake a worker, or the two would go on putting each other to sleep.
const CALLER_SPIN: Duration = Duration::from_millis(2);
const SPINS_PER_CLOCK_READ: usize = 64;

pub struct Pool {
    threads: usize,
    /// Fewer than `threads - 1` if the system refused a thread; the caller then does that share too.
    workers: Vec<Arc<Mailbox>>,
    /// The number that the caller has in the pool that started the workers.
    first: usize,
    /// Of the workers, unless they are borrowed from another pool.
    handles: Vec<JoinHandle<()>>,
    /// Held for the length of a call.
    busy: Mutex<()>,
    caller_spin: Duration,
    pinned_caller: Option<libc::pid_t>,
    /// Of a part of another pool.
    _lease: Option<Arc<()>>,
}

/// Ends the process if a part outlives its split, since two pools could then post to one worker. A panic could be caught.
#[derive(Default)]
struct Leases(Arc<()>);

impl Drop for Leases {
    fn drop(&mut self) {
        if Arc::get_mut(&mut self.0).is_none() {
            eprintln!("bug in spp: a part of a pool outlives its split");
            std::process::abort();
        }
    }
}

impl Pool {
    /// With `pin`, worker `t` keeps to CPU number `pin + t` of those that the process started with.
    pub fn new(threads: usize, pin: Option<usize>, spin: bool) -> Pool {
        let spin_for = |time| if spin { time } else { Duration::ZERO };
        let cpu_of = |worker: usize| Some(CPUS[(pin? + worker).checked_rem(CPUS.len())?]);
        // Generated code recurses on the worker's stack.
        let stack = scl_lang::stack::bytes(threads);
        #[cfg(target_env = "gnu")]
        if scl_lang::stack::address_limit().is_some() {
            // SAFETY: it only sets a number. Each arena of `malloc` would take 64 MiB of that limit.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, 2) };
        }
        let spawn = |worker| {
            let mailbox = Arc::new(Mailbox::default());
            let (own, cpu, spin) = (mailbox.clone(), cpu_of(worker), spin_for(WORKER_SPIN));
            let builder = thread::Builder::new().name(format!("worker {worker}")).stack_size(stack);
            let handle = builder.spawn(move || {
                cpu.map_or_else(unpin, |cpu| keep_to(THIS_THREAD, &[cpu]));
                own.serve(worker, spin);
            });
            Some((mailbox, handle.ok()?))
        };
        let (workers, handles) = (1..threads).map_while(spawn).unzip();
        let pinned_caller = cpu_of(0).map(|cpu| {
            keep_to(THIS_THREAD, &[cpu]);
            // SAFETY: `gettid` has no preconditions.
            unsafe { libc::gettid() }
        });
        let (busy, caller_spin) = (Mutex::new(()), spin_for(CALLER_SPIN));
        Pool { threads, workers, first: 0, handles, busy, caller_spin, pinned_caller, _lease: None }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The most threads that a call runs at the same time, so that they may wait for each other.
    pub fn side_by_side(&self) -> usize {
        if self.busy.try_lock().is_ok() { self.workers.len() + 1 } else { 1 }
    }

    /// How long a thread that waits for another should spin before it sleeps.
    pub fn spin(&self) -> Duration {
        self.caller_spin
    }

    /// Calls `job` with each of `0..threads`, side by side. Inside another call they run one after another.
    pub fn run(&self, threads: usize, job: &(dyn Fn(usize) + Sync)) {
        let Some(busy) = (threads > 1).then(|| self.busy.try_lock().ok()).flatten() else {
            return (0..threads).for_each(job);
        };
        let helpers = self.workers.len().min(threads - 1);
        self.beside(busy, 1..=helpers, job, || {
            std::iter::once(0).chain(helpers + 1..threads).for_each(job);
            // A short job is done here before a worker has woken up for it.
            (1..=helpers).filter(|helper| self.workers[helper - 1].posted.take_back()).for_each(job);
        });
    }

    /// Returns once all workers are awake, and so would start on a call at once.
    pub fn rouse(&self) {
        let (threads, awake) = (self.side_by_side(), AtomicUsize::new(0));
        self.run(threads, &|_| {
            awake.fetch_add(1, Ordering::Relaxed);
            while awake.load(Ordering::Relaxed) < threads {
                thread::yield_now();
            }
        });
    }

    /// Divides it into pools of these `sizes`, and has the first thread of each work with its pool, all at once: this
    /// thread does `first`, and the others `others` of their pool's position. If it has too few threads, new ones
    /// stand in. `None` if the system refuses those. No part may be kept.
    pub fn split<T: Send>(
        &self,
        sizes: &[usize],
        first: impl FnOnce(Pool) -> T,
        others: impl Fn(usize, Pool) -> T + Sync,
    ) -> Option<Vec<T>> {
        let starts: Vec<usize> =
            sizes.iter().scan(0, |end, size| Some(mem::replace(end, *end + size))).collect();
        let total: usize = sizes.iter().sum();
        if total > 1 + self.workers.len() {
            let larger = Some(Pool::new(total, None, false)).filter(|pool| total == 1 + pool.workers.len());
            return larger?.split(sizes, first, others);
        }
        let leases = Leases::default();
        let part = |k: usize| Pool {
            threads: sizes[k],
            workers: self.workers[starts[k]..][..sizes[k] - 1].to_vec(),
            first: self.first + starts[k],
            handles: Vec::new(),
            busy: Mutex::new(()),
            caller_spin: self.caller_spin,
            pinned_caller: None,
            _lease: Some(leases.0.clone()),
        };
        let results: Vec<_> = sizes.iter().map(|_| Mutex::new(None)).collect();
        let lead = |worker: usize| {
            let k = starts.partition_point(|&start| start < worker);
            *lock(&results[k]) = Some(others(k, part(k)));
        };
        let own = || *lock(&results[0]) = Some(first(part(0)));
        self.beside(lock(&self.busy), starts[1..].iter().copied(), &lead, own);
        drop(leases);
        results.iter().map(|result| lock(result).take()).collect()
    }

    /// Has each of `helpers` call `job` with its number while this thread does `own`, and waits for them.
    fn beside(
        &self,
        busy: MutexGuard<()>,
        helpers: impl Iterator<Item = usize> + Clone,
        job: &(dyn Fn(usize) + Sync),
        own: impl FnOnce(),
    ) {
        let (mailboxes, first) = (helpers.map(|helper| &self.workers[helper - 1]), self.first);
        let job = move |worker: usize| job(worker - first);
        // SAFETY: only the lifetime changes, and this function neither returns nor unwinds before each helper has
        // reported that it is done with the job.
        let erased = unsafe { mem::transmute::<&(dyn Fn(usize) + Sync), Job>(&job) };
        for mailbox in mailboxes.clone() {
            // SAFETY: `busy` is held, and the call before this one waited for all its helpers. The parts of a split
            // have different workers, none of which leads one, and are used only while it holds the whole.
            unsafe { mailbox.post(Some(erased)) };
        }
        let mut panicked = panic::catch_unwind(AssertUnwindSafe(own)).err();
        for mailbox in mailboxes {
            panicked = mailbox.collect(self.caller_spin).or(panicked);
        }
        drop(busy);
        if let Some(payload) = panicked {
            panic::resume_unwind(payload);
        }
    }

    /// `f` of each of `0..chunks`. With as many chunks as threads, chunk `k` goes to worker `k`, whose cache may
    /// still hold its data; otherwise to whoever is free.
    pub fn map<T: Send>(&self, threads: usize, chunks: usize, f: impl Fn(usize) -> T + Sync) -> Vec<T> {
        let threads = threads.min(chunks);
        if threads <= 1 {
            return (0..chunks).map(f).collect();
        }
        let results: Vec<_> = (0..chunks).map(|_| Mutex::new(None)).collect();
        let next = AtomicUsize::new(threads);
        self.run(threads, &|mut chunk| {
            while chunk < chunks {
                let result = f(chunk);
                *lock(&results[chunk]) = Some(result);
                chunk = if chunks == threads { chunks } else { next.fetch_add(1, Ordering::Relaxed) };
            }
        });
        results.iter().map(|result| lock(result).take().expect("bug in spp: a chunk did not run")).collect()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for mailbox in &self.workers[..self.handles.len()] {
            // SAFETY: `&mut self` shows that no call is under way.
            unsafe { mailbox.post(None) };
        }
        for handle in self.handles.drain(..) {
            handle.join().expect("bug in spp: a worker panicked outside a job");
        }
        if let Some(caller) = self.pinned_caller {
            keep_to(caller, &CPUS);
        }
    }
}

/// How many CPUs the process started with, whether or not this thread is pinned.
pub fn cores() -> usize {
    CPUS.len().max(1)
}

/// Gives this thread, and the processes that it starts, every CPU again: a thread inherits its parent's pin.
pub fn unpin() {
    keep_to(THIS_THREAD, &CPUS);
}

/// Locks data that stays valid even if a thread panicked while holding it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Job = &'static (dyn Fn(usize) + Sync);
type Panic = Box<dyn Any + Send>;

/// What the caller and one worker share. It is the worker's turn while `posted` is ahead of `finished`.
#[derive(Default)]
struct Mailbox {
    /// `None` tells the worker to end.
    posted: Signal<Option<Job>>,
    finished: Signal<Option<Panic>>,
}

// SAFETY: the two messages are `Send`, and only the thread whose turn it is touches them. The turn passes through
// the signals' counters, which order those accesses.
unsafe impl Sync for Mailbox {}

impl Mailbox {
    /// # Safety
    /// The worker has finished every earlier job, and no other thread posts or collects meanwhile.
    unsafe fn post(&self, job: Option<Job>) {
        // SAFETY: it is the caller's turn.
        unsafe { *self.posted.message.get() = job };
        self.posted.advance();
    }

    /// Waits for the job that this thread posted.
    fn collect(&self, spin: Duration) -> Option<Panic> {
        self.finished.wait_for(self.posted.count.load(Ordering::Relaxed), spin);
        // SAFETY: the worker has caught up, so it is the caller's turn.
        let message = unsafe { &mut *self.finished.message.get() };
        message.take()
    }

    fn serve(&self, worker: usize, spin: Duration) {
        for round in 1.. {
            self.posted.wait_for(round, spin);
            // SAFETY: it is the worker's turn until `finished` advances.
            let Some(job) = (unsafe { *self.posted.message.get() }) else { return };
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| job(worker))) {
                // SAFETY: it is still the worker's turn.
                unsafe { *self.finished.message.get() = Some(payload) };
            }
            self.finished.advance();
        }
    }
}

/// A counter that one thread advances and one waits for, on a cache line that it shares with its message alone.
#[derive(Default)]
#[repr(align(128))]
struct Signal<T> {
    count: AtomicU64,
    message: UnsafeCell<T>,
    sleeping: AtomicBool,
    /// The count that the sleeper waits for.
    awaited: AtomicU64,
    bed: Mutex<()>,
    wake_up: Condvar,
}

impl<T> Signal<T> {
    fn advance(&self) {
        // In the one order of `SeqCst` operations, either the waiter sees the count or this thread sees the flag.
        self.count.fetch_add(1, Ordering::SeqCst);
        if self.sleeping.load(Ordering::SeqCst) {
            drop(lock(&self.bed));
            self.wake_up.notify_one();
        }
    }

    /// Undoes the latest advance, if the waiter is still asleep.
    fn take_back(&self) -> bool {
        let is_asleep = || {
            self.sleeping.load(Ordering::SeqCst)
                && self.awaited.load(Ordering::Relaxed) == self.count.load(Ordering::Relaxed)
        };
        if !is_asleep() {
            return false;
        }
        let _bed = lock(&self.bed);
        is_asleep() && self.count.fetch_sub(1, Ordering::SeqCst) > 0
    }

    fn wait_for(&self, count: u64, spin: Duration) {
        let arrived = || self.count.load(Ordering::SeqCst) >= count;
        // Whoever was woken in vain is likely to be needed soon.
        while !spin_until(spin, arrived) {
            let mut bed = lock(&self.bed);
            self.awaited.store(count, Ordering::Relaxed);
            self.sleeping.store(true, Ordering::SeqCst);
            if !arrived() {
                bed = self.wake_up.wait(bed).unwrap_or_else(PoisonError::into_inner);
            }
            self.sleeping.store(false, Ordering::SeqCst);
            drop(bed);
        }
    }
}

/// Whether `arrived` came to hold within `limit`.
pub fn spin_until(limit: Duration, arrived: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !limit.is_zero() {
        for _ in 0..SPINS_PER_CLOCK_READ {
            if arrived() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > limit {
            break;
        }
    }
    arrived()
}

const THIS_THREAD: libc::pid_t = 0;

/// The CPUs that the process may use, read before any thread is pinned.
static CPUS: LazyLock<Vec<usize>> = LazyLock::new(allowed_cpus);

fn allowed_cpus() -> Vec<usize> {
    crate::topology::cpus().into_iter().map(|cpu| cpu.id).collect()
}

/// A refusal is ignored: it can cost time, but changes no result.
fn keep_to(thread: libc::pid_t, cpus: &[usize]) {
    // SAFETY: zeros are the empty set, `cpus` were read from such a set and so fit in one, and the size is its own.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(thread, size_of_val(&set), &set);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_share_runs_once_in_every_round() {
        for spin in [false, true] {
            let pool = Pool::new(3, None, spin);
            let calls: [AtomicUsize; 5] = Default::default();
            for round in 0..300 {
                pool.run(round % 6, &|worker| _ = calls[worker].fetch_add(1, Ordering::Relaxed));
            }
            assert_eq!(calls.map(AtomicUsize::into_inner), [250, 200, 150, 100, 50]);
        }
    }

    #[test]
    fn workers_run_side_by_side_and_keep_their_chunks() {
        let pool = Pool::new(3, None, false);
        let barrier = std::sync::Barrier::new(3);
        let meet = |_| (barrier.wait(), thread::current().id()).1;
        let first = pool.map(3, 3, meet);
        assert_eq!(first[0], thread::current().id());
        assert_eq!(pool.map(3, 3, meet), first);
    }

    #[test]
    fn results_come_back_by_index_from_nested_calls() {
        let pool = Pool::new(2, None, false);
        for chunks in [0, 1, 2, 101] {
            let sums = pool.map(2, chunks, |k| pool.map(2, 3, |j| k * j).iter().sum::<usize>());
            assert_eq!(sums, (0..chunks).map(|k| 3 * k).collect::<Vec<_>>());
        }
    }

    #[test]
    fn the_parts_of_a_split_work_side_by_side_on_their_own_threads() {
        for threads in [2, 6] {
            let barrier = std::sync::Barrier::new(6);
            let work = |pool: Pool| pool.map(pool.threads(), pool.threads(), |k| (barrier.wait(), k).1);
            let parts = Pool::new(threads, None, false).split(&[2, 1, 3], work, |_, pool| work(pool));
            assert_eq!(parts.unwrap(), [vec![0, 1], vec![0], vec![0, 1, 2]]);
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
        let pool = Pool::new(2, None, false);
        for guilty in 0..2 {
            let run = || pool.run(2, &|worker| assert!(worker != guilty, "guilty"));
            let payload = panic::catch_unwind(AssertUnwindSafe(run)).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"guilty"));
            assert_eq!(pool.map(2, 2, |k| k), [0, 1]);
        }
    }

    #[test]
    fn pins_last_as_long_as_the_pool() {
        let all = allowed_cpus();
        let pool = Pool::new(2, Some(1), false);
        // Without the barrier, the caller may do the share of a worker that is still asleep.
        let barrier = std::sync::Barrier::new(2);
        let pins = pool.map(2, 2, |_| (barrier.wait(), allowed_cpus()).1);
        assert_eq!(pins, [1, 2].map(|k| [all[k % all.len()]]));
        drop(pool);
        assert_eq!(allowed_cpus(), all);
    }
}
