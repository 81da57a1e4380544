//! A unit of C: the recursive functions that its steps reach, and an entry point `spp_step_K` for each step.
//! `support/runtime.h` describes how one is called.

use scl_lang::data::LeafType;
use scl_lang::ir::{Atom, Op, Pass, SinkKind, Stmt, Var};
use spp_placement::Plan;
use spp_placement::plan::Step;

use super::emitter::{Dialect, Emitter, identifier};
use super::scalars::from_bits;
use super::sinks::stored_columns;
use super::{Source, sliced_rows};

const SUPPORT: [&str; 5] = [
    include_str!("support/runtime.h"),
    include_str!("support/arithmetic.h"),
    include_str!("support/interior.h"),
    include_str!("support/slices.h"),
    include_str!("support/tiles.h"),
];

/// A self-contained unit in which `steps[k]` is `spp_step_k`.
pub fn c_source(plan: &Plan, steps: &[&Step]) -> Source {
    let mut emitter = Emitter::new(plan, Dialect::C, &SUPPORT);
    steps.iter().for_each(|step| emitter.find_functions(&step.stmt));
    let functions = emitter.functions.clone();
    functions.iter().for_each(|&function| emitter.prototype(function));
    functions.iter().for_each(|&function| emitter.function(function));
    steps.iter().enumerate().for_each(|(number, step)| emitter.step(number, step));
    emitter.source
}

impl<'a> Emitter<'a> {
    /// The initialiser of an `spp_value`.
    pub(super) fn pack(&mut self, atom: Atom) -> String {
        match self.vars.type_of(atom) {
            LeafType::Scalar(_) => format!("{{.bits = {}}}", self.bits(atom)),
            LeafType::Column(_) => format!("{{.column = {}}}", self.atom(atom)),
        }
    }

    /// The values for `vars` in an array of `spp_value`.
    pub(super) fn unpack(&self, vars: &[Var], array: &str) -> Vec<String> {
        let each = vars.iter().enumerate().map(|(k, &var)| match self.vars.ty(var) {
            LeafType::Scalar(ty) => from_bits(ty, &format!("{array}[{k}].bits")),
            LeafType::Column(_) => format!("{array}[{k}].column"),
        });
        each.collect()
    }

    pub(super) fn function_name(&self, function: usize) -> String {
        let number = self.functions.iter().position(|&known| known == function);
        let name = &self.plan.program.functions[function].name;
        identifier('f', number.expect("bug in spp: a call of an undeclared function"), Some(name))
    }

    fn find_functions(&mut self, stmt: &Stmt) {
        let plan = self.plan;
        stmt.walk(&mut |inner| match inner.op {
            Op::Call { function, .. } if !self.functions.contains(&function) => {
                self.functions.push(function);
                plan.program.functions[function].body.stmts.iter().for_each(|stmt| self.find_functions(stmt));
            }
            _ => {}
        });
    }

    fn prototype(&mut self, number: usize) {
        let function = &self.plan.program.functions[number];
        self.begin(function.site, &[]);
        let yields = function.body.yields.iter().enumerate();
        let fields: String = yields.map(|(k, &atom)| format!("{} r{k}; ", self.type_name(atom))).collect();
        self.line(format!("typedef struct {{ {fields}}} {}_results;", self.function_name(number)));
        let signature = self.signature(number);
        self.line(format!("{signature};"));
    }

    fn signature(&mut self, number: usize) -> String {
        let params = self.plan.program.functions[number].params.iter();
        let params: String = params.map(|&param| format!(", {}", self.declaration(param))).collect();
        let name = self.function_name(number);
        format!("static {name}_results {name}(spp_frame *frame, long depth{params})")
    }

    fn function(&mut self, number: usize) {
        let function = &self.plan.program.functions[number];
        self.begin(function.site, &function.body.stmts);
        let signature = self.signature(number);
        self.braces(signature, |this| {
            let values = this.block(&function.body, &function.params).join(", ");
            this.line(format!("return ({}_results){{{values}}};", this.function_name(number)));
        });
    }

    fn step(&mut self, number: usize, step: &'a Step) {
        self.begin(step.site(), std::slice::from_ref(&step.stmt));
        if sliced_rows(step).is_some() {
            self.line("SPP_WIDE");
        }
        let head = format!("static void step_{number}(spp_frame *frame, spp_task *task, ulong *record)");
        self.braces(head, |this| {
            if step.stmt.any(&mut |stmt| matches!(stmt.op, Op::Call { .. })) {
                this.line("const long depth = 0;");
            }
            this.define_all(&step.captures, &this.unpack(&step.captures, "task->args"));
            match step.pass() {
                Some((pass, _)) => this.pass_modes(step, pass),
                None => this.sequential(step),
            }
        });
        self.line(format!("void spp_step_{number}(spp_task *task) {{ spp_enter(task, step_{number}); }}"));
    }

    /// It owns every captured column, since releasing a borrowed one does nothing.
    fn sequential(&mut self, step: &'a Step) {
        let columns = step.captures.iter().copied().filter(|&var| self.vars.ty(var).is_column());
        self.stmt(&step.stmt, columns.collect());
        self.give_results(&step.stmt.results, 0);
    }

    fn give_results(&mut self, results: &[Var], first: usize) {
        for (position, &result) in (first..).zip(results) {
            let value = self.pack(result.into());
            self.line(format!("task->results[{position}] = (spp_value){value};"));
        }
    }

    fn pass_modes(&mut self, step: &'a Step, pass: &'a Pass) {
        let stmt = &step.stmt;
        let (outputs, appended) = stored_columns(stmt, pass);
        let bind_outputs = |this: &mut Self| {
            this.line("const long first = task->first, last = task->last;");
            this.define_all(&outputs, &this.unpack(&outputs, "task->results"));
        };
        self.line("const ulong *other = task->other;");
        self.open_sinks(stmt, pass, false);
        if let Some(rows) = sliced_rows(step) {
            self.braces("if (task->mode == SPP_SLICED)", |this| {
                bind_outputs(this);
                this.sliced_points(pass, rows);
            });
            self.braces("if (task->mode == SPP_LONG_ROWS)", |this| this.share_of_long_rows(pass, rows));
        }
        self.braces("if (task->mode == SPP_RUN)", |this| {
            bind_outputs(this);
            this.appending(pass, |this| this.consecutive_points(pass, "first", "last"));
            this.give_results(&appended, outputs.len());
        });
        self.braces("if (task->mode == SPP_COMBINE)", |this| {
            this.load_record(pass);
            this.absorb_other(pass);
        });
        if pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Scan(_))) {
            self.braces("if (task->mode == SPP_CARRY)", |this| {
                bind_outputs(this);
                this.carry(pass);
                this.line("return;");
            });
        }
        self.save_record(pass);
    }

    /// Puts the totals of the points before `first` in front of each prefix.
    fn carry(&mut self, pass: &Pass) {
        for (sink, totals) in self.recorded(pass, "other") {
            let SinkKind::Scan(operator) = sink.kind else { continue };
            self.assign_all(&sink.state, &totals);
            self.braces("for (long point = first; point < last; point++)", |this| {
                let prefixes: Vec<String> =
                    sink.results.iter().map(|&c| this.element(c, "point + 1")).collect();
                this.combine(operator, &sink.state, &prefixes, &prefixes);
            });
        }
    }
}
