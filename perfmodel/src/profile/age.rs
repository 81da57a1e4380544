//! Whether a profile is that of the machine in hand, and how long ago it was measured.

use std::time::{SystemTime, UNIX_EPOCH};

use super::Profile;

/// After this many days, updates of compilers, drivers and firmware have probably changed some figures.
const STALE_DAYS: u64 = 180;
const DAY_SECONDS: u64 = 86_400;

/// In days since 1970.
pub fn today() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / DAY_SECONDS
}

impl Profile {
    /// Its age in days, if that makes it stale.
    pub fn stale_for(&self, today: u64) -> Option<u64> {
        Some(today.saturating_sub(self.measured_on_day?)).filter(|&days| days > STALE_DAYS)
    }

    /// Each part of its fingerprint that differs from this one, beside that part of this one.
    pub fn differences<'a>(&'a self, fingerprint: &'a str) -> Vec<(&'a str, &'a str)> {
        let parts = self.fingerprint.split("; ").zip(fingerprint.split("; "));
        parts.filter(|(own, other)| own != other && !own.is_empty()).collect()
    }
}
