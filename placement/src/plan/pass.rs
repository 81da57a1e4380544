//! What is known about an outermost pass before its sizes are.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Op, Pass, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::{Binary, Scalar, Unary};
use scl_lang::types::ScalarType;

use crate::access::{Accesses, Read, Rows};

/// The most elements of a column that lives in a worker's private memory.
const MOST_PRIVATE: i64 = 64;

#[derive(Debug)]
pub struct PassPlan {
    pub accesses: Accesses,
    /// Why a device cannot run it.
    pub cpu_only: Option<&'static str>,
    pub uses_doubles: bool,
    /// Whether it only sums `f32` in them, which a device without `f64` does in software.
    pub only_sums_doubles: bool,
    pub uses_singles: bool,
    /// Whether a point can meet an error, so that the parts must agree on the outcome.
    pub can_fail: bool,
    /// Whether its points may differ in cost, so that threads take small batches as they come free.
    pub uneven: bool,
    /// Whether some loop grows or shrinks from its first points to its last.
    pub is_triangular: bool,
    pub has_loops: bool,
    pub in_place: Vec<InPlace>,
    pub rows: Option<Rows>,
    /// Whether a loop around it reads the same rows on every trip.
    pub rows_recur: bool,
    /// Whether a loop or a recursion around it reads rows of the same columns each time, though perhaps other rows.
    pub rows_may_recur: bool,
    /// Whether these very rows recur in some pass of the plan, so that slices of them may exist.
    pub rows_suit_sell: bool,
    /// Whether the plan has made it from a loop or a `propagate`. Such a pass may change columns in place, and its C is
    /// compiled only when it is first needed.
    pub derived: bool,
    /// For the trips of a loop, the columns that they only combine into, and by which operation. Each worker has a copy.
    pub combined: Vec<(Var, Binary)>,
}

/// A written result, and the dying column whose memory it may take if each pair of `extents` is equal.
#[derive(Debug)]
pub struct InPlace {
    pub result: Var,
    pub input: Var,
    extents: Vec<[Atom; 2]>,
}

impl PassPlan {
    /// The column whose memory `result` may take. Equal extents have the same `value`.
    pub fn reused<T: PartialEq>(&self, result: Var, value: impl Fn(Atom) -> Option<T>) -> Option<Var> {
        let InPlace { input, extents, .. } = self.in_place.iter().find(|own| own.result == result)?;
        extents.iter().all(|&[a, b]| value(a).is_some_and(|a| value(b) == Some(a))).then_some(*input)
    }

    pub fn needs_doubles(&self) -> bool {
        self.uses_doubles && !self.only_sums_doubles
    }

    pub(super) fn new(stmt: &Stmt, pass: &Pass, dying: &[Var], invariant: &[Var], vars: &Vars) -> PassPlan {
        let captures = stmt.free_vars();
        let accesses = Accesses::of(stmt, pass, &captures, vars);
        let rows = Rows::of(stmt, pass, &captures);
        let private = private_columns(stmt.op.blocks(), vars);
        let inside =
            |test: &mut dyn FnMut(&Stmt) -> bool| stmt.op.blocks().iter().any(|b| b.any(&mut |s| test(s)));
        let mut cpu_only = None;
        inside(&mut |inner| {
            cpu_only = obstacle(inner, &private, vars);
            cpu_only.is_some()
        });
        let uses = |ty: ScalarType| {
            let has_type = |atom: Atom| vars.type_of(atom).scalar() == ty;
            stmt.any(&mut |s| s.results.iter().map(|&var| var.into()).chain(s.op.operands()).any(has_type))
        };
        let open_ended = inside(&mut |inner| match &inner.op {
            Op::Loop(repeat) => repeat.body.yields[0] != Atom::bool(true),
            op => matches!(op, Op::Call { .. } | Op::Interpret { .. } | Op::Extern { .. }),
        });
        let stays = |var: Var| invariant.contains(&var);
        let kept = rows.as_ref().filter(|rows| rows.sliced().chain([rows.offsets]).all(stays));
        PassPlan {
            cpu_only,
            uses_doubles: uses(ScalarType::F64),
            only_sums_doubles: uses(ScalarType::F32) && !stmt.any(&mut |s| computes_in_doubles(s, vars)),
            uses_singles: uses(ScalarType::F32),
            can_fail: cpu_only.is_some() || inside(&mut |s| s.op.is_check()),
            uneven: pass.uneven || open_ended,
            is_triangular: is_triangular(pass),
            has_loops: inside(&mut |s| matches!(s.op, Op::Loop(_) | Op::Pass(_))),
            in_place: in_place(stmt, pass, &accesses, dying, vars),
            rows_recur: kept.is_some_and(|rows| rows.first.var().is_none_or(stays)),
            rows_may_recur: kept.is_some(),
            rows_suit_sell: false,
            derived: false,
            combined: Vec::new(),
            accesses,
            rows,
        }
    }
}

