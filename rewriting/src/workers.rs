//! Checks and prices many texts side by side.

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

/// Each thread has a stack for the deepest program.
const MOST_THREADS: usize = 16;

/// `work` of each item, which are started in order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads =
        std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(items.len());
    if threads < 2 {
        return items.iter().map(work).collect();
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(scl_lang::stack::bytes(threads));
    let Ok(pool) = builder.build() else { return items.iter().map(work).collect() };
    let numbered = items.iter().enumerate().par_bridge();
    let mut results: Vec<_> = pool.install(|| numbered.map(|(number, item)| (number, work(item))).collect());
    results.sort_by_key(|&(number, _)| number);
    results.into_iter().map(|(_, result)| result).collect()
}
