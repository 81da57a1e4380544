//! Brings a matrix product into the form that runs in tiles: a sum for each cell of a whole grid.
//!
//! That grid may have cells at which the program works out no sum, but no such row or column. Each read and each check of a sum
//! depends on its row or on its column alone, so the program would have made it too.

mod strips;
mod triangles;
mod updates;

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Loop, Op, Operator, Program, SinkKind, Stmt, Var};
use scl_lang::scalar::Binary;

use super::in_each_body;
use crate::coder::{Coder, Names};
use crate::kernel::{Affine, only_reads};
use crate::loops::stores_move;

const MOST_STATEMENTS: usize = 300;
const FEWEST_LINES: i64 = 16;
/// The terms of a sum, and of the widest row, that pay for storing the sums. A nest that goes along memory keeps up until what a row
/// reads outgrows the second cache.
const FEWEST_TERMS: [i64; 2] = [256, 1 << 17];
const FEWEST_STRIDED_TERMS: [i64; 2] = [64, 1 << 12];

/// Statements, and the place among them of a loop or a pass.
#[derive(Clone)]
struct Level {
    stmts: Vec<Stmt>,
    at: usize,
}

/// Gives whether it found any.
pub fn take_out(program: &mut Program) -> bool {
    in_each_body(program, in_block)
}

fn in_block(coder: &mut Coder, block: &mut Block) -> bool {
    let mut found = false;
    let rewritten = coder.actions(|coder| {
        for mut stmt in std::mem::take(&mut block.stmts) {
            coder.site = stmt.site;
            let is_seen = |own: &Stmt| own.op.is_observed() || matches!(own.op, Op::Call { .. });
            let is_plain = stmt.size() <= MOST_STATEMENTS && !stmt.any(&mut |own| is_seen(own));
            if is_plain && strips::write(coder, &stmt).or_else(|| triangles::write(coder, &stmt)).is_some() {
                found = true;
                continue;
            }
            // The trips of a batch of small products would no longer run on a device.
            let is_walked = |own: &Loop| own.trips().is_none() || !stores_move(own);
            if matches!(stmt.op, Op::If { .. }) || stmt.op.as_loop().is_some_and(is_walked) {
                stmt.op.blocks_mut().into_iter().for_each(|inner| found |= in_block(coder, inner));
            }
            coder.stmts.push(stmt);
        }
    });
    block.stmts = rewritten.stmts;
    found
}

impl Level {
    /// Each loop and pass among `stmts` as it is, and then each loop as a reduction.
    fn all(coder: &mut Coder, stmts: &[Stmt]) -> Vec<Level> {
        let repeats = |stmt: &Stmt| matches!(stmt.op, Op::Loop(_) | Op::Pass(_));
        let places = || (0..stmts.len()).filter(|&at| repeats(&stmts[at]));
        let reduced = places().filter_map(|at| {
            let own = updates::as_reduction(coder, &stmts[at])?;
            Some(Level {
                stmts: [&stmts[..at], &own, &stmts[at + 1..]].concat(),
                at: at + own.iter().rposition(repeats)?,
            })
        });
        places().map(|at| Level { stmts: stmts.to_vec(), at }).chain(reduced).collect()
    }

    fn stmt(&self) -> &Stmt {
        &self.stmts[self.at]
    }

    fn before(&self) -> &[Stmt] {
        &self.stmts[..self.at]
    }
}

/// What is known where a sum stands: the statements before it, and the variables among theirs that a grid cannot give.
struct Lead<'a> {
    stmts: Vec<&'a Stmt>,
    unknown: Vec<Var>,
}

