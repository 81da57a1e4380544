//! What a rewrite works with: a coder that knows the kernel around the loop in hand.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Intrinsic, Loop, LoopKind, Op, Operator, Sink, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::{Guard, Kernel, Rewrite, Size, Variant};
use crate::access::Rows;
use crate::coder::{Coder, Names, ONE, TRUE, atoms, plain_pass};
use crate::loops::change_in_place;

pub(super) type Nest<'k> = Coder<'k, Context>;

pub(super) struct Context {
    /// Its variables, and the part that is being rewritten, are taken out meanwhile.
    pub kernel: Kernel,
    pub is_reproducible: bool,
    /// Whether the points are in one run, and combine into no copies of their own, so that a work-group may share them.
    pub suits_groups: bool,
    /// The columns whose memory a result of the step's pass may take.
    pub overwritten: Vec<Var>,
    /// Of the passes that may find theirs stored in SELL form.
    pub rows: Vec<Rows>,
    /// Parameters of its main function: the first point of a pass and that after the last, and the variant.
    pub range: Option<[Atom; 2]>,
    pub variant: Option<Atom>,
    pub grid: Option<GridPoint>,
    pub rewrite: Option<Rewrite>,
    /// Of every sink that has been opened so far.
    pub operators: FxHashMap<Var, Operator>,
}

/// Where one loop goes over all points of a grid, what so many `statements` at the start of its body work out.
#[derive(Clone)]
pub(super) struct GridPoint {
    pub extents: Vec<Atom>,
    pub places: Vec<Atom>,
    pub position: Atom,
    pub statements: usize,
}

pub(super) enum WhyNot {
    /// The loop is not of the kind that the rewrite is about.
    Unrelated,
    Because(&'static str),
}

pub(super) fn about(holds: bool) -> Result<(), WhyNot> {
    if holds { Ok(()) } else { Err(WhyNot::Unrelated) }
}

pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), WhyNot> {
    if holds { Ok(()) } else { Err(WhyNot::Because(otherwise)) }
}

/// The trips of a loop that nothing else ends.
pub(super) fn trips(repeat: &Loop) -> Result<Atom, WhyNot> {
    repeat.trips().ok_or(WhyNot::Unrelated)
}

/// The loop that is all of the body of `outer`, if both are of this `kind`.
pub(super) fn perfectly_nested(outer: &Loop, kind: LoopKind) -> Result<&Loop, WhyNot> {
    let [Stmt { op: Op::Loop(inner), .. }] = &outer.body.stmts[..] else { return Err(WhyNot::Unrelated) };
    let is_rectangle = trips(inner)? != outer.counter.into();
    about([outer.kind, inner.kind] == [kind; 2] && is_rectangle).map(|()| &**inner)
}

/// The statements of a trip that follow from its counter by arithmetic alone.
pub(super) fn arithmetic(repeat: &Loop) -> Vec<&Stmt> {
    let mut loaded = FxHashSet::default();
    let is_computed = |own: &&Stmt| {
        let is_so = own.op.is_arithmetic() && !own.free_vars().iter().any(|var| loaded.contains(var));
        loaded.extend(own.results.iter().copied().filter(|_| !is_so));
        is_so
    };
    repeat.body.stmts.iter().filter(is_computed).collect()
}

/// Whether it only computes scalars, and stores or combines them.
pub(super) fn is_plain(stmt: &Stmt, vars: &Vars) -> bool {
    let op = &stmt.op;
    let is_simple = op.is_arithmetic()
        || op.is_check()
        || op.loaded().is_some()
        || matches!(op, Op::Poke { .. } | Op::Put { .. });
    (is_simple || !op.blocks().is_empty()) && stmt.results.iter().all(|&result| !vars.ty(result).is_column())
}

