//! Chooses which passes of a block fuse, and reorders the block so that they can.
//!
//! A pass looks back for a partner. It moves up to it, and takes along the statements that it must follow. If one
//! of those must itself follow the partner, the two stay apart.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Program, Stmt, Var, Vars};

use super::footprint::{Calls, Footprint};
use super::merge::{self, Joint};

/// How many statements a pass looks back over. This keeps fusion linear in the length of a block.
const WINDOW: usize = 200;

/// The most results of a pass that is fused from independent ones. More would run out of registers.
const MOST_INDEPENDENT_RESULTS: usize = 24;

/// The most results of any fused pass, which bounds the cost of one fusion. A longer chain goes on fusing in the
/// next round, once its intermediate results have been removed.
const MOST_RESULTS: usize = 128;

/// What a partner must offer. The goals are pursued in order of the memory traffic that they save.
#[derive(Clone, Copy)]
enum Goal {
    Producer,
    /// Independence, and at least this many columns that both read.
    Sharing(usize),
}

const HORIZONTAL: [Goal; 3] = [Goal::Sharing(2), Goal::Sharing(1), Goal::Sharing(0)];

/// Gives whether any passes fused. Independent passes wait until no consumer can join its producer, since only
/// then is it known what each of them reads and needs.
pub fn fuse(program: &mut Program) -> bool {
    let calls = Calls::of(program);
    let (vars, bodies) = program.bodies_mut();
    let fuse_body = |body: &mut Block| {
        fuse_block(body, &[Goal::Producer], vars, calls) || fuse_block(body, &HORIZONTAL, vars, calls)
    };
    bodies.map(fuse_body).filter(|&fused| fused).count() > 0
}

fn fuse_block(block: &mut Block, goals: &[Goal], vars: &Vars, calls: Calls) -> bool {
    let mut fused = false;
    for inner in block.stmts.iter_mut().flat_map(|stmt| stmt.op.blocks_mut()) {
        fused |= fuse_block(inner, goals, vars, calls);
    }
    let length = block.stmts.len();
    if block.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Pass(_))).count() > 1 {
        let assigned: FxHashSet<Var> = block.stmts.iter().flat_map(copied_by).collect();
        let nodes = block.stmts.drain(..).map(|stmt| Node {
            footprint: Footprint::of(&stmt, vars, calls),
            is_assigned: !stmt.results.is_empty() && stmt.results.iter().all(|var| assigned.contains(var)),
            stmt,
        });
        let nodes = goals.iter().fold(nodes.collect(), |nodes, &goal| Schedule::new(goal, vars).run(nodes));
        block.stmts = nodes.into_iter().map(|node| node.stmt).collect();
    }
    fused || block.stmts.len() < length
}

/// The columns whose elements `stmt` stores into views of others.
fn copied_by(stmt: &Stmt) -> Vec<Var> {
    match &stmt.op {
        Op::Paste(paste) if !paste.truncate => vec![paste.source],
        Op::Loop(repeat) => {
            let stmts = &repeat.body.stmts;
            let is_stored = |own: &&Stmt| {
                stmts
                    .iter()
                    .any(|store| store.op.stored().is_some_and(|(.., value)| value == own.results[0].into()))
            };
            let loads = stmts.iter().filter(|own| own.op.loaded().is_some());
            let copies = loads.clone().all(|own| is_stored(&own));
            let own = loads.filter(|_| copies).filter_map(|own| Some(own.op.loaded()?.0));
            own.chain(stmts.last().into_iter().flat_map(copied_by)).collect()
        }
        _ => Vec::new(),
    }
}

struct Node {
    stmt: Stmt,
    /// Whether its results are only copied into views. Apart from other passes, it may come to write them in place.
    is_assigned: bool,
    footprint: Footprint,
}

struct Schedule<'a> {
    goal: Goal,
    vars: &'a Vars,
    placed: Vec<Node>,
    /// Sizes that the checks placed so far make equal, as a union-find forest. Every pass that is still to be
    /// placed follows those checks, and so will whatever it fuses with.
    same_size: FxHashMap<Atom, Atom>,
}

struct Partner {
    position: usize,
    joint: Joint,
    /// For each statement after it, whether the joining pass must follow that statement.
    needed: Vec<bool>,
}

impl<'a> Schedule<'a> {
    fn new(goal: Goal, vars: &'a Vars) -> Schedule<'a> {
        Schedule { goal, vars, placed: Vec::new(), same_size: FxHashMap::default() }
    }

    fn run(mut self, mut waiting: Vec<Node>) -> Vec<Node> {
        waiting.reverse();
        while let Some(node) = waiting.pop() {
            if let Op::SameSize(a, b) = node.stmt.op {
                let (a, b) = (self.representative(a), self.representative(b));
                self.same_size.extend((a != b).then_some((b, a)));
            }
            let Some(Partner { position, joint, needed }) = self.partner(&node) else {
                self.placed.push(node);
                continue;
            };
            let between = self.placed.split_off(position + 1).into_iter().zip(needed);
            let (before, after): (Vec<_>, Vec<_>) = between.partition(|(_, needed)| *needed);
            let mut host = self.placed.remove(position);
            host.footprint.include(&node.footprint);
            merge::merge(&mut host.stmt, node.stmt, joint);
            host.footprint.reads.retain(|var| !host.stmt.results.contains(var));
            self.placed.extend(before.into_iter().map(|(node, _)| node));
            waiting.extend(after.into_iter().rev().map(|(node, _)| node));
            // The fused pass may now have a partner of its own.
            waiting.push(host);
        }
        self.placed
    }

    fn representative(&self, mut size: Atom) -> Atom {
        while let Some(&equal) = self.same_size.get(&size) {
            size = equal;
        }
        size
    }

    /// The nearest pass that `node` can join.
    fn partner(&self, node: &Node) -> Option<Partner> {
        let Op::Pass(_) = node.stmt.op else { return None };
        let mut taken_along = Footprint::default();
        let mut needed = Vec::new();
        for (position, earlier) in self.placed.iter().enumerate().rev().take(WINDOW) {
            let blocked = taken_along.follows(&earlier.footprint, &earlier.stmt.results);
            if !blocked && let Some(joint) = self.joint(earlier, node) {
                needed.reverse();
                return Some(Partner { position, joint, needed });
            }
            let follows = blocked || node.footprint.follows(&earlier.footprint, &earlier.stmt.results);
            if follows {
                taken_along.include(&earlier.footprint);
            }
            needed.push(follows);
        }
        None
    }

    fn joint(&self, earlier: &Node, later: &Node) -> Option<Joint> {
        let (Op::Pass(first), Op::Pass(second)) = (&earlier.stmt.op, &later.stmt.op) else { return None };
        let consumes = later.footprint.reads_any(&earlier.stmt.results);
        let results = earlier.stmt.results.len() + later.stmt.results.len();
        let worthwhile = match self.goal {
            Goal::Producer => consumes && results <= MOST_RESULTS,
            Goal::Sharing(columns) => {
                !(consumes || earlier.is_assigned || later.is_assigned)
                    && first.uneven == second.uneven
                    && (columns > 0 || !(merge::loops(first) && merge::loops(second)))
                    && earlier.footprint.needs_host == later.footprint.needs_host
                    && results <= MOST_INDEPENDENT_RESULTS
                    && later.footprint.shared_columns(&earlier.footprint, self.vars) >= columns
            }
        };
        if !worthwhile || !later.footprint.may_interleave(&earlier.footprint) {
            return None;
        }
        merge::joint(&earlier.stmt, &later.stmt, |a, b| self.representative(a) == self.representative(b))
    }
}
