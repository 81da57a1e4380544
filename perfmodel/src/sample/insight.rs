//! What a processor makes of the statements of a kernel: which of them cost nothing, how its reads lie, and which
//! operations wait for each other. It depends on the kernel alone, and on no machine and no data.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Op, Operator, Stmt, Var};
use scl_lang::scalar::Binary;
use spp_placement::kernel::{Affine, Kernel, Slope, is_per_lane};

use super::checks::for_faults;
use super::recurrence::{Recurrence, longest_chain};
use super::relevance;
use crate::operations::Class;

pub struct Insight {
    pub kernel: Arc<Kernel>,
    /// The variables whose values matter.
    pub relevant: FxHashSet<Var>,
    /// The results that cost nothing on a trip of their loop: they are fixed, or part of an address.
    pub free: FxHashSet<Var>,
    /// The loads in order from a column that their loop has loaded already.
    pub neighbours: FxHashSet<Var>,
    /// The results that come from loaded or random data, so that a branch on them may be hard to foresee.
    pub erratic: FxHashSet<Var>,
    /// The loads that jump by a stride from one trip of their loop to the next.
    pub strided: FxHashSet<Var>,
    /// The loads by which neighbouring points of the step do not read neighbouring elements.
    pub apart: FxHashSet<Var>,
    /// The results that are 1 or 0, by a condition.
    pub flags: FxHashSet<Var>,
    /// By counter.
    pub loops: FxHashMap<Var, Looping>,
}

#[derive(Clone, Debug, Default)]
pub struct Looping {
    pub pace: Pace,
    pub recurrence: Recurrence,
    /// The longest chain within one trip.
    pub depth: f64,
    /// The statements of its body, and the loops that lie one within another there, itself among them.
    pub length: usize,
    pub height: usize,
    /// Whether it is over the step's points, and whether no loop inside it is.
    pub is_over_points: bool,
    pub is_innermost: bool,
    /// Whether its trips may do different things, and whether they may read anywhere.
    pub has_control: bool,
    pub has_gathers: bool,
    /// The columns through which an inner loop strides, over the same lines on each of its trips.
    pub revisited: FxHashSet<Var>,
}

/// How the simple operations of a loop run.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub class: Class,
    /// The trips in lockstep, and the share of an operation on 64 bits that one of them takes.
    pub width: f64,
    pub share: f64,
}

impl Default for Pace {
    fn default() -> Pace {
        Pace { class: Class::Scalar, width: 1.0, share: 1.0 }
    }
}

impl Insight {
    pub fn of(kernel: Arc<Kernel>) -> Insight {
        let (free, neighbours, erratic, strided, apart, flags, loops) = Default::default();
        let relevant = relevance::of(&kernel);
        let mut insight = Insight {
            kernel: kernel.clone(),
            relevant,
            free,
            neighbours,
            erratic,
            strided,
            apart,
            flags,
            loops,
        };
        let mut operators = FxHashMap::default();
        for part in kernel.parts() {
            insight.free.extend(for_faults(&part.body));
            part.body.walk(&mut |stmt| {
                insight.note(stmt);
                if let Op::Pass(scope) = &stmt.op {
                    operators.extend(
                        scope.sinks.iter().filter_map(|sink| Some((sink.name, sink.kind.operator()?))),
                    );
                }
            });
            insight.loops_in(&part.body, Pace::default(), &operators);
        }
        insight
    }

    /// Whether `op` is done for one lane of a vector loop after another.
    pub fn is_per_lane(&self, op: &Op) -> bool {
        is_per_lane(op, &self.kernel.vars, |atom| self.across_lanes(atom))
            && op.operands().into_iter().any(|atom| self.across_lanes(atom) != Slope::FIXED)
    }

    pub fn across_lanes(&self, atom: Atom) -> Slope {
        atom.var().and_then(|var| self.kernel.slopes.get(&var).copied()).unwrap_or(Slope::FIXED)
    }

    fn note(&mut self, stmt: &Stmt) {
        let is_source =
            stmt.op.loaded().is_some() || matches!(stmt.op, Op::Binary(Binary::Random, ..) | Op::Pass(_));
        if is_source
            || stmt.op.operands().into_iter().filter_map(Atom::var).any(|var| self.erratic.contains(&var))
        {
            self.erratic.extend(&stmt.results);
        }
        match &stmt.op {
            Op::Opaque(_) | Op::Intrinsic(Intrinsic::Usually, _) => self.free.extend(&stmt.results),
            &Op::Select(_, a, b) if [a, b] == [1, 0].map(Atom::int) => self.flags.extend(&stmt.results),
            Op::Loop(repeat) => {
                let affine = Affine::entering(repeat);
                self.erratic
                    .extend(repeat.params.iter().filter(|&&param| affine.slope(param) == Slope::Anyhow));
            }
            _ => {}
        }
    }

    /// Gives the height of the highest.
    fn loops_in(&mut self, block: &Block, outer: Pace, operators: &FxHashMap<Var, &Operator>) -> usize {
        let height = |stmt: &Stmt| match &stmt.op {
            Op::Loop(repeat) => self.repeat(repeat, outer, operators),
            op => {
                op.blocks().into_iter().map(|inner| self.loops_in(inner, outer, operators)).max().unwrap_or(0)
            }
        };
        block.stmts.iter().map(height).max().unwrap_or(0)
    }

