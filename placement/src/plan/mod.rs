//! The plan: an optimised program, divided into the scalar control that the walker follows and the steps that
//! it hands to a driver. Sizes and the team are bound only when it is walked, so one plan serves every
//! input and placement.

mod build;
mod forms;
mod frontier;
mod ids;
mod loops;
mod pass;
mod persistent;
mod renumbering;
mod rotation;
mod rows;
mod tasks;
mod work;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use scl_lang::ir::{self, Atom, Stmt, Var};
use scl_lang::source::{Site, Sources};
use scl_lang::tree;

pub(crate) use build::NARROW;
pub use forms::{Frontier, Names, StagePlan, TasksPlan};
pub use ids::{LoopId, StepId};
pub use pass::PassPlan;
pub(crate) use pass::private_columns;
pub use persistent::{Item, PersistentLoop};
pub use renumbering::{Contents, Renumbering};
pub use rotation::{Columns, Rotation, Slot, Turn};
pub use rows::InnerRows;
pub(crate) use work::{point_work, work};

use crate::access::Rows;
use crate::kernel::{Kernel, Target};
use crate::loops::Hybrid;

#[derive(Debug)]
pub struct Plan {
    pub sources: Arc<Sources>,
    pub tree: Arc<tree::Program>,
    /// After simplification and fusion.
    pub program: ir::Program,
    pub prepare: Routine,
    pub run: Routine,
    /// For each of the program's recursive functions that is worth walking.
    pub functions: Vec<Option<Routine>>,
    pub steps: Vec<Step>,
    /// Where each loop of the walker stands, and the steps that belong to it.
    pub loops: Vec<(Site, Range<StepId>)>,
    /// Whether a caller keeps it for many runs, which share the cost of compiling.
    pub is_kept: bool,
    pub(crate) kernels: Mutex<FxHashMap<(StepId, Target), Arc<Kernel>>>,
}

#[derive(Debug)]
pub struct Routine {
    pub params: Vec<Var>,
    pub body: Body,
}

#[derive(Debug)]
pub struct Body {
    /// Columns to let go of on entry.
    pub unread: Vec<Var>,
    pub nodes: Vec<Node>,
    pub yields: Vec<Operand>,
    /// If it is a branch so long that its steps are compiled only when it is taken.
    pub section: Option<Section>,
}

/// Steps that are compiled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Section(usize);

impl Section {
    /// Those that are compiled before a run starts.
    pub const START: Section = Section(0);
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub atom: Atom,
    /// Whether this is the last use of a column, which is then handed over rather than shared.
    pub moved: bool,
}

#[derive(Debug)]
pub struct Node {
    pub action: Action,
    pub results: Vec<Var>,
    /// Columns to let go of afterwards.
    pub dropped: Vec<Var>,
    pub site: Site,
}

#[derive(Debug)]
pub enum Action {
    /// Arithmetic, a check, or a question about the team.
    Scalar(ir::Op),
    If {
        condition: Atom,
        /// What `@expect` says of it.
        usually: Option<bool>,
        then: Body,
        otherwise: Body,
    },
    Loop(Box<Repeat>),
    /// A recursive call. On small arguments, `compiled` runs in its place.
    Call {
        function: usize,
        args: Vec<Operand>,
        compiled: StepId,
    },
    Tasks(Box<TasksPlan>),
    Step(StepId),
}

/// A loop around steps; see [`ir::Loop`].
#[derive(Debug)]
pub struct Repeat {
    pub id: LoopId,
    pub counter: Var,
    pub limit: Option<Atom>,
    pub enter: Atom,
    pub expect: Option<Atom>,
    pub params: Vec<Var>,
    pub inits: Vec<Operand>,
    pub body: Body,
    /// Those of its body.
    pub steps: usize,
    pub statements: usize,
    /// The remaining trips as one sequential step, for when the steps turn out too small to launch one by one.
    /// It reads `params` and `counter` as they stand before a trip.
    pub rest: StepId,
    /// In a resumable plan, the same for at most as many trips as the variable says. It also gives whether the loop goes on, and its
    /// counter.
    pub stretch: Option<(StepId, Var)>,
    pub is_outermost: bool,
    /// Whether it assigns elements or goes over rows, and so is likely to have small steps.
    pub fine_grained: bool,
    /// Whether the trips of a loop inside it follow from its counter.
    pub is_triangular: bool,
    /// If one unit can run it without the walker.
    pub persistent: Option<PersistentLoop>,
    /// If the points of a mesh may be numbered anew for it.
    pub renumbering: Option<Renumbering>,
    /// If it may be better off as one step.
    pub whole: Option<Whole>,
    /// Why its trips cannot run side by side, if that was asked.
    pub obstacle: Option<&'static str>,
    /// The two sides of each comparison that may end it.
    pub tests: Vec<[Atom; 2]>,
}

/// A loop of the walker as one step: its trips may run in parallel, or it is only walked for the loops inside it.
#[derive(Debug)]
pub struct Whole {
    pub step: StepId,
    pub holds_passes: bool,
}

