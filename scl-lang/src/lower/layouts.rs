//! Lowers `@layout` and `@topology`. A user's function becomes scalar code that is run when a pass is cut.

use std::sync::Arc;

use super::Lowerer;
use super::frame::Flow;
use super::value::{Passing, Value};
use crate::ir::{Atom, Function, Layout, LayoutRule, Op, Owner, Topology};
use crate::tree::{self, Closure};

impl<'a> Lowerer<'a> {
    pub fn set_owner(&mut self, owner: &'a tree::Owner) -> Flow<()> {
        let Some(mut rule) = self.inherited_rule() else { return Ok(()) };
        rule.owner = match owner {
            tree::Owner::Blocks => Owner::Blocks,
            tree::Owner::Cyclic(length) => {
                let length = length.as_ref().map(|length| self.expr(length)).transpose()?;
                let length = length.map_or(Atom::int(1), |length| length.scalar());
                rule.captured.extend(length.var());
                Owner::Cyclic(length)
            }
            tree::Owner::Function(f) => {
                self.scalar_function(f, 3, &mut rule)?.map_or(Owner::Blocks, Owner::Function)
            }
        };
        self.adopt(rule);
        Ok(())
    }

    pub fn set_topology(&mut self, topology: &'a tree::Topology) -> Flow<()> {
        let Some(mut rule) = self.inherited_rule() else { return Ok(()) };
        rule.topology = match topology {
            tree::Topology::Line => Topology::Line,
            tree::Topology::Mesh => Topology::Mesh,
            tree::Topology::Function(f) => {
                self.scalar_function(f, 1, &mut rule)?.map_or(Topology::Chosen, Topology::Function)
            }
        };
        self.adopt(rule);
        Ok(())
    }

    /// The layout of a pass that starts here.
    pub fn layout(&self) -> Option<Layout> {
        self.context.layout.filter(|_| !self.context.nested).map(|at| self.layouts[at].clone())
    }

    /// `None` where passes are not cut among ranks.
    fn inherited_rule(&self) -> Option<LayoutRule> {
        (!self.context.nested).then(|| self.layout().map(|layout| (*layout.rule).clone()).unwrap_or_default())
    }

    fn adopt(&mut self, rule: LayoutRule) {
        let args = rule.captured.iter().map(|&var| var.into()).collect();
        self.context.layout = Some(self.layouts.len());
        self.layouts.push(Layout { rule: Arc::new(rule), args });
    }

    /// The code of `f`, which takes `arity` ints, unless it needs arrays or calls.
    fn scalar_function(
        &mut self,
        f: &'a Closure,
        arity: usize,
        rule: &mut LayoutRule,
    ) -> Flow<Option<Function>> {
        let (f, outer) = (self.callable(f)?, self.context);
        let params: Vec<_> = (0..arity).map(|_| self.fresh_int()).collect();
        self.context.nested = true;
        let body = self.nest(|this| {
            let result = this.invoke(&f, params.iter().map(|&param| Value::Scalar(param.into())));
            this.atoms(&result, Passing::Leaves)
        });
        self.context = outer;
        let captured: Vec<_> = body.free_vars().into_iter().filter(|var| !params.contains(var)).collect();
        let is_scalar =
            |op: &Op| op.is_arithmetic() || op.is_check() || matches!(op, Op::If { .. } | Op::Loop(_));
        if body.any(&mut |stmt| !is_scalar(&stmt.op))
            || captured.iter().any(|&var| self.vars.ty(var).is_column())
        {
            rule.incomplete = true;
            return Ok(None);
        }
        rule.captured.extend(captured);
        Ok(Some(Function { name: "layout".into(), site: outer.site, params, body }))
    }
}
