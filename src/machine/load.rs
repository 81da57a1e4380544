//! How many of this process's cores other processes keep busy just now.

use std::time::{Duration, Instant};
use std::{fs, thread};

use spp_placement::host::Host;

/// A thread that spins for this long has met the scheduler's time slices often enough.
const SPIN: Duration = Duration::from_millis(20);
/// The load must show in each spin, of at least and at most so many. Another command of a pipeline may be only starting.
const SPINS: [usize; 2] = [3, 15];
/// A longer gap between two readings of the clock is time that something else had.
const GAP: Duration = Duration::from_micros(200);
/// The times that the count of runnable tasks is read.
const LOOKS: u32 = 4;
/// Fewer busy cores than this fraction of all are noise.
const LEAST: f64 = 0.15;

/// The count of runnable tasks is that of the whole host, of which a container has only some cores. So it only tells
/// when to look, by how much of its time a thread on each core really gets. A load is watched for about `seconds`.
pub fn busy_cores(seconds: f64) -> f64 {
    let spins = ((seconds / SPIN.as_secs_f64()) as usize).clamp(SPINS[0], SPINS[1]);
    // The kernel's own tasks are soon done.
    let is_alone = (0..LOOKS).any(|look| {
        thread::sleep(look * GAP);
        fs::read_to_string("/proc/loadavg")
            .is_ok_and(|averages| averages.split([' ', '/']).nth(3) == Some("1"))
    });
    let cores = Host::this().cores;
    let mut shares = Vec::new();
    while !is_alone && shares.len() < spins {
        let got: f64 = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..cores).filter_map(|_| thread::Builder::new().spawn_scoped(scope, spin).ok()).collect();
            let count = threads.len() as f64;
            threads.into_iter().filter_map(|thread| thread.join().ok()).map(|share| share / count).sum()
        });
        if got == 0.0 || 1.0 / got - 1.0 < LEAST {
            break;
        }
        shares.push(got);
    }
    if shares.len() < spins { 0.0 } else { cores as f64 * (spins as f64 / shares.iter().sum::<f64>() - 1.0) }
}

/// The fraction of the time in which this thread has run.
fn spin() -> f64 {
    let (started, mut had) = (Instant::now(), Duration::ZERO);
    let mut before = started;
    while before - started < SPIN {
        let now = Instant::now();
        had += Some(now - before).filter(|&step| step < GAP).unwrap_or_default();
        before = now;
    }
    had.as_secs_f64() / (before - started).as_secs_f64()
}
