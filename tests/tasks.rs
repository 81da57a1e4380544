//! What only several workers show of the task forms: who runs what, that they overlap, and how they fail.

mod support;

use std::fs;

use serde_json::{Value, json};
use support::{Ended, chosen, spp};

const PLACES: &[&str] = if cfg!(feature = "mpi") { &["cpu:4", "2xcpu:2", "4xcpu:1"] } else { &["cpu:4"] };
const PAIRS: &[&str] = if cfg!(feature = "mpi") { &["cpu:2", "2xcpu:1"] } else { &["cpu:2"] };

/// A kernel whose work grows with `steps`.
const SPIN: &str = "kernel spin(x: int, steps: int) -> int {
    let h = x; for k in 0..steps { h = h * 6364136223846793005 + (h >> 33) + k; } h
}";

fn command(subcommand: &str, text: &str, args: &[&str]) -> (Ended, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.scl"), format!("{text}\n{SPIN}")).unwrap();
    (Ended::of(spp(&[subcommand, "main.scl"]).args(args).current_dir(folder.path())), folder)
}

fn result(text: &str, place: &str) -> Value {
    command("run", text, &["--json", "--place", place]).0.json().unwrap()
}

/// The one message with which a program fails.
fn failure(text: &str, place: &str) -> String {
    let (ended, _) = command("run", text, &["--place", place]);
    assert_eq!((ended.status, ended.err.matches("Error:").count()), (Some(1), 1), "on {place}: {ended:?}");
    ended.err
}

/// The worker, start and end of each event of a kind in a program's trace.
fn events(text: &str, place: &str, kind: &str) -> Vec<(String, f64, f64)> {
    let (ended, folder) = command("run", text, &["--place", place, "--trace", "trace.json"]);
    assert_eq!(ended.status, Some(0), "{ended:?}");
    let trace: Value = serde_json::from_slice(&fs::read(folder.path().join("trace.json")).unwrap()).unwrap();
    let event = |event: &Value| {
        let [start, length] = ["ts", "dur"].map(|field| event[field].as_f64().unwrap());
        (format!("{} {}", event["pid"], event["tid"]), start, start + length)
    };
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == kind).map(event).collect()
}

#[test]
fn subteams_follow_their_loads_and_the_tree() {
    let program = "
        @cost(n) skeleton size(n: int) -> int { team().size }
        skeleton halve(xs: [int]) -> [int] {
            if team().size == 1 { [len(xs)] } else { flatten(teamsplit(split(xs, team().children), halve)) }
        }
        output by_count = teamsplit([iota(10), iota(30)], |xs| team().size);
        output by_cost = partition(|| size(3), || size(1));
        output leaves = halve(iota(12));";
    for &place in PLACES {
        let (small, large) = if place == "2xcpu:2" { (2, 2) } else { (1, 3) };
        let expected =
            json!({ "by_count": [small, large], "by_cost": [large, small], "leaves": [3, 3, 3, 3] });
        assert_eq!(result(program, place)["outputs"], expected, "on {place}");
    }
}

#[test]
fn misaligned_workers_are_told_both_lines() {
    let cases = [
        ("if me == 0 {\nbarrier();\n} else {\nbarrier();\n}", [":3:", ":5:"]),
        ("if me > 0 { return me; }\nbarrier();", [":3:", ":1:"]),
        ("if me == 0 {\nwait();\n} else {\nwait();\n}", [":3:", ":5:"]),
        ("split_team(me / 2, |k|\nif k == 0 { allreduce(k, add) } else { 0 });", [":3:", ":2:"]),
        ("for trip in 0..4 { if trip == me {\nbarrier(); } }", [":3:", "another trip"]),
        ("broadcast(me, me);", [":2:", "another from worker"]),
    ];
    for (body, mentions) in cases {
        let program = format!("output all = spmd(|me| {{\n{body}\nme }});\nskeleton wait() {{ barrier(); }}");
        for &place in PLACES.iter().take(2) {
            let message = failure(&program, place);
            assert!(mentions.iter().all(|word| message.contains(word)), "on {place}: {message}");
        }
    }
}

#[test]
fn a_failing_task_ends_those_that_would_never_end() {
    let task = "skeleton task(k: int) -> int { assert(k > 0, \"it gave up\"); spin(k, INT_MAX) }";
    for form in ["farm(iota(9), task)", "partition(|| task(0), || task(1))", "spmd(task)"] {
        for &place in PAIRS {
            let message = failure(&format!("output all = {form};\n{task}"), place);
            assert!(message.contains("it gave up"), "{form} on {place}: {message}");
        }
    }
}

#[test]
fn workers_that_all_fail_give_one_message() {
    for form in ["farm(iota(9), |k| 1 / (k - k))", "pipe(iota(9), |k| k, |k| 1 / (k - k), |k| k)"] {
        for &place in PLACES {
            assert!(failure(&format!("output all = {form};"), place).contains("divided by zero"));
        }
    }
}

#[test]
fn the_trace_shows_work_side_by_side() {
    let cases = [
        ("pipe(iota(40), |x| spin(x, 2_000_000), |x| spin(x, 2_000_000))", "stage"),
        ("farm(iota(40), |x| spin(x, 200_000 * x))", "task"),
        ("partition(|| spin(1, 80_000_000), || spin(2, 80_000_000))", "task"),
    ];
    for (form, kind) in cases {
        for &place in PAIRS {
            let events = events(&format!("output all = {form};"), place, kind);
            let overlaps =
                |a: &(String, f64, f64)| events.iter().any(|b| a.0 != b.0 && a.1 < b.2 && b.1 < a.2);
            assert!(events.iter().any(overlaps), "{form} on {place}: {events:?}");
        }
    }
}

#[test]
fn a_farm_gives_the_same_bits_whoever_ran_its_tasks() {
    let program =
        "output total = sum(farm(iota(3000), |k| random(spin(k, 3000 * (k % 7)), k) * 10.0 ** (k % 9)));";
    for &place in PLACES.iter().take(2) {
        let totals = [(); 3].map(|()| result(program, place)["outputs"]["total"].clone());
        assert!(totals.iter().all(|total| *total == totals[0]), "on {place}: {totals:?}");
    }
}

#[test]
fn a_pinned_stage_and_a_farm_of_scalars_run_on_the_device() {
    let program = "@on(opencl) skeleton squares(xs: [int]) -> int { sum(xs * xs) }
        output piped = pipe(iota(5), |n| iota(n), squares);
        output farmed = farm(iota(5), |n| spin(n, n) % 2);";
    let result = result(program, "cpu:1=0.5+opencl=0.5");
    assert_eq!(result["outputs"]["piped"], json!([0, 0, 1, 5, 14]));
    let steps = chosen(&result).unwrap()["steps"].as_array().unwrap();
    let is_on_device = |step: &&Value| step["kind"] == "kernel" && step["unit"] == "opencl";
    let lines: Vec<_> =
        steps.iter().filter(is_on_device).map(|step| step["line"].as_u64().unwrap()).collect();
    assert!(lines.contains(&1) && lines.contains(&3), "{steps:?}");
}

#[test]
fn explain_names_the_bottleneck() {
    let program =
        "output all = pipe(iota(99),\n|x| spin(x, 10_000),\n|x| spin(x, 90_000),\n|x| spin(x, 10_000));";
    let (ended, _) = command("explain", program, &["--place", "cpu:3"]);
    assert!(ended.out.contains("the bottleneck is stage 2, at main.scl:3:1"), "{ended:?}");
}
