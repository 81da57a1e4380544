//! Cuts a team into subteams, sized to the loads of its tasks.
//!
//! A subteam is whole ranks, or threads of one rank, so its messages never leave it. It is whole nodes or sockets
//! too, where that costs little balance. Tasks that share a rank are scheduled again, on its threads.

use std::ops::Range;

use super::{Load, greatest};
use crate::team::Team;

/// The part of an even balance that is worth more than keeping to nodes or sockets.
const GOOD_BALANCE: f64 = 0.85;
/// The same for dividing the team at once in a recursion. Each level on the whole team copies its parts and results.
const FAIR_BALANCE: f64 = 0.8;

#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    /// The whole team runs these tasks, one after another.
    InTurn(Vec<usize>),
    Apart(Level, Vec<Subteam>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Ranks,
    /// Of one rank. Only the first subteam may have its devices, and one that only drives them takes a thread
    /// beyond the team's count.
    Threads,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subteam {
    /// Its ranks or threads, as the team numbers them.
    pub members: Range<usize>,
    pub team: Team,
    pub schedule: Schedule,
}

type Task = (usize, Load);

/// Tasks, and how many members they get.
struct Share {
    tasks: Vec<Task>,
    members: usize,
}

impl Schedule {
    /// Tasks that `split_again` are those of a recursion whose every level keeps a whole team busy. If they cannot
    /// be balanced, they run in turn, and a deeper level divides the team.
    pub fn new(team: &Team, loads: &[Load], split_again: bool) -> Schedule {
        Schedule::of(team, loads.iter().copied().enumerate().collect(), split_again)
    }

    /// All that it runs.
    pub fn tasks(&self) -> Vec<usize> {
        match self {
            Schedule::InTurn(tasks) => tasks.clone(),
            Schedule::Apart(_, subteams) => subteams.iter().flat_map(|sub| sub.schedule.tasks()).collect(),
        }
    }

    fn of(team: &Team, tasks: Vec<Task>, split_again: bool) -> Schedule {
        let pinned = if team.has_device() { tasks.iter().filter(|(_, load)| load.pinned).count() } else { 0 };
        let (level, members, groups) = match team.ranks {
            1 if pinned == tasks.len() => return in_turn(&tasks),
            1 if pinned > 0 && team.has_cpu => return beside_devices(team, tasks, split_again),
            1 => (Level::Threads, team.threads(), team.sockets),
            ranks => (Level::Ranks, ranks, team.nodes),
        };
        if members == 1 || tasks.len() <= 1 {
            return in_turn(&tasks);
        }
        let shares = along_groups(&tasks, members, groups);
        if split_again && FAIR_BALANCE * span(&shares) > span(&share_out(&evened(&tasks), members)) {
            return in_turn(&tasks);
        }
        let mut next = 0;
        let subteam = |Share { tasks, members }| {
            let members = next..next + members;
            let team = match level {
                Level::Ranks => team.of_ranks(members.clone()),
                Level::Threads => team.of_threads(members.clone(), members.start == 0),
            };
            next = members.end;
            Subteam { schedule: Schedule::of(&team, tasks, split_again), members, team }
        };
        Schedule::Apart(level, shares.into_iter().map(subteam).collect())
    }
}

fn in_turn(tasks: &[Task]) -> Schedule {
    Schedule::InTurn(tasks.iter().map(|&(task, _)| task).collect())
}

/// The devices take the tasks that ask for them, and the threads the rest.
fn beside_devices(team: &Team, tasks: Vec<Task>, split_again: bool) -> Schedule {
    let (pinned, others): (Vec<_>, Vec<_>) = tasks.into_iter().partition(|(_, load)| load.pinned);
    let threads = team.of_threads(0..team.threads(), false);
    let schedule = Schedule::of(&threads, others, split_again);
    let subteams = vec![
        Subteam { members: 0..1, team: team.of_devices(), schedule: in_turn(&pinned) },
        Subteam { members: 1..1 + team.threads(), team: threads, schedule },
    ];
    Schedule::Apart(Level::Threads, subteams)
}

/// Shares of `members`, which lie in `groups` equal groups.
fn along_groups(tasks: &[Task], members: usize, groups: usize) -> Vec<Share> {
    let fine = share_out(tasks, members);
    if groups == 1 {
        return fine;
    }
    let mut coarse = share_out(tasks, groups);
    coarse.iter_mut().for_each(|share| share.members *= members / groups);
    if GOOD_BALANCE * span(&coarse) <= span(&fine) { coarse } else { fine }
}

/// Shares of all `members`, in the order of their first tasks, which is that of the data.
fn share_out(tasks: &[Task], members: usize) -> Vec<Share> {
    let mut shares = if tasks.len() <= members { one_each(tasks, members) } else { packed(tasks, members) };
    shares.iter_mut().for_each(|share| share.tasks.sort_by_key(|&(task, _)| task));
    shares.sort_by_key(|share| share.tasks[0].0);
    shares
}

/// Each spare member goes to the task that would finish last.
fn one_each(tasks: &[Task], members: usize) -> Vec<Share> {
    let mut shares: Vec<Share> = tasks.iter().map(|&task| Share { tasks: vec![task], members: 1 }).collect();
    for _ in tasks.len()..members {
        let last = greatest(shares.iter().map(Share::time).enumerate()).unwrap_or(0);
        shares[last].members += 1;
    }
    shares
}

/// A task that is worth several members gets them. The others, heaviest first, go to the least loaded of the rest.
fn packed(tasks: &[Task], members: usize) -> Vec<Share> {
    let fair = total(tasks) / members as f64;
    let mut tasks = tasks.to_vec();
    tasks.sort_by(|a, b| b.1.weight.total_cmp(&a.1.weight));
    let (mut shares, mut left) = (Vec::<Share>::new(), members);
    for task in tasks {
        let worth = ((task.1.weight / fair) as usize).min(left.saturating_sub(1)).max(1);
        if left > 0 {
            shares.push(Share { tasks: vec![task], members: worth });
            left -= worth;
        } else {
            let single = shares.iter().enumerate().filter(|(_, share)| share.members == 1);
            let least = greatest(single.map(|(position, share)| (position, -share.time()))).unwrap_or(0);
            shares[least].tasks.push(task);
        }
    }
    shares
}

/// The same tasks, if all were equally heavy.
fn evened(tasks: &[Task]) -> Vec<Task> {
    let mean = total(tasks) / tasks.len() as f64;
    tasks.iter().map(|&(task, load)| (task, load.weighing(mean))).collect()
}

fn total(tasks: &[Task]) -> f64 {
    tasks.iter().map(|(_, load)| load.weight).sum()
}

/// When the last share finishes.
fn span(shares: &[Share]) -> f64 {
    shares.iter().map(Share::time).fold(0.0, f64::max)
}

impl Share {
    fn time(&self) -> f64 {
        total(&self.tasks) / self.members as f64
    }
}
