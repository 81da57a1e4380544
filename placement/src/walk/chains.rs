//! Decides from the first trip of a loop whether its launches run in [chains](crate::chain), and how long those are.

use scl_lang::ir::{SinkKind, Var};
use scl_lang::scalar::Scalar;

use super::tiles::CACHED_BYTES;
use super::{Driver, Launch, Walker};
use crate::access::Band;
use crate::chain::{Link, skew};
use crate::loops::{Changed, Findings};
use crate::plan::Repeat;
use crate::team::GRAIN;

/// A chain pays where a thread's arrays outgrow the caches that it has to itself.
const OWN_BYTES: u64 = CACHED_BYTES / 2;
const MOST_TRIPS: usize = 8;
const LEAST_TRIPS: i64 = 4;
/// With more work than this on each element, memory is not what a launch waits for.
const MOST_WORK: u64 = 256;

/// What a driver is told of a launch that may wait for later ones.
#[derive(Clone, Copy, Debug)]
pub struct Chained {
    pub link: Link,
    pub depth: Depth,
}

#[derive(Clone, Copy, Debug)]
pub struct Depth {
    /// Of a whole chain.
    pub trips: usize,
    pub links: usize,
    /// The places by which a tile advances, and those that one thread has in its caches meanwhile.
    pub stride: f64,
    pub in_flight: f64,
}

/// Of the innermost loop.
pub(super) struct Chaining {
    /// The columns that it only reads.
    unchanged: Vec<Var>,
    /// The bytes of all that it touches, and the elements of the longest that it writes.
    bytes: u64,
    longest: usize,
    /// Those of its first trip, and the steps before that.
    links: Vec<Link>,
    steps_before: u64,
    depth: Option<Depth>,
}

impl<D: Driver> Walker<'_, D> {
    /// The loop's parameters are bound.
    pub(super) fn open_chain(&mut self, repeat: &Repeat, limit: Option<i64>) {
        let is_long = repeat.is_counted() && limit.is_some_and(|limit| limit >= LEAST_TRIPS);
        // Under a limit on memory, a chain would hold too much of it.
        if !(is_long && self.team.is_one_memory()) || self.plan.tree.memory_limit.is_some() {
            return;
        }
        let vars = &self.plan.program.vars;
        let bytes_of = |var: Var| {
            let column = self.frame.0.get(&var)?.column()?;
            Some((self.driver.length(column) as u64).saturating_mul(vars.ty(var).scalar().bytes() as u64))
        };
        let captures = self.plan.steps[repeat.rest.0].captures.iter().copied();
        let bytes = captures.clone().filter_map(bytes_of).fold(0, u64::saturating_add);
        // The caches shrink with the grain, so that tests reach chains with small arrays.
        let is_uncached = bytes / self.team.threads() as u64 > OWN_BYTES * self.team.grain / GRAIN;
        self.chaining = is_uncached.then(|| Chaining {
            unchanged: captures.filter(|var| !repeat.params.contains(var)).collect(),
            bytes,
            longest: 1,
            links: Vec::new(),
            steps_before: self.effort.0,
            depth: None,
        });
    }

    /// A launch that `changes` columns in place comes with what a test has found of it.
    pub(super) fn join_chain(
        &mut self,
        launch: &mut Launch<D::Column>,
        changes: Option<(&[Changed], &Findings)>,
    ) {
        let Some(chaining) = &mut self.chaining else { return };
        let length = |var: Var| self.driver.length(launch.args.column(var));
        let (cut, width) = (launch.cut, launch.cut.width as i64);
        let writes: Option<Vec<_>> = match changes {
            Some((columns, findings)) => {
                findings.bands().map(|own| own.map(|(at, band)| (band, length(columns[at].var)))).collect()
            }
            None => Some(vec![(Band::new(width, [0, width - 1]), cut.size())]),
        };
        let extents = if launch.extents.is_empty() { &[cut.rows] } else { &launch.extents[..] };
        let (accesses, scalar) = (&launch.plan.accesses, |atom| launch.args.scalar(atom).map(Scalar::to_int));
        let changing = accesses.reads.iter().filter(|read| !chaining.unchanged.contains(&read.column));
        let reads = changing.map(|read| {
            let bands =
                accesses.bands(read, extents, scalar).filter(|all| all.iter().all(|band| !band.wraps))?;
            Some(bands.into_iter().map(|band| (band, length(read.column))).collect::<Vec<_>>())
        });
        let Some((writes, reads)) = writes.zip(reads.collect::<Option<Vec<_>>>()) else { return };
        let elements = writes.iter().map(|(band, _)| band.low.abs_diff(band.high) + 1).max().unwrap_or(0);
        let is_plain = launch.pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Write))
            && launch.plan.cpu_only.is_none()
            && !(launch.is_dealt() || launch.batches.is_some())
            && launch.work.saturating_mul(width as u64) <= MOST_WORK.saturating_mul(elements)
            && !launch.packs_panels(self.plan);
        let Some(link) = Link::of(cut.rows, &writes, &reads.concat()).filter(|_| is_plain) else { return };
        match chaining.depth {
            Some(depth) => launch.chained = Some(Chained { link, depth }),
            None => {
                chaining.longest = writes.iter().map(|&(_, len)| len).fold(chaining.longest, usize::max);
                chaining.links.push(link);
            }
        }
    }

    /// After the first trip. Gives whether the later ones run in chains.
    pub(super) fn settle_chain(&mut self) -> bool {
        let chaining =
            self.chaining.take().filter(|own| own.links.len() as u64 == self.effort.0 - own.steps_before);
        self.chaining = chaining.and_then(|own| Some(Chaining { depth: Some(self.depth_of(&own)?), ..own }));
        self.chaining.is_some()
    }

    /// The most trips that the caches hold.
    fn depth_of(&self, Chaining { bytes, longest, links, .. }: &Chaining) -> Option<Depth> {
        let stride = self.team.grain as f64 / *longest as f64;
        let depth = |trips: usize| {
            let in_flight = stride + skew(links.iter().cycle().take(trips * links.len()));
            Depth { trips, links: trips * links.len(), stride, in_flight }
        };
        // What threads cannot do apart is done afterwards, without the caches.
        let most = (CACHED_BYTES as f64 / *bytes as f64).min(0.25 / self.team.threads() as f64);
        (1..=MOST_TRIPS).rev().map(depth).find(|depth| depth.links > 2 && depth.in_flight <= most)
    }
}
