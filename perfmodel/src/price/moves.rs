//! Prices bringing elements to the unit that needs them: from a device to its host, between ranks, and on to a device.

use std::convert::Infallible;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use scl_lang::ir::{Atom, Var};
use scl_lang::tree::UnitKind;
use spp_placement::access::{Inspect, Pattern, Points, Read, Wanted};
use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;
use spp_placement::residency::{Move, Need, Transfer};
use spp_placement::walk::{Args, Launch};

use super::pricer::Pricer;
use super::residency::Column;
use super::shares::{Share, later_stages, with_skew};
use crate::Bound;
use crate::operations::Class;
use crate::profile::NANO;
use crate::sample::{OpCounts, Sampler, Traffic};

/// The simple operations that inspecting one element of an index column takes.
const INSPECTION: f64 = 12.0;

impl<'p> Pricer<'_, 'p> {
    /// Gives each part of a pass what it reads. Tiles fetch the halos of all their trips at once. Gives the seconds
    /// of it that the pass can work through.
    pub fn supply(&mut self, launch: &Launch<Column<'p>>, op_counts: &OpCounts) -> f64 {
        let share_of = |rank| {
            let mut share = Share::of(launch, &self.units.team, rank);
            launch
                .tiles
                .inspect(|&tiles| share.parts[0] = with_skew(&share.parts[0], tiles, later_stages(tiles)));
            share
        };
        let (shares, outer, tiled) =
            (self.watched().map(share_of).collect::<Vec<_>>(), self.weight, self.later_trips());
        self.weight *= launch.tiles.map_or(1.0, |tiles| tiled.div_ceil(tiles.trips) as f64 / tiled as f64);
        let reads = launch.plan.accesses.reads.iter().enumerate();
        let waiting = reads.map(|read| self.supply_read(launch, op_counts, &shares, read)).sum();
        self.weight = outer;
        if launch.tiles.is_some() { 0.0 } else { waiting }
    }

    /// Takes back what was paid for waiting on an exchange.
    pub fn hide(&mut self, seconds: f64) {
        if seconds > 0.0 {
            self.spend(Bound::Messages, -seconds);
            self.note_calls(Activity::Exchange, UnitKind::Cpu, [0.0, 0.0, -seconds]);
        }
    }

    /// `shares` are those of the watched ranks.
    fn supply_read(
        &mut self,
        launch: &Launch<Column<'p>>,
        op_counts: &OpCounts,
        shares: &[Share],
        (position, read): (usize, &Read),
    ) -> f64 {
        let (column, own) = (launch.args.column(read.column), &shares[self.position()]);
        let (all, distribution) = (column.borrow().all(), column.borrow().distribution.clone());
        let pass = (&self.units.team, launch, &own.parts[..]);
        let (units, mut waiting) = (0..own.parts.len(), 0.0);
        let needs: Vec<Ranges> =
            match self.memories.distributions.need(pass, read, (all.count(), &distribution)) {
                Need::Own if launch.tiles.is_none() => units.map(|unit| own.points(unit)).collect(),
                Need::All => {
                    self.share(column, &all);
                    vec![all; units.len()]
                }
                _ => {
                    let mut needs = self.needed(launch, read, shares, distribution.is_everywhere());
                    let of_ranks: Vec<_> = needs.iter().map(Ranges::union_of).collect();
                    // The estimate of a ghost list is its hull, which may hold more than the part ever reads. It is most of the
                    // column even for near reads, if some of them wrap around its end.
                    let wraps = of_ranks[self.position()].count() as f64 > 0.9 * all.count() as f64;
                    let points: usize = own.parts.iter().map(Range::len).sum();
                    let traffic =
                        op_counts.traffic.get(&read.column).filter(|_| read.pattern == Pattern::Indirect);
                    let reach = |traffic: &Traffic| if wraps { 2.0 * traffic.span } else { f64::INFINITY };
                    let most =
                        traffic.map_or(f64::INFINITY, |own| (own.accesses * points as f64).min(reach(own)));
                    let figures: Vec<_> = launch.figures(read, &self.units.team).collect();
                    let schedule = FxBuildHasher.hash_one((
                        launch.args.step.id,
                        position,
                        figures,
                        of_ranks[self.position()].runs(),
                    ));
                    if column.borrow_mut().derived.fetched.insert(schedule) {
                        waiting = self.receive(column, &of_ranks, most);
                    }
                    needs.swap_remove(self.position())
                }
            };
        self.bring_to_parts(column, &own.parts, &needs);
        if launch.may_overlap(&self.units.team, read) { waiting } else { 0.0 }
    }

    pub fn bring_to_parts(&mut self, column: &Column<'p>, parts: &[Range<usize>], needs: &[Ranges]) {
        for (unit, needed) in needs.iter().enumerate().filter(|&(unit, _)| !parts[unit].is_empty()) {
            self.bring(column, unit, needed, f64::INFINITY);
        }
    }

    /// Brings a whole column to the host of every rank.
    pub fn replicate(&mut self, column: &Column<'p>) {
        let all = column.borrow().all();
        self.share(column, &all);
        self.bring(column, 0, &all, f64::INFINITY);
    }

    /// Gives every rank `needed`, in some memory.
    pub fn share(&mut self, column: &Column<'p>, needed: &Ranges) {
        self.receive(column, &vec![needed.clone(); self.watched().len()], f64::INFINITY);
        if *needed == column.borrow().all() {
            column.borrow_mut().distribution = self.memories.distributions.everywhere();
        }
    }

    /// Brings to the host of each rank what it has `needed`, of which at most `most` elements come from others.
    pub fn fetch(&mut self, column: &Column<'p>, needed: impl Fn(usize) -> Ranges, most: f64) {
        self.receive(column, &self.watched().map(&needed).collect::<Vec<_>>(), most);
        self.bring(column, 0, &needed(self.rank()), f64::INFINITY);
    }

    /// Gives the watched ranks what they have `needs` of, and the seconds of this trip in which they only wait for it.
    pub fn receive(&mut self, column: &Column<'p>, needs: &[Ranges], most: f64) -> f64 {
        let (distribution, ranks, own) =
            (column.borrow().distribution.clone(), self.units.team.ranks, self.position());
        let remote: Vec<_> =
            (0..).zip(needs).map(|(k, needed)| Ranges::union_of(distribution.wanted(k, needed))).collect();
        let Some(largest) =
            remote.iter().max_by_key(|set| set.count()).filter(|set| ranks > 1 && !set.is_empty())
        else {
            return 0.0;
        };
        self.bring(column, 0, &Ranges::union_of(&remote).intersection(&distribution.of(own)), most);
        column.borrow_mut().held.add_to_host(&remote[own]);
        let array = column.borrow();
        let bytes = |set: &Ranges| array.bytes(set).min(most * array.width);
        let each = array.summary.length.div_ceil(ranks);
        let peers = largest.indices().map(|run| run.len().div_ceil(each)).sum::<usize>().min(ranks - 1);
        let peers = array.derived.neighbours.map_or(peers, |neighbours| neighbours.clamp(1, peers));
        // The ranks that are not watched are taken to get as much as the least of those that are.
        let least = remote.iter().map(bytes).fold(f64::INFINITY, f64::min);
        let all = remote.iter().map(bytes).sum::<f64>() + least * (ranks - remote.len()) as f64;
        let (bytes, is_input) = (bytes(largest), array.is_input);
        drop(array);
        if is_input {
            self.once(true, |this| this.exchange(peers, [bytes, all]));
            return 0.0;
        }
        self.exchange(peers, [bytes, all]);
        (self.units.exchange(peers, bytes) - self.units.posting(peers, bytes)).max(0.0)
    }

    /// Of `bytes` for the rank that gets the most, and `all` for all ranks together.
    pub fn exchange(&mut self, peers: usize, [bytes, all]: [f64; 2]) {
        let seconds = self.units.exchange(peers, bytes);
        self.spend(Bound::Messages, seconds);
        self.note_calls(Activity::Exchange, UnitKind::Cpu, [1.0, all, seconds]);
    }

    /// Makes `needed`, which the rank holds, valid on a unit. No transfer has more than `most` elements.
    pub fn bring(&mut self, column: &Column<'p>, unit: usize, needed: &Ranges, most: f64) {
        let (moves, width, is_input) = {
            let array = &mut *column.borrow_mut();
            let (len, needed) = (array.summary.length, needed.intersection(&array.all()));
            (
                self.memories.planner.plan_moves(&mut array.held, len, unit, &needed),
                array.width,
                array.is_input,
            )
        };
        let make = |this: &mut Self| {
            for next in &moves {
                if let Move::Download(transfer) | Move::Upload(transfer) = next {
                    this.transfer(transfer, (transfer.elements.count() as f64).min(most) * width);
                }
            }
        };
        if is_input && !moves.is_empty() {
            self.once(true, |this| {
                make(this);
                [0, unit].into_iter().for_each(|unit| _ = this.grow(unit, 1));
            });
        } else {
            make(self);
        }
    }

    fn transfer(&mut self, Transfer { device, elements, is_packed }: &Transfer, bytes: f64) {
        let seconds = match is_packed {
            true => self.units.packed_transfer(device + 1, bytes),
            false => self.units.transfer(device + 1, elements.runs().len(), bytes),
        };
        self.spend(Bound::Transfers, seconds);
        self.note(Activity::Transfer, UnitKind::OpenCl, bytes, seconds);
    }

    /// By watched rank and unit. Of a column that `is_everywhere`, only what the followed rank needs matters.
    fn needed(
        &mut self,
        launch: &Launch<Column<'p>>,
        read: &Read,
        shares: &[Share],
        is_everywhere: bool,
    ) -> Vec<Vec<Ranges>> {
        let (watched, own) = (self.watched(), self.rank());
        let mut inspector =
            Inspector { sampler: self.sampler, args: &launch.args, rank: own, inspected: Vec::new() };
        let of_rank = |(rank, share): (usize, &Share)| {
            inspector.rank = rank;
            let of_part = |(unit, part): (usize, &Range<usize>)| {
                let spread =
                    launch.spread.as_deref().and_then(|spread| Some((spread, spread.holder(rank, unit)?)));
                let points = Points { range: part.clone(), extents: &launch.extents, spread };
                let Ok(needed) = launch.plan.accesses.needed(read, &points, &mut inspector);
                needed
            };
            share.parts.iter().enumerate().filter(|_| rank == own || !is_everywhere).map(of_part).collect()
        };
        let needs = watched.zip(shares).map(of_rank).collect();
        let inspected = inspector.inspected;
        for &(index, ..) in &inspected {
            let at = |rank| {
                Ranges::union_of(
                    inspected.iter().filter(|own| (own.0, own.1) == (index, rank)).map(|own| &own.2),
                )
            };
            self.inspect(launch.args.column(index), at);
        }
        needs
    }

    /// An index column is read once on the host, where each rank looks `at` some of it to find what its parts need.
    fn inspect(&mut self, column: &Column<'p>, at: impl Fn(usize) -> Ranges) {
        if std::mem::replace(&mut column.borrow_mut().derived.inspected, true) {
            return;
        }
        self.fetch(column, at, f64::INFINITY);
        let own = self.own_block(column.borrow().summary.length);
        let seconds =
            own.count() as f64 * INSPECTION * self.units.profile.cpu.rates.operation_ns[Class::Scalar] * NANO;
        let is_input = column.borrow().is_input;
        match is_input {
            true => self.once(true, |this| this.spend(Bound::Memory, seconds)),
            false => self.spend(Bound::Memory, seconds),
        }
    }
}

struct Inspector<'a, 'p> {
    sampler: &'a mut Sampler<'p>,
    args: &'a Args<'a, Column<'p>>,
    rank: usize,
    /// Each index column, with a rank and where that has looked.
    inspected: Vec<(Var, usize, Ranges)>,
}

impl Inspect for Inspector<'_, '_> {
    type Error = Infallible;

    fn scalar(&self, atom: Atom) -> i64 {
        self.args.scalar(atom).map_or(0, |value| value.to_int())
    }

    fn length(&self, column: Var) -> usize {
        self.args.column(column).borrow().summary.length
    }

    fn values(&mut self, column: Var, at: &Ranges, _wanted: Wanted) -> Result<Ranges, Infallible> {
        self.inspected.push((column, self.rank, at.clone()));
        let (summary, hull) = (&self.args.column(column).borrow().summary, at.hull());
        Ok(match self.sampler.hull(summary, hull.start as usize..hull.end as usize) {
            _ if at.is_empty() => Ranges::default(),
            Some(values) => Ranges::run(values),
            None => Ranges::anything(),
        })
    }
}
