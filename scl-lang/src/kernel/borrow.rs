//! Finds which arrays of its parameters a kernel only reads by index, so that a call need not copy them.

use std::ptr;

use rhai::{ASTNode, Expr, Stmt};

use super::chain::{Chain, Link};
use super::script::{Script, as_call};
use crate::tree::Local;
use crate::types::Type;

const EVERY_LEVEL: usize = usize::MAX;

/// For each parameter, how many levels of its arrays, from the outside, can stay [`super::values::View`]s.
pub fn borrowed_levels(script: &Script) -> Vec<usize> {
    script.kernel.params.iter().map(|param| levels_of(script, param)).collect()
}

/// A variable that shadows `param` counts as `param`, which can only lower the answer.
fn levels_of(script: &Script, param: &Local) -> usize {
    let mut levels = EVERY_LEVEL;
    script.walk(|path| {
        let [around @ .., ASTNode::Expr(variable @ Expr::Variable(name, ..))] = path else { return };
        if name.1 == param.name {
            let (whole, around) = match around {
                [outer @ .., ASTNode::Expr(chain)] if ptr::eq(Chain::of(chain).root, *variable) => {
                    (*chain, outer)
                }
                _ => (*variable, around),
            };
            levels = levels.min(levels_of_use(script, &param.ty, whole, around.last()));
        }
    });
    levels
}

fn levels_of_use(script: &Script, mut ty: &Type, chain: &Expr, parent: Option<&ASTNode>) -> usize {
    if matches!(parent, Some(ASTNode::Stmt(Stmt::Assignment(parts))) if ptr::eq(&parts.1.lhs, chain)) {
        return 0;
    }
    let mut indexed = 0;
    for link in Chain::of(chain).links {
        ty = match (ty, link) {
            (Type::Scalar(_), Link::Method(..)) => return EVERY_LEVEL,
            (Type::Array { .. }, _) if link.asks("len") => return EVERY_LEVEL,
            (Type::Array { element, .. }, Link::Index(_)) => {
                indexed += 1;
                element
            }
            (Type::Tuple(fields), Link::Index(Expr::IntegerConstant(k, _)))
                if (*k as usize) < fields.len() =>
            {
                &fields[*k as usize]
            }
            (Type::Record(fields), Link::Property(name, _)) => {
                match fields.iter().find(|field| field.0 == name) {
                    Some((_, field)) => field,
                    None => return 0,
                }
            }
            _ => return 0,
        };
    }
    let call = parent.and_then(as_call).map(|(call, _)| (call.name.as_str(), call.args.len()));
    match (parent, call) {
        _ if !holds_arrays(ty) => EVERY_LEVEL,
        // A kernel copies what it cannot borrow when it is called.
        (_, Some((name, arity))) if (name, arity) == ("len", 1) || script.callee(name, arity).is_some() => {
            EVERY_LEVEL
        }
        (Some(ASTNode::Stmt(Stmt::For(..))), _) => match ty {
            Type::Array { element, .. } if !holds_arrays(element) => EVERY_LEVEL,
            Type::Array { .. } => indexed + 1,
            _ => indexed,
        },
        _ => indexed,
    }
}

fn holds_arrays(ty: &Type) -> bool {
    matches!(ty, Type::Array { .. }) || ty.fields().into_iter().any(holds_arrays)
}
