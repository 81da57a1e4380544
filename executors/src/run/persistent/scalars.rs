//! The scalars of a persistent loop, as the host works them out.

use rustc_hash::FxHashMap;
use scl_lang::fault::Fault;
use scl_lang::ir::{Atom, Var};
use scl_lang::scalar::Scalar;
use spp_placement::plan::{Columns, Item, PersistentLoop, Repeat, Step};
use spp_placement::walk::evaluate;

use super::Ending;
use crate::native::RawValue;

pub(super) type Values = FxHashMap<Var, Scalar>;

#[derive(Clone)]
pub(super) struct Scalars<'a> {
    repeat: &'a Repeat,
    persistent: &'a PersistentLoop,
    values: Values,
    first: i64,
    /// As things stand.
    pub ending: Ending,
}

impl<'a> Scalars<'a> {
    /// `given` are the values of [`PersistentLoop::scalars`] before the trip numbered `first`.
    pub fn new(
        repeat: &'a Repeat,
        persistent: &'a PersistentLoop,
        given: &[Scalar],
        first: i64,
    ) -> Scalars<'a> {
        let values = persistent.scalars.iter().copied().zip(given.iter().copied()).collect();
        Scalars {
            repeat,
            persistent,
            values,
            first,
            ending: Ending { trips: 0, again: true, scalars: Vec::new() },
        }
    }

    /// Follows one trip. `pass` gets the position of each pass, and adds the scalars that it reduces to.
    pub fn trip<E: From<Fault>>(
        &mut self,
        mut pass: impl FnMut(usize, &mut Values) -> Result<(), E>,
    ) -> Result<(), E> {
        let Scalars { repeat, persistent, values, first, ending } = self;
        values.insert(repeat.counter, Scalar::Int(*first + ending.trips as i64));
        let mut passes = 0;
        for item in &persistent.items {
            match item {
                Item::Scalar(stmt) => evaluate(stmt, values)?,
                Item::Pass(_) => {
                    pass(passes, values)?;
                    passes += 1;
                }
            }
        }
        let mut yielded = repeat.body.yields.iter().filter_map(|operand| match operand.atom {
            Atom::Const(value) => Some(value),
            Atom::Var(var) => values.get(&var).copied(),
        });
        ending.again = yielded.next().is_some_and(Scalar::is_true);
        ending.scalars.clear();
        ending.scalars.extend(yielded);
        values.extend(persistent.scalars.iter().copied().zip(ending.scalars.iter().copied()));
        ending.trips += 1;
        Ok(())
    }
}

/// Fills `raw` with the captures of `step` and then its outputs, given the columns of all slots.
pub(super) fn operands(
    step: &Step,
    turn: &Columns,
    values: &Values,
    slots: &[RawValue],
    raw: &mut Vec<RawValue>,
) {
    let capture =
        |(var, at): (&Var, &Option<usize>)| at.map_or_else(|| RawValue::scalar(values[var]), |at| slots[at]);
    raw.clear();
    raw.extend(step.captures.iter().zip(&turn.captures).map(capture));
    raw.extend(turn.written.iter().map(|&at| slots[at]));
}
