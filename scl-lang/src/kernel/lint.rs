//! Checks that hold for compiled and interpreted kernels alike: calls of functions that do not exist or have
//! side effects, and operators that bind differently in Rhai and in SCL.

use std::collections::BTreeSet;

use rhai::{ASTNode, Expr, FnCallExpr, Position};

use super::engine::FORBIDDEN;
use super::script::{Script, as_call, suggest};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::tree::Kernel;

/// Functions that Rhai's evaluator handles itself, so that no engine lists them.
const INTRINSIC: [&str; 7] = ["Fn", "call", "curry", "type_of", "is_shared", "is_def_var", "is_def_fn"];
const ARITHMETIC: [&str; 6] = ["+", "-", "*", "/", "%", "**"];

/// The names and arities of the engine's functions.
type Library = BTreeSet<(String, usize)>;

/// What a name may have been meant for.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub library: &'a Library,
    pub kernels: &'a [Kernel],
}

pub fn check(script: &Script, known: Known) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    // A method may be a closure that an object map holds.
    let mut has_closures = false;
    script.walk(|path| has_closures |= matches!(path.last(), Some(ASTNode::Expr(Expr::DynamicConstant(..)))));
    script.walk(|path| match path.last().map(|node| (node, as_call(node))) {
        Some((_, Some((call, position)))) if call.is_operator_call() => {
            diagnostics.extend(check_binding(script, call, position));
        }
        Some((_, Some((call, position)))) => {
            diagnostics
                .extend(script.locate(position).and_then(|span| check_call(script, known, call, span)));
        }
        Some((ASTNode::Expr(Expr::MethodCall(call, position)), _)) if !has_closures => {
            diagnostics
                .extend(script.locate(*position).and_then(|span| check_method(script, known, call, span)));
        }
        _ => {}
    });
    diagnostics.sort_by_key(|diagnostic| diagnostic.span);
    diagnostics.dedup();
    diagnostics
}

fn check_call(script: &Script, known: Known, call: &FnCallExpr, span: Span) -> Option<Diagnostic> {
    match script.callee(&call.name, call.args.len()) {
        Some(_) => None,
        None => check_name(script, known, &call.name, call.args.len(), span),
    }
}

fn check_method(script: &Script, known: Known, call: &FnCallExpr, span: Span) -> Option<Diagnostic> {
    let (name, arity) = (call.name.as_str(), call.args.len() + 1);
    let problem = check_name(script, known, name, arity, span)?;
    Some(match script.callee(name, arity) {
        Some(_) => Diagnostic::error(span, format!("the kernel `{name}` is not a method"))
            .help(format!("call it as `{name}(…)`")),
        None => problem,
    })
}

fn check_name(script: &Script, known: Known, name: &str, arity: usize, span: Span) -> Option<Diagnostic> {
    if FORBIDDEN.contains(&name) {
        let message = format!("a kernel cannot call `{name}`");
        return Some(Diagnostic::error(span, message).help("kernels have no side effects"));
    }
    if INTRINSIC.contains(&name) || known.library.contains(&(name.to_owned(), arity)) {
        return None;
    }
    let callees = script.callees.iter().map(|callee| (callee.name.as_str(), callee.arity));
    let library = known.library.iter().map(|(name, arity)| (name.as_str(), *arity));
    if let Some((_, expected)) = callees.chain(library.clone()).find(|&(other, _)| other == name) {
        let noun = if expected == 1 { "argument" } else { "arguments" };
        return Some(Diagnostic::error(span, format!("`{name}` takes {expected} {noun}, not {arity}")));
    }
    let kernels = known.kernels.iter().map(|kernel| kernel.name.as_str()).filter(|&other| other != name);
    let help = suggest(name, kernels.chain(library.map(|(name, _)| name))).unwrap_or(
        "a kernel can call other kernels, scalar functions and Rhai's library, but no skeleton".into(),
    );
    Some(Diagnostic::error(span, format!("unknown function `{name}`")).help(help))
}

fn check_binding(script: &Script, call: &FnCallExpr, position: Position) -> Option<Diagnostic> {
    let [left, right] = &call.args[..] else { return None };
    let unbracketed = |inner: Position| {
        let text = script.text_between(inner, position);
        text.is_some_and(|text| text.matches('(').count() == text.matches(')').count())
    };
    let message = if call.name == "**" && is_negated(left) && unbracketed(left.position()) {
        "in a kernel `-x ** 2` means `(-x) ** 2`, unlike in SCL"
    } else if ARITHMETIC.contains(&call.name.as_str())
        && [left, right].into_iter().filter_map(shift).any(unbracketed)
    {
        "in a kernel a shift binds tighter than arithmetic, unlike in SCL: `a + b << 1` means `a + (b << 1)`"
    } else {
        return None;
    };
    Some(Diagnostic::warning(script.span(position), message).help("add parentheses to say which is meant"))
}

fn is_negated(expr: &Expr) -> bool {
    match expr {
        Expr::IntegerConstant(value, _) => *value < 0,
        Expr::FloatConstant(value, _) => value.is_sign_negative(),
        Expr::FnCall(call, _) => call.name == "-" && call.args.len() == 1,
        _ => false,
    }
}

/// The position of the operator, if `expr` is a shift.
fn shift(expr: &Expr) -> Option<Position> {
    match expr {
        Expr::FnCall(call, position) if call.name == "<<" || call.name == ">>" => Some(*position),
        _ => None,
    }
}
