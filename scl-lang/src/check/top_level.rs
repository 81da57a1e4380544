//! Checks the statements, inputs and outputs of the main file, and assembles the program.

use super::attributes::Target;
use super::checker::{Checker, Role, Variable};
use super::failure::Checking;
use super::modules::{Module, Modules};
use super::names::all_distinct;
use super::scope::Scope;
use super::values::{Kind, Value};
use super::{Notes, Request, suggest};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, Item};
use crate::tree::{Block, Input, InputValue, LocalId, Output, Program, Stmt, StmtKind};
use crate::types::Type;

#[derive(Default)]
struct TopLevel {
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    stmts: Vec<Stmt>,
}

pub fn unknown_inputs(modules: &Modules, request: &Request) -> Vec<(String, Option<String>)> {
    let inputs: Vec<_> = input_names(modules.main()).map(|name| name.text.as_str()).collect();
    let given = request.sets.iter().map(|(name, _)| name).chain(&request.loaded);
    let unknown = given.filter(|name| !inputs.contains(&name.as_str()));
    unknown
        .map(|name| (name.clone(), suggest::nearest(name, inputs.iter().copied()).map(str::to_owned)))
        .collect()
}

fn input_names(module: &Module) -> impl Iterator<Item = &ast::Name> {
    module.items().filter_map(|(item, _)| if let Item::Input(name, ..) = item { Some(name) } else { None })
}

fn output_names(module: &Module) -> impl Iterator<Item = &ast::Name> {
    module.items().filter_map(|(item, _)| if let Item::Output(name, _) = item { Some(name) } else { None })
}

impl<'a> Checker<'a> {
    /// The program, which is whole only if there are no errors, and the errors in the order of the text.
    pub fn program(mut self, request: &Request) -> (Program, Vec<Diagnostic>, Notes) {
        self.declare_items();
        let kernels = self.kernels();
        let overloads = self.overloads(&kernels);
        let TopLevel { inputs, outputs, stmts } = self.top_level(&request.loaded);
        self.finish_instances();
        // What is instantiated from here on serves only to find errors.
        let functions = self.instances.functions.iter_mut().filter_map(Option::take).collect();
        let (externs, saves) = (std::mem::take(&mut self.externs), std::mem::take(&mut self.saves));
        let notes = self.notes.take().unwrap_or_default();
        self.check_uncalled();
        let (laws, operators) = (self.check_laws_and_rules(), Default::default());
        self.errors.sort_by_key(|error| error.span);
        let body = Block { stmts, result: None };
        let locals = self.frame.locals;
        (
            Program {
                functions,
                kernels,
                externs,
                overloads,
                saves,
                inputs,
                outputs,
                locals,
                body,
                laws,
                operators,
                reproducible: false,
                memory_limit: request.memory_limit,
                is_resumable: false,
            },
            self.errors,
            notes,
        )
    }

    fn top_level(&mut self, loaded: &[String]) -> TopLevel {
        let main = self.modules.main();
        self.report(all_distinct(input_names(main)));
        self.report(all_distinct(output_names(main)));
        // The inputs are the first locals. Each gets its type where it is declared.
        for name in input_names(main) {
            self.frame.local(&name.text, Type::UNIT);
        }
        let mut top = TopLevel::default();
        let mut inputs_seen = 0;
        for stmt in &main.stmts {
            let outcome = match &stmt.kind {
                ast::StmtKind::Item(Item::Input(name, ty, default)) => {
                    let local = LocalId(inputs_seen);
                    inputs_seen += 1;
                    let input = self.input(local, name, ty, default.as_ref(), loaded.contains(&name.text));
                    self.attributes(&stmt.attributes, Target::Statement)
                        .and(input)
                        .map(|input| top.inputs.push(input))
                }
                ast::StmtKind::Item(Item::Output(name, value)) => {
                    self.output(stmt, name, value.as_ref(), &mut top)
                }
                ast::StmtKind::Item(Item::Routine(own))
                    if !matches!(own.body, ast::RoutineBody::Constant(_)) =>
                {
                    Ok(())
                }
                ast::StmtKind::Item(_) => stmt.attributes.first().map_or(Ok(()), |attribute| {
                    let message = "an attribute stands before a statement, a skeleton or a kernel";
                    Err(Diagnostic::error(attribute.span, message).into())
                }),
                _ => self.attributed(stmt, &mut top.stmts, |this, out| this.statement(stmt, out)).map(drop),
            };
            self.report(outcome);
        }
        top
    }

