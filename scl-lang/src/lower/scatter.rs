//! `scatter`, in the way that suits where it runs.
//!
//! | where | how |
//! |---|---|
//! | on threads by a built-in operation, or anywhere into very few cells | A loop over the values, whose workers each get a copy if that pays. |
//! | on one worker, or on threads with few values for each cell | The same loop. |
//! | on threads, by another operator that may be regrouped | Each thread fills a private copy, and a pass merges the copies in order. |
//! | anywhere else | The values are grouped by index, and each target folds its own. |

use super::Lowerer;
use super::assign::Cell;
use super::folds::Monoid;
use super::instance::Callable;
use super::value::{Array, FALSE, ONE, Rows, TRUE, Value, ZERO};
use crate::ir::Atom;
use crate::operators::Grouping;
use crate::scalar::Binary;
use crate::types::Type;

/// The fewest values per cell of a private copy that pay for clearing and merging it.
const VALUES_PER_PRIVATE_CELL: Atom = Atom::int(4);

/// The same for the copies of all work-items of a device, or of many ranks.
const VALUES_PER_COPIED_CELL: Atom = Atom::int(512);

/// With so many cells for each value, one worker is done before a team has gone over the target.
const CELLS_PER_LONE_VALUE: Atom = Atom::int(64);

#[derive(Clone, Copy)]
struct Updates<'u> {
    indices: &'u Array,
    values: &'u Array,
    op: &'u Callable,
    /// If the cells hold its totals, and not values of the operator's own.
    monoid: Option<&'u Monoid<'u>>,
}

