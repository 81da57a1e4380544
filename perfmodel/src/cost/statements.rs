//! Counts statements. A branch costs what its dearer side does, and a loop what a trip does once its sizes have settled.

use scl_lang::scalar::{Binary, Scalar};
use scl_lang::source::Span;
use scl_lang::tree::{Access, Attribute, Block, Expr, ExprKind, Form, LocalId, Stmt, StmtKind};
use scl_lang::types::Type;

use super::counter::{Cost, Counter, Counting, Exhausted, Meter, as_array};
use super::formula::{Formula, Symbol, Unknown};
use super::shape::{Array, Shape, element_bytes, element_type};

impl<'p> Counter<'p> {
    pub fn block(&mut self, block: &'p Block) -> Counting {
        self.statements(&block.stmts)?;
        block.result.as_ref().filter(|_| !self.frame.left).map_or(Ok(Shape::UNIT), |result| self.expr(result))
    }

    pub fn conditional(&mut self, whole: &Expr, condition: &'p Expr, sides: [&'p Block; 2]) -> Counting {
        if let Shape::Constant(Scalar::Bool(holds)) = self.expr(condition)? {
            return self.block(sides[usize::from(!holds)]);
        }
        let (before, mut dearest) = (self.frame.locals.clone(), Cost::default());
        let (mut results, mut states) = (Vec::new(), Vec::new());
        self.branches += 1;
        for side in sides {
            let (result, cost) = self.apart(|this| this.block(side))?;
            let state = std::mem::replace(&mut self.frame.locals, before.clone());
            dearest = dearest.cover(cost);
            if !std::mem::take(&mut self.frame.left) {
                results.push(result);
                states.push(state);
            }
        }
        self.branches -= 1;
        self.frame.left = states.is_empty();
        let joined =
            states.into_iter().reduce(|a, b| self.join(&a, &b, whole.span, &|a, b| self.greater(a, b)));
        self.frame.locals = joined.unwrap_or(before);
        self.spend(dearest).map(|()| self.any_of(results, &whole.ty, whole.span))
    }

    fn statements(&mut self, stmts: &'p [Stmt]) -> Counting<()> {
        stmts.iter().try_for_each(|stmt| if self.frame.left { Ok(()) } else { self.statement(stmt) })
    }

    fn statement(&mut self, stmt: &'p Stmt) -> Counting<()> {
        match &stmt.kind {
            StmtKind::Let(local, value) => self.frame.locals[local.0] = self.stored(value)?,
            StmtKind::Assign { local, path, value } => self.assign(*local, path, value)?,
            StmtKind::Expr(value) | StmtKind::Output { value, .. } => drop(self.stored(value)?),
            StmtKind::While { condition, body } => {
                let trips = Symbol::Unknown(Unknown::Trips, stmt.span).into();
                self.repeat_trips(&trips, stmt.span, &|this, _| {
                    this.expr(condition).and_then(|_| this.block(body))
                })?;
            }
            StmtKind::For { counter, start, end, step, body } => {
                let [start, end, step] = [self.expr(start)?, self.expr(end)?, self.expr(step)?];
                let trips =
                    trips(&start, &end, &step).unwrap_or(Symbol::Unknown(Unknown::Trips, stmt.span).into());
                self.repeat_trips(&trips, stmt.span, &|this, index| {
                    let way = Shape::Number(index).binary(Binary::Mul, &step);
                    this.frame.locals[counter.0] = start.binary(Binary::Add, &way);
                    this.block(body)
                })?;
            }
            StmtKind::ForEach { element, array, body } => {
                let array = self.swept(array)?;
                self.repeat_trips(&array.count(), stmt.span, &|this, _| {
                    this.frame.locals[element.0] = array.element.clone();
                    this.block(body)
                })?;
            }
            StmtKind::Break | StmtKind::Continue => {
                self.frame.jumped.push(self.frame.locals.clone());
                self.frame.left = true;
            }
            StmtKind::Return(value) => {
                let value = self.expr(value)?;
                self.frame.returned.push(value);
                self.frame.left = true;
            }
            StmtKind::Assert { condition, .. } => self.assertion(condition)?,
            StmtKind::Print { values, .. } => drop(self.exprs(values)?),
            StmtKind::Attributed(attributes, stmts) => {
                for attribute in attributes {
                    if let Attribute::Expect(trips) = attribute {
                        self.expected.extend(stmts.iter().map(|stmt| (stmt.span, trips.span)));
                    }
                }
                self.statements(stmts)?;
            }
        }
        Ok(())
    }

    /// Checking the sizes of arguments is no work worth counting, but it may show two of them to be equal.
    fn assertion(&mut self, condition: &'p Expr) -> Counting<()> {
        let ((), mut cost) = self.apart(|this| {
            let ExprKind::Binary(Binary::Eq, a, b) = &condition.kind else {
                return this.expr(condition).map(drop);
            };
            if let Some((a, b)) = this.expr(a)?.formula().zip(this.expr(b)?.formula()) {
                this.equate(&a, &b);
            }
            Ok(())
        })?;
        cost.0.retain(|meter, amount| *meter != Meter::Operations || amount.as_constant().is_none());
        self.spend(cost)
    }

    fn assign(&mut self, local: LocalId, path: &'p [Access], value: &'p Expr) -> Counting<()> {
        let new = if let ExprKind::Form(form) = &value.kind
            && let Form::Concat(parts) = &**form
            && let [first, rest @ ..] = &parts[..]
            && is_place(first, local, path)
        {
            self.appended(first, rest, value)?
        } else {
            self.expr(value)?
        };
        let (old, ty) = (self.frame.locals[local.0].clone(), &self.frame.declared[local.0].ty);
        self.frame.locals[local.0] = self.updated((old, ty), path, (new, value))?;
        Ok(())
    }

    /// `xs = concat(xs, …)` leaves the elements of `xs` where they are.
    fn appended(&mut self, first: &'p Expr, rest: &'p [Expr], whole: &Expr) -> Counting {
        let mut parts = vec![self.array(first)?];
        for part in rest {
            let mut added = Shape::Array(Box::new(self.swept(part)?));
            self.cost.add(Meter::Bytes, &added.store(&part.ty, true));
            parts.push(as_array(added, &part.ty, part.span));
        }
        Ok(Shape::Array(Box::new(Array { stored: true, ..self.concatenated(parts, whole) })))
    }

    /// `old` with `new` at the end of `path`.
    fn updated(
        &mut self,
        (old, ty): (Shape, &'p Type),
        path: &'p [Access],
        (mut new, value): (Shape, &Expr),
    ) -> Counting {
        match (path, old) {
            ([], _) => {
                self.cost.add(Meter::Bytes, &new.store(ty, false));
                Ok(new)
            }
            ([Access::Field(index), rest @ ..], Shape::Fields(mut fields)) if *index < fields.len() => {
                fields[*index] =
                    self.updated((fields[*index].clone(), ty.fields()[*index]), rest, (new, value))?;
                Ok(Shape::Fields(fields))
            }
            ([Access::Index(subscripts, _), rest @ ..], Shape::Array(mut array)) => {
                let (view, element) = (self.view(&array, subscripts)?, element_type(ty));
                let written = Array { extents: view, ..*array.clone() };
                if let (Shape::Array(source), false) =
                    (&new, written.extents.is_empty() || value.ty == *element)
                {
                    self.read(source, &value.ty, &written.count());
                    new = source.element.clone();
                }
                if !rest.iter().any(|access| matches!(access, Access::Index(..))) {
                    let bytes = element_bytes(if rest.is_empty() { element } else { &value.ty });
                    self.cost.add(Meter::Bytes, &(&written.count() * bytes));
                }
                let changed = self.updated((written.element, element), rest, (new, value))?;
                array.element = self.any_of(vec![array.element, changed], element, value.span);
                Ok(Shape::Array(array))
            }
            (_, old) => Ok(old),
        }
    }

    /// The first trip may give variables their sizes. Any that a later one changes again becomes an unknown.
    fn repeat_trips(
        &mut self,
        trips: &Formula,
        span: Span,
        trip: &dyn Fn(&mut Self, Formula) -> Counting,
    ) -> Counting<()> {
        if trips.is_zero() {
            return Ok(());
        }
        let outer_jumps = std::mem::take(&mut self.frame.jumped);
        let same = |this: &Self, a: &Formula, b: &Formula| {
            Some(a.clone()).filter(|a| this.simplified(a) == this.simplified(b))
        };
        for round in 0.. {
            let before = self.frame.locals.clone();
            let (after, cost) =
                self.apart(|this| this.repeat(trips, |this, index| this.trip(span, index, trip)))?;
            let after: Vec<Shape> = (0..before.len()).map(|local| after.field(local)).collect();
            let settled =
                if round == 0 { after } else { self.join(&before, &after, span, &|a, b| same(self, a, b)) };
            self.frame.locals = settled;
            if self.frame.locals == before {
                self.spend(cost)?;
                break;
            }
        }
        self.frame.jumped = outer_jumps;
        Ok(())
    }

    /// Gives the locals after it, as fields.
    fn trip(
        &mut self,
        span: Span,
        index: Formula,
        trip: &dyn Fn(&mut Self, Formula) -> Counting,
    ) -> Counting {
        self.fuel = self.fuel.checked_sub(1).ok_or(Exhausted)?;
        trip(self, index)?;
        self.frame.left = false;
        let jumped = std::mem::take(&mut self.frame.jumped);
        let join = |all: Vec<Shape>, one: &Vec<Shape>| self.join(&all, one, span, &|a, b| self.greater(a, b));
        Ok(Shape::Fields(jumped.iter().fold(self.frame.locals.clone(), join)))
    }

    /// What holds for the locals in both states. `common` gives one extent for two that differ, if it can.
    fn join(
        &self,
        a: &[Shape],
        b: &[Shape],
        span: Span,
        common: &dyn Fn(&Formula, &Formula) -> Option<Formula>,
    ) -> Vec<Shape> {
        let extent = |name, a: &Formula, b: &Formula| {
            common(a, b).unwrap_or(Symbol::Unknown(Unknown::Extent(name), span).into())
        };
        let locals = a.iter().zip(b).zip(self.frame.declared);
        locals.map(|((a, b), local)| a.join(b, (&local.name, &local.ty), &extent)).collect()
    }
}

fn trips(start: &Shape, end: &Shape, step: &Shape) -> Option<Formula> {
    let trips = &(&end.formula()? - &start.formula()?) * &step.formula()?.power(-1);
    Some(trips.as_constant().map_or(trips, |exact| (exact - 1e-9).ceil().max(0.0).into()))
}

/// Whether `expr` reads the variable or field that `local` and `path` name.
fn is_place(expr: &Expr, local: LocalId, path: &[Access]) -> bool {
    match (&expr.kind, path) {
        (ExprKind::Local(read), []) => *read == local,
        (ExprKind::Access(whole, access), [outer @ .., Access::Field(index)]) => {
            matches!(**access, Access::Field(read) if read == *index) && is_place(whole, local, outer)
        }
        _ => false,
    }
}
