//! From a step to its kernel: the plain nest, and then each rewrite in turn, on every loop from the innermost out.

use std::sync::{Arc, PoisonError};

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Op, Stmt, Var};

use super::import::import;
use super::nest::{Nest, WhyNot};
use super::rewrites::*;
use super::{Affine, Circumstances, Kernel, Note, Rewrite, Target, references, verify};
use crate::Plan;
use crate::plan::{NARROW, Step, StepId, private_columns};

/// It writes what takes the place of a statement, which is that loop. If it fails, what it has written is dropped.
type Apply = fn(&mut Nest, &Stmt, &Loop) -> Result<(), WhyNot>;

/// In order, each with what it does in words.
const REWRITES: &[(&str, &str, Apply)] = &[
    (
        "sell_rows",
        "rows that recur are folded several at a time, from a copy in SELL-C-σ form",
        sell_rows::apply,
    ),
    ("promote", "an element that every trip updates stays in a register", promote::apply),
    ("tile", "a product that is large enough runs in register tiles over packed panels", tile::apply),
    ("running_sums", "numbers that an inner loop only adds to are a reduction", running_sums::apply),
    (
        "scan_in_groups",
        "a work-group scans or filters a block of points in local memory",
        scan_in_groups::apply,
    ),
    (
        "tile_in_groups",
        "a work-group runs a square of a product from panels in local memory",
        tile_in_groups::apply,
    ),
    ("share_rows", "part of a work-group reduces each long row", share_rows::apply),
    ("stage_reads", "what all points read is read once by their work-group", stage_reads::apply),
    ("reserve_rows", "room is made for a whole row before its elements are appended", reserve_rows::apply),
    ("own_elements", "trips that keep to their own elements are independent", own_elements::apply),
    ("group_updates", "a row takes the updates of several trips in one sweep", group_updates::apply),
    ("interchange", "loops trade places, so that the inner one goes along memory", interchange::apply),
    (
        "block_transposes",
        "rows of one grid and columns of another are taken in narrow blocks",
        block_transposes::apply,
    ),
    ("lockstep", "trips go together as far as none reads what an earlier one writes", lockstep::apply),
    ("share_loops", "a work-group shares the inner loops of each point", share_loops::apply),
    ("map_to_items", "neighbouring work-items take neighbouring points", map_to_items::apply),
    (
        "short_sums",
        "a short sum runs in whole vectors, outside the other loops of that sum",
        short_sums::apply,
    ),
    ("unflatten", "trips with one quotient run together, and do not divide", unflatten::apply),
    ("unroll", "a short loop is written out", unroll::apply),
    ("hoist", "what is the same on every trip is done before the loop", hoist::apply),
    (
        "peel_windows",
        "windows that reach past an edge run apart from those that need no tests",
        peel_edges::around_windows,
    ),
    ("peel_edges", "the edges run apart from a main loop that has no tests", peel_edges::apply),
    ("hoist", "what is the same on every trip is done before the loop", hoist::apply),
    (
        "vectorise_outer",
        "neighbouring trips go down their columns or windows in the lanes of vectors",
        vectorise_outer::apply,
    ),
    (
        "widen_strips",
        "in a large grid many columns go down together, a few rows at a time",
        widen_strips::apply,
    ),
    ("vectorise", "trips run in the lanes of vectors", vectorise::apply),
    (
        "distribute",
        "functions are called in vectors, for a strip of trips ahead of the rest",
        distribute::apply,
    ),
    ("jam", "neighbouring trips go through their inner loops together", jam::apply),
    (
        "accumulators",
        "floats are summed in several vectors, which do not wait for each other",
        accumulators::apply,
    ),
    (
        "forward_stores",
        "a float that one trip stores stays in a register for the next",
        forward_stores::apply,
    ),
    ("append_always", "a value is stored in any case, and counted if it is kept", append_always::apply),
    (
        "branch_records",
        "a search reads on without waiting to know where its record is",
        branch_records::apply,
    ),
    ("wrap_once", "the remainder of a sum takes a subtraction, unless it wraps twice", wrap_once::apply),
    ("prefetch_rows", "rows that an index array picks are fetched a few trips early", prefetch_rows::apply),
    ("contract", "a product and the sum that it enters are one instruction", contract::apply),
    (
        "align_stores",
        "a long loop starts its vectors where no store spans two cache lines",
        align_stores::apply,
    ),
];

