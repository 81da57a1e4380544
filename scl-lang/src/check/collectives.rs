//! Checks `spmd` and its collectives, and that no collective can be reached without an `spmd` around it.

use rustc_hash::FxHashSet;

use super::builtin_names::FormName;
use super::builtins::Arguments;
use super::checker::Checker;
use super::convert::require_known;
use super::failure::Checking;
use crate::diagnostic::Diagnostic;
use crate::lower::survey::{self, Node};
use crate::tree::{Dealing, Expr, ExprKind, Form, Program};
use crate::types::Type;

impl<'a> Checker<'a> {
    pub fn collective(&mut self, name: FormName, mut args: Arguments<'a>) -> Checking<(Form, Type)> {
        Ok(match name {
            FormName::Spmd => {
                let (f, result) = self.closure(args.function()?, &[Type::INT], None)?;
                (Form::Spmd(f), Type::array(result))
            }
            FormName::SplitTeam => {
                let colour = self.coerce(args.data()?, &Type::INT)?;
                let (f, result) = self.closure(args.function()?, &[Type::INT], None)?;
                (Form::SplitTeam { colour, f }, result)
            }
            FormName::Broadcast => {
                let (value, ty) = known(args.data()?)?;
                (Form::Broadcast { value, from: self.coerce(args.data()?, &Type::INT)? }, ty)
            }
            FormName::AllReduce => {
                let (value, ty) = known(args.data()?)?;
                (Form::AllReduce { value, op: self.combiner(args.function()?, &ty)? }, ty)
            }
            _ => (Form::Barrier, Type::UNIT),
        })
    }
}

fn known(value: Expr) -> Checking<(Expr, Type)> {
    require_known(&value)?;
    let ty = value.ty.clone();
    Ok((value, ty))
}

/// An error for each collective that the top level, or a task, reaches other than through `spmd`.
pub fn strays(program: &Program) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let mut seen = FxHashSet::default();
    let mut open: Vec<(Node, bool)> = survey::roots(program).map(|node| (node, false)).collect();
    while let Some((node, in_spmd)) = open.pop() {
        open.extend(node.children().into_iter().map(|child| (child, in_spmd)));
        let mut callees_in_spmd = in_spmd;
        if let Node::Expr(Expr { kind: ExprKind::Form(form), span, .. }) = node {
            if let Some(name) = form.collective().filter(|_| !in_spmd) {
                let error = Diagnostic::error(*span, format!("`{name}` is reached outside `spmd`"));
                errors.push(
                    error.help("put it in `spmd(|me| …)`; a task inside an `spmd` needs one of its own"),
                );
                continue;
            }
            callees_in_spmd = matches!(**form, Form::Spmd(_)) || in_spmd && !makes_tasks(form);
        }
        for callee in node.own_callees().into_iter().filter(|&callee| seen.insert((callee, callees_in_spmd)))
        {
            open.extend(survey::nodes_of(&program.functions[callee.0]).map(|node| (node, callees_in_spmd)));
        }
    }
    errors.sort_by_key(|error| error.span);
    errors.dedup_by_key(|error| error.span);
    errors
}

fn makes_tasks(form: &Form) -> bool {
    form.makes_subteams() || matches!(form, Form::Map { dealing: Dealing::Farm, .. })
}
