//! Checks assignments. Compound and tuple assignments become plain ones.
//!
//! No temporary holds the array that is assigned into, so an interpreter can update it in place.

use super::build;
use super::checker::{Checker, Role, Variable};
use super::convert::{describe, is_open, join, unknown_type};
use super::failure::{Checking, Failure};
use super::statements::require_tuple;
use super::values::Kind;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, Operator};
use crate::tree::{Access, Expr, ExprKind, LocalId, Stmt, StmtKind, Subscript};
use crate::types::Type;

/// A variable, and steps into it with the type that each leads to.
struct Place {
    local: LocalId,
    declaration: Span,
    steps: Vec<(Access, Type)>,
    span: Span,
}

impl<'a> Checker<'a> {
    pub fn assignment(
        &mut self,
        target: &'a ast::Expr,
        op: Option<Operator>,
        value: &'a ast::Expr,
        span: Span,
        out: &mut Vec<Stmt>,
    ) -> Checking<()> {
        let assignments = self.frame.assignments;
        let value = self.expr(value)?;
        let Some(op) = op else { return self.assign_to(target, value, span, out) };
        let mut place = self.place(target)?;
        // The right side comes first, which shows only if something is assigned on the way.
        let value =
            if self.frame.assignments > assignments { self.frame.snapshot(value, out) } else { value };
        self.share_indices(&mut place, out);
        let combined = self.operate(op, self.read_place(&place), value, span)?;
        self.store(place, combined, span, out)
    }

    fn assign_to(
        &mut self,
        target: &'a ast::Expr,
        value: Expr,
        span: Span,
        out: &mut Vec<Stmt>,
    ) -> Checking<()> {
        match &target.kind {
            ast::ExprKind::Tuple(targets) => {
                require_tuple(&value.ty, targets.len(), target.span)?;
                // Every field is computed before any is stored, so `(a, b) = (b, a)` swaps.
                let fields = self.frame.fields(value, out);
                let fields: Vec<_> = fields.into_iter().map(|field| self.hold(field, out)).collect();
                targets
                    .iter()
                    .zip(fields)
                    .try_for_each(|(target, field)| self.assign_to(target, field, span, out))
            }
            _ if target.name() == Some("_") => {
                out.push(Stmt { kind: StmtKind::Expr(value), span });
                Ok(())
            }
            _ => self.place(target).and_then(|place| self.store(place, value, span, out)),
        }
    }

    /// A snapshot, except of a literal, which must stay one to become an `f32`.
    fn hold(&mut self, value: Expr, out: &mut Vec<Stmt>) -> Expr {
        if matches!(value.kind, ExprKind::Const(_)) { value } else { self.frame.snapshot(value, out) }
    }

    fn place(&mut self, target: &'a ast::Expr) -> Checking<Place> {
        match &target.kind {
            ast::ExprKind::Name(name) => self.assignable(name),
            ast::ExprKind::Field(base, _) | ast::ExprKind::Index(base, _) => {
                let mut place = self.place(base)?;
                if place.is_view() {
                    let error = Diagnostic::error(target.span, "a part of a view cannot be assigned");
                    return Err(error.help("index the array itself").into());
                }
                let whole = self.place_type(&place);
                place.steps.push(self.access(&whole, target)?);
                Ok(Place { span: target.span, ..place })
            }
            _ => {
                Err(Diagnostic::error(target.span, "only a variable, or a part of one, can be assigned")
                    .into())
            }
        }
    }

    fn assignable(&mut self, name: &'a ast::Name) -> Checking<Place> {
        let refuse =
            |why: &str| Diagnostic::error(name.span, format!("cannot assign to `{}`, {why}", name.text));
        let Some(binding) = self.frame.lookup(&name.text) else {
            return Err(match self.named(name) {
                Ok(_) => refuse("which is not a variable").into(),
                Err(Failure::New(error)) if error.help.is_none() => {
                    error.help(format!("declare it with `let {} = …;`", name.text)).into()
                }
                Err(failure) => failure,
            });
        };
        let error = match (binding.role, binding.variable.as_ref().ok_or(Failure::Reported)?) {
            (_, Variable { kind: Kind::Function(_), .. }) => refuse("which is a function"),
            (Role::Capture, _) => refuse("which this function captures")
                .help("a `|…|` function captures by value; accumulate with `reduce`, `scan` or a `for` loop"),
            (Role::Counter, _) => {
                refuse("which is set by its `for` loop").help("copy it with `let`, or use a `while` loop")
            }
            (Role::Assignable | Role::Input, Variable { locals, .. }) => {
                return Ok(Place {
                    local: locals[0],
                    declaration: binding.span,
                    steps: Vec::new(),
                    span: name.span,
                });
            }
        };
        Err(error.into())
    }

    fn place_type(&self, place: &Place) -> Type {
        place.steps.last().map_or(&self.frame.locals[place.local.0].ty, |(_, ty)| ty).clone()
    }

    fn read_place(&self, place: &Place) -> Expr {
        let step = |whole, (access, ty): (Access, Type)| build::access(whole, access, ty, place.span);
        place.steps.iter().cloned().fold(self.frame.read_local(place.local, place.span), step)
    }

    /// Evaluates the indices of a place that is both read and written.
    fn share_indices(&mut self, place: &mut Place, out: &mut Vec<Stmt>) {
        for (access, _) in &mut place.steps {
            let Access::Index(subscripts, _) = access else { continue };
            let indices = subscripts.iter_mut().flat_map(|subscript| match subscript {
                Subscript::At(index) | Subscript::FromEitherEnd(index) => vec![index],
                Subscript::Range(start, end) => start.iter_mut().chain(end).collect(),
                Subscript::Stepped(bounds) => bounds.iter_mut().collect(),
            });
            indices.for_each(|index| *index = self.frame.share(index.clone(), out));
        }
    }

    fn store(&mut self, place: Place, value: Expr, span: Span, out: &mut Vec<Stmt>) -> Checking<()> {
        let ty = match self.place_type(&place) {
            Type::Array { element, .. } if place.is_view() && self.converts(&value, &element) => *element,
            ty => ty,
        };
        if !self.converts(&value, &ty) {
            return Err(self.wrong_type(&place, &ty, &value).into());
        }
        let value = self.coerce(value, &ty)?;
        let path = place.steps.into_iter().map(|(access, _)| access).collect();
        out.push(Stmt { kind: StmtKind::Assign { local: place.local, path, value }, span });
        self.frame.assignments += 1;
        Ok(())
    }

    fn wrong_type(&self, place: &Place, ty: &Type, value: &Expr) -> Diagnostic {
        if is_open(ty) {
            return unknown_type(place.span);
        }
        let target = self.sources.text(place.span);
        let message = format!("`{target}` is {}, and cannot take {}", describe(ty), describe(&value.ty));
        let error = Diagnostic::error(place.span, message)
            .label(place.declaration, "a variable keeps the type that it gets here");
        match join(ty, &value.ty) {
            Some(_) if *ty.innermost() == Type::F32 => {
                error.help("an `f64` variable in the value makes all of it `f64`; convert that with `to_f32`")
            }
            Some(_) if *value.ty.innermost() == Type::Complex => {
                error.help("start it as a complex number, such as `0.0i`, or take a part of the value with `re` or `abs`")
            }
            Some(_) => error
                .help("start it as a float, such as `0.0`, or convert the value with `to_int` or `to_f32`"),
            None => error,
        }
    }
}

impl Place {
    fn is_view(&self) -> bool {
        matches!(self.steps.last(), Some((Access::Index(subscripts, _), _))
            if subscripts.iter().any(Subscript::is_range))
    }
}
