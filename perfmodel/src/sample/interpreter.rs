//! Interprets IR on values that may be unknown, and counts what it does. Checks are counted and never fail.
//!
//! Each statement takes one unit of fuel. When that runs low, loops and passes are sampled more thinly, and in
//! the end whatever is left is unknown.

use std::collections::BTreeSet;
use std::mem;

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Function, Intrinsic, Op, Operator, Paste, Stmt, Var, Vars};
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use scl_lang::tree::Extern;
use spp_placement::Plan;
use spp_placement::kernel::{SELL_WINDOW, Slope};
use spp_placement::plan::Step;
use spp_placement::walk::{Value, arithmetic};

use super::branches::Outcomes;
use super::insight::{Insight, Pace};
use super::summary::{Sampled, Summary, identify};
use super::tallies::{Collected, Guess, Sampling, WHOLE};
use super::traffic::Locality;
use super::unknowns::Unknowns;
use crate::operations::{Class, PerClass};

/// How far the fuel may be overdrawn to finish the point in hand.
const OVERDRAFT: i64 = 50_000;
const DEEPEST_CALL: usize = 48;
/// The simple operations assumed of a call to a kernel, and of each element of the arrays that it is given.
const INTERPRETED: (f64, f64) = (50_000.0, 1_000.0);
const EXTERN: (f64, f64) = (100.0, 8.0);
/// The built-in ones order and factorise a sparse matrix.
const BUILT_IN: (f64, f64) = (10_000.0, 2_000.0);
/// The simple operations that a collective of an `spmd` takes.
const MEETING: f64 = 10_000.0;
/// The simple operations that a new array takes, and a call.
const BOOKKEEPING: f64 = 100.0;
const CALL: f64 = 12.0;

