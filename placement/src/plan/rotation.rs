//! Which column each pass of a persistent loop reads and writes, trip by trip. Columns are written in place where they
//! can be and otherwise take turns, so after a few trips the pattern repeats and nothing more is allocated.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, SinkKind, Var};
use scl_lang::types::ScalarType;

use super::{Item, PersistentLoop, Plan, Repeat, Step};

/// A loop whose columns take longer than this to come round is not queued.
const MOST_TRIPS: usize = 64;

/// Its numbers are positions in `slots`.
#[derive(Debug)]
pub struct Rotation {
    /// Those that the loop was given, and then those that it needs besides.
    pub slots: Vec<Slot>,
    trips: Vec<Turn>,
    /// The trip that follows the last.
    again: usize,
    /// How many slots the loop was given.
    given: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub ty: ScalarType,
    pub len: usize,
    /// Whether the loop may overwrite it.
    pub own: bool,
}

#[derive(Debug)]
pub struct Turn {
    pub passes: Vec<Columns>,
    /// The loop's columns after the trip.
    pub ending: Vec<usize>,
}

#[derive(Debug)]
pub struct Columns {
    /// `None` for a scalar.
    pub captures: Vec<Option<usize>>,
    pub written: Vec<usize>,
}

struct Planner<'a> {
    plan: &'a Plan,
    slots: Vec<Slot>,
    /// The slot of each column that is alive.
    held: FxHashMap<Var, usize>,
}

impl Rotation {
    /// `given` are the loop's own columns and then [`PersistentLoop::columns`], and `sizes` those of its passes.
    pub fn of(
        plan: &Plan,
        repeat: &Repeat,
        persistent: &PersistentLoop,
        given: Vec<Slot>,
        sizes: &[usize],
    ) -> Option<Rotation> {
        let is_column = |var: &Var| plan.program.vars.ty(*var).is_column();
        let params: Vec<Var> = repeat.params.iter().copied().filter(is_column).collect();
        let (slots, given) = (given.clone(), given.len());
        let mut planner = Planner { plan, slots, held: FxHashMap::default() };
        let (mut starts, mut trips) = (vec![(0..params.len()).collect::<Vec<_>>()], Vec::new());
        while trips.len() < MOST_TRIPS {
            planner.held = persistent.columns.iter().copied().zip(params.len()..).collect();
            planner.held.extend(params.iter().copied().zip(starts[trips.len()].iter().copied()));
            let passes = planner.trip(repeat, persistent, sizes);
            let yielded =
                repeat.body.yields.iter().filter_map(|operand| operand.atom.var()).filter(is_column);
            let ending: Vec<usize> = yielded.map(|var| planner.held[&var]).collect();
            trips.push(Turn { passes, ending: ending.clone() });
            if let Some(again) = starts.iter().position(|start| *start == ending) {
                return Some(Rotation { slots: planner.slots, trips, again, given });
            }
            starts.push(ending);
        }
        None
    }

    /// Of the trip that comes after `done` queued ones.
    pub fn turn(&self, done: usize) -> &Turn {
        let period = self.trips.len() - self.again;
        &self.trips[done.checked_sub(self.again).map_or(done, |since| self.again + since % period)]
    }

    /// The slots that hold values after `done` persistent trips.
    pub fn alive(&self, done: usize) -> impl Iterator<Item = usize> {
        let own = self.trips[0].ending.len();
        let slot = move |k: usize| done.checked_sub(1).map_or(k, |last| self.turn(last).ending[k]);
        (0..own).map(slot).chain(own..self.given)
    }

    /// Every different trip.
    pub fn turns(&self) -> &[Turn] {
        &self.trips
    }
}

impl Planner<'_> {
    fn trip(&mut self, repeat: &Repeat, persistent: &PersistentLoop, sizes: &[usize]) -> Vec<Columns> {
        let mut passes = Vec::new();
        self.release(&repeat.body.unread);
        for (item, node) in persistent.items.iter().zip(&repeat.body.nodes) {
            if let Item::Pass(id) = item {
                passes.push(self.pass(repeat, &self.plan.steps[id.0], sizes[passes.len()]));
            }
            self.release(&node.dropped);
        }
        passes
    }

    fn pass(&mut self, repeat: &Repeat, step: &Step, len: usize) -> Columns {
        let (pass, facts) = step.pass().expect("bug in spp: a persistent step is no pass");
        let captures = step.captures.iter().map(|var| self.held.get(var).copied()).collect();
        let mut written = Vec::new();
        for (_, results) in
            pass.sinks_with(&step.stmt.results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Write))
        {
            let wanted = Slot { ty: self.plan.program.vars.ty(results[0]).scalar(), len, own: true };
            let fits = |at: usize, holders: usize| {
                self.slots[at] == wanted
                    && self.held.values().filter(|&&other| other == at).count() == holders
            };
            let dying = facts.reused(results[0], |atom| Some(settled(repeat, atom)));
            let dying = dying.map(|input| self.held[&input]).filter(|&at| fits(at, 1));
            let at = dying.or_else(|| (0..self.slots.len()).find(|&at| fits(at, 0))).unwrap_or_else(|| {
                self.slots.push(wanted);
                self.slots.len() - 1
            });
            self.held.insert(results[0], at);
            written.push(at);
        }
        let dead = step.captures.iter().zip(&step.dying).filter(|(_, dying)| **dying);
        self.release(dead.map(|(var, _)| var));
        Columns { captures, written }
    }

    fn release<'v>(&mut self, vars: impl IntoIterator<Item = &'v Var>) {
        vars.into_iter().for_each(|var| _ = self.held.remove(var));
    }
}

/// What `atom` is after the first trip, as far as the extent of a pass can tell: no extent differs between trips.
fn settled(repeat: &Repeat, atom: Atom) -> Atom {
    let position = repeat.params.iter().position(|&param| atom == param.into());
    position.map_or(atom, |k| repeat.body.yields[k + 1].atom)
}
