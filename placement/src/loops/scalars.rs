//! The scalars that a loop carries. Each must be a reduction, a variable that is only overwritten, a running
//! extreme with what goes with it, or a counter. Then a trip can start without the one before it: the first from
//! the initial value, and all others from a neutral one.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use scl_lang::ir::{Atom, Block, Op, Operator, Sink, SinkKind, Stmt, Var};
use scl_lang::operators::identity;
use scl_lang::scalar::{Binary, Scalar};
use scl_lang::types::ScalarType;

use crate::coder::Coder;

/// A scalar parameter of the loop, with its initial value and what a trip yields for it.
#[derive(Clone, Copy)]
pub(super) struct Carried {
    pub param: Var,
    pub init: Atom,
    pub next: Atom,
}

/// The sinks of the pass over the trips.
#[derive(Default)]
pub(super) struct Totals {
    pub sinks: Vec<Sink>,
    /// Each with the parameter whose last value it is, if any.
    pub results: Vec<(Var, Option<Var>)>,
}

/// The associative and commutative operation as which `op` takes a value into a total.
pub(crate) fn folding(op: Binary, total_is_left: bool) -> Option<Binary> {
    match op {
        Binary::Sub if total_is_left => Some(Binary::Add),
        _ => op.is_associative().then_some(op),
    }
}

/// Makes `body` independent of `carried`. Its `counters` are the index of its pass and those of any axes. `None` if
/// some scalar is of no such kind, or is a reduction that `regroups` refuses.
pub(super) fn untie(
    coder: &mut Coder,
    (body, counters): (&mut Block, &[Var]),
    carried: &[Carried],
    regroups: impl Fn(Binary, ScalarType) -> bool,
) -> Option<Totals> {
    let (index, mut starts) = (counters[0], Coder::new(coder.vars, coder.site));
    let is_first = starts.binary(Binary::Eq, index, Atom::int(0));
    let mut chains = Vec::new();
    for &scalar in carried {
        let others = carried.iter().filter(|other| other.param != scalar.param);
        let chain =
            Chain::of(body, scalar).filter(|chain| others.clone().all(|other| !chain.has(other.next)));
        let ty = starts.vars.ty(scalar.param).scalar();
        let start = match &chain {
            Some(chain) => {
                let op = chain.op.or(chain.race.map(Race::extreme)).unwrap_or(Binary::Add);
                (chain.op.is_none() || regroups(op, ty)).then_some(Op::Select(
                    is_first,
                    scalar.init,
                    Atom::Const(identity(op, ty)),
                ))?
            }
            None => {
                let (op, step) = stride(body, scalar, counters, carried).filter(|_| ty == ScalarType::Int)?;
                Op::Binary(op, scalar.init, starts.binary(Binary::Mul, index, step))
            }
        };
        starts.push(vec![scalar.param], start);
        chains.push(chain.unwrap_or_else(|| Chain::overwritten(scalar)));
    }
    let starts = starts.stmts;
    let groups = groups(body, &chains)?;
    let mut totals = Totals::default();
    let put = |group: &Vec<&Chain>| {
        // A trip leaves no NaN in an extreme but the one that it started with, so one that nothing goes with is a plain reduction.
        let (leader, ty) = (group[0], coder.type_of(group[0].scalar.param));
        let lone = leader.race.filter(|_| group.len() == 1 && !leader.is_set).map(Race::extreme);
        totals.add(coder, (body, is_first), group, leader.op.or(lone.filter(|&op| regroups(op, ty))))
    };
    let puts: Vec<Stmt> = groups.iter().map(put).collect();
    body.stmts.splice(0..0, starts);
    body.stmts.extend(puts);
    Some(totals)
}

/// If each trip adds or subtracts the same to `scalar`, that operation and amount.
fn stride(body: &Block, scalar: Carried, counters: &[Var], carried: &[Carried]) -> Option<(Binary, Atom)> {
    let stmt = body.stmts.iter().find(|stmt| scalar.next.var().is_some_and(|next| stmt.results == [next]))?;
    let (op, step) = match stmt.op {
        Op::Binary(op @ (Binary::Add | Binary::Sub), a, step) if a == scalar.param.into() => (op, step),
        Op::Binary(Binary::Add, step, b) if b == scalar.param.into() => (Binary::Add, step),
        _ => return None,
    };
    let varies = |var: Var| {
        counters.contains(&var)
            || carried.iter().any(|other| other.param == var)
            || body.stmts.iter().any(|stmt| stmt.results.contains(&var))
    };
    (!step.var().is_some_and(varies)).then_some((op, step))
}

/// The comparison by which a value replaces the best so far.
#[derive(Clone, Copy, PartialEq)]
struct Race {
    op: Binary,
    best_is_left: bool,
}

impl Race {
    fn extreme(self) -> Binary {
        if self.best_is_left { Binary::Max } else { Binary::Min }
    }
}

