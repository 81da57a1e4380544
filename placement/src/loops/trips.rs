//! Turns a loop, or a nest of two, into a pass with a point for each trip.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Axis, Block, Loop, Op, Pass, Stmt, Var};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::columns::{change_in_place, combining};
use super::scalars::{Carried, untie};
use super::summary::Summary;
use super::{Changed, Proof};
use crate::coder::{Coder, atoms, plain_pass};

const UNCOUNTED: &str = "only a `for` without `break` or `return` can run in parallel";
const WHOLE_ARRAY: &str = "a trip uses the whole of an array that the loop changes";
const RECURRENCE: &str = "each trip needs a scalar from the one before";
const SAME_ELEMENTS: &str = "every trip writes the same elements";

pub(crate) struct Trips {
    pub stmt: Stmt,
    pub size: Var,
    pub limits: Vec<Atom>,
    pub columns: Vec<Changed>,
    pub results: Vec<usize>,
    pub reductions: Vec<Var>,
    pub summary: Option<Summary>,
    pub proof: Proof,
}

impl Trips {
    /// Or else why the trips must run in order. `regroups` says whether a reduction may be regrouped.
    pub fn of(
        coder: &mut Coder,
        repeat: &Loop,
        regroups: impl Fn(Binary, ScalarType) -> bool + Copy,
    ) -> Result<Trips, &'static str> {
        let limits = vec![count_of(repeat).ok_or(UNCOUNTED)?];
        let (flat, limits, counters) = match nested(repeat) {
            Some((flat, inner)) => {
                let index = coder.scalar(ScalarType::Int);
                (
                    flat,
                    limits.into_iter().chain(inner.limit).collect(),
                    vec![index, repeat.counter, inner.counter],
                )
            }
            None => (repeat.clone(), limits, vec![repeat.counter]),
        };
        let Loop { params, inits, mut body, .. } = flat;
        let nexts = std::mem::take(&mut body.yields).split_off(1);
        let (mut columns, mut carried) = (Vec::new(), Vec::new());
        for ((&param, &init), &next) in params.iter().zip(&inits).zip(&nexts) {
            match init.var().filter(|&init| coder.vars.ty(init).is_column()) {
                Some(init) => {
                    change_in_place(&mut body, param)
                        .filter(|&last| next == last.into())
                        .ok_or(WHOLE_ARRAY)?;
                    columns.push(Changed { var: param, init, combined: None });
                }
                None => carried.push(Carried { param, init, next }),
            }
        }
        let totals = untie(coder, (&mut body, &counters), &carried, regroups).ok_or(RECURRENCE)?;

        let size = coder.scalar(ScalarType::Int);
        let axes =
            counters[1..].iter().zip(&limits).map(|(&index, &extent)| Axis { index, extent }).collect();
        let pass = Pass { axes, on: repeat.on, ..plain_pass(size, counters[0], totals.sinks, body) };
        let mut summary = Summary::of(&pass, &columns, coder.vars);
        for (k, column) in columns.iter_mut().enumerate() {
            if !summary.follows_trips(k) || summary.slides(k) {
                let ty = coder.vars.ty(column.var).scalar();
                column.combined = combining(&pass.body, column.var).filter(|&op| regroups(op, ty));
            }
            match column.combined {
                Some(_) => summary.forget(k),
                None if summary.stays_put(k) => return Err(SAME_ELEMENTS),
                None => {}
            }
        }
        let summary = (0..columns.len()).all(|k| summary.follows_trips(k)).then_some(summary);
        let sources = columns.iter().map(|column| Some(column.var)).chain(totals.results.iter().map(|r| r.1));
        Ok(Trips {
            results: params
                .iter()
                .filter_map(|&param| sources.clone().position(|of| of == Some(param)))
                .collect(),
            reductions: carried.iter().map(|scalar| scalar.param).collect(),
            proof: summary.as_ref().map_or(Proof::Lacking, Proof::of),
            stmt: coder.statement(totals.results.iter().map(|&(result, _)| result).collect(), pass),
            size,
            limits,
            columns,
            summary,
        })
    }

    pub fn pass(&self) -> &Pass {
        let Op::Pass(pass) = &self.stmt.op else {
            unreachable!("bug in spp: the trips of a loop are no pass")
        };
        pass
    }
}

/// The trips of a `for` of the program's own, which nothing ends early.
pub(crate) fn count_of(repeat: &Loop) -> Option<Atom> {
    repeat.trips().filter(|_| !repeat.in_kernel)
}

/// If the loop does little but run another one, whose count is fixed and whose every trip stores elsewhere: a loop
/// with the body of both and the state of the first, and the inner one.
fn nested(outer: &Loop) -> Option<(Loop, &Loop)> {
    let (last, prelude) = outer.body.stmts.split_last()?;
    let Op::Loop(inner) = &last.op else { return None };
    let local = prelude.iter().flat_map(|stmt| &stmt.results).chain(&outer.params).chain([&outer.counter]);
    let is_fixed = !local.clone().any(|&var| count_of(inner).is_none_or(|count| count == var.into()));
    let is_light = |op: &Op| op.is_arithmetic() || op.is_check() || matches!(op, Op::Load { .. });
    let body = Block { stmts: [prelude, &inner.body.stmts].concat(), yields: inner.body.yields.clone() };
    let is_apart = body.free_vars().iter().all(|var| !outer.params.contains(var));
    if !is_fixed || !is_apart || !prelude.iter().all(|stmt| is_light(&stmt.op)) || !stores_move(inner) {
        return None;
    }
    let handed_on = |(&param, &next): (&Var, &Atom)| {
        let k = inner.inits.iter().position(|&init| init == param.into())?;
        (next == last.results[k].into()).then(|| (inner.params[k], body.yields[k + 1]))
    };
    let state =
        outer.params.iter().zip(&outer.body.yields[1..]).map(handed_on).collect::<Option<Vec<_>>>()?;
    let yields = [Atom::bool(true)].into_iter().chain(state.iter().map(|&(_, next)| next)).collect();
    let params: Vec<Var> = state.iter().map(|&(param, _)| param).collect();
    (params.len() == inner.params.len())
        .then(|| (Loop { params, body: Block { yields, ..body }, ..outer.clone() }, &**inner))
}

/// Whether the index of every store in the loop is computed from its counter, but for those into arrays that a trip makes.
pub(crate) fn stores_move(repeat: &Loop) -> bool {
    let scalars = repeat.params.iter().copied();
    let mut moving: FxHashSet<Atom> = scalars.chain([repeat.counter]).map(Atom::from).collect();
    let scratch = made_in(&repeat.body);
    !repeat.body.any(&mut |stmt| {
        if stmt.free_vars().iter().any(|&var| moving.contains(&var.into())) {
            moving.extend(stmt.results.iter().map(|&var| Atom::from(var)));
        }
        matches!(stmt.op, Op::Store { column, index, .. } if !moving.contains(&index) && !scratch.contains(&column.into()))
    })
}

/// What the passes in `body` give, and its later versions.
fn made_in(body: &Block) -> FxHashSet<Atom> {
    let mut made = FxHashSet::default();
    body.walk(&mut |stmt| match &stmt.op {
        Op::Pass(_) => made.extend(atoms(&stmt.results)),
        &Op::Store { column, .. } if made.contains(&column.into()) => made.extend(atoms(&stmt.results)),
        Op::Loop(inner) => {
            for ((init, &param), &result) in inner.inits.iter().zip(&inner.params).zip(&stmt.results) {
                if made.contains(init) {
                    made.extend(atoms(&[param, result]));
                }
            }
        }
        _ => {}
    });
    made
}
