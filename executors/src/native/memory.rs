//! Columns in host memory, and the form in which generated code sees them.

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU8};
use std::time::Instant;

use scl_lang::data::{Cells, Column, Holder};
use scl_lang::scalar::{Binary, Scalar};
use scl_lang::types::ScalarType;
use spp_placement::host::Host;

use super::blocks::{Block, CACHE_LINE};
use super::rearrange::map_each;
use crate::paging::page_size;
use crate::pool::Pool;

/// A column at its full length in virtual memory. Only the pages that are touched take physical memory, so a rank
/// can use global indices and pay for its own part alone.
pub struct Memory {
    ty: ScalarType,
    len: usize,
    storage: Storage,
}

enum Storage {
    Own(Block),
    Shared(Arc<Column>),
    /// The address of a column that generated code, or another thread, has lent.
    Lent(usize),
}

/// `spp_value`: the bits of a scalar, or the address and length of a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct RawValue {
    pub(super) bits: u64,
    length: i64,
    owned: i64,
}

impl RawValue {
    pub fn scalar(value: Scalar) -> RawValue {
        RawValue { bits: value.to_bits(), ..RawValue::default() }
    }

    pub(super) fn to_scalar(self, ty: ScalarType) -> Scalar {
        Scalar::from_bits(ty, self.bits)
    }

    /// Asks that this core hold the cache lines of these bytes of a column alone. It is only a hint.
    pub fn prepare_to_write(self, bytes: Range<usize>) {
        bytes.step_by(CACHE_LINE).for_each(|offset| prefetch_for_writing(self.bits + offset as u64));
    }

    /// Whether it is a column that holds a reference to a counted block.
    pub(super) fn is_owned(self) -> bool {
        self.owned != 0
    }
}

#[cfg(target_arch = "x86_64")]
fn prefetch_for_writing(address: u64) {
    // SAFETY: a prefetch changes no memory, and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
    };
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_for_writing(_address: u64) {}

impl Holder for Memory {
    fn cells(&self) -> Cells<'_> {
        match self.ty {
            ScalarType::Int => Cells::Int(self.view()),
            ScalarType::F64 => Cells::F64(self.view()),
            ScalarType::F32 => Cells::F32(self.view()),
            ScalarType::Bool => unreachable!("bug in spp: bools are handed on without a copy"),
        }
    }
}

impl Memory {
    /// With arbitrary contents. `None` if the address space cannot hold it.
    pub fn new(ty: ScalarType, len: usize) -> Option<Memory> {
        Some(Memory { ty, len, storage: Storage::Own(Block::initialised(len.checked_mul(ty.bytes())?)?) })
    }

    pub fn zeros(ty: ScalarType, len: usize) -> Option<Memory> {
        let mut memory = Memory::dense(ty, len)?;
        memory.bytes_mut(0..len).fill(0);
        Some(memory)
    }

    /// Read-only, and without a copy.
    pub fn shared(column: Arc<Column>) -> Memory {
        Memory { ty: column.ty(), len: column.len(), storage: Storage::Shared(column) }
    }

    pub fn is_writable(&self) -> bool {
        matches!(self.storage, Storage::Own(_))
    }

    pub fn ty(&self) -> ScalarType {
        self.ty
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self, elements: Range<usize>) -> &[u8] {
        &self.view()[self.byte_range(elements)]
    }

    pub fn bytes_mut(&mut self, elements: Range<usize>) -> &mut [u8] {
        let range = self.byte_range(elements);
        &mut self.view_mut()[range]
    }

    pub fn ints(&self) -> &[i64] {
        self.view()
    }

    pub fn floats(&self) -> &[f64] {
        self.view()
    }

    pub fn ints_mut(&mut self) -> &mut [i64] {
        self.view_mut()
    }

    pub fn get(&self, index: usize) -> Scalar {
        match self.ty {
            ScalarType::Int => Scalar::Int(self.view()[index]),
            ScalarType::F64 => Scalar::F64(self.view()[index]),
            ScalarType::F32 => Scalar::F32(self.view()[index]),
            ScalarType::Bool => Scalar::Bool(self.view::<u8>()[index] != 0),
        }
    }

    /// `value` has the column's type.
    pub fn set(&mut self, index: usize, value: Scalar) {
        match value {
            Scalar::Int(value) => self.view_mut()[index] = value,
            Scalar::F64(value) => self.view_mut()[index] = value,
            Scalar::F32(value) => self.view_mut()[index] = value,
            Scalar::Bool(value) => self.view_mut()[index] = u8::from(value),
        }
    }

