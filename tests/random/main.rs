//! Random programs must give the reference's outputs on every placement. Each also runs without one of the rewrites of
//! kernels and with the vectors of some processor, and with that rewrite alone.
//!
//! `SPP_RANDOM_SEEDS=a..b` chooses the programs, and `SPP_RANDOM_PLACES` the placements, separated by commas.

mod borders;
mod chains;
mod generator;
mod nests;
#[allow(dead_code, reason = "the other end-to-end tests use the rest of it")]
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use scl_lang::check::{Request, check};
use scl_lang::ir::verify;
use scl_lang::lower::lower;
use scl_lang::reference;
use scl_lang::simplify::simplify;
use serde_json::Value;
use spp_placement::kernel::Rewrite;
use support::{Ended, seeds, side_by_side, spp};

const STACK_BYTES: usize = 1 << 30;
/// After a placement, it gives its device the kernels of a GPU.
const AS_GPU: &str = "@gpu";

#[test]
fn programs_compile_and_rarely_fault() {
    let seeds = seeds(0..200);
    let faulted =
        on_large_stack(|| seeds.clone().filter(|&seed| faults_in_process(seed)).collect::<Vec<_>>());
    assert_few(&faulted, seeds);
}

#[test]
fn a_seed_determines_its_program() {
    assert_eq!(generator::program(7), generator::program(7));
    assert_ne!(generator::program(7).replace("program 7", "program 8"), generator::program(8));
}

#[test]
fn placements_agree_with_the_reference() {
    let seeds = seeds(0..20);
    let outcomes = side_by_side(seeds.clone(), |seed| mismatches(seed).ok_or(seed));
    let mismatches: Vec<_> = outcomes.iter().flatten().flatten().cloned().collect();
    assert!(mismatches.is_empty(), "{} mismatches:\n{}", mismatches.len(), mismatches.join("\n"));
    assert_few(&outcomes.into_iter().filter_map(Result::err).collect::<Vec<_>>(), seeds);
}

#[test]
fn views_and_nests_agree_with_the_reference() {
    let found = side_by_side(seeds(0..Rewrite::all().count().max(nests::SEEDS) as i64), |seed| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("nests_{seed}.scl"));
        fs::write(&path, nests::program(seed)).unwrap();
        differences(seed, &path, &outputs(&path, "reference", &[]).unwrap())
    });
    assert!(found.iter().all(Vec::is_empty), "{}", found.concat().join("\n"));
}

#[test]
fn borders_agree_with_the_reference() {
    let found = side_by_side(seeds(0..6), |seed| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("borders_{seed}.scl"));
        fs::write(&path, borders::program(seed)).unwrap();
        differences(seed, &path, &outputs(&path, "reference", &[]).unwrap())
    });
    assert!(found.iter().all(Vec::is_empty), "{}", found.concat().join("\n"));
}

#[test]
fn chains_agree_with_the_reference() {
    let found = side_by_side(seeds(0..8), |seed| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chains_{seed}.scl"));
        fs::write(&path, chains::program(seed)).unwrap();
        let (expected, trace) = (outputs(&path, "reference", &[]).unwrap(), path.with_extension("json"));
        let mut traced = spp(&["run", "--place", "cpu:2", "--trace"]);
        assert!(traced.arg(&trace).arg(&path).output().unwrap().status.success());
        let places = ["cpu:1", "cpu:2", "cpu:3"].into_iter();
        let wrong = places.filter_map(|place| difference(&expected, outputs(&path, place, &[])));
        let wrong: Vec<_> = wrong.map(|what| format!("{}: {what}", path.display())).collect();
        (wrong, fs::read_to_string(trace).unwrap().contains("\"tile\""))
    });
    assert!(found.iter().all(|(wrong, _)| wrong.is_empty()), "{found:?}");
    assert!(2 * found.iter().filter(|(_, is_tiled)| *is_tiled).count() > found.len(), "{found:?}");
}

/// `None` if the program faults on the reference.
fn mismatches(seed: i64) -> Option<Vec<String>> {
    let path = save(seed);
    let Ok(expected) = outputs(&path, "reference", &[]) else {
        assert!(on_large_stack(|| faults_in_process(seed)), "the command fails on {}", path.display());
        return None;
    };
    Some(differences(seed, &path, &expected))
}

