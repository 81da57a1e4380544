//! Folds the rows of a nested array from a copy in SELL-C-σ form, where the unit holds one.
//!
//! A CPU takes a *window* of rows at a time: it folds all of them, several at once, and then runs the rest of their
//! points. On a GPU each point folds its own row. The checks of the rows' indices are left out, since whoever made the copy
//! has made them once for all. A very long row is folded beforehand, in shares, unless the pass is part of a sequential step.

use std::collections::BTreeSet;

use scl_lang::ir::{Atom, Function, Intrinsic, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::Binary;

use crate::access::Rows;
use crate::coder::{Names, ONE, ZERO, atoms};
use crate::kernel::nest::{Nest, WhyNot, require, trips};
use crate::kernel::{Affine, Guard, Sell, Slope};

/// The most rows of a window, and the rows that a CPU folds at once.
pub const SELL_WINDOW: usize = 256;
pub const SELL_ROWS: usize = 8;
/// The rows of a DIA block. Their totals take two vectors, so that neither waits for itself.
pub const DIA_ROWS: usize = 16;

/// The loop over the points, taken apart at its fold.
struct Points<'a> {
    repeat: &'a Loop,
    rows: &'a Rows,
    first: Atom,
    at: usize,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let folded = |(at, own): (usize, &Stmt)| {
        let Op::Pass(scope) = &own.op else { return None };
        let entries = &scope.body.stmts.first()?.op.as_loop()?.body.stmts;
        let is_read = |rows: &&Rows| entries.iter().any(|stmt| stmt.results == [rows.position]);
        Some((at, nest.context.rows.iter().find(is_read)?.clone()))
    };
    let (at, rows) = repeat.body.stmts.iter().enumerate().find_map(folded).ok_or(WhyNot::Unrelated)?;
    let target = nest.context.kernel.target;
    require(target.is_cpu() || target.lanes > 1, "a device with one lane gains nothing from it")?;
    let [first, last] = nest.context.range.unwrap_or([ZERO, trips(repeat)?]);
    let points = Points { repeat, rows: &rows, first, at };
    if nest.context.range.is_some() {
        nest.context.kernel.long_rows = Some(points.share(nest)?);
    }
    let mut sell = None;
    let is_stored = nest.guard(repeat, vec![Guard::Stored], [ONE; 2]);
    if target.is_cpu() {
        nest.branch(is_stored, &[], |nest, is_stored| {
            if is_stored {
                sell = Some(points.in_windows(nest, last))
            } else {
                nest.stmts.push(stmt.clone())
            }
            Vec::new()
        });
    } else {
        let mut either = repeat.clone();
        let versions = nest.actions(|nest| {
            nest.branch(is_stored, &points.fold().results, |nest, is_stored| {
                let mut names = Names::default();
                if is_stored {
                    sell = Some(points.stored_fold(nest, &mut names))
                } else {
                    nest.splice([points.fold()], &mut names)
                }
                names.all(&points.fold().results)
            });
        });
        either.body.stmts.splice(points.at..=points.at, versions.stmts);
        nest.keep(stmt, either);
    }
    nest.context.kernel.sell.extend(sell);
    Ok(())
}

