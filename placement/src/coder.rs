//! Writes IR: the passes that a plan derives from a program, and the loops of kernels.

use std::borrow::Borrow;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::data::LeafType;
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, LoopKind, Op, Pass, Sink, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::source::Site;
use scl_lang::types::ScalarType;

pub(crate) const ZERO: Atom = Atom::int(0);
pub(crate) const ONE: Atom = Atom::int(1);
pub(crate) const TRUE: Atom = Atom::bool(true);

pub(crate) struct Coder<'v, C = ()> {
    pub vars: &'v mut Vars,
    pub site: Site,
    pub stmts: Vec<Stmt>,
    pub context: C,
}

/// What stands for each variable in a copy of some code.
#[derive(Clone, Default)]
pub(crate) struct Names(pub FxHashMap<Var, Atom>);

impl Names {
    pub fn of(pairs: impl IntoIterator<Item = (Var, Atom)>) -> Names {
        Names(pairs.into_iter().collect())
    }

    pub fn get(&self, atom: impl Into<Atom>) -> Atom {
        let atom = atom.into();
        atom.var().and_then(|var| self.0.get(&var).copied()).unwrap_or(atom)
    }

    pub fn all(&self, atoms: &[impl Into<Atom> + Copy]) -> Vec<Atom> {
        atoms.iter().map(|&atom| self.get(atom)).collect()
    }

    pub fn var(&self, var: Var) -> Var {
        self.get(var).var().expect("bug in spp: a constant stands for a column or a binder")
    }

    pub fn bind(&mut self, vars: &[Var], values: impl IntoIterator<Item = impl Into<Atom>>) {
        self.0.extend(vars.iter().copied().zip(values.into_iter().map(Into::into)));
    }

    /// `stmt` with what `twin` makes of each variable that it defines.
    pub fn copy(&mut self, stmt: &Stmt, mut twin: impl FnMut(Var) -> Var) -> Stmt {
        stmt.walk(&mut |inner| {
            let defined = inner.results.iter().copied().chain(inner.op.binders());
            self.0.extend(defined.map(|var| (var, twin(var).into())));
        });
        let mut copy = stmt.clone();
        copy.rename(&|atom| self.get(atom));
        copy
    }
}

impl<'v> Coder<'v> {
    pub fn new(vars: &'v mut Vars, site: Site) -> Coder<'v> {
        Coder { vars, site, stmts: Vec::new(), context: () }
    }
}

impl<C> Coder<'_, C> {
    pub fn scalar(&mut self, ty: ScalarType) -> Var {
        self.vars.add(LeafType::Scalar(ty), None)
    }

    pub fn column(&mut self, ty: ScalarType) -> Var {
        self.vars.add(LeafType::Column(ty), None)
    }

    /// A new variable with the type and the name of `var`.
    pub fn twin(&mut self, var: Var) -> Var {
        self.vars.add(self.vars.ty(var), self.vars.name(var).map(String::from))
    }

    pub fn twins(&mut self, atoms: &[impl Into<Atom> + Copy]) -> Vec<Var> {
        let twin = |&atom| match Into::<Atom>::into(atom) {
            Atom::Var(var) => self.twin(var),
            Atom::Const(value) => self.scalar(value.ty()),
        };
        atoms.iter().map(twin).collect()
    }

    pub fn type_of(&self, atom: impl Into<Atom>) -> ScalarType {
        self.vars.type_of(atom.into()).scalar()
    }