/// The values that one scalar goes through in a trip.
struct Chain {
    scalar: Carried,
    /// Each with a hash of the conditions that lead to it.
    versions: FxHashMap<Var, u64>,
    /// What it is reduced by.
    op: Option<Binary>,
    race: Option<Race>,
    /// Each comparison of the race, with the newcomer and the version that it challenges.
    tests: FxHashMap<Var, (Atom, Atom)>,
    /// Whether it is given a value that is not made from its old one, other than by the race.
    is_set: bool,
}

impl Chain {
    fn new(scalar: Carried) -> Chain {
        let versions = [(scalar.param, 1)].into_iter().collect();
        Chain { scalar, versions, op: None, race: None, tests: FxHashMap::default(), is_set: false }
    }

    /// Of a scalar whose value at the start of each trip is known.
    fn overwritten(scalar: Carried) -> Chain {
        Chain { versions: FxHashMap::default(), is_set: true, ..Chain::new(scalar) }
    }

    fn of(body: &Block, scalar: Carried) -> Option<Chain> {
        let mut chain = Chain::new(scalar);
        chain.block(body)?;
        chain.is_set |= !chain.has(scalar.next);
        let kinds = [chain.op.is_some(), chain.race.is_some(), chain.is_set];
        (kinds.iter().filter(|&&kind| kind).count() <= 1).then_some(chain)
    }

    fn has(&self, atom: Atom) -> bool {
        self.path(atom) != 0
    }

    /// 0 for what is no version.
    fn path(&self, atom: Atom) -> u64 {
        atom.var().and_then(|var| self.versions.get(&var)).copied().unwrap_or(0)
    }

    fn add(&mut self, version: Var, path: impl Hash) {
        self.versions.insert(version, FxBuildHasher.hash_one(path) | 1);
    }

    fn block(&mut self, block: &Block) -> Option<()> {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Option<()> {
        match &stmt.op {
            &Op::Binary(op @ (Binary::Lt | Binary::Le), a, b) if self.has(a) != self.has(b) => {
                let race = Race { op, best_is_left: self.has(a) };
                self.tests.insert(stmt.results[0], if race.best_is_left { (b, a) } else { (a, b) });
                (*self.race.get_or_insert(race) == race).then_some(())
            }
            &Op::Binary(op, a, b) if self.has(a) != self.has(b) => {
                let op = folding(op, self.has(a))?;
                self.add(stmt.results[0], stmt.results[0]);
                (*self.op.get_or_insert(op) == op).then_some(())
            }
            &Op::Select(condition, a, b) => self.join(stmt.results[0], condition, (a, b)),
            Op::If { condition, then, otherwise } => {
                self.block(then).and_then(|()| self.block(otherwise)).filter(|()| !self.has(*condition))?;
                let mut joined = stmt.results.iter().zip(then.yields.iter().zip(&otherwise.yields));
                joined.try_for_each(|(&result, (&a, &b))| self.join(result, *condition, (a, b)))
            }
            Op::Loop(inner) => {
                let owned: Vec<_> = inner.inits.iter().map(|&init| self.path(init)).collect();
                for (&param, &path) in inner.params.iter().zip(&owned).filter(|(_, path)| **path != 0) {
                    self.add(param, (inner.counter, path));
                }
                self.block(&inner.body)?;
                let mut control = inner.limit.into_iter().chain([inner.enter, inner.body.yields[0]]);
                control.all(|atom| !self.has(atom)).then_some(())?;
                for ((&result, &next), &path) in stmt.results.iter().zip(&inner.body.yields[1..]).zip(&owned)
                {
                    match path {
                        0 if self.has(next) => return None,
                        0 => {}
                        _ => {
                            self.is_set |= !self.has(next);
                            self.add(result, (inner.counter, path, self.path(next)));
                        }
                    }
                }
                Some(())
            }
            _ => stmt.free_vars().iter().all(|var| !self.versions.contains_key(var)).then_some(()),
        }
    }

    fn join(&mut self, result: Var, condition: Atom, (a, b): (Atom, Atom)) -> Option<()> {
        if self.has(a) || self.has(b) {
            match condition.var().and_then(|condition| self.tests.get(&condition)) {
                Some(&contest) => (contest == (a, b)).then_some(())?,
                None => self.is_set |= !self.has(a) || !self.has(b),
            }
            self.add(result, (condition, self.path(a), self.path(b)));
        }
        (!self.has(condition)).then_some(())
    }

    /// Has `block` also compute whether each version has been replaced in this trip, into `flags`.
    fn flag(&self, coder: &mut Coder, block: &mut Block, flags: &mut FxHashMap<Atom, Atom>) {
        let of =
            |atom: Atom, flags: &FxHashMap<Atom, Atom>| flags.get(&atom).copied().unwrap_or(Atom::bool(true));
        let stmts = std::mem::take(&mut block.stmts);
        for mut stmt in stmts {
            let own: Vec<usize> =
                (0..stmt.results.len()).filter(|&k| self.has(stmt.results[k].into())).collect();
            if let Op::Loop(inner) = &mut stmt.op {
                for &k in &own {
                    let flag = coder.scalar(ScalarType::Bool);
                    inner.inits.push(of(inner.inits[k], flags));
                    inner.params.push(flag);
                    flags.insert(inner.params[k].into(), flag.into());
                }
            }
            stmt.op.blocks_mut().into_iter().for_each(|inner| self.flag(coder, inner, flags));
            for k in own {
                let flag = coder.scalar(ScalarType::Bool);
                flags.insert(stmt.results[k].into(), flag.into());
                if let Op::Select(condition, a, b) = stmt.op {
                    let op = Op::Select(condition, of(a, flags), of(b, flags));
                    block.stmts.push(Stmt { results: vec![flag], op, site: stmt.site });
                    continue;
                }
                let k = k + usize::from(matches!(stmt.op, Op::Loop(_)));
                stmt.op
                    .blocks_mut()
                    .into_iter()
                    .for_each(|inner| inner.yields.push(of(inner.yields[k], flags)));
                stmt.results.push(flag);
            }
            block.stmts.push(stmt);
        }
    }
}

/// Puts each running extreme together with the scalars that change exactly when it does. `None` if the outcome
/// of its comparisons decides anything else.
fn groups<'c>(body: &Block, chains: &'c [Chain]) -> Option<Vec<Vec<&'c Chain>>> {
    let follows = |chain: &Chain, leader: &Chain| {
        chain.is_set
            && leader.race.is_some()
            && chain.path(chain.scalar.next) == leader.path(leader.scalar.next)
    };
    let leaders = chains.iter().filter(|chain| !chains.iter().any(|leader| follows(chain, leader)));
    let members = |leader: &'c Chain| -> Option<Vec<&'c Chain>> {
        let group: Vec<_> =
            [leader].into_iter().chain(chains.iter().filter(|c| follows(c, leader))).collect();
        let is_test = |atom: &Atom| atom.var().is_some_and(|var| leader.tests.contains_key(&var));
        let escapes = body.any(&mut |stmt| match stmt.op {
            Op::Select(_, a, b) if group.iter().any(|chain| chain.has(stmt.results[0].into())) => {
                is_test(&a) || is_test(&b)
            }
            _ => {
                stmt.op.operands().iter().any(is_test)
                    || stmt.op.blocks().iter().any(|inner| inner.yields.iter().any(is_test))
            }
        });
        (!escapes && !chains.iter().any(|chain| is_test(&chain.scalar.next))).then_some(group)
    };
    leaders.map(members).collect()
}