impl Points<'_> {
    fn fold(&self) -> &Stmt {
        &self.repeat.body.stmts[self.at]
    }

    /// The point's index is its counter plus the first, so that need not be known.
    fn at(&self, row: Atom) -> Names {
        Names::of([(self.repeat.counter, row)].into_iter().chain(self.first.var().map(|first| (first, ZERO))))
    }

    /// Writes what stands before the fold, for this row. That may fail, but changes nothing.
    fn before(&self, nest: &mut Nest, row: Atom, with_checks: bool) -> Names {
        let mut names = self.at(row);
        let is_due = |own: &&Stmt| !matches!(own.op, Op::Put { .. }) && (with_checks || !own.op.is_check());
        nest.splice(self.repeat.body.stmts[..self.at].iter().filter(is_due), &mut names);
        names
    }

    /// A copy of the fold, of which `entries` changes the loop.
    fn copy_of_fold(&self, nest: &mut Nest, names: &mut Names, entries: impl FnOnce(&mut Nest, Loop)) {
        nest.splice([self.fold()], names);
        let Some(Stmt { op: Op::Pass(scope), results, .. }) = nest.stmts.pop() else {
            unreachable!("bug in spp: a fold is no scope")
        };
        let Some(mut own) = scope.body.stmts[0].op.as_loop().cloned() else {
            unreachable!("bug in spp: a fold has no loop")
        };
        own.body.stmts.retain(|stmt| !stmt.op.is_check());
        nest.scope(scope.sinks, results, |nest| entries(nest, own));
    }

    fn stored_fold(&self, nest: &mut Nest, names: &mut Names) -> Sell {
        self.copy_of_fold(nest, names, |nest, own| {
            nest.push(Vec::new(), Op::Loop(Box::new(Loop { kind: LoopKind::Sell, ..own })))
        });
        let Rows { offsets, first, index, streams, gathered, position, per_row, .. } =
            self.rows.renamed(names);
        let (counter, totals) =
            (self.repeat.counter, self.fold().results.iter().map(|&var| names.var(var)).collect());
        Sell {
            counter,
            offsets,
            first,
            position,
            index,
            streams,
            gathered,
            later: self.later_columns(),
            totals,
            per_row,
            arrays: Vec::new(),
        }
    }

    fn later_columns(&self) -> Vec<Var> {
        let (affine, outside) = (Affine::along(self.repeat), self.repeat.body.free_vars());
        let accessed =
            |stmt: &Stmt| stmt.op.loaded().or(stmt.op.stored().map(|(column, index, _)| (column, index)));
        let along = self.repeat.body.stmts[self.at + 1..].iter().filter_map(accessed);
        let along: BTreeSet<Var> =
            along.filter(|&(_, index)| affine.slope(index) == Slope::By(1)).map(|own| own.0).collect();
        along
            .into_iter()
            .filter(|column| outside.contains(column) && !self.rows.gathered.contains(column))
            .collect()
    }

    fn in_windows(&self, nest: &mut Nest, last: Atom) -> Sell {
        let (per_row, results, mut sell) = (&self.rows.per_row, &self.fold().results, None);
        let [from, to] = [self.first, last].map(|row| {
            let number = nest.twins(&[row]);
            nest.intrinsic(Intrinsic::WindowAt, [row], number.clone());
            number[0]
        });
        let windows = nest.sub(to, from);
        nest.each_of(self.repeat, (LoopKind::Serial, windows), |nest, window| {
            let (number, ends) = (nest.add(window, from), nest.twins(&[last; 2]));
            nest.intrinsic(Intrinsic::Window, [number, last], ends.clone());
            let [values, totals] = [per_row, results]
                .map(|vars| vars.iter().map(|&var| array_for(nest, var)).collect::<Vec<_>>());
            let count = nest.sub(ends[1], ends[0]);
            let each_row = |nest: &mut Nest, kind, visit: &mut dyn FnMut(&mut Nest, Atom, Atom)| {
                nest.each_of(self.repeat, (kind, count), |nest, at| {
                    let row = nest.add(at, ends[0]);
                    visit(nest, at.into(), row);
                });
            };
            if !per_row.is_empty() {
                each_row(nest, LoopKind::Serial, &mut |nest, at, row| {
                    let names = self.before(nest, row, true);
                    values
                        .iter()
                        .zip(per_row)
                        .for_each(|(&array, &var)| nest.poke(array, at, names.get(var)));
                });
            }
            each_row(nest, LoopKind::Window, &mut |nest, at, row| {
                let mut names = self.before(nest, row, false);
                let loaded: Vec<Atom> = values.iter().map(|&array| nest.load(array, at)).collect();
                names.bind(per_row, loaded);
                let own = self.stored_fold(nest, &mut names);
                totals.iter().zip(results).for_each(|(&array, &var)| nest.poke(array, at, names.get(var)));
                sell = Some(Sell { arrays: [&totals[..], &values].concat(), ..own });
            });
            each_row(nest, self.repeat.kind, &mut |nest, at, row| {
                let mut names = self.at(row);
                nest.splice(&self.repeat.body.stmts[..self.at], &mut names);
                let loaded: Vec<Atom> = totals.iter().map(|&array| nest.load(array, at)).collect();
                names.bind(results, loaded);
                nest.splice(&self.repeat.body.stmts[self.at + 1..], &mut names);
            });
        });
        sell.expect("bug in spp: a window has no rows")
    }

    /// Work-items take the entries of a long row in turn, if its operator allows that, and threads a block each.
    fn share(&self, nest: &mut Nest) -> Result<Function, WhyNot> {
        let params @ [row, number, shares] = nest.parameters(["row", "share", "shares"]);
        let Op::Pass(scope) = &self.fold().op else { return Err(WhyNot::Unrelated) };
        let entries = scope.body.stmts[0].op.as_loop().ok_or(WhyNot::Unrelated)?;
        let (length, in_turn) =
            (trips(entries)?, !nest.context.kernel.target.is_cpu() && scope.may_interleave());
        let body = nest.nest(|nest| {
            let mut names = self.before(nest, row.into(), true);
            let (length, next) = (names.get(length), nest.add(number, ONE));
            let [from, to] = [number.into(), next].map(|edge| {
                let scaled = nest.mul(length, edge);
                nest.binary(Binary::Div, scaled, shares)
            });
            let (block, rest) = (nest.sub(to, from), nest.sub(length, number));
            let (count, step, start) = if in_turn {
                (nest.div_ceil(rest, shares.into()), shares.into(), number.into())
            } else {
                (block, ONE, from)
            };
            self.copy_of_fold(nest, &mut names, |nest, own| {
                nest.each(own.kind, count, |nest, counter| {
                    let entry = nest.offset(counter, step, start);
                    nest.inline(&own.body, Names::of([(own.counter, entry)]));
                });
            });
            names.all(&atoms(&self.fold().results))
        });
        Ok(Function { name: "share".into(), site: nest.site, params: params.into(), body })
    }
}

fn array_for(nest: &mut Nest, var: Var) -> Var {
    let array = nest.column(nest.type_of(var));
    nest.intrinsic(Intrinsic::Private, [Atom::int(SELL_WINDOW as i64)], [array]);
    array
}
