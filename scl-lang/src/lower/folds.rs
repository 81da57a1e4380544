//! `reduce` and `scan`, as far as [the verdict on their operator](crate::operators) lets them be cut into parts.

use super::Lowerer;
use super::calls::Callable;
use super::value::{Array, FALSE, ONE, Passing, TRUE, Value, ZERO, holds_arrays};
use crate::ir::{Atom, SinkKind, Var};
use crate::operators::{Grouping, identity, total_type};
use crate::scalar::{Binary, Unary};
use crate::types::{ScalarType, Type};

/// A sum of at most this many `f32`, if the source fixes their number, does not drift in `f32` either.
const SHORT: i64 = 64;

/// What the parts of a fold compute with: *totals*, which have a neutral element and join associatively.
pub struct Monoid<'m> {
    op: &'m Callable,
    grouping: &'m Grouping,
    element: &'m Type,
    pub neutral: Value,
    /// The total to put before all others, unless the neutral element stands for it.
    start: Option<Value>,
}

impl<'a> Lowerer<'a> {
    pub fn reduce(&mut self, array: &Array, start: &Value, op: &Callable) -> Value {
        let Some(monoid) = &self.monoid(array, Some(start), op) else {
            return self.fold_points(&array.extents, start.clone(), |this, point, total| {
                let element = this.cell(array, point);
                this.invoke(op, [total, element])
            });
        };
        let total = match self.folds_by_tree(&array.element) {
            true => self.reduce_by_tree(array, monoid),
            false => {
                let totals = self.drain(array, monoid, false);
                Passing::Leaves.value(&monoid.neutral.ty(&self.vars), &totals)
            }
        };
        let total = self.after_start(monoid, total);
        self.result_of(monoid, total)
    }

    pub fn scan(&mut self, array: &Array, start: &Value, op: &Callable) -> Array {
        let Some(monoid) = &self.monoid(array, Some(start), op) else {
            return self.scan_in_order(array, start, op);
        };
        let totals = match self.folds_by_tree(&array.element) {
            true => self.scan_by_tree(array, monoid),
            false => {
                let columns = self.drain(array, monoid, true);
                Array {
                    start: ONE,
                    ..Array::whole(monoid.neutral.ty(&self.vars), columns, array.extents.clone())
                }
            }
        };
        self.results_of(monoid, totals)
    }

