//! Loops that assign elements, and `propagate`: what each is found to be, how it runs, and that it gives the
//! reference's result. `SPP_RANDOM_SEEDS=a..b` chooses the random loops.

mod generator;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;
use support::{Ended, ROOT, chosen, seeds, spp};

const VERDICTS: &str = "tests/loops/verdicts.scl";
const RANKS: [&str; 3] = ["3xcpu:1", "2xcpu:2", "2xcpu:1+opencl"];

fn run(program: &str, place: &str) -> Value {
    let result = Ended::of(&mut spp(&["run", program, "--json", "--place", place])).json();
    result.unwrap_or_else(|why| panic!("{program} on {place}: {why}"))
}

fn steps(result: &Value) -> impl Iterator<Item = &Value> {
    chosen(result).unwrap()["steps"].as_array().unwrap().iter()
}

fn branches(step: &Value) -> impl Iterator<Item = &str> {
    step["branches"].as_array().into_iter().flatten().map(|branch| branch.as_str().unwrap())
}

/// The number of each line of a program that holds `mark`, with what follows that.
fn marked(program: &str, mark: &str) -> Vec<(usize, String)> {
    let text = fs::read_to_string(Path::new(ROOT).join(program)).unwrap();
    (1..)
        .zip(text.lines())
        .filter_map(|(number, line)| Some((number, line.split_once(mark)?.1.into())))
        .collect()
}

fn with_ranks(places: &[&'static str]) -> Vec<&'static str> {
    places.iter().chain(RANKS.iter().filter(|_| cfg!(feature = "mpi"))).copied().collect()
}

#[test]
fn each_loop_gets_its_verdict_and_takes_its_branch() {
    let plan = Ended::of(&mut spp(&["explain", VERDICTS, "--place", "cpu:3"])).out;
    let result = run(VERDICTS, "cpu:3");
    for (line, words) in marked(VERDICTS, "// <- ") {
        let (verdict, branch) = words.split_once('|').unwrap();
        let mut lines = plan
            .lines()
            .skip_while(|shown| !shown.contains(&format!(".scl:{line}:")) || shown.contains("pass"));
        let said: Vec<_> =
            lines.next().into_iter().chain(lines.take_while(|shown| !shown.contains(".scl:"))).collect();
        assert!(said.concat().contains(verdict.trim()), "line {line}: {said:#?}");
        let taken: Vec<_> = steps(&result).filter(|step| step["line"] == line).flat_map(branches).collect();
        assert!(taken.join("; ").contains(branch.trim()), "line {line}: {taken:?}");
        let fell_back = steps(&result).any(|step| step["line"] == line && step["fallback"].is_string());
        assert_eq!(fell_back, taken.iter().all(|branch| branch.starts_with("in order")), "line {line}");
    }
}

#[test]
fn every_kind_of_loop_gives_the_sequential_result() {
    let expected = run(VERDICTS, "reference")["outputs"].take();
    for place in with_ranks(&["cpu:1", "cpu:3", "cpu:2=0.4+opencl=0.6"]) {
        assert_eq!(run(VERDICTS, place)["outputs"], expected, "on {place}");
    }
}

#[test]
fn an_independent_loop_runs_on_a_device() {
    let (result, line) = (run(VERDICTS, "opencl"), marked(VERDICTS, "// <- by proof")[0].0);
    let kernels = steps(&result).filter(|step| step["line"] == line && step["kind"] == "kernel");
    assert_eq!(kernels.map(|step| &step["unit"]).collect::<Vec<_>>(), ["opencl"]);
    assert_eq!(result["outputs"], run(VERDICTS, "reference")["outputs"]);
}

#[cfg(feature = "mpi")]
#[test]
fn a_wavefront_is_a_pipeline_across_ranks() {
    let result = run(VERDICTS, "3xcpu:1");
    for (line, _) in marked(VERDICTS, "// <- a wavefront") {
        let own = || steps(&result).filter(|step| step["line"] == line);
        assert_eq!(own().flat_map(branches).collect::<Vec<_>>(), ["in parallel: a wavefront of tiles"]);
        assert!(
            own().any(|step| step["kind"] == "exchange" && step["calls"].as_u64() > Some(10)),
            "line {line}"
        );
    }
}

#[test]
fn a_failing_trip_ends_the_run_with_one_message() {
    for place in &with_ranks(&["cpu:3"])[..1 + usize::from(cfg!(feature = "mpi"))] {
        for way in 0..6 {
            let set = format!("way={way}");
            let ended =
                Ended::of(&mut spp(&["run", "tests/loops/faults.scl", "--place", place, "--set", &set]));
            let position = format!("faults.scl:{}:", 10 + 2 * way);
            let holds = ended.status == Some(1)
                && ended.err.matches(&position).count() == 1
                && ended.err.contains("505");
            assert!(holds, "way {way} on {place}: {ended:?}");
        }
    }
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_that_adapt_their_levels_meet_far_less_often() {
    let program = "tests/loops/road.scl";
    let result = run(program, "2xcpu:1");
    let meetings = |mark| {
        let line = marked(program, mark)[0].0;
        let own = steps(&result).filter(|step| step["line"] == line && step["kind"] == "collective");
        own.map(|step| step["calls"].as_u64().unwrap()).max().unwrap()
    };
    assert!(meetings("// fixed") >= 400 && 5 * meetings("// adaptive") <= meetings("// fixed"));
    assert_eq!(result["outputs"], run(program, "reference")["outputs"]);
}

#[test]
fn random_loops_agree_with_the_reference() {
    let mut taken = BTreeSet::new();
    for seed in seeds(0..6) {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("loops_{seed}.scl"));
        fs::write(&path, generator::program(seed as u64)).unwrap();
        let program = path.to_str().unwrap();
        let (expected, others) = (run(program, "reference")["outputs"].take(), with_ranks(&["cpu:2"]));
        for place in ["cpu:3", others[seed as usize % others.len()]] {
            let result = run(program, place);
            assert_eq!(result["outputs"], expected, "{program} on {place}");
            taken.extend(steps(&result).flat_map(branches).map(String::from));
        }
        fs::remove_file(path).unwrap();
    }
    let parallel = taken.iter().filter(|branch| branch.starts_with("in parallel")).count();
    assert!(parallel >= 5, "the random loops took too few ways: {taken:#?}");
}
