//! Moves elements between the memories of one rank, when a step needs them where they are not.

use std::ops::Range;
use std::time::Instant;

use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;

use super::array::{Array, Column, is_unique};
use super::executor::{Executor, Stop};
use crate::native::{self, Memory};

impl Executor<'_> {
    /// The host's copy, which it makes room for if there is none.
    pub(super) fn host_of<'m>(&self, array: &'m mut Array) -> Result<&'m mut Memory, Stop> {
        let memory = array.host.take().or_else(|| Memory::new(array.ty, array.len));
        Ok(array.host.insert(memory.ok_or_else(|| self.no_memory(array.len))?))
    }

    /// Makes `needed`, which this rank holds somewhere, valid on the host.
    pub(super) fn bring_to_host(&mut self, array: &mut Array, needed: &Ranges) -> Result<(), Stop> {
        self.host_of(array)?;
        for device in 0..self.devices.len() {
            let only_there = array.devices[device].valid.without(&array.on_host);
            let mut moved = needed.intersection(&only_there);
            if self.devices[device].prefers_hull(&moved) {
                moved = only_there.intersection(&Ranges::run(moved.hull()));
            }
            let (Some(buffer), Some(host)) = (&array.devices[device].buffer, &mut array.host) else {
                continue;
            };
            if moved.is_empty() {
                continue;
            }
            // The transfer would wait for them too, but their time is not its own.
            self.devices[device].await_kernels()?;
            let started = Instant::now();
            self.devices[device].download_set(buffer, &moved, host)?;
            array.on_host = array.on_host.union(&moved);
            self.charge_move(array, Activity::Transfer, array.bytes_of(&moved), started);
        }
        Ok(())
    }

    /// Makes `needed`, which this rank holds somewhere, valid on a device.
    pub(super) fn bring_to_device(
        &mut self,
        array: &mut Array,
        device: usize,
        needed: &Ranges,
    ) -> Result<(), Stop> {
        let hull = needed.hull();
        self.widen(array, device, hull.start as usize..hull.end as usize)?;
        let missing = needed.without(&array.devices[device].valid);
        if missing.is_empty() {
            return Ok(());
        }
        self.bring_to_host(array, &missing)?;
        let started = Instant::now();
        let copy = &array.devices[device];
        let scattered = self.devices[device].prefers_hull(&missing);
        let moved =
            if scattered { Ranges::run(missing.hull()).without(&copy.valid) } else { missing.clone() };
        if let Some(buffer) = &copy.buffer {
            self.devices[device].upload_set(buffer, &moved, array.memory())?;
        }
        array.devices[device].valid = copy.valid.union(&missing);
        self.charge_move(array, Activity::Transfer, array.bytes_of(&moved), started);
        Ok(())
    }

    /// Gives a column a buffer on a device whose window covers `elements`, and keeps what is valid there.
    pub(super) fn widen(
        &mut self,
        array: &mut Array,
        device: usize,
        elements: Range<usize>,
    ) -> Result<(), Stop> {
        let copy = &mut array.devices[device];
        let old = copy.buffer.as_ref().map(|buffer| buffer.window());
        if old.clone().is_some_and(|old| spanning(old.clone(), elements.clone()) == old) {
            return Ok(());
        }
        let usual = self.windows.entry((device, array.len)).or_default();
        *usual = spanning(usual.clone(), elements);
        let window = spanning(usual.clone(), old.clone().unwrap_or_default());
        // A column that has grown past its window is likely to go on, so it gets room to spare, as on the host.
        let allocate = |window| self.devices[device].allocate(array.ty, window);
        let has_grown = array.has_grown && old.is_some_and(|old| old.end < window.end);
        let roomy = has_grown.then(|| allocate(window.start..window.end + window.len() / 2).ok());
        let wider = roomy.flatten().map_or_else(|| allocate(window), Ok)?;
        if let Some(narrow) = copy.buffer.as_ref().filter(|_| !copy.valid.is_empty()) {
            let kept = copy.valid.hull();
            self.devices[device].copy(
                narrow,
                kept.start as usize..kept.end as usize,
                &wider,
                kept.start as usize,
            )?;
        }
        copy.buffer = Some(wider);
        Ok(())
    }

    /// Copies what this rank holds of `elements` of `from` into `to` from `at`, each in the memory where it lies.
    pub(super) fn copy_held(
        &mut self,
        from: &Array,
        elements: Range<usize>,
        to: &mut Array,
        at: usize,
    ) -> Result<(), Stop> {
        let shift = at as i64 - elements.start as i64;
        to.forget(at..at + elements.len());
        let elements = Ranges::from(elements);
        let held = from.on_host.intersection(&elements);
        for (source, target) in held.indices().zip(held.shifted(shift).indices()) {
            let copy = (self.host_of(to)?.bytes_mut(target), from.memory().bytes(source));
            native::copy_all([copy], Some(&self.pool));
        }
        to.on_host = to.on_host.union(&held.shifted(shift));
        for (device, copy) in from.devices.iter().enumerate() {
            let held = copy.valid.intersection(&elements);
            let Some(source) = copy.buffer.as_ref().filter(|_| !held.is_empty()) else { continue };
            let (hull, moved) = (held.hull(), held.shifted(shift));
            let start = moved.hull().start as usize;
            self.widen(to, device, start..moved.hull().end as usize)?;
            if let Some(target) = &to.devices[device].buffer {
                self.devices[device].copy(source, hull.start as usize..hull.end as usize, target, start)?;
            }
            to.devices[device].valid = to.devices[device].valid.union(&moved);
        }
        Ok(())
    }

    /// The first `kept` elements of `column`, as a column of `len` that may be changed: itself if nothing else
    /// holds it, and otherwise a copy.
    pub(super) fn own(&mut self, column: Column, kept: usize, len: usize) -> Result<Column, Stop> {
        if is_unique(&column) {
            let mut array = column.borrow_mut();
            array.renew(self.next_serial(), self.current);
            if len != array.len {
                array
                    .host
                    .iter_mut()
                    .try_for_each(|host| host.resize(len))
                    .ok_or_else(|| self.no_memory(len))?;
                let old = std::mem::replace(&mut array.len, len);
                array.has_grown |= len > old;
                array.forget(kept..old);
            }
            drop(array);
            return Ok(column);
        }
        let shared = column.borrow();
        let copy = self.column(shared.ty, len, shared.distribution.clone())?;
        self.host_of(&mut copy.borrow_mut())?;
        self.copy_held(&shared, 0..kept, &mut copy.borrow_mut(), 0)?;
        Ok(copy)
    }
}

fn spanning(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (_, true) => a,
        (true, _) => b,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}
