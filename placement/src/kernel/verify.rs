//! Checks what the emitter and the model assume of a kernel, beyond the rules of all IR.

use scl_lang::ir::{self, Atom, LoopKind, Op, SinkKind, Stmt, Vars};

use super::{Affine, Kernel, is_masked, masked_store};

/// Describes the first broken rule, if there is one.
pub(super) fn verify(kernel: &Kernel, vars: &Vars) -> Result<(), String> {
    ir::verify_kernel(
        vars,
        &kernel.functions,
        &[&kernel.captures[..], &kernel.outputs].concat(),
        kernel.parts(),
    )?;
    let mut broken = None;
    for part in kernel.parts() {
        part.body.walk(&mut |stmt| broken = broken.or_else(|| broken_rule(stmt)));
    }
    broken.map_or(Ok(()), |rule| Err(rule.into()))
}

fn broken_rule(stmt: &Stmt) -> Option<&'static str> {
    match &stmt.op {
        Op::Tasks(_) | Op::Propagate(_) | Op::Team | Op::Choice(_) => {
            Some("it asks for more than one worker")
        }
        Op::Pass(pass) => {
            let only_reduces = pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Reduce(_)));
            (!only_reduces || pass.size != Atom::int(1)).then_some("a pass is no scope")
        }
        Op::Loop(repeat) if matches!(repeat.kind, LoopKind::Vector { .. }) => {
            let affine = Affine::along(repeat);
            (repeat.trips().is_none()
                || !repeat.params.is_empty()
                || repeat.body.any(&mut |inner| diverges(inner, &affine)))
            .then_some("the lanes of a vector loop cannot keep in lockstep")
        }
        _ => None,
    }
}

/// Whether lanes that move as `affine` says could not go through `stmt` in lockstep.
pub(super) fn diverges(stmt: &Stmt, affine: &Affine) -> bool {
    match &stmt.op {
        Op::If { condition, .. } => !affine.is_fixed(*condition) && masked_store(&stmt.op).is_none(),
        Op::Loop(inner) => {
            inner.limit.is_some_and(|limit| !affine.is_fixed(limit))
                || inner.trips().is_none() && !is_masked(inner)
        }
        Op::Put { .. } => !stmt.results.is_empty(),
        op => {
            !op.is_arithmetic() && !op.is_check() && op.loaded().is_none() && !matches!(op, Op::Poke { .. })
        }
    }
}
