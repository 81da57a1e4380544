//! Which definitions a column may come from, through the branches and loops that hand it on.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Stmt, Var};

pub(super) struct Origins {
    /// For each variable, those that may take its value.
    heirs: FxHashMap<Var, Vec<Var>>,
    /// Those among them that take none from another.
    roots: Vec<Var>,
}

impl Origins {
    /// `alike` gives the results of a statement that count as some other variable.
    pub fn new(body: &Block, alike: impl Fn(&Stmt) -> Vec<(Var, Var)>) -> Origins {
        let mut sources: FxHashMap<Var, [Atom; 2]> = FxHashMap::default();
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
        let mut heirs: FxHashMap<Var, Vec<Var>> = FxHashMap::default();
        for (&heir, own) in &sources {
            own.iter().filter_map(|atom| atom.var()).for_each(|var| heirs.entry(var).or_default().push(heir));
        }
        Origins { roots: heirs.keys().copied().filter(|var| !sources.contains_key(var)).collect(), heirs }
    }

    /// A column with an element changed counts as that column.
    pub fn through_stores(body: &Block) -> Origins {
        Origins::new(body, |stmt| {
            Vec::from_iter(stmt.op.stored().map(|(column, ..)| (stmt.results[0], column)))
        })
    }

    /// `vars`, and all that may come from one of them.
    pub fn reached(&self, mut vars: FxHashSet<Var>) -> FxHashSet<Var> {
        let mut open: Vec<Var> = vars.iter().copied().collect();
        while let Some(var) = open.pop() {
            open.extend(self.heirs.get(&var).into_iter().flatten().filter(|&&heir| vars.insert(heir)));
        }
        vars
    }

    /// `facts`, also for each variable of whose origins they say the same.
    pub fn common<T: Copy + PartialEq>(&self, facts: &FxHashMap<Var, T>) -> FxHashMap<Var, T> {
        let given = self.roots.iter().chain(facts.keys());
        let mut known: FxHashMap<Var, Option<T>> =
            given.map(|&var| (var, facts.get(&var).copied())).collect();
        let mut open = self.roots.clone();
        while let Some(var) = open.pop() {
            for &heir in self.heirs.get(&var).into_iter().flatten() {
                let met = known[&var].filter(|&fact| known.get(&heir).is_none_or(|&old| old == Some(fact)));
                open.extend((known.insert(heir, met) != Some(met)).then_some(heir));
            }
        }
        known.into_iter().filter_map(|(var, fact)| Some((var, fact?))).collect()
    }
}
