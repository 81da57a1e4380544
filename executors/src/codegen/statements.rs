//! Blocks and statements, as scalar code.

use scl_lang::fault::{DEPTH_LIMIT, FaultKind};
use scl_lang::ir::{Atom, Block, Function, Loop, LoopKind, Op, Operator, Pass, Stmt, Var};

use super::emitter::{Dialect, Emitter};

impl<'a> Emitter<'a> {
    /// Gives an expression for each yield.
    pub(super) fn block(&mut self, block: &'a Block) -> Vec<String> {
        self.statements(block);
        self.atoms(&block.yields)
    }

    /// The body of a part of a kernel, in the block that is open.
    pub(super) fn part(&mut self, function: &'a Function, args: &[String]) {
        self.define_all(&function.params, args);
        self.block(&function.body);
    }

    pub(super) fn stmt(&mut self, stmt: &'a Stmt) {
        let texts = self.atoms(&stmt.op.operands());
        match &stmt.op {
            op if op.is_arithmetic() || op.loaded().is_some() => {
                let value = self.expression(op, &texts);
                self.define(stmt.results[0], value);
            }
            op if op.is_check() => self.check(stmt, &texts),
            Op::Literal(items) => self.literal_column(stmt, items),
            Op::Store { .. } => {
                self.define(stmt.results[0], &texts[0]);
                self.poke(stmt.results[0], &texts[1], &texts[2]);
            }
            Op::Poke { column, .. } => self.poke(*column, &texts[1], &texts[2]),
            Op::Paste(paste) => self.paste(stmt, paste),
            Op::Intrinsic(kind, args) => self.intrinsic(stmt, *kind, args),
            Op::If { condition, then, otherwise }
                if self.kernel.iter().flat_map(|own| &own.groups).any(|own| own.condition == *condition) =>
            {
                let is_taken = self.in_groups.is_some_and(|own| own.condition == *condition);
                self.statements(if is_taken { then } else { otherwise })
            }
            Op::If { then, otherwise, .. } => self.branch(&stmt.results, &texts[0], [then, otherwise]),
            Op::Loop(repeat) => {
                self.mark(stmt.site);
                match repeat.kind {
                    LoopKind::Vector { lanes, vectors } => {
                        self.vector_loop(repeat, lanes.into(), vectors.into())
                    }
                    LoopKind::Group => self.for_own_item(repeat),
                    LoopKind::Window => self.fold_window(repeat),
                    LoopKind::Sell => self.fold_row(repeat),
                    _ => self.repeat(stmt, repeat),
                }
            }
            Op::Pass(scope) => {
                self.open(stmt, scope);
                self.block(&scope.body);
            }
            Op::Put { sink, .. } => {
                self.put(*sink, &texts);
                let totals = self.names(self.sinks[sink].1);
                self.define_all(&stmt.results, &totals);
            }
            Op::Call { function, .. } => self.call(stmt, *function, &texts),
            _ => self.ask_runtime(stmt),
        }
    }

    /// `texts` are those of its operands.
    pub(super) fn check(&mut self, stmt: &Stmt, texts: &[String]) {
        let (fails, fault, first) = match &stmt.op {
            Op::Check { fault, .. } => (format!("!{}", texts[0]), fault.clone(), 1),
            Op::Bounds { .. } => (format!("spp_outside({})", texts.join(", ")), FaultKind::Index, 0),
            _ => (texts.join(" != "), FaultKind::UnequalSizes, 0),
        };
        let types = stmt.op.operands().into_iter().map(|atom| self.scalar(atom));
        let values: Vec<_> = types.zip(texts.iter().map(String::as_str)).skip(first).collect();
        self.fail_if(fails, stmt.site, fault, &values);
    }

    /// Defines the totals of a scope as they are at first.
    pub(super) fn open(&mut self, stmt: &'a Stmt, scope: &'a Pass) {
        for (sink, totals) in scope.sinks_with(&stmt.results) {
            let operator = sink.kind.operator().expect("bug in spp: a scope only reduces");
            let neutral = self.atoms(&operator.neutral);
            self.define_all(totals, &neutral);
            self.sinks.insert(sink.name, (operator, totals));
        }
    }

    /// Combines the totals of a scope with these later ones.
    pub(super) fn put_all(&mut self, scope: &Pass, mut later: &[String]) {
        for sink in &scope.sinks {
            self.put(sink.name, later.split_off(..sink.kind.result_count()).unwrap_or_default());
        }
    }

    fn put(&mut self, sink: Var, values: &[String]) {
        let (Operator { left, right, body, .. }, totals) = self.sinks[&sink];
        let places = self.names(totals);
        if let ([Stmt { op: Op::Binary(op, a, b), .. }], [place]) = (&body.stmts[..], &places[..])
            && (*a, *b) == (left[0].into(), right[0].into())
        {
            return self.assign_all(&places, &[self.arithmetic(*op, self.scalar(*a), place, &values[0])]);
        }
        self.braces("", |this| {
            this.define_all(left, &places);
            this.define_all(right, values);
            let values = this.block(body);
            this.assign_all(&places, &values);
        });
    }

