//! Checks the built-in forms, and expands those that are short for another.

use super::build::{self, array_of};
use super::builtin_names::{Builtin, FormName, ScalarFunction, require_arity};
use super::builtins::Arguments;
use super::checker::Checker;
use super::convert::{describe, expected, join_all, require_known};
use super::failure::Checking;
use super::operators::is_real;
use super::values::Value;
use crate::diagnostic::Diagnostic;
use crate::scalar::Binary;
use crate::source::Span;
use crate::syntax::ast;
use crate::tree::{Dealing, Expr, ExprKind, Form, Stage, Stmt};
use crate::types::Type;

/// An argument that is an array or a grid.
pub(super) struct Array {
    pub expr: Expr,
    pub rank: usize,
    pub element: Type,
}

impl Array {
    pub fn any_rank(expr: Expr) -> Checking<Array> {
        let Type::Array { rank, element } = expr.ty.clone() else {
            return Err(expected("an array or a grid", &expr).into());
        };
        Ok(Array { expr, rank, element: *element })
    }

    fn linear(expr: Expr) -> Checking<Array> {
        match expr.ty {
            Type::Array { rank: 1, .. } => Array::any_rank(expr),
            Type::Array { .. } => Err(expected("an array", &expr)
                .help("`flatten(g)` gives the cells of a grid as an array, and `shape(g)` its extents")
                .into()),
            _ => Err(expected("an array", &expr).into()),
        }
    }

    /// For a form that hands the elements to a function, which needs their type.
    pub fn known(self) -> Checking<Array> {
        require_known(&self.expr).map(|()| self)
    }
}

impl<'a> Checker<'a> {
    pub fn form(&mut self, name: FormName, mut args: Arguments<'a>, span: Span) -> Checking<Expr> {
        let (form, ty) = match name {
            FormName::Len => (Form::Extent(Array::linear(args.data()?)?.expr, 0), Type::INT),
            FormName::Shape => return self.shape(args, span),
            FormName::Tabulate | FormName::Fill => return self.tabulate(name, args, span),
            FormName::Map => self.map(args, false, Dealing::Blocks)?,
            FormName::Imap => self.map(args, true, Dealing::Blocks)?,
            FormName::Farm => self.map(args, false, Dealing::Farm)?,
            FormName::TeamSplit => self.map(args, false, Dealing::TeamSplit)?,
            FormName::Zip => {
                let arrays = arrays_of_one_rank(&mut args, 0)?.into_iter().map(|array| array.expr).collect();
                return self
                    .map_elements("zip", arrays, span, |_, elements| Ok(build::tuple(elements, span)));
            }
            FormName::Reduce | FormName::Scan => return self.fold(name, args, span),
            FormName::Sum => self.fold_by("add", Builtin::Add, args, span)?,
            FormName::Minimum => {
                self.fold_by("min", Builtin::Scalar(ScalarFunction::Binary(Binary::Min)), args, span)?
            }
            FormName::Maximum => {
                self.fold_by("max", Builtin::Scalar(ScalarFunction::Binary(Binary::Max)), args, span)?
            }
            FormName::Filter => self.filter(args)?,
            FormName::Concat => self.concat(args)?,
            FormName::Flatten => flatten(args)?,
            FormName::Cells => match Array::any_rank(args.data()?)? {
                Array { expr, rank: 1, .. } => return Ok(expr),
                Array { expr, element, .. } => (Form::Flatten(expr), Type::array(element)),
            },
            FormName::ByRank => {
                let value = args.data()?;
                let rank = if let Type::Array { rank, .. } = value.ty { rank } else { 0 };
                let f = args.0.remove(rank).ok_or_else(|| expected("fewer axes", &value))?;
                return self.apply(f.into_function()?, vec![Value::Data(value)], span);
            }
            FormName::Segment => self.segment(args)?,
            FormName::Reshape => return self.reshape(args, span),
            FormName::GroupBy => self.group_by(args)?,
            FormName::Scatter => self.scatter(args)?,
            FormName::Propagate => self.propagate(args)?,
            FormName::Sort | FormName::SortBy => self.sort(args)?,
            FormName::Stencil => self.stencil(args, false)?,
            FormName::PeriodicStencil => self.stencil(args, true)?,
            FormName::Partition | FormName::Choose => self.alternatives(name, args)?,
            FormName::Team => return Ok(team(span)),
            FormName::Spmd
            | FormName::Barrier
            | FormName::Broadcast
            | FormName::AllReduce
            | FormName::SplitTeam => self.collective(name, args)?,
        };
        Ok(build::form(form, ty, span))
    }