/// The columns made inside `blocks` that are small, of a fixed size, and only ever read by element.
pub(crate) fn private_columns(blocks: Vec<&Block>, vars: &Vars) -> FxHashSet<Var> {
    let (mut small, mut escaping) = (FxHashSet::default(), FxHashSet::default());
    for block in blocks {
        escaping.extend(block.yields.iter().filter_map(|atom| atom.var()));
        block.walk(&mut |inner| {
            match &inner.op {
                Op::Literal(items) if items.len() as i64 <= MOST_PRIVATE => small.extend(&inner.results),
                Op::Pass(pass) if pass.size.as_int().is_some_and(|size| size <= MOST_PRIVATE) => {
                    let sized = pass.sinks_with(&inner.results);
                    let sized =
                        sized.filter(|(sink, _)| matches!(sink.kind, SinkKind::Write | SinkKind::Scan(_)));
                    small.extend(sized.flat_map(|(_, results)| results));
                }
                _ => {}
            }
            if inner.op.loaded().is_none() {
                let yields = inner.op.blocks().into_iter().flat_map(|block| block.yields.clone());
                escaping.extend(inner.op.operands().into_iter().chain(yields).filter_map(Atom::var));
            }
        });
    }
    small.into_iter().filter(|var: &Var| vars.ty(*var).is_column() && !escaping.contains(var)).collect()
}

fn is_triangular(pass: &Pass) -> bool {
    let mut moving =
        FxHashSet::from_iter([Atom::from(pass.axes.first().map_or(pass.index, |axis| axis.index))]);
    pass.body.any(&mut |stmt| match &stmt.op {
        &Op::Binary(
            op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Min | Binary::Max),
            a,
            b,
        ) => {
            // The ends of a window move together.
            let [left, right] = [a, b].map(|side| moving.contains(&side));
            if left != right || left && op != Binary::Sub {
                moving.insert(stmt.results[0].into());
            }
            false
        }
        Op::Loop(repeat) => repeat.limit.is_some_and(|limit| moving.contains(&limit)),
        Op::Pass(inner) => moving.contains(&inner.size),
        _ => false,
    })
}

/// Whether it does more to an `f64` than to move it, add it, or convert it to or from an `f32`.
fn computes_in_doubles(stmt: &Stmt, vars: &Vars) -> bool {
    let ty = |atom: Atom| vars.type_of(atom).scalar();
    let yields = stmt.op.blocks().into_iter().flat_map(|block| block.yields.clone());
    let mut atoms = stmt.op.operands().into_iter().chain(yields);
    let is_literal = atoms.any(|atom| matches!(atom, Atom::Const(Scalar::F64(value)) if value != 0.0));
    is_literal
        || match stmt.op {
            Op::Unary(Unary::Convert(to), a) => {
                [to, ty(a)].contains(&ScalarType::F64) && ![to, ty(a)].contains(&ScalarType::F32)
            }
            Op::Binary(Binary::Add, ..) => false,
            Op::Unary(_, a) | Op::Binary(_, a, _) => {
                [ty(a), ty(stmt.results[0].into())].contains(&ScalarType::F64)
            }
            _ => false,
        }
}

fn obstacle(stmt: &Stmt, private: &FxHashSet<Var>, vars: &Vars) -> Option<&'static str> {
    match stmt.op {
        Op::Call { .. } => Some("it recurses"),
        Op::Interpret { .. } => Some("it calls a kernel that Rhai interprets"),
        Op::Extern { .. } => Some("it calls an extern kernel"),
        Op::Print { ref label, .. } => Some(if label.is_path { "it saves a file" } else { "it prints" }),
        _ if stmt.results.iter().any(|var| vars.ty(*var).is_column() && !private.contains(var)) => {
            Some("each element builds or changes an array of its own")
        }
        _ => None,
    }
}

fn in_place(stmt: &Stmt, pass: &Pass, accesses: &Accesses, dying: &[Var], vars: &Vars) -> Vec<InPlace> {
    let own = |read: &Read| {
        let extents = accesses.extents_for_own(read, pass.axes.len())?.into_iter();
        Some((read.column, extents.map(|(axis, extent)| [pass.axes[axis].extent, extent]).collect()))
    };
    let mut free: Vec<_> =
        accesses.reads.iter().filter(|read| dying.contains(&read.column)).filter_map(own).collect();
    let written = pass.sinks_with(&stmt.results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Write));
    let pair = |(_, results): (_, &[Var])| {
        let alike = |(column, _): &(Var, _)| vars.ty(*column) == vars.ty(results[0]);
        let namesake = free.iter().position(|own| alike(own) && vars.name(own.0) == vars.name(results[0]));
        let (input, extents) = free.remove(namesake.or_else(|| free.iter().position(alike))?);
        Some(InPlace { result: results[0], input, extents })
    };
    written.filter_map(pair).collect()
}