    /// Of the form that is being lowered.
    pub fn grouping(&self, op: &Callable) -> &'a Grouping {
        self.program.grouping(op.function, self.context.site.span)
    }

    /// `None` if the elements of `array` must be taken in order.
    pub fn monoid<'m>(
        &mut self,
        array: &'m Array,
        start: Option<&Value>,
        op: &'m Callable,
    ) -> Option<Monoid<'m>>
    where
        'a: 'm,
    {
        let (grouping, element) = (self.grouping(op), &array.element);
        let (neutral, start) = match grouping {
            Grouping::InOrder => return None,
            Grouping::Seeded => (start?.clone(), None),
            Grouping::Associative => {
                let flagged = |flag, value| Value::Fields(vec![Value::Scalar(flag), value]);
                (flagged(FALSE, self.blank(element)), start.map(|start| flagged(TRUE, start.clone())))
            }
            Grouping::Componentwise(ops) => {
                let count = self.product(&array.extents).as_int().filter(|_| start.is_some());
                let is_short = count.is_some_and(|count| count <= SHORT) && !self.program.reproducible;
                let types = element.leaves().into_iter().map(|leaf| leaf.scalar());
                let types =
                    ops.iter().zip(types).map(|(&op, ty)| if is_short { ty } else { total_type(op, ty) });
                self.componentwise(ops, &types.collect::<Vec<_>>(), start)
            }
        };
        Some(Monoid { op, grouping, element, neutral, start })
    }

    /// The neutral element and the start. A start that is the same when taken twice can begin every part.
    fn componentwise(
        &mut self,
        ops: &[Binary],
        types: &[ScalarType],
        start: Option<&Value>,
    ) -> (Value, Option<Value>) {
        let identities: Vec<_> =
            ops.iter().zip(types).map(|(&op, &ty)| Atom::Const(identity(op, ty))).collect();
        let Some(start) = start.map(|start| self.atoms(start, Passing::Leaves)) else {
            return (flat(identities), None);
        };
        let start = self.converted(start, types.iter().copied());
        let may_repeat = |(&op, &atom): (&Binary, &Atom)| match (op, atom) {
            (Binary::Min | Binary::Max | Binary::And | Binary::Or, _) => true,
            (_, Atom::Const(value)) => op.apply(value, value) == value && value.to_f64().is_finite(),
            _ => false,
        };
        if ops.iter().zip(&start).all(may_repeat) {
            (flat(start), None)
        } else {
            (flat(identities), Some(flat(start)))
        }
    }

    /// The total of one element.
    pub fn lift(&mut self, monoid: &Monoid, element: Value) -> Value {
        match monoid.grouping {
            Grouping::Associative => Value::Fields(vec![Value::Scalar(TRUE), element]),
            Grouping::Componentwise(ops) => {
                let types = monoid.element.leaves().into_iter().map(|leaf| leaf.scalar());
                let identities: Vec<_> =
                    ops.iter().zip(types).map(|(&op, ty)| Atom::Const(identity(op, ty))).collect();
                let term =
                    self.invoke(monoid.op, [Passing::Leaves.value(monoid.element, &identities), element]);
                self.as_total(monoid, &term)
            }
            _ => element,
        }
    }

    /// The total of a part that has only `term` so far.
    pub fn opening(&mut self, monoid: &Monoid, term: Value) -> Value {
        match monoid.grouping {
            Grouping::Seeded => self.join(monoid, [monoid.neutral.clone(), term]),
            _ => term,
        }
    }

    /// A result of a componentwise operator, as a total.
    pub fn as_total(&mut self, monoid: &Monoid, value: &Value) -> Value {
        let (atoms, types) = (self.atoms(value, Passing::Leaves), monoid.neutral.ty(&self.vars).leaves());
        flat(self.converted(atoms, types.iter().map(|leaf| leaf.scalar())))
    }

    /// The total of element number `position` of a scan, which for the first includes the start.
    pub fn lift_at(&mut self, monoid: &Monoid, element: Value, position: Atom) -> Value {
        let total = self.lift(monoid, element);
        let is_first = if monoid.start.is_some() { self.binary(Binary::Eq, position, ZERO) } else { FALSE };
        self.either(is_first, |this| this.after_start(monoid, total.clone()), |_| total.clone())
    }

    pub fn join(&mut self, monoid: &Monoid, [earlier, later]: [Value; 2]) -> Value {
        match monoid.grouping {
            Grouping::Associative => {
                let [a, b] = [&earlier, &later].map(|total| total.clone().into_fields());
                let both = |this: &mut Self| {
                    let joined = this.invoke(monoid.op, [a[1].clone(), b[1].clone()]);
                    Value::Fields(vec![Value::Scalar(TRUE), joined])
                };
                self.either(a[0].scalar(), |this| this.either(b[0].scalar(), both, |_| earlier), |_| later)
            }
            Grouping::Componentwise(ops) => {
                let pairs = ops.iter().zip(earlier.into_fields()).zip(later.into_fields());
                flat(pairs.map(|((&op, a), b)| self.binary(op, a.scalar(), b.scalar())).collect())
            }
            _ => self.invoke(monoid.op, [earlier, later]),
        }
    }

    fn after_start(&mut self, monoid: &Monoid, total: Value) -> Value {
        match monoid.start.clone() {
            Some(start) => self.join(monoid, [start, total]),
            None => total,
        }
    }

    fn result_of(&mut self, monoid: &Monoid, total: Value) -> Value {
        let total = if *monoid.grouping == Grouping::Associative {
            total.into_fields().swap_remove(1)
        } else {
            total
        };
        let (atoms, types) = (self.atoms(&total, Passing::Leaves), monoid.element.leaves());
        Passing::Leaves.value(monoid.element, &self.converted(atoms, types.iter().map(|leaf| leaf.scalar())))
    }

    /// The array of the results that `totals` stand for.
    pub fn results_of(&mut self, monoid: &Monoid, mut totals: Array) -> Array {
        if self.widens(monoid) {
            totals = self.collect(&totals.extents, |this, point| {
                let total = this.cell(&totals, point);
                this.result_of(monoid, total)
            });
        } else if *monoid.grouping == Grouping::Associative {
            totals.columns.remove(0);
        }
        Array { element: monoid.element.clone(), ..totals }
    }

    /// Whether its totals have wider floats than its results.
    pub fn widens(&self, monoid: &Monoid) -> bool {
        matches!(monoid.grouping, Grouping::Componentwise(_))
            && monoid.neutral.ty(&self.vars).leaves() != monoid.element.leaves()
    }

    fn converted(&mut self, atoms: Vec<Atom>, types: impl Iterator<Item = ScalarType>) -> Vec<Atom> {
        let convert = |(atom, ty)| match self.vars.type_of(atom).scalar() == ty {
            true => atom,
            false => self.unary(Unary::Convert(ty), atom),
        };
        atoms.into_iter().zip(types).map(convert).collect()
    }

    /// The results of a sink that reduces or `scans` every element of `array`.
    fn drain(&mut self, array: &Array, monoid: &Monoid, scans: bool) -> Vec<Var> {
        let operator = self.operator(&monoid.neutral, |this, operands| this.join(monoid, operands));
        self.pass(&array.extents, |this, point, outlets| {
            let element = this.cell(array, point);
            let (sink, total) = match scans {
                true => (SinkKind::Scan(operator), this.lift_at(monoid, element, point.flat)),
                false => (SinkKind::Reduce(operator), this.lift(monoid, element)),
            };
            let values = this.atoms(&total, Passing::Leaves);
            this.put(outlets, sink, values)
        })
    }

    /// Scalars replace the cells of a copy one by one. Arrays, whose lengths may differ, are appended.
    fn scan_in_order(&mut self, array: &Array, start: &Value, op: &Callable) -> Array {
        let (element, cells) = (&array.element, self.contiguous(array.clone()));
        let cells = Array { extents: vec![self.product(&cells.extents)], ..cells };
        let prefixes = if holds_arrays(element) { self.array_of(element, &[]) } else { self.copy(&cells) };
        let state = Value::Fields(vec![start.clone(), Value::Array(prefixes)]);
        let state = self.fold(cells.length(), state, |this, position, state| {
            let (state, next) = (state.into_fields(), this.nth(&cells, position));
            let (total, prefixes) =
                (this.invoke(op, [state[0].clone(), next]), state[1].clone().into_array());
            let prefixes = if holds_arrays(element) {
                let last = this.array_of(element, std::slice::from_ref(&total));
                this.append_all(vec![prefixes, last])
            } else {
                let columns =
                    this.update_cell(&prefixes, position, |_, _| total.clone()).into_array().columns;
                Array { columns, ..prefixes }
            };
            Value::Fields(vec![total, Value::Array(prefixes)])
        });
        Array { extents: array.extents.clone(), ..state.into_fields().swap_remove(1).into_array() }
    }
}

fn flat(atoms: Vec<Atom>) -> Value {
    Value::Fields(atoms.into_iter().map(Value::Scalar).collect())
}
