//! The workers that run a step, and how an index space is cut among them.
//!
//! A team is a tree: nodes, their ranks, the units of each rank, and the sockets and threads of a CPU unit. A *part*
//! is one unit of one rank.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scl_lang::tree::UnitKind;

use crate::balance::Balance;
use crate::choices::Choices;
use crate::placement::{Placement, UnitName};

/// The work, in simple operations, below which waking one more thread costs more than it saves.
pub const GRAIN: u64 = 8192;
/// The share of a unit that must work although the placement gave it none.
const LEAST_SHARE: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq)]
pub struct Team {
    pub ranks: usize,
    /// How many nodes hold equal runs of the ranks; 1 if the ranks lie in any other way.
    pub nodes: usize,
    /// The same for sockets and the threads of a rank.
    pub sockets: usize,
    /// The CPU comes first. It is there even if the placement left it out, with one thread and no share, for
    /// the steps that a device cannot run.
    pub units: Vec<Member>,
    /// Whether the CPU is one of its units in its own right.
    pub has_cpu: bool,
    /// Whether the placement named the CPU, so that `@on(cpu)` holds even in a subteam of devices.
    pub cpu_is_named: bool,
    /// The least work worth a thread: [`GRAIN`], unless a test wants small passes shared out too.
    pub grain: u64,
    pub choices: Choices,
    /// For each length of arrays whose work an executor has looked at, how it grows, if it is uneven.
    pub balances: FxHashMap<usize, Option<Arc<Balance>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    pub unit: Unit,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Cpu { threads: usize },
    OpenCl { index: usize },
}

/// Which of a rank's units share a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Eligible {
    All,
    Only(UnitKind),
    /// The same, on one thread of the middle rank alone.
    Lone(UnitKind),
}

/// An index space, cut along its first axis into one range per part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cut {
    /// The extent of the first axis.
    pub rows: usize,
    /// The points in each row: 1 for an array.
    pub width: usize,
    pub eligible: Eligible,
}

impl Unit {
    pub fn kind(self) -> UnitKind {
        match self {
            Unit::Cpu { .. } => UnitKind::Cpu,
            Unit::OpenCl { .. } => UnitKind::OpenCl,
        }
    }
}

impl Team {
    /// The team of `placement`, where each rank has `cores` to itself.
    pub fn new(placement: &Placement, cores: usize) -> Team {
        let mut units = vec![Member { unit: Unit::Cpu { threads: 1 }, share: 0.0 }];
        let mut has_cpu = false;
        for (choice, share) in placement.units.iter().zip(placement.shares()) {
            match choice.unit {
                UnitName::Cpu { threads } => {
                    units[0] = Member { unit: Unit::Cpu { threads: threads.unwrap_or(cores.max(1)) }, share };
                    has_cpu = true;
                }
                UnitName::OpenCl { index } => {
                    units.push(Member { unit: Unit::OpenCl { index: index.unwrap_or(0) }, share });
                }
            }
        }
        Team {
            ranks: placement.ranks,
            nodes: 1,
            sockets: 1,
            units,
            has_cpu,
            cpu_is_named: has_cpu,
            grain: GRAIN,
            choices: placement.choices.clone(),
            balances: FxHashMap::default(),
        }
    }

    /// The subteam of some of the ranks, with all their units.
    pub fn of_ranks(&self, ranks: Range<usize>) -> Team {
        let nodes = whole_groups(&ranks, self.ranks / self.nodes);
        Team { nodes, ranks: ranks.len(), balances: FxHashMap::default(), ..self.clone() }
    }

    /// The subteam of some of the threads of one rank.
    pub fn of_threads(&self, threads: Range<usize>, with_devices: bool) -> Team {
        let mut team = self.of_ranks(0..1);
        team.sockets = whole_groups(&threads, self.threads() / self.sockets);
        team.units[0].unit = Unit::Cpu { threads: threads.len() };
        if !with_devices {
            team.units.truncate(1);
            (team.units[0].share, team.has_cpu) = (1.0, true);
        }
        team
    }

    /// The subteam of the devices of one rank.
    pub fn of_devices(&self) -> Team {
        let mut team = Team { has_cpu: false, ..self.of_threads(0..1, true) };
        team.units.iter_mut().for_each(|member| member.share = member.share.max(LEAST_SHARE));
        team.units[0].share = 0.0;
        team
    }

    /// The CPU threads of all ranks.
    pub fn workers(&self) -> usize {
        self.ranks * self.threads()
    }