    fn input(
        &mut self,
        local: LocalId,
        name: &'a ast::Name,
        ty: &'a ast::TypeExpr,
        default: Option<&'a ast::Expr>,
        is_loaded: bool,
    ) -> Checking<Input> {
        let ty = self.resolve_type(ty).inspect_err(|_| self.frame.bind(name, Role::Input, None))?;
        let set = self.modules.sets.iter().rfind(|(input, _)| *input == name.text).map(|(_, value)| value);
        let [default, set] = [default, set].map(|value| value.and_then(|value| self.input_value(value, &ty)));
        self.frame.locals[local.0].ty = ty.clone();
        self.frame.bind(
            name,
            Role::Input,
            Some(Variable { kind: Kind::Data(ty.clone()), locals: vec![local] }),
        );
        let value =
            if is_loaded { InputValue::Loaded } else { set.or(default).unwrap_or(InputValue::Missing) };
        Ok(Input { name: name.text.clone(), ty, span: name.span, value })
    }

    /// Inputs are computed before any statement runs, so their values see earlier inputs and no variables.
    fn input_value(&mut self, value: &'a ast::Expr, ty: &Type) -> Option<InputValue> {
        let mut inputs = Scope::default();
        let bindings = self.frame.scope.bindings().iter().filter(|binding| binding.role == Role::Input);
        bindings.for_each(|binding| inputs.push(binding.clone()));
        let scope = std::mem::replace(&mut self.frame.scope, inputs);
        let checked = self.expr_as(value, ty);
        self.frame.scope = scope;
        self.report(checked).map(InputValue::Computed)
    }

    fn output(
        &mut self,
        stmt: &'a ast::Stmt,
        name: &'a ast::Name,
        value: Option<&'a ast::Expr>,
        top: &mut TopLevel,
    ) -> Checking<()> {
        self.attributed(stmt, &mut top.stmts, |this, out| {
            let Some(value) = value else { return Ok(()) };
            let defined = this.expr(value).and_then(|value| this.define_name(name, Value::Data(value), out));
            defined.inspect_err(|_| this.frame.bind(name, Role::Assignable, None))
        })?;
        let value = self.named(name)?.into_data()?;
        let index = top.outputs.len();
        top.outputs.push(Output { name: name.text.clone(), ty: value.ty.clone(), span: name.span });
        top.stmts.push(Stmt { kind: StmtKind::Output { index, value }, span: stmt.span });
        Ok(())
    }

    /// Where the top level declares a name that is unknown where it is used, and why it is unknown there.
    pub fn out_of_reach(&self, name: &ast::Name) -> Option<(Span, &'static str)> {
        let stmts = &self.modules.files.get(&name.span.file).unwrap_or(self.modules.main()).stmts;
        let mut declared = stmts.iter().flat_map(|stmt| match &stmt.kind {
            ast::StmtKind::Let(pattern, ..) => pattern.names(),
            ast::StmtKind::Item(Item::Input(name, ..) | Item::Output(name, Some(_))) => vec![name],
            _ => Vec::new(),
        });
        let declaration = declared.find(|declared| declared.text == name.text)?;
        let user =
            stmts.iter().find(|stmt| stmt.span.file == name.span.file && name.span.start < stmt.span.end);
        let help = match user.map(|stmt| &stmt.kind) {
            Some(ast::StmtKind::Item(Item::Routine(_) | Item::Law(_) | Item::Rule(_))) => {
                "skeletons, kernels and rules see no inputs or top-level variables; make it a parameter or a `const`"
            }
            Some(ast::StmtKind::Item(Item::Input(..))) | None => {
                "the value of an input may use only earlier inputs"
            }
            Some(ast::StmtKind::Let(ast::Pattern::Name(defined), _, value))
                if defined.span == declaration.span && matches!(value.kind, ast::ExprKind::Lambda(_)) =>
            {
                "a `|…|` function cannot call itself; declare a skeleton with a result type"
            }
            Some(_) => "statements run from top to bottom; declare it before this line",
        };
        Some((declaration.span, help))
    }
}
