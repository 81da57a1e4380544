//! Runs the trips of an independent loop in the lanes of vectors.

use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Op, Stmt, Vars};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;

use crate::kernel::nest::{Nest, WhyNot, about, require, trips};
use crate::kernel::verify::diverges;
use crate::kernel::{Affine, LONGEST_RUN, Slope, is_masked};

/// The vector operations that make up for one that is done lane by lane.
const WORTH_OF_PER_LANE: usize = 4;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let vector = vectorised(nest, repeat)?;
    nest.keep(stmt, vector);
    Ok(())
}

/// Whether it would be vectorised once peeling has taken its checks out.
pub(super) fn fills_vectors(nest: &mut Nest, repeat: &Loop) -> Result<(), WhyNot> {
    let mut unchecked = repeat.clone();
    unchecked.body.retain(&mut |own| !own.op.is_check());
    vectorised(nest, &unchecked).map(drop)
}

pub(super) fn vectorised(nest: &mut Nest, repeat: &Loop) -> Result<Loop, WhyNot> {
    // A recurrence has no other way to fill the lanes.
    let recurs = |inner: &Loop| inner.kind == LoopKind::Serial && !inner.params.is_empty();
    about(matches!(repeat.kind, LoopKind::Independent | LoopKind::Forward))?;
    about(nest.context.kernel.target.vector_bytes > 0)?;
    let (affine, mut inner) = (Affine::along(repeat), Vec::new());
    repeat.body.walk(&mut |stmt| inner.extend(stmt.op.as_loop()));
    about(inner.iter().all(|inner| recurs(inner) || needs_outer_lanes(nest, inner, &affine)))?;
    require(repeat.body.stmts.len() <= LONGEST_RUN, "it is so long that it would be slow to compile")?;
    let sums_floats = nest.float_totals(&nest.unordered_sinks(repeat)?) > 0;
    let mut vector = in_lanes(nest, repeat.clone())?;
    if let LoopKind::Vector { vectors, .. } = &mut vector.kind {
        // One vector would wait for itself.
        *vectors += u8::from(inner.into_iter().any(recurs));
    }
    let affine = Affine::along(&vector);
    let [whole, per_lane] = costs(nest, &vector.body, &affine);
    // Some lanes of a masked loop are idle.
    let is_wasteful = |inner: &Loop| {
        let [whole, per_lane] = costs(nest, &inner.body, &affine);
        is_masked(inner) && whole < 3 * WORTH_OF_PER_LANE * per_lane
    };
    about(!vector.body.any(&mut |stmt| stmt.op.as_loop().is_some_and(is_wasteful)))?;
    let checks = vector.body.any(&mut |stmt| stmt.op.is_check());
    let calls = calls_in_lanes(&vector, &affine);
    // Such a sum waits for its lines, which neighbouring points share once they are jammed.
    let slopes = |test: fn(Slope) -> bool| {
        vector.body.any(&mut |own| own.op.loaded().is_some_and(|(_, at)| test(affine.slope(at))))
    };
    let only_strides = slopes(|slope| slope == Slope::Stride)
        && !slopes(|slope| !matches!(slope, Slope::Stride | Slope::FIXED));
    require(
        sums_floats && !only_strides && !checks || calls || whole >= WORTH_OF_PER_LANE * per_lane,
        "too much of it would be done lane by lane",
    )?;
    let least = vector.kind.width() * if nest.is_over_points(repeat) { 1 } else { 2 };
    require(trips(repeat)?.as_int().is_none_or(|count| count >= least), "it has too few trips")?;
    Ok(vector)
}

/// Whether an inner loop cannot fill vectors itself, as a short window or an ordered product cannot, but the trips of the `outer` one
/// can go through it in whole vectors.
fn needs_outer_lanes(nest: &mut Nest, inner: &Loop, outer: &Affine) -> bool {
    inner.kind == LoopKind::Independent
        && !nest.is_over_points(inner)
        && inner.trips().is_some_and(|trips| outer.is_fixed(trips))
        && !inner.body.any(&mut |stmt| is_lane_by_lane(stmt, outer, nest.vars))
        && vectorised(nest, inner).is_err()
}

pub(super) fn calls_in_lanes(repeat: &Loop, affine: &Affine) -> bool {
    repeat.body.any(&mut |stmt| vector_function(&stmt.op).is_some() && !affine.reads_fixed(stmt))
}

/// The operations of `body` on whole vectors, and those that go lane by lane, as the test of a check does. Before AVX-512, so does making an int.
fn costs(nest: &Nest, body: &Block, affine: &Affine) -> [usize; 2] {
    let mut costs = [0, 0];
    body.walk(&mut |stmt| {
        let varies = stmt.results.first().is_none_or(|&result| !matches!(affine.slope(result), Slope::By(_)));
        let truncates = matches!(stmt.op, Op::Unary(Unary::Convert(ScalarType::Int), _))
            && nest.context.kernel.target.vector_bytes < 64;
        let is_slow = is_lane_by_lane(stmt, affine, nest.vars) || stmt.op.is_check() || truncates;
        let divides = matches!(stmt.op, Op::Binary(Binary::Div, ..) | Op::Unary(Unary::Sqrt, _)) && !is_slow;
        costs[usize::from(is_slow)] += usize::from(varies) * if divides { WORTH_OF_PER_LANE } else { 1 };
    });
    costs
}