impl Rewrite {
    pub fn all() -> impl Iterator<Item = Rewrite> {
        (0..REWRITES.len()).map(Rewrite)
    }

    pub fn name(self) -> &'static str {
        REWRITES[self.0].0
    }

    pub fn effect(self) -> &'static str {
        REWRITES[self.0].1
    }
}

impl Plan {
    /// What is printed, and what is counted, to run a step on a unit.
    pub fn kernel(&self, step: StepId, target: Target) -> Arc<Kernel> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        kernels.entry((step, target)).or_insert_with(|| Arc::new(schedule(self, step, target))).clone()
    }

    /// The one that a step takes if it has inner rows, and they can be stored.
    pub fn sequential_variant(&self, step: &Step) -> Option<Rewrite> {
        step.inner_rows.as_ref()?;
        self.kernel(step.id, Target::cpu()).variant(
            (0, 0, &[]),
            |_| None,
            Circumstances { is_stored: true, ..Circumstances::default() },
        )
    }
}

/// It depends on nothing but the step, the functions that it calls, and the target.
pub fn schedule(plan: &Plan, step: StepId, target: Target) -> Kernel {
    let step = &plan.steps[step.0];
    let (mut vars, context) = import(plan, step, target);
    let mut nest = Nest { vars: &mut vars, site: step.site(), stmts: Vec::new(), context };
    nest.build(step.pass().is_some());
    nest.verify("building");
    for rewrite in Rewrite::all().filter(|rewrite| target.disabled & rewrite.bit() == 0) {
        nest.context.rewrite = Some(rewrite);
        nest.on_all_loops(REWRITES[rewrite.0].2);
        nest.verify(rewrite.name());
    }
    nest.context.rewrite = None;
    nest.on_all_loops(remainder::split);
    nest.on_all_parts(|_, body| prune(body, &mut FxHashSet::default()));
    if step.pass().is_none() {
        pace(&mut nest.context.kernel.main.body, 0);
    }
    nest.describe_values();
    references::count(&mut nest, step.pass().is_none());
    nest.verify("counting references");
    let kernel = nest.context.kernel;
    Kernel { vars, group: kernel.count_group(), ..kernel }
}

