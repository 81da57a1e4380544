//! Simplifies the IR without changing what it computes.
//!
//! It never adds an error, and never moves a `Load` or a `Store`. It may drop an error in a value that nothing
//! needs, or change which of several errors comes first.

mod algebra;
mod checks;
mod columns;
mod copies;
mod dead;
mod facts;
pub(crate) mod fold;
mod ranges;
mod rewrite;

use crate::ir::{Block, Op, Program, Vars};

/// Each round is linear in the size of the program, and stopping early only leaves it less simple.
const MOST_ROUNDS: usize = 8;

pub fn simplify(program: &mut Program) {
    let calls_have_effects = program.calls_may(Op::is_effect);
    let (vars, bodies) = program.bodies_mut();
    for body in bodies {
        for _ in 0..MOST_ROUNDS {
            let before = size(body);
            let found_invariant = rewrite::rewrite(body, vars);
            dead::remove(body, vars, calls_have_effects);
            if size(body) == before && !found_invariant {
                break;
            }
        }
    }
}

/// Only removes what the yields of `body` do not need.
pub fn prune(body: &mut Block, vars: &mut Vars) {
    dead::remove(body, vars, false);
}

fn size(body: &Block) -> usize {
    let mut size = 0;
    body.walk(&mut |stmt| size += 1 + stmt.results.len());
    size
}
