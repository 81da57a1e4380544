//! Checks one step into a value, for reads and assignments alike.

use super::checker::Checker;
use super::convert::{NEVER, describe, unknown_type};
use super::failure::Checking;
use super::{build, suggest};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast;
use crate::tree::{Access, Subscript};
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
        let ty = match subscripts.iter().filter(|each| matches!(each, Subscript::Range(..))).count() {
            0 if **element == NEVER => return Err(unknown_type(span).into()),
            0 => (**element).clone(),
            ranges => build::array_of(ranges, (**element).clone()),
        };
        Ok((Access::Index(subscripts, span), ty))
    }

    fn subscript(&mut self, subscript: &'a ast::Subscript) -> Checking<Subscript> {
        let mut int = |index| self.expr_as(index, &Type::INT);
        Ok(match subscript {
            ast::Subscript::At(index) => Subscript::At(int(index)?),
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
        _ => (0..whole.fields().len()).map(|index| index.to_string()).collect(),
    };
    if let Some(index) = names.iter().position(|known| *known == name.text) {
        return Ok((Access::Field(index), whole.fields()[index].clone()));
    }
    let help = match whole {
        Type::Array { rank: 1, .. } => {
            Some("an array has a length, `len(xs)`, and elements, `xs[i]`".to_owned())
        }
        Type::Array { .. } => Some("a grid has extents, `shape(g)`, and elements, `g[i, j]`".to_owned()),
        _ => suggest::did_you_mean(&name.text, names.iter().map(String::as_str)),
    };
    Err(Diagnostic {
        help,
        ..Diagnostic::error(name.span, format!("{} has no field `{}`", describe(whole), name.text))
    }
    .into())
}
