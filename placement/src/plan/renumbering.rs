//! Finds the loops that give the same results however the points of a mesh are numbered: those that use the number of a
//! point only to find its elements and its rows, and to compare it with another.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Pass, Stmt, Var, Vars};
use scl_lang::scalar::Binary;

use super::{Step, StepId};
use crate::access::Definitions;

#[derive(Debug)]
pub struct Renumbering {
    /// The first pass that follows the links.
    pub step: StepId,
    /// The offsets and the index column of the rows that link the points.
    pub links: [Var; 2],
    /// Each of these must be the number of points.
    pub sizes: Vec<Atom>,
    /// What the loop takes from outside itself. Offsets stand before their entries.
    pub columns: Vec<(Var, Contents<Var>)>,
    /// Those of its results that have an element for each point.
    pub results: Vec<Var>,
}

/// What a column has to do with the points. `C` stands for the offsets of its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents<C> {
    /// An element for each.
    Values,
    /// The offsets of a row for each.
    Offsets,
    Entries(C),
    /// Entries that are numbers of points.
    Links(C),
}

/// What an int stands for, if it changes with the numbering.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Point,
    /// One more than this point.
    Next(Atom),
    /// Where the row of this point starts or ends, by these offsets.
    Start(Var, Atom),
    End(Var, Atom),
    Entry(Var),
}

impl Renumbering {
    /// `steps` are those inside `stmt`, which is a loop.
    pub(super) fn of(stmt: &Stmt, steps: &[Step], vars: &Vars) -> Option<Renumbering> {
        let (step, (links, points)) = steps.iter().find_map(|step| Some((step.id, links_in(step)?)))?;
        let (roles, contents, sizes, plain) = Default::default();
        let (numbered, outer) = (connected(stmt, points, vars), stmt.free_vars());
        let mut check = Check { vars, numbered, outer, roles, contents, sizes, plain };
        stmt.walk(&mut |inner| check.note_loads(inner));
        check.stmt(stmt, None)?;

        let Check { numbered, outer, contents, sizes, plain, .. } = check;
        let is_sound = |(column, own): (&Var, &Contents<Var>)| {
            let has_entries = || contents.values().any(|other| other.offsets() == Some(column));
            outer.contains(column) && !plain.contains(column) && (*own != Contents::Offsets || has_entries())
        };
        let held =
            |var: &Var| contents.get(var).copied().or(numbered.contains(var).then_some(Contents::Values));
        let mut columns: Vec<_> = outer.iter().filter_map(|var| Some((*var, held(var)?))).collect();
        columns.sort_by_key(|(_, own)| *own != Contents::Offsets);
        let results = stmt.results.iter().copied().filter(|var| numbered.contains(var)).collect();
        contents.iter().all(is_sound).then_some(Renumbering { step, links, sizes, columns, results })
    }
}

impl<C> Contents<C> {
    pub fn offsets(&self) -> Option<&C> {
        if let Contents::Entries(offsets) | Contents::Links(offsets) = self { Some(offsets) } else { None }
    }

    pub fn map<T>(self, f: impl FnOnce(C) -> T) -> Contents<T> {
        match self {
            Contents::Values => Contents::Values,
            Contents::Offsets => Contents::Offsets,
            Contents::Entries(offsets) => Contents::Entries(f(offsets)),
            Contents::Links(offsets) => Contents::Links(f(offsets)),
        }
    }
}

/// If a pass reads `x[index[offsets[i] + k]]` at its point `i`: `offsets` and `index`, and the two points.
fn links_in(step: &Step) -> Option<([Var; 2], [Var; 2])> {
    let (pass, definitions) = (step.pass()?.0, Definitions::within(&step.stmt));
    let loaded = |atom| definitions.of(atom)?.loaded();
    let link = |stmt: &Stmt| {
        let neighbour = stmt.op.loaded()?.1;
        let (index, entry) = loaded(neighbour)?;
        let &Op::Binary(Binary::Add, a, b) = definitions.of(entry)? else { return None };
        let (offsets, _) = [a, b].into_iter().filter_map(loaded).find(|(_, at)| *at == pass.index.into())?;
        Some(([offsets, index], [pass.index, neighbour.var()?]))
    };
    let mut found = None;
    pass.body.walk(&mut |stmt| found = found.or_else(|| link(stmt)));
    found
}

