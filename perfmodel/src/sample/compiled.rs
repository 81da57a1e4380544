//! What an optimising compiler makes of the statements of a step: which it moves out of their loop or folds into an
//! address, which loops it vectorises, and how their reads lie. It depends on the text alone, and on no machine.

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Loop, Op, Operator, Pass, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::{Binary, Unary};
use spp_placement::Plan;
use spp_placement::branches::{guarded_sink, is_selection};
use spp_placement::interior::Interior;
use spp_placement::plan::Step;

use super::checks::for_faults;
use super::recurrence::{Chain, Recurrence};
use crate::operations::Class;

#[derive(Default)]
pub struct Compiled {
    /// The results that cost nothing on a trip of their loop.
    pub free: FxHashSet<Var>,
    /// Those that cost nothing in the [`Interior`] of their pass, and the checks that pass there, by their address.
    pub free_inside: FxHashSet<Var>,
    pub passed: FxHashSet<*const Stmt>,
    /// The outcome of each edge test in the interior.
    pub settled: FxHashMap<Var, bool>,
    /// The loads in order from a column that their loop has loaded already.
    pub neighbours: FxHashSet<Var>,
    /// The results that come from loaded or random data, so that a branch on them may be hard to foresee.
    pub erratic: FxHashSet<Var>,
    /// The conditions of branches between ints that become selections, and of the appends that a CPU always makes.
    pub selected: FxHashSet<Var>,
    pub counted: FxHashSet<Var>,
    /// The results that take a multiplier of floats.
    pub multiplied: FxHashSet<Var>,
    /// Each `sin` or `cos` that comes after the other of the same angle. A C compiler makes one call of the two.
    pub paired: FxHashSet<Var>,
    angles: FxHashSet<Var>,
    /// The sums, whose remainder usually needs no division.
    pub sums: FxHashSet<Var>,
    /// The loads that jump by a stride from one trip of their loop to the next.
    pub strided: FxHashSet<Var>,
    /// The loads by which neighbouring points of the outermost pass do not read neighbouring elements.
    pub apart: FxHashSet<Var>,
    /// By the index of a pass, or the counter of a loop.
    pub loops: FxHashMap<Var, Looping>,
    /// The products of floats, and those of them that can be one instruction with the sum that they enter.
    products: FxHashSet<Var>,
    fused: FxHashSet<Var>,
}

#[derive(Clone, Debug, Default)]
pub struct Looping {
    pub classes: Classes,
    /// Whether it vectorises by keeping several totals of floats.
    pub multi_accumulator: bool,
    pub has_interior: bool,
    /// Whether its trips are few and fixed, so that the compiler writes them out.
    pub is_unrolled: bool,
    /// The number of its [`Pass::used_axes`].
    pub axes: usize,
    pub recurrence: Recurrence,
    /// The longest within one trip.
    pub depth: Chain,
}

/// Those of the simple operations of a loop. A device keeps one total for each lane, and a GPU has no interiors.
#[derive(Clone, Copy, Debug)]
pub struct Classes {
    pub cpu: Class,
    pub device: Class,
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
    /// If only that is followed.
    interior: Option<&'a Interior<'a>>,
    /// The columns that have been loaded in order.
    streams: FxHashSet<Var>,
}

impl Classes {
    pub fn both(class: Class) -> Classes {
        Classes { cpu: class, device: class }
    }
}

impl Default for Classes {
    fn default() -> Classes {
        Classes::both(Class::Scalar)
    }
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
        compiled.free.extend(for_faults(&step.stmt));
        if !plan.tree.reproducible {
            compiled.free.extend(mem::take(&mut compiled.fused));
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
        if let Op::Binary(Binary::Add | Binary::Sub, a, b) = stmt.op {
            let mut terms = [a, b].into_iter().filter_map(Atom::var);
            if let Some(product) = terms.find(|term| self.products.remove(term)) {
                self.fused.insert(product);
                self.multiplied.extend(&stmt.results);
            }
        }
        match &stmt.op {
            Op::Binary(Binary::Mul, a, _) if vars.type_of(*a).scalar().is_float() => {
                self.multiplied.extend(&stmt.results);
                self.products.extend(&stmt.results)
            }
            Op::Binary(Binary::Add, ..) => self.sums.extend(&stmt.results),
            &Op::Unary(Unary::Sin | Unary::Cos, Atom::Var(angle)) if !self.angles.insert(angle) => {
                self.paired.extend(&stmt.results)
            }
            Op::If { condition, then, otherwise } if is_selection([then, otherwise]) => {
                let gives_floats = stmt.results.iter().any(|&result| vars.ty(result).scalar().is_float());
                self.selected.extend(condition.var().filter(|_| !gives_floats));
            }
            Op::Pass(pass) => self.pass(pass, vars),
            Op::Loop(repeat) => self.repeat(repeat, vars),
            _ => {}
        }
    }