    fn branch(&mut self, results: &[Var], condition: &str, arms: [&'a Block; 2]) {
        self.declare(results);
        let places = self.names(results);
        let only_chooses = self.dialect == Dialect::C && arms.iter().all(|arm| arm.stmts.is_empty());
        for (head, arm) in [format!("if ({condition})"), "else".into()].into_iter().zip(arms) {
            if head != "else" || !arm.stmts.is_empty() || !results.is_empty() {
                self.braces(head, |this| {
                    if only_chooses {
                        this.line("SPP_AS_WRITTEN");
                    }
                    let values = this.block(arm);
                    this.assign_all(&places, &values);
                });
            }
        }
    }

    /// The results hold the state between trips, and the parameters are copies, so yields may permute them.
    fn repeat(&mut self, stmt: &'a Stmt, repeat: &'a Loop) {
        let (inits, state) = (self.atoms(&repeat.inits), self.names(&stmt.results));
        self.define_all(&stmt.results, &inits);
        match (self.dialect, repeat.kind) {
            (Dialect::C, LoopKind::Independent) => self.line("SPP_INDEPENDENT"),
            (Dialect::OpenCl, LoopKind::Scalar) => self.line("SPP_SCALAR"),
            _ => {}
        }
        let head = match repeat.kind {
            LoopKind::Paced(depth) => self.paced_head(repeat, depth),
            _ => self.loop_head(repeat),
        };
        self.braces(head, |this| {
            if (this.dialect, repeat.kind) == (Dialect::C, LoopKind::Scalar) {
                this.line("SPP_AS_WRITTEN");
            }
            this.heed(repeat);
            this.define_all(&repeat.params, &state);
            let values = this.block(&repeat.body);
            this.assign_all(&state, &values[1..]);
            if repeat.body.yields[0] != Atom::bool(true) {
                this.line(format!("if (!{}) break;", values[0]));
            }
        });
    }

    /// A sequential step can be interrupted in a loop without a limit.
    pub(super) fn heed(&mut self, repeat: &Loop) {
        if self.dialect == Dialect::C && repeat.limit.is_none() && self.kernel().totals.is_none() {
            self.line("spp_heed(frame);");
        }
    }

    fn for_own_item(&mut self, repeat: &'a Loop) {
        let label = format!("{}_done", self.name(repeat.counter));
        self.barrier = Some(label.clone());
        self.braces("", |this| {
            this.define(repeat.counter, "get_local_id(0)");
            this.statements(&repeat.body);
        });
        self.barrier = None;
        match repeat.body.any(&mut |own| own.op.is_check()) {
            true => self.line(format!("{label}: if (spp_any_failed(shared, partial)) return;")),
            false => self.line("SPP_BARRIER;"),
        }
    }

    fn paced_head(&mut self, repeat: &Loop, depth: u8) -> String {
        let (counter, limit) = (self.name(repeat.counter), self.atoms(repeat.limit.as_slice()).concat());
        let trips = format!("{counter}_trips");
        self.line(format!(
            "for (spp_stretch {trips} = {{0, 0}}; spp_next(frame, {depth}, &{trips}, {limit});)"
        ));
        format!("for (long {counter} = {trips}.first; {counter} < {trips}.last; {counter} += 1)")
    }

    pub(super) fn loop_head(&mut self, repeat: &Loop) -> String {
        let enter = (repeat.enter != Atom::bool(true)).then(|| self.atom(repeat.enter));
        self.loop_head_if(repeat, enter)
    }

    pub(super) fn loop_head_if(&mut self, repeat: &Loop, enter: Option<String>) -> String {
        let counter = self.name(repeat.counter);
        let below = repeat.limit.map(|limit| format!("{counter} < {}", self.atom(limit)));
        let condition = enter.into_iter().chain(below).collect::<Vec<_>>().join(" && ");
        if let Some(limit) =
            repeat.limit.filter(|_| repeat.kind == LoopKind::Groups).map(|limit| self.atom(limit))
        {
            let edge = |group: &str| format!("{limit} * {group} / groups");
            return format!(
                "for (long {counter} = {}; {counter} < {}; {counter}++)",
                edge("group"),
                edge("(group + 1)")
            );
        }
        let step = if let LoopKind::Items(lanes) = repeat.kind { lanes.into() } else { repeat.kind.width() };
        format!("for (long {counter} = 0; {condition}; {counter} += {step})")
    }

    fn call(&mut self, stmt: &Stmt, function: usize, args: &[String]) {
        self.fail_if(format!("depth >= {DEPTH_LIMIT}"), stmt.site, FaultKind::TooDeep, &[]);
        let name = self.function_name(function);
        let args: String = args.iter().map(|arg| format!(", {arg}")).collect();
        self.declare(&stmt.results);
        self.braces("", |this| {
            this.line(format!("{name}_results returned = {name}(frame, depth + 1{args});"));
            let values: Vec<String> = (0..stmt.results.len()).map(|k| format!("returned.r{k}")).collect();
            let places = this.names(&stmt.results);
            this.assign_all(&places, &values);
        });
    }

    /// For what has no compiled form: sorting, grouping, printing, collectives, and kernels that are not SCL.
    fn ask_runtime(&mut self, stmt: &Stmt) {
        let (number, operands) = (self.source.calls.len(), stmt.op.operands());
        self.source
            .calls
            .push((stmt.clone(), operands.iter().map(|&atom| self.vars.type_of(atom)).collect()));
        let args: Vec<String> = operands.into_iter().map(|arg| self.pack(arg)).collect();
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
