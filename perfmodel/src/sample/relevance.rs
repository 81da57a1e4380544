//! Finds the variables on which the cost of a step depends: those behind its conditions, trip counts and indices,
//! and behind the arguments of functions that take different paths.
//! Counting reads no other element, and its result is shared by all launches that agree on these.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Op, SinkKind, Stmt, Var};
use spp_placement::Plan;
use spp_placement::plan::Step;

use super::counting::has_paths;
use super::passes::counts_up;

pub fn of(plan: &Plan, step: &Step) -> FxHashSet<Var> {
    let mut graph = Graph::default();
    step.stmt.walk(&mut |stmt| graph.add(stmt));
    if step.stmt.any(&mut |stmt| matches!(stmt.op, Op::Call { .. })) {
        for function in &plan.program.functions {
            function.body.walk(&mut |stmt| graph.add(stmt));
            graph.open.extend(&function.body.yields);
        }
    }
    match step.pass() {
        Some((pass, _)) => {
            let offsets =
                pass.sinks.iter().filter(|sink| matches!(&sink.kind, SinkKind::Scan(op) if counts_up(op)));
            graph.open.extend(offsets.map(|sink| Atom::from(sink.name)));
        }
        // The walker goes on with these.
        None => graph.open.extend(step.stmt.results.iter().map(|&var| Atom::from(var))),
    }
    let mut relevant = FxHashSet::default();
    while let Some(atom) = graph.open.pop() {
        if let Some(var) = atom.var().filter(|&var| relevant.insert(var)) {
            graph.open.extend(graph.sources.remove(&var).into_iter().flatten());
        }
    }
    relevant
}

#[derive(Default)]
struct Graph {
    /// What the value of each variable is made from.
    sources: FxHashMap<Var, Vec<Atom>>,
    /// Relevant, and not yet followed.
    open: Vec<Atom>,
}

impl Graph {
    fn link(&mut self, var: Var, sources: impl IntoIterator<Item = Atom>) {
        self.sources.entry(var).or_default().extend(sources);
    }

    fn add(&mut self, stmt: &Stmt) {
        match &stmt.op {
            Op::If { condition, then, otherwise } => {
                self.open.push(*condition);
                for (k, &result) in stmt.results.iter().enumerate() {
                    self.link(result, [then.yields[k], otherwise.yields[k]]);
                }
            }
            Op::Loop(repeat) => {
                let control = [repeat.enter, repeat.body.yields[0]];
                self.open.extend(control.into_iter().chain(repeat.limit).chain(repeat.expect));
                for (k, (&result, &param)) in stmt.results.iter().zip(&repeat.params).enumerate() {
                    self.link(result, [param.into()]);
                    self.link(param, [repeat.inits[k], repeat.body.yields[k + 1]]);
                }
            }
            Op::Pass(pass) => {
                self.open.extend(pass.axes.iter().map(|axis| axis.extent).chain([pass.size]));
                for (sink, results) in pass.sinks_with(&stmt.results) {
                    results.iter().for_each(|&result| self.link(result, [sink.name.into()]));
                    if let Some(operator) = sink.kind.operator() {
                        self.link(sink.name, operator.neutral.iter().chain(&operator.body.yields).copied());
                    }
                }
            }
            Op::Tasks(tasks) => {
                stmt.results
                    .iter()
                    .zip(&tasks.alone.yields)
                    .for_each(|(&result, &own)| self.link(result, [own]));
            }
            Op::Put { sink, values } => self.link(*sink, values.iter().copied()),
            op => {
                match op {
                    Op::Load { index, .. } | Op::Store { index, .. } | Op::Poke { index, .. } => {
                        self.open.push(*index)
                    }
                    Op::Literal(_) => {}
                    op if op.is_arithmetic() || op.is_check() => {
                        self.open.extend(if has_paths(op) { op.operands() } else { Vec::new() })
                    }
                    op => self.open.extend(op.operands()),
                }
                stmt.results.iter().for_each(|&result| self.link(result, op.operands()));
            }
        }
    }
}
