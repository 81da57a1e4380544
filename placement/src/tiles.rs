//! Recognises a generalised matrix product: a pass over a grid in which every point folds over one range of
//! steps, and all that a step reads depends on the point's row or on its column, but not on both.
//!
//! Whatever the operator, such values can be worked out once for a row or a column, and shared by a tile of points
//! that fold side by side. In a grid with three axes, each plane is a product of its own.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Op, Pass, Sink, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

/// A shorter fold gains nothing from tiles.
pub const FEWEST_STEPS: i64 = 8;

/// What a value changes with, as a set of bits.
type Dependence = u8;

const ROW: Dependence = 1;
const COLUMN: Dependence = 2;
const POINT: Dependence = ROW | COLUMN;
const STEP: Dependence = 4;
/// The result of an earlier fold, which is known only when the point is finished.
const LATE: Dependence = 8;

/// A reduction or a counted loop that stands directly in the body of a pass.
#[derive(Debug)]
pub struct TiledFold<'a> {
    pub stmt: &'a Stmt,
    /// It counts from 0 up to `steps`, which comes from outside the pass.
    pub step: Var,
    pub steps: Atom,
    /// What a point runs ahead of the fold. It may fail, but changes nothing, and so may run many times.
    pub before: Vec<&'a Stmt>,
    /// The statements of a step that a row or a column shares: all its reads and checks are among them.
    pub shared: Vec<&'a Stmt>,
    /// The others, which are arithmetic and cannot fail.
    pub own: Vec<&'a Stmt>,
    /// What `own` takes from the point's row, and from its column.
    pub from_row: Vec<Var>,
    pub from_column: Vec<Var>,
}

impl TiledFold<'_> {
    /// If it only sums `f32` into totals of `f64`, the term of each total. A tile can then sum a few steps in `f32`.
    pub fn single_terms(&self, vars: &Vars) -> Option<Vec<Atom>> {
        let Op::Pass(pass) = &self.stmt.op else { return None };
        let term = |sink: &Sink| {
            let adds = matches!(
                sink.kind.operator()?.body.stmts[..],
                [Stmt { op: Op::Binary(Binary::Add, ..), .. }]
            );
            let wide = pass.written(sink.name)?.var().filter(|_| adds && sink.kind.result_count() == 1)?;
            match self.own.iter().find(|stmt| stmt.results == [wide])?.op {
                Op::Unary(Unary::Convert(ScalarType::F64), term)
                    if vars.type_of(term).scalar() == ScalarType::F32 =>
                {
                    Some(term)
                }
                _ => None,
            }
        };
        let mut puts = 0;
        pass.body.walk(&mut |stmt| puts += usize::from(matches!(stmt.op, Op::Put { .. })));
        pass.sinks.iter().map(term).collect::<Option<_>>().filter(|_| puts == pass.sinks.len())
    }
}

/// The folds of `pass` that can run in tiles, in order.
pub fn tiled_folds<'a>(pass: &'a Pass, vars: &Vars) -> Vec<TiledFold<'a>> {
    let [planes @ .., rows, columns] = &pass.axes[..] else { return Vec::new() };
    // Tiles would reorder the reads and writes of a loop's trips.
    if pass.body.any(&mut |stmt| matches!(stmt.op, Op::Poke { .. })) {
        return Vec::new();
    }
    let indices = [(pass.index, POINT), (rows.index, ROW), (columns.index, COLUMN)];
    let known = planes.iter().map(|axis| (axis.index, 0)).chain(indices).collect();
    let mut analysis = Analysis { vars, known };
    let (mut before, mut folds) = (Vec::new(), Vec::new());
    for stmt in pass.body.stmts.iter().filter(|stmt| !matches!(stmt.op, Op::Put { .. })) {
        if !analysis.only_reads(stmt) {
            let Some(fold) = analysis.fold(stmt, &before) else { break };
            folds.push(fold);
            analysis.bind(&stmt.results, LATE);
        } else if analysis.follow(stmt) & LATE == 0 {
            before.push(stmt);
        } else if stmt.any(&mut |inner| inner.op.is_check()) {
            // It may protect the reads of a later fold, which must then wait for it.
            break;
        }
    }
    folds
}

/// What a reduction and a loop have in common.
struct Repetition<'a> {
    step: Var,
    steps: Atom,
    body: &'a Block,
    /// The totals that the body sees.
    carried: &'a [Var],
    /// What is needed to start the totals, and to update them after the body.
    initial: Vec<Atom>,
    updating: Vec<Var>,
    sinks: Vec<Var>,
}

