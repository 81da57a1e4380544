//! Vectors that go down the columns of a grid take two lines of memory from each row, and nothing fetches those ahead. So in a large grid
//! a wide strip of columns goes down together, a few rows at a time. What a column keeps meanwhile lies in an array.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Stmt, Var};
use scl_lang::scalar::Binary;

use super::vectorise_outer::{VECTORS, sweeps};
use crate::coder::{Names, atoms};
use crate::kernel::nest::{Nest, WhyNot, about, require, trips};
use crate::kernel::{Affine, Slope};

const COLUMNS: i64 = 1024;
const ROWS: i64 = 8;
/// Narrow vectors do as well on fewer columns, and on fewer elements, whose lines and pages a core keeps track of. A row counts as a whole
/// strip at least.
const FEWEST_COLUMNS: i64 = 96;
const FEWEST_ELEMENTS: i64 = 1 << 20;
const MOST_ARRAYS: usize = 8;

struct Strip<'l> {
    /// The loops over the groups of columns, and over the lanes of one.
    loops: [&'l Loop; 2],
    /// Its first group, and how many it has.
    groups: [Atom; 2],
    /// The arithmetic on those counters so far, which each sweep does again.
    indices: Vec<&'l Stmt>,
    /// For each other value that outlasts a sweep over the strip.
    arrays: FxHashMap<Var, Var>,
    declared: Vec<Var>,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, groups: &Loop) -> Result<(), WhyNot> {
    let (last, before) = groups.body.stmts.split_last().ok_or(WhyNot::Unrelated)?;
    let (vector, kernel) = (last.op.as_loop().ok_or(WhyNot::Unrelated)?, &nest.context.kernel);
    about(kernel.target.is_cpu() && kernel.variants.iter().all(|own| own.rewrite.name() != "tile"))?;
    about(
        matches!(vector.kind, LoopKind::Vector { vectors: VECTORS, .. }) && sweeps(vector, Slope::strides),
    )?;
    about(groups.kind == LoopKind::Scalar && nest.is_over_points(groups))?;
    about(before.iter().all(|own| own.op.is_arithmetic()))?;
    let outside = stmt.free_vars();
    let rows_of = |own: &Stmt| {
        let inner =
            own.op.as_loop().filter(|inner| !inner.body.any(&mut |stmt| stmt.op.as_loop().is_some()))?;
        inner
            .trips()
            .filter(|rows| rows.var().map_or(rows.as_int() > Some(ROWS), |var| outside.contains(&var)))
    };
    let rows = vector.body.stmts.iter().find_map(rows_of).ok_or(WhyNot::Unrelated)?;
    let (count, width) = (trips(groups)?, Atom::int(vector.kind.width()));
    let columns = nest.mul(count, width);
    let reach = nest.binary(Binary::Max, columns, Atom::int(COLUMNS));
    let elements = nest.mul(reach, rows);
    let [is_wide, is_large] = [(FEWEST_COLUMNS, columns), (FEWEST_ELEMENTS, elements)]
        .map(|(least, size)| nest.binary(Binary::Le, Atom::int(least), size));
    about(![is_wide, is_large].contains(&Atom::bool(false)))?;
    let (pays, mut outcome) = (nest.binary(Binary::And, is_wide, is_large), Ok(()));
    let widened = |nest: &mut Nest| {
        let strips = nest.div_ceil(columns, Atom::int(COLUMNS));
        let each = nest.div_ceil(count, strips);
        nest.each_of(groups, (LoopKind::Scalar, strips), |nest, number| {
            let (own, (arrays, declared)) = (nest.stretch(number, each, count), Default::default());
            let indices = before.iter().collect();
            let mut strip = Strip { loops: [groups, vector], groups: own, indices, arrays, declared };
            let sweeps = nest.actions(|nest| outcome = strip.write(nest, rows_of));
            for array in strip.declared {
                nest.intrinsic(Intrinsic::Private, [Atom::int(COLUMNS)], [array]);
            }
            nest.stmts.extend(sweeps.stmts);
        });
    };
    nest.instead_of(pays, widened, stmt);
    outcome
}

