//! The cost of a call is that of the callee's body at the sizes of the arguments. That is how formulas compose.

use scl_lang::source::{FileId, Sources, Span};
use scl_lang::tree::{Attribute, Body, Expr, Function, FunctionId, Mode};
use scl_lang::types::Type;

use super::counter::{Cost, Counter, Counting, Frame, Meter, unknown};
use super::formula::{Formula, Symbol, Unknown};
use super::shape::Shape;

/// Stand for what a recursive call costs.
const RECURSIVE: [(Meter, &str); 2] = [(Meter::Operations, ".operations"), (Meter::Bytes, ".bytes")];

impl<'p> Counter<'p> {
    /// `site` is where it is called.
    pub fn call(&mut self, id: FunctionId, arguments: Vec<Shape>, site: Span) -> Counting {
        let function = &self.program.functions[id.0];
        let (result, mut cost) = match self.open_calls.contains(&id) && is_declared(function, self.sources) {
            true => (unknown(&function.result, site), recurrence(function, &arguments, site)),
            false => self.enter(id, arguments, site)?,
        };
        if is_listed(function, self.sources) {
            cost.0.retain(|meter, _| !matches!(meter, Meter::Calls(_)));
            cost.add(Meter::Calls(function.name.clone()), &1.0.into());
        }
        self.spend(cost).map(|()| result)
    }

    /// The result and the cost of a function's body.
    pub fn enter(&mut self, id: FunctionId, arguments: Vec<Shape>, site: Span) -> Counting<(Shape, Cost)> {
        let function = &self.program.functions[id.0];
        let caller = std::mem::replace(&mut self.frame, Frame::new(&function.locals, arguments.clone()));
        self.open_calls.push(id);
        let (stated, _) = self.apart(|this| this.stated_cost(function))?;
        let (result, mut cost) = self.apart(|this| match &function.body {
            Body::Code(code) | Body::Kernel { code: Ok(code), .. } => this.body(function, code),
            Body::Kernel { .. } | Body::Extern(_) => this.unseen(function, site),
        })?;
        self.open_calls.pop();
        self.frame = caller;

        if let Some(stated) = stated {
            let given: Vec<Formula> = arguments.iter().flat_map(sizes).collect();
            let is_open = |symbol: &Symbol| match symbol {
                Symbol::Unknown(..) => !given.iter().any(|size| size.symbols().contains(&symbol)),
                Symbol::Apply(name, _) => RECURSIVE.iter().any(|(_, ending)| name.ends_with(ending)),
                Symbol::Size(..) | Symbol::Index(_) => false,
            };
            let open = cost.0.iter_mut().filter(|(_, amount)| amount.symbols().into_iter().any(is_open));
            open.for_each(|(_, amount)| *amount = Formula::apply("O", vec![stated.clone()]));
        }
        Ok((result, cost))
    }

    fn stated_cost(&mut self, function: &'p Function) -> Counting<Option<Formula>> {
        for attribute in &function.attributes {
            if let Attribute::Cost(work) = attribute {
                return self.size(work).map(Some);
            }
        }
        Ok(None)
    }

    fn body(&mut self, function: &Function, code: &'p Expr) -> Counting {
        let last = self.expr(code)?;
        let mut results = std::mem::take(&mut self.frame.returned);
        results.extend((!self.frame.left).then_some(last));
        Ok(self.any_of(results, &function.result, function.span))
    }

    /// A kernel whose code is not in the tree is taken to read its arguments and write its result, once.
    fn unseen(&mut self, function: &'p Function, site: Span) -> Counting {
        let mut result = unknown(&function.result, site);
        if let Body::Extern(id) = function.body {
            let declaration = &self.program.externs[id.0];
            let mut results: Vec<Shape> = declaration.result.iter().map(|ty| unknown(ty, site)).collect();
            let mut given = self.frame.locals.clone().into_iter();
            for param in &declaration.params {
                match &param.mode {
                    Mode::In => drop(given.next()),
                    Mode::InOut => results.extend(given.next().map(|array| array.without_means())),
                    Mode::Out(extents) => results.push(Shape::computed(self.sizes(extents)?, Shape::Opaque)),
                }
            }
            result = if results.len() == 1 { results.remove(0) } else { Shape::Fields(results) };
        }
        for (mut argument, local) in
            self.frame.locals.clone().into_iter().zip(&function.locals[..function.arity])
        {
            self.cost.add(Meter::Bytes, &argument.store(&local.ty, true));
        }
        self.cost.add(Meter::Bytes, &result.store(&function.result, true));
        self.cost.add(
            Meter::Operations,
            &Symbol::Unknown(Unknown::Work(function.name.clone()), function.span).into(),
        );
        Ok(result)
    }

    pub fn sizes(&mut self, exprs: &'p [Expr]) -> Counting<Vec<Formula>> {
        exprs.iter().map(|expr| self.size(expr)).collect()
    }
}

/// Whether it gets formulas of its own. The prelude's forms and a library's private helpers are part of their callers.
pub fn is_listed(function: &Function, sources: &Sources) -> bool {
    let file = function.span.file;
    let is_private = function.name.starts_with('_') && sources.file(file).imported;
    is_declared(function, sources) && file != FileId::PRELUDE && !is_private
}

/// Whether it is a skeleton or kernel, rather than a `|…|` function or one that the checker made.
fn is_declared(function: &Function, sources: &Sources) -> bool {
    let before = sources.text(Span { start: 0, end: function.span.start, ..function.span }).trim_end();
    before.ends_with("skeleton") || before.ends_with("kernel")
}

/// The cost of a recursive call, as a function of the sizes of its arguments.
fn recurrence(function: &Function, arguments: &[Shape], site: Span) -> Cost {
    let arrays = arguments.iter().flat_map(Shape::arrays).flat_map(|array| array.extents.clone());
    let mut sizes: Vec<Formula> = arrays.collect();
    let moves_data = !sizes.is_empty() || !unknown(&function.result, site).arrays().is_empty();
    let ints = arguments.iter().zip(&function.locals).filter(|(_, local)| local.ty == Type::INT);
    sizes.extend(
        ints.map(|(int, _)| int.formula().unwrap_or_else(|| Symbol::Unknown(Unknown::Size, site).into())),
    );
    let meters = RECURSIVE.into_iter().filter(|(meter, _)| moves_data || *meter == Meter::Operations);
    Cost(
        meters
            .map(|(meter, ending)| (meter, Formula::apply(&(function.name.clone() + ending), sizes.clone())))
            .collect(),
    )
}

/// Every formula in `shape`.
fn sizes(shape: &Shape) -> Vec<Formula> {
    match shape {
        Shape::Fields(fields) => fields.iter().flat_map(sizes).collect(),
        Shape::Array(array) => array.extents.iter().cloned().chain(sizes(&array.element)).collect(),
        _ => shape.formula().into_iter().collect(),
    }
}
