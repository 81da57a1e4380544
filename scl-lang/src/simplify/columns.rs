//! Columns whose elements are known without reading them.

use super::rewrite::{Computed, Rewriter};
use crate::ir::{Atom, Op, Pass, Paste, SinkKind, Var};

/// The longest literal that an update is folded into. Each fold copies it.
const LONGEST_FOLDED: usize = 256;

pub enum Contents {
    Listed(Vec<Atom>),
    /// Every element is this one.
    Filled(Atom),
    /// Every element is its own index.
    Counting,
    /// Only the first element is known.
    Starting(Atom),
}

impl Rewriter<'_> {
    pub fn load(&mut self, result: Var, column: Var, index: Atom) {
        let known = match self.contents.get(&column) {
            Some(Contents::Listed(atoms)) => position(index).and_then(|index| atoms.get(index).copied()),
            Some(Contents::Filled(value)) => Some(*value),
            Some(Contents::Counting) => Some(index),
            Some(Contents::Starting(first)) => (position(index) == Some(0)).then_some(*first),
            None => None,
        };
        let key = Computed::Load(column, index);
        match known.or_else(|| self.recall(&key)) {
            Some(value) => self.facts.replace(result, value),
            None => {
                self.remember(key, result.into());
                self.push(vec![result], Op::Load { column, index });
            }
        }
    }

    /// Emits a `Literal`, a `Store` or a `Paste`.
    pub fn build_column(&mut self, result: Var, op: Op) {
        let op = self.updated_literal(&op).map_or(op, Op::Literal);
        match &op {
            Op::Literal(atoms) => drop(self.contents.insert(result, Contents::Listed(atoms.clone()))),
            Op::Store { index, value, .. } => self.remember(Computed::Load(result, *index), *value),
            _ => {}
        }
        self.push(vec![result], op);
    }

    /// Notes what is known of the results of a pass that is about to be emitted.
    pub fn learn_results(&mut self, pass: &Pass, results: &[Var]) {
        for (sink, own) in pass.sinks_with(results) {
            match &sink.kind {
                SinkKind::Write => {
                    let contents = pass.written(sink.name).and_then(|value| {
                        let counting = (value == pass.index.into()).then_some(Contents::Counting);
                        if self.is_visible(value) { Some(Contents::Filled(value)) } else { counting }
                    });
                    self.contents.extend(contents.map(|contents| (own[0], contents)));
                }
                SinkKind::Scan(op) => {
                    let firsts = op.neutral.iter().map(|&first| Contents::Starting(first));
                    self.contents.extend(own.iter().copied().zip(firsts));
                }
                SinkKind::Append(_) => self.append_counts.extend([Atom::from(own[0])]),
                SinkKind::Reduce(_) => {}
            }
        }
    }

    fn updated_literal(&self, op: &Op) -> Option<Vec<Atom>> {
        let listed = |column| match self.contents.get(column)? {
            Contents::Listed(atoms) if atoms.len() <= LONGEST_FOLDED => Some(&atoms[..]),
            _ => None,
        };
        let (old, at, new, truncate) = match op {
            Op::Store { column, index, value } => {
                (listed(column)?, index, std::slice::from_ref(value), false)
            }
            Op::Paste(Paste { column, at, source, from, count, truncate }) => (
                listed(column)?,
                at,
                listed(source)?.get(position(*from)?..)?.get(..position(*count)?)?,
                *truncate,
            ),
            _ => return None,
        };
        let (head, tail) = old.split_at_checked(position(*at)?)?;
        let tail = tail.get(new.len()..).filter(|_| !truncate).unwrap_or_default();
        Some(head.iter().chain(new).chain(tail).map(|&atom| self.facts.resolve(atom)).collect())
    }
}

fn position(index: Atom) -> Option<usize> {
    index.as_int()?.try_into().ok()
}