/// `'k` is the lifetime of the code: the plan's own where it finds values, and a kernel where it counts.
pub(super) struct Interpreter<'k, 'p> {
    pub vars: &'k Vars,
    functions: &'k [Function],
    externs: &'k [Extern],
    pub fuel: i64,
    /// The share of that for one execution of the statement in hand.
    pub allowance: f64,
    pub sampling: Sampling,
    pub values: FxHashMap<Var, Sampled<'p>>,
    /// What each open sink has taken.
    pub sinks: FxHashMap<Var, (Option<&'k Operator>, Collected)>,
    /// How many real executions one execution here stands for.
    pub weight: f64,
    pub pace: Pace,
    /// Whether the accesses so far show what a real cache would hold.
    pub warm: bool,
    pub counts: PerClass,
    /// By the condition of a branch, or the index of a loop.
    pub outcomes: FxHashMap<Var, Outcomes>,
    pub copied: f64,
    pub localities: FxHashMap<Var, Locality>,
    pub guesses: BTreeSet<(Site, Guess)>,
    unknowns: Unknowns,
    is_one_paste: bool,
    purpose: Purpose<'k>,
    depth: usize,
    /// Finished calls, by their arguments and by their depth.
    calls: FxHashMap<u64, (PerClass, Vec<Sampled<'p>>)>,
}

#[derive(Clone, Copy)]
pub enum Purpose<'k> {
    Elements,
    OpCounts(&'k Insight),
    /// Only scalars matter, so passes and calls are skipped.
    Control,
}

impl<'k, 'p> Interpreter<'k, 'p> {
    /// `values` are those of the captures of `step`.
    pub fn new(
        plan: &'k Plan,
        step: &'k Step,
        purpose: Purpose<'k>,
        values: &[Sampled<'p>],
        fuel: i64,
    ) -> Self {
        let (vars, functions, captures) = match purpose {
            Purpose::OpCounts(Insight { kernel, .. }) => (&kernel.vars, &kernel.functions, &kernel.captures),
            _ => (&plan.program.vars, &plan.program.functions, &step.captures),
        };
        Interpreter {
            vars,
            functions,
            externs: &plan.tree.externs,
            fuel,
            allowance: fuel as f64,
            sampling: Sampling::default(),
            values: captures.iter().copied().zip(values.iter().cloned()).collect(),
            sinks: FxHashMap::default(),
            weight: 1.0,
            pace: Pace::default(),
            warm: true,
            counts: PerClass::default(),
            outcomes: FxHashMap::default(),
            copied: 0.0,
            localities: FxHashMap::default(),
            guesses: BTreeSet::new(),
            unknowns: Unknowns::default(),
            is_one_paste: matches!(step.stmt.op, Op::Paste(_)),
            purpose,
            depth: 0,
            calls: FxHashMap::default(),
        }
    }

    pub fn value(&self, atom: Atom) -> Sampled<'p> {
        match atom {
            Atom::Const(value) => Value::Scalar(value),
            Atom::Var(var) => self.values.get(&var).cloned().unwrap_or(Value::Unknown),
        }
    }

    pub fn all(&self, atoms: &[Atom]) -> Vec<Sampled<'p>> {
        atoms.iter().map(|&atom| self.value(atom)).collect()
    }

    pub fn scalar(&self, atom: Atom) -> Option<Scalar> {
        match atom {
            Atom::Const(value) => Some(value),
            Atom::Var(var) => self.values.get(&var)?.scalar(),
        }
    }

    pub fn size(&self, atom: Atom) -> Option<usize> {
        self.scalar(atom).map(|size| size.to_int().max(0) as usize)
    }

    pub fn bind(&mut self, vars: &[Var], values: impl IntoIterator<Item = Sampled<'p>>) {
        let padded = values.into_iter().chain(std::iter::repeat(Value::Unknown));
        self.values.extend(vars.iter().copied().zip(padded));
    }

    /// Does `work` as if it happened `times` times.
    pub fn weighted<T>(&mut self, times: f64, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.weight;
        self.weight *= times;
        let result = work(self);
        self.weight = outer;
        result
    }

    pub fn is_spent(&self) -> bool {
        self.fuel < -OVERDRAFT
    }

    pub fn block(&mut self, block: &'k Block) -> Vec<Sampled<'p>> {
        if self.is_spent() {
            return vec![Value::Unknown; block.yields.len()];
        }
        self.fuel -= 1;
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.all(&block.yields)
    }

    fn stmt(&mut self, stmt: &'k Stmt) {
        self.fuel -= 1;
        let result = match &stmt.op {
            op if op.is_arithmetic() => {
                self.count_arithmetic(stmt);
                if !self.matters(stmt.results[0]) {
                    return;
                }
                // Of all usual values, only a length that is made up weighs on the count.
                if let Op::Intrinsic(Intrinsic::Usually, args) = op
                    && args[1].as_int().is_some_and(|length| length > 0)
                {
                    self.guesses.extend(self.scalar(args[0]).is_none().then_some((stmt.site, Guess::Trips)));
                }
                let known = |atom| match atom {
                    Atom::Const(value) => Some(value),
                    Atom::Var(var) => self.values.get(&var)?.scalar(),
                };
                arithmetic(op, |&atom| known(atom))
                    .or_else(|| self.unknowns.relate(stmt.results[0], op, known))
                    .into()
            }
            op if op.is_check() => return self.count_simple(1.0),
            Op::Load { .. } | Op::Intrinsic(Intrinsic::LoadIf, _) => self.load(stmt).into(),
            &Op::Store { column, index, value } => {
                self.store(stmt, self.value(column.into()), [index, value])
            }
            &Op::Poke { column, index, value } => {
                let old = self.value(column.into());
                let is_own = old.column().is_some_and(|old| old.length <= WHOLE) && self.matters(column);
                let new = self.store(stmt, if is_own { old } else { Value::Unknown }, [index, value]);
                return self.values.extend(is_own.then_some((column, new)));
            }
            Op::Put { sink, values } => {
                let total = self.put(*sink, values);
                return self.bind(&stmt.results, [total.into()]);
            }
            Op::Paste(paste) => self.paste(paste),
            Op::Literal(items) => {
                self.count_simple(items.len() as f64);
                Summary::listed(items.iter().map(|&item| self.scalar(item)).collect())
            }
            _ => {
                let results = self.compound(stmt);
                return self.bind(&stmt.results, results);
            }
        };
        self.values.insert(stmt.results[0], result);
    }

    /// Results that are left out are unknown.
    fn compound(&mut self, stmt: &'k Stmt) -> Vec<Sampled<'p>> {
        match &stmt.op {
            Op::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            _ if matches!(self.purpose, Purpose::Control) && !self.is_known_arithmetic(stmt) => Vec::new(),
            Op::Loop(repeat) => self.inner_loop(repeat, stmt.site),
            Op::Pass(pass) => self.inner_pass(pass),
            Op::Intrinsic(kind, args) => self.intrinsic(*kind, args),
            Op::Call { function, args } => self.call(*function, args, stmt.site),
            Op::Sort { length, keys, direct } => {
                let length = self.size(*length).unwrap_or_else(|| self.length(keys[0]));
                let class = if *direct { Class::DirectSort } else { Class::Sort };
                self.count(class, length as f64 * (length.max(1) as f64).log2());
                vec![if *direct { Summary::unknown(length) } else { Summary::shuffled(length) }]
            }
            Op::Group { length, keys, groups } => {
                let length = self.size(*length).unwrap_or_else(|| self.length(*keys));
                let groups = self.size(*groups).unwrap_or(length);
                self.count(Class::Group, length as f64 + groups as f64);
                vec![Summary::ramp(groups, length as f64 / groups.max(1) as f64), Summary::shuffled(length)]
            }
            Op::Interpret { args, .. } => self.uncounted(args, INTERPRETED, stmt.site),
            Op::Extern { id, args } => self.uncounted(
                args,
                if self.externs[id.0].is_built_in { BUILT_IN } else { EXTERN },
                stmt.site,
            ),
            Op::Tasks(tasks) => self.block(&tasks.alone),
            Op::Propagate(propagate) => self.block(&propagate.alone),
            Op::Collective(_) => {
                self.count(Class::Scalar, MEETING);
                Vec::new()
            }
            Op::Team => vec![Value::Scalar(Scalar::Int(1)); 3],
            Op::Choice(_) => vec![Value::Scalar(Scalar::Int(0))],
            _ => Vec::new(),
        }
    }

    /// Whether it is a loop that only computes, from scalars that are known, and there is fuel to follow it.
    fn is_known_arithmetic(&self, stmt: &Stmt) -> bool {
        let computes =
            |op: &Op| op.is_arithmetic() || op.is_check() || matches!(op, Op::Loop(_) | Op::If { .. });
        self.fuel > 0
            && !stmt.any(&mut |own| !computes(&own.op))
            && stmt.free_vars().into_iter().all(|var| self.scalar(var.into()).is_some())
    }

    fn intrinsic(&mut self, kind: Intrinsic, args: &[Atom]) -> Vec<Sampled<'p>> {
        let (first, int) = (self.size(args[0]), |value: usize| Value::Scalar(Scalar::Int(value as i64)));
        let blank = |length| {
            if length <= WHOLE { Summary::listed(vec![None; length]) } else { Summary::unknown(length) }
        };
        match kind {
            Intrinsic::Share | Intrinsic::Unique => return self.all(args),
            Intrinsic::Allocate | Intrinsic::Private | Intrinsic::Local | Intrinsic::PerItem => {
                self.count(Class::Scalar, if kind == Intrinsic::Allocate { BOOKKEEPING } else { 0.0 });
                return vec![blank(first.unwrap_or(0))];
            }
            Intrinsic::Truncate => {
                self.count(Class::Append, (first.unwrap_or(0) * (args.len() - 1)) as f64);
                for column in args[1..].iter().filter_map(|atom| atom.var()) {
                    let cut = self
                        .values
                        .get(&column)
                        .and_then(Value::column)
                        .map(|old| old.resized(first.unwrap_or(0)));
                    self.values.extend(cut.map(|cut| (column, cut)));
                }
            }
            Intrinsic::WindowAt => {
                return first.map(|row| int(row.div_ceil(SELL_WINDOW))).into_iter().collect();
            }
            Intrinsic::Window => {
                let (start, last) = (first.unwrap_or(0) * SELL_WINDOW, self.size(args[1]).unwrap_or(0));
                return vec![int(start), int(last.min(start + SELL_WINDOW))];
            }
            _ => self.count_simple(1.0),
        }
        Vec::new()
    }

    pub fn insight(&self) -> Option<&'k Insight> {
        if let Purpose::OpCounts(insight) = self.purpose { Some(insight) } else { None }
    }

    fn matters(&self, var: Var) -> bool {
        !matches!(&self.purpose, Purpose::OpCounts(insight) if !insight.relevant.contains(&var))
    }

    fn length(&self, column: Var) -> usize {
        self.values.get(&column).and_then(Value::column).map_or(0, |column| column.length)
    }

    fn access(&mut self, stmt: &Stmt, column: Var, index: Atom) -> Option<usize> {
        self.count_access(stmt);
        let index = self.scalar(index).map(Scalar::to_int);
        if matches!(self.purpose, Purpose::OpCounts(_)) && self.length(column) > WHOLE {
            let length = self.length(column);
            self.localities.entry(column).or_default().access(index, length, self.weight, self.warm);
        }
        usize::try_from(index?).ok()
    }

    fn load(&mut self, stmt: &Stmt) -> Option<Scalar> {
        let (result, (column, at)) = (stmt.results[0], stmt.op.loaded()?);
        if matches!(&stmt.op, Op::Intrinsic(_, args) if self.scalar(args[2]) == Some(Scalar::Bool(false))) {
            self.count_access(stmt);
            return None;
        }
        // In a loop inside a vector loop, loads go on beside the arithmetic and use up their lines. Only their bytes count.
        let whole_lines =
            self.insight().filter(|own| self.pace.class == Class::Tiled && !own.is_per_lane(&stmt.op));
        if let Some(insight) = whole_lines.filter(|_| !self.is_free(result) && self.length(column) > WHOLE) {
            let sharers = if insight.across_lanes(at) == Slope::FIXED { self.pace.width } else { 1.0 };
            let length = self.length(column);
            self.localities.entry(column).or_default().tally(length, self.weight / sharers);
        }
        let index = match self.is_free(result) || whole_lines.is_some() {
            true => self.scalar(at).and_then(|index| usize::try_from(index.to_int()).ok()),
            false => self.access(stmt, column, at),
        };
        if let Some((insight, locality)) =
            self.insight().filter(|_| whole_lines.is_none()).zip(self.localities.get_mut(&column))
        {
            locality.strided += if insight.strided.contains(&result) { self.weight } else { 0.0 };
            self.count(
                Class::Apart,
                f64::from(insight.apart.contains(&result) && self.pace.class != Class::Sliced),
            );
        }
        let column = self.values.get(&column).filter(|_| self.matters(result))?.column()?;
        // The walker would take the results of a step that is no pass for exact.
        let may_stand_in = self.insight().is_some_and(|insight| insight.kernel.totals.is_some());
        let index = match index {
            None if may_stand_in && self.scalar(at).is_none() => self.unknowns.position(at, column.length),
            index => index,
        };
        let element = index.and_then(|index| column.get(index, &mut self.fuel));
        if element.is_none() {
            self.unknowns.forget(result);
        }
        element
    }

    /// What `stmt` makes of a column that was `old`.
    fn store(&mut self, stmt: &Stmt, old: Sampled<'p>, [index, value]: [Atom; 2]) -> Sampled<'p> {
        let index = stmt.op.stored().and_then(|(column, ..)| self.access(stmt, column, index));
        old.column()
            .map_or(Value::Unknown, |old| old.with(index.filter(|_| old.length <= WHOLE), self.scalar(value)))
    }

    fn paste(&mut self, paste: &Paste) -> Sampled<'p> {
        let count = self.size(paste.count).unwrap_or_else(|| self.length(paste.source));
        self.count(Class::Scalar, BOOKKEEPING);
        self.copied += self.weight * count as f64;
        let (old, end) = (self.length(paste.column), self.size(paste.at).unwrap_or(0).saturating_add(count));
        let length = if paste.truncate { end } else { end.max(old) };
        let column = |var| self.values.get(&var).and_then(Value::column);
        let known = || {
            let [at, from, count] = [paste.at, paste.from, paste.count].map(|atom| self.size(atom));
            count.and(Some(column(paste.column)?.pasted(at?..end, (column(paste.source)?, from?), length)))
        };
        // Compiled code pastes again and again.
        known().filter(|_| self.is_one_paste).unwrap_or_else(|| Summary::unknown(length))
    }

    /// If the condition is unknown, each side counts half, and only what both give alike is known.
    fn branch(&mut self, condition: Atom, then: &'k Block, otherwise: &'k Block) -> Vec<Sampled<'p>> {
        let outcome = self.scalar(condition).map(Scalar::is_true);
        self.count_branch(condition, outcome);
        if let Some(outcome) = outcome {
            return self.block(if outcome { then } else { otherwise });
        }
        let (first, second) = self.weighted(0.5, |this| (this.block(then), this.block(otherwise)));
        let merge = |(a, b): (Sampled<'p>, Sampled<'p>)| match (a.column(), b.column()) {
            (Some(x), Some(y)) if x.id != y.id || x.length != y.length => {
                Summary::unknown(x.length.max(y.length))
            }
            _ if a.scalar() == b.scalar() => a,
            _ => Value::Unknown,
        };
        first.into_iter().zip(second).map(merge).collect()
    }

