//! What the rewrites for work-groups have in common. Each makes a variant: a `Groups` loop, in which `Group` loops take turns
//! and pass values on through local memory.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Intrinsic, Loop, LoopKind, Op, Sink, Stmt, Var};
use scl_lang::scalar::Binary;

use super::nest::{Nest, WhyNot, about, require, trips};
use super::product::only_reads;
use super::{Affine, GROUP, Groups, Guard, Slope};
use crate::coder::{Names, ONE, atoms, plain_pass};

/// The local memory that a variant may take: three quarters of the least that OpenCL promises.
pub(super) const LOCAL_WORDS: i64 = 3072;

/// The loop over a step's points, taken apart at its first inner loop.
pub(super) struct Split<'a> {
    pub points: &'a Loop,
    pub at: usize,
    /// A counted loop, or a scope that holds only one.
    pub fold: &'a Stmt,
    pub steps: &'a Loop,
}

impl Nest<'_> {
    /// The trips of `repeat`, if it is the plain loop over the points of a step on a GPU.
    pub fn points_on_gpu(&self, repeat: &Loop) -> Result<Atom, WhyNot> {
        about(
            self.context.kernel.target.lanes > 1 && self.is_over_points(repeat) && self.context.suits_groups,
        )?;
        trips(repeat)
    }

    /// The same if they assign no elements, and have no such variant yet.
    pub fn points_for_groups(&self, repeat: &Loop) -> Result<Atom, WhyNot> {
        about(repeat.kind == LoopKind::Independent && self.context.kernel.groups.is_empty())?;
        self.points_on_gpu(repeat)
    }

    /// Writes the variant, and `plain` beside it. `trip` writes one of the `trips` of its `Groups` loop, which has about so many
    /// `points`.
    pub fn in_groups(
        &mut self,
        (plain, repeat): (&Stmt, &Loop),
        (mut guards, points): (Vec<Guard>, i64),
        trips: impl FnOnce(&mut Self) -> Atom,
        trip: impl FnOnce(&mut Self, Atom),
    ) {
        guards.retain(|guard| self.is_given(guard));
        guards.push(Guard::Group);
        let (condition, rewrite) = (self.guard(repeat, guards, [ONE; 2]), self.context.rewrite);
        // The first word says whether an item has met a fault.
        let (local_words, per_item) = (1, Default::default());
        let groups = |rewrite| Groups { rewrite, condition, points: points as usize, local_words, per_item };
        self.context.kernel.groups.extend(rewrite.map(groups));
        let shared = |nest: &mut Self| {
            let trips = trips(nest);
            nest.each_of(repeat, (LoopKind::Groups, trips), |nest, number| trip(nest, number.into()));
        };
        self.instead_of(condition, shared, plain);
    }

    fn groups(&mut self) -> &mut Groups {
        self.context.kernel.groups.last_mut().expect("bug in spp: local memory outside a work-group")
    }

    /// An array in local memory for the values of each of `like`.
    pub fn locals(&mut self, like: &[impl Into<Atom> + Copy], length: i64) -> Vec<Var> {
        let array = |&own| {
            let (ty, start) = (self.type_of(own), self.groups().local_words);
            let array = self.column(ty);
            self.intrinsic(Intrinsic::Local, [length, start as i64].map(Atom::int), [array]);
            self.groups().local_words += (length as usize * ty.bytes()).div_ceil(8);
            array
        };
        like.iter().map(array).collect()
    }

    /// The same with one element for each work-item.
    pub fn per_item(&mut self, like: &[Var]) -> Vec<Var> {
        let arrays: Vec<Var> = like.iter().map(|&own| self.column(self.type_of(own))).collect();
        arrays.iter().for_each(|&array| self.intrinsic(Intrinsic::PerItem, [Atom::int(GROUP)], [array]));
        self.groups().per_item.extend(&arrays);
        arrays
    }

    pub fn each_item(&mut self, visit: impl FnOnce(&mut Self, Atom)) {
        self.each(LoopKind::Group, Atom::int(GROUP), |nest, item| visit(nest, item.into()));
    }

    /// Deals `count` slots out to the items, so that neighbours take neighbours. No item waits between its slots, so their
    /// loads are under way together.
    pub fn each_slot(&mut self, count: i64, visit: impl FnOnce(&mut Self, Atom)) {
        self.each_item(|nest, item| {
            nest.each(LoopKind::Scalar, Atom::int(count / GROUP), |nest, round| {
                let slot = nest.offset(round, Atom::int(GROUP), item);
                visit(nest, slot);
            });
        });
    }

    pub fn when_below(&mut self, at: Atom, end: Atom, then: impl FnOnce(&mut Self)) {
        let is_inside = self.binary(Binary::Lt, at, end);
        self.when(is_inside, then);
    }

    pub fn div_rem(&mut self, value: Atom, by: Atom) -> [Atom; 2] {
        let quotient = self.binary(Binary::Div, value, by);
        let whole = self.mul(quotient, by);
        [quotient, self.sub(value, whole)]
    }

    pub fn load_all(&mut self, arrays: &[Var], at: Atom) -> Vec<Atom> {
        arrays.iter().map(|&array| self.load(array, at)).collect()
    }

    pub fn poke_all(&mut self, arrays: &[Var], at: Atom, values: Vec<Atom>) {
        arrays.iter().zip(values).for_each(|(&array, value)| self.poke(array, at, value));
    }

    /// A scope with copies of `sinks`, which `names` then leads to. It takes `seed` first, unless that is empty, and gives its totals.
    pub fn scope_like(
        &mut self,
        (sinks, seed): (&[Sink], &[Atom]),
        names: &mut Names,
        body: impl FnOnce(&mut Self, &mut Names),
    ) -> Vec<Atom> {
        let neutral: Vec<Atom> =
            sinks.iter().filter_map(|sink| sink.kind.operator()).flat_map(|op| op.neutral.clone()).collect();
        let (results, index) = (self.twins(&neutral), self.twins(&[ONE])[0]);
        let empty = self.statement(results, plain_pass(ONE, index, sinks.into(), Default::default()));
        let mut scope = names.copy(&empty, |var| self.twin(var));
        *scope.op.blocks_mut()[0] = self.actions(|nest| {
            nest.put_into(sinks, names, seed);
            body(nest, names);
        });
        let totals = atoms(&scope.results);
        self.stmts.push(scope);
        totals
    }

    /// The totals of `count` entries of `shares`, from `first` on and `stride` apart.
    pub fn join(
        &mut self,
        sinks: &[Sink],
        names: &Names,
        shares: &[Var],
        first: Atom,
        [stride, count]: [i64; 2],
    ) -> Vec<Atom> {
        self.scope_like((sinks, &[]), &mut names.clone(), |nest, names| {
            nest.each(LoopKind::Scalar, Atom::int(count), |nest, share| {
                let at = nest.offset(share, Atom::int(stride), first);
                let totals = nest.load_all(shares, at);
                nest.put_into(sinks, names, &totals);
            });
        })
    }

    /// Gives each sink its share of `values`, unless there are none.
    pub fn put_into(&mut self, sinks: &[Sink], names: &Names, mut values: &[Atom]) {
        for sink in sinks {
            let Some(own) = values.split_off(..sink.kind.result_count()) else { return };
            self.push(Vec::new(), Op::Put { sink: names.var(sink.name), values: own.into() });
        }
    }
}

