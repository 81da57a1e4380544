//! Makes a reduction of the numbers that an inner `for` only adds to, on every trip or on some. Its trips then need not wait for each other.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Loop, LoopKind, Op, Operator, Sink, SinkKind, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar, Unary};

use super::unroll::MOST_TRIPS;
use crate::coder::Names;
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
    about(!repeat.params.is_empty() && repeat.params.iter().all(|&param| !nest.vars.ty(param).is_column()))?;
    let affine = Affine::along(repeat);
    let strides = |own: &Stmt| own.op.loaded().is_some_and(|(_, index)| affine.slope(index) == Slope::Stride);
    about(nest.context.kernel.target.lanes > 1 || !repeat.body.any(&mut |own| strides(own)))?;
    for (k, &param) in repeat.params.iter().enumerate() {
        let mut sums = FxHashSet::from_iter([Atom::from(param)]);
        about(only_adds(&repeat.body, &mut sums))?;
        about(repeat.body.yields.iter().enumerate().all(|(at, own)| sums.contains(own) == (at == k + 1)))?;
    }

    // A trip that starts from zeros leaves its own terms.
    let zero = |&param: &Var| Atom::Const(Unary::Convert(nest.type_of(param)).apply(Scalar::F64(-0.0)));
    let zeros: Vec<Atom> = repeat.params.iter().map(zero).collect();
    let (mut body, sinks) = (repeat.body.clone(), nest.twins(&repeat.params));
    let mut names = Names::of(repeat.params.iter().copied().zip(zeros.clone()));
    let is_old = |atom: Atom| atom.var().is_some_and(|var| repeat.params.contains(&var));
    body.retain(&mut |own| {
        match own.op {
            Op::Binary(Binary::Add, old, term) | Op::Binary(Binary::Add, term, old) if is_old(old) => {
                names.bind(&own.results, [term]);
                return false;
            }
            Op::Binary(Binary::Sub, old, term) if is_old(old) => own.op = Op::Unary(Unary::Neg, term),
            _ => {}
        }
        true
    });
    body.substitute(&|atom| names.get(atom));
    for (&sink, term) in sinks.iter().zip(body.yields.split_off(1)) {
        body.stmts.push(Stmt {
            results: Vec::new(),
            op: Op::Put { sink, values: vec![term] },
            site: stmt.site,
        });
    }
    about(nest.kind_for(&body) == LoopKind::Independent)?;
    require(!nest.context.is_reproducible, "that would regroup floats in a reproducible program")?;

    let sink = |(&name, zero)| Sink {
        name,
        kind: SinkKind::Reduce(Operator::of(Binary::Add, zero, nest.vars, stmt.site)),
    };
    let (sinks, totals) = (sinks.iter().zip(zeros).map(sink).collect(), nest.twins(&repeat.params));
    let (kind, (params, inits)) = (LoopKind::Independent, Default::default());
    nest.scope(sinks, totals.clone(), |nest| {
        nest.push(Vec::new(), Op::Loop(Box::new(Loop { kind, params, inits, body, ..*repeat })))
    });
    for ((&result, &init), total) in stmt.results.iter().zip(&repeat.inits).zip(totals) {
        nest.push(vec![result], Op::Binary(Binary::Add, init, total.into()));
    }
    Ok(())
}

/// Whether `block` only adds other values to `sums`, or chooses among them. The outcomes join them.
fn only_adds(block: &Block, sums: &mut FxHashSet<Atom>) -> bool {
    block.stmts.iter().all(|stmt| {
        let sides = match stmt.op {
            Op::Binary(Binary::Add, a, b) if sums.contains(&a) != sums.contains(&b) => vec![[true; 2]],
            Op::Binary(Binary::Sub, a, b) if !sums.contains(&b) => vec![[sums.contains(&a); 2]],
            Op::Select(condition, a, b) if !sums.contains(&condition) => {
                vec![[a, b].map(|own| sums.contains(&own))]
            }
            Op::If { condition, ref then, ref otherwise } => {
                if sums.contains(&condition) || !only_adds(then, sums) || !only_adds(otherwise, sums) {
                    return false;
                }
                then.yields
                    .iter()
                    .zip(&otherwise.yields)
                    .map(|(a, b)| [a, b].map(|own| sums.contains(own)))
                    .collect()
            }
            _ => return stmt.free_vars().into_iter().all(|var| !sums.contains(&var.into())),
        };
        sums.extend(
            stmt.results.iter().zip(&sides).filter(|(_, [a, _])| *a).map(|(&var, _)| Atom::from(var)),
        );
        sides.iter().all(|[a, b]| a == b)
    })
}
