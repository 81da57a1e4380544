//! Translates a kernel from Rhai's AST to the typed tree, if every variable in it keeps one type.
//!
//! A translation computes what the interpreter does. Whatever might not is an obstacle, and leaves the kernel
//! to the interpreter. The element type of `[]` starts as a hole; when a use fills it, translation starts
//! over.

mod blocks;
mod build;
mod calls;
mod expressions;
mod locals;
mod loops;
mod places;
mod promotion;
mod typing;

use std::collections::{HashMap, HashSet};
use std::mem;

use rhai::{ASTNode, Engine, Position, Stmt};

use super::chain::Chain;
use super::script::Script;
use super::switch::case_values;
use crate::diagnostic::Diagnostic;
use crate::scalar::Scalar;
use crate::source::Span;
use crate::tree::{Body, Expr, Function, FunctionId, KernelId, Local, LocalId, Obstacle, Program};
use crate::types::Type;
use promotion::Promotions;
use typing::{Want, has_hole};

/// Bounds the search for the types of empty arrays, which `a.push(a)` would never end.
const MOST_ATTEMPTS: usize = 16;

/// Stores the outcome in the kernel's function, and gives the type errors that the kernel provably has.
pub fn install(engine: &Engine, script: &Script, program: &mut Program) -> Vec<Diagnostic> {
    let cases = case_values(engine, &script.text);
    let mut translator = Translator::new(script, program, &cases, HashMap::new());
    let mut body = translator.body();
    for _ in 1..MOST_ATTEMPTS {
        if translator.learned {
            translator = Translator::new(script, program, &cases, translator.let_types);
            body = translator.body();
        }
    }
    let Translator { locals, helpers, mut obstacles, errors, .. } = translator;
    // An error proves nothing where the types around it are in doubt.
    if obstacles.is_empty() && !locals.iter().any(|local| has_hole(&local.ty)) && !errors.is_empty() {
        return errors;
    }
    obstacles.extend(errors.into_iter().map(|error| Obstacle { span: error.span, why: error.message }));
    let id = function_of(program, script.id);
    let code = match obstacles.into_iter().next() {
        Some(obstacle) => Err(obstacle),
        None => {
            program.functions[id.0].locals = locals;
            program.functions.extend(helpers);
            Ok(body.expect("bug in spp: a translation stopped without a reason"))
        }
    };
    program.functions[id.0].body = Body::Kernel { id: script.id, code };
    Vec::new()
}

struct Translator<'a> {
    script: &'a Script,
    program: &'a Program,
    cases: &'a HashMap<u64, Scalar>,
    locals: Vec<Local>,
    /// The variables in scope, innermost last.
    scope: Vec<Variable>,
    /// The names that some assignment has on its left.
    assigned: HashSet<String>,
    /// For ints that never change, a value that they are known to reach.
    lower_bounds: HashMap<LocalId, i64>,
    /// Locals below this number are declared outside the operand being translated.
    operand_start: usize,
    /// Whether the innermost loop has a `break`; nothing if no loop is in reach.
    loop_breaks: Option<bool>,
    /// The types that later uses have shown `let`s to have, and whether this attempt added to them.
    let_types: HashMap<Position, Type>,
    learned: bool,
    promotions: Promotions,
    /// Functions that the translation calls, to be added to the program's.
    helpers: Vec<Function>,
    /// Whether any path gives a result or throws.
    concludes: bool,
    obstacles: Vec<Obstacle>,
    errors: Vec<Diagnostic>,
}

#[derive(Clone)]
struct Variable {
    name: String,
    /// Nothing if its `let` could not be translated.
    local: Option<LocalId>,
    constant: bool,
    /// Where its `let` names it.
    declared: Option<Position>,
}

/// Translation of the statement at hand has stopped, and the translator has recorded why.
#[derive(Debug)]
struct Stopped;

type Attempt<T = Expr> = Result<T, Stopped>;

impl<'a> Translator<'a> {
    fn new(
        script: &'a Script,
        program: &'a Program,
        cases: &'a HashMap<u64, Scalar>,
        let_types: HashMap<Position, Type>,
    ) -> Translator<'a> {
        let mut assigned = HashSet::new();
        script.walk(|path| {
            if let Some(ASTNode::Stmt(Stmt::Assignment(parts))) = path.last() {
                assigned.extend(Chain::of(&parts.1.lhs).variable().map(str::to_owned));
            }
        });
        Translator {
            script,
            program,
            cases,
            locals: Vec::new(),
            scope: Vec::new(),
            assigned,
            lower_bounds: HashMap::new(),
            operand_start: 0,
            loop_breaks: None,
            let_types,
            learned: false,
            promotions: Promotions::default(),
            helpers: Vec::new(),
            concludes: false,
            obstacles: Vec::new(),
            errors: Vec::new(),
        }
    }

    fn body(&mut self) -> Attempt {
        let kernel = &self.script.kernel;
        for param in &kernel.params {
            self.declare(&param.name, param.ty.clone());
        }
        let body = self.value_of(&self.script.body, Want::Result(&kernel.result));
        self.require_promotions_unseen()?;
        let body = body?;
        if !self.concludes && self.obstacles.is_empty() && self.errors.is_empty() {
            let message = format!("`{}` ends without giving its `{}`", kernel.name, kernel.result);
            return self.error(self.script.closing_brace(), message);
        }
        Ok(body)
    }

    fn obstacle<T>(&mut self, span: Span, why: impl Into<String>) -> Attempt<T> {
        self.obstacles.push(Obstacle { span, why: why.into() });
        Err(Stopped)
    }

    fn error<T>(&mut self, span: Span, message: String) -> Attempt<T> {
        self.errors.push(Diagnostic::error(span, message));
        Err(Stopped)
    }

    /// A local that the kernel's text cannot name.
    fn temporary(&mut self, name: &str, ty: Type) -> LocalId {
        self.locals.push(Local { name: name.to_owned(), ty });
        LocalId(self.locals.len() - 1)
    }

    fn declare(&mut self, name: &str, ty: Type) -> LocalId {
        let local = self.temporary(name, ty);
        self.scope.push(Variable {
            name: name.to_owned(),
            local: Some(local),
            constant: false,
            declared: None,
        });
        local
    }

    fn lookup(&self, name: &str) -> Option<&Variable> {
        self.scope.iter().rev().find(|variable| variable.name == name)
    }

    fn scoped<T>(&mut self, translate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        let result = translate(self);
        self.scope.truncate(outer);
        result
    }

    /// Rhai does not evaluate operands from left to right, so one may neither change a variable nor leave a
    /// loop.
    fn operand(&mut self, expr: &rhai::Expr, want: Want) -> Attempt {
        let outer = (mem::replace(&mut self.operand_start, self.locals.len()), self.loop_breaks.take());
        let result = self.expr(expr, want);
        (self.operand_start, self.loop_breaks) = outer;
        result
    }
}

fn function_of(program: &Program, kernel: KernelId) -> FunctionId {
    let is_its = |function: &Function| matches!(function.body, Body::Kernel { id, .. } if id == kernel);
    FunctionId(program.functions.iter().position(is_its).expect("bug in spp: a kernel has no function"))
}
