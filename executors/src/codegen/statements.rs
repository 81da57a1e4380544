//! Blocks and statements. Each owned column is handed on or released exactly once, where
//! [`Lifetimes`] says that it is last needed.

use scl_lang::fault::{DEPTH_LIMIT, FaultKind};
use scl_lang::ir::{Atom, Block, Loop, Op, Stmt, Var};
use scl_lang::scalar::Binary;
use spp_placement::lifetimes::{Lifetimes, initial_moves, moves};

use super::emitter::{Dialect, Emitter};

impl<'a> Emitter<'a> {
    /// Emits a block that owns the columns among `owned`, and gives an expression for each yield.
    pub(super) fn block(&mut self, block: &'a Block, owned: &[Var]) -> Vec<String> {
        let lifetimes = Lifetimes::of(block, owned, self.vars);
        self.release(&lifetimes.unread);
        for (stmt, last) in block.stmts.iter().zip(lifetimes.stmts) {
            self.stmt(stmt, last.operands);
            self.release(&last.results);
        }
        self.hand_over(&block.yields, &lifetimes.moved)
    }

    /// Emits a statement after which nothing needs the columns in `dying`.
    pub(super) fn stmt(&mut self, stmt: &'a Stmt, mut dying: Vec<Var>) {
        match &stmt.op {
            _ if self.within_interior(stmt) => {}
            _ if self.is_tiled(stmt) => self.fetch_tiled(stmt),
            Op::Check { .. } | Op::Bounds { .. } | Op::SameSize(..) => self.check(stmt),
            Op::Literal(items) => self.literal_column(stmt, items),
            Op::Store { column, index, value } => self.store(stmt, *column, *index, *value, &mut dying),
            Op::Paste(paste) => self.paste(stmt, paste, &mut dying),
            Op::If { condition, then, .. } if self.appends_without_branch(stmt) => {
                self.braces("", |this| this.append_if(*condition, then));
            }
            Op::If { condition, then, otherwise } => {
                self.branch(&stmt.results, *condition, [then, otherwise], &std::mem::take(&mut dying));
            }
            Op::Loop(repeat) => {
                self.keeping(repeat.counter, &repeat.body, |this| this.repeat(stmt, repeat, &mut dying))
            }
            Op::Pass(pass) => self.nested_pass(stmt, pass),
            Op::Tasks(tasks) => self.in_braces(&stmt.results, &tasks.alone, &std::mem::take(&mut dying)),
            Op::Propagate(propagate) => {
                self.in_braces(&stmt.results, &propagate.alone, &std::mem::take(&mut dying))
            }
            Op::Poke { column, index, value } => self.poke(*column, *index, *value),
            Op::Prefetch { column, index } => {
                let index = self.atom(*index);
                let element = self.element(*column, &index);
                self.line(format!("__builtin_prefetch(&{element});"));
            }
            Op::Poll(flag) => {
                let flag = self.name(*flag);
                self.define(stmt.results[0], format!("spp_poll({flag})"));
            }
            Op::Put { sink, values } => self.put(*sink, values),
            Op::Call { function, args } => self.call(stmt, *function, args, &mut dying),
            Op::Sort { .. }
            | Op::Group { .. }
            | Op::Interpret { .. }
            | Op::Extern { .. }
            | Op::Collective(_)
            | Op::Print { .. } => {
                self.ask_runtime(stmt);
            }
            // Compiled code runs on one worker, which has no model to choose by.
            Op::Team => stmt.results.iter().for_each(|&result| self.define(result, "1")),
            Op::Choice(_) => self.define(stmt.results[0], "0"),
            Op::Unary(..) | Op::Binary(..) | Op::Select(..) | Op::Opaque(_) | Op::Load { .. } => {
                if let Op::Binary(Binary::Add, ..) = stmt.op {
                    self.sums.insert(stmt.results[0]);
                }
                let value = self.expression(&stmt.op);
                let value = self.read(stmt.results[0], value);
                self.define(stmt.results[0], value);
            }
        }
        self.release(&dying);
    }

    fn expression(&mut self, op: &Op) -> String {
        match *op {
            Op::Unary(op, a) => self.unary(op, a),
            Op::Binary(op, a, b) => self.binary(op, a, b),
            Op::Select(condition, a, b) => {
                format!("{} ? {} : {}", self.atom(condition), self.atom(a), self.atom(b))
            }
            Op::Opaque(a) => self.atom(a),
            Op::Load { column, index } => {
                let index = self.atom(index);
                self.element(column, &index)
            }
            _ => unreachable!("bug in spp: {op:?} is not an expression"),
        }
    }