impl Lowerer<'_> {
    pub fn scatter(&mut self, array: Array, indices: &Array, values: &Array, op: &Callable) -> Array {
        self.check_same_shape(&indices.extents, &values.extents);
        let monoid = self.monoid(values, None, op);
        let needs_totals = matches!(self.grouping(op), Grouping::Componentwise(_) | Grouping::Restarting(_));
        let regroups = monoid.is_some() && !self.keeps_order(&array.element) && !self.multiplies(op);
        let monoid = monoid.as_ref().filter(|monoid| self.widens(monoid) || needs_totals && regroups);
        let updates = Updates { indices, values, op, monoid };
        let Some(monoid) = monoid else { return self.scatter_into(array, updates, regroups) };
        let element = monoid.neutral.ty(&self.vars);
        let totals = match element.leaves() == array.element.leaves() {
            true => Array { element, ..array },
            false => self.collect(&array.extents, |this, point| {
                let cell = this.cell(&array, point);
                this.as_total(monoid, &cell)
            }),
        };
        let totals = self.scatter_into(totals, updates, regroups);
        self.results_of(monoid, totals)
    }

    fn scatter_into(&mut self, array: Array, updates: Updates, regroups: bool) -> Array {
        if self.context.nested {
            return self.scatter_in_order(array, updates);
        }
        let ([_, _, threads], cells, count) = (self.team(), array.length(), updates.indices.length());
        let shares_memory = self.less(ZERO, threads);
        let is_built_in = matches!(self.grouping(updates.op), Grouping::Componentwise(_));
        let is_loop = match regroups {
            true if is_built_in => {
                let most = self.binary(Binary::Div, count, VALUES_PER_COPIED_CELL);
                let few_cells = self.at_most(cells, most);
                self.binary(Binary::Or, shares_memory, few_cells)
            }
            true => {
                let blocks = self.private_copies(cells, count, threads);
                let alone = self.at_most(blocks, ONE);
                self.and(shares_memory, alone)
            }
            false if self.context.in_loop => {
                let most = self.binary(Binary::Div, cells, CELLS_PER_LONE_VALUE);
                let few_values = self.at_most(count, most);
                self.and(shares_memory, few_values)
            }
            false => FALSE,
        };
        let shared = |this: &mut Self| {
            this.either(
                if regroups && !is_built_in { shares_memory } else { FALSE },
                |this| Value::Array(this.scatter_by_blocks(&array, updates, threads)),
                |this| Value::Array(this.scatter_by_groups(&array, updates)),
            )
        };
        self.either(is_loop, |this| Value::Array(this.scatter_in_order(array.clone(), updates)), shared)
            .into_array()
    }

    fn private_copies(&mut self, cells: Atom, count: Atom, threads: Atom) -> Atom {
        let per_cell = self.binary(Binary::Div, count, cells);
        let worthwhile = self.binary(Binary::Div, per_cell, VALUES_PER_PRIVATE_CELL);
        let copies = self.binary(Binary::Min, worthwhile, threads);
        self.binary(Binary::Max, copies, ONE)
    }

    /// What value number `source` adds to its cell.
    fn update(&mut self, updates: Updates, source: Atom) -> Value {
        let value = self.nth(updates.values, source);
        updates.monoid.map_or(value.clone(), |monoid| self.lift(monoid, value))
    }

    fn combine(&mut self, updates: Updates, operands: [Value; 2]) -> Value {
        match updates.monoid {
            Some(monoid) => self.join(monoid, operands),
            None => self.invoke(updates.op, operands),
        }
    }

    fn scatter_in_order(&mut self, array: Array, updates: Updates) -> Array {
        let array = self.owned(array);
        self.fold_columns(updates.indices.length(), array, |this, source, array| {
            let (index, value) = (this.nth(updates.indices, source).scalar(), this.update(updates, source));
            this.update_cell(array, index, |this, old| this.combine(updates, [old, value]))
        })
    }

    /// Each target folds its own values in source order, so the targets are independent.
    fn scatter_by_groups(&mut self, array: &Array, updates: Updates) -> Array {
        let (offsets, members) = self.group(updates.indices, array.length());
        self.collect(&array.extents, |this, point| {
            let old = this.cell(array, point);
            let (start, count) = this.items_of(offsets, point.flat, ONE);
            this.fold(count, old, |this, counter, total| {
                let position = this.add(start, counter);
                let member = this.load(members, position);
                let value = this.update(updates, member);
                this.combine(updates, [total, value])
            })
        })
    }

    fn scatter_by_blocks(&mut self, array: &Array, updates: Updates, threads: Atom) -> Array {
        let (cells, count) = (array.length(), updates.indices.length());
        let blocks = self.private_copies(cells, count, threads);
        // One length for all blocks lets the planner count the work before the pass starts.
        let shortest = self.binary(Binary::Div, count, blocks);
        let length = self.add(shortest, ONE);
        let copies = self.collect(&[blocks], |this, block| {
            let first = this.binary(Binary::Mul, block.flat, length);
            Value::Array(this.private_totals(array, updates, first, length))
        });
        let items = Rows::new(1, &copies.columns).items;
        self.collect(&array.extents, |this, point| {
            let old = this.cell(array, point);
            this.fold(blocks, old, |this, block, total| {
                let start = this.binary(Binary::Mul, block, cells);
                let position = this.add(start, point.flat);
                let (touched, part) = split(this.element(&private_type(array), items, position));
                this.either(touched, |this| this.combine(updates, [total.clone(), part]), |_| total.clone())
            })
        })
    }

    /// For each cell of `array`: whether any of up to `length` values from `first` goes to it, and those combined.
    /// The flag stands in for a neutral element, which `op` need not have.
    fn private_totals(&mut self, array: &Array, updates: Updates, first: Atom, length: Atom) -> Array {
        let untouched = Value::Fields(vec![Value::Scalar(FALSE), self.blank(&array.element)]);
        let totals = self.collect(&array.extents, |_, _| untouched);
        self.fold_columns(length, totals, |this, counter, totals| {
            let source = this.add(first, counter);
            let exists = this.less(source, updates.indices.length());
            this.either(
                exists,
                |this| this.add_to_private(totals, updates, source),
                |_| Value::of_columns(&totals.element, totals.columns.clone()),
            )
        })
    }

    fn add_to_private(&mut self, totals: &Array, updates: Updates, source: Atom) -> Value {
        let (index, value) = (self.nth(updates.indices, source).scalar(), self.update(updates, source));
        self.update_cell(totals, index, |this, old| {
            let (touched, total) = split(old);
            let combine = |this: &mut Self| this.combine(updates, [total, value.clone()]);
            Value::Fields(vec![Value::Scalar(TRUE), this.either(touched, combine, |_| value.clone())])
        })
    }

    /// `array` after `count` steps, each of which gives its new columns.
    fn fold_columns(
        &mut self,
        count: Atom,
        array: Array,
        step: impl FnOnce(&mut Self, Atom, &Array) -> Value,
    ) -> Array {
        let holding = |state: Value| Array { columns: state.into_array().columns, ..array.clone() };
        let before = Value::of_columns(&array.element, array.columns.clone());
        holding(self.fold(count, before, |this, counter, state| step(this, counter, &holding(state))))
    }

    /// The columns of `array`, with the cell at `index` replaced by what `update` makes of it.
    pub fn update_cell(
        &mut self,
        array: &Array,
        index: Atom,
        update: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let Array { element: ty, columns, .. } = array;
        let index = self.checked_index(index, array.length());
        let cell =
            Cell { position: self.add(array.start, index), end: self.add(array.start, array.length()) };
        let old = self.element(ty, columns, cell.position);
        let new = update(self, old).map_arrays(&mut |source| self.apart_from(source, columns));
        Value::of_columns(ty, self.assign_cell(ty, columns, cell, &[], &new))
    }
}

fn private_type(array: &Array) -> Type {
    Type::Tuple(vec![Type::BOOL, array.element.clone()])
}

fn split(private_cell: Value) -> (Atom, Value) {
    let mut fields = private_cell.into_fields();
    (fields[0].scalar(), fields.swap_remove(1))
}
