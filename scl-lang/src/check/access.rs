//! Checks one step into a value, for reads and assignments alike.

use super::checker::Checker;
use super::convert::{NEVER, describe, unknown_type};
use super::failure::Checking;
use super::{build, suggest};
use crate::diagnostic::Diagnostic;
use crate::scalar::Scalar;
use crate::source::Span;
use crate::syntax::ast;
use crate::tree::{Access, Expr, Subscript};
use crate::types::Type;

impl<'a> Checker<'a> {
    /// The last step of `expr`, a field or an index of a `whole`, and the type that it leads to.
    pub fn access(&mut self, whole: &Type, expr: &'a ast::Expr) -> Checking<(Access, Type)> {
        match &expr.kind {
            ast::ExprKind::Field(_, name) => field(whole, name),
            ast::ExprKind::Index(_, subscripts) => self.index(whole, subscripts, expr.span),
            _ => unreachable!("bug in spp: an access that is neither a field nor an index"),
        }
    }

    fn index(
        &mut self,
        whole: &Type,
        subscripts: &'a [ast::Subscript],
        span: Span,
    ) -> Checking<(Access, Type)> {
        let Type::Array { rank, element } = whole else {
            let help = matches!(whole, Type::Tuple(_))
                .then(|| "the fields of a tuple are `t.0`, `t.1`, …".to_owned());
            return Err(Diagnostic {
                help,
                ..Diagnostic::error(span, format!("{} cannot be indexed", describe(whole)))
            }
            .into());
        };
        if subscripts.len() != *rank {
            let message = format!(
                "{} takes {}, not {}",
                describe(whole),
                suggest::counted(*rank, "subscript"),
                subscripts.len()
            );
            let help =
                "an array of arrays is read as `xss[i][j]`, a grid as `g[i, j]`, and its row as `g[i, ..]`";
            return Err(Diagnostic::error(span, message).help(help).into());
        }
        let subscripts: Vec<_> =
            subscripts.iter().map(|each| self.subscript(each)).collect::<Checking<_>>()?;
        let ty = match subscripts.iter().filter(|each| each.is_range()).count() {
            0 if **element == NEVER => return Err(unknown_type(span).into()),
            0 => (**element).clone(),
            ranges => build::array_of(ranges, (**element).clone()),
        };
        Ok((Access::Index(subscripts, span), ty))
    }

    /// The start, the end and the step, if `expr` calls the built-in `range`.
    pub fn range(&mut self, expr: &'a ast::Expr) -> Checking<Option<[Expr; 3]>> {
        match expr.call_of("range").filter(|_| self.is_builtin("range", expr.span)) {
            Some(args @ ([_, _] | [_, _, _])) => self.bounds(args.iter().collect()).map(Some),
            Some(_) => Err(Diagnostic::error(expr.span, "`range` takes a start, an end and a step").into()),
            None => Ok(None),
        }
    }

    /// A start and an end, with a step of 1 unless that follows them.
    pub fn bounds(&mut self, written: Vec<&'a ast::Expr>) -> Checking<[Expr; 3]> {
        let unit_step = build::constant(Scalar::Int(1), written[0].span);
        let mut bounds = self.each(written, |this, bound| this.expr_as(bound, &Type::INT))?;
        bounds.push(unit_step);
        Ok([(); 3].map(|()| bounds.remove(0)))
    }

    fn position(&mut self, written: &'a ast::Expr) -> Checking<Expr> {
        let index = self.expr(written)?;
        let Type::Array { element, .. } = &index.ty else { return self.coerce(index, &Type::INT) };
        let error = Diagnostic::error(index.span, format!("expected `int`, found {}", describe(&index.ty)));
        Err(error
            .help(match **element == Type::BOOL {
                true => "`filter(xs, |x| …)` selects by a test, and `where(mask, a, b)` replaces by one",
                false => "`gather(xs, indices)` reads at many indices, and `scatter` writes there",
            })
            .into())
    }

    fn subscript(&mut self, subscript: &'a ast::Subscript) -> Checking<Subscript> {
        if let ast::Subscript::At(index) = subscript
            && let Some(bounds) = self.range(index)?
        {
            return Ok(Subscript::Stepped(Box::new(bounds)));
        }
        let mut int = |index| self.expr_as(index, &Type::INT);
        Ok(match subscript {
            ast::Subscript::At(index) => Subscript::At(self.position(index)?),
            ast::Subscript::Range(start, end) => Subscript::Range(
                start.as_ref().map(&mut int).transpose()?,
                end.as_ref().map(&mut int).transpose()?,
            ),
        })
    }
}

fn field(whole: &Type, name: &ast::Name) -> Checking<(Access, Type)> {
    let names: Vec<String> = match whole {
        Type::Record(fields) => fields.iter().map(|(name, _)| name.clone()).collect(),
        Type::Complex => Vec::new(),
        _ => (0..whole.fields().len()).map(|index| index.to_string()).collect(),
    };
    if let Some(index) = names.iter().position(|known| *known == name.text) {
        return Ok((Access::Field(index), whole.fields()[index].clone()));
    }
    let help = match whole {
        Type::Array { element, .. } if matches!(**element, Type::Tuple(_) | Type::Record(_)) => {
            Some(format!("for that field of each element, write `map(xs, |x| x.{})`", name.text))
        }
        Type::Array { rank: 1, .. } => {
            Some("an array has a length, `len(xs)`, and elements, `xs[i]`".to_owned())
        }
        Type::Complex => Some("its parts are `re(z)` and `im(z)`".to_owned()),
        Type::Array { .. } => Some("a grid has extents, `shape(g)`, and elements, `g[i, j]`".to_owned()),
        _ => suggest::did_you_mean(&name.text, names.iter().map(String::as_str)),
    };
    Err(Diagnostic {
        help,
        ..Diagnostic::error(name.span, format!("{} has no field `{}`", describe(whole), name.text))
    }
    .into())
}
