//! Evaluates statements on scalars, some of which may be unknown.

use rustc_hash::FxHashMap;
use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::{Atom, Intrinsic, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar};
use scl_lang::source::Site;

/// Runs arithmetic, a check, or a conditional or loop of those, on `scalars`, and adds its results to them.
pub fn evaluate(stmt: &Stmt, scalars: &mut FxHashMap<Var, Scalar>) -> Result<(), Fault> {
    fn read(scalars: &FxHashMap<Var, Scalar>, atom: &Atom) -> Option<Scalar> {
        match atom {
            Atom::Const(value) => Some(*value),
            Atom::Var(var) => scalars.get(var).copied(),
        }
    }
    if let Op::If { condition, then, otherwise } = &stmt.op {
        let arm = if read(scalars, condition).is_some_and(Scalar::is_true) { then } else { otherwise };
        arm.stmts.iter().try_for_each(|inner| evaluate(inner, scalars))?;
        for (&result, atom) in stmt.results.iter().zip(&arm.yields) {
            scalars.extend(read(scalars, atom).map(|value| (result, value)));
        }
    } else if let Op::Loop(repeat) = &stmt.op {
        let all = |atoms: &[Atom], scalars: &_| {
            atoms.iter().filter_map(|atom| read(scalars, atom)).collect::<Vec<_>>()
        };
        let mut state = all(&[&[repeat.enter], &repeat.inits[..]].concat(), scalars);
        for counter in
            0..repeat.limit.and_then(|limit| read(scalars, &limit)).map_or(i64::MAX, Scalar::to_int)
        {
            if !state[0].is_true() {
                break;
            }
            scalars.extend(
                repeat
                    .params
                    .iter()
                    .copied()
                    .zip(state.drain(1..))
                    .chain([(repeat.counter, Scalar::Int(counter))]),
            );
            repeat.body.stmts.iter().try_for_each(|inner| evaluate(inner, scalars))?;
            state = all(&repeat.body.yields, scalars);
        }
        scalars.extend(stmt.results.iter().copied().zip(state.drain(1..)));
    } else if let Some(value) = arithmetic(&stmt.op, |atom| read(scalars, atom)) {
        scalars.insert(stmt.results[0], value);
    }
    failure(&stmt.op, stmt.site, |atom| read(scalars, atom)).map_or(Ok(()), Err)
}

/// The fault of `op`, if it is a check that the scalars which `value` knows make fail.
pub(super) fn failure(op: &Op, site: Site, value: impl Fn(&Atom) -> Option<Scalar>) -> Option<Fault> {
    let int = |atom| value(atom).map(Scalar::to_int);
    let (kind, values) = match op {
        Op::Check { holds, fault, values } if !value(holds)?.is_true() => (fault.clone(), values.clone()),
        Op::Bounds { index, length } if !(0..int(length)?).contains(&int(index)?) => {
            (FaultKind::Index, op.operands().into_vec())
        }
        Op::SameSize(a, b) if int(a)? != int(b)? => (FaultKind::UnequalSizes, op.operands().into_vec()),
        _ => return None,
    };
    Some(Fault { site, kind, values: values.iter().filter_map(value).collect() })
}

/// The result of `op`, if it is arithmetic and the scalars that `value` knows settle it.
pub fn arithmetic(op: &Op, value: impl Fn(&Atom) -> Option<Scalar>) -> Option<Scalar> {
    match op {
        Op::Unary(op, a) => value(a).map(|a| op.apply(a)),
        Op::Binary(op, a, b) => binary(*op, value(a), value(b)),
        Op::Select(condition, a, b) => match value(condition) {
            Some(condition) => value(if condition.is_true() { a } else { b }),
            None => value(a).filter(|_| value(a) == value(b)),
        },
        Op::Opaque(a) => value(a),
        Op::Intrinsic(Intrinsic::Usually, args) => value(&args[0]).or_else(|| value(&args[1])),
        Op::Intrinsic(kind, args) if kind.is_multiply_add() => {
            let (product, other) = (Binary::Mul.apply(value(&args[0])?, value(&args[1])?), value(&args[2])?);
            Some(match kind {
                Intrinsic::MulAdd => Binary::Add.apply(product, other),
                Intrinsic::MulSub => Binary::Sub.apply(product, other),
                _ => Binary::Sub.apply(other, product),
            })
        }
        _ => None,
    }
}

/// One known operand can settle `&&` and `||`, which lets a loop's counter end it.
fn binary(op: Binary, a: Option<Scalar>, b: Option<Scalar>) -> Option<Scalar> {
    match (op, a, b) {
        (_, Some(a), Some(b)) => Some(op.apply(a, b)),
        (Binary::And, ..) => a.or(b).filter(|&known| known == Scalar::Bool(false)),
        (Binary::Or, ..) => a.or(b).filter(|known| known.is_true()),
        _ => None,
    }
}
