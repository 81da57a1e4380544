//! Gives each point a whole work-group, whose items share its inner loops. That fills a GPU which has too few points, and has
//! neighbouring items go along a row together. All items work out the rest of the point alike, and the first one stores it.

use scl_lang::ir::{Atom, Intrinsic, Loop, LoopKind, Op, Pass, Stmt, Var};
use scl_lang::scalar::Binary;

use super::lockstep::index_arithmetic;
use super::own_elements::own_elements;
use crate::coder::{Names, ONE, TRUE, ZERO};
use crate::kernel::groups::{LOCAL_WORDS, reads_rows};
use crate::kernel::nest::{Nest, WhyNot, about, is_plain, require};
use crate::kernel::{Affine, GROUP, Guard, Size, Slope};
use crate::plan::work;

/// The fewest trips that are shared, and those that are expected of a loop whose count no launch knows.
const SHORTEST: i64 = 32;
const EXPECTED: i64 = 64;
/// The totals that one item joins, on each of two levels.
const RADIX: i64 = 16;

/// A loop that the items share, with the scope that holds nothing else if it has one.
struct Shared<'a> {
    scope: Option<&'a Pass>,
    steps: &'a Loop,
    /// The indices at which it stores, if they move by a stride that may be 0.
    unsure: Vec<Atom>,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = nest.points_on_gpu(repeat)?;
    about(nest.context.kernel.sell.is_empty())?;
    let (mut found, mut in_order) = (Vec::new(), false);
    survey(nest, (&repeat.body.stmts, 1), &mut found, &mut in_order);
    let weight = |(shared, times): &(Shared, i64)| {
        times.saturating_mul(work(&shared.steps.body, &|_| None, None) as i64)
    };
    let heaviest = found.iter().max_by_key(|own| weight(own)).ok_or(WhyNot::Unrelated)?;
    nest.unordered_sinks(repeat)?;
    require(!in_order, "part of each point must run in order, or has an array of its own")?;
    let totals = found.iter().filter_map(|(shared, _)| shared.scope).flat_map(|scope| &scope.sinks);
    let words = totals.map(|sink| sink.kind.result_count() as i64 * (GROUP + RADIX)).sum::<i64>();
    require(words <= LOCAL_WORDS, "its totals do not fit in local memory")?;

    let (steps, has_rival) = (heaviest.0.steps, !nest.context.kernel.groups.is_empty());
    let is_row = !has_rival && reads_rows(repeat, steps);
    let least = if has_rival { 2 * GROUP } else { SHORTEST * if is_row { 2 } else { 1 } };
    let (long, length) = match Guard::AtLeast(vec![Size::Of(length_of(repeat, steps))], least) {
        long if nest.is_given(&long) => (long, length_of(repeat, steps)),
        _ => {
            let work = weight(heaviest).saturating_mul(least.max(EXPECTED));
            (Guard::AtLeast(vec![Size::Work], work), Atom::int(EXPECTED))
        }
    };
    let guards = [long].into_iter().chain((!is_row).then_some(Guard::Few(Size::Of(length)))).collect();
    nest.in_groups(
        (stmt, repeat),
        (guards, 1),
        |_| count,
        |nest, point| {
            let own =
                nest.actions(|nest| _ = nest.inline(&repeat.body, Names::of([(repeat.counter, point)])));
            write(nest, own.stmts);
        },
    );
    Ok(())
}

