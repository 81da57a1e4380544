//! The time that the model gives each line on its best placement, and what stays on one worker there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lsp_types::{InlayHint, InlayHintLabel, InlayHintTooltip, Position};
use scl_lang::check::Checked;
use scl_lang::lower::lower;
use scl_lang::source::{FileId, Site};
use spp_perfmodel::{Predictor, Profile};
use spp_reports::text::time;

use crate::{Plan, machine};

/// `None` for a program that cannot run as it stands. A machine that has not been measured is not measured now.
pub fn of(checked: &Checked) -> Option<Vec<InlayHint>> {
    let program = checked.program.clone().filter(|program| program.require_inputs().is_ok())?;
    let lowered = lower(&program, &checked.sources).ok()?;
    let plan = Plan::new(Arc::new(checked.sources.clone()), Arc::new(program), lowered);
    let (profile, whose) = match machine::kept(None, true) {
        Some(profile) => (profile, "this machine"),
        None => (Profile::example(), "an example machine, until `spp calibrate` has measured this one"),
    };
    let best = Predictor::new(&plan, &[], &profile).candidates().into_iter().next()?;

    let mut lines = BTreeMap::<usize, (f64, BTreeSet<&str>)>::new();
    let line_of = |site: Site| {
        Some(site.user_span())
            .filter(|span| span.file == FileId::MAIN)
            .map(|span| plan.sources.position(span).line - 1)
    };
    for (id, price) in &best.price.steps {
        let step = &plan.steps[id.0];
        let Some(own) = line_of(step.site()).map(|line| lines.entry(line).or_default()) else { continue };
        own.0 += price.total();
        own.1.extend(step.fallback());
    }
    let texts: Vec<&str> = plan.sources.file(FileId::MAIN).text.lines().collect();
    let hint = |(line, (seconds, reasons)): (usize, (f64, BTreeSet<&str>))| InlayHint {
        position: Position::new(
            line as u32,
            texts.get(line).map_or(0, |text| text.encode_utf16().count() as u32),
        ),
        label: InlayHintLabel::String(
            reasons.iter().fold(time(seconds), |all, why| format!("{all}; sequential: {why}")),
        ),
        tooltip: Some(InlayHintTooltip::String(format!(
            "Modelled for {} on {whose}. The whole run takes {}.",
            best.placement,
            time(best.price.phases.run)
        ))),
        padding_left: Some(true),
        kind: None,
        text_edits: None,
        padding_right: None,
        data: None,
    };
    Some(
        lines
            .into_iter()
            .filter(|(_, (seconds, reasons))| *seconds > 0.0 || !reasons.is_empty())
            .map(hint)
            .collect(),
    )
}
