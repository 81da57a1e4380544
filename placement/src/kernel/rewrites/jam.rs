//! Unroll and jam: neighbouring trips of a loop go through the loops inside it together. They then overlap each other's
//! waiting, share the lines of memory that they stride over, and read once what they have in common.

use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::Binary;

use super::unroll::MOST_TRIPS;
use crate::coder::{Names, TRUE, ZERO};
use crate::kernel::nest::{Nest, WhyNot, about, is_plain, require, trips};
use crate::kernel::{Affine, Guard, Slope};

pub const TRIPS: usize = 4;
/// A longer body would run out of registers, and take long to compile.
const MOST_STATEMENTS: usize = 100;

type Copies = [Names; TRIPS];

pub fn apply(nest: &mut Nest, _: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let (count, kernel, affine) = (trips(repeat)?, &nest.context.kernel, Affine::along(repeat));
    about(kernel.target.lanes == 1 && kernel.variants.is_empty() && nest.is_over_points(repeat))?;
    let assigns = repeat.kind == LoopKind::Serial && repeat.params.is_empty();
    let is_other = |inner: &Loop| nest.is_over_points(inner);
    about(assigns || repeat.kind == LoopKind::Independent)?;
    // Each trip may have scratch arrays, as a tridiagonal solve does.
    let is_scratch = |op: &Op| {
        matches!(
            op,
            Op::Intrinsic(Intrinsic::Allocate | Intrinsic::Private, _) | Op::Store { .. } | Op::Loop(_)
        )
    };
    let fits = |stmt: &Stmt| {
        (is_plain(stmt, nest.vars) || is_scratch(&stmt.op)) && !stmt.op.as_loop().is_some_and(is_other)
    };
    about(!repeat.body.any(&mut |stmt| !fits(stmt)))?;
    about(gains(&repeat.body, &affine, assigns))?;
    nest.unordered_sinks(repeat)?;
    require(repeat.body.size() <= MOST_STATEMENTS, "its trips are long")?;

    let applies = if assigns { nest.guard(repeat, vec![Guard::Apart], [count; 2]) } else { TRUE };
    let groups = nest.binary(Binary::Div, count, Atom::int(TRIPS as i64));
    let groups = nest.select(applies, groups, ZERO);
    nest.each_of(repeat, (LoopKind::Scalar, groups), |nest, group| {
        let first = nest.mul(group, Atom::int(TRIPS as i64));
        let mut copies =
            std::array::from_fn(|k| Names::of([(repeat.counter, nest.add(first, Atom::int(k as i64)))]));
        jammed(nest, &repeat.body, &mut copies, &affine);
    });
    let done = nest.mul(groups, Atom::int(TRIPS as i64));
    let rest = nest.sub(count, done);
    nest.stretch_of(repeat, repeat.kind, [done, rest]);
    Ok(())
}

/// The blocks of `stmt`, if all trips of the outer loop go through them alike.
fn in_lockstep<'s>(stmt: &'s Stmt, outer: &Affine) -> Option<Vec<&'s Block>> {
    let blocks = match &stmt.op {
        Op::Loop(inner) if outer.is_fixed(inner.trips()?) => vec![&inner.body],
        Op::If { condition, then, otherwise } if outer.is_fixed(*condition) => vec![then, otherwise],
        Op::Pass(scope) => vec![&scope.body],
        _ => return None,
    };
    stmt.any(&mut |inner| matches!(inner.op, Op::Loop(_))).then_some(blocks)
}

