//! `scatter`, in the way that suits where it runs.
//!
//! | where | how |
//! |---|---|
//! | on one worker | A loop over the values. |
//! | on threads, into a small target | Each thread fills a private copy, and a pass merges the copies. |
//! | anywhere else | The values are grouped by index, and each target folds its own. |

use super::Lowerer;
use super::assign::Cell;
use super::calls::Callable;
use super::collect::Point;
use super::value::{Array, FALSE, ONE, Rows, TRUE, Value, ZERO, holds_arrays};
use crate::ir::Atom;
use crate::scalar::Binary;
use crate::types::Type;

/// The fewest values per cell of a private copy that pay for clearing and merging it.
const VALUES_PER_PRIVATE_CELL: Atom = Atom::int(4);

#[derive(Clone, Copy)]
struct Updates<'u> {
    indices: &'u Array,
    values: &'u Array,
    op: &'u Callable,
}

impl Lowerer<'_> {
    pub fn scatter(&mut self, array: Array, indices: &Array, values: &Array, op: &Callable) -> Array {
        self.check_same_shape(&indices.extents, &values.extents);
        let updates = Updates { indices, values, op };
        if self.context.nested {
            return self.scatter_in_order(array, updates);
        }
        if holds_arrays(&array.element) {
            return self.scatter_by_groups(&array, updates);
        }
        let [_, _, threads] = self.team();
        let (shares_memory, small) =
            (self.less(ZERO, threads), self.at_most(array.length(), indices.length()));
        let direct = self.and(shares_memory, small);
        let scattered = self.either(
            direct,
            |this| Value::Array(this.scatter_by_blocks(&array, updates, threads)),
            |this| Value::Array(this.scatter_by_groups(&array, updates)),
        );
        scattered.into_array()
    }

    fn scatter_in_order(&mut self, array: Array, Updates { indices, values, op }: Updates) -> Array {
        let array = self.owned(array);
        self.update_cells(array, indices, |this, point, old| {
            let value = this.cell(values, point);
            this.invoke(op, [old, value])
        })
    }

    /// Each target folds its own values in source order, so the targets are independent.
    fn scatter_by_groups(&mut self, array: &Array, Updates { indices, values, op }: Updates) -> Array {
        let (offsets, members) = self.group(indices, array.length());
        self.collect(&array.extents, |this, point| {
            let old = this.cell(array, point);
            let (start, count) = this.items_of(offsets, point.flat, ONE);
            this.fold(count, old, |this, counter, total| {
                let position = this.add(start, counter);
                let member = this.load(members, position);
                let value = this.nth(values, member);
                this.invoke(op, [total, value])
            })
        })
    }

    fn scatter_by_blocks(&mut self, array: &Array, updates: Updates, threads: Atom) -> Array {
        let (cells, count) = (array.length(), updates.indices.length());
        let per_cell = self.binary(Binary::Div, count, cells);
        let worthwhile = self.binary(Binary::Div, per_cell, VALUES_PER_PRIVATE_CELL);
        let blocks = self.binary(Binary::Min, worthwhile, threads);
        let blocks = self.binary(Binary::Max, blocks, ONE);
        let copies = self.collect(&[blocks], |this, block| {
            let [indices, values] =
                [updates.indices, updates.values].map(|all| this.block_of(all, block.flat, blocks));
            Value::Array(
                this.private_totals(array, Updates { indices: &indices, values: &values, ..updates }),
            )
        });
        let items = Rows::new(1, &copies.columns).items;
        self.collect(&array.extents, |this, point| {
            let old = this.cell(array, point);
            this.fold(blocks, old, |this, block, total| {
                let start = this.binary(Binary::Mul, block, cells);
                let position = this.add(start, point.flat);
                let (touched, part) = split(this.element(&private_type(array), items, position));
                this.either(touched, |this| this.invoke(updates.op, [total.clone(), part]), |_| total.clone())
            })
        })
    }

    /// For each cell of `array`, whether a value goes to it, and those values combined. `op` has no known neutral.
    fn private_totals(&mut self, array: &Array, Updates { indices, values, op }: Updates) -> Array {
        let untouched = Value::Fields(vec![Value::Scalar(FALSE), self.blank(&array.element)]);
        let totals = self.collect(&array.extents, |_, _| untouched);
        self.update_cells(totals, indices, |this, point, old| {
            let (touched, total) = split(old);
            let value = this.cell(values, point);
            let new = this.either(touched, |this| this.invoke(op, [total, value.clone()]), |_| value.clone());
            Value::Fields(vec![Value::Scalar(TRUE), new])
        })
    }

    /// Block number `block`, when `array` is cut into `blocks` that are equally long but for the last ones.
    fn block_of(&mut self, array: &Array, block: Atom, blocks: Atom) -> Array {
        let shortest = self.binary(Binary::Div, array.length(), blocks);
        let longest = self.add(shortest, ONE);
        let first = self.binary(Binary::Mul, block, longest);
        let first = self.binary(Binary::Min, first, array.length());
        let rest = self.sub(array.length(), first);
        let extents = vec![self.binary(Binary::Min, longest, rest)];
        let start = self.cell_position(array, &Point { flat: first, indices: vec![first] });
        Array { start, extents, borrowed: true, ..array.clone() }
    }

    /// `array` after each of `indices` in turn has had its cell replaced by what `update` makes of it.
    fn update_cells(
        &mut self,
        array: Array,
        indices: &Array,
        update: impl FnOnce(&mut Self, &Point, Value) -> Value,
    ) -> Array {
        let (ty, end) = (&array.element, self.add(array.start, array.length()));
        let before = Value::of_columns(ty, array.columns.clone());
        let after = self.fold_points(&indices.extents, before, |this, point, state| {
            let columns = state.into_array().columns;
            let index = this.cell(indices, point).scalar();
            let index = this.checked_index(index, array.length());
            let position = this.add(array.start, index);
            let old = this.element(ty, &columns, position);
            let new = update(this, point, old).map_arrays(&mut |source| this.apart_from(source, &columns));
            Value::of_columns(ty, this.assign_cell(ty, &columns, Cell { position, end }, &[], &new))
        });
        Array { columns: after.into_array().columns, ..array }
    }
}

fn private_type(array: &Array) -> Type {
    Type::Tuple(vec![Type::BOOL, array.element.clone()])
}

fn split(private_cell: Value) -> (Atom, Value) {
    let mut fields = private_cell.into_fields();
    (fields[0].scalar(), fields.swap_remove(1))
}
