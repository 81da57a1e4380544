//! The columns that a loop carries: turns their chains of versions into changes in place.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Stmt, Var};
use scl_lang::scalar::Binary;

use super::scalars::folding;

/// Makes every access in `body` to a version of `column` an access to that column itself, and gives the last
/// version. `None` unless the body only reads and stores elements, each time of the latest version.
pub(crate) fn change_in_place(body: &mut Block, column: Var) -> Option<Var> {
    Versions { column, all: [column].into_iter().collect() }.block(body, column)
}

struct Versions {
    column: Var,
    all: FxHashSet<Var>,
}

impl Versions {
    fn block(&mut self, block: &mut Block, first: Var) -> Option<Var> {
        block.stmts.iter_mut().try_fold(first, |latest, stmt| {
            let next = self.stmt(stmt, latest)?;
            self.all.insert(next);
            Some(next)
        })
    }

    fn stmt(&mut self, stmt: &mut Stmt, latest: Var) -> Option<Var> {
        let next = match &mut stmt.op {
            Op::Load { column, .. } if *column == latest => {
                *column = self.column;
                return Some(latest);
            }
            &mut Op::Store { column, index, value } if column == latest => {
                stmt.op = Op::Poke { column: self.column, index, value };
                return stmt.results.pop();
            }
            Op::If { then, otherwise, .. } => {
                let ends = [self.block(then, latest)?, self.block(otherwise, latest)?].map(Atom::from);
                match then.yields.iter().zip(&otherwise.yields).position(|(&a, &b)| [a, b] == ends) {
                    Some(k) => {
                        then.yields.remove(k);
                        otherwise.yields.remove(k);
                        stmt.results.remove(k)
                    }
                    None => (ends == [latest.into(); 2]).then_some(latest)?,
                }
            }
            Op::Loop(inner) if inner.inits.contains(&latest.into()) => {
                let k = inner.inits.iter().position(|&init| init == latest.into())?;
                inner.inits.remove(k);
                let param = inner.params.remove(k);
                self.all.insert(param);
                let end = self.block(&mut inner.body, param)?;
                (inner.body.yields.remove(k + 1) == end.into()).then(|| stmt.results.remove(k))?
            }
            Op::Loop(inner) => self.block(&mut inner.body, latest).filter(|&end| end == latest)?,
            Op::Pass(pass) => {
                let mut operators = pass.sinks.iter().filter_map(|sink| sink.kind.operator());
                let apart = operators.all(|op| op.body.free_vars().iter().all(|var| !self.all.contains(var)));
                self.block(&mut pass.body, latest).filter(|&end| apart && end == latest)?
            }
            _ => latest,
        };
        let yields = stmt.op.blocks().into_iter().flat_map(|block| block.yields.clone());
        let mut mentioned = stmt.op.operands().into_iter().chain(yields).filter_map(Atom::var);
        mentioned.all(|var| !self.all.contains(&var)).then_some(next)
    }
}

/// The operation, if all that `body` does with `column` is `column[k] = op(column[k], value)`.
pub(super) fn combining(body: &Block, column: Var) -> Option<Binary> {
    let mut updates =
        Updates { column, uses: FxHashMap::default(), shifts: FxHashMap::default(), ops: Vec::new() };
    body.walk(&mut |stmt| {
        let yields = stmt.op.blocks().into_iter().flat_map(|block| block.yields.clone());
        stmt.op
            .operands()
            .into_iter()
            .chain(yields)
            .for_each(|atom| *updates.uses.entry(atom).or_default() += 1);
        if let Op::Binary(Binary::Add, a, b) = stmt.op
            && let Some(by) = b.as_int()
        {
            let (base, shift) = updates.shifted(a);
            updates.shifts.insert(stmt.results[0].into(), (base, shift.wrapping_add(by)));
        }
    });
    updates.block(body)?;
    updates.ops.first().copied().filter(|&first| updates.ops.iter().all(|&op| op == first))
}

struct Updates {
    column: Var,
    uses: FxHashMap<Atom, usize>,
    /// The ints that are another plus a constant.
    shifts: FxHashMap<Atom, (Atom, i64)>,
    ops: Vec<Binary>,
}

impl Updates {
    fn shifted(&self, index: Atom) -> (Atom, i64) {
        let constant = index.as_int().map(|own| (Atom::int(0), own));
        constant.or(self.shifts.get(&index).copied()).unwrap_or((index, 0))
    }

    fn block(&mut self, block: &Block) -> Option<()> {
        // Of each update that is under way: its index, its value so far, and whether that has been combined.
        // Those of a short row overlap, which is right only since their elements differ.
        let mut open: Vec<(Atom, Atom, bool)> = Vec::new();
        for stmt in &block.stmts {
            let uses = |atom: Atom| self.uses.get(&atom).copied().unwrap_or(0);
            let is_operand = |&(_, old, is_combined): &(Atom, Atom, bool)| {
                !is_combined && stmt.op.operands().contains(&old)
            };
            match (&stmt.op, open.iter().position(is_operand)) {
                (&Op::Load { column, index }, _) if column == self.column => {
                    let (base, shift) = self.shifted(index);
                    let is_apart =
                        open.iter().map(|own| self.shifted(own.0)).all(|own| own.0 == base && own.1 != shift);
                    (is_apart && uses(stmt.results[0].into()) == 1).then_some(())?;
                    open.push((index, stmt.results[0].into(), false));
                }
                (&Op::Binary(op, a, _), Some(k)) => {
                    self.ops.push(folding(op, a == open[k].1)?);
                    open[k] = (open[k].0, stmt.results[0].into(), true);
                }
                (&Op::Poke { column, index, value }, _) if column == self.column => {
                    open.remove(
                        open.iter().position(|&own| own == (index, value, true) && uses(value) <= 2)?,
                    );
                    // The next update of the same element starts from what this one has stored.
                    open.extend((uses(value) == 2).then_some((index, value, false)));
                }
                _ if !open.is_empty() && stmt.free_vars().contains(&self.column) => return None,
                (op, _) => op.blocks().into_iter().try_for_each(|inner| self.block(inner))?,
            }
        }
        open.is_empty().then_some(())
    }
}
