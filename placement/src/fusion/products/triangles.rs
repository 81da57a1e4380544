//! Moves a sum out of a branch on the side of the diagonal, as in `if j <= i { dot(a[i, ..], a[j, ..]) } else { 0.0 }`. Tiles work out twice
//! the sums in less time. A row or a column in which no cell takes the branch repeats its neighbour.

use scl_lang::ir::{Atom, Axis, Op, Stmt};
use scl_lang::scalar::Binary;

use super::{Lead, Level, choose, copy};
use crate::coder::{Coder, Names, TRUE, atoms};
use crate::kernel::Affine;

/// How far from the diagonal the triangle may end.
const MOST_GAP: i64 = 4;

/// The cells that take an arm of a branch.
enum Side {
    Both,
    /// Those whose place along the second axis is more than that along the first, by at least this.
    Beyond([Axis; 2], i64),
}

pub(super) fn write(coder: &mut Coder, stmt: &Stmt) -> Option<()> {
    let Op::Pass(pass) = &stmt.op else { return None };
    let [rows, columns] = pass.axes[..].try_into().ok()?;
    let stmts = &pass.body.stmts;
    for (at, own) in stmts.iter().enumerate() {
        let Op::If { condition, then, otherwise } = &own.op else { continue };
        for (k, arm) in [then, otherwise].into_iter().enumerate() {
            let Some(side) = Side::of(&stmts[..at], (*condition, k == 0), [rows, columns]) else { continue };
            for mut level in Level::all(coder, &arm.stmts) {
                let lead = Lead {
                    stmts: stmts[..at].iter().chain(level.before()).collect(),
                    unknown: vec![pass.index],
                };
                let product = lead.product(level.stmt(), [&[(rows.index, 1)], &[(columns.index, 1)]]);
                let is_given = |terms: Atom| terms.var().is_none_or(|var| stmt.free_vars().contains(&var));
                let Some((terms, needed)) = product.filter(|&(terms, _)| is_given(terms)) else { continue };

                let (sum, mut names) = (level.stmts.remove(level.at), Names::default());
                let ahead = coder.actions(|coder| {
                    names = side.clamp(coder);
                    coder.splice(needed.iter().chain([&sum]), &mut names);
                });
                let mut tiled = stmt.clone();
                let body = &mut tiled.op.blocks_mut().swap_remove(0).stmts;
                body[at].op.blocks_mut()[k].stmts = level.stmts;
                let totals = Names::of(sum.results.iter().copied().zip(names.all(&sum.results)));
                body[at].rename(&|atom| totals.get(atom));
                body.splice(at..at, ahead.stmts);
                let suits = side.fills_half(coder);
                choose(coder, stmt, suits, [rows.extent, columns.extent, terms], |coder| copy(coder, &tiled));
                return Some(());
            }
        }
    }
    None
}

impl Side {
    /// Where a `condition` that `stmts` give has that outcome.
    fn of(stmts: &[Stmt], (condition, outcome): (Atom, bool), [rows, columns]: [Axis; 2]) -> Option<Side> {
        let Op::Binary(op, a, b) = stmts.iter().find(|own| atoms(&own.results) == [condition])?.op else {
            return None;
        };
        let ([low, high], affine) = (if outcome { [a, b] } else { [b, a] }, Affine::default().through(stmts));
        let offset = |axis: Axis, atom| {
            affine.distance(axis.index.into(), atom).filter(|by| (-MOST_GAP..=MOST_GAP).contains(by))
        };
        let gap = |axes: [Axis; 2]| Some((axes, offset(axes[0], low)? - offset(axes[1], high)?));
        let (axes, gap) = gap([rows, columns]).or_else(|| gap([columns, rows]))?;
        match (op, outcome) {
            (Binary::Lt, true) | (Binary::Le, false) => Some(Side::Beyond(axes, gap + 1)),
            (Binary::Le, true) | (Binary::Lt, false) => Some(Side::Beyond(axes, gap)),
            (Binary::Ne, true) | (Binary::Eq, false) => Some(Side::Both),
            _ => None,
        }
    }

    fn fills_half(&self, coder: &mut Coder) -> Atom {
        let Side::Beyond([low, high], _) = self else { return TRUE };
        coder.binary(Binary::Le, low.extent, high.extent)
    }

    /// Writes the nearest row and column that have such cells.
    fn clamp(&self, coder: &mut Coder) -> Names {
        let &Side::Beyond([low, high], gap @ 1..) = self else { return Names::default() };
        let last = coder.sub(high.extent, Atom::int(gap + 1));
        Names::of([
            (low.index, coder.binary(Binary::Min, low.index, last)),
            (high.index, coder.binary(Binary::Max, high.index, Atom::int(gap))),
        ])
    }
}