impl<'a> Split<'a> {
    pub fn of(nest: &Nest, points: &'a Loop) -> Result<Split<'a>, WhyNot> {
        let has_loop = |stmt: &Stmt| stmt.any(&mut |inner| matches!(inner.op, Op::Loop(_)));
        let at = points.body.stmts.iter().position(has_loop).ok_or(WhyNot::Unrelated)?;
        let fold = &points.body.stmts[at];
        let steps = match &fold.op {
            Op::Pass(scope) if scope.body.stmts.len() == 1 => {
                scope.body.stmts[0].op.as_loop().filter(|own| own.params.is_empty())
            }
            op => op.as_loop(),
        };
        let split = Split { points, at, fold, steps: steps.ok_or(WhyNot::Unrelated)? };
        let is_long = trips(split.steps)?.as_int().is_none_or(|count| count >= GROUP / 4);
        about(is_long && !fold.results.is_empty())?;
        about(fold.results.iter().all(|&var| !nest.vars.ty(var).is_column()))?;
        require(split.before().all(only_reads), "a point does more than read ahead of its inner loop")?;
        Ok(split)
    }

    /// What a point runs ahead of the fold, and may run many times.
    pub fn before(&self) -> impl Iterator<Item = &'a Stmt> {
        self.points.body.stmts[..self.at].iter().filter(|stmt| !matches!(stmt.op, Op::Put { .. }))
    }

    pub fn enter(&self, nest: &mut Nest, point: Atom) -> Names {
        let mut names = Names::of([(self.points.counter, point)]);
        nest.splice(self.before(), &mut names);
        names
    }

    /// Writes all of a point but its fold, whose results `totals` gives.
    pub fn finish(&self, nest: &mut Nest, point: Atom, totals: impl FnOnce(&mut Nest, &Names) -> Vec<Atom>) {
        let mut names = Names::of([(self.points.counter, point)]);
        nest.splice(&self.points.body.stmts[..self.at], &mut names);
        let totals = totals(nest, &names);
        names.bind(&self.fold.results, totals);
        nest.splice(&self.points.body.stmts[self.at + 1..], &mut names);
    }
}

/// Whether `steps` go along a row that is each point's own.
pub(super) fn reads_rows(points: &Loop, steps: &Loop) -> bool {
    let (by_point, by_step) = (Affine::roughly_along(points), Affine::along(steps));
    let is_row = |(_, at)| by_step.slope(at).is_unit() && !matches!(by_point.slope(at), Slope::By(-1..=1));
    steps.body.any(&mut |own| own.op.loaded().is_some_and(is_row))
}

/// Those of `stmts` that rest on one for which `is_source` holds, or are one.
pub(super) fn tainted<'s>(
    stmts: impl IntoIterator<Item = &'s Stmt>,
    is_source: impl Fn(&Stmt) -> bool,
) -> Vec<bool> {
    let mut values = FxHashSet::default();
    let judge = |stmt: &Stmt| {
        let is_tainted = is_source(stmt) || stmt.free_vars().iter().any(|var| values.contains(var));
        values.extend(stmt.results.iter().copied().filter(|_| is_tainted));
        is_tainted
    };
    stmts.into_iter().map(judge).collect()
}
