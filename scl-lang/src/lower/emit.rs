//! Writes statements into the open block. Constants fold on the way, so that later choices can see them.

use super::Lowerer;
use super::value::{Array, ONE, Passing, Value, ZERO, parts_of};
use crate::data::LeafType;
use crate::fault::FaultKind;
use crate::ir::{Atom, Block, Op, Pass, Stmt, Var};
use crate::scalar::{Binary, Scalar, Unary};
use crate::simplify::fold;
use crate::types::{ScalarType, Type};

/// So many arrays of this length that an int cannot count their elements fit in no memory.
const SHORT: i64 = 1 << 20;

impl Lowerer<'_> {
    pub fn fresh(&mut self, types: impl IntoIterator<Item = LeafType>) -> Vec<Var> {
        types.into_iter().map(|ty| self.vars.add(ty, None)).collect()
    }

    pub fn fresh_int(&mut self) -> Var {
        self.vars.add(LeafType::Scalar(ScalarType::Int), None)
    }

    pub fn push(&mut self, results: Vec<Var>, op: Op) {
        let stmt = Stmt { results, op, site: self.context.site };
        self.open.last_mut().expect("bug in spp: no block is open").push(stmt);
    }

    pub fn emit(&mut self, op: Op, types: impl IntoIterator<Item = LeafType>) -> Vec<Var> {
        let results = self.fresh(types);
        self.push(results.clone(), op);
        results
    }

    /// The block of what `body` emits and yields.
    pub fn nest(&mut self, body: impl FnOnce(&mut Self) -> Vec<Atom>) -> Block {
        self.extend(Vec::new(), body)
    }

    /// The block of `stmts`, followed by what `body` emits and yields.
    pub fn extend(&mut self, stmts: Vec<Stmt>, body: impl FnOnce(&mut Self) -> Vec<Atom>) -> Block {
        self.open.push(stmts);
        let yields = body(self);
        Block { stmts: self.open.pop().unwrap_or_default(), yields }
    }

    /// An operation with one scalar result.
    pub fn compute(&mut self, op: Op) -> Atom {
        fold::locally(&op).unwrap_or_else(|| {
            let ty = op.scalar_result(&self.vars).expect("bug in spp: not a scalar operation");
            self.emit(op, [LeafType::Scalar(ty)])[0].into()
        })
    }

    pub fn unary(&mut self, op: Unary, a: Atom) -> Atom {
        self.compute(Op::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Atom, b: Atom) -> Atom {
        self.compute(Op::Binary(op, a, b))
    }

    pub fn add(&mut self, a: Atom, b: Atom) -> Atom {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: Atom, b: Atom) -> Atom {
        self.binary(Binary::Sub, a, b)
    }

    pub fn less(&mut self, a: Atom, b: Atom) -> Atom {
        self.binary(Binary::Lt, a, b)
    }

    pub fn at_most(&mut self, a: Atom, b: Atom) -> Atom {
        self.binary(Binary::Le, a, b)
    }

    pub fn and(&mut self, a: Atom, b: Atom) -> Atom {
        self.binary(Binary::And, a, b)
    }

    /// Whether `low <= x < high`.
    pub fn within(&mut self, low: Atom, x: Atom, high: Atom) -> Atom {
        let (above, below) = (self.at_most(low, x), self.less(x, high));
        self.and(above, below)
    }

    pub fn select(&mut self, condition: Atom, a: Atom, b: Atom) -> Atom {
        self.compute(Op::Select(condition, a, b))
    }

    pub fn product(&mut self, factors: &[Atom]) -> Atom {
        factors.iter().fold(ONE, |product, &factor| self.binary(Binary::Mul, product, factor))
    }

    pub fn load(&mut self, column: Var, index: Atom) -> Atom {
        self.compute(Op::Load { column, index })
    }

    /// The results of [`Op::Team`].
    pub fn team(&mut self) -> [Atom; 3] {
        let results = [(); 3].map(|()| self.fresh_int());
        self.push(results.to_vec(), Op::Team);
        results.map(Atom::from)
    }

    pub fn literal(&mut self, ty: ScalarType, atoms: Vec<Atom>) -> Var {
        self.emit(Op::Literal(atoms), [LeafType::Column(ty)])[0]
    }

    pub fn check(&mut self, holds: Atom, fault: FaultKind, values: &[Atom]) {
        if holds != Atom::bool(true) {
            self.push(Vec::new(), Op::Check { holds, fault, values: values.to_vec() });
        }
    }

    pub fn check_same_shape(&mut self, a: &[Atom], b: &[Atom]) {
        for (&a, &b) in a.iter().zip(b).filter(|(a, b)| a != b) {
            self.push(Vec::new(), Op::SameSize(a, b));
        }
    }

    pub fn check_not_negative(&mut self, size: Atom) {
        let holds = self.at_most(ZERO, size);
        self.check(holds, FaultKind::NegativeSize, &[size]);
    }

    /// Checks that an array could have this shape.
    pub fn check_shape(&mut self, extents: &[Atom]) {
        if matches!(extents, [length] if self.lengths.contains(length)) {
            return;
        }
        extents.iter().for_each(|&extent| self.check_not_negative(extent));
        let mut room = Atom::int(Pass::MOST_POINTS);
        let mut empty = Atom::bool(false);
        for &extent in &extents[1..] {
            room = self.binary(Binary::Div, room, extent);
            let none = self.binary(Binary::Eq, extent, ZERO);
            empty = self.binary(Binary::Or, empty, none);
        }
        let fits = self.at_most(extents[0], room);
        let holds = self.binary(Binary::Or, empty, fits);
        let cells = if extents.len() == 1 { extents[0] } else { Atom::int(i64::MAX) };
        self.check(holds, FaultKind::OutOfMemory, &[cells]);
    }

    /// The length of two arrays end to end. If nothing reads their elements, no lack of memory would stop it from
    /// wrapping around.
    pub fn joint_length(&mut self, a: Atom, b: Atom) -> Atom {
        let sum = self.add(a, b);
        // Reaching the limit an element at a time would take for ever.
        if ![a, b].iter().any(|length| length.as_int().is_some_and(|length| length <= SHORT)) {
            let fits = self.at_most(sum, Atom::int(Pass::MOST_POINTS));
            self.check(fits, FaultKind::OutOfMemory, &[sum]);
        }
        sum
    }

    /// Checks that `count` rows of this `length` could lie end to end.
    pub fn check_row(&mut self, length: Atom, count: Atom) {
        if length.as_int().is_none_or(|length| length > SHORT) && !self.counted.contains(&length) {
            let room = self.binary(Binary::Div, Atom::int(4 * Pass::MOST_POINTS), count);
            let fits = self.at_most(length, room);
            self.check(fits, FaultKind::OutOfMemory, &[length]);
        }
    }

    /// Some value of this type: zeros and empty arrays.
    pub fn blank(&mut self, ty: &Type) -> Value {
        match ty {
            Type::Scalar(ty) => Value::Scalar(Atom::Const(Scalar::zero(*ty))),
            Type::Array { rank, element } => {
                let columns = self.empty_columns(element);
                Value::Array(Array::whole((**element).clone(), columns, vec![ZERO; *rank]))
            }
            _ => Value::Fields(ty.fields().into_iter().map(|field| self.blank(field)).collect()),
        }
    }

    pub fn empty_columns(&mut self, element: &Type) -> Vec<Var> {
        let parts = parts_of(element).into_iter();
        parts.flat_map(|part| self.literal_columns(part, &[])).collect()
    }

    /// Spells `value` as atoms, copying the arrays that `passing` cannot describe as they lie.
    pub fn atoms(&mut self, value: &Value, passing: Passing) -> Vec<Atom> {
        let mut atoms = Vec::new();
        for part in value.parts() {
            let Value::Array(array) = part else {
                atoms.push(part.scalar());
                continue;
            };
            let array = self.contiguous(array.clone());
            let columns = match passing {
                Passing::Leaves => self.columns_from_zero(&array),
                Passing::WithStarts => {
                    atoms.push(array.start);
                    array.columns
                }
            };
            atoms.extend(array.extents);
            atoms.extend(columns.into_iter().map(Atom::from));
        }
        atoms
    }
}
