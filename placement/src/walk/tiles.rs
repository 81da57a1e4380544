//! Decides whether a counted loop of sweeps runs several trips in one pass over memory, and how many.

use scl_lang::ir::{Var, Vars};
use scl_lang::scalar::Scalar;

use super::Launch;
use crate::access::Halo;
use crate::team::Team;

/// The bytes that one thread can count on keeping in its caches, where no prices have chosen the depth.
pub(super) const CACHED_BYTES: u64 = 4 << 20;
/// A thread's rows take this many bytes per operation of the grain before tiles gain anything: `CACHED_BYTES`,
/// unless a test has lowered the grain.
const UNCACHED_GRAINS: u64 = CACHED_BYTES / crate::team::GRAIN;
/// Beyond this, memory is no longer what a sweep waits for.
const MOST_TRIPS: usize = 16;
/// A thread has at least this many times the rows by which a tile is skewed, which also bounds what ranks repeat.
const ROWS_PER_SKEW: usize = 4;

/// What the passes of a loop have in common: each point writes from what lies near its own row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sweeps {
    pub rows: usize,
    pub width: usize,
    pub halo: Halo,
    pub passes: usize,
    /// What a trip reads and writes of each row.
    row_bytes: u64,
}

/// Each pass follows the one before it at a distance of one halo, while those rows are still in the cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tiles {
    pub sweeps: Sweeps,
    pub trips: usize,
    /// The rows by which all passes advance at a time.
    pub stride: usize,
}

impl Sweeps {
    /// With one more pass, if that is a sweep like the others. `unchanged` are the columns that the loop only reads.
    pub(super) fn with<C>(
        self,
        launch: &Launch<C>,
        unchanged: &[Var],
        (team, vars): (&Team, &Vars),
        length: impl Fn(&C) -> usize,
    ) -> Option<Sweeps> {
        let (rows, width, size) = (launch.cut.rows, launch.cut.width, launch.cut.size());
        let alike = self.passes == 0 || (self.rows, self.width) == (rows, width);
        if !alike
            || launch.plan.uneven
            || launch.is_ragged()
            || launch.spread.is_some()
            || launch.cut.is_lone()
        {
            return None;
        }
        let extents = if launch.extents.is_empty() { &[rows] } else { &launch.extents[..] };
        let (accesses, mut halo) = (&launch.plan.accesses, self.halo);
        for read in &accesses.reads {
            let (len, is_unchanged) =
                (length(launch.args.column(read.column)), unchanged.contains(&read.column));
            // Ranks then take all of it.
            if is_unchanged && (team.ranks == 1 || len < size / team.ranks) {
                continue;
            }
            let near = accesses.halo(read, extents, |atom| launch.args.scalar(atom).map(Scalar::to_int));
            halo = halo.covering(near.filter(|_| len == size)?);
        }
        let row_bytes = self.row_bytes + launch.bytes(width, vars, length, None);
        Some(Sweeps { rows, width, halo, passes: self.passes + 1, row_bytes })
    }

    /// `None` if the rows stay in the caches anyway, or not even two trips would.
    pub(super) fn tiles(self, team: &Team) -> Option<Tiles> {
        let own_rows = self.rows / team.workers();
        let stride = (team.grain as usize / 2).div_ceil(self.width.max(1)).max(1);
        let cached_rows = (CACHED_BYTES / self.row_bytes.max(1)) as usize;
        let in_cache = cached_rows.saturating_sub(stride) / self.halo.rows.max(1);
        let in_rows = own_rows / ROWS_PER_SKEW / self.halo.rows.max(1) / self.passes.max(1);
        let uncached = own_rows as u64 * self.row_bytes > UNCACHED_GRAINS * team.grain;
        let by_rule = if uncached { in_cache.min(MOST_TRIPS) } else { 1 };
        let trips = team.choices.tuning.tile_trips.unwrap_or(by_rule).min(in_rows);
        (trips >= 2).then_some(Tiles { sweeps: self, trips, stride })
    }
}
