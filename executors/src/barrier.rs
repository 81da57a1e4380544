//! A barrier for threads at which each hands a few words to all others. Arriving writes one cache line, if the words
//! fit in it. Threads spin briefly before they sleep, and one that leaves ends the waiting of the rest.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::pool::{lock, spin_until};

const LINE_WORDS: usize = 16;

pub struct Barrier {
    /// Each thread has two slots, which it uses in turn, since it can be one round ahead of another. A slot is
    /// the number of the round and then the words.
    lines: Vec<Line>,
    slot_lines: usize,
    left: Vec<AtomicBool>,
    spin: Duration,
    sleepers: AtomicUsize,
    bed: Mutex<()>,
    wake_up: Condvar,
}

/// As wide as the pair of cache lines that processors fetch together.
#[derive(Default)]
#[repr(align(128))]
struct Line([AtomicU64; LINE_WORDS]);

/// One thread's part in a [`Barrier`].
pub struct Participant<'a> {
    barrier: &'a Barrier,
    number: usize,
    round: u64,
}

impl Barrier {
    /// For `threads` that each hand on at most `words`.
    pub fn new(threads: usize, words: usize, spin: Duration) -> Barrier {
        let slot_lines = (1 + words).div_ceil(LINE_WORDS);
        let lines = (0..2 * threads * slot_lines).map(|_| Line::default()).collect();
        let left = (0..threads).map(|_| AtomicBool::new(false)).collect();
        let (sleepers, bed, wake_up) = Default::default();
        Barrier { lines, slot_lines, left, spin, sleepers, bed, wake_up }
    }

    /// Each thread takes its own, once.
    pub fn participant(&self, number: usize) -> Participant<'_> {
        Participant { barrier: self, number, round: 0 }
    }

    fn word(&self, thread: usize, round: u64, at: usize) -> &AtomicU64 {
        let slot = 2 * thread + round as usize % 2;
        &self.lines[slot * self.slot_lines + at / LINE_WORDS].0[at % LINE_WORDS]
    }

    /// In the one order of `SeqCst` operations, either a sleeper sees the news or this sees the sleeper.
    fn wake(&self) {
        if self.sleepers.load(Ordering::SeqCst) > 0 {
            drop(lock(&self.bed));
            self.wake_up.notify_all();
        }
    }

    fn wait_until(&self, over: impl Fn() -> bool) {
        if !spin_until(self.spin, &over) {
            let bed = lock(&self.bed);
            self.sleepers.fetch_add(1, Ordering::SeqCst);
            drop(self.wake_up.wait_while(bed, |()| !over()));
            self.sleepers.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

impl Participant<'_> {
    pub fn number(&self) -> usize {
        self.number
    }

    /// Waits for all other threads. `None` if one has left instead.
    pub fn arrive(&mut self, words: &[u64]) -> Option<()> {
        self.round += 1;
        let Participant { barrier, number, round } = *self;
        (1..)
            .zip(words)
            .for_each(|(at, &word)| barrier.word(number, round, at).store(word, Ordering::Relaxed));
        barrier.word(number, round, 0).store(round, Ordering::SeqCst);
        barrier.wake();
        for (thread, left) in barrier.left.iter().enumerate().filter(|&(thread, _)| thread != number) {
            let arrived = || barrier.word(thread, round, 0).load(Ordering::SeqCst) == round;
            barrier.wait_until(|| arrived() || left.load(Ordering::SeqCst));
            arrived().then_some(())?;
        }
        Some(())
    }

    /// What `thread` handed on at the latest round.
    pub fn words_of(&self, thread: usize, words: &mut [u64]) {
        (1..)
            .zip(words)
            .for_each(|(at, word)| *word = self.barrier.word(thread, self.round, at).load(Ordering::Relaxed));
    }
}

impl Drop for Participant<'_> {
    fn drop(&mut self) {
        self.barrier.left[self.number].store(true, Ordering::SeqCst);
        self.barrier.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::Pool;

    #[test]
    fn every_thread_sees_the_words_of_the_same_round_until_one_leaves() {
        for spin in [Duration::ZERO, Duration::from_micros(20)] {
            let barrier = Barrier::new(3, 20, spin);
            let attended = Pool::new(3, None, false).map(3, 3, |thread| {
                let (mut participant, mut seen) = (barrier.participant(thread), [0; 20]);
                let rounds = 0..if thread == 1 { 200 } else { 300 };
                let attended = rounds.map_while(|round| {
                    participant.arrive(&[3 * round + thread as u64; 20])?;
                    participant.words_of((thread + 1) % 3, &mut seen);
                    assert_eq!(seen, [3 * round + (thread as u64 + 1) % 3; 20]);
                    Some(())
                });
                attended.count()
            });
            assert_eq!(attended, [200; 3]);
        }
    }
}