    fn shape(&mut self, mut args: Arguments<'a>, span: Span) -> Checking<Expr> {
        let Array { expr, rank, .. } = Array::any_rank(args.data()?)?;
        let mut before = Vec::new();
        let array = self.frame.share(expr, &mut before);
        let extents = (0..rank).map(|axis| build::form(Form::Extent(array.clone(), axis), Type::INT, span));
        Ok(build::after(before, build::tuple(extents.collect(), span)))
    }

    /// The extents that an int or a tuple of ints stands for.
    fn extents(&mut self, size: Expr, before: &mut Vec<Stmt>) -> Checking<Vec<Expr>> {
        match &size.ty {
            Type::Scalar(_) => Ok(vec![self.coerce(size, &Type::INT)?]),
            Type::Tuple(axes) if (1..=3).contains(&axes.len()) => {
                let extents = self.frame.fields(size, before);
                self.coerce_all(extents, &Type::INT)
            }
            other => {
                let help = "for more axes, make an array of grids";
                let help = matches!(other, Type::Tuple(_)).then(|| help.to_owned());
                Err(Diagnostic { help, ..expected("an int, or a tuple of two or three", &size) }.into())
            }
        }
    }

    fn tabulate(&mut self, name: FormName, mut args: Arguments<'a>, span: Span) -> Checking<Expr> {
        let mut before = Vec::new();
        let extents = self.extents(args.data()?, &mut before)?;
        let indices = vec![Type::INT; extents.len()];
        let (f, element) = match name {
            FormName::Fill => {
                self.generate("fill", vec![args.data()?], &indices, span, |_, mut value, _| {
                    Ok(value.remove(0))
                })?
            }
            _ => self.closure(args.function()?, &indices, None)?,
        };
        Ok(build::after(
            before,
            build::form(Form::Tabulate { extents, f }, array_of(indices.len(), element), span),
        ))
    }

    fn reshape(&mut self, mut args: Arguments<'a>, span: Span) -> Checking<Expr> {
        let Array { expr: array, element, .. } = Array::linear(args.data()?)?;
        let mut before = Vec::new();
        let extents = self.extents(args.data()?, &mut before)?;
        let ty = array_of(extents.len(), element);
        Ok(build::after(before, build::form(Form::Reshape { array, extents }, ty, span)))
    }

    fn map(&mut self, mut args: Arguments<'a>, indexed: bool, dealing: Dealing) -> Checking<(Form, Type)> {
        let arrays = arrays_of_one_rank(&mut args, 1)?;
        let rank = arrays[0].rank;
        let mut params = vec![Type::INT; if indexed { rank } else { 0 }];
        params.extend(arrays.iter().map(|array| array.element.clone()));
        let (f, element) = self.closure(args.function()?, &params, None)?;
        let arrays = arrays.into_iter().map(|array| array.expr).collect();
        Ok((Form::Map { arrays, indexed, f, dealing }, array_of(rank, element)))
    }

    fn filter(&mut self, mut args: Arguments<'a>) -> Checking<(Form, Type)> {
        let Array { expr: array, element, .. } = Array::linear(args.data()?)?.known()?;
        let ty = array.ty.clone();
        let (keep, _) = self.closure(args.function()?, &[element], Some(&Type::BOOL))?;
        Ok((Form::Filter { array, keep }, ty))
    }

