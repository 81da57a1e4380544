//! Keeps the float that a trip has stored in a register for the next, which reads it. Through memory that takes as long
//! as the arithmetic of a Gauss-Seidel sweep, and a C compiler spares it only in the simplest loops.
//!
//! The load compares its address with that of the last store, so it is right whichever element that was.

use scl_lang::ir::{Block, Var};
use spp_placement::forwarding::kept;

use super::emitter::{Dialect, Emitter};
use super::scalars::scalar_type;

impl Emitter<'_> {
    /// `emit` emits a loop over `body`, in which `counter` goes up by one.
    pub(super) fn keeping(&mut self, counter: Var, body: &Block, emit: impl FnOnce(&mut Self)) {
        let Some(load) = kept(counter, body, self.vars).filter(|_| self.dialect == Dialect::C) else {
            return emit(self);
        };
        let (name, ty) = (self.name(load), scalar_type(self.scalar(load)));
        self.line(format!("{ty} {name}_kept = 0, *{name}_kept_at = 0;"));
        self.kept = Some(load);
        emit(self);
        self.kept = None;
    }

    /// What gives `result`, which is the element at `place`.
    pub(super) fn read(&mut self, result: Var, place: String) -> String {
        if self.kept != Some(result) {
            return place;
        }
        let name = self.name(result);
        format!("__builtin_expect(&{place} == {name}_kept_at, 1) ? {name}_kept : {place}")
    }

    /// Follows a store to `place`.
    pub(super) fn keep(&mut self, place: &str) {
        if let Some(name) = self.kept.map(|load| self.name(load)) {
            self.line(format!("{name}_kept_at = &{place}, {name}_kept = {place};"));
        }
    }
}
