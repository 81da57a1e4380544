//! Has part of a work-group reduce each point's row, so that neighbouring items read neighbouring elements of it.

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt};
use scl_lang::scalar::Binary;

use crate::kernel::groups::{LOCAL_WORDS, Split, reads_rows};
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};
use crate::kernel::{GROUP, Guard, Size};
use crate::plan::work;

/// The items of one row, and the rows of one group.
const SHARES: i64 = 32;
const ROWS: i64 = GROUP / SHARES;

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = nest.points_for_groups(repeat)?;
    let split @ Split { fold, steps, .. } = Split::of(nest, repeat)?;
    let Op::Pass(scope) = &fold.op else { return Err(WhyNot::Unrelated) };
    about(steps.kind == LoopKind::Independent && reads_rows(repeat, steps))?;
    // A sum that has only just become a scope is not known yet.
    let operators = scope.sinks.iter().filter_map(|sink| Some((sink.name, sink.kind.operator()?.clone())));
    nest.context.operators.extend(operators);
    nest.unordered_sinks(steps)?;
    nest.unordered_sinks(repeat)?;
    require(fold.results.len() as i64 * GROUP <= LOCAL_WORDS, "its totals do not fit in local memory")?;

    let (length, long) = (trips(steps)?, SHARES * work(&steps.body, &|_| None, None) as i64);
    let groups = |nest: &mut Nest| nest.div_ceil(count, Atom::int(ROWS));
    nest.in_groups(
        (stmt, repeat),
        (vec![Guard::AtLeast(vec![Size::Work], long)], ROWS),
        groups,
        |nest, number| {
            let (shares, first) = (nest.locals(&fold.results, GROUP), nest.mul(number, Atom::int(ROWS)));
            nest.each_item(|nest, item| {
                let [row, share] = nest.div_rem(item, Atom::int(SHARES));
                let point = nest.add(first, row);
                nest.when_below(point, count, |nest| {
                    let mut names = split.enter(nest, point);
                    let rest = nest.sub(names.get(length), share);
                    let own = nest.div_ceil(rest, Atom::int(SHARES));
                    let totals = nest.scope_like((&scope.sinks, &[]), &mut names, |nest, names| {
                        nest.each(steps.kind, own, |nest, counter| {
                            names.0.insert(steps.counter, nest.offset(counter, Atom::int(SHARES), share));
                            nest.splice(&steps.body.stmts, names);
                        });
                    });
                    nest.poke_all(&shares, item, totals);
                });
            });
            nest.each_item(|nest, row| {
                let (point, end) = (nest.add(first, row), nest.add(first, Atom::int(ROWS)));
                let end = nest.binary(Binary::Min, end, count);
                nest.when_below(point, end, |nest| {
                    let first = nest.mul(row, Atom::int(SHARES));
                    split.finish(nest, point, |nest, names| {
                        nest.join(&scope.sinks, names, &shares, first, [1, SHARES])
                    });
                });
            });
        },
    );
    Ok(())
}