    fn concat(&mut self, args: Arguments<'a>) -> Checking<(Form, Type)> {
        let arrays = args
            .0
            .into_iter()
            .map(|arg| Ok(Array::linear(arg.into_data()?)?.expr))
            .collect::<Checking<_>>()?;
        let (arrays, ty) = self.unify(arrays, "the arrays given to `concat`")?;
        Ok((Form::Concat(arrays), ty))
    }

    fn segment(&mut self, mut args: Arguments<'a>) -> Checking<(Form, Type)> {
        let array = Array::linear(args.data()?)?.expr;
        let ty = Type::array(array.ty.clone());
        Ok((Form::Segment { array, lengths: self.coerce(args.data()?, &Type::array(Type::INT))? }, ty))
    }

    fn group_by(&mut self, mut args: Arguments<'a>) -> Checking<(Form, Type)> {
        let Array { expr: array, element, .. } = Array::linear(args.data()?)?.known()?;
        let ty = Type::array(array.ty.clone());
        let groups = self.coerce(args.data()?, &Type::INT)?;
        let (key, _) = self.closure(args.function()?, &[element], Some(&Type::INT))?;
        Ok((Form::GroupBy { array, groups, key }, ty))
    }

    fn scatter(&mut self, mut args: Arguments<'a>) -> Checking<(Form, Type)> {
        let array = Array::linear(args.data()?)?.expr;
        let indices = self.coerce(args.data()?, &Type::array(Type::INT))?;
        let values = args.data()?;
        // Only an array that holds `[]` takes its type from the values.
        let ty = match require_known(&array) {
            Ok(()) => array.ty.clone(),
            Err(_) => self.common_type(&[&array, &values], "the array and the values")?,
        };
        let Array { expr: array, element, .. } = Array::linear(self.coerce(array, &ty)?)?.known()?;
        let values = self.coerce(values, &ty)?;
        Ok((Form::Scatter { array, indices, values, op: self.combiner(args.function()?, &element)? }, ty))
    }

    fn propagate(&mut self, mut args: Arguments<'a>) -> Checking<(Form, Type)> {
        let rows = Array::linear(args.data()?)?.known()?;
        let Type::Array { element: edge, .. } = rows.element else {
            return Err(expected("an array with a row of edges for each vertex", &rows.expr).into());
        };
        let Array { expr: start, element: value, .. } = Array::linear(args.data()?)?.known()?;
        let sources = self.coerce(args.data()?, &Type::array(Type::INT))?;
        let send = args.function()?;
        let (_, sent) = self.closure(send.clone(), &[value.clone(), (*edge).clone()], None)?;
        let offer = sent.fields().last().map_or(Type::UNIT, |&offer| offer.clone());
        let [sent, merged] =
            [[Type::INT, offer.clone()], [Type::BOOL, value.clone()]].map(|pair| Type::Tuple(pair.into()));
        let (send, _) = self.closure(send, &[value.clone(), *edge], Some(&sent))?;
        let (merge, _) = self.closure(args.function()?, &[value, offer], Some(&merged))?;
        let ty = start.ty.clone();
        let (plain, _) = self.closure(args.function()?, &[], Some(&ty))?;
        Ok((Form::Propagate { rows: rows.expr, start, sources, send, merge, plain }, ty))
    }

    fn sort(&mut self, mut args: Arguments<'a>) -> Checking<(Form, Type)> {
        let Array { expr: array, element, .. } = Array::linear(args.data()?)?.known()?;
        let (key, key_type, span) = match args.0.pop_front().map(Value::into_function).transpose()? {
            Some(key) => {
                let span = key.span;
                self.closure(key, &[element], None).map(|(key, ty)| (Some(key), ty, span))?
            }
            None => (None, element, array.span),
        };
        if !is_ordered(&key_type) {
            let error =
                Diagnostic::error(span, format!("values of type {} have no order", describe(&key_type)));
            return Err(error
                .help("sort numbers or tuples of numbers, or give `sort_by` a key that is one")
                .into());
        }
        let ty = array.ty.clone();
        Ok((Form::SortBy { array, key }, ty))
    }