pub(super) fn is_lane_by_lane(stmt: &Stmt, affine: &Affine, vars: &Vars) -> bool {
    !stmt.op.operands().into_iter().all(|atom| affine.is_fixed(atom))
        && is_per_lane(&stmt.op, vars, |atom| affine.slope(atom))
}

/// `repeat` as a vector loop, whether or not that pays.
pub(super) fn in_lanes(nest: &mut Nest, mut repeat: Loop) -> Result<Loop, WhyNot> {
    nest.rewrite(&mut repeat.body, &mut Nest::without_scope);
    nest.mask(&mut repeat);
    let (affine, mut widest) = (Affine::along(&repeat), ScalarType::F32.bytes());
    let is_scalar_call = |stmt: &Stmt| !has_vector_form(nest, &stmt.op) && !affine.is_fixed(stmt.results[0]);
    require(
        !repeat.body.any(&mut |stmt| is_scalar_call(stmt)),
        "it calls a function that has no vector form",
    )?;
    require(
        !repeat.body.any(&mut |stmt| diverges(stmt, &affine)),
        "it branches on what only some trips read",
    )?;
    repeat.body.walk(&mut |stmt| {
        let is_data =
            |&atom: &Atom| stmt.op.stored().is_some() || stmt.op.loaded().is_none() && !affine.is_fixed(atom);
        let operands = stmt.op.stored().map_or(stmt.op.operands().into_vec(), |(.., value)| vec![value]);
        if stmt.results.iter().all(|&result| !matches!(affine.slope(result), Slope::By(_))) {
            let data = operands.into_iter().filter(is_data).chain(stmt.results.iter().map(|&var| var.into()));
            widest = data.map(|atom| nest.type_of(atom).bytes()).fold(widest, usize::max);
        }
    });
    let lanes = nest.context.kernel.target.vector_bytes / widest as u8;
    Ok(Loop { kind: LoopKind::Vector { lanes, vectors: 1 }, ..repeat })
}

fn has_vector_form(nest: &Nest, op: &Op) -> bool {
    use Unary::{Abs, Ceil, Convert, Floor, IsFinite, Neg, Not, Round, Sqrt};
    match *op {
        Op::Unary(Abs | Ceil | Convert(_) | Floor | IsFinite | Neg | Not | Round | Sqrt, _) => true,
        Op::Unary(_, a) | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Hypot, a, _) => {
            vector_function(op).is_some() && nest.may_call_in_lanes() && nest.type_of(a).is_float()
        }
        _ => true,
    }
}

/// Whether `op`, if it varies, has no vector form, and so is done for one lane after another.
pub fn is_per_lane(op: &Op, vars: &Vars, slope: impl Fn(Atom) -> Slope) -> bool {
    let ty = |atom: Atom| vars.type_of(atom).scalar();
    match *op {
        Op::Load { index, .. } | Op::Poke { index, .. } => !matches!(slope(index), Slope::By(-1 | 1)),
        Op::Binary(Binary::Div | Binary::Rem, a, b) if ty(a) == ScalarType::Int => {
            b.as_int().is_none_or(|by| by < 1 || by.count_ones() != 1)
        }
        Op::Binary(Binary::Rem, ..) => true,
        Op::Binary(Binary::Lt | Binary::Le | Binary::Min | Binary::Max, a, _) => ty(a) == ScalarType::Bool,
        Op::Unary(Unary::Convert(_) | Unary::IsFinite, a) => ty(a) == ScalarType::Bool,
        Op::Intrinsic(Intrinsic::LoadIf, ref args) => slope(args[1]) != Slope::By(1),
        _ => false,
    }
}

/// The name in C of a function on floats that has a vector form. Those of `log10`, `log2` and `hypot` need not be exact
/// where the result is whole.
pub fn vector_function(op: &Op) -> Option<&'static str> {
    Some(match op {
        Op::Unary(Unary::Exp, _) => "exp",
        Op::Unary(Unary::Ln, _) => "log",
        Op::Unary(Unary::Expm1, _) => "expm1",
        Op::Unary(Unary::Log1p, _) => "log1p",
        Op::Unary(Unary::Sin, _) => "sin",
        Op::Unary(Unary::Cos, _) => "cos",
        Op::Unary(Unary::Tan, _) => "tan",
        Op::Unary(Unary::Asin, _) => "asin",
        Op::Unary(Unary::Acos, _) => "acos",
        Op::Unary(Unary::Atan, _) => "atan",
        Op::Unary(Unary::Sinh, _) => "sinh",
        Op::Unary(Unary::Cosh, _) => "cosh",
        Op::Unary(Unary::Tanh, _) => "tanh",
        Op::Unary(Unary::Erf, _) => "erf",
        Op::Binary(Binary::Pow, ..) => "pow",
        Op::Binary(Binary::Atan2, ..) => "atan2",
        _ => return None,
    })
}

impl Nest<'_> {
    pub fn may_call_in_lanes(&self) -> bool {
        self.context.kernel.target.vector_bytes > 0 && !self.context.is_reproducible
    }
}
