//! The plan that is priced is the plan that runs: a prediction has the steps, variants and calls that a run then counts,
//! and for the examples also the bytes. `known.txt` lists where that does not hold, and grows only with a new program.
//!
//! `SPP_LEDGER_PROGRAMS` names one more folder of programs.

#[path = "../support/mod.rs"]
mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use support::{Ended, chosen, side_by_side, spp};

const PLACES: &[&str] = &[
    "cpu:2",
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

#[derive(Default)]
struct Tally {
    calls: f64,
    bytes: f64,
    variants: BTreeSet<String>,
}

/// By kind, unit, file and line.
type Ledger = BTreeMap<[String; 4], Tally>;

fn ledger(subcommand: &str, (program, inputs): (&Path, &[&str]), place: &str) -> Ledger {
    let mut command = spp(&[subcommand, "--json", "--machine", "workstation", "--place", place]);
    command.arg(program).env_remove("SPP_GRAIN");
    let result = Ended::of(command.args(inputs.iter().flat_map(|input| ["--set", input]))).json().unwrap();
    let mut ledger = Ledger::new();
    for step in chosen(&result).unwrap()["steps"].as_array().unwrap() {
        let tally =
            ledger.entry(["kind", "unit", "file", "line"].map(|key| step[key].to_string())).or_default();
        tally.calls += step["calls"].as_f64().unwrap();
        tally.bytes += step["bytes"].as_f64().unwrap();
        // The profile's device is not this machine's, and so has other kernels.
        let variants = step["variants"].as_array().filter(|_| step["unit"] == "cpu");
        tally.variants.extend(variants.into_iter().flatten().map(ToString::to_string));
    }
    ledger
}

/// Each as a line of `known.txt`.
fn differences(program: (&Path, &[&str]), place: &str) -> BTreeSet<String> {
    let [predicted, measured] = ["predict", "run"].map(|subcommand| ledger(subcommand, program, place));
    let (name, is_example) = (program.0.file_stem().unwrap().display(), !program.1.is_empty());
    assert!(!(is_example && measured.is_empty()), "{name} has no steps on {place}");
    let difference = |key: &[String; 4]| {
        let what = match (predicted.get(key), measured.get(key)) {
            (Some(own), Some(ran)) if own.calls == ran.calls && own.variants != ran.variants => "variants",
            (Some(own), Some(ran)) if own.calls == ran.calls => {
                (is_example && (own.bytes - ran.bytes).abs() > BYTES_WITHIN * ran.bytes).then_some("bytes")?
            }
            _ => "calls",
        };
        Some(format!("{name} on {place}: {} {what}", key[0].trim_matches('"')))
    };
    predicted.keys().chain(measured.keys()).filter_map(difference).collect()
}

/// Those that end well, and of whose control the model does not say that it had to guess.
fn programs_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_foreseen = |path: &PathBuf| {
        let mut command = spp(&["predict", "--json", "--machine", "workstation", "--place", "cpu:2"]);
        let notes = Ended::of(command.arg(path)).json().unwrap().to_string();
        !["this loop makes", "this condition depends", "this size depends", "`propagate`"]
            .iter()
            .any(|guess| notes.contains(guess))
    };
    let ends_well = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        !text.contains("// mentions:") && !text.contains("// <-")
    };
    paths
        .filter(|path| path.extension().is_some_and(|own| own == "scl"))
        .filter(ends_well)
        .filter(is_foreseen)
        .collect()
}

#[test]
fn predicted_and_measured_ledgers_differ_only_where_they_are_known_to() {
    let examples =
        EXAMPLES.map(|(name, inputs)| (PathBuf::from(format!("examples/{name}/{name}.scl")), inputs));
    let folders = ["tests/programs".into()].into_iter().chain(env::var_os("SPP_LEDGER_PROGRAMS"));
    let others = folders.flat_map(|folder| programs_in(folder.as_ref())).map(|path| (path, &[][..]));
    let of_program = |(path, inputs): (PathBuf, &[&str])| {
        let places = PLACES.iter().chain((!inputs.is_empty()).then_some(&"opencl"));
        places.flat_map(|place| differences((&path, inputs), place)).collect::<Vec<_>>()
    };
    let mut found = side_by_side(examples.into_iter().chain(others).collect::<Vec<_>>(), of_program).concat();
    found.retain(|difference| !include_str!("known.txt").lines().any(|line| line == difference));
    found.sort();
    assert!(found.is_empty(), "new differences:\n{}", found.join("\n"));
}

#[test]
fn compiled_trips_fold_their_rows_from_a_copy_as_predicted() {
    let program = (Path::new("tests/ledgers/rows_in_compiled_trips.scl"), &[][..]);
    assert_eq!(differences(program, "cpu:2"), BTreeSet::new());
    let folding = ledger("run", program, "cpu:2").into_iter().find(|(key, _)| key[3] == "12").unwrap().1;
    assert_eq!(folding.variants, ["\"sell_rows\"".to_owned()].into());
    let outputs = |place: &str| {
        Ended::of(spp(&["run", "--json", "--place", place]).arg(program.0)).json().unwrap()["outputs"].take()
    };
    PLACES.iter().for_each(|place| assert_eq!(outputs(place), outputs("reference"), "{place}"));
}