    fn stencil(&mut self, mut args: Arguments<'a>, periodic: bool) -> Checking<(Form, Type)> {
        let Array { expr: array, rank, element } = Array::any_rank(args.data()?)?.known()?;
        let ty = array.ty.clone();
        let radius = args.data()?;
        let each = matches!(radius.ty, Type::Tuple(_)).then(|| Type::Tuple(vec![Type::INT; rank]));
        let radius = self.coerce(radius, &each.unwrap_or(Type::INT))?;
        let (f, _) = self.closure(args.function()?, &vec![Type::INT; rank], Some(&element))?;
        Ok((Form::Stencil { array, radius, periodic, f }, ty))
    }

    /// `partition` or `choose`.
    fn alternatives(&mut self, name: FormName, args: Arguments<'a>) -> Checking<(Form, Type)> {
        let functions: Vec<_> = args.0.into_iter().map(Value::into_function).collect::<Checking<_>>()?;
        let mut closures = |result: Option<&Type>| -> Checking<(Vec<_>, Vec<_>)> {
            functions.iter().map(|f| self.closure(f.clone(), &[], result)).collect()
        };
        let (parts, types) = closures(None)?;
        if name == FormName::Partition {
            return Ok((Form::Partition(parts), Type::Tuple(types)));
        }
        let ty = join_all(
            types.into_iter().zip(functions.iter().map(|f| f.span)),
            "the alternatives of `choose`",
        )?;
        Ok((Form::Choose(closures(Some(&ty))?.0), ty))
    }

    pub fn pipe(&mut self, args: &'a [ast::Expr], span: Span) -> Checking<Expr> {
        require_arity("pipe", args.len(), span)?;
        let Array { expr: items, mut element, .. } = Array::linear(self.expr(&args[0])?)?.known()?;
        let mut stages = Vec::new();
        for stage in &args[1..] {
            let (stage, replicated) = match stage.call_of("farm") {
                Some([inner]) if self.is_builtin("farm", stage.span) => (inner, true),
                _ => (stage, false),
            };
            let stage = self.value(stage)?.into_function()?;
            let (f, result) = self.closure(stage, &[element], None)?;
            stages.push(Stage { f, replicated });
            element = result;
        }
        Ok(build::form(Form::Pipe { items, stages }, Type::array(element), span))
    }
}

/// Takes all arguments but the last `leave`.
fn arrays_of_one_rank(args: &mut Arguments<'_>, leave: usize) -> Checking<Vec<Array>> {
    let arrays: Vec<_> =
        (leave..args.0.len()).map(|_| Array::any_rank(args.data()?)?.known()).collect::<Checking<_>>()?;
    match arrays.iter().find(|array| array.rank != arrays[0].rank) {
        Some(odd) => {
            let message = format!(
                "{} and {} cannot have one shape",
                describe(&arrays[0].expr.ty),
                describe(&odd.expr.ty)
            );
            Err(Diagnostic::error(odd.expr.span, message).into())
        }
        None => Ok(arrays),
    }
}

fn flatten(mut args: Arguments<'_>) -> Checking<(Form, Type)> {
    let Array { expr, rank, element } = Array::any_rank(args.data()?)?;
    match element {
        _ if rank > 1 => Ok((Form::Flatten(expr), Type::array(element))),
        Type::Array { rank: 1, .. } => Ok((Form::Flatten(expr), element)),
        _ => Err(expected("an array of arrays, or a grid", &expr).into()),
    }
}

fn team(span: Span) -> Expr {
    let fields = [("children", Form::TeamChildren), ("size", Form::TeamSize)];
    let (types, values) = fields
        .into_iter()
        .map(|(name, form)| ((name.to_owned(), Type::INT), build::form(form, Type::INT, span)))
        .unzip();
    Expr { kind: ExprKind::Fields(values), ty: Type::Record(types), span }
}

fn is_ordered(ty: &Type) -> bool {
    match ty {
        Type::Tuple(fields) => fields.iter().all(is_ordered),
        _ => is_real(ty),
    }
}
