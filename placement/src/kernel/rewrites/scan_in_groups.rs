//! Scans and filters a block of points at a time within a work-group, so that neighbouring items read neighbouring elements, and
//! each only once per launch.
//!
//! Each point leaves its own totals in local memory, with what it has read. Three levels turn those totals into the totals of
//! all earlier points of the block. Each point then runs its `Put`s again from there, and stores.

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Sink, SinkKind, Stmt, Var};

use crate::coder::{Names, ZERO, atoms};
use crate::kernel::GROUP;
use crate::kernel::groups::{LOCAL_WORDS, tainted};
use crate::kernel::nest::{Nest, WhyNot, about, require};

/// The entries that an item of the two upper levels scans.
const RADIX: i64 = 16;

struct Scanner {
    sinks: Vec<Sink>,
    neutral: Vec<Atom>,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = nest.points_for_groups(repeat)?;
    let stores = *nest.context.kernel.main.params.get(3).ok_or(WhyNot::Unrelated)?;
    let scanner = Scanner::of(nest, repeat);
    about(!scanner.sinks.is_empty())?;
    let has_floats = scanner.neutral.iter().any(|&atom| nest.type_of(atom).is_float());
    require(
        !(has_floats && nest.context.is_reproducible),
        "that would regroup floats in a reproducible program",
    )?;

    let stmts = &repeat.body.stmts;
    let is_effect = |own: &Stmt| {
        own.any(&mut |inner| match &inner.op {
            Op::Put { sink, .. } => scanner.sinks.iter().any(|own| own.name == *sink),
            op => matches!(op, Op::Poke { .. }),
        })
    };
    let is_late = tainted(stmts, is_effect);
    let [once, twice] = [false, true].map(|late| {
        stmts.iter().zip(&is_late).filter(|(_, own)| **own == late).map(|(own, _)| own).collect::<Vec<_>>()
    });
    let is_needed = |var: &Var| twice.iter().any(|own| own.free_vars().contains(var));
    let kept: Vec<Var> = once.iter().flat_map(|own| own.results.clone()).filter(is_needed).collect();
    let words = |vars: &[Atom], length: i64| -> i64 {
        vars.iter().map(|&own| (nest.type_of(own).bytes() as i64 * length + 7) / 8).sum()
    };
    let fits = |&each: &i64| {
        words(&scanner.neutral, (each + 1) * GROUP + 2 * RADIX) + words(&atoms(&kept), each * GROUP)
            <= LOCAL_WORDS
    };
    let each =
        [4, 2, 1].into_iter().find(fits).ok_or(WhyNot::Because("its totals do not fit in local memory"))?;
    let block = each * GROUP;

    let blocks = |nest: &mut Nest| nest.div_ceil(count, Atom::int(block));
    nest.in_groups((stmt, repeat), (Vec::new(), block), blocks, |nest, number| {
        let levels = [block, GROUP, RADIX, 1].map(|length| nest.locals(&scanner.neutral, length));
        let (values, first) = (nest.locals(&kept, block), nest.mul(number, Atom::int(block)));
        nest.each_slot(block, |nest, slot| {
            let point = nest.add(first, slot);
            nest.poke_all(&levels[0], slot, scanner.neutral.clone());
            nest.when_below(point, count, |nest| {
                let mut names = Names::of([(repeat.counter, point), (stores, Atom::bool(false))]);
                let totals = nest.scope_like((&scanner.sinks, &[]), &mut names, |nest, names| {
                    nest.splice(stmts, names);
                    nest.poke_all(&values, slot, names.all(&kept));
                });
                nest.poke_all(&levels[0], slot, totals);
            });
        });
        for (pair, (items, run)) in levels.windows(2).zip([(GROUP, each), (RADIX, RADIX), (1, RADIX)]) {
            scanner.level(nest, [&pair[0], &pair[1]], items, run);
        }
        let before = scanner.put(nest, &scanner.neutral);
        nest.each_slot(block, |nest, slot| {
            let (point, end) = (nest.add(first, slot), nest.select(stores.into(), count, ZERO));
            nest.when_below(point, end, |nest| {
                let mut names = Names::of([(repeat.counter, point), (stores, Atom::bool(true))]);
                nest.scope_like((&scanner.sinks, &before), &mut names, |nest, names| {
                    for (level, span) in levels.iter().zip([1, each, each * RADIX]).rev() {
                        let [at, _] = nest.div_rem(slot, Atom::int(span));
                        let earlier = nest.load_all(level, at);
                        nest.put_into(&scanner.sinks, names, &earlier);
                    }
                    names.bind(&kept, nest.load_all(&values, slot));
                    nest.splice(twice.iter().copied(), names);
                });
            });
        });
        let all = nest.load_all(&levels[3], ZERO);
        scanner.put(nest, &all);
    });
    Ok(())
}

impl Scanner {
    /// With the sinks outside `repeat` that it puts into.
    fn of(nest: &Nest, repeat: &Loop) -> Scanner {
        let (mut inner, mut sinks) = (Vec::new(), Vec::<Sink>::new());
        repeat.body.walk(&mut |stmt| match &stmt.op {
            Op::Pass(scope) => inner.extend(scope.sinks.iter().map(|sink| sink.name)),
            &Op::Put { sink: name, .. } if !inner.contains(&name) => {
                inner.push(name);
                sinks.push(Sink { name, kind: SinkKind::Reduce(nest.context.operators[&name].clone()) });
            }
            _ => {}
        });
        let operators = sinks.iter().filter_map(|sink| sink.kind.operator());
        Scanner { neutral: operators.flat_map(|op| op.neutral.clone()).collect(), sinks }
    }

    /// Gives the step's own totals afterwards, which all items keep alike.
    fn put(&self, nest: &mut Nest, mut values: &[Atom]) -> Vec<Atom> {
        let put = |sink: &Sink| {
            let values = values.split_off(..sink.kind.result_count()).unwrap_or_default().to_vec();
            let totals = nest.twins(&values);
            nest.push(totals.clone(), Op::Put { sink: sink.name, values });
            atoms(&totals)
        };
        self.sinks.iter().flat_map(put).collect()
    }

    /// So many `items` each replace a `run` of `entries` by what comes before them in it, and leave its total `above`.
    fn level(&self, nest: &mut Nest, [entries, above]: [&[Var]; 2], items: i64, run: i64) {
        nest.each_item(|nest, item| {
            nest.when_below(item, Atom::int(items), |nest| {
                let total =
                    nest.fold((LoopKind::Scalar, Atom::int(run)), self.neutral.clone(), |nest, k, before| {
                        let (at, before) = (nest.offset(item, Atom::int(run), k), atoms(before));
                        let own = nest.load_all(entries, at);
                        nest.poke_all(entries, at, before.clone());
                        nest.combine_all(&self.sinks, &before, &own)
                    });
                nest.poke_all(above, item, atoms(&total));
            });
        });
    }
}
