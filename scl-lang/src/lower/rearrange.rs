//! The forms that move elements about, or change how they are nested.

use super::Lowerer;
use super::instance::Callable;
use super::value::{Array, ONE, Rows, TRUE, Value, ZERO, holds_arrays};
use crate::data::LeafType;
use crate::fault::FaultKind;
use crate::ir::{Atom, Op, Operator, SinkKind, Stmt, Var};
use crate::scalar::Binary;
use crate::types::{ScalarType, Type};

const POSITIONS: LeafType = LeafType::Column(ScalarType::Int);

impl Lowerer<'_> {
    /// Code that `grows` the first array again and again does so in place. Otherwise one parallel pass is faster.
    pub fn concat(&mut self, arrays: Vec<Array>, grows: bool) -> Array {
        let repeats = self.context.in_loop || self.context.nested;
        if holds_arrays(&arrays[0].element) || (grows && repeats && !arrays[0].borrowed) {
            return self.append_all(arrays);
        }
        let mut starts = vec![ZERO];
        for (position, array) in arrays.iter().enumerate() {
            starts.push(self.joint_length(starts[position], array.length()));
        }
        let whole = self
            .collect(&starts[arrays.len()..], |this, point| this.concatenated(&arrays, &starts, point.flat));
        if let Some(Stmt { op: Op::Pass(pass), .. }) = self.open.last_mut().and_then(|block| block.last_mut())
        {
            pass.piecewise = arrays.len() > 1;
        }
        whole
    }

    pub fn flatten(&mut self, array: Array) -> Array {
        let array = self.contiguous(array);
        match &array.element {
            Type::Array { rank, element } if array.extents.len() == 1 => {
                let rows = Rows::new(*rank, &array.columns);
                let (start, length) = self.items_of(rows.offsets, array.start, array.length());
                let items = Array::whole((**element).clone(), rows.items.to_vec(), vec![length]);
                Array { start, borrowed: array.borrowed, ..items }
            }
            _ => Array { extents: vec![self.product(&array.extents)], ..array },
        }
    }

    pub fn segment(&mut self, array: Array, lengths: &Array, ty: &Type) -> Array {
        let array = self.contiguous(array);
        let (mut offsets, each_fits) = self.pass(&lengths.extents, |this, point, outlets| {
            let length = this.cell(lengths, point).scalar();
            this.check_not_negative(length);
            // Without this, huge lengths could wrap around to the right total.
            let fits = this.at_most(length, array.length());
            let all = Operator::of(Binary::And, TRUE, &mut this.vars, this.context.site);
            (this.put_length(outlets, length), this.put(outlets, SinkKind::Reduce(all), vec![fits])[0])
        });
        let total = self.load(offsets, lengths.length());
        let adds_up = self.binary(Binary::Eq, total, array.length());
        let holds = self.and(adds_up, each_fits.into());
        self.check(holds, FaultKind::SegmentLengths, &[total, array.length()]);
        if array.start != ZERO {
            let count = self.add(lengths.length(), ONE);
            let shifted = self.collect(&[count], |this, point| {
                let offset = this.load(offsets, point.flat);
                Value::Scalar(this.add(array.start, offset))
            });
            offsets = shifted.columns[0];
        }
        let Type::Array { element: row, .. } = ty else { unreachable!("bug in spp: segments of type {ty}") };
        let columns = [vec![offsets], array.columns].concat();
        Array { borrowed: array.borrowed, ..Array::whole((**row).clone(), columns, lengths.extents.clone()) }
    }

    pub fn reshape(&mut self, array: Array, extents: Vec<Atom>) -> Array {
        self.check_shape(&extents);
        let (cells, length) = (self.product(&extents), self.product(&array.extents));
        let holds = self.binary(Binary::Eq, cells, length);
        self.check(holds, FaultKind::Reshape, &[cells, length]);
        Array { extents, ..self.contiguous(array) }
    }

    pub fn group_by(&mut self, array: &Array, groups: Atom, key: &Callable) -> Array {
        self.check_shape(&[groups]);
        let keys = self.keys(array, key);
        let (offsets, members) = self.group(&keys, groups);
        let items = self.permute(array, members);
        Array::whole(Type::array(items.element), [vec![offsets], items.columns].concat(), vec![groups])
    }

    pub fn sort(&mut self, array: Array, key: Option<&Callable>) -> Array {
        let keys = match key {
            Some(key) => self.keys(&array, key).columns,
            None => self.columns_from_zero(&array),
        };
        let length = array.length();
        match keys[..] {
            [] => array,
            [only] if key.is_none() => {
                let sorted = self.emit(Op::Sort { length, keys, direct: true }, [self.vars.ty(only)]);
                Array::whole(array.element, sorted, array.extents)
            }
            _ => {
                let order = self.emit(Op::Sort { length, keys, direct: false }, [POSITIONS]);
                self.permute(&array, order[0])
            }
        }
    }

    /// Element `index` of `arrays` laid end to end, each from its entry in `starts`.
    fn concatenated(&mut self, arrays: &[Array], starts: &[Atom], index: Atom) -> Value {
        if let [only] = arrays {
            let index = self.sub(index, starts[0]);
            return self.nth(only, index);
        }
        let middle = arrays.len() / 2;
        let in_front = self.less(index, starts[middle]);
        self.either(
            in_front,
            |this| this.concatenated(&arrays[..middle], starts, index),
            |this| this.concatenated(&arrays[middle..], &starts[middle..], index),
        )
    }

    fn keys(&mut self, array: &Array, key: &Callable) -> Array {
        self.collect(&array.extents, |this, point| {
            let element = this.cell(array, point);
            this.invoke(key, [element])
        })
    }

    /// The offsets and the members of each group.
    pub fn group(&mut self, keys: &Array, groups: Atom) -> (Var, Var) {
        let op = Op::Group { length: keys.length(), keys: self.columns_from_zero(keys)[0], groups };
        let results = self.emit(op, [POSITIONS; 2]);
        (results[0], results[1])
    }

    fn permute(&mut self, array: &Array, order: Var) -> Array {
        self.collect(&array.extents, |this, point| {
            let index = this.load(order, point.flat);
            this.nth(array, index)
        })
    }
}
