//! Decides whether a loop over a mesh gains from numbering its points anew, so that neighbours lie near each other and on one
//! rank. The loop's columns are then moved before it, and its results are moved back.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::Var;
use scl_lang::scalar::Scalar;

use super::{Driver, Value, Values, Walker};
use crate::plan::{Contents, Node, Renumbering, Repeat, StepId};

/// The trips that pay for a search through the links, and for a copy of the rows.
const LEAST_TRIPS: i64 = 24;
/// The points, in grains, from which their values outgrow the nearer caches, and from which ranks should not send all of them.
const GRAINS_ALONE: u64 = 12;
const GRAINS_ON_RANKS: u64 = 1;
/// The points of all trips together, in grains, that pay on one rank. The more of a mesh the caches hold, the less a trip gains.
const GRAINS_OF_TRIPS: f64 = 6144.0;
/// The pairs of rows that are looked at.
const SAMPLES: usize = 16;
/// A link within so many points of one in the row before finds its value in the cache.
const NEAR: u64 = 64;
/// The links after which a search shows how the mesh grows, and the most that it reads at once.
const ENOUGH_LINKS: usize = 1 << 13;
const MOST_LINKS: i64 = 1 << 18;
/// The ghosts that take as long to send as one link takes to partition.
const GHOSTS_PER_LINK: f64 = 25.0;

#[derive(Debug)]
pub struct Mesh<C> {
    /// The step that pays.
    pub step: StepId,
    pub points: usize,
    pub offsets: C,
    pub links: C,
    /// Whether the ranks get compact parts, rather than stretches of a breadth-first search.
    pub is_partitioned: bool,
    /// About how many points a rank will then read on each side of its own.
    pub reach: usize,
}

/// How many points lie at one distance from a point, and how many within it: half way through a search, and at its end.
struct Growth([(f64, f64); 2]);

impl Growth {
    /// The points on the edge of a ball of this volume.
    fn surface(&self, volume: f64) -> f64 {
        let [(near, inner), (far, outer)] = self.0;
        let power =
            if outer > inner { ((far / near).ln() / (outer / inner).ln()).clamp(0.0, 1.0) } else { 1.0 };
        far * (volume / outer).powf(power)
    }
}

