//! Makes a reduction of the floats that an inner `for` only adds to. Its trips then need not wait for each other.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Loop, LoopKind, Op, Operator, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar, Unary};

use super::unroll::MOST_TRIPS;
use crate::coder::uses;
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};
use crate::kernel::{Affine, Slope};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(
        !repeat.in_kernel
            && !nest.is_over_points(repeat)
            && count.as_int().is_none_or(|count| count > MOST_TRIPS),
    )?;
    about(!nest.is_whole_step(stmt))?;
    about(repeat.kind == LoopKind::Serial && !repeat.body.any(&mut |own| matches!(own.op, Op::Loop(_))))?;
    about(repeat.params.iter().all(|&param| !nest.vars.ty(param).is_column()))?;
    let mut repeat = repeat.clone();
    let (affine, uses) = (Affine::along(&repeat), uses(&repeat.body));
    let strides = |own: &Stmt| own.op.loaded().is_some_and(|(_, index)| affine.slope(index) == Slope::Stride);
    about(nest.context.kernel.target.lanes > 1 || !repeat.body.any(&mut |own| strides(own)))?;

    // Each by the value that a trip finds, with the value that it leaves.
    let nexts = repeat.body.yields.split_off(1);
    let (sums, inits): (Vec<(Var, Atom)>, _) =
        (repeat.params.drain(..).zip(nexts).collect(), std::mem::take(&mut repeat.inits));
    let terms: FxHashMap<Var, _> = sums
        .iter()
        .filter_map(|&(old, new)| {
            let new = new.var().filter(|new| {
                [old, *new].iter().all(|var| uses.get(var) == Some(&1)) && nest.type_of(old).is_float()
            })?;
            match repeat.body.stmts.iter().find(|own| own.results == [new])?.op {
                Op::Binary(op @ (Binary::Add | Binary::Sub), a, term) if a == old.into() => {
                    Some((new, (op, term)))
                }
                Op::Binary(Binary::Add, term, b) if b == old.into() => Some((new, (Binary::Add, term))),
                _ => None,
            }
        })
        .collect();
    about(!sums.is_empty() && terms.len() == sums.len())?;

    // The variable of each new value becomes the name of its sink.
    let stmts = std::mem::take(&mut repeat.body.stmts);
    repeat.body.stmts = nest
        .actions(|nest| {
            for own in stmts {
                match own.results.first().and_then(|new| terms.get_key_value(new)) {
                    Some((&sink, &(op, term))) => {
                        let term =
                            if op == Binary::Sub { nest.compute(Op::Unary(Unary::Neg, term)) } else { term };
                        nest.push(Vec::new(), Op::Put { sink, values: vec![term] });
                    }
                    None => nest.stmts.push(own),
                }
            }
        })
        .stmts;
    about(nest.kind_for(&repeat.body) == LoopKind::Independent)?;
    require(!nest.context.is_reproducible, "that would regroup floats in a reproducible program")?;

    let names: Vec<Var> = sums.iter().filter_map(|(_, new)| new.var()).collect();
    let sink = |&name: &Var| {
        let neutral = Unary::Convert(nest.type_of(name)).apply(Scalar::F64(-0.0));
        Sink {
            name,
            kind: SinkKind::Reduce(Operator::of(Binary::Add, Atom::Const(neutral), nest.vars, stmt.site)),
        }
    };
    let (sinks, totals) = (names.iter().map(sink).collect(), nest.twins(&names));
    nest.scope(sinks, totals.clone(), |nest| {
        nest.push(Vec::new(), Op::Loop(Box::new(Loop { kind: LoopKind::Independent, ..repeat })))
    });
    for ((&result, init), total) in stmt.results.iter().zip(inits).zip(totals) {
        nest.push(vec![result], Op::Binary(Binary::Add, init, total.into()));
    }
    Ok(())
}
