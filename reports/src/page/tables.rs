//! The page's tables of candidates and of outputs.

use maud::{Markup, html};
use serde_json::{Map, Value};

use super::heading;
use crate::SavedResult;
use crate::text::{error, time};

/// With what their predictions assume.
pub fn candidates(result: &SavedResult) -> Markup {
    let measured = result.candidates.iter().any(|candidate| candidate.measured.is_some());
    let span = if measured { 3 } else { 1 };
    html! {
        div.scroll { table {
            thead {
                tr { th {} th.group colspan=(span + 1) { "total" } th.group colspan=(span) { "run phase" } th colspan="2" {} }
                tr { th.text { "placement" } th { "interval" } (time_headings(measured)) (time_headings(measured)) th.text { "bound by" } th.text { "lost by" } }
            }
            @for candidate in &result.candidates {
                @let phases = [candidate.predicted, candidate.measured];
                tr.chosen[candidate.place == result.chosen] {
                    td.text { code { (candidate.place) } }
                    td { @if let Some(range) = candidate.interval { (time(range.low)) " to " (time(range.high)) } }
                    (times(phases.map(|phases| Some(phases?.total())), measured))
                    (times(phases.map(|phases| Some(phases?.run)), measured))
                    td.text { (candidate.bound.as_deref().unwrap_or_default()) }
                    td.text { (candidate.lost.as_deref().unwrap_or_default()) }
                }
            }
        } }
        @for sentence in &result.assumptions { p.remark { (sentence) } }
    }
}

pub fn outputs(result: &SavedResult) -> Markup {
    html! { @if !result.outputs.is_empty() { (heading("Outputs", result)) (outputs_of(&result.outputs)) } }
}

pub fn outputs_of(outputs: &Map<String, Value>) -> Markup {
    html! {
        @for (name, value) in outputs { p.output { code { b { (name) } " = " (value.to_string()) } } }
    }
}

pub fn time_headings(with_measured: bool) -> Markup {
    html! { th { "predicted" } @if with_measured { th { "measured" } th { "error" } } }
}

/// The cells under [`time_headings`].
pub fn times([predicted, measured]: [Option<f64>; 2], with_measured: bool) -> Markup {
    html! {
        td { (predicted.map(time).unwrap_or_default()) }
        @if with_measured {
            td { (measured.map(time).unwrap_or_default()) }
            td { @if let Some((predicted, measured)) = predicted.zip(measured) { (error(predicted, measured)) } }
        }
    }
}
