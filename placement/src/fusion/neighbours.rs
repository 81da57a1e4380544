//! Fuses a cheap map into the one pass that reads it at a few neighbouring points, as a difference of fluxes does. Each read works its
//! element out afresh, which takes less than storing and loading the array.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Axis, Block, Op, Pass, Program, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};

use super::facts::Facts;
use super::in_each_body;
use super::indices::axes_of;
use crate::coder::{Coder, Names, element_of, uses};
use crate::loops::{Polynomial, Symbol};

/// The operations that take as long as storing an element and loading it again.
const STORING: usize = 12;
const FARTHEST: i64 = 4;
/// How many statements may lie between the two passes.
const WINDOW: usize = 64;

/// The statements that give an element of each column of a map, and that element.
type Elements = FxHashMap<Var, Block>;

struct Inliner<'a> {
    facts: &'a mut Facts,
    map: &'a Pass,
    elements: &'a Elements,
    /// Of the pass that reads them.
    axes: Vec<Axis>,
    reads: FxHashMap<Var, usize>,
}

/// Gives whether it found any.
pub fn recompute(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| in_block(coder, &mut Facts::of(body), &uses(body), body))
}

fn in_block(coder: &mut Coder, facts: &mut Facts, uses: &FxHashMap<Var, usize>, block: &mut Block) -> bool {
    let (mut found, mut has_changed) = (false, FxHashSet::default());
    for at in (0..block.stmts.len()).rev() {
        let op = &mut block.stmts[at].op;
        if matches!(op, Op::Loop(_) | Op::If { .. }) {
            op.blocks_mut().into_iter().for_each(|inner| found |= in_block(coder, facts, uses, inner));
        } else if !block.stmts[at].results.iter().any(|var| has_changed.contains(var))
            && let Some((distance, reader)) = fused(coder, facts, uses, &block.stmts[at..])
        {
            has_changed.extend(block.stmts[at].free_vars());
            (block.stmts[at + distance], found) = (reader, true);
        }
    }
    found
}

/// If the first of `stmts` is such a map, the place of its reader, and that without it.
fn fused(
    coder: &mut Coder,
    facts: &mut Facts,
    uses: &FxHashMap<Var, usize>,
    stmts: &[Stmt],
) -> Option<(usize, Stmt)> {
    let (Op::Pass(map), columns) = (&stmts[0].op, &stmts[0].results) else { return None };
    let is_plain = |own: &Stmt| {
        own.op.is_arithmetic() || matches!(own.op, Op::Load { .. } | Op::If { .. } | Op::Put { .. })
    };
    (!map.body.any(&mut |own| !is_plain(own))).then_some(())?;
    let element = |&column: &Var| Some((column, element_of(map, columns, column)?));
    let elements: Elements = columns.iter().map(element).collect::<Option<_>>()?;
    let reads_any = |stmt: &Stmt, vars: &[Var]| stmt.free_vars().iter().any(|var| vars.contains(var));
    let distance = stmts.iter().take(WINDOW).position(|own| reads_any(own, columns))?;
    // An operand that changes in between would have to be copied first.
    let operands: Vec<Var> =
        stmts[0].free_vars().into_iter().filter(|&var| coder.vars.ty(var).is_column()).collect();
    let changes = |own: &Stmt| !matches!(own.op, Op::Pass(_) | Op::Load { .. }) && reads_any(own, &operands);
    let mut reader = stmts[distance].clone();
    let Op::Pass(pass) = &mut reader.op else { return None };
    let axes = axes_of(pass);
    let suits = (pass.on, &pass.layout, axes.len()) == (map.on, &map.layout, axes_of(map).len());
    (suits && !stmts[1..distance].iter().any(changes)).then_some(())?;

    let known = facts.holding.len();
    axes.iter()
        .for_each(|axis| facts.assume_passed(&Op::Bounds { index: axis.index.into(), length: axis.extent }));
    let mut inliner = Inliner { facts, map, elements: &elements, axes, reads: FxHashMap::default() };
    inliner.block(coder, &mut pass.body);
    let reads = inliner.reads;
    facts.holding.truncate(known);
    let again = |column: &Var| {
        let count = reads.get(column).filter(|&count| uses.get(column) == Some(count))?;
        Some((count - 1) * cost(coder, &elements[column]))
    };
    (columns.iter().map(again).sum::<Option<usize>>()? <= STORING * columns.len()).then_some(())?;
    pass.fused.extend([stmts[0].site].iter().chain(&map.fused));
    Some((distance, reader))
}

