//! Chains of indices, fields and methods: reading them, assigning to them, and growing the arrays in them.

use rhai::{BinaryExpr, OpAssignment};

use super::build::{access, binary, compound, concat, effect, form, length};
use super::typing::{HOLE, Want};
use super::{Attempt, Stopped, Translator};
use crate::kernel::chain::{Chain, Link};
use crate::scalar::Binary;
use crate::source::Span;
use crate::tree::{
    Access, Body, Closure, Expr, ExprKind, Form, Function, FunctionId, Local, LocalId, Stmt, StmtKind,
    Subscript,
};
use crate::types::Type;

/// The functions that change the array they are called on.
pub const CHANGERS: [&str; 4] = ["push", "append", "pad", "clear"];

/// A part of a variable, with its indices evaluated.
struct Place {
    local: LocalId,
    path: Vec<Access>,
    /// What it holds now.
    value: Expr,
}

impl Translator<'_> {
    pub(super) fn chain(&mut self, chain: &Chain) -> Attempt {
        if let [links @ .., Link::Method(call, position)] = &chain.links[..]
            && CHANGERS.contains(&call.name.as_str())
        {
            let target = Chain { root: chain.root, links: links.to_vec() };
            return self.change(&target, &call.name, &call.args, self.script.span(*position));
        }
        let root = self.operand(chain.root, Want::Any)?;
        chain.links.iter().try_fold(root, |whole, &link| self.follow(whole, link))
    }

    pub(super) fn assignment(
        &mut self,
        op: &OpAssignment,
        sides: &BinaryExpr,
        span: Span,
    ) -> Attempt<Vec<Stmt>> {
        let mut stmts = Vec::new();
        let place = self.place(&Chain::of(&sides.lhs), &mut stmts, span)?;
        let old = place.value.clone();
        let value = match op.get_op_assignment_info() {
            None if place.path.is_empty() => self.expr(&sides.rhs, Want::Like(&old.ty))?,
            None => self.operand(&sides.rhs, Want::Like(&old.ty))?,
            Some((.., operator)) => match (operator, &old.ty, self.operand(&sides.rhs, Want::Any)?) {
                ("+", Type::Array { .. }, more) => {
                    let is_array = matches!(more.ty, Type::Array { .. } | Type::Tuple(_));
                    self.extended(&place, if is_array { more } else { single(more) }, span)?
                }
                (_, _, operand) => {
                    self.promotions.note_read(&old);
                    self.function(operator, vec![old, operand], span)?
                }
            },
        };
        stmts.push(self.store(place, value, span)?);
        Ok(stmts)
    }

    /// A call of one of the [`CHANGERS`].
    pub(super) fn change(&mut self, target: &Chain, name: &str, args: &[rhai::Expr], span: Span) -> Attempt {
        let mut stmts = Vec::new();
        let place = self.place(target, &mut stmts, span)?;
        let ty = &place.value.ty;
        let Type::Array { element, .. } = ty else {
            return self.obstacle(span, format!("it calls `{name}` on a `{ty}`"));
        };
        let like_element = if **element == HOLE { Want::Any } else { Want::Like(element) };
        let more = match (name, args) {
            ("push", [item]) => Some(single(self.operand(item, like_element)?)),
            ("append", [items]) => Some(self.operand(items, Want::Like(ty))?),
            ("pad", [total, item]) => {
                let (total, item) =
                    (self.operand(total, Want::Declared(&Type::INT))?, self.operand(item, like_element)?);
                Some(self.padding(&place.value, total, item, &mut stmts))
            }
            ("clear", []) => None,
            _ => return self.obstacle(span, format!("it calls `{name}` from Rhai's library")),
        };
        let value = match more {
            Some(more) => self.extended(&place, more, span)?,
            None => compound(Vec::new(), ty.clone(), span),
        };
        stmts.push(self.store(place, value, span)?);
        Ok(effect(stmts, span))
    }

    fn follow(&mut self, whole: Expr, link: Link) -> Attempt {
        let span = self.script.span(link.position());
        match (&whole.ty, link) {
            (Type::Array { .. }, Link::Property(name @ ("len" | "is_empty"), _)) => {
                self.function(name, vec![whole], span)
            }
            (_, Link::Method(call, _)) if self.script.callee(&call.name, call.args.len()).is_some() => {
                self.obstacle(span, format!("the method `{}` has the name of a kernel", call.name))
            }
            (_, Link::Method(call, _)) => {
                let args = [vec![whole], self.operands(&call.args)?].concat();
                self.function(&call.name, args, span)
            }
            (Type::Record(fields), Link::Property(name, _)) if fields.iter().all(|field| field.0 != name) => {
                self.error(span, format!("`{}` has no field `{name}`", whole.ty))
            }
            (ty, _) => {
                let (step, part) = self.step(ty, link)?;
                Ok(access(whole, step, part, span))
            }
        }
    }

    /// The access that `link` makes to a value of type `whole`, and the type that it gives.
    fn step(&mut self, whole: &Type, link: Link) -> Attempt<(Access, Type)> {
        let span = self.script.span(link.position());
        let field = match (whole, link) {
            (Type::Array { element, .. }, Link::Index(index)) => {
                let index = self.operand(index, Want::Declared(&Type::INT))?;
                let from_start = self.lower_bound(&index) >= Some(0);
                let subscript =
                    if from_start { Subscript::At(index) } else { Subscript::FromEitherEnd(index) };
                return Ok((Access::Index(vec![subscript], span), Type::clone(element)));
            }
            (Type::Tuple(fields), Link::Index(rhai::Expr::IntegerConstant(index, _))) => {
                let from_start = if *index < 0 { index + fields.len() as i64 } else { *index };
                usize::try_from(from_start).ok().filter(|&field| field < fields.len())
            }
            (Type::Record(fields), Link::Property(name, _)) => {
                fields.iter().position(|field| field.0 == name)
            }
            (Type::Record(fields), Link::Index(rhai::Expr::StringConstant(name, _))) => {
                fields.iter().position(|field| field.0 == name.as_str())
            }
            _ => None,
        };
        match field {
            Some(field) => Ok((Access::Field(field), whole.fields()[field].clone())),
            None => self.obstacle(span, format!("this is not a fixed part of a `{whole}`")),
        }
    }

    /// Adds the evaluation of the indices to `stmts`, so that the place can be both read and written.
    fn place(&mut self, chain: &Chain, stmts: &mut Vec<Stmt>, span: Span) -> Attempt<Place> {
        let variable =
            chain.variable().and_then(|name| self.lookup(name)).filter(|variable| !variable.constant);
        let Some(variable) = variable else {
            return self.obstacle(span, "it changes a value that is not a variable");
        };
        let local = variable.local.ok_or(Stopped)?;
        if local.0 < self.operand_start {
            return self.obstacle(span, format!("an operand changes `{}`", self.locals[local.0].name));
        }
        let mut place = Place { local, path: Vec::new(), value: self.read(local, span) };
        for &link in &chain.links {
            let (mut step, part) = self.step(&place.value.ty, link)?;
            if let Access::Index(subscripts, _) = &mut step
                && let [Subscript::At(index) | Subscript::FromEitherEnd(index)] = &mut subscripts[..]
            {
                *index = self.hold("index", index.clone(), stmts);
            }
            place.path.push(step.clone());
            place.value = access(place.value, step, part, span);
        }
        Ok(place)
    }

    fn store(&mut self, place: Place, value: Expr, span: Span) -> Attempt<Stmt> {
        self.expect_type(&place, &value.ty, span)?;
        Ok(Stmt { kind: StmtKind::Assign { local: place.local, path: place.path, value }, span })
    }

    fn extended(&mut self, place: &Place, more: Expr, span: Span) -> Attempt {
        self.expect_type(place, &more.ty, span)?;
        Ok(concat(place.value.clone(), more, span))
    }

    fn expect_type(&mut self, place: &Place, ty: &Type, span: Span) -> Attempt<()> {
        let Local { name, ty: whole } = self.locals[place.local.0].clone();
        if *ty == place.value.ty {
            return Ok(());
        }
        self.learn(place.local, &with_part(&whole, &place.path, ty))?;
        let part = if place.path.is_empty() { "" } else { "a part of " };
        self.obstacle(span, format!("{part}`{name}` changes its type from `{}` to `{ty}`", place.value.ty))
    }

    /// The copies of `item` that bring `array` to the length `total`.
    fn padding(&mut self, array: &Expr, total: Expr, item: Expr, stmts: &mut Vec<Stmt>) -> Expr {
        let span = total.span;
        let present = self.hold("length", length(array.clone(), span), stmts);
        let missing = binary(Binary::Sub, binary(Binary::Max, total, present.clone(), span), present, span);
        let function = FunctionId(self.program.functions.len() + self.helpers.len());
        let ty = item.ty.clone();
        self.helpers.push(Function {
            name: "pad".into(),
            span,
            locals: vec![
                Local { name: "item".into(), ty: ty.clone() },
                Local { name: "i".into(), ty: Type::INT },
            ],
            arity: 2,
            result: ty.clone(),
            attributes: Vec::new(),
            body: Body::Code(Expr { kind: ExprKind::Local(LocalId(0)), ty: ty.clone(), span }),
        });
        let f = Closure { function, captured: vec![item] };
        form(Form::Tabulate { extents: vec![missing], f }, Type::array(ty), span)
    }
}

fn single(item: Expr) -> Expr {
    let (ty, span) = (Type::array(item.ty.clone()), item.span);
    compound(vec![item], ty, span)
}

/// `whole`, with the type at the end of `path` replaced by `part`.
fn with_part(whole: &Type, path: &[Access], part: &Type) -> Type {
    let [step, rest @ ..] = path else { return part.clone() };
    let mut changed = whole.clone();
    let inner = match (&mut changed, step) {
        (Type::Array { element, .. }, _) => &mut **element,
        (Type::Tuple(fields), Access::Field(field)) => &mut fields[*field],
        (Type::Record(fields), Access::Field(field)) => &mut fields[*field].1,
        _ => unreachable!("bug in spp: a path does not fit `{whole}`"),
    };
    *inner = with_part(inner, rest, part);
    changed
}
