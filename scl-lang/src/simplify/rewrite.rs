//! One forward walk over a function, which rebuilds each block from what is known where it stands.

use rustc_hash::{FxHashMap, FxHashSet};

use super::columns::Contents;
use super::copies;
use super::facts::{Facts, Formula};
use super::ranges::Range;
use crate::ir::{Atom, Axis, Block, Loop, Op, Pass, Propagate, Stmt, Tasks, Var, Vars};
use crate::source::Site;

/// The most statements in the two arms of an `If` that becomes a `Select`.
const MOST_SPECULATED: usize = 8;

/// Gives whether it found an invariant loop parameter, which the next walk will remove.
pub fn rewrite(body: &mut Block, vars: &mut Vars) -> bool {
    let Some(first) = body.stmts.first() else { return false };
    let mut rewriter = Rewriter {
        vars,
        facts: Facts::new(copies::find(body)),
        site: first.site,
        contents: FxHashMap::default(),
        append_counts: FxHashSet::default(),
        grids: FxHashMap::default(),
        scopes: Vec::new(),
        levels: FxHashMap::default(),
        computed: FxHashMap::default(),
        found_invariant: false,
    };
    rewriter.enter(false, &[]);
    rewriter.leave(body);
    rewriter.found_invariant
}

pub struct Rewriter<'a> {
    pub vars: &'a mut Vars,
    pub facts: Facts,
    /// Of the statement being rewritten.
    pub site: Site,
    pub contents: FxHashMap<Var, Contents>,
    pub append_counts: FxHashSet<Atom>,
    /// The index and the axes of each pass over a grid, by the index of its last axis.
    pub grids: FxHashMap<Var, (Var, Vec<Axis>)>,
    /// The blocks being rebuilt, innermost last.
    scopes: Vec<Scope>,
    /// The position in `scopes` of the block that defines each variable, but for the function's parameters.
    levels: FxHashMap<Var, usize>,
    computed: FxHashMap<Computed, Atom>,
    found_invariant: bool,
}

/// Something that need not be done twice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Computed {
    Formula(Formula),
    Load(Var, Atom),
    Bounds(Atom, Atom),
}

struct Scope {
    stmts: Vec<Stmt>,
    /// Whether it can run many times for one run of the block around it.
    repeats: bool,
    computed: Vec<Computed>,
    mark: usize,
}

