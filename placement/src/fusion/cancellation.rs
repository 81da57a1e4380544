//! Keeps the rounding of products whose difference decides something. In `sqrt(v * v - r * r)` with `v == r`, a fused multiply-add would
//! leave the rounding error of one product, which may be negative.
//!
//! A compiler fuses on its own, but only once. So such a product first has -0.0 added, which the compiler gets as an argument.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Program};
use scl_lang::scalar::{Binary, Scalar, Unary};

use super::in_each_body;
use crate::coder::Coder;

const MOST_FACTORS: usize = 8;

type Definitions = FxHashMap<Atom, Op>;

pub fn round_products(program: &mut Program) -> bool {
    in_each_body(program, in_body)
}

fn in_body(coder: &mut Coder, body: &mut Block) -> bool {
    let (mut defined, mut differences) = (Definitions::default(), FxHashSet::default());
    body.walk(&mut |stmt| {
        if is_sensitive(&stmt.op) {
            let mut seen = FxHashSet::default();
            stmt.op.operands().into_iter().for_each(|own| find(own, true, &defined, &mut seen));
            differences.extend(seen);
        }
        if stmt.op.is_arithmetic() && coder.type_of(stmt.results[0]).is_float() {
            defined.insert(stmt.results[0].into(), stmt.op.clone());
        }
    });
    let mut zeros = FxHashMap::default();
    coder.rewrite(body, &mut |coder, mut stmt| {
        if let Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) = &mut stmt.op
            && differences.contains(&stmt.results[0].into())
            && (*op == Binary::Sub || has_minus(*a, &defined) != has_minus(*b, &defined))
        {
            for product in [a, b].into_iter().filter(|own| is_product(**own, &defined)) {
                let ty = coder.type_of(*product);
                let zero = *zeros.entry(ty).or_insert_with(|| coder.scalar(ty));
                coder.site = stmt.site;
                *product = coder.add(*product, zero);
            }
        }
        coder.stmts.push(stmt);
    });
    for (&ty, &zero) in &zeros {
        let value = Atom::Const(Unary::Convert(ty).apply(Scalar::F64(-0.0)));
        coder.push(vec![zero], Op::Opaque(value));
    }
    body.stmts.splice(..0, coder.stmts.drain(..));
    !zeros.is_empty()
}

fn is_product(value: Atom, defined: &Definitions) -> bool {
    match defined.get(&value) {
        Some(&Op::Unary(Unary::Neg, own)) => is_product(own, defined),
        op => matches!(op, Some(Op::Binary(Binary::Mul, ..))),
    }
}

/// Whether it is written with a minus sign, which makes a sum a difference. Only a few factors are looked at.
fn has_minus(value: Atom, defined: &Definitions) -> bool {
    let mut factors = vec![value];
    for at in 0..MOST_FACTORS {
        if let Some(&Op::Binary(Binary::Mul, a, b)) = factors.get(at).and_then(|own| defined.get(own)) {
            factors.extend([a, b]);
        }
    }
    factors.iter().any(|own| match own {
        Atom::Const(constant) => constant.to_f64() < 0.0,
        _ => matches!(defined.get(own), Some(Op::Unary(Unary::Neg, _))),
    })
}

/// Whether it is a test, or a function whose domain ends or is cut.
fn is_sensitive(op: &Op) -> bool {
    use {Binary::*, Unary::*};
    matches!(
        op,
        Op::Unary(Sqrt | Ln | Log2 | Log10 | Asin | Acos, _)
            | Op::Binary(Pow | Atan2 | Lt | Le | Eq | Ne, ..)
    )
}

/// Adds the sums and differences that make up `value`, or one of its factors if it `is_whole`. A square has its sign in any case.
fn find(value: Atom, is_whole: bool, defined: &Definitions, found: &mut FxHashSet<Atom>) {
    let Some(op) = defined.get(&value).filter(|_| !found.contains(&value)) else { return };
    let is_whole = match *op {
        Op::Binary(Binary::Add | Binary::Sub, ..) => false,
        Op::Binary(Binary::Mul | Binary::Div, a, b) if is_whole && a != b => true,
        Op::Unary(Unary::Neg | Unary::Convert(_), _) | Op::Select(..) => is_whole,
        _ => return,
    };
    found.insert(value);
    op.operands().into_iter().for_each(|own| find(own, is_whole, defined, found));
}