impl Nest<'_> {
    pub fn is_over_points(&self, repeat: &Loop) -> bool {
        self.context.kernel.points.contains(&repeat.counter)
    }

    /// Whether its trips are those of a loop that assigns elements. Only a launch knows if they are [apart](Guard::Apart).
    pub fn assigns(&self, repeat: &Loop) -> bool {
        repeat.kind == LoopKind::Serial
            && self.is_over_points(repeat)
            && repeat.params.is_empty()
            && !repeat.body.any(&mut |stmt| !is_plain(stmt, self.vars))
    }

    /// A loop over some of the trips of `like`.
    pub fn each_of(
        &mut self,
        like: &Loop,
        (kind, trips): (LoopKind, Atom),
        trip: impl FnOnce(&mut Self, Var),
    ) {
        let is_over_points = self.is_over_points(like);
        self.each(kind, trips, |this, counter| {
            this.context.kernel.points.extend(is_over_points.then_some(counter));
            trip(this, counter);
        });
    }

    /// A copy of `count` trips of a loop with no parameters, from `first`.
    pub fn stretch_of(&mut self, repeat: &Loop, kind: LoopKind, [first, count]: [Atom; 2]) {
        self.each_of(repeat, (kind, count), |this, counter| {
            let trip = this.add(counter, first);
            this.inline(&repeat.body, Names::of([(repeat.counter, trip)]));
        });
    }

    /// A serial loop without the columns that it carries, as only an innermost one may: it changes their results
    /// instead, which this writes as unique. It also gives the other results.
    pub fn in_place(&mut self, stmt: &Stmt, repeat: &Loop) -> Result<(Loop, Vec<Var>), WhyNot> {
        let kernel = &self.context.kernel;
        let has_columns = repeat.params.iter().any(|&param| self.vars.ty(param).is_column());
        about(repeat.kind == LoopKind::Serial && (kernel.target.is_cpu() || !has_columns))?;
        about(!has_columns || !repeat.body.any(&mut |own| matches!(own.op, Op::Loop(_))))?;
        let (mut own, mut results) = (repeat.clone(), stmt.results.clone());
        for k in (0..results.len()).rev() {
            if self.vars.ty(results[k]).is_column() {
                let (param, result, next) =
                    (own.params.remove(k), results.remove(k), own.body.yields.remove(k + 1));
                about(change_in_place(&mut own.body, param).is_some_and(|last| next == last.into()))?;
                own.body.substitute(&|atom| if atom == param.into() { result.into() } else { atom });
                self.intrinsic(Intrinsic::Unique, [own.inits.remove(k)], [result]);
            }
        }
        Ok((own, results))
    }

    /// Whether it is the outermost loop of a sequential step. That mostly stands by for when its trips cannot be shared, and a pilot
    /// thins it out if it is left as it is.
    pub fn is_whole_step(&self, stmt: &Stmt) -> bool {
        self.context.range.is_none() && stmt.site == self.context.kernel.main.site
    }

    pub fn keep(&mut self, stmt: &Stmt, repeat: Loop) {
        self.push(stmt.results.clone(), Op::Loop(Box::new(repeat)));
    }

    /// Writes what takes the place of `plain`, which has no results, if `condition` holds.
    pub fn instead_of(&mut self, condition: Atom, rewritten: impl FnOnce(&mut Self), plain: &Stmt) {
        if condition == TRUE {
            return rewritten(self);
        }
        let (then, otherwise) =
            (self.actions(rewritten), self.actions(|nest| nest.stmts.push(plain.clone())));
        self.push(Vec::new(), Op::If { condition, then, otherwise });
    }

    /// Runs `body` with these sinks open. Their totals are `results`.
    pub fn scope(&mut self, sinks: Vec<Sink>, results: Vec<Var>, body: impl FnOnce(&mut Self)) {
        if sinks.is_empty() {
            return body(self);
        }
        let (index, body) = (self.scalar(ScalarType::Int), self.actions(body));
        self.push(results, Op::Pass(Box::new(plain_pass(ONE, index, sinks, body))));
    }

    /// Writes what `operator` makes of two totals.
    pub fn combine(&mut self, operator: &Operator, left: &[Atom], right: &[Atom]) -> Vec<Atom> {
        let sides = operator.left.iter().chain(&operator.right).copied();
        self.inline(&operator.body, Names::of(sides.zip(left.iter().chain(right).copied())))
    }

    /// The same for the totals of several sinks.
    pub fn combine_all(&mut self, sinks: &[Sink], left: &[Atom], right: &[Atom]) -> Vec<Atom> {
        sinks.iter().filter_map(|sink| sink.kind.operator()).fold(Vec::new(), |mut totals, operator| {
            let own = totals.len()..totals.len() + operator.neutral.len();
            totals.extend(self.combine(operator, &left[own.clone()], &right[own]));
            totals
        })
    }

    pub fn copy_to(&mut self, results: &[Var], values: &[Atom]) {
        results.iter().zip(values).for_each(|(&result, &value)| self.push(vec![result], Op::Opaque(value)));
    }

    /// Writes `stmt`. If it is a scope, its totals become values that its loops and branches carry. Scopes inside it
    /// must not put into it.
    pub fn without_scope(&mut self, stmt: Stmt) {
        let Op::Pass(scope) = stmt.op else { return self.stmts.push(stmt) };
        let operators = scope.sinks.iter().filter_map(|sink| sink.kind.operator());
        let mut totals = operators.flat_map(|operator| operator.neutral.clone()).collect();
        self.carry_totals(&scope.sinks, scope.body.stmts, &mut totals);
        self.copy_to(&stmt.results, &totals);
    }

    fn carry_totals(&mut self, sinks: &[Sink], stmts: Vec<Stmt>, totals: &mut Vec<Atom>) {
        self.thread(stmts, totals, &mut |nest, mut stmt, totals| {
            match &mut stmt.op {
                Op::Put { sink, values } if sinks.iter().any(|own| own.name == *sink) => {
                    let before = sinks.iter().take_while(|own| own.name != *sink);
                    let (position, first) =
                        (before.clone().count(), before.map(|own| own.kind.result_count()).sum());
                    let (own, operator) = (first..first + values.len(), sinks[position].kind.operator());
                    let new = nest.combine(
                        operator.expect("bug in spp: a scope only reduces"),
                        &totals[own.clone()],
                        values,
                    );
                    nest.copy_to(&stmt.results, &new);
                    return totals[own].copy_from_slice(&new);
                }
                Op::Loop(repeat) => {
                    let (params, results) = (nest.twins(totals), nest.twins(totals));
                    let (mut own, stmts) = (atoms(&params), std::mem::take(&mut repeat.body.stmts));
                    repeat.body.stmts = nest.actions(|nest| nest.carry_totals(sinks, stmts, &mut own)).stmts;
                    repeat.body.yields.extend(own);
                    repeat.params.extend(params);
                    repeat.inits.extend(std::mem::replace(totals, atoms(&results)));
                    stmt.results.extend(results);
                }
                _ => {}
            }
            nest.stmts.push(stmt);
        });
    }

    /// The sinks outside `repeat` that it puts into, if they take their values in any order.
    pub fn unordered_sinks(&self, repeat: &Loop) -> Result<Vec<&Operator>, WhyNot> {
        let (mut puts, mut inner) = (Vec::new(), FxHashSet::default());
        repeat.body.walk(&mut |stmt| match &stmt.op {
            Op::Pass(scope) => inner.extend(scope.sinks.iter().map(|sink| sink.name)),
            Op::Put { sink, .. } if !inner.contains(sink) => puts.push((*sink, stmt.results.is_empty())),
            _ => {}
        });
        require(puts.iter().all(|&(_, is_plain)| is_plain), "it scans or appends")?;
        puts.sort();
        puts.dedup();
        let operators: Vec<_> = puts.iter().map(|(sink, _)| &self.context.operators[sink]).collect();
        let commutes = |op: &&Operator| op.commutes() && op.body.stmts.len() == op.neutral.len();
        require(operators.iter().all(commutes), "its operator needs the elements in order")?;
        let regroups = !self.context.is_reproducible || self.float_totals(&operators) == 0;
        require(regroups, "that would regroup floats in a reproducible program").map(|()| operators)
    }

    pub fn float_totals(&self, operators: &[&Operator]) -> usize {
        operators.iter().flat_map(|op| &op.neutral).filter(|&&atom| self.type_of(atom).is_float()).count()
    }

    /// Whether a launch can test it.
    pub fn is_given(&self, guard: &Guard) -> bool {
        let is_inner = |size: &Size| matches!(size, Size::Of(Atom::Var(var)) if !self.context.kernel.captures.contains(var));
        !matches!(guard, Guard::AtLeast(sizes, _) if sizes.iter().any(is_inner))
    }

    /// The condition for the rewritten form of `repeat`, a nest of so many rows and columns. If the step's own points
    /// make the nest, that form becomes a variant, which is chosen before the kernel is launched.
    pub fn guard(&mut self, repeat: &Loop, guards: Vec<Guard>, [rows, columns]: [Atom; 2]) -> Atom {
        let is_stored = matches!(guards[..], [Guard::Stored]);
        let are_given =
            is_stored || guards.iter().all(|guard| self.is_given(guard)) && self.is_over_points(repeat);
        if let Some((variant, rewrite)) = self.context.variant.zip(self.context.rewrite).filter(|_| are_given)
        {
            // A copy that has been paid for goes before all else, and so does what fills an idle device.
            let variants = &mut self.context.kernel.variants;
            variants.retain(|own| !is_stored || own.rewrite != rewrite);
            let is_first = is_stored || guards.iter().any(|guard| matches!(guard, Guard::Few(_)));
            variants.insert(if is_first { 0 } else { variants.len() }, Variant { rewrite, guards });
            return self.binary(Binary::Eq, variant, Atom::int(rewrite.number()));
        }
        guards.iter().fold(TRUE, |all, guard| {
            let Guard::AtLeast(sizes, least) = guard else { return Atom::bool(false) };
            let product = sizes.iter().fold(ONE, |product, size| match *size {
                Size::Rows => self.mul(product, rows),
                Size::Columns => self.mul(product, columns),
                Size::Of(atom) => self.mul(product, atom),
                Size::Points | Size::Work => unreachable!("bug in spp: only a launch knows {size:?}"),
            });
            let holds = self.binary(Binary::Le, Atom::int(*least), product);
            self.binary(Binary::And, all, holds)
        })
    }
}
