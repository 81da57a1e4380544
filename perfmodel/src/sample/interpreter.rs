//! Interprets IR on values that may be unknown, and counts what it does. Checks are counted and never fail.
//!
//! Each statement takes one unit of fuel. When that runs low, loops and passes are sampled more thinly, and in
//! the end whatever is left is unknown.

use std::collections::BTreeSet;
use std::mem;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Paste, Stmt, Var};
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use spp_placement::Plan;
use spp_placement::plan::Step;
use spp_placement::walk::{Value, arithmetic};

use super::branches::Outcomes;
use super::compiled::{Classes, Compiled};
use super::counting::Counts;
use super::identify;
use super::op_counts::{Guess, Locality};
use super::passes::{Collected, WHOLE};
use super::summary::{Sampled, Source, Summary};
use crate::operations::Class;

/// How far the fuel may be overdrawn to finish the point in hand.
const OVERDRAFT: i64 = 50_000;
const DEEPEST_CALL: usize = 48;
/// The simple operations assumed of a call to a kernel, and of each element of the arrays that it is given.
const INTERPRETED: (f64, f64) = (50_000.0, 1_000.0);
const EXTERN: (f64, f64) = (100.0, 8.0);
/// The simple operations that a collective of an `spmd` takes.
const MEETING: f64 = 10_000.0;
/// The simple operations that a new array takes, and a call.
pub(super) const BOOKKEEPING: f64 = 100.0;
const CALL: f64 = 12.0;

/// What counting knows of a step before it starts.
pub(super) struct Insight {
    /// The variables whose values matter.
    pub relevant: FxHashSet<Var>,
    pub compiled: Compiled,
}

pub(super) struct Interpreter<'p> {
    pub plan: &'p Plan,
    pub fuel: i64,
    pub values: FxHashMap<Var, Sampled<'p>>,
    /// What each open sink has taken.
    pub sinks: FxHashMap<Var, Collected>,
    /// How many real executions one execution here stands for.
    pub weight: f64,
    /// Those of the simple operations here.
    pub classes: Classes,
    /// Whether the accesses so far show what a real cache would hold.
    pub warm: bool,
    pub counts: Counts,
    /// By the condition of a branch, or the index of a loop.
    pub outcomes: FxHashMap<Var, Outcomes>,
    /// The same for the paths that each call of a function takes in a CPU's library.
    pub paths: FxHashMap<Var, Outcomes>,
    pub copied: f64,
    pub localities: FxHashMap<Var, Locality>,
    pub guesses: BTreeSet<(Site, Guess)>,
    purpose: Purpose,
    depth: usize,
    /// Finished calls, by their arguments and by their depth.
    calls: FxHashMap<u64, (Counts, Vec<Sampled<'p>>)>,
}

enum Purpose {
    Elements,
    OpCounts(Rc<Insight>),
    /// Only scalars matter, so passes and calls are skipped.
    Control,
}

