//! Counted blocks: the memory of columns, which Rust and generated C hand to each other.
//!
//! Small blocks come from `malloc`. Large ones are mappings whose pages are committed when first touched. Freed
//! mappings are kept for reuse as long as that does not raise the peak, so a steady loop takes no page faults. So are
//! a few small blocks that were initialised, so that it initialises none.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use spp_placement::host::Host;
use spp_placement::team::block;

use crate::paging::{self, page_size};
use crate::pool::{Pool, lock};

const LARGE: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;
pub(super) const CACHE_LINE: usize = 64;
/// Below this size, starting on a cache line is not worth the padding.
const ALIGNED: usize = 1 << 10;
/// Mappings start at different multiples of this, so that equal indices of several columns fall into different
/// cache sets, and loads are not mistaken for earlier stores 4 KiB away.
const STAGGER: usize = 4096 + 320;
const STAGGERS: usize = 12;
/// How far spare mappings may exceed the peak, so that a loop over small arrays of changing sizes keeps them all.
const SLACK: usize = 4 << 20;
const MOST_SPARES: usize = 64;
const MOST_SMALL_SPARES: usize = 32;
/// A huge page that takes longer than this is dearer than its small ones. The system has had to compact its memory, or a
/// virtual machine to ask its host for some.
const SLOW_FAULT: Duration = Duration::from_micros(1200);
const TRIAL_PAGES: usize = 4;
const BETWEEN_TRIALS: usize = 128 << 20;
const POISON: u8 = 0xA5;

static POISONS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SPP_POISON").is_some());
static MAPPINGS: Mutex<Mappings> = Mutex::new(Mappings::new());
/// The latest last.
static SMALL_SPARES: Mutex<Vec<Block>> = Mutex::new(Vec::new());

/// One reference to a block, which is freed with it.
pub struct Block(NonNull<u8>);

// SAFETY: a `Block` is the only reference to its memory, as a `Box` is.
unsafe impl Send for Block {}
// SAFETY: as above; `&Block` changes nothing.
unsafe impl Sync for Block {}

/// It lies directly before the data. Generated code reads the last two fields.
#[repr(C)]
struct Header {
    /// From the start of the allocation to the data.
    offset: usize,
    mapped: bool,
    /// Whether it is small and initialised, and joins the spares when it is dropped.
    recycled: bool,
    /// Whether it is a new mapping that takes small pages.
    faults_often: bool,
    capacity: usize,
    references: i64,
}

impl Block {
    /// At least `bytes` long, and uninitialised.
    pub fn new(bytes: usize) -> Option<Block> {
        let block = if bytes < LARGE { Block::small(bytes) } else { Block::large(bytes) }?;
        block.poison(0..bytes);
        Some(block)
    }

    /// At least `bytes` long, with arbitrary contents.
    pub fn initialised(bytes: usize) -> Option<Block> {
        let recycles = (ALIGNED..LARGE).contains(&bytes);
        if recycles {
            let mut spares = lock(&SMALL_SPARES);
            if let Some(at) =
                spares.iter().rposition(|spare| (bytes..=bytes + bytes / 8).contains(&spare.capacity()))
            {
                spares[at].poison(0..bytes);
                return Some(spares.remove(at));
            }
        }
        let mut block = Block::new(bytes)?;
        if !block.header().mapped {
            block.initialise(0..bytes);
            block.header_mut().recycled = recycles;
        }
        Some(block)
    }

    /// # Safety
    /// `data` is that of a live block, and its other references will not be used or released.
    pub unsafe fn from_raw(data: NonNull<u8>) -> Block {
        // SAFETY: the header lies before the data, and nothing else uses it.
        unsafe { data.cast::<Header>().sub(1).as_mut().references = 1 };
        Block(data)
    }

    pub fn into_raw(self) -> NonNull<u8> {
        std::mem::ManuallyDrop::new(self).0
    }

    pub fn data(&self) -> NonNull<u8> {
        self.0
    }

