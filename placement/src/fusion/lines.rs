//! Copies out the rows and columns of a grid that all points of a pass share, as those of a rank-1 update do. The pass can then
//! change that grid in place.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Op, Pass, Program, Sink, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use super::in_each_body;
use super::invariants::is_plain;
use crate::coder::{Coder, Names, ZERO, plain_pass};

/// Does so for each pass that gives a loop the next value of a grid, if each point then reads only one cell of that.
pub fn copy_in_loops(program: &mut Program) -> bool {
    in_each_body(program, |coder, body| {
        let mut found = false;
        coder.rewrite(body, &mut |coder, mut stmt| {
            if let Op::Loop(repeat) = &mut stmt.op {
                for (&old, &new) in repeat.params.iter().zip(&repeat.body.yields[1..]) {
                    let stmts = &mut repeat.body.stmts;
                    let gives_it = |own: &Stmt| new.var().is_some_and(|new| own.results.contains(&new));
                    let Some(at) = stmts.iter().position(gives_it) else { continue };
                    let copies = copy_out(coder.vars, &stmts[at], &[old.into()])
                        .filter(|_| !stmts[at + 1..].iter().any(|later| later.free_vars().contains(&old)));
                    if let Some(copies) =
                        copies.filter(|all| all.last().is_some_and(|own| reads_once(own, old)))
                    {
                        stmts.splice(at..=at, copies);
                        found = true;
                    }
                }
            }
            coder.stmts.push(stmt);
        });
        found
    })
}

fn reads_once(stmt: &Stmt, grid: Var) -> bool {
    let mut reads = 0;
    stmt.walk(&mut |inner| reads += usize::from(inner.op.operands().contains(&grid.into())));
    reads == 1
}

/// The passes that copy such lines of the `changed` columns, and then `producer` as it reads the copies.
pub fn copy_out(vars: &mut Vars, producer: &Stmt, changed: &[Atom]) -> Option<Vec<Stmt>> {
    let Op::Pass(pass) = &producer.op else { return None };
    // A bit for each axis along which a variable varies.
    let mut varies: FxHashMap<Var, u8> =
        (pass.axes.iter().zip([1, 2, 4]).map(|(axis, bit)| (axis.index, bit))).collect();
    varies.insert(pass.index, u8::MAX);
    let (mut coder, mut reading) = (Coder::new(vars, producer.site), pass.clone());
    let can_repeat =
        |stmt: &&Stmt| !pass.axes.is_empty() && (matches!(stmt.op, Op::Put { .. }) || is_plain(stmt));
    for (position, stmt) in pass.body.stmts.iter().take_while(can_repeat).enumerate() {
        let bits = stmt.free_vars().iter().filter_map(|var| varies.get(var)).fold(0, |all, own| all | own);
        varies.extend(stmt.results.iter().map(|&result| (result, bits)));
        let is_line = bits.is_power_of_two()
            && stmt.op.loaded().is_some_and(|(column, _)| changed.contains(&column.into()));
        let Some(along) = pass.axes.get(bits.trailing_zeros() as usize).filter(|_| is_line) else { continue };
        let (size, index) =
            (coder.binary(Binary::Min, along.extent, pass.size), coder.scalar(ScalarType::Int));
        let (line, name) = (coder.column(coder.type_of(stmt.results[0])), coder.scalar(ScalarType::Int));
        // It runs real points, with all their checks.
        let body = coder.actions(|coder| {
            let place = |own: Var| if own == along.index { index.into() } else { ZERO };
            let mut names = Names::of(pass.axes.iter().map(|axis| (axis.index, place(axis.index))));
            let flat =
                pass.axes.iter().fold(ZERO, |flat, axis| coder.offset(flat, axis.extent, place(axis.index)));
            names.bind(&[pass.index], [flat]);
            let earlier = pass.body.stmts[..=position].iter();
            coder.splice(earlier.filter(|own| !matches!(own.op, Op::Put { .. })), &mut names);
            coder.push(Vec::new(), Op::Put { sink: name, values: vec![names.get(stmt.results[0])] });
        });
        let copy = plain_pass(size, index, vec![Sink { name, kind: SinkKind::Write }], body);
        coder.push(vec![line], Op::Pass(Box::new(Pass { on: pass.on, ..copy })));
        reading.body.stmts[position].op = Op::Load { column: line, index: along.index.into() };
    }
    (!coder.stmts.is_empty()).then(|| {
        coder.push(producer.results.clone(), Op::Pass(reading));
        coder.stmts
    })
}