/// Lists the loops to share, each with how often it may be entered.
fn survey<'a>(
    nest: &mut Nest,
    (stmts, times): (&'a [Stmt], i64),
    found: &mut Vec<(Shared<'a>, i64)>,
    in_order: &mut bool,
) {
    for stmt in stmts {
        if let Some(shared) = Shared::of(nest, stmt) {
            found.push((shared, times));
            continue;
        }
        let before = found.len();
        *in_order |= !is_plain(stmt, nest.vars) && !matches!(stmt.op, Op::Literal(_));
        if let Op::Pass(_) = stmt.op {
            *in_order |= has_effects(stmt) || stmt.any(&mut |own| own.op.as_loop().is_some_and(is_long));
            continue;
        }
        let is_repeated = stmt.op.as_loop().is_some_and(is_long);
        let times = times.saturating_mul(if is_repeated { EXPECTED } else { 1 });
        stmt.op.blocks().into_iter().for_each(|block| survey(nest, (&block.stmts, times), found, in_order));
        *in_order |= is_repeated && found.len() == before;
    }
}

fn write(nest: &mut Nest, stmts: Vec<Stmt>) {
    let mut stmts = stmts.into_iter().peekable();
    let is_effect = |stmt: &Stmt| matches!(stmt.op, Op::Poke { .. } | Op::Put { .. });
    while let Some(mut stmt) = stmts.next() {
        if let Some(shared) = Shared::of(nest, &stmt) {
            shared.write(nest, &stmt.results);
        } else if is_effect(&stmt) {
            let effects: Vec<_> =
                [stmt].into_iter().chain(std::iter::from_fn(|| stmts.next_if(is_effect))).collect();
            wait_before(nest, &effects);
            nest.each_item(|nest, item| nest.when_below(item, ONE, |nest| nest.stmts.extend(effects)));
        } else {
            let blocks = if matches!(stmt.op, Op::Pass(_)) { Vec::new() } else { stmt.op.blocks_mut() };
            for block in blocks {
                let inner = std::mem::take(&mut block.stmts);
                block.stmts = nest.actions(|nest| write(nest, inner)).stmts;
            }
            nest.stmts.push(stmt);
        }
    }
}

/// Other items may still have to read what these overwrite.
fn wait_before(nest: &mut Nest, stmts: &[Stmt]) {
    if stmts.iter().any(|stmt| stmt.any(&mut |own| own.op.stored().is_some())) {
        nest.each_item(|_, _| ());
    }
}

fn is_long(repeat: &Loop) -> bool {
    repeat.trips().and_then(Atom::as_int).is_none_or(|count| count >= SHORTEST)
}

/// Whether it stores, or puts into a scope outside it.
fn has_effects(stmt: &Stmt) -> bool {
    let mut own = Vec::new();
    stmt.any(&mut |inner| match &inner.op {
        Op::Pass(scope) => {
            own.extend(scope.sinks.iter().map(|sink| sink.name));
            false
        }
        Op::Put { sink, .. } => !own.contains(sink),
        op => op.stored().is_some(),
    })
}

fn length_of(points: &Loop, steps: &Loop) -> Atom {
    let mut length = steps.limit.unwrap_or(ZERO);
    points.body.walk(&mut |own| match &own.op {
        Op::Intrinsic(Intrinsic::Usually, args) if length == own.results[0].into() => length = args[0],
        _ => {}
    });
    length
}

impl<'a> Shared<'a> {
    fn of(nest: &mut Nest, stmt: &'a Stmt) -> Option<Shared<'a>> {
        let (scope, steps) = match &stmt.op {
            Op::Pass(scope) if scope.body.stmts.len() == 1 => {
                (Some(&**scope), scope.body.stmts[0].op.as_loop()?)
            }
            op => (None, op.as_loop()?),
        };
        let sinks = scope.iter().flat_map(|scope| &scope.sinks);
        nest.context
            .operators
            .extend(sinks.filter_map(|sink| Some((sink.name, sink.kind.operator()?.clone()))));
        steps.trips().filter(|_| is_long(steps) && steps.params.is_empty())?;
        nest.unordered_sinks(steps).ok()?;
        let mut unsure = Vec::new();
        if steps.kind != LoopKind::Independent {
            let affine = Affine::along(steps);
            let moves = |slope| !matches!(slope, Slope::FIXED | Slope::Anyhow);
            unsure.extend(own_elements(nest, steps, &affine, moves).ok()?.into_values());
            unsure.retain(|&index| affine.slope(index) == Slope::Stride);
            unsure.sort_by_key(|index| index.var());
            let (_, unknown) = index_arithmetic(steps);
            (!unsure.iter().any(|index| index.var().is_some_and(|var| unknown.contains(&var))))
                .then_some(())?;
        }
        Some(Shared { scope, steps, unsure })
    }

    fn write(&self, nest: &mut Nest, results: &[Var]) {
        wait_before(nest, &self.steps.body.stmts);
        let Some(scope) = self.scope else {
            return nest.each_item(|nest, item| self.trips_of(nest, item, &mut Names::default()));
        };
        let [shares, joined] = [GROUP, RADIX].map(|length| nest.locals(results, length));
        nest.each_item(|nest, item| {
            let run = |nest: &mut Nest, names: &mut Names| self.trips_of(nest, item, names);
            let totals = nest.scope_like((&scope.sinks, &[]), &mut Names::default(), run);
            nest.poke_all(&shares, item, totals);
        });
        nest.each_item(|nest, item| {
            nest.when_below(item, Atom::int(RADIX), |nest| {
                let totals =
                    nest.join(&scope.sinks, &Names::default(), &shares, item, [RADIX, GROUP / RADIX]);
                nest.poke_all(&joined, item, totals);
            })
        });
        let totals = nest.join(&scope.sinks, &Names::default(), &joined, ZERO, [1, RADIX]);
        nest.copy_to(results, &totals);
    }

    /// If a stride is 0, the first item makes all trips.
    fn trips_of(&self, nest: &mut Nest, item: Atom, names: &mut Names) {
        let Shared { steps, unsure, .. } = self;
        let (length, (sums, _)) = (steps.limit.unwrap_or(ZERO), index_arithmetic(steps));
        let [firsts, seconds] = [ZERO, ONE].map(|trip| {
            let mut names = Names::of([(steps.counter, trip)]);
            nest.splice(sums.iter().filter(|_| !unsure.is_empty()), &mut names);
            names.all(unsure)
        });
        let are_apart = firsts.into_iter().zip(seconds).fold(TRUE, |all, (first, second)| {
            let differ = nest.binary(Binary::Ne, first, second);
            nest.binary(Binary::And, all, differ)
        });
        let (rest, is_first) = (nest.sub(length, item), nest.binary(Binary::Eq, item, ZERO));
        let (shared, alone) = (nest.div_ceil(rest, Atom::int(GROUP)), nest.select(is_first, length, ZERO));
        let [own, stride] =
            [(shared, alone), (Atom::int(GROUP), ONE)].map(|(a, b)| nest.select(are_apart, a, b));
        nest.each(steps.kind, own, |nest, counter| {
            names.0.insert(steps.counter, nest.offset(counter, stride, item));
            nest.splice(&steps.body.stmts, names);
        });
    }
}