impl Lead<'_> {
    /// The statements that give what is `wanted`, or that `guard` it.
    fn slice(&self, wanted: Vec<Var>, guard: impl Fn(&Stmt, &FxHashSet<Var>) -> bool) -> Option<Vec<Stmt>> {
        let (mut wanted, mut steps) = (FxHashSet::from_iter(wanted), Vec::new());
        for &stmt in self.stmts.iter().rev() {
            if guard(stmt, &wanted) || stmt.results.iter().any(|var| wanted.contains(var)) {
                wanted.extend(stmt.free_vars());
                steps.insert(0, stmt.clone());
            }
        }
        (!self.unknown.iter().any(|var| wanted.contains(var))).then_some(steps)
    }

    /// If `stmt` is the sum of a product, its count of terms and the statements that it needs. `moves` says how counters move from row to
    /// row, and from column to column.
    fn product(&self, stmt: &Stmt, moves: [&[(Var, i64)]; 2]) -> Option<(Atom, Vec<Stmt>)> {
        let Op::Pass(sum) = &stmt.op else { return None };
        let along = |counters: &[(Var, i64)]| {
            Affine::of(counters).through(self.stmts.iter().copied().chain(&sum.body.stmts))
        };
        let (by_term, sides) = (along(&[(sum.index, 1)]), moves.map(along));
        let is_sided = |own: &Stmt| only_reads(own) && sides.iter().any(|side| side.reads_fixed(own));
        let is_index =
            |own: &Stmt| own.op.is_arithmetic() && sides.iter().any(|side| side.is_fixed(own.results[0]));
        let is_term =
            |own: &Stmt| own.op.is_cheap() || sum.sinks.iter().any(|sink| own.op.put_to(sink.name).is_some());
        let cannot_fail = |operator: &Operator| operator.body.stmts.iter().all(|own| own.op.is_arithmetic());
        let reads = |side: &Affine| {
            let moves = |(_, index)| !side.is_fixed(index) && !by_term.is_fixed(index);
            sum.body.stmts.iter().any(|own| own.op.loaded().is_some_and(moves))
        };
        // A read may rely on any check before it, but on that of an index only if it is computed from that.
        let guards = |own: &Stmt, wanted: &FxHashSet<Var>| match own.op {
            Op::Bounds { index: Atom::Var(index), .. } if !is_sided(own) => wanted.contains(&index),
            _ => only_reads(own) && own.any(&mut |own| own.op.is_check()),
        };
        let needed = self.slice(stmt.free_vars(), guards)?;
        let holds = sum.axes.is_empty()
            && sum
                .sinks
                .iter()
                .all(|sink| matches!(&sink.kind, SinkKind::Reduce(operator) if cannot_fail(operator)))
            && sides.iter().all(|side| side.is_fixed(sum.size) && reads(side))
            && sum.body.stmts.iter().all(|own| is_sided(own) || is_index(own) || is_term(own))
            && needed.iter().all(|own| is_sided(own) || own.op.is_arithmetic());
        holds.then_some((sum.size, needed))
    }
}

/// Writes a choice between `plain` and what `tiled` writes and yields. That is taken if it `suits`, and the product is large.
fn choose(
    coder: &mut Coder,
    plain: &Stmt,
    suits: Atom,
    [height, widest, terms]: [Atom; 3],
    mut tiled: impl FnMut(&mut Coder) -> Vec<Atom>,
) {
    let [of_sum, of_row] = if plain.any(&mut strides) { FEWEST_STRIDED_TERMS } else { FEWEST_TERMS };
    let bars =
        [(FEWEST_LINES, height), (FEWEST_LINES, widest), (of_sum, terms), (of_row, coder.mul(widest, terms))];
    let is_large = bars.into_iter().fold(suits, |all, (least, size)| {
        let holds = coder.binary(Binary::Le, Atom::int(least), size);
        coder.binary(Binary::And, all, holds)
    });
    coder.branch(
        is_large,
        &plain.results,
        |coder, is_large| if is_large { tiled(coder) } else { copy(coder, plain) },
    );
}

/// Writes a copy of `stmt`, and gives its results.
fn copy(coder: &mut Coder, stmt: &Stmt) -> Vec<Atom> {
    let mut names = Names::default();
    coder.splice([stmt], &mut names);
    names.all(&stmt.results)
}

/// Whether it is a loop or a pass that itself reads down a column of a grid.
pub(super) fn strides(stmt: &Stmt) -> bool {
    let (counter, body) = match &stmt.op {
        Op::Loop(own) => (own.counter, &own.body.stmts),
        Op::Pass(own) => (own.index, &own.body.stmts),
        _ => return false,
    };
    let affine = Affine::of(&[(counter, 1)]).through(body);
    let is_innermost = !body.iter().any(|own| matches!(own.op, Op::Loop(_) | Op::Pass(_)));
    is_innermost
        && body.iter().filter_map(|own| own.op.loaded()).any(|(_, index)| affine.slope(index).strides())
}
