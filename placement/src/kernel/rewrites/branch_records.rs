//! Makes a branch of the choice that moves the place of a record, as in `if x[k] < x[m] { m = k; }`. Records are rare, and with a
//! selection each trip would wait for the one before to know where to read.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Loop, Op, Stmt};

use crate::kernel::Affine;
use crate::kernel::nest::{Nest, WhyNot, about};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    about(repeat.kind.width() == 1 && nest.context.kernel.target.lanes == 1)?;
    let affine = Affine::along(repeat);
    let is_read_at = |place: Atom| {
        let mut indices = FxHashSet::from_iter([place]);
        repeat.body.stmts.iter().any(|own| {
            if own.op.is_arithmetic() && own.op.operands().iter().any(|atom| indices.contains(atom)) {
                indices.insert(own.results[0].into());
            }
            own.op.loaded().is_some_and(|(_, index)| indices.contains(&index))
        })
    };
    let as_record = |own: &Stmt| {
        let Op::Select(beats, new, old) = own.op else { return None };
        let position = repeat.params.iter().position(|&param| old == param.into())?;
        let is_carried = repeat.body.yields[position + 1] == own.results[0].into();
        (is_carried && affine.slope(new).is_unit() && is_read_at(old)).then_some((beats, new, old))
    };
    about(repeat.body.stmts.iter().any(|own| as_record(own).is_some()))?;
    let body = nest.actions(|nest| {
        for own in &repeat.body.stmts {
            let Some((beats, new, old)) = as_record(own) else {
                nest.stmts.push(own.clone());
                continue;
            };
            let beats = nest.usually(beats, Atom::bool(false));
            nest.branch(beats, &own.results, |_, beats| vec![if beats { new } else { old }]);
        }
    });
    nest.keep(stmt, Loop { body: Block { yields: repeat.body.yields.clone(), ..body }, ..repeat.clone() });
    Ok(())
}
