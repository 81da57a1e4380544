//! Where all points read the same on each step of a fold, as in a sum over all pairs, a work-group reads that once for its
//! points, a stretch of steps at a time, into local memory.

use scl_lang::ir::{Atom, Intrinsic, Loop, LoopKind, Op, Stmt, Var};

use crate::coder::{Names, atoms};
use crate::kernel::groups::{LOCAL_WORDS, Split, tainted};
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};
use crate::kernel::product::only_reads;
use crate::kernel::{Affine, GROUP, Guard, Size};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = nest.points_for_groups(repeat)?;
    let split @ Split { fold, steps, .. } = Split::of(nest, repeat)?;
    let unmarked = |own: &Stmt| match &own.op {
        Op::Intrinsic(Intrinsic::Usually, args) if steps.limit == Some(own.results[0].into()) => {
            Some(args[0])
        }
        _ => None,
    };
    let length = split.before().find_map(unmarked).unwrap_or(trips(steps)?);
    about(length.var().is_none_or(|var| nest.context.kernel.captures.contains(&var)))?;
    let shared = shared_by_points(repeat, steps);
    let staged = staged_values(steps, &shared);
    about(!staged.is_empty())?;
    nest.unordered_sinks(repeat)?;
    require(staged.len() as i64 * GROUP <= LOCAL_WORDS, "what it reads does not fit in local memory")?;

    let guards = [(Size::Of(length), GROUP / 4), (Size::Points, GROUP / 4)];
    let guards = guards.map(|(size, least)| Guard::AtLeast(vec![size], least)).into();
    let groups = |nest: &mut Nest| nest.div_ceil(count, Atom::int(GROUP));
    nest.in_groups((stmt, repeat), (guards, GROUP), groups, |nest, number| {
        let (stage, totals) = (nest.locals(&staged, GROUP), nest.per_item(&fold.results));
        let first = nest.mul(number, Atom::int(GROUP));
        let each_point = |nest: &mut Nest, visit: &mut dyn FnMut(&mut Nest, Atom, Atom)| {
            nest.each_item(|nest, item| {
                let point = nest.add(first, item);
                nest.when_below(point, count, |nest| visit(nest, item, point));
            });
        };
        each_point(nest, &mut |nest, item, point| {
            let names = split.enter(nest, point);
            let sinks = if let Op::Pass(scope) = &fold.op { &scope.sinks[..] } else { &[] };
            let neutral = sinks.iter().filter_map(|sink| sink.kind.operator()).flat_map(|op| &op.neutral);
            nest.poke_all(&totals, item, neutral.chain(&steps.inits).map(|&atom| names.get(atom)).collect());
        });
        let stretches = nest.div_ceil(length, Atom::int(GROUP));
        nest.each(LoopKind::Scalar, stretches, |nest, stretch| {
            let [done, left] = nest.stretch(stretch, Atom::int(GROUP), length);
            nest.each_item(|nest, item| {
                nest.when_below(item, left, |nest| {
                    let mut names = split.enter(nest, first);
                    names.0.insert(steps.counter, nest.add(done, item));
                    nest.splice(shared.iter().copied(), &mut names);
                    nest.poke_all(&stage, item, names.all(&staged));
                });
            });
            each_point(nest, &mut |nest, item, point| {
                let (mut names, old) = (split.enter(nest, point), nest.load_all(&totals, item));
                let step = |nest: &mut Nest, names: &mut Names, counter: Var| {
                    names.0.insert(steps.counter, nest.add(done, counter));
                    names.bind(&staged, nest.load_all(&stage, counter.into()));
                    let is_staged = |own: &Stmt| own.results.iter().any(|var| staged.contains(var));
                    nest.splice(steps.body.stmts.iter().filter(|own| !is_staged(own)), names);
                };
                let new = match &fold.op {
                    Op::Pass(scope) => nest.scope_like((&scope.sinks, &old), &mut names, |nest, names| {
                        nest.each(steps.kind, left, |nest, counter| step(nest, names, counter));
                    }),
                    _ => atoms(&nest.fold((steps.kind, left), old, |nest, counter, params| {
                        names.bind(&steps.params, params.iter().copied());
                        step(nest, &mut names, counter);
                        names.all(&steps.body.yields[1..])
                    })),
                };
                nest.poke_all(&totals, item, new);
            });
        });
        each_point(nest, &mut |nest, item, point| {
            split.finish(nest, point, |nest, _| nest.load_all(&totals, item))
        });
    });
    Ok(())
}

/// The statements of a step that are the same for all points, up to the first check that is not.
fn shared_by_points<'a>(points: &Loop, steps: &'a Loop) -> Vec<&'a Stmt> {
    let by_point = Affine::along(points);
    let is_own = |own: &Stmt| {
        !only_reads(own)
            || !by_point.reads_fixed(own)
            || own.free_vars().iter().any(|var| steps.params.contains(var))
    };
    let judged = steps.body.stmts.iter().zip(tainted(&steps.body.stmts, is_own));
    let unguarded =
        judged.take_while(|(own, is_own)| !(*is_own && own.any(&mut |inner| inner.op.is_check())));
    unguarded.filter(|(_, is_own)| !is_own).map(|(own, _)| own).collect()
}

/// The results of the loads among them.
fn staged_values(steps: &Loop, shared: &[&Stmt]) -> Vec<Var> {
    let by_step = Affine::along(steps);
    let moves = |own: &&&Stmt| own.op.loaded().is_some_and(|(_, at)| !by_step.is_fixed(at));
    shared.iter().filter(moves).map(|own| own.results[0]).collect()
}
