//! Makes a reduction of a loop that only adds to what it carries. In `for k { for j { c[j] += a[k] * b[k, j]; } }` that moves the loop over `k`
//! inside the other, and `c[j]` is updated once. The two mean the same if the loop has a trip, and floats may be regrouped.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Loop, LoopKind, Op, Operator, Sink, SinkKind, Stmt, Var};
use scl_lang::operators::identity;
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use crate::coder::{Coder, Names, atoms, plain_pass, uses};
use crate::kernel::only_reads;
use crate::loops::{count_of, folding};

/// The statements that take the place of `stmt`, with its variables.
pub(super) fn as_reduction(coder: &mut Coder, stmt: &Stmt) -> Option<Vec<Stmt>> {
    let repeat = counted(stmt).filter(|own| !own.params.is_empty())?;
    let moving = FxHashSet::from_iter([repeat.counter]);
    let mut terms = Terms { counter: repeat.counter, count: repeat.trips()?, moving, stmts: Vec::new() };
    let mut once = repeat.body.clone();
    terms.take(coder, &mut once, &repeat.params)?;
    let mut names = Names::of(repeat.params.iter().copied().zip(repeat.inits.clone()));
    names.bind(
        &once.yields[1..].iter().map(|next| next.var()).collect::<Option<Vec<_>>>()?,
        stmt.results.clone(),
    );
    once.stmts.iter_mut().for_each(|own| own.rename(&|atom| names.get(atom)));
    Some(once.stmts)
}

pub(super) fn counted(stmt: &Stmt) -> Option<&Loop> {
    stmt.op.as_loop().filter(|own| count_of(own).is_some())
}

/// What depends on the counter of the loop, as far as it has been taken out.
struct Terms {
    counter: Var,
    count: Atom,
    moving: FxHashSet<Var>,
    stmts: Vec<Stmt>,
}

impl Terms {
    /// Out of the body of a loop that carries `params`.
    fn take(&mut self, coder: &mut Coder, body: &mut Block, params: &[Var]) -> Option<()> {
        let Some(mut last) = body.stmts.pop_if(|last| counted(last).is_some()) else {
            return self.take_updates(coder, body, params);
        };
        let (taken, uses) = (self.stmts.len(), uses(body));
        self.take_reads(&mut body.stmts)?;
        // The inner loop may have no trip, in which those checks would be made.
        if self.stmts[taken..].iter().any(|own| own.any(&mut |own| own.op.is_check())) {
            let trip = |coder: &mut Coder, k: Var| {
                coder.splice(&self.stmts, &mut Names::of([(self.counter, k.into())]))
            };
            body.stmts.extend(coder.actions(|coder| coder.each(LoopKind::Serial, self.count, trip)).stmts);
        }
        let Op::Loop(inner) = &mut last.op else { return None };
        let is_handed_on = inner.inits == atoms(params) && body.yields[1..] == atoms(&last.results);
        let is_own = |param: &Var| {
            coder.vars.ty(*param).is_column()
                && !uses.contains_key(param)
                && !inner.body.free_vars().contains(param)
        };
        (is_handed_on && params.iter().all(is_own) && !self.moves(inner.trips()?)).then_some(())?;
        self.take(coder, &mut inner.body, &inner.params)?;
        body.stmts.push(last);
        Some(())
    }

    fn moves(&self, atom: Atom) -> bool {
        atom.var().is_some_and(|var| self.moving.contains(&var))
    }

    fn take_reads(&mut self, stmts: &mut Vec<Stmt>) -> Option<()> {
        stmts.iter().all(only_reads).then_some(())?;
        for stmt in std::mem::take(stmts) {
            let moves = stmt.free_vars().into_iter().any(|var| self.moves(var.into()));
            self.moving.extend(stmt.results.iter().filter(|_| moves));
            if moves { &mut self.stmts } else { &mut *stmts }.push(stmt);
        }
        Some(())
    }

    fn take_updates(&mut self, coder: &mut Coder, body: &mut Block, params: &[Var]) -> Option<()> {
        let (uses, stmts) = (uses(body), &mut body.stmts);
        let is_used = |atom: Atom, times| atom.var().and_then(|var| uses.get(&var)) == Some(&times);
        let place = |stmts: &[Stmt], atom: Atom| {
            stmts.iter().position(|own| atoms(&own.results) == [atom]).filter(|_| is_used(atom, 1))
        };
        let (mut updates, mut indices, mut sinks, mut puts, mut totals) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (&param, &next) in params.iter().zip(&body.yields[1..]) {
            let mut update = vec![stmts.remove(place(stmts, next)?)];
            let mut old = Atom::from(param);
            if let Op::Store { column, index, value } = update[0].op {
                (column == param && is_used(old, 2)).then_some(())?;
                old = stmts.iter().find(|own| own.op.loaded() == Some((param, index)))?.results[0].into();
                update.insert(0, stmts.remove(place(stmts, value)?));
                indices.push(index);
            }
            let Op::Binary(op, a, b) = &mut update[0].op else { return None };
            let (ty, op) = (coder.type_of(old), folding(*op, *a == old)?);
            // A part of a product could leave the range of floats.
            ([*a, *b].contains(&old) && is_used(old, 1) && !(ty.is_float() && op == Binary::Mul))
                .then_some(())?;
            let (name, total) = (coder.scalar(ScalarType::Int), coder.scalar(ty));
            let term = std::mem::replace(if *a == old { b } else { a }, total.into());
            let operator = Operator::of(op, Atom::Const(identity(op, ty)), coder.vars, coder.site);
            sinks.push(Sink { name, kind: SinkKind::Reduce(operator) });
            puts.push(Stmt {
                results: Vec::new(),
                op: Op::Put { sink: name, values: vec![term] },
                site: update[0].site,
            });
            totals.push(total);
            updates.extend(update);
        }
        self.take_reads(stmts)?;
        (!indices.into_iter().any(|index| self.moves(index))).then_some(())?;
        let terms = Block { stmts: [std::mem::take(&mut self.stmts), puts].concat(), yields: Vec::new() };
        stmts.push(coder.statement(totals, plain_pass(self.count, self.counter, sinks, terms)));
        stmts.extend(updates);
        Some(())
    }
}
