//! What a statement reads and does, and so which earlier statements it must stay behind.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Op, Program, SinkKind, Stmt, Var, Vars};

/// What a call of a recursive function may do.
#[derive(Clone, Copy)]
pub struct Calls {
    print: bool,
    assert: bool,
}

/// Of one statement, or of several together.
#[derive(Clone, Default)]
pub struct Footprint {
    pub reads: FxHashSet<Var>,
    /// The columns that it may update in place, if it is the last to need them.
    updates: FxHashSet<Var>,
    /// The sinks of enclosing passes that it gives values to.
    puts: FxHashSet<Var>,
    /// Whether it is a check or holds an `assert`, on which what follows may rely.
    guards: bool,
    /// Whether it is more than total arithmetic, and so may rely on a guard.
    relies: bool,
    may_fail: bool,
    prints: bool,
    /// Whether something inside it needs a heap or the host, which keeps it off devices.
    pub needs_host: bool,
}

impl Calls {
    pub fn of(program: &Program) -> Calls {
        Calls { print: program.calls_may(Op::is_observed), assert: program.calls_may(is_assert) }
    }
}

impl Footprint {
    pub fn of(stmt: &Stmt, vars: &Vars, calls: Calls) -> Footprint {
        let mut footprint = Footprint {
            reads: stmt.free_vars().into_iter().collect(),
            guards: stmt.op.is_check(),
            relies: !stmt.op.is_arithmetic(),
            ..Footprint::default()
        };
        let mut own_sinks = FxHashSet::default();
        let mut updates = false;
        stmt.walk(&mut |inner| {
            let op = &inner.op;
            let call = matches!(op, Op::Call { .. });
            footprint.guards |= is_assert(op) || (call && calls.assert);
            footprint.prints |= op.is_observed() || (call && calls.print);
            footprint.may_fail |=
                op.is_check() || call || matches!(op, Op::Group { .. } | Op::Interpret { .. });
            footprint.needs_host |= !std::ptr::eq(inner, stmt) && needs_host(op);
            updates |= call || matches!(op, Op::Store { .. } | Op::Paste(_) | Op::Extern { .. });
            match op {
                Op::Pass(pass) => own_sinks.extend(pass.sinks.iter().map(|sink| sink.name)),
                Op::Put { sink, .. } if !own_sinks.contains(sink) => drop(footprint.puts.insert(*sink)),
                _ => {}
            }
        });
        if updates && !matches!(stmt.op, Op::Pass(_)) {
            footprint.updates.extend(footprint.reads.iter().filter(|&&var| vars.ty(var).is_column()));
        }
        footprint
    }

    pub fn include(&mut self, other: &Footprint) {
        self.reads.extend(&other.reads);
        self.updates.extend(&other.updates);
        self.puts.extend(&other.puts);
        self.guards |= other.guards;
        self.relies |= other.relies;
        self.may_fail |= other.may_fail;
        self.prints |= other.prints;
        self.needs_host |= other.needs_host;
    }

    pub fn reads_any(&self, vars: &[Var]) -> bool {
        vars.iter().any(|var| self.reads.contains(var))
    }

    /// Whether it must stay behind an earlier statement, which gives `results`.
    pub fn follows(&self, earlier: &Footprint, results: &[Var]) -> bool {
        self.reads_any(results)
            || (earlier.guards && self.relies)
            || !self.updates.is_disjoint(&earlier.reads)
            || !self.may_interleave(earlier)
    }

    /// Whether nobody can tell in which order the two hand out values and messages.
    pub fn may_interleave(&self, other: &Footprint) -> bool {
        let disturbs = |a: &Footprint, b: &Footprint| a.prints && (b.prints || b.may_fail);
        self.puts.is_disjoint(&other.puts) && !disturbs(self, other) && !disturbs(other, self)
    }

    pub fn shared_columns(&self, other: &Footprint, vars: &Vars) -> usize {
        self.reads.intersection(&other.reads).filter(|&&var| vars.ty(var).is_column()).count()
    }
}

fn is_assert(op: &Op) -> bool {
    op.is_effect() && op.is_check()
}

fn needs_host(op: &Op) -> bool {
    match op {
        Op::Pass(pass) => pass.sinks.iter().any(|sink| !matches!(sink.kind, SinkKind::Reduce(_))),
        Op::Store { .. } | Op::Paste(_) | Op::Sort { .. } | Op::Group { .. } => true,
        Op::Call { .. } | Op::Interpret { .. } | Op::Extern { .. } | Op::Print { .. } => true,
        _ => false,
    }
}