    /// Whether it is one thread and nothing else.
    pub fn is_one_worker(&self) -> bool {
        self.workers() == 1 && !self.has_device()
    }

    /// The CPU threads of one rank.
    pub fn threads(&self) -> usize {
        match self.units[0].unit {
            Unit::Cpu { threads } => threads,
            Unit::OpenCl { .. } => 1,
        }
    }

    pub fn has_device(&self) -> bool {
        self.units.len() > 1
    }

    /// Threads are pinned, and so have sockets, only when those of so many ranks fill the cores: a smaller team does
    /// better if the system moves it away from other work.
    pub fn is_pinned(&self, local_ranks: usize, cores: usize) -> bool {
        local_ranks * self.threads() == cores && !self.has_device()
    }

    /// Whether all data lives in one memory.
    pub fn is_one_memory(&self) -> bool {
        self.ranks == 1 && !self.has_device()
    }

    /// Whether one device runs every pass that it can.
    pub fn is_device_alone(&self) -> bool {
        self.ranks == 1 && self.units.len() == 2 && self.units[0].share == 0.0
    }

    /// Whether a loop that combines into columns is better off on its one device than on its one thread.
    pub fn combines_on_device(&self) -> bool {
        self.workers() == 1 && self.units.len() == 2
    }

    pub fn propagates_on_device(&self, eligible: Eligible) -> bool {
        self.is_device_alone() && eligible != Eligible::Only(UnitKind::Cpu)
    }

    /// Whether so many keys are sorted or grouped on its device. Fewer are moved in the time of one launch.
    pub fn sorts_on_device(&self, length: usize) -> bool {
        self.is_device_alone() && length as u64 > self.grain / 4
    }

    /// What `team()` gives: the CPU workers, and the subteams at the next level.
    pub fn size_and_children(&self) -> (usize, usize) {
        let named_units = self.units.len() - usize::from(!self.has_cpu);
        let levels = [self.nodes, self.ranks, named_units, self.sockets, self.threads()];
        (self.workers(), levels.into_iter().find(|&count| count > 1).unwrap_or(1))
    }

    /// The threads that `work` simple operations on `points` points keep busy.
    pub fn threads_for(&self, points: usize, work: u64) -> usize {
        ((work / self.grain).min(points as u64) as usize).clamp(1, self.threads())
    }

    /// The subteams at the next level of some of its workers, given in order.
    pub fn children_of(&self, workers: &[usize]) -> usize {
        let sizes = [self.workers() / self.nodes, self.threads(), self.threads() / self.sockets, 1];
        let counts = sizes.map(|size| workers.chunk_by(|a, b| a / size == b / size).count());
        counts.into_iter().find(|&count| count > 1).unwrap_or(1)
    }

    pub fn threads_to_sort(&self, length: usize) -> usize {
        self.threads_for(length, length as u64)
    }

    /// Whether a sort is long enough for each rank to take a part of it, rather than all of it.
    pub fn sorts_across_ranks(&self, length: usize) -> bool {
        self.ranks > 1 && length as u64 >= self.grain * self.ranks as u64
    }

    /// The units of a rank that get a share of a pass.
    pub fn working(&self, eligible: Eligible) -> Vec<usize> {
        (0..self.units.len()).filter(|&unit| self.weight(&self.units[unit], eligible) > 0.0).collect()
    }

    /// The fractions of a pass at which its parts meet, from 0 to 1, if all units share it.
    pub fn edges(&self) -> Vec<f64> {
        let starts = (0..self.ranks).flat_map(|rank| {
            let units = self.working(Eligible::All).into_iter();
            units.map(move |unit| (rank as f64 + self.before(unit, Eligible::All)) / self.ranks as f64)
        });
        starts.chain([1.0]).collect()
    }

    /// The fraction of a rank's points that the units before `unit` take.
    fn before(&self, unit: usize, eligible: Eligible) -> f64 {
        let weight = |units: &[Member]| units.iter().map(|member| self.weight(member, eligible)).sum::<f64>();
        weight(&self.units[..unit]) / weight(&self.units)
    }

    fn weight(&self, member: &Member, eligible: Eligible) -> f64 {
        match eligible {
            Eligible::All => member.share,
            // A pinned step runs on its kind of unit even if the placement gave that no share.
            Eligible::Only(kind) | Eligible::Lone(kind) if kind == member.unit.kind() => {
                member.share.max(LEAST_SHARE)
            }
            Eligible::Only(_) | Eligible::Lone(_) => 0.0,
        }
    }
}

