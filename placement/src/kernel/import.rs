//! Copies code into variables of its own, so that a kernel stands by itself.

use scl_lang::ir::{Block, Function, Op, Program, Stmt, Var, Vars};

use super::nest::Context;
use super::{Kernel, Target};
use crate::coder::{Names, atoms};
use crate::plan::{Plan, Step};

pub(super) struct Importer<'a> {
    from: &'a Vars,
    pub vars: Vars,
    pub names: Names,
}

impl<'a> Importer<'a> {
    pub fn new(from: &'a Vars) -> Self {
        Importer { from, vars: Vars::default(), names: Names::default() }
    }

    pub fn define(&mut self, vars: &[Var]) -> Vec<Var> {
        let twins: Vec<Var> = vars.iter().map(|&var| twin(self.from, &mut self.vars, var)).collect();
        self.names.bind(vars, twins.clone());
        twins
    }

    pub fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        self.names.copy(stmt, |var| twin(self.from, &mut self.vars, var))
    }

    pub fn function(&mut self, Function { name, site, params, body }: &Function) -> Function {
        let (params, stmts) = (self.define(params), body.stmts.iter().map(|stmt| self.stmt(stmt)).collect());
        Function {
            name: name.clone(),
            site: *site,
            params,
            body: Block { stmts, yields: self.names.all(&body.yields) },
        }
    }
}

/// A kernel whose main function is the step's statement, as it stands.
pub(super) fn import(plan: &Plan, step: &Step, target: Target) -> (Vars, Context) {
    let (stmt, Program { vars: from, functions, .. }) = (&step.stmt, &plan.program);
    let (mut importer, mut reached, mut open) = (Importer::new(from), Vec::new(), vec![stmt]);
    while let Some(stmt) = open.pop() {
        stmt.walk(&mut |inner| match inner.op {
            Op::Call { function, .. } if !reached.contains(&function) => {
                reached.push(function);
                open.extend(&functions[function].body.stmts);
            }
            _ => {}
        });
    }
    let named = |name: &str, body| Function { name: name.into(), site: stmt.site, params: Vec::new(), body };
    let function = |(number, own): (usize, &Function)| match reached.contains(&number) {
        true => importer.function(own),
        false => named("", Block::default()),
    };
    let functions = functions.iter().enumerate().map(function).collect();
    let (captures, stmt) = (importer.define(&step.captures), importer.stmt(stmt));
    let main = named("main", Block { yields: atoms(&stmt.results), stmts: vec![stmt] });
    let (vars, outputs, totals, sell, variants, points, slopes, private, notes) = Default::default();
    let kernel = Kernel {
        target,
        vars,
        captures,
        group: 1,
        outputs,
        main,
        totals,
        sell,
        long_rows: None,
        groups: Vec::new(),
        functions,
        reached,
        variants,
        points,
        stride: 1,
        slopes,
        private,
        has_vector_functions: false,
        notes,
    };
    let rows = step.sell_rows().into_iter().chain(step.inner_rows.iter().flat_map(|inner| &inner.passes));
    let (rows, is_reproducible) =
        (rows.map(|rows| rows.renamed(&importer.names)).collect(), plan.tree.reproducible);
    let (range, variant, grid, rewrite, operators) = Default::default();
    let suits_groups =
        step.pass().is_some_and(|(pass, plan)| pass.layout.is_none() && plan.combined.is_empty());
    let in_place = step.pass().into_iter().flat_map(|(_, plan)| &plan.in_place);
    let overwritten = in_place.map(|own| importer.names.var(own.input)).collect();
    (
        importer.vars,
        Context {
            kernel,
            is_reproducible,
            suits_groups,
            overwritten,
            rows,
            range,
            variant,
            grid,
            rewrite,
            operators,
        },
    )
}

fn twin(from: &Vars, to: &mut Vars, var: Var) -> Var {
    to.add(from.ty(var), from.name(var).map(String::from))
}
