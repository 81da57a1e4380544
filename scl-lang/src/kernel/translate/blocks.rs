//! Blocks, declarations, branches and jumps. In Rhai every statement has a value, and a block has its last
//! one's.

use std::collections::HashMap;

use rhai::{ASTFlags, Dynamic, RangeCase, Stmt as RhaiStmt, SwitchCasesCollection};

use super::build::{after, and, binary, bind, boolean, choice, constant, effect, int, or, perform};
use super::promotion::promoted_literal;
use super::typing::{Want, jumps};
use super::{Attempt, Translator, Variable};
use crate::scalar::{Binary, Scalar};
use crate::source::Span;
use crate::tree::{Block, Expr, ExprKind, Stmt, StmtKind};
use crate::types::Type;

impl Translator<'_> {
    /// A statement that cannot be translated is skipped, so that later ones can still fill holes.
    pub(super) fn block(&mut self, block: &[RhaiStmt], want: Want, span: Span) -> Attempt {
        self.scoped(|this| {
            let mut stmts = Vec::new();
            let Some((last, leading)) = block.split_last() else {
                return this.deliver(effect(stmts, span), want);
            };
            for stmt in leading {
                let Ok(effect) = this.value_of(stmt, Want::Nothing) else { continue };
                let ends = jumps(&effect);
                match effect.kind {
                    ExprKind::Block(Block { stmts: inner, result: None })
                        if !matches!(stmt, RhaiStmt::Block(_)) =>
                    {
                        stmts.extend(inner);
                    }
                    _ => stmts.push(perform(effect)),
                }
                if ends {
                    stmts.push(this.unreached(span));
                    return Ok(jumping(stmts, want, span));
                }
            }
            let last = this.value_of(last, want)?;
            match last.kind {
                ExprKind::Block(inner) => {
                    stmts.extend(inner.stmts);
                    Ok(Expr { kind: ExprKind::Block(Block { stmts, result: inner.result }), ..last })
                }
                _ => Ok(after(stmts, last)),
            }
        })
    }

    pub(super) fn value_of(&mut self, stmt: &RhaiStmt, want: Want) -> Attempt {
        let span = self.script.span(stmt.position());
        let stmts = match stmt {
            RhaiStmt::Expr(expr) => return self.expr(expr, want),
            RhaiStmt::FnCall(call, _) => {
                return self.call(call, span).and_then(|value| self.deliver(value, want));
            }
            RhaiStmt::Block(block) => return self.block(block.statements(), want, span),
            RhaiStmt::If(flow, _) => {
                let condition = self.condition(&flow.expr);
                let then = self.block(flow.body.statements(), want, span);
                let otherwise = self.block(flow.branch.statements(), like(want, &then), span);
                return self.branch(condition?, then?, otherwise?);
            }
            RhaiStmt::Switch(switch, _) => return self.switch(&switch.0, &switch.1, want, span),
            RhaiStmt::Noop(_) => Vec::new(),
            RhaiStmt::Var(parts, flags, _) => vec![self.variable(&parts.0, &parts.1, *flags)?],
            RhaiStmt::Assignment(parts) => self.assignment(&parts.0, &parts.1, span)?,
            RhaiStmt::While(flow, _) => self.while_loop(flow, span)?,
            RhaiStmt::Do(flow, flags, _) => self.do_loop(flow, flags.contains(ASTFlags::NEGATED), span)?,
            RhaiStmt::For(parts, _) => self.for_loop(&parts.0, parts.1.as_ref(), &parts.2, span)?,
            RhaiStmt::BreakLoop(None, flags, _) => {
                vec![self.leave_trip(flags.contains(ASTFlags::BREAK), span)?]
            }
            RhaiStmt::BreakLoop(..) => return self.obstacle(span, "`break` gives a value"),
            RhaiStmt::Return(thrown, flags, _) if flags.contains(ASTFlags::BREAK) => {
                self.throw(thrown.as_deref(), span)?
            }
            RhaiStmt::Return(value, ..) => vec![self.return_(value.as_deref(), span)?],
            RhaiStmt::TryCatch(..) => return self.obstacle(span, "it catches errors"),
            _ => return self.obstacle(span, "it uses a closure"),
        };
        let effect = effect(stmts, span);
        if jumps(&effect) { Ok(retyped(effect, want)) } else { self.deliver(effect, want) }
    }

    pub(super) fn condition(&mut self, expr: &rhai::Expr) -> Attempt {
        self.operand(expr, Want::Declared(&Type::BOOL))
    }

    fn variable(&mut self, name: &rhai::Ident, value: &rhai::Expr, flags: ASTFlags) -> Attempt<Stmt> {
        let known = self.let_types.get(&name.pos).cloned();
        let promoted = promoted_literal(value, known.as_ref(), self.script.span(value.position()));
        let is_promoted = promoted.is_some();
        let value =
            promoted.map_or_else(|| self.expr(value, known.as_ref().map_or(Want::Any, Want::Like)), Ok);
        let bound = value.map(|value| (self.temporary(&name.name, value.ty.clone()), value));
        self.scope.push(Variable {
            name: name.name.to_string(),
            local: bound.as_ref().ok().map(|(local, _)| *local),
            constant: flags.contains(ASTFlags::CONSTANT),
            declared: Some(name.pos),
        });
        let (local, value) = bound?;
        self.promotions.locals.extend(is_promoted.then_some(local));
        self.note_lower_bound(local, self.lower_bound(&value));
        Ok(bind(local, value))
    }

    fn return_(&mut self, value: Option<&rhai::Expr>, span: Span) -> Attempt<Stmt> {
        let want = Want::Result(&self.script.kernel.result);
        let value = match value {
            Some(value) => self.expr(value, want)?,
            None => self.deliver(effect(Vec::new(), span), want)?,
        };
        Ok(Stmt { kind: StmtKind::Return(value), span })
    }

    fn throw(&mut self, thrown: Option<&rhai::Expr>, span: Span) -> Attempt<Vec<Stmt>> {
        self.concludes = true;
        match thrown.map_or(Some(Dynamic::UNIT), |thrown| thrown.get_literal_value(None)) {
            Some(literal) => Ok(self.failure(literal.to_string(), span)),
            None => self.obstacle(span, "it throws a computed value"),
        }
    }

    fn branch(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Attempt {
        let ty = if jumps(&then) { otherwise.ty.clone() } else { then.ty.clone() };
        if otherwise.ty != ty && !jumps(&otherwise) {
            let why = format!("one branch gives `{ty}` and another `{}`", otherwise.ty);
            return self.obstacle(condition.span, why);
        }
        let (then, otherwise) = (self.fitted(then, &ty), self.fitted(otherwise, &ty));
        Ok(choice(condition, then, otherwise, ty))
    }

    /// `branch` has the type `ty` or ends in a jump; the result has that type either way.
    fn fitted(&self, branch: Expr, ty: &Type) -> Expr {
        if branch.ty == *ty {
            return branch;
        }
        let span = branch.span;
        jumping(vec![perform(branch), self.unreached(span)], Want::Like(ty), span)
    }

    /// The arms are tried in order. That is Rhai's order too, as it allows no number after a range.
    fn switch(
        &mut self,
        subject: &rhai::Expr,
        arms: &SwitchCasesCollection,
        want: Want,
        span: Span,
    ) -> Attempt {
        let mut stmts = Vec::new();
        let subject = self.operand(subject, Want::Any)?;
        if subject.ty != Type::INT && subject.ty != Type::BOOL {
            return self.obstacle(span, format!("it switches on a `{}`", subject.ty));
        }
        let subject = self.hold("subject", subject, &mut stmts);
        let mut chain = match arms.def_case {
            Some(default) => self.expr(&arms.expressions[default].rhs, want)?,
            None => self.deliver(effect(Vec::new(), span), want)?,
        };
        for (number, arm) in arms.expressions.iter().enumerate().rev() {
            if let Some(matches) = tests(&subject, arms, number, self.cases).into_iter().reduce(or) {
                let condition = and(matches, self.condition(&arm.lhs)?);
                let then = self.expr(&arm.rhs, want)?;
                chain = self.branch(condition, then, chain)?;
            }
        }
        Ok(after(stmts, chain))
    }
}

