//! The steps of a loop that runs as compiled code: in order, or in whichever ways [`crate::loops`] finds.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Block, Loop, Op, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::build::{Builder, NARROW, any_outside_passes};
use super::pass::PassPlan;
use super::{StepId, StepKind};
use crate::coder::{Coder, ZERO};
use crate::loops::{self, Hybrid, Inspector, Speculator, Trips};

const OBSERVED: &str = "its trips print, or hand out work to the team, as tasks and `scatter` do";
const NO_ELEMENTS: &str = "its trips are made of passes, and assign no elements";
const ORDERED: &str = "only threads can follow an order of its trips";

/// What the analysis made of each loop outside a pass, by its counter: its trips, or why they stay in order. A loop
/// that is too short to ask about is left out.
pub(super) type Verdicts = FxHashMap<Var, Result<Trips, &'static str>>;

pub(super) struct Analysis<'a> {
    pub vars: &'a mut Vars,
    /// Whether a statement is worth a team's while by itself.
    pub is_wide: &'a dyn Fn(&Stmt) -> bool,
    /// Whether a call may print, or depend on the team.
    pub calls_are_observed: bool,
    pub reproducible: bool,
    pub verdicts: Verdicts,
}

impl Analysis<'_> {
    pub fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match &stmt.op {
                Op::Pass(_) | Op::Propagate(_) => continue,
                Op::Loop(repeat) if repeat.in_kernel => continue,
                Op::Loop(repeat) if !is_short(repeat) => {
                    let verdict = self.trips(stmt, repeat);
                    self.verdicts.insert(repeat.counter, verdict);
                }
                _ => {}
            }
            stmt.op.blocks().into_iter().for_each(|inner| self.block(inner));
        }
    }

    fn trips(&mut self, stmt: &Stmt, repeat: &Loop) -> Result<Trips, &'static str> {
        let is_observed = |op: &Op| match op {
            Op::Call { .. } => self.calls_are_observed,
            op => op.is_observed() || matches!(op, Op::Tasks(_) | Op::Team | Op::Propagate(_)),
        };
        if stmt.any(&mut |inner| is_observed(&inner.op)) {
            return Err(OBSERVED);
        }
        // A part of a product could leave the range of floats.
        let regroups = |op, ty: ScalarType| !(ty.is_float() && (self.reproducible || op == Binary::Mul));
        let trips = Trips::of(&mut Coder::new(self.vars, stmt.site), repeat, regroups)?;
        let only_repeats = trips.columns.is_empty()
            && stmt.any(&mut |inner| (self.is_wide)(inner))
            && !any_outside_passes(&repeat.body, |op| matches!(op, Op::Loop(_)));
        if only_repeats { Err(NO_ELEMENTS) } else { Ok(trips) }
    }
}

fn is_short(repeat: &Loop) -> bool {
    let is_long = |op: &Op| {
        matches!(op, Op::Loop(_) | Op::Pass(_) | Op::Call { .. } | Op::Interpret { .. } | Op::Extern { .. })
    };
    repeat.limit.and_then(|limit| limit.as_int()).is_some_and(|trips| trips <= NARROW)
        && !repeat.body.any(&mut |stmt| is_long(&stmt.op))
}

impl Builder<'_> {
    /// Whether `stmt` is a loop whose trips may run in parallel.
    pub(super) fn is_hybrid(&self, stmt: &Stmt) -> bool {
        matches!(&stmt.op, Op::Loop(repeat) if matches!(self.verdicts.get(&repeat.counter), Some(Ok(_))))
    }

    pub(super) fn obstacle(&self, repeat: &Loop) -> Option<&'static str> {
        self.verdicts.get(&repeat.counter)?.as_ref().err().copied()
    }

    /// The whole of a loop as one step.
    pub(super) fn compiled_loop(&mut self, stmt: &Stmt, repeat: &Loop, dying: &[Var]) -> StepId {
        let (obstacle, verdict) = (self.obstacle(repeat), self.verdicts.remove(&repeat.counter));
        let on_arrays = stmt.any(&mut |inner| matches!(inner.op, Op::Store { .. } | Op::Pass(_)));
        let is_rare = repeat.expect == Some(ZERO);
        let id = self.step(stmt.clone(), dying, self.sequential(obstacle.filter(|_| on_arrays), is_rare));
        self.steps[id.0].hybrid =
            verdict.and_then(Result::ok).map(|trips| Box::new(self.hybrid(trips, dying)));
        id
    }

    fn hybrid(&mut self, trips: Trips, dying: &[Var]) -> Hybrid {
        let mut coder = Coder::new(self.vars, trips.stmt.site);
        let is_settled = trips.proof == loops::Proof::Independent;
        let listing = (!is_settled).then(|| loops::inspector(&mut coder, &trips)).flatten();
        let marking =
            (!is_settled && listing.is_none()).then(|| loops::speculator(&mut coder, &trips)).flatten();
        let inspector = listing.map(|(stmt, lengths)| {
            let recurs = self.enclosing.last().is_some_and(|[fixed, stepping]| {
                let stays = |var: &Var| {
                    if self.vars.ty(*var).is_column() { fixed.contains(var) } else { !stepping.contains(var) }
                };
                stmt.free_vars().iter().all(stays)
            });
            Inspector { step: self.derived_pass(stmt, &[], Some(ORDERED)), lengths, recurs }
        });
        let speculator = marking
            .map(|(stmt, marks)| Speculator { step: self.derived_pass(stmt, &[], Some(ORDERED)), marks });
        let Trips { stmt, size, limits, columns, results, reductions, summary, proof } = trips;
        let owned: Vec<Var> = columns.iter().map(|column| column.var).chain(dying.iter().copied()).collect();
        let trips = self.derived_pass(stmt, &owned, summary.is_none().then_some(ORDERED));
        if let StepKind::Pass(plan) = &mut self.steps[trips.0].kind {
            // Each worker has all of such a column, so nothing need find out which elements it reads.
            plan.combined = columns.iter().filter_map(|own| Some((own.var, own.combined?))).collect();
            plan.accesses.reads.retain(|read| !plan.combined.iter().any(|&(var, _)| var == read.column));
        }
        Hybrid { trips, size, limits, columns, results, reductions, summary, proof, inspector, speculator }
    }

    /// A step for a pass that the program does not hold.
    pub(super) fn derived_pass(
        &mut self,
        stmt: Stmt,
        dying: &[Var],
        cpu_only: Option<&'static str>,
    ) -> StepId {
        let Op::Pass(pass) = &stmt.op else { unreachable!("bug in spp: a derived step is no pass") };
        let plan = PassPlan::new(&stmt, pass, &[], &[], self.vars);
        let plan = PassPlan { rows: None, derived: true, cpu_only: cpu_only.or(plan.cpu_only), ..plan };
        self.step(stmt, dying, StepKind::Pass(Box::new(plan)))
    }
}