impl<'p> Interpreter<'p> {
    pub fn new(plan: &'p Plan, step: &Step, values: &[Sampled<'p>], fuel: i64) -> Self {
        Interpreter {
            plan,
            fuel,
            values: step.captures.iter().copied().zip(values.iter().cloned()).collect(),
            sinks: FxHashMap::default(),
            weight: 1.0,
            classes: Classes::default(),
            warm: true,
            counts: Counts::default(),
            paths: FxHashMap::default(),
            outcomes: FxHashMap::default(),
            copied: 0.0,
            localities: FxHashMap::default(),
            guesses: BTreeSet::new(),
            purpose: Purpose::Elements,
            depth: 0,
            calls: FxHashMap::default(),
        }
    }

    pub fn counting(self, insight: Rc<Insight>) -> Self {
        Interpreter { purpose: Purpose::OpCounts(insight), ..self }
    }

    pub fn skimming(self) -> Self {
        Interpreter { purpose: Purpose::Control, ..self }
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

    pub fn block(&mut self, block: &'p Block) -> Vec<Sampled<'p>> {
        if self.fuel < -OVERDRAFT {
            return vec![Value::Unknown; block.yields.len()];
        }
        self.fuel -= 1;
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.all(&block.yields)
    }

    pub fn stmt(&mut self, stmt: &'p Stmt) {
        self.fuel -= 1;
        let result = match &stmt.op {
            op if op.is_arithmetic() => {
                self.count_arithmetic(stmt);
                if !self.matters(stmt.results[0]) {
                    return;
                }
                arithmetic(op, |&atom| self.scalar(atom)).into()
            }
            op if op.is_check() => return self.count_check(stmt),
            Op::Load { column, index } => self.load(stmt.results[0], *column, *index).into(),
            Op::Store { column, index, value } => self.store(*column, *index, *value),
            Op::Poke { column, index, .. } => {
                self.access(*column, *index);
                return;
            }
            Op::Put { sink, values } => return self.put(*sink, values),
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
    fn compound(&mut self, stmt: &'p Stmt) -> Vec<Sampled<'p>> {
        match &stmt.op {
            Op::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            _ if matches!(self.purpose, Purpose::Control) => Vec::new(),
            Op::Loop(repeat) => self.inner_loop(repeat, stmt.site),
            Op::Pass(pass) => self.inner_pass(pass, stmt.site),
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
            Op::Extern { args, .. } => self.uncounted(args, EXTERN, stmt.site),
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

    pub fn compiled(&self) -> Option<&Compiled> {
        if let Purpose::OpCounts(insight) = &self.purpose { Some(&insight.compiled) } else { None }
    }

    fn matters(&self, var: Var) -> bool {
        !matches!(&self.purpose, Purpose::OpCounts(insight) if !insight.relevant.contains(&var))
    }

    fn length(&self, column: Var) -> usize {
        self.values.get(&column).and_then(Value::column).map_or(0, |column| column.length)
    }

    fn access(&mut self, column: Var, index: Atom) -> Option<usize> {
        self.count_simple(1.0);
        let index = self.scalar(index).map(Scalar::to_int);
        if matches!(self.purpose, Purpose::OpCounts(_)) && self.length(column) > WHOLE {
            let length = self.length(column);
            self.localities.entry(column).or_default().access(index, length, self.weight, self.warm);
        }
        usize::try_from(index?).ok()
    }

    fn load(&mut self, result: Var, column: Var, index: Atom) -> Option<Scalar> {
        let index = match self.is_free(result) {
            true => self.scalar(index).and_then(|index| usize::try_from(index.to_int()).ok()),
            false => self.access(column, index),
        };
        let is =
            |set: fn(&Compiled) -> &FxHashSet<Var>| self.compiled().is_some_and(|c| set(c).contains(&result));
        let (apart, strided) = (is(|compiled| &compiled.apart), is(|compiled| &compiled.strided));
        if is(|compiled| &compiled.neighbours) && !self.is_free(result) {
            self.count_neighbour();
        }
        if let Some(locality) = self.localities.get_mut(&column) {
            locality.strided += if strided { self.weight } else { 0.0 };
            self.count(Class::Apart, f64::from(apart));
        }
        let index = index.filter(|_| self.matters(result))?;
        self.values.get(&column)?.column()?.get(index, &mut self.fuel)
    }

    fn store(&mut self, column: Var, index: Atom, value: Atom) -> Sampled<'p> {
        let index = self.access(column, index);
        let Value::Column(old) = self.value(column.into()) else { return Value::Unknown };
        match (&old.source, index) {
            (Source::Listed(elements), Some(index)) if index < old.length && old.length <= WHOLE => {
                let mut elements = elements.clone();
                elements[index] = self.scalar(value);
                Summary::listed(elements)
            }
            _ => Summary::unknown(old.length),
        }
    }

    fn paste(&mut self, paste: &Paste) -> Sampled<'p> {
        let count = self.size(paste.count).unwrap_or_else(|| self.length(paste.source));
        self.count(Class::Scalar, BOOKKEEPING);
        self.copied += self.weight * count as f64;
        let (old, end) = (self.length(paste.column), self.size(paste.at).unwrap_or(0).saturating_add(count));
        Summary::unknown(if paste.truncate { end } else { end.max(old) })
    }

    /// If the condition is unknown, each side counts half, and only what both give alike is known.
    fn branch(&mut self, condition: Atom, then: &'p Block, otherwise: &'p Block) -> Vec<Sampled<'p>> {
        let outcome = self.scalar(condition).map(Scalar::is_true);
        let classes = self.count_test(condition, outcome);
        if let Some(condition) = condition.var().filter(|_| !self.classes.cpu.is_wide()) {
            self.count_branch(condition, outcome, [then, otherwise]);
        }
        if let Some(outcome) = outcome {
            let outer = mem::replace(&mut self.classes, classes);
            let results = self.block(if outcome { then } else { otherwise });
            self.classes = outer;
            return results;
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
        self.counts.add(operations, self.weight);
        self.calls.extend([alike, level].map(|key| (key, (operations, results.clone()))));
        results
    }

    fn enter(&mut self, function: usize, args: Vec<Sampled<'p>>) -> (Counts, Vec<Sampled<'p>>) {
        let function = &self.plan.program.functions[function];
        let caller = (mem::take(&mut self.values), mem::take(&mut self.sinks), mem::take(&mut self.counts));
        let context = (mem::replace(&mut self.weight, 1.0), mem::take(&mut self.classes));
        self.depth += 1;
        self.bind(&function.params, args);
        self.count(Class::Scalar, CALL);
        let results = self.block(&function.body);
        self.depth -= 1;
        let operations = self.counts;
        (self.values, self.sinks, self.counts) = caller;
        (self.weight, self.classes) = context;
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