/// A test of `subject` for each value and range of arm `number`. A case of another type never matches.
fn tests(
    subject: &Expr,
    arms: &SwitchCasesCollection,
    number: usize,
    known: &HashMap<u64, Scalar>,
) -> Vec<Expr> {
    let span = subject.span;
    let cases = arms.cases.iter().filter(|(_, case)| case.blocks.contains(&number));
    let mut values: Vec<_> = cases.filter_map(|(hash, _)| known.get(hash).copied()).collect();
    values.retain(|value| Type::Scalar(value.ty()) == subject.ty);
    values.sort_by_key(|value| value.to_int());
    let equalities =
        values.into_iter().map(|value| binary(Binary::Eq, subject.clone(), constant(value, span), span));
    let ranges = arms.ranges.iter().filter(|range| range.index() == number).map(|range| {
        let (start, below, end) = match range {
            _ if subject.ty != Type::INT => return boolean(false, span),
            RangeCase::ExclusiveInt(range, _) => (range.start, Binary::Lt, range.end),
            RangeCase::InclusiveInt(range, _) => (*range.start(), Binary::Le, *range.end()),
        };
        and(
            binary(Binary::Le, int(start, span), subject.clone(), span),
            binary(below, subject.clone(), int(end, span), span),
        )
    });
    equalities.chain(ranges).collect()
}

/// With no type from the context, one branch guides the literals of the other.
fn like<'t>(want: Want<'t>, first: &'t Attempt) -> Want<'t> {
    match (want, first) {
        (Want::Any, Ok(first)) => Want::Like(&first.ty),
        _ => want,
    }
}

/// A block of `stmts`, which end in a jump.
fn jumping(stmts: Vec<Stmt>, want: Want, span: Span) -> Expr {
    retyped(effect(stmts, span), want)
}

fn retyped(jump: Expr, want: Want) -> Expr {
    Expr { ty: want.ty().cloned().unwrap_or(Type::UNIT), ..jump }
}
