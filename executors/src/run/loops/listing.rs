//! The elements that the trips of a loop will touch.

use std::ops::Range;

use spp_placement::partials::FAULT_WORDS;

use crate::native::BoundPass;
use crate::pool::Pool;
use crate::run::cpu::cuts;

const CELLS_PER_WORD: usize = 32;

/// The accesses of all trips. A *cell* is an element of one of the changed columns, and the *code* of an access is
/// twice its cell, plus 1 for a write.
pub(super) struct Listing<'a> {
    pub bound: BoundPass<'a>,
    pub trips: usize,
    pub cells: usize,
    pub slab: usize,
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
    pub fn independent(&self, pool: &Pool, own: Range<usize>) -> Option<Vec<usize>> {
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
