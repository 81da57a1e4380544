//! Which arrays are those of the enclosing periodic stencils, so that their indices wrap around.

use super::Lowerer;
use super::calls::arrays_in;
use super::value::{Array, FALSE, TRUE, Value};
use crate::ir::{Atom, Var};
use crate::scalar::Binary;

impl Lowerer<'_> {
    /// A row or a view that is written out twice, as in `us[k]`, proves to be the same only by its numbers.
    pub fn is_periodic(&mut self, array: &Array) -> Atom {
        if self.periodic.contains(array) {
            return TRUE;
        }
        let chosen = self.chosen_periodic.iter().find(|(other, _)| other == array);
        let mut periodic = chosen.map_or(FALSE, |&(_, flag)| flag);
        for other in self.periodic.clone().iter().filter(|other| other.is_laid_out_like(array)) {
            let mut same = TRUE;
            for (a, b) in array.window().zip(other.window()) {
                let equal = self.binary(Binary::Eq, a, b);
                same = self.and(same, equal);
            }
            periodic = self.binary(Binary::Or, periodic, same);
        }
        periodic
    }

    /// What an arm of an `If` yields after its `value`: for each array in it, whether that is periodic.
    pub fn periodic_flags(&mut self, value: &Value) -> Vec<Atom> {
        arrays_in(std::slice::from_ref(value)).map(|array| self.is_periodic(array)).collect()
    }

    /// Notes the flags at the end of `atoms` for the arrays that an `If` has chosen. Those are spelled with its
    /// `results`, and so are in scope only where their flags are.
    pub fn note_periodic(&mut self, merged: &[Value], atoms: &[Atom], results: &[Var]) {
        let arrays: Vec<_> = arrays_in(merged).collect();
        for (array, &flag) in arrays.into_iter().rev().zip(atoms.iter().rev()) {
            let is_new = array.shares(results)
                || array.window().any(|atom| results.iter().any(|&var| atom == var.into()));
            if is_new && flag != FALSE {
                self.chosen_periodic.push((array.clone(), flag));
            }
        }
    }
}
