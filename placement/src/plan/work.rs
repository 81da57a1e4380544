//! A rough count of simple operations, by which the walker chooses a number of threads.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Op, Pass, Var};
use scl_lang::scalar::{Binary, Scalar, Unary};

/// The trips assumed of an inner loop whose count differs from point to point.
const USUAL_TRIPS: u64 = 16;
/// The work assumed of code that cannot be counted: enough for one call to deserve a thread.
const UNCOUNTED: u64 = crate::team::GRAIN;

/// `value` gives the scalars that are known at launch, and `row_length` is the mean of the rows that the pass reads, if any.
pub(crate) fn work(block: &Block, value: &impl Fn(Atom) -> Option<i64>, row_length: Option<u64>) -> u64 {
    Counter { value, trips: row_length.unwrap_or(USUAL_TRIPS), middles: FxHashMap::default() }.block(block)
}

/// The same for the point in the middle of `pass`.
pub(crate) fn point_work(pass: &Pass, value: &impl Fn(Atom) -> Option<i64>, row_length: Option<u64>) -> u64 {
    let axes = pass.axes.iter().map(|axis| (axis.index, axis.extent)).chain([(pass.index, pass.size)]);
    let is_nest = pass.body.stmts.iter().any(|own| !own.op.blocks().is_empty());
    let middles =
        axes.filter(|_| is_nest).filter_map(|(index, extent)| Some((index, value(extent)? / 2))).collect();
    Counter { value, trips: row_length.unwrap_or(USUAL_TRIPS), middles }.block(&pass.body)
}

struct Counter<'v> {
    value: &'v dyn Fn(Atom) -> Option<i64>,
    /// Of a loop whose count is not known.
    trips: u64,
    /// The ints that the middle trip of a loop works out from its counter, such as the side of a triangle.
    middles: FxHashMap<Var, i64>,
}

impl Counter<'_> {
    fn block(&mut self, block: &Block) -> u64 {
        let costs = block.stmts.iter().map(|stmt| match stmt.op {
            Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Min | Binary::Max), a, b)
                if !self.middles.is_empty() =>
            {
                let follows =
                    [a, b].iter().any(|side| side.var().is_some_and(|var| self.middles.contains_key(&var)));
                let sides = follows.then(|| self.get(a).zip(self.get(b))).flatten();
                let middle = sides.map(|(a, b)| op.apply(Scalar::Int(a), Scalar::Int(b)).to_int());
                self.middles.extend(middle.map(|middle| (stmt.results[0], middle)));
                1
            }
            Op::Unary(Unary::Neg | Unary::Not | Unary::Abs | Unary::Convert(_), _) => 1,
            Op::Unary(..) | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Hypot, ..) => 40,
            Op::Binary(Binary::Div | Binary::Rem | Binary::Random, ..) => 10,
            Op::If { ref then, ref otherwise, .. } => self.block(then).max(self.block(otherwise)),
            Op::Pass(ref pass) => self.repeated(pass.index, Some(pass.size), &pass.body),
            Op::Loop(ref repeat) => self.repeated(repeat.counter, repeat.limit, &repeat.body),
            Op::Tasks(ref tasks) => self.block(&tasks.alone),
            Op::Call { .. }
            | Op::Interpret { .. }
            | Op::Extern { .. }
            | Op::Sort { .. }
            | Op::Propagate(_) => UNCOUNTED,
            _ => 1,
        });
        costs.fold(1, u64::saturating_add)
    }

    fn repeated(&mut self, counter: Var, count: Option<Atom>, body: &Block) -> u64 {
        let count = count.and_then(|count| self.get(count));
        let is_nest = body.stmts.iter().any(|own| matches!(own.op, Op::Loop(_) | Op::Pass(_)));
        self.middles.extend(count.filter(|_| is_nest).map(|count| (counter, count / 2)));
        count.map_or(self.trips, |trips| trips.max(0) as u64).saturating_mul(self.block(body))
    }

    fn get(&self, atom: Atom) -> Option<i64> {
        atom.var().and_then(|var| self.middles.get(&var).copied()).or_else(|| (self.value)(atom))
    }
}
