//! The variables in scope. Finding one by name takes constant time, however many there are.

use rustc_hash::FxHashMap;

use super::checker::Binding;

#[derive(Default)]
pub struct Scope<'a> {
    /// Innermost last.
    bindings: Vec<Binding<'a>>,
    /// For each name, the positions of its bindings in order.
    positions: FxHashMap<&'a str, Vec<usize>>,
}

impl<'a> Scope<'a> {
    pub fn push(&mut self, binding: Binding<'a>) {
        self.positions.entry(binding.name).or_default().push(self.bindings.len());
        self.bindings.push(binding);
    }

    pub fn innermost(&self, name: &str) -> Option<&Binding<'a>> {
        self.positions.get(name)?.last().map(|&position| &self.bindings[position])
    }

    pub fn bindings(&self) -> &[Binding<'a>] {
        &self.bindings
    }

    /// Forgets all but the first `count` bindings.
    pub fn truncate(&mut self, count: usize) {
        for binding in self.bindings.drain(count..) {
            self.positions.entry(binding.name).or_default().pop();
        }
    }
}