    fn check(&mut self, stmt: &Stmt) {
        let operands = stmt.op.operands();
        let texts = self.atoms(&operands);
        let (fails, kind, values) = match &stmt.op {
            Op::Check { fault, values, .. } => (format!("!{}", texts[0]), fault.clone(), values),
            Op::Bounds { .. } => (format!("spp_outside({})", texts.join(", ")), FaultKind::Index, &operands),
            _ => (texts.join(" != "), FaultKind::UnequalSizes, &operands),
        };
        self.fail_if(fails, stmt.site, kind, values);
    }

    fn branch(&mut self, results: &[Var], condition: Atom, arms: [&'a Block; 2], owned: &[Var]) {
        self.declare(results);
        let places = self.names(results);
        let heads = [format!("if ({})", self.atom(condition)), "else".into()];
        for (head, arm) in heads.into_iter().zip(arms) {
            let idle = arm.stmts.is_empty() && results.is_empty() && owned.is_empty();
            if !(idle && head == "else") {
                self.braces(head, |this| {
                    let values = this.block(arm, owned);
                    this.assign_all(&places, &values);
                });
            }
        }
    }

    fn in_braces(&mut self, results: &[Var], block: &'a Block, owned: &[Var]) {
        self.declare(results);
        let places = self.names(results);
        self.braces("", |this| {
            let values = this.block(block, owned);
            this.assign_all(&places, &values);
        });
    }

    /// The results hold the state between trips, and the parameters are copies, so yields may permute them.
    fn repeat(&mut self, stmt: &'a Stmt, repeat: &'a Loop, dying: &mut Vec<Var>) {
        self.mark(stmt.site);
        let inits = self.hand_over(&repeat.inits, &initial_moves(repeat, dying));
        self.define_all(&stmt.results, &inits);
        let unique = self.hoist_uniqueness(stmt, repeat);

        let (state, counter) = (self.names(&stmt.results), self.name(repeat.counter));
        let enter = (repeat.enter != Atom::bool(true)).then(|| self.atom(repeat.enter));
        let below = repeat.limit.map(|limit| format!("{counter} < {}", self.atom(limit)));
        let condition = enter.into_iter().chain(below).collect::<Vec<_>>().join(" && ");
        let stays_scalar = self.dialect == Dialect::C && self.plan.tree.reproducible && folds_groups(repeat);
        self.braces(format!("for (long {counter} = 0; {condition}; {counter}++)"), |this| {
            if stays_scalar {
                this.line("SPP_PLAIN_LOOP");
            }
            this.define_all(&repeat.params, &state);
            let values = this.block(&repeat.body, &repeat.params);
            this.assign_all(&state, &values[1..]);
            if repeat.body.yields[0] != Atom::bool(true) {
                this.line(format!("if (!{}) break;", values[0]));
            }
        });
        self.unique.retain(|column| !unique.contains(column));
    }

    fn call(&mut self, stmt: &Stmt, function: usize, args: &[Atom], dying: &mut Vec<Var>) {
        self.fail_if(format!("depth >= {DEPTH_LIMIT}"), stmt.site, FaultKind::TooDeep, &[]);
        let name = self.function_name(function);
        let args = self.hand_over(args, &moves(args, dying));
        let args: String = args.iter().map(|arg| format!(", {arg}")).collect();
        self.declare(&stmt.results);
        self.braces("", |this| {
            this.line(format!("{name}_results returned = {name}(frame, depth + 1{args});"));
            let values: Vec<String> = (0..stmt.results.len()).map(|k| format!("returned.r{k}")).collect();
            let places = this.names(&stmt.results);
            this.assign_all(&places, &values);
        });
    }

    fn ask_runtime(&mut self, stmt: &Stmt) {
        let number = self.source.calls.len();
        self.source.calls.push(stmt.clone());
        let args: Vec<String> = stmt.op.operands().into_iter().map(|arg| self.pack(arg)).collect();
        self.declare(&stmt.results);
        self.braces("", |this| {
            this.line(format!("const spp_value given[] = {{{}}};", args.join(", ")));
            this.line(format!("spp_value returned[{}];", stmt.results.len().max(1)));
            this.line(format!("spp_call(frame, {number}, given, returned);"));
            let (places, values) = (this.names(&stmt.results), this.unpack(&stmt.results, "returned"));
            this.assign_all(&places, &values);
        });
    }
}

/// Whether each trip has a loop of a fixed length. Vectors would have to transpose its elements, which takes longer
/// than combining them.
fn folds_groups(repeat: &Loop) -> bool {
    let is_group = |inner: &Loop| matches!(inner.limit, Some(Atom::Const(_)));
    repeat.body.stmts.iter().any(|stmt| matches!(&stmt.op, Op::Loop(inner) if is_group(inner)))
}
