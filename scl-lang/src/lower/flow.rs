//! Variables, branches and jumps.
//!
//! A jump sets flags, which live beside the variables. After a branch that may have jumped, a *guard* opens: an
//! `If` whose one arm has jumped, and whose other arm takes everything up to the end of the enclosing region.

use std::collections::{BTreeMap, BTreeSet};

use super::Lowerer;
use super::frame::{Flow, Jumped, Slot};
use super::value::{FALSE, Passing, Value};
use crate::ir::{Atom, Op, Stmt};
use crate::tree::LocalId;
use crate::types::Type;

/// One finished side of an `If`.
#[derive(Default)]
struct Arm {
    stmts: Vec<Stmt>,
    changes: BTreeMap<Slot, Value>,
    /// None if it always jumps.
    value: Option<Value>,
}

pub(super) struct Guard {
    condition: Atom,
    /// The value of `condition` that leads to `jumping`.
    jumps_if: bool,
    jumping: Arm,
    mark: usize,
}

impl Lowerer<'_> {
    /// Gives a variable its value, and its name to the parts of the value that have none.
    pub fn bind(&mut self, local: LocalId, value: Value) {
        let name = &self.frame.locals[local.0].name;
        for part in value.parts() {
            match part {
                Value::Array(array) => {
                    array.columns.iter().for_each(|&var| self.vars.suggest_name(var, name))
                }
                scalar => scalar.scalar().var().into_iter().for_each(|var| self.vars.suggest_name(var, name)),
            }
        }
        self.frame.set(Slot::Local(local), value);
    }

    /// Runs `lower` and closes the guards that it opens. It gives nothing if every path jumps.
    pub fn region(&mut self, lower: impl FnOnce(&mut Self) -> Flow<Value>) -> Option<Value> {
        let outer_guards = self.frame.guards.len();
        let mut value = lower(self).ok();
        for guard in self.frame.guards.split_off(outer_guards).into_iter().rev() {
            let rest = self.close_arm(guard.mark, value);
            let arms = if guard.jumps_if { [guard.jumping, rest] } else { [rest, guard.jumping] };
            value = self.merge(guard.condition, arms);
        }
        value
    }

    pub fn branch(
        &mut self,
        condition: Atom,
        then: impl FnOnce(&mut Self) -> Flow<Value>,
        otherwise: impl FnOnce(&mut Self) -> Flow<Value>,
    ) -> Flow<Value> {
        if let Some(known) = condition.as_bool() {
            return if known { then(self) } else { otherwise(self) };
        }
        let then = self.arm(then);
        if then.value.is_none() {
            self.open_guard(condition, true, then, Vec::new());
            return otherwise(self);
        }
        let otherwise = self.arm(otherwise);
        let value = if otherwise.value.is_none() {
            self.open_guard(condition, false, otherwise, then.stmts);
            then.changes.into_iter().for_each(|(slot, value)| self.frame.set(slot, value));
            then.value
        } else {
            self.merge(condition, [then, otherwise])
        };
        self.skip_rest_if_jumped()?;
        value.ok_or(Jumped)
    }

    /// A branch whose arms cannot jump.
    pub fn either(
        &mut self,
        condition: Atom,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let value = self.branch(condition, |this| Ok(then(this)), |this| Ok(otherwise(this)));
        value.unwrap_or_else(|Jumped| unreachable!("bug in spp: a jump left a form"))
    }

    pub fn skip_rest_if_jumped(&mut self) -> Flow<()> {
        let skipping = self.frame.flag(Slot::Skipping);
        match skipping.as_bool() {
            Some(true) => return Err(Jumped),
            Some(false) => {}
            None => {
                self.open_guard(skipping, true, Arm::default(), Vec::new());
                self.frame.set_flags(Slot::Returned, FALSE);
            }
        }
        Ok(())
    }

    fn open_guard(&mut self, condition: Atom, jumps_if: bool, jumping: Arm, stmts: Vec<Stmt>) {
        let mark = self.frame.mark();
        self.frame.guards.push(Guard { condition, jumps_if, jumping, mark });
        self.open.push(stmts);
    }

    fn arm(&mut self, lower: impl FnOnce(&mut Self) -> Flow<Value>) -> Arm {
        let mark = self.frame.mark();
        self.open.push(Vec::new());
        let value = self.region(lower);
        self.close_arm(mark, value)
    }

    fn close_arm(&mut self, mark: usize, value: Option<Value>) -> Arm {
        Arm { stmts: self.open.pop().unwrap_or_default(), changes: self.frame.roll_back(mark), value }
    }

    /// Emits the `If`, updates the slots that either arm changed, and gives the arms' value.
    fn merge(&mut self, condition: Atom, arms: [Arm; 2]) -> Option<Value> {
        let slots: BTreeSet<Slot> = arms.iter().flat_map(|arm| arm.changes.keys().copied()).collect();
        let [(then, mine), (otherwise, theirs)] = arms.map(|mut arm| {
            let current = |slot| arm.changes.remove(slot).or_else(|| self.frame.get(*slot).cloned());
            let values: Vec<_> = slots.iter().map(current).collect();
            (arm.stmts, [values, vec![arm.value]].concat())
        });
        let has_value = mine[slots.len()].is_some() || theirs[slots.len()].is_some();
        let known = mine.iter().zip(&theirs).map(|(a, b)| a.as_ref().or(b.as_ref()));
        let types: Vec<Type> =
            known.map(|value| value.map_or(Type::UNIT, |value| value.ty(&self.vars))).collect();

        let mut sides = Vec::new();
        let [mut then, mut otherwise] = [(then, mine), (otherwise, theirs)].map(|(stmts, values)| {
            self.extend(stmts, |this| {
                let filled =
                    values.into_iter().zip(&types).map(|(v, ty)| v.unwrap_or_else(|| this.blank(ty)));
                sides.push(Value::Fields(filled.collect()));
                let side = &sides[sides.len() - 1];
                [this.atoms(side, Passing::WithStarts), this.periodic_flags(side)].concat()
            })
        });

        let (mut atoms, mut results) = (Vec::new(), Vec::new());
        for (a, b) in std::mem::take(&mut then.yields).into_iter().zip(std::mem::take(&mut otherwise.yields))
        {
            if a == b {
                atoms.push(a);
                continue;
            }
            let result = self.vars.add(self.vars.type_of(a), None);
            then.yields.push(a);
            otherwise.yields.push(b);
            results.push(result);
            atoms.push(result.into());
        }
        self.push(results.clone(), Op::If { condition, then, otherwise });

        let merged = Passing::WithStarts.value(&Type::Tuple(types), &atoms);
        let mut merged = sides.iter().fold(merged, Value::borrowing_like).into_fields();
        self.note_periodic(&merged, &atoms, &results);
        let value = merged.pop().filter(|_| has_value);
        for (slot, value) in slots.into_iter().zip(merged) {
            match slot {
                Slot::Local(local) => self.bind(local, value),
                _ => self.frame.set(slot, value),
            }
        }
        value
    }
}