    fn pass(&mut self, pass: &Pass, vars: &Vars) {
        let appends =
            |name| pass.sinks.iter().any(|s| s.name == name && matches!(s.kind, SinkKind::Append(_)));
        pass.body.walk(&mut |stmt| match stmt.op {
            Op::If { condition, .. } if guarded_sink(stmt).is_some_and(appends) => {
                self.counted.extend(condition.var())
            }
            _ => {}
        });
        let in_any_order = pass.sinks.iter().all(|sink| match &sink.kind {
            SinkKind::Write => true,
            SinkKind::Reduce(operator) => is_componentwise(operator),
            SinkKind::Scan(_) | SinkKind::Append(_) => false,
        });
        let mut class_of = |interior| {
            let widest = self.body(&pass.body, &mut Motions { interior, ..Motions::of_pass(pass, vars) });
            if in_any_order && !pass.piecewise { widest } else { Class::Scalar }
        };
        let (plain, interior) = (class_of(None), Interior::of(pass, vars));
        let inside =
            interior.as_ref().map(|interior| class_of(Some(interior))).filter(|class| class.is_wide());
        let operators = || pass.sinks.iter().filter_map(|sink| sink.kind.operator());
        let sums_floats = operators().flat_map(|op| &op.left).any(|&var| vars.ty(var).scalar().is_float());
        let branches = pass.body.any(&mut |stmt| matches!(stmt.op, Op::If { .. }));
        let waits = operators().map(|op| Recurrence::of(None, &op.left, &op.body, &op.body.yields, vars));
        let in_place = pass.body.any(&mut |stmt| matches!(stmt.op, Op::Poke { .. }));
        let waits =
            waits.chain(in_place.then(|| Recurrence::of(Some(pass.along()), &[], &pass.body, &[], vars)));
        let recurrence =
            waits.max_by(|a, b| a.cycle.length().total_cmp(&b.cycle.length())).unwrap_or_default();
        let cpu = inside.unwrap_or(plain);
        let device = match plain {
            _ if sums_floats => Class::Scalar,
            Class::Vector | Class::Converting if branches => Class::Masked,
            plain => plain,
        };
        let (multi_accumulator, has_interior) = (cpu.is_wide() && sums_floats, inside.is_some());
        let indices: Vec<Var> = pass.axes.iter().map(|axis| axis.index).chain([pass.index]).collect();
        let (classes, depth) = (Classes { cpu, device }, Chain::through(&indices, &pass.body, vars));
        let axes = pass.used_axes().len();
        let is_unrolled = is_few(pass.size);
        let looping =
            Looping { classes, multi_accumulator, has_interior, is_unrolled, axes, recurrence, depth };
        self.loops.insert(pass.index, looping);
    }

    fn repeat(&mut self, repeat: &Loop, vars: &Vars) {
        let mut motions = Motions::along([repeat.counter], vars);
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
        let recurrence = Recurrence::of(
            Some(repeat.counter),
            &repeat.params,
            &repeat.body,
            &repeat.body.yields[1..],
            vars,
        );
        let (classes, depth) = (Classes::both(class), Chain::through(&[repeat.counter], &repeat.body, vars));
        let is_unrolled = is_counted(repeat) && repeat.limit.is_some_and(is_few);
        self.loops.insert(
            repeat.counter,
            Looping { classes, is_unrolled, recurrence, depth, ..Looping::default() },
        );
    }

    /// Follows the statements of one loop, and gives the best class that all of them allow.
    fn body(&mut self, block: &Block, motions: &mut Motions) -> Class {
        let mut class = Class::Vector;
        for stmt in &block.stmts {
            let outcome = |condition| motions.interior.and_then(|interior| interior.outcome(condition));
            if let Op::If { condition, then, otherwise } = &stmt.op {
                let settled = outcome(*condition);
                self.settled.extend(condition.var().zip(settled));
                for (arm, _) in [(then, false), (otherwise, true)].iter().filter(|arm| settled != Some(arm.1))
                {
                    class = class.max(self.body(arm, motions));
                }
            } else if motions.interior.is_some_and(|interior| interior.passes(stmt)) {
                self.passed.insert(stmt);
                continue;
            }
            match (motions.of_load(stmt), &stmt.op) {
                (Motion::Fixed, _) => {}
                (Motion::ByOne, Op::Load { column, .. }) if motions.streams.insert(*column) => {
                    self.neighbours.remove(&stmt.results[0]);
                }
                (Motion::ByOne, _) => self.neighbours.extend(&stmt.results),
                (read, _) => {
                    self.strided.extend(stmt.results.iter().filter(|_| read == Motion::ByStride));
                    class = Class::Scalar;
                }
            }
            match motions.follow(stmt) {
                Motion::Anyhow => class = class.max(allows(&stmt.op, motions.vars)),
                _ if motions.interior.is_some() => self.free_inside.extend(&stmt.results),
                _ => self.free.extend(&stmt.results),
            }
        }
        class
    }
}

impl<'a> Motions<'a> {
    fn of_pass(pass: &Pass, vars: &'a Vars) -> Motions<'a> {
        Motions::along([pass.along(), pass.index], vars)
    }

    fn along(indices: impl IntoIterator<Item = Var>, vars: &'a Vars) -> Motions<'a> {
        let of = indices.into_iter().map(|index| (index, Motion::ByOne)).collect();
        Motions { vars, of, interior: None, streams: FxHashSet::default() }
    }

    /// That of an edge test, a wrap or a clamp in the interior.
    fn inside(&self, stmt: &Stmt) -> Option<Motion> {
        let (interior, &result) = (self.interior?, stmt.results.first()?);
        let line = interior.lines.iter().find(|&&(var, _)| var == result);
        let line = line.map(|&(_, slope)| if slope.abs() == 1 { Motion::ByOne } else { Motion::ByStride });
        line.or(interior.outcome(result.into()).map(|_| Motion::Fixed))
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
        let motion = self.inside(stmt).unwrap_or(motion);
        self.of.extend(stmt.results.iter().map(|&result| (result, motion)));
        motion
    }
}

/// Whether a compiler unrolls a loop of so many `trips`.
fn is_few(trips: Atom) -> bool {
    trips.as_int().is_some_and(|trips| trips <= 16)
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
