//! Removes what no output, `assert`, `print` or collective depends on.
//!
//! Any other check stays for as long as its block does, but does not keep that block.

use rustc_hash::FxHashMap;

use crate::ir::{Atom, Block, Loop, Op, Operator, Pass, Sink, SinkKind, Stmt, Var, Vars};
use crate::scalar::Binary;
use crate::source::Site;

pub fn remove(body: &mut Block, vars: &mut Vars, calls_have_effects: bool) {
    let live = vec![false; vars.count()];
    let mut liveness = Liveness { live, sinks: FxHashMap::default(), calls_have_effects, revisit: true };
    liveness.mark(body.yields.iter().copied());
    while std::mem::take(&mut liveness.revisit) {
        liveness.block(body);
    }
    liveness.sweep(body, vars);
}

struct Liveness {
    live: Vec<bool>,
    sinks: FxHashMap<Var, Results>,
    calls_have_effects: bool,
    /// Whether something that was passed as dead has turned out to feed a later trip or combination.
    revisit: bool,
}

/// The results of a sink.
struct Results {
    count: Option<Var>,
    /// One for each value of a `Put`.
    values: Vec<Var>,
}

impl Liveness {
    fn is_live(&self, var: Var) -> bool {
        // The variables that the sweep adds are all in use.
        self.live.get(var.0 as usize).copied().unwrap_or(true)
    }

    fn mark(&mut self, atoms: impl IntoIterator<Item = Atom>) {
        atoms.into_iter().filter_map(Atom::var).for_each(|var| self.live[var.0 as usize] = true);
    }

    /// Those of `items` whose counterparts in `vars` are live.
    fn chosen<T: Copy>(&self, items: &[T], vars: &[Var]) -> Vec<T> {
        items.iter().zip(vars).filter(|(_, var)| self.is_live(**var)).map(|(item, _)| *item).collect()
    }

    fn sink_is_live(&self, sink: Var) -> bool {
        let results = self.sinks.get(&sink);
        results
            .is_some_and(|results| results.count.iter().chain(&results.values).any(|&var| self.is_live(var)))
    }

    fn has_effect(&self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Put { sink, .. } => self.sink_is_live(*sink),
            Op::Call { .. } => self.calls_have_effects,
            op => op.is_effect(),
        }
    }

    fn is_needed(&self, stmt: &Stmt) -> bool {
        stmt.op.is_check()
            || stmt.results.iter().any(|&result| self.is_live(result))
            || stmt.any(&mut |inner| self.has_effect(inner))
    }

    fn block(&mut self, block: &Block) {
        for stmt in block.stmts.iter().rev() {
            if self.is_needed(stmt) {
                self.stmt(stmt);
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match &stmt.op {
            Op::If { condition, then, otherwise } => {
                self.mark([*condition]);
                for arm in [then, otherwise] {
                    self.mark(self.chosen(&arm.yields, &stmt.results));
                    self.block(arm);
                }
            }
            Op::Loop(repeated) => {
                self.mark(repeated.limit.into_iter().chain(repeated.expect));
                self.mark([repeated.enter, repeated.body.yields[0]]);
                self.cycle(&stmt.results, &[&repeated.params], &repeated.inits, &repeated.body);
            }
            Op::Pass(pass) => self.pass(pass, &stmt.results),
            Op::Tasks(_) | Op::Propagate(_) => {
                self.mark(stmt.op.operands());
                for block in stmt.op.blocks() {
                    self.mark(block.yields.iter().copied());
                    self.block(block);
                }
            }
            Op::Put { sink, values } => self.mark(self.chosen(values, &self.sinks[sink].values)),
            op => self.mark(op.operands()),
        }
    }

    /// A body whose last yields become its own `params`, and in the end `results`.
    fn cycle(&mut self, results: &[Var], params: &[&[Var]], inits: &[Atom], body: &Block) {
        self.mark(self.chosen(inits, results));
        self.mark(self.chosen(&body.yields[body.yields.len() - results.len()..], results));
        self.block(body);
        for result in params.iter().flat_map(|params| self.chosen(results, params)).collect::<Vec<_>>() {
            self.revisit |= !self.is_live(result);
            self.mark([result.into()]);
        }
    }

    fn pass(&mut self, pass: &Pass, results: &[Var]) {
        self.mark(pass.axes.iter().map(|axis| axis.extent).chain([pass.size]));
        for (sink, own) in pass.sinks_with(results) {
            let (count, values) = own.split_at(usize::from(matches!(sink.kind, SinkKind::Append(_))));
            self.sinks.insert(sink.name, Results { count: count.first().copied(), values: values.to_vec() });
            let Some(op) = sink.kind.operator() else { continue };
            if op.body.any(&mut |stmt| self.has_effect(stmt)) {
                self.mark(own.iter().map(|&result| result.into()));
            }
            if self.sink_is_live(sink.name) {
                self.cycle(own, &[&op.left, &op.right], &op.neutral, &op.body);
            }
        }
        self.block(&pass.body);
    }

    fn sweep(&self, body: &mut Block, vars: &mut Vars) {
        body.stmts.retain(|stmt| self.is_needed(stmt));
        for stmt in &mut body.stmts {
            self.trim(stmt, vars);
            stmt.op.blocks_mut().into_iter().for_each(|inner| self.sweep(inner, vars));
        }
    }

    /// Drops the dead results of a statement that stays.
    fn trim(&self, stmt: &mut Stmt, vars: &mut Vars) {
        let results = &stmt.results;
        match &mut stmt.op {
            Op::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|arm| arm.yields = self.chosen(&arm.yields, results));
                stmt.results = self.chosen(results, results);
            }
            Op::Loop(repeated) => {
                let Loop { params, inits, body, .. } = &mut **repeated;
                (*params, *inits) = (self.chosen(params, results), self.chosen(inits, results));
                body.yields = [vec![body.yields[0]], self.chosen(&body.yields[1..], results)].concat();
                stmt.results = self.chosen(results, results);
            }
            Op::Pass(pass) => {
                pass.sinks.retain(|sink| self.sink_is_live(sink.name));
                let trimmed = pass.sinks.iter_mut().flat_map(|sink| self.trim_sink(sink, vars, stmt.site));
                stmt.results = trimmed.collect();
            }
            Op::Put { sink, values } => {
                *values = self.chosen(values, &self.sinks[sink].values);
                if values.is_empty() {
                    values.push(Atom::int(1));
                }
            }
            _ => {}
        }
    }

    /// Gives the results that remain. An `Append` that only counts becomes a sum of ones.
    fn trim_sink(&self, sink: &mut Sink, vars: &mut Vars, site: Site) -> Vec<Var> {
        let Results { count, values } = &self.sinks[&sink.name];
        let kept = self.chosen(values, values);
        match &mut sink.kind {
            SinkKind::Write => {}
            SinkKind::Append(_) if kept.is_empty() => {
                sink.kind = SinkKind::Reduce(Operator::of(Binary::Add, Atom::int(0), vars, site));
            }
            SinkKind::Append(columns) => *columns = kept.len(),
            SinkKind::Reduce(op) | SinkKind::Scan(op) => {
                (op.left, op.right) = (self.chosen(&op.left, values), self.chosen(&op.right, values));
                (op.neutral, op.body.yields) =
                    (self.chosen(&op.neutral, values), self.chosen(&op.body.yields, values));
            }
        }
        count.iter().copied().chain(kept).collect()
    }
}
