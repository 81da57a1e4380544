//! Each `NAME.scl` here is scheduled with the rewrite NAME alone, and its kernel is compared with a snapshot. A line
//! `// after: OTHER` lets one more run, and `// on: a GPU` chooses the unit. In `NAME.refused.scl` it must not apply.
//!
//! That the rewrites keep results is for the end-to-end programs to show.

use std::fs;
use std::sync::Arc;

use scl_lang::check::{Request, check};
use scl_lang::lower::lower;
use scl_lang::tree::UnitKind;
use spp_placement::Plan;
use spp_placement::kernel::{Rewrite, Target};

const CPU: Target =
    Target { unit: UnitKind::Cpu, vector_bytes: 16, multiplies_and_adds: true, lanes: 1, disabled: 0 };

/// The first kernel that `rewrite` has something to say about, and the reasons for which it has left loops alone.
fn scheduled(text: &str, rewrite: &str) -> (String, Vec<Option<&'static str>>) {
    let loaded =
        text.split("input ").skip(1).filter_map(|rest| Some(rest.split_once(':')?.0.into())).collect();
    let checked = check(&Request { text: text.into(), loaded, ..Request::default() });
    let tree = checked.program.unwrap_or_else(|| panic!("{rewrite}: {:?}", checked.diagnostics));
    let program = lower(&tree, &checked.sources).unwrap();
    let plan = Plan::new(Arc::new(checked.sources), Arc::new(tree), program);

    let is_on = |own: &Rewrite| own.name() == rewrite || text.contains(&format!("// after: {}", own.name()));
    let disabled = Rewrite::all().filter(|own| !is_on(own)).map(Rewrite::bit).sum();
    let target = Target { disabled, ..if text.contains("// on: a GPU") { Target::gpu() } else { CPU } };
    let steps = plan
        .steps
        .iter()
        .filter(|step| if target.is_cpu() { step.is_compiled() } else { step.suits_devices() });
    let mut kernels = steps.map(|step| {
        let kernel = plan.kernel(step.id, target);
        let notes = kernel.notes.iter().filter(|note| note.rewrite.name() == rewrite);
        (kernel.to_string(), notes.map(|note| note.refusal).collect::<Vec<_>>())
    });
    kernels
        .find(|(_, notes)| !notes.is_empty())
        .unwrap_or_else(|| panic!("{rewrite} finds no loop of its kind"))
}

#[test]
fn each_rewrite_makes_of_its_program_what_the_snapshot_has() {
    for name in Rewrite::all().map(Rewrite::name) {
        let text = fs::read_to_string(format!("tests/rewrites/{name}.scl")).expect(name);
        let (kernel, notes) = scheduled(&text, name);
        assert!(notes.contains(&None), "{name}: {notes:?}");
        insta::assert_snapshot!(name, kernel, &text);
    }
}

#[test]
fn a_rewrite_says_why_it_has_left_a_loop_alone() {
    let reasons = Rewrite::all().map(Rewrite::name).filter_map(|name| {
        let text = fs::read_to_string(format!("tests/rewrites/{name}.refused.scl")).ok()?;
        Some(format!("{name}: {:?}\n", scheduled(&text, name).1))
    });
    insta::assert_snapshot!("refusals", reasons.collect::<String>());
}
