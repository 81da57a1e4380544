//! Lays the stages of a pipe on a team, for the least *service time*: the time from one result to the next, which
//! is that of the slowest segment.
//!
//! Items cross between ranks only if a rank is a single worker. Otherwise each rank runs the whole pipe, on its
//! share of the items.

use std::ops::Range;

use super::{Level, Load, greatest};
use crate::team::Team;

/// What each further thread of a subteam adds to its speed, given that some of a stage is sequential.
const FURTHER_THREAD: f64 = 0.6;
/// Stages stay apart unless joining them shortens the service time to less than this part of it.
const WORTH_JOINING: f64 = 0.9;

#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    /// What the segments are made of.
    pub level: Level,
    pub segments: Vec<Segment>,
}

/// Neighbouring stages that an item goes through on one subteam.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub stages: Range<usize>,
    /// How many such subteams there are, each with an item of its own.
    pub replicas: usize,
    pub team: Team,
}

/// Neighbouring stages and their workers.
#[derive(Clone)]
struct Group {
    stages: Range<usize>,
    workers: usize,
}

/// Stages that are to share `workers` threads or ranks.
struct Problem<'a> {
    loads: &'a [Load],
    level: Level,
    workers: usize,
}

impl Pipeline {
    pub fn new(team: &Team, loads: &[Load]) -> Pipeline {
        let rank = team.of_ranks(0..1);
        let mut pinned = (0..loads.len()).filter(|&stage| loads[stage].pinned && team.has_device());
        let on_device = pinned.next().map(|first| first..pinned.next_back().unwrap_or(first) + 1);
        if on_device.is_none() && team.threads() == 1 {
            let problem = Problem { loads, level: Level::Ranks, workers: team.ranks };
            let segment =
                |Group { stages, workers }| Segment { stages, replicas: workers, team: rank.clone() };
            let segments = problem.solve(None).into_iter().map(segment).collect();
            return Pipeline { level: Level::Ranks, segments };
        }
        let problem = Problem { loads, level: Level::Threads, workers: team.threads() };
        let segment = |Group { stages, workers }| {
            let replicas = if problem.replicates(&stages) { workers } else { 1 };
            Segment { stages, replicas, team: rank.of_threads(0..workers / replicas, false) }
        };
        let mut segments: Vec<_> = problem.solve(on_device.as_ref()).into_iter().map(segment).collect();
        if let Some(stages) = on_device {
            let position = segments.partition_point(|segment| segment.stages.start < stages.start);
            segments.insert(position, Segment { stages, replicas: 1, team: rank.of_devices() });
        }
        Pipeline { level: Level::Threads, segments }
    }

    /// Whether every worker takes whole items, so that it is no more than a farm.
    pub fn is_farm(&self) -> bool {
        matches!(&self.segments[..], [only] if only.team.workers() == 1 && !only.team.has_device())
    }

    /// How many copies of it `team` runs. Item `i` goes to copy `i % lanes`.
    pub fn lanes(&self, team: &Team) -> usize {
        if self.level == Level::Threads { team.ranks } else { 1 }
    }
}

impl Problem<'_> {
    /// Groups for the stages that are not `elsewhere`. It starts from a group for each, and joins them pair by pair.
    fn solve(&self, elsewhere: Option<&Range<usize>>) -> Vec<Group> {
        let own = (0..self.loads.len()).filter(|stage| !elsewhere.is_some_and(|range| range.contains(stage)));
        let mut latest = self.allot(own.map(|stage| stage..stage + 1).collect());
        let mut best = latest.clone();
        while let Some(joined) = self.best_join(&latest) {
            if best.len() > self.workers || self.service(&joined) < WORTH_JOINING * self.service(&best) {
                best.clone_from(&joined);
            }
            latest = joined;
        }
        best
    }

    fn best_join(&self, groups: &[Group]) -> Option<Vec<Group>> {
        let touching = (1..groups.len()).filter(|&k| groups[k - 1].stages.end == groups[k].stages.start);
        let joins = touching.map(|k| {
            let mut stages: Vec<_> = groups.iter().map(|group| group.stages.clone()).collect();
            stages[k - 1].end = stages.remove(k).end;
            let weight: f64 = self.loads[stages[k - 1].clone()].iter().map(|load| load.weight).sum();
            let joined = self.allot(stages);
            ((self.service(&joined), weight), joined)
        });
        joins.reduce(|best, next| if next.0 < best.0 { next } else { best }).map(|(_, joined)| joined)
    }

    /// Each spare worker goes to the slowest group that can use it.
    fn allot(&self, stages: Vec<Range<usize>>) -> Vec<Group> {
        let mut groups: Vec<Group> = stages.into_iter().map(|stages| Group { stages, workers: 1 }).collect();
        for _ in groups.len()..self.workers {
            let grows = |group: &Group| self.replicates(&group.stages) || self.widens(&group.stages);
            let growing = groups.iter().enumerate().filter(|(_, group)| grows(group));
            let Some(slowest) = greatest(growing.map(|(k, group)| (k, self.time(group)))) else { break };
            groups[slowest].workers += 1;
        }
        groups
    }

    /// Ranks beyond one for each stage can do nothing else.
    fn replicates(&self, stages: &Range<usize>) -> bool {
        let spare_ranks = self.level == Level::Ranks && self.workers > self.loads.len() && stages.len() == 1;
        spare_ranks || self.loads[stages.clone()].iter().any(|load| load.replicated)
    }

    fn widens(&self, stages: &Range<usize>) -> bool {
        self.level == Level::Threads && self.loads[stages.clone()].iter().any(|load| load.divisible)
    }

    fn time(&self, group: &Group) -> f64 {
        let workers = group.workers as f64;
        let speed = |load: &Load| match load.divisible {
            _ if self.replicates(&group.stages) => workers,
            true => 1.0 + FURTHER_THREAD * (workers - 1.0),
            false => 1.0,
        };
        self.loads[group.stages.clone()].iter().map(|load| load.weight / speed(load)).sum()
    }

    fn service(&self, groups: &[Group]) -> f64 {
        groups.iter().map(|group| self.time(group)).fold(0.0, f64::max)
    }
}
