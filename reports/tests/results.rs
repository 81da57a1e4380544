//! Saved results, and all that is drawn from them. `format-1.json` is what release 0.1.0 printed, and never changes.

use serde_json::{Value, json};
use spp_reports::charts::Chart;
use spp_reports::spreadsheet::Table;
use spp_reports::sweep::{Basis, Point, Sweep};
use spp_reports::{SavedResult, Source, page};

const FORMAT_1: &str = include_str!("format-1.json");
const MARKUP: &str = "=<script>\"a\" & b\u{1}";

/// Each place is a series, with a run phase that is predicted to take `seconds`, and measured to take twice that.
fn point(size: f64, seconds: &[(&str, f64)]) -> Point {
    let phases = |run: f64| json!({ "startup": 0, "prepare": 0, "run": run });
    let candidate = |&(place, run): &(&str, f64)| json!({ "place": place, "predicted": phases(run), "measured": phases(2.0 * run), "steps": [] });
    let candidates: Vec<Value> = seconds.iter().map(candidate).collect();
    let result =
        json!({ "format": 1, "outputs": {}, "chosen": seconds[0].0, "wall": 1, "candidates": candidates });
    let places = seconds.iter().map(|&(place, _)| (place.into(), Some(place.into()))).collect();
    Point { value: size.to_string(), size, places, result: serde_json::from_value(result).unwrap() }
}

fn swept(input: &str, points: Vec<Point>) -> SavedResult {
    let (last, series) = (points.last().unwrap().result.clone(), points[0].places.keys().cloned().collect());
    SavedResult { sweep: Some(Sweep::new(input.into(), Some(input.into()), series, points, &[])), ..last }
}

fn csv(table: Table, result: &SavedResult) -> Vec<Vec<String>> {
    let mut text = Vec::new();
    table.write(result, &mut text).unwrap();
    csv::Reader::from_reader(&text[..]).deserialize().map(Result::unwrap).collect()
}

#[test]
fn a_released_result_opens_whole() {
    let result = SavedResult::read(FORMAT_1).unwrap();
    assert_eq!(json!(result), serde_json::from_str::<Value>(FORMAT_1).unwrap());
    let page = page::render(&result).unwrap();
    for shown in
        ["2xcpu:1+opencl", "ranks.scl:7", "a sort runs on one worker", "this loop makes 2 trips", "overflow"]
    {
        assert!(page.contains(shown), "{shown}");
    }
    assert_eq!([Table::Candidates, Table::Steps].map(|table| csv(table, &result).len()), [2, 13]);
}

#[test]
fn text_that_is_no_result_is_refused_with_the_reason() {
    let windows = format!("\u{feff}{}\r\n\r\n", FORMAT_1.replace(",\"", ",\r\n\""));
    assert_eq!(SavedResult::read(&windows).unwrap(), SavedResult::read(FORMAT_1).unwrap());
    for (text, reason) in [
        ("", "not whole JSON"),
        (&FORMAT_1[..500], "not whole JSON"),
        ("[1, 2]", "no `format`"),
        (r#"{ "traceEvents": [] }"#, "no `format`"),
        (r#"{ "format": 2 }"#, "format 2"),
        (r#"{ "format": 1 }"#, "missing field `outputs` at line 1"),
        (&FORMAT_1.replace("\"run\":0.", "\"run\":-0."), "negative time"),
    ] {
        let error = SavedResult::read(text).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_crossover_lies_where_the_times_meet_whatever_the_order_of_the_values() {
    let at = |size: f64| point(size, &[("cpu", size * size / 900.0), ("opencl", 1.0)]);
    let result = swept("n", vec![at(100.0), at(1.0), at(10.0)]);
    let sweep = result.sweep.as_ref().unwrap();
    assert_eq!(sweep.crossovers.iter().map(|found| found.basis).collect::<Vec<_>>(), Basis::BOTH);
    assert!(sweep.crossovers.iter().all(|found| (found.size.unwrap() - 30.0).abs() < 1e-9));
    let text = sweep.text();
    assert!(text.contains("\n100     11.1 s  → 1.00 s  opencl\n"), "{text}");
    assert!(
        text.contains("Measured crossover: opencl overtakes cpu at about n = 30, between n = 10 and 100.")
    );
    assert_eq!(SavedResult::read(&json!(result).to_string()).unwrap(), result);
}

#[test]
fn a_placement_that_was_not_run_is_not_taken_to_have_lost() {
    let mut points = vec![point(1.0, &[("a", 1.0), ("b", 2.0)]), point(2.0, &[("b", 2.0), ("a", 3.0)])];
    points.iter_mut().for_each(|point| point.result.candidates[1].measured = None);
    let sweep = swept("n", points).sweep.unwrap();
    assert_eq!(sweep.crossovers.iter().map(|found| found.basis).collect::<Vec<_>>(), [Basis::Predicted]);
    assert!(!sweep.text().contains("Measured:"));
}

#[test]
fn users_text_stays_text() {
    let mut points = vec![point(1.0, &[(MARKUP, 1.0)]), point(-2.0, &[(MARKUP, 2.0)])];
    points[0].value = MARKUP.into();
    let mut result = swept(MARKUP, points);
    result.candidates[0].steps = SavedResult::read(FORMAT_1).unwrap().candidates.remove(0).steps;
    result.source = Some(Source { file: MARKUP.into(), text: MARKUP.into() });
    result.outputs.insert(MARKUP.into(), MARKUP.into());
    result.assumptions.push(MARKUP.into());

    let page = page::render(&result).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    for svg in Chart::ALL.map(|chart| chart.svg(&result).unwrap()) {
        assert!(svg.contains("&lt;script&gt;&quot;a&quot; &amp; b") && !svg.contains('\u{1}'), "{svg}");
    }
    let rows = csv(Table::Candidates, &result);
    assert_eq!(rows[0][..3], [format!("'{MARKUP}"), "1".into(), format!("'{MARKUP}")]);
    assert_eq!(rows[1][0], "-2");
}

#[test]
fn any_numbers_give_a_picture() {
    let odd = [(0.0, 0.0), (-1e300, 1e-300), (1e300, 1e307), (5.0, 1e-11), (5.0, 1e14)];
    let points = odd.map(|(size, seconds)| point(size, &[("cpu", seconds), ("opencl", 1.0)]));
    for result in [swept("n", points.to_vec()), swept("n", points[..1].to_vec()), SavedResult::default()] {
        assert!(page::render(&result).unwrap().ends_with("</html>"));
        assert!(Chart::ALL.iter().all(|chart| chart.svg(&result).unwrap().trim_end().ends_with("</svg>")));
    }
}
