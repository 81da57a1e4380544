//! Where each point of a pass, or each trip of a loop, builds an array to read a few elements, computes only those.
//!
//! Such an array may be a copy of a row, made because its column changes meanwhile. Its elements are then read from the
//! changed column, and the few that were overwritten are remembered.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Op, Pass, Program, SinkKind, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar};

use super::in_each_body;
use crate::coder::{Coder, TRUE, uses};

/// Each costs a comparison in every read.
const MOST_STORES: usize = 16;

/// What is known at one place in a block.
#[derive(Clone, Default)]
struct Known {
    /// For each column that can be computed by element, its pass and sink.
    formulas: FxHashMap<Var, (Box<Pass>, Var)>,
    /// For each column that those read.
    histories: FxHashMap<Var, History>,
}

#[derive(Clone)]
struct History {
    latest: Var,
    /// The index of each store since, and what it overwrote.
    undo: Vec<[Atom; 2]>,
}

struct Picker {
    uses: FxHashMap<Var, usize>,
    found: bool,
}

/// Gives whether it found any. The simplifier then removes the arrays.
pub fn pick(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| {
        let mut picker = Picker { uses: uses(body), found: false };
        coder.rewrite(body, &mut |coder, mut stmt| {
            match &mut stmt.op {
                Op::Pass(pass) => picker.block(coder, &mut pass.body, &mut Known::default()),
                Op::Loop(repeat) => picker.block(coder, &mut repeat.body, &mut Known::default()),
                _ => {}
            }
            coder.stmts.push(stmt);
        });
        picker.found
    })
}

impl Picker {
    fn block(&mut self, coder: &mut Coder, block: &mut Block, known: &mut Known) {
        let stmts = std::mem::take(&mut block.stmts);
        block.stmts =
            coder.actions(|coder| stmts.into_iter().for_each(|stmt| self.stmt(coder, stmt, known))).stmts;
    }

    fn stmt(&mut self, coder: &mut Coder, mut stmt: Stmt, known: &mut Known) {
        coder.site = stmt.site;
        match &mut stmt.op {
            Op::Load { column, index } if known.formulas.contains_key(column) => {
                let value = known.element(coder, *column, *index);
                self.found = true;
                // A selection between equals is a copy, which the simplifier sees through.
                stmt.op = Op::Select(TRUE, value, value);
            }
            Op::Pass(pass) if is_formula(pass) => {
                let is_copy = !pass.body.any(&mut |own| {
                    !matches!(own.op, Op::Load { .. } | Op::Put { .. })
                        && own.results.iter().any(|&result| coder.type_of(result).is_float())
                });
                if is_copy || stmt.results.iter().all(|result| self.uses.get(result) == Some(&1)) {
                    for (&column, sink) in stmt.results.iter().zip(&pass.sinks) {
                        known.formulas.insert(column, (pass.clone(), sink.name));
                    }
                    for read in
                        pass.body.free_vars().into_iter().filter(|&var| coder.vars.ty(var).is_column())
                    {
                        known.histories.entry(read).or_insert(History { latest: read, undo: Vec::new() });
                    }
                }
            }
            &mut Op::Store { column, index, .. } => {
                for history in known.histories.values_mut().filter(|history| history.latest == column) {
                    history.undo.push([index, coder.load(column, index)]);
                    history.latest = stmt.results[0];
                }
            }
            Op::If { then, otherwise, .. } => {
                let after = [&mut *then, &mut *otherwise].map(|arm| {
                    let mut own = known.clone();
                    self.block(coder, arm, &mut own);
                    own
                });
                if known.join(coder, [then, otherwise], &after, &mut stmt.results).is_none() {
                    *known = Known::default();
                }
            }
            op if op.is_arithmetic() || op.is_check() || matches!(op, Op::Load { .. }) => {}
            // Reading a column after something else has changed it would make a copy of it.
            _ => *known = Known::default(),
        }
        if known.histories.values().any(|history| history.undo.len() > MOST_STORES) {
            *known = Known::default();
        }
        coder.stmts.push(stmt);
    }
}

impl Known {
    fn element(&self, coder: &mut Coder, column: Var, index: Atom) -> Atom {
        let (pass, sink) = &self.formulas[&column];
        let mut names = coder.at_point(pass, index);
        let own = pass.body.stmts.iter().filter(|own| !matches!(own.op, Op::Put { .. }));
        let mut formula = coder.actions(|coder| coder.splice(own, &mut names));
        coder.rewrite(&mut formula, &mut |coder, mut stmt| {
            if let Op::Load { column, index } = stmt.op
                && let Some(history) = self.histories.get(&column)
            {
                let latest = coder.load(history.latest, index);
                let value = history.undo.iter().rfold(latest, |value, &[stored, old]| {
                    let is_there = coder.binary(Binary::Eq, index, stored);
                    coder.select(is_there, old, value)
                });
                stmt.op = Op::Select(TRUE, value, value);
            }
            coder.stmts.push(stmt);
        });
        coder.stmts.extend(formula.stmts);
        names.get(pass.written(*sink).expect("bug in spp: a column is not written"))
    }

    /// Takes over what the arms of a branch have stored, as further results of it, unless either has lost track.
    fn join(
        &mut self,
        coder: &mut Coder,
        arms: [&mut Block; 2],
        after: &[Known; 2],
        results: &mut Vec<Var>,
    ) -> Option<()> {
        if after.iter().any(|own| self.formulas.keys().any(|column| !own.formulas.contains_key(column))) {
            return None;
        }
        for (column, history) in &mut self.histories {
            let own = [after[0].histories.get(column)?, after[1].histories.get(column)?];
            if own.iter().all(|own| own.latest == history.latest) {
                continue;
            }
            let yields = |k: &usize| (0..2).all(|side| arms[side].yields[*k] == own[side].latest.into());
            history.latest = results[(0..results.len()).find(yields)?];
            let none = [Atom::int(-1), Atom::Const(Scalar::zero(coder.type_of(*column)))];
            for k in history.undo.len()..own[0].undo.len().max(own[1].undo.len()) {
                (0..2).for_each(|side| arms[side].yields.extend(own[side].undo.get(k).unwrap_or(&none)));
                let joined = coder.twins(&none);
                history.undo.push([joined[0].into(), joined[1].into()]);
                results.extend(joined);
            }
        }
        Some(())
    }
}

/// Whether it only writes, and no point can fail.
fn is_formula(pass: &Pass) -> bool {
    let is_own = |name: &Var| pass.sinks.iter().any(|sink| sink.name == *name);
    let is_total = |stmt: &Stmt| match &stmt.op {
        Op::Put { sink, .. } => is_own(sink),
        op => op.is_arithmetic() || matches!(op, Op::Load { .. } | Op::If { .. }),
    };
    pass.used_axes().iter().all(|axis| axis.extent.as_int().is_some_and(|extent| extent > 0))
        && pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Write))
        && !pass.body.any(&mut |stmt| !is_total(stmt))
}