impl<'a> Repetition<'a> {
    fn of(stmt: &'a Stmt) -> Option<Repetition<'a>> {
        let always = Atom::bool(true);
        match &stmt.op {
            Op::Loop(repeat) if repeat.enter == always && repeat.body.yields[0] == always => {
                Some(Repetition {
                    step: repeat.counter,
                    steps: repeat.limit?,
                    body: &repeat.body,
                    carried: &repeat.params,
                    initial: repeat.inits.clone(),
                    updating: repeat.body.yields.iter().filter_map(|atom| atom.var()).collect(),
                    sinks: Vec::new(),
                })
            }
            Op::Pass(pass) if pass.axes.is_empty() => Repetition::of_reductions(pass),
            _ => None,
        }
    }

    fn of_reductions(pass: &'a Pass) -> Option<Repetition<'a>> {
        let (mut initial, mut updating) = (Vec::new(), Vec::new());
        for sink in &pass.sinks {
            let SinkKind::Reduce(operator) = &sink.kind else { return None };
            if !operator.body.stmts.iter().all(|stmt| only_computes(stmt, &[])) {
                return None;
            }
            initial.extend(&operator.neutral);
            updating.extend(operator.body.free_vars());
        }
        let sinks = pass.sinks.iter().map(|sink| sink.name).collect();
        let (step, steps, body) = (pass.index, pass.size, &pass.body);
        Some(Repetition { step, steps, body, carried: &[], initial, updating, sinks })
    }
}

struct Analysis<'v> {
    vars: &'v Vars,
    /// The variables of the pass so far. Any other is the same for all points.
    known: FxHashMap<Var, Dependence>,
}

impl Analysis<'_> {
    fn fold<'a>(&mut self, stmt: &'a Stmt, before: &[&'a Stmt]) -> Option<TiledFold<'a>> {
        let Repetition { step, steps, body, carried, initial, updating, sinks } = Repetition::of(stmt)?;
        let is_long_and_even = match steps {
            Atom::Const(count) => count.to_int() >= FEWEST_STEPS,
            Atom::Var(var) => !self.known.contains_key(&var),
        };
        let starts_early = self.dependence(initial.iter().filter_map(|atom| atom.var())) & LATE == 0;
        if !(is_long_and_even && starts_early && self.gives_scalars(stmt)) || stmt.results.is_empty() {
            return None;
        }
        self.bind(&[step], STEP);
        self.bind(carried, POINT);
        let (mut shared, mut own, mut needed) = (Vec::new(), Vec::new(), updating);
        for inner in &body.stmts {
            let dependence = self.follow(inner);
            if is_shared(dependence) && self.only_reads(inner) {
                shared.push(inner);
            } else if only_computes(inner, &sinks) && self.gives_scalars(inner) {
                own.push(inner);
                needed.extend(inner.free_vars());
            } else {
                return None;
            }
        }
        let is_own = |var: &Var| carried.contains(var) || own.iter().any(|stmt| stmt.results.contains(var));
        needed.retain(|var| self.known.contains_key(var) && !is_own(var));
        let (from_row, from_column) = self.sides(needed)?;
        Some(TiledFold { stmt, step, steps, before: before.to_vec(), shared, own, from_row, from_column })
    }

    /// Divides `needed` between the row and the column, if both have something new to give at each step.
    fn sides(&self, mut needed: Vec<Var>) -> Option<(Vec<Var>, Vec<Var>)> {
        needed.sort();
        needed.dedup();
        let gives = |side| needed.iter().any(|var| self.known[var] == side | STEP);
        let divides = gives(ROW) && gives(COLUMN) && needed.iter().all(|var| is_shared(self.known[var]));
        divides.then(|| needed.iter().partition(|var| self.known[var] & COLUMN == 0))
    }

    /// Gives the results of `stmt` the dependence of all that it reads.
    fn follow(&mut self, stmt: &Stmt) -> Dependence {
        let dependence = self.dependence(stmt.free_vars());
        self.bind(&stmt.results, dependence);
        dependence
    }

    fn dependence(&self, vars: impl IntoIterator<Item = Var>) -> Dependence {
        vars.into_iter().filter_map(|var| self.known.get(&var)).fold(0, |all, one| all | one)
    }

    fn bind(&mut self, vars: &[Var], dependence: Dependence) {
        self.known.extend(vars.iter().map(|&var| (var, dependence)));
    }

    fn only_reads(&self, stmt: &Stmt) -> bool {
        let reads =
            |op: &Op| op.is_arithmetic() || op.is_check() || matches!(op, Op::Load { .. } | Op::If { .. });
        self.gives_scalars(stmt) && !stmt.any(&mut |inner| !reads(&inner.op))
    }

    fn gives_scalars(&self, stmt: &Stmt) -> bool {
        !stmt.any(&mut |inner| inner.results.iter().any(|&var| self.vars.ty(var).is_column()))
    }
}

fn is_shared(dependence: Dependence) -> bool {
    dependence & POINT != POINT && dependence & LATE == 0
}

/// Whether it only does arithmetic, and puts values into `sinks`.
fn only_computes(stmt: &Stmt, sinks: &[Var]) -> bool {
    !stmt.any(&mut |inner| match &inner.op {
        Op::Put { sink, .. } => !sinks.contains(sink),
        op => !(op.is_arithmetic() || matches!(op, Op::If { .. })),
    })
}
