//! The kernels of a plan as a placement's units get them, and the rewrites that made them so.

use std::fmt::Write;

use spp_placement::kernel::{Note, Target};
use spp_placement::plan::Step;
use spp_placement::{Placement, Plan, UnitName};

/// The text of each.
pub fn kernels(plan: &Plan, placement: &Placement) -> String {
    let mut text = String::new();
    for (step, target) in
        plan.steps.iter().flat_map(|step| targets(step, placement).map(move |own| (step, own)))
    {
        let position = plan.sources.position(step.site().user_span());
        _ = writeln!(text, "// {position} on {}\n{}", unit(target), plan.kernel(step.id, target));
    }
    text
}

/// A line for each rewrite that has applied to `step`, and for each reason why one has not.
pub fn rewrites(plan: &Plan, step: &Step, placement: &Placement) -> Vec<String> {
    let (mut lines, line_of) =
        (Vec::new(), |site: scl_lang::source::Site| plan.sources.position(site.user_span()).line);
    for target in targets(step, placement) {
        for &Note { rewrite, site, refusal } in &plan.kernel(step.id, target).notes {
            let unit = if target.is_cpu() { String::new() } else { format!(" on {}", unit(target)) };
            let place = if line_of(site) == line_of(step.site()) {
                unit
            } else {
                format!("{unit} at line {}", line_of(site))
            };
            let line = match refusal {
                None => format!("{}{place}: {}", rewrite.name(), rewrite.effect()),
                Some(why) => format!("no {}{place}: {why}", rewrite.name()),
            };
            lines.extend((!lines.contains(&line)).then_some(line));
        }
    }
    lines
}

/// No device is opened, so each is taken for a GPU.
fn targets(step: &Step, placement: &Placement) -> impl Iterator<Item = Target> + use<> {
    let is_device = |choice: &spp_placement::UnitChoice| matches!(choice.unit, UnitName::OpenCl { .. });
    let on_device = step.suits_devices() && placement.units.iter().any(is_device);
    let on_cpu = step.is_compiled() && !(on_device && placement.units.iter().all(is_device));
    on_cpu.then(Target::cpu).into_iter().chain(on_device.then(Target::gpu))
}

fn unit(target: Target) -> &'static str {
    if target.is_cpu() { "a CPU" } else { "a GPU" }
}
