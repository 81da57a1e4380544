//! Which definitions a column may come from, through the branches and loops that hand it on.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Stmt, Var};

pub(super) struct Origins(FxHashMap<Var, [Atom; 2]>);

impl Origins {
    /// `alike` gives the results of a statement that count as some other variable.
    pub fn new(body: &Block, alike: impl Fn(&Stmt) -> Vec<(Var, Var)>) -> Origins {
        let mut sources = FxHashMap::default();
        body.walk(&mut |stmt| {
            sources.extend(alike(stmt).into_iter().map(|(var, source)| (var, [source.into(); 2])));
            let (vars, [first, second]) = match &stmt.op {
                Op::If { then, otherwise, .. } => {
                    (stmt.results.clone(), [&then.yields[..], &otherwise.yields])
                }
                Op::Loop(repeat) => (
                    [&stmt.results[..], &repeat.params].concat(),
                    [&repeat.inits[..], &repeat.body.yields[1..]],
                ),
                _ => return,
            };
            sources.extend(vars.into_iter().zip(first.iter().zip(second).map(|(&a, &b)| [a, b]).cycle()));
        });
        Origins(sources)
    }

    /// A column with an element changed counts as that column.
    pub fn through_stores(body: &Block) -> Origins {
        Origins::new(body, |stmt| {
            Vec::from_iter(stmt.op.stored().map(|(column, ..)| (stmt.results[0], column)))
        })
    }

    pub fn of(&self, var: Var) -> impl Iterator<Item = Var> {
        let (mut open, mut seen) = (vec![var], FxHashSet::from_iter([var]));
        std::iter::from_fn(move || {
            loop {
                let var = open.pop()?;
                let Some(sources) = self.0.get(&var) else { return Some(var) };
                open.extend(sources.iter().filter_map(|atom| atom.var()).filter(|&own| seen.insert(own)));
            }
        })
    }

    /// What `facts` says alike of all origins of `var`.
    pub fn common<T: Copy + PartialEq>(&self, var: Var, facts: &FxHashMap<Var, T>) -> Option<T> {
        let mut each = self.of(var).map(|origin| facts.get(&origin).copied());
        let first = each.next()??;
        each.all(|other| other == Some(first)).then_some(first)
    }
}