    pub fn fill(&mut self, value: Scalar) {
        match value {
            Scalar::Int(value) => self.view_mut().fill(value),
            Scalar::F64(value) => self.view_mut().fill(value),
            Scalar::F32(value) => self.view_mut().fill(value),
            Scalar::Bool(value) => self.view_mut().fill(u8::from(value)),
        }
    }

    /// Combines each element with that of each of the `later` columns in turn, on so many threads.
    pub fn combine(&mut self, op: Binary, later: &[&Memory], (pool, threads): (&Pool, usize)) {
        fn each<T: Plain>(
            own: &mut Memory,
            later: &[&Memory],
            on: (&Pool, usize),
            op: impl Fn(T, T) -> T + Sync,
        ) {
            let length = own.len.div_ceil(on.1).max(1);
            map_each(Some(on.0), on.1, own.view_mut().chunks_mut(length), |k, stretch| {
                for other in later {
                    stretch.iter_mut().zip(&other.view()[k * length..]).for_each(|(a, &b)| *a = op(*a, b));
                }
            });
        }
        let (on, float) = ((pool, threads), |a, b| op.apply(Scalar::F64(a), Scalar::F64(b)).to_f64());
        match (self.ty, op) {
            (ScalarType::Int, Binary::Add) => each(self, later, on, i64::wrapping_add),
            (ScalarType::F64, Binary::Add) => each::<f64>(self, later, on, |a, b| a + b),
            (ScalarType::Int, Binary::Min) => each(self, later, on, i64::min),
            (ScalarType::Int, Binary::Max) => each(self, later, on, i64::max),
            (ScalarType::F64, Binary::Min) => {
                each::<f64>(self, later, on, |a, b| if b < a || b.is_nan() { b } else { a })
            }
            (ScalarType::F64, Binary::Max) => {
                each::<f64>(self, later, on, |a, b| if b > a || b.is_nan() { b } else { a })
            }
            (ScalarType::Int, _) => {
                each(self, later, on, |a, b| op.apply(Scalar::Int(a), Scalar::Int(b)).to_int())
            }
            (ScalarType::F64, _) => each(self, later, on, float),
            (ScalarType::F32, _) => each::<f32>(self, later, on, |a, b| float(a.into(), b.into()) as f32),
            (ScalarType::Bool, _) => each::<u8>(self, later, on, |a, b| {
                op.apply(Scalar::Bool(a != 0), Scalar::Bool(b != 0)).is_true().into()
            }),
        }
    }

    /// Takes the elements of `other` at which `chosen`, a column of bools, holds.
    pub fn take_where(&mut self, other: &Memory, chosen: &Memory) {
        fn take<T: Plain>(own: &mut Memory, other: &Memory, chosen: &Memory) {
            let sources = other.view::<T>().iter().zip(chosen.view::<u8>());
            own.view_mut()
                .iter_mut()
                .zip(sources)
                .for_each(|(own, (&new, &is))| *own = if is != 0 { new } else { *own });
        }
        match self.ty {
            ScalarType::Int | ScalarType::F64 => take::<i64>(self, other, chosen),
            ScalarType::F32 => take::<f32>(self, other, chosen),
            ScalarType::Bool => take::<u8>(self, other, chosen),
        }
    }

    /// A writable column of bools, which generated code may be using on other threads.
    pub fn flags(&self) -> &[AtomicU8] {
        assert!(self.is_writable() && self.ty == ScalarType::Bool, "bug in spp: a column holds no flags");
        // SAFETY: the block holds `len` bytes, which have the layout of `AtomicU8` and may be written.
        unsafe { slice::from_raw_parts(self.data().cast(), self.len) }
    }

    /// Keeps the elements that remain; new ones are arbitrary. Growing by steps takes linear time in all.
    pub fn resize(&mut self, len: usize) -> Option<()> {
        let (old, bytes) = (self.len * self.ty.bytes(), len.checked_mul(self.ty.bytes())?);
        let block = self.block();
        if bytes > block.capacity() {
            block.grow(bytes.max(2 * block.capacity()))?;
        }
        block.initialise(old..bytes);
        self.len = len;
        Some(())
    }

    pub fn into_column(self) -> Arc<Column> {
        // Any byte but 0 is a true here.
        match self.is_writable() && self.ty != ScalarType::Bool {
            true => Arc::new(Column::Held(Arc::new(self))),
            false => self.to_column(),
        }
    }