    pub fn capacity(&self) -> usize {
        self.header().capacity
    }

    /// Makes it at least `bytes` long and keeps its contents. If that is impossible, it stays as it is.
    pub fn grow(&mut self, bytes: usize) -> Option<()> {
        let old = self.capacity();
        if bytes <= old {
            return Some(());
        }
        let stays = self.header().mapped
            && !paging::is_in_file(self.start().as_ptr().cast())
            && !paging::spills(bytes);
        if stays && lock(&MAPPINGS).best_spare(bytes).is_none() && self.remap(bytes).is_some() {
            self.poison(old..bytes);
        } else {
            let larger = Block::new(bytes)?;
            // SAFETY: they are different blocks, each at least `old` long.
            unsafe { larger.0.copy_from_nonoverlapping(self.0, old) };
            *self = larger;
        }
        Some(())
    }

    /// Gives `bytes` some value, so that a slice may cover them. Only those that may stem from `malloc` need one.
    pub fn initialise(&mut self, bytes: Range<usize>) {
        let end = bytes.end.min(LARGE).min(self.capacity());
        if bytes.start < end {
            let value = if *POISONS { POISON } else { 0 };
            // SAFETY: they lie within the block.
            unsafe { self.0.add(bytes.start).write_bytes(value, end - bytes.start) };
        }
    }

    /// Gives the huge pages that lie within the first `bytes` back to the system. Their contents become undefined.
    pub fn discard(&mut self, bytes: usize) {
        let start = self.0.align_offset(HUGE_PAGE);
        let length = bytes.min(self.capacity()).saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
        if length > 0 {
            // SAFETY: only a mapping is this long, and the pages lie within its data.
            unsafe { libc::madvise(self.0.add(start).as_ptr().cast(), length, libc::MADV_DONTNEED) };
        }
    }