/// The columns that `points` index, the ints that index those, and so on.
fn connected(stmt: &Stmt, points: [Var; 2], vars: &Vars) -> FxHashSet<Var> {
    let mut beside: FxHashMap<Var, Vec<Var>> = FxHashMap::default();
    let mut join = |a: Atom, b: Atom| {
        if let Some((a, b)) = a.var().zip(b.var()) {
            beside.entry(a).or_default().push(b);
            beside.entry(b).or_default().push(a);
        }
    };
    stmt.walk(&mut |inner| {
        let params: Vec<Atom> =
            inner.op.as_loop().iter().flat_map(|own| &own.params).map(|&var| var.into()).collect();
        let sources: Vec<&[Atom]> = match &inner.op {
            &Op::Load { column, index } => return join(column.into(), index),
            &Op::Binary(Binary::Eq | Binary::Ne, a, b) => return join(a, b),
            Op::Pass(pass) => {
                let columns = inner.results.iter().filter(|&&var| vars.ty(var).is_column());
                return columns.for_each(|&column| join(column.into(), pass.index.into()));
            }
            Op::If { then, otherwise, .. } => vec![&then.yields, &otherwise.yields],
            Op::Loop(repeat) => vec![&params, &repeat.inits, &repeat.body.yields[1..]],
            _ => return,
        };
        let flows = sources.into_iter().flat_map(|atoms| inner.results.iter().zip(atoms));
        flows.filter(|&(&var, _)| vars.ty(var).is_column()).for_each(|(&var, &atom)| join(var.into(), atom));
    });
    let (mut found, mut open) = (FxHashSet::from_iter(points), points.to_vec());
    while let Some(var) = open.pop() {
        open.extend(beside.remove(&var).into_iter().flatten().filter(|&other| found.insert(other)));
    }
    found
}

/// Each of its methods gives `None` if the numbering would show.
struct Check<'a> {
    vars: &'a Vars,
    numbered: FxHashSet<Var>,
    outer: Vec<Var>,
    roles: FxHashMap<Var, Role>,
    /// Of the columns of rows.
    contents: FxHashMap<Var, Contents<Var>>,
    sizes: Vec<Atom>,
    /// The columns that are handed on, or read at a place that no numbering changes.
    plain: FxHashSet<Var>,
}

