//! What a limit on memory costs. A page that was given up is mapped again from the system's cache if the node can hold all of
//! them, and is otherwise read from the disk.

use super::pricer::Pricer;
use crate::Bound;
use crate::profile::GIGA;

/// The share of the limit that stays in memory for good.
const RESIDENT: f64 = 0.5;
/// Mapping a page again takes this share of the time of a first touch, which also clears it.
const MAPPING: f64 = 0.25;
/// That of a SATA drive, for a profile that has none.
const USUAL_DISK_GB_PER_S: f64 = 0.5;

impl Pricer<'_, '_> {
    /// Pays for the pages among the `bytes` of a kernel that have been given up, and gives the seconds.
    pub fn page_in(&mut self, bytes: f64, threads: usize) -> f64 {
        let (held, cpu) = (self.memories.peaks[0].0, &self.units.profile.cpu);
        let Some(limit) = self.plan.tree.memory_limit.filter(|&limit| held > limit as f64) else {
            return 0.0;
        };
        let (paged, ranks) = (bytes * (1.0 - RESIDENT * limit as f64 / held), self.units.local_ranks as f64);
        let mut seconds = MAPPING * self.units.fresh(0, paged, threads);
        // A sweep pushes out each page before it comes back to it.
        if ranks * held > cpu.memory_gb * GIGA {
            seconds += ranks * paged / (cpu.disk_gb_per_s.unwrap_or(USUAL_DISK_GB_PER_S) * GIGA);
            if cpu.disk_gb_per_s.is_none() {
                let text = format!(
                    "the profile has no `disk_gb_per_s`, so that is taken to be {USUAL_DISK_GB_PER_S}"
                );
                self.assume(self.plan.program.run.site, text);
            }
        }
        self.spend(Bound::Disk, seconds);
        seconds
    }
}