    pub fn to_column(&self) -> Arc<Column> {
        if let Storage::Shared(column) = &self.storage {
            return column.clone();
        }
        Arc::new(match self.ty {
            ScalarType::Int => Column::Int(self.view().to_vec()),
            ScalarType::F64 => Column::F64(self.view().to_vec()),
            ScalarType::F32 => Column::F32(self.view().to_vec()),
            ScalarType::Bool => Column::Bool(self.view::<u8>().iter().map(|&byte| byte != 0).collect()),
        })
    }

    /// As a borrowed column, which is valid until this one is resized or dropped.
    pub fn raw(&self) -> RawValue {
        RawValue { bits: self.data().expose_provenance() as u64, length: self.len as i64, owned: 0 }
    }

    /// A read-only view of it.
    ///
    /// # Safety
    /// It stays alive and unchanged while the view is used.
    pub unsafe fn lend(&self) -> Memory {
        match &self.storage {
            Storage::Shared(column) => Memory::shared(column.clone()),
            _ => {
                Memory { ty: self.ty, len: self.len, storage: Storage::Lent(self.data().expose_provenance()) }
            }
        }
    }

    /// As [`Memory::new`], for a column that will be written in full and so must fit in physical memory.
    pub(super) fn dense(ty: ScalarType, len: usize) -> Option<Memory> {
        (len as u64 <= Host::this().usable_bytes() / ty.bytes() as u64).then(|| Memory::new(ty, len))?
    }

    /// A writable copy of the first `len` elements.
    pub fn copy(&self, len: usize) -> Option<Memory> {
        let mut copy = Memory::dense(self.ty, len)?;
        copy.bytes_mut(0..len).copy_from_slice(self.bytes(0..len));
        Some(copy)
    }

    /// Says whether nearly all of these elements will be touched, or only some here and there.
    pub fn advise(&self, elements: Range<usize>, is_dense: bool) {
        if let Storage::Own(block) = &self.storage {
            block.advise(self.byte_range(elements), is_dense);
        }
    }

    /// Says that the threads of `pool` are about to write all these elements. If that takes time, it gives since when.
    pub fn populate(&mut self, elements: Range<usize>, pool: &Pool) -> Option<Instant> {
        let bytes = self.byte_range(elements);
        let Storage::Own(block) = &mut self.storage else { return None };
        block.take_faults().then(Instant::now).inspect(|_| block.populate(bytes, pool))
    }

    /// Gives these elements physical memory.
    pub fn touch(&mut self, elements: Range<usize>) {
        let pages = self.bytes_mut(elements).iter_mut().step_by(page_size());
        pages.for_each(|byte| *byte = std::hint::black_box(*byte));
    }

    /// Gives up the physical memory of the first `len` elements, which become arbitrary.
    pub(super) fn discard(&mut self, len: usize) {
        if let Storage::Own(block) = &mut self.storage {
            block.discard(len * self.ty.bytes());
        }
    }

    /// The ints, for several threads to write.
    pub(super) fn atomic_ints(&mut self) -> &[AtomicI64] {
        let ints = self.ints_mut();
        // SAFETY: `AtomicI64` has the layout of `i64`, blocks are aligned to 8, and the borrow is exclusive.
        unsafe { slice::from_raw_parts(ints.as_mut_ptr().cast(), ints.len()) }
    }

    /// Hands a writable column over to generated code.
    pub(super) fn into_raw(mut self) -> RawValue {
        let raw = RawValue { owned: 1, ..self.raw() };
        self.block();
        std::mem::forget(self);
        raw
    }

    /// Takes a column from generated code. One that is borrowed stays so, and is read-only.
    ///
    /// # Safety
    /// `raw` is a column of `ty`, whose elements are initialised. If it is owned, no other reference to its block is used again; if not, it stays
    /// alive and unchanged while the result does.
    pub(super) unsafe fn from_raw(ty: ScalarType, raw: RawValue) -> Memory {
        match NonNull::new(std::ptr::with_exposed_provenance_mut(raw.bits as usize)) {
            None => Memory::shared(Arc::new(Column::new(ty))),
            Some(data) if raw.is_owned() => {
                // SAFETY: an owned column is a counted block, and the caller gives it up.
                let block = unsafe { Block::from_raw(data) };
                Memory { ty, len: raw.length as usize, storage: Storage::Own(block) }
            }
            Some(_) => Memory { ty, len: raw.length as usize, storage: Storage::Lent(raw.bits as usize) },
        }
    }

