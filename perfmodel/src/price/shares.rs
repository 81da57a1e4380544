//! What falls to the followed rank of a pass: one run of rows, that with the rows around it where sweeps are tiled in
//! time, or the points that a layout gives it.

use std::ops::Range;

use spp_placement::ranges::Ranges;
use spp_placement::team::Team;
use spp_placement::walk::{Depth, Launch, Tiles};

use super::kernel::{Demand, KernelTime};
use super::residency::Column;
use super::units::Units;

pub struct Share {
    /// By unit, a run with as many points as it takes.
    pub parts: Vec<Range<usize>>,
    /// The points themselves, if they are spread by a layout.
    pub spread: Option<Vec<Ranges>>,
    /// Then also the ranks whose points lie next to them.
    pub neighbours: Option<usize>,
}

impl Share {
    pub fn of(launch: &Launch<Column>, team: &Team, rank: usize) -> Share {
        let mut parts: Vec<_> = (0..team.units.len()).map(|unit| launch.cut.part(team, rank, unit)).collect();
        let Some(spread) = &launch.spread else { return Share { parts, spread: None, neighbours: None } };
        let points: Vec<Ranges> = (0..parts.len()).map(|unit| spread.part(rank, unit)).collect();
        for (part, points) in parts.iter_mut().zip(&points) {
            let start = part.start.min(launch.cut.size() - points.count());
            *part = start..start + points.count();
        }
        let extents = if launch.extents.is_empty() { &[launch.cut.rows] } else { &launch.extents[..] };
        let others =
            |(own, &extent): (&Ranges, &usize)| (extent - own.count()).div_ceil(own.count().max(1)).min(2);
        let holder = (0..parts.len()).find_map(|unit| spread.holder(rank, unit));
        let neighbours = holder.map(|holder| spread.axes(holder).into_iter().zip(extents).map(others).sum());
        Share { parts, spread: Some(points), neighbours }
    }

    /// The points of a unit.
    pub fn points(&self, unit: usize) -> Ranges {
        self.spread.as_ref().map_or_else(|| self.parts[unit].clone().into(), |points| points[unit].clone())
    }
}

/// The points that a rank runs at a stage of a tile that has so many `later` ones: its own, and those of its
/// neighbours on which they will depend.
pub fn with_skew(own: &Range<usize>, Tiles { sweeps, .. }: Tiles, later: f64) -> Range<usize> {
    let skew = (later * sweeps.halo.rows as f64).round() as usize * sweeps.width;
    own.start.saturating_sub(skew)..(own.end + skew).min(sweeps.rows * sweeps.width)
}

/// The stages of a tile after its first.
pub fn later_stages(tiles: Tiles) -> f64 {
    (tiles.trips * tiles.sweeps.passes - 1) as f64
}

impl Units<'_> {
    /// One sweep of `own` points, on average. Only the first trip of a tile waits for rows that have left the caches.
    /// The last tile of the `tiled` trips may be short.
    pub fn in_tiles(
        &self,
        demand: &Demand,
        threads: usize,
        own: &Range<usize>,
        (tiles, tiled): (Tiles, usize),
    ) -> KernelTime {
        let Tiles { sweeps, trips, stride } = tiles;
        let in_flight = threads * (stride + (trips * sweeps.passes + 1) * sweeps.halo.rows) * sweeps.width;
        let firsts = tiled.div_ceil(trips) as f64 / tiled as f64;
        let busy = self.reusing(demand, threads, in_flight as f64 / own.len() as f64, firsts);
        let repeated = with_skew(own, tiles, later_stages(tiles) / 2.0).len() as f64 / own.len() as f64;
        KernelTime { seconds: repeated * busy.seconds, ..busy }
    }

    /// The same for a link of a chain.
    pub fn in_chain(&self, demand: &Demand, threads: usize, depth: Depth) -> KernelTime {
        self.reusing(demand, threads, threads as f64 * depth.in_flight, 1.0 / depth.trips.max(2) as f64)
    }

    /// All but the `firsts` of the launches find their data among the fraction of it that is `in_flight`.
    fn reusing(&self, demand: &Demand, threads: usize, in_flight: f64, firsts: f64) -> KernelTime {
        let working_set = demand.working_set * in_flight.min(1.0);
        let first = self.on_cpu(demand, threads);
        let later = self.on_cpu(&Demand { working_set, ..demand.clone() }, threads);
        KernelTime { seconds: later.seconds + (first.seconds - later.seconds) * firsts, ..later }
    }
}
