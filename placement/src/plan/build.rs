//! Decides what the walker follows and what becomes a step.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::data::LeafType;
use scl_lang::ir::{self, Atom, Block, Intrinsic, Loop, Op, Stmt, TaskForm, Var, Vars};
use scl_lang::operators::Grouping;
use scl_lang::scalar::{Binary, Scalar};
use scl_lang::source::{Site, Sources, Span};
use scl_lang::tree;
use scl_lang::types::ScalarType;

use super::loops::{Analysis, Verdicts};
use super::pass::PassPlan;
use super::tasks::sees_team;
use super::{
    Action, Body, InnerRows, LoopId, Node, Operand, PersistentLoop, Plan, Renumbering, Repeat, Routine,
    Section, Step, StepId, StepKind, Whole,
};
use crate::fusion;
use crate::lifetimes::{Lifetimes, initial_moves, moves};

/// A pass of at most this many points, fixed in the source, is no reason to launch steps from a loop.
pub(crate) const NARROW: i64 = 64;

/// A branch with this many kernels is worth starting the compiler once more.
const SECTION_KERNELS: usize = 10;

const SMALL_STEPS: &str = "the passes of this loop are too small to share out";
const SMALL_CALL: &str = "a recursive call on small arguments runs on one worker";

impl Plan {
    /// Optimises `program`, the lowering of `tree`, and plans it.
    pub fn new(sources: Arc<Sources>, tree: Arc<tree::Program>, mut program: ir::Program) -> Plan {
        fusion::optimise(&mut program, &tree);
        crate::choices::hoist(&mut program);
        let mut vars = std::mem::take(&mut program.vars);
        let wide = functions_where(&program.functions, is_wide);
        let seeing = functions_where(&program.functions, |stmt, seeing| {
            matches!(stmt.op, Op::Team) || sees_team(stmt, seeing)
        });
        let mut analysis = Analysis {
            vars: &mut vars,
            is_wide: &|stmt| is_wide(stmt, &wide),
            calls_are_observed: program.calls_may(Op::is_observed) || seeing.contains(&true),
            reproducible: tree.reproducible,
            verdicts: Verdicts::default(),
        };
        let walked =
            program.functions.iter().zip(&wide).filter(|(_, wide)| **wide).map(|(function, _)| function);
        walked.chain([&program.prepare, &program.run]).for_each(|function| analysis.block(&function.body));
        let verdicts = analysis.verdicts;
        let (steps, loops, enclosing, task, recursing, sections) = Default::default();
        let mut builder = Builder {
            vars: &mut vars,
            wide,
            seeing,
            verdicts,
            steps,
            loops,
            enclosing,
            task,
            recursing,
            prepares: true,
            is_resumable: tree.is_resumable,
            // A checkpoint knows only the user's numbering, sums round differently in another, and a copy takes memory.
            may_renumber: !(tree.is_resumable || tree.reproducible || tree.memory_limit.is_some()),
            sections,
            usual: FxHashMap::default(),
        };
        let prepare = builder.routine(&program.prepare);
        builder.prepares = false;
        let run = builder.routine(&program.run);
        builder.recursing = true;
        let functions = program.functions.iter().enumerate();
        let functions = functions.map(|(k, f)| builder.wide[k].then(|| builder.routine(f))).collect();
        let Builder { mut steps, loops, .. } = builder;
        super::rows::mark_sell_rows(&mut steps, &program.functions);
        mark_ordered_folds(&mut steps, &tree);
        program.vars = vars;
        let (is_kept, kernels) = Default::default();
        Plan { sources, tree, program, prepare, run, functions, steps, loops, is_kept, kernels }
    }
}

fn mark_ordered_folds(steps: &mut [Step], tree: &tree::Program) {
    let ordered = tree.operators.iter().filter(|(_, verdict)| verdict.grouping == Grouping::InOrder);
    let forms: FxHashSet<Span> = ordered.map(|(&(_, form), _)| form).collect();
    for step in steps.iter_mut().filter(|step| !step.in_task && forms.contains(&step.stmt.site.span)) {
        if let (StepKind::Sequential { fallback, .. }, Op::Loop(_)) = (&mut step.kind, &step.stmt.op) {
            *fallback = Some("its operator is not known to be associative");
        }
    }
}

/// Whether `stmt` itself is worth a team's while, given which functions are.
fn is_wide(stmt: &Stmt, wide: &[bool]) -> bool {
    match &stmt.op {
        Op::Pass(pass) if pass.size.as_int().is_some_and(|size| size <= NARROW) => {
            pass.uneven || pass.body.any(&mut |inner| matches!(inner.op, Op::Loop(_) | Op::Call { .. }))
        }
        Op::Sort { length, .. } => length.as_int().is_none_or(|length| length > NARROW),
        Op::Pass(_) | Op::Tasks(_) | Op::Propagate(_) | Op::Team => true,
        Op::Call { function, .. } => wide[*function],
        _ => false,
    }
}