    /// Reads a column of generated code without taking it over.
    ///
    /// # Safety
    /// `raw` is a column of `ty`, which stays alive and unchanged while the result does.
    pub(super) unsafe fn lent(ty: ScalarType, raw: RawValue) -> Memory {
        // SAFETY: it is marked as borrowed, and the caller vouches for the rest.
        unsafe { Memory::from_raw(ty, RawValue { owned: 0, ..raw }) }
    }

    fn data(&self) -> *const u8 {
        match &self.storage {
            Storage::Own(block) => block.data().as_ptr(),
            Storage::Lent(address) => std::ptr::with_exposed_provenance(*address),
            Storage::Shared(column) => column.parts().1,
        }
    }

    fn block(&mut self) -> &mut Block {
        match &mut self.storage {
            Storage::Own(block) => block,
            _ => unreachable!("bug in spp: a read-only column is written"),
        }
    }

    fn byte_range(&self, elements: Range<usize>) -> Range<usize> {
        elements.start * self.ty.bytes()..elements.end * self.ty.bytes()
    }

    /// How many `T`s the elements make.
    fn count<T: Plain>(&self) -> usize {
        assert!(size_of::<T>() <= self.ty.bytes(), "bug in spp: a column is read as a wider type");
        self.len * self.ty.bytes() / size_of::<T>()
    }

    fn view<T: Plain>(&self) -> &[T] {
        // SAFETY: the storage holds `len` aligned elements, `T` is no wider than they are, and any bits are a `T`.
        unsafe { slice::from_raw_parts(self.data().cast(), self.count::<T>()) }
    }

    fn view_mut<T: Plain>(&mut self) -> &mut [T] {
        // SAFETY: as for `view`; and a block is this column's alone.
        unsafe { slice::from_raw_parts_mut(self.block().data().as_ptr().cast(), self.count::<T>()) }
    }
}

/// Numbers for which every pattern of bits is a value.
trait Plain: Copy + Send {}

impl Plain for u8 {}
impl Plain for i64 {}
impl Plain for f32 {}
impl Plain for f64 {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_is_stored_as_a_shared_column_stores_it() {
        for value in [Scalar::Int(-3), Scalar::F64(0.5), Scalar::F32(-2.5), Scalar::Bool(true)] {
            let mut memory = Memory::new(value.ty(), 2).unwrap();
            memory.set(0, Scalar::zero(value.ty()));
            memory.set(1, value);
            let shared = Memory::shared(memory.to_column());
            assert!(memory.is_writable() && !shared.is_writable());
            assert_eq!(shared.get(1), value);
            assert_eq!(shared.bytes(0..2), memory.bytes(0..2));
        }
    }

    #[test]
    fn growing_keeps_the_contents_from_small_blocks_to_mappings() {
        let mut memory = Memory::new(ScalarType::Int, 0).unwrap();
        for index in 0..600_000 {
            memory.resize(index + 1).unwrap();
            memory.ints_mut()[index] = index as i64;
        }
        assert!(memory.ints().iter().copied().eq(0..600_000));
    }

    #[test]
    fn an_impossible_size_is_refused() {
        let mut memory = Memory::new(ScalarType::Int, 100_000).unwrap();
        memory.set(7, Scalar::Int(1));
        for len in [1 << 58, usize::MAX / 8, usize::MAX] {
            assert!(Memory::new(ScalarType::Int, len).is_none());
            assert!(memory.resize(len).is_none());
        }
        assert_eq!((memory.len(), memory.get(7)), (100_000, Scalar::Int(1)));
        assert!(Memory::dense(ScalarType::Bool, Host::this().usable_bytes() as usize + 1).is_none());
    }

    #[test]
    fn a_column_comes_back_from_generated_code_as_it_went() {
        let column = Arc::new(Column::F32(vec![1.0, 2.0]));
        let raw = Memory::shared(column.clone()).copy(2).unwrap().into_raw();
        // SAFETY: `raw` is a column of that type, which is read before it is taken back, once.
        let (lent, own) =
            unsafe { (Memory::lent(column.ty(), raw).into_column(), Memory::from_raw(column.ty(), raw)) };
        assert!(own.is_writable());
        assert_eq!([lent, own.into_column()], [column.clone(), column]);
    }
}
