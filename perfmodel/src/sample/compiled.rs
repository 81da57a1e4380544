//! What an optimising compiler makes of the statements of a step: which it moves out of their loop or folds into an
//! address, which loops it vectorises, and how their reads lie. It depends on the text alone, and on no machine.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Loop, Op, Operator, Pass, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::{Binary, Unary};
use spp_placement::Plan;
use spp_placement::plan::Step;

use super::recurrence::Recurrence;
use crate::operations::Class;

#[derive(Default)]
pub struct Compiled {
    /// The results that cost nothing on a trip of their loop.
    pub free: FxHashSet<Var>,
    /// Those that come from loaded or random data, so that a branch on them may be hard to foresee.
    pub erratic: FxHashSet<Var>,
    /// The sums, whose remainder usually needs no division.
    pub sums: FxHashSet<Var>,
    /// The loads that jump by a stride from one trip of their loop to the next.
    pub strided: FxHashSet<Var>,
    /// The loads by which neighbouring points of the outermost pass do not read neighbouring elements.
    pub apart: FxHashSet<Var>,
    /// By the index of a pass, or the counter of a loop.
    pub loops: FxHashMap<Var, Looping>,
}

#[derive(Clone, Debug)]
pub struct Looping {
    /// That of its simple operations.
    pub class: Class,
    /// Whether it vectorises only in C: by keeping several totals of floats, or by masking a branch.
    pub laned: bool,
    pub recurrence: Recurrence,
}

/// How a value moves from one trip to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Motion {
    Fixed,
    ByOne,
    ByStride,
    Anyhow,
}

/// The motions in one loop. What is not listed is fixed.
struct Motions<'a> {
    vars: &'a Vars,
    of: FxHashMap<Var, Motion>,
}

impl Compiled {
    pub fn of(plan: &Plan, step: &Step) -> Compiled {
        let (vars, mut compiled) = (&plan.program.vars, Compiled::default());
        step.stmt.walk(&mut |stmt| compiled.note(stmt, vars));
        if step.stmt.any(&mut |stmt| matches!(stmt.op, Op::Call { .. })) {
            for function in &plan.program.functions {
                function.body.walk(&mut |stmt| compiled.note(stmt, vars));
            }
        }
        if let Some((pass, _)) = step.pass() {
            let mut across = Motions::of_pass(pass, vars);
            pass.body.walk(&mut |stmt| {
                across.follow(stmt);
                if across.of_load(stmt) > Motion::ByOne {
                    compiled.apart.extend(&stmt.results);
                }
            });
        }
        compiled
    }

    fn note(&mut self, stmt: &Stmt, vars: &Vars) {
        let is_source = matches!(stmt.op, Op::Load { .. } | Op::Binary(Binary::Random, ..) | Op::Pass(_));
        let operands = stmt.op.operands().into_iter().filter_map(Atom::var);
        if is_source || operands.into_iter().any(|var| self.erratic.contains(&var)) {
            self.erratic.extend(&stmt.results);
        }
        match &stmt.op {
            Op::Binary(Binary::Add, ..) => self.sums.extend(&stmt.results),
            Op::Pass(pass) => self.pass(pass, vars),
            Op::Loop(repeat) => self.repeat(repeat, vars),
            _ => {}
        }
    }

    fn pass(&mut self, pass: &Pass, vars: &Vars) {
        let mut motions = Motions::of_pass(pass, vars);
        let widest = self.body(&pass.body, &mut motions);
        let in_any_order = pass.sinks.iter().all(|sink| match &sink.kind {
            SinkKind::Write => true,
            SinkKind::Reduce(operator) => is_componentwise(operator),
            SinkKind::Scan(_) | SinkKind::Append(_) => false,
        });
        let class = if in_any_order { widest } else { Class::Scalar };
        let operators = || pass.sinks.iter().filter_map(|sink| sink.kind.operator());
        let sums_floats = operators().flat_map(|op| &op.left).any(|&var| vars.ty(var).scalar().is_float());
        let branches = pass.body.any(&mut |stmt| matches!(stmt.op, Op::If { .. }));
        let waits = operators().map(|op| Recurrence::of(&op.left, &op.body, &op.body.yields, vars));
        let recurrence = waits.max_by(|a, b| a.latency.total_cmp(&b.latency)).unwrap_or_default();
        self.loops.insert(
            pass.index,
            Looping { class, laned: class != Class::Scalar && (sums_floats || branches), recurrence },
        );
    }