/// Work on columns: all that takes time.
#[derive(Debug)]
pub struct Step {
    pub id: StepId,
    pub stmt: Stmt,
    /// What it reads from outside; a launch gives their values in this order.
    pub captures: Vec<Var>,
    /// For each capture, whether it is a column that nothing needs afterwards.
    pub dying: Vec<bool>,
    pub kind: StepKind,
    /// Whether it belongs to the evaluation of the inputs.
    pub prepares: bool,
    pub section: Section,
    /// Whether it belongs to a stage of a `Tasks` step, which a single worker never walks.
    pub in_task: bool,
    /// Whether its results depend on the team, so that it cannot stand in for a walk on several workers.
    pub sees_team: bool,
    /// If it is a loop whose trips may run in parallel instead.
    pub hybrid: Option<Box<Hybrid>>,
    pub inner_rows: Option<InnerRows>,
}

#[derive(Debug)]
pub enum StepKind {
    /// Shared among the parts of the team.
    Pass(Box<PassPlan>),
    /// Compiled code that each rank runs on one thread, on whole operands.
    Sequential {
        /// Why parallel forms inside it, or its element assignments, do not run in parallel.
        fallback: Option<&'static str>,
        /// Whether most runs never reach it.
        rare: bool,
    },
    /// A `Literal`, `Load`, `Store`, `Paste`, `Sort`, `Group` or `Print`, which needs no generated code.
    Builtin,
    /// Given out to subteams. It needs no generated code of its own.
    Tasks,
    Propagate(Box<Frontier>),
}

impl Node {
    /// The loop, if this is it or holds it.
    pub fn find_loop(&self, id: LoopId) -> Option<&Repeat> {
        match &self.action {
            Action::Loop(repeat) if repeat.id == id => Some(repeat),
            Action::Loop(repeat) => repeat.body.find_loop(id),
            Action::If { then, otherwise, .. } => then.find_loop(id).or_else(|| otherwise.find_loop(id)),
            _ => None,
        }
    }
}

impl Repeat {
    /// Whether only its limit ends it.
    pub fn is_counted(&self) -> bool {
        self.body.yields[0].atom == Atom::bool(true)
    }
}

impl Body {
    /// Those on its longest way, with one trip of each loop.
    pub fn steps(&self) -> usize {
        let steps = self.nodes.iter().map(|node| match &node.action {
            Action::Scalar(_) => 0,
            Action::If { then, otherwise, .. } => then.steps().max(otherwise.steps()),
            Action::Loop(repeat) => 1 + repeat.steps,
            Action::Call { .. } | Action::Tasks(_) | Action::Step(_) => 1,
        });
        steps.sum()
    }

    fn find_loop(&self, id: LoopId) -> Option<&Repeat> {
        self.nodes.iter().find_map(|node| node.find_loop(id))
    }
}

impl Plan {
    pub fn counter_of(&self, id: LoopId) -> Option<Var> {
        self.run.body.find_loop(id).map(|repeat| repeat.counter)
    }

    /// Whether a layout may spread the points of some pass.
    pub fn has_layouts(&self) -> bool {
        self.steps.iter().filter_map(Step::pass).any(|(pass, _)| pass.layout.is_some())
    }
}

impl Step {
    /// Whether it runs as generated code.
    pub fn is_compiled(&self) -> bool {
        matches!(self.kind, StepKind::Pass(_) | StepKind::Sequential { .. })
    }

    /// Whether its C is compiled with the rest of its section, rather than when it is first needed.
    pub fn is_likely(&self) -> bool {
        self.pass().is_some_and(|(_, pass)| !pass.derived)
            || matches!(self.kind, StepKind::Sequential { rare: false, .. })
    }

    /// The rows that it folds, if it may find them in SELL form.
    pub fn sell_rows(&self) -> Option<&Rows> {
        self.pass().and_then(|(_, plan)| plan.rows.as_ref().filter(|_| plan.rows_suit_sell))
    }

    pub fn suits_devices(&self) -> bool {
        self.pass().is_some_and(|(_, pass)| pass.cpu_only.is_none())
    }

    pub fn site(&self) -> Site {
        self.stmt.site
    }

    /// The pass and how it runs, if it is one.
    pub fn pass(&self) -> Option<(&ir::Pass, &PassPlan)> {
        match (&self.stmt.op, &self.kind) {
            (ir::Op::Pass(pass), StepKind::Pass(plan)) => Some((pass, plan)),
            _ => None,
        }
    }

    /// Whether it is a pass that gives anything but columns: totals, counts or a fault.
    pub fn has_partial(&self) -> bool {
        let only_writes =
            |pass: &ir::Pass| pass.sinks.iter().all(|sink| matches!(sink.kind, ir::SinkKind::Write));
        self.pass().is_some_and(|(pass, plan)| plan.can_fail || !only_writes(pass))
    }

    /// Why it runs on one worker although the program asks for more.
    pub fn fallback(&self) -> Option<&'static str> {
        match self.kind {
            StepKind::Sequential { fallback, .. } => fallback,
            _ => None,
        }
    }

    /// The position of `var` among the captures.
    pub fn slot(&self, var: Var) -> usize {
        self.captures.iter().position(|&other| other == var).expect("bug in spp: a step lacks a capture")
    }
}
