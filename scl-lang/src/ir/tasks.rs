//! The operations that give different work to different workers, and those by which workers meet.
//!
//! A value travels between them as the columns of an array that has it as its only element, so one description
//! of memory serves every type.

use super::{Atom, Block, Var};
use crate::source::{Site, Span};
use crate::types::Type;

/// `count` tasks, for subteams. It gives the columns of the array of their results or, for a partition, those of
/// each stage in turn. It never stands inside a pass.
#[derive(Clone, Debug)]
pub struct Tasks {
    pub form: TaskForm,
    pub count: Atom,
    /// The arrays that have an element for each task.
    pub items: Vec<Items>,
    /// Yields columns with an `f64` for each task: its load, if the program states any, and then, for a
    /// `teamsplit`, the scalars in its part.
    pub loads: Block,
    pub stages: Vec<Stage>,
    /// Yields the same results without subteams, each task seeing a team of one worker.
    pub alone: Block,
    /// Whether a task asks about its team or runs `spmd`, so that the assignment shows in the results.
    pub sees_team: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskForm {
    /// Task `k` is stage `k`.
    Partition,
    /// Each task is the one stage.
    TeamSplit,
    /// Each task goes through all stages.
    Pipe,
    /// Each worker runs the one stage, in compiled code that may hold [`Collective`]s.
    Spmd,
}

/// A contiguous array whose first element is at `start` of its columns.
#[derive(Clone, Debug)]
pub struct Items {
    pub element: Type,
    pub start: Atom,
    pub columns: Vec<Var>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    /// The task's number, then the columns of the items or, later in a pipe, those that the stage before yields.
    pub params: Vec<Var>,
    pub body: Block,
    /// The type of the value that it yields.
    pub element: Type,
    /// Whether it was written `farm(f)`.
    pub replicated: bool,
    pub site: Site,
}

/// A meeting of the workers of an `spmd`, or of those of one colour within it.
#[derive(Clone, Debug)]
pub struct Collective {
    pub kind: Meeting,
    /// What messages call it.
    pub name: &'static str,
    /// A hash of the calls and loop trips that led here. All who meet must have the same.
    pub path: Atom,
    /// The calls in the user's text that led here, outermost first, and then its own place.
    pub trail: Vec<Span>,
    pub args: Vec<Atom>,
}

#[derive(Clone, Debug)]
pub enum Meeting {
    /// Takes a value of this type from each worker, and gives all of them the columns of the array of these.
    Gather(Type),
    /// Takes a colour, and narrows later meetings to the workers that gave the same. It gives this worker's number
    /// among them, their count, and their subteams at the next level.
    Split,
    /// Undoes the latest `Split`.
    Rejoin,
}

impl TaskForm {
    pub fn name(self) -> &'static str {
        match self {
            TaskForm::Partition => "partition",
            TaskForm::TeamSplit => "teamsplit",
            TaskForm::Pipe => "pipe",
            TaskForm::Spmd => "spmd",
        }
    }
}

impl Tasks {
    /// The columns of all items, in the order in which the first stage takes them.
    pub fn item_columns(&self) -> impl Iterator<Item = Var> {
        self.items.iter().flat_map(|items| items.columns.iter().copied())
    }

    /// The stages whose values make up the results.
    pub fn last_stages(&self) -> &[Stage] {
        match self.form {
            TaskForm::Partition => &self.stages,
            _ => &self.stages[self.stages.len() - 1..],
        }
    }
}