impl Nest<'_> {
    /// `change` does not see the parts that it adds.
    pub(super) fn on_all_parts(&mut self, mut change: impl FnMut(&mut Self, &mut Block)) {
        let bodies: Vec<Block> =
            self.context.kernel.parts_mut().map(|part| std::mem::take(&mut part.body)).collect();
        let had_long_rows = self.context.kernel.long_rows.is_some();
        let changed = bodies.into_iter().map(|mut body| {
            change(self, &mut body);
            body
        });
        let changed: Vec<Block> = changed.collect();
        let added = self.context.kernel.long_rows.take_if(|_| !had_long_rows);
        self.context.kernel.parts_mut().zip(changed).for_each(|(part, body)| part.body = body);
        self.context.kernel.long_rows = added.or(self.context.kernel.long_rows.take());
    }

    fn on_all_loops(&mut self, apply: Apply) {
        self.on_all_parts(|nest, body| nest.on_loops(body, apply));
    }

    /// What lies inside a loop whose trips run in lockstep is left as it is.
    fn on_loops(&mut self, block: &mut Block, apply: Apply) {
        let outer = std::mem::take(&mut self.stmts);
        for mut stmt in std::mem::take(&mut block.stmts) {
            if let Op::Pass(scope) = &stmt.op {
                let operators =
                    scope.sinks.iter().filter_map(|sink| Some((sink.name, sink.kind.operator()?.clone())));
                self.context.operators.extend(operators);
            }
            let kind = stmt.op.as_loop().map(|repeat| repeat.kind);
            if !matches!(kind, Some(LoopKind::Vector { .. } | LoopKind::Window | LoopKind::Sell)) {
                stmt.op.blocks_mut().into_iter().for_each(|inner| self.on_loops(inner, apply));
            }
            let (written, site) = (self.stmts.len(), stmt.site);
            self.site = site;
            let has_barriers =
                || stmt.any(&mut |own| own.op.as_loop().is_some_and(|own| own.kind == LoopKind::Group));
            let outcome = match (&stmt.op, kind) {
                (_, Some(LoopKind::Window | LoopKind::Sell)) => Err(WhyNot::Unrelated),
                (Op::Loop(_), _) if !self.context.kernel.groups.is_empty() && has_barriers() => {
                    Err(WhyNot::Unrelated)
                }
                (Op::Loop(repeat), _) => apply(self, &stmt, repeat),
                _ => Err(WhyNot::Unrelated),
            };
            if outcome.is_err() {
                self.stmts.truncate(written);
                self.stmts.push(stmt);
            }
            let refusal = match outcome {
                Ok(()) => None,
                Err(WhyNot::Because(why)) => Some(why),
                Err(WhyNot::Unrelated) => continue,
            };
            let (note, notes) = (
                self.context.rewrite.map(|rewrite| Note { rewrite, site, refusal }),
                &mut self.context.kernel.notes,
            );
            notes.extend(note.filter(|note| !notes.contains(note)));
        }
        block.stmts = std::mem::replace(&mut self.stmts, outer);
    }

    fn verify(&self, stage: &str) {
        if cfg!(debug_assertions) {
            verify::verify(&self.context.kernel, self.vars)
                .unwrap_or_else(|why| panic!("bug in spp: after {stage}, {why}"));
        }
    }

    /// Fills in the tables by which the emitter prints values.
    fn describe_values(&mut self) {
        let (mut slopes, mut private, mut calls) = (Vec::new(), FxHashSet::default(), false);
        for part in self.context.kernel.parts() {
            private.extend(private_columns(vec![&part.body], self.vars));
            part.body.walk(&mut |stmt| match &stmt.op {
                Op::Loop(repeat) if repeat.kind.width() > 1 => {
                    slopes.extend(Affine::along(repeat).moving());
                    calls |= repeat.body.any(&mut |inner| vector_function(&inner.op).is_some());
                }
                Op::Intrinsic(Intrinsic::Private | Intrinsic::Local | Intrinsic::PerItem, _) => {
                    private.extend(&stmt.results)
                }
                _ => {}
            });
        }
        self.context.kernel.has_vector_functions = calls && self.may_call_in_lanes();
        (self.context.kernel.slopes, self.context.kernel.private) = (slopes.into_iter().collect(), private);
    }
}

/// Marks the loops that are long enough to ask on each entry which trips to make.
fn pace(block: &mut Block, depth: u8) {
    const DEPTHS: u8 = 3;
    for stmt in &mut block.stmts {
        let Op::Loop(repeat) = &mut stmt.op else {
            stmt.op.blocks_mut().into_iter().for_each(|inner| pace(inner, depth));
            continue;
        };
        let has_loops = repeat.body.any(&mut |inner| matches!(inner.op, Op::Loop(_)));
        let is_long =
            |trips: Atom| depth == 0 && has_loops || trips.as_int().is_none_or(|trips| trips > NARROW);
        if repeat.kind == LoopKind::Serial
            && repeat.trips().is_some_and(is_long)
            && depth + u8::from(!has_loops) < DEPTHS
        {
            repeat.kind = LoopKind::Paced(depth);
            pace(&mut repeat.body, depth + 1);
        } else {
            pace(&mut repeat.body, depth);
        }
    }
}

/// Removes the arithmetic and the loads that nothing needs.
fn prune(block: &mut Block, needed: &mut FxHashSet<Var>) {
    needed.extend(block.yields.iter().copied().filter_map(Atom::var));
    block.stmts.reverse();
    block.stmts.retain_mut(|stmt| {
        let is_idle =
            (stmt.op.is_arithmetic() || stmt.op.loaded().is_some()) && !needed.contains(&stmt.results[0]);
        if !is_idle {
            stmt.op.blocks_mut().into_iter().for_each(|inner| prune(inner, needed));
            needed.extend(stmt.op.operands().into_iter().filter_map(Atom::var));
        }
        !is_idle
    });
    block.stmts.reverse();
}
