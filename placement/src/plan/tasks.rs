//! The plan of a `Tasks` step: a routine for each stage, which subteams walk, and the plain reading.

use scl_lang::ir::{self, Atom, Block, Op, Stmt, TaskForm, Var};
use scl_lang::tree::UnitKind;

use super::build::{Builder, any_outside_passes};
use super::forms::{StagePlan, TasksPlan};
use super::{Action, Body, Routine, StepId, StepKind};
use crate::tasks::Load;

impl Builder<'_> {
    pub(super) fn tasks(&mut self, stmt: &Stmt, tasks: &ir::Tasks, dying: &[Var]) -> Action {
        let step = self.step(stmt.clone(), &[], StepKind::Tasks);
        let (loads, alone) = (self.body(&tasks.loads, &[]), self.body(&tasks.alone, dying));
        // A subteam has its own view of the columns, so it keeps nothing from one trip of a loop to the next.
        let outer = (self.task.replace(tasks.form), std::mem::take(&mut self.enclosing));
        let stages = tasks.stages.iter().map(|stage| self.stage(stage, tasks.form)).collect();
        (self.task, self.enclosing) = outer;
        let calls_wide = |stmt: &Stmt| matches!(stmt.op, Op::Call { function, .. } if self.wide[function]);
        let splits_again =
            tasks.form == TaskForm::TeamSplit && tasks.stages[0].body.any(&mut |s| calls_wide(s));
        Action::Tasks(Box::new(TasksPlan { step, loads, stages, alone, splits_again }))
    }

    /// Tasks do not wait for a better split where the team would sit through a sequential step on each level.
    pub(super) fn settle_recursion(&self, body: &mut Body) {
        let is_sequential = |action: &Action| match action {
            Action::Step(id) => matches!(self.steps[id.0].kind, StepKind::Sequential { .. }),
            _ => false,
        };
        let all_parallel = !body.nodes.iter().any(|node| is_sequential(&node.action));
        for node in &mut body.nodes {
            if let Action::Tasks(tasks) = &mut node.action {
                tasks.splits_again &= all_parallel && self.recursing;
            }
        }
    }

    fn stage(&mut self, stage: &ir::Stage, form: TaskForm) -> StagePlan {
        let mut captures = stage.body.free_vars();
        captures.retain(|var| !stage.params.contains(var));
        let params = [&captures[..], &stage.params].concat();
        let walked = (form != TaskForm::Spmd).then(|| self.body(&stage.body, &params));
        let compiled_step = StepId(self.steps.len());
        let compiled = self.compiled_whole(stage);
        let routine = |body| Routine { params: params.clone(), body };
        let is_pinned = |op: &Op| matches!(op, Op::Pass(pass) if pass.on == Some(UnitKind::OpenCl));
        let load = Load {
            weight: 1.0,
            divisible: stage.body.any(&mut |stmt| self.is_wide(stmt)),
            pinned: any_outside_passes(&stage.body, is_pinned),
            replicated: stage.replicated,
        };
        StagePlan { captures, walked: walked.map(routine), compiled: routine(compiled), compiled_step, load }
    }

    /// A step is one statement, so a constant condition holds the stage together.
    fn compiled_whole(&mut self, stage: &ir::Stage) -> Body {
        let site = stage.site;
        let mut like_yields = || -> Vec<Var> {
            stage.body.yields.iter().map(|&atom| self.vars.add(self.vars.type_of(atom), None)).collect()
        };
        let (results, blanks) = (like_yields(), like_yields());
        let blank = |&var: &Var| Stmt { results: vec![var], op: Op::Literal(Vec::new()), site };
        let otherwise = Block {
            stmts: blanks.iter().map(blank).collect(),
            yields: blanks.iter().map(|&v| v.into()).collect(),
        };
        let op = Op::If { condition: Atom::bool(true), then: stage.body.clone(), otherwise };
        self.lone_step(Stmt { results, op, site }, &stage.params)
    }
}

/// Whether the results of `stmt` depend on the team that runs it, given the functions for which that is so.
pub(super) fn sees_team(stmt: &Stmt, functions: &[bool]) -> bool {
    stmt.any(&mut |inner| match &inner.op {
        Op::Tasks(tasks) => tasks.sees_team,
        Op::Call { function, .. } => functions[*function],
        _ => false,
    })
}
