//! How ranks share a pass: edges by work, and interiors that run while ghosts travel.

use super::*;

/// Products with a matrix whose row `i` has `LENGTH` entries, all near the diagonal.
const PRODUCTS: &str = "\
let n = 4000;
let rows = tabulate(n, |i| tabulate(LENGTH, |k| #{ col: min(i + k, n - 1), val: i % 5 + k }));
let x = tabulate(n, |i| i % 11);
for trip in 0..13 {
    let y = map(rows, |row| sum(map(row, |e| e.val * x[e.col])));
    x = tabulate(n, |i| (y[i] + y[max(i - 1, 0)]) % 101);
}
output check = sum(imap(x, |i, v| i * v));
";

/// The trace of a run on two ranks, whose outputs must be those of one thread.
fn events(length: &str) -> Vec<Value> {
    let project = Project::new(&PRODUCTS.replace("LENGTH", length));
    let outputs = |options: &str| project.json(&format!("run main.scl --place {options}"))["outputs"].take();
    assert_eq!(outputs("2xcpu:2 --trace trace.json"), outputs("cpu:1"));
    let trace: Value =
        serde_json::from_slice(&fs::read(project.0.path().join("trace.json")).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn ranks_meet_where_half_of_the_work_is_done() {
    let edge = |length: &str| {
        let events = events(length);
        let batches = events.iter().filter(|event| event["name"] == "main.scl:8 batch");
        let mut starts: Vec<_> = batches.map(|event| event["args"]["item"].as_u64().unwrap()).collect();
        starts.sort();
        starts[2]
    };
    assert_eq!(edge("3 + i % 2"), 2000);
    // With 3 for each row, the work is 400 × 93 + 3600 × 5, of which 297 rows have half.
    assert_eq!(edge("if i < 400 { 90 } else { 2 }"), 297);
}

#[test]
fn interiors_run_on_every_trip_that_knows_its_messages() {
    let events = events("3 + i % 2");
    for line in [5, 6] {
        let name = format!("main.scl:{line} interior");
        assert_eq!(events.iter().filter(|event| event["name"] == *name).count(), 2 * 12, "{name}");
    }
}