    /// Says whether the whole huge pages within `bytes` are worth having as such. One that is touched at all takes all its memory.
    pub fn advise(&self, bytes: Range<usize>, is_dense: bool) {
        let [start, end] = [bytes.start, bytes.end.min(self.capacity())].map(|at| self.0.addr().get() + at);
        let (start, end) = (start.next_multiple_of(HUGE_PAGE), end / HUGE_PAGE * HUGE_PAGE);
        if start < end {
            let advice = if is_dense { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
            // SAFETY: the pages lie within the block, and this advice changes no contents.
            unsafe { libc::madvise(self.0.as_ptr().with_addr(start).cast(), end - start, advice) };
        }
    }

    /// Whether it is new and takes small pages. It says so once.
    pub fn take_faults(&mut self) -> bool {
        std::mem::take(&mut self.header_mut().faults_often) && paging::allowance().is_none()
    }

    /// Has each thread of `pool` get the pages of its share of `bytes` in one call, which spares a third of their time. Linux before
    /// 5.14 refuses, and leaves them to their first touch.
    pub fn populate(&self, bytes: Range<usize>, pool: &Pool) {
        let [start, end] =
            [bytes.start, bytes.end].map(|at| (self.0.addr().get() + at.min(self.capacity())) / page_size());
        let threads = pool.side_by_side();
        pool.map(threads, threads, |k| {
            let pages = block(start..end, threads, k);
            let first = ptr::without_provenance_mut(pages.start * page_size());
            // SAFETY: the pages are mapped, and this advice changes no contents.
            unsafe { libc::madvise(first, pages.len() * page_size(), libc::MADV_POPULATE_WRITE) };
        });
    }

    fn small(bytes: usize) -> Option<Block> {
        let alignment = if bytes < ALIGNED { align_of::<Header>() } else { CACHE_LINE };
        // SAFETY: `malloc` has no preconditions.
        let start = NonNull::new(unsafe { libc::malloc(size_of::<Header>() + alignment + bytes) })?;
        let offset =
            (start.addr().get() + size_of::<Header>()).next_multiple_of(alignment) - start.addr().get();
        // SAFETY: the padding is less than `alignment`, so header and data fit.
        Some(unsafe {
            Block::at(
                start,
                Header {
                    offset,
                    mapped: false,
                    recycled: false,
                    faults_often: false,
                    capacity: bytes,
                    references: 1,
                },
            )
        })
    }

    fn large(bytes: usize) -> Option<Block> {
        let mut mappings = lock(&MAPPINGS);
        let (mapping, faults_often) = match mappings.best_spare(bytes) {
            Some(position) => (mappings.spares.remove(position), false),
            None => mappings.make(bytes)?,
        };
        mappings.add_live(mapping.capacity);
        let mut block = mapping.into_block();
        block.header_mut().faults_often = faults_often;
        Some(block)
    }

    fn remap(&mut self, bytes: usize) -> Option<()> {
        let Mapping { start, offset, capacity } = self.mapping();
        let length = whole_pages(offset, bytes)?;
        // SAFETY: this is the whole of the block's mapping, and `&mut self` shows that nothing points into it. It moves only if
        // all of it has the same advice.
        let moved = unsafe {
            libc::madvise(start.as_ptr(), offset + capacity, libc::MADV_HUGEPAGE);
            libc::mremap(start.as_ptr(), offset + capacity, length, libc::MREMAP_MAYMOVE)
        };
        let mapping = Mapping { start: mapped(moved)?, offset, capacity: length - offset };
        paging::count(offset + capacity, length);
        lock(&MAPPINGS).add_live(mapping.capacity - capacity);
        self.0 = mapping.into_block().into_raw();
        Some(())
    }

    /// # Safety
    /// `start` is an unused allocation of the kind and size that `header` describes.
    unsafe fn at(start: NonNull<c_void>, header: Header) -> Block {
        // SAFETY: the offset is aligned for a header, and leaves room for one.
        unsafe {
            let data = start.cast::<u8>().add(header.offset);
            data.cast::<Header>().sub(1).write(header);
            Block(data)
        }
    }

    fn header_mut(&mut self) -> &mut Header {
        // SAFETY: `at` wrote it there, and this is the only reference.
        unsafe { self.0.cast::<Header>().sub(1).as_mut() }
    }

    fn header(&self) -> &Header {
        // SAFETY: `at` wrote it there.
        unsafe { self.0.cast::<Header>().sub(1).as_ref() }
    }

    fn start(&self) -> NonNull<c_void> {
        // SAFETY: `at` added the same offset.
        unsafe { self.0.sub(self.header().offset).cast() }
    }

    fn mapping(&self) -> Mapping {
        Mapping { start: self.start(), offset: self.header().offset, capacity: self.capacity() }
    }

    fn poison(&self, bytes: Range<usize>) {
        if *POISONS && bytes.end as u64 <= Host::this().usable_bytes() {
            // SAFETY: the callers have just made these bytes part of the block.
            unsafe { self.0.add(bytes.start).write_bytes(POISON, bytes.len()) };
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.header().mapped {
            lock(&MAPPINGS).retire(self.mapping());
        } else if self.header().recycled {
            self.header_mut().references = 1;
            let mut spares = lock(&SMALL_SPARES);
            spares.push(Block(self.0));
            if spares.len() > MOST_SMALL_SPARES {
                spares.remove(0).header_mut().recycled = false;
            }
        } else {
            // SAFETY: `malloc` gave it, and this was the only reference.
            unsafe { libc::free(self.start().as_ptr()) };
        }
    }
}

/// Gives all spare mappings back to the system, and forgets the peak that they were kept under.
pub fn release_spares() {
    let mut mappings = lock(&MAPPINGS);
    mappings.spares.drain(..).for_each(Mapping::unmap);
    mappings.peak = mappings.live;
}

/// A brief run would not make up for huge pages that are slow to get, so from now on it takes small ones while they are.
/// The first few are timed on a thread of its own, while the run starts up.
pub fn expect_brief_run(is_brief: bool) {
    lock(&MAPPINGS).small_pages = is_brief.then_some(BETWEEN_TRIALS);
    let trial = || {
        let pages: Vec<_> = (0..TRIAL_PAGES).filter_map(|_| Mapping::new(0, HUGE_PAGE)).collect();
        let is_quick = pages.iter().all(|page| page.first_touch() <= SLOW_FAULT);
        pages.into_iter().for_each(Mapping::unmap);
        lock(&MAPPINGS).small_pages.iter_mut().filter(|_| is_quick).for_each(|left| *left = 0);
    };
    if is_brief {
        drop(std::thread::Builder::new().spawn(trial));
    }
}

/// Asks for huge pages under the room that `items` has reserved, so that filling it takes few page faults.
pub fn prefer_huge_pages<T>(items: &mut Vec<T>) {
    let data = items.as_mut_ptr().cast::<u8>();
    let start = data.align_offset(HUGE_PAGE);
    let length = (items.capacity() * size_of::<T>()).saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the pages lie within the vector's allocation, and this advice changes no contents.
        unsafe { libc::madvise(data.add(start).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

/// `offset + capacity` bytes of whole pages from `start`.
struct Mapping {
    start: NonNull<c_void>,
    offset: usize,
    capacity: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}

impl Mapping {
    fn new(offset: usize, bytes: usize) -> Option<Mapping> {
        let length = whole_pages(offset, bytes)?;
        if let Some(start) = paging::spill(length) {
            return Some(Mapping { start: NonNull::new(start.cast())?, offset, capacity: length - offset });
        }
        // Huge pages need an aligned start, so a longer range is mapped and cut to size.
        let margin = if length < HUGE_PAGE { 0 } else { HUGE_PAGE };
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the system picks an unused range, and both cuts lie within it. A cut of nothing has no effect.
        unsafe {
            let whole =
                mapped(libc::mmap(ptr::null_mut(), length.checked_add(margin)?, access, flags, -1, 0))?;
            let before = whole.cast::<u8>().align_offset(margin.max(1));
            let start = whole.byte_add(before);
            libc::munmap(whole.as_ptr(), before);
            libc::munmap(start.byte_add(length).as_ptr(), margin - before);
            libc::madvise(start.as_ptr(), length, libc::MADV_HUGEPAGE);
            paging::count(0, length);
            Some(Mapping { start, offset, capacity: length - offset })
        }
    }

    /// Of the page that the header is about to take.
    fn first_touch(&self) -> Duration {
        let since = Instant::now();
        // SAFETY: the mapping is writable, and not yet in use.
        unsafe { self.start.cast::<u8>().write_volatile(0) };
        since.elapsed()
    }

    fn take_small_pages(&self) {
        // SAFETY: this is the whole mapping, and the advice changes no contents.
        unsafe { libc::madvise(self.start.as_ptr(), self.offset + self.capacity, libc::MADV_NOHUGEPAGE) };
    }

    fn into_block(self) -> Block {
        let Mapping { start, offset, capacity } = self;
        // SAFETY: the header describes this mapping, which is given up.
        unsafe {
            Block::at(
                start,
                Header {
                    offset,
                    mapped: true,
                    recycled: false,
                    faults_often: false,
                    capacity,
                    references: 1,
                },
            )
        }
    }

    fn unmap(self) {
        // SAFETY: this is the whole mapping, and no block uses it.
        unsafe {
            if !paging::release(self.start.as_ptr().cast()) {
                paging::count(self.offset + self.capacity, 0);
                libc::munmap(self.start.as_ptr(), self.offset + self.capacity);
            }
        }
    }
}

struct Mappings {
    /// Oldest first.
    spares: Vec<Mapping>,
    /// The bytes in use now, and the most that ever were.
    live: usize,
    peak: usize,
    made: usize,
    /// In a brief run, the bytes that are yet to get small pages before a huge one is timed again.
    small_pages: Option<usize>,
}

impl Mappings {
    const fn new() -> Mappings {
        Mappings { spares: Vec::new(), live: 0, peak: 0, made: 0, small_pages: None }
    }

    /// A new mapping, and whether it takes small pages although it is large.
    fn make(&mut self, bytes: usize) -> Option<(Mapping, bool)> {
        self.made += 1;
        let mapping = Mapping::new(CACHE_LINE + self.made % STAGGERS * STAGGER, bytes)?;
        let Some(left) = self.small_pages.as_mut().filter(|_| bytes >= HUGE_PAGE) else {
            return Some((mapping, false));
        };
        if *left == 0 && mapping.first_touch() > SLOW_FAULT {
            *left = BETWEEN_TRIALS;
        }
        let is_small = *left > 0;
        if is_small {
            mapping.take_small_pages();
        }
        *left = left.saturating_sub(bytes);
        Some((mapping, is_small))
    }

    /// Of those that hold `bytes` without wasting much, the latest: a cache is most likely to have it.
    fn best_spare(&self, bytes: usize) -> Option<usize> {
        let fitting = bytes..bytes.saturating_add(bytes.min(2 * SLACK));
        self.spares.iter().rposition(|spare| fitting.contains(&spare.capacity))
    }

    fn add_live(&mut self, bytes: usize) {
        self.live += bytes;
        self.peak = self.peak.max(self.live);
        while self.live + self.spares.iter().map(|spare| spare.capacity).sum::<usize>() > self.peak + SLACK {
            self.spares.remove(0).unmap();
        }
    }

    fn retire(&mut self, mapping: Mapping) {
        self.live -= mapping.capacity;
        if self.spares.len() == MOST_SPARES {
            self.spares.remove(0).unmap();
        }
        self.spares.push(mapping);
    }
}

fn mapped(result: *mut c_void) -> Option<NonNull<c_void>> {
    NonNull::new(result).filter(|_| result != libc::MAP_FAILED)
}

/// A last huge page that would be nearly full is taken whole.
fn whole_pages(offset: usize, bytes: usize) -> Option<usize> {
    let length = offset.checked_add(bytes)?;
    let nearly_fills = length > HUGE_PAGE && length % HUGE_PAGE > HUGE_PAGE * 3 / 4;
    length.checked_next_multiple_of(if nearly_fills { HUGE_PAGE } else { page_size() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_code_finds_the_count_and_the_capacity_before_the_data() {
        for bytes in [0, 100, ALIGNED, LARGE, 3 * HUGE_PAGE] {
            let block = Block::new(bytes).unwrap();
            // SAFETY: the header ends with these two words.
            let [capacity, references] = unsafe { block.data().cast::<[usize; 2]>().sub(1).read() };
            assert!(capacity >= bytes && references == 1);
            assert!(bytes < ALIGNED || block.data().align_offset(CACHE_LINE) == 0);
        }
    }

    #[test]
    fn small_spares_are_bounded_and_never_handed_out_twice() {
        let many =
            || (0..3 * MOST_SMALL_SPARES).map(|_| Block::initialised(5000).unwrap()).collect::<Vec<_>>();
        drop(many());
        assert!(lock(&SMALL_SPARES).len() <= MOST_SMALL_SPARES);
        let blocks = many();
        let starts: std::collections::BTreeSet<_> = blocks.iter().map(Block::data).collect();
        assert!(starts.len() == blocks.len() && blocks.iter().all(|block| block.capacity() >= 5000));
    }

    #[test]
    fn spares_are_reused_but_never_raise_the_peak() {
        let mut mappings = Mappings::new();
        let mapping = Mapping::new(CACHE_LINE, 4 * SLACK).unwrap();
        mappings.add_live(mapping.capacity);
        mappings.retire(mapping);
        assert_eq!([1, 3, 4, 5].map(|k| mappings.best_spare(k * SLACK)), [None, Some(0), Some(0), None]);
        mappings.add_live(SLACK);
        assert_eq!(mappings.spares.len(), 1);
        mappings.add_live(SLACK);
        assert!(mappings.spares.is_empty());
    }
}
