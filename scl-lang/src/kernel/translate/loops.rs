//! Loops, and what their counters show about the sign of an index.

use rhai::{FlowControl, Ident};

use super::build::{binary, bind, boolean, choice, effect, int, into_block, perform, unary};
use super::typing::Want;
use super::{Attempt, Translator};
use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::tree::{Block, Expr, ExprKind, Form, LocalId, Stmt, StmtKind};
use crate::types::Type;

/// What a `for` goes through.
enum Sequence {
    Range {
        start: Expr,
        end: Expr,
        step: Expr,
    },
    /// `trips` values from `start`, which unlike a range can include `INT_MAX`.
    Counted {
        start: Expr,
        trips: Expr,
    },
    Array(Expr),
}

impl Translator<'_> {
    pub(super) fn while_loop(&mut self, flow: &FlowControl, span: Span) -> Attempt<Vec<Stmt>> {
        let endless = matches!(flow.expr, rhai::Expr::Unit(_) | rhai::Expr::BoolConstant(true, _));
        let condition = if endless { Ok(boolean(true, span)) } else { self.condition(&flow.expr) };
        let (body, breaks) = self.loop_body(flow, span)?;
        let mut stmts =
            vec![Stmt { kind: StmtKind::While { condition: condition?, body: statements(body) }, span }];
        stmts.extend((endless && !breaks).then(|| self.unreached(span)));
        Ok(stmts)
    }

    /// In Rhai, `continue` skips the test of a `do` loop.
    pub(super) fn do_loop(&mut self, flow: &FlowControl, until: bool, span: Span) -> Attempt<Vec<Stmt>> {
        let (mut body, _) = self.loop_body(flow, span)?;
        let condition = self.condition(&flow.expr)?;
        let done = if until { condition } else { unary(Unary::Not, condition, span) };
        let leave = effect(vec![Stmt { kind: StmtKind::Break, span }], span);
        body.push(perform(choice(done, leave, effect(Vec::new(), span), Type::UNIT)));
        Ok(vec![Stmt {
            kind: StmtKind::While { condition: boolean(true, span), body: statements(body) },
            span,
        }])
    }

    pub(super) fn for_loop(
        &mut self,
        name: &Ident,
        trip_name: Option<&Ident>,
        flow: &FlowControl,
        span: Span,
    ) -> Attempt<Vec<Stmt>> {
        let mut stmts = Vec::new();
        let sequence = self.sequence(&flow.expr, &mut stmts)?;
        let counter = self.temporary(&name.name, sequence.item_type());
        let (item, lower_bound) = self.item_of(&sequence, self.read(counter, span));
        let body = self.scoped(|this| {
            let mut body = trip_name.map_or(Vec::new(), |name| this.count_trips(name, &mut stmts, span));
            // The kernel may assign to its own copy; the counter itself is read-only.
            let copy = this.declare(&name.name, item.ty.clone());
            this.note_lower_bound(copy, lower_bound);
            body.push(bind(copy, item));
            body.extend(this.loop_body(flow, span)?.0);
            Ok(statements(body))
        })?;
        let kind = match sequence {
            Sequence::Range { start, end, step } => {
                StmtKind::For { counter, start, end, step: Box::new(step), body }
            }
            Sequence::Counted { trips, .. } => {
                StmtKind::For { counter, start: int(0, span), end: trips, step: Box::new(int(1, span)), body }
            }
            Sequence::Array(array) => StmtKind::ForEach { element: counter, array, body },
        };
        stmts.push(Stmt { kind, span });
        Ok(stmts)
    }

    pub(super) fn leave_trip(&mut self, is_break: bool, span: Span) -> Attempt<Stmt> {
        let Some(breaks) = &mut self.loop_breaks else {
            return self.obstacle(span, "an operand leaves the loop around it");
        };
        *breaks |= is_break;
        Ok(Stmt { kind: if is_break { StmtKind::Break } else { StmtKind::Continue }, span })
    }

    pub(super) fn note_lower_bound(&mut self, local: LocalId, bound: Option<i64>) {
        if let Some(bound) = bound.filter(|_| !self.assigned.contains(&self.locals[local.0].name)) {
            self.lower_bounds.insert(local, bound);
        }
    }

    /// A value that `expr` evidently reaches. It builds on lengths and small constants, whose sums do not
    /// wrap.
    pub(super) fn lower_bound(&self, expr: &Expr) -> Option<i64> {
        let natural = |expr| self.lower_bound(expr).is_some_and(|bound| bound >= 0);
        match &expr.kind {
            ExprKind::Const(_) => small_constant(expr),
            ExprKind::Local(local) => self.lower_bounds.get(local).copied(),
            ExprKind::Form(form) if matches!(**form, Form::Extent(..)) => Some(0),
            ExprKind::Binary(Binary::Add, a, b) => self.lower_bound(a)?.checked_add(self.lower_bound(b)?),
            ExprKind::Binary(Binary::Sub, a, b) => self.lower_bound(a)?.checked_sub(small_constant(b)?),
            ExprKind::Binary(Binary::Div, a, b) => (natural(a) && natural(b)).then_some(0),
            ExprKind::Binary(Binary::Rem, a, _) => natural(a).then_some(0),
            ExprKind::Binary(Binary::And, a, b) => (natural(a) || natural(b)).then_some(0),
            _ => None,
        }
    }

    /// The statements of the body, and whether it has a `break`.
    fn loop_body(&mut self, flow: &FlowControl, span: Span) -> Attempt<(Vec<Stmt>, bool)> {
        let outer = self.loop_breaks.replace(false);
        let body = self.block(flow.body.statements(), Want::Nothing, span);
        let breaks = std::mem::replace(&mut self.loop_breaks, outer) == Some(true);
        let Block { mut stmts, result } = into_block(body?);
        stmts.extend(result.map(|result| perform(*result)));
        Ok((stmts, breaks))
    }

    fn sequence(&mut self, expr: &rhai::Expr, stmts: &mut Vec<Stmt>) -> Attempt<Sequence> {
        let span = self.script.span(expr.start_position());
        let call = match expr {
            rhai::Expr::FnCall(call, _) if self.script.callee(&call.name, call.args.len()).is_none() => {
                Some(call)
            }
            _ => None,
        };
        match call.map(|call| (call.name.as_str(), &call.args[..])) {
            Some((".." | "range", [start, end])) => {
                Ok(Sequence::Range { start: self.bound(start)?, end: self.bound(end)?, step: int(1, span) })
            }
            Some(("range", [start, end, step])) => Ok(Sequence::Range {
                start: self.bound(start)?,
                end: self.bound(end)?,
                step: self.bound(step)?,
            }),
            Some(("..=", [start, last])) => {
                let (start, last) = (self.bound(start)?, self.bound(last)?);
                let (start, last) = (self.hold("first", start, stmts), self.hold("last", last, stmts));
                Ok(Sequence::Counted { trips: trips(&start, &last, span), start })
            }
            _ => match self.operand(expr, Want::Any)? {
                array @ Expr { ty: Type::Array { .. }, .. } => Ok(Sequence::Array(array)),
                Expr { ty: ty @ Type::Tuple(_), .. } => {
                    self.obstacle(span, format!("it loops over a `{ty}`"))
                }
                Expr { ty, .. } => self.error(span, format!("`for` needs a range or an array, not `{ty}`")),
            },
        }
    }

    fn bound(&mut self, expr: &rhai::Expr) -> Attempt {
        match self.operand(expr, Want::Any)? {
            bound if bound.ty == Type::INT => Ok(bound),
            Expr { ty, span, .. } => self.obstacle(span, format!("a range is bounded by a `{ty}`")),
        }
    }

    /// The value that the kernel sees in a trip, and its lower bound.
    fn item_of(&self, sequence: &Sequence, counter: Expr) -> (Expr, Option<i64>) {
        let span = counter.span;
        match sequence {
            Sequence::Range { start, step, .. } if self.lower_bound(step) > Some(0) => {
                (counter, self.lower_bound(start))
            }
            Sequence::Range { end, step, .. } if small_constant(step).is_some() => {
                (counter, self.lower_bound(end).and_then(|end| end.checked_add(1)))
            }
            Sequence::Counted { start, .. } => {
                (binary(Binary::Add, start.clone(), counter, span), self.lower_bound(start))
            }
            _ => (counter, None),
        }
    }

    /// Declares the `i` of `for (x, i) in`. It adds to the statements before the loop, and gives the body's
    /// first.
    fn count_trips(&mut self, name: &Ident, before: &mut Vec<Stmt>, span: Span) -> Vec<Stmt> {
        let (trips, copy) = (self.temporary("trips", Type::INT), self.declare(&name.name, Type::INT));
        self.note_lower_bound(copy, Some(0));
        before.push(bind(trips, int(0, span)));
        let value = binary(Binary::Add, self.read(trips, span), int(1, span), span);
        let advance = Stmt { kind: StmtKind::Assign { local: trips, path: Vec::new(), value }, span };
        vec![bind(copy, self.read(trips, span)), advance]
    }
}

impl Sequence {
    fn item_type(&self) -> Type {
        match self {
            Sequence::Array(Expr { ty: Type::Array { element, .. }, .. }) => Type::clone(element),
            _ => Type::INT,
        }
    }
}

/// How many ints `first..=last` holds, or `INT_MAX` if there are more.
fn trips(first: &Expr, last: &Expr, span: Span) -> Expr {
    let count =
        binary(Binary::Add, binary(Binary::Sub, last.clone(), first.clone(), span), int(1, span), span);
    let capped =
        choice(binary(Binary::Lt, int(0, span), count.clone(), span), count, int(i64::MAX, span), Type::INT);
    choice(binary(Binary::Le, first.clone(), last.clone(), span), capped, int(0, span), Type::INT)
}

fn small_constant(expr: &Expr) -> Option<i64> {
    match expr.kind {
        ExprKind::Const(Scalar::Int(value)) => i32::try_from(value).ok().map(i64::from),
        _ => None,
    }
}

fn statements(stmts: Vec<Stmt>) -> Block {
    Block { stmts, result: None }
}
