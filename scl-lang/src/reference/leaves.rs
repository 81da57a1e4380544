//! Converts between the interpreter's values and the columns of [`crate::data`].

use std::sync::Arc;

use super::value::{Value, cell_count};
use crate::data::{Column, Data, Leaf};
use crate::scalar::Scalar;
use crate::types::Type;

impl Value {
    pub fn from_leaves(ty: &Type, leaves: &[Leaf]) -> Value {
        match ty {
            Type::Scalar(_) => Value::Scalar(scalar_of(&leaves[0])),
            Type::Array { rank, element } => {
                let (extents, columns) = leaves.split_at(*rank);
                let extents: Vec<_> = extents.iter().map(|leaf| scalar_of(leaf).to_int() as usize).collect();
                Value::from_rows(element, columns, 0, &extents)
            }
            _ => {
                let fields = split_leaves(ty.fields(), leaves);
                Value::tuple(fields.map(|(field, own)| Value::from_leaves(field, own)).collect())
            }
        }
    }

    pub fn to_data(&self, ty: &Type) -> Data {
        let mut leaves = Vec::new();
        self.add_leaves(ty, &mut leaves);
        Data { ty: ty.clone(), leaves }
    }

    /// Element `row` of an array of `ty` whose columns start at `columns[0]`.
    fn from_row(ty: &Type, columns: &[Leaf], row: usize) -> Value {
        let size = |column: usize, row: usize| column_of(&columns[column]).get(row).to_int() as usize;
        match ty {
            Type::Scalar(_) => Value::Scalar(column_of(&columns[0]).get(row)),
            Type::Array { rank: 1, element } => {
                Value::from_rows(element, &columns[1..], size(0, row), &[size(0, row + 1) - size(0, row)])
            }
            Type::Array { rank, element } => {
                let extents: Vec<_> = (1..=*rank).map(|column| size(column, row)).collect();
                Value::from_rows(element, &columns[1 + rank..], size(0, row), &extents)
            }
            _ => {
                let mut rest = columns;
                let fields = ty.fields().into_iter().map(|field| {
                    let value = Value::from_row(field, rest, row);
                    rest = &rest[field.columns().len()..];
                    value
                });
                Value::tuple(fields.collect())
            }
        }
    }

    fn from_rows(element: &Type, columns: &[Leaf], first: usize, extents: &[usize]) -> Value {
        let rows = first..first + cell_count(extents);
        Value::grid(extents, rows.map(|row| Value::from_row(element, columns, row)).collect())
    }

    pub(super) fn add_leaves(&self, ty: &Type, leaves: &mut Vec<Leaf>) {
        match ty {
            Type::Scalar(_) => leaves.push(Leaf::Scalar(self.scalar())),
            Type::Array { element, .. } => {
                let array = self.array();
                leaves.extend(array.extents().iter().map(|&extent| Leaf::Scalar(Scalar::Int(extent as i64))));
                leaves.extend_from_slice(array.columns.get_or_init(|| {
                    let mut columns = Vec::new();
                    add_columns(element, &array.iter().collect::<Vec<_>>(), &mut columns);
                    columns
                }));
            }
            _ => {
                for (field, value) in ty.fields().into_iter().zip(self.fields()) {
                    value.add_leaves(field, leaves);
                }
            }
        }
    }
}

/// Each of `types` with its share of `leaves`.
pub(crate) fn split_leaves<'a>(
    types: impl IntoIterator<Item = &'a Type>,
    mut leaves: &'a [Leaf],
) -> impl Iterator<Item = (&'a Type, &'a [Leaf])> {
    types.into_iter().map(move |ty| {
        let (own, rest) = leaves.split_at(ty.leaves().len());
        leaves = rest;
        (ty, own)
    })
}

pub(crate) fn scalar_of(leaf: &Leaf) -> Scalar {
    match leaf {
        Leaf::Scalar(scalar) => *scalar,
        Leaf::Column(_) => unreachable!("bug in spp: a column stands where a scalar belongs"),
    }
}

pub(crate) fn column_of(leaf: &Leaf) -> &Column {
    match leaf {
        Leaf::Column(column) => column,
        Leaf::Scalar(_) => unreachable!("bug in spp: a scalar stands where a column belongs"),
    }
}

fn add_columns(ty: &Type, rows: &[&Value], leaves: &mut Vec<Leaf>) {
    let ints = |values| Leaf::Column(Arc::new(Column::Int(values)));
    match ty {
        Type::Scalar(scalar) => {
            let mut column = Column::new(*scalar);
            rows.iter().for_each(|row| column.push(row.scalar()));
            leaves.push(Leaf::Column(Arc::new(column)));
        }
        Type::Array { rank, element } => {
            let mut offsets = vec![0];
            let mut cells = Vec::new();
            for row in rows {
                cells.extend(row.array().iter());
                offsets.push(cells.len() as i64);
            }
            leaves.push(ints(offsets));
            if *rank > 1 {
                let extents =
                    |axis: usize| rows.iter().map(|row| row.array().extents()[axis] as i64).collect();
                leaves.extend((0..*rank).map(|axis| ints(extents(axis))));
            }
            add_columns(element, &cells, leaves);
        }
        _ => {
            for (number, field) in ty.fields().into_iter().enumerate() {
                add_columns(field, &rows.iter().map(|row| &row.fields()[number]).collect::<Vec<_>>(), leaves);
            }
        }
    }
}
