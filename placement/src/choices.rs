//! The alternatives that the `choose` forms of a program take. They are part of a [`Placement`](crate::Placement), so
//! every rank takes the same ones, and a run takes those that were priced.

use std::collections::BTreeMap;

use scl_lang::ir::{self, Op, Var};
use scl_lang::source::Site;
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::tuning::Tuning;

/// One `choose`. A skeleton that holds one has another for each call.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    result: Var,
    pub alternatives: usize,
    pub site: Site,
}

/// What is not listed takes its first alternative.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    taken: BTreeMap<u32, usize>,
    pub tuning: Tuning,
}

impl Choices {
    /// From 0.
    pub fn get(&self, choice: Choice) -> usize {
        self.giving(choice.result)
    }

    pub fn set(&mut self, choice: Choice, alternative: usize) {
        self.taken.insert(choice.result.0, alternative);
    }

    pub(crate) fn giving(&self, result: Var) -> usize {
        self.taken.get(&result.0).copied().unwrap_or(0)
    }
}

/// Those of `plan`, in the order of the text. Compiled code inside a recursion takes the first alternative, whatever is chosen.
pub fn of(plan: &Plan) -> Vec<Choice> {
    let stmts = plan.program.all_functions().flat_map(|function| &function.body.stmts);
    let choice = |stmt: &ir::Stmt| match stmt.op {
        Op::Choice(alternatives @ 2..) => {
            Some(Choice { result: stmt.results[0], alternatives, site: stmt.site })
        }
        _ => None,
    };
    let mut choices: Vec<Choice> = stmts.filter_map(choice).collect();
    choices.sort_by_key(|choice| choice.site.user_span());
    choices
}

/// Moves every choice to the start of its function, where the walker takes it. A kernel then gets it as an argument.
pub(crate) fn hoist(program: &mut ir::Program) {
    for body in program.bodies_mut().1 {
        let mut choices = Vec::new();
        body.retain(&mut |stmt| {
            let is_choice = matches!(stmt.op, Op::Choice(_));
            choices.extend(is_choice.then(|| stmt.clone()));
            !is_choice
        });
        body.stmts.splice(0..0, choices);
    }
}
