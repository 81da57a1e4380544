//! Fuses passes, so that a program reads its arrays less often and stores fewer of them.
//!
//! A pass joins an earlier one of its block when it reads that pass's results only point by point (*vertical*),
//! or when the two are independent and have one size (*horizontal*). Results never change. Of several errors,
//! another may come first.

mod assignments;
mod borders;
mod cancellation;
mod components;
mod elements;
mod faces;
mod facts;
mod footprint;
mod indices;
mod interiors;
mod invariants;
mod lengths;
mod lines;
mod maps;
mod margins;
mod merge;
mod neighbours;
mod networks;
mod origins;
mod patches;
mod products;
mod rectangles;
mod refold;
mod schedule;
mod short_loops;
mod tables;
mod tall_grids;
mod traversals;

use scl_lang::ir::{self, Block, Program};
use scl_lang::simplify::simplify;
use scl_lang::tree;

use crate::coder::Coder;

/// A round fuses one more level of a nest. Stopping early only leaves passes apart.
const MOST_ROUNDS: usize = 12;

/// Simplifies and fuses until nothing more fuses.
pub fn optimise(program: &mut Program, tree: &tree::Program) {
    verify_after("lowering", program);
    settle(program);
    let changes = [
        run("recomputing neighbours", program, neighbours::recompute),
        run("writing single elements in passes", program, patches::write_in_passes),
        run("looking up tables in passes", program, tables::look_up_in_passes),
    ];
    if changes.contains(&true) {
        settle(program);
    }
    let changes = [
        run("fusing assignments", program, |program| assignments::fuse(program, &tree.inputs)),
        run("finding maps", program, maps::find),
        run("fusing traversals", program, traversals::fuse),
    ];
    if changes.contains(&true) {
        settle(program);
    }
    if run("writing borders in passes", program, borders::write_in_passes) {
        run("writing single elements in passes", program, patches::write_in_passes);
        settle(program);
    }
    for _ in 0..MOST_ROUNDS {
        let changes = [
            run("writing out short loops", program, short_loops::write_out),
            run("carrying scalars", program, components::carry_scalars),
            run("finding rectangles", program, rectangles::find),
        ];
        if !changes.contains(&true) {
            break;
        }
        settle(program);
    }
    if run("splitting rows", program, components::split_rows) {
        settle(program);
    }
    let changes = [
        run("writing out sorts", program, networks::write_out),
        run("picking elements", program, elements::pick),
        run("hoisting", program, |program| invariants::hoist(program, tree.reproducible)),
        run("tabulating margins", program, margins::tabulate),
        !tree.reproducible && run("taking out products", program, products::take_out),
    ];
    if changes.contains(&true) {
        settle(program);
    }
    let changes = [
        run("copying out lines", program, lines::copy_in_loops),
        !tree.reproducible && run("splitting tall grids", program, tall_grids::split),
    ];
    if changes.contains(&true) {
        run("simplification", program, simplify);
    }
    run("refolding", program, refold::refold);
    if !tree.reproducible {
        run("rounding products", program, cancellation::round_products);
    }
}

fn settle(program: &mut Program) {
    run("simplification", program, simplify);
    for _ in 0..MOST_ROUNDS {
        if !run("fusion", program, schedule::fuse) {
            break;
        }
        run("simplification", program, simplify);
    }
}

/// Has `change` see the body of each function, and gives whether it has changed any.
fn in_each_body(program: &mut Program, mut change: impl FnMut(&mut Coder, &mut Block) -> bool) -> bool {
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let Some(site) = body.stmts.first().map(|first| first.site) else { continue };
        found |= change(&mut Coder::new(vars, site), body);
    }
    found
}

fn run<T>(name: &str, program: &mut Program, pass: impl FnOnce(&mut Program) -> T) -> T {
    let result = pass(program);
    verify_after(name, program);
    result
}

fn verify_after(pass: &str, program: &Program) {
    if cfg!(debug_assertions)
        && let Err(why) = ir::verify(program)
    {
        panic!("bug in spp: {pass} broke the IR {why}\n{program}");
    }
}
