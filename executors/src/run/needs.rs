//! Gives each part of a pass the elements that it reads. What they are is worked out once, and kept for as long as
//! the sizes, scalars and index columns that decide it stay the same.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use scl_lang::ir::{Atom, Var};
use spp_placement::access::{Inspect, Pattern, Points, Read, Wanted};
use spp_placement::ranges::Ranges;
use spp_placement::residency::{GAP, Need};
use spp_placement::team::Team;
use spp_placement::walk::{Args, Launch, Value};

use super::accounts::Accounts;
use super::cpu::cuts;
use super::error::Stop;
use super::executor::Executor;
use super::learnt::{Key, Needs};
use super::memories::{Column, Memories};
use super::overlap::Ghosts;

/// The inspections that an index column remembers.
const REMEMBERED: usize = 8;
/// The stretches of a part, of which the interior is the longest run that reads no ghost.
const STRETCHES: usize = 32;
/// The rows of a stretch that are looked at first. Where rows read anywhere, they settle it.
const GLANCE: usize = 16;

impl<'e> Executor<'e> {
    /// `parts` are this rank's points, by unit. It gives the exchanges that are still to be made.
    pub(super) fn supply(&mut self, launch: &Launch<Column>, parts: &[Range<usize>]) -> Result<Ghosts, Stop> {
        let mut ghosts = Ghosts { exchanges: Vec::new(), interior: parts[0].clone() };
        for (position, read) in launch.plan.accesses.reads.iter().enumerate() {
            let column = launch.args.column(read.column);
            let (len, distribution) = (column.borrow().len, column.borrow().distribution.clone());
            let need =
                self.memories.distributions.need((&self.team, launch, parts), read, (len, &distribution));
            if need == Need::Own {
                let runs = || parts.iter().cloned().map(Ranges::from).collect();
                self.bring(column, parts, &self.memories.spread_points(launch).unwrap_or_else(runs))?;
            } else if need == Need::All {
                let all = column.borrow().all();
                self.memories.share(&mut column.borrow_mut(), &all)?;
                self.bring(column, parts, &vec![all; parts.len()])?;
            } else {
                let slot = (launch.args.step.id, position);
                let key = key(launch, read, &self.team);
                let mut needs = match self.needs.entry(slot).or_default().take(&key) {
                    Some(needs) => needs,
                    None => Needs {
                        key,
                        units: self.inspect(launch, read, parts)?,
                        schedule: None,
                        interior: None,
                    },
                };
                self.bring_ghosts(launch, read, &mut needs, &mut ghosts)?;
                self.bring(column, parts, &needs.units)?;
                self.needs.entry(slot).or_default().keep(needs);
            }
        }
        self.supply_operators(launch).map(|()| ghosts)
    }