    /// Once the fuel is spent, a call costs as much as the last one at its depth: exact for a balanced tree.
    fn call(&mut self, function: usize, args: &[Atom], site: Site) -> Vec<Sampled<'p>> {
        let args = self.all(args);
        let (alike, level) =
            (identify(function, &args, |_| true), identify((function, self.depth), &[], |_| true));
        let mut known = self.calls.get(&alike);
        if known.is_none() && (self.fuel <= 0 || self.depth >= DEEPEST_CALL) {
            self.guesses.insert((site, Guess::Recursion));
            known = self.calls.get(&level);
        }
        let (operations, results) = match known {
            Some(call) => call.clone(),
            None if self.depth >= DEEPEST_CALL => return Vec::new(),
            None => self.enter(function, args),
        };
        self.counts.add(operations.times(self.weight));
        self.calls.extend([alike, level].map(|key| (key, (operations, results.clone()))));
        results
    }

    fn enter(&mut self, function: usize, args: Vec<Sampled<'p>>) -> (PerClass, Vec<Sampled<'p>>) {
        let function = &self.functions[function];
        let caller = (mem::take(&mut self.values), mem::take(&mut self.sinks), mem::take(&mut self.counts));
        let context = (mem::replace(&mut self.weight, 1.0), mem::take(&mut self.pace));
        self.depth += 1;
        self.bind(&function.params, args);
        self.count(Class::Scalar, CALL);
        let results = self.block(&function.body);
        self.depth -= 1;
        let operations = self.counts;
        (self.values, self.sinks, self.counts) = caller;
        (self.weight, self.pace) = context;
        (operations, results)
    }

    fn uncounted(
        &mut self,
        args: &[Atom],
        (each_call, each_element): (f64, f64),
        site: Site,
    ) -> Vec<Sampled<'p>> {
        let elements: f64 = args.iter().filter_map(|arg| arg.var()).map(|var| self.length(var) as f64).sum();
        self.count(Class::Scalar, each_call + each_element * elements);
        self.guesses.insert((site, Guess::Kernel));
        Vec::new()
    }
}