impl Cut {
    /// A cut of `points` points among the CPUs of the ranks.
    pub fn of_array(points: usize) -> Cut {
        Cut { rows: points, width: 1, eligible: Eligible::Only(UnitKind::Cpu) }
    }

    pub fn size(&self) -> usize {
        self.rows * self.width
    }

    /// The points of one rank.
    pub fn rank(&self, team: &Team, rank: usize) -> Range<usize> {
        self.edge(team, rank, 0.0)..self.edge(team, rank, 1.0)
    }

    /// The points of one part. The parts of a rank follow each other in the order of [`Team::units`].
    pub fn part(&self, team: &Team, rank: usize, unit: usize) -> Range<usize> {
        let edge = |unit: usize| self.edge(team, rank, team.before(unit, self.eligible));
        edge(unit)..edge(unit + 1)
    }

    pub fn is_lone(&self) -> bool {
        matches!(self.eligible, Eligible::Lone(_))
    }

    /// Tells apart the ways in which ranks may share index spaces of its shape.
    pub fn manner(&self, team: &Team) -> usize {
        if self.is_lone() { 2 } else { self.balance(team).is_some().into() }
    }

    /// If it is cut by work and not by count.
    pub fn balance<'t>(&self, team: &'t Team) -> Option<&'t Balance> {
        team.balances.get(&self.rows).filter(|_| self.width == 1 && !self.is_lone())?.as_deref()
    }

    /// The point before which this fraction of a rank's points, or of their work, lies.
    fn edge(&self, team: &Team, rank: usize, fraction: f64) -> usize {
        if let Some(balance) = self.balance(team) {
            return balance.edge((rank as f64 + fraction) / team.ranks as f64);
        }
        let after_middle = |rank: usize| if rank > team.ranks / 2 { self.rows } else { 0 };
        let rows = match self.is_lone() {
            true => after_middle(rank)..after_middle(rank + 1),
            false => block(0..self.rows, team.ranks, rank),
        };
        let taken =
            if fraction == 1.0 { rows.len() } else { (rows.len() as f64 * fraction).round() as usize };
        (rows.start + taken).min(rows.end) * self.width
    }
}

/// How many groups of `size` make up `members`, or 1 if it cuts through one.
pub fn whole_groups(members: &Range<usize>, size: usize) -> usize {
    if members.start.is_multiple_of(size) && members.end.is_multiple_of(size) {
        members.len() / size
    } else {
        1
    }
}

/// Block `k` of `count` nearly equal blocks of `whole`.
pub fn block(whole: Range<usize>, count: usize, k: usize) -> Range<usize> {
    let (each, longer) = (whole.len() / count, whole.len() % count);
    let edge = |k: usize| whole.start + k * each + k.min(longer);
    edge(k)..edge(k + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn team(text: &str) -> Team {
        Team::new(&text.parse().unwrap(), 4)
    }

    #[test]
    fn parts_tile_the_index_space_in_order() {
        let team = team("3xopencl=0.7+cpu:2=0.3");
        for rows in [0, 1, 2, 7, 1003] {
            for eligible in [Eligible::All, Eligible::Only(UnitKind::Cpu), Eligible::Only(UnitKind::OpenCl)] {
                let cut = Cut { rows, width: 5, eligible };
                let parts = (0..3).flat_map(|rank| [0, 1].map(|unit| cut.part(&team, rank, unit)));
                assert!(parts.flatten().eq(0..rows * 5));
            }
        }
    }

    #[test]
    fn a_device_alone_leaves_the_cpu_only_what_is_pinned() {
        let team = team("opencl");
        assert_eq!(Cut { rows: 9, width: 1, eligible: Eligible::All }.part(&team, 0, 0), 0..0);
        assert_eq!(Cut::of_array(9).part(&team, 0, 0), 0..9);
        assert_eq!(team.size_and_children(), (1, 1));
    }

    #[test]
    fn children_are_the_next_level_that_branches() {
        assert_eq!(team("cpu").size_and_children(), (4, 4));
        assert_eq!(team("3xcpu:2").size_and_children(), (6, 3));
        assert_eq!(team("cpu:3+opencl").size_and_children(), (3, 2));
        let cluster = Team { nodes: 2, sockets: 2, ..team("6xcpu:4") };
        assert_eq!(cluster.size_and_children(), (24, 2));
        assert_eq!(cluster.of_ranks(3..6).size_and_children(), (12, 3));
        assert_eq!(cluster.of_ranks(0..1).size_and_children(), (4, 2));
        assert_eq!(cluster.of_threads(1..4, false).size_and_children(), (3, 3));
    }
}