/// The file is removed if there are none.
fn differences(seed: i64, path: &Path, expected: &Value) -> Vec<String> {
    let mismatch = |(place, variables): (&str, &[(&str, &str)])| {
        let difference = difference(expected, outputs(path, place, variables))?;
        Some(format!("{} (seed {seed}) on {place} with {variables:?}: {difference}", path.display()))
    };
    let (names, places) = (Rewrite::all().map(Rewrite::name).collect::<Vec<_>>(), places(seed));
    let chosen = names[seed as usize % names.len()];
    let others = names.iter().copied().filter(|&name| name != chosen).collect::<Vec<_>>().join(",");
    let vectors = ("SPP_VECTORS", ["sse", "avx2", "avx512"][seed as usize % 3]);
    let changed = [&[("SPP_REWRITES_OFF", chosen), vectors][..], &[("SPP_REWRITES_OFF", &others)]];
    let runs = places
        .iter()
        .map(|place| (place.as_str(), &[][..]))
        .chain(changed.map(|variables| ("cpu:2", variables)));
    let found: Vec<_> = runs.filter_map(mismatch).inspect(|report| eprintln!("{report}")).collect();
    if found.is_empty() {
        fs::remove_file(path).unwrap();
    }
    found
}

fn places(seed: i64) -> Vec<String> {
    let device = if seed % 2 == 0 { AS_GPU } else { "" };
    let mixed = if cfg!(feature = "mpi") { "2xcpu:1+opencl" } else { "cpu:1=0.4+opencl=0.6" };
    let places = env::var("SPP_RANDOM_PLACES").unwrap_or(format!("cpu:3,opencl{device},{mixed}"));
    places.split([',', ' ']).filter(|place| !place.is_empty()).map(str::to_owned).collect()
}

fn assert_few(faulted: &[i64], seeds: Range<i64>) {
    assert!(5 * faulted.len() < seeds.count(), "too many programs fault on the reference: {faulted:?}");
}

fn save(seed: i64) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("random_{seed}.scl"));
    fs::write(&path, generator::program(seed)).unwrap();
    path
}

/// The outputs of a run, or what it said when it failed.
fn outputs(program: &Path, place: &str, variables: &[(&str, &str)]) -> Result<Value, String> {
    let mut command = spp(&["run", "--json", "--place", place.trim_end_matches(AS_GPU)]);
    command.envs(place.ends_with(AS_GPU).then_some(("SPP_LANES", "64")));
    let mut report = Ended::of(command.arg(program).envs(variables.iter().copied())).json()?;
    Ok(report["outputs"].take())
}

fn difference(expected: &Value, found: Result<Value, String>) -> Option<String> {
    let found = match found {
        Ok(found) => found,
        Err(failure) => return Some(failure),
    };
    let mut outputs = expected.as_object().expect("the outputs are an object").iter();
    let (name, value) = outputs.find(|(name, value)| found[name] != **value)?;
    Some(format!("`{name}` should be {value}, but is {}", found[name]))
}

/// Whether the reference reports an error. The program must type-check, and its IR must be sound.
fn faults_in_process(seed: i64) -> bool {
    let checked =
        check(&Request { name: "random.scl".into(), text: generator::program(seed), ..Request::default() });
    let Some(program) = checked.program else {
        let first = &checked.diagnostics[0];
        panic!("{}: {}: {}", save(seed).display(), checked.sources.position(first.span), first.message);
    };
    let mut lowered = lower(&program, &checked.sources).unwrap();
    assert_eq!(verify(&lowered), Ok(()), "lowering seed {seed}");
    simplify(&mut lowered);
    assert_eq!(verify(&lowered), Ok(()), "simplifying seed {seed}");
    let outcome = reference::run(&program, &checked.sources, Vec::new(), &reference::NoExterns, &|_| Ok(()));
    outcome
        .inspect_err(|fault| {
            eprintln!("seed {seed}: {}: {fault}", checked.sources.position(fault.site.user_span()))
        })
        .is_err()
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}