    /// Writes a copy of each of `stmts`, with variables of its own.
    pub fn splice<'s>(&mut self, stmts: impl IntoIterator<Item = &'s Stmt>, names: &mut Names) {
        for stmt in stmts {
            let copy = names.copy(stmt, |var| self.twin(var));
            self.stmts.push(copy);
        }
    }

    /// The same for a block, of which it gives what it yields.
    pub fn inline(&mut self, block: &Block, mut names: Names) -> Vec<Atom> {
        self.splice(&block.stmts, &mut names);
        names.all(&block.yields)
    }

    /// Writes the first `count` trips of a loop, and gives what they leave.
    pub fn unrolled(&mut self, repeat: &Loop, count: i64) -> Vec<Atom> {
        (0..count).fold(repeat.inits.clone(), |state, trip| {
            let given = repeat.params.iter().copied().zip(state).chain([(repeat.counter, Atom::int(trip))]);
            self.inline(&repeat.body, Names::of(given)).split_off(1)
        })
    }

    /// The names for a copy of the body of `pass` at one point.
    pub fn at_point(&mut self, pass: &Pass, index: Atom) -> Names {
        let mut names = Names::of([(pass.index, index)]);
        pass.used_axes().iter().rfold(index, |rest, axis| {
            names.bind(&[axis.index], [self.binary(Binary::Rem, rest, axis.extent)]);
            self.binary(Binary::Div, rest, axis.extent)
        });
        names
    }

    pub fn intrinsic(&mut self, kind: Intrinsic, args: impl Into<Vec<Atom>>, results: impl Into<Vec<Var>>) {
        self.push(results.into(), Op::Intrinsic(kind, args.into()));
    }

    pub fn push(&mut self, results: Vec<Var>, op: Op) {
        self.stmts.push(Stmt { results, op, site: self.site });
    }

    /// Arithmetic, or a load.
    pub fn compute(&mut self, op: Op) -> Atom {
        let result = self.scalar(op.scalar_result(self.vars).expect("bug in spp: not a scalar operation"));
        self.push(vec![result], op);
        result.into()
    }

    pub fn binary(&mut self, op: Binary, a: impl Into<Atom>, b: impl Into<Atom>) -> Atom {
        match (op, a.into(), b.into()) {
            (_, Atom::Const(a), Atom::Const(b)) => Atom::Const(op.apply(a, b)),
            (Binary::Add | Binary::Sub, same, other) | (Binary::Add | Binary::Or, other, same)
                if other == ZERO =>
            {
                same
            }
            (Binary::Mul | Binary::Div, same, other) | (Binary::Mul, other, same) if other == ONE => same,
            (Binary::And, other, same) if other == TRUE => same,
            (_, a, b) => self.compute(Op::Binary(op, a, b)),
        }
    }

    pub fn add(&mut self, a: impl Into<Atom>, b: impl Into<Atom>) -> Atom {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: impl Into<Atom>, b: impl Into<Atom>) -> Atom {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: impl Into<Atom>, b: impl Into<Atom>) -> Atom {
        self.binary(Binary::Mul, a, b)
    }

    /// `a * b + c`.
    pub fn offset(&mut self, a: impl Into<Atom>, b: impl Into<Atom>, c: impl Into<Atom>) -> Atom {
        let product = self.mul(a, b);
        self.add(product, c)
    }

    /// Of a `count` that is not negative.
    pub fn div_ceil(&mut self, count: Atom, unit: Atom) -> Atom {
        let slack = self.sub(unit, ONE);
        let raised = self.add(count, slack);
        self.binary(Binary::Div, raised, unit)
    }

    /// The start and the length of one of the stretches of `length` that make up `count`.
    pub fn stretch(&mut self, number: impl Into<Atom>, length: Atom, count: Atom) -> [Atom; 2] {
        let first = self.mul(number.into(), length);
        let left = self.sub(count, first);
        [first, self.binary(Binary::Min, left, length)]
    }

    pub fn select(&mut self, condition: Atom, a: Atom, b: Atom) -> Atom {
        match condition.as_bool() {
            Some(holds) => [b, a][usize::from(holds)],
            None => self.compute(Op::Select(condition, a, b)),
        }
    }

    pub fn usually(&mut self, value: Atom, usual: Atom) -> Atom {
        value.var().map_or(value, |_| self.compute(Op::Intrinsic(Intrinsic::Usually, vec![value, usual])))
    }

    pub fn not(&mut self, flag: Atom) -> Atom {
        self.binary(Binary::Xor, flag, Atom::bool(true))
    }

    pub fn load(&mut self, column: Var, index: impl Into<Atom>) -> Atom {
        self.compute(Op::Load { column, index: index.into() })
    }

    pub fn poke(&mut self, column: Var, index: Atom, value: Atom) {
        self.push(Vec::new(), Op::Poke { column, index, value });
    }

    /// The block of what `body` writes and yields.
    pub fn nest(&mut self, body: impl FnOnce(&mut Self) -> Vec<Atom>) -> Block {
        let outer = std::mem::take(&mut self.stmts);
        let yields = body(self);
        Block { stmts: std::mem::replace(&mut self.stmts, outer), yields }
    }

    /// The same, if it yields nothing.
    pub fn actions(&mut self, body: impl FnOnce(&mut Self)) -> Block {
        self.nest(|this| {
            body(this);
            Vec::new()
        })
    }

    pub fn when(&mut self, condition: Atom, then: impl FnOnce(&mut Self)) {
        let then = self.actions(then);
        self.push(Vec::new(), Op::If { condition, then, otherwise: Block::default() });
    }

    /// An `If` with these results, whose arms `arm` writes for `true` and then for `false`.
    pub fn branch(
        &mut self,
        condition: Atom,
        results: &[Var],
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Atom>,
    ) {
        let [then, otherwise] = [true, false].map(|taken| self.nest(|this| arm(this, taken)));
        self.push(results.into(), Op::If { condition, then, otherwise });
    }

    /// A loop that carries values from `inits` on. `trip` gets its counter and those, and gives the next.
    pub fn fold(
        &mut self,
        (kind, trips): (LoopKind, Atom),
        inits: Vec<Atom>,
        trip: impl FnOnce(&mut Self, Var, &[Var]) -> Vec<Atom>,
    ) -> Vec<Var> {
        let (counter, params, results) =
            (self.scalar(ScalarType::Int), self.twins(&inits), self.twins(&inits));
        let body = self.nest(|this| [vec![TRUE], trip(this, counter, &params)].concat());
        let (limit, expect, on) = (Some(trips), None, None);
        let repeat =
            Loop { counter, limit, enter: TRUE, params, inits, body, kind, expect, in_kernel: false, on };
        self.push(results.clone(), Op::Loop(Box::new(repeat)));
        results
    }

    /// Makes the loop that has just been written end after a trip in which `goes_on` fails.
    pub fn end_unless(&mut self, goes_on: Atom) {
        if let Some(Stmt { op: Op::Loop(repeat), .. }) = self.stmts.last_mut() {
            repeat.body.yields[0] = goes_on;
        }
    }

    pub fn each(&mut self, kind: LoopKind, trips: Atom, trip: impl FnOnce(&mut Self, Var)) {
        self.fold((kind, trips), Vec::new(), |this, counter, _| {
            trip(this, counter);
            Vec::new()
        });
    }

    /// Writes `stmts` again, carrying `state` past each and through the arms of branches. `visit` writes any other.
    pub fn thread(
        &mut self,
        stmts: Vec<Stmt>,
        state: &mut Vec<Atom>,
        visit: &mut impl FnMut(&mut Self, Stmt, &mut Vec<Atom>),
    ) {
        for mut stmt in stmts {
            let Op::If { then, otherwise, .. } = &mut stmt.op else {
                visit(self, stmt, state);
                continue;
            };
            let after = [&mut *then, &mut *otherwise].map(|arm| {
                let mut own = state.clone();
                arm.stmts =
                    self.actions(|this| this.thread(std::mem::take(&mut arm.stmts), &mut own, visit)).stmts;
                own
            });
            state.clone_from(&after[0]);
            for (k, value) in state.iter_mut().enumerate().filter(|&(k, _)| after[0][k] != after[1][k]) {
                then.yields.push(after[0][k]);
                otherwise.yields.push(after[1][k]);
                stmt.results.push(self.scalar(self.type_of(*value)));
                *value = stmt.results[stmt.results.len() - 1].into();
            }
            self.stmts.push(stmt);
        }
    }

    /// Has `visit` write what takes the place of each statement in `block`, after those inside that one.
    pub fn rewrite(&mut self, block: &mut Block, visit: &mut impl FnMut(&mut Self, Stmt)) {
        let stmts = std::mem::take(&mut block.stmts);
        let rewritten = self.actions(|this| {
            for mut stmt in stmts {
                stmt.op.blocks_mut().into_iter().for_each(|inner| this.rewrite(inner, visit));
                visit(this, stmt);
            }
        });
        block.stmts = rewritten.stmts;
    }

    /// Puts each of `values` into a new sink that writes a column, and gives those sinks.
    pub fn write_all(&mut self, values: Vec<Atom>) -> Vec<Sink> {
        let write = |value| {
            let name = self.scalar(ScalarType::Int);
            self.push(Vec::new(), Op::Put { sink: name, values: vec![value] });
            Sink { name, kind: SinkKind::Write }
        };
        values.into_iter().map(write).collect()
    }

    /// A sink that appends values of these types, and its results.
    pub fn appender(&mut self, types: &[ScalarType]) -> (Sink, Vec<Var>) {
        let (name, count) = (self.scalar(ScalarType::Int), self.scalar(ScalarType::Int));
        let results = [count].into_iter().chain(types.iter().map(|&ty| self.column(ty))).collect();
        (Sink { name, kind: SinkKind::Append(types.len()) }, results)
    }

    pub fn statement(&self, results: Vec<Var>, pass: Pass) -> Stmt {
        Stmt { results, op: Op::Pass(Box::new(pass)), site: self.site }
    }
}

