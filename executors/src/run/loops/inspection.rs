//! Lists the elements that the trips of a loop will touch, and runs the loop as that allows. What it finds is kept
//! for as long as the indices stay the same.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::loops::{Branch, Inspector};
use spp_placement::ranges::Ranges;
use spp_placement::team::GRAIN;
use spp_placement::walk::Value;

use super::levels::Levels;
use super::{Ran, Trips};
use crate::native::BoundPass;
use crate::pool::Pool;
use crate::run::cpu::cuts;
use crate::run::executor::{Executor, Stop};
use crate::run::operands::Operands;
use spp_placement::partials::FAULT_WORDS;

/// The simple operations of the trips that are listed at a time, so that their list stays in the cache.
const SLAB_WORK: u64 = 1 << 19;
const LEAST_SLAB: u64 = 2048;
/// Where the grain is lowered, slabs shrink with it, down to this.
const SLAB_IN_TESTS: u64 = 16;
const CELLS_PER_WORD: usize = 32;
/// After this many inspections that should have served again and did not, no more are made.
const MOST_WASTED: usize = 2;

pub(super) enum Inspection {
    /// On ranks, with the elements that each rank writes of each changed column, in order.
    Independent(Vec<Vec<Vec<i64>>>),
    Levels(Levels),
    Dependent,
}

/// The accesses of all trips. A *cell* is an element of one of the changed columns, and the *code* of an access is
/// twice its cell, plus 1 for a write.
pub(super) struct Listing<'a> {
    bound: BoundPass<'a>,
    pub trips: usize,
    pub cells: usize,
    slab: usize,
}

/// The accesses of consecutive trips.
pub(super) struct Slab<'a> {
    pub trips: Range<usize>,
    makers: &'a [i64],
    pub codes: &'a [i64],
}

impl Slab<'_> {
    /// Each trip that makes any accesses, with their positions among the codes.
    pub fn by_trip(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let next = |end: &mut usize, own: &[i64]| {
            Some((own[0] as usize, std::mem::replace(end, *end + own.len())..*end))
        };
        self.makers.chunk_by(|a, b| a == b).scan(0, next)
    }
}

impl Listing<'_> {
    /// `None` if `visit` gives that, or if an index is out of range, which the loop itself will report.
    pub fn each_slab(&self, all: Range<usize>, mut visit: impl FnMut(Slab) -> Option<()>) -> Option<()> {
        all.clone().step_by(self.slab).try_for_each(|first| {
            let trips = first..all.end.min(first + self.slab);
            let lists = self.bound.run(trips.clone(), None, &mut [0; FAULT_WORDS + 1]).ok()?;
            let (makers, codes) = (lists[0].ints(), lists[1].ints());
            let highest = codes.iter().fold(0, |highest, &code| highest.max(code as u64));
            (highest / 2 < self.cells as u64).then(|| visit(Slab { trips, makers, codes }))?
        })
    }

    /// If no trip touches a cell that another writes, the cells that the trips `own` write.
    fn independent(&self, pool: &Pool, own: Range<usize>) -> Option<Vec<usize>> {
        // Each thread has marks for all cells, which must not take longer to compare than its trips to list.
        let threads =
            pool.threads().min(self.trips / self.slab).min(CELLS_PER_WORD * self.trips / self.cells.max(1));
        let blocks = cuts(&(0..self.trips), 1, threads.max(1), None);
        let each = pool.map(blocks.len(), blocks.len(), |k| self.marks(blocks[k].clone(), &own));
        let all = each.into_iter().reduce(|all, later| all?.with(later?))??;
        Some(all.written)
    }

    /// `None` if two of these trips clash.
    fn marks(&self, trips: Range<usize>, own: &Range<usize>) -> Option<Marks> {
        let (mut seen, mut written) = (vec![0u64; self.cells.div_ceil(CELLS_PER_WORD)], Vec::new());
        self.each_slab(trips, |slab| {
            slab.by_trip().try_for_each(|(trip, at)| {
                let codes = slab.codes[at].iter().map(|&code| code as usize);
                let clashes = |code: usize| seen[code / 64] >> (code & 62) & (2 | code as u64 & 1);
                let clashing = codes.clone().fold(0, |any, code| any | clashes(code));
                codes.clone().for_each(|code| seen[code / 64] |= 1 << (code % 64));
                if own.contains(&trip) {
                    written.extend(codes.filter(|code| code % 2 == 1).map(|code| code / 2));
                }
                (clashing == 0).then_some(())
            })
        })?;
        Some(Marks { seen, written })
    }
}

struct Marks {
    /// A bit for each code.
    seen: Vec<u64>,
    /// The cells that this rank's own trips write.
    written: Vec<usize>,
}

impl Marks {
    /// `None` if one has written a cell that the other has touched.
    fn with(mut self, other: Marks) -> Option<Marks> {
        const WRITES: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        let mut clashing = 0;
        for (own, other) in self.seen.iter_mut().zip(other.seen) {
            clashing |= WRITES & (*own & (other | other << 1) | other & *own << 1);
            *own |= other;
        }
        self.written.extend(other.written);
        (clashing == 0).then_some(self)
    }
}