impl Rewriter<'_> {
    pub fn level(&self, atom: Atom) -> usize {
        atom.var().and_then(|var| self.levels.get(&var)).copied().unwrap_or(0)
    }

    /// Whether `atom`, which the block that was just left could see, is defined outside that block.
    pub fn is_visible(&self, atom: Atom) -> bool {
        self.level(atom) < self.scopes.len()
    }

    pub fn recall(&self, key: &Computed) -> Option<Atom> {
        self.computed.get(key).map(|&value| self.facts.resolve(value))
    }

    pub fn remember(&mut self, key: Computed, value: Atom) {
        self.remember_at(self.scopes.len() - 1, key, value);
    }

    pub fn push(&mut self, results: Vec<Var>, op: Op) {
        self.push_at(self.scopes.len() - 1, results, op);
    }

    /// Emits arithmetic in front of the outermost loop or pass that its operands do not depend on.
    pub fn hoist(&mut self, result: Var, op: Op, key: Computed) {
        let innermost = self.scopes.len() - 1;
        let needed = op.operands().into_iter().map(|atom| self.level(atom)).max().unwrap_or(0);
        let level = (needed..innermost).find(|&level| self.scopes[level + 1].repeats).unwrap_or(innermost);
        self.push_at(level, vec![result], op);
        self.remember_at(level, key, result.into());
    }

    fn remember_at(&mut self, level: usize, key: Computed, value: Atom) {
        self.computed.insert(key, value);
        self.scopes[level].computed.push(key);
    }

    fn push_at(&mut self, level: usize, results: Vec<Var>, op: Op) {
        self.levels.extend(results.iter().map(|&result| (result, level)));
        self.scopes[level].stmts.push(Stmt { results, op, site: self.site });
    }

    fn enter(&mut self, repeats: bool, binders: &[Var]) {
        self.levels.extend(binders.iter().map(|&binder| (binder, self.scopes.len())));
        self.scopes.push(Scope { stmts: Vec::new(), repeats, computed: Vec::new(), mark: self.facts.mark() });
    }

    /// Rewrites `block` as the scope that was just entered, and closes that.
    fn leave(&mut self, block: &mut Block) {
        block.yields = self.inline(std::mem::take(block));
        block.stmts = self.close();
    }

    fn close(&mut self) -> Vec<Stmt> {
        let scope = self.scopes.pop().expect("bug in spp: no scope is open");
        for key in &scope.computed {
            self.computed.remove(key);
        }
        self.facts.roll_back(scope.mark);
        scope.stmts
    }

    /// Rewrites `block` into the open scope, and gives what it yields.
    fn inline(&mut self, block: Block) -> Vec<Atom> {
        let site = self.site;
        block.stmts.into_iter().for_each(|stmt| self.stmt(stmt));
        self.site = site;
        block.yields.into_iter().map(|atom| self.facts.resolve(atom)).collect()
    }

    fn replace_all(&mut self, results: &[Var], values: Vec<Atom>) {
        results.iter().zip(values).for_each(|(&result, value)| self.facts.replace(result, value));
    }

    fn stmt(&mut self, Stmt { results, mut op, site }: Stmt) {
        self.site = site;
        op.map_operands(&|atom| self.facts.resolve(atom));
        match op {
            Op::Unary(..) | Op::Binary(..) | Op::Select(..) => {
                let value = self.arithmetic(op, Some(results[0]));
                if value != results[0].into() {
                    self.facts.replace(results[0], value);
                }
            }
            Op::Check { .. } | Op::Bounds { .. } | Op::SameSize(..) => self.check(op),
            Op::Load { column, index } => self.load(results[0], column, index),
            Op::Literal(_) | Op::Store { .. } | Op::Paste(_) => self.build_column(results[0], op),
            Op::If { condition, then, otherwise } => self.branch(results, condition, [then, otherwise]),
            Op::Loop(repeated) => self.repeat(results, repeated),
            Op::Pass(pass) => self.pass(results, pass),
            Op::Tasks(tasks) => self.tasks(results, tasks),
            Op::Propagate(propagate) => self.propagate(results, propagate),
            _ => self.push(results, op),
        }
    }

    fn branch(&mut self, results: Vec<Var>, condition: Atom, mut arms: [Block; 2]) {
        if let Some(known) = condition.as_bool() {
            let values = self.inline(std::mem::take(&mut arms[usize::from(!known)]));
            return self.replace_all(&results, values);
        }
        for (arm, truth) in arms.iter_mut().zip([true, false]) {
            self.enter(false, &[]);
            self.facts.assume(condition, truth);
            self.leave(arm);
        }
        let stmts = || arms.iter().flat_map(|arm| &arm.stmts);
        let scalars = results.iter().all(|&result| !self.vars.ty(result).is_column());
        if scalars && stmts().count() <= MOST_SPECULATED && stmts().all(|stmt| stmt.op.is_cheap()) {
            let [then, otherwise] = arms.map(|arm| self.inline(arm));
            let selects = then.into_iter().zip(otherwise).map(|(a, b)| Op::Select(condition, a, b));
            let values = selects.map(|select| self.arithmetic(select, None)).collect();
            return self.replace_all(&results, values);
        }
        let [then, otherwise] = arms;
        for ((&result, &a), &b) in results.iter().zip(&then.yields).zip(&otherwise.yields) {
            if a == b {
                self.facts.replace(result, a);
            }
        }
        self.push(results, Op::If { condition, then, otherwise });
    }

    fn repeat(&mut self, results: Vec<Var>, mut repeated: Box<Loop>) {
        let no_trips = repeated.limit.is_some_and(|limit| self.facts.at_most(limit, Atom::int(0), 0));
        if no_trips || repeated.enter.as_bool() == Some(false) {
            return self.replace_all(&results, repeated.inits);
        }
        self.enter(true, &[&[repeated.counter], &repeated.params[..]].concat());
        self.facts.assume_index(repeated.counter.into(), repeated.limit.unwrap_or(Atom::int(i64::MAX)));
        let mut yields = self.inline(std::mem::take(&mut repeated.body));
        // A check may have shown that a new length equals the old one.
        for (next, &param) in yields[1..].iter_mut().zip(&repeated.params) {
            if *next != param.into() && *next == self.facts.resolve(param.into()) {
                *next = param.into();
                self.found_invariant = true;
            }
        }
        repeated.body = Block { stmts: self.close(), yields };
        self.push(results, Op::Loop(repeated));
    }

    fn tasks(&mut self, results: Vec<Var>, mut tasks: Box<Tasks>) {
        for block in [&mut tasks.alone, &mut tasks.loads] {
            self.enter(false, &[]);
            self.leave(block);
        }
        for stage in &mut tasks.stages {
            self.enter(false, &stage.params);
            self.facts.assume_index(stage.params[0].into(), tasks.count);
            self.leave(&mut stage.body);
        }
        self.push(results, Op::Tasks(tasks));
    }

    fn propagate(&mut self, results: Vec<Var>, mut propagate: Box<Propagate>) {
        self.enter(false, &[]);
        self.leave(&mut propagate.alone);
        for lambda in [&mut propagate.send, &mut propagate.merge] {
            self.enter(true, &lambda.params);
            self.leave(&mut lambda.body);
        }
        self.push(results, Op::Propagate(propagate));
    }

    fn pass(&mut self, results: Vec<Var>, mut pass: Box<Pass>) {
        for operator in pass.sinks.iter_mut().filter_map(|sink| sink.kind.operator_mut()) {
            self.enter(true, &[&operator.left[..], &operator.right[..]].concat());
            self.leave(&mut operator.body);
        }
        let axes = pass.axes.iter().map(|axis| (axis.index, axis.extent));
        let (indices, extents): (Vec<Var>, Vec<Atom>) = axes.chain([(pass.index, pass.size)]).unzip();
        self.grids.extend(pass.axes.last().map(|last| (last.index, (pass.index, pass.axes.clone()))));
        self.facts.narrow(pass.size, Range::LENGTH);
        self.enter(true, &indices);
        for (index, extent) in indices.into_iter().zip(extents) {
            self.facts.narrow(extent, Range::LENGTH);
            self.facts.assume_index(index.into(), extent);
        }
        self.leave(&mut pass.body);
        self.hoist_checks(&mut pass);
        self.learn_results(&pass, &results);
        self.push(results, Op::Pass(pass));
    }
}