    /// Partial results meet on the host, whichever units made them.
    fn supply_operators(&mut self, launch: &Launch<Column>) -> Result<(), Stop> {
        for operator in launch.pass.sinks.iter().filter_map(|sink| sink.kind.operator()) {
            for read in launch.plan.accesses.reads.iter().filter(|read| read.pattern == Pattern::Whole) {
                if operator.body.free_vars().contains(&read.column) {
                    self.memories.replicate(launch.args.column(read.column))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn bring(
        &mut self,
        column: &Column,
        parts: &[Range<usize>],
        needs: &[Ranges],
    ) -> Result<(), Stop> {
        let array = &mut *column.borrow_mut();
        for (unit, needed) in needs.iter().enumerate().filter(|&(unit, _)| !parts[unit].is_empty()) {
            self.memories.bring(array, unit, needed)?;
        }
        Ok(())
    }

    /// Only a schedule that is used again pays for finding an interior.
    fn bring_ghosts(
        &mut self,
        launch: &Launch<Column>,
        read: &Read,
        needs: &mut Needs,
        ghosts: &mut Ghosts,
    ) -> Result<(), Stop> {
        let column = launch.args.column(read.column);
        let distribution = column.borrow().distribution.clone();
        if distribution.is_everywhere() {
            return Ok(());
        }
        let Some((_, schedule)) = needs.schedule.clone().filter(|(own, _)| *own == distribution) else {
            let needed = needs.units.iter().fold(Ranges::default(), |all, unit| all.union(unit));
            let schedule = Rc::new(self.memories.negotiate(&distribution, &needed));
            (needs.schedule, needs.interior) = (Some((distribution, schedule.clone())), None);
            return self.memories.exchange(&mut column.borrow_mut(), &schedule);
        };
        if !self.may_overlap(launch, read) {
            return self.memories.exchange(&mut column.borrow_mut(), &schedule);
        }
        if schedule.is_due(&mut column.borrow_mut()) {
            let own =
                needs.interior.take().map_or_else(|| self.interior(launch, read, &schedule.received), Ok)?;
            ghosts.interior = ghosts.interior.start.max(own.start)..ghosts.interior.end.min(own.end);
            ghosts.exchanges.push((column.clone(), schedule));
            needs.interior = Some(own);
        }
        Ok(())
    }

    /// The longest run of the rank's rows that reads none of `ghosts`. It takes no messages.
    fn interior(
        &mut self,
        launch: &Launch<Column>,
        read: &Read,
        ghosts: &Ranges,
    ) -> Result<Range<usize>, Stop> {
        let part = launch.cut.rank(&self.team, self.comm.rank());
        let mut inspector = self.inspector(launch, true);
        let (mut longest, mut start) = (0..0, part.start);
        for stretch in cuts(&part, launch.cut.width.max(1), STRETCHES, None) {
            let mut reads_ghosts = |range| -> Result<bool, Stop> {
                let points = Points { range, extents: &launch.extents, spread: None };
                let needed = launch.plan.accesses.needed(read, &points, &mut inspector)?;
                Ok(!needed.intersection(ghosts).is_empty())
            };
            let glance = stretch.start..stretch.end.min(stretch.start + GLANCE * launch.cut.width);
            if (glance != stretch && reads_ghosts(glance)?) || reads_ghosts(stretch.clone())? {
                start = stretch.end;
            } else if stretch.end - start > longest.len() {
                longest = start..stretch.end;
            }
        }
        Ok(longest)
    }

    fn inspector<'a>(&'a mut self, launch: &'a Launch<Column>, is_local: bool) -> Inspector<'a, 'e> {
        Inspector { memories: &mut self.memories, accounts: &self.accounts, args: &launch.args, is_local }
    }

    pub(super) fn inspect(
        &mut self,
        launch: &Launch<Column>,
        read: &Read,
        parts: &[Range<usize>],
    ) -> Result<Vec<Ranges>, Stop> {
        let rank = self.comm.rank();
        let mut inspector = self.inspector(launch, false);
        let needed = |(unit, part): (usize, &Range<usize>)| {
            let spread =
                launch.spread.as_deref().and_then(|spread| Some((spread, spread.holder(rank, unit)?)));
            let points = Points { range: part.clone(), extents: &launch.extents, spread };
            launch.plan.accesses.needed(read, &points, &mut inspector)
        };
        parts.iter().enumerate().map(needed).collect()
    }
}

fn key(launch: &Launch<Column>, read: &Read, team: &Team) -> Key {
    let args = &launch.args;
    let inputs = read.depends_on.iter().map(|&var| &args.values[args.step.slot(var)]);
    Key {
        points: launch.cut.size(),
        figures: launch.figures(read, team).chain([args.column(read.column).borrow().len as u64]).collect(),
        versions: inputs.filter_map(Value::column).map(|column| column.borrow().version).collect(),
    }
}

struct Inspector<'a, 'e> {
    memories: &'a mut Memories<'e>,
    accounts: &'a Accounts<'e>,
    args: &'a Args<'a, Column>,
    /// Whether it looks again at some of the points that were inspected before, and so fetches and keeps nothing.
    is_local: bool,
}

impl Inspect for Inspector<'_, '_> {
    type Error = Stop;

    fn scalar(&self, atom: Atom) -> i64 {
        self.args.scalar(atom).map_or(0, |value| value.to_int())
    }

    fn length(&self, column: Var) -> usize {
        self.args.column(column).borrow().len
    }

    fn values(&mut self, column: Var, at: &Ranges, wanted: Wanted) -> Result<Ranges, Stop> {
        let array = &mut *self.args.column(column).borrow_mut();
        if !self.is_local {
            self.memories.fetch(array, at)?;
        }
        let known = array.derived.inspected.iter().find(|(set, how, _)| set == at && *how == wanted);
        if let Some((_, _, found)) = known {
            return Ok(found.clone());
        }
        let started = Instant::now();
        let ints = array.memory().ints();
        let values = at.indices().flat_map(|run| &ints[run]).copied();
        let found = match wanted {
            Wanted::Values => Ranges::of_values(values).bridged(GAP),
            Wanted::Hull => Ranges::of_values(values.clone().min().into_iter().chain(values.max())),
        };
        let found = if wanted == Wanted::Hull { Ranges::run(found.hull()) } else { found };
        if !self.is_local {
            array.derived.inspected.truncate(REMEMBERED - 1);
            array.derived.inspected.insert(0, (at.clone(), wanted, found.clone()));
        }
        if array.is_input {
            self.accounts.add_prepare(started.elapsed().as_secs_f64());
        }
        Ok(found)
    }
}