impl Totals {
    /// Adds the sink of a group, which reduces by `op` or else picks, and gives the `Put` that ends a trip.
    fn add(
        &mut self,
        coder: &mut Coder,
        (body, is_first): (&mut Block, Atom),
        group: &[&Chain],
        op: Option<Binary>,
    ) -> Stmt {
        let (leader, name) = (group[0], coder.scalar(ScalarType::Int));
        let mut values: Vec<Atom> = group.iter().map(|chain| chain.scalar.next).collect();
        let types: Vec<_> = values.iter().map(|&value| coder.vars.type_of(value).scalar()).collect();
        let operator = match op {
            Some(op) => Operator::of(op, Atom::Const(identity(op, types[0])), coder.vars, coder.site),
            None => {
                let mut flags = FxHashMap::default();
                flags.extend(
                    leader.has(leader.scalar.param.into()).then_some((leader.scalar.param.into(), is_first)),
                );
                leader.flag(coder, body, &mut flags);
                values.insert(0, flags.get(&leader.scalar.next).copied().unwrap_or(Atom::bool(true)));
                self.results.push((coder.scalar(ScalarType::Bool), None));
                picking(coder, &types, leader.race)
            }
        };
        self.results
            .extend(group.iter().map(|chain| (coder.twin(chain.scalar.param), Some(chain.scalar.param))));
        self.sinks.push(Sink { name, kind: SinkKind::Reduce(operator) });
        Stmt { results: Vec::new(), op: Op::Put { sink: name, values }, site: coder.site }
    }
}

/// Of two tuples that start with whether they were set, takes the later one if it was, and if it wins the race.
fn picking(coder: &mut Coder, types: &[ScalarType], race: Option<Race>) -> Operator {
    let types = [&[ScalarType::Bool], types].concat();
    let [left, right] = [(); 2].map(|()| types.iter().map(|&ty| coder.scalar(ty)).collect::<Vec<_>>());
    let body = coder.nest(|coder| {
        let takes = race.map_or(right[0].into(), |Race { op, best_is_left }| {
            let (a, b) = if best_is_left { (left[1], right[1]) } else { (right[1], left[1]) };
            let (wins, unopposed) = (coder.binary(op, a, b), coder.not(left[0].into()));
            let better = coder.binary(Binary::Or, wins, unopposed);
            coder.binary(Binary::And, right[0], better)
        });
        left.iter().zip(&right).map(|(&l, &r)| coder.compute(Op::Select(takes, r.into(), l.into()))).collect()
    });
    Operator {
        neutral: types.iter().map(|&ty| Atom::Const(Scalar::zero(ty))).collect(),
        left,
        right,
        body,
        multiplies: false,
    }
}
