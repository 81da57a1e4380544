//! The cost of each built-in form, in terms of that of the function that it is given.

use scl_lang::source::Span;
use scl_lang::tree::{Closure, Expr, Form};

use super::counter::{Cost, Counter, Counting, Meter};
use super::formula::{Formula, Symbol, Unknown};
use super::shape::{Array, Shape, element_bytes, element_type};

/// A closure with the shapes of what it captured.
struct Bound<'p>(&'p Closure, Vec<Shape>, Span);

impl<'p> Counter<'p> {
    pub fn form(&mut self, form: &'p Form, whole: &'p Expr) -> Counting {
        let span = whole.span;
        Ok(match form {
            Form::Extent(array, axis) => {
                self.array(array)?.extents.get(*axis).cloned().map_or(Shape::Opaque, Shape::number)
            }
            Form::Tabulate { extents, f } => {
                let (extents, f) = (self.sizes(extents)?, self.bind(f, span)?);
                let element = self.at_each(&extents, Vec::new(), &|this, indices| this.apply(&f, indices))?;
                Shape::computed(extents, element)
            }
            Form::Map { arrays, indexed, f, .. } => self.map(arrays, *indexed, f, span)?,
            Form::Reduce { array, neutral, op } => self.fold(array, neutral, op)?.element,
            Form::Scan { array, neutral, op } => Shape::Array(Box::new(self.fold(array, neutral, op)?)),
            Form::Filter { array, keep } => {
                let array = self.keyed(array, Some(keep))?;
                Shape::computed(
                    vec![Symbol::Unknown(Unknown::Kept, span).into()],
                    array.element.without_means(),
                )
            }
            Form::Concat(parts) => {
                let parts = parts.iter().map(|part| self.swept(part)).collect::<Counting<_>>()?;
                Shape::Array(Box::new(self.concatenated(parts, whole)))
            }
            Form::Flatten(array) => Shape::Array(Box::new(flattened(self.array(array)?))),
            Form::Segment { array, lengths } => in_rows(self.array(array)?, self.swept(lengths)?.count()),
            Form::Reshape { array, extents } => {
                let array = self.array(array)?;
                Shape::Array(Box::new(Array { extents: self.sizes(extents)?, ..array }))
            }
            Form::Scatter { array, indices, values, op } => self.scatter([array, indices, values], op)?,
            Form::GroupBy { array, groups, key } => {
                let (array, groups) = (self.keyed(array, Some(key))?, self.size(groups)?);
                self.cost.add(Meter::Operations, &(&array.count() + &groups));
                in_rows(Array { stored: false, ..array }, groups)
            }
            Form::SortBy { array: unsorted, key } => {
                let array = self.keyed(unsorted, key.as_ref())?;
                let steps = &array.count() * &Formula::apply("log2", vec![array.count()]);
                self.cost.add(Meter::Operations, &steps);
                self.cost.add(Meter::Bytes, &(&steps * (2.0 * element_bytes(element_type(&unsorted.ty)))));
                Shape::computed(array.extents, array.element)
            }
            // The cells at the edge, which are only copied, count as the others do.
            Form::Stencil { array, f, .. } => {
                let (array, f) = (self.array(array)?, self.bind(f, span)?);
                let inner =
                    self.at_each(&array.extents, Vec::new(), &|this, indices| this.apply(&f, indices))?;
                Shape::computed(
                    array.extents,
                    self.any_of(vec![array.element, inner], element_type(&whole.ty), span),
                )
            }
            Form::Pipe { items, stages } => {
                let mut items = self.swept(items)?;
                for stage in stages {
                    items.element = self.each(&items, &stage.f, span)?;
                }
                Shape::computed(items.extents, items.element)
            }
            Form::Partition(parts) => {
                Shape::Fields(parts.iter().map(|part| self.once(part, span)).collect::<Counting<_>>()?)
            }
            Form::Propagate { plain, .. } => self.once(plain, span)?,
            Form::Choose(alternatives) => self.dearest(alternatives, whole)?,
            Form::Spmd(f) => {
                let f = self.bind(f, span)?;
                let element = self.repeat(&workers(), |this, me| this.apply(&f, vec![Shape::Number(me)]))?;
                Shape::computed(vec![workers()], element)
            }
            Form::Barrier => Shape::UNIT,
            Form::Broadcast { value, from } => {
                self.stored(value).and_then(|value| self.expr(from).map(|_| value))?
            }
            Form::AllReduce { value, op } => {
                let (value, op) = (self.stored(value)?, self.bind(op, span)?);
                self.repeat(&workers(), |this, _| this.apply(&op, vec![value.clone(), value]))?
                    .without_values()
            }
            Form::SplitTeam { colour, f } => {
                let f = self.expr(colour).and_then(|_| self.bind(f, span))?;
                self.apply(&f, vec![Shape::Opaque])?
            }
            Form::TeamSize => Shape::Number(workers()),
            Form::TeamChildren => Shape::Number(Symbol::Size(usize::MAX, "team().children".into()).into()),
        })
    }

    /// An array whose every element is read.
    pub fn swept(&mut self, expr: &'p Expr) -> Counting<Array> {
        let array = self.array(expr)?;
        self.read(&array, &expr.ty, &array.count());
        Ok(array)
    }

