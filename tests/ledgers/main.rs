//! The plan that is priced is the plan that runs: a prediction has the steps, calls and bytes that a run then counts.
//! `known.txt` lists where that does not hold yet. It may only shrink.

#[path = "../support/mod.rs"]
mod support;

use std::collections::{BTreeMap, BTreeSet};

use support::{Ended, chosen, side_by_side, spp};

const PLACES: &[&str] = &[
    "cpu:2",
    "opencl",
    "cpu:1=0.4+opencl=0.6",
    #[cfg(feature = "mpi")]
    "2xcpu:1",
];

/// Those whose data decides no trips, at sizes at which their passes are shared.
const EXAMPLES: [(&str, &[&str]); 8] = [
    ("cg", &["A=poisson3d(40)", "tol=0", "limit=12"]),
    ("coupled", &["n=300", "windows=3", "steps=5"]),
    ("heat", &["n=600", "steps=12"]),
    ("heat3d", &["n=70", "steps=6"]),
    ("jacobi", &["n=600", "sweeps=12"]),
    ("mandelbrot", &["n=300", "limit=20"]),
    ("multigrid", &["levels=9", "cycles=2"]),
    ("pipeline", &["frames=7", "side=300"]),
];

/// The model takes the lengths of rows from a sample.
const BYTES_WITHIN: f64 = 0.01;

/// The calls and bytes by kind, unit, file and line.
type Ledger = BTreeMap<[String; 4], [f64; 2]>;

fn ledger(subcommand: &str, (example, inputs): (&str, &[&str]), place: &str) -> Ledger {
    let mut command = spp(&[subcommand, "--json", "--machine", "workstation", "--place", place]);
    command.arg(format!("examples/{example}/{example}.scl")).env_remove("SPP_GRAIN");
    let result = Ended::of(command.args(inputs.iter().flat_map(|input| ["--set", input]))).json().unwrap();
    let mut ledger = Ledger::new();
    for step in chosen(&result).unwrap()["steps"].as_array().unwrap() {
        let [calls, bytes] =
            ledger.entry(["kind", "unit", "file", "line"].map(|key| step[key].to_string())).or_default();
        *calls += step["calls"].as_f64().unwrap();
        *bytes += step["bytes"].as_f64().unwrap();
    }
    assert!(!ledger.is_empty(), "{example} has no steps on {place}");
    ledger
}

/// Each as a line of `known.txt`.
fn differences(example: (&str, &[&str]), place: &str) -> BTreeSet<String> {
    let [predicted, measured] = ["predict", "run"].map(|subcommand| ledger(subcommand, example, place));
    let difference = |key: &[String; 4]| {
        let what = match (predicted.get(key), measured.get(key)) {
            (Some([calls, _]), Some([counted, _])) if calls != counted => "calls",
            (Some([_, bytes]), Some([_, counted])) if (bytes - counted).abs() > BYTES_WITHIN * counted => {
                "bytes"
            }
            (Some(_), Some(_)) => return None,
            _ => "steps",
        };
        Some(format!("{} on {place}: {} {what}", example.0, key[0].trim_matches('"')))
    };
    predicted.keys().chain(measured.keys()).filter_map(difference).collect()
}

#[test]
fn predicted_and_measured_ledgers_differ_only_where_they_are_known_to() {
    let of_example =
        |example| PLACES.iter().flat_map(|place| differences(example, place)).collect::<Vec<_>>();
    let (mut found, known) = (side_by_side(EXAMPLES, of_example).concat(), include_str!("known.txt"));
    found.retain(|difference| !known.lines().any(|line| line == difference));
    found.sort();
    assert!(found.is_empty(), "new differences:\n{}", found.join("\n"));
}
