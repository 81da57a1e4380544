//! Prices bringing elements to the unit that needs them: from a device to its host, between ranks, and on to a device.

use std::convert::Infallible;
use std::ops::Range;

use scl_lang::ir::{Atom, Var};
use scl_lang::tree::UnitKind;
use spp_placement::access::{Inspect, Pattern, Points, Read, Wanted};
use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;
use spp_placement::residency::{Move, Transfer};
use spp_placement::walk::{Args, Launch};

use super::pricer::Pricer;
use super::residency::{Array, Column};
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
    pub fn supply(&mut self, launch: &Launch<Column<'p>>, op_counts: &OpCounts, share: &Share) -> f64 {
        let Some(tiles) = launch.tiles else { return self.supply_parts(launch, op_counts, share) };
        let parts = vec![with_skew(&share.parts[0], tiles, later_stages(tiles))];
        let outer = self.weight;
        self.weight /= tiles.trips as f64;
        self.supply_parts(launch, op_counts, &Share { parts, spread: None, neighbours: None });
        self.weight = outer;
        0.0
    }

    /// Takes back what was paid for waiting on an exchange.
    pub fn hide(&mut self, seconds: f64) {
        if seconds > 0.0 {
            self.spend(Bound::Messages, -seconds);
            self.note_calls(Activity::Exchange, UnitKind::Cpu, [0.0, 0.0, -seconds]);
        }
    }

    fn supply_parts(&mut self, launch: &Launch<Column<'p>>, op_counts: &OpCounts, share: &Share) -> f64 {
        let mut waiting = 0.0;
        let busy = || share.parts.iter().enumerate().filter(|(_, part)| !part.is_empty());
        let undivided = self.units.team.ranks == 1 && busy().count() <= 1;
        for read in &launch.plan.accesses.reads {
            let column = launch.args.column(read.column);
            let traffic = op_counts.traffic.get(&read.column).filter(|_| read.pattern == Pattern::Indirect);
            for (unit, part) in busy() {
                let needed = match read.pattern {
                    Pattern::Own => column.borrow().all().intersection(&share.points(unit)),
                    _ if undivided => column.borrow().all(),
                    _ => self.needed(launch, read, (unit, part)),
                };
                // The estimate of a ghost list is its hull, which may hold more than the part ever reads. It is most of the
                // column even for near reads, if some of them wrap around its end.
                let wraps = needed.count() as f64 > 0.9 * column.borrow().summary.length as f64;
                let reach = |traffic: &Traffic| if wraps { 2.0 * traffic.span } else { f64::INFINITY };
                let most = |traffic: &Traffic| (traffic.accesses * part.len() as f64).min(reach(traffic));
                let waits = self.bring(column, unit, &needed, traffic.map_or(f64::INFINITY, most));
                waiting += if launch.may_overlap(&self.units.team, read) { waits } else { 0.0 };
            }
        }
        waiting
    }

    pub fn replicate(&mut self, column: &Column<'p>) {
        let all = column.borrow().all();
        self.bring(column, 0, &all, f64::INFINITY);
    }

    /// Makes `needed` valid on a unit. At most `ghosts` of its elements come from other ranks. Gives the seconds of
    /// this trip in which the rank only waits for them.
    pub fn bring(&mut self, column: &Column<'p>, unit: usize, needed: &Ranges, ghosts: f64) -> f64 {
        let (moves, is_input) = {
            let array = &mut *column.borrow_mut();
            let needed = needed.intersection(&array.all());
            (
                self.memories.planner.plan_moves(&mut array.held, array.summary.length, unit, &needed),
                array.is_input,
            )
        };
        let make = |this: &mut Self| moves.iter().map(|next| this.make(column, next, ghosts)).sum();
        if !is_input || moves.is_empty() {
            return make(self);
        }
        self.once(true, |this| {
            make(this);
            [0, unit].into_iter().for_each(|unit| _ = this.grow(unit, 1));
        });
        0.0
    }

    pub fn exchange(&mut self, peers: usize, bytes: f64) {
        let seconds = self.units.exchange(peers, bytes);
        self.spend(Bound::Messages, seconds);
        let receivers = if self.delivering { 1 } else { self.units.team.ranks };
        self.note_calls(Activity::Exchange, UnitKind::Cpu, [1.0, bytes * receivers as f64, seconds]);
    }

    fn make(&mut self, column: &Column<'p>, next: &Move, ghosts: f64) -> f64 {
        match next {
            Move::Allocate { .. } => {}
            Move::Download(transfer) | Move::Upload(transfer) => {
                self.transfer(transfer, column.borrow().bytes(&transfer.elements))
            }
            Move::Exchange(remote) => return self.receive(&mut column.borrow_mut(), remote, ghosts),
        }
        0.0
    }

    fn receive(&mut self, array: &mut Array, remote: &Ranges, ghosts: f64) -> f64 {
        let (ranks, is_on_host) = (self.units.team.ranks, !array.held.on_host.is_empty());
        array.held.add_to_host(remote);
        if ranks == 1 {
            return 0.0;
        }
        let bytes = array.bytes(remote).min(ghosts * array.width);
        let each = array.summary.length.div_ceil(ranks);
        let peers = remote.indices().map(|run| run.len().div_ceil(each)).sum::<usize>().min(ranks - 1);
        let peers = array.derived.neighbours.map_or(peers, |neighbours| neighbours.clamp(1, peers));
        // This rank sends as much as it receives.
        if let Some(device) =
            array.held.devices.iter().rposition(|copy| !is_on_host && !copy.valid.is_empty())
        {
            self.transfer(&self.memories.planner.transfer(device, remote.clone(), remote), bytes);
        }
        self.exchange(peers, bytes);
        (self.units.exchange(peers, bytes) - self.units.posting(peers, bytes)).max(0.0)
    }

    fn transfer(&mut self, Transfer { device, elements, is_packed }: &Transfer, bytes: f64) {
        let seconds = match is_packed {
            true => self.units.packed_transfer(device + 1, bytes),
            false => self.units.transfer(device + 1, elements.runs().len(), bytes),
        };
        self.spend(Bound::Transfers, seconds);
        self.note(Activity::Transfer, UnitKind::OpenCl, bytes, seconds);
    }

    fn needed(
        &mut self,
        launch: &Launch<Column<'p>>,
        read: &Read,
        (unit, part): (usize, &Range<usize>),
    ) -> Ranges {
        let spread =
            launch.spread.as_deref().and_then(|spread| Some((spread, spread.holder(self.rank(), unit)?)));
        let mut inspector = Inspector { sampler: self.sampler, args: &launch.args, inspected: Vec::new() };
        let points = Points { range: part.clone(), extents: &launch.extents, spread };
        let Ok(needed) = launch.plan.accesses.needed(read, &points, &mut inspector);
        for index in inspector.inspected {
            self.inspect(launch.args.column(index));
        }
        needed
    }

    /// An index column is read once on the host, to find what each part needs.
    fn inspect(&mut self, column: &Column<'p>) {
        if std::mem::replace(&mut column.borrow_mut().derived.inspected, true) {
            return;
        }
        let own = self.own_block(column.borrow().summary.length);
        let held = column.borrow().held.anywhere();
        self.bring(column, 0, &own.intersection(&held), 0.0);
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
    inspected: Vec<Var>,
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
        self.inspected.push(column);
        let (summary, hull) = (&self.args.column(column).borrow().summary, at.hull());
        Ok(match self.sampler.hull(summary, hull.start as usize..hull.end as usize) {
            _ if at.is_empty() => Ranges::default(),
            Some(values) => Ranges::run(values),
            None => Ranges::anything(),
        })
    }
}
