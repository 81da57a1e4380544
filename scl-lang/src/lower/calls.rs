//! Calls: inlined, recursive, interpreted and external.

use super::frame::{Flow, Frame, Slot};
use super::instance::{Callable, Instance};
use super::slack::Place;
use super::survey::{self, Node};
use super::value::{Array, Passing, Value};
use super::{Context, Lowerer};
use crate::data::LeafType;
use crate::ir::{self, Atom, Op};
use crate::source::Site;
use crate::tree::{self, Body, Expr, ExternId, Function, FunctionId, LocalId, Mode};
use crate::types::Type;

impl<'a> Lowerer<'a> {
    pub fn callable(&mut self, closure: &'a tree::Closure) -> Flow<Callable> {
        Ok(Callable { function: closure.function, captured: self.exprs(&closure.captured)? })
    }

    pub fn invoke(&mut self, f: &Callable, args: impl IntoIterator<Item = Value>) -> Value {
        self.call(f.function, f.captured.iter().cloned().chain(args).collect())
    }

    pub fn call(&mut self, id: FunctionId, args: Vec<Value>) -> Value {
        self.call_with_slack(id, args, Vec::new())
    }

    /// If there is any `slack`, it is that of the one parameter which the function changes and gives back.
    pub fn call_with_slack(&mut self, id: FunctionId, args: Vec<Value>, slack: Vec<Place>) -> Value {
        let span = self.context.site.span;
        self.at(span, |this| {
            this.context.in_input = false;
            this.context.execution = this.after_call(span);
            let outer_calls = this.trail.len();
            if !this.is_imported(span) {
                this.context.caller = Some(span);
                this.trail.push(span);
            }
            let result = if this.recursive.contains(&id) {
                this.call_recursive(id, args)
            } else {
                this.inline(&this.program.functions[id.0], args, slack)
            };
            this.trail.truncate(outer_calls);
            result
        })
    }

    /// The code of every instance that is called, by the top level or by another.
    pub fn recursive_functions(&mut self) -> Vec<ir::Function> {
        let mut functions = Vec::new();
        while let Some(Instance { function, caller, on, callers, at_point, periodic }) =
            self.instances.get(functions.len()).cloned()
        {
            let function = &self.program.functions[function.0];
            let site = Site { span: function.span, caller, library: None };
            self.context = Context { on, at_point, nested: true, ..Context::at(site) };
            let mut params = Vec::new();
            let body = self.nest(|this| {
                this.context.execution = this.execution_of(callers, &mut params);
                let locals = function.locals[..function.arity].iter();
                let args = locals.map(|local| this.parameter(&local.ty, Passing::WithStarts, &mut params));
                let args: Vec<_> = args.collect();
                let wrapping = arrays_in(&args).zip(periodic).filter(|(_, periodic)| *periodic);
                this.periodic = wrapping.map(|(array, _)| array.clone()).collect();
                let result = this.inline(function, args, Vec::new());
                this.atoms(&result, Passing::WithStarts)
            });
            functions.push(ir::Function { name: function.name.clone(), site, params, body });
        }
        functions
    }

    /// The value that `code` ends with or returns.
    pub fn body_value(&mut self, code: &'a Expr) -> Value {
        self.region(|this| {
            let value = this.expr(code)?;
            this.frame.set(Slot::Result, value);
            Ok(Value::UNIT)
        });
        self.frame.get(Slot::Result).cloned().unwrap_or_else(|| self.blank(&code.ty))
    }

    fn inline(&mut self, function: &'a Function, args: Vec<Value>, slack: Vec<Place>) -> Value {
        let code = survey::code_of(&function.body).map(Node::Expr);
        let frame = Frame::new(&function.locals, function.result.clone(), code);
        let outer = std::mem::replace(&mut self.frame, frame);
        self.frame.slack = slack;
        args.iter().enumerate().for_each(|(index, arg)| self.bind(LocalId(index), arg.clone()));
        self.region(|this| this.attributes(&function.attributes).map(|()| Value::UNIT));
        let result = match &function.body {
            Body::Code(code) => self.body_value(code),
            Body::Kernel { code: Ok(code), .. } => {
                self.context = Context { in_kernel: true, nested: true, ..self.context };
                self.body_value(code)
            }
            Body::Kernel { id, code: Err(_) } => {
                let args = self.atoms(&Value::Fields(args), Passing::Leaves);
                let results = self.emit(Op::Interpret { kernel: *id, args }, function.result.leaves());
                Passing::Leaves.value(&function.result, &results)
            }
            Body::Extern(id) => self.call_extern(*id, args, &function.result),
        };
        let result = self.frame.slack.first().map_or(result, |&(param, _)| self.frame.local(param));
        self.frame = outer;
        result
    }

    fn call_recursive(&mut self, id: FunctionId, args: Vec<Value>) -> Value {
        let function = &self.program.functions[id.0];
        let caller = self.context.caller.filter(|_| self.is_imported(function.span));
        let periodic = arrays_in(&args).map(|array| self.periodic.contains(array)).collect();
        let (callers, mut atoms) = self.callers_of(id);
        let Context { on, at_point, .. } = self.context;
        let instance = Instance { function: id, caller, on, callers, at_point, periodic };
        let index = self.instances.iter().position(|known| *known == instance).unwrap_or_else(|| {
            self.instances.push(instance);
            self.instances.len() - 1
        });
        let code = survey::code_of(&function.body).map(Node::Expr);
        for (position, arg) in args.into_iter().enumerate() {
            let updated = code.is_some_and(|code| code.updates(LocalId(position)));
            let arg = if updated { self.owned_value(arg) } else { arg };
            atoms.extend(self.atoms(&arg, Passing::WithStarts));
        }
        let types = Passing::WithStarts.types(&function.result);
        let results = self.emit(Op::Call { function: index, args: atoms }, types);
        Passing::WithStarts.value(&function.result, &results)
    }

    fn call_extern(&mut self, id: ExternId, given: Vec<Value>, ty: &Type) -> Value {
        let declared = &self.program.externs[id.0];
        let mut results = self.fresh(declared.result.iter().flat_map(Type::leaves));
        let mut leaves: Vec<Atom> = results.iter().map(|&var| var.into()).collect();
        let mut given = given.into_iter();
        let mut args = Vec::new();
        for param in &declared.params {
            let value = match (&param.mode, &param.ty) {
                (Mode::Out(extents), Type::Array { element, .. }) => self.zeros(extents, element),
                _ => given.next().expect("bug in spp: an extern kernel lacks an argument"),
            };
            let atoms = self.atoms(&value, Passing::Leaves);
            args.extend(&atoms);
            if !matches!(param.mode, Mode::In) {
                leaves.extend(atoms.into_iter().map(|atom| match self.vars.type_of(atom) {
                    LeafType::Scalar(_) => atom,
                    column => {
                        results.push(self.vars.add(column, None));
                        results[results.len() - 1].into()
                    }
                }));
            }
        }
        self.push(results, Op::Extern { id, args });
        Passing::Leaves.value(ty, &leaves)
    }

    fn zeros(&mut self, extents: &'a [Expr], element: &Type) -> Value {
        let extents: Vec<Atom> = extents.iter().map(|extent| self.body_value(extent).scalar()).collect();
        self.check_shape(&extents);
        Value::Array(self.collect(&extents, |this, _| this.blank(element)))
    }
}

pub fn arrays_in(values: &[Value]) -> impl Iterator<Item = &Array> {
    values.iter().flat_map(Value::parts).filter_map(|part| match part {
        Value::Array(array) => Some(array),
        _ => None,
    })
}