impl Executor<'_> {
    pub(super) fn inspected(&mut self, trips: &Trips, levels: bool, reused: bool) -> Ran {
        let inspector = trips.hybrid.inspector.as_ref().expect("bug in spp: a loop has no inspector");
        let key = self.inspection_key(trips, inspector);
        let history = self.loops.entry(trips.hybrid.trips).or_default();
        let known = history.inspection.clone().filter(|(known, _)| *known == key);
        history.wasted = if known.is_some() { 0 } else { history.wasted + usize::from(reused) };
        let inspection = match known {
            Some((_, inspection)) => inspection,
            None if reused && history.wasted > MOST_WASTED => return self.in_order(trips, Branch::Untested),
            None => Rc::new(self.inspect_trips(trips, inspector, levels)?),
        };
        self.loops.entry(trips.hybrid.trips).or_default().inspection = Some((key, inspection.clone()));
        match &*inspection {
            Inspection::Independent(_) if self.team.ranks == 1 => {
                self.on_own_threads(trips, Branch::Inspected)
            }
            Inspection::Independent(writers) => self.across_ranks(trips, writers),
            Inspection::Levels(levels) if self.pool.side_by_side() >= levels.threads() => {
                Ok((Branch::Levels, self.on_each_rank(trips, |this| this.in_levels(trips, levels))?))
            }
            Inspection::Levels(_) | Inspection::Dependent => self.in_order(trips, Branch::Dependent),
        }
    }

    fn inspection_key(&self, trips: &Trips, inspector: &Inspector) -> Vec<u64> {
        let args = &trips.launch.args;
        let given =
            self.plan.steps[inspector.step.0].captures.iter().filter(|var| args.step.captures.contains(var));
        let identity = |&var| match &args.values[args.step.slot(var)] {
            Value::Column(column) => column.borrow().version,
            other => other.scalar().map_or(0, Scalar::to_bits),
        };
        given.map(identity).collect()
    }

    fn inspect_trips(
        &mut self,
        trips: &Trips,
        inspector: &Inspector,
        levels: bool,
    ) -> Result<Inspection, Stop> {
        self.have_code(&[inspector.step])?;
        self.gather_operands(trips)?;
        let (since, launch, plan, code) =
            (Instant::now(), &trips.launch, self.plan.clone(), self.code.clone());
        let length_of = |column| launch.args.column(column).borrow().len;
        let operands = Operands::new(&plan.steps[inspector.step.0], &launch.args);
        let operands =
            inspector.lengths.iter().fold(operands, |all, &(var, of)| all.with_count(var, length_of(of)));
        let longest = trips.all_changed().map(|column| column.borrow().len).max().unwrap_or(0);
        let listing = Listing {
            bound: operands.bind(&code),
            trips: launch.cut.size(),
            cells: longest * trips.hybrid.columns.len(),
            slab: (LEAST_SLAB.max(SLAB_WORK / launch.work) * self.team.grain)
                .div_ceil(GRAIN)
                .max(SLAB_IN_TESTS) as usize,
        };
        let own = if self.team.ranks > 1 { launch.cut.rank(&self.team, self.transport.rank()) } else { 0..0 };
        // Levels take the trips out of their order.
        let schedule = || {
            (levels && launch.pass.may_interleave()).then(|| Levels::of(&listing, launch.work, &self.team))?
        };
        let found = match listing.independent(&self.pool, own) {
            Some(cells) => Some(Inspection::Independent(self.writers(&cells, trips.hybrid.columns.len()))),
            None => schedule().map(Inspection::Levels),
        };
        self.prolong_kernel(UnitKind::Cpu, since);
        Ok(found.unwrap_or(Inspection::Dependent))
    }

    /// For each of so many columns, the elements that each rank writes. This one writes `cells`.
    fn writers(&self, cells: &[usize], columns: usize) -> Vec<Vec<Vec<i64>>> {
        let of_column = |position: usize| {
            let own = cells.iter().filter(|&cell| cell % columns == position);
            let in_order = Ranges::of_values(own.map(|cell| (cell / columns) as i64));
            self.tell_all(in_order.runs().iter().cloned().flatten().collect())
        };
        (0..columns).map(of_column).collect()
    }

    /// Each rank runs its own trips, and then tells the others what it has written.
    fn across_ranks(&mut self, trips: &Trips, writers: &[Vec<Vec<i64>>]) -> Ran {
        self.gather_operands(trips)?;
        let since = Instant::now();
        let own = self.in_blocks(trips, &trips.launch.cut.rank(&self.team, self.transport.rank()));
        let results = self.join_ranks(trips, own, since)?;

        let (since, mut bytes) = (Instant::now(), 0);
        for (column, written) in trips.all_changed().zip(writers) {
            let array = &mut *column.borrow_mut();
            let memory = self.host_of(array)?;
            bytes += self.buffers.swap_listed(self.transport, memory, written);
        }
        self.charge(Activity::Exchange, UnitKind::Cpu, bytes as u64, since.elapsed().as_secs_f64());
        Ok((Branch::Inspected, results))
    }
}