impl<D: Driver> Walker<'_, D> {
    pub(super) fn in_best_numbering(&mut self, repeat: &Repeat, node: &Node) -> Values<D> {
        let chosen = repeat.renumbering.as_ref().and_then(|own| Some((own, self.mesh(repeat, own)?)));
        let Some((renumbering, mesh)) = chosen else { return self.repeat(repeat) };
        let mut moved = Vec::new();
        for &(var, contents) in &renumbering.columns {
            let column = |var| self.frame.column(var);
            let Some(new) = self.driver.renumbered(&mesh, column(var), contents.map(column))? else {
                return self.repeat(repeat);
            };
            moved.push((var, Value::Column(new)));
        }
        let is_kept = |var: Var| !repeat.inits.iter().any(|init| init.moved && init.atom == var.into());
        let swap = |(var, new)| Some((var, self.frame.0.insert(var, new)?)).filter(|_| is_kept(var));
        let given: FxHashMap<_, _> = moved.into_iter().filter_map(swap).collect();
        self.is_renumbered = true;
        let mut results = self.repeat(repeat)?;
        self.is_renumbered = false;
        self.frame.0.extend(given);
        for (var, result) in node.results.iter().zip(&mut results) {
            if let Value::Column(column) = result
                && renumbering.results.contains(var)
                && !node.dropped.contains(var)
            {
                *column = self.driver.restored(&mesh, column)?;
            }
        }
        Ok(results)
    }

    /// `None` unless another numbering would pay.
    fn mesh(&mut self, repeat: &Repeat, renumbering: &Renumbering) -> Option<Mesh<D::Column>> {
        let (team, int) = (self.team, |atom| self.frame.scalar(atom).map(Scalar::to_int));
        let (limit, points) = (repeat.limit.and_then(int), int(renumbering.sizes[0])? as usize);
        let trips = repeat.expect.and_then(int).or(limit.filter(|_| repeat.is_counted()));
        let fits = |&(var, contents): &(Var, Contents<Var>)| match contents {
            Contents::Values => self.driver.length(self.frame.column(var)) == points,
            Contents::Offsets => self.driver.length(self.frame.column(var)) > points,
            _ => true,
        };
        let least = team.grain * if team.ranks > 1 { GRAINS_ON_RANKS } else { GRAINS_ALONE };
        let may_pay = points as u64 > least.max(SAMPLES as u64)
            && !(self.is_renumbered || team.has_device())
            && limit.into_iter().chain(trips).all(|trips| trips >= LEAST_TRIPS)
            && renumbering.sizes.iter().all(|&size| int(size) == Some(points as i64))
            && renumbering.columns.iter().all(fits);
        let [offsets, links] =
            may_pay.then(|| renumbering.links.map(|var| self.frame.column(var).clone()))?;
        let mut mesh =
            Mesh { step: renumbering.step, points, offsets, links, is_partitioned: false, reach: 0 };

        let (distance, seed) = self.disorder(&mesh)?;
        let growth = self.growth(&mesh, seed)?;
        // A search that starts at the rim has half the front of one that starts within.
        let (front, part) =
            (growth.surface(points as f64 / 2.0), 1.5 * growth.surface((points / team.ranks) as f64));
        let saved = (front - part) * trips.unwrap_or(0) as f64;
        mesh.is_partitioned = saved > GHOSTS_PER_LINK * self.driver.length(&mesh.links) as f64;
        mesh.reach = (if mesh.is_partitioned { part } else { front } / 2.0) as usize;
        // An iteration takes about two trips for each level of a search.
        let trips = trips.map_or(2.0 * points as f64 / front, |trips| trips as f64);
        let pays = team.ranks > 1 || trips * points as f64 > GRAINS_OF_TRIPS * team.grain as f64;
        (pays && distance > 2.0 * front).then_some(mesh)
    }

    /// If links lead far, and for one rank also in no order: their mean length, and a point that has many.
    fn disorder(&mut self, mesh: &Mesh<D::Column>) -> Option<(f64, usize)> {
        let second = |k: usize| 1 + (2 * k + 1) * (mesh.points - 1) / (2 * SAMPLES);
        let points: Vec<usize> = (0..SAMPLES).map(second).flat_map(|point| [point - 1, point]).collect();
        let rows = self.neighbours(mesh, &points)?;
        let (mut count, mut lengths, mut misses) = (0, 0.0, 0);
        for (points, rows) in points.chunks(2).zip(rows.chunks(2)) {
            for &other in &rows[1] {
                let is_near = |known: &usize| (known.abs_diff(other) as u64) < NEAR.min(self.team.grain);
                (count, lengths) = (count + 1, lengths + other.abs_diff(points[1]) as f64);
                misses += usize::from(!rows[0].iter().take(NEAR as usize).chain(points).any(is_near));
            }
        }
        let (distance, (_, seed)) = (lengths / count as f64, rows.iter().map(Vec::len).zip(points).max()?);
        (distance > mesh.points as f64 / 16.0 && (self.team.ranks > 1 || 2 * misses > count))
            .then_some((distance, seed))
    }

    fn growth(&mut self, mesh: &Mesh<D::Column>, seed: usize) -> Option<Growth> {
        let (mut seen, mut front, mut read) = (FxHashSet::from_iter([seed]), vec![seed], 0);
        let mut levels = vec![(1.0, 1.0)];
        while !front.is_empty() && (read < ENOUGH_LINKS || levels.len() < 5) && seen.len() < mesh.points / 8 {
            front = self.neighbours(mesh, &front)?.concat();
            read += front.len();
            front.retain(|&point| seen.insert(point));
            levels.push((front.len().max(1) as f64, seen.len() as f64));
        }
        Some(Growth([levels[(levels.len() - 1) / 2], levels[levels.len() - 1]]))
    }

    fn neighbours(&mut self, mesh: &Mesh<D::Column>, points: &[usize]) -> Option<Vec<Vec<usize>>> {
        let ends: Vec<usize> = points.iter().flat_map(|&point| [point, point + 1]).collect();
        let (ends, length) =
            (self.driver.peek(&mesh.offsets, &ends)?, self.driver.length(&mesh.links) as i64);
        let rows = ends.chunks(2).map(|ends| ends[0].clamp(0, length)..ends[1].clamp(0, length));
        let is_short = rows.clone().map(|row| (row.end - row.start).max(0)).sum::<i64>() <= MOST_LINKS;
        let entries: Vec<usize> = is_short.then(|| rows.clone().flatten().map(|at| at as usize).collect())?;
        let mut links = self.driver.peek(&mesh.links, &entries)?.into_iter().map(|link| link as usize);
        Some(
            rows.map(|row| links.by_ref().take(row.count()).filter(|&link| link < mesh.points).collect())
                .collect(),
        )
    }
}