pub(crate) fn atoms(vars: &[Var]) -> Vec<Atom> {
    vars.iter().map(|&var| var.into()).collect()
}

/// A pass over an array, with no attributes.
pub(crate) fn plain_pass(size: impl Into<Atom>, index: Var, sinks: Vec<Sink>, body: Block) -> Pass {
    let (axes, fused) = Default::default();
    Pass {
        size: size.into(),
        index,
        axes,
        sinks,
        body,
        uneven: false,
        piecewise: false,
        on: None,
        layout: None,
        fused,
    }
}

/// How often each variable is an operand or is yielded.
pub(crate) fn uses(body: &Block) -> FxHashMap<Var, usize> {
    let (mut atoms, mut counts) = (body.yields.clone(), FxHashMap::default());
    body.walk(&mut |stmt| {
        atoms.extend(stmt.op.operands());
        atoms.extend(stmt.op.blocks().into_iter().flat_map(|block| block.yields.iter().copied()));
    });
    atoms.into_iter().filter_map(Atom::var).for_each(|var| *counts.entry(var).or_default() += 1);
    counts
}

/// Those of `stmts` that are `kept`, or that give what is `wanted`. All that they read joins that.
pub(crate) fn needed<S: Borrow<Stmt>>(
    stmts: impl IntoIterator<Item = S>,
    wanted: &mut FxHashSet<Var>,
    kept: impl Fn(&Stmt) -> bool,
) -> Vec<S> {
    let mut stmts = Vec::from_iter(stmts);
    stmts.reverse();
    stmts.retain(|stmt| {
        let stmt = stmt.borrow();
        let is_needed = kept(stmt) || stmt.results.iter().any(|var| wanted.contains(var));
        wanted.extend(is_needed.then(|| stmt.free_vars()).into_iter().flatten());
        is_needed
    });
    stmts.reverse();
    stmts
}

/// Those of `stmts` that give `value`.
pub(crate) fn giving<S: Borrow<Stmt>>(stmts: impl IntoIterator<Item = S>, value: Atom) -> Vec<S> {
    needed(stmts, &mut value.var().into_iter().collect(), |_| false)
}

/// What a point of `pass` works out for one of its `results`, if it writes that `column`.
pub(crate) fn element_of(pass: &Pass, results: &[Var], column: Var) -> Option<Block> {
    let (sink, _) = pass.sinks_with(results).find(|(_, own)| own.contains(&column))?;
    let value = pass.written(sink.name).filter(|_| matches!(sink.kind, SinkKind::Write))?;
    Some(Block { stmts: giving(&pass.body.stmts, value).into_iter().cloned().collect(), yields: vec![value] })
}
