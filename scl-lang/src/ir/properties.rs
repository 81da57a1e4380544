//! What an operation gives and does, as far as moving or removing it is concerned.

use super::{Atom, Axis, Block, Intrinsic, Loop, Op, Operator, Pass, Program, SinkKind, Var, Vars};
use crate::fault::FaultKind;
use crate::scalar::{Binary, Scalar, Unary};
use crate::types::ScalarType;

impl Atom {
    pub fn as_bool(self) -> Option<bool> {
        match self {
            Atom::Const(Scalar::Bool(value)) => Some(value),
            _ => None,
        }
    }
}

impl Pass {
    /// No array has more cells, so sums of a few indices and extents cannot overflow.
    pub const MOST_POINTS: i64 = 1 << 60;

    /// Whether the points may be taken in any order.
    pub fn may_interleave(&self) -> bool {
        self.sinks.iter().all(|sink| match &sink.kind {
            SinkKind::Write => true,
            SinkKind::Reduce(operator) => operator.commutes(),
            SinkKind::Scan(_) | SinkKind::Append(_) => false,
        })
    }

    /// Whether a point must know what the points before it gave.
    pub fn needs_carry(&self) -> bool {
        self.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Scan(_) | SinkKind::Append(_)))
    }

    /// Its axes, or none if no point asks where it lies, so that rows do not matter.
    pub fn used_axes(&self) -> &[Axis] {
        let is_index = |var: &Var| self.axes.iter().any(|axis| axis.index == *var);
        if !self.axes.is_empty() && self.body.free_vars().iter().any(is_index) { &self.axes } else { &[] }
    }

    /// What each point gives to a `Write` sink.
    pub fn written(&self, name: Var) -> Option<Atom> {
        self.body.stmts.iter().find_map(|stmt| stmt.op.put_to(name)?.first().copied())
    }
}

impl Block {
    /// How many statements in it, at any depth, give values to a sink.
    pub fn puts(&self, name: Var) -> usize {
        let mut count = 0;
        self.walk(&mut |stmt| count += usize::from(stmt.op.put_to(name).is_some()));
        count
    }
}

impl Loop {
    /// Its number of trips, if nothing else ends it.
    pub fn trips(&self) -> Option<Atom> {
        self.limit.filter(|_| [self.enter, self.body.yields[0]] == [Atom::bool(true); 2])
    }
}

impl Operator {
    pub fn commutes(&self) -> bool {
        self.components().is_some()
    }

    /// If each component is one commutative operation on that component of the two sides, those operations.
    pub fn components(&self) -> Option<Vec<Binary>> {
        let sides = self.left.iter().zip(&self.right).map(|(&l, &r)| (Atom::from(l), Atom::from(r)));
        let component = |((left, right), &yielded): (_, &Atom)| {
            self.body.stmts.iter().find_map(|stmt| match stmt.op {
                Op::Binary(op, a, b) if yielded == stmt.results[0].into() => {
                    (op.commutes() && ((a, b) == (left, right) || (a, b) == (right, left))).then_some(op)
                }
                _ => None,
            })
        };
        sides.zip(&self.body.yields).map(component).collect()
    }
}

impl Op {
    /// The type of its result, if it is arithmetic or a `Load`.
    pub fn scalar_result(&self, vars: &Vars) -> Option<ScalarType> {
        match self {
            Op::Unary(op, a) => Some(op.result(vars.type_of(*a).scalar())),
            Op::Binary(op, a, _) => Some(op.result(vars.type_of(*a).scalar())),
            Op::Select(_, a, _) | Op::Opaque(a) => Some(vars.type_of(*a).scalar()),
            Op::Load { column, .. } => Some(vars.ty(*column).scalar()),
            Op::Intrinsic(kind, args) if self.is_arithmetic() || *kind == Intrinsic::LoadIf => {
                Some(vars.type_of(args[0]).scalar())
            }
            _ => None,
        }
    }

    /// Whether it is total arithmetic, which may run wherever its operands are known.
    pub fn is_arithmetic(&self) -> bool {
        match self {
            Op::Intrinsic(kind, _) => kind.is_multiply_add() || *kind == Intrinsic::Usually,
            _ => matches!(self, Op::Unary(..) | Op::Binary(..) | Op::Select(..) | Op::Opaque(_)),
        }
    }

    /// Whether running it needlessly costs less than a branch.
    pub fn is_cheap(&self) -> bool {
        match self {
            Op::Unary(op, _) => matches!(op, Unary::Neg | Unary::Not | Unary::Abs | Unary::Convert(_)),
            Op::Binary(Binary::Div | Binary::Rem, _, divisor) => divisor.as_int().is_some(),
            Op::Binary(op, ..) => !matches!(op, Binary::Pow | Binary::Atan2 | Binary::Hypot | Binary::Random),
            Op::Select(..) => true,
            _ => false,
        }
    }

    /// The column and the index, if it reads one element.
    pub fn loaded(&self) -> Option<(Var, Atom)> {
        match self {
            Op::Load { column, index } => Some((*column, *index)),
            Op::Intrinsic(Intrinsic::LoadIf, args) => Some((args[0].var()?, args[1])),
            _ => None,
        }
    }

    /// The same, with the value, if it changes one.
    pub fn stored(&self) -> Option<(Var, Atom, Atom)> {
        match *self {
            Op::Store { column, index, value } | Op::Poke { column, index, value } => {
                Some((column, index, value))
            }
            _ => None,
        }
    }

    /// The values, if it gives some to that sink.
    pub fn put_to(&self, name: Var) -> Option<&[Atom]> {
        match self {
            Op::Put { sink, values } if *sink == name => Some(values),
            _ => None,
        }
    }

    pub fn as_loop(&self) -> Option<&Loop> {
        if let Op::Loop(repeat) = self { Some(repeat) } else { None }
    }

    pub fn is_check(&self) -> bool {
        matches!(self, Op::Check { .. } | Op::Bounds { .. } | Op::SameSize(..))
    }

    /// Whether the user asked for it for its own sake: an `assert`, a `print` or a collective.
    pub fn is_effect(&self) -> bool {
        let wanted = |fault: &FaultKind| matches!(fault, FaultKind::Assertion(_) | FaultKind::TwoSpeakers);
        self.is_observed() || matches!(self, Op::Check { fault, .. } if wanted(fault))
    }

    /// Whether someone outside sees when it happens, so that it keeps its order with others like it.
    pub fn is_observed(&self) -> bool {
        matches!(self, Op::Print { .. } | Op::Collective(_))
    }
}

impl Program {
    /// Whether a `Call` may reach an operation for which `test` holds.
    pub fn calls_may(&self, test: impl Fn(&Op) -> bool) -> bool {
        self.functions.iter().any(|function| function.body.any(&mut |stmt| test(&stmt.op)))
    }
}