fn gains(block: &Block, outer: &Affine, assigns: bool) -> bool {
    let of_loop = |inner: &Loop| {
        let along = Affine::along(inner);
        let shares =
            |stmt: &Stmt| match stmt.op.loaded().map(|(_, index)| (outer.slope(index), along.slope(index))) {
                Some((Slope::By(-1 | 1), along)) => along.strides(),
                Some((Slope::FIXED, Slope::By(-1 | 1))) => assigns,
                _ => false,
            };
        let is_long = inner.limit.and_then(Atom::as_int).is_none_or(|trips| trips > MOST_TRIPS);
        is_long
            && (!inner.params.is_empty()
                || !along.forwarded(inner).is_empty()
                || inner.body.any(&mut |stmt| shares(stmt)))
    };
    block.stmts.iter().any(|stmt| {
        in_lockstep(stmt, outer).is_some_and(|blocks| {
            stmt.op.as_loop().is_some_and(of_loop)
                || blocks.into_iter().any(|inner| gains(inner, outer, assigns))
        })
    })
}

/// Writes all copies of `block`, a statement at a time.
fn jammed(nest: &mut Nest, block: &Block, copies: &mut Copies, outer: &Affine) {
    for stmt in &block.stmts {
        let is_read = stmt.op.is_arithmetic() || stmt.op.is_check() || stmt.op.loaded().is_some();
        if is_read && outer.reads_fixed(stmt) {
            nest.splice([stmt], &mut copies[0]);
            let values = copies[0].all(&stmt.results);
            copies.iter_mut().for_each(|names| names.bind(&stmt.results, values.clone()));
        } else if in_lockstep(stmt, outer).is_some() {
            let op = jammed_op(nest, stmt, copies, outer);
            let results = twins(nest, &stmt.results, copies);
            nest.stmts.push(Stmt { results, op, site: stmt.site });
        } else {
            copies.iter_mut().for_each(|names| nest.splice([stmt], names));
        }
    }
}

fn jammed_op(nest: &mut Nest, stmt: &Stmt, copies: &mut Copies, outer: &Affine) -> Op {
    // Gives what each copy yields, from `first` on.
    let inner = |nest: &mut Nest, copies: &mut Copies, block: &Block, first: usize| {
        nest.nest(|nest| {
            jammed(nest, block, copies, outer);
            let own = copies.iter().flat_map(|names| names.all(&block.yields[first..]));
            block.yields[..first].iter().copied().chain(own).collect()
        })
    };
    match &stmt.op {
        Op::Loop(repeat) => {
            let inits = copies.iter().flat_map(|names| names.all(&repeat.inits)).collect();
            let [limit, expect] =
                [repeat.limit, repeat.expect].map(|atom| atom.map(|atom| copies[0].get(atom)));
            let (counter, params) = (nest.twin(repeat.counter), twins(nest, &repeat.params, copies));
            copies.iter_mut().for_each(|names| names.bind(&[repeat.counter], [counter]));
            let body = inner(nest, copies, &repeat.body, 1);
            Op::Loop(Box::new(Loop { counter, limit, params, inits, body, expect, ..**repeat }))
        }
        Op::If { condition, then, otherwise } => {
            let [then, otherwise] = [then, otherwise].map(|arm| inner(nest, copies, arm, 0));
            Op::If { condition: copies[0].get(*condition), then, otherwise }
        }
        Op::Pass(scope) => {
            let mut empty = stmt.clone();
            empty.op.blocks_mut()[0].stmts.clear();
            let scopes =
                copies.iter_mut().filter_map(|names| match names.copy(&empty, |var| nest.twin(var)).op {
                    Op::Pass(own) => Some(own),
                    _ => None,
                });
            let mut all = scopes
                .reduce(|mut all, own| {
                    all.sinks.extend(own.sinks);
                    all
                })
                .expect("bug in spp: a scope has no copies");
            all.body = inner(nest, copies, &scope.body, 0);
            Op::Pass(all)
        }
        _ => unreachable!("bug in spp: a statement without blocks is jammed"),
    }
}

/// New variables for each copy in turn.
fn twins(nest: &mut Nest, vars: &[Var], copies: &mut Copies) -> Vec<Var> {
    let own = |names: &mut Names| {
        let twins = nest.twins(vars);
        names.bind(vars, twins.clone());
        twins
    };
    copies.iter_mut().flat_map(own).collect()
}