impl Strip<'_> {
    fn write(&mut self, nest: &mut Nest, rows_of: impl Fn(&Stmt) -> Option<Atom>) -> Result<(), WhyNot> {
        let (body, affine) = (&self.loops[1].body, Affine::along(self.loops[1]));
        let (mut pending, mut data) = (Vec::new(), FxHashSet::default());
        let is_even = |var: Var| affine.slope(var) != Slope::Anyhow;
        for (k, stmt) in body.stmts.iter().enumerate() {
            let is_counted =
                stmt.op.is_arithmetic() && stmt.free_vars().iter().all(|var| !data.contains(var));
            if is_counted && is_even(stmt.results[0]) {
                self.indices.push(stmt);
                continue;
            }
            data.extend(stmt.results.iter().copied());
            let Some((inner, rows)) = stmt.op.as_loop().zip(rows_of(stmt)) else {
                pending.push(stmt.clone());
                continue;
            };
            let later = Block { stmts: body.stmts[k..].into(), yields: Vec::new() }.free_vars();
            let kept = pending.iter().flat_map(|own| own.results.clone()).filter(|var| later.contains(var));
            let kept: Vec<Var> = kept.collect();
            let targets = [&kept[..], &stmt.results].concat();
            // An array would hide how they move from lane to lane.
            about(!targets.iter().any(|&var| is_even(var)))?;
            for &var in &targets {
                let array = nest.column(nest.type_of(var));
                self.arrays.insert(var, array);
                self.declared.push(array);
            }
            let yields = [atoms(&kept), inner.inits.clone()].concat();
            self.sweep(nest, &Block { stmts: std::mem::take(&mut pending), yields }, &targets);

            let blocks = nest.div_ceil(rows, Atom::int(ROWS));
            nest.each(LoopKind::Scalar, blocks, |nest, block| {
                let [first, count] = nest.stretch(block, Atom::int(ROWS), rows);
                let some = nest.nest(|nest| {
                    atoms(&nest.fold((inner.kind, count), atoms(&stmt.results), |nest, row, state| {
                        let mut names = Names::of([(inner.counter, nest.add(first, row))]);
                        names.bind(&inner.params, state.iter().copied());
                        nest.inline(&inner.body, names).split_off(1)
                    }))
                });
                self.sweep(nest, &some, &stmt.results);
            });
        }
        self.sweep(nest, &Block { stmts: pending, yields: Vec::new() }, &[]);
        require(self.declared.len() <= MOST_ARRAYS, "each column keeps too many values")
    }

    /// Runs `body` for each column, and stores what it yields in the arrays of `targets`.
    fn sweep(&self, nest: &mut Nest, body: &Block, targets: &[Var]) {
        let ([groups, vector], [first, count]) = (self.loops, self.groups);
        let (width, has_work) =
            (Atom::int(vector.kind.width()), !body.stmts.is_empty() || !targets.is_empty());
        let column = |nest: &mut Nest, group: Var, lane: Var| {
            let mut names =
                Names::of([(groups.counter, nest.add(first, group)), (vector.counter, lane.into())]);
            nest.splice(self.indices.iter().copied(), &mut names);
            let at = nest.offset(group, width, lane);
            for (var, &array) in
                body.free_vars().into_iter().filter_map(|var| Some((var, self.arrays.get(&var)?)))
            {
                names.bind(&[var], [nest.load(array, at)]);
            }
            let values = nest.inline(body, names);
            targets.iter().zip(values).for_each(|(var, value)| nest.poke(self.arrays[var], at, value));
        };
        if has_work {
            nest.each(LoopKind::Scalar, count, |nest, group| {
                nest.each(vector.kind, width, |nest, lane| column(nest, group, lane));
            });
        }
    }
}
