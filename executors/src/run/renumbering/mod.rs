//! Moves the columns of a mesh into another numbering of its points, and back. The first rank finds the numbering. It is kept with
//! the links, and each copy of a column of rows with its original.

mod order;

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;
use spp_placement::plan::Contents;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;
use spp_placement::team::block;
use spp_placement::walk::Mesh;

use super::error::Stop;
use super::executor::Executor;
use super::memories::Column;
use crate::native::map_each;
use order::{Graph, inverse};

/// The bytes for each link that all ranks together need at the most, and that the first needs.
const ROOM: [u64; 2] = [96, 32];
/// The points that one thread moves at a time.
const STRETCH: usize = 1 << 14;

pub struct Numbering {
    serial: u64,
    /// The versions of the offsets and the links that it was made for.
    of: [u64; 2],
    points: usize,
    /// The points of this rank, in either numbering.
    own: Range<usize>,
    /// The old number of each of them, and the new one.
    sources: [Vec<usize>; 2],
}

/// The serial of a numbering, and what a copy in it holds, by the version of its offsets.
pub type CopyKey = (u64, Contents<u64>);

#[derive(Clone, Copy)]
enum Way {
    Forth,
    Back,
}

impl Executor<'_> {
    /// Each rank fills in those that it answers for, so this takes log P messages.
    pub(super) fn peek_at(&self, column: &Column, at: &[usize]) -> Option<Vec<i64>> {
        let (array, ranks) = (column.borrow(), self.team.ranks as u64);
        let has_room =
            (ROOM[0] / ranks).max(ROOM[1]).saturating_mul(array.len as u64) <= self.memories.memory;
        let ints = (has_room && array.parked.is_none())
            .then(|| array.host.as_ref().map_or(&[][..], |memory| memory.ints()))?;
        let held = |&index: &usize| !array.held.on_host.intersection(&(index..index + 1).into()).is_empty();
        let words = at.iter().map(|index| if held(index) { ints[*index] as u64 } else { 0 }).collect();
        let join = |_, left: &mut [u64], right: &[u64]| left.iter_mut().zip(right).for_each(|(a, b)| *a |= b);
        let words =
            if array.distribution.is_everywhere() { words } else { self.comm.all_reduce(words, join) };
        Some(cast_slice(&words).to_vec())
    }

    /// `None` if a link leads to no point, which the loop then reports in the numbering that the user knows.
    pub(super) fn renumber(
        &mut self,
        mesh: &Mesh<Column>,
        column: &Column,
        contents: Contents<&Column>,
    ) -> Result<Option<Column>, Stop> {
        let numbering = self.numbering(mesh)?;
        if matches!(contents, Contents::Values) {
            return self.moved_values(column, &numbering, Way::Forth).map(Some);
        }
        let key = (numbering.serial, contents.map(|offsets| offsets.borrow().version));
        if let Some((_, copy)) = column.borrow().derived.copy.as_ref().filter(|(known, _)| *known == key) {
            return Ok(copy.clone());
        }
        let copy = match contents.offsets() {
            None => Some(self.moved_offsets(column, &numbering)?),
            Some(&offsets) => {
                let new = self
                    .renumber(mesh, offsets, Contents::Offsets)?
                    .expect("bug in spp: offsets stay behind");
                let copy = self.moved_entries(column, [offsets, &new], &numbering)?;
                (matches!(contents, Contents::Entries(_)) || self.relink(&copy, &numbering)).then_some(copy)
            }
        };
        column.borrow_mut().derived.copy = Some((key, copy.clone()));
        Ok(copy)
    }

    pub(super) fn number_back(&mut self, mesh: &Mesh<Column>, column: &Column) -> Result<Column, Stop> {
        let numbering = self.numbering(mesh)?;
        self.moved_values(column, &numbering, Way::Back)
    }

    fn numbering(&mut self, mesh: &Mesh<Column>) -> Result<Rc<Numbering>, Stop> {
        self.run_chain()?;
        self.accounts.enter(mesh.step);
        let of = [&mesh.offsets, &mesh.links].map(|own| own.borrow().version);
        let known = mesh.links.borrow().derived.numbering.clone();
        if let Some(known) = known.filter(|known| known.of == of && known.points == mesh.points) {
            return Ok(known);
        }
        [&mesh.offsets, &mesh.links].into_iter().try_for_each(|column| self.memories.deliver(column))?;
        let (since, mut sources) = (Instant::now(), [Vec::new(), Vec::new()]);
        if self.comm.rank() == 0 {
            let (offsets, links) = (mesh.offsets.borrow(), mesh.links.borrow());
            let graph =
                Graph { offsets: &offsets.memory().ints()[..=mesh.points], links: links.memory().ints() };
            let order = graph.breadth_first();
            let parts = mesh.is_partitioned.then(|| graph.partitioned(&order, self.team.ranks));
            let order = parts.flatten().unwrap_or(order);
            let places = inverse(&order);
            sources = [order, places];
        }
        let sources = sources.map(|whole| self.dealt(whole, mesh.points));
        self.charge_work(&mesh.links, since);
        let numbering = Rc::new(Numbering {
            serial: self.memories.next_serial(),
            of,
            points: mesh.points,
            own: self.block(mesh.points, self.comm.rank()),
            sources,
        });
        mesh.links.borrow_mut().derived.numbering = Some(numbering.clone());
        Ok(numbering)
    }

    /// A pass may cut the points by their work instead, and then fetches what it lacks.
    fn block(&self, points: usize, rank: usize) -> Range<usize> {
        block(0..points, self.team.ranks, rank)
    }

    fn blocks(&self, points: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.team.ranks).map(move |rank| self.block(points, rank))
    }

    /// This rank's block of what the first has `whole`.
    fn dealt(&self, whole: Vec<usize>, points: usize) -> Vec<usize> {
        if self.team.ranks == 1 {
            return whole;
        }
        let blocks = self.blocks(points).map(|block| cast_slice(whole.get(block).unwrap_or(&[])).to_vec());
        cast_slice(&self.comm.all_to_all(blocks.collect())[0]).to_vec()
    }

    fn charge_work(&self, column: &Column, since: Instant) {
        match column.borrow().is_input {
            true => self.accounts.add_prepare(since.elapsed().as_secs_f64()),
            false => self.accounts.prolong_kernel(UnitKind::Cpu, since),
        }
    }

    fn moved_values(&mut self, column: &Column, numbering: &Numbering, way: Way) -> Result<Column, Stop> {
        let (len, width) = (column.borrow().len, column.borrow().ty.bytes());
        let distribution = self.spread_over(self.blocks(len));
        self.copy_of(column, (len, distribution), numbering.own.clone(), |this, target| {
            this.permute(column, (numbering, way), |point| point..point + 1, |k| k * width, target)
        })
    }

    fn moved_offsets(&mut self, column: &Column, numbering: &Numbering) -> Result<Column, Stop> {
        let (own, mut rows) = (&numbering.own, vec![[0i64; 2]; numbering.own.len()]);
        let (old, new) = (|point| point..point + 2, |k| k * size_of::<[i64; 2]>());
        self.permute(column, (numbering, Way::Forth), old, new, cast_slice_mut(&mut rows))?;
        let count = rows.iter().map(|[start, end]| end - start).sum::<i64>();
        let mut next = self.comm.shares(count as usize)[self.comm.rank()].start as i64;
        // The first rank answers for the first offset too.
        let owned = self
            .blocks(numbering.points)
            .map(|block| block.start + usize::from(block.start > 0)..block.end + 1);
        self.copy_of(
            column,
            (numbering.points + 1, self.spread_over(owned)),
            own.start..own.end + 1,
            |_, target| {
                for (offset, [start, end]) in
                    cast_slice_mut(target).iter_mut().zip(rows.iter().chain([&[0; 2]]))
                {
                    (*offset, next) = (next, next + end - start);
                }
                Ok(())
            },
        )
    }

    /// `offsets` are the old ones and the new.
    fn moved_entries(
        &mut self,
        column: &Column,
        offsets: [&Column; 2],
        numbering: &Numbering,
    ) -> Result<Column, Stop> {
        self.memories.unpark(column)?;
        let (own, [old, new]) = (&numbering.own, offsets.map(|own| own.borrow()));
        let (old, new) = (old.memory().ints(), &new.memory().ints()[own.start..=own.end]);
        let (entries, width) = (new[0] as usize..new[own.len()] as usize, column.borrow().ty.bytes());
        let shares = self.comm.shares(entries.len());
        let (len, distribution) = (shares[shares.len() - 1].end, self.spread_over(shares.into_iter()));
        self.copy_of(column, (len, distribution), entries, |this, target| {
            let row = |point: usize| old[point] as usize..old[point + 1] as usize;
            this.permute(column, (numbering, Way::Forth), row, |k| (new[k] - new[0]) as usize * width, target)
        })
    }

    /// Gives this rank's links their new numbers, and says whether those of all ranks have one.
    fn relink(&mut self, links: &Column, numbering: &Numbering) -> bool {
        let (since, own) = (Instant::now(), &numbering.sources[1]);
        let places: Cow<[i64]> = match self.team.ranks {
            1 => cast_slice(own).into(),
            _ => self.comm.tell_all(cast_slice(own).to_vec()).concat().into(),
        };
        let mut array = links.borrow_mut();
        let (held, pool) = (array.held.on_host.span(), &self.cpu.pool);
        let stretches =
            array.host.iter_mut().flat_map(|memory| memory.ints_mut()[held.clone()].chunks_mut(8 * STRETCH));
        let found = map_each(Some(pool), pool.threads(), stretches, |_, stretch| {
            stretch.iter_mut().all(|link| places.get(*link as usize).map(|place| *link = *place).is_some())
        });
        drop(array);
        self.charge_work(links, since);
        self.comm.first_failed(found.contains(&false)).is_none()
    }

    fn spread_over(&self, runs: impl Iterator<Item = Range<usize>>) -> Rc<Distribution> {
        Rc::new(Distribution(runs.map(Ranges::from).filter(|_| self.team.ranks > 1).collect()))
    }

    /// A column like `original`, of which `fill` writes the bytes of this rank's elements.
    fn copy_of(
        &mut self,
        original: &Column,
        (len, distribution): (usize, Rc<Distribution>),
        own: Range<usize>,
        fill: impl FnOnce(&mut Self, &mut [u8]) -> Result<(), Stop>,
    ) -> Result<Column, Stop> {
        let copy = self.memories.column(original.borrow().ty, len, distribution)?;
        let mut array = copy.borrow_mut();
        let memory = self.memories.host_of(&mut array)?;
        memory.advise(own.clone(), true);
        fill(self, memory.bytes_mut(own.clone()))?;
        (array.held.on_host, array.is_input) = (own.into(), original.borrow().is_input);
        drop(array);
        Ok(copy)
    }

    /// Each point has the elements `old` of `column`. Those that come to the `k`th point of this rank go to `target`, from the
    /// byte `new(k)`.
    fn permute(
        &mut self,
        column: &Column,
        (Numbering { points, own, sources, .. }, way): (&Numbering, Way),
        old: impl Fn(usize) -> Range<usize> + Sync,
        new: impl Fn(usize) -> usize + Sync,
        mut target: &mut [u8],
    ) -> Result<(), Stop> {
        let (from, to) = (&sources[way as usize], &sources[1 - way as usize]);
        let (mut array, mut since) = (column.borrow_mut(), Instant::now());
        if array.distribution.is_everywhere() {
            let (source, pool) = (&*self.memories.host_of(&mut array)?, &self.cpu.pool);
            let bytes = |k: usize| new(from.len().min((k + 1) * STRETCH)) - new(k * STRETCH);
            let stretches =
                (0..from.len().div_ceil(STRETCH)).filter_map(|k| target.split_off_mut(..bytes(k)));
            map_each(Some(pool), pool.threads(), stretches, |k, mut stretch| {
                for &point in from[k * STRETCH..].iter().take(STRETCH) {
                    let bytes = source.bytes(old(point));
                    stretch
                        .split_off_mut(..bytes.len())
                        .into_iter()
                        .for_each(|slot| slot.copy_from_slice(bytes));
                }
            });
        } else {
            let held = if own.is_empty() { 0..0 } else { old(own.start).start..old(own.end - 1).end };
            self.memories.fetch(&mut array, &held.into())?;
            let ends: Vec<usize> = self.blocks(*points).map(|block| block.end).collect();
            let (source, mut outgoing) = (self.memories.host_of(&mut array)?, vec![Vec::new(); ends.len()]);
            for (point, &place) in own.clone().zip(to) {
                outgoing[ends.partition_point(|&end| end <= place)]
                    .extend_from_slice(source.bytes(old(point)));
            }
            let arrived = self.comm.swap_bytes(outgoing);
            let bytes = target.len() - arrived[self.comm.rank()].len();
            self.accounts.charge_move(array.is_input, Activity::Exchange, bytes as u64, since);
            since = Instant::now();
            // They come in the order of their old numbers.
            let (mut slots, arrived): (Vec<(usize, usize)>, _) =
                (from.iter().copied().zip(0..).collect(), arrived.concat());
            slots.sort_unstable();
            slots.into_iter().fold(0, |start, (_, k)| {
                let slot = &mut target[new(k)..new(k + 1)];
                slot.copy_from_slice(&arrived[start..start + slot.len()]);
                start + slot.len()
            });
        }
        drop(array);
        self.charge_work(column, since);
        Ok(())
    }
}