    pub fn concatenated(&self, parts: Vec<Array>, whole: &Expr) -> Array {
        let length = parts.iter().fold(Formula::default(), |length, part| &length + &part.count());
        let elements = parts.into_iter().filter(|part| !part.count().is_zero()).map(|part| part.element);
        let element = self.any_of(elements.collect(), element_type(&whole.ty), whole.span);
        Array { extents: vec![length], element, stored: false }
    }

    fn map(&mut self, arrays: &'p [Expr], indexed: bool, f: &'p Closure, span: Span) -> Counting {
        let arrays: Vec<Array> = arrays.iter().map(|array| self.swept(array)).collect::<Counting<_>>()?;
        let (extents, f) = (arrays[0].extents.clone(), self.bind(f, span)?);
        for (own, other) in arrays[1..].iter().flat_map(|array| extents.iter().zip(&array.extents)) {
            self.equate(own, other);
        }
        let element = self.at_each(&extents, Vec::new(), &|this, indices| {
            let elements = arrays.iter().map(|array| array.element.clone());
            this.apply(&f, indices.into_iter().filter(|_| indexed).chain(elements).collect())
        })?;
        Ok(Shape::computed(extents, element))
    }

    /// The array of partial results.
    fn fold(&mut self, array: &'p Expr, neutral: &'p Expr, op: &'p Closure) -> Counting<Array> {
        let (elements, start, op) = (self.swept(array)?, self.expr(neutral)?, self.bind(op, array.span)?);
        let so_far = self.any_of(vec![start, elements.element.clone()], &neutral.ty, array.span);
        let operands = vec![so_far.without_values(), elements.element.without_values()];
        let combined = self.repeat(&elements.count(), |this, _| this.apply(&op, operands))?;
        // An operator that changes the size of an array would change it again at each element.
        let unknown = |_, _: &Formula, _: &Formula| Symbol::Unknown(Unknown::Size, array.span).into();
        let element = so_far.without_values().join(&combined, ("", &neutral.ty), &unknown);
        Ok(Array { extents: elements.extents, element, stored: false })
    }

    /// An array that is read whole, and each of whose elements is given to `key`.
    fn keyed(&mut self, expr: &'p Expr, key: Option<&'p Closure>) -> Counting<Array> {
        let array = self.swept(expr)?;
        key.map(|key| self.each(&array, key, expr.span)).transpose().map(|_| array)
    }

    fn scatter(&mut self, [target, indices, values]: [&'p Expr; 3], op: &'p Closure) -> Counting {
        let (array, count) = (self.swept(target)?, self.swept(indices)?.count());
        let operands = vec![array.element.without_values(), self.swept(values)?.element.without_values()];
        let op = self.bind(op, target.span)?;
        let element = self.repeat(&count, |this, _| this.apply(&op, operands))?;
        // Each value reads its target and writes it back.
        self.cost.add(Meter::Bytes, &(&count * (2.0 * element_bytes(element_type(&target.ty)))));
        let element = self.any_of(vec![array.element, element], element_type(&target.ty), target.span);
        Ok(Shape::computed(array.extents, element))
    }

    fn dearest(&mut self, alternatives: &'p [Closure], whole: &Expr) -> Counting {
        let (mut results, mut dearest) = (Vec::new(), Cost::default());
        for alternative in alternatives {
            let (result, cost) = self.apart(|this| this.once(alternative, whole.span))?;
            results.push(result);
            dearest = dearest.cover(cost);
        }
        self.spend(dearest).map(|()| self.any_of(results, &whole.ty, whole.span))
    }

    /// The mean result of `body` over an index space, of which `indices` are fixed.
    fn at_each(
        &mut self,
        extents: &[Formula],
        mut indices: Vec<Shape>,
        body: &dyn Fn(&mut Self, Vec<Shape>) -> Counting,
    ) -> Counting {
        let Some(extent) = extents.get(indices.len()) else { return body(self, indices) };
        self.repeat(extent, |this, index| {
            indices.push(Shape::Number(index));
            this.at_each(extents, indices, body)
        })
    }

    fn each(&mut self, array: &Array, f: &'p Closure, span: Span) -> Counting {
        let f = self.bind(f, span)?;
        self.repeat(&array.count(), |this, _| this.apply(&f, vec![array.element.clone()]))
    }

    fn once(&mut self, f: &'p Closure, span: Span) -> Counting {
        let f = self.bind(f, span)?;
        self.apply(&f, Vec::new())
    }

    fn bind(&mut self, closure: &'p Closure, span: Span) -> Counting<Bound<'p>> {
        Ok(Bound(closure, self.stored_exprs(&closure.captured)?, span))
    }

    fn apply(&mut self, Bound(closure, captured, span): &Bound<'p>, arguments: Vec<Shape>) -> Counting {
        self.call(closure.function, captured.iter().cloned().chain(arguments).collect(), *span)
    }
}

fn workers() -> Formula {
    Symbol::Size(usize::MAX, "team().size".into()).into()
}

fn flattened(outer: Array) -> Array {
    match &outer.element {
        Shape::Array(inner) if outer.extents.len() == 1 => {
            Array { extents: vec![&outer.count() * &inner.count()], ..*inner.clone() }
        }
        _ => Array { extents: vec![outer.count()], ..outer },
    }
}

fn in_rows(array: Array, rows: Formula) -> Shape {
    let row = Array { extents: vec![&array.count() * &rows.power(-1)], ..array };
    Shape::Array(Box::new(Array {
        extents: vec![rows],
        stored: row.stored,
        element: Shape::Array(Box::new(row)),
    }))
}