impl Check<'_> {
    /// Offsets are known by being read just after a point, so that must be seen first.
    fn note_loads(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Binary(Binary::Add, a, b) if self.is_numbered(stmt.results[0].into()) => {
                let point = [[a, b], [b, a]].into_iter().find(|pair| pair[1] == Atom::int(1));
                self.roles.extend(point.map(|[point, _]| (stmt.results[0], Role::Next(point))));
            }
            Op::Load { column, index } if self.role(index).is_some() => {
                self.contents.insert(column, Contents::Offsets);
            }
            _ => {}
        }
    }

    fn is_numbered(&self, atom: Atom) -> bool {
        atom.var().is_some_and(|var| self.numbered.contains(&var))
    }

    fn role(&self, atom: Atom) -> Option<Role> {
        self.roles.get(&atom.var()?).copied()
    }

    fn size(&mut self, atom: Atom) -> Option<()> {
        atom.var().is_none_or(|var| self.outer.contains(&var)).then(|| self.sizes.push(atom))
    }

    /// `may_flow` says whether they only go on to other variables, as the values of points may.
    fn plain(&mut self, atoms: &[Atom], may_flow: bool) -> Option<()> {
        self.plain.extend(atoms.iter().filter_map(|atom| atom.var()));
        let flows = |atom| may_flow && self.vars.type_of(atom).is_column();
        atoms
            .iter()
            .all(|&atom| self.role(atom).is_none() && (!self.is_numbered(atom) || flows(atom)))
            .then_some(())
    }

    fn block(&mut self, block: &Block, within: Option<&Pass>) -> Option<()> {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt, within))?;
        self.plain(&block.yields, true)
    }

    /// `within` is the outermost pass around it.
    fn stmt(&mut self, stmt: &Stmt, within: Option<&Pass>) -> Option<()> {
        let at_a_point = within.is_some_and(|pass| self.numbered.contains(&pass.index));
        let operands = stmt.op.operands();
        let role = |k: usize| operands.get(k).and_then(|&atom| self.role(atom));
        let given = match (&stmt.op, [role(0), role(1)]) {
            (&Op::Load { column, index }, [_, Some(role)]) => {
                self.load(column, (index, role), stmt.results[0])?
            }
            (&Op::Bounds { length, .. }, [Some(Role::Point), None]) => return self.size(length),
            (Op::Binary(Binary::Eq | Binary::Ne, ..), [Some(Role::Point), Some(Role::Point)]) => None,
            (Op::Binary(Binary::Sub, ..), [Some(Role::End(a, i)), Some(Role::Start(b, j))])
                if (a, i) == (b, j) =>
            {
                None
            }
            (Op::Binary(Binary::Add, ..), [Some(own), None] | [None, Some(own)]) => match own {
                Role::Start(offsets, _) => Some(Role::Entry(offsets)),
                Role::Point => return self.role(stmt.results[0].into()).map(drop),
                _ => return None,
            },
            (Op::Pass(pass), _) if self.numbered.contains(&pass.index) => {
                let is_plain = pass.axes.is_empty() && pass.layout.is_none() && !pass.piecewise;
                (is_plain && within.is_none() && pass.may_interleave()).then_some(())?;
                self.roles.insert(pass.index, Role::Point);
                self.size(pass.size)?;
                return stmt.op.blocks().into_iter().try_for_each(|block| self.block(block, Some(pass)));
            }
            (Op::If { .. } | Op::Loop(_) | Op::Pass(_), _) => {
                self.plain(&operands, true)?;
                let within = within.or(if let Op::Pass(pass) = &stmt.op { Some(pass) } else { None });
                return stmt.op.blocks().into_iter().try_for_each(|block| self.block(block, within));
            }
            // Whatever else a point does might fail, or be seen, in another order.
            (op, _) => {
                let is_quiet = op.is_arithmetic() || matches!(op, Op::Load { .. } | Op::Put { .. });
                (op.blocks().is_empty() && (is_quiet || !at_a_point)).then_some(())?;
                self.plain(&operands, false).map(|()| None)?
            }
        };
        let is_known =
            given == Some(Role::Point) || !stmt.results.iter().any(|var| self.numbered.contains(var));
        is_known.then(|| self.roles.extend(given.map(|role| (stmt.results[0], role))))
    }

    /// Gives the role of `result`, if it has one.
    fn load(&mut self, column: Var, (index, role): (Atom, Role), result: Var) -> Option<Option<Role>> {
        let is_offsets = self.contents.get(&column) == Some(&Contents::Offsets);
        match role {
            Role::Point => Some(is_offsets.then_some(Role::Start(column, index))),
            Role::Next(point) => Some(Some(Role::End(column, point))),
            Role::Entry(offsets) if !self.numbered.contains(&column) => {
                let is_link = self.numbered.contains(&result);
                let own = if is_link { Contents::Links(offsets) } else { Contents::Entries(offsets) };
                (*self.contents.entry(column).or_insert(own) == own).then_some(is_link.then_some(Role::Point))
            }
            _ => None,
        }
    }
}