/// The functions with a statement for which `test` holds, given those that were found so far.
fn functions_where(functions: &[ir::Function], test: fn(&Stmt, &[bool]) -> bool) -> Vec<bool> {
    let mut found = vec![false; functions.len()];
    loop {
        let next: Vec<bool> = functions.iter().map(|f| f.body.any(&mut |stmt| test(stmt, &found))).collect();
        if next == found {
            return found;
        }
        found = next;
    }
}

/// Whether `test` holds for a statement of `block` outside any pass.
pub(super) fn any_outside_passes(block: &Block, test: fn(&Op) -> bool) -> bool {
    block.stmts.iter().any(|stmt| {
        let inside = || stmt.op.blocks().into_iter().any(|inner| any_outside_passes(inner, test));
        test(&stmt.op) || !matches!(stmt.op, Op::Pass(_)) && inside()
    })
}

pub(super) struct Builder<'a> {
    pub vars: &'a mut Vars,
    pub wide: Vec<bool>,
    /// For each function, whether its results depend on the team.
    seeing: Vec<bool>,
    pub verdicts: Verdicts,
    pub steps: Vec<Step>,
    loops: Vec<(Site, Range<StepId>)>,
    /// What each enclosing loop of the walker reads from outside itself, and the scalars that follow from its counter.
    pub enclosing: Vec<[Vec<Var>; 2]>,
    /// The form of the innermost task around.
    pub task: Option<TaskForm>,
    /// Whether this is a recursive function.
    pub recursing: bool,
    prepares: bool,
    is_resumable: bool,
    may_renumber: bool,
    sections: usize,
    /// What `@expect` says of conditions.
    usual: FxHashMap<Var, bool>,
}