    fn repeat(&mut self, repeat: &Loop, vars: &Vars) {
        let mut motions = Motions { vars, of: FxHashMap::from_iter([(repeat.counter, Motion::ByOne)]) };
        for (&param, &next) in repeat.params.iter().zip(&repeat.body.yields[1..]) {
            let steps = |stmt: &Stmt| {
                let adds = matches!(stmt.op, Op::Binary(Binary::Add, a, b) if a == param.into() && b.as_int().is_some());
                adds && next == stmt.results[0].into()
            };
            let counts = repeat.body.stmts.iter().any(steps);
            motions.of.insert(param, if counts { Motion::ByOne } else { Motion::Anyhow });
            self.erratic.extend((!counts).then_some(param));
        }
        self.body(&repeat.body, &mut motions);
        let class = if is_counted(repeat) { Class::Scalar } else { Class::Chained };
        let recurrence = Recurrence::of(&repeat.params, &repeat.body, &repeat.body.yields[1..], vars);
        self.loops.insert(repeat.counter, Looping { class, laned: false, recurrence });
    }

    /// Follows the statements of one loop, and gives the best class that all of them allow.
    fn body(&mut self, block: &Block, motions: &mut Motions) -> Class {
        let mut class = Class::Vector;
        for stmt in &block.stmts {
            if let Op::If { then, otherwise, .. } = &stmt.op {
                class = class.max(self.body(then, motions)).max(self.body(otherwise, motions));
            }
            let read = motions.of_load(stmt);
            if read == Motion::ByStride {
                self.strided.extend(&stmt.results);
            }
            match motions.follow(stmt) {
                Motion::Anyhow if read > Motion::ByOne => class = Class::Scalar,
                Motion::Anyhow => class = class.max(allows(&stmt.op, motions.vars)),
                _ => self.free.extend(&stmt.results),
            }
        }
        class
    }
}

impl<'a> Motions<'a> {
    fn of_pass(pass: &Pass, vars: &'a Vars) -> Motions<'a> {
        let indices = pass.axes.last().map(|axis| axis.index).into_iter().chain([pass.index]);
        Motions { vars, of: indices.map(|index| (index, Motion::ByOne)).collect() }
    }

    fn get(&self, atom: Atom) -> Motion {
        atom.var().and_then(|var| self.of.get(&var).copied()).unwrap_or(Motion::Fixed)
    }

    /// That of the index, if `stmt` is a load.
    fn of_load(&self, stmt: &Stmt) -> Motion {
        if let Op::Load { index, .. } = stmt.op { self.get(index) } else { Motion::Fixed }
    }

    /// Notes and gives the motion of the results of `stmt`.
    fn follow(&mut self, stmt: &Stmt) -> Motion {
        let motions: Vec<Motion> = stmt.op.operands().into_iter().map(|atom| self.get(atom)).collect();
        let most = motions.iter().copied().max().unwrap_or(Motion::Fixed);
        let one_moves = motions.contains(&Motion::Fixed);
        let motion = match stmt.op {
            ref op if most == Motion::Fixed && op.scalar_result(self.vars).is_some() => Motion::Fixed,
            Op::Binary(Binary::Add | Binary::Sub, ..) if one_moves => most,
            Op::Binary(Binary::Add | Binary::Sub, ..) => most.max(Motion::ByStride),
            Op::Binary(Binary::Mul, ..) if one_moves => most.max(Motion::ByStride),
            _ => Motion::Anyhow,
        };
        self.of.extend(stmt.results.iter().map(|&result| (result, motion)));
        motion
    }
}

/// Whether only its limit ends it.
pub fn is_counted(repeat: &Loop) -> bool {
    repeat.body.yields[0] == Atom::bool(true)
}

/// The best class of a loop that holds `op`.
fn allows(op: &Op, vars: &Vars) -> Class {
    use Unary::{Abs, Ceil, Convert, Floor, IsFinite, Neg, Not, Sqrt};
    let is_float = |atom: Atom| vars.type_of(atom).scalar().is_float();
    match *op {
        Op::Unary(Convert(to), from) if to.is_float() != is_float(from) => Class::Converting,
        Op::Binary(Binary::Random, ..) => Class::Converting,
        Op::Binary(Binary::Div, a, _) if is_float(a) => Class::Vector,
        Op::Binary(Binary::Div | Binary::Rem | Binary::Pow | Binary::Atan2, ..) => Class::Scalar,
        Op::Unary(Neg | Not | Abs | Sqrt | Floor | Ceil | IsFinite | Convert(_), _)
        | Op::Binary(..)
        | Op::Select(..)
        | Op::Opaque(_)
        | Op::Load { .. }
        | Op::Put { .. }
        | Op::If { .. } => Class::Vector,
        _ => Class::Scalar,
    }
}

/// Whether each component is one commutative operation.
fn is_componentwise(operator: &Operator) -> bool {
    operator.body.stmts.len() == operator.neutral.len()
        && operator.body.stmts.iter().all(|stmt| matches!(stmt.op, Op::Binary(op, ..) if op.commutes()))
}