    fn repeat(&mut self, repeat: &Loop, outer: Pace, operators: &FxHashMap<Var, &Operator>) -> usize {
        let (kernel, affine, pace) =
            (self.kernel.clone(), Affine::roughly_along(repeat), self.pace(repeat, outer));
        let is_over_points = |own: &Loop| kernel.points.contains(&own.counter);
        let mut looping = Looping {
            pace,
            recurrence: Recurrence::of_loop(repeat, &affine, &kernel.vars),
            depth: longest_chain(&[repeat.counter], &repeat.body, &kernel.vars),
            height: 1 + self.loops_in(&repeat.body, pace, operators),
            is_over_points: is_over_points(repeat),
            is_innermost: !repeat.body.any(&mut |stmt| stmt.op.as_loop().is_some_and(is_over_points)),
            ..Looping::default()
        };
        repeat.body.walk(&mut |stmt| {
            let jumps =
                stmt.op.loaded().is_some_and(|(_, index)| !matches!(affine.slope(index), Slope::By(-1..=1)));
            self.apart.extend(
                stmt.results.first().filter(|_| jumps && looping.is_over_points && looping.is_innermost),
            );
            let is_strided = stmt.results.iter().any(|result| self.strided.contains(result));
            let creeps = |&(_, index): &(Var, Atom)| matches!(affine.slope(index), Slope::By(-7..=7));
            let revisited =
                stmt.op.loaded().filter(|load| is_strided && !looping.is_over_points && creeps(load));
            looping.revisited.extend(revisited.map(|(column, _)| column));
            let runs_on = matches!(stmt.op, Op::Put { .. }) && !stmt.results.is_empty();
            looping.has_control |=
                runs_on || !stmt.op.blocks().is_empty() || matches!(stmt.op, Op::Call { .. });
            (looping.length, looping.has_gathers) = (looping.length + 1, looping.has_gathers || jumps);
        });
        let mut streams = FxHashSet::default();
        own_statements(&repeat.body, &mut |stmt| {
            self.free.extend(stmt.results.iter().filter(|&&result| {
                affine.slope(result) != Slope::Anyhow && is_address(&stmt.op, &affine, result)
            }));
            match (stmt.op.loaded().map(|(column, index)| (column, affine.slope(index))), &stmt.op) {
                (Some((column, Slope::By(-1 | 1))), _) if !streams.insert(column) => {
                    self.neighbours.extend(&stmt.results)
                }
                (Some((_, slope)), _) if slope.strides() => self.strided.extend(&stmt.results),
                (_, Op::Put { sink, .. }) => {
                    let waits = Recurrence::of_operator(operators[sink], &kernel.vars);
                    if waits.cycle > looping.recurrence.cycle {
                        looping.recurrence = waits;
                    }
                }
                _ => {}
            }
        });
        let height = looping.height;
        self.loops.insert(repeat.counter, looping);
        height
    }

    fn pace(&self, repeat: &Loop, outer: Pace) -> Pace {
        let has = |test: &dyn Fn(&Op) -> bool| repeat.body.any(&mut |stmt| test(&stmt.op));
        let class = match repeat.kind {
            LoopKind::Vector { lanes, .. } => {
                let share = f64::from(self.kernel.target.vector_bytes / lanes) / size_of::<f64>() as f64;
                return Pace { class: Class::Vector, width: repeat.kind.width() as f64, share };
            }
            _ if outer.width > 1.0 => return Pace { class: Class::Tiled, ..outer },
            LoopKind::Items(_) if has(&|op| matches!(op, Op::Loop(_)) || op.is_check()) => Class::Scalar,
            LoopKind::Items(_) if has(&|op| matches!(op, Op::If { .. })) => Class::Masked,
            LoopKind::Items(_) => Class::Vector,
            LoopKind::Window | LoopKind::Sell => Class::Sliced,
            _ if is_counted(repeat) => Class::Scalar,
            _ => Class::Chained,
        };
        Pace { class, ..Pace::default() }
    }
}

/// Whether a `result` that moves evenly needs no instruction of its own, as a quotient or a wrap does.
fn is_address(op: &Op, affine: &Affine, result: Var) -> bool {
    let is_fixed = affine.is_fixed(result) && op.operands().into_iter().all(|atom| affine.is_fixed(atom));
    is_fixed || matches!(op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..))
}

/// Those of `block` outside the loops in it.
fn own_statements(block: &Block, visit: &mut impl FnMut(&Stmt)) {
    for stmt in block.stmts.iter().filter(|stmt| !matches!(stmt.op, Op::Loop(_))) {
        visit(stmt);
        stmt.op.blocks().into_iter().for_each(|inner| own_statements(inner, visit));
    }
}

/// Whether only its limit ends it.
pub fn is_counted(repeat: &Loop) -> bool {
    repeat.body.yields[0] == Atom::bool(true)
}
