//! Recognises the folds of a generalised matrix product, and tells what their rows and columns share.

use scl_lang::ir::{Atom, Intrinsic, Loop, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

use super::nest::Nest;
use super::{Affine, Slope};

/// A shorter fold gains nothing from tiles.
pub(crate) const FEWEST_STEPS: i64 = 8;

/// A reduction or a counted loop that stands directly in the body of a nest.
pub(super) struct Fold<'a> {
    pub results: &'a [Var],
    /// It counts from 0 up to `steps`, which comes from outside the nest.
    pub step: Var,
    pub steps: Atom,
    /// Its totals: as they start, as a step finds them, and as it leaves them.
    pub inits: Vec<Atom>,
    pub params: Vec<Var>,
    pub next: Vec<Atom>,
    /// What a point runs ahead of the fold. It may fail, but changes nothing, and so may run many times.
    pub before: Vec<&'a Stmt>,
    /// The statements of a step that a row or a column shares: all its reads and checks are among them.
    pub shared: Vec<Stmt>,
    /// The others, which are arithmetic and cannot fail.
    pub own: Vec<Stmt>,
    /// What `own` takes from the point's row, and from its column.
    pub from_row: Vec<Var>,
    pub from_column: Vec<Var>,
    /// Whether neighbouring columns read neighbouring elements, as they would in a panel.
    pub is_side_by_side: bool,
    /// If it only sums `f32` into totals of `f64`, and may regroup them, the term of each total.
    pub single_terms: Option<Vec<Atom>>,
}

/// How values move with the row and with the column, and whether they rest on an earlier fold.
#[derive(Clone)]
struct Dependences {
    sides: [Affine; 2],
    late: Affine,
}

/// The folds of the nest of these two loops that can run in tiles, in order.
pub(super) fn folds<'a>(nest: &mut Nest, rows: &Loop, columns: &'a Loop) -> Vec<Fold<'a>> {
    let mut known = Dependences { sides: [rows, columns].map(Affine::entering), late: Affine::default() };
    let (mut before, mut folds) = (Vec::new(), Vec::new());
    for stmt in &columns.body.stmts {
        let has_loop = stmt.any(&mut |inner| matches!(inner.op, Op::Loop(_)));
        if has_loop {
            let Some(fold) = Fold::of(nest, stmt, &before, [rows.counter, columns.counter], known.clone())
            else {
                break;
            };
            folds.push(fold);
        } else if only_reads(stmt) && known.late.reads_fixed(stmt) {
            before.push(stmt);
            known.follow(stmt);
            continue;
        } else if stmt.any(&mut |inner| inner.op.is_check() || inner.op.stored().is_some()) {
            // It may protect or change the reads of a later fold, which must then wait for it.
            break;
        }
        stmt.results.iter().for_each(|&result| known.late.assume(result, Slope::Anyhow));
    }
    folds
}

impl Dependences {
    fn follow(&mut self, stmt: &Stmt) {
        self.sides.iter_mut().chain([&mut self.late]).for_each(|affine| affine.follow(stmt));
    }
}