impl Builder<'_> {
    fn routine(&mut self, function: &ir::Function) -> Routine {
        Routine { params: function.params.clone(), body: self.body(&function.body, &function.params) }
    }

    pub fn body(&mut self, block: &Block, owned: &[Var]) -> Body {
        let lifetimes = Lifetimes::of(block, owned, self.vars);
        let mut nodes = Vec::new();
        for (stmt, last) in block.stmts.iter().zip(lifetimes.stmts) {
            let mut dying = last.operands;
            let action = self.action(stmt, &mut dying);
            let dropped = [dying, last.results].concat();
            nodes.push(Node { action, results: stmt.results.clone(), dropped, site: stmt.site });
        }
        let yields = operands(&block.yields, lifetimes.moved);
        let mut body = Body { unread: lifetimes.unread, nodes, yields, section: None };
        self.settle_recursion(&mut body);
        body
    }

    /// Only the whole team compiles, so a task or a function that one may call has no sections.
    fn branch(&mut self, block: &Block, owned: &[Var]) -> Body {
        let first = self.steps.len();
        let mut body = self.body(block, owned);
        let own: Vec<_> =
            self.steps[first..].iter_mut().filter(|step| step.section == Section::START).collect();
        let is_long = own.iter().filter(|step| step.is_likely()).count() >= SECTION_KERNELS;
        if is_long && self.task.is_none() && !self.recursing {
            self.sections += 1;
            own.into_iter().for_each(|step| step.section = Section(self.sections));
            body.section = Some(Section(self.sections));
        }
        body
    }

    /// A body that runs `stmt` as compiled code, and yields its results. It owns the columns among `dying`.
    pub fn lone_step(&mut self, stmt: Stmt, dying: &[Var]) -> Body {
        let (results, site) = (stmt.results.clone(), stmt.site);
        let yields = results.iter().map(|&var| Operand { atom: var.into(), moved: true }).collect();
        let action =
            Action::Step(self.step(stmt, dying, StepKind::Sequential { fallback: None, rare: false }));
        let nodes = vec![Node { action, results, dropped: Vec::new(), site }];
        Body { unread: Vec::new(), nodes, yields, section: None }
    }

    pub fn is_wide(&self, stmt: &Stmt) -> bool {
        is_wide(stmt, &self.wide) || self.is_hybrid(stmt)
    }

    /// The sequential code of a task is no fallback: other tasks run beside it.
    pub fn sequential(&self, why: Option<&'static str>, rare: bool) -> StepKind {
        let is_own_code =
            self.task.is_some_and(|form| form != TaskForm::Partition || why == Some(SMALL_CALL));
        StepKind::Sequential { fallback: why.filter(|_| !is_own_code), rare }
    }

    /// Takes from `dying` the columns that the action lets go of by itself.
    fn action(&mut self, stmt: &Stmt, dying: &mut Vec<Var>) -> Action {
        let sequential = |fallback| self.sequential(fallback, false);
        let wide = is_wide(stmt, &self.wide)
            || stmt.op.blocks().iter().any(|block| block.any(&mut |inner| self.is_wide(inner)));
        let kind = match &stmt.op {
            Op::If { condition, then, otherwise } => {
                let owned = std::mem::take(dying);
                let (then, otherwise) = (self.branch(then, &owned), self.branch(otherwise, &owned));
                let usually = condition.var().and_then(|var| self.usual.get(&var)).copied();
                return Action::If { condition: *condition, usually, then, otherwise };
            }
            // What a run has shown of a branch goes before what is expected of it, so the value stays unknown.
            Op::Intrinsic(Intrinsic::Usually, args) if matches!(args[1], Atom::Const(Scalar::Bool(_))) => {
                self.usual.insert(stmt.results[0], args[1] == Atom::bool(true));
                return Action::Scalar(Op::Opaque(args[0]));
            }
            Op::Loop(repeat)
                if !repeat.in_kernel && (wide || self.may_pause() && self.enclosing.is_empty()) =>
            {
                return self.repeat(stmt, repeat, dying);
            }
            Op::Loop(repeat) => {
                return Action::Step(self.compiled_loop(stmt, repeat, &std::mem::take(dying)));
            }
            Op::Propagate(propagate) => self.propagate(stmt, propagate),
            Op::Call { function, args } if wide => {
                let kind = sequential(Some(SMALL_CALL));
                let compiled = self.step(stmt.clone(), dying, kind);
                return Action::Call {
                    function: *function,
                    args: operands(args, moves(args, dying)),
                    compiled,
                };
            }
            Op::Call { .. } | Op::Interpret { .. } | Op::Extern { .. } => sequential(None),
            Op::Tasks(tasks) => return self.tasks(stmt, tasks, dying),
            Op::Pass(pass) => {
                let invariant = self.enclosing.last().map_or(&[][..], |[invariant, _]| invariant);
                StepKind::Pass(Box::new(PassPlan::new(stmt, pass, dying, invariant, self.vars)))
            }
            Op::Literal(_)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Paste(_)
            | Op::Sort { .. }
            | Op::Group { .. }
            | Op::Print { .. } => StepKind::Builtin,
            op => return Action::Scalar(op.clone()),
        };
        Action::Step(self.step(stmt.clone(), &std::mem::take(dying), kind))
    }

    pub fn step(&mut self, stmt: Stmt, dying: &[Var], kind: StepKind) -> StepId {
        let id = StepId(self.steps.len());
        let captures = stmt.free_vars();
        let dying = captures.iter().map(|var| dying.contains(var)).collect();
        let (prepares, in_task, sees_team) =
            (self.prepares, self.task.is_some(), sees_team(&stmt, &self.seeing));
        let (section, hybrid, inner_rows) = (Section::START, None, None);
        self.steps.push(Step {
            id,
            stmt,
            captures,
            dying,
            kind,
            prepares,
            section,
            in_task,
            sees_team,
            hybrid,
            inner_rows,
        });
        id
    }

    fn may_pause(&self) -> bool {
        self.is_resumable && !self.prepares && !self.recursing && self.task.is_none()
    }

    fn repeat(&mut self, stmt: &Stmt, repeat: &Loop, dying: &mut Vec<Var>) -> Action {
        let id = LoopId(self.loops.len());
        self.loops.push((stmt.site, StepId(self.steps.len())..StepId(0)));
        let holds_passes = stmt.any(&mut |inner| is_wide(inner, &self.wide));
        let obstacle = self.obstacle(repeat);
        let whole = (self.is_hybrid(stmt) || !holds_passes)
            .then(|| Whole { step: self.compiled_loop(stmt, repeat, dying), holds_passes });
        let first_inside = self.steps.len();
        let mut invariant = repeat.body.free_vars();
        invariant.retain(|var| !repeat.params.contains(var));
        let (mut stepping, mut is_triangular) = (vec![repeat.counter], false);
        repeat.body.walk(&mut |inner| {
            let steps = |atom: Atom| atom.var().is_some_and(|var| stepping.contains(&var));
            is_triangular |= inner.op.as_loop().is_some_and(|own| own.limit.is_some_and(steps));
            if inner.op.is_arithmetic() && inner.op.operands().into_iter().any(steps) {
                stepping.extend(&inner.results);
            }
        });
        self.enclosing.push([invariant, stepping]);
        let body = self.body(&repeat.body, &repeat.params);
        self.enclosing.pop();
        for step in self.steps[first_inside..].iter_mut().filter(|_| whole.is_some()) {
            if let StepKind::Sequential { rare, .. } = &mut step.kind {
                *rare = true;
            }
        }
        let may_renumber = self.may_renumber && !self.recursing && self.task.is_none();
        let renumbering =
            may_renumber.then(|| Renumbering::of(stmt, &self.steps[first_inside..], self.vars)).flatten();
        let stretch = self.may_pause().then(|| {
            let most = self.vars.add(LeafType::Scalar(ScalarType::Int), None);
            (self.compiled_trips(stmt, repeat, Some(most)), most)
        });
        let rest = self.compiled_trips(stmt, repeat, None);
        self.loops[id.0].1.end = StepId(self.steps.len());
        Action::Loop(Box::new(Repeat {
            id,
            tests: crate::course::tests_of(repeat, self.vars),
            counter: repeat.counter,
            limit: repeat.limit,
            enter: repeat.enter,
            expect: repeat.expect,
            params: repeat.params.clone(),
            inits: operands(&repeat.inits, initial_moves(repeat, dying)),
            persistent: PersistentLoop::of(repeat, &body, &self.steps, self.vars),
            renumbering,
            steps: body.steps(),
            statements: repeat.body.size(),
            body,
            rest,
            stretch,
            is_outermost: self.enclosing.is_empty(),
            whole,
            obstacle,
            is_triangular,
            fine_grained: any_outside_passes(&repeat.body, |op| {
                matches!(op, Op::Store { .. } | Op::Load { .. })
            }),
        }))
    }

    fn compiled_trips(&mut self, stmt: &Stmt, repeat: &Loop, most: Option<Var>) -> StepId {
        let trips = self.remaining_trips(stmt, repeat, most);
        let id = self.step(trips, &repeat.params, self.sequential(Some(SMALL_STEPS), true));
        self.steps[id.0].inner_rows = InnerRows::of(&self.steps[id.0]);
        id
    }

    /// The loop from the trip at which its counter and parameters stand, or a [stretch](Repeat::stretch) of it.
    fn remaining_trips(&mut self, stmt: &Stmt, repeat: &Loop, most: Option<Var>) -> Stmt {
        let site = stmt.site;
        let mut rest = Box::new(repeat.clone());
        let [counter, trip, left] = [(); 3].map(|()| self.vars.add(LeafType::Scalar(ScalarType::Int), None));
        let twin = |&var: &Var| self.vars.add(self.vars.ty(var), self.vars.name(var).map(String::from));
        rest.params = repeat.params.iter().map(twin).collect();
        let renamed = rest.params.iter().copied().chain([trip]).map(Atom::from);
        let originals = repeat.params.iter().copied().chain([repeat.counter]).map(Atom::from);
        let renaming: FxHashMap<Atom, Atom> = originals.zip(renamed).collect();
        rest.body.substitute(&|atom| renaming.get(&atom).copied().unwrap_or(atom));
        let binary = |result, op, a| Stmt {
            results: vec![result],
            op: Op::Binary(op, a, repeat.counter.into()),
            site,
        };
        rest.body.stmts.insert(0, binary(trip, Binary::Add, counter.into()));
        let mut stmts: Vec<Stmt> =
            repeat.limit.map(|limit| binary(left, Binary::Sub, limit)).into_iter().collect();
        (rest.counter, rest.limit, rest.enter) =
            (counter, repeat.limit.map(|_| left.into()), Atom::bool(true));
        rest.inits = repeat.params.iter().map(|&param| param.into()).collect();
        rest.expect = None;
        let mut given = stmt.results.clone();
        if let Some(most) = most {
            let mut new = |ty| self.vars.add(LeafType::Scalar(ty), None);
            let next = new(ScalarType::Int);
            rest.body.stmts.push(Stmt {
                results: vec![next],
                op: Op::Binary(Binary::Add, trip.into(), Atom::int(1)),
                site,
            });
            rest.body.yields.extend([rest.body.yields[0], next.into()]);
            rest.params.extend([ScalarType::Bool, ScalarType::Int].map(&mut new));
            given.extend([ScalarType::Bool, ScalarType::Int].map(&mut new));
            rest.inits.extend([Atom::bool(true), repeat.counter.into()]);
            rest.limit = Some(most.into());
        }

        // A step is one statement, so a constant condition holds the two together.
        let results: Vec<Var> = given.iter().map(|&var| self.vars.add(self.vars.ty(var), None)).collect();
        let otherwise = Block { stmts: Vec::new(), yields: rest.inits.clone() };
        let yields = results.iter().map(|&var| var.into()).collect();
        stmts.push(Stmt { results, op: Op::Loop(rest), site });
        let op = Op::If { condition: Atom::bool(true), then: Block { stmts, yields }, otherwise };
        Stmt { results: given, op, site }
    }
}

fn operands(atoms: &[Atom], moved: Vec<bool>) -> Vec<Operand> {
    atoms.iter().zip(moved).map(|(&atom, moved)| Operand { atom, moved }).collect()
}
