//! Level schedules, for loops whose dependences only an inspection shows.
//!
//! Single trips would scatter each thread's accesses, so a level holds *runs* of consecutive trips. A run ends where a
//! trip does not depend on the one before it, as at the end of a line of a grid, or else at a fixed length from there.

use std::ops::Range;

use spp_placement::team::{GRAIN, Team};

use super::listing::{Listing, Slab};

/// In simple operations: the least work of a run, what starting one takes, and what a barrier of the threads takes.
const RUN_WORK: u64 = GRAIN / 32;
const STARTING: u64 = GRAIN / 128;
const BARRIER: u64 = GRAIN / 8;
/// The longest run, in multiples of the shortest.
const LONGEST_RUN: usize = 8;
/// The share of the sequential time that a schedule must stay under.
const WORTHWHILE: f64 = 0.85;
/// It gives up on a loop that is still little more than a chain after one part in this many, and this many runs.
const TRIAL: (usize, usize) = (16, 256);

/// For each thread, its runs between one barrier and the next.
pub(super) struct Levels(pub Vec<Vec<Vec<Range<usize>>>>);

/// What has been done to a cell: one more than the last trip to write it, and the highest levels to write and to
/// read it, which count from 1.
type Cell = [u32; 3];

struct Sorter {
    cells: Vec<Cell>,
    shortest: usize,
    /// The runs of each level.
    levels: Vec<Vec<Range<usize>>>,
    runs: usize,
}

impl Levels {
    /// `None` if there is too little room between the dependences. `work` is that of a trip.
    pub fn of(listing: &Listing, work: u64, team: &Team) -> Option<Levels> {
        u32::try_from(listing.trips).ok()?;
        let scaled = |overhead: u64| overhead * team.grain / GRAIN;
        let shortest = (scaled(RUN_WORK) / work).max(1) as usize;
        let mut sorter = Sorter { cells: vec![[0; 3]; listing.cells], shortest, levels: Vec::new(), runs: 0 };
        listing.each_slab(0..listing.trips, |slab| {
            sorter.add(&slab);
            let is_tried = slab.trips.end >= listing.trips / TRIAL.0 && sorter.runs >= TRIAL.1;
            (!is_tried || (sorter.levels.len() as f64) < WORTHWHILE * sorter.runs as f64).then_some(())
        })?;

        let time = |runs: &[Range<usize>]| {
            runs.iter().map(|run| run.len() as u64 * work + scaled(STARTING)).sum::<u64>()
        };
        let (mut threads, mut total, mut was_shared) = (vec![Vec::new(); team.threads()], 0, true);
        for runs in sorter.levels {
            let mut shares = divide(&runs, threads.len());
            let (alone, shared) = (time(&runs), shares.iter().map(|own| time(own)).max()? + scaled(BARRIER));
            let is_shared = shared < alone;
            if !is_shared {
                shares.iter_mut().for_each(Vec::clear);
                shares[0] = runs;
            }
            for (phases, own) in threads.iter_mut().zip(shares) {
                match phases.last_mut().filter(|_| !is_shared && !was_shared) {
                    Some(phase) => Vec::extend(phase, own),
                    None => phases.push(own),
                }
            }
            (total, was_shared) = (total + alone.min(shared), is_shared);
        }
        ((total as f64) < WORTHWHILE * listing.trips as f64 * work as f64).then_some(Levels(threads))
    }

    pub fn threads(&self) -> usize {
        self.0.len()
    }
}

impl Sorter {
    fn add(&mut self, slab: &Slab) {
        // The first trip and the first access of the run in hand, and whether it began in the middle of a chain.
        let (mut first, mut from, mut goes_on) = (slab.trips.start, 0, false);
        for (trip, at) in slab.by_trip() {
            let codes = &slab.codes[at.clone()];
            let is_chained = codes.iter().any(|&code| self.cells[code as usize / 2][0] == trip as u32);
            let length = trip - first;
            if length >= LONGEST_RUN * self.shortest
                || !is_chained && length >= if goes_on { 1 } else { self.shortest }
            {
                self.place(first..trip, &slab.codes[from..at.start]);
                (first, from, goes_on) = (trip, at.start, is_chained);
            }
            let writes = codes.iter().filter(|&&code| code % 2 == 1);
            writes.for_each(|&code| self.cells[code as usize / 2][0] = trip as u32 + 1);
        }
        self.place(first..slab.trips.end, &slab.codes[from..]);
    }

    /// Puts a run into the first level after all that it depends on.
    fn place(&mut self, run: Range<usize>, codes: &[i64]) {
        let after = |&code: &i64| {
            let [_, written, read] = self.cells[code as usize / 2];
            written.max(if code % 2 == 1 { read } else { 0 })
        };
        let level = codes.iter().map(after).max().unwrap_or(0);
        for &code in codes {
            let highest = &mut self.cells[code as usize / 2][2 - code as usize % 2];
            *highest = (level + 1).max(*highest);
        }
        self.levels.resize_with(self.levels.len().max(level as usize + 1), Vec::new);
        self.levels[level as usize].push(run);
        self.runs += 1;
    }
}

/// Consecutive shares of about equally many trips, in which runs that touch are joined.
fn divide(runs: &[Range<usize>], count: usize) -> Vec<Vec<Range<usize>>> {
    let (all, mut before) = (runs.iter().map(Range::len).sum::<usize>(), 0);
    let mut shares: Vec<Vec<Range<usize>>> = vec![Vec::new(); count];
    for run in runs {
        let share = &mut shares[(before + run.len() / 2) * count / all];
        match share.last_mut().filter(|last| last.end == run.start) {
            Some(last) => last.end = run.end,
            None => share.push(run.clone()),
        }
        before += run.len();
    }
    shares
}
