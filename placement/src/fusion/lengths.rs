//! The lengths of columns, where they follow from the passes that made them.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Function, Op, SinkKind, Stmt, Var};
use scl_lang::tree::Input;
use scl_lang::types::Type;

#[derive(Clone, Default)]
pub struct Lengths {
    /// The extents whose product is the length.
    given: FxHashMap<Var, Vec<Atom>>,
    /// The columns of which it is as long as one.
    sources: FxHashMap<Var, Vec<Atom>>,
}

impl Lengths {
    /// Those of the arrays among the parameters of `run`, as far as anything can read them.
    pub fn of_inputs(inputs: &[Input], run: &Function) -> Lengths {
        let (mut lengths, mut params) = (Lengths::default(), &run.params[..]);
        for Input { ty, .. } in inputs {
            let own = params.split_off(..ty.leaves().len()).unwrap_or_default();
            if let Type::Array { rank, element } = ty
                && !element.holds_offsets().contains(&true)
            {
                let (extents, columns) = own.split_at(*rank);
                let extents: Vec<Atom> = extents.iter().map(|&extent| extent.into()).collect();
                lengths.given.extend(columns.iter().map(|&column| (column, extents.clone())));
            }
        }
        lengths
    }

    pub fn note(&mut self, stmt: &Stmt) {
        let mut link = |vars: &[Var], from: &[&[Atom]]| {
            let each =
                vars.iter().enumerate().map(|(k, &var)| (var, from.iter().map(|own| own[k]).collect()));
            self.sources.extend(each);
        };
        match &stmt.op {
            Op::Pass(pass) => {
                let written =
                    pass.sinks_with(&stmt.results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Write));
                let mut extents: Vec<Atom> = pass.axes.iter().map(|axis| axis.extent).collect();
                extents.extend(extents.is_empty().then_some(pass.size));
                self.given.extend(written.map(|(_, own)| (own[0], extents.clone())));
            }
            &Op::Store { column, .. } => link(&stmt.results, &[&[column.into()]]),
            Op::Paste(paste) if !paste.truncate => link(&stmt.results, &[&[paste.column.into()]]),
            Op::If { then, otherwise, .. } => link(&stmt.results, &[&then.yields, &otherwise.yields]),
            Op::Loop(repeat) => [&stmt.results, &repeat.params]
                .into_iter()
                .for_each(|vars| link(vars, &[&repeat.inits, &repeat.body.yields[1..]])),
            _ => {}
        }
    }

    /// The extents of each column that `column` may be a later version of.
    pub fn of(&self, column: Var) -> Option<Vec<&[Atom]>> {
        let (mut open, mut seen, mut found) = (vec![column], FxHashSet::default(), Vec::new());
        while let Some(var) = open.pop() {
            match self.given.get(&var) {
                _ if !seen.insert(var) => {}
                Some(extents) => found.push(&extents[..]),
                None => open.extend(self.sources.get(&var)?.iter().filter_map(|atom| atom.var())),
            }
        }
        Some(found)
    }
}
