//! Finds the results of branches and the parameters of loops that always equal one atom from outside them.
//!
//! It is optimistic: a parameter equals its initial value until some trip is seen to change it. So two arrays
//! that swap in a loop keep the start and the length that they share.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Atom, Block, Op, Var};

pub fn find(body: &Block) -> FxHashMap<Var, Atom> {
    let mut search = Search::default();
    loop {
        let known_to_vary = search.varying.len();
        search.copies.clear();
        search.block(body);
        if search.varying.len() == known_to_vary {
            return search.copies;
        }
    }
}

#[derive(Default)]
struct Search {
    copies: FxHashMap<Var, Atom>,
    varying: FxHashSet<Var>,
}

impl Search {
    fn value(&self, atom: Atom) -> Atom {
        atom.var().and_then(|var| self.copies.get(&var).copied()).unwrap_or(atom)
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            if let Op::Loop(repeated) = &stmt.op {
                for (param, &init) in repeated.params.iter().zip(&repeated.inits) {
                    if !self.varying.contains(param) {
                        self.copies.insert(*param, self.value(init));
                    }
                }
            }
            stmt.op.blocks().into_iter().for_each(|inner| self.block(inner));
            match &stmt.op {
                Op::If { then, otherwise, .. } => self.join(&stmt.results, &then.yields, &otherwise.yields),
                Op::Loop(repeated) => {
                    let nexts = &repeated.body.yields[1..];
                    self.join(&stmt.results, &repeated.inits, nexts);
                    let changed = stmt.results.iter().map(|result| !self.copies.contains_key(result));
                    let changed = repeated.params.iter().zip(changed).filter(|(_, changed)| *changed);
                    self.varying.extend(changed.map(|(param, _)| *param));
                }
                _ => {}
            }
        }
    }

    fn join(&mut self, results: &[Var], left: &[Atom], right: &[Atom]) {
        for ((&result, &left), &right) in results.iter().zip(left).zip(right) {
            if self.value(left) == self.value(right) {
                self.copies.insert(result, self.value(left));
            }
        }
    }
}