impl<'a> Fold<'a> {
    fn of(
        nest: &mut Nest,
        stmt: &'a Stmt,
        before: &[&'a Stmt],
        counters: [Var; 2],
        mut known: Dependences,
    ) -> Option<Fold<'a>> {
        let carried = nest.actions(|nest| nest.without_scope(stmt.clone())).stmts;
        let repeat = carried.first()?.op.as_loop().filter(|own| own.params.len() == stmt.results.len())?;
        let is_inner =
            |var: &Var| counters.contains(var) || before.iter().any(|own| own.results.contains(var));
        // The count of an inner pass is marked with its usual value.
        let marked = repeat.trips()?;
        let unmarked = |own: &&Stmt| match &own.op {
            Op::Intrinsic(Intrinsic::Usually, args) if marked == own.results[0].into() => Some(args[0]),
            _ => None,
        };
        let steps = before.iter().find_map(unmarked).unwrap_or(marked);
        let is_even = steps.var().is_none_or(|var| !is_inner(&var))
            && steps.as_int().is_none_or(|count| count >= FEWEST_STEPS);
        if !is_even
            || !known.late.reads_fixed(stmt)
            || stmt.results.is_empty()
            || carried.len() > 1 + stmt.results.len()
        {
            return None;
        }
        for side in &mut known.sides {
            repeat.params.iter().for_each(|&param| side.assume(param, Slope::Anyhow));
        }
        let (mut shared, mut own, mut needed) = (
            Vec::new(),
            Vec::new(),
            repeat.body.yields[1..].iter().filter_map(|atom| atom.var()).collect::<Vec<_>>(),
        );
        repeat.body.stmts.iter().for_each(|inner| known.follow(inner));
        // An index may be a sum in which the row or the column cancels out.
        let mut wanted = Vec::new();
        for inner in repeat.body.stmts.iter().rev() {
            let is_index = inner.op.is_arithmetic() && wanted.contains(&inner.results[0]);
            if is_index || only_reads(inner) && known.sides.iter().any(|side| side.reads_fixed(inner)) {
                shared.insert(0, inner.clone());
                wanted.extend(inner.free_vars());
            } else if !inner.any(&mut |own| !own.op.is_arithmetic() && !matches!(own.op, Op::If { .. })) {
                own.insert(0, inner.clone());
                needed.extend(inner.free_vars());
            } else {
                return None;
            }
        }
        needed.retain(|var| {
            is_inner(var) || *var == repeat.counter || shared.iter().any(|own| own.results.contains(var))
        });
        needed.sort();
        needed.dedup();
        let ([by_row, by_column], by_step) = (&known.sides, Affine::along(repeat));
        let gives = |side: &Affine| needed.iter().any(|&var| !side.is_fixed(var) && !by_step.is_fixed(var));
        if !(gives(by_row)
            && gives(by_column)
            && needed.iter().all(|&var| by_row.is_fixed(var) || by_column.is_fixed(var)))
        {
            return None;
        }
        let (from_row, from_column) = needed.iter().partition(|&&var| by_column.is_fixed(var));
        let is_apart = |own: &Stmt| {
            own.op.loaded().is_some_and(|(_, index)| !matches!(by_column.slope(index), Slope::By(0 | 1)))
        };
        let is_side_by_side = !shared.iter().any(|own| own.any(&mut |own| is_apart(own)));
        let (inits, params, next) =
            (repeat.inits.clone(), repeat.params.clone(), repeat.body.yields[1..].to_vec());
        let (results, step, before) = (&stmt.results[..], repeat.counter, before.to_vec());
        let mut fold = Fold {
            results,
            step,
            steps,
            inits,
            params,
            next,
            before,
            shared,
            own,
            from_row,
            from_column,
            is_side_by_side,
            single_terms: None,
        };
        if matches!(stmt.op, Op::Pass(_)) && !nest.context.is_reproducible {
            fold.sum_singles(nest);
        }
        Some(fold)
    }

    /// If each total only has a widened `f32` added to it, leaves that addition to the tile.
    fn sum_singles(&mut self, nest: &Nest) {
        let defines = |atom: Atom| {
            self.own.iter().find(|stmt| stmt.results.first().is_some_and(|&var| atom == var.into()))
        };
        let term = |(&total, &next): (&Var, &Atom)| {
            let Op::Binary(Binary::Add, old, wide) = defines(next)?.op else { return None };
            let Op::Unary(Unary::Convert(ScalarType::F64), term) = defines(wide)?.op else { return None };
            (old == total.into() && nest.type_of(term) == ScalarType::F32).then_some(term)
        };
        self.single_terms = self.params.iter().zip(&self.next).map(term).collect();
        if self.single_terms.is_some() {
            self.own.retain(|stmt| !stmt.results.iter().any(|&var| self.next.contains(&var.into())));
        }
    }
}

pub(crate) fn only_reads(stmt: &Stmt) -> bool {
    let reads =
        |op: &Op| op.is_arithmetic() || op.is_check() || matches!(op, Op::Load { .. } | Op::If { .. });
    !stmt.any(&mut |inner| !reads(&inner.op))
}
