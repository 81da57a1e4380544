//! Makes a reduction of the floats that an inner `for` only adds to, in a variable or in one element of an array. Its trips
//! then need not wait for each other.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Loop, LoopKind, Op, Operator, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar, Unary};

use super::unroll::MOST_TRIPS;
use crate::coder::{ZERO, uses};
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};
use crate::kernel::{Affine, Slope};

/// Where a sum is kept.
enum Home {
    /// With the value before the loop, and the result.
    Variable(Atom, Var),
    Element(Var, Atom),
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(
        !repeat.in_kernel
            && !nest.is_over_points(repeat)
            && count.as_int().is_none_or(|count| count > MOST_TRIPS),
    )?;
    about(!nest.is_whole_step(stmt))?;
    let (mut repeat, results) = nest.inner_loop_in_place(stmt, repeat)?;
    let (affine, uses) = (Affine::along(&repeat), uses(&repeat.body));
    let strides = |own: &Stmt| own.op.loaded().is_some_and(|(_, index)| affine.slope(index) == Slope::Stride);
    about(!repeat.body.any(&mut |own| strides(own)))?;

    // Each by the value that a trip finds, with the value that it leaves.
    let nexts = repeat.body.yields.split_off(1);
    let variables = repeat.params.drain(..).zip(nexts).zip(repeat.inits.drain(..).zip(results));
    let mut sums: Vec<_> =
        variables.map(|(sides, (init, result))| (sides, Home::Variable(init, result))).collect();
    let outside = repeat.body.free_vars();
    for own in &repeat.body.stmts {
        let Op::Poke { column, index, value } = own.op else { continue };
        let is_fixed = index.var().is_none_or(|var| var != repeat.counter && outside.contains(&var));
        let load = repeat.body.stmts.iter().find(|load| load.op.loaded() == Some((column, index)));
        let load = load.filter(|_| is_fixed && uses[&column] == 2).ok_or(WhyNot::Unrelated)?;
        sums.push(((load.results[0], value), Home::Element(column, index)));
    }
    let terms: FxHashMap<Var, _> = sums
        .iter()
        .filter_map(|&((old, new), _)| {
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
    let stmts = std::mem::take(&mut repeat.body.stmts).into_iter();
    let is_replaced = |own: &Stmt| {
        matches!(own.op, Op::Poke { .. }) || sums.iter().any(|((old, _), _)| own.results == [*old])
    };
    repeat.body.stmts = nest
        .actions(|nest| {
            for own in stmts.filter(|own| !is_replaced(own)) {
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

    let names: Vec<Var> = sums.iter().filter_map(|((_, new), _)| new.var()).collect();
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
    for ((_, home), total) in sums.into_iter().zip(totals) {
        match home {
            Home::Variable(init, result) => {
                nest.push(vec![result], Op::Binary(Binary::Add, init, total.into()))
            }
            // Only a trip has checked the index.
            Home::Element(column, index) => {
                let has_run = nest.binary(Binary::Lt, ZERO, count);
                nest.when(has_run, |nest| {
                    let old = nest.load(column, index);
                    let new = nest.add(old, total);
                    nest.poke(column, index, new);
                });
            }
        }
    }
    Ok(())
}