fn cost(coder: &Coder, element: &Block) -> usize {
    let mut total = 0;
    element.walk(&mut |stmt| {
        total += match stmt.op {
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, a, _) if !coder.type_of(a).is_float() => 0,
            Op::Binary(Binary::Div, ..) | Op::Unary(Unary::Sqrt, _) => STORING / 2,
            Op::Load { .. } | Op::If { .. } => 1,
            ref op => {
                if op.is_cheap() {
                    1
                } else {
                    2 * STORING
                }
            }
        }
    });
    total
}

impl Inliner<'_> {
    fn block(&mut self, coder: &mut Coder, block: &mut Block) {
        let (known, mut names) = (self.facts.holding.len(), Names::default());
        let inlined = coder.actions(|coder| {
            for mut stmt in std::mem::take(&mut block.stmts) {
                self.facts.assume_passed(&stmt.op);
                match &mut stmt.op {
                    &mut Op::Load { column, index } if self.elements.contains_key(&column) => {
                        if let Some(point) = self.point(coder, index) {
                            names.bind(&stmt.results, coder.inline(&self.elements[&column], point));
                            *self.reads.entry(column).or_default() += 1;
                            continue;
                        }
                    }
                    Op::If { condition, then, otherwise } => {
                        self.block(coder, otherwise);
                        let outside = self.facts.holding.len();
                        self.facts.assume(*condition);
                        self.block(coder, then);
                        self.facts.holding.truncate(outside);
                    }
                    _ => {}
                }
                coder.stmts.push(stmt);
            }
        });
        block.stmts = inlined.stmts;
        block.substitute(&|atom| names.get(atom));
        self.facts.holding.truncate(known);
    }

    /// The names for the point of the map whose position is `index`.
    fn point(&self, coder: &mut Coder, index: Atom) -> Option<Names> {
        let axes = axes_of(self.map);
        let offsets = self.offsets(&axes, &self.facts.indices.get(index)?, &Polynomial::constant(1))?;
        let places = self.axes.iter().zip(offsets).map(|(axis, by)| coder.add(axis.index, Atom::int(by)));
        Some(Names::of(axes.iter().map(|axis| axis.index).zip(places).chain([(self.map.index, index)])))
    }

    /// Those from the reader's point at which `index` is the position of a cell, if the axes after `axes` have `stride` cells.
    fn offsets(&self, axes: &[Axis], index: &Polynomial, stride: &Polynomial) -> Option<Vec<i64>> {
        let Some((axis, earlier)) = axes.split_last() else {
            return (index.as_constant() == Some(0)).then(Vec::new);
        };
        let (own, extent) =
            (Symbol::Given(self.axes[earlier.len()].index), self.facts.indices.get(axis.extent)?);
        (-FARTHEST..=FARTHEST).find_map(|by| {
            let place = Polynomial::symbol(own).plus(&Polynomial::constant(by))?;
            let is_inside =
                self.facts.least(&place) >= Some(0) && self.facts.least(&extent.minus(&place)?) >= Some(1);
            let rest = index.minus(&place.times(stride)?).filter(|_| is_inside || earlier.is_empty())?;
            Some([self.offsets(earlier, &rest, &stride.times(&extent)?)?, vec![by]].concat())
        })
    }
}
