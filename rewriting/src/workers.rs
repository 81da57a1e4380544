//! Checks and prices many texts side by side.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{num::NonZeroUsize, thread};

const MOST_THREADS: usize = 16;

/// `work` of each item, which are started in order.
pub fn map<T: Sync, R: Send + Sync>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<OnceLock<R>> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let serve = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for number in numbers.take_while(|&number| number < items.len()) {
            results[number].get_or_init(|| work(&items[number]));
        }
    };
    let threads =
        thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_THREADS).min(items.len());
    thread::scope(|scope| {
        for _ in 1..threads {
            // If a thread cannot start, the others take its share.
            let _ = thread::Builder::new().stack_size(scl_lang::stack::bytes(1)).spawn_scoped(scope, serve);
        }
        serve();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
